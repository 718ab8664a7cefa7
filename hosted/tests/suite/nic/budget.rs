//! A budget under threads, and under signals, which stand for interrupts.
#![allow(unsafe_code)]

use std::os::unix::thread::JoinHandleExt;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;

use lapwing::link::nic::{Budget, Fifos, Geometry};

use super::eventually;

/// Room for three contexts of each kind, and no more.
fn budget() -> Budget {
    let fifos = Fifos { count: 9, reserved: 0 };
    Budget::new(Geometry::new([1; 5], 1, fifos, fifos).unwrap(), 0, 0).unwrap()
}

/// Opens and closes a context of each kind, and checks that nobody else has their FIFOs.
fn cycle(budget: &Budget, index: u16, in_use: &AtomicU32) {
    let transmit = budget.open_transmit().unwrap();
    let receive = budget.open_receive(index).unwrap();
    let [first, second] = transmit.injection();
    let fifos: u32 = 1 << first | 1 << second | 1 << receive.injection();
    assert_eq!((fifos.count_ones(), in_use.fetch_or(fifos, SeqCst) & fifos), (3, 0));
    in_use.fetch_and(!fifos, SeqCst);
    budget.close_transmit(transmit);
    budget.close_receive(receive);
}

#[test]
fn threads_within_the_budget_always_get_fifos_of_their_own() {
    let budget = &budget();
    let in_use = &AtomicU32::new(0);
    thread::scope(|scope| {
        for index in 0..3 {
            scope.spawn(move || (0..20_000).for_each(|_| cycle(budget, index, in_use)));
        }
    });
    assert_eq!(budget.counts(), (0, 0));
}

#[test]
fn an_interrupt_can_use_the_budget_whose_user_it_interrupts() {
    static BUDGET: LazyLock<Budget> = LazyLock::new(budget);
    static IN_USE: AtomicU32 = AtomicU32::new(0);
    static HANDLED: AtomicU32 = AtomicU32::new(0);
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    extern "C" fn interrupt(_: libc::c_int) {
        cycle(&BUDGET, 1, &IN_USE);
        HANDLED.fetch_add(1, SeqCst);
    }

    LazyLock::force(&BUDGET);
    // SAFETY: the handler uses only atomics, and no other test uses this signal.
    unsafe { libc::signal(libc::SIGUSR2, interrupt as extern "C" fn(_) as libc::sighandler_t) };
    let task = thread::spawn(|| {
        while !IS_DONE.load(SeqCst) {
            cycle(&BUDGET, 0, &IN_USE);
        }
    });
    for count in 1..=200 {
        // SAFETY: the thread has not been joined.
        assert_eq!(unsafe { libc::pthread_kill(task.as_pthread_t() as _, libc::SIGUSR2) }, 0);
        eventually(|| HANDLED.load(SeqCst) == count);
    }
    IS_DONE.store(true, SeqCst);
    task.join().unwrap();
}
