//! One side: it makes the calls on its domain, and tells the model what they said.

use std::time::Duration;

use arbitrary::Arbitrary;
use lapwing::Error;
use lapwing::domain::{self, Endpoint, Event, Flush, Kept, Message, Task};
use lapwing::link::Link;
use lapwing_fuzz::payload;

use crate::model::{Mark, Model};

type Domain<'a, L> = domain::Domain<'a, L, Vec<u8>>;

/// The length of the message that work sends, which fits any frame.
const WORK: usize = 8;

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Call {
    TrySend(u8),
    Send(u8),
    SendTracked(u8),
    SendBuffer(u8),
    QueueWork,
    Flush,
    FlushTracked,
    TryRecv(u8),
    Lend(u8),
    Pause,
    Resume,
    Status,
    Reset,
    Destroy,
}

#[derive(Default)]
pub struct Lane {
    pub endpoint: Option<Endpoint>,
    pub paused: bool,
    /// `try_recv` may have begun a message, which only it can finish.
    pulling: bool,
    /// The length of a `try_send` that is to be tried again.
    pub refused: Option<u8>,
    pub flushes: Vec<(Flush, Mark)>,
}

pub struct Node<'a, L: Link> {
    pub domain: Domain<'a, L>,
    side: usize,
    pub lanes: [Lane; 2],
    pub kept: Vec<Kept<'a>>,
}

impl<'a, L: Link> Node<'a, L> {
    pub fn new(mut domain: Domain<'a, L>, side: usize) -> Self {
        let lanes = [0, 1].map(|at| Lane { endpoint: domain.create(at).ok(), ..Lane::default() });
        Self { domain, side, lanes, kept: Vec::new() }
    }

    /// Makes a call, after creating the endpoint if there is none.
    pub fn call(&mut self, model: &mut Model, lane: usize, call: Call) {
        let endpoint =
            *self.lanes[lane].endpoint.get_or_insert_with(|| self.domain.create(lane).unwrap());
        let result = self.attempt(model, endpoint, call);
        collect(&mut self.domain, model);
        if let Err(error) = result {
            model.fail(2 * self.side + lane, error);
        }
    }

    fn attempt(&mut self, model: &mut Model, endpoint: Endpoint, call: Call) -> Result<(), Error> {
        let (domain, lane) = (&mut self.domain, &mut self.lanes[endpoint.lane()]);
        let (end, id) = (2 * self.side + endpoint.lane(), model.id());
        let bytes = |len: u8| payload(id.into(), len.into());
        match call {
            Call::TrySend(len) => {
                let result = domain.try_send(endpoint, id, &bytes(len)[..]);
                lane.refused = (result == Err(Error::WouldBlock)).then_some(len);
                result?;
                model.accept(end, id, len.into());
            }
            Call::Send(len) => {
                domain.send(endpoint, id, bytes(len).split_at(usize::from(len / 2)))?;
                model.accept(end, id, len.into());
            }
            Call::SendTracked(len) => {
                domain.send_tracked(endpoint, id, &bytes(len)[..], id.into())?;
                model.accept(end, id, len.into());
                model.track(end, id, Task::Send, None);
            }
            Call::SendBuffer(len) => {
                domain.send_buffer(endpoint, id, bytes(len), id.into()).map_err(|(why, _)| why)?;
                model.accept(end, id, len.into());
                model.track(end, id, Task::Send, Some(len.into()));
            }
            Call::QueueWork => {
                domain.queue_work(endpoint, id.into())?;
                model.accept(end, id, WORK);
                model.track(end, id, Task::Work, None);
            }
            Call::Flush => lane.flushes.push((domain.flush(endpoint)?, model.mark(end))),
            Call::FlushTracked => {
                domain.flush_tracked(endpoint, id.into())?;
                model.track(end, id, Task::Flush, None);
            }
            Call::TryRecv(len) => {
                let mut buffer = vec![0; len.into()];
                match domain.try_recv(endpoint, &mut buffer) {
                    Ok((tag, len)) => {
                        lane.pulling = false;
                        model.receive(end, tag, &buffer[..len]);
                    }
                    Err(Error::WouldBlock) => lane.pulling = true,
                    Err(Error::BufferTooSmall { .. } | Error::InUse) => {}
                    Err(error) => return Err(error),
                }
            }
            Call::Lend(len) => {
                domain.lend(endpoint, vec![0; len.into()], id.into()).map_err(|(why, _)| why)?;
                model.track(end, id, Task::Receive, Some(len.into()));
            }
            Call::Pause => domain.pause(endpoint).map(|()| lane.paused = true)?,
            Call::Resume => domain.resume(endpoint).map(|()| lane.paused = false)?,
            Call::Status => domain.status(endpoint)?,
            Call::Reset => {
                model.check_count(end, domain.reset(endpoint)?);
                collect(domain, model);
                model.check_no_tasks(end);
                model.leave(end);
            }
            Call::Destroy => {
                let mut purged = Vec::new();
                domain.destroy(endpoint, |done| purged.push(done))?;
                collect(domain, model);
                // Sends that nobody tracks come too, without a context.
                purged
                    .into_iter()
                    .filter(|done| done.context != 0)
                    .for_each(|it| model.complete(it));
                model.check_no_tasks(end);
                model.leave(end);
                *lane = Lane::default();
                assert_eq!(domain.status(endpoint), Err(Error::Stale));
            }
        }
        Ok(())
    }

