//! The macros that turn the promises into tests.

use crate::Store;

/// What the factory of a conformance macro returns: a store, or a store and a guard that must
/// outlive it.
pub trait Fixture {
    /// The store.
    type Store: Store;
    /// What is dropped after the store has been closed.
    type Guard;

    /// Takes it apart.
    fn split(self) -> (Self::Store, Self::Guard);
}

impl<S: Store> Fixture for S {
    type Store = S;
    type Guard = ();

    fn split(self) -> (S, ()) {
        (self, ())
    }
}

impl<S: Store, G> Fixture for (S, G) {
    type Store = S;
    type Guard = G;

    fn split(self) -> (S, G) {
        self
    }
}

/// Makes a `#[tokio::test]` of every promise of [`Store`].
///
/// It takes any attributes for those tests, then a future that gives a [`Fixture`] with an empty
/// store. The expression is evaluated anew for each test.
///
/// ```
/// use matssocket_store::{MemoryStore, store_conformance};
///
/// store_conformance!(#[ignore = "needs a database"] async { MemoryStore::new() });
/// ```
#[macro_export]
macro_rules! store_conformance {
    ($($input:tt)+) => {
        $crate::conformance_tests! {
            [] ($($input)+)
            attempts {
                attempts_follow_the_job
                given_back_job_keeps_its_place
                given_back_lane_stays_in_order
                deferred_job_is_hidden_until_its_time
                overtaken_deferral_keeps_its_effects
                forced_completion_needs_no_lease
                forced_failure_makes_a_dead_job_once
                expired_job_is_dropped_unless_held
                lane_goes_on_without_expired_jobs
                queue_depth_leaves_out_dead_and_deferred
                large_jobs_come_in_pages
            }
            batches {
                empty_batch_gets_an_empty_receipt
                poll_tells_the_time
                effects_follow_the_order_of_the_fields
                effects_fall_between_writes_and_claims
                repeated_batch_is_applied_once
                repeated_batch_is_recognised_after_a_takeover
                repeated_batch_is_recognised_after_a_lapse
                abandoned_commit_is_applied_once
            }
            claims {
                new_session_starts_at_epoch_one
                missing_session_is_unknown
                grant_names_the_previous_owner
                refused_claim_changes_nothing
                eviction_is_told_once_to_a_poll
                connected_cap_refuses_only_new_sessions
                connected_cap_holds_within_a_batch
                connected_cap_ignores_sessions_held_offline
                total_cap_expires_the_longest_offline
            }
            dead_jobs {
                dead_jobs_are_listed_by_id
                revived_job_starts_afresh
                discarding_spares_living_jobs
            }
            extremes {
                any_text_comes_back
                any_text_is_found_again
                large_values_come_back
                large_batch_is_applied_whole
                boundless_limits_are_accepted
            }
            crowds {
                crowd_is_worked_off_job_by_job
                crowd_is_freed_with_its_holder
                crowd_outlasts_the_fate_of_one
            }
            jobs {
                new_jobs_are_leased_while_there_is_room
                services_are_kept_apart
                search_takes_the_oldest_first
                completion_is_fenced_by_the_lease
                job_ids_never_repeat
                lapse_frees_jobs
                lane_is_held_by_one_node_at_a_time
                new_job_waits_behind_its_lane
                blocked_lanes_hide_no_other_jobs
                dead_job_frees_its_lane
                dead_job_is_dropped_in_time
            }
            lifetimes {
                expired_session_can_only_be_ended
                lifetime_runs_from_the_release
                expiry_time_is_fixed_on_going_offline
                owner_holds_off_expiry_and_no_more
                upkeep_keeps_to_its_limit
                silent_node_lapses_when_reaped
                committing_renews_the_lease
                lapsed_node_is_revived_by_a_commit
                unknown_node_may_leave
            }
            listings {
                session_is_described
                filters_combine
                versions_compare_as_versions
                pages_begin_after_any_id
            }
            mail {
                parcels_stay_in_order_until_collected
                parcels_are_shown_only_to_the_owner
                parcels_follow_the_session
                collecting_spares_other_sessions
                pushes_come_back_unchanged
                mail_to_nobody_is_returned
                end_returns_uncollected_mail
                full_backlog_refuses_all_but_replies
                backlog_is_limited_by_weight
                backlog_never_falls_below_zero
            }
            model {
                random_batches_match_the_memory_store
                random_batches_match_after_an_import
            }
            notes {
                notes_are_read_by_version
                expired_note_is_dropped
                racing_notes_are_all_seen
            }
            presence {
                presence_follows_the_writes
                presence_has_no_ghosts
            }
            races {
                racing_claims_lose_no_write
                racing_for_one_session_has_one_winner
                racing_creations_keep_to_the_cap
                racing_publishers_make_one_order
                racing_mail_arrives_once_and_in_order
                mail_racing_an_end_is_accounted_for
                racing_workers_keep_lanes_in_order
            }
            submissions {
                key_is_applied_once
                reused_key_is_refused
                old_key_is_forgotten
                racing_keys_are_applied_once
                role_has_one_holder
                lapse_frees_roles
                role_fences_a_submission
                racing_for_roles_has_one_winner
            }
            topics {
                log_is_read_from_any_position
                heads_include_the_same_batch
                foreign_position_is_lost
                read_keeps_near_its_size
                topics_are_listed_by_prefix
                log_is_trimmed_by_count
                log_is_trimmed_by_size
                log_is_trimmed_by_age
                young_publications_are_never_trimmed
                idle_topic_is_dropped
                used_topic_is_kept
            }
            transfer {
                import_is_exported_unchanged
                imported_sessions_go_on
                imported_numbers_go_on
                import_needs_no_counters
                store_moves_to_memory
                memory_moves_to_store
                export_keeps_its_counters
                export_is_of_one_moment
                failed_import_leaves_nothing
                import_needs_an_empty_store
            }
            users {
                user_mail_reaches_every_session
                refused_copies_are_returned
                commands_are_no_part_of_a_backlog
                disconnect_is_only_for_the_connected
            }
            values {
                values_change_in_order
                handlers_change_values
                values_go_with_their_session
                user_values_change_in_every_session
                key_limit_refuses_only_submissions
                racing_sets_keep_to_the_limit
                update_everywhere_finds_every_holder
                removal_is_reported_with_the_end
            }
            waking {
                session_is_due_at_its_wake_time
                wake_time_ends_with_a_grant_or_expiry
                mail_lowers_the_wake_time
                uncollected_parcels_wake_their_session
            }
            writes {
                journal_keeps_order_until_replaced
                large_and_small_journal_entries_mix
                empty_journal_entries_are_kept
                fence_needs_an_owner_and_the_epoch
                fenced_write_has_no_effect
                fenced_write_spares_its_neighbours
                parked_replies_last_until_unparked
                ended_session_leaves_nothing
            }
        }
    };
}

