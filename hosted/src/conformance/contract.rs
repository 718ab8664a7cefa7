//! Checks that call a link directly, and name the method that breaks the contract.

use lapwing::Error;
use lapwing::link::{Frame, Label, Link};

use super::Fabric;
use super::rig::bytes;

/// The longest message that the other checks expect to be one frame.
const MIN_FRAME: usize = 118;
/// How many polls of each side anything may take.
const POLLS: usize = 200;

/// The links of nodes 0 and 1. The sender's frames are numbered by their tags.
struct Pair<L> {
    sender: L,
    receiver: L,
}

fn label(tag: u16) -> Label {
    Label { kind: tag % Label::KINDS, tag }
}

impl<L: Link> Pair<L> {
    fn open(fabric: &impl Fabric<Link = L>) -> Self {
        let mut pair = Self { sender: fabric.open(0), receiver: fabric.open(1) };
        for link in [&mut pair.sender, &mut pair.receiver] {
            assert_eq!(link.open_lane(0), Ok(()), "`open_lane` refuses lane 0");
        }
        pair.connect();
        pair
    }

    fn connect(&mut self) {
        let mut results = [Err(Error::NotConnected); 2];
        for _ in 0..POLLS {
            for (link, result) in
                [&mut self.sender, &mut self.receiver].into_iter().zip(&mut results)
            {
                link.begin_poll(100);
                *result = link.connect(0);
                link.acknowledge(0);
                link.end_poll();
            }
        }
        assert_eq!(results, [Ok(()); 2], "`connect` must succeed once both sides keep calling it");
    }

    /// Makes the calls of a domain that waits for a confirmation, and takes no frame.
    fn poll(&mut self) {
        for link in [&mut self.sender, &mut self.receiver] {
            link.begin_poll(100);
            _ = link.peek(0);
            link.acknowledge(0);
            _ = link.request_confirmation(0);
            link.end_poll();
        }
    }

    fn settle(&mut self) {
        (0..POLLS).for_each(|_| self.poll());
    }

    /// Sends a frame, unless the lane stays full. Returns whether it has.
    fn try_send(&mut self, tag: u16, len: usize) -> bool {
        for _ in 0..POLLS {
            let room = self.sender.has_room(0, len);
            match self.sender.send(0, label(tag), &mut &bytes(tag, len)[..]) {
                Ok(()) => return true,
                Err(Error::WouldBlock) => {
                    assert!(room.is_err(), "`has_room` succeeds for a frame that `send` refuses");
                }
                Err(error) => panic!("`send` fails with {error:?} on a connected lane"),
            }
            self.poll();
        }
        false
    }

    fn send(&mut self, tag: u16, len: usize) {
        assert!(self.try_send(tag, len), "`send` finds no room for {len} bytes on an empty lane");
    }

    /// Sends frames of `len` bytes until the lane is full, and returns how many.
    fn fill(&mut self, len: usize) -> u16 {
        let count = (0..u16::MAX).find(|&tag| !self.try_send(tag, len));
        count.expect(
            "`send` must return `WouldBlock` once a bounded number of frames are unconsumed",
        )
    }

    fn peek(&mut self) -> Frame {
        for _ in 0..POLLS {
            match self.receiver.peek(0) {
                Ok(frame) => return frame,
                Err(Error::WouldBlock) => self.poll(),
                Err(error) => panic!("`peek` fails with {error:?} while a frame is due"),
            }
        }
        panic!("`peek` never finds a frame that `send` accepted");
    }

    fn check(&self, method: &str, frame: &Frame, tag: u16, len: usize) {
        assert_eq!(
            (frame.label(), frame.payload_len()),
            (label(tag), len),
            "`{method}` must give each frame once and in order, with the label and length as sent"
        );
        for offset in [0, len / 2] {
            let mut payload = vec![0; len - offset];
            let result = self.receiver.read(0, frame, offset, &mut payload);
            assert!(
                result.is_ok() && payload == bytes(tag, len)[offset..],
                "`read` from offset {offset} of a frame from `{method}` does not give the bytes sent"
            );
        }
    }

    fn receive(&mut self, tag: u16, len: usize) {
        let frame = self.peek();
        self.check("peek", &frame, tag, len);
        assert!(self.receiver.has_frame(0), "`has_frame` is false while `peek` finds a frame");
        let again = self.receiver.peek(0).map(|frame| frame.label());
        assert_eq!(again, Ok(label(tag)), "`peek` must leave its frame in the lane");
        self.receiver.consume(0, &frame);
    }

    fn check_empty(&mut self, fault: &str) {
        self.settle();
        assert_eq!(self.receiver.peek(0).err(), Some(Error::WouldBlock), "{fault}");
    }
}

