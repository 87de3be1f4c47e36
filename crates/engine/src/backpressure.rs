//! Holding back, unacknowledged, a message whose jobs would swell a service's queue.

use std::sync::Arc;
use std::time::Duration;

use matssocket_session::Ticket;
use matssocket_store::{Effects, NewJob};
use tokio::time::{Instant, sleep_until};

use crate::core::Core;
use crate::live::Live;

/// A job weighs one share for each this many bytes.
const SHARE_BYTES: usize = 8 * 1024;

/// A queue of this many shares is a backlog. It keeps any service busy, so holding back a flood
/// costs no throughput, and it is about the most that one session can put ahead of the others.
const BACKLOG_SHARES: u64 = 2_048;

const RECHECK_PERIOD: Duration = Duration::from_millis(10);

/// Whether a message with these effects may have to [`wait`].
pub(crate) fn applies(core: &Core, live: &Live, effects: &Effects) -> bool {
    core.job_queues.would_overflow(effects) || added_to_backlogs(core, live, effects) > 0
}

pub(crate) async fn wait(core: &Core, live: &Arc<Live>, effects: &Effects, ticket: &mut Ticket) {
    // It still counts as a running handler here, which bounds how many go on when a backlog clears.
    if let shares @ 1.. = added_to_backlogs(core, live, effects)
        && let Some(delay) = { live.lock().session.pace_jobs(shares, core.now()) }
    {
        let turn = Instant::now() + delay;
        while Instant::now() < turn && live.lock().is_owned() {
            sleep_until(turn.min(Instant::now() + RECHECK_PERIOD)).await;
            if added_to_backlogs(core, live, effects) == 0 {
                live.lock().session.forgive_jobs();
                break;
            }
        }
    }
    if core.job_queues.would_overflow(effects) {
        live.update(core, |state| state.session.note_queued(ticket));
        core.job_queues.wait_for_room(effects, || live.lock().is_owned()).await;
    }
}

/// The shares of the jobs that would join a backlog, if those ahead are of their size. Between
/// counts, a node knows that only of the services that it runs.
fn added_to_backlogs(core: &Core, live: &Live, effects: &Effects) -> u64 {
    let added = |job: &NewJob| {
        let shares = 1 + (job.body.len() / SHARE_BYTES) as u64;
        let uncommitted = live.lock().effects.as_ref().map_or(0, |it| it.jobs.len() as u64);
        let joins = (core.job_queues.depth(&job.service) + uncommitted) * shares >= BACKLOG_SHARES
            && core.runners.iter().any(|runner| *runner.service() == job.service);
        joins.then_some(shares)
    };
    effects.jobs.iter().filter_map(added).sum()
}
