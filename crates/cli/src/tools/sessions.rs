//! `matssocket sessions`.

use std::time::{Duration, SystemTime};

use axum::http::{HeaderValue, header};
use matssocket_webhook::{HeaderMap, Method, Webhook};
use serde::Serialize;
use serde_json::Value;

use super::{local_url, print};
use crate::config::ConfigArgs;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Sessions {
    #[command(flatten)]
    search: Search,
    /// Print only how many there are
    #[arg(long)]
    count: bool,
    /// Print each as one line of JSON
    #[arg(long)]
    json: bool,
    /// The URL of the server's API [default: the configuration's admin listener]
    #[arg(long, value_name = "URL", env = "MATSSOCKET_API")]
    api: Option<String>,
    /// An API key [default: the configuration's first]
    #[arg(long, value_name = "KEY", env = "MATSSOCKET_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

#[derive(clap::Args, Serialize)]
struct Search {
    /// Only this user's
    #[arg(long)]
    user: Option<String>,
    /// Only this application's
    #[arg(long)]
    app: Option<String>,
    /// Only those of this version of the application, or a later one
    #[arg(long, value_name = "VERSION")]
    min_version: Option<String>,
    /// Only those that are connected or, with =false, only those that are not
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    connected: Option<bool>,
    #[arg(skip)]
    after: Option<String>,
    #[arg(skip = 1000_usize)]
    limit: usize,
}

impl Sessions {
    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn run(mut self) -> anyhow::Result<()> {
        let config = self.config.load(&[])?.config;
        let api = self.api.take().unwrap_or_else(|| {
            local_url("http", config.admin.tls.is_some(), config.admin_listen())
        });
        let key = self.api_key.take().or_else(|| Some(config.admin.api_keys.first()?.0.clone()));
        let key = key
            .ok_or_else(|| Exit::Usage("give --api-key, or a configuration that has one".into()))?;
        let api = api.trim_end_matches('/');
        let ask = async |path: &str, search: &Search| {
            get(&format!("{api}{path}?{}", serde_urlencoded::to_string(search)?), &key).await
        };

        if self.count {
            let answer = ask("/api/sessions/count", &self.search).await?;
            return print(if self.json { &answer } else { &answer["count"] });
        }

        loop {
            let page = ask("/api/sessions", &self.search).await?;
            if !self.json && self.search.after.is_none() {
                print(format_args!(
                    "{:23}  {:24}  {:24}  {:20}  NODE",
                    "SESSION", "USER", "APP", "LAST ALIVE"
                ))?;
            }
            let sessions = page.as_array().map_or(&[][..], Vec::as_slice);
            sessions.iter().try_for_each(|session| {
                if self.json { print(session) } else { print(row(session)) }
            })?;
            self.search.after =
                sessions.last().and_then(|last| last["id"].as_str()).map(Into::into);
            if sessions.len() < self.search.limit {
                return Ok(());
            }
        }
    }
}

async fn get(url: &str, key: &str) -> anyhow::Result<Value> {
    let webhook = Webhook::new(url).map_err(|error| Exit::Usage(format!("--api: {error}")))?;
    let headers = HeaderMap::from_iter([(
        header::AUTHORIZATION,
        HeaderValue::try_from(format!("Bearer {key}"))?,
    )]);
    let reply = webhook.call(Method::GET, headers, Default::default()).await;
    let reply = reply.map_err(|error| Exit::NoAnswer(format!("the server's API: {error}")))?;
    if !reply.status.is_success() {
        return Err(Exit::Refused(format!("the server answered {}", reply.summary())).into());
    }
    Ok(serde_json::from_slice(&reply.body)?)
}

fn row(session: &Value) -> String {
    // Clients choose these, so nothing in them may reach the terminal as a control character.
    let text = |key: &str| session[key].as_str().unwrap_or("-").escape_debug().to_string();
    let app = format!("{} {}", text("app_name"), text("app_version"));
    let alive = Duration::from_millis(session["last_alive_at"].as_u64().unwrap_or_default());
    let alive = humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + alive).to_string();
    format!("{:23}  {:24}  {app:24}  {alive:20}  {}", text("id"), text("user"), text("node"))
}
