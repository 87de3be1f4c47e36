//! The two ways to get the crates: as `cargo package` makes them, and by git URL.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::cargo;
use crate::search_path::workspace_dir;
use crate::shell::{command, output, run};
use crate::{Result, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A temporary folder in which to use the crates, and where they come from.
pub(super) struct Source {
    dir: PathBuf,
    git: Option<Commit>,
}

struct Commit {
    url: String,
    rev: String,
}

impl Source {
    /// The working tree's packages, which stand in for the registry's through `[patch]`.
    pub(super) fn packages() -> Result<Self> {
        let (source, published) = (Self::new(None)?, workspace::published()?);
        let mut package =
            cargo("package --quiet --allow-dirty --no-verify --no-metadata --exclude-lockfile");
        run(package.args(published.iter().flat_map(|it| ["--package", &it.name])))?;
        let mut patches = String::from("[patch.crates-io]\n");
        for name in published.iter().map(|it| &it.name) {
            let archive = format!("target/outside/package/{name}-{VERSION}.crate");
            // With the archive's fixed dates, cargo would take an earlier build to be fresh.
            run(command("tar -xzmf").arg(archive).arg("-C").arg(&source.dir))?;
            patches += &format!("{name}.path = \"{name}-{VERSION}\"\n");
        }
        fs::create_dir(source.dir.join(".cargo"))?;
        fs::write(source.dir.join(".cargo/config.toml"), patches)?;
        Ok(source)
    }

    /// The last commit.
    pub(super) fn git() -> Result<Self> {
        let rev = output(&mut command("git rev-parse HEAD"))?.trim().to_owned();
        Self::new(Some(Commit { url: format!("file://{}", workspace_dir().display()), rev }))
    }

    fn new(git: Option<Commit>) -> Result<Self> {
        // The same path each time, or every run would leave its own builds in the target folder.
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(workspace_dir());
        let dir = env::temp_dir().join(format!("matssocket-outside-{hash:x}"));
        _ = fs::remove_dir_all(&dir);
        fs::create_dir(&dir)?;
        Ok(Self { dir, git })
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    /// The keys that make a dependency come from here.
    pub(super) fn dependency(&self) -> String {
        match &self.git {
            Some(Commit { url, rev }) => format!("git = {url:?}, rev = {rev:?}"),
            None => format!("version = {VERSION:?}"),
        }
    }

    /// Installs the binary, and gives its path.
    pub(super) fn install(&self) -> Result<PathBuf> {
        eprintln!("==> cargo install");
        let mut install = cargo("install --debug --locked --root .");
        if let Some(Commit { url, rev }) = &self.git {
            install.args(["--git", url, "--rev", rev, "matssocket-cli"]);
        } else {
            let package = self.dir.join(format!("matssocket-cli-{VERSION}"));
            lock_versions(&package)?;
            install.arg("--path").arg(package);
        }
        run(install.current_dir(&self.dir))?;
        Ok(self.dir.join("bin/matssocket"))
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.dir);
    }
}

/// Gives a package the workspace's versions of other people's crates.
pub(super) fn lock_versions(package: &Path) -> Result {
    fs::copy(workspace_dir().join("Cargo.lock"), package.join("Cargo.lock"))?;
    run(cargo("update --quiet --workspace").current_dir(package))
}
