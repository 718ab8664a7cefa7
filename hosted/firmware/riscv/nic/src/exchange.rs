//! What each node does to the other: one long message, one put and one get.
//!
//! A node draws its three payloads from a seed, in the order get, put, message. It sends its peer
//! the seed, so that the peer can check every byte.

use fastrand::Rng;
use lapwing::Error;
use lapwing::bat::{Access, Key};
use lapwing::domain::{Domain, Endpoint, Task};
use lapwing::link::Link;
use semihosting::println;
use support::{clock, wait};

/// The seed, the key to get from and the key to put to, in 64 bits each.
const HELLO: u16 = 1;
const PAYLOAD: u16 = 2;
/// The sender's put and get have ended.
const DONE: u16 = 3;

/// The key of a word in DMA memory. Its unmapped bit has the peer's atomics go to this side's poll.
const COUNTER: Key = Key::from_bits(1 << 39);

/// The length of each payload. It is odd, so most buffers are not aligned.
const LEN: usize = 100_003;

/// Runs the exchange with `peer`, in buffers cut from `dma`.
///
/// # Panics
/// A payload is wrong.
pub fn run(
    domain: &mut Domain<'_, impl Link>,
    peer: Endpoint,
    mut dma: &'static mut [u8],
) -> Result<(), Error> {
    let counter = dma.split_off_mut(..8).ok_or(Error::Exhausted)?;
    counter.fill(0);
    domain.register_at(COUNTER, counter, Access::ATOMIC)?;

    let mut alloc = || dma.split_off_mut(..LEN).ok_or(Error::Exhausted);
    let seed = u64::from(clock::incarnation());
    let mut ours = Rng::with_seed(seed);
    let mut payload = |buffer: &'static mut [u8]| {
        buffer.fill_with(|| ours.u8(..));
        buffer
    };

    let readable = domain.register(payload(alloc()?), Access::READ)?;
    let writable = domain.register(alloc()?, Access::WRITE)?;
    let mut hello = [seed, readable.to_bits(), writable.to_bits()].map(u64::to_le_bytes);
    domain.send(peer, HELLO, hello.as_flattened())?;
    expect(domain, peer, HELLO, hello.as_flattened_mut())?;
    let [their_seed, source, target] = hello.map(u64::from_le_bytes);

    // The domain owns each buffer until its completion, and the device moves all the bytes.
    domain.lend(peer, alloc()?, 0)?;
    domain.get(peer, Key::from_bits(source).at(0), alloc()?, 0)?;
    domain.put_buffer(peer, Key::from_bits(target).at(0), payload(alloc()?), 0)?;
    domain.send_buffer(peer, PAYLOAD, payload(alloc()?), 0)?;
    let mut got = None;
    let mut received = None;
    for _ in 0..4 {
        let done = wait(domain, |domain| domain.completion().ok_or(Error::WouldBlock))?;
        done.result?;
        match done.task {
            Task::Get => got = done.buffer,
            Task::Receive => received = done.buffer.map(|buffer| &mut buffer[..done.len]),
            _ => {}
        }
    }

    domain.send(peer, DONE, &[])?;
    expect(domain, peer, DONE, &mut [])?;
    let put = wait(domain, |domain| domain.deregister(writable))?;
    let mut theirs = Rng::with_seed(their_seed);
    for (name, bytes) in [("get", got), ("put", Some(put)), ("message", received)] {
        let bytes = bytes.unwrap_or_default();
        let expected = (0..LEN).map(|_| theirs.u8(..));
        assert!(bytes.iter().copied().eq(expected), "the bytes of the {name} are wrong");
        println!("checked the {name}: {} bytes", bytes.len());
    }

    let mut flush = domain.flush(peer)?;
    wait(domain, |domain| domain.flushed(&mut flush))
}

/// Waits for a message, which must have `tag` and fill `buffer`.
fn expect(
    domain: &mut Domain<'_, impl Link>,
    peer: Endpoint,
    tag: u16,
    buffer: &mut [u8],
) -> Result<(), Error> {
    let message = wait(domain, |domain| domain.recv(peer, buffer))?;
    assert_eq!(message, (tag, buffer.len()));
    Ok(())
}
