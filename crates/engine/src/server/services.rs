//! Operating services: their states, their dead letters, and the requests that they deferred.

use std::collections::BTreeMap;

use matssocket_protocol::{DirectJson, SessionId, Settlement};
use matssocket_store::{Completion, Effects, JobEnding, JobId, StoredJob};

use super::Server;
use super::sessions::MAX_PAGE;
use crate::api::{Action, Decision, Error, IdempotencyKey, Outgoing, SendError};
use crate::board;
use crate::jobs::{self, ServiceInfo, ServiceState, StateHandler};

/// A job that was given up. It is kept for [`Limits::dead_job_lifetime`](crate::Limits).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeadLetter {
    /// What to retry or discard it by.
    pub id: JobId,
    /// Its service.
    pub service: String,
    /// Why its last attempt failed.
    pub cause: String,
    /// How often it was tried.
    pub attempts: u32,
    /// When it was made, in epoch milliseconds.
    pub created_at: u64,
    /// When it was given up, in epoch milliseconds.
    pub died_at: u64,
    /// The session whose message led to it.
    pub session_id: Option<SessionId>,
    /// The user who sent that message.
    pub user_id: Option<String>,
    /// The endpoint that it came to.
    pub endpoint: Option<String>,
    /// Its trace id. The server's own notices have none, and no payload.
    pub trace_id: Option<String>,
    /// Its trace properties.
    pub properties: BTreeMap<String, String>,
    /// Its payload.
    pub payload: Option<DirectJson>,
}

impl Server {
    /// This node's services, the server's own among them.
    pub fn services(&self) -> Vec<ServiceInfo> {
        self.core.services.iter().map(|service| service.info(&self.core)).collect()
    }

    /// The state handler of one of this node's services, if that is started.
    pub fn state_handler(&self, service: &str) -> Option<StateHandler> {
        self.core.service(service)?.state_handler(self)
    }

    /// Pauses a service on every node, also after a restart, until it is
    /// [resumed](Self::resume_service). Gives its state on this node.
    pub async fn pause_service(&self, service: &str) -> Result<ServiceState, SendError> {
        self.set_paused(service, true).await
    }

    /// Lifts an operator's pause on every node. Other reasons may still hold the service.
    pub async fn resume_service(&self, service: &str) -> Result<ServiceState, SendError> {
        self.set_paused(service, false).await
    }

    async fn set_paused(&self, name: &str, paused: bool) -> Result<ServiceState, SendError> {
        let service =
            self.core.service(name).ok_or_else(|| SendError::UnknownService(name.into()))?;
        board::set_paused(&self.core, name, paused).await?;
        service.settled().await
    }

    /// Up to `limit` dead letters, oldest first, of one service or of all. A page of large ones is
    /// shorter. For the next page, pass the last one's id as `after`.
    pub async fn dead_letters(
        &self,
        service: Option<&str>,
        after: Option<JobId>,
        limit: usize,
    ) -> Result<Vec<DeadLetter>, SendError> {
        let jobs =
            self.core.patiently(|| self.core.store.dead_jobs(service, after, limit.min(MAX_PAGE)));
        Ok(jobs.await?.into_iter().map(|job| self.dead_letter(job)).collect())
    }

    fn dead_letter(&self, stored: StoredJob) -> DeadLetter {
        let job = jobs::stored_job(self.clone(), stored.id, &stored.job, true).ok();
        let job =
            job.as_ref().filter(|_| !stored.job.service.starts_with(crate::setup::RESERVED_PREFIX));
        DeadLetter {
            id: stored.id,
            service: stored.job.service.into(),
            cause: stored.failure.unwrap_or_default().into(),
            attempts: stored.attempts,
            created_at: stored.created_at,
            died_at: stored.dead_at.unwrap_or_default(),
            session_id: job.and_then(|job| job.session_id().cloned()),
            user_id: job.and_then(|job| job.user_id().map(Into::into)),
            endpoint: job.and_then(|job| job.endpoint().map(Into::into)),
            trace_id: job.map(|job| job.trace_id().into()),
            properties: job.iter().flat_map(|job| job.body.properties.clone()).collect(),
            payload: job.map(|job| job.body.payload.clone()),
        }
    }

