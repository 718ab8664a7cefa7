//! A link on a device that exchanges datagrams.
//!
//! A wildcard that offers an empty datagram is always posted, and each lane has at most one bound
//! post. The wildcard is shared, so it is emptied at once: each lane can hold one frame, and its
//! peer sends the next only after a credit says that this one was taken. That credit, and not the
//! empty datagram that frees the post, is also what confirms a frame.

mod format;
mod peer;

pub use peer::Peer;

use self::format::{EMPTY, Envelope, MAX_FRAME};
use self::peer::Post;
use super::{Incoming, Label, Lanes, Link, Place, Source, Wants};
use crate::port::{Exchange, PostError, Posted, Target};
use crate::{Cause, ConfigError, Error};

/// A link with a lane for each of its [`Peer`]s, which are in an array, a slice or a `Vec`.
///
/// A frame holds 118 bytes, and a lane has one under way at a time. A device that is short of
/// resources only delays a post. One that fails a post ends that lane's epoch with
/// [`Cause::Device`]. The hosted crate has a fake device, and an example.
#[derive(Debug)]
pub struct Datagram<X: Exchange, S: AsRef<[Peer]> + AsMut<[Peer]> = [Peer; 1]> {
    device: X,
    peers: S,
    wildcard: bool,
    /// The device has refused a post for want of resources since the last `progress` began.
    full: bool,
}

impl<X: Exchange, S: AsRef<[Peer]> + AsMut<[Peer]>> Datagram<X, S> {
    /// A link on a `device` that has no posts. `incarnation` must differ from this node's earlier
    /// ones: a random number, or a boot counter that starts at 1.
    ///
    /// # Errors
    /// [`ConfigError::Order`] unless the nodes of `peers` ascend.
    pub fn new(device: X, mut peers: S, incarnation: u32) -> Result<Self, ConfigError> {
        if !peers.as_ref().is_sorted_by(|first, second| first.node < second.node) {
            return Err(ConfigError::Order);
        }
        peers.as_mut().iter_mut().for_each(|peer| peer.start(incarnation));
        Ok(Self { device, peers, wildcard: false, full: false })
    }

    /// The device.
    pub fn device(&self) -> &X {
        &self.device
    }

    fn peer(&mut self, lane: usize) -> Result<&mut Peer, Error> {
        self.peers.as_mut().get_mut(lane).ok_or(Error::OutOfRange)
    }

    fn peer_at(&mut self, node: u16) -> Option<&mut Peer> {
        let lane = self.peers.as_ref().binary_search_by_key(&node, |peer| peer.node).ok()?;
        self.peer(lane).ok()
    }

    fn post(&mut self, lane: usize, datagram: &[u8; EMPTY.len()]) -> Result<(), Error> {
        let peer = self.peers.as_mut().get_mut(lane).ok_or(Error::OutOfRange)?;
        match self.device.post(Target::Node(peer.node), datagram) {
            Ok(()) => {
                peer.posted();
                return Ok(());
            }
            Err(PostError::Resource) => self.full = true,
            Err(_) => peer.fail(Cause::Device),
        }
        Err(Error::WouldBlock)
    }

    fn finish(&mut self, Posted { target, result }: Posted, incoming: &[u8; EMPTY.len()]) {
        match target {
            Target::Wildcard => self.wildcard = false,
            Target::Node(node) => {
                let Some(peer) = self.peer_at(node) else { return };
                if core::mem::replace(&mut peer.post, Post::None) == Post::Current
                    && result.is_err()
                {
                    peer.fail(Cause::Device);
                }
            }
        }
        if let Some(((envelope, frame), peer)) =
            Envelope::open(incoming).zip(result.ok().and_then(|node| self.peer_at(node)))
        {
            peer.receive(envelope, frame);
        }
    }

    /// Withdraws a post of an old epoch, and posts the hello or credit that is owed.
    fn tend(&mut self, lane: usize) {
        let Some(peer) = self.peers.as_mut().get_mut(lane) else { return };
        if peer.post == Post::Stale {
            peer.post = Post::Withdrawn;
            self.device.cancel(Target::Node(peer.node));
        }
        if let Some(datagram) = peer.control() {
            // It stays owed if this fails.
            let _ = self.post(lane, &datagram);
        }
    }
}

impl<X: Exchange, S: AsRef<[Peer]> + AsMut<[Peer]>> Link for Datagram<X, S> {}

