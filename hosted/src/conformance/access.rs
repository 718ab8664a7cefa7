//! Put, get and atomics. Each test runs with memory that a device can reach, and with other memory.

use std::task::Waker;
use std::time::Duration;

use lapwing::bat::{Access, Atomic, Key};
use lapwing::domain::{Counter, Task};
use lapwing::{Error, Refusal};

use super::Fabric;
use super::owner::{Owner, each_mix};
use super::rig::{CONFIG, bytes, settle};

const ALL: Access = Access::READ.union(Access::WRITE).union(Access::ATOMIC);

pub fn puts_and_gets_of_any_length_move_exactly_their_range<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        let (mut model, key) = (vec![0; 9000], b.register(&[0; 9000], ALL));
        b.domain.pause(peer).unwrap();
        for (seed, len) in (1..).zip([0, 1, 97, 98, 99, 512, 513, 2048, 8000]) {
            let (offset, data) = (usize::from(seed) * 3, bytes(seed, len));
            model[offset..offset + len].copy_from_slice(&data);
            match len {
                ..=2048 if seed % 2 == 0 => a.put(key.at(offset as u64), &data),
                _ => a.put_buffer(key.at(offset as u64), &data),
            }
            a.get(key.at(1), 8200);
            let done = a.finish(b, 2);
            assert_eq!((done[0].task, done[0].len, done[0].result), (Task::Put, len, Ok(())));
            assert!(
                done[1].task == Task::Get && done[1].buffer.as_deref() == Some(&model[1..8201])
            );
        }
        assert!(*b.domain.deregister(key).unwrap() == model[..]);
    });
}

pub fn each_atomic_returns_the_old_value_in_both_sizes<F: Fabric>() {
    each_mix::<F>(|_, _, a, b| {
        let key = b.register(&[0; 16], Access::ATOMIC);
        let steps = [
            (0, Atomic::add(u32::MAX), 0),
            (0, Atomic::fetch_add(3_u32), u32::MAX.into()),
            (0, Atomic::compare_swap(9_u32, 5), 2),
            (0, Atomic::compare_swap(2_u32, 5), 2),
            (0, Atomic::swap(1_u32), 5),
            (8, Atomic::add(u64::from(u32::MAX)), 0),
            (8, Atomic::fetch_add(1_u64), u32::MAX.into()),
            (8, Atomic::compare_swap(0_u64, 7), 1 << 32),
            (8, Atomic::compare_swap(1_u64 << 32, u64::MAX), 1 << 32),
            (8, Atomic::swap(0_u64), u64::MAX),
            (8, Atomic::add(6_u64), 0),
        ];
        steps.iter().for_each(|&(at, atomic, _)| a.atomic(key.at(at), atomic));
        let done =
            a.finish(b, steps.len()).into_iter().map(|done| done.result.map(|()| done.value));
        assert!(done.eq(steps.map(|step| Ok(step.2))));
        let expected = [&1_u32.to_ne_bytes()[..], &[0; 4], &6_u64.to_ne_bytes()].concat();
        assert_eq!(b.region(key, 16), expected);
    });
}

pub fn accesses_take_effect_in_order_and_before_later_messages<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        let key = b.register(&[0; 3000], ALL);
        // The copy is too long for a device, so the two ways take turns.
        for round in 1..=4 {
            a.put_buffer(key.at(0), &[2 * round; 3000]);
            a.get(key.at(0), 3000);
            a.put(key.at(0), &[2 * round + 1; 2000]);
            a.atomic(key.at(0), Atomic::swap(0_u32));
        }
        a.domain.send(peer, 0, b"").unwrap();
        while b.inbox.is_empty() {
            a.step(b);
        }
        assert_eq!(b.region(key, 6), [0, 0, 0, 0, 9, 9]);
        for (done, round) in a.finish(b, 16).chunks(4).zip(1..) {
            assert!(done[1].buffer.as_deref() == Some(&[2 * round; 3000]));
            assert_eq!(done[3].value, u64::from(u32::from_ne_bytes([2 * round + 1; 4])));
        }
    });
}

