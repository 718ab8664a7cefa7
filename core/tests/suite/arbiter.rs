//! Tests of the arbiter: the order of service, each verdict, and purging.

use std::collections::VecDeque;
use std::num::NonZeroU16;

use lapwing::ConfigError;
use lapwing::arbiter::{Arbiter, Bounded, Group, Verdict};
use proptest::prelude::*;

use crate::support::seeded;

type Queue = Bounded<u32, 8>;
const ENOUGH: usize = 10_000;

fn groups(count: usize) -> Vec<Group<Queue>> {
    std::iter::repeat_with(Group::default).take(count).collect()
}

/// An arbiter whose groups are scheduled in order, each with the items `0..items`.
fn loaded(groups: &mut [Group<Queue>], items: u32, quota: u16) -> Arbiter<'_, Queue> {
    let count = groups.len();
    let mut arbiter = Arbiter::new(groups, NonZeroU16::new(quota).unwrap()).unwrap();
    for group in 0..count {
        (0..items).for_each(|item| arbiter.push_back(group, item).unwrap());
        arbiter.schedule(group);
    }
    arbiter
}

fn drain(arbiter: &mut Arbiter<'_, Queue>) -> Vec<(usize, u32)> {
    let mut served = Vec::new();
    arbiter.dispatch(ENOUGH, |group, item| {
        served.push((group, item));
        Verdict::Remove
    });
    assert!(arbiter.is_idle());
    served
}

#[test]
fn a_group_shorter_than_the_quota_leaves_when_it_is_empty() {
    let mut groups = groups(2);
    let mut arbiter = loaded(&mut groups, 1, 3);
    arbiter.push_back(1, 1).unwrap();
    assert_eq!(drain(&mut arbiter), [(0, 0), (1, 0), (1, 1)]);
}

#[test]
fn scheduling_an_empty_scheduled_or_unknown_group_does_nothing() {
    let mut groups = groups(2);
    let mut arbiter = loaded(&mut groups, 0, 1);
    assert!(arbiter.is_idle());
    for group in [1, 0, 1] {
        arbiter.push_back(group, 5).unwrap();
        arbiter.schedule(group);
    }
    assert_eq!(arbiter.push_back(2, 9).and(arbiter.push_front(usize::MAX, 9)), Err(9));
    arbiter.schedule(2);
    arbiter.deschedule(2);
    assert_eq!(drain(&mut arbiter), [(1, 5), (0, 5), (1, 5)]);
}

#[test]
fn a_full_group_hands_the_item_back() {
    let mut groups = groups(1);
    let mut arbiter = loaded(&mut groups, 8, 1);
    assert_eq!((arbiter.push_back(0, 8), arbiter.push_front(0, 9)), (Err(8), Err(9)));
}

#[test]
fn rescheduled_groups_are_skipped_for_one_dispatch() {
    let mut groups = groups(2);
    let mut arbiter = loaded(&mut groups, 1, 1);
    assert_eq!(arbiter.dispatch(ENOUGH, |_, item| Verdict::Reschedule(item)), 2);
    let serve = |group, item| if group == 0 { Verdict::Reschedule(item) } else { Verdict::Remove };
    assert_eq!(arbiter.dispatch(ENOUGH, serve), 2);
    assert_eq!(drain(&mut arbiter), [(0, 0)]);
}

#[test]
fn rescheduled_groups_rejoin_in_order_after_a_stop() {
    let mut groups = groups(4);
    let mut arbiter = loaded(&mut groups, 1, 1);
    arbiter.dispatch(ENOUGH, |group, item| {
        if group < 2 { Verdict::Reschedule(item) } else { Verdict::Stop(item) }
    });
    assert_eq!(drain(&mut arbiter), [(2, 0), (3, 0), (0, 0), (1, 0)]);
}

#[test]
fn a_purge_removes_only_what_it_is_told_to() {
    for (removed, left) in [(0, [1, 2, 7]), (2, [0, 1, 7])] {
        let mut groups = groups(1);
        let mut arbiter = loaded(&mut groups, 3, 1);
        arbiter.purge(0, |item| (item != removed).then_some(item));
        arbiter.push_back(0, 7).unwrap();
        assert_eq!(drain(&mut arbiter), left.map(|item| (0, item)));
    }
}

#[test]
fn purging_everything_visits_each_item_once_and_deschedules_every_group() {
    let mut groups = groups(5);
    let mut arbiter = loaded(&mut groups, 1, 1);
    let mut purged = Vec::new();
    for group in [2, 0, 4, 1, 3] {
        arbiter.purge(group, |_| {
            purged.push(group);
            None
        });
    }
    assert_eq!((purged, arbiter.is_idle()), (vec![2, 0, 4, 1, 3], true));
}

#[test]
fn groups_can_move_to_another_arbiter() {
    let mut groups = groups(42);
    assert_eq!(loaded(&mut groups, 3, 1).dispatch(ENOUGH, |_, item| Verdict::Reschedule(item)), 42);
    let mut second = Arbiter::new(&mut groups, NonZeroU16::MIN).unwrap();
    assert!(second.is_idle());
    (0..42).for_each(|group| second.schedule(group));
    assert_eq!(drain(&mut second).len(), 126);
}

#[test]
fn a_descheduled_group_waits_to_be_scheduled() {
    let mut groups = groups(17);
    let mut arbiter = loaded(&mut groups, 3, 1);
    let paused = [0, 5, 6, 16];
    paused.into_iter().for_each(|group| arbiter.deschedule(group));
    assert_eq!(drain(&mut arbiter).len(), 39);
    paused.into_iter().for_each(|group| arbiter.schedule(group));
    assert_eq!(drain(&mut arbiter).len(), 12);
}

