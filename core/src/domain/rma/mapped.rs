//! Puts and gets on a peer's memory that this side has mapped too.
//!
//! Such an access is one copy in this side's poll. The peer takes no part in it.

use core::fmt;
use core::task::Poll;

use crate::Refusal;
use crate::bat::{Access, Entry, Key, Remote};
use crate::domain::format;
use crate::domain::op::Op;
use crate::port::{Buffer, Window};

/// The most that one poll copies for one access, so that the poll stays short.
const MAX_COPY: usize = 1 << 20;

/// Memory that both sides map, under a key that they have agreed on; see
/// [`Domain::map`](crate::domain::Domain::map).
#[derive(Clone, Copy)]
pub struct Mapped<'a> {
    key: Key,
    window: &'a (dyn Window + Sync),
    access: Access,
}

impl<'a> Mapped<'a> {
    /// Names this side's `window` on the memory, whose offsets are the addresses for `key`. Of
    /// `access`, only `READ` and `WRITE` count.
    pub fn new(key: Key, window: &'a (impl Window + Sync), access: Access) -> Self {
        Self { key, window, access }
    }

    /// Returns the mapping that `op` is a put to or a get from, if any.
    pub(super) fn find<B>(mappings: &'a [Self], op: &Op<B>) -> Option<&'a Self> {
        let (Op::Put { to: remote, .. } | Op::Get { from: remote, .. }) = op else { return None };
        mappings.iter().find(|mapped| mapped.key == remote.key)
    }

    /// Copies the next bytes of a put or get, and is ready after the last.
    pub(super) fn copy<B: Buffer>(
        &self,
        op: &mut Op<B>,
        scb_payload: &[u8],
    ) -> Poll<Result<(), Refusal>> {
        let is_done = match op {
            Op::Put { to, data, .. } => {
                let start = self.check(*to, data.len(), Access::WRITE)? + data.sent() as usize;
                let bytes = format::prefix(data.rest(scb_payload), MAX_COPY);
                self.window.write(start, bytes).or(Err(Refusal::Range))?;
                data.advance(bytes.len());
                data.is_done()
            }
            Op::Get { from, data, .. } => {
                let start = self.check(*from, data.len(), Access::READ)? + data.filled() as usize;
                let room = data.rest().and_then(|rest| rest.chunks_mut(MAX_COPY).next());
                let room = room.unwrap_or_default();
                let len = room.len();
                self.window.read(start, room).or(Err(Refusal::Range))?;
                data.advance(len);
                data.is_done()
            }
            _ => true,
        };
        // The next frame is published through another window.
        self.window.fence();
        if is_done { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// Checks an access of `len` bytes, and returns its offset in the window.
    fn check(&self, remote: Remote, len: u32, rights: Access) -> Result<usize, Refusal> {
        let entry = Entry::new(0, None, self.window.size() as u64, self.access);
        Ok(entry.check(remote.address, len.into(), rights)? as usize)
    }
}

impl fmt::Debug for Mapped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mapped")
            .field("key", &self.key)
            .field("size", &self.window.size())
            .field("access", &self.access)
            .finish()
    }
}
