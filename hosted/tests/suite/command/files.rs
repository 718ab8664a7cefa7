//! Faults of a link's file, and who owns the link and the output.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;

use lapwing::channel::{Channel, Config, Layout, Side};
use lapwing::port::NoDoorbell;
use lapwing_hosted::{Mapping, Range};

use super::support::{LAPWING, Scratch, TO, eventually};

/// Users and groups that the tests are not.
const ALICE: u32 = 54_321;
const BOB: u32 = 54_322;

/// A scratch folder with `mode`, if this process can give files away.
fn scratch_as_root(mode: u32) -> Option<Scratch> {
    if !rustix::process::geteuid().is_root() {
        eprintln!("skipped: only root can make another user's files");
        return None;
    }
    let scratch = Scratch::new();
    fs::set_permissions(scratch.path(""), Permissions::from_mode(mode)).unwrap();
    Some(scratch)
}

fn give_to_alice(scratch: &Scratch, name: &str, mode: u32) {
    lchown(scratch.path(name), Some(ALICE), Some(ALICE)).unwrap();
    fs::set_permissions(scratch.path(name), Permissions::from_mode(mode)).unwrap();
}

/// The owner, group and permissions of a file.
fn access(scratch: &Scratch, name: &str) -> (u32, u32, u32) {
    let file = scratch.path(name).metadata().unwrap();
    (file.uid(), file.gid(), file.mode() & 0o777)
}

#[test]
fn a_side_that_firmware_has_is_refused_unless_it_is_taken_over() {
    let scratch = Scratch::new();
    let mapping = Mapping::open(scratch.path("link"), Range::whole(4096)).unwrap();
    let config = Config::new(Side::B, Layout::fit(4096));
    let _firmware = Channel::new(mapping, NoDoorbell, config).unwrap();
    let before = scratch.read("link");
    scratch.start("recv shm:link").fails("firmware is the receiver");
    assert!(scratch.read("link") == before);

    let receiver = scratch.start("recv shm:link --takeover --timeout 0.1");
    receiver.fails("no sender came");
    scratch.transfer("shm:link", "shm:link", 1000);
}

#[test]
fn what_another_user_has_planted_in_a_public_folder_is_refused() {
    let Some(scratch) = scratch_as_root(0o1777) else { return };
    scratch.write("planted", b"");
    give_to_alice(&scratch, "planted", 0o666);
    for command in ["send shm:planted", "recv nic:planted,node=0,peer=1", "nic planted --nodes 2"] {
        scratch.start(command).fails("belongs to another user");
    }
    scratch.write("letter", b"Dear all,\n");
    symlink("letter", scratch.path("out")).unwrap();
    lchown(scratch.path("out"), Some(ALICE), None).unwrap();
    scratch.start("recv shm:link --out out").fails("symbolic link of another user");
}

#[test]
fn root_leaves_an_output_with_its_owner() {
    let Some(scratch) = scratch_as_root(0o755) else { return };
    scratch.write("out", b"old");
    give_to_alice(&scratch, "out", 0o640);
    scratch.transfer("shm:link", "shm:link", 1000);
    assert_eq!(access(&scratch, "out"), (ALICE, ALICE, 0o640));
}

#[test]
fn a_user_who_cannot_give_files_away_leaves_an_output_with_its_owner() {
    let Some(scratch) = scratch_as_root(0o777) else { return };
    // Bob may be unable to reach the build folder. A copy that this process wrote could still be
    // open in a child of another test, and then could not be run.
    scratch.start_with("cp", "--", |command| command.args([LAPWING, "lapwing"])).succeeds();
    scratch.write("in", b"new");
    scratch.write("out", b"old, and longer");
    give_to_alice(&scratch, "out", 0o666);
    let program = scratch.path("lapwing");
    let as_bob = |arguments| {
        scratch
            .start_with(program.to_str().unwrap(), arguments, |command| command.uid(BOB).gid(BOB))
    };
    let sender = as_bob("send shm:link in");
    as_bob("recv shm:link --out out").succeeds();
    sender.succeeds();
    assert_eq!(scratch.read("out"), b"new");
    assert_eq!(access(&scratch, "out"), (ALICE, ALICE, 0o666));
    assert_eq!(scratch.names(), ["in", "lapwing", "link", "out"]);
}

