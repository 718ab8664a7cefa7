//! Connection setup. A connection begins with the first operation of either side.
//!
//! A peer on this host gets a lane on shared memory, through a [handshake](super::local). Any other
//! gets a lane on UDP. The connector owns the listening socket and the unfinished handshakes, and
//! is the only part that attaches a lane to a peer or detaches it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use lapwing::Error;
use lapwing::channel::Side;
use lapwing::domain::Endpoint as Lane;
use lapwing_hosted::Mapping;

use super::connection::{Connection, Connections};
use super::local::{self, Handshake, Listener};
use super::transport::Core;
use crate::error::{Errno, Result, log};
use crate::protocol::Name;

/// How often a request for memory is repeated. A peer ignores it while it has a connection to this
/// address, which may be an old one.
const REQUEST_INTERVAL: Duration = Duration::from_millis(100);
/// How long the sender of an unsolicited datagram keeps a lane without a `Hello`.
const HELLO_TIMEOUT: Duration = Duration::from_secs(5);

/// What the setup of a lane is waiting for.
enum Pending {
    /// A local peer with a lower address is to send the shared memory.
    Memory { request_at: Duration },
    /// A local peer is to answer the shared memory that this side has sent.
    Answer(Handshake),
    /// The `Hello` of a UDP peer that this side has never sent to.
    Hello { deadline: Duration },
}

/// The part of an endpoint that makes connections.
pub(super) struct Connector {
    name: Name,
    /// `None` if shared memory is turned off.
    listener: Option<Listener>,
    /// By the lane's index.
    pending: BTreeMap<usize, Pending>,
    /// The wire numbers of closed UDP lanes. They stay until a poll has told their peers.
    retired: Vec<u16>,
    /// False while no new peer may have a lane.
    is_accepting: bool,
    /// The time of the last full poll.
    now: Duration,
}

impl Connector {
    pub(super) fn new(name: Name, uses_shm: bool) -> Result<Self> {
        Ok(Self {
            name,
            listener: uses_shm.then(|| Listener::new(name)).transpose()?,
            pending: BTreeMap::new(),
            retired: Vec::new(),
            is_accepting: true,
            now: Duration::ZERO,
        })
    }

    /// The endpoint's own address.
    pub(super) fn name(&self) -> Name {
        self.name
    }

    /// Allows or forbids new connections.
    pub(super) fn set_accepting(&mut self, is_accepting: bool) {
        self.is_accepting = is_accepting;
    }

    /// Finds or makes the lane for sending to `name`.
    pub(super) fn connect(
        &mut self,
        core: &mut Core,
        connections: &mut Connections,
        name: Name,
    ) -> Result<Lane> {
        // There can be two, and always taking the oldest keeps messages in order.
        if let Some(lane) = connections.iter().find(|to| to.name() == name).map(Connection::lane) {
            if let Some(Pending::Hello { .. }) = self.pending.get(&lane.lane()) {
                self.pending.remove(&lane.lane());
            }
            return Ok(lane);
        }
        let dialled = self.dial(core, connections, name);
        if dialled == Err(Errno::NOSPC) {
            log(format_args!("no lane is free for {name}; see FI_LAPWING_PEERS"));
        }
        dialled
    }

    fn dial(&mut self, core: &mut Core, connections: &mut Connections, name: Name) -> Result<Lane> {
        if name == self.name {
            return self.open_loopback(core, connections);
        }
        let handshake = if self.listener.is_some() { Handshake::dial(name)? } else { None };
        match handshake {
            None => self.open_udp(core, connections, name).or_else(|error| {
                let unsolicited = self.find_unsolicited(connections).ok_or(error)?;
                self.abort(core, connections, unsolicited);
                self.open_udp(core, connections, name)
            }),
            Some(handshake) if self.name < name => {
                self.send_memory(core, connections, name, handshake)
            }
            Some(handshake) => {
                handshake.send(self.name, None).or(Err(Errno::AGAIN))?;
                let lane = self.open_shm(core, connections, name, None)?;
                let request_at = self.now + REQUEST_INTERVAL;
                self.pending.insert(lane.lane(), Pending::Memory { request_at });
                Ok(lane)
            }
        }
    }

