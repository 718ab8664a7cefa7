//! Puts and gets on memory that both sides map.

use crate::Mapping;
use lapwing::bat::{Access, Atomic, Key};
use lapwing::domain::{Endpoint, Mapped, Task};
use lapwing::link::Link;
use lapwing::port::Window;
use lapwing::{Error, Refusal};

use super::Fabric;
use super::rig::{Party, bytes, pair, settle};

pub const KEY: Key = Key::fixed(9);
pub const BOTH: Access = Access::READ.union(Access::WRITE);

/// Maps `size` new bytes for `endpoint`, and returns the peer's view of them.
pub fn map(
    party: &mut Party<impl Link>,
    endpoint: Endpoint,
    size: usize,
    access: Access,
) -> Mapping {
    let memory = Mapping::memfd(size).unwrap();
    let mapped = Mapped::new(KEY, Box::leak(Box::new(memory.clone())), access);
    party.domain.map(endpoint, vec![mapped].leak()).unwrap();
    memory
}

pub fn contents(memory: &Mapping) -> Vec<u8> {
    let mut bytes = vec![0; memory.size()];
    memory.read(0, &mut bytes).unwrap();
    bytes
}

pub fn a_put_and_a_get_need_no_poll_of_the_peer<F: Fabric>() {
    const LEN: usize = (2 << 20) + 3;
    let ((mut a, to_b), _b) = pair::<F>();
    let memory = map(&mut a, to_b, LEN + 5, BOTH);
    a.domain.put_buffer(to_b, KEY.at(5), bytes(1, LEN), 1).unwrap();
    a.domain.put(to_b, KEY.at(0), b"first", 2).unwrap();
    a.domain.get(to_b, KEY.at(2), vec![0; LEN], 3).unwrap();
    a.domain.flush_tracked(to_b, 4).unwrap();
    a.poll();
    assert!(a.completions().is_empty() && !a.domain.arm(std::task::Waker::noop()));
    (0..4).for_each(|_| a.poll());

    let done = a.completions();
    let results: Vec<_> = done.iter().map(|done| (done.context, done.result)).collect();
    assert_eq!(results, [1, 2, 3, 4].map(|context| (context, Ok(()))));
    let expected = [&b"first"[..], &bytes(1, LEN)].concat();
    assert!(contents(&memory) == expected);
    assert!(done[2].buffer.as_deref() == Some(&expected[2..2 + LEN]));
}

pub fn one_out_of_range_or_rights_writes_nothing_and_fails_the_next_flush<F: Fabric>() {
    let ((mut a, to_b), _b) = pair::<F>();
    for (access, at, refusal) in [
        (BOTH, 63, Refusal::Range),
        (BOTH, 1 << 32, Refusal::Range),
        (BOTH, u64::MAX, Refusal::Range),
        (Access::READ, 0, Refusal::Rights),
    ] {
        let memory = map(&mut a, to_b, 64, access);
        a.domain.put(to_b, KEY.at(at), b"no", 0).unwrap();
        let mut flush = a.domain.flush(to_b).unwrap();
        a.poll();
        assert_eq!(a.completions()[0].result, Err(refusal.into()));
        assert_eq!(a.domain.flushed(&mut flush), Err(refusal.into()));
        assert_eq!(contents(&memory), [0; 64]);
    }
}

pub fn they_wait_for_earlier_accesses_that_go_by_frames<F: Fabric>() {
    let ((mut a, to_b), (mut b, _)) = pair::<F>();
    let memory = map(&mut a, to_b, 4, BOTH);
    a.domain.atomic(to_b, KEY.at(0), Atomic::add(1_u32), 0).unwrap();
    a.domain.put(to_b, KEY.at(0), b"late", 0).unwrap();
    a.poll();
    assert_eq!(contents(&memory), [0; 4]);
    assert_eq!(a.domain.map(to_b, &[]), Err(Error::InUse));

    settle(&mut a, &mut b);
    let results: Vec<_> = a.completions().iter().map(|done| (done.task, done.result)).collect();
    assert_eq!(results, [(Task::Atomic, Err(Refusal::Key.into())), (Task::Put, Ok(()))]);
    assert_eq!(contents(&memory), b"late");
}
