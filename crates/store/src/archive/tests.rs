use std::io::{Cursor, ErrorKind};

use matssocket_session::{Command, Letter, Push, PushKind, ReplyTo};

use super::*;
use crate::conformance::samples::*;
use crate::conformance::transfer::{in_order, offline_session, sample_records};
use crate::plan::END_OF_TIME;
use crate::record::SessionRecord;
use crate::{Census, MemoryStore, Store};

/// Files like this one exist, so it changes only with the format's version.
const GOLDEN: &str = include_str!("format-1.jsonl");

fn golden_records() -> Vec<Record> {
    let (terminator, correlation) = ("terminator".into(), "é\0\n".into());
    let reply_to = Box::new(ReplyTo { terminator, correlation, correlation_bytes: "id".into() });
    let kind = PushKind::Request { endpoint: "endpoint".into(), reply_to };
    let commands = [Command::Close("why".into()), Command::Disconnect("why".into())];
    let request = Letter::Push(Push { kind, ..push_until("request", FUTURE) });
    let parcels = vec![vec![request], commands.map(Letter::Command).into()];
    let mut records = sample_records();
    records.push(Record::Session(Box::new(SessionRecord { parcels, ..offline_session("mailed") })));
    let effects = [one_of_each("due", "e"), mail_user("user", &["u"]), set("due", "k", "v")];
    records.push(Record::Enlisted(all(effects)));
    records
}

async fn records_of(store: &MemoryStore) -> Vec<Record> {
    let mut records = Vec::new();
    store.export_records(&mut records).await.unwrap();
    in_order(records)
}

async fn read(text: &str) -> Vec<Record> {
    let store = MemoryStore::new();
    import(&store, text.as_bytes()).await.unwrap();
    records_of(&store).await
}

/// Also checks that nothing was imported.
async fn refusal(file: impl AsRef<[u8]>) -> String {
    let store = MemoryStore::new();
    let error = import(&store, file.as_ref()).await.unwrap_err();
    assert_eq!(store.census().await.unwrap(), Census::default());
    error.to_string()
}

#[tokio::test]
async fn export_matches_the_golden_file() {
    let (store, mut file) = (MemoryStore::new(), Vec::new());
    store.import_records(&mut golden_records().into_iter()).await.unwrap();
    export(&store, &mut file).await.unwrap();
    assert_eq!(String::from_utf8(file).unwrap(), GOLDEN.replace("\r\n", "\n"));
}

#[tokio::test]
async fn golden_file_is_read_however_it_was_saved() {
    let lines: Vec<_> = GOLDEN.lines().collect();
    let windows = format!("\u{feff}{}\r\n", lines.join("\r\n"));
    let spaced = format!("\u{feff}\n \n {}\n\n", lines.join(" \n\t\r\n"));
    for text in [GOLDEN, &windows, &spaced, GOLDEN.trim_end()] {
        assert_eq!(read(text).await, in_order(golden_records()));
    }
}

#[tokio::test]
async fn progress_follows_each_record() {
    let (store, mut seen) = (MemoryStore::new(), Vec::new());
    let imported =
        import_with_progress(&store, GOLDEN.as_bytes(), |so_far| seen.push(so_far.records));
    let imported = imported.await.unwrap();
    let exported = export_with_progress(&store, Vec::new(), |so_far| seen.push(so_far.records));
    assert_eq!(exported.await.unwrap(), imported);
    assert!(seen.into_iter().eq((1..=21).chain(1..=21)));
    let text = "5 sessions, 3 pending pushes, 2 topics, 2 publications, 7 jobs, \
        1 idempotency key, 2 notes";
    assert_eq!(imported.to_string(), text);
}

#[tokio::test]
async fn export_of_many_writes_is_whole_and_can_be_spawned() {
    let sessions = (0..2000).map(|n| Record::Session(offline_session(&n.to_string()).into()));
    let copying = tokio::spawn(async move {
        let (store, copy, mut file) = (MemoryStore::new(), MemoryStore::new(), Vec::new());
        store.import_records(&mut { sessions }).await.unwrap();
        export(&store, &mut file).await.unwrap();
        import(&copy, &file[..]).await.unwrap();
        assert_eq!(records_of(&copy).await, records_of(&store).await);
        export(&store, Cursor::new(&mut [0; 1000][..])).await
    });
    let full = copying.await.unwrap();
    assert!(matches!(full, Err(TransferError::Io(error)) if error.kind() == ErrorKind::WriteZero));
}

#[tokio::test]
async fn file_cut_anywhere_is_refused() {
    let line_ends = GOLDEN.trim_end().match_indices('\n').map(|(index, _)| index + 1);
    for length in (100..GOLDEN.trim_end().len()).step_by(37).chain(line_ends) {
        let kept = &GOLDEN.as_bytes()[..length];
        let cause = refusal(kept).await;
        assert!(cause.contains("cut short"), "{cause}, at {length} bytes");
    }
}

