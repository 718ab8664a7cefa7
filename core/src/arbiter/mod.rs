//! Fair service for many queues: each group of waiting work gets a turn of a few items.
//!
//! A group is a queue, usually one endpoint's. Scheduled groups stand in a line, newcomers last.
//! [`Arbiter::dispatch`] offers the items of the first group to a function, whose [`Verdict`] says
//! what happens next. Order holds within a group, and not between groups.
//!
//! Nothing but [`purge`](Arbiter::purge) takes longer with more groups or more items.
//!
//! # Example
//!
//! ```
//! use core::num::NonZeroU16;
//! use lapwing::arbiter::{Arbiter, Bounded, Group, Verdict};
//!
//! let mut groups = [const { Group::new(Bounded::<char, 4>::new()) }; 2];
//! let mut arbiter = Arbiter::new(&mut groups, NonZeroU16::new(2).unwrap())?;
//! for (group, items) in [(0, "abc"), (1, "xyz")] {
//!     items.chars().try_for_each(|item| arbiter.push_back(group, item)).unwrap();
//!     arbiter.schedule(group);
//! }
//!
//! // A link with room for five.
//! let mut link = String::new();
//! arbiter.dispatch(100, |_group, item| {
//!     if link.len() == 5 {
//!         return Verdict::Stop(item);
//!     }
//!     link.push(item);
//!     Verdict::Remove
//! });
//! assert_eq!((link.as_str(), arbiter.queued(1)), ("abxyc", 1));
//! # Ok::<(), lapwing::ConfigError>(())
//! ```

mod line;
mod queue;

use core::num::NonZeroU16;

pub use line::Group;
pub use queue::{Bounded, Queue};

use self::line::Line;
use crate::ConfigError;

/// What becomes of an item that was offered, and of its group. An item that is handed back stays
/// first in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict<T> {
    /// The item is done with, sent or failed. The group goes on until its quota is used.
    Remove,
    /// The item has made progress and has more to do. The group's turn ends, and may come again
    /// in this dispatch.
    NextGroup(T),
    /// The group leaves the line until it is [scheduled](Arbiter::schedule) again.
    Deschedule(T),
    /// The group sits out the rest of this dispatch, and then joins the end of the line.
    Reschedule(T),
    /// The dispatch ends. The next one begins with this item.
    Stop(T),
}

/// A line of groups that the caller lends; see [the module](self).
///
/// A group is named by its index. One that is out of range acts as empty and full at once.
#[derive(Debug)]
pub struct Arbiter<'a, Q> {
    groups: &'a mut [Group<Q>],
    line: Line,
    quota: NonZeroU16,
    /// How many items the first group has had in its turn. A turn outlasts a dispatch, or a group
    /// that fills the link every time would stay first for ever.
    served: u16,
}

impl<'a, Q: Queue> Arbiter<'a, Q> {
    /// An arbiter that gives each group up to `quota` items in a turn. No group is scheduled.
    ///
    /// # Errors
    /// [`ConfigError::Count`] if there are over 65,535 groups.
    pub fn new(groups: &'a mut [Group<Q>], quota: NonZeroU16) -> Result<Self, ConfigError> {
        let line = Line::over(groups)?;
        Ok(Self { groups, line, quota, served: 0 })
    }

    /// Adds `item` last in `group`. That does not schedule the group.
    ///
    /// # Errors
    /// The group is full; the item comes back.
    #[inline]
    pub fn push_back(&mut self, group: usize, item: Q::Item) -> Result<(), Q::Item> {
        match self.groups.get_mut(group) {
            Some(group) => group.queue.push_back(item),
            None => Err(item),
        }
    }

    /// Adds `item` first in `group`. That does not schedule the group.
    ///
    /// # Errors
    /// The group is full; the item comes back.
    #[inline]
    pub fn push_front(&mut self, group: usize, item: Q::Item) -> Result<(), Q::Item> {
        match self.groups.get_mut(group) {
            Some(group) => group.queue.push_front(item),
            None => Err(item),
        }
    }

    /// How many items wait in `group`. New work that must not overtake them may go only at 0.
    #[inline]
    pub fn queued(&self, group: usize) -> usize {
        self.groups.get(group).map_or(0, |group| group.queue.len())
    }

    /// Whether `group` is in the line.
    pub fn is_scheduled(&self, group: usize) -> bool {
        self.groups.get(group).is_some_and(Group::is_in_line)
    }

    /// Whether the line is empty, so that a dispatch would do nothing.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.line.first().is_none()
    }

    /// Puts `group` at the end of the line, unless it is empty or in the line already.
    #[inline]
    pub fn schedule(&mut self, group: usize) {
        if self.queued(group) > 0 && !self.is_scheduled(group) {
            self.line.push(self.groups, group);
        }
    }

    /// Takes `group` out of the line. Its items stay.
    pub fn deschedule(&mut self, group: usize) {
        if self.line.first() == Some(group) {
            self.served = 0;
        }
        self.line.remove(self.groups, group);
    }

    /// Offers items to `serve`, with the index of their group, until the line is empty, it says
    /// [`Stop`](Verdict::Stop), or `budget` offers have been made. Returns the number of offers.
    pub fn dispatch(
        &mut self,
        budget: usize,
        mut serve: impl FnMut(usize, Q::Item) -> Verdict<Q::Item>,
    ) -> usize {
        let mut resting = Line::EMPTY;
        let mut offers = 0;
        while offers < budget
            && let Some(group) = self.line.first()
        {
            offers += 1;
            // A group is in the line only while it has items, so `None` means a broken `Queue`.
            let verdict = self.pop_front(group).map_or(Verdict::Remove, |item| serve(group, item));
            match verdict {
                Verdict::Remove => {
                    self.served += 1;
                    if self.served == self.quota.get() || self.queued(group) == 0 {
                        self.end_turn(group);
                    }
                }
                Verdict::NextGroup(item) => {
                    self.put_back(group, item);
                    self.end_turn(group);
                }
                Verdict::Deschedule(item) => {
                    self.put_back(group, item);
                    self.deschedule(group);
                }
                Verdict::Reschedule(item) => {
                    self.put_back(group, item);
                    self.deschedule(group);
                    resting.push(self.groups, group);
                }
                Verdict::Stop(item) => {
                    self.put_back(group, item);
                    break;
                }
            }
        }
        while let Some(group) = resting.first() {
            resting.remove(self.groups, group);
            self.schedule(group);
        }
        offers
    }

    /// Offers each item of `group` to `keep`, in order, and keeps those that it hands back.
    pub fn purge(&mut self, group: usize, mut keep: impl FnMut(Q::Item) -> Option<Q::Item>) {
        for _ in 0..self.queued(group) {
            if let Some(item) = self.pop_front(group).and_then(&mut keep) {
                // There is room, as the item has just left.
                let _ = self.push_back(group, item);
            }
        }
        if self.queued(group) == 0 {
            self.deschedule(group);
        }
    }

    /// Takes the first item of a group, which must not be left empty in the line.
    #[inline]
    pub(crate) fn pop_front(&mut self, group: usize) -> Option<Q::Item> {
        self.groups.get_mut(group)?.queue.pop_front()
    }

    #[inline]
    fn put_back(&mut self, group: usize, item: Q::Item) {
        // There is room, as the item has just left.
        let _ = self.push_front(group, item);
    }

    #[inline]
    fn end_turn(&mut self, group: usize) {
        self.deschedule(group);
        self.schedule(group);
    }
}
