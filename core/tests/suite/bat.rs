//! The base address table, and its copy in shared memory.

use std::collections::{BTreeMap, HashSet};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

use lapwing::bat::{
    Access, Atomic, Bat, ENTRY_SIZE, Entry, Key, Mirror, Seed, Slot, Table, Update,
};
use lapwing::port::OutOfRange;
use lapwing::{ConfigError, Error, Refusal};
use proptest::prelude::*;

use crate::support::{Probe, Ram, seeded};

const PAGE: Entry = Entry::new(0x7000_0000_1000, Some(0x1_0000_8000), 4096, Access::READ);
const SEED: Seed = Seed::new([7; 16]);
const UNKNOWN: Result<Entry, Refusal> = Err(Refusal::Key);

#[test]
fn a_range_that_overflows_is_refused_in_either_addressing() {
    let by_address = Entry::new(PAGE.address, None, 4096, Access::READ | Access::VIRTUAL);
    for (entry, base) in [(PAGE, 0), (by_address, PAGE.address)] {
        let check = |address, len| entry.check(address, len, Access::READ);
        for (offset, len) in [(u64::MAX - 7, 8), (4095, 2), (1, u64::MAX), (1 << 32, 1), (4097, 0)]
        {
            assert_eq!(check(base.wrapping_add(offset), len), Err(Refusal::Range));
            assert_eq!(check(offset, len), Err(Refusal::Range));
        }
        for (offset, len) in [(4095, 1), (0, 4096), (4096, 0)] {
            assert_eq!(check(base + offset, len), Ok(offset));
        }
    }
    assert_eq!(by_address.check(0, 1, Access::READ), Err(Refusal::Range));
    assert_eq!(PAGE.check(PAGE.address, 1, Access::READ), Err(Refusal::Range));
}

#[test]
fn an_access_needs_all_of_its_rights() {
    for rights in [Access::WRITE, Access::ATOMIC, Access::READ | Access::WRITE] {
        assert_eq!(PAGE.check(0, 1, rights), Err(Refusal::Rights));
        assert_eq!(Entry::new(0, None, 1, rights).check(0, 1, rights), Ok(0));
    }
}

#[test]
fn an_entry_that_overflows_is_refused_and_uses_up_no_key() {
    let first = Bat::new(&mut [Slot::new()], (), 1).unwrap().with_seed(SEED).insert(PAGE);
    let mut slots = [Slot::new()];
    let mut bat = Bat::new(&mut slots, (), 1).unwrap().with_seed(SEED);
    for (address, device) in [(u64::MAX - 7, None), (0, Some(u64::MAX - 7))] {
        let entry = Entry::new(address, device, 8, Access::READ);
        assert_eq!(
            [bat.insert(entry), bat.insert_at(Key::fixed(0), entry)],
            [Err(Error::OutOfRange); 2]
        );
        assert_eq!(entry.check(0, 1, Access::READ), Err(Refusal::Range));
    }
    assert_eq!(bat.insert(PAGE), first);
}

#[test]
fn a_stale_key_is_refused_even_after_a_restart() {
    let ram = Ram::new(ENTRY_SIZE);
    let mut slots = [Slot::new()];
    let mut stale = Vec::new();
    for incarnation in 0..3 {
        let mut bat = Bat::new(&mut slots, Table::new(ram.window()), incarnation).unwrap();
        assert_eq!(bat.mirror().read(0), Ok(None));
        for is_removed in [true, false] {
            let key = bat.insert(PAGE).unwrap();
            for &old in &stale {
                assert_eq!([bat.get(old), bat.mirror().get(old)], [UNKNOWN; 2]);
                assert_eq!([bat.revoke(old), bat.remove(old)], [Err(Refusal::Key.into()); 2]);
            }
            assert_eq!([bat.get(key), bat.mirror().get(key)], [Ok(PAGE); 2]);
            if is_removed {
                bat.remove(key).unwrap();
            }
            stale.push(key);
        }
    }
}

/// Checks that each bit beyond the slot and the unmapped bit changes in about half of the steps
/// from one key to the next. A right generator fails this less than once in 10¹² runs.
fn assert_unpredictable(mut next_key: impl FnMut() -> Key) {
    let keys = Vec::from_iter((0..1025).map(|_| next_key().to_bits()));
    for bit in (16..64).filter(|&bit| bit != 39) {
        let changes = keys.windows(2).filter(|pair| (pair[0] ^ pair[1]) >> bit & 1 == 1).count();
        assert!((376..=648).contains(&changes), "bit {bit} changed {changes} times in 1,024");
    }
}

#[test]
fn one_key_of_a_table_says_nothing_about_the_next() {
    let mut slots = vec![Slot::new(); 1025];
    let mut bat = Bat::new(&mut slots, (), 1).unwrap();
    assert_unpredictable(|| bat.insert(PAGE).and_then(|key| bat.remove(key).and(Ok(key))).unwrap());
    assert_unpredictable(|| bat.insert(PAGE).unwrap());
}

