//! Mappings of files, memfds and descriptors.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;

use lapwing::port::{Direct, OutOfRange, Window};
use lapwing_hosted::{Error, Mapping, MemoryKind, Range};

#[test]
fn a_new_file_is_private_and_both_sides_get_the_same_memory() {
    let folder = tempfile::tempdir().unwrap();
    for round in 0..50 {
        let path = folder.path().join(round.to_string());
        let open = || Mapping::open(&path, Range::whole(8192)).unwrap();
        let [first, second] = std::thread::scope(|scope| {
            [scope.spawn(open), scope.spawn(open)].map(|side| side.join().unwrap())
        });
        first.store_release(8188, 7).unwrap();
        assert_eq!((second.size(), second.load_acquire(8188)), (8192, Ok(7)));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_file_that_holds_something_else_is_refused_untouched() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for contents in [&b"x"[..], b"Dear all,\n", &[0; 40_000]] {
        fs::write(&file, contents).unwrap();
        assert!(matches!(Mapping::open(&file, Range::whole(8192)), Err(Error::NotARegion)));
        assert_eq!(fs::read(&file).unwrap(), contents);
    }
}

#[test]
fn a_vouched_range_is_used_whatever_it_holds_and_only_grows_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, [9; 5000]).unwrap();
    let inside = Mapping::open(&file, Range::new(100, 200)).unwrap();
    inside.write(0, &[1; 200]).unwrap();
    assert_eq!(inside.write(200, &[1]), Err(OutOfRange));
    assert_eq!(fs::read(&file).unwrap(), [&[9; 100][..], &[1; 200], &[9; 4700]].concat());

    let across = Mapping::open(&file, Range::new(4996, 1004)).unwrap();
    assert_eq!((across.load_acquire(0), across.load_acquire(4)), (Ok(0x0909_0909), Ok(0)));
    assert_eq!(file.as_file().metadata().unwrap().len(), 6000);
}

#[test]
fn a_device_is_mapped_as_one_and_needs_a_size() {
    let device = Mapping::open("/dev/zero", Range::new(0, 4096)).unwrap();
    assert!(device.bytes().is_none(), "device memory lends no slices");
    device.write(1, b"abcdef").unwrap();
    assert_eq!(device.load_acquire(4), Ok(u32::from_le_bytes(*b"def\0")));
    assert_eq!(device.load_acquire(4096), Err(OutOfRange));
    assert_eq!(
        Mapping::open("/dev/zero", Range::whole(8192)).unwrap_err().to_string(),
        "a device needs a size"
    );
}

#[test]
fn a_memfd_cannot_be_resized_and_a_bad_range_is_named() {
    let mapping = Mapping::memfd(4096).unwrap();
    let descriptor = || mapping.as_fd().try_clone_to_owned().unwrap();
    assert!(File::from(descriptor()).set_len(0).is_err());
    assert!(File::from(descriptor()).set_len(8192).is_err());
    for (offset, size, cause) in [
        (0, 0, "empty"),
        (2, 8, "multiple of 4"),
        (4, 4096, "ends at 4100"),
        (u64::MAX - 3, 8, "largest"),
    ] {
        let error = Mapping::from_fd(descriptor(), offset, size, MemoryKind::Normal).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
