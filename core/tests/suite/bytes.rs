//! The bytes of a region, written out from `docs/formats.md`. They are the same on every target.
#![allow(unsafe_code)]

use lapwing::channel::{Channel, Config, Layout, Side};
use lapwing::port::{Device, Direct, Memory, NoDoorbell, Region, Window};
use lapwing::ring::{Consume, Produce};

use crate::support::{connect, recv};

const LAYOUT: Layout = Layout::asymmetric(64, 32).with_line(8);
const SIZE: usize = LAYOUT.region_size();

const EXPECTED: &[&[u8]] = &[
    // A's block.
    b"\x89LWC\x01\0\0\0",        // magic, version
    b"\x02\0\0\0\x01\0\0\x80",   // id, ack
    b"\x02\0\0\0\x01\0\0\0",     // stream_from, stream_to
    b"\0\0\0\0\x01\0\0\0",       // required, options
    b"\x08\0\0\0\x08\0\0\0",     // line, align
    b"\x40\0\0\0\x20\0\0\0",     // a_to_b, b_to_a
    b"\x04\x03\x02\x01\0\0\0\0", // owner, doorbell
    b"\x01\0\0\0",               // boot
    &[0; 68],
    // B's block.
    b"\x89LWC\x01\0\0\0",
    b"\x01\0\0\0\x02\0\0\x80",
    b"\x01\0\0\0\x02\0\0\0",
    b"\0\0\0\0\0\0\0\0",
    b"\x08\0\0\0\x08\0\0\0",
    b"\x40\0\0\0\x20\0\0\0",
    b"\0\0\0\0\0\0\0\0",
    b"\x01\0\0\0",
    &[0; 68],
    // The ring from A to B.
    b"\x02\0\0\0\0\0\0\0",                    // the producer's wake word
    b"\0\0\0\0\0\0\0\0",                      // the consumer's
    b"\x30\0\0\0\x02\0\0\0",                  // cursor, count
    b"\x09\0\0\x80\x88\x77\x66\x55wrapped!?", // the third frame, on the second lap
    b".......\0\0\0\0....",                   // a vacant header, in what is left of the first
    b"\x05\0\0\0\x44\x33\x22\x11hello\0\0\0", // the second frame
    b"\xFF\xFF\xFF\x7F",                      // a skip
    &[0; 12],
    // The ring from B to A, which has only a vacant header.
    &[0; 24],
    b"\0\0\0\x80",
    &[0; 28],
];

/// Runs a short conversation on `window`, which lies over `region`.
fn check(region: &Region<SIZE>, window: impl Window + Copy) {
    let start = |config| Channel::new(window, NoDoorbell, config).unwrap();
    let mut a = start(Config::new(Side::A, LAYOUT).with_owner(0x0102_0304));
    let mut b = start(Config::new(Side::B, LAYOUT).polling());
    a.reset();
    connect(&mut a, &mut b);
    for (tag, payload) in [(1, &[b'.'; 24][..]), (0x1122_3344, b"hello")] {
        a.send(tag, payload).unwrap();
        assert_eq!(recv(&mut b), Ok((tag, payload.to_vec())));
    }
    b.acknowledge();
    a.send(0x5566_7788, b"wrapped!?").unwrap();
    assert!(a.flush().is_err() && a.arm_flush());

    // A window could undo its own mistake, so none is used to look.
    // SAFETY: the region is initialised, and nothing writes to it during the comparison.
    assert_eq!(unsafe { region.window().bytes().unwrap().as_ref() }, EXPECTED.concat());
}

#[test]
fn every_window_leaves_the_documented_bytes() {
    let regions = [(); 3].map(|()| Region::new());
    let base = |region: &Region<SIZE>| region.window().bytes().unwrap().cast();
    check(&regions[0], regions[0].window());
    // SAFETY: the region is aligned, outlives the window, and is used by this thread alone.
    check(&regions[1], unsafe { Memory::new(base(&regions[1]).as_ptr(), SIZE) });
    // SAFETY: as above.
    check(&regions[2], unsafe { Device::new(base(&regions[2]).as_ptr(), SIZE) });
}
