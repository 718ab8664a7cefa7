//! The NIC's budgets, addresses and address vectors, on a fabric the size of Blue Gene/Q's.

use std::collections::BTreeSet;
use std::iter::from_fn;

use lapwing::Error;
use lapwing::link::nic::{Address, AddressVector, Budget, Fifos, Geometry, Lane, Name};

const INJECTION: Fifos = Fifos { count: 544, reserved: 32 };
const RECEPTION: Fifos = Fifos { count: 272, reserved: 16 };

fn geometry(processes: u16) -> Geometry {
    let geometry = Geometry::new([4, 4, 4, 8, 2], 1024, INJECTION, RECEPTION).unwrap();
    geometry.with_processes(processes).unwrap()
}

fn budget(processes: u16, process: u16) -> Budget {
    Budget::new(geometry(processes), 0, process).unwrap()
}

fn vector(processes: u16, lanes: usize) -> AddressVector<&'static mut [Lane]> {
    AddressVector::new(geometry(processes), Vec::from_iter((0..lanes).map(|_| Lane::new())).leak())
}

/// The name on each lane, or a dash.
fn names(vector: &AddressVector<&'static mut [Lane]>, processes: u16) -> Vec<String> {
    let name = |address| geometry(processes).name(address).unwrap().to_string();
    (0..vector.lanes()).map(|lane| vector.lookup(lane).map_or("-".into(), name)).collect()
}

#[test]
fn each_kind_of_context_limits_the_other() {
    for (processes, (tx, rx), limits) in [
        (1, (0, 0), (256, 256)),
        (1, (200, 0), (256, 112)),
        (16, (10, 4), (14, 12)),
        (64, (3, 2), (3, 2)),
    ] {
        let geometry = geometry(processes);
        assert_eq!((geometry.tx_max(rx), geometry.rx_max(tx)), limits, "{processes}, {tx}, {rx}");
    }
}

#[test]
fn a_count_beyond_the_share_leaves_a_limit_of_zero() {
    let geometry = geometry(64);
    assert_eq!((geometry.tx_max(9), geometry.rx_max(0)), (0, 4));
    assert_eq!((geometry.tx_max(0), geometry.rx_max(5)), (4, 0));
    assert_eq!((geometry.tx_max(u16::MAX), geometry.rx_max(u16::MAX)), (0, 0));
}

#[test]
fn a_geometry_that_addresses_cannot_name_is_refused() {
    let none = Fifos { count: 4, reserved: 5 };
    let many = Fifos { count: 513, reserved: 0 };
    for (shape, nodes, fifos) in [
        ([17, 1, 1, 1, 1], 1, RECEPTION),
        ([1, 1, 1, 1, 3], 1, RECEPTION),
        ([2, 2, 0, 2, 2], 1, RECEPTION),
        ([2; 5], 0, RECEPTION),
        ([2; 5], 33, RECEPTION),
        ([2; 5], 32, none),
        ([2; 5], 32, many),
    ] {
        assert_eq!(Geometry::new(shape, nodes, INJECTION, fifos), Err(Error::OutOfRange));
    }
    assert_eq!(
        [0, 257].map(|count| geometry(1).with_processes(count)),
        [Err(Error::OutOfRange); 2]
    );
    assert_eq!(Budget::new(geometry(2), 1024, 0).err(), Some(Error::OutOfRange));
    assert_eq!(Budget::new(geometry(2), 0, 2).err(), Some(Error::OutOfRange));
}

