//! A fake datagram device.
//!
//! It has no thread. Whoever posts looks for the matching post and swaps the two datagrams, under a
//! file lock, which the kernel frees if that process is killed.

use std::fmt;
use std::sync::{Mutex, OnceLock, PoisonError};

use lapwing::port::{DATAGRAM_SIZE, Exchange, OutOfRange, PostError, Posted, Target, Window};

use crate::bell::Bell;
use crate::error::invalid;
use crate::lock::Claim;
use crate::wake_source::WakeSource;
use crate::{Error, Mapping};

/// The device's clock, which orders posts and completions. Each node then has a word that is its
/// interrupt, and a slot for each target.
const CLOCK: usize = 0;
const NODES: usize = 8;
const SLOTS: usize = 8;

/// The fields of a slot.
const STATE: usize = 0;
const STAMP: usize = 4;
const PARTNER: usize = 8;
const OUTGOING: usize = 16;
const INCOMING: usize = OUTGOING + DATAGRAM_SIZE;
const SLOT_SIZE: usize = INCOMING + DATAGRAM_SIZE;

/// The states of a slot. From `MATCHED` on, it waits to be completed.
const FREE: u32 = 0;
const POSTED: u32 = 1;
const MATCHED: u32 = 2;
const CANCELLED: u32 = 3;
const FAILED: u32 = 4;

/// A fault to inject into a post of a [`FakeExchange`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExchangeFault {
    /// The post is refused with this error.
    Refuse(PostError),
    /// The post is accepted, and completes with [`PostError::Io`].
    Fail,
}

type Injector = Box<dyn FnMut(Target) -> Option<ExchangeFault> + Send>;

/// One node's port on a fake datagram device, for a [`Datagram`](lapwing::link::Datagram) link. The
/// nodes may be in one process or in several.
///
/// ```
/// use lapwing::domain::{Config, Storage};
/// use lapwing::link::Datagram;
/// use lapwing::link::datagram::Lane;
/// use lapwing_hosted::fake::FakeExchange;
/// use lapwing_hosted::{Error, Mapping, Node};
///
/// static STORAGE: [Storage; 2] = [Storage::new(), Storage::new()];
/// let device = Mapping::memfd(FakeExchange::region_size(2))?;
/// let start = |node: u16| {
///     let link = Datagram::new(FakeExchange::new(device.clone(), 2, node)?, [Lane::new(1 - node)], 1)?;
///     let mut node = Node::new(STORAGE[usize::from(node)].take(link, Config::DEFAULT)?);
///     # node.set_timeout(Some(std::time::Duration::from_secs(60)));
///     node.create(0).map(|endpoint| (node, endpoint))
/// };
/// let ((mut a, to_b), (mut b, to_a)) = (start(0)?, start(1)?);
///
/// let sender = std::thread::spawn(move || a.send(to_b, 1, &[7; 500]).and_then(|()| a.flush(to_b)));
/// assert_eq!(b.recv(to_a, &mut [0; 512])?, (1, 500));
/// drop(b);
/// sender.join().unwrap()?;
/// # Ok::<(), Error>(())
/// ```
pub struct FakeExchange {
    mapping: Mapping,
    claim: Claim,
    nodes: u16,
    node: u16,
    injector: Mutex<Injector>,
    source: OnceLock<WakeSource>,
}

impl FakeExchange {
    /// The most nodes on one device.
    pub const MAX_NODES: u16 = 256;

    /// Returns the bytes that a device with `nodes` nodes takes. They start as zeros.
    pub const fn region_size(nodes: u16) -> usize {
        NODES + nodes as usize * Self::node_size(nodes)
    }

    const fn node_size(nodes: u16) -> usize {
        SLOTS + (nodes as usize + 1) * SLOT_SIZE
    }