    /// Gives a dead letter a fresh set of attempts, with the same idempotency key. It has lost its
    /// place in any order, and its client, which got REJECT, hears nothing more.
    pub async fn retry_dead_letter(&self, id: JobId) -> Result<(), SendError> {
        let revived = self.core.patiently_writing(|| self.core.store.revive_job(id)).await?;
        self.core.runners.iter().for_each(|runner| runner.search_soon(&self.core));
        revived.then_some(()).ok_or(SendError::UnknownJob)
    }

    /// Deletes a dead letter.
    pub async fn discard_dead_letter(&self, id: JobId) -> Result<(), SendError> {
        let discarded = self.core.patiently_writing(|| self.core.store.discard_job(id)).await?;
        discarded.then_some(()).ok_or(SendError::UnknownJob)
    }

    /// Answers a request that a worker [deferred](crate::Job::defer), from any node, as if the worker
    /// had returned the payload of [`Action::resolve`] or rejected with that of [`Action::reject`].
    /// Any other action denies it.
    ///
    /// Only the first call for a [token](crate::Job::token) counts, and later ones give
    /// [`SendError::UnknownJob`]. It may come before the worker has returned.
    pub async fn settle(&self, token: &str, action: Action) -> Result<(), SendError> {
        self.settle_with(token, action, Vec::new()).await
    }

    /// [`settle`](Self::settle), with effects that commit together with the reply.
    pub async fn settle_with(
        &self,
        token: &str,
        action: Action,
        outgoing: Vec<Outgoing>,
    ) -> Result<(), SendError> {
        let result = match action.0 {
            Decision::Reply(settlement, payload) => {
                let payload = payload?;
                self.core.check_size(payload.len())?;
                match settlement {
                    Settlement::Resolve => Ok(payload),
                    Settlement::Reject => Err(Error::reject(payload)),
                }
            }
            _ => Err(Error::deny()),
        };
        self.end_deferred(token, result, JobEnding::Done, outgoing).await
    }

    /// Gives up a request that a worker [deferred](crate::Job::defer). It becomes a dead letter with
    /// this cause, and its client gets REJECT. Otherwise it is like [`settle`](Self::settle).
    pub async fn fail(&self, token: &str, cause: &str) -> Result<(), SendError> {
        let error = Error::permanent(cause.to_owned());
        let ending = JobEnding::Dead(jobs::cause_of(&error));
        self.end_deferred(token, Err(error), ending, Vec::new()).await?;
        self.core.counters.dead_letters.add(1);
        Ok(())
    }

    async fn end_deferred(
        &self,
        token: &str,
        result: Result<DirectJson, Error>,
        ending: JobEnding,
        outgoing: Vec<Outgoing>,
    ) -> Result<(), SendError> {
        let id = token.split_once('-').and_then(|(id, _)| id.parse().ok()).map(JobId);
        let id = id.ok_or(SendError::UnknownJob)?;
        let stored = self.core.patiently(|| self.core.store.job(id)).await?;
        let mut job = stored
            .and_then(|stored| jobs::stored_job(self.clone(), id, &stored.job, stored.revived).ok())
            .filter(|job| job.expects_reply() && job.token() == token)
            .ok_or(SendError::UnknownJob)?;

        // Jobs that start here must not share keys with those that the worker started.
        job.body.cause.key = IdempotencyKey::derive(&[&job.body.cause.key.0], u64::MAX);
        let mut effects = Effects::default();
        for outgoing in outgoing {
            outgoing.add_to(&mut effects, &job)?;
        }
        effects.mail.extend(jobs::reply(&self.core, &job, result));
        let _room = self.wait_for_room(&effects).await?;
        let completion = Completion { job: id, ending, forced: true, effects };
        let passed = self.core.queue.settle(completion).await.map_err(|_| SendError::Stopped)?;
        passed.then_some(()).ok_or(SendError::UnknownJob)
    }
}
