//! Odd text, large values and large batches.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use matssocket_protocol::ByteString;
use matssocket_session::{Letter, Push};

use super::Driver;
use super::samples::*;
use crate::{
    Applied, Census, ClaimResult, Client, Effects, EvictionCause, NewJob, Node, NodeKey, Purpose,
    SessionFilter, Store, Submission, Submitted, Upkeep, ValueOp, Written,
};

/// Texts that a database might refuse, mangle or take for one another.
pub(super) fn odd_texts() -> Vec<String> {
    let short = [
        "",
        "\0",
        "a",
        "A",
        "a ",
        "a\0",
        "a\0b",
        "a\0c",
        "\\0",
        "\\x00",
        "1",
        "01",
        "1.0",
        "NULL",
        "%",
        "_",
        "'; --",
        "\"{,}\\",
        "\u{e9}",
        "e\u{301}",
        "\u{feff}a",
        "\u{fffd}",
        "\u{ffff}",
        "\u{10ffff}",
        "\u{1f980}\r\n",
    ];
    // Too long for an index entry of many databases, even when compressed.
    let long: String = (0..3000u64).map(|n| format!("{:x}", n.pow(5) % 65_521)).collect();
    short.into_iter().map(String::from).chain([format!("{long}a"), format!("{long}b")]).collect()
}

/// Any text is kept, and kept apart from all others, wherever a text goes.
pub async fn any_text_comes_back(store: Arc<dyn Store>) {
    let texts = odd_texts();
    let mut policy = lenient_policy();
    policy.max_connected_per_user = 1;
    let mut node = Driver::for_node(&store, Node { key: NodeKey(0), name: "a\0'".into(), policy });
    let mut other = Driver::new(&store);

    for text in &texts {
        let [user_id, client_lib, app_name, app_version] = [(); 4].map(|()| text.as_str().into());
        let client = Client { user_id, client_lib, app_name, app_version };
        node.grant(text, Purpose::Create(client)).await;
        let mut effects = mail(text, &[text]);
        effects.append(publish(text, &[text]));
        effects.jobs.push(NewJob { service: text.as_str().into(), ..job(text, Some(0)) });
        let write = write(text, 1).replacing(text.clone()).parking(1, text.clone());
        node.write(write.causing(effects)).await;
    }
    for text in &texts {
        assert_eq!(other.parked(text, 1).await.expect("a reply"), *text);
        let mut start = other.head(text).await.expect("a log");
        start.offset -= 1;
        assert_eq!(other.read_all(text, start).await, Some(vec![publication(text)]));

        let leased = other.search(text, 5).await;
        assert_eq!(job_labels(&leased), [text.as_str()]);
        assert!(other.complete(failed(leased[0].id, text)).await);

        let grant = other.grant(text, Purpose::Close(text.as_str().into())).await;
        assert_eq!(grant.journal, [text.as_str()]);
        assert_eq!(grant.parcels[0].letters, [Letter::Push(push(text))]);
        let eviction = node.poll().await.evictions.remove(0);
        assert_eq!(eviction.session.as_str(), text);
        assert_eq!(eviction.cause, EvictionCause::Closed(text.as_str().into()));
        other.grant(text, resume(text)).await;
    }
    other.leave().await;
    let mut orphaned = node.upkeep().await.orphaned;
    orphaned.retain(|session| texts.iter().any(|text| text == session.as_str()));
    assert_eq!(orphaned.len(), texts.len());
}

