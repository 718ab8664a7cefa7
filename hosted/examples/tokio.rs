//! A tokio task that echoes messages, and costs nothing while it is idle.
//!
//! `cargo run --example tokio` talks to it from a thread, and prints the CPU time of an idle
//! second.

use std::error::Error;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use lapwing::channel::Side;
use lapwing::domain::{Domain, Endpoint, Shared, Storage, Timer};
use lapwing::link::Link;
use lapwing_hosted::{Events, Mapping, Node, WaitSet};
use rustix::time::{ClockId, clock_gettime};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::{Instant, Sleep, sleep};

static STORAGE: [Storage; 2] = [Storage::new(), Storage::new()];

struct TokioTimer {
    start: Instant,
    sleep: Pin<Box<Sleep>>,
}

impl Timer for TokioTimer {
    fn now(&mut self) -> Duration {
        self.start.elapsed()
    }

    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Duration) -> Poll<()> {
        self.sleep.as_mut().reset(self.start + deadline);
        self.sleep.as_mut().poll(cx)
    }
}

/// Passes each ring of the doorbell on to the driver.
async fn relay(events: Events, shared: &Shared<'_, impl Link>) -> std::io::Result<()> {
    let mut pipe = pipe::Receiver::from_owned_fd(events.as_fd().try_clone_to_owned()?)?;
    loop {
        // Reading is what `Events::clear` does.
        let _ = pipe.read(&mut [0; 64]).await?;
        shared.signal();
    }
}

/// Sends each message back, until the peer closes.
async fn echo(shared: &Shared<'_, impl Link>, peer: Endpoint) -> Result<(), lapwing::Error> {
    let mut buffer = [0; 1024];
    loop {
        match shared.recv(peer, &mut buffer).await {
            Ok((tag, len)) => _ = shared.send(peer, tag, &buffer[..len]).await?,
            Err(lapwing::Error::Closed) => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

/// The peer, which could as well be another process or firmware.
fn client(mapping: Mapping) -> Result<(), lapwing_hosted::Error> {
    let (mut node, service) = Node::shm(&STORAGE[1], mapping, Side::B)?;
    node.set_timeout(Some(Duration::from_secs(30)));
    let mut talk = || {
        (0..1000).try_for_each(|tag| {
            node.send(service, tag, b"hello")?;
            assert_eq!(node.recv(service, &mut [0; 8])?, (tag, 5));
            Ok::<_, lapwing_hosted::Error>(())
        })
    };
    talk()?;
    let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let before = cpu();
    std::thread::sleep(Duration::from_secs(1));
    println!("an idle second took {:?} of CPU time", cpu() - before);
    talk()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mapping = Mapping::memfd(1 << 16)?;
    let (node, peer) = Node::shm(&STORAGE[0], mapping.clone(), Side::A)?;
    let domain = node.into_inner();
    let mut set = WaitSet::new();
    set.add(domain.link());
    let shared: Shared<_> = Shared::new(domain);

    let client = std::thread::spawn(move || client(mapping));
    let timer = TokioTimer { start: Instant::now(), sleep: Box::pin(sleep(Duration::ZERO)) };
    tokio::select! {
        never = shared.drive(timer, Domain::hold) => match never {},
        failure = relay(Events::new(set)?, &shared) => failure?,
        end = echo(&shared, peer) => end?,
    }
    Ok(client.join().expect("the client does not panic")?)
}
