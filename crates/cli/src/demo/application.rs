//! The demo's endpoints and services.
//!
//! Nothing here counts in memory. The page counts effects, which commit with their message, so its
//! figures stay true when a handler runs again or the process is killed.

use std::future::ready;
use std::time::{Duration, SystemTime};

use matssocket_server::authentication::Login;
use matssocket_server::{
    Action, AuthError, Builder, Context, Endpoint, Error, Forward, Identity, Job, Message, Server,
    Service,
};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

const BACK_END: &str = "Demo.backEnd";
const TICKER: &str = "Demo.ticker";
const WALL: &str = "Demo.wall";

/// Long enough to see a forwarded request on its way, and to kill the server in the middle of it.
const BACK_END_TIME: Duration = Duration::from_millis(150);
const TICK_TIME: Duration = Duration::from_millis(200);
/// A page has to ask for more, so the ticks of one that has gone end by themselves.
const TICKS_PER_ORDER: u8 = 20;
const MAX_NAME_BYTES: usize = 32;
const MAX_NOTE_CHARS: usize = 200;

pub(super) fn builder(durable: bool) -> Builder {
    let about = About::this_process(durable);
    Server::builder(admit)
        .allow_topics(may_subscribe)
        .query("Demo.about", move |_: Message, (): ()| ready(Ok(about.clone())))
        .request("Demo.direct", direct)
        .forward("Demo.forwarded", BACK_END)
        .service(Service::new(BACK_END, forwarded))
        .endpoint(Endpoint::new("Demo.ticks", order_ticks))
        .service(Service::new(TICKER, tick))
        .terminator("Demo.post", post)
        // Every tab that is closed leaves a few ticks undelivered, which is no cause for a warning.
        .on_undelivered(async |_| Ok(()))
}

/// Any visitor gets in, under the name that they give.
async fn admit(name: String) -> Result<Identity, AuthError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        let rule = format!("the token must be 1 to {MAX_NAME_BYTES} letters, digits or dashes");
        return Err(AuthError::invalid(rule));
    }
    Ok(Identity::new(name))
}

fn may_subscribe(login: &Login, topic: &str) -> bool {
    topic == WALL || topic == tick_topic(login.user_id())
}

fn tick_topic(user_id: &str) -> String {
    format!("Demo.ticks.{user_id}")
}

#[derive(Clone, Serialize)]
struct About {
    /// Differs after a restart, which a process id need not.
    run: String,
    kill: String,
    durable: bool,
}

impl About {
    fn this_process(durable: bool) -> Self {
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let kill = if cfg!(windows) { "taskkill /f /pid" } else { "kill -9" };
        let kill = format!("{kill} {}", std::process::id());
        Self { run: started.as_micros().to_string(), kill, durable }
    }
}

async fn direct(context: Context, number: u32) -> Result<u32, Error> {
    context.send(context.session_id(), "Demo.direct.receipt", number)?;
    Ok(number)
}

async fn forwarded(job: Context<Job>, number: u32) -> Result<u32, Error> {
    sleep(BACK_END_TIME).await;
    job.send(job.session_id().ok_or_else(Error::deny)?, "Demo.forwarded.receipt", number)?;
    Ok(number)
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Tick {
    number: u64,
    /// How many more follow in this order.
    left: u8,
}

async fn order_ticks(_: Context, after: u32) -> Result<Action, Error> {
    Ok(Action::forward(TICKER, Tick { number: u64::from(after) + 1, left: TICKS_PER_ORDER - 1 }))
}

/// Each tick commits together with the job for the next, which is where the count is kept.
async fn tick(job: Context<Job>, tick: Tick) -> Result<(), Error> {
    let (session, user_id) = job.session_id().zip(job.user_id()).ok_or_else(Error::deny)?;
    sleep(TICK_TIME).await;
    job.send(session, "Demo.tick", tick)?;
    job.publish(&tick_topic(user_id), tick)?;
    if let Some(left) = tick.left.checked_sub(1) {
        job.emit(Forward::to(TICKER, Tick { number: tick.number + 1, left }))?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Note<'a> {
    author: &'a str,
    text: &'a str,
}

async fn post(context: Context, text: String) -> Result<(), Error> {
    if text.chars().count() > MAX_NOTE_CHARS {
        return Err(Error::deny());
    }
    Ok(context.publish(WALL, Note { author: context.user_id(), text: &text })?)
}
