//! The states of a connection, and how the end of an epoch reaches the program.

use super::rig::disconnected;
use super::*;
use crate::domain::connection::{Connection, Ending, Input, Loss, State};

fn ending(error: Error) -> Ending {
    Ending { error, confirmed: 7, loss: Loss::Data, reported_refusals: 0 }
}

fn ended(error: Error) -> Input {
    Input::Ended(ending(error))
}

/// Returns a connection that has connected, and has then had `inputs`.
fn connected_then(inputs: &[Input]) -> Connection {
    let mut connection = Connection::default();
    for input in [Input::Create(0), Input::LinkUp].iter().chain(inputs) {
        connection.apply(input);
    }
    connection
}

/// Returns a paused connection that a new peer has reached before any call saw the last one close.
fn standby() -> Connection {
    connected_then(&[Input::Pause, ended(Error::Closed), Input::TakeEvent, Input::LinkUp])
}

#[test]
fn a_new_endpoint_accepts_calls_and_opens_when_the_link_is_up() {
    let mut connection = Connection::default();
    assert_eq!(connection.apply(&Input::Create(3)), None);
    assert_eq!(connection.state(), State::Connecting);
    assert!(!connection.is_open() && !connection.link_takes_frames() && !connection.can_receive());
    assert!(!connection.refuses_sends() && !connection.refuses_receives());

    let endpoint = connection.endpoint();
    assert_eq!(endpoint.lane(), 3);
    assert_eq!(connection.apply(&Input::LinkUp), Some(Event::Connected(endpoint)));
    assert!(connection.is_open() && connection.link_takes_frames() && connection.can_receive());
    assert!(connection.is_announced());
}

#[test]
fn a_destroyed_endpoint_never_has_the_lane_again() {
    let mut connection = connected_then(&[]);
    assert!(connection.belongs_to(ENDPOINT));
    connection.apply(&Input::Destroy);
    assert!(!connection.belongs_to(connection.endpoint()), "the lane is vacant");
    connection.apply(&Input::Create(0));
    assert!(!connection.belongs_to(ENDPOINT) && connection.belongs_to(connection.endpoint()));
}

#[test]
fn a_new_endpoint_inherits_no_pause_error_or_event() {
    let connection =
        connected_then(&[Input::Pause, ended(Error::Closed), Input::Destroy, Input::Create(0)]);
    assert!(!connection.is_paused() && !connection.is_error_due());
    assert!(!connection.has_pending_event());
}

#[test]
fn the_handler_gets_the_disconnected_event_once() {
    let mut connection = connected_then(&[ended(Error::Closed)]);
    assert!(connection.has_pending_event());
    assert_eq!(connection.apply(&Input::TakeEvent), Some(disconnected(ENDPOINT, Error::Closed, 7)));
    assert_eq!(connection.apply(&Input::TakeEvent), None);
}

#[test]
fn a_reset_is_reported_once_by_a_call_or_to_the_handler() {
    for report in [Input::ErrorReturned, Input::TakeEvent] {
        let mut connection = connected_then(&[ended(peer_reset(7))]);
        assert_eq!(connection.state(), State::Connecting);
        assert!(connection.refuses_sends() && connection.refuses_receives());
        connection.apply(&report);
        assert!(!connection.refuses_sends() && !connection.refuses_receives());
    }
}

#[test]
fn after_any_other_error_calls_fail_until_a_peer_connects() {
    let mut connection = connected_then(&[ended(Error::Closed), Input::ErrorReturned]);
    assert!(connection.refuses_sends() && connection.refuses_receives());
    assert!(connection.is_down_with(&Error::Closed));
    assert!(!connection.is_down_with(&Error::Unreachable));
    connection.apply(&Input::LinkUp);
    assert!(connection.is_open() && !connection.is_down_with(&Error::Closed));
}

#[test]
fn a_declined_event_leaves_the_error_to_a_call_even_in_the_next_epoch() {
    let inputs = [ended(peer_reset(7)), Input::TakeEvent, Input::DeclineEvent, Input::LinkUp];
    let mut connection = connected_then(&inputs);
    assert!(connection.is_error_due() && !connection.is_open());
    connection.apply(&Input::Pause);
    assert!(!connection.must_return_error_first(), "the program has heard of the new epoch");
    connection.apply(&Input::ErrorReturned);
    assert!(connection.is_open());
}

