//! A device's registers, and types that say what each allows.

use core::fmt;
use core::marker::PhantomData;

use super::OutOfRange;

/// Access to the 32-bit, little-endian registers of a device. Offsets count bytes.
///
/// Each method includes the barriers that order it against memory which the device reads and
/// writes. [`register_map!`](crate::register_map) gives the registers names and types.
pub trait Registers {
    /// Reads a register in one access, before any later access to memory.
    ///
    /// # Errors
    /// There is no register at `offset`.
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange>;

    /// Writes a register in one access, after all earlier reads and writes of memory.
    ///
    /// # Errors
    /// There is no register at `offset`.
    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange>;

    /// Orders earlier writes, to registers or memory, before any later read. A bus may still hold
    /// a write back until a register of the same device is read.
    fn fence(&self);
}

impl<R: Registers + ?Sized> Registers for &R {
    #[inline]
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        R::load_acquire(self, offset)
    }

    #[inline]
    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        R::store_release(self, offset, value)
    }

    #[inline]
    fn fence(&self) {
        R::fence(self);
    }
}

/// The offset of a register that holds a `T`.
///
/// Use it as [`ReadOnly`], [`WriteOnly`] or [`ReadWrite`].
pub struct Register<T, const READ: bool, const WRITE: bool> {
    offset: usize,
    value: PhantomData<fn(T) -> T>,
}

/// A register that a driver can only read.
///
/// ```compile_fail,E0599
/// # use lapwing::port::{Mmio, ReadOnly};
/// fn clear(device: &Mmio, status: ReadOnly) {
///     status.write(device, 0);
/// }
/// ```
pub type ReadOnly<T = u32> = Register<T, true, false>;
/// A register that a driver can only write.
///
/// ```compile_fail,E0599
/// # use lapwing::port::{Mmio, WriteOnly};
/// fn look(device: &Mmio, doorbell: WriteOnly) {
///     doorbell.read(device);
/// }
/// ```
pub type WriteOnly<T = u32> = Register<T, false, true>;
/// A register that a driver can read and write.
pub type ReadWrite<T = u32> = Register<T, true, true>;

impl<T, const READ: bool, const WRITE: bool> Register<T, READ, WRITE> {
    /// Names the register at `offset`.
    pub const fn at(offset: usize) -> Self {
        Self { offset, value: PhantomData }
    }

    /// Returns the register's offset in bytes.
    pub const fn offset(self) -> usize {
        self.offset
    }
}

impl<T: From<u32>, const WRITE: bool> Register<T, true, WRITE> {
    /// Reads the register, with [`Registers::load_acquire`].
    ///
    /// # Errors
    /// `device` has no such register.
    #[inline]
    pub fn read(self, device: &impl Registers) -> Result<T, OutOfRange> {
        device.load_acquire(self.offset).map(T::from)
    }
}

impl<T: Into<u32>, const READ: bool> Register<T, READ, true> {
    /// Writes the register, with [`Registers::store_release`].
    ///
    /// # Errors
    /// `device` has no such register.
    #[inline]
    pub fn write(self, device: &impl Registers, value: T) -> Result<(), OutOfRange> {
        device.store_release(self.offset, value.into())
    }
}

impl<T, const READ: bool, const WRITE: bool> Clone for Register<T, READ, WRITE> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const READ: bool, const WRITE: bool> Copy for Register<T, READ, WRITE> {}

impl<T, const READ: bool, const WRITE: bool> fmt::Debug for Register<T, READ, WRITE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Register({:#x})", self.offset)
    }
}

/// Defines a block of registers: a struct with a typed [`Register`](crate::port::Register) for
/// each, a `SIZE`, and `at(base)` to place it.
///
/// ```
/// use lapwing::port::{Mmio, ReadOnly, ReadWrite, WriteOnly};
///
/// lapwing::register_flags! {
///     struct Status {
///         const BUSY = 1 << 0;
///     }
/// }
/// lapwing::register_map! {
///     struct Uart[0x10] {
///         0x0 => data: WriteOnly,
///         0x4 => status: ReadOnly<Status>,
///         0xC => divider: ReadWrite,
///     }
/// }
/// const UART: Uart = Uart::at(0);
///
/// // A driver takes the address from its platform.
/// let base = Box::leak(Box::new([0_u32; 4])).as_mut_ptr();
/// // SAFETY: the memory is never freed, and nothing else refers to it.
/// let device = unsafe { Mmio::new(base, Uart::SIZE) };
/// UART.divider.write(&device, 16)?;
/// if !UART.status.read(&device)?.contains(Status::BUSY) {
///     UART.data.write(&device, b'A'.into())?;
/// }
/// assert_eq!(UART.divider.read(&device)?, 16);
/// # Ok::<(), lapwing::port::OutOfRange>(())
/// ```
///
/// A block does not compile unless its offsets are aligned, ascend, and lie within its size:
///
/// ```compile_fail,E0080
/// # use lapwing::port::ReadOnly;
/// lapwing::register_map! {
///     struct Overlapping[8] {
///         4 => first: ReadOnly,
///         4 => second: ReadOnly,
///     }
/// }
/// ```
#[macro_export]
macro_rules! register_map {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident[$size:expr] {
            $($(#[$field_meta:meta])* $offset:literal => $field:ident: $type:ty),* $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug)]
        $vis struct $name {
            $($(#[$field_meta])* $vis $field: $type,)*
        }

        impl $name {
            /// The size of the register block in bytes.
            $vis const SIZE: usize = $size;

            /// Places the register block at the offset `base`.
            $vis const fn at(base: usize) -> Self {
                Self { $($field: <$type>::at(base.saturating_add($offset)),)* }
            }
        }

        const _: () = {
            let mut free: usize = 0;
            $(
                assert!(usize::is_multiple_of($offset, 4), "a register is misaligned");
                assert!(usize::checked_sub($offset, free).is_some(), "registers overlap, or do not ascend");
                free = $offset + 4;
            )*
            assert!(free <= $name::SIZE, "a register lies outside its block");
        };
    };
}

/// Defines the bits of a register, as `bitflags!` does, in a type that a
/// [`Register`](crate::port::Register) can hold. Unknown bits are kept.
///
/// [`register_map!`](crate::register_map) has an example.
#[macro_export]
macro_rules! register_flags {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($flags:tt)* }) => {
        $crate::port::bitflags! {
            $(#[$meta])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            $vis struct $name: u32 { $($flags)* }
        }

        impl From<u32> for $name {
            fn from(bits: u32) -> Self {
                Self::from_bits_retain(bits)
            }
        }

        impl From<$name> for u32 {
            fn from(flags: $name) -> Self {
                flags.bits()
            }
        }
    };
}
