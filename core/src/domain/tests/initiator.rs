//! The side of a put, get or atomic that asks for it: by frames, by a device, or on mapped memory.

use core::task::Poll;

use super::*;
use crate::domain::Completion;
use crate::domain::rma::{Initiator, Mapped};
use crate::domain::tx::{Step, Tx};
use crate::link::MAX_ACCESSES;
use crate::port::{Window, Words};

struct Fixture {
    initiator: Initiator<'static>,
    tx: Tx<'static>,
    link: MockLink,
    ops: OpPool<'static, Bytes>,
}

impl Fixture {
    fn new() -> Self {
        let link = MockLink::with_device();
        Self { initiator: Initiator::default(), tx: Tx::default(), link, ops: op_pool(CONFIG) }
    }

    /// Maps `len` bytes under [`KEY`], and returns the peer's window on them.
    fn map(&mut self, len: usize, access: Access) -> &'static Words<'static> {
        let window = &*leak(Words::new(table(len / 4)));
        self.initiator.map(leak([Mapped::new(KEY, window, access)])).unwrap();
        window
    }

    fn queue(&mut self, op: Op<Bytes>) -> Scb<'static> {
        self.initiator.count_queued();
        start(&mut self.ops, op)
    }

    fn step(&mut self, scb: &Scb<'static>) -> Result<Step, Error> {
        self.initiator.step(&mut self.tx, &mut self.link, self.ops.get(scb), b"copy")
    }

    /// Queues an access and takes one step with it. If that sends it, it waits for its result.
    fn begin(&mut self, op: Op<Bytes>) -> Step {
        let scb = self.queue(op);
        let step = self.step(&scb).unwrap();
        if step == Step::Sent {
            self.initiator.push_pending(scb);
        }
        step
    }

    /// Has a reply arrive, and returns the completion of the access that it ends.
    fn reply(&mut self, frame: RawFrame) -> Result<Option<Completion<Bytes>>, Error> {
        let mut link = MockLink::with_inbound(&[frame]);
        let frame = link.peek(0).unwrap();
        let scb = self.initiator.take_reply(&link, 0, &frame, &mut self.ops)?;
        Ok(scb.map(|scb| self.ops.get(&scb).take_completion(0)))
    }

    /// Has the device finish an access, and returns the SCB that this gives back.
    fn device_result(&mut self, result: Result<u64, Refusal>) -> Option<Scb<'static>> {
        self.link.device().results.push_back(result);
        self.initiator.take_device_result(&mut self.link, 0, &mut self.ops)
    }

    /// Runs an access on mapped memory to its end, in `steps` steps.
    #[track_caller]
    fn run_mapped(&mut self, op: Op<Bytes>, steps: usize) -> Completion<Bytes> {
        let scb = self.queue(op);
        (1..steps).for_each(|_| assert_eq!(self.step(&scb), Ok(Step::Yielded)));
        assert_eq!(self.step(&scb), Ok(Step::Finished));
        self.ops.get(&scb).take_completion(0)
    }
}

fn put(bytes: &[u8], route: Route) -> Op<Bytes> {
    Op::Put { to: KEY.at(8), data: outgoing(bytes), route }
}

fn get(len: usize, route: Route) -> Op<Bytes> {
    Op::Get { from: KEY.at(8), data: incoming(len), route }
}

fn atomic(route: Route) -> Op<Bytes> {
    Op::Atomic { at: KEY.at(8), atomic: Atomic::swap(5_u32), route, old_value: 0 }
}

#[test]
fn a_put_names_its_range_in_the_first_of_its_frames() {
    let mut fixture = Fixture::new();
    let bytes = pattern(50);
    let scb = fixture.queue(put(&bytes, Route::Frames));
    let steps = [(); 3].map(|()| fixture.step(&scb).unwrap());
    assert_eq!(steps, [Step::More, Step::More, Step::Sent]);
    let rest = [&bytes[12..44], &bytes[44..]].map(|bytes| frame(kind::PUT_MORE, 0, bytes));
    assert_eq!(fixture.link.lane().sent[0], put_request(KEY.at(8), 50, &bytes[..12]));
    assert_eq!(fixture.link.lane().sent[1..], rest);
}

#[test]
fn an_atomic_ends_with_the_value_of_its_reply() {
    let mut fixture = Fixture::new();
    assert_eq!(fixture.begin(atomic(Route::Frames)), Step::Sent);
    assert_eq!(fixture.link.lane().sent, [atomic_request(KEY.at(8), Atomic::swap(5_u32))]);
    assert!(!fixture.initiator.is_idle());
    let done = fixture.reply(access_done(Ok(41))).unwrap().unwrap();
    assert_eq!((done.result, done.value), (Ok(()), 41));
    assert!(fixture.initiator.is_idle() && !fixture.initiator.has_unreported_refusal());
}

