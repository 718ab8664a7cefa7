//! The domain. The tests that a file lists in `on_every_link!` are the conformance suite.

/// Makes a test on each link of each function, which is generic over a [`Fabric`](rig::Fabric).
macro_rules! on_every_link {
    ($($test:ident),* $(,)?) => {
        on_every_link!(@ shm: SharedMemory; $($test),*);
        on_every_link!(@ datagram: Datagrams; $($test),*);
        on_every_link!(@ nic: Nics; $($test),*);
        on_every_link!(@ serial: Lines; $($test),*);
        on_every_link!(@ udp: Sockets; $($test),*);
    };
    (@ $module:ident: $fabric:ident; $($test:ident),*) => {
        mod $module {
            $(#[test]
            fn $test() {
                super::$test::<crate::domain::rig::$fabric>();
            })*
        }
    };
}

mod access;
mod device;
mod focus;
mod joining;
mod large;
mod lifecycle;
mod links;
mod mapped;
mod nics;
mod owner;
mod receiving;
mod rig;
mod sending;
mod waiting;
mod wires;
