//! The core's port traits, on C's memory and callbacks.

#[cfg(feature = "noncoherent")]
mod noncoherent;

use core::ffi::c_void;

use lapwing::port::Doorbell;
#[cfg(not(feature = "noncoherent"))]
pub(crate) use lapwing::port::Memory as Shared;

#[cfg(feature = "noncoherent")]
pub(crate) use self::noncoherent::{Hooks, Shared};

/// An optional function that takes only its context.
#[derive(Clone, Copy)]
pub(crate) struct Callback {
    function: Option<unsafe extern "C" fn(*mut c_void)>,
    context: *mut c_void,
}

impl Callback {
    /// # Safety
    /// `function` may be called with `context` wherever the result or a copy is used.
    pub(crate) unsafe fn new(
        function: Option<unsafe extern "C" fn(*mut c_void)>,
        context: *mut c_void,
    ) -> Self {
        Self { function, context }
    }
}

impl Doorbell for Callback {
    fn ring(&self) {
        if let Some(function) = self.function {
            // SAFETY: `new` was promised this.
            unsafe { function(self.context) }
        }
    }
}
