//! Sending, receiving and flushing on an endpoint.

use core::ffi::c_void;

use super::buffer::Lent;
use super::event::number;
use super::state::{DomainHandle, lapwing_domain};
use crate::argument::{Out, bytes, bytes_mut};
use crate::channel::received;
use crate::handle;
use crate::status::*;

/// Checks that a tag has 16 bits. C would silently cut it down to a narrower argument.
fn narrow(tag: u32) -> Result<u16, lapwing_status> {
    tag.try_into().or(Err(LAPWING_ERR_OUT_OF_RANGE))
}

/// Sends a message, or copies it to the endpoint's queue. It has no completion.
///
/// Returns `LAPWING_ERR_TOO_BIG` if it exceeds both a frame and the pool's longest payload.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_send(
    domain: *mut lapwing_domain,
    lane: u32,
    tag: u32,
    data: *const c_void,
    len: usize,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let (domain, data) = unsafe { (handle::open(domain)?, bytes(data, len)?) };
        let tag = narrow(tag)?;
        domain.enqueue(lane, |domain, endpoint| domain.send(endpoint, tag, data).map(drop))
    })
}

/// Sends a message of one frame now, or not at all.
///
/// Returns `LAPWING_ERR_WOULD_BLOCK` also while the endpoint connects or has a queue, or
/// `LAPWING_ERR_TOO_BIG`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_try_send(
    domain: *mut lapwing_domain,
    lane: u32,
    tag: u32,
    data: *const c_void,
    len: usize,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let (domain, data) = unsafe { (handle::open(domain)?, bytes(data, len)?) };
        let tag = narrow(tag)?;
        domain.enqueue(lane, |domain, endpoint| domain.try_send(endpoint, tag, data))
    })
}

/// Queues a message of up to 4 GiB - 1 without a copy. `data` is lent until the completion, which
/// comes when the peer has taken the message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_send_buffer(
    domain: *mut lapwing_domain,
    lane: u32,
    tag: u32,
    data: *const c_void,
    len: usize,
    context: *mut c_void,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers and lent buffers.
        let (domain, data) = unsafe { (handle::open(domain)?, Lent::new(data, len)?) };
        let tag = narrow(tag)?;
        domain.enqueue(lane, |domain, endpoint| {
            domain.send_buffer(endpoint, tag, data, number(context)).map_err(lapwing::Error::from)
        })
    })
}

/// Copies the next message of a paused endpoint to `buffer`, and sets its tag and length.
///
/// Returns `LAPWING_ERR_BUFFER_TOO_SMALL`, which sets `len` too; or `LAPWING_ERR_TOO_BIG` if the
/// message exceeds both a frame and the pool's longest payload, and so needs a lent buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_recv(
    domain: *mut lapwing_domain,
    lane: u32,
    buffer: *mut c_void,
    capacity: usize,
    tag: *mut u32,
    len: *mut usize,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let (domain, buffer, tag, len) = unsafe {
            (handle::open(domain)?, bytes_mut(buffer, capacity)?, Out::new(tag)?, Out::new(len)?)
        };
        domain.on(lane, |domain, endpoint| received(domain.recv(endpoint, buffer), tag, len))
    })
}

/// Drops the next message of a paused endpoint, however long, as after
/// `LAPWING_ERR_BUFFER_TOO_SMALL` or `LAPWING_ERR_TOO_BIG`. For the sender, it has been taken.
///
/// Returns `LAPWING_ERR_WOULD_BLOCK` if none has begun to arrive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_discard(
    domain: *mut lapwing_domain,
    lane: u32,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let domain = unsafe { handle::open(domain) }?;
        domain.on(lane, |domain, endpoint| domain.discard(endpoint))
    })
}

/// Lends `buffer` for the next message to begin on the endpoint, paused or not. Later polls fill
/// it, and its completion hands it back. If the message is longer, that says
/// `LAPWING_ERR_BUFFER_TOO_SMALL`, and the message stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_lend(
    domain: *mut lapwing_domain,
    lane: u32,
    buffer: *mut c_void,
    capacity: usize,
    context: *mut c_void,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers and lent buffers.
        let (domain, buffer) = unsafe { (handle::open(domain)?, Lent::new(buffer, capacity)?) };
        domain.on(lane, |domain, endpoint| {
            domain.lend(endpoint, buffer, number(context)).map_err(lapwing::Error::from)
        })
    })
}

/// Queues a flush. Its completion comes when the peer has taken all that is before it on the
/// endpoint, and says `LAPWING_ERR_REFUSED` if a put or get among that was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_endpoint_flush(
    domain: *mut lapwing_domain,
    lane: u32,
    context: *mut c_void,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let domain = unsafe { handle::open(domain) }?;
        domain.enqueue(lane, |domain, endpoint| domain.flush_tracked(endpoint, number(context)))
    })
}
