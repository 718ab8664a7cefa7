//! The addresses of receive contexts, and the names of processes.
//!
//! Neither is checked against a fabric here; a geometry does that.

use core::fmt;
use core::str::FromStr;

use crate::Error;

/// The address of a receive context: five torus coordinates and the number of a reception FIFO.
///
/// [`Geometry`](super::Geometry) makes and checks them. `docs/nic.md` has the bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(u32);

/// The lowest bit of each coordinate, and how many values it has.
const SHIFTS: [u32; 5] = [24, 18, 12, 6, 0];
pub(super) const MAX_SHAPE: [u8; 5] = [16, 16, 16, 16, 2];
/// The number of the FIFO has five bits here, and four more there.
const FIFO_LOW: u32 = 1;
const FIFO_HIGH: u32 = 28;
pub(super) const MAX_FIFOS: u16 = 512;

impl Address {
    /// Makes an address from its bits. Any value will do; a wrong one is refused when it is used.
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// Returns the address as a number.
    pub const fn to_bits(self) -> u32 {
        self.0
    }

    /// The caller has checked the numbers against the limits above.
    pub(super) fn new(coordinates: [u8; 5], fifo: u16) -> Self {
        let fifo = u32::from(fifo & 31) << FIFO_LOW | u32::from(fifo >> 5) << FIFO_HIGH;
        let fields = coordinates.into_iter().zip(SHIFTS);
        Self(fields.fold(fifo, |bits, (coordinate, shift)| bits | u32::from(coordinate) << shift))
    }

    pub(super) fn coordinates(self) -> [u8; 5] {
        let mut coordinates = MAX_SHAPE;
        for (coordinate, shift) in coordinates.iter_mut().zip(SHIFTS) {
            *coordinate = (self.0 >> shift) as u8 & (*coordinate - 1);
        }
        coordinates
    }

    pub(super) fn fifo(self) -> u16 {
        (self.0 >> FIFO_LOW & 31 | self.0 >> FIFO_HIGH << 5) as u16
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Address({:#010x})", self.0)
    }
}

/// The name of a process: `a.b.c.d.e.t`, its node's coordinates and its number on that node.
///
/// ```
/// use lapwing::link::nic::Name;
///
/// let name: Name = "1.0.0.3.1.2".parse()?;
/// assert_eq!((name.coordinates, name.process), ([1, 0, 0, 3, 1], 2));
/// assert!("1.0.0.3.1".parse::<Name>().is_err());
/// # Ok::<(), lapwing::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    /// The torus coordinates of the process's node.
    pub coordinates: [u8; 5],
    /// The number of the process on its node.
    pub process: u16,
}

impl FromStr for Name {
    type Err = Error;

    /// Parses six decimal numbers with dots between them, and space around the whole.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The splitting of `str` links in a panic.
        fn number<T: TryFrom<u32>>(part: Option<&[u8]>) -> Result<T, Error> {
            let add = |sum: u32, &digit: &u8| {
                sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?)
            };
            let value =
                part.filter(|part| !part.is_empty()).and_then(|part| part.iter().try_fold(0, add));
            value.and_then(|value| value.try_into().ok()).ok_or(Error::BadName)
        }
        let mut parts = text.as_bytes().trim_ascii().split(|&byte| byte == b'.');
        let mut coordinates = [0; 5];
        for coordinate in &mut coordinates {
            *coordinate = number(parts.next())?;
        }
        let name = Self { coordinates, process: number(parts.next())? };
        parts.next().map_or(Ok(name), |_| Err(Error::BadName))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.coordinates.iter().try_for_each(|coordinate| write!(f, "{coordinate}."))?;
        write!(f, "{}", self.process)
    }
}
