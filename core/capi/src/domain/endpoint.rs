//! How endpoints begin, pause and end.

use super::state::{DomainHandle, lapwing_domain};
use crate::argument::Out;
use crate::handle;
use crate::status::*;

/// Makes the endpoint of `lane`. Later polls connect it, and sends queue until then.
///
/// Returns `LAPWING_ERR_OUT_OF_RANGE` if there is no such lane, or `LAPWING_ERR_IN_USE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_create(
    domain: *mut lapwing_domain,
    lane: u32,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let domain = unsafe { handle::open(domain) }?;
        domain.with(|inner| {
            domain.shared.endpoints.set(inner.create(lane as usize)?);
            Ok(())
        })
    })
}

/// Resets the endpoint, and frees its lane. Its buffers come back in completions, which can be
/// taken at once. Flush first to be sure that what was sent has arrived.
///
/// Returns `LAPWING_ERR_UNDELIVERED` if that has dropped anything from its queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_destroy(
    domain: *mut lapwing_domain,
    lane: u32,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let domain = unsafe { handle::open(domain) }?;
        domain.with(|inner| {
            let endpoint = domain.shared.endpoints.get(lane)?;
            let queued = inner.queued(endpoint)?;
            // The reset moves every operation to the completion queue, so none is left to purge.
            inner.reset(endpoint)?;
            inner.destroy(endpoint, drop)?;
            if queued == 0 { Ok(()) } else { Err(LAPWING_ERR_UNDELIVERED.into()) }
        })
    })
}

/// Returns `LAPWING_OK` if the endpoint was connected at the last poll,
/// `LAPWING_ERR_NOT_CONNECTED` while it connects, or what ended its connection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_status(
    domain: *mut lapwing_domain,
    lane: u32,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let domain = unsafe { handle::open(domain) }?;
        domain.on(lane, |domain, endpoint| domain.status(endpoint))
    })
}

/// Ends the connection, or gives up on an error, and connects anew. All that is queued, unconfirmed
/// or lent fails with `LAPWING_ERR_RESET`. Sets how many messages the peer is known to have taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_reset(
    domain: *mut lapwing_domain,
    lane: u32,
    confirmed: *mut u64,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let (domain, confirmed) = unsafe { (handle::open(domain)?, Out::new(confirmed)?) };
        domain.on(lane, |domain, endpoint| domain.reset(endpoint).map(|count| confirmed.set(count)))
    })
}

/// Stops giving the endpoint's messages to the handler. They wait in the channel, which in time
/// holds the sender back. After a reset, the next call on it returns that error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_pause(
    domain: *mut lapwing_domain,
    lane: u32,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let domain = unsafe { handle::open(domain) }?;
        domain.on(lane, |domain, endpoint| domain.pause(endpoint))
    })
}

/// Undoes `lapwing_endpoint_pause`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_resume(
    domain: *mut lapwing_domain,
    lane: u32,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let domain = unsafe { handle::open(domain) }?;
        domain.on(lane, |domain, endpoint| domain.resume(endpoint))
    })
}

/// Sets the length of the longest message that is one frame on the lane.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_max_frame(
    domain: *mut lapwing_domain,
    lane: u32,
    len: *mut usize,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let (domain, len) = unsafe { (handle::open(domain)?, Out::new(len)?) };
        domain.on(lane, |domain, endpoint| {
            // Unlike `max_frame`, this refuses an endpoint that has been destroyed.
            domain.queued(endpoint)?;
            len.set(domain.max_frame(endpoint));
            Ok(())
        })
    })
}
