//! `matssocket demo`: starting it, saying where it is, and stopping it.

mod application;
mod page;

use std::io::{self, ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use matssocket_server::open;
use matssocket_server::serving::{DEFAULT_PATH, ServeOptions, bind, serve, shutdown_signal};
use tokio::net::TcpListener;

const DEFAULT_ADDR: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8080);
const DEFAULT_STORE: &str = "sqlite://matssocket-demo.db";
const GRACE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The IP address and port to listen on [default: 127.0.0.1:8080, or the next free port]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Where sessions are kept: sqlite://FILE, or memory:
    #[arg(long, value_name = "URL", default_value = DEFAULT_STORE)]
    store: String,
}

impl Default for Options {
    fn default() -> Self {
        Self { listen: None, store: DEFAULT_STORE.into() }
    }
}

#[tokio::main]
pub(crate) async fn run(options: Options) -> anyhow::Result<()> {
    let listener = match options.listen {
        Some(addr) => bind(addr).await?,
        None => bind_near(DEFAULT_ADDR).await?,
    };
    let addr = listener.local_addr()?;
    let backend = open(&options.store).await?;
    let durable = !options.store.starts_with("memory:");
    let server = application::builder(durable).start(backend).await?;

    let signal = shutdown_signal()?;
    // The demo is of use even if nobody reads its output.
    _ = announce(addr, &options);
    let router = page::router().nest_service(DEFAULT_PATH, server.service());
    let stopped = async {
        signal.await;
        server.stop(GRACE).await;
    };
    serve(listener, router, ServeOptions::default(), stopped).await;
    Ok(())
}

/// Tries the following ports before any other, so that a restarted demo is where its page looks.
async fn bind_near(wanted: SocketAddr) -> io::Result<TcpListener> {
    for port in (wanted.port()..=u16::MAX).take(20) {
        match bind((wanted.ip(), port)).await {
            // Windows denies the ports that it has reserved.
            Err(e) if matches!(e.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied) => {}
            outcome => return outcome,
        }
    }
    bind((wanted.ip(), 0)).await
}

fn announce(addr: SocketAddr, options: &Options) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if options.listen.is_none() && addr != DEFAULT_ADDR {
        writeln!(out, "Port {} is taken.", DEFAULT_ADDR.port())?;
    }
    if !addr.ip().is_loopback() {
        writeln!(out, "The demo admits anyone who can reach {addr}.")?;
    }
    // Browsers refuse to open 0.0.0.0.
    let host = match addr.ip().is_unspecified() {
        true => format!("localhost:{}", addr.port()),
        false => addr.to_string(),
    };
    writeln!(out, "The demo is at http://{host}/")?;
    // Other URLs may hold a password.
    if let Some(file) = options.store.strip_prefix("sqlite://") {
        writeln!(out, "Its sessions are kept in {file}.")?;
    }
    writeln!(out, "Press Ctrl-C to stop it.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_taken_port_gives_way_to_a_free_one() {
        let taken = bind("127.0.0.1:0").await.unwrap();
        let wanted = taken.local_addr().unwrap();
        let found = bind_near(wanted).await.unwrap().local_addr().unwrap();
        assert_eq!(found.ip(), wanted.ip());
        assert_ne!(found.port(), wanted.port());
    }
}