    /// A lane that only a datagram without a `Hello` has claimed.
    fn find_unsolicited(&self, connections: &Connections) -> Option<Lane> {
        let silent = connections.iter().filter(|to| !to.is_established());
        silent
            .map(Connection::lane)
            .find(|lane| matches!(self.pending.get(&lane.lane()), Some(Pending::Hello { .. })))
    }

    /// Opens both ends of one channel, for messages to oneself.
    fn open_loopback(&mut self, core: &mut Core, connections: &mut Connections) -> Result<Lane> {
        let memory = local::create_memory()?;
        let lane = self.open_shm(core, connections, self.name, Some((memory.clone(), Side::A)))?;
        self.open_shm(core, connections, self.name, Some((memory, Side::B)))
            .inspect_err(|_| self.abort(core, connections, lane))?;
        Ok(lane)
    }

    /// Makes the memory for a connection to a local peer, and passes it on.
    fn send_memory(
        &mut self,
        core: &mut Core,
        connections: &mut Connections,
        name: Name,
        handshake: Handshake,
    ) -> Result<Lane> {
        let memory = local::create_memory()?;
        let lane = self.open_shm(core, connections, name, Some((memory.clone(), Side::A)))?;
        if handshake.send(self.name, Some(&memory)).is_err() {
            // The peer has just gone, and the next try finds it absent.
            self.abort(core, connections, lane);
            return Err(Errno::AGAIN);
        }
        self.pending.insert(lane.lane(), Pending::Answer(handshake));
        Ok(lane)
    }

    fn open_shm(
        &mut self,
        core: &mut Core,
        connections: &mut Connections,
        name: Name,
        memory: Option<(Mapping, Side)>,
    ) -> Result<Lane> {
        let index =
            connections.free_shm_lane().filter(|_| self.is_accepting).ok_or(Errno::NOSPC)?;
        let channel = memory.map(|(memory, side)| local::channel(memory, side)).transpose()?;
        core.link_mut().0.slots_mut()[index] = channel;
        let lane = core.create(index)?;
        connections.insert(core, name, lane);
        Ok(lane)
    }

    fn open_udp(
        &mut self,
        core: &mut Core,
        connections: &mut Connections,
        name: Name,
    ) -> Result<Lane> {
        self.forget_retired(core);
        let (index, number) =
            connections.free_udp_lane().filter(|_| self.is_accepting).ok_or(Errno::NOSPC)?;
        core.link_mut().1.wire_mut().insert(number, name.into())?;
        let lane = core.create(index)?;
        connections.insert(core, name, lane);
        Ok(lane)
    }

    /// Gives a lane to each address that has sent a datagram and has none.
    pub(super) fn accept_udp(
        &mut self,
        core: &mut Core,
        connections: &mut Connections,
        now: Duration,
    ) {
        self.now = now;
        self.forget_retired(core);
        while let Some(SocketAddr::V4(name)) = core.link_mut().1.wire_mut().take_stranger() {
            // With no lane to spare, the peer finds this side absent.
            if name.port() != 0
                && let Ok(lane) = self.open_udp(core, connections, name)
            {
                self.pending.insert(lane.lane(), Pending::Hello { deadline: now + HELLO_TIMEOUT });
            }
        }
    }

    fn forget_retired(&mut self, core: &mut Core) {
        for number in self.retired.drain(..) {
            core.link_mut().1.wire_mut().remove(number);
        }
    }

    /// Answers the handshakes that local peers have begun.
    pub(super) fn accept_local(&mut self, core: &mut Core, connections: &mut Connections) {
        for incoming in self.listener.as_mut().map(Listener::accept).unwrap_or_default() {
            let answered = match incoming.memory {
                Some(memory) => self.on_memory(core, connections, incoming.name, memory),
                None => self.on_request(core, connections, incoming.name),
            };
            if answered.is_ok() {
                incoming.handshake.agree();
            }
        }
    }

