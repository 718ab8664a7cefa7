//! How connections begin and end. One begins with the first operation of either side.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use lapwing::Error;
use lapwing::channel::Side;
use lapwing::domain::Endpoint as Lane;
use lapwing_hosted::Mapping;

use super::meeting::{self, Call};
use super::protocol::{Header, cost};
use super::receive::Pull;
use super::send::Outgoing;
use super::traffic::Turn;
use super::{MIN_CREDIT, Name};
use crate::error::{Errno, Result, say};

/// A peer ignores a knock while it has a connection to this address, which may be an old one.
const KNOCK: Duration = Duration::from_millis(100);
/// How long the sender of a stray datagram keeps a lane without a greeting.
const PROBATION: Duration = Duration::from_secs(5);

/// One epoch of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub(super) lane: Lane,
    epoch: u32,
}

pub(super) struct Connection {
    pub(super) name: Name,
    pub(super) route: Route,
    /// What this side may still send; what the peer may; and what the peer is yet to get back.
    pub(super) credit: u32,
    pub(super) allowed: u32,
    pub(super) owed: u32,
    /// The credit that is kept for offers.
    pub(super) reserve: u32,
    pub(super) is_greeted: bool,
    /// The provider's own messages that Lapwing has had no room for.
    pub(super) backlog: VecDeque<Outgoing>,
    /// The long messages that have been asked for, in the order in which they will come.
    pub(super) pulls: VecDeque<Pull>,
    /// The fragments so far of a short message.
    pub(super) assembly: Vec<u8>,
    /// While it has no memory, when to ask for that again.
    knock_at: Option<Duration>,
    /// The call that has offered memory, until it is answered.
    call: Option<Call>,
    /// If this side has never used it, when it ends for want of a greeting.
    ends_at: Option<Duration>,
}

impl Connection {
    fn new(name: Name, route: Route, allowed: u32) -> Self {
        Self {
            name,
            route,
            credit: MIN_CREDIT,
            allowed,
            owed: 0,
            reserve: 0,
            is_greeted: false,
            backlog: VecDeque::new(),
            pulls: VecDeque::new(),
            assembly: Vec::new(),
            knock_at: None,
            call: None,
            ends_at: None,
        }
    }

    /// Whether a short message should wait here for its receive, as a long one does. So a flood of
    /// them leaves room for the message that the peer is waiting for.
    #[inline(always)]
    pub(super) fn is_short_of(&self, len: usize) -> bool {
        (self.credit as usize) < len + self.reserve as usize
            && self.is_greeted
            && len > cost(0) as usize
    }
}

