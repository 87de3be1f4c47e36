//! Names that each store chooses for itself.

use std::collections::HashMap;
use std::hash::Hash;

use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::Parcel;

use crate::record::Record;
use crate::{Batch, ClaimResult, JobId, Receipt};

/// What the store under test calls the things that the memory store has named.
#[derive(Default)]
pub(super) struct Ids {
    parcels: HashMap<u64, u64>,
    jobs: HashMap<JobId, JobId>,
    generations: HashMap<(ByteString, u32), u32>,
}

impl Ids {
    pub(super) fn translate(&self, mut batch: Batch) -> Batch {
        for parcel in batch.writes.iter_mut().flat_map(|write| &mut write.changes.collected) {
            *parcel = self.parcels[parcel];
        }
        batch.attempts.iter_mut().for_each(|attempt| attempt.job = self.job(attempt.job));
        batch.completions.iter_mut().for_each(|done| done.job = self.job(done.job));
        batch
    }

    /// A job that the stores have not both shown had the same id in an import.
    pub(super) fn job(&self, expected: JobId) -> JobId {
        self.jobs.get(&expected).copied().unwrap_or(expected)
    }

    /// Gives `actual` the ids of `expected`, having checked that each always stands for the same.
    pub(super) fn align(&mut self, batch: &Batch, expected: &Receipt, actual: &mut Receipt) {
        for ((session, expected), (_, actual)) in expected.parcels.iter().zip(&mut actual.parcels) {
            self.align_parcels(session, expected, actual);
        }
        for (claim, results) in
            batch.claims.iter().zip(expected.claims.iter().zip(&mut actual.claims))
        {
            if let (ClaimResult::Granted(expected), ClaimResult::Granted(actual)) = results {
                self.align_parcels(&claim.session, &expected.parcels, &mut actual.parcels);
            }
        }
        for (expected, actual) in expected.appetites.iter().zip(&mut actual.appetites) {
            for (expected, actual) in expected.jobs.iter().zip(&mut actual.jobs) {
                self.align_job(expected.id, &mut actual.id);
            }
        }
        let opened = batch.open_topics.iter().zip(&expected.open_topics);
        let published = expected.published.iter().map(|entry| (&entry.topic, &entry.after));
        let published_actual = actual.published.iter_mut().map(|entry| &mut entry.after);
        let positions = actual.open_topics.iter_mut().chain(published_actual);
        for ((topic, expected), actual) in opened.chain(published).zip(positions) {
            self.align_log(topic, expected.generation, &mut actual.generation);
        }
    }

    /// The same for two exports that are in the same order.
    pub(super) fn align_records(&mut self, expected: &[Record], actual: &mut [Record]) {
        for records in expected.iter().zip(actual) {
            match records {
                (Record::Job(expected), Record::Job(actual))
                    if expected.stored.job == actual.stored.job =>
                {
                    self.align_job(expected.stored.id, &mut actual.stored.id);
                }
                (Record::Topic(expected), Record::Topic(actual)) => {
                    self.align_log(&expected.name, expected.generation, &mut actual.generation);
                }
                _ => {}
            }
        }
    }

    fn align_job(&mut self, expected: JobId, actual: &mut JobId) {
        assert!(pair(&mut self.jobs, expected, *actual), "a job changed its id");
        *actual = expected;
    }

    fn align_log(&mut self, topic: &ByteString, expected: u32, actual: &mut u32) {
        let key = (topic.clone(), expected);
        assert!(pair(&mut self.generations, key, *actual), "{topic} began anew");
        *actual = expected;
    }

    fn align_parcels(&mut self, session: &SessionId, expected: &[Parcel], actual: &mut [Parcel]) {
        for (expected, actual) in expected.iter().zip(actual) {
            let same = pair(&mut self.parcels, expected.id, actual.id);
            assert!(same, "{session} got {actual:?} in place of {expected:?}");
            actual.id = expected.id;
        }
    }
}

fn pair<K: Eq + Hash, V: Copy + PartialEq>(known: &mut HashMap<K, V>, key: K, value: V) -> bool {
    *known.entry(key).or_insert(value) == value
}
