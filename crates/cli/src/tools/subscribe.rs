//! `matssocket subscribe`.

use matssocket_client::{Client, ClientBuilder, Delivery, DirectJson, SubStatus, TopicEvent};
use matssocket_server::serving::shutdown_signal;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::connection::Connection;
use super::print;
use crate::exit::Exit;
use crate::json::{one_line, raw};

#[derive(clap::Args)]
pub(crate) struct Subscribe {
    /// The topic
    #[arg(required_unless_present = "terminators")]
    topic: Option<String>,
    /// Also print the pushes that come to this terminator
    #[arg(long = "terminator", value_name = "ID")]
    terminators: Vec<String>,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Received {
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    terminator: Option<String>,
    payload: Box<RawValue>,
}

impl Subscribe {
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (pushed, mut pushes) = mpsc::channel(1);
        let listen = |builder: ClientBuilder, id: &String| {
            let (pushed, terminator) = (pushed.clone(), id.clone());
            builder.terminator(&**id, move |_: Delivery, payload: DirectJson| {
                let (pushed, received) = (
                    pushed.clone(),
                    Received {
                        topic: None,
                        terminator: Some(terminator.clone()),
                        payload: raw(&payload),
                    },
                );
                async move { _ = pushed.send(received).await }
            })
        };
        let work = async |client: &Client| {
            let mut interrupted = std::pin::pin!(shutdown_signal()?);
            let mut subscription = self.topic.as_deref().map(|topic| client.subscribe(topic));
            if subscription.is_none() {
                eprintln!("Listening.");
            }
            let mut count = 0;
            while self.count != Some(count) {
                let published = async { Some(subscription.as_mut()?.recv().await) };
                let received = tokio::select! {
                    () = &mut interrupted => break,
                    Some(received) = pushes.recv() => received,
                    Some(event) = published => match self.take(event)? {
                        Some(received) => received,
                        None => continue,
                    },
                };
                let text = if self.connection.json {
                    serde_json::to_string(&received)?
                } else {
                    received.payload.to_string()
                };
                print(one_line(text))?;
                count += 1;
            }
            Ok(())
        };
        self.connection.with(|builder| self.terminators.iter().fold(builder, listen), work).await
    }

    fn take(&self, event: Option<TopicEvent>) -> Result<Option<Received>, Exit> {
        match event.ok_or_else(|| Exit::Refused("the server ended the session".into()))? {
            TopicEvent::Publication(publication) => {
                return Ok(Some(Received {
                    topic: self.topic.clone(),
                    terminator: None,
                    payload: raw(&publication.payload),
                }));
            }
            TopicEvent::Status(SubStatus::Ok) => eprintln!("Listening."),
            TopicEvent::Status(SubStatus::Lost) => eprintln!("Some publications were missed."),
            TopicEvent::Status(SubStatus::NoAuth) => {
                return Err(Exit::Refused("this user may not subscribe to the topic".into()));
            }
        }
        Ok(None)
    }
}
