//! One lane's part in a barrier.
//!
//! Each side counts the barriers that it has reached. The counts outlast epochs, as a reset can
//! lose the packet that one side has counted on, and begin again when either side does.

#[derive(Debug)]
pub(super) struct Barrier {
    /// What tells this side from the lane's earlier users, and the same for the peer.
    pub(super) life: u32,
    peer_life: u32,
    left: u8,
    peer_reached: u8,
    is_waiting: bool,
    /// The peer had come, in a life that has ended.
    had_come: bool,
}

impl Barrier {
    pub(super) const fn new(life: u32) -> Self {
        Self { life, peer_life: 0, left: 0, peer_reached: 0, is_waiting: false, had_come: false }
    }

    /// The count for the peer.
    pub(super) fn reached(&self) -> u8 {
        self.left.wrapping_add((self.is_waiting && !self.had_come).into())
    }

    fn has_come(&self) -> bool {
        self.had_come || self.peer_reached.wrapping_sub(self.left) as i8 > 0
    }

    /// Notes the life that the peer's hello tells of.
    pub(super) fn greet(&mut self, peer_life: u32) {
        if peer_life != self.peer_life {
            let (is_waiting, had_come) = (self.is_waiting, self.is_waiting && self.has_come());
            *self = Self { peer_life, is_waiting, had_come, ..Self::new(self.life) };
        }
    }

    /// Notes the peer's count.
    pub(super) fn hear(&mut self, reached: u8) {
        self.peer_reached = reached;
    }

    /// Whether it waits for the peer.
    pub(super) fn is_blocked(&self) -> bool {
        self.is_waiting && !self.has_come()
    }

    /// Reaches the next barrier, if this side has not. Returns whether the peer has too.
    pub(super) fn reach(&mut self) -> bool {
        self.is_waiting = true;
        self.has_come()
    }

    pub(super) fn leave(&mut self) {
        self.left = self.reached();
        self.give_up();
    }

    pub(super) fn give_up(&mut self) {
        (self.is_waiting, self.had_come) = (false, false);
    }
}