pub fn a_refused_access_writes_nothing_and_fails_one_flush<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        let (key, read_only) = (b.register(&[0; 4096], ALL), b.register(&[0; 8], Access::READ));
        let unknown = Key::from_bits(key.to_bits() ^ 1 << 20);
        type Attempt<'a, F> = &'a dyn Fn(&mut Owner<F>);
        let attempts: [(Attempt<'_, F>, _); 10] = [
            (&|a| a.put(key.at(u64::MAX - 7), &[1; 8]), Refusal::Range),
            (&|a| a.put(key.at(4095), &[1; 2]), Refusal::Range),
            (&|a| a.put(key.at(1 << 32), &[1]), Refusal::Range),
            (&|a| a.put_buffer(key.at(1), &[1; 4096]), Refusal::Range),
            (&|a| a.get(key.at(1), 4096), Refusal::Range),
            (&|a| a.atomic(key.at(4092), Atomic::add(1_u64)), Refusal::Range),
            (&|a| a.atomic(key.at(4), Atomic::add(1_u64)), Refusal::Align),
            (&|a| a.atomic(read_only.at(0), Atomic::add(1_u32)), Refusal::Rights),
            (&|a| a.put(read_only.at(0), &[1]), Refusal::Rights),
            (&|a| a.put(unknown.at(0), &[1]), Refusal::Key),
        ];
        for (attempt, refusal) in attempts {
            a.domain.flush_tracked(peer, 0).unwrap();
            attempt(a);
            a.domain.flush_tracked(peer, 0).unwrap();
            let mut done = a.finish(b, 3);
            a.domain.flush_tracked(peer, 0).unwrap();
            done.extend(a.finish(b, 1));
            done.sort_by_key(|done| done.task == Task::Flush);
            let refused = Err(Error::Refused(refusal));
            assert!(done.iter().map(|done| done.result).eq([refused, Ok(()), refused, Ok(())]));
            assert!(done[0].task != Task::Get || done[0].buffer.as_deref() == Some(&[0xEE; 4096]));

            attempt(a);
            let mut flushes = [(); 2].map(|()| a.domain.flush(peer).unwrap());
            assert_eq!(a.domain.flushed(&mut flushes[0]), Err(Error::WouldBlock));
            a.finish(b, 1);
            settle(a, b);
            // Both were open, so neither can hide the refusal from the other.
            assert_eq!([1, 0, 0].map(|which| a.domain.flushed(&mut flushes[which])), [refused; 3]);
        }
        assert!(b.region(key, 4096) == [0; 4096] && b.region(read_only, 8) == [0; 8]);
        a.put(key.at(4095), &[1]);
        assert_eq!((a.finish(b, 1)[0].result, b.region(key, 4096)[4095]), (Ok(()), 1));
    });
}

pub fn virtual_addresses_and_fixed_keys_name_the_same_bytes<F: Fabric>() {
    each_mix::<F>(|_, _, a, b| {
        let memory = F::buffer(b.domain.link(), &[0; 8]);
        let address = memory.as_ptr() as u64;
        let key = b.domain.register_at(Key::fixed(2), memory, ALL | Access::VIRTUAL).unwrap();
        for (index, error) in [(2, Error::InUse), (4, Error::OutOfRange)] {
            let memory = F::buffer(b.domain.link(), &[7]);
            let refused = b.domain.register_at(Key::fixed(index), memory, ALL);
            assert!(refused.is_err_and(|refused| refused.error == error && *refused.value == [7]));
        }
        [address + 7, address - 1, 7]
            .into_iter()
            .for_each(|address| a.put(Key::fixed(2).at(address), &[1]));
        let outside = Err(Refusal::Range.into());
        assert!(a.finish(b, 3).iter().map(|done| done.result).eq([Ok(()), outside, outside]));
        b.domain.write_region(key, 6, &[2]).unwrap();
        assert_eq!(b.domain.write_region(key, 8, &[2]), outside);
        assert_eq!(b.region(key, 8), [0, 0, 0, 0, 0, 0, 2, 1]);

        (0..3).for_each(|_| _ = b.register(&[], ALL));
        let memory = b.buffer(&[]);
        assert!(b.domain.register(memory, ALL).is_err_and(|full| full.error == Error::Exhausted));
    });
}

