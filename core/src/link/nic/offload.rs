//! What the NIC does by DMA: accesses, and the gets of a rendezvous.

use core::ptr::NonNull;

use super::config::{LANE_SIZE, STAGE};
use super::driver::{Local, Purpose};
use super::lane::{Fetch, Fetched, WINDOW};
use super::{Lane, MAX_PAYLOAD, Nic, ONE, Platform, Work, ZERO};
use crate::bat::{Access, Entry, Key, Mirror, Remote, Version};
use crate::link::Lanes;
use crate::link::{DmaEngine, Frame, Label, Link, Transfer};
use crate::port::Window;
use crate::{Error, Refusal};

impl<P: Platform, M, S: Lanes<Lane>> Nic<P, M, S> {
    fn local(&self, memory: NonNull<[u8]>) -> Result<Local, Error> {
        Ok((self.platform().translate(memory).ok_or(Error::Unmapped)?, memory.len()))
    }

    /// Posts the lane's one get for an offer.
    fn begin_fetch(
        &mut self,
        lane: usize,
        from: Remote,
        local: Local,
        is_staged: bool,
    ) -> Result<(), Error> {
        let room = self.make_room();
        let peer = self.addresses.peer(lane)?;
        peer.handshake.status()?;
        if let Fetch::Pending(_) = peer.epoch.fetch {
            return Err(Error::WouldBlock);
        }
        peer.epoch.fetch = Fetch::Starved;
        room.and_then(|()| self.post_for(lane, Purpose::Fetch, Work::Get(from), local))?;
        let fetched = Fetched { start: from.address, len: local.1, is_staged };
        self.addresses.peer(lane).map(|peer| peer.epoch.fetch = Fetch::Pending(fetched))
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
        let _ = self.driver.table.write(index, slot);
    }

    fn write_count(&mut self, index: usize) -> u32 {
        self.driver.writes.load_acquire(4 + 4 * index).unwrap_or(0)
    }

    fn take_writes(&mut self) -> bool {
        let writes = self.driver.writes.load_acquire(0).unwrap_or(0);
        core::mem::replace(&mut self.writes, writes) != writes
    }

    fn wake_on_writes(&mut self, wakes: bool) {
        self.watches_writes = wakes;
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
                let operand = match atomic.operand {
                    0 => ZERO,
                    1 => ONE,
                    operand => self.driver.copy(&mut &operand.to_le_bytes())?.0,
                };
                (Work::Atomic(remote, atomic.update), (operand, atomic.size()))
            }
        };
        self.post_for(lane, Purpose::Access, work, local)
    }

    #[inline]
    fn take_result(&mut self, lane: usize) -> Option<Result<u64, Refusal>> {
        self.addresses.peer(lane).ok()?.epoch.results.pop_front()
    }

    fn advertise(
        &mut self,
        lane: usize,
        label: Label,
        head: &[u8],
        memory: NonNull<[u8]>,
    ) -> Result<(), Error> {
        let (device, len) = self.local(memory)?;
        self.has_room(lane, head.len() + size_of::<Key>())?;
        let peer = self.addresses.peer(lane)?;
        let (number, id) = (peer.handshake.sent, peer.handshake.id());
        let slot = number as usize % WINDOW;
        peer.offers |= 1 << slot;
        let index = self.offer_index(lane, slot);
        let generation = (number / WINDOW as u64) as u32 % Key::GENERATIONS + 1;
        let key =
            self.keys.generate(index as u16, true, Version { generation, incarnation: id })?;
        let entry = Entry::new(0, Some(device), len as u64, Access::READ);
        self.driver.table.write(index, Some((key, entry)))?;
        self.send(lane, label, &mut (head, &key.to_bits().to_le_bytes()[..]))
            .inspect_err(|_| self.sweep(lane))
    }

    fn withdraw_adverts(&mut self, lane: usize) {
        self.keep_offers(lane, 0);
    }

    fn fetch(&mut self, lane: usize, from: Remote, into: NonNull<[u8]>) -> Result<(), Error> {
        self.begin_fetch(lane, from, self.local(into)?, false)
    }

    fn has_fetched(&mut self, lane: usize) -> bool {
        let fetch = self.addresses.peers().get(lane).map(|peer| peer.epoch.fetch);
        matches!(fetch, Some(Fetch::Done(Fetched { is_staged: false, .. })))
    }

    fn stage(&mut self, lane: usize, from: Remote, len: usize) -> Result<Frame, Error> {
        let stage = (lane + 1) * LANE_SIZE - STAGE;
        if let Fetch::Done(done @ Fetched { is_staged: true, .. }) =
            self.addresses.peer(lane)?.epoch.fetch
            && let Some(offset) = from.address.checked_sub(done.start)
            && offset.saturating_add(len.min(MAX_PAYLOAD) as u64) <= done.len as u64
        {
            let label = Label { kind: 0, tag: 0 };
            return Ok(Frame::new(label, len.min(MAX_PAYLOAD), stage + offset as usize));
        }
        let local = (self.lanes.address().wrapping_add(stage as u64), len.min(STAGE));
        self.begin_fetch(lane, from, local, true).and(Err(Error::WouldBlock))
    }

    #[inline]
    fn set_batching(&mut self, is_batching: bool) {
        self.driver.is_batching = is_batching;
        self.driver.ring();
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
        if !core::mem::replace(&mut self.is_shut, true) {
            self.set_batching(false);
            self.say_goodbye();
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
