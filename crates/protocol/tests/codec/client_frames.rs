//! What the official clients send, and what browsers make of odd values.

use matssocket_protocol::*;

use crate::{decode, envelope, ids, json, request_with};

#[test]
fn the_javascript_clients_first_frame() {
    let frame = decode(
        r#"[{"t":"HELLO","clv":"MatsSocket.js,1.0.0","ts":1700000000000,"an":"Shop","av":"3",
            "auth":"tok","cid":"x1","tid":"start","sid":"Zk3m"},{"t":"SUB","eid":"News","smid":"9"}]"#,
    )
    .unwrap();
    let hello = Hello {
        client_lib: "MatsSocket.js,1.0.0".into(),
        app_name: "Shop".into(),
        app_version: "3".into(),
        session_id: Some("Zk3m".into()),
        trace_id: Some("start".into()),
    };
    let sub =
        ClientEnvelope::Sub { topic: "News".into(), last_seen: Some(9.into()), flawed: false };
    assert_eq!(frame.envelopes, [ClientEnvelope::Hello(Box::new(hello)), sub]);
    assert_eq!(frame.credential.as_deref(), Some("tok"));
}

#[test]
fn a_request_with_its_type_last() {
    let text = r#"{"eid":"Cart.get","tid":"t1","cmid":0,"rd":3,"to":45000,"msg":{},"t":"REQUEST"}"#;
    let expected = ClientData {
        kind: DataKind::Request { endpoint: "Cart.get".into(), timeout_ms: Some(45000) },
        cmid: 0.into(),
        trace_id: "t1".into(),
        payload: json("{}"),
        debug: DebugBits::TIMESTAMPS | DebugBits::NODES,
        flaw: None,
    };
    assert_eq!(envelope(text), ClientEnvelope::Data(expected));
}