/// Makes a `#[tokio::test]` of every promise of [`TransactionalStore`](crate::TransactionalStore).
/// It takes the same input as [`store_conformance!`].
#[macro_export]
macro_rules! transactional_conformance {
    ($($input:tt)+) => {
        $crate::conformance_tests! {
            [] ($($input)+)
            transactions {
                enlisted_effects_start_at_the_next_poll
                enlisted_mail_keeps_its_place
                enlisted_mail_to_nobody_is_returned
                enlisted_mail_reaches_a_user
                enlisted_effects_keep_their_times
                handled_message_changes_values
                enlisted_effects_are_exported
                unfinished_transaction_leaves_nothing
                handled_message_leaves_its_outcome
                fenced_message_rolls_back
                collect_settles_an_abandoned_message
                open_transaction_stalls_only_what_it_must
                foreign_error_is_not_transient
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! conformance_tests {
    // An expression may itself begin with an attribute, so those are taken off one by one.
    ([$($taken:tt)*] (#[$attribute:meta] $($rest:tt)+) $($groups:tt)+) => {
        $crate::conformance_tests! { [$($taken)* #[$attribute]] ($($rest)+) $($groups)+ }
    };
    ($attributes:tt ($factory:expr $(,)?) $($group:ident { $($promise:ident)+ })+) => {
        $($($crate::conformance_tests! { @test $attributes $group $promise $factory })+)+
    };
    (@test [$($attribute:tt)*] $group:ident $promise:ident $factory:expr) => {
        #[::tokio::test(flavor = "multi_thread", worker_threads = 2)]
        $($attribute)*
        async fn $promise() {
            let (store, _guard) = $crate::conformance::Fixture::split($factory.await);
            let store = ::std::sync::Arc::new(store);
            $crate::conformance::$group::$promise(store.clone()).await;
            $crate::Store::close(&*store).await;
        }
    };
}
