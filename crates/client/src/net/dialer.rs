use std::error::Error;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter};

use bytes::Bytes;
use fastwebsockets::handshake::generate_key;
use futures_util::future::BoxFuture;
use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_LENGTH, COOKIE, HOST, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, SET_COOKIE, UPGRADE,
};
use http::response::Parts;
use http::{HeaderMap, Method, Request, StatusCode, request};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use matssocket_protocol::{SUBPROTOCOL, SessionId};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Address, Socket, Tls};
use crate::Token;

type Failure = Box<dyn Error + Send + Sync>;

/// What stands in for a TCP connect, given a host and a port.
pub(crate) type Connector =
    Box<dyn Fn(String, u16) -> BoxFuture<'static, io::Result<Box<dyn Io>>> + Send + Sync>;

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

/// Makes the client's HTTP requests: the pre-connect, the upgrade and the out-of-band close.
pub(crate) struct Dialer {
    pub(crate) servers: Vec<Address>,
    pub(crate) pre_connect: PreConnect,
    pub(crate) headers: HeaderMap,
    /// Present if any address needs it.
    pub(crate) tls: Option<Tls>,
    pub(crate) connector: Option<Connector>,
    pub(crate) timeout: Duration,
    pub(crate) max_incoming_size: usize,
}

pub(crate) enum PreConnect {
    No,
    AtServer,
    At(Address),
}

impl PreConnect {
    pub(crate) fn address(&self) -> Option<&Address> {
        if let Self::At(address) = self { Some(address) } else { None }
    }
}

impl Dialer {
    pub(crate) async fn connect(
        self: Arc<Self>,
        server: usize,
        token: Token,
    ) -> Result<Socket, String> {
        self.upgrade(&self.servers[server], &token).await.map_err(describe)
    }

    /// Asks one server after another, until one agrees.
    pub(crate) async fn close_session(&self, session_id: &SessionId) -> Result<(), String> {
        if !session_id.is_well_formed() {
            return Err("its id cannot be put in a URL".to_owned());
        }
        let parameter = format!("session_id={session_id}");
        let mut failures = Vec::new();
        for server in &self.servers {
            let target = server.target(Some("close_session"), Some(&parameter));
            let request = Request::builder().method(Method::POST).header(CONTENT_LENGTH, 0);
            let failure = match timeout(self.timeout, self.ask(server, request.uri(target))).await {
                Ok(Ok((response, _))) if response.status.is_success() => return Ok(()),
                Ok(Ok((response, _))) => format!("answered {}", response.status),
                Ok(Err(failure)) => describe(failure),
                Err(_) => "timed out".to_owned(),
            };
            failures.push(format!("{server}: {failure}"));
        }
        Err(failures.join("; "))
    }

    async fn upgrade(&self, server: &Address, token: &Token) -> Result<Socket, Failure> {
        let mut request = Request::get(server.target(None, None))
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, 13)
            .header(SEC_WEBSOCKET_KEY, generate_key())
            .header(SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL);
        if !matches!(self.pre_connect, PreConnect::No) {
            let cookies = self.fetch_cookies(self.pre_connect.address().unwrap_or(server), token);
            let cookies = cookies.await.map_err(|e| format!("pre-connect: {}", describe(e)))?;
            request = request.uri(server.target(None, Some("preconnect=true")));
            if !cookies.is_empty() {
                request = request.header(COOKIE, cookies);
            }
        }
        let (response, upgraded) = self.ask(server, request).await?;
        let upgraded =
            upgraded.ok_or_else(|| format!("the server answered {}", response.status))?;
        if response.headers.get(SEC_WEBSOCKET_PROTOCOL).is_none_or(|echo| echo != SUBPROTOCOL) {
            return Err(format!("the server does not speak the subprotocol {SUBPROTOCOL}").into());
        }
        Ok(Socket::new(upgraded, self.max_incoming_size))
    }

    /// Returns the upgrade's `Cookie` header: the application's cookies, then the server's.
    async fn fetch_cookies(&self, address: &Address, token: &Token) -> Result<Vec<u8>, Failure> {
        let request = Request::get(address.target(None, None))
            .header(AUTHORIZATION, token.text.as_str().as_bytes());
        let (response, _) = self.ask(address, request).await?;
        if !matches!(response.status.as_u16(), 200 | 202 | 204) {
            return Err(format!("the server answered {}", response.status).into());
        }
        let set = response.headers.get_all(SET_COOKIE).into_iter();
        let set = set.filter_map(|header| header.as_bytes().split(|byte| *byte == b';').next());
        let given = self.headers.get_all(COOKIE).into_iter().map(|header| header.as_bytes());
        Ok(given.chain(set).collect::<Vec<_>>().join(&b"; "[..]))
    }

    /// Makes one request on a connection of its own, which is returned if it was upgraded.
    async fn ask(
        &self,
        address: &Address,
        request: request::Builder,
    ) -> Result<(Parts, Option<Upgraded>), Failure> {
        let mut request = request.body(Empty::new())?;
        let mut headers = self.headers.clone();
        headers.entry(HOST).or_insert(address.authority().parse()?);
        headers.extend(request.headers_mut().drain());
        *request.headers_mut() = headers;

        if let Some(connector) = &self.connector {
            let stream = connector(address.host().to_owned(), address.port()).await?;
            return self.ask_on(stream, address, request).await;
        }
        let tcp = TcpStream::connect((address.host(), address.port())).await?;
        tcp.set_nodelay(true)?;
        self.ask_on(tcp, address, request).await
    }

    async fn ask_on(
        &self,
        stream: impl Io,
        address: &Address,
        request: Request<Empty<Bytes>>,
    ) -> Result<(Parts, Option<Upgraded>), Failure> {
        match self.tls.as_ref().filter(|_| address.is_secure()) {
            Some(tls) => exchange(tls.connect(address.host(), stream).await?, request).await,
            None => exchange(stream, request).await,
        }
    }
}

/// fastwebsockets' own handshake serves only upgrades, leaves a task behind when it is cancelled,
/// and prints its errors.
async fn exchange(
    stream: impl Io,
    request: Request<Empty<Bytes>>,
) -> Result<(Parts, Option<Upgraded>), Failure> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    let answer = async {
        let mut response = sender.send_request(request).await?;
        let upgraded = match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => Some(hyper::upgrade::on(&mut response).await?),
            _ => None,
        };
        Ok((response.into_parts().0, upgraded))
    };
    let pump = async {
        connection.with_upgrades().await?;
        pending().await
    };
    tokio::select! {
        biased;
        result = answer => result,
        result = pump => result,
    }
}

/// Spells out the causes, since hyper's errors say little by themselves.
fn describe(failure: Failure) -> String {
    let causes = iter::successors(Some(&*failure as &dyn Error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
