//! The round-robin list of groups, doubly linked through the groups themselves.
//!
//! A [`List`] owns the links of its members. A group is in at most one list at a time.

use core::num::NonZeroU16;

use crate::ConfigError;

/// One queue of an [`Arbiter`](super::Arbiter), and its place in the round-robin order.
#[derive(Debug, Default)]
pub struct Group<Q> {
    queue: Q,
    is_listed: bool,
    previous: Link,
    next: Link,
}

impl<Q> Group<Q> {
    /// Creates a group around `queue`. It is all zeros if the queue is.
    pub const fn new(queue: Q) -> Self {
        Self { queue, is_listed: false, previous: Link::NONE, next: Link::NONE }
    }

    #[inline]
    pub(super) fn queue(&self) -> &Q {
        &self.queue
    }

    #[inline]
    pub(super) fn queue_mut(&mut self) -> &mut Q {
        &mut self.queue
    }

    pub(super) fn is_listed(&self) -> bool {
        self.is_listed
    }
}

/// The index of a group plus one, so that none is zero.
#[derive(Clone, Copy, Debug, Default)]
struct Link(Option<NonZeroU16>);

impl Link {
    const NONE: Self = Self(None);

    /// Links to the group at `index`, which is below 65,535.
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

/// The two ends of a list of groups.
#[derive(Debug)]
pub(super) struct List {
    first: Link,
    last: Link,
}

impl List {
    pub(super) const EMPTY: Self = Self { first: Link::NONE, last: Link::NONE };

    /// Creates an empty list, and unlinks `groups` from that of any earlier arbiter.
    pub(super) fn new<Q>(groups: &mut [Group<Q>]) -> Result<Self, ConfigError> {
        u16::try_from(groups.len()).or(Err(ConfigError::Count))?;
        groups.iter_mut().for_each(|group| group.is_listed = false);
        Ok(Self::EMPTY)
    }

    #[inline]
    pub(super) fn first(&self) -> Option<usize> {
        self.first.index()
    }

    /// Appends a group that is in no list.
    #[inline]
    pub(super) fn push<Q>(&mut self, groups: &mut [Group<Q>], index: usize) {
        let Some(group) = groups.get_mut(index) else { return };
        group.is_listed = true;
        group.previous = self.last;
        group.next = Link::NONE;
        match self.last.follow(groups) {
            Some(last) => last.next = Link::to(index),
            None => self.first = Link::to(index),
        }
        self.last = Link::to(index);
    }

    /// Removes a group that is in this list or in none.
    #[inline]
    pub(super) fn remove<Q>(&mut self, groups: &mut [Group<Q>], index: usize) {
        let Some(group) = groups.get_mut(index).filter(|group| group.is_listed) else { return };
        let Group { previous, next, .. } = *group;
        group.is_listed = false;
        match previous.follow(groups) {
            Some(group) => group.next = next,
            None => self.first = next,
        }
        match next.follow(groups) {
            Some(group) => group.previous = previous,
            None => self.last = previous,
        }
    }
}
