//! The HTTP side: the page, the client library that it loads, and the socket.

use std::path::Path;

use anyhow::ensure;
use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;
use matssocket_server::Server;
use tower_http::services::ServeDir;

/// `client` is the folder of the npm package `matssocket`. Only its `lib` is served.
pub fn router(server: &Server, client: &Path) -> anyhow::Result<Router> {
    let library = client.join("lib");
    ensure!(
        library.join("index.js").is_file(),
        "{} is not the JavaScript client: run `npm install matssocket`, and name its folder with --client",
        client.display()
    );
    let script = ([(CONTENT_TYPE, "text/javascript")], include_str!("../web/desk.js"));
    Ok(Router::new()
        .route("/", get(Html(include_str!("../web/index.html"))))
        .route("/desk.js", get(script))
        .nest_service("/client", ServeDir::new(library))
        .nest_service("/matssocket", server.service()))
}
