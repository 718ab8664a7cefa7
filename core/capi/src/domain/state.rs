//! What a domain's handle holds.

use lapwing::Error;
use lapwing::domain::Endpoint;

use super::buffer::Lent;
use super::lanes::{Endpoints, Link};
use crate::handle::{Handle, Kind};
use crate::status::*;

/// cbindgen:ignore
pub(super) type Domain = lapwing::domain::Domain<'static, Link, Lent>;

/// Endpoints on one or more channels, with queues, messages of any length, and puts and gets. The
/// peer has a domain too, or a bare channel that keeps to a domain's frames in docs/formats.md:
/// there a tag below 65,536 marks a whole message, and a sign of life is to be passed over.
///
/// Each channel is a lane, numbered from 0, and an endpoint is named by its lane. A call on one can
/// return `LAPWING_ERR_STALE` if the lane has none, `LAPWING_ERR_WOULD_BLOCK` until polls have made
/// room, or what ended its connection: `LAPWING_ERR_RESET` once, or `LAPWING_ERR_CLOSED`,
/// `LAPWING_ERR_UNREACHABLE` or `LAPWING_ERR_MISMATCH` until a peer connects. All that was queued
/// or unconfirmed has then failed. A call that has no room because unread messages hold up a put
/// or get returns `LAPWING_ERR_UNREAD`.
///
/// An endpoint's tags are below 65,536. A send with any other returns `LAPWING_ERR_OUT_OF_RANGE`.
#[derive(Debug)]
pub struct lapwing_domain;

impl Kind for lapwing_domain {
    const TAG: usize = 0x4C57_D03B;
    type Value = Domain;
    type Shared = Shared;
}

/// What a domain's handle has beside the domain.
#[derive(Clone, Copy)]
pub(crate) struct Shared {
    pub(super) endpoints: Endpoints,
    /// False if the core's one slot for a region is only there to have accesses refused.
    pub(super) has_regions: bool,
    /// The handle that a handler is given, unless this is that one.
    pub(super) nested: Option<&'static Handle<lapwing_domain>>,
}

/// The calls on a domain's handle that several functions share.
pub(super) trait DomainHandle {
    /// Returns the handle for a handler. Refuses a call from one, as that lies within a poll.
    fn for_handler(&self) -> Result<&'static Self, lapwing_status>;

    /// Runs `action` on the domain and the endpoint of `lane`.
    fn on(
        &self,
        lane: u32,
        action: impl FnOnce(&mut Domain, Endpoint) -> Result<(), Error>,
    ) -> Result<(), lapwing_status>;

    /// Runs an `action` that queues something, as [`on`](Self::on) does. If that has no room because
    /// of unread messages, the error says so, and a caller that retries does not hang.
    fn enqueue(
        &self,
        lane: u32,
        action: impl FnOnce(&mut Domain, Endpoint) -> Result<(), Error>,
    ) -> Result<(), lapwing_status> {
        self.on(lane, |domain, endpoint| match action(domain, endpoint) {
            Err(Error::WouldBlock) if is_stalled(domain, endpoint) => Err(Error::Unread),
            result => result,
        })
    }
}

#[cold]
fn is_stalled(domain: &Domain, endpoint: Endpoint) -> bool {
    domain.stalled().any(|stalled| stalled == endpoint)
}

impl DomainHandle for Handle<lapwing_domain> {
    fn for_handler(&self) -> Result<&'static Self, lapwing_status> {
        self.shared.nested.ok_or(LAPWING_ERR_BUSY)
    }

    #[inline]
    fn on(
        &self,
        lane: u32,
        action: impl FnOnce(&mut Domain, Endpoint) -> Result<(), Error>,
    ) -> Result<(), lapwing_status> {
        self.with(|domain| Ok(action(domain, self.shared.endpoints.get(lane)?)?))
    }
}
