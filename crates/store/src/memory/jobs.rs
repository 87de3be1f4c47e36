//! The memory store's jobs that are not dead.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::time::Duration;

use foldhash::HashMap;
use matssocket_protocol::ByteString;

use super::dead_jobs::DeadJobs;
use super::{from, pop_aged};
use crate::plan::{self, JobRow, LaneTail, PAGE_BYTES, Placement};
use crate::record::JobRecord;
use crate::{Batch, Completion, JobEnding, JobId, LeasedJob, NewJob, NodeKey, Receipt, StoredJob};

/// A job that has no lane and is leased at once enters no index.
#[derive(Default)]
pub(super) struct Jobs {
    free: HashMap<JobId, JobRecord>,
    held: HashMap<JobId, (NodeKey, JobRecord)>,
    pub(super) dead: DeadJobs,
    services: HashMap<ByteString, Service>,
    /// Free jobs that have an expiry.
    expiring: BTreeSet<(u64, JobId)>,
    pub(super) last_id: i64,
}

#[derive(Default)]
struct Service {
    /// The free jobs that a search looks at. Those that wait behind another free job of their lane
    /// need not be here, so a blocked lane costs a search little however long it is.
    candidates: BTreeSet<JobId>,
    /// Free jobs that are deferred, until a search finds that their time has come.
    hidden: BTreeSet<(u64, JobId)>,
    lanes: HashMap<i64, BTreeSet<JobId>>,
    /// Free jobs that are not deferred.
    waiting: u64,
}

impl Jobs {
    pub(super) fn add(&mut self, job: &NewJob, at: Placement, node: NodeKey, now: u64) -> JobId {
        self.last_id += 1;
        let (id, job) = (JobId(self.last_id), job.clone());
        self.join_lane(id, &job);
        let (attempts, failure, dead_at, revived) = Default::default();
        let stored = StoredJob { id, job, attempts, created_at: now, failure, dead_at, revived };
        let record = JobRecord { stored, deferred_until: None };
        match at {
            Placement::Leased(_) => _ = self.held.insert(id, (node, record)),
            Placement::Free | Placement::Behind => self.put_free(record, at == Placement::Free),
        }
        id
    }

    /// Applies the attempts and completions of a batch, other than their effects.
    pub(super) fn complete_all(&mut self, batch: &Batch, now: u64, receipt: &mut Receipt) {
        let node = batch.node.key;
        for failures in plan::failures(batch) {
            if let Some((_, record)) = self.held.get_mut(&failures.job).filter(|job| job.0 == node)
            {
                record.stored.attempts = record.stored.attempts.saturating_add(failures.count);
                record.stored.failure = Some(failures.cause.clone());
            }
        }
        for completion in &batch.completions {
            let record = self.take(node, completion);
            receipt.completions.push(record.is_some());
            let Some(mut record) = record else { continue };
            match &completion.ending {
                JobEnding::Done => self.leave_lane(&record.stored),
                JobEnding::Dead(cause) => {
                    self.leave_lane(&record.stored);
                    let attempts = record.stored.attempts.saturating_add(1);
                    let (failure, dead_at) = (Some(cause.clone()), Some(now));
                    self.dead.add(StoredJob { attempts, failure, dead_at, ..record.stored });
                }
                JobEnding::GiveBack => {
                    receipt.unleased.push(record.stored.job.service.clone());
                    self.put_free(record, true);
                }
                JobEnding::Defer { until } => {
                    self.leave_lane(&record.stored);
                    (record.stored.job.lane, record.deferred_until) = (None, Some(*until));
                    self.put_free(record, true);
                }
            }
        }
    }

    /// Leases the oldest free jobs of a service that their lanes allow.
    pub(super) fn search(
        &mut self,
        node: NodeKey,
        name: &str,
        room: usize,
        now: u64,
    ) -> Vec<LeasedJob> {
        let (mut found, mut bytes, mut last) = (Vec::new(), 0, None);
        while found.len() < room
            && bytes < PAGE_BYTES
            && let Some(Service { candidates, hidden, lanes, .. }) = self.services.get_mut(name)
        {
            candidates.extend(std::iter::from_fn(|| pop_aged(hidden, Duration::ZERO, now)));
            let Some(&id) = candidates.range(from(last.as_ref())).next() else { break };
            last = Some(id);
            let first = self.free[&id].stored.job.lane.and_then(|lane| lanes[&lane].first());
            if first.and_then(|first| self.held.get(first)).is_some_and(|held| held.0 != node) {
                continue;
            }
            let record = self.take_free(id);
            let StoredJob { ref job, attempts, revived, .. } = record.stored;
            let deferred = record.deferred_until.is_some();
            bytes += job.body.len();
            found.push(LeasedJob { id, job: job.clone(), attempts, deferred, revived });
            self.held.insert(id, (node, record));
        }
        found
    }

    pub(super) fn tail(&self, service: &str, lane: i64) -> LaneTail {
        let newest =
            self.services.get(service).and_then(|service| service.lanes.get(&lane)?.last());
        match newest {
            Some(id) => self.held.get(id).map_or(LaneTail::Waiting, |held| LaneTail::Held(held.0)),
            None => LaneTail::Empty,
        }
    }

