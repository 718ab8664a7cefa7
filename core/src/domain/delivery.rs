//! The fragment or the work that the handler is processing.
//!
//! A handler gets the whole domain, and its calls of `read`, `keep` and `defer` refer to the
//! fragment or work of its event. [`Delivery`] remembers that from the start of the call to its
//! end, and forgets it if the handler ends the epoch meanwhile.

use super::rx::Fragment;

/// The subject of an event that the handler can defer.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Subject {
    #[default]
    Nothing,
    Fragment(Fragment),
    Work,
}

/// The current call of the handler.
#[derive(Debug, Default)]
pub(super) struct Delivery {
    subject: Subject,
    lane: usize,
    is_deferred: bool,
}

impl Delivery {
    #[inline]
    pub(super) fn begin(&mut self, lane: usize, subject: Subject) {
        *self = Self { subject, lane, is_deferred: false };
    }

    /// Ends the delivery, and returns its subject.
    #[inline]
    pub(super) fn end(&mut self) -> Subject {
        core::mem::take(&mut self.subject)
    }

    /// Forgets the subject if it is on `lane`, whose epoch has ended.
    pub(super) fn cancel(&mut self, lane: usize) {
        if self.lane == lane {
            self.subject = Subject::Nothing;
        }
    }

    pub(super) fn defer(&mut self) {
        self.is_deferred = true;
    }

    #[inline]
    pub(super) fn is_deferred(&self) -> bool {
        self.is_deferred
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        matches!(self.subject, Subject::Nothing)
    }

    /// Returns the lane of the current or last delivery.
    #[inline]
    pub(super) fn lane(&self) -> usize {
        self.lane
    }

    #[inline]
    pub(super) fn fragment(&self) -> Option<&Fragment> {
        if let Subject::Fragment(fragment) = &self.subject { Some(fragment) } else { None }
    }

    /// Returns whether the handler is being called for something on `lane`.
    pub(super) fn is_on(&self, lane: usize) -> bool {
        self.lane == lane && !self.is_idle()
    }

    /// Returns whether the handler is being called for the work of `lane`.
    pub(super) fn is_work_on(&self, lane: usize) -> bool {
        self.lane == lane && matches!(self.subject, Subject::Work)
    }
}
