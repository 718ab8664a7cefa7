//! Reads and writes, which are Lapwing's gets and puts.

use lapwing::bat::Key;

use super::send::{Operation, Stage, later};
use super::traffic::Turn;
use super::{Entry, Memory, Name, Request};
use crate::abi::*;
use crate::error::Result;

/// A place in a peer's region.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) peer: u64,
    pub(crate) key: u64,
    pub(crate) offset: u64,
}

impl Turn<'_> {
    pub(super) fn write(
        &mut self,
        to: Target,
        memory: &Memory,
        data: Option<u64>,
        request: Request,
    ) -> Result {
        let route = self.admit(to.peer, memory.len())?.route;
        let bytes = if request.has(FI_INJECT) { memory.gather(&[])? } else { memory.lend()? };
        let remote = Key::from_bits(to.key).at(to.offset);
        later(self.core.put_buffer(route.lane, remote, bytes, self.next_id()))?;
        self.traffic.count(route.lane, memory.len());
        let (entry, stage) = (
            request.entry(FI_RMA | FI_WRITE),
            data.map_or(Stage::Last, |data| Stage::Announce(route, data)),
        );
        self.traffic.operations.insert(Operation { entry, stage });
        Ok(())
    }

    pub(super) fn read(&mut self, from: Target, memory: Memory, request: Request) -> Result {
        let lane = self.admit(from.peer, memory.len())?.route.lane;
        let remote = Key::from_bits(from.key).at(from.offset);
        later(self.core.get(lane, remote, memory.lend()?, self.next_id()))?;
        self.traffic.count(lane, memory.len());
        let stage = if memory.as_slice().is_some() { Stage::Last } else { Stage::Scatter(memory) };
        self.traffic.operations.insert(Operation { entry: request.entry(FI_RMA | FI_READ), stage });
        Ok(())
    }

    /// Queues the entry for a peer's write with data, or holds that peer back until there is room.
    pub(super) fn tell_of_write(&mut self, writer: Name, data: u64, len: usize) {
        let mut reporter = self.reporter();
        if reporter.has_room_for_remote_entry() {
            let flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA | FI_COMPLETION;
            reporter.tell(Entry {
                flags,
                len,
                data,
                source: reporter.source(writer),
                ..Entry::NONE
            });
        } else {
            self.core.defer();
            self.traffic.is_stalled = true;
        }
    }
}
