//! Finding the range of a UIO device that holds one of its memory maps, from sysfs.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use lapwing_hosted::Range;

use crate::number;

/// The part of a UIO device that a link uses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Map {
    pub(crate) index: u8,
    /// How many of the map's bytes to use. The default is all that sysfs reports, which most drivers
    /// round up to a page.
    pub(crate) size: Option<usize>,
}

/// The range of `device` that holds `map`.
pub(crate) fn range(device: &Path, map: Map) -> Result<Range> {
    let found = device.metadata()?;
    ensure!(found.file_type().is_char_device(), "it is not a character device");
    let major = rustix::fs::major(found.rdev());
    let minor = rustix::fs::minor(found.rdev());
    range_from_sysfs(format!("/sys/dev/char/{major}:{minor}").as_ref(), map)
}

/// Reads the range of `map` from the device's `folder` in sysfs.
fn range_from_sysfs(folder: &Path, Map { index, size }: Map) -> Result<Range> {
    let read = |name: &str| -> Result<usize> {
        let text = std::fs::read_to_string(folder.join(format!("maps/map{index}/{name}")));
        let text = text.with_context(|| format!("it is no UIO device with a map {index}"))?;
        number::size(text.trim()).map_err(anyhow::Error::msg)
    };
    // The page of the file offset picks the map. Its size counts from the start of its first page.
    let offset = read("offset")?;
    let available = read("size")?.saturating_sub(offset);
    let size = size.unwrap_or(available);
    ensure!(size <= available, "size={size} is more than the {available} bytes of map {index}");
    let start = usize::from(index) * rustix::param::page_size() + offset;
    Ok(Range::new(start as u64, size))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn whole(index: u8) -> Map {
        Map { index, size: None }
    }

    /// The sysfs folder of a device that has only a map 2, and where that starts in the device.
    fn device() -> (tempfile::TempDir, u64) {
        let folder = tempfile::tempdir().unwrap();
        let map = folder.path().join("maps/map2");
        std::fs::create_dir_all(&map).unwrap();
        std::fs::write(map.join("size"), "0x0000000000010000\n").unwrap();
        std::fs::write(map.join("offset"), "0x100\n").unwrap();
        (folder, 2 * rustix::param::page_size() as u64 + 0x100)
    }

    #[test]
    fn a_map_is_found_by_its_page_and_starts_at_its_offset() {
        let (folder, start) = device();
        let cause = |result: Result<Range>| result.unwrap_err().to_string();
        assert_eq!(range_from_sysfs(folder.path(), whole(2)).unwrap(), Range::new(start, 0xFF00));
        assert!(cause(range_from_sysfs(folder.path(), whole(0))).contains("with a map 0"));
        assert!(cause(range("/dev/null".as_ref(), whole(0))).contains("no UIO device"));
        assert!(cause(range(folder.path(), whole(0))).contains("not a character device"));
    }

    #[test]
    fn a_size_picks_the_start_of_a_map_and_cannot_pass_its_end() {
        let (folder, start) = device();
        let sized = |size| range_from_sysfs(folder.path(), Map { index: 2, size: Some(size) });
        assert_eq!(sized(3000).unwrap(), Range::new(start, 3000));
        assert_eq!(sized(0xFF00).unwrap(), Range::new(start, 0xFF00));
        assert!(sized(0xFF01).unwrap_err().to_string().contains("the 65280 bytes of map 2"));
    }
}
