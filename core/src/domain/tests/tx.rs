//! Cutting messages into frames, and counting what the peer has confirmed.

use core::task::Poll;

use super::*;
use crate::domain::tx::{Position, Step, Tx};
use crate::flush::Ordered;
use crate::link::{Interest, Label};

struct Fixture {
    tx: Tx<'static>,
    link: MockLink,
    ops: OpPool<'static, Bytes>,
}

impl Fixture {
    fn new() -> Self {
        Self { tx: Tx::default(), link: MockLink::new(1), ops: op_pool(CONFIG) }
    }

    fn send_whole(&mut self) {
        self.tx.send_whole(&mut self.link, 0, 1, &mut &b"x"[..]).unwrap();
    }

    fn send_keepalive(&mut self) {
        let label = Label { kind: kind::KEEPALIVE, tag: 0 };
        self.tx.send_control(&mut self.link, 0, label, &[], &[]).unwrap();
    }

    /// Sends `bytes` from `offset` of a message of `total` bytes.
    fn send_part(&mut self, total: u32, offset: u32, bytes: &[u8]) -> Result<usize, Error> {
        self.tx.send_part(&mut self.link, 0, Position { tag: 7, total, offset }, bytes)
    }

    fn step(&mut self, op: &mut Op<Bytes>) -> Result<Step, Error> {
        self.tx.step(&mut self.link, 0, op, &[])
    }

    /// Sends all of a queued operation, which then waits for its confirmation.
    fn send_queued(&mut self, mut op: Op<Bytes>) {
        while self.step(&mut op).unwrap() == Step::More {}
        self.tx.push_unconfirmed(start(&mut self.ops, op));
    }

    /// Confirms `frames` frames, and returns how many operations that has finished.
    fn confirm(&mut self, frames: u64) -> usize {
        self.tx.confirm_frames(frames);
        let mut finished = 0;
        while let Some(scb) = self.tx.pop_confirmed(&mut self.ops, |_| Poll::Ready(Ok(()))) {
            self.ops.free(scb);
            finished += 1;
        }
        finished
    }

    fn interest(&self) -> Interest {
        self.tx.add_interest(Interest::default())
    }
}

fn message(len: usize) -> Op<Bytes> {
    Op::send(7, outgoing(&pattern(len)), Route::Frames)
}

fn flush() -> Op<Bytes> {
    Op::Flush { accesses: Ordered::default().begin_flush(), frames_before: 0 }
}

#[test]
fn a_place_in_the_queue_is_passed_once_all_before_it_have_left() {
    let mut tx = Tx::default();
    (0..2).for_each(|_| tx.enter_queue());
    let place = tx.end_of_queue();
    tx.enter_queue();
    tx.leave_queue();
    assert!(!tx.has_passed(place) && tx.queued() == 2);
    tx.leave_queue();
    assert!(tx.has_passed(place) && !tx.is_idle());
    tx.leave_queue();
    assert!(tx.has_passed(place) && tx.is_idle());
}

#[test]
fn work_stays_in_the_queue_and_has_the_lane_until_its_turn_ends() {
    let Fixture { mut tx, mut ops, .. } = Fixture::new();
    tx.enter_queue();
    tx.begin_work(start(&mut ops, Op::Work));
    assert!(tx.is_held_by_program() && tx.work().is_some() && !tx.is_idle());
    assert!(tx.end_work().is_some());
    assert!(tx.end_work().is_none());
    assert!(!tx.is_held_by_program() && tx.is_idle());
}

#[test]
fn a_message_that_fits_goes_as_one_frame() {
    let mut fixture = Fixture::new();
    for len in [0, MAX_FRAME] {
        assert_eq!(fixture.step(&mut message(len)), Ok(Step::Sent));
    }
    assert_eq!(fixture.link.lane().sent, [whole(7, b""), whole(7, &pattern(MAX_FRAME))]);
}