impl<X: Exchange, S: AsRef<[Peer]> + AsMut<[Peer]>> Lanes for Datagram<X, S> {
    fn lanes(&self) -> usize {
        self.peers.as_ref().len()
    }

    fn max_frame(&self, _: usize) -> usize {
        MAX_FRAME
    }

    fn progress(&mut self) {
        self.full = false;
        let mut incoming = EMPTY;
        // Enough for each lane's own post and one from its peer.
        for _ in 0..=2 * self.lanes() {
            self.wildcard = self.wildcard || self.device.post(Target::Wildcard, &EMPTY).is_ok();
            let Some(posted) = self.device.complete(&mut incoming) else { break };
            self.finish(posted, &incoming);
        }
    }

    fn connect(&mut self, lane: usize) -> Result<(), Error> {
        self.tend(lane);
        self.peer(lane)?.status()
    }

    fn reset(&mut self, lane: usize) -> u64 {
        let confirmed = self.peer(lane).map_or(0, Peer::reset);
        self.tend(lane);
        confirmed
    }

    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Source) -> Result<(), Error> {
        self.has_room(lane, payload.capacity())?;
        let datagram = self.peer(lane)?.envelope(label).seal(|frame| payload.pack_into(frame))?;
        let result = self.post(lane, &datagram);
        let peer = self.peer(lane)?;
        peer.sent += u64::from(result.is_ok());
        peer.status().and(result)
    }

    fn has_room(&mut self, lane: usize, len: usize) -> Result<(), Error> {
        if len > MAX_FRAME {
            return Err(Error::TooBig { len, max: MAX_FRAME });
        }
        let peer = self.peer(lane)?;
        peer.status()?;
        if peer.can_send() { Ok(()) } else { Err(Error::WouldBlock) }
    }

    fn is_full(&self) -> bool {
        self.full
    }

    fn flush(&mut self, lane: usize) -> Result<(), Error> {
        let peer = self.peer(lane)?;
        peer.status()?;
        if peer.sent == peer.confirmed { Ok(()) } else { Err(Error::WouldBlock) }
    }

    fn counts(&self, lane: usize) -> (u64, u64) {
        self.peers.as_ref().get(lane).map_or((0, 0), Peer::counts)
    }

    fn has_frame(&self, lane: usize) -> bool {
        self.peers.as_ref().get(lane).is_some_and(|peer| peer.label.is_some())
    }

    fn peek(&mut self, lane: usize) -> Result<Incoming, Error> {
        let peer = self.peer(lane)?;
        peer.status()?;
        Ok(Incoming {
            label: peer.label.ok_or(Error::WouldBlock)?,
            len: peer.frame.len(),
            place: Place::default(),
        })
    }

    fn read(&self, lane: usize, _: Place, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        let bytes = self
            .peers
            .as_ref()
            .get(lane)
            .and_then(|peer| peer.frame.get(offset..)?.get(..buffer.len()));
        bytes.map(|bytes| buffer.copy_from_slice(bytes)).ok_or(Error::OutOfRange)
    }

    fn consume(&mut self, lane: usize, _: Place) {
        if let Ok(peer) = self.peer(lane) {
            peer.consume();
        }
    }

    fn acknowledge(&mut self, lane: usize) {
        self.tend(lane);
    }

    fn arm(&mut self, lane: usize, wants: Wants) -> bool {
        self.peer(lane).is_ok_and(|peer| {
            let is_ready = (wants.frame && peer.label.is_some())
                || (wants.room.is_some() && peer.is_connected() && peer.can_send())
                || (wants.confirmation && peer.sent == peer.confirmed);
            !is_ready && !peer.has_news() && peer.post != Post::Stale && peer.control().is_none()
        })
    }

    fn arm_progress(&mut self) -> bool {
        self.wildcard && self.device.arm()
    }
}

impl<X: Exchange, S: AsRef<[Peer]> + AsMut<[Peer]>> Drop for Datagram<X, S> {
    fn drop(&mut self) {
        // A peer whose wildcard is up gets its last credit at once.
        self.progress();
        (0..self.lanes()).for_each(|lane| self.tend(lane));
        self.device.cancel(Target::Wildcard);
        for peer in self.peers.as_ref().iter().filter(|peer| peer.post != Post::None) {
            self.device.cancel(Target::Node(peer.node));
        }
    }
}
