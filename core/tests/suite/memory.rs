//! A domain in lent memory.

use std::mem::MaybeUninit;
use std::time::Duration;

use lapwing::bat::Access;
use lapwing::channel::{self, Channel, Layout, Side};
use lapwing::domain::{Config, Domain, memory_size};
use lapwing::link::Shm;
use lapwing::port::{NoDoorbell, Region, Words};
use lapwing::{ConfigError, Error, scb};
use proptest::prelude::*;

type Bytes = &'static mut [u8];

fn build<'a>(
    memory: &'a mut [MaybeUninit<u8>],
    (ram, side): (&'a Region<4096>, Side),
    config: Config,
    regions: usize,
) -> Result<Domain<'a, Shm<Words<'a>>>, ConfigError> {
    let side = channel::Config::new(side, Layout::fit(4096));
    let channel = Channel::new(ram.window(), NoDoorbell, side)?;
    Domain::new_in(memory, Shm::new([channel]), config, regions)
}

fn garbage(len: usize) -> Vec<MaybeUninit<u8>> {
    vec![MaybeUninit::new(0xA5); len]
}

proptest! {
    #[test]
    fn the_stated_size_is_needed_and_enough_at_any_address(
        skip in 0..64_usize,
        scbs in 3..40_usize,
        immediate in 0..200_usize,
        buffers in 0..4_usize,
        regions in 0..5_usize,
    ) {
        let pool = scb::Config::new(scbs).with_immediate(immediate).with_buffers(buffers, 300);
        let (config, ram) = (Config::new(pool), Region::new());
        let needed = memory_size::<Bytes>(&config, 1, regions);
        let mut memory = garbage(skip + needed);
        let short = build(&mut memory[skip + 1..], (&ram, Side::A), config, regions).err();
        prop_assert_eq!(short, Some(ConfigError::TooSmall { needed }));

        let mut domain = build(&mut memory[skip..], (&ram, Side::A), config, regions).unwrap();
        let mut register = || domain.register(&mut [], Access::READ).err().map(Error::from);
        prop_assert!((0..regions).all(|_| register().is_none()));
        prop_assert_eq!(register(), Some(Error::Exhausted));
    }
}

#[test]
fn two_domains_in_lent_memory_exchange_a_message_of_several_frames() {
    let (config, ram) = (Config::DEFAULT, Region::new());
    let [mut first, mut second] = [memory_size::<Bytes>(&config, 1, 0); 2].map(garbage);
    let mut a = build(&mut first, (&ram, Side::A), config, 0).unwrap();
    let mut b = build(&mut second, (&ram, Side::B), config, 0).unwrap();
    let (to_b, to_a) = (a.create(0).unwrap(), b.create(0).unwrap());

    let message: Vec<u8> = (0..2000).map(|at| (at % 251) as u8).collect();
    a.send(to_b, 7, &message[..]).unwrap();
    let mut buffer = [0; 2000];
    let received = (0..100).find_map(|_| {
        a.poll(Duration::ZERO, Domain::hold);
        b.poll(Duration::ZERO, Domain::hold);
        b.recv(to_a, &mut buffer).ok()
    });
    assert_eq!((received, &buffer[..]), (Some((7, 2000)), &message[..]));
}

#[test]
fn impossible_sizes_are_refused() {
    let (ram, mut memory) = (Region::new(), garbage(64 << 10));
    let mut refusal = |pool, regions| {
        build(&mut memory, (&ram, Side::A), Config::new(pool), regions).unwrap_err()
    };
    let pool = scb::Config::new(3);
    assert_eq!(refusal(scb::Config::new(2), 0), ConfigError::TooFewScbs { needed: 3 });
    assert_eq!(refusal(pool.with_buffers(4, 64), 0), ConfigError::Count);
    assert_eq!(refusal(pool, usize::MAX), ConfigError::TooSmall { needed: usize::MAX });
}

#[test]
fn a_host_does_not_repeat_its_keys_on_memory_that_was_wiped() {
    let key = |boots: Option<u32>| {
        let (ram, storage): (_, lapwing::domain::Storage) =
            (crate::support::Ram::new(1024), lapwing::domain::Storage::new());
        let link = Shm::new([ram.boot(Side::A)]);
        let link = if let Some(boots) = boots { link.with_incarnation(boots) } else { link };
        let mut domain = storage.take(link, lapwing::domain::Config::DEFAULT).unwrap();
        domain.register(&mut [], Access::READ).unwrap()
    };
    assert_ne!(key(None), key(None));
    assert_ne!(key(Some(1)), key(Some(2)));
}
