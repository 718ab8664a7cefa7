//! Four tasks on a channel, which interrupt one another at any access, sleep, and crash.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use lapwing::channel::{Channel, Config, Epoch, Layout, Receiver, Sender, Side};
use lapwing::port::Doorbell;
use lapwing::ring::{Consume, Produce};
use lapwing::{Cause, Error};
use lapwing_hosted::sim::Hazard;

use super::rig::{CALLS, Core, Flaw, LINE, Outcome, Port, Run, Scenario, ensure, noise};

const LAYOUT: Layout = Layout::new(256).with_line(LINE as u32);
const STEADY: Scenario = Scenario(|run| exchange(run, 0), LAYOUT.region_size());
const CRASHING: Scenario = Scenario(|run| exchange(run, 6), LAYOUT.region_size());

fn payload(tag: u32) -> Vec<u8> {
    noise(tag, tag as usize % 101 * 37 % 101)
}

/// Counts its rings.
#[derive(Clone, Default)]
struct Bell(Rc<Cell<u32>>);

impl Doorbell for Bell {
    fn ring(&self) {
        self.0.update(|rings| rings + 1);
    }
}

/// A task that is running has its end borrowed, so it cannot interrupt itself.
enum Ends {
    Whole(RefCell<Channel<Port, Bell>>),
    Split(RefCell<Sender<Port, Bell>>, RefCell<Receiver<Port, Bell>>),
}

/// The ids of A and B, and a tag that is never used again.
type Log = RefCell<Vec<([u32; 2], u32)>>;

#[derive(Default)]
struct Party {
    ends: RefCell<Option<Ends>>,
    bell: Bell,
    /// For the sending and the receiving task, the count of rings that it last slept on.
    asleep: [Cell<Option<u32>>; 2],
    sent: Log,
    received: Log,
    is_flushed: Cell<bool>,
}

struct World {
    run: Rc<Run>,
    cores: [Core; 2],
    parties: [Party; 2],
    allows_resets: bool,
    is_draining: Cell<bool>,
    failure: RefCell<Option<String>>,
}

impl World {
    fn open(&self, side: usize, port: Port) {
        let party = &self.parties[side];
        let config = Config::new([Side::A, Side::B][side], LAYOUT);
        let channel = Channel::new(port, self.parties[1 - side].bell.clone(), config).unwrap();
        party.asleep.iter().for_each(|asleep| asleep.set(None));
        party.ends.replace(Some(if self.run.below(3) == 0 {
            Ends::Whole(channel.into())
        } else {
            let (sender, receiver) = channel.split();
            Ends::Split(sender.into(), receiver.into())
        }));
    }

    /// Gives any task a turn, if it can run.
    fn step(&self) {
        let side = self.run.below(2);
        let task = self.run.below(2);
        let party = &self.parties[side];
        let rings = party.bell.0.get();
        if self.cores[side].has_crashed() || party.asleep[task].get() == Some(rings) {
            return;
        }
        let may_sleep = match (&*party.ends.borrow(), task) {
            (None, _) => return,
            (Some(Ends::Whole(end)), 0) => with(end, |end| self.send(side, end, Channel::epoch)),
            (Some(Ends::Whole(end)), _) => with(end, |end| self.recv(side, end, Channel::epoch)),
            (Some(Ends::Split(end, _)), 0) => with(end, |end| self.send(side, end, Sender::epoch)),
            (Some(Ends::Split(_, end)), _) => {
                with(end, |end| self.recv(side, end, Receiver::epoch))
            }
        };
        party.asleep[task].set(may_sleep.then_some(rings));
    }

    /// Sends in one of the ways that there are. Returns whether the task may sleep.
    fn send<E: Produce>(&self, side: usize, end: &mut E, epoch: fn(&E) -> Option<Epoch>) -> bool {
        let party = &self.parties[side];
        if self.is_draining.get() {
            let result = end.flush();
            party.is_flushed.set(result.is_ok());
            return result.is_err_and(|error| self.must_wait(side, error)) && end.arm_flush();
        }
        let tag = party.sent.borrow().len() as u32;
        let bytes = payload(tag);
        let result = match self.run.below(3) {
            0 => end.send(tag, &bytes).map(|()| 1),
            1 => end.send_batch((tag..tag + 3).map(|tag| (tag, payload(tag)))),
            _ => end.reserve(bytes.len()).and_then(|mut reservation| {
                let (front, back) = bytes.split_at(bytes.len() / 2);
                reservation.write(front.len(), back)?;
                reservation.write(0, front)?;
                // One in four is abandoned.
                if self.run.below(4) == 0 {
                    return Ok(0);
                }
                reservation.commit(tag, bytes.len()).map(|()| 1)
            }),
        };
        match result {
            Ok(count) => {
                let ids = ids(side, epoch(end));
                party.sent.borrow_mut().extend((tag..).take(count).map(|tag| (ids, tag)));
                false
            }
            Err(error) => self.must_wait(side, error) && end.arm_send(bytes.len()),
        }
    }

