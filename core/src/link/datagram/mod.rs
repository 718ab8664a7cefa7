//! A link on a device that exchanges datagrams.
//!
//! A wildcard with an empty datagram is always posted, and each lane has at most one bound
//! post. The wildcard is shared, so it is emptied at once: each lane can hold one frame, and its
//! peer sends the next only after a credit says that this one was taken. That credit, and not the
//! empty datagram that frees the post, is also what confirms a frame.

mod format;
mod lane;

pub use lane::Lane;

use self::format::{EMPTY, Envelope, MAX_FRAME};
use self::lane::Post;
use super::{Backlog, Frame, Interest, Internal, Kind, Label, Lanes, Link, Payload};
use crate::port::{Exchange, PostError, Posted, Target, copy_prefix};
use crate::{Cause, ConfigError, Error};

/// How many microseconds a link that has hung up waits for its peers to take its last datagrams.
const LINGER: u32 = 500_000;
/// The most of that time that one poll uses up, as the first may follow a long pause.
const LINGER_STEP: u32 = 50_000;

/// A link on a device that [exchanges](Exchange) datagrams, with a [`Lane`] to each peer.
///
/// A frame holds 118 bytes, and a lane has one under way at a time. A device that is short of
/// resources only delays a post, and the domain does not sleep meanwhile.
/// One that fails a post ends that lane's epoch with
/// [`Cause::Device`]. The hosted crate has a fake device, and an example.
///
/// Dropping the link tells each peer that it has closed, if the peer can take a datagram at that
/// moment; to be surer, [hang up](crate::domain::Domain::hang_up) first.
#[derive(Debug)]
pub struct Datagram<X: Exchange, S: Lanes<Lane> = [Lane; 1]> {
    device: X,
    peers: S,
    incarnation: u32,
    /// The wildcard post is on the device.
    has_wildcard: bool,
    /// The device has refused a post for want of resources since the last poll began.
    is_full: bool,
    /// The microseconds for which the link still lingers.
    linger_left: u32,
}

impl<X: Exchange, S: Lanes<Lane>> Datagram<X, S> {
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
        Ok(Self { device, peers, incarnation, has_wildcard: false, linger_left: 0, is_full: false })
    }

    /// The device that the link runs on.
    pub fn device(&self) -> &X {
        &self.device
    }

    fn peer(&mut self, lane: usize) -> Result<&mut Lane, Error> {
        self.peers.as_mut().get_mut(lane).ok_or(Error::OutOfRange)
    }

    fn lane_to(&self, node: u16) -> Option<usize> {
        self.peers.as_ref().binary_search_by_key(&node, |peer| peer.node).ok()
    }

    /// Acts on a completion. `None` if it concerns no lane.
    fn on_completion(
        &mut self,
        Posted { target, result }: Posted,
        incoming: &[u8; EMPTY.len()],
    ) -> Option<()> {
        let node = match target {
            Target::Node(node) => node,
            Target::Wildcard => {
                self.has_wildcard = false;
                result.ok()?
            }
        };
        let lane = self.lane_to(node)?;
        let peer = self.peer(lane).ok()?;
        let post = if target == Target::Wildcard {
            Post::None
        } else {
            core::mem::replace(&mut peer.post, Post::None)
        };
        match (result, Envelope::open(incoming)) {
            (Ok(_), Some((envelope, frame))) => peer.receive(envelope, frame),
            (Err(_), _) if post == Post::Current => peer.fail(Cause::Device),
            _ => {}
        }
        // The hello of a reset has waited for this, and the lane may have no endpoint to post it.
        if post == Post::Withdrawn {
            self.post_due(lane);
        }
        Some(())
    }

    /// Closes every lane, and posts what the device takes now.
    fn close_lanes(&mut self) {
        for lane in 0..self.peers.as_ref().len() {
            if self.peer(lane).is_ok_and(|peer| peer.has_unposted_frame()) {
                self.post_due(lane);
            }
            self.peer(lane).into_iter().for_each(Lane::close);
            self.post_due(lane);
        }
    }

    /// Withdraws a post of an old epoch, and posts what is due.
    fn post_due(&mut self, lane: usize) {
        let Some(peer) = self.peers.as_mut().get_mut(lane) else { return };
        let target = Target::Node(peer.node);
        if peer.post == Post::Stale {
            peer.post = Post::Withdrawn;
            self.device.cancel(target);
        }
        match peer.due().map(|datagram| self.device.post(target, &datagram)) {
            None => {}
            Some(Ok(())) => peer.posted(),
            Some(Err(PostError::Resource)) => self.is_full = true,
            Some(Err(_)) => peer.fail(Cause::Device),
        }
    }
}

impl<X: Exchange, S: Lanes<Lane>> Link for Datagram<X, S> {
    fn lanes(&self) -> usize {
        self.peers.as_ref().len()
    }

    fn max_frame(&self, _: usize) -> usize {
        MAX_FRAME
    }

    fn incarnation(&self) -> Option<u32> {
        Some(self.incarnation)
    }

