//! Every window keeps the same contract.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use lapwing::port::{Device, Memory, OutOfRange, Region, Trusted, Window};

const SIZE: usize = 256;

fn keeps_the_contract(window: impl Window) {
    assert_eq!(window.size(), SIZE);
    let contents = || {
        let mut bytes = vec![0; SIZE];
        window.read(0, &mut bytes).unwrap();
        bytes
    };

    window.store_release(4, 0x0403_0201).unwrap();
    window.write_word(8, 0x0807_0605).unwrap();
    window.fence();
    assert_eq!(contents()[4..12], [1, 2, 3, 4, 5, 6, 7, 8], "words are little-endian");
    assert_eq!((window.read_word(4), window.load_acquire(8)), (Ok(0x0403_0201), Ok(0x0807_0605)));

    let mut model = contents();
    for offset in 0..9 {
        for len in 0..140 {
            let bytes: Vec<_> = (0..len).map(|at| (at * 7 + len + offset) as u8).collect();
            window.write(offset, &bytes).unwrap();
            model[offset..offset + len].copy_from_slice(&bytes);
            assert_eq!(contents(), model, "{len} bytes at {offset}");
            let mut copy = vec![0; len];
            window.read(offset, &mut copy).unwrap();
            assert_eq!(copy, bytes);
        }
    }

    for offset in [1, 2, 3, SIZE, SIZE - 2, usize::MAX - 3] {
        assert_eq!(window.load_acquire(offset), Err(OutOfRange));
        assert_eq!(window.store_release(offset, 1), Err(OutOfRange));
    }
    for (offset, len) in [(SIZE - 1, 2), (SIZE + 1, 0), (usize::MAX - 7, 8), (0, SIZE + 1)] {
        assert_eq!(window.write(offset, &vec![9; len]), Err(OutOfRange));
        assert_eq!(window.read(offset, &mut vec![0; len]), Err(OutOfRange));
    }
    assert_eq!(window.write(SIZE, &[]), Ok(()));
    assert_eq!(contents(), model, "a refused write changes nothing");
}

#[test]
fn a_region_keeps_the_contract() {
    keeps_the_contract(Region::<SIZE>::new().window());
}

#[test]
fn raw_windows_keep_the_contract() {
    let mut words = [0_u32; SIZE / 4];
    let base = NonNull::from(&mut words).cast();
    // SAFETY: the array outlives the windows, which use it one at a time.
    unsafe {
        keeps_the_contract(Memory::new(base, SIZE));
        keeps_the_contract(Trusted::new(Memory::new(base, SIZE)).unwrap());
        keeps_the_contract(Device::new(base, SIZE));
        keeps_the_contract(Device::new(base, SIZE + 3).with_read_back());
    }
}