#[test]
fn a_host_makes_new_keys_after_a_restart_with_the_same_incarnation() {
    assert_unpredictable(|| Bat::new(&mut [Slot::new()], (), 1).unwrap().insert(PAGE).unwrap());
}

#[test]
fn keys_depend_on_a_supplied_seed_and_on_the_incarnation() {
    let first_key = |seed: u128, incarnation| {
        let mut slots = [Slot::new()];
        let bat = Bat::new(&mut slots, (), incarnation).unwrap();
        bat.with_seed(Seed::new(seed.to_le_bytes())).insert(PAGE).unwrap()
    };
    let mut numbers = 0..;
    assert_unpredictable(|| first_key(numbers.next().unwrap(), 1));
    assert_unpredictable(|| first_key(1, numbers.next().unwrap() as u32));
    assert_eq!(format!("{SEED:?}"), "Seed(..)");
}

#[test]
fn a_restart_with_fewer_slots_leaves_no_old_entry_in_the_mirror() {
    let ram = Ram::new(4 * ENTRY_SIZE);
    let mut slots = [Slot::new(); 4];
    let table = Table::new(ram.window());
    let old = Bat::new(&mut slots, table, 1).unwrap().insert(PAGE).unwrap();
    Bat::new(&mut slots[..2], table, 2).unwrap();
    assert_eq!(table.get(old), UNKNOWN);
}

#[test]
fn a_fixed_key_needs_a_free_slot_within_the_table() {
    let mut slots = [Slot::new(); 2];
    let mut bat = Bat::new(&mut slots, (), 0).unwrap();
    assert_eq!(
        [2, u16::MAX].map(|index| bat.insert_at(Key::fixed(index), PAGE)),
        [Err(Error::OutOfRange); 2]
    );
    assert_eq!(
        (bat.insert_at(Key::fixed(0), PAGE), bat.insert(PAGE).unwrap().index()),
        (Ok(Key::fixed(0)), 1)
    );
    assert_eq!([0, 1].map(|index| bat.insert_at(Key::fixed(index), PAGE)), [Err(Error::InUse); 2]);
    assert_eq!([0, 1, 2].map(|index| bat.get(Key::fixed(index))), [Ok(PAGE), UNKNOWN, UNKNOWN]);
}

#[test]
fn the_slot_of_a_removed_fixed_key_is_the_last_to_be_taken() {
    let mut slots = [Slot::new(); 3];
    let mut bat = Bat::new(&mut slots, (), 0).unwrap();
    bat.insert_at(Key::fixed(0), PAGE).and_then(|key| bat.remove(key)).unwrap();
    assert_eq!([(); 3].map(|()| bat.insert(PAGE).unwrap().index()), [2, 1, 0]);
}

#[test]
fn a_revoked_entry_is_refused_but_keeps_its_slot() {
    let ram = Ram::new(ENTRY_SIZE);
    let mut slots = [Slot::new()];
    let mut bat = Bat::new(&mut slots, Table::new(ram.window()), 1).unwrap();
    let key = bat.insert(PAGE).unwrap();
    assert_eq!([bat.revoke(key), bat.revoke(key)], [Ok(PAGE); 2]);
    assert_eq!([bat.get(key), bat.mirror().get(key)], [UNKNOWN; 2]);
    assert_eq!(bat.insert(PAGE), Err(Error::Exhausted));
    assert_eq!(bat.insert_at(Key::fixed(0), PAGE), Err(Error::InUse));
    assert_eq!([bat.remove(key), bat.remove(key)], [Ok(PAGE), Err(Refusal::Key.into())]);
    assert_eq!(bat.insert_at(Key::fixed(0), PAGE), Ok(Key::fixed(0)));
}

#[test]
fn the_largest_table_fills_with_distinct_keys() {
    let mut slots = vec![Slot::new(); 65_537];
    assert_eq!(Bat::new(&mut slots, (), 1).err(), Some(ConfigError::Count));
    let mut bat = Bat::new(&mut slots[1..], (), 1).unwrap();
    let keys = Vec::from_iter(std::iter::from_fn(|| bat.insert(PAGE).ok()));
    assert!(keys.iter().map(|key| key.index()).eq((0..65_536).rev()));
    assert_eq!(bat.insert(PAGE), Err(Error::Exhausted));
    assert!(keys.iter().all(|&key| bat.remove(key) == Ok(PAGE)));
    assert_eq!(bat.insert_at(Key::fixed(u16::MAX), PAGE), Ok(Key::fixed(u16::MAX)));
}

#[test]
fn a_mirror_holds_only_whole_entries() {
    let ram = Ram::new(2 * ENTRY_SIZE - 4);
    let mut table = Table::new(ram.window());
    let refused = Bat::new(&mut [Slot::new(); 2], table, 1).err();
    assert_eq!(refused, Some(ConfigError::TooFewKeys { needed: 2 }));
    for index in [1, usize::MAX] {
        assert_eq!(table.write(index, None), Err(OutOfRange));
        assert_eq!(table.read(index), Err(Error::OutOfRange));
    }
}

