//! A count of FIFOs, as the NIC reports it in one register.

/// How many FIFOs of one kind a node has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fifos {
    /// The number of FIFOs, the reserved ones included.
    pub count: u16,
    /// The number of FIFOs, the last ones, that are kept for the system.
    pub reserved: u16,
}

impl Fifos {
    pub(super) const fn usable(self) -> u16 {
        self.count.saturating_sub(self.reserved)
    }
}

impl From<u32> for Fifos {
    fn from(bits: u32) -> Self {
        Self { count: bits as u16, reserved: (bits >> 16) as u16 }
    }
}

impl From<Fifos> for u32 {
    fn from(fifos: Fifos) -> Self {
        Self::from(fifos.count) | Self::from(fifos.reserved) << 16
    }
}
