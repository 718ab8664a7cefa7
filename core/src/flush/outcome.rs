//! The outcome of an operation or a flush, and the callback that receives it.

/// How an operation or a flush ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The operation reached its target.
    Done,
    /// The operation may not have reached its target.
    Failed,
}

/// The callback for one outcome: a closure, or an [`Operation`](super::Operation) of another chain.
///
/// A flush's completion runs wherever its last operation completes, so it must be fit to run there.
pub trait Completion {
    /// Reports the outcome.
    fn complete(self, outcome: Outcome);
}

impl<F: FnOnce(Outcome)> Completion for F {
    fn complete(self, outcome: Outcome) {
        self(outcome);
    }
}