#[tokio::test]
async fn other_files_are_refused() {
    let foreign = "line 1: this is not the header of a matssocket export in UTF-8";
    let utf16 = "\u{feff}".encode_utf16().chain(GOLDEN.encode_utf16()).flat_map(u16::to_le_bytes);
    assert!(refusal(Vec::from_iter(utf16)).await.starts_with(foreign));
    assert_eq!(refusal(r#"{"format":"other","version":1}"#).await, foreign);
    assert_eq!(refusal("").await, "line 1: the file is empty");
    assert_eq!(refusal(vec![0; 1 << 20]).await, "line 1: it is longer than 65536 bytes");
    assert_eq!(refusal(GOLDEN.repeat(2)).await, "line 24: there is more after the trailer");
}

#[tokio::test]
async fn each_fault_is_named_with_its_line() {
    let faults = [
        (
            r#""version":1}"#,
            r#""version":2}"#,
            "1: the export has format 2, and this release reads",
        ),
        (r#"{"counters""#, r#"{"counter""#, "2: unknown variant `counter`"),
        (r#""job_id":900"#, r#""job_id":-1"#, "2: job_id is -1, and must be from 0"),
        (r#""epoch":7"#, r#""epoch":0"#, "3: epoch is 0"),
        (r#""epoch":7"#, r#""epoch":18446744073709551615"#, "3: epoch is 18446744073709551615"),
        (
            r#""epoch":7"#,
            r#""epoch":"7""#,
            r#"3: invalid type: string "7", expected u64 at column"#,
        ),
        (r#""owned":true"#, r#""owned":false"#, "3: a connected session is not owned"),
        (
            r#""expires_at":null"#,
            r#""expires_at":1"#,
            "3: offline_since and expires_at go together",
        ),
        (r#""wake_at":null"#, r#""wake_at":1"#, "3: an owned session has a wake time"),
        (r#""wake_at":null"#, r#""wake":null"#, "3: unknown field `wake`"),
        ("Zmlyc3Q=", "first!", "3: bad base64"),
        (r#""k":"#, &format!(r#""{:257}":"#, ""), "3: the key of a value is longer than 256"),
        (r#""parcels":[]"#, r#""parcels":[[]]"#, "4: a parcel is empty"),
        (r#""id":"expired""#, r#""id":"due""#, r#"5: session "due" appears twice"#),
        (r#""head":3"#, r#""head":2"#, "8: head is 2, and must be from 3"),
        (r#""head":3"#, r#""head":4"#, r#"9: publication 4 of topic "empty" is missing"#),
        (r#""offset":6"#, r#""offset":7"#, "10: this is not the next publication"),
        (r#""\"six\"""#, r#""six""#, "10: "),
        (r#""head":7"#, r#""head":6"#, "11: this is not the next publication"),
        (r#""failure":"cause""#, r#""failure":null"#, "12: a dead job has no failure"),
        (r#""deferred_until":null"#, r#""deferred_until":1"#, "12: a deferred job is dead"),
        (r#""deferred_until":null"#, r#""deferred":1"#, "12: unknown field `deferred`"),
        (r#""id":11"#, r#""id":10"#, "14: the job's id is not above"),
        (r#""key":"key""#, &format!(r#""key":"{:513}""#, ""), "19: the key is longer than 512"),
        (r#""version":70"#, r#""version":7"#, r#"21: note "a" or its version appears twice"#),
        (r#"{"enlisted":"AQ"#, r#"{"enlisted":"Ag"#, "22: stored data has format 2"),
        (r#""records":21"#, r#""records":21,"#, "23: trailing comma"),
        (r#""records":21"#, r#""records":22"#, "23: the trailer counts 22 records, not 21"),
    ];
    for (good, bad, expected) in faults {
        let cause = refusal(GOLDEN.replacen(good, bad, 1)).await;
        assert!(cause.starts_with(&format!("line {expected}")), "{bad} gave {cause}");
    }
}

#[tokio::test]
async fn far_times_are_brought_within_range() {
    let read_with = async |time: u64| {
        read(&GOLDEN.replace(&format!(":{FUTURE},\"wake_at"), &format!(":{time},\"wake_at"))).await
    };
    assert_eq!(read_with(u64::MAX).await, read_with(END_OF_TIME).await);
    assert_ne!(read_with(u64::MAX).await, read(GOLDEN).await);
}

#[tokio::test]
async fn second_import_is_refused() {
    let store = MemoryStore::new();
    import(&store, GOLDEN.as_bytes()).await.unwrap();
    let again = import(&store, GOLDEN.as_bytes()).await;
    assert!(matches!(again, Err(TransferError::Store(StoreError::NotEmpty))));
}