#[test]
fn an_output_keeps_its_access_control_list() {
    const NAME: &str = "system.posix_acl_access";
    // Version 2, and then a tag, rights and id for the owner, Alice, the group, the mask and others.
    let entries = [(1_u16, 6_u16, !0), (2, 6, ALICE), (4, 0, !0), (0x10, 6, !0), (0x20, 0, !0)];
    let mut acl = 2_u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        acl.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    let scratch = Scratch::new();
    scratch.write("out", b"old");
    if rustix::fs::setxattr(scratch.path("out"), NAME, &acl, rustix::fs::XattrFlags::empty())
        .is_err()
    {
        return eprintln!("skipped: this file system has no access control lists");
    }
    scratch.transfer("shm:link", "shm:link", 1000);
    let mut found = [0; 100];
    let len = rustix::fs::getxattr(scratch.path("out"), NAME, &mut found).unwrap();
    assert_eq!(found[..len], acl);
}

#[test]
fn a_sparse_file_on_a_full_file_system_gives_no_space() {
    let scratch = Scratch::new();
    let on_tmpfs = |size: &str, command: &str| {
        let script = format!("mount -t tmpfs -o size={size} none . && cd \"$PWD\" && {command}");
        scratch.start_with("unshare", "-rm sh -c", |command| command.args([&script, LAPWING]))
    };
    if on_tmpfs("1M", "true").finish().0 != Some(0) {
        return eprintln!("skipped: this user cannot have a mount namespace");
    }
    on_tmpfs("1M", "truncate -s 4M link && \"$0\" recv shm:link,size=4M").fails("No space");
    // Only the part that a link uses needs space.
    on_tmpfs("5M", "truncate -s 1G link && \"$0\" recv shm:link,offset=0 --timeout 0.1")
        .fails("no sender came");
}

#[test]
fn a_file_that_is_too_small_is_named() {
    let scratch = Scratch::new();
    scratch.write("link", &[0; 1000]);
    scratch.start("recv shm:link,offset=0").fails("too small: it has 1000 bytes");
}

#[test]
fn a_file_that_is_shortened_in_use_fails_both_sides_and_leaves_no_output() {
    let scratch = Scratch::new();
    let (sender, receiver) = scratch.midway("");
    File::create(scratch.path("link")).unwrap();
    sender.fails("shortened");
    receiver.fails("shortened");
    assert_eq!(scratch.names(), ["link"]);
}

#[test]
fn a_side_that_waits_on_a_file_that_is_removed_or_replaced_says_so() {
    let scratch = Scratch::new();
    let start = |command| {
        let side = scratch.start(command);
        let has_started = |link: Vec<u8>| link.get(..256).is_some_and(|at| at[4..] != [0; 252]);
        eventually("the side starts", || fs::read(scratch.path("link")).is_ok_and(has_started));
        side
    };
    let receiver = start("recv shm:link --out out");
    fs::remove_file(scratch.path("link")).unwrap();
    receiver.fails("removed or replaced");

    let sender = start("send shm:link");
    scratch.write("other", b"");
    fs::rename(scratch.path("other"), scratch.path("link")).unwrap();
    sender.fails("removed or replaced");
    assert_eq!(scratch.names(), ["link"]);
}

#[test]
fn a_node_that_waits_on_a_nic_whose_file_is_removed_says_so() {
    let scratch = Scratch::new();
    let _device = scratch.device(" --memory 1m");
    let receiver = scratch.start(&format!("recv {TO} --out out"));
    eventually("the receiver starts", || scratch.names().len() == 2);
    fs::remove_file(scratch.path("link")).unwrap();
    receiver.fails("removed or replaced");
}

#[test]
fn a_transfer_that_has_begun_needs_no_name_for_its_file() {
    let scratch = Scratch::new();
    let (sender, receiver) = scratch.midway("");
    fs::remove_file(scratch.path("link")).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(400));
    sender.succeeds();
    receiver.succeeds();
    assert_eq!(scratch.read("out"), b"begun");
}
