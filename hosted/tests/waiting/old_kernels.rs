//! Sleeping on Linux 5.10, which has neither `futex_waitv` nor `epoll_pwait2`.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Instant;

use lapwing::channel::{self, Side};
use lapwing::domain::Domain;
use lapwing::link::Shm;
use lapwing::port::NoDoorbell;
use lapwing_hosted::{Events, HostedLink, WaitSet};
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::links::{Medium, PlainUdp, SharedMemory};
use crate::support::{
    LAYOUT, LIMIT, MS, ask, assert_sleeps, channel, echo, hub, node, region, talk, within_limit,
};

/// Runs `test` on a thread for which, as for those it starts, the two calls give `ENOSYS`.
fn on_old_kernel(test: fn()) {
    within_limit(move || {
        let step = |code: u32, k, jt| libc::sock_filter { code: code as u16, jt, jf: 0, k };
        let equals = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;
        let mut filter = [
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            step(equals, libc::SYS_futex_waitv as u32, 2),
            step(equals, libc::SYS_epoll_pwait2 as u32, 1),
            step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
            step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
        ];
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true).unwrap();
        // SAFETY: the program outlives the call, and only makes two system calls fail.
        let result = unsafe {
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program)
        };
        assert_eq!(result, 0, "{}", std::io::Error::last_os_error());
        test();
    });
}

fn links<M: Medium>() -> [M::Link; 2] {
    let medium = M::new();
    [medium.link(0), medium.link(1)]
}

#[test]
fn a_node_sleeps_on_a_socket() {
    on_old_kernel(|| {
        let [mut a, mut b] = links::<PlainUdp>().map(node);
        talk(&mut a, &mut b);
        assert_sleeps(&mut a.0, a.1);
    });
}

/// Checks that a node on two links hears each, and sleeps when both are quiet.
fn hears_both<L, M>([first, first_peer]: [L; 2], [second, second_peer]: [M; 2])
where
    L: HostedLink + Send + 'static,
    M: HostedLink + Send + 'static,
{
    let (mut server, endpoints) = hub((first, second));
    let (mut first, mut second) = (node(first_peer), node(second_peer));
    thread::scope(|scope| {
        scope.spawn(|| {
            ask(&mut first.0, first.1, 5);
            ask(&mut second.0, second.1, 5);
        });
        endpoints.into_iter().for_each(|endpoint| echo(&mut server, endpoint, 5));
    });
    assert_sleeps(&mut server, endpoints[0]);
}

#[test]
fn a_node_sleeps_on_two_doorbells() {
    on_old_kernel(|| hears_both(links::<SharedMemory>(), links::<SharedMemory>()));
}

#[test]
fn a_node_sleeps_on_a_doorbell_and_a_socket() {
    on_old_kernel(|| hears_both(links::<SharedMemory>(), links::<PlainUdp>()));
}

/// Races the waker of `set` against its sleep, many times.
fn race_the_waker(mut set: WaitSet) {
    const ROUNDS: u32 = 300;
    let waker = set.waker().clone();
    let [asked, answered] = [0, 0].map(AtomicU32::new);
    let end = set.now() + LIMIT;
    thread::scope(|scope| {
        scope.spawn(|| {
            let start = Instant::now();
            for round in 1..=ROUNDS {
                while asked.load(Ordering::Acquire) < round && start.elapsed() < LIMIT {
                    thread::yield_now();
                }
                (0..round % 50).for_each(|_| std::hint::spin_loop());
                answered.store(round, Ordering::Release);
                waker.wake_by_ref();
            }
        });
        let mut waits = 0;
        for round in 1..=ROUNDS {
            while answered.load(Ordering::Acquire) < round {
                set.wait(Some(end), |_| {
                    asked.store(round, Ordering::Release);
                    true
                });
                waits += 1;
                assert!(set.now() < end, "a wake-up was lost");
            }
        }
        assert!(waits < 4 * ROUNDS, "{waits} waits");
    });
}

#[test]
fn the_waker_ends_a_sleep_on_each_mix_of_sources() {
    on_old_kernel(|| {
        let (doorbells, sockets) = (links::<SharedMemory>(), links::<PlainUdp>());
        for (doorbell_count, socket_count) in [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1)] {
            let mut set = WaitSet::new();
            doorbells[..doorbell_count].iter().for_each(|link| set.add(link));
            sockets[..socket_count].iter().for_each(|link| set.add(link));
            race_the_waker(set);
        }
    });
}

#[test]
fn a_ring_of_either_doorbell_ends_a_sleep_that_has_no_other_end() {
    on_old_kernel(|| {
        let mut pairs =
            [links::<SharedMemory>(), links::<SharedMemory>()].map(|links| links.map(node));
        pairs.iter_mut().for_each(|[a, b]| talk(a, b));
        for ringer in 0..2 {
            let mut set = WaitSet::new();
            pairs.iter_mut().for_each(|[(a, _), _]| set.add(a.get_mut().link()));
            let [(a, _), (b, to_a)] = &mut pairs[ringer];
            a.poll(Domain::hold);
            a.poll(Domain::hold);
            let end = set.now() + LIMIT;
            set.wait(Some(end), |waker| {
                assert!(a.get_mut().arm(waker));
                b.send(*to_a, 0, b"").is_ok()
            });
            assert!(set.now() < end);
        }
    });
}

#[test]
fn events_come_at_the_poll_interval_when_the_peer_is_firmware() {
    on_old_kernel(|| {
        let memory = region().with_poll_interval(2 * MS);
        let link = Shm::new([channel(&memory, Side::A).into_inner()]);
        let config = channel::Config::new(Side::B, LAYOUT);
        let _firmware = channel::Channel::new(memory, NoDoorbell, config).unwrap();
        let mut set = WaitSet::new();
        set.add(&link);
        let events = Events::new(set).unwrap();
        let timeout = Timespec::try_from(LIMIT).unwrap();
        let gaps = (0..100).map(|_| {
            let start = Instant::now();
            events.clear();
            let mut fds = [PollFd::new(&events, PollFlags::IN)];
            assert_eq!(rustix::event::poll(&mut fds, Some(&timeout)), Ok(1));
            start.elapsed()
        });
        // By then the backoff has ended. Load can only make a gap longer.
        let gaps: Vec<_> = gaps.skip(20).collect();
        assert!(gaps.iter().min().unwrap() < &(10 * MS));
        assert!(gaps.iter().sum::<std::time::Duration>() > 40 * MS, "it spins");
    });
}
