//! The routes, with a stand-in for the JavaScript client.

use std::fs;

use axum::body::{Body, to_bytes};
use axum::http::Request;
use matssocket_order_desk::router;
use tower_service::Service;

use crate::rig::Rig;

#[tokio::test]
async fn the_client_is_served_from_the_folder_that_is_named_and_nothing_else_is() {
    let folder = tempfile::tempdir().unwrap();
    let client = folder.path();
    let server = Rig::new(format!("sqlite://{}", client.join("desk.db").display())).start().await;
    let advice = router(&server, client).unwrap_err().to_string();
    assert!(advice.contains("npm install matssocket"), "{advice}");

    fs::create_dir(client.join("lib")).unwrap();
    fs::write(client.join("lib/index.js"), "// the client").unwrap();
    let mut router = router(&server, client).unwrap();
    for (path, status, text) in [
        ("/", 200, "./client/index.js"),
        ("/desk.js", 200, "new MatsSocket"),
        ("/client/index.js", 200, "// the client"),
        ("/client/../desk.db", 404, ""),
        ("/matssocket", 400, "MatsSocket server"),
    ] {
        let response = router.call(Request::get(path).body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(response.status(), status, "{path}");
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        assert!(String::from_utf8_lossy(&body).contains(text), "{path}");
    }
}
