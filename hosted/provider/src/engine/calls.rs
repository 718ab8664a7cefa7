//! The data calls of an endpoint: their flags, and what they must be allowed.

use super::endpoint::Endpoint;
use super::traffic::Turn;
use super::{Domain, Envelope, Memory, Pattern, Request, Target};
use crate::abi::*;
use crate::error::{Errno, Result};

pub(crate) const INJECT_SIZE: usize = 4096;

/// The flags that can be an endpoint's defaults.
pub(crate) const TX_FLAGS: u64 = FI_COMPLETION
    | FI_INJECT
    | FI_INJECT_COMPLETE
    | FI_TRANSMIT_COMPLETE
    | FI_DELIVERY_COMPLETE
    | FI_MATCH_COMPLETE;
pub(crate) const RX_FLAGS: u64 = FI_COMPLETION | FI_MULTI_RECV;
/// Flags that ask nothing of this provider. Some programs repeat what the call already says.
const HINTS: u64 = FI_MORE
    | FI_REMOTE_CQ_DATA
    | FI_MSG
    | FI_TAGGED
    | FI_RMA
    | FI_SEND
    | FI_RECV
    | FI_READ
    | FI_WRITE;

/// Where the flags of a call come from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mode {
    Default,
    Flags(u64),
    /// `fi_inject` and its relatives, whose success has no entry.
    Inject,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) endpoint: usize,
    pub(crate) mode: Mode,
    pub(crate) context: usize,
}

#[inline(always)]
fn kind(tag: Option<u64>) -> u64 {
    if tag.is_some() { FI_TAGGED } else { FI_MSG }
}

impl Endpoint {
    #[inline(always)]
    fn check(&self, caps: u64) -> Result {
        Errno::OPBADSTATE.unless(self.is_enabled)?;
        Errno::OPNOTSUPP.unless(self.profile.caps & caps == caps)
    }
}

impl Domain {
    /// Begins an operation that needs `caps`, on `len` bytes.
    #[inline(always)]
    fn transmit(
        &mut self,
        call: Call,
        caps: u64,
        len: usize,
        begin: impl FnOnce(&mut Turn<'_>, Request) -> Result,
    ) -> Result {
        let endpoint = &mut self.endpoints[call.endpoint];
        endpoint.check(caps)?;
        let flags = match call.mode {
            Mode::Default => endpoint.profile.tx_flags | endpoint.tx_always,
            Mode::Flags(flags) => flags | endpoint.tx_always,
            Mode::Inject => FI_INJECT,
        };
        Errno::BADFLAGS.unless(flags & !(TX_FLAGS | HINTS) == 0)?;
        Errno::MSGSIZE.unless(flags & FI_INJECT == 0 || len <= INJECT_SIZE)?;
        let result =
            begin(&mut endpoint.turn(&mut self.objects), Request { context: call.context, flags });
        if result == Err(Errno::AGAIN) {
            self.make_room();
        }
        result
    }

    /// Some programs only retry. This also ends a connection that the call has found broken.
    #[cold]
    fn make_room(&mut self) {
        self.progress();
    }

    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        call: Call,
        to: u64,
        envelope: Envelope,
        memory: Memory,
    ) -> Result {
        self.transmit(
            call,
            FI_SEND | kind(envelope.tag),
            memory.len(),
            #[inline(always)]
            |turn, request| turn.send(to, envelope, &memory, request),
        )
    }

    pub(crate) fn write(
        &mut self,
        call: Call,
        to: Target,
        data: Option<u64>,
        memory: Memory,
    ) -> Result {
        self.transmit(call, FI_RMA | FI_WRITE, memory.len(), |turn, request| {
            turn.write(to, &memory, data, request)
        })
    }

    pub(crate) fn read(&mut self, call: Call, from: Target, memory: Memory) -> Result {
        self.transmit(call, FI_RMA | FI_READ, 0, |turn, request| turn.read(from, memory, request))
    }

    #[inline(always)]
    pub(crate) fn receive(&mut self, call: Call, pattern: Pattern<u64>, memory: Memory) -> Result {
        let Pattern { source, tag, ignore } = pattern;
        let allowed =
            if tag.is_some() { FI_COMPLETION | FI_PEEK | FI_CLAIM | FI_DISCARD } else { RX_FLAGS };
        if matches!(call.mode, Mode::Flags(flags) if flags & FI_PEEK != 0) {
            // A program may do nothing but peek.
            self.progress();
        }
        let endpoint = &mut self.endpoints[call.endpoint];
        endpoint.check(FI_RECV | kind(tag))?;
        let flags = match call.mode {
            Mode::Flags(flags) => flags,
            _ => endpoint.profile.rx_flags & allowed,
        };
        // A receive's completion is always as strong as these ask.
        Errno::BADFLAGS.unless(flags & !(allowed | HINTS | TX_FLAGS) == 0)?;
        let request = Request { context: call.context, flags: flags | endpoint.rx_always };
        let is_directed = endpoint.profile.caps & FI_DIRECTED_RECV != 0 && source != FI_ADDR_UNSPEC;
        let mut turn = endpoint.turn(&mut self.objects);
        if flags & (FI_PEEK | FI_CLAIM) == FI_CLAIM {
            return turn.claim(memory, request);
        }
        let source = is_directed.then(|| turn.reporter().name(source)).transpose()?;
        if request.has(FI_PEEK) {
            return turn.peek(Pattern { source, tag, ignore }, request);
        }
        Errno::BADFLAGS.unless(!request.has(FI_DISCARD))?;
        Errno::INVAL.unless(!request.has(FI_MULTI_RECV) || memory.as_slice().is_some())?;
        turn.receive(Pattern { source, tag, ignore }, memory, request);
        Ok(())
    }

    pub(crate) fn cancel(&mut self, endpoint: usize, context: usize) {
        self.endpoints[endpoint].turn(&mut self.objects).cancel(context);
    }
}
