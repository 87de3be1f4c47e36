//! `matssocket serve`: from a configuration to a running server, and its graceful stop.

mod authenticator;
mod proxies;
mod routing;
mod webhooks;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use matssocket_server::Server;
use matssocket_server::hmtp::{self, Broker};
use matssocket_server::serving::{DEFAULT_PATH, ServeOptions, Tls, bind, serve, shutdown_signal};
use toml::Spanned;

use crate::config::{self, ConfigArgs, ConfigError, Loaded, Problem};
use crate::{admin, telemetry};
use authenticator::Doorman;

const DEFAULT_GRACE: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    config: ConfigArgs,
    /// Where clients connect [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Where the HTTP API, the console and the metrics are [default: 127.0.0.1:8081]
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<SocketAddr>,
    /// memory:, sqlite://FILE or postgres://… [default: sqlite://matssocket.db]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
}

/// All that can be made of a configuration without connecting to anything.
pub(crate) struct Checked {
    doorman: Doorman,
    broker: Option<Broker>,
    tls: Option<Tls>,
    admin_tls: Option<Tls>,
}

pub(crate) fn check(loaded: &Loaded) -> Result<Checked, ConfigError> {
    let tls = |files: &Option<Spanned<config::Tls>>| {
        let read = |files: &Spanned<config::Tls>| {
            let config::Tls { cert, key } = files.get_ref();
            Tls::from_pem_files(loaded.path(cert), loaded.path(key))
                .map_err(|error| Problem::at(files, error))
        };
        files.as_ref().map(read).transpose()
    };
    let check = || {
        let config = &loaded.config;
        config.validate()?;
        Ok(Checked {
            doorman: Doorman::new(loaded)?,
            broker: config.hmtp.as_ref().map(routing::broker).transpose()?,
            tls: tls(&config.tls)?,
            admin_tls: tls(&config.admin.tls)?,
        })
    };
    check().map_err(|problem| loaded.explain(problem))
}

pub(crate) fn run(options: Options) -> anyhow::Result<()> {
    matssocket_runtime::build()?.block_on(serve_until_stopped(options))
}

async fn serve_until_stopped(options: Options) -> anyhow::Result<()> {
    let text = |addr: Option<SocketAddr>| addr.map(|addr| addr.to_string());
    let flags = [
        ("listen", text(options.listen)),
        ("admin.listen", text(options.admin_listen)),
        ("store", options.store),
    ];
    let loaded = options.config.load(&flags)?;
    let Checked { doorman, broker, tls, admin_tls } = check(&loaded)?;
    let config = &loaded.config;
    let telemetry = telemetry::start(&config.log)?;

    let (public, private) = (bind(config.listen()).await?, bind(config.admin_listen()).await?);
    let (addr, admin_addr) = (public.local_addr()?, private.local_addr()?);
    if admin_tls.is_none() && !admin_addr.ip().is_loopback() {
        tracing::warn!(%admin_addr, "the admin listener has no TLS, so API keys cross the network in the clear");
    }
    let backend = loaded.backend().open().await.context("cannot open the store")?;
    let host = || format!("{}:{}", gethostname::gethostname().to_string_lossy(), addr.port());
    let builder = Server::builder(doorman).node_name(config.node_name.clone().unwrap_or_else(host));
    let builder = telemetry.trace(routing::configure(builder, config).await?);
    let server = config.webhooks.iter().fold(builder, webhooks::configure).start(backend).await?;

    let signal = shutdown_signal()?;
    reload_on_hangup(tls.iter().chain(&admin_tls).cloned().collect())?;
    let secure = |tls: &Option<Tls>| if tls.is_some() { "s" } else { "" };
    _ = writeln!(
        io::stdout(),
        "Clients connect to ws{}://{addr}{DEFAULT_PATH}\nThe API and the console are at http{}://{admin_addr}/",
        secure(&tls),
        secure(&admin_tls),
    );

    let compression = config.compression.unwrap_or(true);
    let sockets = server.service().compression(compression);
    let mut public_routes = admin::probes(&server).nest_service(DEFAULT_PATH, sockets);
    if let Some(broker) = broker {
        let links = broker.service(&server).compression(compression);
        public_routes = public_routes.route_service(hmtp::DEFAULT_PATH, links);
    }
    let private_routes = admin::router(&server, &config.admin, telemetry.metrics.clone());
    let with = |tls: Option<Tls>| tls.into_iter().fold(ServeOptions::default(), ServeOptions::tls);
    tokio::join!(
        serve(public, public_routes, with(tls), server.stopped()),
        serve(private, private_routes, with(admin_tls).use_reserve(), server.stopped()),
        async {
            signal.await;
            tracing::info!("stopping");
            server.stop(config.grace.as_ref().map_or(DEFAULT_GRACE, |grace| grace.0)).await;
        },
    );
    telemetry.finish().await;
    Ok(())
}

#[cfg(unix)]
fn reload_on_hangup(certificates: Vec<Tls>) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut hangups = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            for tls in &certificates {
                match tls.reload() {
                    Ok(()) => tracing::info!("a certificate was reloaded"),
                    Err(error) => {
                        tracing::error!(%error, "a certificate was not reloaded; the old one stays")
                    }
                }
            }
        }
    });
    Ok(())
}

#[cfg(not(unix))]
fn reload_on_hangup(_: Vec<Tls>) -> io::Result<()> {
    Ok(())
}
