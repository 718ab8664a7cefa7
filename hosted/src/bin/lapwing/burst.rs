//! Bulk data on a wire. Frames that are sent within one poll share a system call.

use std::cell::Cell;

use lapwing::Error::WouldBlock;
use lapwing::domain::{Domain, Endpoint, Event};
use lapwing::port::Buffer;
use lapwing_hosted::{Error, HostedLink, Node};

/// Sends `bytes` as messages that each fill a frame. Returns how many went before the node's time
/// limit, which is an error only if none did.
#[inline(always)]
pub(crate) fn send<L: HostedLink, B: Buffer>(
    node: &mut Node<'_, L, B>,
    endpoint: Endpoint,
    tag: u16,
    bytes: &[u8],
) -> Result<usize, Error> {
    if bytes.len() <= node.get_mut().max_frame(endpoint) {
        return node.send(endpoint, tag, bytes).map(|()| bytes.len());
    }
    send_frames(node, endpoint, tag, bytes)
}

fn send_frames<L: HostedLink, B: Buffer>(
    node: &mut Node<'_, L, B>,
    endpoint: Endpoint,
    tag: u16,
    bytes: &[u8],
) -> Result<usize, Error> {
    let frame = node.get_mut().max_frame(endpoint);
    let sent = Cell::new(0);
    let fill = |domain: &mut Domain<'_, L, B>, event: Event| {
        if !matches!(event, Event::Work { .. }) {
            return domain.hold(event);
        }
        for piece in bytes[sent.get()..].chunks(frame) {
            if domain.try_send(endpoint, tag, piece).is_err() {
                return domain.defer();
            }
            sent.set(sent.get() + piece.len());
        }
    };
    node.get_mut().queue_work(endpoint, 0)?;
    let result = node.until(fill, |domain| match sent.get() {
        sent if sent == bytes.len() => Ok(sent),
        _ => domain.status(endpoint).and(Err(WouldBlock)),
    });
    let Err(Error::TimedOut) = result else { return result };
    // This ends the work, which would hold up every later message.
    node.poll(Domain::hold);
    Some(sent.get()).filter(|&sent| sent > 0).ok_or(Error::TimedOut)
}
