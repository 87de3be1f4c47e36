//! `matssocket send` and `matssocket request`.

use std::io;

use anyhow::Context;
use matssocket_client::{Client, DirectJson, MessageOptions, RequestError, SendError};
use serde_json::json;

use super::connection::Connection;
use super::print;
use crate::exit::Exit;
use crate::json::one_line;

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
        let text = match &*self.payload {
            "-" => io::read_to_string(io::stdin()).context("cannot read standard input")?,
            text => text.to_owned(),
        };
        let hint = "a string needs its quotes, as in '\"text\"'";
        Ok(DirectJson::parse(text.trim())
            .map_err(|error| Exit::Usage(format!("the payload is not JSON ({hint}): {error}")))?)
    }

    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn send(self) -> anyhow::Result<()> {
        let (payload, connection) = (self.payload()?, &self.connection);
        let work = async |client: &Client| {
            let options = MessageOptions::new().timeout(connection.timeout.0);
            client.send_with(&*self.endpoint, payload, options).await.map_err(failure)?;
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
