//! The choice of lanes for each poll, on a link that has many.
//!
//! A full poll visits every lane. A short poll visits the lanes that were active lately, and one
//! other in turn. Only a full poll can be followed by sleep, so a short one never costs a wake-up.

/// With no more lanes than this, every poll is full. So it is with more than this many active.
pub(super) const FEW_LANES: usize = 8;
/// For how many polls a lane counts as active after its last frame.
const ACTIVE_POLLS: u8 = u8::MAX;
/// A poll this many microseconds after the last is full, as its caller may not be back soon.
pub(super) const LONGEST_SPIN: u32 = 100;

#[derive(Debug)]
struct ActiveLane {
    lane: u16,
    polls_left: u8,
}

/// The lanes that were active lately, and the turn of the idle ones.
#[derive(Debug, Default)]
pub(super) struct Schedule {
    active: heapless::Vec<ActiveLane, FEW_LANES>,
    /// The lane whose turn it is, whether it is active or not.
    turn: usize,
    /// The current poll visits `turn` first, as it is not among the active lanes.
    visits_turn: bool,
    full_polls_owed: u8,
    is_short_poll: bool,
}

impl Schedule {
    /// Begins a poll of a link with `lanes` lanes. Returns the number of visits, if it is short.
    pub(super) fn begin_poll(&mut self, lanes: usize, must_be_full: bool) -> Option<usize> {
        self.active.retain_mut(|active| {
            active.polls_left -= 1;
            active.polls_left > 0
        });
        // With no lane active, a full poll delays nobody.
        self.is_short_poll = !must_be_full && self.full_polls_owed == 0 && !self.active.is_empty();
        self.full_polls_owed = self.full_polls_owed.saturating_sub(1);
        self.turn = if self.turn + 1 < lanes { self.turn + 1 } else { 0 };
        self.visits_turn = self.active.iter().all(|active| usize::from(active.lane) != self.turn);
        self.is_short_poll.then_some(usize::from(self.visits_turn) + self.active.len())
    }

    /// Returns the lane for one visit of a short poll.
    #[inline]
    pub(super) fn lane_of_visit(&self, visit: usize) -> usize {
        let active = visit.checked_sub(self.visits_turn.into()).and_then(|at| self.active.get(at));
        active.map_or(self.turn, |active| active.lane.into())
    }

    /// Makes the next poll a full one. Returns whether the last one was.
    pub(super) fn require_full_poll(&mut self) -> bool {
        self.full_polls_owed = self.full_polls_owed.max(1);
        !self.is_short_poll
    }

    /// Notes that a lane has sent or received, and so may soon have more to do.
    #[inline]
    pub(super) fn mark_active(&mut self, lane: usize) {
        let lane = lane as u16;
        if let Some(active) = self.active.iter_mut().find(|active| active.lane == lane) {
            active.polls_left = ACTIVE_POLLS;
        } else if self.active.push(ActiveLane { lane, polls_left: ACTIVE_POLLS }).is_err() {
            self.full_polls_owed = ACTIVE_POLLS;
        }
    }
}