    fn begin_poll(&mut self, elapsed: u32) -> bool {
        self.is_full = false;
        let mut incoming = EMPTY;
        // Enough for each lane's own post and one from its peer.
        for _ in 0..=2 * self.lanes() {
            self.has_wildcard =
                self.has_wildcard || self.device.post(Target::Wildcard, &EMPTY).is_ok();
            let Some(posted) = self.device.complete(&mut incoming) else { break };
            self.on_completion(posted, &incoming);
        }
        if self.is_lingering() {
            self.linger_left = self.linger_left.saturating_sub(elapsed.min(LINGER_STEP));
            (0..self.lanes()).for_each(|lane| self.post_due(lane));
        }
        false
    }

    fn end_poll(&mut self) -> Option<u32> {
        self.is_lingering().then_some(LINGER_STEP)
    }

    fn hang_up(&mut self) {
        self.begin_poll(0);
        self.close_lanes();
        self.linger_left = LINGER;
    }

    fn is_lingering(&self) -> bool {
        self.linger_left > 0 && self.peers.as_ref().iter().any(Lane::is_lingering)
    }

    fn connect(&mut self, lane: usize) -> Result<(), Error> {
        self.post_due(lane);
        self.peer(lane)?.handshake.status()
    }

    fn reset(&mut self, lane: usize) -> u64 {
        let confirmed = self.peer(lane).map_or(0, Lane::reset);
        self.post_due(lane);
        confirmed
    }

    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Payload) -> Result<(), Error> {
        self.has_room(lane, payload.max_len())?;
        self.peer(lane)?.send(label, payload)?;
        self.post_due(lane);
        Ok(())
    }

    fn has_room(&mut self, lane: usize, len: usize) -> Result<(), Error> {
        if len > MAX_FRAME {
            return Err(Error::TooBig { len, max: MAX_FRAME });
        }
        let is_full = self.is_full;
        let peer = self.peer(lane)?;
        peer.handshake.status()?;
        if peer.can_send() && !is_full { Ok(()) } else { Err(peer.blocked_error()) }
    }

    fn is_full(&self) -> bool {
        self.is_full
    }

    fn request_confirmation(&mut self, lane: usize) -> Result<(), Error> {
        let peer = self.peer(lane)?;
        peer.handshake.status()?;
        if peer.is_peer_closed() && !peer.handshake.is_flushed() {
            Err(Error::Closed)
        } else {
            Ok(())
        }
    }

    fn confirmed(&self, lane: usize) -> u64 {
        self.peers.as_ref().get(lane).map_or(0, |peer| peer.handshake.confirmed_frames())
    }

    fn backlog(&self, lane: usize) -> Backlog {
        let is_unposted = self.peers.as_ref().get(lane).is_some_and(Lane::has_unposted_frame);
        if is_unposted { Backlog::Unsent } else { Backlog::InFlight }
    }

    fn has_frame(&self, lane: usize) -> bool {
        self.peers.as_ref().get(lane).is_some_and(|peer| peer.label.is_some())
    }

    fn peek(&mut self, lane: usize) -> Result<Frame, Error> {
        let peer = self.peer(lane)?;
        peer.handshake.status()?;
        Ok(Frame::new(peer.label.ok_or(peer.blocked_error())?, peer.frame.len(), 0))
    }

    fn read(&self, lane: usize, _: &Frame, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        let bytes = self
            .peers
            .as_ref()
            .get(lane)
            .and_then(|peer| peer.frame.get(offset..)?.get(..buffer.len()));
        bytes.map(|bytes| copy_prefix(buffer, bytes)).ok_or(Error::OutOfRange)
    }

    fn consume(&mut self, lane: usize, _: &Frame) {
        if let Ok(peer) = self.peer(lane) {
            peer.consume();
        }
    }

    fn acknowledge(&mut self, lane: usize) {
        self.post_due(lane);
    }

    fn arm(&mut self, lane: usize, interest: &Interest) -> bool {
        self.peer(lane).is_ok_and(|peer| {
            let is_ready = (interest.frame() && peer.label.is_some())
                || (interest.room().is_some() && peer.handshake.connected && peer.can_send())
                || interest.confirmed_over().is_some_and(|count| peer.handshake.confirmed > count);
            let is_waiting = interest.frame()
                || interest.room().is_some()
                || interest.confirmed_over().is_some();
            let sees_close = is_waiting && peer.is_peer_closed();
            !is_ready
                && !sees_close
                && !peer.handshake.has_unreported_end()
                && peer.post != Post::Stale
                && peer.due().is_none()
        })
    }

    fn arm_poll(&mut self) -> bool {
        self.has_wildcard && !self.is_full && self.device.arm()
    }

    #[inline(always)]
    fn kind(_: Internal) -> Kind {
        Kind::PLAIN
    }
}

impl<X: Exchange, S: Lanes<Lane>> Drop for Datagram<X, S> {
    fn drop(&mut self) {
        // A peer whose wildcard is up gets the close, with the last credit, at once.
        self.begin_poll(0);
        self.close_lanes();
        self.device.cancel(Target::Wildcard);
        for peer in self.peers.as_ref().iter().filter(|peer| peer.post != Post::None) {
            self.device.cancel(Target::Node(peer.node));
        }
    }
}
