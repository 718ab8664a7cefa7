//! A device that looks up a key finds a whole entry or none, and none once it has been revoked.

use std::mem::ManuallyDrop;

use lapwing::bat::{Access, Bat, ENTRY_SIZE, Entry, Key, Slot, Table};
use lapwing::port::Window;
use loom::thread;

use crate::model;
use crate::window::{Flaw, Model};

/// They differ in their first word and their last, and in few others, to keep the models small.
const OLD: Entry = Entry::new(0, None, 1 << 32, Access::READ);
const NEW: Entry = Entry::new(0, None, 2 << 32, Access::WRITE);
/// Both entries have this key, so it cannot give a mixture away.
const KEY: Key = Key::fixed(0);

/// A drop writes to the table, which loom does not allow while a failed model unwinds.
fn bat(slots: &mut [Slot], window: Model) -> ManuallyDrop<Bat<'_, Table<Model>>> {
    ManuallyDrop::new(Bat::new(slots, Table::new(window), 1).unwrap())
}

fn replace([driver_flaw, device_flaw]: [Flaw; 2]) {
    model(1, move || {
        let memory = Model::new(ENTRY_SIZE, 0);
        let mut slots = [Slot::new()];
        let mut bat = bat(&mut slots, memory.with(driver_flaw));
        bat.insert_at(Key::fixed(0), OLD).unwrap();

        let table = Table::new(memory.with(device_flaw));
        let device = thread::spawn(move || {
            let found = table.get(KEY).ok();
            assert!([None, Some(OLD), Some(NEW)].contains(&found), "half an entry");
        });
        bat.remove(KEY).unwrap();
        bat.insert_at(Key::fixed(0), NEW).unwrap();
        device.join().unwrap();
        assert_eq!(bat.mirror().get(KEY), Ok(NEW));
    });
}

/// The device says that it is busy before it looks, and the driver asks after it has revoked.
fn revoke(flaw: Flaw) {
    model(3, move || {
        let memory = Model::new(ENTRY_SIZE, 0);
        let busy = Model::new(4, 0);
        let mut slots = [Slot::new()];
        let mut bat = bat(&mut slots, memory.with(flaw));
        let key = bat.insert(OLD).unwrap();

        let status = busy.clone();
        let device = thread::spawn(move || {
            status.store_release(0, 1).unwrap();
            status.fence();
            Table::new(memory).get(key).is_ok()
        });
        bat.revoke(key).unwrap();
        let must_wait = busy.load_acquire(0) == Ok(1);
        let is_in_use = device.join().unwrap();
        assert!(must_wait || !is_in_use, "an access that the driver missed");
    });
}

#[test]
fn a_lookup_during_an_update() {
    replace([Flaw::None; 2]);
}

#[test]
fn a_lookup_during_a_revocation() {
    revoke(Flaw::None);
}

#[test]
#[should_panic = "half an entry"]
fn updating_needs_release() {
    replace([Flaw::NoRelease, Flaw::None]);
}

#[test]
#[should_panic = "half an entry"]
fn looking_up_needs_acquire() {
    replace([Flaw::None, Flaw::NoAcquire]);
}

#[test]
#[should_panic = "an access that the driver missed"]
fn revoking_needs_a_fence() {
    revoke(Flaw::NoFence);
}
