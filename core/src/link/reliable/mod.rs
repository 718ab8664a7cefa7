//! A link on a [`Wire`] that loses, repeats, reorders or damages packets.
//!
//! Each lane keeps its packets in SCBs until they are acknowledged, and sends again those that its
//! peer has missed. `docs/wires.md` describes that, and the hosted crate has UDP, serial devices
//! and a simulator.
//!
//! There is no authentication and no encryption.
//!
//! # Example
//!
//! ```
//! use std::{sync::mpsc, time::Duration};
//! use lapwing::domain::{self, Domain};
//! use lapwing::link::reliable::{Config, Lane, Reliable};
//! use lapwing::{port::Wire, scb};
//!
//! /// A radio that loses every third packet.
//! struct Radio(mpsc::Sender<Vec<u8>>, mpsc::Receiver<Vec<u8>>, u32);
//! impl Wire for Radio {
//!     fn mtu(&self) -> usize { 128 }
//!     fn send(&mut self, _: u16, packet: &[u8]) {
//!         self.2 += 1;
//!         if self.2 % 3 != 0 { _ = self.0.send(packet.to_vec()) }
//!     }
//!     fn recv(&mut self, buffer: &mut [u8]) -> Option<(u16, usize)> {
//!         let packet = self.1.try_recv().ok()?;
//!         buffer[..packet.len()].copy_from_slice(&packet);
//!         Some((0, packet.len()))
//!     }
//! }
//!
//! const POOL: scb::Config = Config::pool(1, 4, 128);
//! static PACKETS: [scb::Storage<{ POOL.scbs() }, { POOL.arena_size() }>; 2] = [const { scb::Storage::new() }; 2];
//! static STORAGE: [domain::Storage; 2] = [const { domain::Storage::new() }; 2];
//! let start = |side: usize, radio: Radio| {
//!     let boots = 1;
//!     let link = Reliable::new(radio, PACKETS[side].take(POOL)?, [Lane::new(0, 0)], Config::new(boots))?;
//!     STORAGE[side].take(link, domain::Config::DEFAULT)
//! };
//! let (there, back) = (mpsc::channel(), mpsc::channel());
//! let (mut a, mut b) = (start(0, Radio(there.0, back.1, 0))?, start(1, Radio(back.0, there.1, 0))?);
//! let (to_b, to_a) = (a.create(0)?, b.create(0)?);
//!
//! a.send(to_b, 1, &[7; 1000])?;
//! let (mut now, mut buffer) = (Duration::ZERO, [0; 1000]);
//! while b.recv(to_a, &mut buffer).is_err() {
//!     now += Duration::from_millis(1);
//!     a.poll(now, Domain::hold);
//!     b.poll(now, Domain::hold);
//! }
//! assert_eq!(buffer, [7; 1000]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod config;
mod echo;
mod flow;
mod format;
mod lane;
mod lanes;
mod outlet;
mod path;
mod receiver;
mod sender;
#[cfg(test)]
mod tests;
mod timer;

use core::fmt;
use core::sync::atomic::{AtomicBool, Ordering};

pub use config::Config;
pub use lane::Lane;

use self::config::MAX_WINDOW;
use self::format::{HEADER, Header, OVERHEAD};
use self::outlet::Outlet;
use super::{Editable, Lanes, Link};
use crate::ConfigError;
use crate::port::Wire;
use crate::scb::{Pool, Scb};

/// The least MTU. It leaves the 32 bytes of frame that an access needs.
const MIN_MTU: usize = OVERHEAD + 32;
/// How many packets one poll takes.
const PACKETS: usize = 64;
/// With no more lanes than this, all count as used. For an array that leaves no code.
const FEW: usize = 8;