#[test]
fn contexts_are_admitted_up_to_the_limits_and_come_back_when_closed() {
    let budget = budget(64, 5);
    let [first, _second] = [0, 1].map(|index| budget.open_receive(index).unwrap());
    let mut transmits: Vec<_> = from_fn(|| budget.open_transmit().ok()).collect();
    assert_eq!(budget.counts(), (3, 2));
    assert_eq!(budget.open_transmit(), Err(Error::Exhausted));
    assert_eq!(budget.open_receive(2), Err(Error::Exhausted));

    budget.close_transmit(transmits.remove(1));
    assert_eq!(budget.counts(), (2, 2));
    assert_eq!(budget.open_receive(0), Err(Error::InUse));
    assert_eq!(budget.open_receive(4), Err(Error::OutOfRange));
    let address = first.address();
    budget.close_receive(first);
    assert_eq!(budget.counts(), (2, 1));
    assert_eq!(budget.open_receive(0).map(|context| context.address()), Ok(address));
    assert!(budget.open_transmit().is_ok());
}

#[test]
fn processes_get_disjoint_fifos_and_none_that_is_reserved() {
    for (processes, used) in [(1, (512, 256)), (3, (507, 255)), (16, (512, 256)), (64, (512, 256))]
    {
        let mut injection = Vec::new();
        let mut reception = Vec::new();
        for budget in (0..processes).map(|process| budget(processes, process)) {
            for context in (0..).map_while(|index| budget.open_receive(index).ok()) {
                injection.push(context.injection());
                reception.push(context.reception());
            }
            injection.extend(from_fn(|| budget.open_transmit().ok()).flat_map(|tx| tx.injection()));
        }
        assert_eq!((injection.len(), reception.len()), used);
        for (fifos, usable) in [(injection, 512), (reception, 256)] {
            assert_eq!(BTreeSet::from_iter(&fifos).len(), fifos.len());
            assert!(fifos.iter().all(|&fifo| fifo < usable));
        }
    }
}

#[test]
fn rx_addr_carries_between_the_two_parts_of_the_fifo_number() {
    let geometry = geometry(1);
    assert_eq!(geometry.resolve("1.2.3.4.1.0".parse().unwrap()).unwrap().to_bits(), 0x0108_3101);
    for (from, index, to, fifo) in [
        (0x0108_3101, 5, 0x0108_310B, 5),
        (0x0108_313F, 1, 0x1108_3101, 32),
        (0x7108_3121, 15, 0x7108_313F, 255),
    ] {
        let to = Address::from_bits(to);
        assert_eq!(geometry.rx_addr(Address::from_bits(from), index), Ok(to));
        assert_eq!(geometry.locate(to), Ok((441, fifo)));
    }
}

#[test]
fn rx_addr_neither_leaves_the_budget_nor_wraps() {
    let all = Fifos { count: 512, reserved: 0 };
    let widest = Geometry::new([4, 4, 4, 8, 2], 1024, all, all).unwrap();
    for (geometry, from, index) in [
        (geometry(1), 0x7108_313F, 1),
        (geometry(1), 0xF108_313F, 1),
        (widest, 0xF108_313F, 1),
        (geometry(1), 0x0108_3101, -1_i16 as u16),
    ] {
        assert_eq!(geometry.rx_addr(Address::from_bits(from), index), Err(Error::OutOfRange));
    }
}

#[test]
fn rx_addr_does_not_reach_another_process() {
    let geometry = geometry(16);
    let first = geometry.address(441, 3).unwrap();
    let last = geometry.rx_addr(first, 15).unwrap();
    assert_eq!(geometry.name(last), Ok(Name { coordinates: [1, 2, 3, 4, 1], process: 3 }));
    assert_eq!(geometry.rx_addr(first, 16), Err(Error::OutOfRange));
    assert_eq!(geometry.rx_addr(last, 1), Err(Error::OutOfRange));
}

#[test]
fn an_address_takes_the_first_free_lane_until_it_is_removed() {
    let mut vector = vector(1, 2);
    let [a, b, c] = [7, 8, 9].map(|node| geometry(1).address(node, 0).unwrap());
    assert_eq!([a, a].map(|address| vector.insert(address)), [Ok(0), Err(Error::InUse)]);
    assert_eq!([b, c].map(|address| vector.insert(address)), [Ok(1), Err(Error::Exhausted)]);
    assert_eq!((vector.lookup(1), vector.lane(b), vector.lane(c)), (Ok(b), Some(1), None));

    assert_eq!(vector.remove(0), Ok(a));
    for lane in [0, 2] {
        assert_eq!([vector.lookup(lane), vector.remove(lane)], [Err(Error::OutOfRange); 2]);
    }
    assert_eq!((vector.lane(a), vector.insert(c)), (None, Ok(0)));
}

