//! An upper bound on how much of a link is filled by unread messages and by what follows them.
//!
//! The frames of an access leave the link only after the messages before them, so they count too.

/// How much a lane holds in each direction, of a link that can look past unread messages.
#[derive(Clone, Copy)]
pub enum Capacity {
    RingBytes(usize),
    Frames(usize),
}

/// The longest header that the domain puts before a frame's data.
const HEADER: usize = 32;
/// A ring's own header and padding for one frame.
const RING_OVERHEAD: usize = 40;

/// A message, or an access with its reply.
struct Transfer {
    end: usize,
    id: u16,
    len: usize,
    /// The oldest id whose frames may come after this one's first.
    oldest_in_flight: u16,
}

/// All that the endpoints have accepted.
#[derive(Default)]
pub struct Traffic(Vec<Transfer>);

impl Traffic {
    pub fn add(&mut self, end: usize, id: u16, len: usize, oldest_in_flight: u16) {
        self.0.push(Transfer { end, id, len, oldest_in_flight });
    }

    /// Returns whether the link between `ends` surely has room for all since the message `unread`.
    pub fn fits(
        &self,
        ends: [usize; 2],
        unread: u16,
        max_frame: usize,
        capacity: Capacity,
    ) -> bool {
        let message = self.0.iter().find(|it| it.id == unread).expect("it was accepted");
        let later = self.0.iter().filter(|it| it.id >= message.oldest_in_flight);
        let mut frames = 0;
        let mut bytes = 0;
        for transfer in later.filter(|it| ends.contains(&it.end)) {
            frames += transfer.len.div_ceil(max_frame.saturating_sub(HEADER).max(1)).max(1);
            bytes += transfer.len;
        }
        match capacity {
            // The end of the ring may be skipped, if a frame does not fit there.
            Capacity::RingBytes(size) => {
                let skipped = bytes.min(max_frame) + HEADER + RING_OVERHEAD;
                bytes + frames * (HEADER + RING_OVERHEAD) + skipped <= size
            }
            Capacity::Frames(count) => frames <= count,
        }
    }
}