#[test]
fn a_stop_keeps_the_position() {
    let mut groups = groups(5);
    let mut arbiter = loaded(&mut groups, 1, 1);
    for _ in 0..8 {
        assert_eq!(arbiter.dispatch(ENOUGH, |_, item| Verdict::Stop(item)), 1);
    }
    assert_eq!(drain(&mut arbiter), [0, 1, 2, 3, 4].map(|group| (group, 0)));
}

#[test]
fn a_stop_after_a_removal_resumes_at_the_next_item() {
    let mut groups = groups(1);
    let mut arbiter = loaded(&mut groups, 3, 3);
    arbiter
        .dispatch(ENOUGH, |_, item| if item == 0 { Verdict::Remove } else { Verdict::Stop(item) });
    assert_eq!(drain(&mut arbiter), [(0, 1), (0, 2)]);
}

#[test]
fn an_item_pushed_to_the_front_is_served_first() {
    let mut groups = groups(1);
    let mut arbiter = loaded(&mut groups, 1, 1);
    arbiter.push_front(0, 9).unwrap();
    assert_eq!(drain(&mut arbiter), [(0, 9), (0, 0)]);
}

#[test]
fn work_of_several_steps_finishes_in_order() {
    let mut groups = groups(1);
    let mut arbiter = loaded(&mut groups, 3, 1);
    let mut finished = Vec::new();
    let calls = arbiter.dispatch(ENOUGH, |_, item| {
        if item < 500 {
            return Verdict::NextGroup(item + 100);
        }
        finished.push(item);
        Verdict::Remove
    });
    assert_eq!((calls, finished), (18, vec![500, 501, 502]));
}

#[test]
fn work_that_never_ends_neither_hangs_a_dispatch_nor_blocks_others() {
    let mut groups = groups(2);
    let mut arbiter = loaded(&mut groups, 3, 1);
    let serve = |group, item| if group == 0 { Verdict::NextGroup(item) } else { Verdict::Remove };
    assert_eq!(arbiter.dispatch(50, serve), 50);
    assert_eq!((arbiter.queued(0), arbiter.queued(1)), (3, 0));
}

#[test]
fn saturated_groups_share_a_link_that_takes_less_than_a_turn_at_a_time() {
    for count in [4, 16, 128] {
        let mut groups = groups(count);
        let mut arbiter = loaded(&mut groups, 8, 4);
        let mut sent = vec![0_u32; count];
        for _ in 0..4001 {
            let mut served = None;
            arbiter.dispatch(ENOUGH, |group, item| match served {
                Some(_) => Verdict::Stop(item),
                None => {
                    served = Some(group);
                    Verdict::Remove
                }
            });
            let group = served.unwrap();
            sent[group] += 1;
            arbiter.push_back(group, 0).unwrap();
        }
        assert!(sent.iter().max().unwrap() - sent.iter().min().unwrap() <= 4, "{sent:?}");
    }
}

#[test]
fn the_limit_is_65535_groups() {
    let mut groups = groups(65_536);
    assert_eq!(Arbiter::new(&mut groups, NonZeroU16::MIN).err(), Some(ConfigError::Count));
    let mut arbiter = loaded(&mut groups[1..], 1, u16::MAX);
    assert_eq!(arbiter.dispatch(usize::MAX, |_, _| Verdict::Remove), 65_535);
}

#[test]
#[cfg(feature = "cas")]
fn scbs_queue_without_memory_of_their_own() {
    use lapwing::scb::{Config, Queue, Storage};
    let storage = Storage::<3, 0>::new();
    let mut pool = storage.take(Config::new(3)).unwrap();
    let mut groups = [Group::new(Queue::new())];
    let mut arbiter = Arbiter::new(&mut groups, NonZeroU16::MIN).unwrap();
    for payload in [b"a", b"b", b"c"] {
        arbiter.push_back(0, pool.alloc_tiny(payload).unwrap()).unwrap();
    }
    arbiter.schedule(0);
    arbiter.dispatch(
        ENOUGH,
        |_, scb| {
            if *scb == *b"c" { Verdict::Stop(scb) } else { Verdict::Remove }
        },
    );
    assert_eq!((arbiter.queued(0), pool.available()), (1, 2));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn groups_rotate_strictly_whatever_the_verdicts(quota in 1..4_u16, verdicts in prop::collection::vec(0..8_u8, 300)) {
        let mut groups = groups(20);
        let mut arbiter = loaded(&mut groups, 5, quota);
        let mut order = (0..20).collect::<VecDeque<_>>();
        let mut next = [0; 20];
        let mut served = 0;
        for verdicts in verdicts.chunks(30) {
            let mut verdicts = verdicts.iter();
            let mut skipped = Vec::new();
            arbiter.dispatch(30, |group, item| {
                assert_eq!((Some(&group), item), (order.front(), next[group]));
                let verdict = match verdicts.next().unwrap() {
                    0 => return Verdict::Stop(item),
                    1 => Verdict::NextGroup(item),
                    2 => Verdict::Deschedule(item),
                    3 => Verdict::Reschedule(item),
                    _ => Verdict::Remove,
                };
                next[group] += u32::from(verdict == Verdict::Remove);
                served += 1;
                if verdict != Verdict::Remove || served == quota || next[group] == 5 {
                    served = 0;
                    order.pop_front();
                    match verdict {
                        Verdict::Reschedule(_) => skipped.push(group),
                        Verdict::Remove | Verdict::NextGroup(_) if next[group] < 5 => order.push_back(group),
                        _ => {}
                    }
                }
                verdict
            });
            order.extend(skipped);
            prop_assert!((0..20).all(|group| arbiter.is_scheduled(group) == order.contains(&group)));
        }
    }
}