    /// Polls, with two bits of `choices` for each message. Returns whether one was deferred.
    pub fn poll(&mut self, model: &mut Model, now: Duration, mut choices: u8) -> bool {
        let (first, mut deferred) = (2 * self.side, false);
        self.domain.poll(now, |domain, event| {
            collect(domain, model);
            match event {
                Event::Connected(endpoint) => model.connect(first + endpoint.lane()),
                Event::Disconnected { endpoint, error, confirmed, .. } => {
                    model.check_count(first + endpoint.lane(), confirmed);
                    model.fail(first + endpoint.lane(), error);
                }
                Event::Message(message @ Message { endpoint, tag, offset, len, .. }) => {
                    assert!(!self.lanes[endpoint.lane()].paused);
                    let mut bytes = vec![0; len];
                    domain.read(0, &mut bytes).unwrap();
                    choices = choices.rotate_right(2);
                    if choices & 3 == 3 {
                        deferred = true;
                        return domain.defer();
                    } else if choices & 3 == 2 {
                        match domain.keep() {
                            Ok(kept) => {
                                assert_eq!(kept.payload(), bytes);
                                self.kept.push(kept);
                            }
                            Err(Error::WouldBlock) => return deferred = true,
                            Err(error) => assert!(matches!(error, Error::TooBig { .. })),
                        }
                    }
                    model.receive_fragment(first + endpoint.lane(), offset, &bytes);
                    if message.is_last() {
                        model.finish_fragments(first + endpoint.lane(), tag);
                    }
                }
                Event::Work { endpoint, context, .. } => {
                    let id = context as u16;
                    match domain.try_send(endpoint, id, &payload(id.into(), WORK)[..]) {
                        Ok(()) => model.finish_work(id),
                        Err(Error::WouldBlock) => domain.defer(),
                        Err(error) => model.fail(first + endpoint.lane(), error),
                    }
                }
                _ => unreachable!(),
            }
        });
        collect(&mut self.domain, model);
        deferred
    }

    /// Repeats the calls that had to wait, as a caller does between `poll` and `arm`.
    pub fn retry(&mut self, model: &mut Model) {
        for at in 0..2 {
            let Some(endpoint) = self.lanes[at].endpoint else { continue };
            if self.lanes[at].pulling {
                self.call(model, at, Call::TryRecv(u8::MAX));
            }
            if let Some(len) = self.lanes[at].refused {
                self.call(model, at, Call::TrySend(len));
            }
            self.lanes[at].flushes.retain_mut(|(flush, mark)| {
                match self.domain.flushed(flush) {
                    Ok(()) => model.check_arrived(*mark),
                    Err(Error::WouldBlock) => return true,
                    // The error may be of an earlier epoch than this one.
                    Err(_) => {
                        if let Err(error) = self.domain.status(endpoint) {
                            model.fail(2 * self.side + at, error);
                        }
                    }
                }
                false
            });
        }
        collect(&mut self.domain, model);
    }
}

fn collect<L: Link>(domain: &mut Domain<'_, L>, model: &mut Model) {
    while let Some(done) = domain.completion() {
        model.complete(done);
    }
}
