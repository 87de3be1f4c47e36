//! Sees to it that a store is given only records that are well formed and in a proper order.

use std::ops::RangeInclusive;

use matssocket_protocol::ByteString;

use crate::plan::END_OF_TIME;
use crate::record::{JobRecord, Record, SessionRecord};

/// Leaves a store room to count on in a signed 64-bit integer.
const MAX_NUMBER: u64 = (1 << 62) - 1;

#[derive(Default)]
pub(super) struct Checker {
    has_counters: bool,
    last_job: i64,
    /// The latest topic, and the offsets of its log that are still to come.
    log: Option<(ByteString, RangeInclusive<u64>)>,
}

impl Checker {
    /// Also brings times within [`END_OF_TIME`].
    pub(super) fn check(&mut self, record: &mut Record) -> Result<(), String> {
        if !matches!(record, Record::Publication(_)) {
            self.check_log_is_whole()?;
        }
        match record {
            Record::Counters(counters) => {
                require(!std::mem::replace(&mut self.has_counters, true), "counters come twice")?;
                number("job_id", counters.job_id, 0)?;
                number("note_version", counters.note_version, 0)
            }
            Record::Session(session) => check_session(session),
            Record::Topic(topic) => {
                clamp([&mut topic.used_at]);
                number("floor", topic.floor, 0)?;
                number("head", topic.head, topic.floor)?;
                self.log = Some((topic.name.clone(), topic.floor + 1..=topic.head));
                Ok(())
            }
            Record::Publication(entry) => {
                clamp([&mut entry.published_at]);
                let log = self.log.as_mut().filter(|(topic, _)| *topic == entry.topic);
                let next = log.and_then(|(_, missing)| missing.next());
                require(next == Some(entry.offset), "this is not the next publication of its topic")
            }
            Record::Job(job) => self.check_job(job),
            Record::Key(key) => {
                clamp([&mut key.used_at]);
                require(key.key.len() <= 512, "the key is longer than 512 bytes")
            }
            Record::Note(note) => {
                clamp(note.expires_at.iter_mut().chain([&mut note.posted_at]));
                number("version", note.version, 1)
            }
            Record::Enlisted(_) => Ok(()),
        }
    }

    pub(super) fn check_log_is_whole(&mut self) -> Result<(), String> {
        match self.log.take().filter(|(_, missing)| !missing.is_empty()) {
            Some((topic, missing)) => {
                Err(format!("publication {} of topic {topic:?} is missing", missing.start()))
            }
            None => Ok(()),
        }
    }

    fn check_job(
        &mut self,
        JobRecord { stored, deferred_until }: &mut JobRecord,
    ) -> Result<(), String> {
        number("id", stored.id.0, 1)?;
        let before = std::mem::replace(&mut self.last_job, stored.id.0);
        require(stored.id.0 > before, "the job's id is not above that of the job before")?;
        let is_dead = stored.dead_at.is_some();
        require(!is_dead || stored.failure.is_some(), "a dead job has no failure")?;
        let may_be_deferred = !is_dead && stored.job.lane.is_none();
        require(
            deferred_until.is_none() || may_be_deferred,
            "a deferred job is dead or has a lane",
        )?;
        let times = [deferred_until, &mut stored.dead_at, &mut stored.job.expires_at];
        clamp(times.into_iter().flatten().chain([&mut stored.created_at]));
        Ok(())
    }
}

fn check_session(session: &mut SessionRecord) -> Result<(), String> {
    let SessionRecord { owned, created_at, offline_since, expires_at, wake_at, .. } = session;
    let is_offline = offline_since.is_some();
    require(is_offline == expires_at.is_some(), "offline_since and expires_at go together")?;
    require(is_offline || *owned, "a connected session is not owned")?;
    require(wake_at.is_none() || !*owned, "an owned session has a wake time")?;
    clamp([offline_since, expires_at, wake_at].into_iter().flatten().chain([created_at]));
    require(session.parcels.iter().all(|letters| !letters.is_empty()), "a parcel is empty")?;
    let keys_fit = session.values.keys().all(|key| key.chars().count() <= 256);
    require(keys_fit, "the key of a value is longer than 256 characters")?;
    number("epoch", session.epoch, 1)?;
    number("the backlog's count", session.backlog.count, 0)?;
    number("the backlog's bytes", session.backlog.bytes, 0)
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn number(name: &str, value: impl Into<i128>, least: u64) -> Result<(), String> {
    match value.into() {
        value if (least.into()..=MAX_NUMBER.into()).contains(&value) => Ok(()),
        value => Err(format!("{name} is {value}, and must be from {least} to {MAX_NUMBER}")),
    }
}

fn clamp<'a>(times: impl IntoIterator<Item = &'a mut u64>) {
    times.into_iter().for_each(|time| *time = END_OF_TIME.min(*time));
}
