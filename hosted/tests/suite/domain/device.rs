//! What the NIC link does with its device: what it costs, and when buffers come back.

use std::future::Future;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::task::{Context, Waker};

use lapwing::Error;
use lapwing::bat::{Access, Atomic, Key};
use lapwing::domain::{Shared, Task};
use lapwing_hosted::conformance::owner::{Bytes, Owner, owners};
use lapwing_hosted::conformance::rig::{bytes, settle};

use super::nics::Nics;
use crate::dma::dma_buffer;

#[test]
fn accesses_and_long_messages_need_no_poll_of_the_memorys_owner() {
    let (_fabric, mut a, mut b) = owners::<Nics>([true; 2]);
    let key = b.register(&[0; 600_000], Access::all() - Access::VIRTUAL);
    a.put_buffer(key.at(0), &bytes(1, 600_000));
    a.atomic(key.at(0), Atomic::swap(0_u32));
    a.put(key.at(4), &[0; 4]);
    a.get(key.at(8), 599_992);
    b.send_buffer(0, &bytes(2, 600_000));
    b.poll();
    a.lend(600_000);
    (0..3).for_each(|_| a.poll());
    let mut done = a.completions();
    done.sort_by_key(|done| done.task == Task::Receive);
    assert!(done[3].buffer.as_deref() == Some(&bytes(1, 600_000)[8..]));
    assert!(done[4].buffer.as_deref() == Some(&bytes(2, 600_000)));
}

#[test]
fn a_queue_of_tasks_costs_one_register_write_and_a_send_reads_none() {
    let (_fabric, mut a, mut b) = owners::<Nics>([true; 2]);
    let peer = a.peer;
    let key = b.register(&[0; 8], Access::WRITE);
    let port = a.domain.link().platform().clone();
    port.reads.set(0);
    port.writes.set(0);
    (0..10).for_each(|_| a.domain.try_send(peer, 0, b"now").unwrap());
    assert_eq!((port.reads.take(), port.writes.take()), (0, 10));

    (0..8).for_each(|_| a.put(key.at(0), &[1]));
    (0..8).for_each(|_| _ = a.domain.send(peer, 0, b"queued").unwrap());
    a.poll();
    assert_eq!((port.writes.take(), a.domain.queued(peer)), (1, Ok(0)));
}

#[test]
fn a_frozen_device_keeps_its_buffers_and_lets_the_domain_sleep() {
    let (fabric, mut a, mut b) = owners::<Nics>([true; 2]);
    let peer = a.peer;
    let key = b.register(&[7; 5000], Access::READ);
    fabric.is_frozen.set(true);
    a.get(key.at(0), 5000);
    a.send_buffer(0, &[1; 5000]);
    a.poll();
    a.domain.destroy(peer, |purged| panic!("{purged:?}")).unwrap();
    (0..3).for_each(|_| a.poll());
    assert!(a.completions().is_empty() && a.domain.arm(Waker::noop()));

    fabric.thaw();
    assert!(!a.domain.arm(Waker::noop()));
    a.poll();
    let done = a.completions();
    assert!(done.len() == 2 && done.iter().all(|done| done.result == Err(Error::Cancelled)));
    assert!(done[0].buffer.as_deref() == Some(&[7; 5000]), "the device did write it");
}

#[test]
fn a_full_fifo_holds_all_back_and_loses_nothing() {
    let (fabric, mut a, mut b) = owners::<Nics>([true; 2]);
    let peer = a.peer;
    fabric.is_frozen.set(true);
    // Each reset posts a hello.
    (0..300).for_each(|_| _ = a.domain.reset(peer).unwrap());
    a.domain.send(peer, 1, b"after").unwrap();
    (0..3).for_each(|_| a.poll());
    assert!(a.domain.arm(Waker::noop()));
    fabric.thaw();
    assert!(!a.domain.arm(Waker::noop()));
    settle(&mut a, &mut b);
    assert_eq!(b.tags(), [1]);
}

#[test]
fn an_advertised_message_is_withdrawn_before_its_buffer_comes_back() {
    let (_fabric, mut a, mut b) = owners::<Nics>([true; 2]);
    let peer = a.peer;
    b.domain.pause(peer).unwrap();
    a.send_buffer(0, &[1; 100_000]);
    settle(&mut a, &mut b);
    b.lend(100_000);
    a.domain.reset(peer).unwrap();
    a.poll();
    let mut returned = a.completions().remove(0).buffer.unwrap();
    returned.fill(2);
    // It has not heard of the reset, and tries to get the message.
    assert!(b.domain.recv(peer, &mut []).is_err());
    let done = b.finish(&mut a, 1).remove(0);
    assert!(done.result.is_err() && !done.buffer.unwrap().contains(&2));
}

#[test]
fn a_fixed_key_needs_memory_that_the_device_reaches() {
    let (_fabric, mut a, _) = owners::<Nics>([false; 2]);
    let refused = a.domain.register_at(Key::fixed(0), Bytes::Heap(vec![1]), Access::READ);
    assert!(refused.is_err_and(|back| back.error == Error::Unmapped && *back.value == [1]));
}

