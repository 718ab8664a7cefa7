//! Where the maps of a UIO device lie.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use lapwing_hosted::Range;

use crate::number;

/// The range of `device` that is its map number `map`.
pub(crate) fn range(device: &Path, map: u8) -> Result<Range> {
    let found = device.metadata()?;
    ensure!(found.file_type().is_char_device(), "it is not a character device");
    let (major, minor) = (rustix::fs::major(found.rdev()), rustix::fs::minor(found.rdev()));
    describe(format!("/sys/dev/char/{major}:{minor}").as_ref(), map)
}

/// `folder` is the device's in sysfs.
fn describe(folder: &Path, map: u8) -> Result<Range> {
    let read = |name: &str| -> Result<usize> {
        let text = std::fs::read_to_string(folder.join(format!("maps/map{map}/{name}")));
        let text = text.with_context(|| format!("it is no UIO device with a map {map}"))?;
        number::size(text.trim()).map_err(anyhow::Error::msg)
    };
    // The page of the file offset picks the map. Its size counts from the start of its first page.
    let (size, offset) = (read("size")?, read("offset")?);
    let start = usize::from(map) * rustix::param::page_size() + offset;
    Ok(Range::new(start as u64, size.saturating_sub(offset)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_is_found_by_its_page_and_starts_at_its_offset() {
        let folder = tempfile::tempdir().unwrap();
        let map = folder.path().join("maps/map2");
        std::fs::create_dir_all(&map).unwrap();
        std::fs::write(map.join("size"), "0x0000000000010000\n").unwrap();
        std::fs::write(map.join("offset"), "0x100\n").unwrap();
        let start = 2 * rustix::param::page_size() as u64 + 0x100;
        assert_eq!(describe(folder.path(), 2).unwrap(), Range::new(start, 0xFF00));
        assert!(describe(folder.path(), 0).unwrap_err().to_string().contains("with a map 0"));
        assert!(range("/dev/null".as_ref(), 0).unwrap_err().to_string().contains("no UIO device"));
        assert!(range(&map, 0).unwrap_err().to_string().contains("not a character device"));
    }
}