    /// Opens the port of `node`, one of `nodes`, and withdraws the posts of its last user.
    ///
    /// # Errors
    /// The numbers are out of range, the mapping is too small, or the node is in use.
    pub fn new(mapping: Mapping, nodes: u16, node: u16) -> Result<Self, Error> {
        if node >= nodes || nodes > Self::MAX_NODES {
            return Err(invalid(format!(
                "there is no node {node} among {nodes}, of at most {}",
                Self::MAX_NODES
            )));
        }
        if mapping.size() < Self::region_size(nodes) {
            return Err(lapwing::ConfigError::TooSmall { needed: Self::region_size(nodes) }.into());
        }
        let claim = Claim::take(&mapping, node.into()..u64::from(node) + 1)?
            .ok_or(Error::NodeTaken(node))?;
        let port = Self {
            mapping,
            claim,
            nodes,
            node,
            injector: Mutex::new(Box::new(|_| None)),
            source: OnceLock::new(),
        };
        let clear = || {
            port.own_slots()
                .try_for_each(|(_, slot)| port.mapping.store_release(slot + STATE, FREE))
        };
        port.claim.exclusively(clear)?.map_err(lapwing::Error::from)?;
        Ok(port)
    }

    /// Sets a function that decides, for each later post of this node, whether it fails.
    pub fn inject(&self, injector: impl FnMut(Target) -> Option<ExchangeFault> + Send + 'static) {
        *self.injector.lock().unwrap_or_else(PoisonError::into_inner) = Box::new(injector);
    }

    /// This node's interrupt.
    pub(crate) fn wake_source(&self) -> WakeSource {
        self.source.get_or_init(|| WakeSource::bell(self.bell(self.node), None)).clone()
    }

    fn base(&self, node: u16) -> usize {
        NODES + usize::from(node) * Self::node_size(self.nodes)
    }

    fn bell(&self, node: u16) -> Bell {
        Bell::at(self.mapping.clone(), self.base(node))
    }

    fn slot(&self, node: u16, target: Target) -> Result<usize, OutOfRange> {
        let index = match target {
            Target::Wildcard => self.nodes,
            Target::Node(other) if other < self.nodes && other != node => other,
            Target::Node(_) => return Err(OutOfRange),
        };
        Ok(self.base(node) + SLOTS + usize::from(index) * SLOT_SIZE)
    }

    fn own_slots(&self) -> impl Iterator<Item = (Target, usize)> {
        let targets = (0..self.nodes).map(Target::Node).chain([Target::Wildcard]);
        targets.filter_map(|target| Some((target, self.slot(self.node, target).ok()?)))
    }

    fn state(&self, slot: usize) -> u32 {
        self.mapping.load_acquire(slot + STATE).unwrap_or(FREE)
    }

    /// How long ago a slot last changed.
    fn age(&self, slot: usize) -> u32 {
        let read = |offset| self.mapping.read_word(offset).unwrap_or(0);
        read(CLOCK).wrapping_sub(read(slot + STAMP))
    }

    /// Moves a slot of `node` to `state`, and interrupts that node if it now has a completion.
    fn set(&self, node: u16, slot: usize, state: u32) -> Result<(), OutOfRange> {
        let time = self.mapping.read_word(CLOCK)?.wrapping_add(1);
        self.mapping.write_word(CLOCK, time)?;
        self.mapping.write_word(slot + STAMP, time)?;
        self.mapping.store_release(slot + STATE, state)?;
        if state >= MATCHED {
            self.bell(node).ring();
        }
        Ok(())
    }

    /// Returns the post that matches one for `target`: a bound one before a wildcard, and the
    /// oldest first.
    fn partner(&self, target: Target) -> Option<(u16, usize)> {
        let posted = |node, target| {
            Some((node, self.slot(node, target).ok()?))
                .filter(|&(_, slot)| self.state(slot) == POSTED)
        };
        let bound = |node| posted(node, Target::Node(self.node));
        match target {
            Target::Node(node) => bound(node).or_else(|| posted(node, Target::Wildcard)),
            Target::Wildcard => {
                (0..self.nodes).filter_map(bound).max_by_key(|&(_, slot)| self.age(slot))
            }
        }
    }

