//! Checking fragments, filling lent buffers, and looking past an unread message.

use super::*;
use crate::domain::Message;
use crate::domain::rx::{Fragment, Rx};

struct Fixture {
    rx: Rx<'static>,
    link: MockLink,
}

impl Fixture {
    fn new(frames: &[RawFrame]) -> Self {
        Self { rx: Rx::default(), link: MockLink::with_inbound(frames) }
    }

    fn parse(&mut self) -> Result<Option<Fragment>, Error> {
        let frame = self.link.peek(0)?;
        self.rx.parse(&self.link, 0, frame)
    }

    /// Takes the oldest fragment, and returns its description and its bytes.
    fn take(&mut self) -> Result<(Message, Vec<u8>), Error> {
        let fragment = self.parse()?.unwrap();
        let mut bytes = vec![0; fragment.len()];
        fragment.read(&self.link, 0, 0, &mut bytes)?;
        self.rx.take(&mut self.link, 0, &fragment);
        Ok((fragment.message(ENDPOINT), bytes))
    }

    /// Looks at the next unseen frame, and returns its kind if it is passed on.
    fn look_ahead(&mut self) -> Result<Option<u16>, Error> {
        Ok(self.rx.look_ahead(&mut self.link, 0)?.map(|frame| frame.label().kind))
    }

    fn consume(&mut self) {
        let frame = self.link.peek(0).unwrap();
        self.rx.consume(&mut self.link, 0, &frame);
    }
}

fn part(offset: usize, bytes: &[u8], total: usize) -> Result<(Message, Vec<u8>), Error> {
    Ok((Message { endpoint: ENDPOINT, tag: 7, offset, len: bytes.len(), total }, bytes.to_vec()))
}

#[test]
fn a_whole_message_is_its_own_last_fragment() {
    let mut fixture = Fixture::new(&[whole(7, b"abc"), whole(7, b"")]);
    assert_eq!(fixture.take(), part(0, b"abc", 3));
    assert_eq!(fixture.take(), part(0, b"", 0));
    assert!(fixture.rx.is_idle() && fixture.link.lane().inbound.is_empty());
}

#[test]
fn fragments_follow_one_another_and_have_the_tag_of_the_first() {
    let mut fixture = Fixture::new(&[first(7, 9, b"abc"), more(0, b"defg"), more(0, b"hi")]);
    assert_eq!(fixture.take(), part(0, b"abc", 9));
    assert!(fixture.rx.is_within_message() && !fixture.rx.is_idle());
    assert_eq!(fixture.take(), part(3, b"defg", 9));
    assert_eq!(fixture.take(), part(7, b"hi", 9));
    assert!(!fixture.rx.is_within_message());
    assert!(part(7, b"hi", 9).unwrap().0.is_last() && !part(3, b"def", 9).unwrap().0.is_last());
}

#[test]
fn a_frame_that_cannot_begin_a_message_is_a_violation() {
    let short = frame(kind::FIRST, 7, &[9, 0]);
    for frame in [more(7, b"a"), short, first(7, 9, b""), first(7, 2, b"abc")] {
        assert_eq!(Fixture::new(&[frame]).take(), Err(Violation::Fragment.into()));
    }
}

#[test]
fn a_fragment_that_does_not_continue_its_message_is_a_violation() {
    for frame in [whole(7, b"a"), first(7, 9, b"a"), more(7, b""), more(7, b"def")] {
        let mut fixture = Fixture::new(&[first(7, 5, b"abc"), frame]);
        fixture.take().unwrap();
        assert_eq!(fixture.take(), Err(Violation::Fragment.into()));
    }
}

#[test]
fn a_finished_message_cannot_be_continued() {
    let mut fixture = Fixture::new(&[whole(7, b"abc"), more(7, b"d")]);
    fixture.take().unwrap();
    assert_eq!(fixture.take(), Err(Violation::Fragment.into()));
}

#[test]
fn other_kinds_of_frame_are_left_to_the_caller() {
    assert!(matches!(Fixture::new(&[keepalive()]).parse(), Ok(None)));
}

#[test]
fn a_read_skips_the_header_and_stays_within_the_fragment() {
    let mut fixture = Fixture::new(&[first(7, 9, b"abcd")]);
    let fragment = fixture.parse().unwrap().unwrap();
    let mut bytes = [0; 2];
    assert_eq!(fragment.read(&fixture.link, 0, 2, &mut bytes), Ok(()));
    assert_eq!(&bytes, b"cd");
    assert_eq!(fragment.read(&fixture.link, 0, 3, &mut bytes), Err(Error::OutOfRange));
}

#[test]
fn each_fragment_that_begins_to_wait_is_reported_once() {
    let mut fixture = Fixture::new(&[whole(7, b"a"), whole(7, b"b")]);
    for _ in 0..2 {
        assert!(!fixture.rx.is_blocked() && !fixture.rx.delays_confirmation());
        fixture.rx.block();
        assert!(
            fixture.rx.is_blocked()
                && fixture.rx.delays_confirmation()
                && fixture.rx.take_newly_blocked()
        );
        fixture.rx.block();
        assert!(!fixture.rx.take_newly_blocked());
        fixture.take().unwrap();
    }
}

#[test]
fn discarding_ends_with_the_current_message() {
    let mut fixture = Fixture::new(&[first(7, 3, b"a"), more(7, b"b"), more(7, b"c")]);
    fixture.rx.discard_rest();
    assert!(!fixture.rx.is_discarding(), "no message has begun");
    fixture.take().unwrap();
    fixture.rx.discard_rest();
    fixture.take().unwrap();
    assert!(fixture.rx.is_discarding());
    fixture.take().unwrap();
    assert!(!fixture.rx.is_discarding());
}

