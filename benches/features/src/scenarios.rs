//! What is measured.

/// Everything about one run.
#[derive(Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) work: Work,
    pub(crate) store: Store,
    pub(crate) nodes: usize,
    /// Of each node's runtime. By default, one for each core.
    pub(crate) threads: Option<usize>,
    pub(crate) tls: bool,
    pub(crate) payload: usize,
    pub(crate) sessions: usize,
    /// Each has one subscriber.
    pub(crate) topics: usize,
    pub(crate) in_flight: usize,
    /// The messages that pile up before they are drained or replayed.
    pub(crate) backlog: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Work {
    Echo,
    Typed,
    Deflate,
    Transaction,
    HttpBackEnd,
    NatsBackEnd,
    Handle(To),
    HandleToUser,
    /// On one node, to sessions on another.
    HandleAcross,
    Api(To),
    ApiBatch(To),
    Sql(To),
    Replay,
    PushBacklog,
    JobBacklog,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum To {
    Session,
    Topic,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Store {
    Memory,
    Sqlite,
    /// With these settings.
    Postgres(&'static [(&'static str, &'static str)]),
}

pub(crate) const POSTGRES: Store = Store::Postgres(&[]);
const SLOW_POSTGRES: Store = Store::Postgres(&[("commit_delay", "2000"), ("commit_siblings", "0")]);

/// Under the default limits on an outbox, a topic's history and a service's leased jobs.
const MOST_BYTES: usize = 16_000_000;

impl Setup {
    fn new(work: Work) -> Self {
        Self {
            work,
            store: Store::Sqlite,
            nodes: 1,
            threads: None,
            tls: false,
            payload: 100,
            sessions: 16,
            topics: 16,
            in_flight: 256,
            backlog: 4_000,
        }
    }

    /// Large payloads get as many messages at once as fit.
    pub(crate) fn with_payload(self, payload: usize) -> Self {
        let most = MOST_BYTES / payload;
        let (in_flight, backlog) = (self.in_flight.min(most), self.backlog.min(most * 3 / 4));
        Self { payload, in_flight, backlog, ..self }
    }
}

/// A row that is measured with each payload.
pub(crate) struct Feature {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) setup: Setup,
}

pub(crate) fn features() -> Vec<Feature> {
    use To::*;
    use Work::*;
    let sqlite = Setup::new;
    let postgres = |work| Setup { store: POSTGRES, ..Setup::new(work) };
    // A call takes a connection, and a transaction a commit of its own.
    let calls = |setup| Setup { in_flight: 64, ..setup };
    // These wait for the node's poll, so few in flight would only measure its interval.
    let sql = |to| Setup { in_flight: 4_096, ..postgres(Sql(to)) };
    let rows = [
        ("request-sqlite", "Request, payload untouched", sqlite(Echo)),
        ("request-postgres", "Request on Postgres", postgres(Echo)),
        ("request-typed", "Request to a typed handler", sqlite(Typed)),
        ("tls", "Request over TLS", Setup { tls: true, ..sqlite(Echo) }),
        ("deflate", "Request with permessage-deflate", sqlite(Deflate)),
        ("transaction-sqlite", "Transactional endpoint", calls(sqlite(Transaction))),
        ("transaction-postgres", "Transactional on Postgres", calls(postgres(Transaction))),
        ("backend-http", "Request to an HTTP back end", sqlite(HttpBackEnd)),
        ("backend-nats", "Request to a NATS back end", sqlite(NatsBackEnd)),
        ("handle-send", "Handle: send", sqlite(Handle(Session))),
        ("handle-user", "Handle: send to a user", sqlite(HandleToUser)),
        ("handle-publish", "Handle: publish", sqlite(Handle(Topic))),
        ("across", "Send across two nodes", Setup { nodes: 2, ..postgres(HandleAcross) }),
        ("api-send", "HTTP API: send", calls(sqlite(Api(Session)))),
        ("api-publish", "HTTP API: publish", calls(sqlite(Api(Topic)))),
        ("api-batch-send", "HTTP API: send in batches", sqlite(ApiBatch(Session))),
        ("api-batch-publish", "HTTP API: publish in batches", sqlite(ApiBatch(Topic))),
        ("sql-send", "SQL function: send", sql(Session)),
        ("sql-publish", "SQL function: publish", sql(Topic)),
        ("replay", "Replay of a topic's history", sqlite(Replay)),
        ("backlog", "Draining an offline session's backlog", sqlite(PushBacklog)),
    ];
    rows.map(|(name, title, setup)| Feature { name, title, setup }).into()
}

/// Two runs that differ in one thing.
pub(crate) struct Pair {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) setups: [Setup; 2],
}

pub(crate) fn pairs() -> Vec<Pair> {
    use Work::*;
    let (echo, publish) = (Setup::new(Echo), Setup::new(Handle(To::Topic)));
    let backlogs = |work| [4_000, 40_000].map(|backlog| Setup { backlog, ..Setup::new(work) });
    let delays =
        |in_flight| [POSTGRES, SLOW_POSTGRES].map(|store| Setup { store, in_flight, ..echo });
    let rows = [
        (
            "growth-sessions",
            "Requests from 256 sessions, and 2,560",
            [256, 2_560].map(|sessions| Setup { sessions, ..echo }),
        ),
        (
            "growth-topics",
            "Publishing to 1,000 topics, and 10,000",
            [1_000, 10_000].map(|topics| Setup { topics, ..publish }),
        ),
        ("growth-pushes", "Draining 4,000 pushes, and 40,000", backlogs(PushBacklog)),
        ("growth-jobs", "Draining 4,000 jobs, and 40,000", backlogs(JobBacklog)),
        (
            "threads",
            "Requests on one runtime thread, and two",
            [1, 2].map(|threads| Setup { threads: Some(threads), ..echo }),
        ),
        (
            "nodes",
            "Requests on one Postgres node, and two",
            [1, 2].map(|nodes| Setup { nodes, store: POSTGRES, ..echo }),
        ),
        ("delay-256", "256 in flight on Postgres, and with 2 ms a commit", delays(256)),
        ("delay-1024", "1,024 in flight on Postgres, and with 2 ms a commit", delays(1_024)),
        ("delay-4096", "4,096 in flight on Postgres, and with 2 ms a commit", delays(4_096)),
    ];
    rows.map(|(name, title, setups)| Pair { name, title, setups }).into()
}
