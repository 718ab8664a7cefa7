//! Waiting on a user's own wire, stream or doorbell, and on slots.

use std::any::Any;
use std::convert::Infallible;
use std::io::{Read, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::sync::Arc;
use std::thread;

use lapwing::channel::{self, Side};
use lapwing::domain::{Domain, Endpoint, Shared};
use lapwing::link::Shm;
use lapwing::port::{Doorbell, NoDoorbell, Serial, Wire, serial_buffer_size};
use lapwing_hosted::wire::{Packets, WireLink};
use lapwing_hosted::{HostedLink, Mapping, Node, Progress, WaitSet, WakeSource};
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::support::{
    Effort, LAYOUT, LIMIT, MS, ask, assert_sleeps, block_on, channel, echo, hub, idle_second, node,
    region, talk,
};

/// A wire with only the required methods, and perhaps a wake source.
struct Socket {
    socket: UnixDatagram,
    source: Option<WakeSource>,
}

impl Wire for Socket {
    fn mtu(&self) -> usize {
        256
    }

    fn send(&mut self, _: u16, packet: &[u8]) {
        let _ = self.socket.send(packet);
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<(u16, usize)> {
        Some((0, self.socket.recv(buffer).ok()?))
    }

    fn wake_source(&self) -> Option<&dyn Any> {
        self.source.as_ref().map(|source| source as _)
    }
}

fn reliable<X: Wire>(wire: X) -> (Node<'static, WireLink<'static, X>>, Endpoint) {
    node(Box::leak(Box::new(Packets::new())).link(wire, [(0, 0)]).unwrap())
}

fn sockets(have_sources: bool) -> [(Node<'static, WireLink<'static, Socket>>, Endpoint); 2] {
    <[_; 2]>::from(UnixDatagram::pair().unwrap()).map(|socket| {
        socket.set_nonblocking(true).unwrap();
        let source = have_sources.then(|| WakeSource::readable(&socket).unwrap());
        reliable(Socket { socket, source })
    })
}

fn assert_polls_without_spinning(node: &mut Node<'_, impl HostedLink>, endpoint: Endpoint) {
    let Effort { cpu, sleeps } = idle_second(node, endpoint);
    assert!(cpu < 100 * MS && (1..200).contains(&sleeps), "{sleeps} sleeps took {cpu:?}");
}

#[test]
fn a_plain_wire_is_polled_at_intervals() {
    let [mut a, mut b] = sockets(false);
    talk(&mut a, &mut b);
    assert_polls_without_spinning(&mut a.0, a.1);
}

#[test]
fn a_wire_with_a_descriptor_sleeps_on_it() {
    let [mut a, mut b] = sockets(true);
    talk(&mut a, &mut b);
    assert_sleeps(&mut a.0, a.1);
}

#[test]
fn a_wait_set_sleeps_on_a_plain_wire() {
    let [mut a, mut b] = sockets(false);
    talk(&mut a, &mut b);
    let mut domain = a.0.into_inner();
    let mut set = WaitSet::new();
    set.add(domain.link());
    let end = set.now() + 500 * MS;
    let mut turns = 0;
    while set.now() < end {
        let deadline = domain.poll(set.now(), Domain::hold);
        set.wait(deadline, |waker| domain.arm(waker));
        turns += 1;
    }
    assert!(turns < 200, "{turns} turns");
}

#[test]
fn a_progress_thread_drives_a_wire_with_or_without_a_descriptor() {
    for have_sources in [false, true] {
        let [(a, to_b), (mut b, to_a)] = sockets(have_sources);
        let shared = Arc::<Shared<_>>::new(Shared::new(a.into_inner()));
        let _progress = Progress::spawn(shared.clone(), Domain::hold).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| echo(&mut b, to_a, 5));
            for tag in 0..5 {
                block_on(shared.send(to_b, tag, b"ping")).unwrap();
                assert_eq!(block_on(shared.recv(to_b, &mut [0; 8])), Ok((tag, 4)));
            }
        });
    }
}

struct Stream {
    socket: UnixStream,
    source: WakeSource,
}

impl Stream {
    fn is_ready(&self, flags: PollFlags) -> Result<bool, Infallible> {
        let mut fds = [PollFd::new(&self.socket, flags)];
        Ok(rustix::event::poll(&mut fds, Some(&Timespec::default())) == Ok(1))
    }
}

impl embedded_io::ErrorType for Stream {
    type Error = Infallible;
}

impl embedded_io::ReadReady for Stream {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        self.is_ready(PollFlags::IN)
    }
}

impl embedded_io::WriteReady for Stream {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        self.is_ready(PollFlags::OUT)
    }
}

impl embedded_io::Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Infallible> {
        Ok(self.socket.read(buffer).unwrap_or(0))
    }
}

impl embedded_io::Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        Ok(self.socket.write(bytes).unwrap_or(bytes.len()))
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

#[test]
fn a_serial_wire_on_any_stream_is_polled_unless_it_names_its_descriptor() {
    let [plain, named] = <[_; 2]>::from(UnixStream::pair().unwrap()).map(|socket| {
        let stream = Stream { source: WakeSource::readable_or_writable(&socket).unwrap(), socket };
        Serial::new(stream, [0; serial_buffer_size(128)], 128).unwrap()
    });
    let mut a = reliable(plain);
    let mut b = reliable(named.with_wake_source(|stream| Some(&stream.source)));
    talk(&mut a, &mut b);
    assert_polls_without_spinning(&mut a.0, a.1);
    assert_sleeps(&mut b.0, b.1);
}

