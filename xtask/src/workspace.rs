//! The workspace's crates, as their manifests and cargo describe them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use crate::Result;
use crate::search_path::workspace_dir;
use crate::shell::{command, output};

/// What the name of each of our packages begins with.
pub(crate) const PREFIX: &str = "matssocket-";

/// A folder of `crates/`.
pub(crate) struct Crate {
    pub(crate) name: String,
    pub(crate) dir: PathBuf,
    manifest: String,
}

pub(crate) fn crates() -> Result<Vec<Crate>> {
    let mut crates = Vec::new();
    for entry in fs::read_dir(workspace_dir().join("crates"))? {
        let entry = entry?;
        let (name, dir) = (format!("{PREFIX}{}", entry.file_name().display()), entry.path());
        if let Ok(manifest) = fs::read_to_string(dir.join("Cargo.toml")) {
            crates.push(Crate { name, dir, manifest });
        }
    }
    crates.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(crates)
}

pub(crate) fn published() -> Result<Vec<Crate>> {
    let is_published = |it: &Crate| !it.keys("package").any(|key| key == "publish");
    Ok(crates()?.into_iter().filter(is_published).collect())
}

impl Crate {
    /// The keys of one table of the manifest, each up to its first dot.
    pub(crate) fn keys(&self, table: &str) -> impl Iterator<Item = &str> {
        let header = format!("[{table}]");
        let lines = self.manifest.lines().skip_while(move |line| *line != header).skip(1);
        (lines.take_while(|line| !line.starts_with('[')))
            .filter(|line| line.starts_with(char::is_alphabetic))
            .filter_map(|line| line.split([' ', '.', '=']).next())
    }
}

/// What a user compiles who depends on one package: each package, and those it depends on.
pub(crate) struct Graph(BTreeMap<String, BTreeSet<String>>);

impl Graph {
    /// `flags` are cargo's, to choose the package's features.
    pub(crate) fn of(package: &str, flags: &[&str]) -> Result<Self> {
        let mut tree = command("cargo tree --edges no-dev --prefix depth --format :{p} --package");
        Ok(Self::parse(&output(tree.arg(package).args(flags))?))
    }

    /// Each line is a depth, a colon and a package.
    pub(crate) fn parse(tree: &str) -> Self {
        let (mut edges, mut path) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::<String>::new());
        for (depth, package) in tree.lines().filter_map(|line| line.split_once(':')) {
            let name = package.split(' ').next().unwrap_or_default().to_owned();
            path.truncate(depth.parse().unwrap_or_default());
            if let Some(parent) = path.last() {
                edges.entry(parent.clone()).or_default().insert(name.clone());
            }
            path.push(name);
        }
        Self(edges)
    }

    /// All that `package` depends on, however indirectly, but not what lies behind the `opaque`.
    pub(crate) fn reached_from(&self, package: &str, opaque: &[&str]) -> BTreeSet<&str> {
        let (mut reached, mut waiting) = (BTreeSet::new(), vec![package]);
        while let Some(next) = waiting.pop() {
            for name in self.0.get(next).into_iter().flatten().map(String::as_str) {
                if reached.insert(name) && !opaque.contains(&name) {
                    waiting.push(name);
                }
            }
        }
        reached
    }
}