    fn on_request(&mut self, core: &mut Core, connections: &mut Connections, name: Name) -> Result {
        if shm_lanes_to(connections, name).next().is_none()
            && let Some(handshake) = Handshake::dial(name)?
        {
            self.send_memory(core, connections, name, handshake)?;
        }
        Ok(())
    }

    fn on_memory(
        &mut self,
        core: &mut Core,
        connections: &mut Connections,
        name: Name,
        memory: OwnedFd,
    ) -> Result {
        let memory = local::map_memory(memory)?;
        let waiting = shm_lanes_to(connections, name)
            .find(|lane| matches!(self.pending.get(&lane.lane()), Some(Pending::Memory { .. })));
        let Some(lane) = waiting else {
            return self.open_shm(core, connections, name, Some((memory, Side::B))).map(drop);
        };
        core.link_mut().0.slots_mut()[lane.lane()] = Some(local::channel(memory, Side::B)?);
        self.pending.remove(&lane.lane());
        Ok(())
    }

    /// Advances each unfinished setup, and returns the lanes whose peers are absent.
    pub(super) fn find_absent(&mut self, core: &mut Core, connections: &Connections) -> Vec<Lane> {
        let mut absent = Vec::new();
        for connection in connections.iter() {
            let lane = connection.lane();
            // Lapwing watches a peer only once it has connected.
            let has_died = !connection.is_established()
                && core.peer_is_gone(lane) == Some(true)
                && core.status(lane) == Err(Error::NotConnected);
            if has_died || self.advance(connection).is_err() {
                absent.push(lane);
            }
        }
        absent
    }

    /// Takes the next step in the setup of `connection`. Fails if its peer is absent.
    fn advance(&mut self, connection: &Connection) -> Result {
        let index = connection.lane().lane();
        let is_done = match self.pending.get_mut(&index) {
            None => return Ok(()),
            Some(Pending::Memory { request_at }) => {
                if *request_at <= self.now {
                    *request_at = self.now + REQUEST_INTERVAL;
                    // Only a refusal shows absence. After another error, the next try may work.
                    if let Ok(handshake) = Handshake::dial(connection.name()) {
                        _ = handshake.ok_or(Errno::HOSTUNREACH)?.send(self.name, None);
                    }
                }
                false
            }
            Some(Pending::Answer(handshake)) => match handshake.answer() {
                Some(false) => return Err(Errno::HOSTUNREACH),
                answer => answer.is_some(),
            },
            Some(Pending::Hello { deadline }) => {
                Errno::HOSTUNREACH.unless(connection.is_established() || self.now < *deadline)?;
                connection.is_established()
            }
        };
        if is_done {
            self.pending.remove(&index);
        }
        Ok(())
    }

    /// Closes a lane on which the program has begun nothing.
    fn abort(&mut self, core: &mut Core, connections: &mut Connections, lane: Lane) {
        connections.remove(lane);
        self.detach(core, connections, lane, |_| {});
    }

    /// Frees the lane of a connection that has been removed. `purged` gets the context of each
    /// operation that Lapwing still had.
    pub(super) fn detach(
        &mut self,
        core: &mut Core,
        connections: &Connections,
        lane: Lane,
        mut purged: impl FnMut(u64),
    ) {
        // The lane of a connection exists.
        let _ = core.destroy(lane, |completion| purged(completion.context));
        self.pending.remove(&lane.lane());
        match connections.udp_number(lane) {
            Some(number) => self.retired.push(number),
            None => core.link_mut().0.slots_mut()[lane.lane()] = None,
        }
    }
}

fn shm_lanes_to(connections: &Connections, name: Name) -> impl Iterator<Item = Lane> {
    let lanes = connections.iter().filter(move |to| to.name() == name).map(Connection::lane);
    lanes.filter(|&lane| connections.udp_number(lane).is_none())
}
