//! How a datagram link closes.

use lapwing::Error;
use lapwing::domain::{Config, Domain, Endpoint, Storage};
use lapwing::link::Datagram;
use lapwing::link::datagram::Lane;
use lapwing_hosted::Mapping;
use lapwing_hosted::fake::FakeExchange;

use super::ms;

struct Side {
    domain: Domain<'static, Datagram<FakeExchange>>,
    endpoint: Endpoint,
    polls: u64,
}

impl Side {
    fn new(device: &Mapping, node: u16, incarnation: u32) -> Self {
        let port = FakeExchange::new(device.clone(), 2, node).unwrap();
        let link = Datagram::new(port, [Lane::new(1 - node)], incarnation).unwrap();
        let storage: &Storage = Box::leak(Box::default());
        let mut domain = storage.take(link, Config::DEFAULT).unwrap();
        let endpoint = domain.create(0).unwrap();
        domain.pause(endpoint).unwrap();
        Self { domain, endpoint, polls: 0 }
    }

    /// Polls, 10 ms after the last time.
    fn poll(&mut self) {
        self.polls += 1;
        self.domain.poll(ms(10 * self.polls), Domain::hold);
    }

    fn recv(&mut self) -> Result<(u16, usize), Error> {
        self.poll();
        self.domain.recv(self.endpoint, &mut [0; 8])
    }
}

fn settle(a: &mut Side, b: &mut Side) {
    for _ in 0..10 {
        a.poll();
        b.poll();
    }
}

fn connected() -> (Mapping, Side, Side) {
    let device = Mapping::memfd(FakeExchange::region_size(2)).unwrap();
    let mut a = Side::new(&device, 0, 1);
    let mut b = Side::new(&device, 1, 1);
    settle(&mut a, &mut b);
    (device, a, b)
}

#[test]
fn a_dropped_link_is_reported_as_closed_and_its_successor_connects() {
    let (device, a, mut b) = connected();
    drop(a);
    assert_eq!(b.recv(), Err(Error::Closed));
    assert_eq!(b.domain.try_send(b.endpoint, 0, b"late"), Err(Error::Closed));

    let mut a = Side::new(&device, 0, 2);
    a.domain.send(a.endpoint, 2, b"again").unwrap();
    settle(&mut a, &mut b);
    assert_eq!(b.recv(), Ok((2, 5)));
}

#[test]
fn the_last_message_comes_before_the_close() {
    let (_device, mut a, mut b) = connected();
    a.domain.try_send(a.endpoint, 1, b"last").unwrap();
    a.domain.hang_up();
    assert!(a.domain.is_lingering());
    settle(&mut a, &mut b);
    assert!(!a.domain.is_lingering());
    assert_eq!([b.recv(), b.recv()], [Ok((1, 4)), Err(Error::Closed)]);
}

#[test]
fn a_close_lingers_for_half_a_second_at_most() {
    let (_device, mut a, _b) = connected();
    a.domain.try_send(a.endpoint, 1, b"last").unwrap();
    a.domain.hang_up();
    let polls = (1..100).find(|_| {
        a.poll();
        !a.domain.is_lingering()
    });
    assert_eq!(polls, Some(50));
}
