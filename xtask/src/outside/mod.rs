//! Uses the crates as somebody would who has no checkout.

mod binary;
mod programs;
mod source;

use std::process::Command;

use crate::search_path::workspace_dir;
use crate::shell::{command, run};
use crate::{Result, workspace};
use source::Source;

const PARTS: [&str; 3] = ["packages", "git", "features"];

/// Takes `[PART]...`.
pub(crate) fn check(parts: &[&str]) -> Result {
    for part in if parts.is_empty() { &PARTS } else { parts } {
        match *part {
            "packages" => use_from(Source::packages()?)?,
            "git" => use_from(Source::git()?)?,
            "features" => each_feature_by_itself()?,
            _ => return Err(format!("`{part}` is none of {}", PARTS.join(", ")).into()),
        }
        eprintln!("==> {part}: passed");
    }
    Ok(())
}

fn use_from(source: Source) -> Result {
    programs::run_all(&source)?;
    binary::try_out(&source.install()?)
}

fn each_feature_by_itself() -> Result {
    for package in workspace::published()? {
        let features = package.keys("features").filter(|feature| *feature != "default");
        for feature in std::iter::once("").chain(features) {
            eprintln!("==> {} [{feature}]", package.name);
            let mut clippy = cargo("clippy --no-deps --no-default-features --package");
            run(clippy.args([&package.name, "--features", feature, "--", "-D", "warnings"]))?;
        }
    }
    Ok(())
}

/// All these builds share one folder and one profile, so that dependencies compile once.
fn cargo(arguments: &str) -> Command {
    let mut cargo = command(&format!("cargo {arguments}"));
    cargo.env("CARGO_TARGET_DIR", workspace_dir().join("target/outside"));
    cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
    cargo
}