#[test]
fn a_dropped_future_and_a_forgotten_domain_free_nothing_in_flight() {
    let (fabric, mut a, mut b) = owners::<Nics>([true; 2]);
    let (key, port) = (b.register(&[7; 4096], Access::READ), a.domain.link().platform().clone());
    fabric.is_frozen.set(true);
    a.get(key.at(0), 4096);
    a.poll();
    let shared: Shared<'_, _, _> = Shared::new(Owner::into_domain(a));
    assert!(pin!(shared.completion()).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    std::mem::forget(shared);

    // This would get the buffer's page, had that been freed.
    let next = dma_buffer(port.as_ref(), 4096);
    fabric.thaw();
    assert!(*next == [0; 4096]);
}

#[test]
fn dropping_a_domain_stops_the_device_before_it_frees_a_buffer() {
    let (fabric, mut a, mut b) = owners::<Nics>([true; 2]);
    let (key, port) = (b.register(&[7; 4096], Access::READ), a.domain.link().platform().clone());
    fabric.is_frozen.set(true);
    a.get(key.at(0), 4096);
    a.poll();
    drop(a);
    let all = dma_buffer(port.as_ref(), fabric.board.memory());
    fabric.thaw();
    assert!(all.iter().all(|&byte| byte == 0));
}

#[test]
fn an_atomic_that_has_failed_is_not_applied_later() {
    let (fabric, mut a, mut b) = owners::<Nics>([true; 2]);
    let (key, peer) = (b.register(&[0; 4], Access::ATOMIC), a.peer);
    fabric.is_frozen.set(true);
    a.atomic(key.at(0), Atomic::add(5_u32));
    a.poll();
    a.domain.reset(peer).unwrap();
    a.poll();
    assert!(a.completions().is_empty());
    fabric.thaw();
    assert!(a.finish(&mut b, 1)[0].result.is_err());
}

#[test]
fn a_panic_in_destroy_frees_nothing_in_flight() {
    let (fabric, mut a, mut b) = owners::<Nics>([true; 2]);
    let (key, peer) = (b.register(&[7; 4096], Access::READ), a.peer);
    fabric.is_frozen.set(true);
    a.domain.send_tracked(peer, 0, b"", 0).unwrap();
    a.send_buffer(0, &[0; 4096]);
    a.get(key.at(0), 4096);
    a.poll();
    let destroy = AssertUnwindSafe(|| a.domain.destroy(peer, |_| resume_unwind(Box::new(()))));
    assert!(catch_unwind(destroy).is_err());
    fabric.thaw();
    assert!(a.finish(&mut b, 2).iter().all(|done| done.buffer.is_some()));
}

#[test]
fn a_reset_under_a_full_window_does_not_overflow_the_fifo() {
    let (_fabric, mut a, mut b) = owners::<Nics>([true; 2]);
    let peer = a.peer;
    for _ in 0..3 {
        while a.domain.try_send(peer, 0, &[0; 512]).is_ok() {}
        b.domain.reset(peer).unwrap();
        (0..3).for_each(|_| a.poll());
    }
    settle(&mut a, &mut b);
    assert_eq!((a.disconnections().len(), b.disconnections().len()), (1, 0));
}

#[test]
fn a_barrier_holds_across_resets_and_a_peer_that_leaves() {
    let (fabric, mut a, mut b) = owners::<Nics>([true; 2]);
    let peer = a.peer;
    for round in 0..300 {
        assert_eq!(a.domain.barrier(), Err(Error::WouldBlock));
        if round % 3 == 0 {
            b.domain.reset(peer).unwrap();
        }
        (0..4).for_each(|_| a.step(&mut b));
        assert_eq!((a.domain.barrier(), b.domain.barrier()), (Err(Error::WouldBlock), Ok(())));
        match round % 7 {
            0 => b.restart(&fabric, 1),
            1 => _ = b.domain.reset(peer).unwrap(),
            2 => _ = a.domain.reset(peer).unwrap(),
            _ => {}
        }
        (0..4).for_each(|_| a.step(&mut b));
        assert_eq!(a.domain.barrier(), Ok(()), "round {round}");
    }
}

#[test]
fn a_platform_that_panics_while_its_device_runs_on_frees_no_region() {
    let (fabric, mut a, _b) = owners::<Nics>([true; 2]);
    let platform = a.domain.link().platform().clone();
    let region = dma_buffer(platform.as_ref(), 4096);
    let place = region.as_ptr();
    a.domain.register(Bytes::Dma(region), Access::WRITE).unwrap();
    fabric.is_frozen.set(true);
    fabric.panics.set(true);
    assert!(catch_unwind(AssertUnwindSafe(|| drop(a))).is_err());
    assert_ne!(dma_buffer(platform.as_ref(), 4096).as_ptr(), place);
}
