//! Makes random batches over few names, so that they collide often.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use matssocket_protocol::SessionId;
use matssocket_session::{Command, Letter, Parcel, Push};
use rand::rngs::StdRng;
use rand::seq::{IteratorRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::conformance::samples::*;
use crate::{
    Addressee, Appetite, Batch, Claim, ClaimResult, Client, Completion, Effects, Epoch, JobEnding,
    JobId, NOTICE_SERVICE, NewJob, NodeKey, Policy, Purpose, REMOVAL_SERVICE, Receipt, Removal,
    RemovalCause, SessionWrite, Submission, Tenure, ValueOp,
};

pub(super) const NODES: usize = 3;
pub(super) const SESSIONS: usize = 10;
pub(super) const PARKED_IDS: u64 = 2;
pub(super) const TOPICS: [&str; 3] = ["t0", "t1", "t2"];
pub(super) const SERVICES: [&str; 4] = [SERVICE, "other", NOTICE_SERVICE, REMOVAL_SERVICE];
pub(super) const USERS: [&str; 2] = ["even", "odd"];
pub(super) const KEYS: [&str; 3] = ["", "k", "l"];
const ROLES: [&str; 2] = ["r0", "r1"];
/// How much longer sessions last with each batch.
pub(super) const LIFETIME_STEP: Duration = Duration::from_secs(4 * 60 * 60);

/// No period runs out, since the two stores have different clocks. Sessions expire by the cap, or at
/// once.
pub(super) fn policy() -> Policy {
    let mut policy = lenient_policy();
    (policy.max_connected_per_user, policy.max_sessions_per_user) = (4, 3);
    (policy.max_backlog.count, policy.max_values) = (6, 2);
    policy
}

pub(super) fn session_id(index: usize) -> String {
    format!("s{index}")
}

/// It remembers what receipts have shown, stale or not, and draws on that.
pub(super) struct Generator {
    random: StdRng,
    labels: u64,
    epochs: HashMap<SessionId, Epoch>,
    parcels: HashMap<SessionId, Vec<Parcel>>,
    /// Jobs that were leased, with their latest holders.
    jobs: BTreeMap<JobId, (NodeKey, NewJob)>,
    /// Those of them that their holders still hold.
    held: BTreeSet<JobId>,
    lifetime: Duration,
    may_go_offline: usize,
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        let (labels, epochs, parcels, jobs, held, may_go_offline) = Default::default();
        let random = StdRng::seed_from_u64(seed);
        Self { random, labels, epochs, parcels, jobs, held, lifetime: LONG, may_go_offline }
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.random.random_range(0..bound)
    }

    pub(super) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub(super) fn fill(&mut self, batch: &mut Batch) {
        // Sessions that are to expire in the same millisecond may be pushed out in any order.
        self.lifetime += LIFETIME_STEP;
        let policy = &mut Arc::make_mut(&mut batch.node).policy;
        (policy.session_lifetime, self.may_go_offline) =
            if self.one_in(10) { (Duration::ZERO, usize::MAX) } else { (self.lifetime, 1) };

        for index in self.some_sessions(4) {
            batch.writes.push(self.write(&session_id(index)));
        }
        self.complete_jobs(batch);
        batch.submissions = (0..self.below(3)).map(|_| self.submission()).collect();
        if self.one_in(3) {
            batch.roles = Some((0..self.below(3)).map(|_| self.pick(&ROLES).into()).collect());
        }
        batch.claims = self.some_sessions(3).into_iter().map(|index| self.claim(index)).collect();
        batch.collect = self.some_sessions(2).into_iter().map(|n| session_id(n).into()).collect();
        batch.open_topics = (0..self.below(5) / 3).map(|_| self.pick(&TOPICS).into()).collect();
        for service in SERVICES {
            if !self.one_in(3) {
                let (room, search) = (self.below(5), self.one_in(2));
                batch.appetites.push(Appetite { service: service.into(), room, search });
            }
        }
        batch.poll = self.one_in(4);
    }

    pub(super) fn learn(&mut self, batch: &Batch, receipt: &Receipt) {
        for (write, &accepted) in batch.writes.iter().zip(&receipt.writes) {
            if accepted && write.tenure == Tenure::End {
                self.parcels.remove(&write.session);
            }
        }
        for (completion, &accepted) in batch.completions.iter().zip(&receipt.completions) {
            if accepted {
                self.held.remove(&completion.job);
            }
            let is_over = accepted && completion.ending == JobEnding::Done;
            if !self.held.contains(&completion.job) && (is_over || self.one_in(2)) {
                self.jobs.remove(&completion.job);
            }
        }
        self.parcels.extend(receipt.parcels.iter().cloned());
        for (claim, result) in batch.claims.iter().zip(&receipt.claims) {
            if let ClaimResult::Granted(grant) = result {
                self.epochs.insert(claim.session.clone(), grant.epoch);
                self.parcels.insert(claim.session.clone(), grant.parcels.clone());
            }
        }
        let leased = receipt.appetites.iter().flat_map(|leases| &leases.jobs);
        for leased in leased {
            self.jobs.insert(leased.id, (batch.node.key, leased.job.clone()));
            self.held.insert(leased.id);
        }
    }

    /// Notes that a node has lost its jobs.
    pub(super) fn forget_leases(&mut self, node: NodeKey) {
        self.held.retain(|job| self.jobs[job].0 != node);
    }

    /// Parcels get new ids in an import, and nobody holds a job.
    pub(super) fn note_import(&mut self) {
        self.parcels.clear();
        self.held.clear();
    }

    fn complete_jobs(&mut self, batch: &mut Batch) {
        let (node, anybodys) = (batch.node.key, self.one_in(6));
        let known = self.jobs.iter().filter(|(_, (holder, _))| anybodys || *holder == node);
        let count = self.random.random_range(0..8);
        for job in known.map(|(&job, _)| job).sample(&mut self.random, count) {
            for _ in 0..self.below(5).saturating_sub(2) {
                batch.attempts.push(attempt(job, &self.label()));
            }
            let lane_of = |job| (&self.jobs[job].1.service, self.jobs[job].1.lane);
            let has_lane = lane_of(&job).1.is_some();
            let is_followed = has_lane
                && self.held.range(job..).any(|next| *next > job && lane_of(next) == lane_of(&job));
            let ending = match self.below(10) {
                0 => continue,
                1 => JobEnding::Dead(self.label().into()),
                2 | 3 if !is_followed => JobEnding::GiveBack,
                4 | 5 if !has_lane => JobEnding::Defer { until: self.pick(&[PAST, PAST, FUTURE]) },
                _ => JobEnding::Done,
            };
            let is_final = matches!(ending, JobEnding::Done | JobEnding::Dead(_));
            let forced = is_final && !has_lane && self.one_in(2);
            batch.completions.push(Completion { job, ending, forced, effects: self.effects() });
        }
    }

    fn submission(&mut self) -> Submission {
        let role = self.one_in(4).then(|| self.pick(&ROLES).into());
        let key = self.one_in(3).then(|| (self.labels / 20).to_string().into());
        let fingerprint = self.pick(&["a", "b"]).to_owned().into();
        Submission { effects: self.effects(), role, key, fingerprint }
    }

    fn write(&mut self, session: &str) -> SessionWrite {
        let id = SessionId::from(session);
        let epoch = self.epochs.get(&id).copied().unwrap_or(1) - u64::from(self.one_in(8));
        let mut write = write(session, epoch).causing(self.effects());
        write = match self.below(4) {
            0 => write,
            1 => write.replacing(self.label()),
            _ => write.appending(self.label()),
        };
        for parcel in self.parcels.get(&id).into_iter().flatten() {
            if self.random.random_bool(0.6) {
                write.changes.collected.push(parcel.id);
            }
        }
        for _ in 0..self.below(4) {
            write = write.settling(&push("settled"));
        }
        for id in 0..PARKED_IDS {
            if self.one_in(5) {
                write = write.parking(id, self.label());
            }
            if self.one_in(5) {
                write = write.unparking(id);
            }
        }
        for _ in 0..self.below(3) {
            write.presence.push((self.pick(&TOPICS).into(), !self.one_in(3)));
        }
        write.wake_at = self.time();
        let removal = Removal { cause: RemovalCause::Close, close_code: None, reason: "r".into() };
        write.removal = self.one_in(2).then_some(removal);
        match self.below(12) {
            0 => write.ending(),
            1..5 if self.takes_offline() => write.releasing(),
            _ => write,
        }
    }

    fn claim(&mut self, index: usize) -> Claim {
        let user = USERS[(index + usize::from(self.one_in(10))) % 2];
        let app_version = self.pick(&["1.9", "1.10", "2"]).into();
        let client = Client { app_version, ..client(user) };
        let purpose = match self.below(12) {
            0..4 => Purpose::Create(client),
            4..6 => Purpose::Resume(client),
            6 if self.takes_offline() => Purpose::Close(self.label().into()),
            7 if self.takes_offline() => Purpose::Adopt,
            8 | 9 => Purpose::Wake,
            _ => Purpose::Expire,
        };
        claim(&session_id(index), purpose)
    }

    fn effects(&mut self) -> Effects {
        all((0..self.below(4)).map(|_| self.effect()))
    }

    fn effect(&mut self) -> Effects {
        let (label, to, expires_at) = (self.label(), self.addressee(), self.time());
        match self.below(14) {
            0 => letter(to, Letter::Push(reply(&label))),
            1..4 => letter(to, Letter::Push(Push { expires_at, ..push(&label) })),
            4 => command(to, self.pick(&[Command::Close, Command::Disconnect])(label.into())),
            5 => publish(self.pick(&TOPICS), &[&label]),
            6 | 7 => change(to, self.pick(&KEYS), ValueOp::Set(label.into())),
            8 => update(to, self.pick(&KEYS), &label),
            9 => change(to, self.pick(&KEYS), ValueOp::Delete),
            _ => {
                let lane = self.pick(&[None, None, Some(1), Some(2)]);
                let service = self.pick(&SERVICES[..2]).into();
                let jobs = vec![NewJob { service, expires_at, ..job(&label, lane) }];
                Effects { jobs, ..Effects::default() }
            }
        }
    }

    fn addressee(&mut self) -> Addressee {
        if self.one_in(4) {
            user(self.pick(&USERS))
        } else {
            session(&session_id(self.below(SESSIONS)))
        }
    }

    fn time(&mut self) -> Option<u64> {
        self.pick(&[None, None, Some(PAST), Some(FUTURE)])
    }

    fn takes_offline(&mut self) -> bool {
        self.may_go_offline.checked_sub(1).map(|left| self.may_go_offline = left).is_some()
    }

    fn some_sessions(&mut self, most: usize) -> Vec<usize> {
        let mut sessions: Vec<_> = (0..SESSIONS).collect();
        sessions.shuffle(&mut self.random);
        sessions.truncate(self.below(most + 1));
        sessions
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub(super) fn label(&mut self) -> String {
        self.labels += 1;
        self.labels.to_string()
    }
}
