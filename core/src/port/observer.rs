//! A read-only view of a window, for code that looks at both sides' lines.
//!
//! Every load goes through [`Window::load_any`], so none can discard a write that is under way.

use super::{OutOfRange, Window};

/// A window that loads words from any line, and refuses every other access.
pub(crate) struct Observer<'a, W>(pub(crate) &'a W);

impl<W: Window> Window for Observer<'_, W> {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.0.load_any(offset)
    }

    fn read_word(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.0.load_any(offset)
    }

    fn store_release(&self, _: usize, _: u32) -> Result<(), OutOfRange> {
        Err(OutOfRange)
    }

    fn read(&self, _: usize, _: &mut [u8]) -> Result<(), OutOfRange> {
        Err(OutOfRange)
    }

    fn write(&self, _: usize, _: &[u8]) -> Result<(), OutOfRange> {
        Err(OutOfRange)
    }

    fn fence(&self) {}
}
