//! The queues that an arbiter can serve.

/// A queue that can also take an item back at its front.
///
/// A push that follows a pop must succeed. [`Bounded`] holds any item; the queue of an SCB pool
/// needs no memory of its own.
#[expect(clippy::len_without_is_empty, reason = "the arbiter needs only this much")]
pub trait Queue {
    /// What it holds.
    type Item;

    /// How many items it holds.
    fn len(&self) -> usize;

    /// Adds `item` last.
    ///
    /// # Errors
    /// The queue is full; the item comes back.
    fn push_back(&mut self, item: Self::Item) -> Result<(), Self::Item>;

    /// Adds `item` first.
    ///
    /// # Errors
    /// The queue is full; the item comes back.
    fn push_front(&mut self, item: Self::Item) -> Result<(), Self::Item>;

    /// Takes the first item.
    fn pop_front(&mut self) -> Option<Self::Item>;
}

/// A queue with room for `N` items.
#[derive(Debug)]
pub struct Bounded<T, const N: usize>(heapless::Deque<T, N>);

impl<T, const N: usize> Bounded<T, N> {
    /// An empty queue.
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