#[test]
fn declining_does_not_repeat_an_error_that_a_call_has_returned() {
    let inputs =
        [ended(peer_reset(7)), Input::ErrorReturned, Input::TakeEvent, Input::DeclineEvent];
    assert!(!connected_then(&inputs).is_error_due());
}

#[test]
fn the_program_s_own_reset_is_not_reported_to_it() {
    let connection = connected_then(&[Input::Reset(ending(peer_reset(7)))]);
    assert_eq!((connection.state(), connection.epoch()), (State::Connecting, 1));
    assert!(!connection.is_error_due() && !connection.has_pending_event());
}

#[test]
fn a_draining_lane_receives_but_does_not_send() {
    let connection = connected_then(&[Input::SendingEnded(ending(Error::Closed))]);
    assert!(connection.can_receive() && connection.is_announced());
    assert!(!connection.refuses_receives() && !connection.has_pending_event());
    assert!(connection.refuses_sends() && !connection.link_takes_frames());
}

#[test]
fn the_end_of_draining_keeps_the_epoch_s_number_and_loss() {
    let last = Ending {
        error: Error::Unreachable,
        confirmed: 9,
        loss: Loss::Nothing,
        reported_refusals: 0,
    };
    let connection =
        connected_then(&[Input::SendingEnded(ending(Error::Closed)), Input::Ended(last)]);
    assert_eq!(connection.epoch(), 1);
    assert_eq!(*connection.ending(), Ending { loss: Loss::Data, ..last });
}

#[test]
fn a_drained_lane_supplies_the_error_only_if_the_link_may_not_know_it() {
    let drained =
        |error| connected_then(&[Input::SendingEnded(ending(error))]).error_when_drained();
    assert_eq!(drained(Error::Unreachable), Error::Unreachable);
    assert_eq!(drained(Error::Closed), Error::WouldBlock);
    assert_eq!(connected_then(&[]).error_when_drained(), Error::WouldBlock);
}

#[test]
fn a_new_peer_of_a_paused_endpoint_stands_by_until_a_call_returns_the_error() {
    let mut connection = standby();
    assert_eq!(connection.state(), State::Standby);
    assert!(
        connection.link_takes_frames() && connection.can_receive() && !connection.is_announced()
    );
    assert_eq!(connection.apply(&Input::LinkUp), None);
    connection.apply(&Input::ErrorReturned);
    assert_eq!(connection.apply(&Input::LinkUp), Some(Event::Connected(ENDPOINT)));
}

#[test]
fn an_epoch_that_ends_in_standby_leaves_no_trace() {
    for inputs in [&[][..], &[Input::ErrorReturned], &[ended(peer_reset(1))]] {
        let mut connection = standby();
        for input in inputs.iter().chain(&[ended(peer_reset(0))]) {
            connection.apply(input);
        }
        assert!(connection.is_down_with(&Error::Closed) && !connection.has_pending_event());
        assert_eq!(connection.epoch(), 1);
    }
}

#[test]
fn resuming_drops_an_error_only_if_the_handler_has_had_it() {
    let mut connection = standby();
    connection.apply(&Input::Resume);
    assert!(!connection.is_paused() && !connection.is_error_due());
    assert!(connected_then(&[Input::Pause, ended(Error::Closed), Input::Resume]).is_error_due());
}

#[test]
fn a_loss_that_no_call_has_reported_outlives_the_end_of_the_next_epoch() {
    let harmless = Input::Ended(Ending { loss: Loss::Nothing, ..ending(Error::Closed) });
    let loss_after = |report| {
        connected_then(&[ended(peer_reset(0)), report, Input::LinkUp, harmless]).ending().loss
    };
    assert_eq!(loss_after(Input::DeclineEvent), Loss::Data);
    assert_eq!(loss_after(Input::ErrorReturned), Loss::Nothing);
}