#[test]
fn a_longer_message_starts_with_its_length_and_takes_a_step_for_each_frame() {
    let mut fixture = Fixture::new();
    let mut op = message(70);
    assert_eq!([(); 2].map(|()| fixture.step(&mut op)), [Ok(Step::More); 2]);
    assert!(fixture.tx.is_within_message());
    assert_eq!(fixture.step(&mut op), Ok(Step::Sent));
    assert!(!fixture.tx.is_within_message());
    let bytes = pattern(70);
    let frames = [first(7, 70, &bytes[..28]), more(7, &bytes[28..60]), more(7, &bytes[60..])];
    assert_eq!(fixture.link.lane().sent, frames);
}

#[test]
fn a_fragment_is_at_most_16_kib_though_a_whole_message_may_be_longer() {
    let mut fixture = Fixture::new();
    fixture.link.lane().max_frame = 20_000;
    fixture.send_part(20_000, 0, &[0; 20_000]).unwrap();
    fixture.send_part(20_001, 0, &[0; 20_001]).unwrap();
    let lengths = fixture.link.lane().sent.iter().map(|frame| frame.bytes.len());
    assert!(lengths.eq([20_000, 16_384, 3621]));
}

#[test]
fn a_refused_frame_is_waited_for_and_then_sent_unchanged() {
    let mut fixture = Fixture::new();
    let mut op = message(40);
    fixture.link.lane().room = 0;
    assert_eq!(fixture.step(&mut op), Err(Error::WouldBlock));
    assert_eq!((fixture.tx.sent_frames(), fixture.interest().room()), (0, Some(MAX_FRAME)));
    fixture.link.lane().room = 1;
    assert_eq!(fixture.step(&mut op), Ok(Step::More));
    assert_eq!(fixture.link.lane().sent, [first(7, 40, &pattern(28))]);
}

#[test]
fn the_lane_waits_for_room_for_the_shortest_refused_frame() {
    let mut tx = Tx::default();
    assert_eq!([20, 30, 20, 10].map(|len| tx.want_room(len)), [true, false, false, true]);
    assert_eq!(tx.wanted_room(), Some(10));
    tx.stop_wanting_room();
    assert_eq!(tx.wanted_room(), None);
}

#[test]
fn a_message_in_parts_holds_the_lane_until_its_last_byte() {
    let mut fixture = Fixture::new();
    let bytes = pattern(50);
    assert_eq!(fixture.send_part(50, 0, &bytes[..10]), Ok(10));
    assert_eq!(fixture.tx.stream(), Some(Position { tag: 7, total: 50, offset: 10 }));
    assert!(fixture.tx.is_held_by_program() && fixture.tx.is_within_message());
    assert_eq!(fixture.tx.queued(), 1);

    assert_eq!(fixture.send_part(50, 10, &bytes[10..]), Ok(40));
    assert!(fixture.tx.is_idle() && fixture.tx.stream().is_none());
    let frames = [first(7, 50, &bytes[..10]), more(7, &bytes[10..42]), more(7, &bytes[42..])];
    assert_eq!(fixture.link.lane().sent, frames);
}

#[test]
fn a_part_goes_as_far_as_there_is_room() {
    let mut fixture = Fixture::new();
    fixture.link.lane().room = 0;
    assert_eq!(fixture.send_part(90, 0, &[0; 90]), Err(Error::WouldBlock));
    assert!(fixture.tx.is_idle());
    fixture.link.lane().room = 2;
    assert_eq!(fixture.send_part(90, 0, &[0; 90]), Ok(60));
}

#[test]
fn a_message_finishes_when_its_last_frame_is_confirmed() {
    let mut fixture = Fixture::new();
    fixture.send_queued(message(70));
    fixture.send_queued(message(1));
    assert_eq!([2, 3].map(|frames| fixture.confirm(frames)), [0, 1]);
    assert!(fixture.tx.awaits_confirmation() && fixture.tx.has_unconfirmed_messages());
    assert_eq!(fixture.confirm(4), 1);
    assert!(!fixture.tx.awaits_confirmation() && !fixture.tx.has_unconfirmed_messages());
}

