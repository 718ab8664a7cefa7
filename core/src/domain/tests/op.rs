//! An operation: its progress through its bytes, its buffer, and its completion.

use super::*;
use crate::flush::Ordered;

fn put(len: usize) -> Op<Bytes> {
    Op::Put { to: KEY.at(0), data: outgoing(&pattern(len)), route: Route::Frames }
}

#[test]
fn outgoing_bytes_come_from_the_buffer_or_else_from_the_scb() {
    let copied = Outgoing::<Bytes>::new(None, 3);
    assert_eq!((copied.rest(b"copy"), copied.memory()), (&b"cop"[..], None));
    let owned = outgoing(b"owned");
    assert_eq!((owned.rest(b"copy"), owned.memory().unwrap().len()), (&b"owned"[..], 5));
}

#[test]
fn outgoing_bytes_are_done_once_all_have_gone() {
    let mut data = outgoing(b"abcde");
    data.advance(2);
    assert_eq!((data.len(), data.sent(), data.rest(&[])), (5, 2, &b"cde"[..]));
    assert!(!data.is_done());
    data.advance(3);
    assert!(data.is_done());
}

#[test]
fn an_incoming_buffer_offers_the_part_that_is_not_filled() {
    let mut data = incoming(8);
    data.set_len(5);
    data.advance(2);
    assert_eq!((data.len(), data.filled(), data.rest().unwrap().len()), (5, 2, 3));
    assert!(!data.is_done());
    data.advance(3);
    assert!(data.is_done());
    data.set_len(9);
    assert_eq!(data.rest(), None, "the buffer is too short");
}

#[test]
fn only_receives_count_against_the_share_for_receiving() {
    assert_eq!([lent(1), Op::Reassemble].map(|op| op.direction()), [Direction::Receive; 2]);
    let get = Op::Get { from: KEY.at(0), data: incoming(1), route: Route::Frames };
    assert!(get.is_access() && put(1).is_access() && !lent(1).is_access());
    assert_eq!([get, Op::Work].map(|op| op.direction()), [Direction::Send; 2]);
}

#[test]
fn a_completion_describes_its_kind_of_operation() {
    let describe = |op| {
        let done = Operation::new(ENDPOINT, op).take_completion(0);
        (done.task, done.tag, done.len, done.value, done.buffer.is_some())
    };
    let (at, route) = (KEY.at(0), Route::Frames);
    assert_eq!(describe(Op::send(7, outgoing(b"abc"), route)), (Task::Send, 7, 3, 0, true));
    assert_eq!(describe(Op::Recv { tag: 8, data: incoming(4) }), (Task::Receive, 8, 4, 0, true));
    assert_eq!(describe(put(5)), (Task::Put, 0, 5, 0, true));
    assert_eq!(
        describe(Op::Get { from: at, data: incoming(6), route }),
        (Task::Get, 0, 6, 0, true)
    );
    let atomic = Op::Atomic { at, atomic: Atomic::swap(1_u32), route, old_value: 9 };
    assert_eq!(describe(atomic), (Task::Atomic, 0, 4, 9, false));
    let flush = Op::Flush { accesses: Ordered::default().begin_flush(), frames_before: 3 };
    assert_eq!(describe(flush), (Task::Flush, 0, 0, 0, false));
    assert_eq!(describe(Op::Work), (Task::Work, 0, 0, 0, false));
}

#[test]
fn a_failed_operation_hands_its_buffer_back_with_the_error() {
    let mut operation = Operation::new(ENDPOINT, put(3));
    assert!(operation.has_succeeded());
    operation.set_result(Err(Error::Closed));
    assert!(!operation.has_succeeded());
    let done = operation.take_completion(42);
    assert_eq!((done.context, done.result), (42, Err(Error::Closed)));
    assert_eq!(*done.buffer.unwrap(), pattern(3));
}

#[test]
fn a_buffer_is_leaked_only_if_a_running_device_has_it() {
    let is_dropped = |is_with_device, has_device_stopped| {
        let buffer = Bytes::zeroed(1);
        let watch = buffer.watch();
        let mut operation =
            Operation::new(ENDPOINT, Op::Recv { tag: 0, data: Incoming::new(buffer, 0) });
        operation.set_with_device(is_with_device);
        operation.dispose_of_buffer(has_device_stopped);
        watch.is_dropped()
    };
    assert!(is_dropped(false, false) && is_dropped(false, true) && is_dropped(true, true));
    assert!(!is_dropped(true, false));
}