pub fn a_stale_key_is_refused_also_after_a_restart<F: Fabric>() {
    each_mix::<F>(|fabric, _, a, b| {
        let first = b.register(&[0; 8], ALL);
        let memory = b.domain.deregister(first).unwrap();
        let second = b.domain.register(memory, ALL).unwrap();
        assert_eq!(first.index(), second.index());
        assert_eq!(b.domain.deregister(first).err(), Some(Refusal::Key.into()));
        let results = |a: &mut Owner<F>, b: &mut Owner<F>, keys: [Key; 2]| {
            keys.into_iter().for_each(|key| a.put(key.at(0), &[1]));
            a.finish(b, 2).iter().map(|done| done.result).collect::<Vec<_>>()
        };
        assert_eq!(results(a, b, [first, second]), [Err(Refusal::Key.into()), Ok(())]);

        b.restart(fabric, 1);
        let third = b.register(&[0; 8], ALL);
        settle(a, b);
        assert_eq!(results(a, b, [first, third]), [Err(Refusal::Key.into()), Ok(())]);
    });
}

pub fn deregistering_during_a_get_fails_it<F: Fabric>() {
    for steps in 0..4 {
        each_mix::<F>(|_, _, a, b| {
            let key = b.register(&[1; 40_000], ALL);
            a.get(key.at(0), 40_000);
            (0..steps).for_each(|_| a.step(b));
            b.domain.deregister(key).unwrap().fill(2);
            let done = a.finish(b, 1).remove(0);
            let buffer = done.buffer.unwrap();
            let expected = if buffer[39_999] == 1 { Ok(()) } else { Err(Refusal::Key.into()) };
            assert!(
                done.result == expected && !buffer.contains(&2) && (steps > 0 || expected.is_err())
            );
        });
    }
}

pub fn two_sides_full_of_gets_both_finish<F: Fabric>() {
    each_mix::<F>(|_, _, a, b| {
        let keys = (a.register(&[1; 1500], ALL), b.register(&[2; 1500], ALL));
        for _ in 0..30 {
            a.get(keys.1.at(0), 1500);
            b.get(keys.0.at(0), 1500);
        }
        assert!(a.finish(b, 30).iter().all(|done| done.buffer.as_deref() == Some(&[2; 1500])));
        assert!(b.finish(a, 30).iter().all(|done| done.buffer.as_deref() == Some(&[1; 1500])));
    });
}

pub fn gets_and_sends_do_not_starve_each_other<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        let (key, mut gets) = (b.register(&[0; 400], ALL), 0);
        (0..8).for_each(|_| a.get(key.at(0), 400));
        for _ in 0..600 {
            while b.domain.send(peer, 0, &[0; 8]).is_ok() {}
            a.step(b);
            for _ in a.completions() {
                gets += 1;
                a.get(key.at(0), 400);
            }
        }
        assert!(gets > 30 && a.inbox.len() > 30, "{gets} gets, {} messages", a.inbox.len());
    });
}

