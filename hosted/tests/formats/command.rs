//! The `lapwing` command: the messages of a transfer, and `inspect` on dumps.

use std::io::read_to_string;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use lapwing::channel::Side;
use lapwing::domain::Storage;
use lapwing_hosted::{Mapping, Node, Range};
use serde_json::{Value, json};

use crate::tape::{Record, Turn, load};
use crate::{nic, region};

const LIMIT: Duration = Duration::from_secs(60);
const DATA: &[u8] = b"Version 1 sent this.\n";
/// The tag of a reason for failing, whose words are free.
const FAILED: usize = 5;

/// A command that does not outlive a test which fails.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Running {
    fn start(folder: &Path, arguments: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lapwing"));
        command.args(arguments.split(' ')).current_dir(folder).stdin(Stdio::null());
        Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Its output, or its errors if it fails. Either fits a pipe.
    fn finish(mut self) -> Result<String, String> {
        let start = Instant::now();
        while self.0.try_wait().unwrap().is_none() {
            assert!(start.elapsed() < LIMIT, "the command does not end");
            std::thread::sleep(Duration::from_millis(5));
        }
        if self.0.wait().unwrap().success() {
            Ok(read_to_string(self.0.stdout.take().unwrap()).unwrap())
        } else {
            Err(read_to_string(self.0.stderr.take().unwrap()).unwrap())
        }
    }
}

/// Runs the command, and plays the turns of `recorded` to it. It must answer with the others.
fn transfer(arguments: &str, tape: &[Turn], recorded: Side) -> Result<String, String> {
    let (folder, storage): (_, Storage) = (tempfile::tempdir().unwrap(), Storage::new());
    std::fs::write(folder.path().join("data"), DATA).unwrap();
    let mapping = Mapping::open(folder.path().join("link"), Range::whole(8192)).unwrap();
    let side = if arguments.starts_with("send") { Side::B } else { Side::A };
    let (mut node, peer) = Node::shm(&storage, mapping, side).unwrap();
    node.set_timeout(Some(LIMIT));
    let (command, mut buffer) = (Running::start(folder.path(), arguments), [0; 1024]);
    for turn in tape {
        for record in &turn.sent {
            if turn.side == recorded {
                node.send(peer, record.at as u16, &record.bytes).unwrap();
                continue;
            }
            let (tag, len) = node.recv(peer, &mut buffer).unwrap();
            let got = Record { at: tag.into(), bytes: buffer[..len].to_vec() };
            let is_a_reason =
                [got.at, record.at] == [FAILED; 2] && str::from_utf8(&got.bytes).is_ok();
            assert!(got == *record || is_a_reason, "{got:?} is not {record:?}");
            node.get_mut().acknowledge(peer);
        }
    }
    command.finish()
}

#[test]
fn recv_stores_what_version_1_sends() {
    let output = transfer("recv shm:link", &load!("transfer"), Side::A);
    assert_eq!(output.unwrap().as_bytes(), DATA);
}

#[test]
fn send_gives_version_1_what_it_stores() {
    transfer("send shm:link data", &load!("transfer"), Side::B).unwrap();
}

#[test]
fn a_reason_for_failing_goes_to_and_comes_from_version_1() {
    let tape = load!("transfer-failed");
    let reason = str::from_utf8(&tape[0].sent[0].bytes).unwrap();
    for arguments in ["send shm:link data", "recv shm:link"] {
        let error = transfer(arguments, &tape, Side::B).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
    let both: Vec<_> = load!("transfer").into_iter().take(1).chain(tape).collect();
    transfer("recv shm:link --out /dev/full", &both, Side::A).unwrap_err();
}

fn inspect(dump: &Path) -> Value {
    let arguments = format!("inspect {} --json", dump.file_name().unwrap().display());
    Running::start(dump.parent().unwrap(), &arguments).finish().unwrap().parse().unwrap()
}

#[test]
fn inspect_reads_a_region() {
    let report = inspect(region::midway().path());
    let frame = &report["rings"][0]["frames"][0];
    assert_eq!((&report["epoch"], &report["sides"][1]["owner"]), (&json!([1, 1]), &json!(0x1235)));
    assert_eq!([&frame["offset"], &frame["tag"], &frame["len"]], [24, 1 << 16 | 200, 72]);
}

#[test]
fn inspect_reads_the_packets_table_and_descriptors_of_a_board() {
    let tape = load!("nic-owner");
    let node = |turns| inspect(nic::board(&tape[..turns]).path())["nodes"][1].take();
    let context = &node(4)["contexts"][0];
    assert_eq!(context["reception"]["waiting"][1]["start_hex"], "3031323361");
    let entry = &context["bat"]["entries"][1];
    assert_eq!([&entry["key"], &entry["device"]], ["0xb2b3b40000010003", "0x100023000"]);
    assert_eq!(entry["rights"], json!(["read", "write", "atomic"]));
    let get = &node(7)["injection"][0]["waiting"][0];
    assert_eq!((&get["key"], &get["len"]), (&json!("0xa2a3a40000010041"), &json!(600)));
}
