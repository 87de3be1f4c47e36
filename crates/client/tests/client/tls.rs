use matssocket_client::{BuildError, Client, Event};
use matssocket_server::serving::{ServeOptions, Tls};

use crate::rig::{Rig, soon, with_events};

fn certificate() -> (String, String) {
    let generated = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    (generated.cert.pem(), generated.signing_key.serialize_pem())
}

#[tokio::test]
async fn a_server_is_trusted_only_with_its_root() {
    let (root, key) = certificate();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [&*root, &*key].concat()).unwrap();
    let options = ServeOptions::default().tls(Tls::from_pem_files(&file, &file).unwrap());
    let rig = Rig::start().await;
    let addr = rig.server.listen_with("127.0.0.1:0", options).await.unwrap().addr();
    let builder =
        || Client::builder("Tests", "1").url(format!("wss://{addr}/matssocket")).token("t");

    let client = builder().extra_roots(root).pre_connect().build().unwrap();
    let large = "x".repeat(1 << 20);
    assert!(soon(client.request::<String>("echo", &large)).await.unwrap() == large);
    assert_eq!(soon(client.close()).await, Ok(()));

    let (wary, mut events) = with_events(builder().extra_roots(certificate().0));
    let _wary = wary.build().unwrap();
    let event = events.next().await;
    assert!(
        matches!(&event, Event::ConnectFailed { close, .. } if close.reason.contains("certificate")),
        "{event:?}"
    );
    assert!(matches!(builder().extra_roots("nonsense").build(), Err(BuildError::Tls(_))));
}