    /// Takes all its jobs from a node.
    pub(super) fn free(&mut self, node: NodeKey) {
        let freed: Vec<_> = self.held.extract_if(|_, (holder, _)| *holder == node).collect();
        freed.into_iter().for_each(|(_, (_, record))| self.put_free(record, true));
    }

    pub(super) fn revive(&mut self, id: JobId) -> bool {
        let Some(dead) = self.dead.remove(id) else { return false };
        let job = NewJob { lane: None, expires_at: None, ..dead.job };
        let stored = StoredJob { job, attempts: 0, dead_at: None, revived: true, ..dead };
        self.put_free(JobRecord { stored, deferred_until: None }, true);
        true
    }

    pub(super) fn tidy(&mut self, dead_lifetime: Duration, now: u64) {
        self.dead.drop_old(dead_lifetime, now);
        while let Some(id) = pop_aged(&mut self.expiring, Duration::ZERO, now) {
            let record = self.take_free(id);
            self.leave_lane(&record.stored);
        }
        self.services.retain(|_, Service { candidates, hidden, lanes, .. }| {
            candidates.len() + hidden.len() + lanes.len() > 0
        });
    }

    pub(super) fn get(&self, id: JobId) -> Option<&StoredJob> {
        let alive = self.free.get(&id).or_else(|| self.held.get(&id).map(|(_, record)| record));
        alive.map(|record| &record.stored).or_else(|| self.dead.get(id))
    }

    pub(super) fn depths(&self, services: &[ByteString]) -> Vec<u64> {
        let waiting = |name| self.services.get(name).map_or(0, |service| service.waiting);
        let mut depths: HashMap<_, _> = services.iter().map(|name| (name, waiting(name))).collect();
        for (_, record) in self.held.values().filter(|held| held.1.deferred_until.is_none()) {
            depths.entry(&record.stored.job.service).and_modify(|depth| *depth += 1);
        }
        services.iter().map(|name| depths[name]).collect()
    }

    pub(super) fn count(&self) -> u64 {
        (self.free.len() + self.held.len()) as u64
    }

    pub(super) fn export(&self) -> Vec<JobRecord> {
        let alive = self.free.values().chain(self.held.values().map(|(_, record)| record));
        let dead = self.dead.list(None, None).cloned();
        let dead = dead.map(|stored| JobRecord { stored, deferred_until: None });
        let mut records: Vec<_> = alive.cloned().chain(dead).collect();
        records.sort_unstable_by_key(|record| record.stored.id);
        records
    }

    pub(super) fn import(&mut self, record: JobRecord) {
        let StoredJob { id, ref job, dead_at, .. } = record.stored;
        self.last_id = self.last_id.max(id.0);
        if dead_at.is_some() {
            return self.dead.add(record.stored);
        }
        let is_first = job.lane.is_none_or(|lane| self.tail(&job.service, lane) == LaneTail::Empty);
        self.join_lane(id, job);
        self.put_free(record, is_first);
    }

    /// Takes out the job of a completion that passes. It stays in its lane.
    fn take(&mut self, node: NodeKey, completion: &Completion) -> Option<JobRecord> {
        let admits = |holder, record: &JobRecord| {
            JobRow { holder, lane: record.stored.job.lane }.admits(node, completion)
        };
        if let Entry::Occupied(held) = self.held.entry(completion.job) {
            return admits(Some(held.get().0), &held.get().1).then(|| held.remove().1);
        }
        admits(None, self.free.get(&completion.job)?).then(|| self.take_free(completion.job))
    }

    fn put_free(&mut self, record: JobRecord, is_candidate: bool) {
        let StoredJob { id, ref job, .. } = record.stored;
        self.expiring.extend(job.expires_at.map(|time| (time, id)));
        let service = self.service(job);
        if let Some(until) = record.deferred_until {
            service.hidden.insert((until, id));
        } else {
            service.waiting += 1;
            service.candidates.extend(is_candidate.then_some(id));
        }
        self.free.insert(id, record);
    }

    /// The next job of its lane takes its place among the candidates.
    fn take_free(&mut self, id: JobId) -> JobRecord {
        let record = self.free.remove(&id).expect("it was found among the free jobs");
        let job = &record.stored.job;
        job.expires_at.into_iter().for_each(|time| _ = self.expiring.remove(&(time, id)));
        let Service { candidates, hidden, lanes, waiting } = self.service(job);
        match record.deferred_until {
            Some(until) => _ = hidden.remove(&(until, id)),
            None => *waiting -= 1,
        }
        if candidates.remove(&id) {
            candidates.extend(job.lane.and_then(|lane| lanes[&lane].range(from(Some(&id))).next()));
        }
        record
    }

    fn join_lane(&mut self, id: JobId, job: &NewJob) {
        if let Some(lane) = job.lane {
            self.service(job).lanes.entry(lane).or_default().insert(id);
        }
    }

    fn leave_lane(&mut self, StoredJob { id, job, .. }: &StoredJob) {
        let Some(lane) = job.lane else { return };
        let lanes = &mut self.service(job).lanes;
        let queue = lanes.get_mut(&lane).expect("a job is in its lane");
        queue.remove(id);
        if queue.is_empty() {
            lanes.remove(&lane);
        }
    }

    fn service(&mut self, job: &NewJob) -> &mut Service {
        self.services.entry(job.service.clone()).or_default()
    }
}