    fn exchange(
        &self,
        target: Target,
        datagram: &[u8; DATAGRAM_SIZE],
        fails: bool,
    ) -> Result<(), OutOfRange> {
        let own = self
            .slot(self.node, target)
            .ok()
            .filter(|&slot| self.state(slot) == FREE)
            .ok_or(OutOfRange)?;
        self.mapping.write(own + OUTGOING, datagram)?;
        let Some((other, theirs)) = self.partner(target).filter(|_| !fails) else {
            // A node whose wildcard is not up may be asleep on its completion, as whoever matched
            // that can be killed before ringing.
            if let Target::Node(node) = target {
                self.bell(node).ring();
            }
            return self.set(self.node, own, if fails { FAILED } else { POSTED });
        };
        for (node, slot, partner, from) in
            [(other, theirs, self.node, own), (self.node, own, other, theirs)]
        {
            let mut bytes = [0; DATAGRAM_SIZE];
            self.mapping.read(from + OUTGOING, &mut bytes)?;
            self.mapping.write(slot + INCOMING, &bytes)?;
            self.mapping.write_word(slot + PARTNER, partner.into())?;
            self.set(node, slot, MATCHED)?;
        }
        Ok(())
    }

    fn oldest_completion(&self) -> Option<(Target, usize)> {
        self.own_slots()
            .filter(|&(_, slot)| self.state(slot) >= MATCHED)
            .max_by_key(|&(_, slot)| self.age(slot))
    }
}

impl Exchange for FakeExchange {
    fn post(&mut self, target: Target, datagram: &[u8; DATAGRAM_SIZE]) -> Result<(), PostError> {
        let fault = self.injector.get_mut().unwrap_or_else(PoisonError::into_inner)(target);
        if let Some(ExchangeFault::Refuse(error)) = fault {
            return Err(error);
        }
        let posted = self.claim.exclusively(|| self.exchange(target, datagram, fault.is_some()));
        posted.ok().and_then(Result::ok).ok_or(PostError::Io)
    }

    fn cancel(&mut self, target: Target) {
        let _ = self.claim.exclusively(|| {
            let slot = self.slot(self.node, target)?;
            if self.state(slot) == POSTED { self.set(self.node, slot, CANCELLED) } else { Ok(()) }
        });
    }

    fn complete(&mut self, incoming: &mut [u8; DATAGRAM_SIZE]) -> Option<Posted> {
        // An idle poll takes no lock.
        self.oldest_completion()?;
        let take = || {
            let (target, slot) = self.oldest_completion()?;
            self.mapping.read(slot + INCOMING, incoming).ok()?;
            let result = match self.state(slot) {
                MATCHED => Ok(self.mapping.read_word(slot + PARTNER).ok()? as u16),
                CANCELLED => Err(PostError::Cancelled),
                _ => Err(PostError::Io),
            };
            self.set(self.node, slot, FREE).ok().map(|()| Posted { target, result })
        };
        self.claim.exclusively(take).ok()?
    }

    fn arm(&mut self) -> bool {
        self.oldest_completion().is_none()
    }
}

impl fmt::Debug for FakeExchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FakeExchange")
            .field("node", &self.node)
            .field("nodes", &self.nodes)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_post_wakes_a_node_whose_wildcard_was_matched_by_one_that_died_before_ringing() {
        let device = Mapping::memfd(FakeExchange::region_size(2)).unwrap();
        let [mut sleeper, mut successor] =
            [0, 1].map(|node| FakeExchange::new(device.clone(), 2, node).unwrap());
        sleeper.post(Target::Wildcard, &[0; DATAGRAM_SIZE]).unwrap();
        let rings = sleeper.bell(sleeper.node).rings();
        device.store_release(sleeper.slot(0, Target::Wildcard).unwrap() + STATE, MATCHED).unwrap();
        successor.post(Target::Node(0), &[1; DATAGRAM_SIZE]).unwrap();
        assert_ne!(sleeper.bell(sleeper.node).rings(), rings);
    }
}
