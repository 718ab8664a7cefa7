//! One side's calls that send, receive or discard part of a message.

use lapwing::Error;
use lapwing::domain::Endpoint;
use lapwing::link::Link;

use super::model::{Mark, Model};
use super::node::Node;
use super::script::PartCall;
use crate::noise;

/// A message that `send_part` has begun.
#[derive(Clone, Copy)]
pub struct OpenMessage {
    mark: Mark,
    total: usize,
    sent: usize,
}

impl<L: Link> Node<'_, L> {
    /// Makes a call, unless the lane has no endpoint.
    pub(super) fn call_on_part(&mut self, model: &mut Model, lane: usize, call: PartCall) {
        let Some(endpoint) = self.state.lanes[lane].endpoint else { return };
        let end = 2 * self.state.side + lane;
        let result = match call {
            PartCall::Send(size) => self.send_part(model, end, endpoint, size),
            PartCall::Recv(size) => self.recv_part(model, end, endpoint, size),
            PartCall::Discard => self.discard(model, end, endpoint),
        };
        self.collect(model);
        if let Err(error) = result {
            model.fail(end, error);
        }
    }

    fn send_part(
        &mut self,
        model: &mut Model,
        end: usize,
        endpoint: Endpoint,
        size: u8,
    ) -> Result<(), Error> {
        let lane = endpoint.lane();
        let Some(mut message) = self.state.lanes[lane].open_message else {
            let mark = model.mark(end);
            let total = self.state.buffers.len(size);
            let half = &noise(mark.id, total)[..total.div_ceil(2)];
            let sent = self.domain.send_part(endpoint, mark.id, total, 0, half)?;
            model.accept(end, mark.id, total);
            self.state.lanes[lane].open_message =
                (sent < total).then_some(OpenMessage { mark, total, sent });
            return Ok(());
        };
        let OpenMessage { mark, total, .. } = message;
        while message.sent < total {
            let rest = &noise(mark.id, total)[message.sent..];
            match self.domain.send_part(endpoint, mark.id, total, message.sent, rest) {
                Ok(len) => {
                    assert!(len > 0, "`send_part` succeeded and sent nothing");
                    assert_eq!(model.mark(end).stream, mark.stream, "a part outlived its epoch");
                    message.sent += len;
                    self.state.lanes[lane].open_message = Some(message);
                    model.events += 1;
                }
                Err(Error::WouldBlock) => return Ok(()),
                Err(Error::Stale) => {
                    // The error that ended the epoch is left for the next call.
                    let status = self.domain.status(endpoint);
                    self.collect(model);
                    status.unwrap_or_else(|error| model.fail(end, error));
                    assert_ne!(model.mark(end).stream, mark.stream, "an open message was lost");
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        self.state.lanes[lane].open_message = None;
        Ok(())
    }

    fn recv_part(
        &mut self,
        model: &mut Model,
        end: usize,
        endpoint: Endpoint,
        size: u8,
    ) -> Result<(), Error> {
        let mut buffer = vec![0; self.state.buffers.len(size)];
        match self.domain.recv_part(endpoint, &mut buffer) {
            Ok(part) => {
                self.collect(model);
                model.receive_fragment(end, part.offset, &buffer[..part.len]);
                if part.is_last() {
                    model.finish_fragments(end, part.tag);
                }
            }
            Err(Error::BufferTooSmall { needed }) => assert!(needed > buffer.len()),
            Err(Error::InUse) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn discard(&mut self, model: &mut Model, end: usize, endpoint: Endpoint) -> Result<(), Error> {
        let peeked = self.domain.peek(endpoint);
        self.collect(model);
        let tag = match peeked {
            Ok(message) => Some(message.tag),
            // A message may have begun, of which no fragment is waiting.
            Err(Error::WouldBlock) => model.next_tag(end),
            Err(error) => return Err(error),
        };
        if let Some(tag) = tag {
            self.domain.discard(endpoint)?;
            model.discard(end, tag);
        }
        Ok(())
    }
}
