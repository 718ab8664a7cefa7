//! A driver's mistake faults one FIFO, and nothing else.

use lapwing::bat::Update;
use lapwing::bat::{Access, Key};
use lapwing::link::nic::registers::{Context, Events, Fault};
use lapwing::link::nic::{Address, Descriptor, MAX_PAYLOAD, ONE, Work, ZERO};
use lapwing::port::Window;
use lapwing::{Error, Refusal};

use super::bytes;
use super::raw::{RECEPTION, Raw, contents, fabric, result, settle};

const NONE: Fault = Fault::empty();
const SEND: Work = Work::Send([8; 24]);

/// Has `mistake` spoil the first FIFO of a node, given a good put. Checks that the FIFO faults
/// having done nothing, that all others go on, and that a restart cures it.
#[track_caller]
fn faults_alone(fault: Fault, mistake: impl FnOnce(&mut Raw, Descriptor)) {
    let (mut device, [mut a, mut b, mut c]) = fabric();
    let target = b.area(&[2; 8]);
    let remote = b.register(0, &target, Access::READ | Access::WRITE | Access::ATOMIC).at(0);
    let local = a.area(&[1; 1024]).address();
    let context = Context::of(a.reception_registers);
    let put = Descriptor { to: b.address, work: Work::Put(remote), local, len: 8, counter: 0 };
    context.arm.write(&a.port, Events::PACKET).unwrap();
    mistake(&mut a, put);
    settle(&mut device);
    assert_eq!((a.faults(), b.faults()), ([fault, NONE, NONE], [NONE; 3]));
    assert_eq!(context.interrupt.read(&a.port), Ok(1));

    a.post_on(0, put);
    a.post_on(1, Descriptor { work: SEND, ..put });
    c.send(a.address, b"to a");
    c.send(b.address, b"to b");
    settle(&mut device);
    assert_eq!(a.packets(), [(c.address, b"to a".into())]);
    assert_eq!(b.packets(), [(a.address, vec![1; 8]), (c.address, b"to b".into())]);
    assert_eq!(contents(&target), [2; 8]);

    a.restart();
    a.post_on(0, put);
    settle(&mut device);
    assert_eq!((a.faults(), contents(&target)), ([NONE; 3], vec![1; 8]));
}

fn add() -> Work {
    Work::Atomic(Key::fixed(0).at(0), Update::Add)
}

#[test]
fn an_unknown_operation_faults() {
    for code in [0, 8, 0xFF] {
        faults_alone(Fault::DESCRIPTOR, |a, put| {
            a.post_on(0, put);
            a.slots[0].write(0, &[code]).unwrap();
        });
    }
}

#[test]
fn a_length_that_is_wrong_for_its_operation_faults() {
    for (work, len) in [(SEND, MAX_PAYLOAD as u32 + 1), (add(), 0), (add(), 2), (add(), 16)] {
        faults_alone(Fault::DESCRIPTOR, |a, put| a.post_on(0, Descriptor { work, len, ..put }));
    }
}

#[test]
fn an_address_of_no_context_faults() {
    // A fourth node, a reserved FIFO, and a bit outside the fields.
    for to in [0x41, 8 << 1, 0x400].map(Address::from_bits) {
        faults_alone(Fault::DESCRIPTOR, |a, put| a.post_on(0, Descriptor { to, ..put }));
    }
}

#[test]
fn a_byte_counter_that_starts_above_the_length_faults() {
    faults_alone(Fault::DESCRIPTOR, |a, put| {
        let counter = a.counter(put.len + 1).address();
        a.post_on(0, Descriptor { counter, ..put });
    });
}

#[test]
fn a_misaligned_byte_counter_faults() {
    faults_alone(Fault::DESCRIPTOR, |a, put| {
        let counter = a.area(&[0; 24]).address() + 1;
        a.post_on(0, Descriptor { counter, ..put });
    });
}

#[test]
fn local_bytes_that_are_unmapped_or_freed_fault() {
    // The last has its first four bytes in a buffer.
    let places: [fn(&Raw) -> u64; 4] = [|_| 0, |_| u64::MAX - 3, Raw::freed, |a| a.freed() - 4];
    let remote = Key::fixed(0).at(0);
    for work in [SEND, Work::Put(remote), Work::Get(remote), add()] {
        for place in places {
            faults_alone(Fault::UNMAPPED, |a, put| {
                a.post_on(0, Descriptor { work, local: place(a), ..put });
            });
        }
    }
}

