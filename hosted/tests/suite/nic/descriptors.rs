//! What the device does for good descriptors, and when.

use std::sync::{Arc, OnceLock};

use lapwing::bat::Update;
use lapwing::bat::{Access, Entry, Key, Mirror};
use lapwing::link::nic::registers::{Context, Events, Fault};
use lapwing::link::nic::{ByteCounter, MAX_PAYLOAD, ONE, Work, ZERO};
use lapwing::port::Window;
use lapwing::{Error, Refusal};
use lapwing_hosted::fake::{Behaviour, Board, Bus, Device, FakeNic, Faults, NicPort};
use rustix::thread::{Pid, gettid};

use super::raw::{Raw, contents, fabric, result, settle};
use super::{bytes, eventually, is_asleep};

#[test]
fn packets_of_every_length_arrive_whole_as_the_fifos_wrap() {
    let (mut device, [mut a, mut b]) = fabric();
    for len in 0..=MAX_PAYLOAD {
        let payloads = [bytes(len, len), bytes(len, MAX_PAYLOAD - len / 2)];
        let counters = payloads.each_ref().map(|payload| a.send(b.address, payload));
        settle(&mut device);
        assert_eq!(b.packets(), payloads.map(|payload| (a.address, payload)));
        assert_eq!(counters.each_ref().map(result), [Ok(0); 2]);
    }
}

#[test]
fn a_long_put_or_get_counts_down_as_its_bytes_land() {
    const LEN: usize = 600_000;
    for is_put in [true, false] {
        let (mut device, [mut a, mut b]) = fabric();
        let data = bytes(1, LEN);
        let zeros = vec![0; LEN];
        let (ours, theirs) = if is_put { (&data, &zeros) } else { (&zeros, &data) };
        let ours = a.area(ours);
        let theirs = b.area(theirs);
        let remote = b.register(0, &theirs, Access::READ | Access::WRITE).at(0);
        let (work, target) =
            if is_put { (Work::Put(remote), &theirs) } else { (Work::Get(remote), &ours) };
        let counter = a.post(b.address, work, ours.address(), LEN);

        let mut counts = vec![LEN];
        while result(&counter) == Err(Error::WouldBlock) {
            assert_eq!(a.injection[0].reclaim(), Err(Error::WouldBlock));
            device.step();
            let left = ByteCounter(0).remaining(&counter).unwrap() as usize;
            assert!(left < counts[counts.len() - 1]);
            assert!(contents(target) == [&data[..LEN - left], &zeros[..left]].concat());
            counts.push(left);
        }
        assert!(counts.len() > 3 && counts.ends_with(&[0]), "{counts:?}");
        assert_eq!((result(&counter), a.injection[0].reclaim()), (Ok(0), Ok(())));
    }
}

#[test]
fn each_atomic_changes_its_word_and_no_other() {
    for (size, max) in [(4, u32::MAX.into()), (8, u64::MAX)] {
        let (mut device, [mut a, mut b]) = fabric();
        let words = b.area(&[0xFF; 24]);
        let remote = b.register(0, &words, Access::ATOMIC).at(8);
        for (update, operand, returned, after) in [
            (Update::Add, 3_u64, 0, 2_u64),
            (Update::FetchAdd, 40, 2, 42),
            (Update::Swap, max, 42, max),
            (Update::CompareSwap(42), 5, max, max),
            (Update::CompareSwap(max), 5, max, 5),
        ] {
            let operand = a.area(&operand.to_le_bytes()).address();
            let counter = a.post(b.address, Work::Atomic(remote, update), operand, size);
            settle(&mut device);
            let mut expected = vec![0xFF; 24];
            // The operand is the device's, and little-endian. The word is its owner's.
            let narrow = (after as u32).to_ne_bytes();
            let wide = after.to_ne_bytes();
            expected[8..8 + size].copy_from_slice(if size == 4 { &narrow } else { &wide });
            assert_eq!(
                (result(&counter), contents(&words)),
                (Ok(returned), expected),
                "{update:?}"
            );
        }
    }
}

#[test]
fn a_put_of_zero_clears_a_remote_counter_and_an_add_of_one_bumps_it() {
    let (mut device, [mut a, mut b]) = fabric();
    let counter = b.counter(0);
    counter.write(0, &1000_u32.to_ne_bytes()).unwrap();
    let remote = b.register(0, &counter, Access::WRITE | Access::ATOMIC).at(0);
    a.post(b.address, Work::Atomic(remote, Update::Add), ONE, 4);
    settle(&mut device);
    assert_eq!(contents(&counter)[..4], 1001_u32.to_ne_bytes());
    a.post(b.address, Work::Put(remote), ZERO, 8);
    settle(&mut device);
    assert_eq!((ByteCounter(0).remaining(&counter), result(&counter)), (Ok(0), Ok(0)));
}

