//! Mistakes in a server's description are reported when it starts.

use std::collections::BTreeSet;
use std::sync::Arc;

use matssocket_server::setup::Environment;
use matssocket_server::{Builder, Context, Job, MemoryStore, Service, StartError, open};

use crate::harness::{Client, Fault, FaultyStore, app, limits, seconds};

async fn error(builder: Builder) -> String {
    builder.start(MemoryStore::new()).await.unwrap_err().to_string()
}

fn service(name: &str) -> Service {
    Service::new(name, async |_: Context<Job>, (): ()| Ok(()))
}

#[tokio::test]
async fn a_repeated_id_is_reported_with_both_lines() {
    let (builder, first) = (app().forward("Twice", "work"), line!());
    let (builder, second) = (builder.query("Twice", async |_, (): ()| Ok(())), line!());

    let error = error(builder).await;
    assert!(error.starts_with(&format!("{}:{second}:", file!())), "{error}");
    let problem = format!(r#"the endpoint "Twice" is already defined at {}:{first}:"#, file!());
    assert!(error.contains(&problem), "{error}");
}

#[tokio::test]
async fn a_name_origin_or_limit_that_cannot_work_is_named() {
    for (builder, expected) in [
        (app().forward(" ", "work"), "is blank"),
        (app().forward(&"x".repeat(256), "work"), "longer than 255 characters"),
        (app().forward("MatsSocket.mine", "work"), r#"begins with "mats", which is reserved"#),
        (app().forward("MS.mine", "work"), r#"begins with "ms.", which is reserved"#),
        (app().service(service("matssocket.mine")), "reserved"),
        (app().service(service("work")).service(service("work")), r#"service "work" is already"#),
        (app().allow_origin("app.example"), r#""app.example" is not an origin"#),
        (app().allow_origin("https://*.example"), "is not an origin"),
        (app().allow_origin("https://app.example/shop"), "is not an origin"),
        (app().limits(limits(|limits| limits.max_topics = 0)), "`max_topics` is zero"),
        (app().limits(limits(|limits| limits.idle_timeout = seconds(1))), "`idle_timeout`"),
    ] {
        let error = error(builder).await;
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_store_that_does_not_answer_fails_the_start() {
    let store = FaultyStore::new(Arc::new(MemoryStore::new()));
    store.set(Fault::Fail);

    assert!(matches!(app().start(store).await, Err(StartError::Store(_))));
}

#[tokio::test]
async fn a_store_can_be_chosen_by_url() {
    let server = app().start(open("memory:").await.unwrap()).await.unwrap();
    assert!(server.store::<MemoryStore>().is_some());
    assert!(server.store::<FaultyStore>().is_none());

    let error = open("redis://ann:password@localhost").await.err().unwrap().to_string();
    assert!(!error.contains("password"), "{error}");
}

#[tokio::test]
async fn a_session_id_takes_at_least_128_bits_from_the_environment() {
    /// Gives only zeros, but for one byte.
    struct OneByte(usize);

    impl Environment for OneByte {
        fn now(&self) -> u64 {
            0
        }

        fn fill_random(&self, bytes: &mut [u8]) {
            for (index, byte) in bytes.iter_mut().enumerate() {
                *byte = u8::from(index == self.0);
            }
        }
    }

    let mut sessions = BTreeSet::new();
    for index in (0..=16).chain(0..=16) {
        let server = app().environment(OneByte(index)).start(MemoryStore::new()).await.unwrap();
        sessions.insert(Client::dial(&server).greet("ann", None).await.cut());
    }
    assert_eq!(sessions.len(), 17);
}
