//! What has been accepted and what has arrived, as far as the callers can tell.

use std::collections::BTreeMap;

use lapwing::domain::{Completion, Task};
use lapwing::{Cause, Error};
use lapwing_fuzz::payload;

/// What one endpoint accepted for one epoch.
#[derive(Debug, Default)]
struct Stream {
    /// The tag and length of each message. Work stands for the one message that it will send.
    messages: Vec<(u16, usize)>,
    received: usize,
    /// Its sender has been told that it is connected.
    began: bool,
    /// Its receiver has since reset or restarted.
    orphaned: bool,
}

/// A place in a stream, by the number of messages before it.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    stream: usize,
    messages: usize,
}

/// One endpoint. They are numbered `2 * side + lane`.
#[derive(Debug, Default)]
struct End {
    stream: usize,
    /// The last stream that began, which the count in a reset is about.
    counted: usize,
    receives: bool,
    source: Option<usize>,
    /// The bytes so far of a message that comes to the handler.
    partial: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct Model {
    streams: Vec<Stream>,
    ends: [End; 4],
    /// The endpoint and stream of each tag.
    origins: BTreeMap<u16, (usize, usize)>,
    /// What awaits a completion, by context, with the length of its buffer.
    tasks: BTreeMap<u16, (usize, Task, Mark, Option<usize>)>,
    last_id: u16,
}

impl Model {
    pub fn new() -> Self {
        let mut model = Self::default();
        (0..4).for_each(|end| model.next_stream(end));
        model
    }

    fn next_stream(&mut self, end: usize) {
        self.ends[end].stream = self.streams.len();
        self.streams.push(Stream::default());
    }

    /// A new tag or context.
    pub fn id(&mut self) -> u16 {
        self.last_id += 1;
        self.last_id
    }

    pub fn mark(&self, end: usize) -> Mark {
        let stream = self.ends[end].stream;
        Mark { stream, messages: self.streams[stream].messages.len() }
    }

    pub fn accept(&mut self, end: usize, tag: u16, len: usize) {
        let stream = self.ends[end].stream;
        self.streams[stream].messages.push((tag, len));
        self.origins.insert(tag, (end, stream));
    }

    pub fn track(&mut self, end: usize, id: u16, task: Task, buffer: Option<usize>) {
        self.tasks.insert(id, (end, task, self.mark(end), buffer));
    }

    pub fn finish_work(&mut self, id: u16) {
        assert!(matches!(self.tasks.remove(&id), Some((_, Task::Work, ..))), "work ran twice");
    }

    pub fn connect(&mut self, end: usize) {
        assert!(!self.is_connected(end), "connected twice");
        let stream = self.ends[end].stream;
        self.streams[stream].began = true;
        self.ends[end] = End { stream, counted: stream, receives: true, ..End::default() };
    }

    pub fn is_connected(&self, end: usize) -> bool {
        self.streams[self.ends[end].stream].began
    }

    /// Notes an error from a call or an event. Both may report the same end.
    pub fn fail(&mut self, end: usize, error: Error) {
        match error {
            Error::Reset(reset) => {
                assert!(!matches!(reset.cause, Cause::Violation(_)), "{error}");
                self.check_count(end, reset.confirmed);
                self.fail(end, Error::NotConnected);
            }
            Error::NotConnected if self.is_connected(end) => {
                self.ends[end].receives = false;
                self.next_stream(end);
            }
            Error::Closed | Error::Unreachable => self.next_stream(end),
            Error::NotConnected | Error::WouldBlock | Error::TooBig { .. } => {}
            _ => panic!("unexpected: {error}"),
        }
    }

    /// The endpoint was reset, destroyed or lost in a restart.
    pub fn leave(&mut self, end: usize) {
        let theirs = &mut self.streams[self.ends[end ^ 2].stream];
        theirs.orphaned |= theirs.began;
        self.ends[end].receives = false;
        self.next_stream(end);
    }

    pub fn forget_tasks(&mut self, end: usize) {
        self.tasks.retain(|_, task| task.0 != end);
    }

    pub fn check_no_tasks(&self, end: usize) {
        assert!(self.tasks.values().all(|task| task.0 != end), "a task has no completion");
    }

    pub fn check_count(&self, end: usize, confirmed: u64) {
        self.check_arrived(Mark { stream: self.ends[end].counted, messages: confirmed as usize });
    }

    pub fn check_arrived(&self, Mark { stream, messages }: Mark) {
        assert!(messages <= self.streams[stream].received, "confirmed, but not received");
    }

    pub fn receive_fragment(&mut self, end: usize, offset: usize, bytes: &[u8]) {
        assert_eq!(self.ends[end].partial.len(), offset, "a fragment out of place");
        self.ends[end].partial.extend(bytes);
    }

    pub fn finish_fragments(&mut self, end: usize, tag: u16) {
        let bytes = std::mem::take(&mut self.ends[end].partial);
        self.receive(end, tag, &bytes);
    }

    pub fn receive(&mut self, end: usize, tag: u16, bytes: &[u8]) {
        let (sender, source) = self.origins[&tag];
        let (receiver, stream) = (&mut self.ends[end], &mut self.streams[source]);
        assert_eq!(sender, end ^ 2, "the wrong lane");
        assert!(receiver.receives && !stream.orphaned, "a message outlived its epoch");
        assert!(receiver.partial.is_empty(), "a message within another");
        let expected = (stream.received > 0).then_some(source);
        assert_eq!(receiver.source.replace(source), expected, "epochs were mixed");
        assert_eq!(stream.messages.get(stream.received), Some(&(tag, bytes.len())), "out of order");
        assert_eq!(bytes, payload(tag.into(), bytes.len()));
        stream.received += 1;
    }

    pub fn complete(&mut self, done: Completion<Vec<u8>>) {
        let id = done.context as u16;
        let (end, task, mark, buffer) = self.tasks.remove(&id).expect("a second completion");
        assert_eq!((done.endpoint.lane(), done.task), (end % 2, task));
        assert_eq!(done.buffer.as_ref().map(Vec::len), buffer, "the buffer did not come back");
        match (task, done.result) {
            (Task::Receive, Ok(())) => {
                self.receive(end, done.tag, &done.buffer.unwrap()[..done.len]);
            }
            (Task::Receive, Err(Error::BufferTooSmall { needed })) => {
                assert!(Some(needed) > buffer);
            }
            (_, Ok(())) => {
                self.check_arrived(mark);
                let mut earlier = self.tasks.range(..id).map(|(_, task)| task);
                let is_first = earlier.all(|task| task.0 != end || task.1 == Task::Receive);
                assert!(is_first, "a completion overtook another");
            }
            (_, Err(_)) => {}
        }
    }

    /// Whether both sides take themselves to be in the epoch that `end` sends in.
    pub fn is_open(&self, end: usize) -> bool {
        let is_live = |end| self.is_connected(end) && !self.streams[self.mark(end).stream].orphaned;
        is_live(end) && is_live(end ^ 2)
    }

    pub fn check_delivered(&self, end: usize) {
        let Mark { stream, messages } = self.mark(end);
        assert_eq!(self.streams[stream].received, messages, "asleep with messages to deliver");
        let is_done = self.tasks.values().all(|task| task.0 != end || task.1 == Task::Receive);
        assert!(is_done, "asleep with tasks to complete");
    }
}
