//! The application that the official MatsSocket client suites run against. It uses only the public
//! API, on default limits and durability.

mod auth;
mod back_end;
mod bank;
mod bench;
mod payloads;
mod pushing;
mod replying;
mod routes;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::time::Duration;

use clap::Parser;
use matssocket_server::serving::{DEFAULT_PATH, ServeOptions, bind, serve, shutdown_signal};
use matssocket_server::{BackendOptions, Limits, Server};
use tracing_subscriber::EnvFilter;

const GRACE: Duration = Duration::from_secs(8);

/// Serves the endpoints of the official MatsSocket client suites. Anyone can log in as anyone, so
/// keep it on loopback.
#[derive(Parser)]
struct Args {
    /// The address to listen on.
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// `memory:`, `sqlite://FILE` or `postgres://…`. Nodes on one Postgres form a cluster.
    #[arg(long, default_value = "memory:")]
    store: String,
    /// `nats://…`, a direct `postgres://…` to listen on, or `none`. By default, the store.
    #[arg(long)]
    bus: Option<String>,
    /// The seconds after which a silent node is taken for dead.
    #[arg(long)]
    node_lease: Option<u64>,
}

fn main() -> anyhow::Result<()> {
    matssocket_runtime::build()?.block_on(run(Args::parse()))
}

async fn run(args: Args) -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        .init();

    let backend = args.bus.into_iter().fold(BackendOptions::new(args.store), BackendOptions::bus);
    let backend = backend.open().await?;
    let transfer = bank::endpoint(&backend);
    let listener = bind(args.listen).await?;
    let addr = listener.local_addr()?;
    let mut limits = Limits::default();
    limits.node_lease = args.node_lease.map_or(limits.node_lease, Duration::from_secs);
    let builder = Server::builder(auth::DummyAuth)
        .limits(limits)
        .node_name(format!("testapp-{}", addr.port()))
        .allow_topics(|_, _| true)
        .service(back_end::service());
    let endpoints = replying::endpoints()
        .into_iter()
        .chain(pushing::endpoints())
        .chain(bench::endpoints())
        .chain(transfer);
    let server = endpoints.fold(builder, |builder, endpoint| builder.endpoint(endpoint));
    let server = server.start(backend).await?;

    let signal = shutdown_signal()?;
    let stopped = async {
        tokio::select! {
            () = signal => server.stop(GRACE).await,
            () = server.stopped() => {}
        }
    };
    println!("listening on ws://{addr}{DEFAULT_PATH}");
    serve(listener, routes::router(server.clone(), GRACE), ServeOptions::default(), stopped).await;
    Ok(())
}