#[test]
fn envelopes_without_a_payload() {
    use ClientEnvelope::*;
    for (text, expected) in [
        (r#"{"t":"ACK","smid":"k7#Qa","desc":"dupe"}"#, Ack(ids(&["k7#Qa"]))),
        (r#"{"t":"ACK","smid":null,"ids":["a", 7 ]}"#, Ack(ids(&["a", "7"]))),
        (
            r#"{"t":"NACK","smid":"a","desc":"cut \ud83d"}"#,
            Nack { ids: ids(&["a"]), description: Some("cut \u{fffd}".into()) },
        ),
        (r#"{"t":"ACK2","cmid":1,"ids":[2]}"#, Ack2(ids(&["1", "2"]))),
        (r#"{"t":"ACK2","ids":[]}"#, Ack2(ids(&[]))),
        (r#"{"t":"SUB"}"#, Sub { topic: "".into(), last_seen: None, flawed: false }),
        (
            r#"{"t":"SUB","eid":"\udc00"}"#,
            Sub { topic: "\u{fffd}".into(), last_seen: None, flawed: true },
        ),
        (r#"{"t":"UNSUB","eid":"\b\f\n\r\t\/"}"#, Unsub { topic: "\x08\x0c\n\r\t/".into() }),
        (r#"{"t":"PING","x":"0"}"#, Ping(Some(0.into()))),
        (r#"{"t":"PING","x":null,"ids":5,"eid":{}}"#, Ping(None)),
        (r#"{"\u0074":"P\u004fNG","\ud800":1}"#, Pong(None)),
        (r#"{"t":"PING","x":1,"t":"PONG","x":null}"#, Pong(None)),
        (" {\n\"t\" :\t\"AUTH\"\r} ", Auth),
    ] {
        assert_eq!(envelope(text), expected, "{text}");
    }
}

#[test]
fn an_empty_frame_is_harmless() {
    assert_eq!(decode(" [ ] "), Ok(ClientFrame::default()));
}

#[test]
fn fields_do_not_carry_over_to_the_next_envelope() {
    let frame = decode(r#"[{"t":"PING","x":"1"},{"t":"PING"}]"#).unwrap();
    assert_eq!(frame.envelopes[1], ClientEnvelope::Ping(None));
}

#[test]
fn the_last_credential_and_debug_request_cover_the_frame() {
    let frame = decode(
        r#"[{"t":"AUTH","auth":"old","rd":3},{"t":"ACK","smid":"a","auth":"new","rd":0},
            {"t":"PING","auth":null}]"#,
    )
    .unwrap();
    assert_eq!(frame.credential.as_deref(), Some("new"));
    assert_eq!(frame.debug, Some(DebugBits::NONE));
}

#[test]
fn credentials_stay_out_of_debug_output() {
    let frame = decode(r#"[{"t":"AUTH","auth":"hunter2"}]"#).unwrap();
    let extras = ClientExtras { credential: Some("hunter2"), reset_debug: false };
    assert!(!format!("{frame:?} {extras:?}").contains("hunter2"));
}

#[test]
fn payloads_that_strict_parsers_refuse_pass_through() {
    for payload in [r#""\ud83d""#, r#"{"\udc00":1}"#, "100000000000000000000", "1e999", "-0"] {
        let request = request_with(&format!(r#""msg":{payload}"#));
        assert_eq!((request.payload.as_str(), request.flaw), (payload, None));
    }
}

#[test]
fn a_missing_payload_is_null() {
    assert!(request_with(r#""rd":0"#).payload.is_null());
    assert!(request_with(r#""msg":null"#).payload.is_null());
}

#[test]
fn a_flaw_costs_only_its_own_message() {
    for (fields, flaw, trace_id) in [
        (r#""eid":null"#, Some("'eid' is missing"), "t"),
        (r#""eid":"\ud83d""#, Some("'eid' holds a lone surrogate"), "t"),
        (r#""tid":"a\ude00\ud83d""#, Some("'tid' holds a lone surrogate"), "a\u{fffd}\u{fffd}"),
        (r#""tid":"\ud83d\ude00 \ufffd""#, None, "😀 \u{fffd}"),
        (r#""tid":12"#, None, "12"),
    ] {
        let request = request_with(fields);
        assert_eq!((request.flaw, &*request.trace_id), (flaw, trace_id), "{fields}");
    }
}

#[test]
fn unusable_timeouts_are_tolerated() {
    for (to, timeout_ms) in [
        ("0", Some(0)),
        ("1500.2", Some(1501)),
        ("1e3", Some(1000)),
        (r#""250""#, Some(250)),
        ("-1", None),
        ("9007199254740992", None),
        ("100000000000000000000", None),
        ("1e999", None),
        (r#""NaN""#, None),
        ("[1]", None),
    ] {
        let expected = DataKind::Request { endpoint: "E".into(), timeout_ms };
        assert_eq!(request_with(&format!(r#""to":{to}"#)).kind, expected, "{to}");
    }
}

#[test]
fn unusable_debug_requests_are_tolerated() {
    for (rd, bits) in [("195", 195), ("257", 1), ("-1", 255), ("1.5", 0), ("1e99", 0), ("{}", 0)] {
        assert_eq!(request_with(&format!(r#""rd":{rd}"#)).debug, DebugBits(bits), "{rd}");
    }
}

#[test]
fn messages_share_the_frame_until_their_payload_is_detached() {
    let text = ByteString::from(r#"[{"t":"SEND","eid":"E","tid":"t","cmid":0,"msg":[1]}]"#);
    let in_frame = |part: &str| text.as_bytes().as_ptr_range().contains(&part.as_ptr());
    let frame = ClientFrame::decode(&text, 1).unwrap();
    let Some(ClientEnvelope::Data(data)) = frame.envelopes.first() else { panic!("{frame:?}") };
    assert!(in_frame(&data.trace_id) && in_frame(data.payload.as_str()));

    let kept = data.payload.clone().detached();
    assert_eq!(kept, data.payload);
    drop(frame);
    assert!(text.as_bytes().is_unique());
    assert_eq!(kept.clone().detached().as_str().as_ptr(), kept.as_str().as_ptr());
}

#[test]
fn a_payload_that_fills_its_frame_is_not_copied() {
    let is_copied = |length| {
        let msg = "x".repeat(length);
        let text = format!(r#"[{{"t":"SEND","eid":"E","tid":"t","cmid":0,"msg":"{msg}"}}]"#);
        let frame = ClientFrame::decode(&text.into(), 1).unwrap();
        let [ClientEnvelope::Data(data)] = &frame.envelopes[..] else { panic!("{frame:?}") };
        data.payload.to_detached().as_str().as_ptr() != data.payload.as_str().as_ptr()
    };
    assert_eq!([700, 900].map(is_copied), [true, false]);
}

#[test]
fn what_a_session_keeps_does_not_pin_the_frame() {
    let text = ByteString::from(
        r#"[{"t":"HELLO","clv":"c","an":"a","av":"v","tid":"t","auth":"tok"},
            {"t":"SUB","eid":"A"},{"t":"UNSUB","eid":"B"}]"#,
    );
    let _kept = ClientFrame::decode(&text, 3).unwrap();
    assert!(text.as_bytes().is_unique());
}