impl Turn<'_> {
    /// Finds or makes the lane for sending to an address of the vector.
    #[cold]
    pub(super) fn find_route(&mut self, address: u64) -> Result<Lane> {
        let (name, index) = (self.reporter().name(address)?, address as usize);
        // There can be two, and always taking the oldest keeps messages in order.
        let oldest = self.connections().find(|to| to.name == name).map(|to| to.route.lane);
        let lane = oldest.map_or_else(|| self.dial(name), Ok).inspect_err(|&error| {
            if error == Errno::NOSPC {
                say(format_args!("no lane is free for {name}; see FI_LAPWING_PEERS"));
            }
        })?;
        self.traffic.connection(lane).ok_or(Errno::AGAIN)?.ends_at = None;
        let routes = &mut self.traffic.routes;
        routes.resize(routes.len().max(index + 1), None);
        routes[index] = Some(lane);
        Ok(lane)
    }

    fn connections(&self) -> impl Iterator<Item = &Connection> {
        let traffic = &self.traffic;
        traffic.lanes.iter().filter_map(|lane| traffic.connections[lane.lane()].as_deref())
    }

    fn dial(&mut self, name: Name) -> Result<Lane> {
        if name == self.traffic.name {
            return self.open_loop();
        }
        let call = if self.traffic.listener.is_some() { Call::dial(name)? } else { None };
        match call {
            None => self.open_wire(name).or_else(|error| {
                let stray = self.connections().find(|to| !to.is_greeted && to.ends_at.is_some());
                self.close(stray.ok_or(error)?.route.lane, error);
                self.open_wire(name)
            }),
            Some(call) if self.traffic.name < name => self.offer(name, call),
            Some(call) => {
                call.tell(self.traffic.name, None).or(Err(Errno::AGAIN))?;
                let (lane, now) = (self.open_local(name, None)?, self.traffic.now);
                self.traffic.connection(lane).ok_or(Errno::AGAIN)?.knock_at = Some(now + KNOCK);
                Ok(lane)
            }
        }
    }

    /// Both ends of one channel, for messages to oneself.
    fn open_loop(&mut self) -> Result<Lane> {
        let (name, memory) = (self.traffic.name, meeting::create()?);
        let lane = self.open_local(name, Some((memory.clone(), Side::A)))?;
        let echo = self.open_local(name, Some((memory, Side::B)));
        echo.map(|_| lane).inspect_err(|&error| self.close(lane, error))
    }

    fn offer(&mut self, name: Name, call: Call) -> Result<Lane> {
        let memory = meeting::create()?;
        let lane = self.open_local(name, Some((memory.clone(), Side::A)))?;
        // A peer that has just gone is found absent by the next try.
        let told = call.tell(self.traffic.name, Some(&memory)).or(Err(Errno::AGAIN));
        self.traffic.connection(lane).ok_or(Errno::AGAIN)?.call = Some(call);
        told.map(|()| lane).inspect_err(|&error| self.close(lane, error))
    }

    fn open_local(&mut self, name: Name, memory: Option<(Mapping, Side)>) -> Result<Lane> {
        let index = self.free_lane(0)?;
        let channel = memory.map(|(memory, side)| meeting::channel(memory, side)).transpose()?;
        self.core.link_mut().0.slots_mut()[index] = channel;
        self.open(name, index)
    }

    fn open_wire(&mut self, name: Name) -> Result<Lane> {
        self.forget_retired();
        let first = usize::from(self.traffic.settings.peers);
        let index = self.free_lane(first)?;
        self.core.link_mut().1.wire_mut().insert((index - first) as u16, name.into())?;
        self.traffic.wired += 1;
        self.open(name, index)
    }

    fn free_lane(&self, first: usize) -> Result<usize> {
        let mut lanes = first..first + usize::from(self.traffic.settings.peers);
        let free = lanes.find(|&lane| self.traffic.connections[lane].is_none());
        free.filter(|_| self.has_room_for_a_peer()).ok_or(Errno::NOSPC)
    }

    /// Messages outlive their connection, so peers that come and go could pile them up.
    fn has_room_for_a_peer(&self) -> bool {
        let settings = &self.traffic.settings;
        self.traffic.unexpected <= 2 * u64::from(settings.peers) * u64::from(settings.unexpected)
    }

    fn open(&mut self, name: Name, index: usize) -> Result<Lane> {
        let lane = self.core.create(index)?;
        self.traffic.lanes.push(lane);
        self.greet(name, Route { lane, epoch: 0 });
        Ok(lane)
    }

    fn greet(&mut self, name: Name, route: Route) {
        let allowed = self.traffic.settings.unexpected;
        self.traffic.connections[route.lane.lane()] =
            Some(Box::new(Connection::new(name, route, allowed)));
        self.post_header(route.lane, Header::Hello(allowed - MIN_CREDIT), None);
    }

    /// Gives a lane to each address that has sent a datagram and has none.
    pub(super) fn meet_strangers(&mut self) {
        self.forget_retired();
        while let Some(SocketAddr::V4(name)) = self.core.link_mut().1.wire_mut().take_stranger() {
            let ends_at = self.traffic.now + PROBATION;
            // With no lane to spare, it finds this side absent.
            if name.port() != 0
                && let Ok(lane) = self.open_wire(name)
                && let Some(connection) = self.traffic.connection(lane)
            {
                connection.ends_at = Some(ends_at);
            }
        }
    }

    fn forget_retired(&mut self) {
        for number in self.traffic.retired.drain(..) {
            self.core.link_mut().1.wire_mut().remove(number);
        }
    }

    /// Answers the calls of local peers, knocks again, and gives up on those that are absent.
    #[cold]
    pub(super) fn tend(&mut self) {
        let calls = self.traffic.listener.as_mut().map(meeting::Listener::answer);
        for (call, name, memory) in calls.unwrap_or_default() {
            if self.answer(name, memory).is_ok() {
                call.agree();
            }
        }
        let (own, now) = (self.traffic.name, self.traffic.now);
        let mut absent = Vec::new();
        for index in 0..self.traffic.lanes.len() {
            let lane = self.traffic.lanes[index];
            let Some(connection) = self.traffic.connection(lane) else { continue };
            if connection.knock_at.is_some_and(|time| time <= now) {
                connection.knock_at = Some(now + KNOCK);
                match Call::dial(connection.name) {
                    Ok(Some(call)) => _ = call.tell(own, None),
                    Ok(None) => absent.push(lane),
                    Err(_) => {}
                }
            }
            let answer = connection.call.as_ref().and_then(Call::answer);
            connection.call.take_if(|_| answer.is_some());
            let is_late = connection.ends_at.is_some_and(|time| time <= now);
            // Lapwing watches a peer only once it has connected.
            if answer == Some(false)
                || (!connection.is_greeted
                    && (is_late
                        || self.core.peer_is_gone(lane) == Some(true)
                            && self.core.status(lane) == Err(Error::NotConnected)))
            {
                absent.push(lane);
            }
        }
        absent.into_iter().for_each(|lane| self.close(lane, Errno::HOSTUNREACH));
    }

    fn answer(&mut self, name: Name, memory: Option<OwnedFd>) -> Result {
        let is_local =
            |to: &&Connection| to.name == name && self.traffic.number(to.route.lane).is_none();
        let Some(memory) = memory else {
            if !self.connections().any(|to| is_local(&to))
                && let Some(call) = Call::dial(name)?
            {
                self.offer(name, call)?;
            }
            return Ok(());
        };
        let memory = meeting::accept(memory)?;
        let waiting = self.connections().filter(is_local).find(|to| to.knock_at.is_some());
        let Some(lane) = waiting.map(|to| to.route.lane) else {
            return self.open_local(name, Some((memory, Side::B))).map(drop);
        };
        self.core.link_mut().0.slots_mut()[lane.lane()] = Some(meeting::channel(memory, Side::B)?);
        self.traffic.connection(lane).ok_or(Errno::AGAIN)?.knock_at = None;
        Ok(())
    }

    /// Acts on the end of a lane's epoch.
    #[cold]
    pub(super) fn disconnect(&mut self, lane: Lane, error: Error) {
        // On UDP, a peer that restarts at the same address has already begun the next epoch.
        let restarts = matches!(error, Error::Reset(_)) && self.traffic.number(lane).is_some();
        if !(restarts && self.has_room_for_a_peer()) {
            return self.close(lane, error.into());
        }
        if let Some((name, route)) = self.abandon(lane, error.into()) {
            self.greet(name, Route { epoch: route.epoch.wrapping_add(1), ..route });
        }
    }

    /// Ends a connection, and frees its lane.
    #[cold]
    pub(super) fn close(&mut self, lane: Lane, error: Errno) {
        if self.abandon(lane, error).is_none() {
            return;
        }
        let mut purged = Vec::new();
        // The lane of a connection exists.
        let _ = self.core.destroy(lane, |completion| purged.push(completion.context));
        purged.into_iter().for_each(|id| self.end_operation(id as usize, Err(error)));
        self.traffic.lanes.retain(|&other| other != lane);
        self.traffic.routes.iter_mut().for_each(|route| _ = route.take_if(|to| *to == lane));
        match self.traffic.number(lane) {
            Some(number) => {
                self.traffic.retired.push(number);
                self.traffic.wired -= 1;
            }
            None => self.core.link_mut().0.slots_mut()[lane.lane()] = None,
        }
    }

    /// Forgets a connection, and fails what was waiting for it outside Lapwing.
    fn abandon(&mut self, lane: Lane, error: Errno) -> Option<(Name, Route)> {
        let connection =
            self.traffic.connections[lane.lane()].take_if(|to| to.route.lane == lane)?;
        connection.pulls.into_iter().for_each(|pull| self.end_pull(pull, Err(error)));
        let operations = self.traffic.operations.iter();
        let offered = operations.filter(|(_, operation)| operation.is_offered_on(lane));
        let unsent = connection.backlog.iter().filter_map(|outgoing| outgoing.operation);
        let ids: Vec<usize> = offered.map(|(id, _)| id).chain(unsent).collect();
        ids.into_iter().for_each(|id| self.end_operation(id, Err(error)));
        Some((connection.name, connection.route))
    }
}