fn shm<D: Doorbell + Clone>(
    memory: &Mapping,
    side: Side,
    doorbell: D,
) -> (Node<'static, Shm<Mapping, D>>, Endpoint) {
    let config = channel::Config::new(side, LAYOUT);
    node(Shm::new([channel::Channel::new(memory.clone(), doorbell, config).unwrap()]))
}

#[test]
fn shared_memory_with_a_plain_doorbell_or_none_is_polled_at_intervals() {
    let memory = region();
    let mut a = shm(&memory, Side::A, NoDoorbell);
    let mut b = shm(&memory, Side::B, || {});
    talk(&mut a, &mut b);
    assert_polls_without_spinning(&mut a.0, a.1);
    assert_polls_without_spinning(&mut b.0, b.1);
}

/// A doorbell on a socket, as an eventfd or a UIO device would be.
#[derive(Clone)]
struct Knock {
    socket: Arc<UnixStream>,
    source: WakeSource,
}

impl Doorbell for Knock {
    fn ring(&self) {
        let _ = (&*self.socket).write(&[0]);
    }

    fn wake_source(&self) -> Option<&dyn Any> {
        Some(&self.source)
    }
}

#[test]
fn a_doorbell_with_a_descriptor_sleeps_on_it() {
    let memory = region();
    let [first, second] = <[_; 2]>::from(UnixStream::pair().unwrap()).map(|socket| Knock {
        source: WakeSource::readable(&socket).unwrap(),
        socket: socket.into(),
    });
    let mut a = shm(&memory, Side::A, first);
    let mut b = shm(&memory, Side::B, second);
    talk(&mut a, &mut b);
    assert_sleeps(&mut a.0, a.1);
}

/// A doorbell that listens on the futex of a hosted side B, and whose own peer must poll.
#[derive(Clone)]
struct Listener(WakeSource);

impl Doorbell for Listener {
    fn ring(&self) {}

    fn wake_source(&self) -> Option<&dyn Any> {
        Some(&self.0)
    }
}

#[test]
fn a_doorbell_with_a_futex_sleeps_on_it() {
    let memory = region();
    assert!(WakeSource::futex(memory.clone(), 2).is_err());
    assert!(WakeSource::futex(memory.clone(), LAYOUT.region_size()).is_err());
    let source = WakeSource::futex(memory.clone(), Side::B.doorbell_word()).unwrap();
    let mut a = shm(&memory, Side::A, Listener(source));
    let mut b = node(Shm::new([channel(&memory, Side::B).into_inner()]));
    talk(&mut b, &mut a);
    assert_sleeps(&mut a.0, a.1);
}

#[test]
fn a_node_sleeps_on_channels_that_are_put_in_its_slots_later() {
    let (mut server, endpoints) = hub(Shm::with_slots([None, None], 1));
    let mut clients = Vec::new();
    for (lane, endpoint) in endpoints.into_iter().enumerate() {
        let memory = region();
        server.get_mut().link_mut().slots_mut()[lane] =
            Some(channel(&memory, Side::A).into_inner());
        let (mut client, to_server) = node(Shm::new([channel(&memory, Side::B).into_inner()]));
        thread::scope(|scope| {
            scope.spawn(|| ask(&mut client, to_server, 5));
            echo(&mut server, endpoint, 5);
        });
        assert_sleeps(&mut server, endpoint);
        clients.push(client);
    }
}

#[test]
fn a_progress_thread_hears_a_channel_that_is_put_in_a_slot_later() {
    let (server, to_client) = node(Shm::with_slots([None], 1));
    let shared = Arc::<Shared<_>>::new(Shared::new(server.into_inner()));
    let _progress = Progress::spawn(shared.clone(), Domain::hold).unwrap();
    thread::sleep(20 * MS);
    let memory = region();
    let mut end = Some(channel(&memory, Side::A).into_inner());
    block_on(shared.until(|domain| {
        domain.link_mut().slots_mut()[0] = end.take();
        Ok(())
    }))
    .unwrap();
    thread::sleep(20 * MS);
    let (mut client, to_server) = node(Shm::new([channel(&memory, Side::B).into_inner()]));
    client.send(to_server, 7, b"late").unwrap();
    assert_eq!(block_on(shared.recv(to_client, &mut [0; 8])), Ok((7, 4)));
}

#[test]
fn a_wait_set_hears_a_channel_that_was_put_in_a_slot_after_it_was_added() {
    let (server, to_client) = node(Shm::with_slots([None], 1));
    let mut server = server.into_inner();
    let mut set = WaitSet::new();
    set.add(server.link());
    let memory = region();
    server.link_mut().slots_mut()[0] = Some(channel(&memory, Side::A).into_inner());
    let client = thread::spawn(move || {
        thread::sleep(50 * MS);
        let (mut client, to_server) = node(Shm::new([channel(&memory, Side::B).into_inner()]));
        client.send(to_server, 7, b"late").unwrap();
    });
    let end = set.now() + LIMIT;
    while server.recv(to_client, &mut [0; 8]) != Ok((7, 4)) {
        server.poll(set.now(), Domain::hold);
        if !server.has_frame(to_client) {
            set.wait(Some(end), |waker| server.arm(waker));
        }
        assert!(set.now() < end, "never woken");
    }
    client.join().unwrap();
}
