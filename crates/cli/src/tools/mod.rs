//! The commands that are not servers.

mod bench;
mod check;
mod connection;
mod init;
mod message;
mod sessions;
mod store;
mod subscribe;
mod token;

use std::fmt::Display;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};

pub(crate) use bench::Bench;
pub(crate) use check::Check;
pub(crate) use init::Init;
pub(crate) use message::Message;
pub(crate) use sessions::Sessions;
pub(crate) use store::Store;
pub(crate) use subscribe::Subscribe;
pub(crate) use token::Token;

/// Unlike `println!`, it does not panic when the reader has gone.
pub(crate) fn print(line: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// The URL at which a listener on this machine can be reached.
fn local_url(scheme: &str, tls: bool, mut addr: SocketAddr) -> String {
    if addr.ip().is_unspecified() {
        addr.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("{scheme}{}://{addr}", if tls { "s" } else { "" })
}