/// Any text is also kept apart, ordered and matched in values, presence, keys, roles and notes.
pub async fn any_text_is_found_again(store: Arc<dyn Store>) {
    let mut texts = odd_texts();
    let mut node = Driver::new(&store);
    for text in &texts {
        let (user_id, key) = (ByteString::from(text.as_str()), tail(text, 256));
        let (app_name, app_version) = (user_id.clone(), user_id.clone());
        node.grant(text, Purpose::Create(Client { app_name, app_version, ..client(text) })).await;
        node.write(write(text, 1).joining(text).joining("all").causing(publish(text, &["p"])))
            .await;
        node.bid(&[text]).await;
        let mut effects = set(text, key, text);
        effects.append(letter(user(text), Letter::Push(push(text))));
        let submission = Submission { role: Some(user_id), ..keyed(tail(text, 512), effects) };
        let applied = Applied {
            mail: vec![STORED],
            values: vec![Written::Sessions(1)],
            fingerprint: FINGERPRINT,
        };
        assert_eq!(node.ask(submission).await, Submitted::Applied(applied), "for {text:?}");
        node.post(text, text, None).await;
    }

    texts.sort();
    for text in &texts {
        assert_eq!(node.values(text).await, Some(pairs(&[(tail(text, 256), text)])));
        let updated = store.update_everywhere(tail(text, 256), Bytes::new()).await;
        assert_eq!(updated.expect("update_everywhere failed"), 1);
        assert_eq!(node.present(text).await, [text.as_str()]);
        let name = Some(text.clone());
        let of_user = SessionFilter { user_id: name.clone(), ..SessionFilter::default() };
        let of_app = SessionFilter { app_name: name, ..SessionFilter::default() };
        for filter in [of_user, of_app] {
            assert_eq!(node.matching(&filter).await, [text.as_str()]);
        }
        let stored = node.session(text).await.expect("a session");
        assert!(stored.user_id == *text && stored.app_version == *text);
    }

    // Where texts differ only after thousands of bytes, a store may order them by a digest.
    let is_short = |text: &String| text.len() < 1000;
    let short = |all: Vec<String>| all.into_iter().filter(is_short).collect::<Vec<_>>();
    assert_eq!(short(node.matching(&SessionFilter::default()).await), short(texts.clone()));
    assert_eq!(short(node.present("all").await), short(texts.clone()));
    for prefix in short(texts.clone()) {
        let expected =
            Vec::from_iter(texts.iter().filter(|text| text.starts_with(&prefix)).cloned());
        let topics = node.topics(&prefix).await.into_iter().map(|topic| topic.name.into());
        assert_eq!(short(topics.collect()), short(expected.clone()), "topics of {prefix:?}");
        let notes = node.notes(&prefix, 0).await;
        assert_eq!(sorted(notes.iter().map(|note| &note.key)), expected, "notes of {prefix:?}");
    }
}

/// The last `bytes` of a text, which is ASCII if it is that long.
fn tail(text: &str, bytes: usize) -> &str {
    &text[text.len().saturating_sub(bytes)..]
}

/// Values of several megabytes, with every byte in them, come back whole.
pub async fn large_values_come_back(store: Arc<dyn Store>) {
    const SIZE: usize = 3 << 20;
    let bytes: Bytes = (0..SIZE).map(|n| (n ^ n >> 9) as u8).collect();
    let payload = json(&"x".repeat(SIZE));
    let large_push = Push { payload: payload.clone(), ..push("large") };
    let mut effects = mail_pushes("s", [large_push.clone()]);
    effects.append(publish("t", &["before", "large", "after"]));
    effects.publications[1].1.payload = payload;
    effects.jobs.push(NewJob { body: bytes.clone(), ..job("", None) });
    let key = "\u{1f980}".repeat(256);
    effects.append(change(session("s"), &key, ValueOp::Set(bytes.clone())));

    let mut node = Driver::new(&store);
    node.create(&["s"]).await;
    node.write(write("s", 1).replacing(bytes.clone()).parking(1, bytes.clone())).await;
    let receipt = node.write(write("s", 1).appending(bytes.clone()).causing(effects)).await;

    // Not `assert_eq`, which would print them.
    let grant = node.resume("s").await;
    assert!(grant.journal == [bytes.clone(), bytes.clone()]);
    assert!(grant.parcels[0].letters == [Letter::Push(large_push)]);
    assert!(node.search(SERVICE, 1).await[0].job.body == bytes);
    assert!(node.values("s").await == Some(vec![(key.into(), bytes.clone())]));
    assert!(node.parked("s", 1).await == Some(bytes));
    let published = &receipt.published[0];
    assert!(node.read_all("t", published.after).await.as_ref() == Some(&published.entries));
}