/// A link with a lane for each of its [`Lane`]s; see [the module](self).
///
/// A frame holds 44 bytes less than the MTU. Dropping the link sends each peer one last packet, as
/// far as the wire takes that at once; to be surer, [hang up](crate::domain::Domain::hang_up)
/// first.
pub struct Reliable<'a, X: Wire, S: Lanes<Lane<'a>> = [Lane<'a>; 1]> {
    outlet: Outlet<'a, X>,
    lanes: S,
    /// No lane from this one on has been asked to connect, or has had a packet.
    unused: usize,
    /// The SCB that the next packet is received in.
    arrival: Option<Scb<'a>>,
    /// The lane whose turn it is, and whether the wire was not ready for it.
    turn: usize,
    is_busy: bool,
    /// How many packets have been taken from the wire since the link was last armed.
    arrivals: usize,
    /// The caller wakes at intervals, and so needs no interrupt from the wire.
    sleep_is_timed: AtomicBool,
}

impl<'a, X: Wire, S: Lanes<Lane<'a>>> Reliable<'a, X, S> {
    /// A link that shares all of `pool` equally among its lanes; see [`Config::pool`].
    ///
    /// # Errors
    /// [`ConfigError::Mtu`]; [`ConfigError::Order`] unless the lanes ascend, by peer and then by
    /// number; or [`ConfigError::TooFewScbs`] unless the pool has two for each lane and one more.
    pub fn new(
        wire: X,
        mut pool: Pool<'a>,
        mut lanes: S,
        config: Config,
    ) -> Result<Self, ConfigError> {
        let mtu = u16::try_from(wire.mtu()).ok().filter(|&mtu| usize::from(mtu) >= MIN_MTU);
        let (mtu, count) = (mtu.ok_or(ConfigError::Mtu)?, lanes.as_ref().len());
        if !lanes.as_ref().is_sorted_by(|first, second| first.address < second.address) {
            return Err(ConfigError::Order);
        }
        if pool.config().immediate() < mtu.into() {
            return Err(ConfigError::Mtu);
        }
        let share = pool.available().saturating_sub(1).checked_div(2 * count).unwrap_or(1);
        if share == 0 {
            return Err(ConfigError::TooFewScbs { needed: 2 * count + 1 });
        }
        lanes.as_mut().iter_mut().for_each(|lane| lane.id = config.incarnation.max(1));
        let share = share.min(MAX_WINDOW.into()) as u8;
        let outlet =
            Outlet { wire, pool, config, mtu, share, is_polling: false, packets: 0, entropy: 0 };
        Ok(Self {
            outlet,
            lanes,
            unused: 0,
            arrival: None,
            turn: 0,
            is_busy: false,
            arrivals: 0,
            sleep_is_timed: AtomicBool::new(false),
        })
    }

    /// The wire.
    pub fn wire(&self) -> &X {
        &self.outlet.wire
    }

    /// The wire, to add or remove peers.
    pub fn wire_mut(&mut self) -> &mut X {
        &mut self.outlet.wire
    }

    /// Lets [`Domain::arm`](crate::domain::Domain::arm) succeed although the wire has no interrupt,
    /// for a caller that wakes at intervals to poll. It still fails once after each arrival, so
    /// that the caller knows when to use short intervals.
    pub fn allow_timed_sleep(&self) {
        self.sleep_is_timed.store(true, Ordering::Relaxed);
    }

    /// Arms the wire. Returns whether the caller may sleep.
    fn arm_wire(&mut self, wants_room: bool) -> bool {
        let arrivals = core::mem::take(&mut self.arrivals);
        if self.sleep_is_timed.load(Ordering::Relaxed) {
            return arrivals == 0;
        }
        // A poll that took all that it may has left packets, for which no interrupt will come.
        arrivals < PACKETS && self.outlet.wire.arm(wants_room)
    }

    /// Whether the wire has been seen to echo this side's packets. The link ignores them.
    pub fn has_echo(&self) -> bool {
        self.lanes.as_ref().iter().any(Lane::has_echo)
    }

    /// The lanes that have been used, so that a poll spends nothing on those kept for later peers.
    #[inline(always)]
    fn used(lanes: &mut S, unused: usize) -> &mut [Lane<'a>] {
        let lanes = lanes.as_mut();
        let count = if lanes.len() > FEW { unused } else { lanes.len() };
        lanes.get_mut(..count).unwrap_or_default()
    }

    #[inline(always)]
    fn use_lane(&mut self, lane: usize) {
        let count = self.lanes.as_ref().len();
        if count > FEW && lane < count {
            self.unused = self.unused.max(lane + 1);
        }
    }

    /// Takes the next packet from the wire, and gives it to its lane. `None` if there is none.
    fn receive(&mut self) -> Option<()> {
        let (outlet, lanes) = (&mut self.outlet, self.lanes.as_mut());
        if self.arrival.is_none() {
            self.arrival = outlet.pool.alloc(outlet.mtu.into()).ok();
        }
        let packet = self.arrival.as_deref_mut()?;
        let (peer, len) = outlet.wire.recv(packet)?;
        self.arrivals = self.arrivals.saturating_add(1);
        if let Some((header, body)) = packet.get(..len).and_then(|packet| outlet.open(packet))
            && let Ok(lane) = lanes.binary_search_by_key(&(peer, header.lane), |lane| lane.address)
            && header.from != 0
        {
            let body = lane::summarise(&header, body, outlet.mtu);
            lanes.get_mut(lane)?.receive(&header, body, &mut self.arrival, outlet);
            self.use_lane(lane);
        }
        Some(())
    }

    /// Passes what the wire knows of its device and its peers on to the lanes.
    fn check_wire(&mut self) {
        let is_hung_up = self.outlet.wire.is_hung_up();
        let lanes = Self::used(&mut self.lanes, self.unused);
        lanes.iter_mut().for_each(|lane| lane.set_hung_up(is_hung_up));
        for _ in 0..PACKETS {
            let mut start = [0; HEADER];
            let Some((peer, len)) = self.outlet.wire.recv_undeliverable(&mut start) else { break };
            if len == HEADER
                && self.outlet.peer_check_interval().is_some()
                && let Some(header) = Header::of_truncated(start)
                && let Ok(index) =
                    lanes.binary_search_by_key(&(peer, header.lane), |lane| lane.address)
                && let Some(lane) = lanes.get_mut(index)
            {
                lane.on_undeliverable(&header);
            }
        }
    }

    /// Sends a packet for each lane in turn, until none has one or the wire is busy.
    fn send_all(&mut self) {
        let lanes = Self::used(&mut self.lanes, self.unused);
        let (count, mut idle) = (lanes.len(), 0);
        self.is_busy = false;
        while let Some(lane) = lanes.get_mut(self.turn).filter(|_| idle < count) {
            idle += 1;
            if lane.has_packet() {
                self.is_busy = !self.outlet.wire.is_ready();
                if self.is_busy {
                    break;
                }
                lane.send(&mut self.outlet);
                idle = 0;
            }
            self.turn = if self.turn + 1 == count { 0 } else { self.turn + 1 };
        }
        self.outlet.wire.flush();
    }

    /// Sends what one lane has, unless others have waited for the wire, or a poll is about to send
    /// for all.
    #[inline]
    fn send_now(&mut self, lane: usize) {
        let Some(lane) = self.lanes.as_mut().get_mut(lane) else { return };
        if self.outlet.is_polling || self.is_busy || !lane.has_packet() {
            return;
        }
        while lane.has_packet() && self.outlet.wire.is_ready() {
            lane.send(&mut self.outlet);
        }
        self.outlet.wire.flush();
    }
}

impl<'a, X: Wire, S: Lanes<Lane<'a>>> Editable for Reliable<'a, X, S> {}

impl<'a, X: Wire, S: Lanes<Lane<'a>>> Drop for Reliable<'a, X, S> {
    fn drop(&mut self) {
        self.hang_up();
    }
}

impl<'a, X: Wire, S: Lanes<Lane<'a>>> fmt::Debug for Reliable<'a, X, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reliable").field("config", &self.outlet.config).finish_non_exhaustive()
    }
}
