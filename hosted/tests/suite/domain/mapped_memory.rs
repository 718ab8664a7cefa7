//! Puts and gets on mapped memory whose owner has gone.

use lapwing::domain::Domain;
use lapwing::{Error, Refusal};
use lapwing_hosted::conformance::Fabric;
use lapwing_hosted::conformance::mapped::{BOTH, KEY, contents, map};
use lapwing_hosted::conformance::rig::{CONFIG, pair, pair_on, settle};

use super::fabrics::SharedMemory;

#[test]
fn nothing_is_written_for_a_peer_that_has_restarted() {
    let fabric = SharedMemory::new(1);
    let ((mut a, to_b), (mut b, to_a)) = pair_on(&fabric, CONFIG);
    let memory = map(&mut a, to_b, 4, BOTH);
    b.domain.reset(to_a).unwrap();
    a.domain.put(to_b, KEY.at(0), b"old", 0).unwrap();
    a.domain.poll(a.now, Domain::hold);
    assert!(matches!(a.completions()[0].result, Err(Error::Reset(_))));

    a.domain.resume(to_b).unwrap();
    a.domain.status(to_b).unwrap_err();
    settle(&mut a, &mut b);
    a.domain.put(to_b, KEY.at(0), b"new", 0).unwrap();
    settle(&mut a, &mut b);
    assert_eq!(a.completions()[0].result, Err(Refusal::Key.into()));
    assert_eq!(contents(&memory), [0; 4]);
}

#[test]
fn nothing_is_written_for_a_peer_that_has_closed() {
    let ((mut a, to_b), b) = pair::<SharedMemory>();
    let memory = map(&mut a, to_b, 4, BOTH);
    drop(b);
    a.domain.put(to_b, KEY.at(0), b"gone", 0).unwrap();
    a.poll();
    assert_eq!(a.completions()[0].result, Err(Error::Closed));
    assert_eq!(contents(&memory), [0; 4]);
}
