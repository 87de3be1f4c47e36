//! The commands that build a program of the workspace, and run it.

use std::ffi::OsString;
use std::fs;

use crate::Result;
use crate::search_path::{tools_dir, workspace_dir};
use crate::shell::{command, probe, program, run};

/// Each fuzz target, behind the crate that it is for.
const FUZZ_TARGETS: &[(&str, &str)] = &[
    ("protocol", "envelopes"),
    ("transport", "reader"),
    ("session", "stored"),
    ("session", "export"),
    ("hmtp", "hessian"),
];

/// Runs a program of the workspace, and first builds the `server` that it starts.
pub(crate) fn run_program(name: &str, server: Option<&str>, arguments: &[OsString]) -> Result {
    // The whole workspace, since another choice of packages would build their dependencies anew.
    let mut build = command(&format!("cargo build --release --workspace --bin matssocket-{name}"));
    run(build.args(server.iter().flat_map(|server| ["--bin", server])))?;
    let target = std::env::current_exe()?.ancestors().nth(2).ok_or("no target folder")?.to_owned();
    run(program(target.join(format!("release/matssocket-{name}"))).args(arguments))
}

pub(crate) fn write_fixtures() -> Result {
    let line = "cargo test --workspace --all-features --test server stored_data::this_version";
    run(command(line).args(["--", "--include-ignored"]).env("MATSSOCKET_KEEP_FIXTURES", "1"))
}

/// Takes `[--minutes N] [TARGET]...`.
pub(crate) fn fuzz(arguments: &[&str]) -> Result {
    let (minutes, names) = match arguments {
        ["--minutes", minutes, names @ ..] => (minutes.parse::<u16>().ok(), names),
        names => (Some(10), names),
    };
    let minutes = minutes.filter(|minutes| *minutes > 0).ok_or("--minutes takes 1 or more")?;
    let known: Vec<_> = FUZZ_TARGETS.iter().map(|(_, name)| *name).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        return Err(format!("`{name}` is no fuzz target; there are {}", known.join(", ")).into());
    }
    if probe("cargo fuzz --version").is_none() {
        run(command("cargo install --debug cargo-fuzz --root").arg(tools_dir()))?;
    }
    let mut chosen =
        FUZZ_TARGETS.iter().filter(|(_, name)| names.is_empty() || names.contains(name));
    chosen.try_for_each(|(folder, name)| fuzz_one(folder, name, minutes))
}

fn fuzz_one(folder: &str, name: &str, minutes: u16) -> Result {
    let dir = workspace_dir().join(format!("crates/{folder}/fuzz"));
    let corpus = dir.join("corpus").join(name);
    fs::create_dir_all(&corpus)?;
    // The parsers forbid unsafe code, and without a sanitizer the stable toolchain will do.
    let mut fuzz = command(&format!("cargo fuzz run {name} --sanitizer none --debug-assertions"));
    fuzz.current_dir(&dir).arg("--target-dir").arg(workspace_dir().join("target/fuzz"));
    fuzz.arg(corpus).args(Some(dir.join("seeds").join(name)).filter(|seeds| seeds.is_dir()));
    let seconds = u32::from(minutes) * 60;
    run(fuzz.args(["--", &format!("-dict={name}.dict"), &format!("-max_total_time={seconds}")]))
}
