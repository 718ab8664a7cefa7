//! Boards, and the ports and memory of their nodes.

use std::fs::{self, File};
use std::io::ErrorKind::{self, InvalidInput, OutOfMemory};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;

use lapwing::link::nic::{Geometry, Platform};
use lapwing::port::{Dma, Registers, Window};
use lapwing_hosted::Error;
use lapwing_hosted::fake::{Board, Device, FakeNic, NicPort, Port, Unmapped};

use super::nic;
use crate::dma::try_dma_buffer;

const PAGE: usize = 4096;
const MEMORY: usize = 8 * PAGE;

fn kind<T>(result: Result<T, Error>) -> Option<ErrorKind> {
    if let Err(Error::Io(error)) = result { Some(error.kind()) } else { None }
}

/// Leaves a value in a register, by which to know the board again.
fn mark(board: &Board) {
    board.bus().registers(0).store_release(0, 77).unwrap();
}

fn is_marked(board: &Board) -> bool {
    board.bus().registers(0).load_acquire(0) == Ok(77)
}

#[test]
fn every_way_to_open_a_board_reaches_the_same_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("board");
    let board = Board::create(&path, 3, MEMORY - 1).unwrap();
    mark(&board);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let by_fd = Board::from_fd(board.as_fd().try_clone_to_owned().unwrap());
    for again in
        [Board::open(&path), by_fd, Board::inspect(&path, 0), Board::create(&path, 3, MEMORY)]
    {
        let again = again.unwrap();
        assert_eq!((again.nodes(), again.memory(), is_marked(&again)), (3, MEMORY, true));
    }
    assert!(matches!(Board::inspect(&path, PAGE as u64), Err(Error::NoDevice)));
}

#[test]
fn sizes_out_of_range_are_refused_before_a_file_is_made() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("board");
    for (nodes, memory) in [(0, PAGE), (65, PAGE), (1, 0), (1, Board::MAX_MEMORY + 1)] {
        assert_eq!(kind(Board::memfd(nodes, memory)), Some(InvalidInput));
        assert_eq!(kind(Board::create(&path, nodes, memory)), Some(InvalidInput));
    }
    assert!(!path.exists());
}

#[test]
fn a_missing_empty_or_unfinished_file_has_no_device() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("board");
    assert!(matches!(Board::open(&path), Err(Error::NoDevice)));
    assert_eq!(kind(Board::inspect(&path, 0)), Some(ErrorKind::NotFound));
    let file = File::create(&path).unwrap();
    assert!(matches!(Board::open(&path), Err(Error::NoDevice)));

    drop(Board::create(&path, 2, MEMORY).unwrap());
    file.set_len(PAGE as u64).unwrap();
    assert!(matches!(Board::open(&path), Err(Error::NoDevice)));
    let short = Board::inspect(&path, 0).unwrap();
    assert!(short.nodes() == 2 && short.bus().registers(1).load_acquire(0).is_err());
}

#[test]
fn a_foreign_file_is_left_unchanged() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for contents in [&b"x"[..], b"LWFD is not enough", &[0; 2 * PAGE]] {
        fs::write(&file, contents).unwrap();
        assert!(matches!(Board::create(&file, 1, MEMORY), Err(Error::NotARegion)));
        assert!(matches!(Board::open(&file), Err(Error::NotARegion)));
        assert!(matches!(Board::from_fd(file.reopen().unwrap()), Err(Error::NotARegion)));
        assert!(matches!(Board::inspect(&file, 0), Err(Error::NoDevice)));
        assert_eq!(fs::read(&file).unwrap(), contents);
    }
}