#[test]
fn a_refused_access_writes_nothing_and_faults_nobody() {
    let (mut device, [mut a, mut b]) = fabric();
    let ours = a.area(&[1; 64]);
    let theirs = b.area(&[2; 64]);
    let all = b.register(0, &theirs, Access::READ | Access::WRITE | Access::ATOMIC);
    let none = b.register(1, &theirs, Access::empty());
    let removed = b.register(2, &theirs, Access::READ | Access::WRITE | Access::ATOMIC);
    b.table.write(removed.index(), None).unwrap();
    let unmapped = Key::fixed(3);
    let nowhere = Some(b.freed());
    let entry = Entry::new(0, nowhere, 64, Access::READ | Access::WRITE | Access::ATOMIC);
    b.table.write(unmapped.index(), Some((unmapped, entry))).unwrap();

    let add = |remote| Work::Atomic(remote, Update::Add);
    let mut cases = vec![(add(all.at(4)), Refusal::Align)];
    for (remote, refusal) in [
        (removed.at(0), Refusal::Key),
        (unmapped.at(0), Refusal::Key),
        (Key::fixed(4).at(0), Refusal::Key),
        (Key::from_bits(1 << 16).at(0), Refusal::Key),
        (none.at(0), Refusal::Rights),
        (all.at(57), Refusal::Range),
        (all.at(u64::MAX - 7), Refusal::Range),
    ] {
        cases.extend(
            [Work::Put(remote), Work::Get(remote), add(remote)].map(|work| (work, refusal)),
        );
    }
    for (work, refusal) in cases {
        let counter = a.post(b.address, work, ours.address(), 8);
        settle(&mut device);
        assert_eq!(result(&counter), Err(refusal.into()), "{work:?}");
    }
    assert_eq!((contents(&ours), contents(&theirs)), (vec![1; 64], vec![2; 64]));
    assert_eq!([a.faults(), b.faults()], [[Fault::empty(); 3]; 2]);
}

#[test]
fn a_context_that_has_stopped_refuses_everything() {
    let (mut device, [mut a, mut b]) = fabric();
    let theirs = b.area(&[2; 8]);
    let remote = b.register(0, &theirs, Access::WRITE).at(0);
    b.reception.stop().unwrap();
    let counters = [a.send(b.address, b"lost"), a.post(b.address, Work::Put(remote), ZERO, 8)];
    settle(&mut device);
    assert_eq!(counters.each_ref().map(result), [Err(Refusal::Key.into()); 2]);
    assert_eq!(contents(&theirs), [2; 8]);
}

#[test]
fn an_interrupt_comes_once_for_each_arming_and_only_for_its_events() {
    let events = [Events::PACKET, Events::FINISHED, Events::WRITTEN];
    for armed in events {
        let (mut device, [mut a, mut b]) = fabric();
        let context = Context::of(b.reception_registers);
        let word = b.area(&[0; 8]);
        let remote = b.register(0, &word, Access::WRITE).at(0);
        let port = b.port.clone();
        let mut interrupts_after = |event| {
            match event {
                Events::PACKET => a.send(b.address, b""),
                Events::FINISHED => b.send(a.address, b""),
                _ => a.post(b.address, Work::Put(remote), ONE, 8),
            };
            settle(&mut device);
            context.interrupt.read(&port).unwrap()
        };
        assert_eq!(interrupts_after(armed), 0);
        for arming in 1..=3 {
            context.arm.write(&port, armed | Events::from(arming << 8)).unwrap();
            for other in events.into_iter().filter(|&event| event != armed) {
                assert_eq!(interrupts_after(other), arming - 1);
            }
            assert_eq!([armed; 2].map(&mut interrupts_after), [arming; 2]);
        }
    }
}

#[test]
fn the_same_seed_gives_the_same_history() {
    let history = |seed| {
        let (mut device, [mut sink, mut nodes @ ..]) = fabric::<3>();
        let faults = Faults::seeded(seed).with_freezes(0.2, 4).with_delays(0.3);
        device.set_faults(faults.with_resets(0.02).with_lies(0.02));
        let round = |round| {
            for node in &mut nodes {
                let fifo = &mut node.injection[0];
                while fifo.reclaim().is_ok() {}
                if !fifo.map().fault().unwrap().is_empty() || fifo.next_slot().is_err() {
                    node.restart();
                }
                node.send(sink.address, &bytes(round, 8));
            }
            device.step();
            let seen = (sink.faults(), sink.packets());
            sink.restart();
            seen
        };
        (0..200).map(round).collect::<Vec<_>>()
    };
    let first = history(1);
    assert!(first.iter().any(|round| round.0[2] == Fault::RESET));
    assert!(first.iter().any(|round| round.1.len() > 2), "a frozen device catches up");
    assert!(first == history(1) && first != history(2));
}

/// A NIC that tells which thread runs it.
struct Watched(FakeNic, Arc<OnceLock<Pid>>);

impl Behaviour for Watched {
    fn step(&mut self, bus: Bus<'_>, node: u16) -> bool {
        self.1.get_or_init(gettid);
        self.0.step(bus, node)
    }

    fn reset(&mut self, bus: Bus<'_>) {
        self.0.reset(bus);
    }
}

#[test]
fn a_running_device_sleeps_when_idle_and_wakes_on_a_register_write() {
    let board = Board::memfd(1, 2 << 20).unwrap();
    let thread = Arc::new(OnceLock::new());
    let device = Device::new(&board, Watched(FakeNic::new(), thread.clone())).unwrap();
    let mut node = Raw::new(NicPort::new(&board, 0).unwrap());
    let running = device.spawn().unwrap();
    for _ in 0..3 {
        eventually(|| thread.get().copied().is_some_and(is_asleep));
        let counter = node.send(node.address, b"wake up");
        eventually(|| result(&counter) == Ok(0));
    }
    let mut device = running.stop();
    let counter = node.send(node.address, b"by hand");
    assert_eq!(result(&counter), Err(Error::WouldBlock));
    assert_eq!((device.step(), result(&counter), node.packets().len()), (true, Ok(0), 4));
}
