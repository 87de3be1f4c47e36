use bytes::Bytes;

use crate::support::frames::*;
use crate::support::wire::{Wired, timers};

fn append(payload: &[u8], keep: bool) -> impl FnOnce(&mut Vec<u8>) -> bool {
    move |buffer| {
        buffer.extend_from_slice(payload);
        keep
    }
}

#[test]
fn all_that_is_queued_leaves_in_one_write_with_the_shortest_headers() {
    let mut wired = Wired::new();
    let mut expected = Vec::new();
    for len in [0, 1, 125, 126, 127, 65_535, 65_536, 200_000] {
        let text: String = ('a'..='z').cycle().take(len).collect();
        let bytes = text.as_bytes();
        assert!(wired.socket.queue_text_with(append(bytes, true)));
        assert!(!wired.socket.queue_text_with(append(b"never mind", false)));
        wired.socket.queue_text(&text);
        wired.socket.queue_binary(bytes);
        wired.socket.queue_ping(bytes);
        let ping = server(PING, &bytes[..len.min(125)]);
        expected.extend(
            [server(TEXT, bytes), server(TEXT, bytes), server(BINARY, bytes), ping].concat(),
        );
    }
    assert_eq!(wired.socket.queued(), expected.len());
    assert!(wired.flushed_output() == expected);
    assert_eq!((wired.socket.queued(), wired.script.borrow().writes), (0, 1));
}

#[test]
fn a_withdrawn_message_causes_no_write() {
    let mut wired = Wired::new();
    wired.socket.queue_text_with(append(b"never mind", false));
    assert!(wired.flush());
    assert_eq!(wired.script.borrow().writes, 0);
}

#[test]
fn messages_queued_between_partial_writes_stay_whole() {
    let timers = timers();
    let _entered = timers.enter();
    let mut wired = Wired::new();
    let mut expected = Vec::new();
    for round in 0..500 {
        let text = format!("{round},").repeat(round % 70);
        wired.socket.queue_text_with(append(text.as_bytes(), true));
        expected.extend(server(TEXT, text.as_bytes()));
        wired.script.borrow_mut().room = round * 7 % 300;
        wired.flush();
        assert_eq!(wired.socket.queued(), expected.len() - wired.script.borrow().outgoing.len());
    }
    wired.script.borrow_mut().room = usize::MAX;
    assert!(wired.flushed_output() == expected);
}

#[test]
fn shared_and_large_messages_keep_their_places_between_partial_writes() {
    let timers = timers();
    let _entered = timers.enter();
    let mut wired = Wired::new();
    let (shared, large) = (Bytes::from("shared ".repeat(10_000)), "large ".repeat(12_000));
    let mut expected = Vec::new();
    for round in 0..300 {
        let body = shared.slice(..[0, 123, 124, 65_534, 70_000][round % 5]);
        let own = &large.as_bytes()[..[3, 65_536, 200, 72_000][round % 4]];
        if round % 7 < 5 {
            expected.extend(server(TEXT, &[b"[", &body[..], b"]"].concat()));
            wired.socket.queue_shared_text("[", body, "]");
        }
        if round % 3 > 0 {
            wired.socket.queue_text_with(append(own, true));
            expected.extend(server(TEXT, own));
        }
        wired.socket.queue_text_with(append(b"never mind", false));
        wired.script.borrow_mut().room = round * round * 13 % 70_000;
        wired.flush();
        assert_eq!(wired.socket.queued(), expected.len() - wired.script.borrow().outgoing.len());
    }
    assert!(!shared.is_unique(), "what is unwritten should not have been copied");
    wired.script.borrow_mut().room = usize::MAX;
    assert!(wired.flushed_output() == expected);
    assert!(shared.is_unique());
}

#[test]
fn a_peer_that_pings_without_reading_gets_only_its_latest_ping_answered() {
    let mut wired = Wired::new();
    wired.arrive(client(FIN | PING, &[7; 125]).repeat(10_000));
    wired.arrive(client(FIN | PING, b"latest"));
    assert_eq!(wired.event().unwrap(), None);
    assert!(wired.socket.queued() < 70_000);
    assert!(wired.flushed_output().ends_with(&server(PONG, b"latest")));
}

#[test]
fn a_ping_is_answered_behind_a_long_queue() {
    let mut wired = Wired::after_reading(&client(FIN | PING, b"there?"));
    wired.socket.queue_binary(&[0; 200_000]);
    assert_eq!(wired.event().unwrap(), None);
    wired.socket.queue_text("next");
    assert!(
        wired
            .flushed_output()
            .ends_with(&[server(PONG, b"there?"), server(TEXT, b"next")].concat())
    );
}
