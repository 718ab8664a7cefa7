//! Names, addresses, budgets and address vectors agree with each other, and with plain models, for
//! any geometry.
#![no_main]

use std::collections::BTreeSet;

use arbitrary::Arbitrary;
use lapwing::Error;
use lapwing::link::nic::{Address, AddressVector, Budget, Fifos, Geometry, Lane, Name, Receive};
use lapwing_fuzz::Script;

const LANES: usize = 6;

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    shape: [Number; 5],
    nodes: Number,
    injection: FifoCounts,
    reception: FifoCounts,
    processes: Number,
    script: Script<Step>,
    text: &'a str,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
struct FifoCounts {
    usable: Number,
    reserved: Number,
}

/// Any number, and mostly a small one.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Number(u8, u32);

impl Number {
    /// Mostly at most `limit`.
    fn near(self, limit: u32) -> u32 {
        match self.0 {
            255 => self.1,
            254 => limit + 1,
            ..128 => limit - self.1 % (limit + 1),
            _ => (1 + self.1 % 8).min(limit),
        }
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Step {
    /// Looks at a process, and at a context and an address near it.
    Look {
        rank: Number,
        index: Number,
        bit: u8,
    },
    Limits(Number),
    OpenTransmit,
    OpenReceive(Number),
    CloseTransmit,
    CloseReceive,
    Insert(Number, u8),
    Remove(u8),
}

fn check_name(text: &str) {
    let parts = text.trim_ascii().split('.');
    let numbers = parts.map(|part| part.parse::<u16>().ok().filter(|_| !part.starts_with('+')));
    let expected = numbers.collect::<Option<Vec<_>>>().and_then(|numbers| {
        let (&process, coordinates) = numbers.split_last()?;
        let coordinates: Option<Vec<u8>> =
            coordinates.iter().map(|&it| it.try_into().ok()).collect();
        Some(Name { coordinates: coordinates?.try_into().ok()?, process })
    });
    assert_eq!(text.parse(), expected.ok_or(Error::BadName));
    assert_eq!(expected.and_then(|name| name.to_string().parse().ok()), expected);
}

/// A valid geometry, in numbers that cannot wrap. Its processes are ranked by node.
struct Model {
    geometry: Geometry,
    shape: [u32; 5],
    ranks: u32,
    processes: u32,
    /// The FIFOs of each process.
    injection: u32,
    reception: u32,
}

impl Model {
    fn new(input: &Input) -> Option<Self> {
        let most = [16, 16, 16, 16, 2];
        let shape = [0, 1, 2, 3, 4].map(|at| input.shape[at].near(most[at]) as u8);
        let room = shape.iter().map(|&size| u64::from(size)).product::<u64>();
        let nodes = input.nodes.near(room.min(1 << 17) as u32);
        let fifos = [input.injection, input.reception].map(|FifoCounts { usable, reserved }| {
            let reserved = reserved.near(40) as u16;
            Fifos { count: reserved.wrapping_add(usable.near(512) as u16), reserved }
        });
        let [injection, reception] =
            fifos.map(|it| u32::from(it.count.saturating_sub(it.reserved)));
        let processes = input.processes.near(reception) as u16;
        let geometry = Geometry::new(shape, nodes, fifos[0], fifos[1]);
        let geometry = geometry.and_then(|geometry| geometry.with_processes(processes));

        let shape = shape.map(u32::from);
        let processes = u32::from(processes);
        let is_valid = shape.iter().zip(most).all(|(&size, most)| size <= most)
            && (1..=room).contains(&nodes.into())
            && [injection, reception].iter().all(|usable| (1..=512).contains(usable))
            && (1..=reception).contains(&processes);
        assert_eq!(geometry.is_ok(), is_valid);
        let geometry = geometry.ok()?;
        let ranks = nodes * processes;
        let injection = injection / processes;
        let reception = reception / processes;
        Some(Self { geometry, shape, ranks, processes, injection, reception })
    }

    fn name(&self, rank: u32) -> Name {
        let below = |at: usize| self.shape[at + 1..].iter().product::<u32>();
        let mut coordinates = [0, 1, 2, 3, 4].map(|at| rank / self.processes / below(at));
        (1..5).for_each(|at| coordinates[at] %= self.shape[at]);
        let coordinates = coordinates.map(|coordinate| coordinate.min(255) as u8);
        Name { coordinates, process: (rank % self.processes) as u16 }
    }

    fn address(&self, rank: u32) -> Result<Address, Error> {
        self.geometry.address(rank / self.processes, (rank % self.processes) as u16)
    }

    fn look(&self, rank: u32, index: u16, bit: u8) {
        let geometry = self.geometry;
        let name = self.name(rank);
        let mut text = name.to_string();
        check_name(&text);
        text.insert(
            usize::from(index) % (text.len() + 1),
            b"+-.9 \n0x"[usize::from(bit % 8)].into(),
        );
        check_name(&text);
        assert_eq!(self.address(rank).is_ok(), rank < self.ranks);
        assert_eq!(geometry.resolve(name), self.address(rank));
        let Ok(first) = self.address(rank) else { return };
        let context = geometry.rx_addr(first, index);
        assert_eq!(context.is_ok(), u32::from(index) < self.reception);
        let Ok(context) = context else { return };
        let fifo = name.process * self.reception as u16 + index;
        assert_eq!(geometry.locate(context), Ok((rank / self.processes, fifo)));
        assert_eq!(geometry.name(context), Ok(name));
        assert!(geometry.rx_addr(context, self.reception as u16 - index).is_err());

        // No two addresses are of the same context.
        let other = Address::from_bits(context.to_bits() ^ 1 << (bit % 32));
        assert_eq!(geometry.name(other).is_ok(), geometry.locate(other).is_ok());
        if let Ok((node, fifo)) = geometry.locate(other) {
            let first = geometry.address(node, fifo / self.reception as u16).unwrap();
            assert_eq!(geometry.rx_addr(first, fifo % self.reception as u16), Ok(other));
        }
    }

    fn fits(&self, transmit: usize, receive: usize) -> bool {
        2 * transmit + receive <= self.injection as usize && receive <= self.reception as usize
    }

    fn check_limits(&self, count: u16) {
        let injection = i64::from(self.injection);
        let wide = i64::from(count);
        assert_eq!(i64::from(self.geometry.tx_max(count)), (injection - wide).max(0) / 2);
        let most = (injection - 2 * wide).clamp(0, self.reception.into());
        assert_eq!(i64::from(self.geometry.rx_max(count)), most);
    }

    fn insert(
        &self,
        vector: &mut AddressVector<[Lane; LANES]>,
        lanes: &mut [Option<Address>],
        first: u32,
        count: u32,
    ) {
        let name = self.name(first).to_string();
        let mut after = lanes.to_vec();
        let expected = (first..first.saturating_add(count)).try_for_each(|rank| {
            let address = self.address(rank).ok().filter(|&it| !after.contains(&Some(it)))?;
            after.iter_mut().find(|lane| lane.is_none()).map(|lane| *lane = Some(address))
        });
        let result = match count {
            1 => vector.insert_name(&name).map(|lane| assert_ne!(lanes[lane], after[lane])),
            _ => vector.insert_symmetric(&name, count as usize),
        };
        assert_eq!(result.is_ok(), expected.is_some() && first < self.ranks);
        if result.is_ok() {
            lanes.copy_from_slice(&after);
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    check_name(input.text);
    let Some(model) = Model::new(&input) else { return };
    let process = input.nodes.1 % model.processes;
    let budget = Budget::new(model.geometry, 0, process as u16).unwrap();
    let mut transmit = Vec::new();
    let mut receive = Vec::new();
    let mut vector = AddressVector::new(model.geometry, [const { Lane::new() }; LANES]);
    let mut lanes = [None; LANES + 1];

    for step in input.script.0 {
        match step {
            Step::Look { rank, index, bit } => {
                model.look(rank.near(model.ranks), index.near(model.reception) as u16, bit);
            }
            Step::Limits(count) => model.check_limits(count.near(model.injection) as u16),
            Step::OpenTransmit => {
                let context = budget.open_transmit();
                assert_eq!(context.is_ok(), model.fits(transmit.len() + 1, receive.len()));
                transmit.extend(context);
            }
            Step::OpenReceive(index) => {
                let index = index.near(model.reception) as u16;
                let address = model.geometry.rx_addr(budget.address(), index).ok().filter(|&new| {
                    model.fits(transmit.len(), receive.len() + 1)
                        && receive.iter().all(|old: &Receive| old.address() != new)
                });
                let context = budget.open_receive(index).ok();
                assert_eq!(context.as_ref().map(Receive::address), address);
                receive.extend(context);
            }
            Step::CloseTransmit if !transmit.is_empty() => {
                budget.close_transmit(transmit.remove(0))
            }
            Step::CloseReceive if !receive.is_empty() => budget.close_receive(receive.remove(0)),
            Step::CloseTransmit | Step::CloseReceive => {}
            Step::Insert(first, count) => {
                let first = first.near(model.ranks);
                let count = count.trailing_zeros();
                model.insert(&mut vector, &mut lanes[..LANES], first, count);
            }
            Step::Remove(lane) => {
                let lane = usize::from(lane) % lanes.len();
                assert_eq!(vector.remove(lane).ok(), lanes[lane].take());
            }
        }
        let fifos = transmit.iter().flat_map(|it| it.injection());
        let fifos: BTreeSet<_> = fifos.chain(receive.iter().map(Receive::injection)).collect();
        assert_eq!(fifos.len(), 2 * transmit.len() + receive.len(), "a FIFO is shared");
        assert!(fifos.iter().all(|&fifo| u32::from(fifo) / model.injection == process));
        assert_eq!(budget.counts(), (transmit.len() as u16, receive.len() as u16));
        for (lane, address) in lanes.into_iter().enumerate() {
            assert_eq!(vector.lookup(lane).ok(), address);
            assert!(address.is_none_or(|address| vector.lane(address) == Some(lane)));
        }
    }
});