#[test]
fn a_lent_buffer_collects_the_fragments_of_one_message() {
    let mut fixture = Fixture::new(&[first(7, 5, b"abc"), more(7, b"de")]);
    let mut ops = op_pool(CONFIG);
    fixture.rx.lend(start(&mut ops, lent(6)));
    for _ in 0..2 {
        assert!(fixture.rx.has_lent_buffer() && !fixture.rx.is_idle());
        let fragment = fixture.parse().unwrap().unwrap();
        fixture.rx.fill_lent(&fixture.link, 0, &fragment, &mut ops).unwrap();
        fixture.take().unwrap();
    }
    let done = ops.get(&fixture.rx.pop_lent().unwrap()).take_completion(0);
    assert_eq!((done.tag, done.len, &*done.buffer.unwrap()), (7, 5, &b"abcde\0"[..]));
    assert!(!fixture.rx.has_lent_buffer());
}

#[test]
fn a_lent_buffer_must_fit_the_whole_message_from_the_first_fragment_on() {
    let mut fixture = Fixture::new(&[first(7, 5, b"abc")]);
    let mut ops = op_pool(CONFIG);
    fixture.rx.lend(start(&mut ops, lent(4)));
    let fragment = fixture.parse().unwrap().unwrap();
    let result = fixture.rx.fill_lent(&fixture.link, 0, &fragment, &mut ops);
    assert_eq!(result, Err(Error::BufferTooSmall { needed: 5 }));
}

#[test]
fn a_buffer_that_is_lent_within_a_message_waits_for_the_next() {
    let mut fixture = Fixture::new(&[first(7, 5, b"abc"), more(7, b"de")]);
    fixture.take().unwrap();
    fixture.rx.lend(start(&mut op_pool(CONFIG), lent(8)));
    assert!(!fixture.rx.has_lent_buffer());
    fixture.take().unwrap();
    assert!(fixture.rx.has_lent_buffer());
}

#[test]
fn an_advert_stays_in_the_link_until_its_last_staged_fragment_is_taken() {
    let Fixture { mut rx, mut link } = Fixture::new(&[advert(7, 24)]);
    // The advert's own frame, of 12 bytes, stands for each staged one.
    let frame = link.peek(0).unwrap();
    assert_eq!(rx.begin_fetch(24), Ok(0));
    rx.block();
    rx.take(&mut link, 0, &Fragment::staged(frame, 7, 0, 24));
    assert!(link.lane().consumed == 0 && rx.delays_confirmation() && !rx.is_blocked());
    assert_eq!(rx.begin_fetch(25), Err(Violation::Fragment.into()), "its length has changed");
    assert_eq!(rx.begin_fetch(24), Ok(12));
    rx.take(&mut link, 0, &Fragment::staged(frame, 7, 12, 24));
    assert!(link.lane().consumed == 1 && !rx.delays_confirmation());
    assert_eq!(rx.begin_fetch(0), Err(Violation::Fragment.into()));
}

#[test]
fn looking_ahead_passes_on_each_request_and_reply_once_and_consumes_nothing() {
    let frames = [whole(7, b"a"), get_request(KEY.at(0), 1), keepalive(), access_done(Ok(0))];
    let mut fixture = Fixture::new(&frames);
    let seen = [(); 4].map(|()| fixture.look_ahead().unwrap());
    assert_eq!(seen, [None, Some(kind::GET), None, Some(kind::ACCESS_DONE)]);
    assert_eq!((fixture.look_ahead(), fixture.link.lane().consumed), (Err(Error::WouldBlock), 0));
}

#[test]
fn looking_ahead_starts_again_once_the_seen_frames_are_consumed() {
    let mut fixture = Fixture::new(&[whole(7, b"a"), get_data(b"b"), keepalive(), get_data(b"c")]);
    (0..2).for_each(|_| _ = fixture.look_ahead());
    fixture.consume();
    assert!(fixture.rx.has_seen_oldest());
    fixture.consume();
    assert!(!fixture.rx.has_seen_oldest());
    fixture.consume();
    assert_eq!(fixture.look_ahead(), Ok(Some(kind::GET_DATA)));
}

#[test]
fn the_link_counts_as_full_only_until_the_blocking_message_is_taken() {
    let mut fixture = Fixture::new(&[whole(7, b"a"), whole(7, b"b")]);
    fixture.link.lane().is_inbound_full = true;
    fixture.rx.block();
    (0..2).for_each(|_| _ = fixture.look_ahead());
    assert!(!fixture.rx.is_link_full());
    assert_eq!(fixture.look_ahead(), Err(Error::WouldBlock));
    assert!(fixture.rx.is_link_full());
    fixture.take().unwrap();
    assert!(!fixture.rx.is_link_full());
    fixture.rx.block();
    assert!(!fixture.rx.is_link_full());
}

#[test]
fn a_blocked_lane_waits_only_for_the_frame_after_those_that_it_has_seen() {
    let mut fixture = Fixture::new(&[whole(7, b"a"), whole(7, b"b")]);
    assert!(fixture.rx.interest(true).unwrap().frame());
    fixture.rx.block();
    assert!(!fixture.rx.interest(false).unwrap().frame());
    assert!(fixture.rx.interest(true).is_none(), "it has yet to look ahead");
    (0..2).for_each(|_| _ = fixture.look_ahead());
    let interest = fixture.rx.interest(true).unwrap();
    assert_eq!((interest.frame(), interest.frame_after().unwrap().position()), (false, 1));
}
