//! Small programs, each on one of the crates.

use std::fs;
use std::path::PathBuf;

use super::cargo;
use super::source::{Source, lock_versions};
use crate::Result;
use crate::search_path::workspace_dir;
use crate::shell::{command, run};

const TOKIO: &str =
    r#"tokio = { version = "1", features = ["rt-multi-thread", "macros", "time"] }"#;

/// The files in `xtask/programs`, with their dependencies. `@` stands for the source.
const PROGRAMS: [(&str, &[&str]); 3] = [
    ("protocol", &["matssocket-protocol = { @ }"]),
    ("cluster", &["matssocket-cluster = { @ }", TOKIO]),
    ("server", &["matssocket-server = { @ }", "matssocket-client = { @ }", TOKIO]),
];

const EXAMPLE_STORE: &[&str] = &[
    "matssocket-store = { @ }",
    r#"parking_lot = "*""#,
    r#"postcard = { version = "*", default-features = false, features = ["use-std"] }"#,
    r#"serde = { version = "*", features = ["derive"] }"#,
    r#"tempfile = "*""#,
    "[dev-dependencies]",
    r#"matssocket-store = { @, features = ["conformance"] }"#,
    TOKIO,
];

pub(super) fn run_all(source: &Source) -> Result {
    for (name, dependencies) in PROGRAMS {
        let dir = package(source, &format!("on-{name}"), dependencies)?;
        let program = workspace_dir().join(format!("xtask/programs/{name}.rs"));
        fs::copy(program, dir.join("src/main.rs"))?;
        lock_versions(&dir)?;
        run(cargo("run --quiet").current_dir(dir))?;
    }
    let dir = package(source, "matssocket-example-store", EXAMPLE_STORE)?;
    run(command("cp -R crates/example-store/src crates/example-store/tests").arg(&dir))?;
    lock_versions(&dir)?;
    run(cargo("test --quiet --test store").current_dir(dir))
}

fn package(source: &Source, name: &str, dependencies: &[&str]) -> Result<PathBuf> {
    eprintln!("==> {name}");
    let dir = source.dir().join(name);
    fs::create_dir_all(dir.join("src"))?;
    let dependencies = dependencies.join("\n").replace('@', &source.dependency());
    let head = format!("[package]\nname = {name:?}\nedition = \"2024\"");
    fs::write(dir.join("Cargo.toml"), format!("{head}\n[dependencies]\n{dependencies}\n"))?;
    Ok(dir)
}
