//! Every window keeps the same contract, and registers and DMA memory keep to their bounds.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use lapwing::Error;
use lapwing::port::{
    Area, Device, Dma, Memory, Mmio, OutOfRange, ReadOnly, ReadWrite, Region, Registers, Trusted,
    Window, WriteOnly,
};

use crate::support::Ram;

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
    let base = words.as_mut_ptr();
    // SAFETY: the array outlives the windows, which use it one at a time.
    unsafe {
        keeps_the_contract(Memory::new(base, SIZE));
        keeps_the_contract(Trusted::new(Memory::new(base, SIZE)).unwrap());
        keeps_the_contract(Device::new(base, SIZE));
        keeps_the_contract(Device::new(base, SIZE + 3).with_read_back());
    }
}

#[test]
fn an_area_keeps_the_contract_between_its_neighbours() {
    let ram = Ram::new(8 + SIZE + 8);
    let mut rest = Area::from_window(ram.window(), 0x8000);
    let first = rest.take_front(8).unwrap();
    let second = rest.take_front(SIZE).unwrap();
    keeps_the_contract(second.clone());
    assert_eq!([&first, &second, &rest].map(Area::address), [0x8000, 0x8008, 0x8108]);
    assert_eq!([&ram.bytes()[..8], &ram.bytes()[8 + SIZE..]], [[0; 8]; 2]);
    assert_eq!(second.load_own(4), ram.window().load_acquire(12));

    for size in [2, 12, usize::MAX - 3] {
        assert_eq!(rest.take_front(size).err(), Some(OutOfRange));
    }
    assert_eq!((rest.take_front(8).map(|all| all.size()), rest.size()), (Ok(8), 0));
}

/// A device that sees memory at the processor's addresses, if at all.
struct Bus {
    is_mapped: bool,
}

// SAFETY: no device follows the addresses.
unsafe impl Dma for Bus {
    fn translate(&self, memory: NonNull<[u8]>) -> Option<u64> {
        self.is_mapped.then_some(memory.addr().get() as u64)
    }
}

/// `len` bytes that start `skew` bytes past a word.
fn leak(skew: usize, len: usize) -> &'static mut [u8] {
    let memory = vec![0; 3 + skew + len].leak();
    let aligned = memory.as_ptr().align_offset(4);
    &mut memory[aligned + skew..][..len]
}

#[test]
fn an_area_is_the_whole_words_of_its_memory() {
    let bus = Bus { is_mapped: true };
    for (skew, skipped) in [(0, 0), (1, 3), (2, 2), (3, 1)] {
        let memory = leak(skew, SIZE + 3);
        let address = memory.as_ptr().addr() as u64;
        let area = Area::new(memory, &bus).unwrap();
        assert_eq!(area.address(), address + skipped);
        keeps_the_contract(area);
    }
    assert_eq!(Area::new(leak(1, 2), &bus).err(), Some(Error::OutOfRange));
}

#[test]
fn memory_that_the_device_cannot_reach_has_no_address() {
    let bus = Bus { is_mapped: false };
    let buffer = leak(0, 8);
    assert_eq!(Bus { is_mapped: true }.address_of(&buffer), Ok(buffer.as_ptr().addr() as u64));
    assert_eq!(bus.address_of(&buffer), Err(Error::Unmapped));
    assert_eq!(Area::new(buffer, &bus).err(), Some(Error::Unmapped));
}

#[test]
fn mmio_reaches_only_whole_registers_within_its_range() {
    let mut words = [0_u32; 3];
    // SAFETY: the array outlives the handle, and is not used meanwhile.
    let device = unsafe { Mmio::new(words.as_mut_ptr(), 11) };
    device.store_release(4, 0x0403_0201).unwrap();
    device.fence();
    assert_eq!((device.load_acquire(0), device.load_acquire(4)), (Ok(0), Ok(0x0403_0201)));
    for offset in [1, 2, 3, 6, 8, usize::MAX - 3, usize::MAX] {
        assert_eq!(device.load_acquire(offset), Err(OutOfRange));
        assert_eq!(device.store_release(offset, 9), Err(OutOfRange));
    }
    assert_eq!(words.map(u32::to_ne_bytes), [[0; 4], [1, 2, 3, 4], [0; 4]]);
}

#[test]
fn typed_registers_move_with_their_block_and_keep_unknown_bits() {
    lapwing::register_flags! {
        struct Control {
            const RUN = 1 << 0;
        }
    }
    lapwing::register_map! {
        struct Block[0x10] {
            0x0 => id: ReadOnly<u64>,
            0x4 => control: ReadWrite<Control>,
            0xC => doorbell: WriteOnly<u16>,
        }
    }
    let mut words = [0, 0, 0, 0, 7, 0x80, 0, 0].map(u32::to_le);
    // SAFETY: the array outlives the handle, and is not used meanwhile.
    let device = unsafe { Mmio::new(words.as_mut_ptr(), 2 * Block::SIZE) };
    let Block { id, control, doorbell } = Block::at(Block::SIZE);
    assert_eq!((id.read(&device), doorbell.offset()), (Ok(7), 0x1C));
    control.write(&device, control.read(&device).unwrap() | Control::RUN).unwrap();
    doorbell.write(&device, 5).unwrap();
    for base in [2, 2 * Block::SIZE, usize::MAX - 3] {
        assert_eq!(Block::at(base).id.read(&device), Err(OutOfRange));
        assert_eq!(Block::at(base).doorbell.write(&device, 9), Err(OutOfRange));
    }
    assert_eq!(words.map(u32::from_le), [0, 0, 0, 0, 7, 0x81, 0, 5]);
}

#[test]
fn the_halves_of_a_split_window_meet_and_do_not_overlap() {
    let mut words = [1_u32, 2, 3].map(u32::to_le);
    // SAFETY: the array outlives the windows, which use it one at a time.
    let whole = unsafe { Memory::new(words.as_mut_ptr(), 12) };
    let (front, back) = whole.split_at(4).unwrap();
    assert_eq!([0, 4].map(|at| front.load_acquire(at)), [Ok(1), Err(OutOfRange)]);
    assert_eq!([0, 4, 8].map(|at| back.load_acquire(at)), [Ok(2), Ok(3), Err(OutOfRange)]);
    assert_eq!([2, 12, 16].map(|at| whole.split_at(at).is_ok()), [false, true, false]);
}