pub fn a_lane_does_not_connect_without_a_peer<F: Fabric>() {
    let fabric = F::new(1);
    let mut link = fabric.open(0);
    assert_eq!(link.lanes(), 1, "`lanes` must be 1 on a fabric with one peer");
    assert_eq!(link.open_lane(0), Ok(()), "`open_lane` refuses lane 0");
    for _ in 0..POLLS {
        link.begin_poll(100);
        assert_eq!(link.connect(0), Err(Error::NotConnected), "`connect` must wait for a peer");
        link.end_poll();
    }
}

pub fn frames_of_every_kind_and_length_arrive_once<F: Fabric>() {
    let fabric = F::new(1);
    let mut pair = Pair::open(&fabric);
    let max = pair.sender.max_frame(0);
    assert!(max >= MIN_FRAME, "`max_frame` is {max}, and the suite needs {MIN_FRAME}");
    let tags = (0..Label::KINDS).chain([u16::MAX]);
    for (tag, len) in tags.zip([0, 1, max, 7, max - 1].into_iter().cycle()) {
        pair.send(tag, len);
        pair.receive(tag, len);
    }
    pair.check_empty("`peek` must return `WouldBlock` once every frame is consumed");
}

pub fn a_full_lane_refuses_frames_and_loses_none<F: Fabric>() {
    let fabric = F::new(1);
    let mut pair = Pair::open(&fabric);
    for len in [8, pair.sender.max_frame(0)] {
        let count = pair.fill(len);
        assert!(count > 0, "`send` finds no room although every frame has been consumed");
        let room = pair.sender.has_room(0, len);
        assert_eq!(room, Err(Error::WouldBlock), "`has_room` must refuse what `send` refuses");
        (0..count).for_each(|tag| pair.receive(tag, len));
        pair.check_empty("a frame has arrived that `send` refused, or has arrived twice");
    }
}

pub fn a_frame_is_confirmed_when_it_is_consumed<F: Fabric>() {
    let fabric = F::new(1);
    let mut pair = Pair::open(&fabric);
    for tag in 0..3 {
        pair.send(tag, 8);
        pair.peek();
        pair.settle();
        let confirmed = pair.sender.confirmed(0);
        assert_eq!(confirmed, tag.into(), "`confirmed` must not count a frame before `consume`");
        pair.receive(tag, 8);
        pair.settle();
        let confirmed = pair.sender.confirmed(0);
        assert_eq!(confirmed, u64::from(tag) + 1, "`confirmed` must count every consumed frame");
    }
}

pub fn a_reset_ends_the_epoch_for_both_sides<F: Fabric>() {
    let fabric = F::new(1);
    let mut pair = Pair::open(&fabric);
    for _ in 0..2 {
        pair.send(1, 8);
        pair.receive(1, 8);
        pair.send(2, 8);
        pair.settle();
        assert_eq!(pair.sender.reset(0), 1, "`reset` must return the epoch's confirmed frames");
        let error = (0..POLLS).find_map(|_| {
            pair.sender.begin_poll(100);
            _ = pair.sender.connect(0);
            pair.sender.end_poll();
            pair.receiver.begin_poll(100);
            let result = (pair.receiver.peek(0))
                .and_then(|_| pair.receiver.has_room(0, 0))
                .and_then(|()| pair.receiver.request_confirmation(0));
            pair.receiver.end_poll();
            result.err().filter(|error| *error != Error::WouldBlock)
        });
        // A link that keeps the old epoch's frames readable may report the end as a close.
        if error == Some(Error::Closed) {
            pair.receiver.reset(0);
        }
        assert!(
            matches!(error, Some(Error::Reset(_) | Error::Closed)),
            "after the peer's `reset`, one of `peek`, `has_room` and `request_confirmation` must \
             fail with `Reset`, not {error:?}"
        );
        pair.connect();
        pair.check_empty("a frame from before a `reset` has arrived after it");
        assert_eq!(pair.sender.confirmed(0), 0, "`confirmed` must start at 0 in each epoch");
    }
}

pub fn looking_ahead_finds_every_frame_and_consumes_none<F: Fabric>() {
    let fabric = F::new(1);
    let mut pair = Pair::open(&fabric);
    pair.send(0, 100);
    let mut frame = pair.peek();
    for tag in 1..4 {
        assert_eq!(
            pair.receiver.peek_after(0, &frame).err(),
            Some(Error::WouldBlock),
            "`peek_after` must return `WouldBlock` after the last frame of a lane that has room; \
             a link without it is tested `without: [look_ahead]`"
        );
        assert!(
            pair.try_send(tag, 100),
            "a lane holds too few frames for the checks of `look_ahead`"
        );
        pair.settle();
        frame = pair.receiver.peek_after(0, &frame).expect("`peek_after` misses the next frame");
        pair.check("peek_after", &frame, tag, 100);
    }
    assert_eq!(pair.sender.confirmed(0), 0, "`peek_after` must not confirm a frame");
    (0..4).for_each(|tag| pair.receive(tag, 100));
}