#[test]
fn an_address_that_no_process_has_is_refused() {
    // A bit outside the fields, a coordinate outside the torus, and a reserved FIFO.
    for bits in [0x0000_0400, 0x0400_0000, 0x8108_3101] {
        assert_eq!(vector(1, 1).insert(Address::from_bits(bits)), Err(Error::OutOfRange));
    }
}

#[test]
fn a_name_comes_back_as_it_went_in() {
    let mut vector = vector(16, 2);
    assert_eq!(vector.insert_name("1.2.3.4.1.15"), Ok(0));
    assert_eq!(vector.insert_name(" 3.3.3.7.1.1\n"), Ok(1));
    assert_eq!(vector.lookup(0), Ok(Address::from_bits(0x7108_3121)));
    assert_eq!(names(&vector, 16), ["1.2.3.4.1.15", "3.3.3.7.1.1"]);
}

#[test]
fn a_bad_name_adds_nothing() {
    let mut vector = vector(2, 1);
    let malformed = [
        "",
        "0.0.0.0.0",
        "0.0.0.0.0.",
        "0.0.0.0.0.0.0",
        "0..0.0.0.0",
        "0.0.0.0.0.+1",
        "-1.0.0.0.0.0",
        "0. 0.0.0.0.0",
        "a.b.c.d.e.t",
        "256.0.0.0.0.0",
        "0.0.0.0.0.65536",
    ];
    let absent = ["4.0.0.0.0.0", "0.0.0.8.0.0", "0.0.0.0.2.0", "0.0.0.0.0.2"];
    for (names, error) in [(&malformed[..], Error::BadName), (&absent, Error::OutOfRange)] {
        for name in names {
            assert_eq!(vector.insert_name(name), Err(error), "{name}");
            assert_eq!(vector.insert_symmetric(name, 1), Err(error), "{name}");
        }
    }
    assert_eq!(names(&vector, 2), ["-"]);
}

#[test]
fn a_symmetric_insert_counts_processes_fastest_and_restarts_inner_coordinates_at_zero() {
    let mut vector = vector(2, 6);
    vector.insert_symmetric("0.3.3.7.1.1", 5).unwrap();
    assert_eq!(
        names(&vector, 2),
        ["0.3.3.7.1.1", "1.0.0.0.0.0", "1.0.0.0.0.1", "1.0.0.0.1.0", "1.0.0.0.1.1", "-"]
    );
}

#[test]
fn a_symmetric_insert_adds_all_or_nothing() {
    let mut vector = vector(2, 4);
    vector.insert_name("0.0.0.0.1.0").unwrap();
    for (first, count, error) in [
        ("0.0.0.0.0.0", 3, Error::InUse),
        ("3.3.3.7.1.0", 3, Error::OutOfRange),
        ("1.0.0.0.0.0", 4, Error::Exhausted),
        ("1.0.0.0.0.0", usize::MAX, Error::Exhausted),
    ] {
        assert_eq!(vector.insert_symmetric(first, count), Err(error));
        assert_eq!(names(&vector, 2), ["0.0.0.0.1.0", "-", "-", "-"]);
    }
}

#[test]
fn a_budget_ignores_the_contexts_of_another() {
    let [own, other] = [(); 2].map(|()| Budget::new(geometry(1), 0, 0).unwrap());
    let _open = (own.open_transmit().unwrap(), own.open_receive(0).unwrap());
    own.close_transmit(other.open_transmit().unwrap());
    own.close_receive(other.open_receive(0).unwrap());
    assert_eq!((own.counts(), own.open_receive(0).err()), ((1, 1), Some(Error::InUse)));
}
