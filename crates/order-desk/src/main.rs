//! Runs the order desk.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use matssocket_order_desk::{Desk, SlowBank, router};
use matssocket_server::open;
use tokio::net::TcpListener;
use tracing_subscriber::filter::LevelFilter;

/// An order desk. Anyone can log in as anyone, so keep it on loopback.
#[derive(Parser)]
struct Args {
    /// `sqlite://FILE` or `postgres://…`.
    #[arg(long, default_value = "sqlite://desk.db")]
    store: String,
    /// The folder that `npm install matssocket` makes.
    #[arg(long, default_value = "node_modules/matssocket")]
    client: PathBuf,
    /// The address to listen on.
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    tracing_subscriber::fmt().with_max_level(LevelFilter::WARN).with_writer(std::io::stderr).init();
    let desk = Desk {
        bank: Arc::new(SlowBank(Duration::from_secs(4))),
        confirm_within: Duration::from_secs(60),
        prices_move_every: Some(Duration::from_secs(2)),
    };
    let listener = TcpListener::bind(args.listen).await?;
    let server = desk.builder().start(open(&args.store).await?).await?;
    let (router, stopped) = (router(&server, &args.client)?, server.stop_on_signal()?);
    println!("open http://{}/?user=alice in two tabs", listener.local_addr()?);
    Ok(axum::serve(listener, router).with_graceful_shutdown(stopped).await?)
}