/// Every part of a batch may need more values than one SQL statement takes parameters.
pub async fn large_batch_is_applied_whole(store: Arc<dyn Store>) {
    const COUNT: usize = 17_000;
    let names: Vec<String> = (0..COUNT).map(|n| format!("n{n}")).collect();
    let claims = |purpose: fn(&str) -> Purpose| names.iter().map(move |n| claim(n, purpose(n)));
    let mut node = Driver::new(&store);
    node.commit(|batch| batch.claims.extend(claims(create))).await;

    let writes = names.iter().zip(0..).map(|(name, lane)| {
        let mut effects = mail(name, &[name]);
        effects.append(publish(name, &[name]));
        effects.append(jobs(Some(lane), &[name]));
        write(name, 1).replacing(name.clone()).parking(1, "reply").joining("t").causing(effects)
    });
    let submissions =
        names.iter().map(|n| keyed(n, change(user(n), "k", ValueOp::Set("v".into()))));
    let receipt = node
        .commit(|batch| {
            batch.writes.extend(writes);
            batch.submissions.extend(submissions);
        })
        .await;
    let updated = store.update_everywhere("k", "w".into()).await.expect("update_everywhere failed");
    let present = store.count_presence("t").await.expect("count_presence failed");
    assert_eq!((updated, present), (COUNT as u64, COUNT as u64));
    assert_eq!((receipt.parcels.len(), receipt.published.len()), (COUNT, COUNT));
    let topics: Vec<_> = names.iter().map(|name| name.as_str().into()).collect();
    let heads = store.topic_heads(&topics).await.expect("topic_heads failed");
    assert!(heads.iter().all(|head| head.is_some_and(|head| head.offset == 1)));

    let leased = node.search(SERVICE, COUNT).await;
    assert!(job_labels(&leased) == names);
    let grants = node.commit(|batch| batch.claims.extend(claims(resume))).await.claims;
    let ends = names.iter().zip(&grants).map(|(name, result)| {
        let ClaimResult::Granted(grant) = result else { panic!("{name} got {result:?}") };
        assert_eq!(grant.journal, [name.as_str()]);
        assert_eq!(push_labels(&grant.parcels), [name.as_str()]);
        write(name, 2).collecting(&grant.parcels).ending()
    });
    node.commit(|batch| {
        batch.writes.extend(ends);
        batch.attempts.extend(leased.iter().map(|job| attempt(job.id, "cause")));
        batch.completions.extend(leased.iter().map(|job| done(job.id, Effects::default())));
    })
    .await;
    assert_eq!(node.census().await, Census { topics: COUNT as u64, ..Census::default() });
}

/// The largest value of a limit or a period means that there is none.
pub async fn boundless_limits_are_accepted(store: Arc<dyn Store>) {
    let mut node = Driver::with_policy(&store, |policy| {
        policy.node_lease = Duration::MAX;
        policy.session_lifetime = Duration::MAX;
        policy.topic_lifetime = Duration::MAX;
        policy.key_lifetime = Duration::MAX;
        policy.dead_job_lifetime = Duration::MAX;
        (policy.history.min_age, policy.history.max_age) = (Duration::ZERO, Duration::MAX);
    });
    node.create(&["s", "owned"]).await;
    let receipt = node.write(write("s", 1).causing(one_of_each("s", "a")).releasing()).await;
    node.create(&["sleeps"]).await;
    node.write(write("sleeps", 1).waking(u64::MAX).releasing()).await;
    node.send(mail_pushes("sleeps", [push_until("m", u64::MAX)])).await;
    node.post("note", "", Some(Duration::MAX)).await;
    node.ask(keyed("key", Effects::default())).await;
    let job = node.search(SERVICE, usize::MAX).await[0].id;
    node.complete(failed(job, "cause")).await;
    node.submit(expiring_jobs(None, u64::MAX, &["deferred"])).await;
    let job = node.search(SERVICE, 1).await[0].id;
    assert!(node.complete(deferred(job, u64::MAX)).await);
    let found = store.upkeep(&node.node, true, usize::MAX).await.expect("upkeep failed");
    assert_eq!(found, Upkeep::default());
    let read = node.read("topic", receipt.published[0].after, usize::MAX).await;
    assert_eq!(read, crate::TopicRead::Entries(vec![publication("a")]));
    let census = node.census().await;
    assert_eq!((census.dead_jobs, census.jobs), (1, 1));
    assert!(node.search(SERVICE, 1).await.is_empty());
    assert_eq!(node.notes("", 0).await.len(), 1);
    assert!(node.notes("", u64::MAX).await.is_empty());
    assert!(matches!(node.ask(keyed("key", Effects::default())).await, Submitted::Repeated(_)));
    assert_eq!(node.depth(SERVICE).await, 0);
    let all = store.sessions(&SessionFilter::default(), None, usize::MAX).await;
    assert_eq!(all.expect("sessions failed").len(), 3);
    assert_eq!(store.topics("", None, usize::MAX).await.expect("topics failed").len(), 1);
    assert_eq!(store.dead_jobs(None, None, usize::MAX).await.expect("dead_jobs failed").len(), 1);
    assert!(store.presence("t", None, usize::MAX).await.expect("presence failed").is_empty());
    assert_eq!(Driver::new(&store).upkeep().await, Upkeep::default());
    node.resume("s").await;
}
