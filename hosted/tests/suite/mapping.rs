//! Mappings of files, memfds and descriptors.

use std::fs::{self, File, Permissions};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::Path;

use lapwing::port::{Direct, OutOfRange, Window};
use lapwing_hosted::fake::Board;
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
fn an_explicit_range_is_used_whatever_it_holds_and_only_grows_the_file() {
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

#[test]
fn the_holes_of_a_sparse_file_get_space() {
    const SIZE: usize = 1 << 20;
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(8 * SIZE as u64).unwrap();
    let space = || file.as_file().metadata().unwrap().blocks() as usize * 512;
    Mapping::open(&file, Range::new(0, SIZE)).unwrap();
    assert_eq!(space() / SIZE, 1);
    Mapping::from_fd(file.reopen().unwrap(), 4 * SIZE as u64, SIZE, MemoryKind::Normal).unwrap();
    assert_eq!(space() / SIZE, 2);
}

#[test]
fn a_path_is_followed_as_the_kernel_would() {
    let folder = tempfile::tempdir().unwrap();
    let open = |name: &str| Mapping::open(folder.path().join(name), Range::new(0, 4096));
    fs::create_dir_all(folder.path().join("a/b")).unwrap();
    symlink("a/b", folder.path().join("down")).unwrap();
    symlink(folder.path().join("down/../file"), folder.path().join("dangling")).unwrap();
    symlink("loop", folder.path().join("loop")).unwrap();

    open("dangling").unwrap().store_release(0, 7).unwrap();
    assert_eq!(open("a//./file").unwrap().load_acquire(0), Ok(7));
    for (name, cause) in
        [("loop", "Too many levels"), ("a/file/", "Not a directory"), ("new/", "No such file")]
    {
        assert!(open(name).unwrap_err().to_string().contains(cause), "{name}");
    }

    let memory = Mapping::memfd(4096).unwrap();
    memory.store_release(0, 9).unwrap();
    let by_descriptor = format!("/proc/self/fd/{}", memory.as_fd().as_raw_fd());
    assert_eq!(open(&by_descriptor).unwrap().load_acquire(0), Ok(9));
}

/// A user and a group that the tests are not.
const STRANGER: u32 = 54_321;

/// A sticky folder that anyone can write to, if this process can give files away.
fn public_folder() -> Option<tempfile::TempDir> {
    if !rustix::process::geteuid().is_root() {
        eprintln!("skipped: only root can make another user's files");
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o1777)).unwrap();
    Some(folder)
}

fn plant(path: &Path, group: u32, mode: u32) {
    fs::write(path, b"").unwrap();
    lchown(path, Some(STRANGER), Some(group)).unwrap();
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn is_refused(path: &Path) -> bool {
    match Mapping::open(path, Range::new(0, 4096)) {
        Ok(_) => false,
        Err(Error::Io(error)) if error.to_string().contains("another user (uid 54321)") => true,
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn another_users_file_in_a_public_folder_is_refused_unless_shared_with_our_group() {
    let Some(folder) = public_folder() else { return };
    let ours = rustix::process::getegid().as_raw();
    let link = folder.path().join("link");
    for (group, mode) in [(STRANGER, 0o666), (STRANGER, 0o660), (ours, 0o666), (ours, 0o600)] {
        plant(&link, group, mode);
        assert!(is_refused(&link), "{group} {mode:o}");
        assert!(Board::create(&link, 2, 4096).is_err());
        assert_eq!(fs::read(&link).unwrap(), b"");
    }
    plant(&link, ours, 0o660);
    assert!(!is_refused(&link));

    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    plant(&link, STRANGER, 0o666);
    assert!(!is_refused(&link), "only we can have put it there");
}

#[test]
fn another_users_symbolic_link_or_folder_in_a_public_folder_is_not_trusted() {
    let Some(folder) = public_folder() else { return };
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("own")).unwrap();
    fs::write(path("own/letter"), b"Dear all,\n").unwrap();
    for (name, target) in [("to-file", "own/letter"), ("to-nothing", "own/new"), ("to-own", "own")]
    {
        symlink(target, path(name)).unwrap();
        lchown(path(name), Some(STRANGER), None).unwrap();
    }
    fs::create_dir(path("theirs")).unwrap();
    lchown(path("theirs"), Some(STRANGER), Some(STRANGER)).unwrap();
    plant(&path("theirs/link"), STRANGER, 0o666);
    plant(&path("link"), STRANGER, 0o666);
    symlink("../link", path("own/to-link")).unwrap();

    for name in ["to-file", "to-nothing", "to-own/letter", "theirs/link", "own/to-link"] {
        assert!(is_refused(&path(name)), "{name}");
    }
    assert_eq!(fs::read(path("own/letter")).unwrap(), b"Dear all,\n");
    assert!(!path("own/new").exists());
}
