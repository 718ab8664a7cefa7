//! Each lane's share of the pool.

use super::*;
use crate::ConfigError;
use crate::domain::quota::Amount;

/// Returns quotas for two lanes, each sure of 3 SCBs to send with, and allowed 5.
fn quotas() -> Quotas<'static> {
    Quotas::new(table(2), &CONFIG.with_share(non_zero(3), non_zero(5)))
}

fn amount(scbs: u16, buffers: u16) -> Amount {
    Amount { scbs, buffers }
}

#[test]
fn the_pool_must_hold_every_reserve_and_one_scb_more() {
    let config = |scbs| Config::new(scb::Config::new(scbs)).with_share(non_zero(3), non_zero(5));
    assert_eq!(Quotas::check(&config(9), 2), Ok(()));
    assert_eq!(Quotas::check(&config(8), 2), Err(ConfigError::TooFewScbs { needed: 9 }));
}

#[test]
fn each_lane_reserves_scbs_for_sending_and_one_for_receiving() {
    assert_eq!(Quotas::new(table(3), &CONFIG).unused_reserves().scbs, 6);
    assert_eq!(quotas().unused_reserves().scbs, 8);
}

#[test]
fn bounce_buffers_are_reserved_only_if_there_are_over_two_for_each_lane() {
    let reserved = |buffers| {
        let config = Config::new(scb::Config::new(24).with_buffers(buffers, 64));
        Quotas::new(table(3), &config).unused_reserves().buffers
    };
    assert_eq!(reserved(6), 0);
    assert_eq!(reserved(7), 6);
}

#[test]
fn within_its_reserve_a_lane_may_empty_the_pool() {
    let mut quotas = quotas();
    quotas.charge(0, Direction::Send, amount(2, 0));
    assert_eq!(quotas.must_stay_free(0, Direction::Send), Some(amount(0, 0)));
}

#[test]
fn beyond_its_reserve_a_lane_must_leave_all_the_other_reserves() {
    let mut quotas = quotas();
    quotas.charge(0, Direction::Send, amount(3, 1));
    assert_eq!(quotas.must_stay_free(0, Direction::Send), Some(amount(5, 3)));
    assert_eq!(quotas.must_stay_free(0, Direction::Receive), Some(amount(0, 0)));
    assert_eq!(quotas.must_stay_free(1, Direction::Send), Some(amount(0, 0)));
}

#[test]
fn a_lane_at_its_cap_gets_nothing_until_it_gives_something_back() {
    let mut quotas = quotas();
    quotas.charge(1, Direction::Send, amount(5, 0));
    assert_eq!(quotas.must_stay_free(1, Direction::Send), None);
    quotas.refund(1, Direction::Send, amount(1, 0));
    assert_eq!(quotas.must_stay_free(1, Direction::Send), Some(amount(5, 0)));
}

#[test]
fn only_what_lies_within_a_reserve_changes_the_unused_reserves() {
    let mut quotas = quotas();
    quotas.charge(0, Direction::Send, amount(2, 1));
    assert_eq!(quotas.unused_reserves(), amount(6, 3));
    quotas.charge(0, Direction::Send, amount(3, 2));
    assert_eq!(quotas.unused_reserves(), amount(5, 3));
    quotas.refund(0, Direction::Send, amount(2, 2));
    assert_eq!(quotas.unused_reserves(), amount(5, 3));
    quotas.refund(0, Direction::Send, amount(3, 1));
    assert_eq!(quotas.unused_reserves(), amount(8, 4));
}
