//! Requests that are forwarded to a back end, which answers with their payload.

use std::future::pending;

use anyhow::{Context, Error, Result, anyhow};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use futures_util::TryStreamExt;
use matssocket_backends::async_nats::jetstream::consumer::pull;
use matssocket_backends::async_nats::{self, jetstream};
use matssocket_backends::{HttpWorker, NatsWorker, Secret, Webhook};
use matssocket_server::serving::{ServeOptions, bind, serve};
use matssocket_server::{Bytes, Service};
use matssocket_testkit::Nats;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::requests::ask;
use crate::meter::Cost;
use crate::rig::Rig;

const FORWARD: &str = "Orders.forward";
const SERVICE: &str = "orders";

/// Calls are signed. The back end does not spend time on verifying that.
pub(super) async fn http(rig: &Rig<'_>) -> Result<Cost> {
    let listener = bind("127.0.0.1:0").await?;
    let webhook = Webhook::new(&format!("http://{}/", listener.local_addr()?))?;
    let worker = HttpWorker::new(webhook.secret(Secret::encode([7; 32]).parse()?));
    let handler = async |call: Bytes| answer(&call, false).map_err(|_| StatusCode::BAD_REQUEST);
    let router = Router::new().route("/", post(handler));
    tokio::spawn(serve(listener, router, ServeOptions::default(), pending::<()>()));

    let service = Service::worker(SERVICE, worker);
    let node = rig.node(|builder| builder.forward(FORWARD, SERVICE).service(service)).await?;
    ask(rig, &rig.sessions(&[node]).await?, FORWARD).await
}

pub(super) async fn nats(rig: &Rig<'_>) -> Result<Cost> {
    let nats = Nats::start();
    // A connection runs where it is made, and the node's belongs on the node's threads.
    let connection = rig.next_runtime().spawn(async_nats::connect(nats.url())).await??;
    let service = Service::worker(SERVICE, NatsWorker::new(connection, SERVICE)?);
    let node = rig.node(|builder| builder.forward(FORWARD, SERVICE).service(service)).await?;
    let sessions = rig.sessions(&[node]).await?;

    let jetstream = jetstream::new(async_nats::connect(nats.url()).await?);
    let jobs = jetstream.get_stream(format!("matssocket_{SERVICE}_jobs")).await?;
    let config = pull::Config { durable_name: Some("back-end".into()), ..Default::default() };
    let jobs = jobs.create_consumer(config).await?.messages().await?;
    let back_end = jobs.err_into::<Error>().try_for_each_concurrent(None, async |job| {
        let (subject, answer) =
            (format!("matssocket.{SERVICE}.replies"), answer(&job.payload, true)?);
        jetstream.publish(subject, answer.into()).await?.await?;
        job.ack().await.map_err(|error| anyhow!(error))
    });
    tokio::select! {
        cost = ask(rig, &sessions, FORWARD) => cost,
        ended = back_end => ended.and(Err(anyhow!("no more jobs came"))).context("the back end"),
    }
}

/// An answer that comes later than its call must quote the call's token.
fn answer(call: &[u8], is_later: bool) -> Result<Vec<u8>> {
    #[derive(Serialize, Deserialize)]
    struct Shared<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        token: Option<&'a str>,
        #[serde(borrow)]
        payload: &'a RawValue,
    }

    let Shared { token, payload } = serde_json::from_slice(call)?;
    Ok(serde_json::to_vec(&Shared { token: token.filter(|_| is_later), payload })?)
}
