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
    #[inline(always)]
    pub(super) fn number(&self, lane: Lane) -> Option<u16> {
        (lane.lane() as u16).checked_sub(self.settings.peers)
    }

    #[inline(always)]
    pub(super) fn count(&mut self, lane: Lane, len: usize) {
        self.bytes[usize::from(self.number(lane).is_some())] += len as u64;
    }

    /// What has outlived its connection must compare the [route](Connection::route).
    #[inline(always)]
    pub(super) fn connection(&mut self, lane: Lane) -> Option<&mut Connection> {
        self.connections[lane.lane()].as_deref_mut()
    }
}

/// All that an operation of one endpoint can touch.
pub(super) struct Turn<'a> {
    pub(super) core: &'a mut Core,
    pub(super) traffic: &'a mut Traffic,
    pub(super) objects: &'a mut Objects,
}

impl Turn<'_> {
    #[inline(always)]
    pub(super) fn reporter(&mut self) -> Reporter<'_> {
        Reporter { objects: self.objects, bindings: &self.traffic.bindings }
    }

    /// Runs the timers, reads UDP, and looks for peers that have come or gone. Returns whether
    /// anything came.
    #[inline(never)]
    pub(super) fn poll(&mut self, now: Duration) -> bool {
        let Self { core, traffic, objects } = self;
        traffic.now = now;
        let (packets, mut has_event) = (core.link().1.wire().received(), false);
        core.poll(now, |core, event| {
            Turn { core, traffic, objects }.handle(event);
            has_event = !traffic.is_stalled;
        });
        self.meet_strangers();
        has_event || self.core.link().1.wire().received() != packets
    }

    #[inline(always)]
    pub(super) fn await_frame(&self, spins: u32) {
        for _ in 0..spins {
            if self.traffic.lanes.iter().any(|&lane| self.core.has_frame(lane)) {
                return;
            }
            std::hint::spin_loop();
        }
    }

    /// Serves each connection. Returns whether anything happened.
    #[inline(always)]
    pub(super) fn serve(&mut self) -> bool {
        let Self { core, traffic, objects } = self;
        let (mut is_busy, mut index) = (false, 0);
        while let Some(&lane) = traffic.lanes.get(index) {
            for _ in 0..BURST {
                (traffic.matcher.is_sated, traffic.is_stalled) = (false, false);
                let has_moved = core.poll_endpoint(
                    lane,
                    #[inline(always)]
                    |core, event| {
                        Turn { core, traffic, objects }.handle(event);
                    },
                );
                is_busy |= has_moved && !traffic.is_stalled;
                // A look at the next frame may miss the cache, and the program is waiting.
                if !has_moved || traffic.matcher.is_sated || traffic.is_stalled {
                    break;
                }
            }
            index += 1;
        }
        // Now, when every end of an epoch that a post has met has been handled.
        if self.traffic.has_backlog {
            self.send_backlogs();
        }
        while let Some(completion) = self.core.completion() {
            self.finish(completion);
            is_busy = true;
        }
        is_busy
    }

    #[inline(always)]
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
