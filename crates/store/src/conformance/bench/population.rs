//! Times listing, counting and sweeping among many stored sessions.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use matssocket_protocol::SessionId;

use crate::conformance::Driver;
use crate::conformance::samples::*;
use crate::conformance::transfer::offline_session;
use crate::record::{Record, RecordSink, SessionRecord};
use crate::{Claim, Client, Purpose, Removal, RemovalCause, SessionFilter, Store, StoreError};

/// Stored sessions, of which 1 in 100 is connected and 1 in 10 has expired. Each has a journal of 200
/// bytes and a value, and a user has four. A thousand of them at most have a second value.
#[derive(Clone, Copy, Debug)]
pub struct Population {
    /// How many there are.
    pub sessions: usize,
}

/// How long one operation took.
#[derive(Clone, Debug)]
pub struct Measurement {
    /// The size of the population.
    pub sessions: usize,
    /// What was done.
    pub operation: String,
    /// The sessions that it listed, counted or changed.
    pub rows: u64,
    /// Its time, or the median of five if it changes nothing.
    pub time: Duration,
}

const PAGE: usize = 1000;
/// How many sessions one batch claims or ends, as in a server's sweep.
const ROUND: usize = 2000;

impl Population {
    /// A hundred thousand sessions, and a million.
    pub const STANDARD: [Self; 2] = [Self { sessions: 100_000 }, Self { sessions: 1_000_000 }];

    /// Imports the sessions into an empty store, and times each operation.
    pub async fn time(self, store: Arc<dyn Store>) -> Vec<Measurement> {
        let mut results = Vec::new();
        let mut note = |operation: &str, (rows, time)| {
            let (sessions, operation) = (self.sessions, operation.to_owned());
            results.push(Measurement { sessions, operation, rows, time });
        };
        let import = async || {
            let mut records = (0..self.sessions).map(|n| Record::Session(Box::new(record(n))));
            store.import_records(&mut records).await.map(|()| self.sessions as u64)
        };
        note("import", timed(1, import).await);
        let mut node = Driver::new(&store);
        for connected in Vec::from_iter((1..self.sessions).step_by(100)).chunks(ROUND) {
            let claims = connected.iter().map(|&n| record(n));
            let claims =
                claims.map(|it| Claim { session: it.id, purpose: Purpose::Resume(it.client) });
            node.commit(|batch| batch.claims.extend(claims)).await;
        }

        let middle = SessionId::from("8");
        for (name, filter) in filters() {
            let after = filter.user_id.is_none().then_some(&middle);
            let list = async || Ok(store.sessions(&filter, after, PAGE).await?.len() as u64);
            note(&format!("list a page: {name}"), timed(5, list).await);
            note(
                &format!("count: {name}"),
                timed(5, async || store.count_sessions(&filter).await).await,
            );
        }
        let update = async || store.update_everywhere("rare", "new".into()).await;
        note("update everywhere", timed(1, update).await);
        let export = async || {
            let mut sessions = SessionCount(0);
            store.export_records(&mut sessions).await.map(|()| sessions.0)
        };
        note("export", timed(1, export).await);
        note("sweep", timed(1, async || sweep(&mut node).await).await);
        note("sweep with none expired", timed(5, async || sweep(&mut node).await).await);
        results
    }
}

impl Measurement {
    /// The heading of a Markdown table that has measurements as its rows.
    pub const HEADING: &str = "| stored sessions | operation | rows | ms |\n|--:|---|--:|--:|";
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sessions, operation, rows, time } = self;
        write!(f, "| {sessions} | {operation} | {rows} | {:.2} |", time.as_secs_f64() * 1e3)
    }
}

fn record(n: usize) -> SessionRecord {
    // An odd factor spreads the ids evenly, and repeats none.
    let id = format!("{:016x}session", (n as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let mut record = offline_session(&id);
    let (app_name, app_version) = (format!("app{}", n % 3).into(), format!("1.{}", n % 13).into());
    record.client = Client { app_name, app_version, ..client(&format!("user{}", n / 4)) };
    record.journal.push(Bytes::from(id.repeat(9)).slice(..200));
    record.values.insert("common".into(), "value".into());
    record.values.extend((n < 1000).then(|| ("rare".into(), "value".into())));
    record.expires_at = Some(if n.is_multiple_of(10) { PAST } else { FUTURE } + n as u64);
    record
}

fn filters() -> [(&'static str, SessionFilter); 5] {
    let any = SessionFilter::default;
    let (app_name, min_app_version) = (Some("app1".into()), Some("1.10".into()));
    [
        ("all", any()),
        ("one user", SessionFilter { user_id: Some("user7".into()), ..any() }),
        ("connected", SessionFilter { connected: Some(true), ..any() }),
        ("expired", SessionFilter { expired: Some(true), ..any() }),
        ("app and version", SessionFilter { app_name, min_app_version, ..any() }),
    ]
}

/// Ends all expired sessions as a server does, each with a report of its removal.
async fn sweep(node: &mut Driver) -> Result<u64, StoreError> {
    let removal = Removal { cause: RemovalCause::Timeout, close_code: None, reason: "".into() };
    let mut swept = 0;
    loop {
        let expired = node.store.upkeep(&node.node, false, ROUND).await?.expired;
        if expired.is_empty() {
            return Ok(swept);
        }
        let claims = expired.iter().map(|id| claim(id.as_str(), Purpose::Expire));
        node.commit(|batch| batch.claims.extend(claims)).await;
        let ends = expired.iter().map(|id| write(id.as_str(), 2).reporting(&removal).ending());
        let ended = node.commit(|batch| batch.writes.extend(ends)).await.writes;
        assert!(ended.iter().all(|&accepted| accepted), "an expired session was not ended");
        swept += ended.len() as u64;
    }
}

async fn timed(
    runs: usize,
    mut operation: impl AsyncFnMut() -> Result<u64, StoreError>,
) -> (u64, Duration) {
    let mut results = Vec::new();
    for _ in 0..runs {
        let started = Instant::now();
        results.push((operation().await.expect("the store failed"), started.elapsed()));
    }
    results.sort_by_key(|&(_, time)| time);
    results[runs / 2]
}

struct SessionCount(u64);

#[async_trait]
impl RecordSink for SessionCount {
    async fn put(&mut self, record: Record) -> Result<(), StoreError> {
        self.0 += u64::from(matches!(record, Record::Session(_)));
        Ok(())
    }
}