#[test]
fn a_board_of_other_sizes_is_replaced_unless_it_is_in_use() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("board");
    let old = Board::create(&path, 2, MEMORY).unwrap();
    let device = Device::new(&old, FakeNic::new()).unwrap();
    assert_eq!(kind(Board::create(&path, 1, MEMORY)), Some(InvalidInput));
    drop(device);
    let port = Port::shared(&old, 1, 7, 8).unwrap();
    assert_eq!(kind(Board::create(&path, 2, 2 * MEMORY)), Some(InvalidInput));
    drop(port);

    mark(&old);
    assert!(!is_marked(&Board::create(&path, 1, MEMORY).unwrap()));
    assert_eq!(Board::open(&path).unwrap().nodes(), 1);
    assert!(is_marked(&old), "whoever has the old one mapped keeps it");
}

#[test]
fn a_board_at_an_offset_clears_its_registers_and_leaves_the_rest_of_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let offset = 2 * PAGE as u64;
    // Left as they are, these words would map every page.
    let ram = 1_u32.to_le_bytes().repeat(1 << 18);
    fs::write(&file, &ram).unwrap();
    assert!(matches!(Board::open_at(&file, offset), Err(Error::NoDevice)));
    assert_eq!(kind(Board::create_at(&file, offset + 4, 2, MEMORY)), Some(InvalidInput));

    let board = Board::create_at(&file, offset, 2, MEMORY).unwrap();
    assert_eq!(board.bus().registers(1).load_acquire(0), Ok(0));
    assert_eq!(board.bus().memory(1, Board::MEMORY_ADDRESS, 1).err(), Some(Unmapped));
    let now = fs::read(&file).unwrap();
    let end = 3 * PAGE + 2 * (3 * PAGE + MEMORY);
    assert!(now[..2 * PAGE] == ram[..2 * PAGE] && now[end..] == ram[end..]);

    mark(&board);
    assert!(is_marked(&Board::open_at(&file, offset).unwrap()));
    assert!(is_marked(&Board::create_at(&file, offset, 2, MEMORY).unwrap()));
    let port = Port::new(&board, 1).unwrap();
    assert_eq!(kind(Board::create_at(&file, offset, 1, MEMORY)), Some(InvalidInput));
    drop(port);
    assert!(!is_marked(&Board::create_at(&file, offset, 1, MEMORY).unwrap()));
}

#[test]
fn a_write_to_an_inspected_board_does_not_reach_its_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let board = Board::create(&file, 1, MEMORY).unwrap();
    mark(&Board::inspect(&file, 0).unwrap());
    assert!(!is_marked(&board));
}

#[test]
fn each_of_64_nodes_has_its_own_number_and_memory() {
    let device = nic(Board::MAX_NODES);
    let board = device.board();
    let buffers = (0..64).map(|node| {
        let port = Port::new(board, node).unwrap();
        let (geometry, number) = Geometry::read(&port).unwrap();
        assert_eq!((geometry.nodes(), number, port.node()), (64, node.into(), node));
        let mut buffer = try_dma_buffer(&port, 1).unwrap();
        buffer[0] = node as u8;
        buffer
    });
    assert!(buffers.collect::<Vec<_>>().iter().map(|buffer| buffer[0]).eq(0..64));
    assert_eq!(kind(Port::new(board, 64)), Some(InvalidInput));
}

#[test]
fn a_board_has_one_device_at_a_time() {
    let board = Board::memfd(2, MEMORY).unwrap();
    assert!(matches!(NicPort::new(&board, 0), Err(Error::NoDevice)));
    let port = Port::new(&board, 1).unwrap();
    let device = Device::new(&board, FakeNic::new());
    assert!(matches!(Device::new(&board, FakeNic::new()), Err(Error::DeviceTaken)));
    assert!(!port.device_is_gone());

    drop(device);
    assert!(port.device_is_gone());
    assert!(matches!(NicPort::new(&board, 0), Err(Error::NoDevice)));
    assert!(Device::new(&board, FakeNic::new()).is_ok());
}

