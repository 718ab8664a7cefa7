//! The [`DmaEngine`] of a NIC link: one-sided accesses, and the rendezvous of long messages.
//!
//! A buffer that a frame advertises has an entry in the device's BAT until that frame is confirmed,
//! or its epoch ends. A lane fetches from one such buffer at a time.

use core::ptr::NonNull;

use super::Nic;
use crate::bat::{Access, Entry, Key, Remote, Version};
use crate::link::nic::config::{LANE_SIZE, STAGING_SIZE};
use crate::link::nic::driver::{Local, Purpose};
use crate::link::nic::format::{MAX_PAYLOAD, ONE, Work, ZERO};
use crate::link::nic::lane::{Fetch, FetchRange, Lane, WINDOW};
use crate::link::nic::platform::Platform;
use crate::link::{DmaEngine, Frame, Label, Lanes, Link, Transfer};
use crate::{Error, Refusal};

impl<P: Platform, M, S: Lanes<Lane>> Nic<P, M, S> {
    fn local(&self, memory: NonNull<[u8]>) -> Result<Local, Error> {
        let address = self.platform().translate(memory).ok_or(Error::Unmapped)?;
        Ok(Local { address, len: memory.len() })
    }

    /// Posts the lane's one get from an advertised buffer.
    fn begin_fetch(
        &mut self,
        lane: usize,
        from: Remote,
        local: Local,
        is_staged: bool,
    ) -> Result<(), Error> {
        let room = self.make_room();
        let peer = self.addresses.peer(lane)?;
        peer.status()?;
        if let Fetch::Pending(_) = peer.fetch() {
            return Err(Error::WouldBlock);
        }
        peer.set_fetch(Fetch::Blocked);
        room.and_then(|()| self.post_for(lane, Purpose::Fetch, Work::Get(from), local))?;
        let range = FetchRange { start: from.address, len: local.len, is_staged };
        self.addresses.peer(lane).map(|peer| peer.set_fetch(Fetch::Pending(range)))
    }
}

impl<P: Platform, M, S: Lanes<Lane>> DmaEngine for Nic<P, M, S> {
    fn max_regions(&mut self) -> usize {
        self.config.regions.into()
    }

    fn translate(&mut self, memory: NonNull<[u8]>) -> Option<u64> {
        self.platform().translate(memory)
    }

    fn publish_region(&mut self, index: usize, slot: Option<(Key, Entry, NonNull<[u8]>)>) {
        // Each device of a pair has addresses of its own.
        let slot = slot.map(|(key, entry, memory)| {
            (key, Entry { device: self.platform().translate(memory), ..entry })
        });
        // The domain has checked that the table has room for its slots.
        let _ = self.driver.write_entry(index, slot);
    }

    fn write_count(&mut self, index: usize) -> u32 {
        self.driver.writes_to(index)
    }

    fn take_writes(&mut self) -> bool {
        let writes = self.driver.total_writes();
        core::mem::replace(&mut self.writes_seen, writes) != writes
    }

    fn wake_on_writes(&mut self, wakes: bool) {
        self.wakes_on_writes = wakes;
    }

    fn serves(&mut self, _: usize) -> bool {
        true
    }

    fn post(&mut self, lane: usize, remote: Remote, transfer: Transfer<'_>) -> Result<(), Error> {
        let room = self.make_room();
        self.addresses.peer(lane)?.check_open().and(room)?;
        let (work, local) = match transfer {
            Transfer::Copy(mut bytes) if bytes.len() <= MAX_PAYLOAD => {
                (Work::Put(remote), self.driver.copy(&mut bytes)?)
            }
            Transfer::Copy(_) => return Err(Error::Unmapped),
            Transfer::Put(memory) => (Work::Put(remote), self.local(memory)?),
            Transfer::Get(memory) => (Work::Get(remote), self.local(memory)?),
            Transfer::Atomic(atomic) => {
                let address = match atomic.operand {
                    0 => ZERO,
                    1 => ONE,
                    operand => self.driver.copy(&mut &operand.to_le_bytes())?.address,
                };
                (Work::Atomic(remote, atomic.update), Local { address, len: atomic.size() })
            }
        };
        self.post_for(lane, Purpose::Access, work, local)
    }

    #[inline]
    fn take_result(&mut self, lane: usize) -> Option<Result<u64, Refusal>> {
        self.addresses.peer(lane).ok()?.pop_result()
    }

    fn advertise(
        &mut self,
        lane: usize,
        label: Label,
        head: &[u8],
        memory: NonNull<[u8]>,
    ) -> Result<(), Error> {
        let Local { address, len } = self.local(memory)?;
        self.has_room(lane, head.len() + size_of::<Key>())?;
        let peer = self.addresses.peer(lane)?;
        let incarnation = peer.id();
        let number = peer.add_advert();
        let index = self.advert_index(lane, number as usize % WINDOW);
        let generation = (number / WINDOW as u64) as u32 % Key::GENERATIONS + 1;
        let key = self.keys.generate(index as u16, true, Version { generation, incarnation })?;
        let entry = Entry::new(0, Some(address), len as u64, Access::READ);
        self.driver.write_entry(index, Some((key, entry)))?;
        self.send(lane, label, &mut (head, &key.to_bits().to_le_bytes()[..]))
            .inspect_err(|_| self.revoke_finished_adverts(lane))
    }

    fn withdraw_adverts(&mut self, lane: usize) {
        let slots = self.addresses.peer(lane).map_or(0, Lane::take_all_adverts);
        self.revoke_adverts(lane, slots);
    }

    fn fetch(&mut self, lane: usize, from: Remote, into: NonNull<[u8]>) -> Result<(), Error> {
        self.begin_fetch(lane, from, self.local(into)?, false)
    }

    fn has_fetched(&mut self, lane: usize) -> bool {
        let fetch = self.addresses.peers().get(lane).map(Lane::fetch);
        matches!(fetch, Some(Fetch::Done(FetchRange { is_staged: false, .. })))
    }

    fn stage(&mut self, lane: usize, from: Remote, len: usize) -> Result<Frame, Error> {
        let staging = (lane + 1) * LANE_SIZE - STAGING_SIZE;
        if let Fetch::Done(done @ FetchRange { is_staged: true, .. }) =
            self.addresses.peer(lane)?.fetch()
            && let Some(offset) = from.address.checked_sub(done.start)
            && offset.saturating_add(len.min(MAX_PAYLOAD) as u64) <= done.len as u64
        {
            let label = Label { kind: 0, tag: 0 };
            return Ok(Frame::new(label, len.min(MAX_PAYLOAD), staging + offset as usize));
        }
        let address = self.lane_memory.address().wrapping_add(staging as u64);
        let local = Local { address, len: len.min(STAGING_SIZE) };
        self.begin_fetch(lane, from, local, true).and(Err(Error::WouldBlock))
    }

    #[inline]
    fn set_batching(&mut self, is_batching: bool) {
        self.driver.set_batching(is_batching);
    }

    fn begin_fence(&mut self) {
        self.driver.begin_fence();
    }

    fn has_passed_fence(&mut self) -> bool {
        self.reap();
        self.driver.has_passed_fence()
    }

    fn shut_down(&mut self) -> bool {
        if self.platform().is_forked_copy() {
            return false;
        }
        if !core::mem::replace(&mut self.is_shut_down, true) {
            self.set_batching(false);
            self.close_all();
        }
        let mut pauses = 0;
        while !self.driver.stop() {
            pauses += 1;
            if !self.platform().pause(pauses) {
                return false;
            }
        }
        true
    }
}
