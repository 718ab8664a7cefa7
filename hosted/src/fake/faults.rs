//! Fault injection for a fake device.
//!
//! [`Faults`] owns the chances and the random number generator. A fault whose chance is 0 draws no
//! number, so it does not change the history of the others.

use fastrand::Rng;

/// The faults to inject into a [`Device`](super::Device). Each chance is from 0 to 1, and starts at
/// 0.
///
/// A device that is stepped by hand does the same for the same seed and the same driver.
#[derive(Clone, Debug)]
pub struct Faults {
    rng: Rng,
    freeze: f64,
    longest_freeze: u32,
    delay: f64,
    reset: f64,
    lie: f64,
}

impl Faults {
    /// Creates a set with no faults, whose random choices follow from `seed`.
    pub fn seeded(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            freeze: 0.0,
            longest_freeze: 0,
            delay: 0.0,
            reset: 0.0,
            lie: 0.0,
        }
    }

    /// Sets the chance that the device freezes for up to `steps` steps after working for a node.
    #[must_use]
    pub fn with_freezes(self, chance: f64, steps: u32) -> Self {
        Self { freeze: chance, longest_freeze: steps, ..self }
    }

    /// Sets the chance that a node misses its turn in a step, so that others overtake it.
    #[must_use]
    pub fn with_delays(self, chance: f64) -> Self {
        Self { delay: chance, ..self }
    }

    /// Sets the chance that the device [resets](super::Behaviour::reset) after working for a node.
    #[must_use]
    pub fn with_resets(self, chance: f64) -> Self {
        Self { reset: chance, ..self }
    }

    /// Sets the chance that the device reports a [false completion](super::Behaviour::lie) after
    /// working for a node.
    #[must_use]
    pub fn with_lies(self, chance: f64) -> Self {
        Self { lie: chance, ..self }
    }

    pub(super) fn draw_delay(&mut self) -> bool {
        self.happens(self.delay)
    }

    /// Returns the random number for a lie, if the device is to report one.
    pub(super) fn draw_lie(&mut self) -> Option<u64> {
        self.happens(self.lie).then(|| self.rng.u64(..))
    }

    pub(super) fn draw_reset(&mut self) -> bool {
        self.happens(self.reset)
    }

    /// Returns for how many steps the device freezes, if it does.
    pub(super) fn draw_freeze(&mut self) -> Option<u32> {
        self.happens(self.freeze).then(|| self.rng.u32(..=self.longest_freeze))
    }

    fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.f64() < chance
    }
}