#[test]
fn a_get_ends_with_its_last_bytes() {
    let mut fixture = Fixture::new();
    fixture.begin(get(5, Route::Frames));
    assert_eq!(fixture.link.lane().sent, [get_request(KEY.at(8), 5)]);
    assert!(fixture.reply(get_data(b"abc")).unwrap().is_none());
    assert_eq!(*fixture.reply(get_data(b"de")).unwrap().unwrap().buffer.unwrap(), *b"abcde");
}

#[test]
fn an_empty_get_ends_with_an_outcome() {
    let mut fixture = Fixture::new();
    fixture.begin(get(0, Route::Frames));
    assert_eq!(fixture.reply(access_done(Ok(0))).unwrap().unwrap().result, Ok(()));
}

#[test]
fn a_refusal_fails_its_access_and_the_next_flush() {
    let mut fixture = Fixture::new();
    (0..2).for_each(|_| _ = fixture.begin(get(4, Route::Frames)));
    let flush = fixture.initiator.begin_flush();
    let done = fixture.reply(access_done(Err(Refusal::Rights))).unwrap().unwrap();
    assert_eq!(done.result, Err(Refusal::Rights.into()));
    assert!(fixture.initiator.poll_flush(flush).is_pending());
    fixture.reply(get_data(b"abcd")).unwrap();

    let initiator = &mut fixture.initiator;
    assert!(initiator.has_unreported_refusal());
    assert_eq!(initiator.poll_flush(flush), Poll::Ready(Err(Refusal::Rights.into())));
    assert_eq!(initiator.poll_flush(initiator.begin_flush()), Poll::Ready(Ok(())));
}

#[test]
fn a_reply_that_does_not_fit_the_oldest_access_is_a_violation() {
    let cases = [
        (None, access_done(Ok(0))),
        (Some(put(b"a", Route::Dma)), access_done(Ok(0))),
        (Some(put(b"a", Route::Frames)), get_data(b"a")),
        (Some(put(b"a", Route::Frames)), frame(kind::ACCESS_DONE, 99, &[0; 8])),
        (Some(put(b"a", Route::Frames)), frame(kind::ACCESS_DONE, 0, &[0; 7])),
        (Some(get(1, Route::Frames)), access_done(Ok(0))),
        (Some(get(1, Route::Frames)), get_data(b"ab")),
    ];
    for (op, reply) in cases {
        let mut fixture = Fixture::new();
        op.into_iter().for_each(|op| _ = fixture.begin(op));
        assert_eq!(fixture.reply(reply).err(), Some(Violation::Access.into()));
    }
}

#[test]
fn at_most_eight_accesses_are_under_way() {
    let mut fixture = Fixture::new();
    assert!((0..MAX_ACCESSES).all(|_| fixture.begin(atomic(Route::Frames)) == Step::Sent));
    assert_eq!(fixture.begin(put(b"a", Route::Frames)), Step::Blocked);
}

#[test]
fn a_write_waits_for_the_gets_before_it_unless_a_device_keeps_the_order() {
    let mut fixture = Fixture::new();
    fixture.begin(get(1, Route::Frames));
    fixture.begin(get(1, Route::Frames));
    for _ in 0..2 {
        assert_eq!(fixture.begin(put(b"a", Route::Frames)), Step::Blocked);
        fixture.reply(get_data(b"a")).unwrap();
    }
    assert!((0..2).all(|_| fixture.begin(put(b"a", Route::Frames)) == Step::Sent));

    let mut fixture = Fixture::new();
    fixture.begin(get(1, Route::Dma));
    assert_eq!(fixture.begin(put(b"a", Route::Dma)), Step::Sent);
}

#[test]
fn an_access_waits_for_those_that_have_taken_another_way() {
    for (earlier, later) in [(Route::Frames, Route::Dma), (Route::Dma, Route::Frames)] {
        let mut fixture = Fixture::new();
        fixture.begin(atomic(earlier));
        assert_eq!(fixture.begin(atomic(later)), Step::Blocked);
    }
}

#[test]
fn a_device_gets_each_kind_of_access_and_no_frame_is_sent() {
    let mut fixture = Fixture::new();
    let copy = Op::Put { to: KEY.at(0), data: Outgoing::new(None, 3), route: Route::Dma };
    for op in [copy, put(b"abcde", Route::Dma), get(6, Route::Dma), atomic(Route::Dma)] {
        assert_eq!(fixture.begin(op), Step::Sent);
    }
    let copy = Posted::Copy(b"cop".to_vec());
    let posted = [copy, Posted::Put { len: 5 }, Posted::Get { len: 6 }, Posted::Atomic];
    assert_eq!(fixture.link.device().posted, posted);
    assert_eq!(fixture.link.lane().sent, []);
}

