//! A wire of any kind, on which a test chooses the packets that get through.

use std::cell::RefCell;
use std::rc::Rc;

use lapwing::port::Wire;

type Filter = Box<dyn FnMut(&[u8]) -> bool>;

/// A handle on the filter of a wire, which at first passes everything.
#[derive(Clone, Default)]
pub(super) struct Tap(Rc<RefCell<Option<Filter>>>);

impl Tap {
    pub(super) fn on(&self, wire: impl Wire + 'static) -> Tapped {
        Tapped(Box::new(wire), self.clone())
    }

    /// Loses each later packet unless `passes` says otherwise.
    pub(super) fn filter(&self, passes: impl FnMut(&[u8]) -> bool + 'static) {
        self.0.replace(Some(Box::new(passes)));
    }
}

pub(super) struct Tapped(Box<dyn Wire>, Tap);

impl Wire for Tapped {
    fn mtu(&self) -> usize {
        self.0.mtu()
    }

    fn is_ready(&mut self) -> bool {
        self.0.is_ready()
    }

    fn send(&mut self, peer: u16, packet: &[u8]) {
        if self.1.0.borrow_mut().as_mut().is_none_or(|passes| passes(packet)) {
            self.0.send(peer, packet);
        }
    }

    fn flush(&mut self) {
        self.0.flush();
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<(u16, usize)> {
        self.0.recv(buffer)
    }

    fn checksum(&self, bytes: &[u8]) -> Option<u32> {
        self.0.checksum(bytes)
    }

    fn arm(&mut self, wants_room: bool) -> bool {
        self.0.arm(wants_room)
    }
}
