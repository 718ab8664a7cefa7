//! The bytes of the domain's frames, as `docs/formats.md` gives them.

use super::*;
use crate::domain::format::{self, Range};

const REMOTE: bat::Remote = Key::from_bits(0x0807_0605_0403_0201).at(0x100F_0E0D_0C0B_0A09);

#[test]
fn a_range_is_a_key_an_address_and_a_length_in_little_endian() {
    let range = Range { start: REMOTE, len: 0x1413_1211 };
    assert_eq!(range.encode(), pattern(21)[1..]);
    assert_eq!(Range::decode(range.encode()), range);
}

#[test]
fn skipping_moves_the_start_of_a_range_and_keeps_its_end() {
    assert_eq!(Range { start: KEY.at(10), len: 9 }.skip(3), Range { start: KEY.at(13), len: 6 });
}

#[test]
fn an_atomic_is_a_place_an_operand_and_an_expected_value() {
    let atomic = Atomic::compare_swap(0x201F_1E1D_1C1B_1A19_u64, 0x1817_1615_1413_1211);
    let (label, bytes) = format::encode_atomic(REMOTE, atomic);
    assert_eq!((label.kind, label.tag >> 8), (8, 8), "the tag's high byte is the size");
    assert_eq!(bytes, pattern(33)[1..]);
    assert_eq!(format::decode_atomic(label.tag, bytes), Some((REMOTE, atomic)));
}

#[test]
fn an_atomic_of_an_unknown_operation_or_size_is_not_decoded() {
    let (label, bytes) = format::encode_atomic(REMOTE, Atomic::swap(1_u32));
    assert_eq!(format::decode_atomic(label.tag | 0xFF, bytes), None);
    assert_eq!(format::decode_atomic(label.tag | 0x100, bytes), None);
}

#[test]
fn requests_are_kinds_5_to_8_and_replies_9_and_10() {
    for kind in 0..12 {
        let frame = MockLink::with_inbound(&[frame(kind, 0, &[])]).peek(0).unwrap();
        assert_eq!(format::is_request(&frame), (5..=8).contains(&kind), "{kind}");
        assert_eq!(format::is_access(&frame), (5..=10).contains(&kind), "{kind}");
    }
}

#[test]
fn a_frame_of_a_fixed_size_must_have_exactly_that_size() {
    let mut link = MockLink::with_inbound(&[get_data(b"abc")]);
    let frame = link.peek(0).unwrap();
    assert_eq!(format::read_exactly(&link, 0, &frame), Ok(*b"abc"));
    assert_eq!(format::read_exactly::<2>(&link, 0, &frame), Err(Violation::Access.into()));
    assert_eq!(format::read_exactly::<4>(&link, 0, &frame), Err(Violation::Access.into()));
}

#[test]
fn a_length_must_fit_32_bits() {
    let max = u32::MAX as usize;
    assert_eq!(format::check_len(max), Ok(u32::MAX));
    if let Some(len) = max.checked_add(1) {
        assert_eq!(format::check_len(len), Err(Error::TooBig { len, max }));
    }
}
