//! How the commands that act as a client reach the server.

use std::time::Duration;

use matssocket_client::{Client, ClientBuilder, Event};
use matssocket_server::serving::DEFAULT_PATH;
use tokio::sync::watch;
use tokio::time::timeout;

use super::{local_url, token};
use crate::config::{ConfigArgs, Period};
use crate::exit::Exit;

#[derive(clap::Args)]
pub(super) struct Connection {
    /// The server's ws:// or wss:// URL [default: the configuration's listener]
    #[arg(long, env = "MATSSOCKET_URL")]
    url: Option<String>,
    /// The credential to present
    #[arg(
        long,
        env = "MATSSOCKET_TOKEN",
        hide_env_values = true,
        required_unless_present = "user"
    )]
    token: Option<String>,
    /// Connect as this user, with a token made from the configuration's secret
    #[arg(long)]
    user: Option<String>,
    /// How long to wait for the server
    #[arg(long, default_value = "30s", value_name = "PERIOD")]
    pub(super) timeout: Period,
    /// Print each result as one line of JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Connection {
    /// Connects, does `work`, and ends the session.
    pub(super) async fn with(
        &self,
        prepare: impl FnOnce(ClientBuilder) -> ClientBuilder,
        work: impl AsyncFnOnce(&Client) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let config = self.config.load(&[])?.config;
        let url = self.url.clone().unwrap_or_else(|| {
            local_url("ws", config.tls.is_some(), config.listen()) + DEFAULT_PATH
        });
        let token = match &self.user {
            Some(user) => token::mint(&config, user, Vec::new(), Duration::from_hours(24))?,
            None => self.token.clone().unwrap_or_default(),
        };
        let builder =
            Client::builder("matssocket", env!("CARGO_PKG_VERSION")).url(&url).token(token);
        let (noted, mut latest) = watch::channel(None);
        let builder = builder.on_event(move |event| _ = noted.send(Some(event)));
        let client = prepare(builder.request_timeout(self.timeout.0))
            .build()
            .map_err(|error| Exit::Usage(error.to_string()))?;
        let connected = timeout(self.timeout.0, client.connected()).await;
        let connected = connected.map_err(|_| match &*latest.borrow() {
            Some(Event::ConnectFailed { url, close }) => {
                Exit::NoAnswer(format!("cannot connect to {url}: {}", close.reason))
            }
            _ => Exit::NoAnswer("the server did not answer in time".into()),
        })?;
        connected.map_err(|close| {
            Exit::Refused(format!("the server refused the connection: {close}"))
        })?;
        let ended = async {
            loop {
                if let Some(Event::SessionEnded(close)) = &*latest.borrow_and_update() {
                    return Exit::Refused(format!("the server ended the session: {close}"));
                }
                if latest.changed().await.is_err() {
                    return Exit::NoAnswer("the client has stopped".into());
                }
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = work(&client) => outcome,
            ended = ended => Err(ended.into()),
        };
        _ = timeout(Duration::from_secs(2), client.close()).await;
        outcome
    }
}
