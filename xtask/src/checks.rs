use crate::{Result, search_path::workspace_dir, shell};

/// A command, and the folder of the workspace that it runs in.
pub(crate) type Check = (&'static str, &'static str);

const CONSOLE: &str = "crates/cli/web";
const HMTP_PEERS: &str = "crates/hmtp/tests/peers";
const ORDER_DESK: &str = "crates/order-desk/web";
const EXAMPLES: &str = "docs/examples";
const NODE_EXAMPLE: &str = "docs/examples/nats-worker";

/// The setting makes errors of the warnings of cargo too, such as an unused dependency.
const CLIPPY: &str = "cargo clippy --config build.warnings=\"deny\" --workspace --all-targets --all-features -- -D warnings";

/// Without libFuzzer itself, which would need a C++ compiler.
const FUZZ_CLIPPY: &str =
    "cargo clippy --no-default-features --target-dir ../../../target/lint -- -D warnings";

pub(crate) const LINTS: &[Check] = &[
    ("cargo fmt --all --check", "."),
    ("cargo xtask tidy", "."),
    ("rustfmt --check --edition 2024 cluster.rs protocol.rs server.rs", "xtask/programs"),
    (CLIPPY, "."),
    ("cargo doc --workspace --all-features --no-deps", "."),
    ("cargo fmt --check", "crates/protocol/fuzz"),
    (FUZZ_CLIPPY, "crates/protocol/fuzz"),
    ("cargo fmt --check", "crates/transport/fuzz"),
    (FUZZ_CLIPPY, "crates/transport/fuzz"),
    ("cargo fmt --check", "crates/session/fuzz"),
    (FUZZ_CLIPPY, "crates/session/fuzz"),
    ("cargo fmt --check", "crates/hmtp/fuzz"),
    (FUZZ_CLIPPY, "crates/hmtp/fuzz"),
    ("npm ci --no-audit --no-fund", HMTP_PEERS),
    ("npm run check", HMTP_PEERS),
    ("npm ci --no-audit --no-fund", CONSOLE),
    ("npm run check", CONSOLE),
    ("npm ci --no-audit --no-fund", NODE_EXAMPLE),
    ("npm run check", NODE_EXAMPLE),
    ("npm ci --no-audit --no-fund", ORDER_DESK),
    ("npm run check", ORDER_DESK),
    ("ruff format --check .", EXAMPLES),
    ("ruff check .", EXAMPLES),
    ("mypy .", EXAMPLES),
];

pub(crate) const TESTS: &[Check] =
    &[("cargo test --workspace --all-features --no-fail-fast -- --include-ignored", ".")];

const PEER_LINTS: &[Check] = &[
    ("cargo fmt --check", "benches/peers/socketioxide"),
    ("cargo clippy --target-dir ../../../target/lint -- -D warnings", "benches/peers/socketioxide"),
    ("npm ci --ignore-scripts --no-audit --no-fund", "benches/peers/socketio"),
    ("npm run check", "benches/peers/socketio"),
];

const GO_PEER_LINTS: &[Check] =
    &[("gofmt -d .", "benches/peers/centrifuge"), ("go vet .", "benches/peers/centrifuge")];

/// The lints do this as they go, and tests that are run without them need it too.
pub(crate) fn install_node_packages() -> Result {
    let mut installs = LINTS.iter().filter(|(line, _)| line.starts_with("npm ci"));
    installs.try_for_each(|(line, dir)| {
        shell::run(shell::command(line).current_dir(workspace_dir().join(dir)))
    })
}

/// These are apart from the other lints, since the product's tests must not need the peers.
pub(crate) fn peers() -> Result {
    if shell::probe("go version").is_none() {
        eprintln!("==> NOT CHECKED: benches/peers/centrifuge, as `go` is not on PATH");
        return run(&[PEER_LINTS]);
    }
    run(&[PEER_LINTS, GO_PEER_LINTS])
}

/// Runs every check, also after one has failed, so that a single run shows all that is wrong.
pub(crate) fn run(groups: &[&[Check]]) -> Result {
    let mut failures = String::new();
    for (line, dir) in groups.concat() {
        eprintln!("==> {line}");
        let mut command = shell::command(line);
        command.current_dir(workspace_dir().join(dir)).env("RUSTDOCFLAGS", "-D warnings");
        if let Err(error) = shell::run(&mut command) {
            failures += &format!("\n  `{line}` in {dir}: {error}");
        }
    }
    if !failures.is_empty() {
        return Err(format!("these checks failed:{failures}").into());
    }
    eprintln!("==> all checks passed");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_failure_is_named_and_a_missing_folder_is_one() {
        let error = run(&[&[("false", "."), ("true", ".")], &[("true", "absent")]]).unwrap_err();
        let failures: Vec<_> = error.to_string().lines().skip(1).map(str::to_owned).collect();
        assert_eq!(failures.len(), 2);
        assert!(failures[0].contains("`false`") && failures[1].contains("in absent"));
    }
}
