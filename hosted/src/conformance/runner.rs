//! The list of the checks, and the macro that makes a test of each.

/// Runs one check. If it fails, prints what it relies on the link for.
pub fn run(check: fn(), relies_on: &str) {
    if let Err(panic) = std::panic::catch_unwind(check) {
        eprintln!(
            "The link has failed a check which needs that {relies_on}.\n\
             Fix the failures in `contract` first, as they name the method at fault."
        );
        std::panic::resume_unwind(panic);
    }
}

/// Makes a test of each check of the [conformance suite](crate::conformance), for one
/// [`Fabric`](crate::conformance::Fabric).
///
/// Call it once in a module, outside any function, as `conformance_tests!(name: Type)`. The tests
/// are called `group::name::check`. List what the link lacks as `without: [..]` after the type, and
/// the checks that need it are reported as ignored.
///
/// | Without | The link |
/// |---|---|
/// | `many_lanes` | Has only one lane |
/// | `look_ahead` | Has no [`peek_after`](lapwing::link::Link::peek_after) |
/// | `restart` | Cannot reach a new peer once the first has closed |
#[macro_export]
macro_rules! conformance_tests {
    ($name:ident: $fabric:ty $(, without: [$($lacks:ident),* $(,)?])? $(,)?) => {
        $crate::conformance_tests!(@groups [(
            $name,
            $fabric,
            $crate::conformance::short_frames::ShortFrames<$fabric>,
            [$($($lacks)*)?]
        )]);
    };

    // A link is its name, its fabric for `contract`, its fabric for a domain, and what it lacks.
    (@groups $links:tt) => {
        $crate::conformance_tests!(@group contract $links
            "each method keeps the contract of `Link`" [
            a_lane_does_not_connect_without_a_peer,
            frames_of_every_kind_and_length_arrive_once,
            a_full_lane_refuses_frames_and_loses_none,
            a_frame_is_confirmed_when_it_is_consumed,
            a_reset_ends_the_epoch_for_both_sides,
            looking_ahead_finds_every_frame_and_consumes_none: look_ahead,
        ]);
        $crate::conformance_tests!(@group sending $links
            "`send` and `has_room` refuse frames only while the lane is full, and `confirmed` \
             counts exactly the consumed frames" [
            sends_queue_until_the_peer_connects,
            every_form_of_payload_arrives_direct_or_queued,
            nothing_overtakes_a_queued_send,
            each_call_has_its_limit_and_a_buffer_has_none,
            a_flush_waits_for_a_stalled_peer_and_then_all_has_arrived,
            completions_come_in_order_and_cannot_overflow,
            work_of_several_steps_keeps_its_place,
            saturated_endpoints_get_equal_turns: many_lanes,
            a_stalled_receiver_holds_up_no_other_endpoint: many_lanes,
        ]);
        $crate::conformance_tests!(@group receiving $links
            "`peek` repeats a frame until it is consumed, and a full lane holds its sender back" [
            a_handler_replies_and_defers_when_it_cannot,
            kept_messages_have_headroom_and_an_empty_pool_loses_nothing,
            a_lent_buffer_is_filled_or_handed_back_as_too_small,
            a_handler_can_lend_a_buffer_that_fits,
            a_paused_endpoint_holds_messages_until_they_are_pulled,
            two_sides_with_full_queues_can_still_receive,
        ]);
        $crate::conformance_tests!(@group large $links
            "frames arrive whole and in order while both directions are full" [
            a_long_message_reaches_a_handler_a_lent_buffer_or_recv,
            a_handler_can_lend_a_buffer_that_fits,
            long_messages_keep_their_order_in_both_directions,
            a_flush_follows_the_buffers_before_it,
        ]);
        $crate::conformance_tests!(@group parts $links
            "frames arrive whole and in order, and `consume` works on a frame that was never read" [
            a_message_that_is_too_long_can_be_discarded,
            discarding_twice_drops_two_messages,
            a_message_that_is_partly_joined_can_be_discarded,
            a_message_longer_than_any_buffer_of_the_pool_crosses_in_parts,
            a_buffer_can_be_received_in_parts_and_the_rest_discarded,
            nothing_cuts_into_a_message_that_is_sent_in_parts,
            a_message_in_parts_does_not_continue_in_the_next_epoch,
            abandoning_a_message_in_parts_resets_both_sides,
        ]);
        $crate::conformance_tests!(@group access $links
            "frames keep their kind, one full direction does not hold up the other, and `arm` is \
             false exactly when what it waits for has happened" [
            puts_and_gets_of_any_length_move_exactly_their_range,
            each_atomic_returns_the_old_value_in_both_sizes,
            accesses_take_effect_in_order_and_before_later_messages,
            a_refused_access_writes_nothing_and_fails_one_flush,
            virtual_addresses_and_fixed_keys_name_the_same_bytes,
            a_stale_key_is_refused_also_after_a_restart: restart,
            deregistering_during_a_get_fails_it,
            two_sides_full_of_gets_both_finish,
            gets_and_sends_do_not_starve_each_other,
            counters_count_completions_and_writes,
            a_reset_hands_every_buffer_back,
            a_domain_in_use_does_not_close,
            both_sides_sleep_while_an_access_waits_and_not_when_it_can_move,
            a_long_stream_of_puts_or_bytes_is_no_silence,
        ]);
        $crate::conformance_tests!(@group mapped $links
            "`has_room` succeeds on an idle lane, and frames keep their kind" [
            a_put_and_a_get_need_no_poll_of_the_peer,
            one_out_of_range_or_rights_writes_nothing_and_fails_the_next_flush,
            they_wait_for_earlier_accesses_that_go_by_frames,
        ]);
        $crate::conformance_tests!(@group unread $links
            "`peek_after` finds each later frame or says `Unread`, `arm` looks past unread \
             frames, and frames and confirmations flow in one direction while the other is full" [
            accesses_pass_them_in_either_direction_and_take_effect_once: look_ahead,
            accesses_pass_a_message_that_the_handler_defers: look_ahead,
            accesses_keep_passing_while_they_are_read_one_by_one: look_ahead,
            a_flush_still_waits_for_them: look_ahead,
            sleeping_sides_are_woken_for_an_access_behind_them: look_ahead,
            an_access_past_the_limit_is_reported_and_goes_on_after_reading,
            an_access_behind_one_of_them_finishes_or_is_reported,
            futures_past_the_limit_fail_with_unread_and_recover,
            a_slow_reader_is_not_reported,
            a_peer_that_is_too_busy_to_poll_is_not_reported,
        ]);
        $crate::conformance_tests!(@group lifecycle $links
            "a reset or restart is reported on the other side with the exact count of consumed \
             frames, `connect` then begins an empty epoch, and `arm` is false exactly when what \
             it waits for has happened" [
            what_was_flushed_is_delivered_though_the_endpoint_is_destroyed,
            destroying_purges_everything_and_leaves_a_stale_handle,
            the_peer_hears_of_a_destroyed_endpoint,
            a_flush_after_an_unnoticed_restart_fails,
            a_reset_counts_messages_and_not_frames,
            a_handler_may_end_the_epoch_of_its_own_message,
            a_restart_fails_what_was_under_way_and_the_link_returns: restart,
            a_paused_endpoint_cannot_miss_a_reset,
            only_an_absent_or_silent_peer_is_unreachable,
            an_idle_domain_sleeps_and_a_busy_one_does_not,
        ]);
        $crate::conformance_tests!(@group delivery $links
            "`backlog` says `Delivered` only of frames that outlive their sender, `peek` gives \
             those before it reports a close, and `probe` says `Replaced` while a new peer waits \
             behind them" [
            a_domain_that_has_delivered_can_be_dropped,
            messages_for_a_peer_that_has_closed_are_not_delivered,
            a_loss_is_not_forgotten_when_the_next_epoch_ends_too,
            a_handler_that_passes_other_events_to_hold_gets_messages,
            a_handler_that_passes_other_events_to_hold_serves_a_restarted_peer: restart,
            timeouts_work_on_a_clock_that_wraps,
            a_paused_owner_of_memory_serves_each_new_client: restart,
            the_messages_of_a_closed_peer_outlast_the_start_of_its_successor: restart,
            a_side_that_only_retries_sends_lets_the_successor_in: restart,
            a_region_for_one_endpoint_is_refused_to_its_successor,
            a_region_for_one_endpoint_is_refused_to_other_peers: many_lanes,
        ]);
        $crate::conformance_tests!(@group panics $links
            "`send` changes nothing until `write_to` has returned, and a poll may end early" [
            the_messages_after_a_handlers_panic_arrive_once,
            a_handler_may_panic_at_every_event,
            a_packer_that_panics_sends_nothing_and_loses_nothing,
            a_panic_while_purging_leaves_the_other_buffers_as_completions,
        ]);
    };

    (@group contract [$(($name:ident, $fabric:ty, $_:ty, $lacks:tt))*] $hint:tt $checks:tt) => {
        mod contract {
            $($crate::conformance_tests!(@link $name (contract, $fabric, $hint) $lacks $checks);)*
        }
    };
    (@group $group:ident [$(($name:ident, $_:ty, $fabric:ty, $lacks:tt))*] $hint:tt $checks:tt) => {
        mod $group {
            $($crate::conformance_tests!(@link $name ($group, $fabric, $hint) $lacks $checks);)*
        }
    };
    (@link $name:ident $how:tt $lacks:tt [$($check:ident $(: $needs:ident)?,)*]) => {
        mod $name {
            #[allow(unused_imports)]
            use super::super::*;
            $($crate::conformance_tests!(@check $check $how [$($needs)?] $lacks);)*
        }
    };

    // These compare what a check needs with each thing that the link lacks.
    (@check $check:ident $how:tt [many_lanes] [many_lanes $($_:ident)*]) => {
        $crate::conformance_tests!(@test $check $how #[ignore = "the link has one lane"]);
    };
    (@check $check:ident $how:tt [look_ahead] [look_ahead $($_:ident)*]) => {
        $crate::conformance_tests!(@test $check $how #[ignore = "the link has no `peek_after`"]);
    };
    (@check $check:ident $how:tt [restart] [restart $($_:ident)*]) => {
        $crate::conformance_tests!(@test $check $how #[ignore = "the link has one peer for life"]);
    };
    (@check $check:ident $how:tt $needs:tt [$_:ident $($lacks:ident)*]) => {
        $crate::conformance_tests!(@check $check $how $needs [$($lacks)*]);
    };
    (@check $check:ident $how:tt $needs:tt []) => {
        $crate::conformance_tests!(@test $check $how);
    };
    (@test $check:ident ($group:ident, $fabric:ty, $hint:tt) $(#[$ignore:meta])?) => {
        #[test]
        $(#[$ignore])?
        fn $check() {
            $crate::conformance::runner::run($crate::conformance::$group::$check::<$fabric>, $hint);
        }
    };
}
