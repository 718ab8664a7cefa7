//! Puts and gets on a peer's memory that this side has mapped too.

use core::fmt;

use super::books::Books;
use super::dispatch::Step;
use super::job::Job;
use super::peer::Peer;
use super::{Domain, Endpoint, Task};
use crate::bat::{Access, Entry, Key};
use crate::link::Link;
use crate::port::{Buffer, Window};
use crate::scb::Scb;
use crate::{Error, Refusal};

/// The most that a poll copies for one access, so that it stays short.
const STEP: usize = 1 << 20;

/// Memory that both sides map, under a key that they have agreed on; see [`Domain::map`].
#[derive(Clone, Copy)]
pub struct Mapped<'a> {
    key: Key,
    window: &'a (dyn Window + Sync),
    access: Access,
}

impl<'a> Mapped<'a> {
    /// This side's `window` on the memory, whose offsets are the addresses for `key`. Of `access`,
    /// only `READ` and `WRITE` count.
    pub fn new(key: Key, window: &'a (impl Window + Sync), access: Access) -> Self {
        Self { key, window, access }
    }

    /// The mapping that `job` is a put to or a get from, if any.
    fn of<B>(job: &Job<B>, mapped: Option<&'a [Self]>) -> Option<&'a Self> {
        let is_copy = matches!(job.task, Task::Put | Task::Get);
        mapped.filter(|_| is_copy)?.iter().find(|mapped| mapped.key == job.remote.key)
    }

    /// Copies the next bytes of `job`, whose payload is in its buffer or else in `payload`.
    fn copy<B: Buffer>(&self, job: &mut Job<B>, payload: &[u8]) -> Result<(), Refusal> {
        let entry = Entry::new(0, None, self.window.size() as u64, self.access);
        let rights = if job.task == Task::Put { Access::WRITE } else { Access::READ };
        let start = entry.check(job.remote.address, job.len.into(), rights)? as usize;
        let done = job.offset as usize;
        let range = done..(job.len as usize).min(done.saturating_add(STEP));
        job.offset = range.end as u32;
        let copied = match job.room() {
            Some(room) => room.get_mut(range).map(|room| self.window.read(start + done, room)),
            None => {
                let bytes = job.buffer.as_deref().unwrap_or(payload).get(range);
                bytes.map(|bytes| self.window.write(start + done, bytes))
            }
        };
        // The next frame is published through another window.
        self.window.fence();
        copied.and_then(Result::ok).ok_or(Refusal::Range)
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

impl<'a, L: Link, B: Buffer> Domain<'a, L, B> {
    /// Has the endpoint's puts and gets with these keys copy straight to and from the memory, in
    /// this side's poll. The peer takes no part, and uses a window of its own.
    ///
    /// They have completions as ever. Each follows the endpoint's earlier accesses and precedes its
    /// later messages, but may pass a message that the peer has yet to take.
    ///
    /// **Each side trusts the other with all of that memory.** Whoever maps it can read and write
    /// it at any time, so the key and the rights only catch this side's own mistakes. Nothing
    /// outside the memory is at risk. No word may have two writers, nor any line of a
    /// [`Cached`](crate::port::Cached) window.
    ///
    /// The list replaces any earlier one, and is searched for each access. It lasts until the epoch
    /// ends. A peer that has crashed ends that only when it starts its link again, so it must leave
    /// the memory to this use until then. Later accesses, and all atomics, go to the peer like any
    /// other: choose keys that it has not registered, and they are refused.
    ///
    /// ```
    /// # use core::time::Duration;
    /// # use lapwing::channel::{self, Channel, Layout, Side};
    /// # use lapwing::domain::{Config, Domain, Storage};
    /// use lapwing::bat::{Access, Key};
    /// use lapwing::domain::Mapped;
    /// use lapwing::port::{Region, Window};
    /// # let (ram, storage) = (Region::<4096>::new(), [<Storage>::new(), Storage::new()]);
    ///
    /// let frame_buffer = Region::<1024>::new();
    /// let window = frame_buffer.window();
    /// let mapped = [Mapped::new(Key::fixed(0), &window, Access::WRITE)];
    /// # let start = |side: Side| {
    /// #     let config = channel::Config::new(side, Layout::fit(4096));
    /// #     let channel = Channel::new(ram.window(), lapwing::port::NoDoorbell, config)?;
    /// #     storage[side as usize].take(lapwing::link::Shm::new([channel]), Config::DEFAULT)
    /// # };
    /// # let (mut client, mut server) = (start(Side::A)?, start(Side::B)?);
    /// # let (to_server, _) = (client.create(0)?, server.create(0)?);
    /// client.map(to_server, &mapped)?;
    /// client.put(to_server, Key::fixed(0).at(8), &7_u32.to_le_bytes(), 0)?;
    /// while client.completion().is_none() {
    ///     client.poll(Duration::ZERO, Domain::hold);
    /// #   server.poll(Duration::ZERO, Domain::hold);
    /// }
    /// assert_eq!(frame_buffer.window().load_acquire(8)?, 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InUse`] while the endpoint has an access that has not ended; see also
    /// [the module](super#errors).
    pub fn map(&mut self, endpoint: Endpoint, mapped: &'a [Mapped<'a>]) -> Result<(), Error> {
        let (engine, peer) = self.lane(endpoint)?;
        engine.admit(peer)?;
        // One that has begun must go on in the same way.
        if !peer.outbound.accesses.are_done() {
            return Err(Error::InUse);
        }
        peer.outbound.accesses.mapped = Some(mapped);
        engine.parts.step_access = Some(Books::step_mapped);
        Ok(())
    }
}

impl<'a, B: Buffer> Books<'a, B> {
    /// Takes one step with an access that may be on mapped memory.
    fn step_mapped<L: Link>(
        &mut self,
        link: &mut L,
        peer: &mut Peer<'a>,
        scb: &Scb<'a>,
    ) -> Result<Step, Error> {
        let (job, lane, accesses) = (self.jobs.of(scb), peer.lane(), &mut peer.outbound.accesses);
        let Some(mapped) = Mapped::of(job, accesses.mapped) else {
            return self.step_access(link, peer, scb);
        };
        if !accesses.pending.is_empty() {
            return Ok(Step::Blocked);
        }
        // Before, so that a put spares a peer that has left, and after, so that the access is known
        // to have been within the epoch.
        check_epoch(link, lane)?;
        let outcome = mapped.copy(job, scb);
        if outcome.is_ok() && job.offset < job.len {
            self.changed = true;
            return Ok(Step::Paused);
        }
        check_epoch(link, lane)?;
        accesses.end(job, outcome.map(|()| 0));
        Ok(Step::Ended)
    }
}

/// Fails if the peer has restarted or closed, as far as the link can tell now.
fn check_epoch(link: &mut impl Link, lane: usize) -> Result<(), Error> {
    match link.flush(lane).and_then(|()| link.has_room(lane, 0)) {
        Err(Error::WouldBlock) => Ok(()),
        result => result,
    }
}
