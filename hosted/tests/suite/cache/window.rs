//! What `Cached` asks of its hooks.

use std::cell::RefCell;

use lapwing::ConfigError;
use lapwing::port::{Cache, Cached, OutOfRange, Region, Window};

#[derive(Debug, PartialEq)]
enum Hook {
    Clean(usize, usize),
    Invalidate(usize, usize),
}

struct Recorder {
    line_size: usize,
    address: usize,
    calls: RefCell<Vec<Hook>>,
}

fn recorder(line_size: usize, address: usize) -> Recorder {
    Recorder { line_size, address, calls: RefCell::default() }
}

impl Cache for &Recorder {
    fn line_size(&self) -> usize {
        self.line_size
    }

    fn address(&self) -> usize {
        self.address
    }

    fn clean(&self, offset: usize, len: usize) {
        self.calls.borrow_mut().push(Hook::Clean(offset, len));
    }

    fn invalidate(&self, offset: usize, len: usize) {
        self.calls.borrow_mut().push(Hook::Invalidate(offset, len));
    }
}

#[test]
fn a_hook_gets_exactly_the_lines_that_an_access_touches() {
    let region = Region::<128>::new();
    let cache = recorder(32, 0x1000);
    let window = Cached::new(region.window(), &cache).unwrap();
    assert_eq!(cache.calls.take(), [Hook::Invalidate(0, 128)]);
    for (offset, len, first, span) in [(31, 1, 0, 32), (31, 2, 0, 64), (32, 96, 32, 96)] {
        window.write(offset, &vec![0; len]).and(window.read(offset, &mut vec![0; len])).unwrap();
        assert_eq!(cache.calls.take(), [Hook::Clean(first, span), Hook::Invalidate(first, span)]);
    }
    window.store_release(124, 1).and(window.load_acquire(124)).unwrap();
    assert_eq!(cache.calls.take(), [Hook::Clean(96, 32), Hook::Invalidate(96, 32)]);
}

#[test]
fn an_access_that_is_empty_refused_or_to_its_own_word_calls_no_hook() {
    let region = Region::<128>::new();
    let cache = recorder(32, 0);
    let window = Cached::new(region.window(), &cache).unwrap();
    cache.calls.take();
    for offset in [0, 5, 128] {
        window.write(offset, &[]).and(window.read(offset, &mut [])).unwrap();
    }
    for offset in [126, 128, usize::MAX - 3] {
        assert_eq!(window.read(offset, &mut [0; 4]), Err(OutOfRange));
        assert_eq!(window.write(offset, &[0; 4]), Err(OutOfRange));
    }
    for offset in [2, 128, usize::MAX - 3] {
        assert_eq!(window.load_acquire(offset), Err(OutOfRange));
        assert_eq!(window.store_release(offset, 0), Err(OutOfRange));
    }
    window.load_own(0).unwrap();
    assert_eq!(cache.calls.take(), []);
}

#[test]
fn a_window_that_is_not_whole_lines_is_refused_before_any_hook() {
    let region = Region::<96>::new();
    for (cache, error) in [
        (recorder(32, 0x1010), ConfigError::Misaligned),
        (recorder(64, 0x1000), ConfigError::Misaligned),
        (recorder(0, 0), ConfigError::Line),
        (recorder(24, 0), ConfigError::Line),
        (recorder(256, 0), ConfigError::Line),
    ] {
        assert_eq!(Cached::new(region.window(), &cache).err(), Some(error));
        assert_eq!(cache.calls.take(), []);
    }
}
