//! What the domain remembers while the handler runs.

use crate::domain::delivery::{Delivery, Subject};
use crate::domain::rx::Fragment;
use crate::link::{Frame, Label};

fn fragment() -> Subject {
    Subject::Fragment(Fragment::staged(Frame::new(Label { kind: 0, tag: 0 }, 5, 0), 0, 0, 5))
}

#[test]
fn a_fragment_can_be_read_from_the_start_of_its_delivery_to_the_end() {
    let mut delivery = Delivery::default();
    delivery.begin(2, fragment());
    assert_eq!((delivery.lane(), delivery.fragment().map(Fragment::len)), (2, Some(5)));
    assert!(delivery.is_on(2) && !delivery.is_on(1) && !delivery.is_work_on(2));
    assert!(matches!(delivery.end(), Subject::Fragment(_)));
    assert!(delivery.is_idle() && !delivery.is_on(2) && delivery.fragment().is_none());
}

#[test]
fn work_belongs_to_its_own_lane_and_has_no_fragment() {
    let mut delivery = Delivery::default();
    delivery.begin(2, Subject::Work);
    assert!(delivery.is_work_on(2) && !delivery.is_work_on(1) && delivery.fragment().is_none());
}

#[test]
fn only_the_end_of_its_own_lane_s_epoch_cancels_a_delivery() {
    let mut delivery = Delivery::default();
    delivery.begin(2, fragment());
    delivery.cancel(1);
    assert!(!delivery.is_idle());
    delivery.cancel(2);
    assert!(matches!(delivery.end(), Subject::Nothing));
}

#[test]
fn a_deferral_does_not_carry_over_to_the_next_delivery() {
    let mut delivery = Delivery::default();
    delivery.begin(0, Subject::Work);
    delivery.defer();
    assert!(delivery.is_deferred());
    delivery.begin(0, Subject::Work);
    assert!(!delivery.is_deferred());
}
