//! Hart 1's main loop, which checks each message and sleeps when there is none.

use lapwing::Error;
use lapwing::channel::Channel;
use lapwing::port::Memory;
use lapwing::ring::{Consume, Produce};

use crate::board::Hart;
use crate::{message, sleep};

/// Receives until hart 0 closes its sender. The tag of the answer is the count of messages, and its
/// payload is the count of sleeps.
pub fn run(mut channel: Channel<Memory, Hart>) -> ! {
    let mut buffer = [0; message::MAX_LEN];
    let mut intact = 0;
    loop {
        let payload = match sleep::until(&mut channel, |end| end.recv(&mut buffer)) {
            Ok((_, len)) => &buffer[..len],
            Err(Error::Closed) => break,
            Err(error) => panic!("cannot receive: {error}"),
        };
        assert!(payload.iter().copied().eq(message::bytes(intact)), "message {intact} is corrupt");
        intact += 1;
    }

    let sleeps = sleep::doorbell(Hart::One).sleeps();
    channel.send(intact, &sleeps.to_le_bytes()).unwrap();
    loop {
        riscv::asm::wfi();
    }
}
