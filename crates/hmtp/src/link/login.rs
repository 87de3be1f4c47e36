//! From an open socket to a session and an address.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use matssocket_engine::Limits;
use matssocket_engine::door::{Ending, Entrance, Guest};
use matssocket_protocol::{Close, CloseCode};
use tokio::time::sleep;

use super::wire::Wire;
use crate::broker::{self, Port, Role};
use crate::{ActorError, AuthQuery, AuthResult, Broker, ErrorGroup, Head, Kind, hessian};

/// How many packets may be refused before a login, and how many of those may be logins.
const MAX_PACKETS: usize = 32;
const MAX_LOGINS: usize = 3;

/// An address is asked for so often, this far apart. A client that has just left may still have it.
const ADDRESS_ATTEMPTS: usize = 5;
const ADDRESS_PAUSE: Duration = Duration::from_millis(100);

/// A login's failure, and the close that follows it if the link is of no more use.
struct Refusal(Box<ActorError>, Option<Close>);

impl From<ActorError> for Refusal {
    fn from(error: ActorError) -> Self {
        Self(error.into(), None)
    }
}

impl From<Close> for Refusal {
    fn from(close: Close) -> Self {
        if close.code == CloseCode::VIOLATED_POLICY {
            return ActorError::not_authorized(&close.reason).into();
        }
        Self(ActorError::wait(ErrorGroup::ServiceUnavailable, &close.reason).into(), Some(close))
    }
}

pub(super) async fn log_in(
    broker: &Broker,
    wire: &mut Wire,
    mut entrance: Entrance,
) -> Result<(Box<Guest>, Port), Ending> {
    wire.decoder.limits = before_login(broker.limits().hessian);
    let mut logins = 0;
    for _ in 0..MAX_PACKETS {
        let reading = poll_fn(|cx| {
            let message = wire.poll_message(cx);
            _ = wire.socket.poll_flush(cx)?;
            if wire.is_backed_up() { Poll::Ready(Err(too_many_attempts())) } else { message }
        });
        let message = entrance.wait_for(reading).await??;
        let (head, (kind, payload)) = {
            let mut reader = wire.decoder.reader(&message);
            let head = Head::read(&mut reader)?;
            let rest = head.read_rest(&mut reader)?;
            (head, rest)
        };
        let Refusal(error, close) = match (&head.to, &kind, AuthQuery::from_value(&payload)) {
            (None, &Kind::QuerySet(id), Some(query)) => {
                logins += 1;
                match enter(broker, &mut entrance, query).await {
                    Ok((guest, port)) => {
                        let jid = port.inbox().jid.clone();
                        wire.jid = Some(jid.clone());
                        wire.send(None, &Kind::QueryResult(id), &AuthResult(jid).into());
                        wire.decoder.limits = broker.limits().hessian;
                        *wire.socket.settings_mut() = guest.settings();
                        return Ok((guest, port));
                    }
                    Err(refusal) => refusal,
                }
            }
            (None, ..) => ActorError::unhandled().into(),
            _ => ActorError::not_authorized("log in first").into(),
        };
        wire.send_error(&head, &kind, payload, *error);
        if let Some(close) = close {
            return Err(close.into());
        }
        if logins == MAX_LOGINS {
            break;
        }
    }
    Err(too_many_attempts())
}

/// The limits, cut down to what a login needs.
fn before_login(limits: hessian::Limits) -> hessian::Limits {
    hessian::Limits {
        max_values: limits.max_values.min(256),
        max_bytes: limits.max_bytes.min(1 << 20),
        max_expansion: limits.max_expansion.min(4 << 10),
        max_table_bytes: limits.max_table_bytes.min(16 << 10),
        ..limits
    }
}

fn too_many_attempts() -> Ending {
    Close::new(CloseCode::VIOLATED_POLICY, "too much was refused before a login").into()
}

async fn enter(
    broker: &Broker,
    entrance: &mut Entrance,
    query: AuthQuery,
) -> Result<(Box<Guest>, Port), Refusal> {
    let credential = (query.credential)
        .ok_or_else(|| ActorError::not_authorized("the credential must be a string"))?;
    let is_chosen = query.resource.is_some();
    let resource = query.resource.unwrap_or_else(|| format!("{:016x}", rand::random::<u64>()));
    if resource.len() > Limits::MAX_NAME_CHARS || resource.contains(char::is_control) {
        let limit = Limits::MAX_NAME_CHARS;
        let text = format!("a resource has at most {limit} bytes, and no control characters");
        return Err(ActorError::malformed_address(text).into());
    }

    let guest = Box::new(entrance.enter(broker::hello(&resource), &credential).await?);
    let jid = (broker.address_of(guest.identity().user_id()))
        .and_then(|bare| bare.with_resource(&resource))
        .map_err(ActorError::malformed_address)?;
    for attempt in 0..ADDRESS_ATTEMPTS {
        if attempt > 0 {
            sleep(ADDRESS_PAUSE).await;
        }
        let unknown = |_| Close::new(CloseCode::TRY_AGAIN_LATER, "the store cannot be reached");
        let is_taken = broker::is_taken_elsewhere(broker, &guest, &resource);
        if !(is_chosen && is_taken.await.map_err(unknown)?)
            && let Ok(port) = Port::open(broker, jid.clone(), Role::Client)
        {
            return Ok((guest, port));
        }
    }
    Err(ActorError::cancel(ErrorGroup::Conflict, crate::AddressInUse(jid)).into())
}
