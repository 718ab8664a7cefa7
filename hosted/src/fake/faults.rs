//! The ways in which a fake device can go wrong by itself.

use fastrand::Rng;

/// How often a [`Device`](super::Device) goes wrong. Each chance is from 0 to 1, and starts at 0.
///
/// A device that is stepped by hand does the same for the same seed and the same driver.
#[derive(Clone, Debug)]
pub struct Faults {
    pub(super) rng: Rng,
    pub(super) freeze: (f64, u32),
    pub(super) delay: f64,
    pub(super) reset: f64,
    pub(super) lie: f64,
}

impl Faults {
    /// No faults yet.
    pub fn seeded(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), freeze: (0.0, 0), delay: 0.0, reset: 0.0, lie: 0.0 }
    }

    /// After working for a node, the device may do nothing for up to `steps` steps.
    #[must_use]
    pub fn with_freezes(self, chance: f64, steps: u32) -> Self {
        Self { freeze: (chance, steps), ..self }
    }

    /// A node may miss its turn in a step, so that others overtake it.
    #[must_use]
    pub fn with_delays(self, chance: f64) -> Self {
        Self { delay: chance, ..self }
    }

    /// After working for a node, the device may [reset](super::Behaviour::reset).
    #[must_use]
    pub fn with_resets(self, chance: f64) -> Self {
        Self { reset: chance, ..self }
    }

    /// After working for a node, the device may give it a
    /// [false completion](super::Behaviour::lie).
    #[must_use]
    pub fn with_lies(self, chance: f64) -> Self {
        Self { lie: chance, ..self }
    }

    pub(super) fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.f64() < chance
    }
}
