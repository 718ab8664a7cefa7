//! The queues that an arbiter can serve: the trait, and an array-backed implementation.

/// A queue that can also take an item back at its front.
///
/// A push that follows a pop must succeed. [`Bounded`] holds any item; the queue of an SCB pool
/// needs no memory of its own.
#[expect(clippy::len_without_is_empty, reason = "the arbiter needs only this much")]
pub trait Queue {
    /// The type of the queued items.
    type Item;

    /// Returns the number of items in the queue.
    fn len(&self) -> usize;

    /// Adds `item` to the back of the queue.
    ///
    /// # Errors
    /// The queue is full; the item is returned.
    fn push_back(&mut self, item: Self::Item) -> Result<(), Self::Item>;

    /// Adds `item` to the front of the queue.
    ///
    /// # Errors
    /// The queue is full; the item is returned.
    fn push_front(&mut self, item: Self::Item) -> Result<(), Self::Item>;

    /// Removes and returns the item at the front of the queue.
    fn pop_front(&mut self) -> Option<Self::Item>;
}

/// A queue with room for `N` items.
#[derive(Debug)]
pub struct Bounded<T, const N: usize>(heapless::Deque<T, N>);

impl<T, const N: usize> Bounded<T, N> {
    /// Creates an empty queue.
    pub const fn new() -> Self {
        Self(heapless::Deque::new())
    }
}

impl<T, const N: usize> Default for Bounded<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> Queue for Bounded<T, N> {
    type Item = T;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn push_back(&mut self, item: T) -> Result<(), T> {
        self.0.push_back(item)
    }

    fn push_front(&mut self, item: T) -> Result<(), T> {
        self.0.push_front(item)
    }

    fn pop_front(&mut self) -> Option<T> {
        self.0.pop_front()
    }
}
