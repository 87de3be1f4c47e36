//! `matssocket send` and `matssocket request`.

use std::io::{Read, stdin};

use anyhow::Context;
use matssocket_client::{Client, DirectJson, RequestError, SendError};
use serde_json::json;
use tokio::time::timeout;

use super::connection::Connection;
use super::{one_line, print};
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Message {
    /// The endpoint's id
    endpoint: String,
    /// The payload, as JSON, or - to read it from standard input
    #[arg(default_value = "null")]
    payload: String,
    #[command(flatten)]
    connection: Connection,
}

impl Message {
    fn payload(&self) -> anyhow::Result<DirectJson> {
        let mut text = self.payload.clone();
        if text == "-" {
            text.clear();
            stdin().read_to_string(&mut text).context("cannot read standard input")?;
        }
        let hint = "a string needs its quotes, as in '\"text\"'";
        Ok(DirectJson::parse(text.trim())
            .map_err(|error| Exit::Usage(format!("the payload is not JSON ({hint}): {error}")))?)
    }

    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn send(self) -> anyhow::Result<()> {
        let (payload, connection) = (self.payload()?, &self.connection);
        let work = async |client: &Client| {
            let sent = timeout(connection.timeout.0, client.send(&*self.endpoint, payload)).await;
            sent.unwrap_or(Err(SendError::TimedOut)).map_err(failure)?;
            if connection.json {
                print(json!({ "acknowledged": true }))
            } else {
                print("Acknowledged.")
            }
        };
        connection.with(|builder| builder, work).await
    }

    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn request(self) -> anyhow::Result<()> {
        let (payload, connection) = (self.payload()?, &self.connection);
        let show = |rejected: bool, payload: &DirectJson| match connection.json {
            true => {
                print(format_args!(r#"{{"rejected":{rejected},"payload":{}}}"#, one_line(payload)))
            }
            false => print(payload),
        };
        let work = async |client: &Client| match client.request(&*self.endpoint, payload).await {
            Ok(reply) => show(false, &reply),
            Err(RequestError::Rejected(reply)) => {
                show(true, &reply.payload)?;
                Err(Exit::Refused("the request was rejected".into()).into())
            }
            Err(RequestError::Failed(error)) => Err(failure(error).into()),
            Err(error) => Err(error.into()),
        };
        connection.with(|builder| builder, work).await
    }
}

fn failure(error: SendError) -> Exit {
    match error {
        SendError::TimedOut => Exit::NoAnswer(error.to_string()),
        _ => Exit::Refused(error.to_string()),
    }
}
