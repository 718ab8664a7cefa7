//! Packets in order, and when they are acknowledged.

use super::super::format::Header;
use super::super::receiver::Receiver;
use super::std::vec::Vec;
use super::{PEER, SCBS, arrival, pool};
use crate::scb::Pool;

const SHARE: u8 = 8;

struct Rig(Receiver<'static>, Pool<'static>);

impl Rig {
    fn new() -> Self {
        Self(Receiver::new(PEER, SHARE), pool())
    }

    /// Gives it the packet of this number. Returns whether it was kept.
    fn accept(&mut self, number: u32, tags: &[u8]) -> bool {
        let (mut packet, end) = arrival(&mut self.1, tags);
        self.0.accept(PEER.wrapping_add(number), end, &mut packet);
        packet.is_none()
    }

    fn take(&mut self, most: usize) -> Vec<u8> {
        let next = || {
            let frame = self.0.peek()?;
            let byte = self.0.payload(&frame).unwrap()[0];
            assert_eq!((frame.label().tag, frame.payload_len()), (byte.into(), 1));
            self.0.consume(&frame, &mut self.1);
            Some(byte)
        };
        core::iter::from_fn(next).take(most).collect()
    }

    /// The packets in order, the frames taken, the credit, and the packets held.
    fn write_ack(&mut self) -> (u32, u32, u8, usize) {
        let mut header = Header::default();
        self.0.write_ack(&mut header);
        (header.ack.wrapping_sub(PEER), header.taken.wrapping_sub(PEER), header.credit, header.held)
    }
}

#[test]
fn packets_in_any_order_give_their_frames_in_order() {
    let mut rig = Rig::new();
    assert!([2, 6, 5, 1, 3].into_iter().all(|number| rig.accept(number, &[number as u8])));
    assert_eq!((rig.take(9).len(), rig.write_ack()), (0, (0, 0, 8, 0b110_1110)));
    assert!(rig.accept(0, &[8, 9]));
    assert_eq!((rig.write_ack(), &rig.take(1)[..]), ((4, 0, 4, 0b110), &[8][..]));
    assert!(rig.accept(4, &[4]));
    assert_eq!(rig.take(9), [9, 1, 2, 3, 4, 5, 6]);
    assert_eq!((rig.write_ack(), rig.1.available()), ((7, 8, 8, 0), SCBS));
}

#[test]
fn a_repeat_a_new_gap_and_a_packet_without_credit_are_answered_at_once() {
    let mut rig = Rig::new();
    for (number, is_kept, is_urgent) in [
        (0, true, false),
        (0, false, true),
        (2, true, true),
        (3, true, false),
        (3, false, true),
        (8, false, true),
        (7, true, true),
        (1, true, true),
    ] {
        assert_eq!((rig.accept(number, &[0]), rig.0.must_answer()), (is_kept, is_urgent));
        rig.write_ack();
    }
}

#[test]
fn a_peer_that_asks_also_hears_at_once_when_its_frames_have_been_taken() {
    let mut rig = Rig::new();
    let state = |rig: &Rig| (rig.0.has_unacked_changes(), rig.0.must_answer());
    rig.0.on_packet(1, false);
    assert_eq!(state(&rig), (false, false));
    rig.accept(0, &[1, 2]);
    assert_eq!(state(&rig), (true, false));
    rig.0.on_packet(2, true);
    rig.0.on_packet(3, false);
    for _ in 0..2 {
        assert_eq!(state(&rig), (true, true));
        rig.write_ack();
        assert_eq!(state(&rig), (false, false));
        rig.take(1);
    }
    rig.write_ack();
    rig.accept(1, &[3]);
    assert_eq!(state(&rig), (true, false));
    rig.write_ack();
    rig.0.ack_now();
    assert_eq!(state(&rig), (false, true));
}

#[test]
fn over_a_quarter_of_its_room_is_much_credit_for_a_peer_that_waits() {
    for asks in [false, true] {
        let mut rig = Rig::new();
        (0..8).for_each(|number| _ = rig.accept(number, &[0]));
        rig.0.on_packet(1, asks);
        rig.write_ack();
        let is_much = [(); 4].map(|()| (rig.take(1), rig.0.has_much_credit()).1);
        assert_eq!(is_much, [false, false, asks, asks]);
    }
}
