//! `riscv/nic` on node 0 of `lapwing nic`, with this process on node 1. The guest's `exchange.rs`
//! describes what the two do.

use boot::guest::{Folder, eventually};
use boot::{LIMIT, Process};
use fastrand::Rng;
use lapwing::Refusal;
use lapwing::bat::{Access, Atomic, Key};
use lapwing::domain::{Config, Storage, Task};
use lapwing_hosted::fake::{Board, DmaBuffer, NicPort};
use lapwing_hosted::{Error, Node};

const COUNTER: Key = Key::from_bits(1 << 39);
const OFFSET: u64 = 1 << 20;
const HELLO: u16 = 1;
const PAYLOAD: u16 = 2;
const DONE: u16 = 3;
const LEN: usize = 100_003;

fn device(folder: &Folder) -> Process {
    let arguments = format!("nic ram --offset {OFFSET} --nodes 2 --memory 1M --firmware 0");
    let mut device = folder.lapwing(&arguments);
    device.says("ready");
    device
}

/// This side of the exchange.
fn exchange(folder: &Folder) -> Result<(), Error> {
    let port = NicPort::new(&Board::open_at(folder.path("ram"), OFFSET)?, 1)?;
    let storage = Storage::<DmaBuffer>::new();
    // A guest that has panicked only falls silent.
    let config = Config::DEFAULT.with_liveness(LIMIT / 8);
    let mut node = Node::new(storage.take(port.link([0])?, config)?);
    node.set_timeout(Some(LIMIT));
    let guest = node.create(0)?;

    // SAFETY: the guest writes only to its own node, and both sides run Lapwing's link.
    let alloc = || unsafe { port.alloc(LEN) };
    let seed = fastrand::u64(..);
    let mut ours = Rng::with_seed(seed);
    let mut payload = || {
        let mut buffer = alloc()?;
        buffer.fill_with(|| ours.u8(..));
        Ok::<_, Error>(buffer)
    };

    let readable = node.get_mut().register(payload()?, Access::READ)?;
    let writable = node.get_mut().register(alloc()?, Access::WRITE)?;
    let mut hello = [seed, readable.to_bits(), writable.to_bits()].map(u64::to_le_bytes);
    node.send(guest, HELLO, hello.as_flattened())?;
    assert_eq!(node.recv(guest, hello.as_flattened_mut())?, (HELLO, 24));
    let [their_seed, source, target] = hello.map(u64::from_le_bytes);
    let [source, target] = [source, target].map(Key::from_bits);
    assert!(source.is_mapped() && target.is_mapped(), "the accesses would go by frames");

    let domain = node.get_mut();
    domain.lend(guest, alloc()?, 0)?;
    domain.get(guest, source.at(0), alloc()?, 0)?;
    domain.put_buffer(guest, target.at(0), payload()?, 0)?;
    domain.send_buffer(guest, PAYLOAD, payload()?, 0)?;
    let mut got = None;
    let mut received = None;
    for _ in 0..4 {
        let done = node.completion()?;
        done.result?;
        match (done.task, done.tag, done.len) {
            (Task::Get, _, LEN) => got = done.buffer,
            (Task::Receive, PAYLOAD, LEN) => received = done.buffer,
            _ => {}
        }
    }

    // The guest has no 64-bit atomic instructions, and its device could update that word too.
    let refused = Err(lapwing::Error::Refused(Refusal::Rights));
    for (atomic, result) in [(Atomic::fetch_add(1_u64), refused), (Atomic::fetch_add(1_u32), Ok(0))]
    {
        node.get_mut().atomic(guest, COUNTER.at(0), atomic, 0)?;
        let done = node.completion()?;
        assert_eq!(done.result.map(|()| done.value), result);
    }

    // Waiting first shows that the guest does not: two copies of it would wait for each other.
    assert_eq!(node.recv(guest, &mut [])?, (DONE, 0));
    node.send(guest, DONE, &[])?;
    let put = node.deregister(writable)?;
    let mut theirs = Rng::with_seed(their_seed);
    for (name, bytes) in [("get", got), ("put", Some(put)), ("message", received)] {
        let expected: Vec<_> = (0..LEN).map(|_| theirs.u8(..)).collect();
        assert!(bytes.as_deref() == Some(&expected), "the bytes of the {name} are wrong");
    }

    match node.recv(guest, &mut []) {
        Err(Error::Transport(lapwing::Error::Closed)) => Ok(()),
        other => panic!("the guest has not closed its link: {other:?}"),
    }
}

#[track_caller]
fn serve(folder: &Folder, guest: Process) {
    if let Err(error) = exchange(folder) {
        panic!("{error}; the guest said:\n{}", guest.output());
    }
    let report = guest.succeed();
    for name in ["get", "put", "message"] {
        assert!(report.contains(&format!("checked the {name}: {LEN} bytes")), "{report}");
    }
}

#[test]
fn each_side_sends_puts_and_gets() {
    let folder = Folder::default();
    let _device = device(&folder);
    serve(&folder, folder.boot("nic"));
}

#[test]
fn a_guest_takes_over_the_fifos_of_one_that_was_killed() {
    let folder = Folder::default();
    let _device = device(&folder);
    let guest = folder.boot("nic");
    // With no process to wake it, the device must find the guest's first packet by itself.
    let has_sent = || {
        let fifo = &folder.inspect(OFFSET)["nodes"][0]["injection"][0];
        (fifo["running"] == true && fifo["head"].as_u64() > Some(0)).then_some(())
    };
    assert!(eventually(has_sent).is_some(), "{:#}", folder.inspect(OFFSET));
    drop(guest);

    serve(&folder, folder.boot("nic"));
}