    fn recv<E: Consume>(&self, side: usize, end: &mut E, epoch: fn(&E) -> Option<Epoch>) -> bool {
        let mut buffer = [0; 128];
        match end.recv(&mut buffer) {
            Ok(_) if self.cores[side].has_crashed() => {}
            Ok((tag, len)) if buffer[..len] == payload(tag) => {
                self.parties[side].received.borrow_mut().push((ids(side, epoch(end)), tag));
            }
            Ok((tag, _)) => self.fail(side, format!("message {tag} is damaged")),
            Err(error) => return self.must_wait(side, error) && end.arm_recv(),
        }
        false
    }

    fn must_wait(&self, side: usize, error: Error) -> bool {
        match error {
            Error::WouldBlock | Error::NotConnected => return true,
            Error::Reset(reset)
                if self.allows_resets && matches!(reset.cause, Cause::Peer | Cause::Local) => {}
            error => self.fail(side, error.to_string()),
        }
        false
    }

    fn fail(&self, side: usize, failure: String) {
        // A call that has crashed still runs to its end, but nobody would see the result.
        if !self.cores[side].has_crashed() {
            self.failure.borrow_mut().get_or_insert(failure);
        }
    }

    fn run_until(&self, goal: &str, is_reached: impl Fn() -> bool) -> Outcome {
        for _ in 0..5000 {
            self.step();
            self.failure.take().map_or(Ok(()), Err)?;
            if is_reached() {
                return Ok(());
            }
        }
        Err(format!("stalled before {goal}"))
    }

    /// Runs until each side has received `count` more messages.
    fn deliver(&self, count: usize) -> Outcome {
        let received = |side: usize| self.parties[side].received.borrow().len();
        let goals = [0, 1].map(|side| received(side) + count);
        self.run_until("delivery", || (0..2).all(|side| received(side) >= goals[side]))
    }

    /// Stops a side within some call, and starts it again with its cache as that left it.
    fn crash(&self, side: usize) -> Outcome {
        let core = &self.cores[side];
        core.crash_after(self.run.below(60));
        self.run_until("the crash", || core.has_crashed())?;
        drop(self.parties[side].ends.take());
        let port = core.boot();
        // Discarding what the crash left dirty is the one hazard that is meant.
        let mut hazards = self.run.memory.take_hazards();
        hazards.retain(
            |hazard| !matches!(hazard, Hazard::DirtyInvalidated { side: by, .. } if *by == side),
        );
        self.open(side, port);
        ensure(hazards.is_empty(), || format!("{hazards:?}"))
    }

    /// Checks that in each epoch a prefix arrived, and in the last one everything.
    fn check_logs(&self, from: usize) -> Outcome {
        let sent = self.parties[from].sent.borrow();
        let received = self.parties[1 - from].received.borrow();
        let mut epochs = sent.chunk_by(|a, b| a.0 == b.0);
        let are_prefixes = received
            .chunk_by(|a, b| a.0 == b.0)
            .all(|prefix| epochs.any(|epoch| epoch.starts_with(prefix)));
        ensure(are_prefixes && sent.last() == received.last(), || {
            format!("sent {sent:?}, received {received:?}")
        })
    }
}

fn with<E>(end: &RefCell<E>, turn: impl FnOnce(&mut E) -> bool) -> bool {
    end.try_borrow_mut().is_ok_and(|mut end| turn(&mut end))
}

fn ids(side: usize, epoch: Option<Epoch>) -> [u32; 2] {
    let mut ids = epoch.map_or([0; 2], |epoch| [epoch.local, epoch.peer]);
    ids.rotate_left(side);
    ids
}

fn exchange(run: &Rc<Run>, crashes: usize) -> Outcome {
    let lines = [Some(8), Some(32), Some(LINE), None];
    let ports = run.start([lines[run.below(3)], lines[run.below(4)]]);
    let world = Rc::new(World {
        run: run.clone(),
        cores: ports.each_ref().map(|port| port.core.clone()),
        parties: Default::default(),
        allows_resets: crashes > 0,
        is_draining: Cell::new(false),
        failure: RefCell::new(None),
    });
    let weak = Rc::downgrade(&world);
    let odds = 4 << run.below(4);
    *run.preempt.borrow_mut() = Box::new(move || {
        weak.upgrade().filter(|world| world.run.below(odds) == 0).inspect(|world| world.step());
    });
    ports.into_iter().enumerate().for_each(|(side, port)| world.open(side, port));

    (0..crashes).try_for_each(|_| world.crash(run.below(2)))?;
    world.deliver(30)?;
    world.is_draining.set(true);
    world.run_until("a flush", || world.parties.iter().all(|party| party.is_flushed.get()))?;
    (0..2).try_for_each(|from| world.check_logs(from))
}

#[test]
fn tasks_that_sleep_and_interrupt_each_other_lose_nothing() {
    STEADY.passes(100);
}

#[test]
fn a_side_restarts_with_its_cache_as_a_crash_left_it() {
    CRASHING.passes(100);
}

#[test]
fn a_channel_relies_on_every_call_of_maintenance() {
    assert_eq!(STEADY.relies_on(100), CALLS);
}

#[test]
fn invalidating_a_line_of_its_own_loses_an_interrupted_store() {
    assert!(STEADY.catches(Flaw::InvalidateOwn, 100));
}
