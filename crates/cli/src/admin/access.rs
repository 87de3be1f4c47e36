//! Who may use the API: whoever has an API key, or has logged in to the console.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::Problem;
use super::extract::Body;
use crate::config::{self, Password};
use crate::secrets::random_secret;

const LOGIN_LIFETIME: Duration = Duration::from_hours(12);
const MAX_LOGINS: usize = 256;

/// A wrong password holds up all logins for this long, which makes guessing slow.
const PENALTY: Duration = Duration::from_millis(500);

/// Holds a login's token. A cookie would also go to every other port of the host.
const CONSOLE_HEADER: &str = "x-matssocket-console";

pub(super) struct Access {
    api_keys: Vec<Password<24>>,
    password: Option<Password<12>>,
    logins: Mutex<VecDeque<(Password<0>, Instant)>>,
    closed_until: tokio::sync::Mutex<Instant>,
}

impl Access {
    pub(super) fn new(config: &config::Admin) -> Self {
        Self {
            api_keys: config.api_keys.iter().map(|key| (**key).clone()).collect(),
            password: config.console_password.as_deref().cloned(),
            logins: Mutex::default(),
            closed_until: Instant::now().into(),
        }
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        let authorization =
            headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        if let Some((scheme, offered)) = authorization.and_then(|value| value.split_once(' '))
            && scheme.eq_ignore_ascii_case("bearer")
        {
            return self.api_keys.iter().any(|key| key.is(offered.trim()));
        }
        login_token(headers).is_some_and(|offered| {
            self.logins
                .lock()
                .iter()
                .any(|(token, since)| since.elapsed() < LOGIN_LIFETIME && token.is(offered))
        })
    }
}

fn login_token(headers: &HeaderMap) -> Option<&str> {
    headers.get(CONSOLE_HEADER)?.to_str().ok()
}

pub(super) async fn require(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    if !access.admits(request.headers()) {
        return unauthorized("send `Authorization: Bearer` with one of the API keys")
            .into_response();
    }
    ([(header::CACHE_CONTROL, "no-store")], next.run(request).await).into_response()
}

fn unauthorized(detail: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
}

pub(super) fn routes(access: Arc<Access>) -> Router {
    let routes = Router::new().route("/login", post(log_in)).route("/logout", post(log_out));
    routes.layer(DefaultBodyLimit::max(4096)).with_state(access)
}

#[derive(Deserialize)]
struct Credentials {
    password: String,
}

async fn log_in(
    State(access): State<Arc<Access>>,
    Body(offered): Body<Credentials>,
) -> Result<impl IntoResponse, Problem> {
    let password = access
        .password
        .as_ref()
        .ok_or_else(|| unauthorized("the console has no password configured"))?;
    {
        let mut closed_until = access.closed_until.lock().await;
        tokio::time::sleep_until((*closed_until).into()).await;
        if !password.is(&offered.password) {
            *closed_until = Instant::now() + PENALTY;
            return Err(unauthorized("the password is wrong"));
        }
    }
    let token = random_secret();
    let mut logins = access.logins.lock();
    logins.truncate(MAX_LOGINS - 1);
    logins.push_front((Password(token.clone()), Instant::now()));
    Ok(Json(json!({ "token": token })))
}

async fn log_out(State(access): State<Arc<Access>>, headers: HeaderMap) -> StatusCode {
    if let Some(offered) = login_token(&headers) {
        access.logins.lock().retain(|(token, _)| !token.is(offered));
    }
    StatusCode::NO_CONTENT
}
