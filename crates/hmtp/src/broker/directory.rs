//! The clients of all nodes. Each link has a session, so the store is their directory.

use matssocket_engine::door::Guest;
use matssocket_engine::sessions::{SessionFilter, StoredSession};
use matssocket_engine::{SendError, Server};
use matssocket_protocol::Hello;

use super::Broker;

/// The name of the application, in a link's session. Its version is the link's resource.
const APP_NAME: &str = "hmtp";

pub(crate) fn hello(resource: &str) -> Hello {
    let (client_lib, app_name) = (APP_NAME.into(), APP_NAME.into());
    Hello { client_lib, app_name, app_version: resource.into(), ..Hello::default() }
}

/// A user's links, by resource. Of two that have one resource the older is first, since the other
/// is about to be refused.
pub(super) async fn links_of(server: &Server, user: &str) -> Result<Vec<StoredSession>, SendError> {
    let filter = SessionFilter {
        connected: Some(true),
        user_id: Some(user.into()),
        app_name: Some(APP_NAME.into()),
        ..SessionFilter::default()
    };
    let mut links = server.sessions(&filter, None, server.limits().max_connected_per_user).await?;
    links.sort_by(|a, b| (&a.app_version, a.created_at).cmp(&(&b.app_version, b.created_at)));
    Ok(links)
}

/// Whether another link has this one's resource. Each has committed its session before it looks, so
/// two at once cannot both miss the other.
pub(crate) fn is_taken_elsewhere(
    broker: &Broker,
    guest: &Guest,
    resource: &str,
) -> impl Future<Output = Result<bool, SendError>> + Send + use<> {
    let (user, own) = (guest.identity().user_id().to_owned(), guest.session_id().clone());
    let (cluster, resource) = (broker.cluster(), resource.to_owned());
    async move {
        let Some(cluster) = cluster else { return Ok(false) };
        let links = links_of(&cluster.server, &user).await?;
        Ok(links.iter().any(|link| link.app_version == *resource && link.id != own))
    }
}