#[test]
fn a_writer_that_dies_leaves_no_half_entry_and_its_successor_recovers() {
    let slot = Some((Key::fixed(0), PAGE));
    for power in 0..=11 {
        let ram = Ram::new(ENTRY_SIZE);
        let probe = Probe::new(&ram);
        let table = Table::new(ram.window());
        probe.power.set(power);
        Table::new(&probe).write(0, slot).unwrap();
        let expected = match power {
            0 => Ok(None),
            11 => Ok(slot),
            _ => Err(Error::WouldBlock),
        };
        assert_eq!(table.read(0), expected);
        Bat::new(&mut [Slot::new()], table, 2).unwrap();
        assert_eq!(table.read(0), Ok(None));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_slot_is_lost_or_shared_and_every_update_reaches_the_mirror(
        steps in prop::collection::vec((0..4, 0..6_u16, any::<bool>()), 0..60),
    ) {
        let ram = Ram::new(6 * ENTRY_SIZE);
        let mut slots = [Slot::new(); 6];
        let mut bat = Bat::new(&mut slots, Table::new(ram.window()), 1).unwrap();
        // The key of each slot that is taken, and its entry until that is revoked.
        let mut model = BTreeMap::<usize, (Key, Option<Entry>)>::new();
        let mut generated = HashSet::new();
        for (len, (step, index, is_mapped)) in (0..).zip(steps) {
            let entry = Entry::new(len << 30, is_mapped.then_some(len << 31), len, Access::WRITE);
            match (step, model.get(&index.into()).copied()) {
                (0, _) if model.len() == 6 => assert_eq!(bat.insert(entry), Err(Error::Exhausted)),
                (0, _) => {
                    let key = bat.insert(entry).unwrap();
                    assert!(generated.insert(key) && key.is_mapped() == is_mapped);
                    assert_eq!(model.insert(key.index(), (key, Some(entry))), None);
                }
                (1, Some((key, _))) => {
                    bat.revoke(key).unwrap();
                    model.insert(key.index(), (key, None));
                }
                (_, Some((key, _))) => {
                    bat.remove(key).unwrap();
                    model.remove(&key.index());
                }
                (_, None) => {
                    model.insert(index.into(), (bat.insert_at(Key::fixed(index), entry).unwrap(), Some(entry)));
                }
            }
            for index in 0..6 {
                let open = model.get(&index).and_then(|&(key, entry)| Some((key, entry?)));
                assert_eq!(bat.mirror().read(index), Ok(open));
            }
            assert!(model.values().all(|&(key, entry)| bat.get(key).ok() == entry));
        }
        assert_eq!(std::iter::from_fn(|| bat.insert(PAGE).ok()).count(), 6 - model.len());
    }
}

#[test]
fn a_revoked_slot_answers_only_to_its_own_key_and_a_drop_clears_the_rest() {
    let ram = Ram::new(2 * ENTRY_SIZE);
    let mut slots = [Slot::new(); 2];
    let table = Table::new(ram.window());
    let mut bat = Bat::new(&mut slots, table, 1).unwrap();
    let [open, revoked] = [(); 2].map(|()| bat.insert(PAGE).unwrap());
    bat.revoke(revoked).unwrap();
    assert_eq!(bat.remove(Key::fixed(0)), Err(Refusal::Key.into()));
    drop(bat);
    assert_eq!(table.get(open), UNKNOWN);
}

#[test]
fn each_write_of_an_entry_adds_two_to_its_own_sequence_number() {
    let ram = Ram::new(2 * ENTRY_SIZE);
    let mut table = Table::new(ram.window());
    [0, 1, 1, 1].into_iter().for_each(|index| table.write(index, None).unwrap());
    assert_eq!([ram.bytes()[0], ram.bytes()[ENTRY_SIZE]], [2, 6]);
}

#[test]
fn an_atomic_changes_one_aligned_word_of_its_size() {
    const HIGH: u64 = 1 << 40;
    for (atomic, size, result, after) in [
        (Atomic::add(HIGH), 8, 0, HIGH + 5),
        (Atomic::fetch_add(u64::MAX), 8, 5, 4),
        (Atomic::compare_swap(5, HIGH), 8, 5, HIGH),
        (Atomic::compare_swap(6, HIGH), 8, 5, 5),
        (Atomic::swap(7_u32), 4, 5, 7),
    ] {
        let word = AtomicU64::new(5);
        let low = if cfg!(target_endian = "big") { 8 - size } else { 0 };
        // SAFETY: the word is valid from there, and a misaligned place is not touched.
        #[allow(unsafe_code)]
        let [wrong, right] =
            [1, low].map(|at| unsafe { atomic.apply(NonNull::from(&word).cast().add(at)) });
        assert_eq!((wrong, right), (Err(Refusal::Align), Ok(result)));
        assert_eq!((atomic.size(), word.into_inner()), (size, after));
    }
    assert_eq!(
        [2, 4].map(|size| Atomic::new(Update::Swap, 7, size)),
        [None, Some(Atomic::swap(7_u32))]
    );
}
