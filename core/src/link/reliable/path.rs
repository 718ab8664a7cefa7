//! What a flow learns of the way to its peer: the round trip, and how much fits in it.

use super::config::MAX_WINDOW;

/// The timeout before any round trip has been measured, and the least. All times are microseconds.
const FIRST_TIMEOUT: u32 = 20_000;
const MIN_TIMEOUT: u32 = 1000;
const MAX_TRIP: u32 = 60_000_000;
/// Enough to keep a serial line busy.
const MIN_WINDOW: u8 = 4;

#[derive(Debug)]
pub(super) struct Path {
    trip: Option<Trip>,
    /// The packet that is being timed.
    sample: Option<Sample>,
    /// The congestion window, in packets. It doubles with each round trip up to the threshold, and
    /// then grows by one.
    pub(super) window: u8,
    threshold: u8,
    growth: u8,
}

/// The estimates of RFC 6298, and the shortest round trip seen.
#[derive(Clone, Copy, Debug)]
struct Trip {
    smoothed: u32,
    variation: u32,
    shortest: u32,
}

#[derive(Clone, Copy, Debug)]
struct Sample {
    stamp: u16,
    /// The time since the poll in or after which it was sent.
    age: u32,
    /// It was sent between two polls, so it may be much younger.
    is_rough: bool,
    /// Its answer may be lost, so the answer to a later packet would say nothing of this one.
    is_overdue: bool,
}

impl Path {
    pub(super) const fn new() -> Self {
        Self { trip: None, sample: None, window: 2 * MIN_WINDOW, threshold: MAX_WINDOW, growth: 0 }
    }

    /// How long an answer may take.
    #[cfg_attr(small, inline(never))]
    pub(super) fn timeout(&self) -> u32 {
        let timeout = |trip: Trip| trip.smoothed + (4 * trip.variation).max(MIN_TIMEOUT);
        self.trip.map_or(FIRST_TIMEOUT, timeout)
    }

    /// Times a packet that asks for an answer, unless another is being timed.
    pub(super) fn start(&mut self, stamp: u16, is_rough: bool) {
        self.sample.get_or_insert(Sample { stamp, age: 0, is_rough, is_overdue: false });
    }

    /// Notes that the answer to the packet being timed may have been lost.
    pub(super) fn doubt(&mut self) {
        self.sample.iter_mut().for_each(|sample| sample.is_overdue = true);
    }

    /// Notes a new poll.
    pub(super) fn tick(&mut self, elapsed: u32) {
        self.sample.take_if(|sample| {
            sample.age = sample.age.saturating_add(elapsed);
            core::mem::take(&mut sample.is_rough) && sample.age > MIN_TIMEOUT
        });
    }

    /// Notes that the peer has had the packet stamped `echo`.
    pub(super) fn measure(&mut self, echo: u16) {
        let sample = self.sample.take_if(|sample| echo.wrapping_sub(sample.stamp) as i16 >= 0);
        let Some(sample) = sample.filter(|sample| !sample.is_overdue || sample.stamp == echo)
        else {
            return;
        };
        let whole = sample.age.min(MAX_TRIP);
        // A late echo may be from a slower path, or may follow a lost answer and a long silence.
        let time = if sample.is_overdue { whole.min(4 * self.timeout()) } else { whole };
        let first = Trip { smoothed: time, variation: time / 2, shortest: whole };
        self.trip = Some(self.trip.map_or(first, |Trip { smoothed, variation, shortest }| Trip {
            smoothed: (7 * smoothed + time) / 8,
            variation: (3 * variation + smoothed.abs_diff(time)) / 4,
            shortest: shortest.min(whole),
        }));
    }

    /// Notes that `packets` more have arrived.
    pub(super) fn grow(&mut self, packets: u8) {
        if self.window < self.threshold {
            self.window = (self.window + packets).min(self.threshold);
            return;
        }
        self.growth += packets;
        if self.growth >= self.window {
            (self.window, self.growth) = ((self.window + 1).min(MAX_WINDOW), 0);
        }
    }

    /// Notes a loss, once for each window.
    ///
    /// Noise is no reason to slow down, and a queue is. So this gives up the part of the window
    /// that the round trip shows to be waiting in one, less a margin: at least a packet, and at
    /// most half.
    pub(super) fn shrink(&mut self) {
        let window = u32::from(self.window);
        let fits = self.trip.and_then(|trip| (window * trip.shortest).checked_div(trip.smoothed));
        let fits = fits.map_or(window, |fits| fits + fits / 2);
        self.window = (fits.max(window / 2).min(window - 1) as u8).max(MIN_WINDOW);
        self.threshold = self.window;
    }

    /// Notes a timeout. After several in a row, nothing is known of what fits.
    pub(super) fn time_out(&mut self, in_a_row: u16) {
        self.doubt();
        if in_a_row == 3 {
            (self.threshold, self.window) = (self.window, MIN_WINDOW);
        }
    }
}
