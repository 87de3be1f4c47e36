//! Requests through a small client of its own, since the Rust client does not compress.

use std::convert::identity;
use std::io::{Read, Write};
use std::net::SocketAddr;

use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use matssocket_server::serving::DEFAULT_PATH;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_tungstenite::client_async;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::meter::Cost;
use crate::node::ECHO;
use crate::payload::Payloads;
use crate::rig::{Rig, user};

// The first byte of a frame.
const TEXT: u8 = 0x81;
const COMPRESSED_TEXT: u8 = 0xC1;
const PING: u8 = 0x89;
const PONG: u8 = 0x8A;

/// The end of a flush, which is left off the wire.
const TAIL: [u8; 4] = [0, 0, 0xFF, 0xFF];
/// A last block that is empty, for a decoder that expects the stream to end.
const END: [u8; 2] = [3, 0];
/// The server compresses every message of this size or more.
const COMPRESSED_FROM: usize = 1024;

/// Each session sends its share of what is in flight as one message, and awaits all the replies.
pub(super) async fn echo(rig: &Rig<'_>) -> Result<Cost> {
    let node = rig.node(identity).await?;
    let mut sessions = Vec::new();
    for index in 0..rig.setup.sessions {
        sessions.push(Mutex::new(RawSession::open(node.addr, &user(index)).await?));
    }
    let share = rig.setup.in_flight / sessions.len();
    let step = async |turn: usize| {
        sessions[turn % sessions.len()].lock().await.ask(&rig.inbox.payloads, share).await?;
        Ok(share)
    };
    rig.meter.closed_loop(sessions.len(), step).await
}

struct RawSession {
    socket: BufReader<TcpStream>,
    /// The `cmid`s whose ACK2 goes with the next message.
    answered: Vec<String>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    t: &'a str,
    cmid: Option<&'a str>,
    #[serde(borrow)]
    msg: Option<&'a RawValue>,
}

impl RawSession {
    async fn open(addr: SocketAddr, user: &str) -> Result<Self> {
        let mut request = format!("ws://{addr}{DEFAULT_PATH}").into_client_request()?;
        request.headers_mut().insert("sec-websocket-extensions", "permessage-deflate".parse()?);
        let mut socket = TcpStream::connect(addr).await?;
        socket.set_nodelay(true)?;
        // Nothing is lost with its buffer, since the server is silent until HELLO.
        client_async(request, &mut socket).await?;
        let mut session = Self { socket: BufReader::new(socket), answered: Vec::new() };
        let hello = json!({ "t": "HELLO", "clv": "raw", "an": "Bench", "av": "1", "auth": user });
        session.send(&[hello.to_string()]).await?;
        let welcome = session.receive().await?;
        ensure!(welcome.contains("WELCOME"), "HELLO was answered with {welcome}");
        Ok(session)
    }

    async fn ask(&mut self, payloads: &Payloads, count: usize) -> Result<()> {
        let mut waiting = Vec::from_iter((0..count).map(|_| payloads.next_number()));
        let mut envelopes = Vec::new();
        if !self.answered.is_empty() {
            envelopes.push(json!({ "t": "ACK2", "ids": self.answered }).to_string());
            self.answered.clear();
        }
        envelopes.extend(waiting.iter().map(|&number| {
            let msg = payloads.text(number);
            format!(r#"{{"t":"REQUEST","eid":"{ECHO}","tid":"t","cmid":"{number}","msg":{msg}}}"#)
        }));
        self.send(&envelopes).await?;
        while !waiting.is_empty() {
            let text = self.receive().await?;
            for envelope in serde_json::from_str::<Vec<Envelope>>(&text)? {
                let Envelope { t: "RESOLVE", cmid: Some(cmid), msg: Some(msg) } = envelope else {
                    ensure!(envelope.t == "ACK", "expected a reply, and got {text:.200}");
                    continue;
                };
                let number = cmid.parse()?;
                payloads.check(msg.get(), number)?;
                let place = waiting.iter().position(|&it| it == number);
                waiting.swap_remove(place.context("a reply came twice")?);
                self.answered.push(cmid.to_owned());
            }
        }
        Ok(())
    }

    async fn send(&mut self, envelopes: &[String]) -> Result<()> {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(format!("[{}]", envelopes.join(",")).as_bytes())?;
        encoder.flush()?;
        let compressed = encoder.get_ref().strip_suffix(&TAIL).context("a flush had no tail")?;
        self.write_frame(COMPRESSED_TEXT, compressed).await
    }

    async fn receive(&mut self) -> Result<String> {
        loop {
            match self.read_frame().await? {
                (PING, body) => self.write_frame(PONG, &body).await?,
                (TEXT, body) if body.len() < COMPRESSED_FROM => {
                    return Ok(String::from_utf8(body)?);
                }
                (COMPRESSED_TEXT, mut body) => {
                    body.extend(TAIL.into_iter().chain(END));
                    let mut text = String::new();
                    DeflateDecoder::new(&body[..]).read_to_string(&mut text)?;
                    return Ok(text);
                }
                (first, body) => bail!("unexpected frame {first:#x} of {} bytes", body.len()),
            }
        }
    }

    /// Its mask is zero, which changes nothing.
    async fn write_frame(&mut self, first: u8, body: &[u8]) -> Result<()> {
        let length = match body.len() {
            length @ ..126 => vec![0x80 | length as u8],
            length @ 126..65_536 => [&[0xFE][..], &(length as u16).to_be_bytes()].concat(),
            length => [&[0xFF][..], &(length as u64).to_be_bytes()].concat(),
        };
        Ok(self.socket.write_all(&[&[first][..], &length, &[0; 4], body].concat()).await?)
    }

    async fn read_frame(&mut self) -> Result<(u8, Vec<u8>)> {
        let first = self.socket.read_u8().await?;
        let length = match self.socket.read_u8().await? {
            126 => self.socket.read_u16().await?.into(),
            127 => self.socket.read_u64().await?.try_into()?,
            length => length.into(),
        };
        let mut body = vec![0; length];
        self.socket.read_exact(&mut body).await?;
        Ok((first, body))
    }
}