#[test]
fn the_constants_cannot_be_written_or_overrun() {
    for (work, local, len) in [(Work::Get(Key::fixed(0).at(0)), ZERO, 8), (SEND, ONE, 9)] {
        faults_alone(Fault::UNMAPPED, |a, put| {
            a.post_on(0, Descriptor { work, local, len, ..put })
        });
    }
}

#[test]
fn a_freed_byte_counter_faults() {
    faults_alone(Fault::UNMAPPED, |a, put| a.post_on(0, Descriptor { counter: a.freed(), ..put }));
}

#[test]
fn a_fifo_in_freed_memory_faults() {
    faults_alone(Fault::UNMAPPED, |a, put| {
        let fifo = a.registers[0];
        let start = a.freed() as u32;
        fifo.start_low.write(&a.port, start).unwrap();
        fifo.end_low.write(&a.port, start + 512).unwrap();
        a.post_on(0, put);
    });
}

#[test]
fn a_cursor_between_slots_or_past_the_end_faults() {
    for value in [4, 512, u32::MAX - 63] {
        faults_alone(Fault::LAYOUT, |a, _| a.registers[0].doorbell.write(&a.port, value).unwrap());
        faults_alone(Fault::LAYOUT, |a, _| a.registers[0].cursor.write(&a.port, value).unwrap());
    }
}

#[test]
fn a_fifo_that_is_empty_ragged_backwards_or_huge_faults() {
    for size in [0, 100, -64, 1 << 30 | 64] {
        faults_alone(Fault::LAYOUT, |a, put| {
            let end = (a.slots[0].address() as u32).wrapping_add_signed(size);
            a.registers[0].end_low.write(&a.port, end).unwrap();
            a.post_on(0, put);
        });
    }
}

#[test]
fn a_bad_reception_fifo_is_the_fault_of_the_receiver() {
    type Mistake = fn(&Raw);
    let mistakes: [(Fault, Mistake); 2] = [
        (Fault::LAYOUT, |b| b.reception_registers.doorbell.write(&b.port, 4).unwrap()),
        (Fault::UNMAPPED, |b| {
            let fifo = b.reception_registers;
            let start = b.freed() as u32;
            fifo.start_low.write(&b.port, start).unwrap();
            fifo.end_low.write(&b.port, start + RECEPTION as u32).unwrap();
        }),
    ];
    for (fault, mistake) in mistakes {
        let (mut device, [mut a, b]) = fabric();
        mistake(&b);
        let counters = [b.address, a.address].map(|to| a.send(to, b"hello"));
        settle(&mut device);
        assert_eq!(counters.each_ref().map(result), [Err(Refusal::Key.into()), Ok(0)]);
        assert_eq!((a.faults(), b.faults()), ([NONE; 3], [NONE, NONE, fault]));
    }
}

#[test]
fn an_overflow_keeps_what_has_come_and_refuses_the_rest_until_a_restart() {
    let (mut device, [mut a, mut b]) = fabric();
    // With their headers, the first four fill all but the unit that stays free.
    let payloads = [512, 512, 512, 352, 0].map(|len| bytes(len, len));
    let counters = payloads.each_ref().map(|payload| a.send(b.address, payload));
    settle(&mut device);
    let refused = Err(Error::Refused(Refusal::Key));
    assert_eq!(counters.each_ref().map(result), [Ok(0), Ok(0), Ok(0), Ok(0), refused]);
    assert_eq!((a.faults(), b.faults()), ([NONE; 3], [NONE, NONE, Fault::OVERFLOW]));
    assert!(b.packets().iter().map(|packet| &packet.1).eq(&payloads[..4]));

    let counter = a.send(b.address, b"too soon");
    settle(&mut device);
    assert_eq!(result(&counter), refused);
    b.restart();
    a.send(b.address, b"again");
    settle(&mut device);
    assert_eq!(b.packets(), [(a.address, b"again".into())]);
}

#[test]
fn a_reset_faults_every_running_fifo_and_does_none_of_their_work() {
    let (mut device, [mut a, mut b]) = fabric();
    b.injection[1].stop().unwrap();
    let counter = a.send(b.address, b"lost");
    device.reset();
    settle(&mut device);
    assert_eq!((a.faults(), b.faults()), ([Fault::RESET; 3], [Fault::RESET, NONE, Fault::RESET]));
    assert_eq!((result(&counter), b.packets()), (Err(Error::WouldBlock), vec![]));
}
