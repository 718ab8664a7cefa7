//! The order in which groups are served: a list that is linked through the groups themselves.

use core::num::NonZeroU16;

use crate::ConfigError;

/// One queue of an [`Arbiter`](super::Arbiter), and its place in the line.
#[derive(Debug, Default)]
pub struct Group<Q> {
    pub(super) queue: Q,
    in_line: bool,
    before: Link,
    after: Link,
}

impl<Q> Group<Q> {
    /// A group around `queue`. It is all zeros if the queue is.
    pub const fn new(queue: Q) -> Self {
        Self { queue, in_line: false, before: Link::NONE, after: Link::NONE }
    }

    pub(super) fn is_in_line(&self) -> bool {
        self.in_line
    }
}

/// The index of a group plus one, so that none is zero.
#[derive(Clone, Copy, Debug, Default)]
struct Link(Option<NonZeroU16>);

impl Link {
    const NONE: Self = Self(None);

    /// `index` is below 65,535.
    #[inline]
    fn to(index: usize) -> Self {
        Self(NonZeroU16::new(index as u16 + 1))
    }

    #[inline]
    fn index(self) -> Option<usize> {
        self.0.map(|link| usize::from(link.get()) - 1)
    }

    #[inline]
    fn follow<Q>(self, groups: &mut [Group<Q>]) -> Option<&mut Group<Q>> {
        groups.get_mut(self.index()?)
    }
}

#[derive(Debug)]
pub(super) struct Line {
    first: Link,
    last: Link,
}

impl Line {
    pub(super) const EMPTY: Self = Self { first: Link::NONE, last: Link::NONE };

    /// An empty line for `groups`, which an earlier arbiter may have left in its own.
    pub(super) fn over<Q>(groups: &mut [Group<Q>]) -> Result<Self, ConfigError> {
        u16::try_from(groups.len()).or(Err(ConfigError::Count))?;
        groups.iter_mut().for_each(|group| group.in_line = false);
        Ok(Self::EMPTY)
    }

    #[inline]
    pub(super) fn first(&self) -> Option<usize> {
        self.first.index()
    }

    /// Adds a group that is in no line.
    #[inline]
    pub(super) fn push<Q>(&mut self, groups: &mut [Group<Q>], index: usize) {
        let Some(group) = groups.get_mut(index) else { return };
        (group.in_line, group.before, group.after) = (true, self.last, Link::NONE);
        *self.last.follow(groups).map_or(&mut self.first, |last| &mut last.after) = Link::to(index);
        self.last = Link::to(index);
    }

    /// Removes a group that is in this line or in none.
    #[inline]
    pub(super) fn remove<Q>(&mut self, groups: &mut [Group<Q>], index: usize) {
        let Some(group) = groups.get_mut(index).filter(|group| group.in_line) else { return };
        let (before, after) = (group.before, group.after);
        group.in_line = false;
        *before.follow(groups).map_or(&mut self.first, |group| &mut group.after) = after;
        *after.follow(groups).map_or(&mut self.last, |group| &mut group.before) = before;
    }
}
