//! The memory store's state as records.

use super::State;
use crate::StoreError;
use crate::record::{Counters, KeyRecord, Record};

impl State {
    /// The records share their payloads with the state.
    pub(super) fn export(&self) -> Vec<Record> {
        let (job_id, note_version) = (self.jobs.last_id, self.notes.last_version);
        let mut records = vec![Record::Counters(Counters { job_id, note_version })];
        records.extend(self.sessions.export().map(Box::new).map(Record::Session));
        self.topics.export(&mut records);
        records.extend(self.jobs.export().into_iter().map(Record::Job));
        records.extend(self.keys.all.values().cloned().map(Record::Key));
        records.extend(self.notes.by_version.values().cloned().map(Record::Note));
        records.extend(self.enlisted.iter().cloned().map(Record::Enlisted));
        records
    }

    /// After an error the state is fit for nothing.
    pub(super) fn import(&mut self, record: Record) -> Result<(), StoreError> {
        let duplicate = match record {
            Record::Counters(counters) => {
                self.count_from(counters);
                None
            }
            Record::Session(session) if self.sessions.get(&session.id).is_some() => {
                Some(format!("session {:?}", session.id.as_str()))
            }
            Record::Session(session) => {
                self.sessions.import(*session);
                None
            }
            Record::Topic(topic) => {
                (!self.topics.import(&topic)).then(|| format!("topic {:?}", topic.name))
            }
            Record::Publication(publication) => {
                self.topics.import_entry(publication);
                None
            }
            Record::Job(job) if self.jobs.get(job.stored.id).is_some() => {
                Some(format!("job {}", job.stored.id.0))
            }
            Record::Job(job) => {
                self.jobs.import(job);
                None
            }
            Record::Key(KeyRecord { key, used_at, applied }) => {
                (!self.keys.add(&key, used_at, applied)).then(|| format!("key {key:?}"))
            }
            Record::Note(note) => {
                let name = format!("note {:?} or its version", note.key);
                (!self.notes.add(note)).then_some(name)
            }
            Record::Enlisted(effects) => {
                self.enlisted.push(effects);
                None
            }
        };
        duplicate.map_or(Ok(()), |what| Err(StoreError::Duplicate(what)))
    }

    pub(super) fn check_empty(&self) -> Result<(), StoreError> {
        let is_empty = self.sessions.all.is_empty()
            && self.topics.count() + self.jobs.count() + self.jobs.dead.count() == 0
            && self.keys.all.is_empty()
            && self.notes.by_version.is_empty()
            && self.enlisted.is_empty();
        is_empty.then_some(()).ok_or(StoreError::NotEmpty)
    }

    /// Takes on what was imported, and keeps its nodes.
    pub(super) fn replace_with(&mut self, imported: Self) -> Result<(), StoreError> {
        self.check_empty()?;
        let before = std::mem::replace(self, imported);
        self.roster = before.roster;
        let (job_id, note_version) = (before.jobs.last_id, before.notes.last_version);
        self.count_from(Counters { job_id, note_version });
        Ok(())
    }

    fn count_from(&mut self, counters: Counters) {
        self.jobs.last_id = self.jobs.last_id.max(counters.job_id);
        self.notes.last_version = self.notes.last_version.max(counters.note_version);
    }
}
