//! The binary, the page and the JavaScript module, driven from outside.

#![cfg(unix)]

mod bench;
mod browser;
mod demo;
mod js_module;

use std::path::Path;
use std::process::Command;

use matssocket_server::{AuthError, Identity};
use matssocket_testkit::{Process, find_program};

/// Starts the binary in `dir`, with arguments that hold no spaces.
fn matssocket(dir: &Path, arguments: &str) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_matssocket"));
    Process::spawn(command.current_dir(dir).args(arguments.split_whitespace()))
}

/// Waits until a demo is up, and gives its host and port.
fn address_of(demo: &Process) -> String {
    let line = demo.wait_for_line("http://");
    line.split('/').nth(2).expect("a URL has two slashes").to_owned()
}

/// Starts a script of `web/test`.
fn node(script: &str, arguments: &[&str]) -> Process {
    let web = Path::new(env!("CARGO_MANIFEST_DIR")).join("web");
    assert!(web.join("node_modules").is_dir(), "run `cargo xtask setup`");
    let mut command = Command::new(find_program("node"));
    Process::spawn(command.arg(web.join("test").join(script)).args(arguments))
}

async fn admit_anyone(name: String) -> Result<Identity, AuthError> {
    Ok(Identity::new(name))
}