pub fn counters_count_completions_and_writes<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        let [done, written, later]: &[Counter; 3] = Box::leak(Box::default());
        let (key, other) = (b.register(&[0; 4000], ALL), b.register(&[0; 8], ALL));
        a.put(key.at(0), &[1]);
        a.finish(b, 1);
        a.domain.bind(peer, done).unwrap();
        b.domain.bind_region(key, written).unwrap();

        a.put_buffer(key.at(0), &[1; 4000]);
        a.atomic(key.at(0), Atomic::add(1_u32));
        a.get(key.at(0), 8);
        a.put(key.at(4000), &[1]);
        a.put(other.at(0), &[1]);
        a.domain.send_tracked(peer, 0, b"", 0).unwrap();
        assert_eq!(done.reached(1), Err(Error::WouldBlock));
        a.finish(b, 6);
        assert_eq!((done.succeeded(), done.failed(), written.succeeded()), (5, 1, 2));

        b.domain.bind_region(key, later).unwrap();
        a.put(key.at(0), &[1]);
        a.finish(b, 1);
        b.domain.deregister(key).unwrap();
        assert_eq!((written.succeeded(), later.succeeded()), (2, 1));
    });
}

pub fn a_reset_hands_every_buffer_back<F: Fabric>() {
    for steps in 0..3 {
        each_mix::<F>(|_, peer, a, b| {
            let key = b.register(&[0; 9000], ALL);
            for _ in 0..6 {
                a.get(key.at(0), 9000);
                a.put_buffer(key.at(0), &[1; 9000]);
            }
            a.domain.flush_tracked(peer, 0).unwrap();
            (0..steps).for_each(|_| a.step(b));
            a.domain.reset(peer).unwrap();
            let done = a.finish(b, 13);
            assert!(done[..12].iter().all(|done| done.buffer.is_some()));
            assert!(done[12].result.is_err() || done.iter().all(|done| done.result.is_ok()));

            a.put(key.at(0), &[5]);
            assert_eq!((a.finish(b, 1)[0].result, b.region(key, 1)), (Ok(()), vec![5]));
        });
    }
}

pub fn a_domain_in_use_does_not_close<F: Fabric>() {
    let mut a = Owner::<F>::new(&F::new(1), 0, true);
    let (key, peer) = (a.register(&[0], ALL), a.peer);
    let mut domain = a.into_domain().close().expect_err("it has an endpoint and a region");
    domain.flush_tracked(peer, 0).unwrap();
    domain.destroy(peer, drop).unwrap();
    let mut domain = domain.close().expect_err("it has a region");
    domain.deregister(key).unwrap();
    let mut domain = domain.close().expect_err("it has a completion");
    assert!(domain.completion().is_some() && domain.close().is_ok());
}

pub fn both_sides_sleep_while_an_access_waits_and_not_when_it_can_move<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        let key = b.register(&[0; 5000], ALL);
        (0..10).for_each(|_| a.get(key.at(0), 5000));
        a.domain.flush_tracked(peer, 0).unwrap();
        // Each runs until it may sleep, which it must come to without the other.
        let run = |side: &mut Owner<F>| {
            let polls = (0..1000).find(|_| {
                side.domain.arm(Waker::noop()) || {
                    side.poll();
                    false
                }
            });
            polls.expect("it never sleeps")
        };
        assert!((0..1000).any(|_| run(a) + run(b) == 0));
        assert_eq!(a.completions().len(), 11);
    });
}

pub fn a_long_stream_of_puts_or_bytes_is_no_silence<F: Fabric>() {
    let (fabric, config) = (F::new(1), CONFIG.with_liveness(Duration::from_millis(300)));
    let (mut a, mut b) =
        (Owner::with_config(&fabric, 0, true, config), Owner::new(&fabric, 1, true));
    let key = b.register(&[0; 8], ALL);
    let run = |a: &mut Owner<F>, b: &mut Owner<F>, puts: usize| {
        for _ in 0..100 {
            b.now = a.now;
            a.now += Duration::from_millis(10);
            a.step(b);
            (0..a.completions().len().min(puts)).for_each(|_| a.put(key.at(0), &[1]));
        }
    };
    (0..20).for_each(|_| a.put(key.at(0), &[1]));
    run(&mut a, &mut b, 20);
    a.send_buffer(0, &vec![0; 1 << 20]);
    run(&mut a, &mut b, 0);
    assert_eq!(a.disconnections(), []);
}