#[test]
fn a_flush_waits_for_the_frames_and_then_takes_the_result_of_the_accesses() {
    let mut fixture = Fixture::new();
    fixture.send_whole();
    fixture.send_queued(flush());
    assert_eq!(fixture.confirm(0), 0);
    fixture.tx.confirm_frames(1);
    assert_eq!(fixture.interest().confirmed_over(), None, "it waits for accesses alone");

    let Fixture { tx, ops, .. } = &mut fixture;
    assert!(tx.pop_confirmed(ops, |_| Poll::Pending).is_none());
    let scb = tx.pop_confirmed(ops, |_| Poll::Ready(Err(Refusal::Key.into()))).unwrap();
    assert_eq!(ops.get(&scb).take_completion(0).result, Err(Refusal::Key.into()));
}

#[test]
fn the_count_of_confirmed_frames_never_falls_or_passes_those_sent() {
    let mut fixture = Fixture::new();
    (0..3).for_each(|_| fixture.send_whole());
    let tx = &mut fixture.tx;
    assert_eq!([2, 2, 1].map(|frames| tx.confirm_frames(frames)), [true, false, false]);
    assert_eq!(tx.confirmed_frames(), 2);
    assert_eq!([9, 10].map(|frames| tx.confirm_frames(frames)), [true, false]);
    assert_eq!((tx.confirmed_frames(), tx.last_frame()), (3, 2..3));
}

#[test]
fn confirmations_are_followed_only_while_somebody_waits_for_them() {
    let mut fixture = Fixture::new();
    (0..3).for_each(|_| fixture.send_whole());
    assert_eq!(fixture.interest().confirmed_over(), None);
    assert_eq!([2, 2, 1].map(|frames| fixture.tx.await_frames(frames)), [true, false, false]);
    fixture.confirm(1);
    assert_eq!(fixture.interest().confirmed_over(), Some(1));
    fixture.confirm(2);
    assert_eq!(fixture.interest().confirmed_over(), None);
}

#[test]
fn the_fragments_of_a_partly_sent_message_are_not_counted_as_messages() {
    let mut fixture = Fixture::new();
    fixture.send_whole();
    let mut op = message(100);
    (0..2).for_each(|_| _ = fixture.step(&mut op));
    fixture.confirm(3);
    assert_eq!(fixture.tx.confirmed_messages(), 1);
}

/// Sends and confirms at random, with `kinds` of the ways to send. Gives `check` the domain's count
/// of confirmed messages, the true count, and the count of those sent.
fn check_random_traffic(kinds: usize, check: fn(counted: u64, truth: u64, sent: u64)) {
    for seed in 0..30 {
        let mut random = Random::new(seed);
        let mut fixture = Fixture::new();
        let mut message_ends = Vec::new();
        let mut confirmed = 0;
        for _ in 0..18 {
            let len = random.below(100);
            let way = random.below(kinds);
            match way {
                0 => fixture.send_whole(),
                1 => fixture.send_queued(message(len)),
                2 => _ = fixture.send_part(len as u32, 0, &pattern(len)).unwrap(),
                _ => fixture.send_keepalive(),
            }
            let frames = fixture.link.lane().sent.len();
            message_ends.extend((way <= 2).then_some(frames));
            confirmed += random.below(frames - confirmed + 1);
            fixture.confirm(confirmed as u64);
            let truth = message_ends.iter().filter(|&&end| end <= confirmed).count();
            check(fixture.tx.confirmed_messages(), truth as u64, message_ends.len() as u64);
        }
    }
}

#[test]
fn confirmed_messages_are_counted_exactly_among_whole_and_queued_messages() {
    check_random_traffic(2, |counted, truth, _| assert_eq!(counted, truth));
}

#[test]
fn among_other_frames_the_count_is_never_too_high_and_is_exact_in_the_end() {
    check_random_traffic(4, |counted, truth, sent| {
        assert!(counted <= truth);
        assert_eq!(counted == sent, truth == sent);
    });
}
