//! Session events and undelivered pushes, as signed calls. Each is a job, so none is lost while
//! the receiver is down.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use matssocket_backends::HttpWorker;
use matssocket_server::handlers::Subject;
use matssocket_server::services::{Lifecycle, StateHandler, Worker};
use matssocket_server::sessions::{Fate, Notice, PushKind, RemovalCause, SessionEnd, SessionEvent};
use matssocket_server::{
    Builder, Context, DirectJson, Error, Forward, Job, Server, Service, async_trait,
};
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::config::{Event, WEBHOOK_SERVICE, Webhooks};
use crate::json::raw;

pub(super) fn configure(builder: Builder, config: &Webhooks) -> Builder {
    let courier = Courier(HttpWorker::new(config.url.signed_with(config.secrets.get_ref())));
    let service = Service::worker(WEBHOOK_SERVICE, courier).concurrency(32).attempts(20);
    let mut builder =
        builder.service(service.backoff(Duration::from_secs(1), Duration::from_secs(3600)));
    let wants = |event| config.events.contains(&event);
    if wants(Event::Ended) {
        builder = builder.on_session_end(ended);
    }
    if wants(Event::Undelivered) {
        builder = builder.on_undelivered(undelivered);
    }
    let wanted = (wants(Event::Connected), wants(Event::Disconnected));
    if wanted != (false, false) {
        builder = builder.on_session(move |server, event| came_or_went(server, event, wanted));
    }
    builder
}

fn job(kind: &str, data: impl Serialize) -> Forward {
    #[derive(Serialize)]
    struct Body<'a, D> {
        r#type: &'a str,
        timestamp: String,
        data: D,
    }
    let timestamp = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    Forward::to(WEBHOOK_SERVICE, Body { r#type: kind, timestamp, data })
}

/// An event that is more than a job can carry goes without its bulk, rather than not at all.
fn emit_fitting<D: Serialize>(
    notice: &Context<impl Subject>,
    kind: &str,
    mut data: D,
    drop_bulk: impl FnOnce(&mut D),
) -> Result<(), Error> {
    if notice.emit(job(kind, &data)).is_err() {
        drop_bulk(&mut data);
        notice.emit(job(kind, &data))?;
    }
    Ok(())
}

async fn came_or_went(server: Server, event: SessionEvent, (connects, disconnects): (bool, bool)) {
    let job = match &event {
        SessionEvent::New(session) | SessionEvent::Reconnect(session) if connects => {
            let data = json!({
                "session": session.id,
                "user": session.user_id,
                "app_name": session.app_name,
                "app_version": session.app_version,
                "address": session.originating_addr.or(session.remote_addr.map(|addr| addr.ip())),
                "resumed": matches!(event, SessionEvent::Reconnect(_)),
            });
            job("session.connected", data)
        }
        SessionEvent::Deregister { session_id, user_id, close_code, reason, .. } if disconnects => {
            let close_code = close_code.map(|code| code.0);
            job(
                "session.disconnected",
                json!({ "session": session_id, "user": user_id, "close_code": close_code, "reason": reason }),
            )
        }
        _ => return,
    };
    if let Err(error) = server.emit(job).await {
        tracing::warn!(%error, "a session's event was not queued for its webhook");
    }
}

async fn ended(notice: Context<Notice<SessionEnd>>) -> Result<(), Error> {
    #[derive(Serialize)]
    struct Ended<'a> {
        session: &'a str,
        user: &'a str,
        cause: &'a str,
        close_code: Option<u16>,
        reason: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        values: Option<BTreeMap<&'a str, Box<RawValue>>>,
    }
    let data = Ended {
        session: notice.session_id.as_str(),
        user: &notice.user_id,
        cause: if notice.cause == RemovalCause::Timeout { "timeout" } else { "close" },
        close_code: notice.close_code.map(|code| code.0),
        reason: &notice.reason,
        values: Some(notice.values.iter().map(|(key, value)| (&**key, raw(value))).collect()),
    };
    emit_fitting(&notice, "session.ended", data, |data| data.values = None)
}

async fn undelivered(notice: Context<Notice>) -> Result<(), Error> {
    #[derive(Serialize)]
    struct Undelivered<'a> {
        session: &'a str,
        kind: &'a str,
        endpoint: Option<&'a str>,
        correlation: Option<&'a str>,
        trace_id: &'a str,
        fate: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        payload: Option<Box<RawValue>>,
    }
    let push = &notice.push;
    let (kind, endpoint, correlation) = match &push.kind {
        PushKind::Send { endpoint } => ("send", Some(&**endpoint), None),
        PushKind::Request { endpoint, reply_to } => {
            ("request", Some(&**endpoint), Some(&*reply_to.correlation))
        }
        PushKind::Reply(_) => ("reply", None, None),
    };
    let fate = match notice.fate {
        Fate::NeverSent => "never_sent",
        Fate::OutboxFull => "outbox_full",
        Fate::Refused(_) => "refused",
        Fate::Unanswered => "unanswered",
        Fate::Expired { sent: false } => "expired",
        Fate::Expired { sent: true } => "expired_after_sending",
        Fate::TooManyAttempts => "too_many_attempts",
        _ => "unconfirmed",
    };
    let data = Undelivered {
        session: notice.session.as_str(),
        kind,
        endpoint,
        correlation,
        trace_id: &push.trace_id,
        fate,
        payload: Some(raw(&push.payload)),
    };
    emit_fitting(&notice, "push.undelivered", data, |data| data.payload = None)
}

/// Posts a job's payload as the whole body.
struct Courier(HttpWorker);

#[async_trait]
impl Lifecycle for Courier {
    async fn start(&self, state: StateHandler) -> Result<(), Error> {
        self.0.start(state).await
    }

    async fn stop(&self) {
        self.0.stop().await;
    }
}

#[async_trait]
impl Worker for Courier {
    async fn run(&self, job: Context<Job>, event: DirectJson) -> Result<DirectJson, Error> {
        self.0.deliver(&job, event.as_bytes().to_vec()).await.map(|()| DirectJson::null())
    }
}
