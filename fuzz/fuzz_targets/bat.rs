//! A BAT and its mirror behave as an array does, and check ranges as 128-bit arithmetic would.
#![no_main]

use arbitrary::Arbitrary;
use lapwing::bat::{Access, Bat, ENTRY_SIZE, Entry, Key, Slot, Table};
use lapwing::{Error, Refusal};
use lapwing_fuzz::Ram;

const SLOTS: usize = 6;

/// Most of these are near a place where arithmetic overflows.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Number {
    Any(u64),
    NearZero(i8),
    NearPower(u8, i8),
}

impl Number {
    fn get(self) -> u64 {
        match self {
            Self::Any(number) => number,
            Self::NearZero(step) => step as u64,
            Self::NearPower(power, step) => (1_u64 << (power % 64)).wrapping_add(step as u64),
        }
    }
}

/// A key that was given out in this incarnation or an earlier one, perhaps damaged, or any other.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Name {
    Issued { age: u8, flip: Option<u8> },
    Any(u64),
}

#[derive(Arbitrary, Debug)]
enum Step {
    Insert { at: Option<u8>, address: Number, device: Option<Number>, len: Number, access: u8 },
    Revoke(Name),
    Remove(Name),
    Check { name: Name, from_base: bool, address: Number, len: Number, rights: u8 },
}

#[derive(Clone, Copy)]
struct Taken {
    key: Key,
    entry: Entry,
    is_open: bool,
}

#[derive(Default)]
struct Model {
    slots: Vec<Option<Taken>>,
    issued: Vec<Key>,
}

impl Model {
    fn key(&self, name: Name) -> Key {
        Key::from_bits(match name {
            Name::Issued { age, flip } => {
                let key = self.issued.iter().rev().nth(age.into()).map_or(0, |key| key.to_bits());
                key ^ flip.map_or(0, |bit| 1 << (bit % 64))
            }
            Name::Any(bits) => bits,
        })
    }

    fn find(&mut self, key: Key) -> Result<&mut Taken, Refusal> {
        self.slots.iter_mut().flatten().find(|taken| taken.key == key).ok_or(Refusal::Key)
    }

    fn insert(&mut self, at: Option<u16>, entry: Entry, result: Result<Key, Error>) {
        let overflows = |base| u128::from(base) + u128::from(entry.len) > u64::MAX.into();
        let refusal = match at.map(|index| self.slots.get(usize::from(index))) {
            None if self.slots.iter().all(Option::is_some) => Some(Error::Exhausted),
            _ if overflows(entry.address) || entry.device.is_some_and(overflows) => {
                Some(Error::OutOfRange)
            }
            Some(None) => Some(Error::OutOfRange),
            Some(Some(Some(_))) => Some(Error::InUse),
            _ => None,
        };
        assert_eq!(result.err(), refusal);
        let Ok(key) = result else { return };
        if let Some(index) = at {
            assert_eq!(key, Key::fixed(index));
        } else {
            assert!(!self.issued.contains(&key), "a key came back");
            assert_ne!(key, Key::fixed(key.index() as u16));
            assert_eq!(key.is_mapped(), entry.device.is_some());
        }
        assert!(self.slots[key.index()].replace(Taken { key, entry, is_open: true }).is_none());
        self.issued.push(key);
    }
}

fn check(entry: Entry, from_base: bool, address: u64, len: u64, rights: Access) {
    let base = if entry.access.contains(Access::VIRTUAL) { entry.address } else { 0 };
    let address = address.wrapping_add(if from_base { base } else { 0 });
    let end = |start, len| u128::from(start) + u128::from(len);
    let expected = if !rights.difference(entry.access).is_empty() {
        Err(Refusal::Rights)
    } else if address < base || end(address, len) > end(base, entry.len) {
        Err(Refusal::Range)
    } else {
        Ok(address - base)
    };
    assert_eq!(entry.check(address, len, rights), expected);
}

libfuzzer_sys::fuzz_target!(|input: (u32, u32, Vec<(u8, Vec<Step>)>)| {
    let (fill, first, boots) = input;
    let ram = Ram::new(SLOTS * ENTRY_SIZE, fill);
    let table = Table::new(ram.window());
    let mut slots = [Slot::new(); SLOTS];
    let mut model = Model::default();
    let access = |bits: u8| Access::from_bits_truncate(bits.into());

    for (boot, (count, steps)) in (0..).zip(boots) {
        let count = usize::from(count) % (SLOTS + 1);
        let mut bat = Bat::new(&mut slots[..count], table, first.wrapping_add(boot)).unwrap();
        model.slots = vec![None; count];
        for step in steps {
            match step {
                Step::Insert { at, address, device, len, access: bits } => {
                    let entry =
                        Entry::new(address.get(), device.map(Number::get), len.get(), access(bits));
                    let at = at.map(|index| u16::from(index % 8));
                    let result = match at {
                        Some(index) => bat.insert_at(Key::fixed(index), entry),
                        None => bat.insert(entry),
                    };
                    model.insert(at, entry, result);
                }
                Step::Revoke(name) => {
                    let key = model.key(name);
                    let expected = model.find(key).map(|taken| {
                        taken.is_open = false;
                        taken.entry
                    });
                    assert_eq!(bat.revoke(key), expected.map_err(Error::from));
                }
                Step::Remove(name) => {
                    let key = model.key(name);
                    let expected = model.find(key).map(|taken| taken.entry);
                    assert_eq!(bat.remove(key), expected.map_err(Error::from));
                    if expected.is_ok() {
                        model.slots[key.index()] = None;
                    }
                }
                Step::Check { name, from_base, address, len, rights } => {
                    let key = model.key(name);
                    let open = model.find(key).ok().filter(|taken| taken.is_open);
                    let expected = open.map(|taken| taken.entry).ok_or(Refusal::Key);
                    assert_eq!([bat.get(key), table.get(key)], [expected; 2]);
                    if let Ok(entry) = expected {
                        check(entry, from_base, address.get(), len.get(), access(rights));
                    }
                }
            }
            for index in 0..SLOTS {
                let open = model.slots.get(index).and_then(|slot| slot.filter(|it| it.is_open));
                assert_eq!(table.read(index), Ok(open.map(|taken| (taken.key, taken.entry))));
            }
        }
    }
});
