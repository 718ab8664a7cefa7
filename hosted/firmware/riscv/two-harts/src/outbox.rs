//! The messages that wait for hart 0's timer interrupt, which sends them and frees their SCBs.

use lapwing::Error;
use lapwing::channel::Sender;
use lapwing::port::Memory;
use lapwing::ring::Produce;
use lapwing::scb::{Queue, Scb};
use spin::mutex::SpinMutex;

use crate::board::{self, Hart};

/// Counts of the timer interrupt's work.
#[derive(Clone, Copy)]
pub struct Counts {
    /// SCBs dropped.
    pub released: u32,
    /// Waits for room in the ring.
    pub stalls: u32,
}

struct Outbox {
    sender: Option<Sender<Memory, Hart>>,
    queue: Queue<'static>,
    /// The timer is off until the doorbell rings.
    is_stalled: bool,
    /// Nothing more will be posted.
    is_closing: bool,
    counts: Counts,
}

fn with_outbox<R>(action: impl FnOnce(&mut Outbox) -> R) -> R {
    static OUTBOX: SpinMutex<Outbox> = SpinMutex::new(Outbox {
        sender: None,
        queue: Queue::new(),
        is_stalled: false,
        is_closing: false,
        counts: Counts { released: 0, stalls: 0 },
    });

    // A handler would spin for ever on a lock that it had interrupted.
    riscv::interrupt::free(|| action(&mut OUTBOX.lock()))
}

/// Begins to send what has been posted.
pub fn open(sender: Sender<Memory, Hart>) {
    with_outbox(|outbox| {
        outbox.sender = Some(sender);
        board::start_timer();
    });
}

/// Queues the payload of `scb` as a message.
pub fn post(scb: Scb<'static>) {
    with_outbox(|outbox| outbox.queue.push_back(scb));
}

/// Asks for the sender to be closed once the queue is empty.
pub fn close() {
    with_outbox(|outbox| outbox.is_closing = true);
}

pub fn counts() -> Counts {
    with_outbox(|outbox| outbox.counts)
}

/// For the timer's handler: sends all that fits.
pub fn tick() {
    board::stop_timer();
    with_outbox(|outbox| {
        let Some(sender) = &mut outbox.sender else { return };
        while let Some(scb) = outbox.queue.front() {
            match sender.send(0, &scb[..]) {
                Ok(()) => {
                    // This takes no lock, so it can interrupt the pool's owner at any point.
                    drop(outbox.queue.pop_front());
                    outbox.counts.released += 1;
                }
                Err(Error::WouldBlock) => {
                    if sender.arm_send(scb.len()) {
                        outbox.is_stalled = true;
                        outbox.counts.stalls += 1;
                        return;
                    }
                }
                Err(error) => panic!("cannot send: {error}"),
            }
        }
        if outbox.is_closing {
            outbox.sender = None;
        } else {
            board::start_timer();
        }
    });
}

/// For the doorbell's handler: goes on after a stall. Handlers do not nest, so a ring that follows
/// the arming in [`tick`] finds the stall recorded.
pub fn resume() {
    if with_outbox(|outbox| core::mem::take(&mut outbox.is_stalled)) {
        board::start_timer();
    }
}
