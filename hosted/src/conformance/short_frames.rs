//! A wrapper that shortens a link's frames, so that the checks' messages take several on any link.

use lapwing::Error;
use lapwing::link::{Backlog, Frame, Interest, Label, Link, Payload, Presence};

use super::Fabric;

const MAX_FRAME: usize = 256;

/// A link, or a fabric of links, with frames of at most 256 bytes.
pub struct ShortFrames<T>(pub T);

impl<F: Fabric> Fabric for ShortFrames<F> {
    type Link = ShortFrames<F::Link>;

    fn new(peers: usize) -> Self {
        Self(F::new(peers))
    }

    fn open(&self, node: usize) -> Self::Link {
        ShortFrames(self.0.open(node))
    }
}

/// Defines methods that call the wrapped link's.
macro_rules! forward {
    ($(fn $name:ident(&mut self $(, $argument:ident: $type:ty)*) $(-> $result:ty)?;)*) => {
        $(fn $name(&mut self $(, $argument: $type)*) $(-> $result)? {
            self.0.$name($($argument),*)
        })*
    };
    ($(fn $name:ident(&self $(, $argument:ident: $type:ty)*) -> $result:ty;)*) => {
        $(fn $name(&self $(, $argument: $type)*) -> $result {
            self.0.$name($($argument),*)
        })*
    };
}

impl<L: Link> Link for ShortFrames<L> {
    fn max_frame(&self, lane: usize) -> usize {
        self.0.max_frame(lane).min(MAX_FRAME)
    }

    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Payload) -> Result<(), Error> {
        let len = payload.max_len();
        assert!(len <= self.max_frame(lane), "the domain has sent a frame of {len} bytes");
        self.0.send(lane, label, payload)
    }

    /// A link that reads its socket only in polls relies on its descriptor to cause one. The checks
    /// wait on no descriptor, so this poll stands for that.
    fn arm(&mut self, lane: usize, interest: &Interest) -> bool {
        !self.0.begin_poll(0) && self.0.arm(lane, interest)
    }

    forward! {
        fn connect(&mut self, lane: usize) -> Result<(), Error>;
        fn reset(&mut self, lane: usize) -> u64;
        fn has_room(&mut self, lane: usize, len: usize) -> Result<(), Error>;
        fn peek(&mut self, lane: usize) -> Result<Frame, Error>;
        fn consume(&mut self, lane: usize, frame: &Frame);
        fn peek_after(&mut self, lane: usize, previous: &Frame) -> Result<Frame, Error>;
        fn acknowledge(&mut self, lane: usize);
        fn request_confirmation(&mut self, lane: usize) -> Result<(), Error>;
        fn probe(&mut self, lane: usize) -> Result<Presence, Error>;
        fn begin_poll(&mut self, elapsed_micros: u32) -> bool;
        fn end_poll(&mut self) -> Option<u32>;
        fn arm_poll(&mut self) -> bool;
        fn open_lane(&mut self, lane: usize) -> Result<(), Error>;
        fn close_lane(&mut self, lane: usize);
        fn hang_up(&mut self);
    }

    forward! {
        fn confirmed(&self, lane: usize) -> u64;
        fn read(&self, lane: usize, frame: &Frame, at: usize, to: &mut [u8]) -> Result<(), Error>;
        fn lanes(&self) -> usize;
        fn has_frame(&self, lane: usize) -> bool;
        fn backlog(&self, lane: usize) -> Backlog;
        fn is_full(&self) -> bool;
        fn is_lingering(&self) -> bool;
        fn incarnation(&self) -> Option<u32>;
    }
}
