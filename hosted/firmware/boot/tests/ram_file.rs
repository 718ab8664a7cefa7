//! `riscv/ram-file` against the `lapwing` command, which maps the guest's RAM.

use std::time::Duration;

use boot::guest::{Folder, eventually};
use boot::{LIMIT, Process};
use lapwing::channel::Side;
use lapwing::domain::Storage;
use lapwing_hosted::{Error, Mapping, Node, Range};
use serde_json::{Value, json};

/// The offsets of the two channels in `memory.x`.
const INBOX: u64 = 1024 << 10;
const OUTBOX: u64 = 1088 << 10;
const SEND: &str = "send shm:ram,offset=1024k,size=64k";
const RECV: &str = "recv shm:ram,offset=1088k,size=4k";

/// Sends `len` random bytes, and checks the guest's answer.
#[track_caller]
fn round_trip(folder: &Folder, len: usize) {
    let summary = folder.random_file("file", len);
    folder.lapwing(&format!("{SEND} file --timeout 60")).succeed();
    assert_eq!(folder.lapwing(&format!("{RECV} --timeout 60")).succeed(), summary + "\n");
}

/// Starts a transfer that has no end, and waits until the guest has taken some of it.
fn midway(folder: &Folder, options: &str) -> Process {
    let sender = folder.lapwing(&format!("{SEND} /dev/zero{options}"));
    let has_begun = || {
        let report = folder.inspect(INBOX);
        let ring = &report["rings"][0];
        let is_fed = ring["frames"][0]["len"].as_u64() > Some(0);
        (report["connected"] == true && is_fed && ring["consumer"]["lap"] == 1).then_some(())
    };
    assert!(eventually(has_begun).is_some(), "no data has crossed:\n{}", sender.output());
    sender
}

#[track_caller]
fn assert_fails(mut command: Process, cause: &str) {
    let code = command.wait().code();
    let output = command.output();
    assert!(code == Some(1) && output.contains(cause), "{code:?}: {output}");
}

#[test]
fn each_file_is_answered_with_its_checksum() {
    let folder = Folder::default();
    let guest = folder.boot("ram-file");
    for len in [0, 1, 65_537, 3_000_001] {
        round_trip(&folder, len);
    }
    assert_eq!(guest.output(), "ready\n");
}

#[test]
fn a_guest_that_is_killed_starts_again_on_the_same_ram() {
    let folder = Folder::default();
    let guest_id = || folder.inspect(INBOX)["sides"][1]["id"].as_u64().unwrap();
    let guest = folder.boot("ram-file");
    round_trip(&folder, 100_000);
    drop(guest);
    let old_id = guest_id();

    let _guest = folder.boot("ram-file");
    assert_eq!(guest_id(), old_id + 1, "the boot has cleared the shared memory");
    round_trip(&folder, 100_001);
}

#[test]
fn a_sender_times_out_on_a_guest_that_is_killed_midway() {
    let folder = Folder::default();
    let guest = folder.boot("ram-file");
    let sender = midway(&folder, " --timeout 5");
    drop(guest);
    assert_fails(sender, "timed out: the receiver has been silent");

    let _guest = folder.boot("ram-file");
    round_trip(&folder, 100_000);
}

#[test]
fn a_sender_without_a_timeout_fails_when_the_guest_comes_back() {
    let folder = Folder::default();
    let guest = folder.boot("ram-file");
    let sender = midway(&folder, "");
    drop(guest);

    let _guest = folder.boot("ram-file");
    assert_fails(sender, "the transfer was cut short");
    round_trip(&folder, 100_000);
}

#[test]
fn the_guest_outlives_commands_that_are_killed_or_fail() {
    let folder = Folder::default();
    let mut guest = folder.boot("ram-file");
    drop(midway(&folder, ""));

    let summary = folder.random_file("file", 100_000);
    folder.lapwing(&format!("{SEND} file --timeout 60")).succeed();
    guest.says("cannot receive");
    assert_fails(folder.lapwing(&format!("{RECV} --out /dev/full")), "No space left");
    guest.says("cannot answer");
    assert_eq!(folder.lapwing(&format!("{RECV} --timeout 60")).succeed(), summary + "\n");
}

#[test]
fn a_receiver_that_fails_before_there_is_an_answer_does_not_block_the_next() {
    let folder = Folder::default();
    let _guest = folder.boot("ram-file");
    assert_fails(folder.lapwing(&format!("{RECV} --out missing/answer")), "No such file");
    // Time for the guest to notice the close, with the reason still unread.
    std::thread::sleep(Duration::from_millis(500));
    round_trip(&folder, 1000);
}

#[test]
fn a_sender_whose_total_is_wrong_is_refused() -> Result<(), Error> {
    const END: u16 = 3;
    let folder = Folder::default();
    let storage = <Storage>::new();
    let mut guest = folder.boot("ram-file");
    let inbox = Mapping::open(folder.path("ram"), Range::new(INBOX, 64 << 10))?;
    let (mut node, to_guest) = Node::shm(&storage, inbox, Side::A)?;
    node.set_timeout(Some(LIMIT));
    node.send(to_guest, END, &1_u64.to_le_bytes())?;
    let answer = node.recv(to_guest, &mut []);
    assert!(matches!(answer, Err(Error::Transport(lapwing::Error::Reset(_)))), "{answer:?}");
    assert_eq!(guest.says("cannot receive: "), "Protocol");

    drop(node);
    round_trip(&folder, 1000);
    Ok(())
}

#[test]
fn inspect_reads_what_a_dead_guest_has_left() {
    let folder = Folder::default();
    let guest = folder.boot("ram-file");
    round_trip(&folder, 100_000);
    let sender = midway(&folder, "");
    drop(guest);
    let has_backlog = |report: &Value| report["rings"][0]["waiting"].as_u64() >= Some(1);
    eventually(|| Some(folder.inspect(INBOX)).filter(has_backlog)).expect("nothing waits");
    drop(sender);

    let inbox = folder.inspect(INBOX);
    let [host, guest] = [&inbox["sides"][0], &inbox["sides"][1]];
    assert_eq!((&inbox["kind"], &inbox["connected"]), (&json!("channel"), &json!(true)));
    assert_eq!((&host["peer_id"], &guest["peer_id"]), (&guest["id"], &host["id"]));
    assert_eq!(guest["layout"], host["layout"]);
    assert!(host["owner"].as_u64() > Some(0), "{inbox:#}");
    assert_eq!((&guest["owner"], &guest["receiver_closed"]), (&json!(0), &json!(false)));
    let ring = &inbox["rings"][0];
    let frame = &inbox["rings"][0]["frames"][0];
    assert_eq!((&ring["state"], &frame["tag"]), (&json!("in use"), &json!(2)), "{inbox:#}");
    assert!(frame["start_hex"].as_str().unwrap().starts_with("00000000"), "{inbox:#}");

    let outbox = folder.inspect(OUTBOX);
    let [guest, host] = [&outbox["sides"][0], &outbox["sides"][1]];
    assert_eq!((&guest["owner"], &guest["sender_closed"]), (&json!(0), &json!(false)));
    assert_eq!(host["receiver_closed"], true, "{outbox:#}");
}