#[test]
fn a_node_is_taken_until_its_port_and_buffers_are_gone() {
    let board = Board::memfd(2, MEMORY).unwrap();
    let buffer = try_dma_buffer(&Port::new(&board, 1).unwrap(), 1).unwrap();
    assert!(matches!(Port::new(&board, 1), Err(Error::NodeTaken(1))));
    assert!(matches!(Port::shared(&board, 1, 7, 8), Err(Error::NodeTaken(1))));
    assert!(Port::new(&board, 0).is_ok());
    drop(buffer);
    assert!(Port::new(&board, 1).is_ok());
}

#[test]
fn processes_on_a_node_share_its_registers_and_divide_its_memory() {
    let board = Board::memfd(1, MEMORY).unwrap();
    let ports = [0, 1, 2, 3].map(|process| Port::shared(&board, 0, process, 4).unwrap());
    ports[0].store_release(0, 77).unwrap();
    for (port, start) in ports.iter().zip((Board::MEMORY_ADDRESS..).step_by(MEMORY / 4)) {
        let all = try_dma_buffer(port, MEMORY / 4).unwrap();
        assert_eq!((port.address_of(&all), port.load_acquire(0)), (Ok(start), Ok(77)));
        assert_eq!(kind(try_dma_buffer(port, 1)), Some(OutOfMemory));
    }
    assert!(matches!(Port::shared(&board, 0, 1, 2), Err(Error::NodeTaken(0))));
    for (process, processes) in [(0, 0), (4, 4), (0, 9)] {
        assert_eq!(kind(Port::shared(&board, 0, process, processes)), Some(InvalidInput));
    }
}

#[test]
fn any_number_of_processes_up_to_eight_each_get_a_link_and_see_who_has_gone() {
    for processes in 1..=8 {
        let device = nic(2);
        let port = |node, process| NicPort::shared(device.board(), node, process, processes);
        let watcher = port(0, 0).unwrap();
        let mut links: Vec<_> =
            (0..processes).map(|process| port(1, process).unwrap().link([0]).unwrap()).collect();
        while let Some(link) = links.pop() {
            let address = link.address();
            assert_eq!(watcher.peer_is_gone(address), Some(false), "{address:?} of {processes}");
            drop(link);
            assert_eq!(watcher.peer_is_gone(address), Some(true), "{address:?} of {processes}");
        }
    }
}

#[test]
fn freed_memory_joins_its_neighbours_in_any_order() {
    let port = Port::new(&Board::memfd(1, MEMORY).unwrap(), 0).unwrap();
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut buffers = [0, 2 * PAGE + 1, 4 * PAGE].map(|len| try_dma_buffer(&port, len).ok());
        assert_eq!(kind(try_dma_buffer(&port, 0)), Some(OutOfMemory));
        for index in order {
            assert_eq!(kind(try_dma_buffer(&port, MEMORY)), Some(OutOfMemory));
            buffers[index].take().unwrap().fill(0xFF);
        }
        assert_eq!(*try_dma_buffer(&port, MEMORY).unwrap(), [0; MEMORY]);
    }
    assert_eq!(kind(try_dma_buffer(&port, usize::MAX)), Some(OutOfMemory));
}

#[test]
fn the_device_reaches_only_the_live_buffers_of_a_node() {
    let board = Board::memfd(2, MEMORY).unwrap();
    let port = Port::new(&board, 0).unwrap();
    let buffer = try_dma_buffer(&port, PAGE).unwrap();
    let address = port.address_of(&buffer).unwrap();
    let reach = |node, address, len| board.bus().memory(node, address, len).map(|view| view.size());
    assert_eq!(reach(0, address, PAGE), Ok(PAGE));
    for (node, address, len) in [
        (0, address, PAGE + 1),
        (0, address - 1, 2),
        (0, u64::MAX, 2),
        (1, address, 1),
        (2, address, 1),
    ] {
        assert_eq!(reach(node, address, len), Err(Unmapped));
    }
    drop(buffer);
    assert_eq!(reach(0, address, 1), Err(Unmapped));
    assert_eq!(port.address_of(&vec![0; 8]), Err(lapwing::Error::Unmapped));
}
