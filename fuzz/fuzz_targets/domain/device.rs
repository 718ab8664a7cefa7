//! A datagram device between two sides. Each knows the other's lane `n` as node `n`.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::task::Waker;

use arbitrary::Arbitrary;
use lapwing::port::{DATAGRAM_SIZE, Exchange, PostError, Posted, Target};

type Bytes = [u8; DATAGRAM_SIZE];

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Fault {
    /// The next few posts find the device short of resources.
    Refuse(u8),
    FailNext,
    FailWaiting(bool),
}

#[derive(Clone, Default)]
struct Port {
    posts: Vec<(Target, Bytes)>,
    done: VecDeque<(Posted, Bytes)>,
    refusals: Vec<PostError>,
    armed: Option<Waker>,
}

impl Port {
    fn take(&mut self, target: Target) -> Option<(Target, Bytes)> {
        let at = self.posts.iter().position(|post| post.0 == target)?;
        Some(self.posts.remove(at))
    }

    fn finish(&mut self, target: Target, result: Result<u16, PostError>, incoming: Bytes) {
        self.done.push_back((Posted { target, result }, incoming));
        self.armed.take().into_iter().for_each(Waker::wake);
    }

    fn abort(&mut self, target: Target, error: PostError) {
        if self.take(target).is_some() {
            self.finish(target, Err(error), [0; DATAGRAM_SIZE]);
        }
    }
}

#[derive(Default)]
pub struct Device(RefCell<[Port; 2]>);

impl Device {
    /// A handle for a side that has just started, and so has no posts.
    pub fn open(&self, side: usize, interrupt: Waker) -> Handle<'_> {
        self.0.borrow_mut()[side] = Port::default();
        Handle { device: self, side, interrupt }
    }

    /// Runs `action`, and then takes back all that it did to the device.
    pub fn undoing(&self, action: impl FnOnce()) {
        let saved = self.0.borrow().clone();
        action();
        self.0.replace(saved);
    }

    pub fn inject(&self, side: usize, fault: Fault) {
        let port = &mut self.0.borrow_mut()[side];
        match fault {
            Fault::Refuse(count) => {
                port.refusals = vec![PostError::Resource; usize::from(count % 8)];
            }
            Fault::FailNext => port.refusals = vec![PostError::Io],
            Fault::FailWaiting(lane) => port.abort(Target::Node(lane.into()), PostError::Io),
        }
    }

    /// Makes the exchanges that the posts of `side` allow.
    fn meet(&self, side: usize) {
        let mut ports = self.0.borrow_mut();
        let [ours, theirs] = ports.get_disjoint_mut([side, 1 - side]).unwrap();
        for (bound, outgoing) in ours.posts.clone() {
            let Target::Node(node) = bound else { continue };
            if let Some((met, answer)) =
                theirs.take(bound).or_else(|| theirs.take(Target::Wildcard))
            {
                ours.take(bound);
                ours.finish(bound, Ok(node), answer);
                theirs.finish(met, Ok(node), outgoing);
            }
        }
    }
}

pub struct Handle<'a> {
    device: &'a Device,
    side: usize,
    interrupt: Waker,
}

impl Exchange for Handle<'_> {
    fn post(&mut self, target: Target, datagram: &Bytes) -> Result<(), PostError> {
        {
            let port = &mut self.device.0.borrow_mut()[self.side];
            assert!(port.take(target).is_none(), "a second post for {target:?}");
            port.refusals.pop().map_or(Ok(()), Err)?;
            port.posts.push((target, *datagram));
        }
        self.device.meet(self.side);
        self.device.meet(1 - self.side);
        Ok(())
    }

    fn cancel(&mut self, target: Target) {
        self.device.0.borrow_mut()[self.side].abort(target, PostError::Cancelled);
    }

    fn complete(&mut self, incoming: &mut Bytes) -> Option<Posted> {
        let (posted, datagram) = self.device.0.borrow_mut()[self.side].done.pop_front()?;
        *incoming = datagram;
        Some(posted)
    }

    fn arm(&mut self) -> bool {
        let port = &mut self.device.0.borrow_mut()[self.side];
        port.armed = Some(self.interrupt.clone());
        port.done.is_empty()
    }
}
