//! What an endpoint has under way, and one round of progress on it.

use std::time::Duration;

use lapwing::domain::{Endpoint as Lane, Event};
use slab::Slab;

use super::Name;
use super::connect::Connection;
use super::matching::Matcher;
use super::meeting::Listener;
use super::queue::{Bindings, Objects, Reporter};
use super::send::Operation;
use super::transport::Core;
use crate::error::Errno;
use crate::settings::Settings;

/// How many frames one round takes from a peer.
const BURST: usize = 16;

pub(super) struct Traffic {
    pub(super) name: Name,
    pub(super) settings: Settings,
    pub(super) bindings: Bindings,
    pub(super) listener: Option<Listener>,
    /// By lane.
    pub(super) connections: Vec<Option<Box<Connection>>>,
    /// Those that there are, oldest first, and how many of them are on UDP.
    pub(super) lanes: Vec<Lane>,
    pub(super) wired: usize,
    /// The lane that each address was last sent on.
    pub(super) routes: Vec<Option<Lane>>,
    /// The numbers of peers on UDP that have gone, and are still to be told so.
    pub(super) retired: Vec<u16>,
    pub(super) matcher: Matcher,
    /// The cost of all unexpected messages.
    pub(super) unexpected: u64,
    pub(super) operations: Slab<Operation>,
    pub(super) has_backlog: bool,
    /// A frame has been left in its lane, for want of room in a completion queue.
    pub(super) is_stalled: bool,
    /// The time of the last full poll.
    pub(super) now: Duration,
    /// The payload sent, written and read, on shared memory and on UDP.
    pub(super) bytes: [u64; 2],
}

impl Traffic {
    pub(super) fn new(name: Name, listener: Option<Listener>, settings: Settings) -> Self {
        Self {
            name,
            settings,
            bindings: Bindings::default(),
            listener,
            connections: (0..2 * settings.peers).map(|_| None).collect(),
            lanes: Vec::new(),
            wired: 0,
            routes: Vec::new(),
            retired: Vec::new(),
            matcher: Matcher::default(),
            unexpected: 0,
            operations: Slab::new(),
            has_backlog: false,
            is_stalled: false,
            now: Duration::ZERO,
            bytes: [0; 2],
        }
    }

    /// The peer's number on the wire, if the lane is on UDP.
    #[inline]
    pub(super) fn number(&self, lane: Lane) -> Option<u16> {
        (lane.lane() as u16).checked_sub(self.settings.peers)
    }

    #[inline]
    pub(super) fn connection(&mut self, lane: Lane) -> Option<&mut Connection> {
        self.connections[lane.lane()].as_deref_mut().filter(|found| found.route.lane == lane)
    }
}

/// All that an operation of one endpoint can touch.
pub(super) struct Turn<'a> {
    pub(super) core: &'a mut Core,
    pub(super) traffic: &'a mut Traffic,
    pub(super) objects: &'a mut Objects,
}

impl Turn<'_> {
    #[inline]
    pub(super) fn reporter(&mut self) -> Reporter<'_> {
        Reporter { objects: self.objects, bindings: &self.traffic.bindings }
    }

    /// Runs the timers, reads UDP, and looks for peers that have come or gone.
    pub(super) fn poll(&mut self, now: Duration) {
        let Self { core, traffic, objects } = self;
        traffic.now = now;
        core.poll(now, |core, event| Turn { core, traffic, objects }.handle(event));
        self.meet_strangers();
    }

    /// Serves each connection. Returns whether anything happened.
    #[inline]
    pub(super) fn serve(&mut self) -> bool {
        let Self { core, traffic, objects } = self;
        let (mut is_busy, mut index) = (false, 0);
        while let Some(&lane) = traffic.lanes.get(index) {
            for _ in 0..BURST {
                (traffic.matcher.is_sated, traffic.is_stalled) = (false, false);
                let had_frame = core.poll_endpoint(lane, |core, event| {
                    Turn { core, traffic, objects }.handle(event);
                });
                is_busy |= had_frame && !traffic.is_stalled;
                // A look at the next frame may miss the cache, and the program is waiting.
                if !had_frame || traffic.matcher.is_sated || traffic.is_stalled {
                    break;
                }
            }
            index += 1;
        }
        while let Some(completion) = self.core.completion() {
            self.finish(completion);
            is_busy = true;
        }
        if self.traffic.has_backlog {
            self.send_backlogs();
        }
        is_busy
    }

    #[inline]
    fn handle(&mut self, event: Event) {
        match event {
            Event::Message(message) => {
                self.take(&message)
                    .unwrap_or_else(|| self.close(message.endpoint, Errno::CONNABORTED));
            }
            Event::Disconnected { endpoint, error, .. } => self.disconnect(endpoint, error),
            _ => {}
        }
    }
}
