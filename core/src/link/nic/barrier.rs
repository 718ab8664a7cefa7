//! One lane's part in a barrier.
//!
//! Each side counts the barriers that it has reached. The counts outlast epochs, as a reset can
//! lose the packet that one side has counted on, and begin again when either side restarts.

#[derive(Debug)]
pub(super) struct Barrier {
    /// Distinguishes this side from the lane's earlier users.
    id: u32,
    peer_id: u32,
    /// How many barriers this side has left behind.
    passed: u8,
    peer_reached: u8,
    is_waiting: bool,
    /// The peer had arrived at this barrier before it restarted.
    old_peer_arrived: bool,
}

impl Barrier {
    pub(super) const fn new(id: u32) -> Self {
        Self {
            id,
            peer_id: 0,
            passed: 0,
            peer_reached: 0,
            is_waiting: false,
            old_peer_arrived: false,
        }
    }

    pub(super) fn id(&self) -> u32 {
        self.id
    }

    /// Returns the count to send to the peer.
    pub(super) fn reached(&self) -> u8 {
        self.passed.wrapping_add((self.is_waiting && !self.old_peer_arrived).into())
    }

    fn peer_has_arrived(&self) -> bool {
        self.old_peer_arrived || self.peer_reached.wrapping_sub(self.passed) as i8 > 0
    }

    /// Starts the counts again if the peer's hello shows that it has restarted.
    pub(super) fn on_hello(&mut self, peer_id: u32) {
        if peer_id != self.peer_id {
            self.old_peer_arrived = self.is_waiting && self.peer_has_arrived();
            self.peer_id = peer_id;
            self.passed = 0;
            self.peer_reached = 0;
        }
    }

    pub(super) fn set_peer_reached(&mut self, reached: u8) {
        self.peer_reached = reached;
    }

    /// Returns whether this side is waiting for the peer.
    pub(super) fn is_blocked(&self) -> bool {
        self.is_waiting && !self.peer_has_arrived()
    }

    /// Reaches the next barrier, if this side has not. Returns whether the peer has too.
    pub(super) fn reach(&mut self) -> bool {
        self.is_waiting = true;
        self.peer_has_arrived()
    }

    /// Passes the barrier that this side has reached.
    pub(super) fn leave(&mut self) {
        self.passed = self.reached();
        self.cancel();
    }

    /// Stops waiting, without passing the barrier.
    pub(super) fn cancel(&mut self) {
        self.is_waiting = false;
        self.old_peer_arrived = false;
    }
}
