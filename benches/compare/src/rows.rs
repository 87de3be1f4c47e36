//! What is measured, who takes part, and what the targets are.

use clap::ValueEnum;
use matssocket_compare::grouped;
use serde::Serialize;

use crate::contender::Contender::{self, *};
use crate::results::Metric;
use crate::targets::Goal;

/// With large payloads, a row has as many sessions as fit their messages into this.
const MOST_BYTES_IN_FLIGHT: usize = 200_000_000;
/// The size of the message after which an idle session's memory is measured again.
pub(crate) const LARGE_MESSAGE: usize = 60_000;

const PEERS: &[Contender] = &[Centrifuge, Socketio, Socketioxide];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RowName {
    /// Durable requests and queries, 64 sessions by 16 in flight
    Request,
    /// The same, 2,000 by 1
    RequestWide,
    /// Durable pushes with their acknowledgements
    Push,
    /// Requests that are forwarded to a service
    Forward,
    /// Fan-out to 1,000 subscribers, one publication at a time
    FanoutSmall,
    /// The same to 10,000
    FanoutLarge,
    /// Fan-out to 1,000 subscribers, in bursts of 16
    BurstSmall,
    /// The same to 10,000
    BurstLarge,
    /// One lone durable request
    Latency,
    /// The memory of 15,000 idle sessions
    Idle,
    /// 10,000 sessions resuming at once
    Resume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    Request,
    Push,
    Forward,
    FanOut,
    Latency,
    Idle,
    Resume,
}

/// One kind of work in one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub(crate) work: Work,
    pub(crate) sessions: usize,
    pub(crate) in_flight: usize,
}

impl Row {
    pub(crate) fn new(name: RowName, payload_size: usize) -> Self {
        let (work, sessions, in_flight) = match name {
            RowName::Request => (Work::Request, 64, 16),
            RowName::RequestWide => (Work::Request, 2_000, 1),
            RowName::Push => (Work::Push, 64, 16),
            RowName::Forward => (Work::Forward, 64, 16),
            RowName::FanoutSmall => (Work::FanOut, 1_000, 1),
            RowName::FanoutLarge => (Work::FanOut, 10_000, 1),
            RowName::BurstSmall => (Work::FanOut, 1_000, 16),
            RowName::BurstLarge => (Work::FanOut, 10_000, 16),
            RowName::Latency => (Work::Latency, 1, 1),
            RowName::Idle => (Work::Idle, 15_000, 1),
            RowName::Resume => (Work::Resume, 10_000, 1),
        };
        let room = match work {
            Work::Idle | Work::Resume => sessions,
            _ => MOST_BYTES_IN_FLIGHT / (payload_size * in_flight).max(1),
        };
        Self { work, sessions: room.clamp(1, sessions), in_flight }
    }

    pub(crate) fn title(self) -> String {
        let (sessions, in_flight) = (grouped(self.sessions as u64), self.in_flight);
        match self.work {
            Work::Request => format!("Requests, {sessions} sessions by {in_flight}"),
            Work::Push => format!("Acknowledged pushes, {sessions} sessions by {in_flight}"),
            Work::Forward => format!("Forwarded requests, {sessions} sessions by {in_flight}"),
            Work::FanOut if in_flight == 1 => format!("Fan-out to {sessions}, steady"),
            Work::FanOut => format!("Fan-out to {sessions}, in bursts of {in_flight}"),
            Work::Latency => "One lone request".to_owned(),
            Work::Idle => format!("{sessions} idle sessions"),
            Work::Resume => format!("{sessions} sessions resuming at once"),
        }
    }

    pub(crate) fn contenders(self) -> Vec<Contender> {
        match self.work {
            Work::Request => [&[Sqlite, Postgres, Query, Hmtp], PEERS, &[Bare]].concat(),
            Work::Push | Work::Forward => vec![Sqlite, Postgres, JetstreamSync, Jetstream],
            Work::FanOut | Work::Idle => [&[Sqlite, Postgres], PEERS, &[Bare]].concat(),
            Work::Latency => vec![Sqlite, Postgres, Bare, SqliteCommit, PostgresCommit],
            Work::Resume => vec![Postgres, Centrifuge, Bare],
        }
    }

    /// The figures that its targets are about, and the others.
    pub(crate) fn metrics(self) -> (&'static [Metric], &'static [Metric]) {
        use Metric::*;
        match self.work {
            Work::Latency => (&[P50], &[P99, Rate, PerCpuSecond, Memory]),
            Work::Idle => (&[IdleSession, AfterLargeMessage], &[Memory]),
            _ => (&[PerCpuSecond], &[Rate, P50, P99, Memory, ServerCores, GeneratorCores]),
        }
    }

    pub(crate) fn goals(self, ours: Contender) -> Vec<Goal> {
        let times = |factor, peers| Goal::Throughput { factor, peers };
        let memory = |metric| Goal::Memory { metric, kib: 4.0 };
        match (self.work, ours) {
            (_, Hmtp) => vec![times(1.0, &[Query])],
            (Work::Request, Query) | (Work::FanOut, _) => vec![times(2.0, PEERS)],
            (Work::Request, _) if self.in_flight == 1 => vec![times(1.0, &[Socketio])],
            (Work::Request, _) => vec![times(2.0, &[Centrifuge]), times(4.0, &[Socketio])],
            (Work::Push | Work::Forward, _) => {
                vec![times(2.0, &[JetstreamSync]), times(1.0, &[Jetstream])]
            }
            (Work::Latency, _) => {
                let commit = if ours == Sqlite { SqliteCommit } else { PostgresCommit };
                vec![Goal::Latency { factor: 1.5, commit }]
            }
            (Work::Idle, _) => vec![memory(Metric::IdleSession), memory(Metric::AfterLargeMessage)],
            (Work::Resume, _) => vec![times(2.0, &[Centrifuge])],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_payloads_cost_sessions_only_where_they_are_in_flight() {
        let sessions = |name| [100, 10_000, 1_000_000].map(|size| Row::new(name, size).sessions);
        assert_eq!(sessions(RowName::Request), [64, 64, 12]);
        assert_eq!(sessions(RowName::BurstLarge), [10_000, 1_250, 12]);
        assert_eq!(sessions(RowName::Resume), [10_000; 3]);
    }
}