#[test]
fn a_device_has_an_access_until_it_gives_the_result() {
    let mut fixture = Fixture::new();
    (0..2).for_each(|_| _ = fixture.begin(atomic(Route::Dma)));
    let finished = fixture.device_result(Ok(9)).unwrap();
    assert!(!fixture.ops.get(&finished).is_with_device());
    assert_eq!(fixture.ops.get(&finished).take_completion(0).value, 9);
    let unfinished = fixture.initiator.pop_pending().unwrap();
    assert!(fixture.ops.get(&unfinished).is_with_device());
}

#[test]
fn a_device_s_result_is_dropped_if_no_access_waits_for_one() {
    let mut fixture = Fixture::new();
    fixture.begin(atomic(Route::Frames));
    assert!(fixture.device_result(Ok(0)).is_none() && fixture.link.device().results.is_empty());
}

#[test]
fn an_access_that_a_device_refuses_waits_for_room() {
    let mut fixture = Fixture::new();
    fixture.link.lane().room = 0;
    let scb = fixture.queue(atomic(Route::Dma));
    assert_eq!(fixture.step(&scb), Err(Error::WouldBlock));
    assert!(fixture.tx.wanted_room().is_some() && !fixture.ops.get(&scb).is_with_device());
}

#[test]
fn requests_replies_and_a_busy_device_count_as_progress() {
    let mut fixture = Fixture::new();
    fixture.begin(get(2, Route::Frames));
    assert!(fixture.initiator.has_progressed() && fixture.initiator.take_progress());
    assert_eq!(fixture.begin(atomic(Route::Frames)), Step::Blocked);
    assert!(!fixture.initiator.has_progressed() && !fixture.initiator.take_progress());
    fixture.reply(get_data(b"a")).unwrap();
    assert!(fixture.initiator.take_progress());

    let mut fixture = Fixture::new();
    fixture.begin(atomic(Route::Dma));
    assert!((0..2).all(|_| fixture.initiator.take_progress()));
}

#[test]
fn a_mapped_put_or_get_is_a_copy_that_needs_no_room_in_the_link() {
    let mut fixture = Fixture::new();
    fixture.link.lane().room = 0;
    let window = fixture.map(16, Access::READ | Access::WRITE);
    assert_eq!(fixture.run_mapped(put(&7_u32.to_le_bytes(), Route::Frames), 1).result, Ok(()));
    assert_eq!(window.load_acquire(8), Ok(7));
    assert_eq!(*fixture.run_mapped(get(2, Route::Frames), 1).buffer.unwrap(), [7, 0]);
    assert!(fixture.initiator.is_idle());
}

#[test]
fn a_long_mapped_access_takes_a_step_for_each_mebibyte() {
    let len = (1 << 20) + 4;
    let mut fixture = Fixture::new();
    fixture.map(len + 8, Access::READ | Access::WRITE);
    let bytes = [&vec![1; len - 4][..], b"tail"].concat();
    fixture.run_mapped(put(&bytes, Route::Frames), 2);
    assert!(*fixture.run_mapped(get(len, Route::Frames), 2).buffer.unwrap() == *bytes);
}

#[test]
fn a_mapped_access_is_checked_for_its_range_and_rights() {
    let mut fixture = Fixture::new();
    let window = fixture.map(16, Access::WRITE);
    let too_long = fixture.run_mapped(put(&[1; 9], Route::Frames), 1);
    assert_eq!((too_long.result, window.load_acquire(8)), (Err(Refusal::Range.into()), Ok(0)));
    assert_eq!(fixture.run_mapped(get(1, Route::Frames), 1).result, Err(Refusal::Rights.into()));
}

#[test]
fn atomics_and_other_keys_go_to_the_peer_and_hold_up_a_mapped_access() {
    let mut fixture = Fixture::new();
    fixture.map(16, Access::WRITE);
    let other = Op::Put { to: Key::fixed(2).at(0), data: outgoing(b"a"), route: Route::Frames };
    assert_eq!([atomic(Route::Frames), other].map(|op| fixture.begin(op)), [Step::Sent; 2]);
    assert_eq!(fixture.begin(put(b"a", Route::Frames)), Step::Blocked);
    assert_eq!(fixture.initiator.map(&[]), Err(Error::InUse));
}

#[test]
fn nothing_is_copied_to_the_memory_of_a_peer_that_has_left() {
    let mut fixture = Fixture::new();
    let window = fixture.map(16, Access::WRITE);
    fixture.link.lane().fail(Error::Closed);
    let scb = fixture.queue(put(b"a", Route::Frames));
    assert_eq!((fixture.step(&scb), window.load_acquire(8)), (Err(Error::Closed), Ok(0)));
}
