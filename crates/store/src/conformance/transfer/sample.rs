//! Records of every kind, made by hand.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use matssocket_session::{Backlog, Command, Letter, Outcome};

use crate::conformance::samples::*;
use crate::record::{
    Counters, JobRecord, KeyRecord, PublicationRecord, Record, SessionRecord, TopicRecord,
};
use crate::{Applied, JobId, NewJob, Note, StoredJob, Written};

/// An offline session of the user `"user"` that has nothing, and does not expire.
pub fn offline_session(id: &str) -> SessionRecord {
    SessionRecord {
        id: id.into(),
        client: client("user"),
        epoch: 1,
        owned: false,
        created_at: PAST,
        offline_since: Some(PAST + 1),
        expires_at: Some(FUTURE),
        wake_at: None,
        backlog: Backlog::default(),
        journal: Vec::new(),
        parcels: Vec::new(),
        parked: BTreeMap::new(),
        values: BTreeMap::new(),
        presence: BTreeSet::new(),
    }
}

/// What a store that has seen some use might export, other than enlisted effects.
pub fn sample_records() -> Vec<Record> {
    let mut records = vec![Record::Counters(Counters { job_id: 900, note_version: 80 })];
    records.extend(sessions().map(Box::new).map(Record::Session));
    for (name, floor, head) in [("empty", 3, 3), ("t", 5, 7)] {
        let (name, used_at) = (name.into(), PAST + 9);
        records.push(Record::Topic(TopicRecord {
            name,
            generation: u32::MAX,
            floor,
            head,
            used_at,
        }));
    }
    records.extend([(6, "six"), (7, "seven")].map(|(offset, label)| {
        let (topic, entry) = ("t".into(), publication(label));
        Record::Publication(PublicationRecord { topic, offset, published_at: PAST + offset, entry })
    }));
    records.extend(job_records().map(Record::Job));
    let applied = Applied {
        mail: vec![STORED],
        values: vec![Written::Sessions(1)],
        fingerprint: FINGERPRINT,
    };
    records.push(Record::Key(KeyRecord { key: "key".into(), used_at: PAST, applied }));
    records.extend([("a", 70, None), ("b", 7, Some(FUTURE))].map(|(key, version, expires_at)| {
        Record::Note(Note {
            key: key.into(),
            value: "note".into(),
            version,
            posted_at: PAST,
            expires_at,
        })
    }));
    records
}

fn sessions() -> [SessionRecord; 4] {
    let outcome = Letter::Outcome(message_key("1"), Outcome::Accepted);
    let revoke = Letter::Command(Command::Revoke("t".into()));
    let connected = SessionRecord {
        epoch: 7,
        owned: true,
        offline_since: None,
        expires_at: None,
        backlog: Backlog { count: 3, bytes: 300 },
        journal: ["first", "", "third"].map(Bytes::from).into(),
        parcels: vec![
            vec![Letter::Push(push("a")), revoke],
            vec![outcome, Letter::Push(reply("b"))],
        ],
        parked: [(0, "zero".into()), (u64::MAX, vec![0, 255].into())].into(),
        values: pairs(&[("", ""), ("k", "v")]).into_iter().collect(),
        presence: ["t".into()].into(),
        ..offline_session("connected")
    };
    [
        connected,
        SessionRecord {
            wake_at: Some(PAST + 2),
            journal: vec!["only".into()],
            ..offline_session("due")
        },
        SessionRecord { expires_at: Some(PAST + 3), ..offline_session("expired") },
        SessionRecord { owned: true, ..offline_session("held") },
    ]
}

fn job_records() -> [JobRecord; 7] {
    let stored = |id, job| {
        let (attempts, failure, dead_at, revived) = Default::default();
        StoredJob { id: JobId(id), job, attempts, created_at: PAST, failure, dead_at, revived }
    };
    let tried = |stored| StoredJob { attempts: 2, failure: Some("cause".into()), ..stored };
    let lane = Some(i64::MIN);
    let jobs = [
        (StoredJob { dead_at: Some(PAST + 4), ..tried(stored(3, job("dead", lane))) }, None),
        (tried(stored(10, job("first", lane))), None),
        (stored(11, NewJob { expires_at: Some(FUTURE), ..job("second", lane) }), None),
        (stored(12, job("hidden", None)), Some(FUTURE)),
        (stored(20, job("deferred", None)), Some(PAST)),
        (StoredJob { revived: true, ..stored(21, job("revived", None)) }, None),
        (stored(22, job("third", lane)), None),
    ];
    jobs.map(|(stored, deferred_until)| JobRecord { stored, deferred_until })
}
