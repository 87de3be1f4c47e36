//! Checks and chores of the matssocket workspace. Run `cargo xtask` for the list.

mod apt;
mod checks;
mod dev_dependencies;
mod layers;
mod manual;
mod outside;
mod packages;
#[path = "../../crates/testkit/src/search_path.rs"]
mod search_path;
mod setup;
mod shell;
mod tools;
mod unpack;
mod workspace;

use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const TESTAPP: &str = "matssocket-testapp";

const USAGE: &str = "\
Usage: cargo xtask <COMMAND>

Commands:
  test            Set up, lint, and run every test, also those that need other programs
  lint            Check formatting, clippy, rustdoc, and the sources in other languages
  tidy            Of those checks, only the crates' layers, packages, dev-dependencies and manual
  lint-peers      Check the sources of the servers that the benchmark compares with
  setup           Find or install the programs that the checks need
  outside         Use the crates from outside the checkout: [packages] [git] [features], or all
  fixtures        Write this version's stored data, for every later version to open
  sim             Simulate nodes and clients under faults (--help for more)
  chaos           Break real processes under load, and count the messages (--help for more)
  bench           Run this server and its peers on the same work (--help for more)
  bench-features  Time each feature, and how costs grow (--help for more)
  fuzz            Fuzz the parsers: [--minutes N] [TARGET]..., by default each for ten minutes";

fn main() -> ExitCode {
    let given: Vec<_> = std::env::args_os().skip(1).collect();
    let arguments: Vec<_> = given.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let with_servers = |name, server| {
        setup::for_servers().and_then(|()| tools::run_program(name, Some(server), &given[1..]))
    };
    let outcome = match arguments[..] {
        ["test"] => setup::for_tests().and_then(|()| checks::run(&[checks::LINTS, checks::TESTS])),
        ["lint"] => setup::for_lints().and_then(|()| checks::run(&[checks::LINTS])),
        ["tidy"] => tidy(),
        ["lint-peers"] => setup::for_lints().and_then(|()| checks::peers()),
        ["setup"] => setup::for_tests().and_then(|()| checks::install_node_packages()),
        ["outside", ref parts @ ..] => setup::for_outside().and_then(|()| outside::check(parts)),
        ["fixtures"] => setup::for_servers().and_then(|()| tools::write_fixtures()),
        ["sim", ..] => tools::run_program("sim", None, &given[1..]),
        ["chaos", ..] => with_servers("chaos", TESTAPP),
        ["bench", ..] => with_servers("compare", TESTAPP),
        ["bench-features", ..] => with_servers("features", "matssocket"),
        ["fuzz", ref rest @ ..] => tools::fuzz(rest),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn tidy() -> Result {
    let faults =
        [layers::faults()?, packages::faults()?, dev_dependencies::faults()?, manual::faults()?]
            .concat();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n       ").into()) }
}
