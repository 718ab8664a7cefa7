//! Runs a fake device, one step at a time or on a thread.
//!
//! A [`Device`] owns its behaviour and the board's device lock, so a board has at most one. Before
//! its thread sleeps, it sets a flag and looks for work once more, so no register write is missed.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use lapwing::port::Window;

use super::board::{ASLEEP, Board, DEVICE_SLOT, RUNNING};
use super::bus::Bus;
use super::faults::Faults;
use super::share::Share;
use crate::Error;
use crate::bell::Bell;
use crate::fork::Origin;
use crate::lock::Claim;
use crate::mapping::{DEFAULT_POLL_INTERVAL, MIN_POLL_INTERVAL};

/// Idle steps before a sleep. Each gives up the core, which a driver may need.
const IDLE_STEPS: u32 = 256;

/// The logic of a fake device. `docs/driver.md` has an example.
///
/// Drivers may write anything to registers and memory at any time, so it reads each value once and
/// checks it.
pub trait Behaviour {
    /// Does a bounded amount of the work that `node` has asked for. Returns false if there was
    /// none, in which case the device may sleep until a driver writes a register.
    fn step(&mut self, bus: Bus<'_>, node: u16) -> bool;

    /// Puts the device in its first state, with no work left from before. This is also called when
    /// it starts, perhaps under drivers that are running.
    fn reset(&mut self, bus: Bus<'_>);

    /// Reports work to `node` that was not done, in a way that `random` picks.
    fn lie(&mut self, _bus: Bus<'_>, _node: u16, _random: u64) {}
}

/// A fake device: a [`Behaviour`] that runs on a [`Board`].
///
/// A board has one device at a time. [`FakeNic`](super::FakeNic) has an example.
#[derive(Debug)]
pub struct Device<B> {
    board: Board,
    behaviour: B,
    faults: Faults,
    /// For how many more steps it is frozen.
    frozen: u32,
    /// The nodes that it holds for firmware.
    firmware: Vec<Share>,
    _claim: Claim,
}

impl<B: Behaviour> Device<B> {
    /// Creates a device on `board`, and resets it. It works only when it is stepped or spawned.
    ///
    /// # Errors
    /// [`Error::DeviceTaken`], or a system call failed.
    pub fn new(board: &Board, behaviour: B) -> Result<Self, Error> {
        let _claim = board.claim(DEVICE_SLOT..DEVICE_SLOT + 1)?.ok_or(Error::DeviceTaken)?;
        let board = board.clone();
        let faults = Faults::seeded(0);
        let firmware = Vec::new();
        let mut device = Self { board, behaviour, faults, frozen: 0, firmware, _claim };
        device.set(RUNNING, false);
        device.reset();
        Ok(device)
    }

    /// Returns the device's board.
    pub fn board(&self) -> &Board {
        &self.board
    }

    /// Returns the device's behaviour.
    pub fn behaviour(&mut self) -> &mut B {
        &mut self.behaviour
    }

    /// Sets the faults to inject from now on.
    pub fn set_faults(&mut self, faults: Faults) {
        self.faults = faults;
        self.frozen = 0;
    }

    /// Gives `node` to a driver that has only loads and stores, such as a guest whose RAM holds the
    /// board. As that can neither lock nor ring, the device holds the node for it, and looks for
    /// work every 20 ms or sooner. All the node's memory is mapped.
    ///
    /// # Errors
    /// As for [`Port::new`](super::Port::new), or the system has no room for the memory.
    pub fn add_firmware(&mut self, node: u16) -> Result<(), Error> {
        self.firmware.push(Share::for_firmware(&self.board, node)?);
        Ok(())
    }

    /// Resets the device now.
    pub fn reset(&mut self) {
        self.behaviour.reset(self.board.bus());
    }

    /// Gives each node a turn. Returns false if the device is idle.
    pub fn step(&mut self) -> bool {
        if self.frozen > 0 {
            self.frozen -= 1;
            return true;
        }
        let mut is_busy = false;
        let mut delayed = 0_u64;
        for node in 0..self.board.nodes() {
            let is_delayed = self.faults.draw_delay();
            delayed |= u64::from(is_delayed) << node;
            is_busy |= !is_delayed && self.turn(node);
        }
        // With nobody to be overtaken by, a node waits no longer.
        is_busy || (0..self.board.nodes()).any(|node| delayed >> node & 1 == 1 && self.turn(node))
    }

    fn turn(&mut self, node: u16) -> bool {
        let bus = self.board.bus();
        let faults = &mut self.faults;
        if !self.behaviour.step(bus, node) {
            return false;
        }
        if let Some(random) = faults.draw_lie() {
            self.behaviour.lie(bus, node, random);
        }
        if faults.draw_reset() {
            self.behaviour.reset(bus);
        }
        if let Some(steps) = faults.draw_freeze() {
            self.frozen = steps;
        }
        true
    }

    /// Runs the device on a thread, which sleeps when it is idle.
    ///
    /// # Errors
    /// The thread could not be started.
    pub fn spawn(mut self) -> io::Result<Running<B>>
    where
        B: Send + 'static,
    {
        let stop = Arc::<AtomicBool>::default();
        let bell = self.board.bell();
        let flag = Arc::clone(&stop);
        self.set(RUNNING, true);
        let thread =
            std::thread::Builder::new().name("lapwing-device".to_owned()).spawn(move || {
                self.run(&flag);
                self.set(RUNNING, false);
                self
            })?;
        Ok(Running { stop, bell, thread: Some(thread), origin: Origin::new() })
    }

    fn run(&mut self, stop: &AtomicBool) {
        let bell = self.board.bell();
        let mut idle = 0;
        loop {
            let rings = bell.rings();
            if stop.load(Ordering::Acquire) {
                return;
            }
            let may_sleep = idle >= IDLE_STEPS;
            if may_sleep {
                self.set(ASLEEP, true);
                self.board.mapping().fence();
            }
            idle = if self.step() { 0 } else { idle.saturating_add(1) };
            if may_sleep {
                if idle > 0 {
                    bell.sleep(rings, self.sleep_time(idle - IDLE_STEPS));
                }
                if bell.rings() != rings {
                    idle = 0;
                }
                self.set(ASLEEP, false);
            } else if idle > 0 || self.frozen > 0 {
                std::thread::yield_now();
            }
        }
    }

    /// Returns how long to sleep for the `count`th time in a row, unless a driver rings.
    fn sleep_time(&self, count: u32) -> Duration {
        if self.firmware.is_empty() {
            return Duration::from_secs(3600);
        }
        MIN_POLL_INTERVAL.saturating_mul(2_u32.saturating_pow(count - 1)).min(DEFAULT_POLL_INTERVAL)
    }

    fn set(&self, word: usize, value: bool) {
        // The word is in the first page.
        let _ = self.board.mapping().store_release(word, value.into());
    }
}

/// A [`Device`] that runs on a thread. Dropping it ends the device, as if that were unplugged.
#[derive(Debug)]
pub struct Running<B> {
    stop: Arc<AtomicBool>,
    bell: Bell,
    thread: Option<JoinHandle<Device<B>>>,
    origin: Origin,
}

impl<B> Running<B> {
    /// Ends the thread, which freezes the device until it is stepped or spawned again.
    ///
    /// # Panics
    /// The behaviour has panicked.
    pub fn stop(mut self) -> Device<B> {
        let outcome = self.join().expect("only this and `drop` join");
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn join(&mut self) -> Option<std::thread::Result<Device<B>>> {
        self.stop.store(true, Ordering::Release);
        self.bell.ring();
        self.thread.take().map(JoinHandle::join)
    }
}

impl<B> Drop for Running<B> {
    fn drop(&mut self) {
        if self.origin.is_forked_copy() {
            // The thread exists only in the parent.
            return std::mem::forget(self.thread.take());
        }
        // A panic has been printed already.
        self.join();
    }
}
