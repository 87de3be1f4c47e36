//! The data as the records of an export or an import.

use std::collections::BTreeMap;
use std::fmt::Debug;

use matssocket_store::StoreError;
use matssocket_store::record::{Counters, JobRecord, Record, SessionRecord};

use crate::data::{Data, Job, Topic};
use crate::session::Session;

impl Data {
    pub(crate) fn into_records(self) -> Vec<Record> {
        let mut records = vec![Record::Counters(self.counters)];
        for Session { record, owner, .. } in self.sessions.into_values() {
            records.push(Record::Session(Box::new(SessionRecord {
                owned: owner.is_some(),
                ..record
            })));
        }
        for Topic { record, log } in self.topics.into_values() {
            records.push(Record::Topic(record));
            records.extend(log.into_iter().map(Record::Publication));
        }
        for Job { stored, deferred_until, .. } in self.jobs.into_values() {
            records.push(Record::Job(JobRecord { stored, deferred_until }));
        }
        records.extend(self.keys.into_values().map(Record::Key));
        records.extend(self.notes.into_values().map(Record::Note));
        records.extend(self.enlisted.into_iter().map(Record::Enlisted));
        records
    }

    pub(crate) fn add_record(&mut self, record: Record) -> Result<(), StoreError> {
        match record {
            Record::Counters(counters) => self.raise(counters),
            Record::Session(record) => {
                add(&mut self.sessions, record.id.clone(), Session::from_record(*record))?;
            }
            Record::Topic(record) => {
                add(
                    &mut self.topics,
                    record.name.clone(),
                    Topic { record, log: Default::default() },
                )?;
            }
            Record::Publication(entry) => {
                self.topics
                    .entry(entry.topic.clone())
                    .and_modify(|topic| topic.log.push_back(entry));
            }
            Record::Job(JobRecord { stored, deferred_until }) => {
                self.raise(Counters { job_id: stored.id.0, note_version: 0 });
                add(&mut self.jobs, stored.id, Job { stored, deferred_until, holder: None })?;
            }
            Record::Key(record) => add(&mut self.keys, record.key.clone(), record)?,
            Record::Note(note) => {
                self.raise(Counters { job_id: 0, note_version: note.version });
                add(&mut self.notes, note.key.clone(), note)?;
            }
            Record::Enlisted(effects) => self.enlisted.push(effects),
        }
        Ok(())
    }

    pub(crate) fn raise(&mut self, at_least: Counters) {
        self.counters.job_id = self.counters.job_id.max(at_least.job_id);
        self.counters.note_version = self.counters.note_version.max(at_least.note_version);
    }
}

fn add<K: Ord + Debug, V>(map: &mut BTreeMap<K, V>, key: K, value: V) -> Result<(), StoreError> {
    if map.contains_key(&key) {
        return Err(StoreError::Duplicate(format!("{key:?}")));
    }
    map.insert(key, value);
    Ok(())
}
