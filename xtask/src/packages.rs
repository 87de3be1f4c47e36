//! What can be said of the published packages without compiling them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::shell::{command, output};
use crate::workspace::{self, Crate, Graph};

const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

/// The packages that one of these brings in have it in their names.
const SERVER_FEATURES: [&str; 4] = ["sqlite", "postgres", "nats", "hmtp"];

pub(crate) fn faults() -> Result<Vec<String>> {
    let mut faults = Vec::new();
    for package in workspace::published()? {
        faults.extend(missing_files(&package)?);
    }
    for feature in SERVER_FEATURES {
        faults.extend(stowaways(feature)?);
    }
    Ok(faults)
}

fn missing_files(package: &Crate) -> Result<Vec<String>> {
    let mut list =
        command("cargo package --list --allow-dirty --no-metadata --exclude-lockfile --package");
    let files = output(list.arg(&package.name))?;
    let mut needed = Vec::from(LICENCES.map(PathBuf::from));
    for file in files.lines().filter(|file| file.starts_with("src/") && file.ends_with(".rs")) {
        needed.extend(included(file, &fs::read_to_string(package.dir.join(file))?));
    }
    needed.retain(|path| !files.lines().any(|file| Path::new(file).starts_with(path)));
    Ok(needed.iter().map(|path| format!("{} lacks {}", package.name, path.display())).collect())
}

/// The files that a source includes, or their folder where `concat!` puts a path together.
fn included(file: &str, source: &str) -> Vec<PathBuf> {
    let calls = ["include_str!(", "include_bytes!("].map(|call| source.split(call).skip(1));
    let literals = calls.into_iter().flatten().filter_map(|rest| rest.split('"').nth(1));
    let resolve = |literal: &str| {
        let mut path = Path::new(file).with_file_name("");
        for part in literal.split('/') {
            if part != ".." || path.ends_with("..") || !path.pop() {
                path.push(part);
            }
        }
        path
    };
    literals.map(resolve).collect()
}

/// What a user of one feature would compile of the others.
fn stowaways(feature: &str) -> Result<Vec<String>> {
    const SERVER: &str = "matssocket-server";
    let graph = Graph::of(SERVER, &["--no-default-features", "--features", feature])?;
    let is_foreign =
        |name: &&str| SERVER_FEATURES.iter().any(|it| *it != feature && name.contains(it));
    let foreign = graph.reached_from(SERVER, &[]).into_iter().filter(is_foreign);
    Ok(foreign.map(|name| format!("{SERVER} with only `{feature}` compiles {name}")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_included_path_is_taken_from_the_package_root_even_if_it_leaves() {
        let source = r#"include_str!("a.sql") include_str!(concat!("../../web/", $name))
            include_bytes!("../../../../docs/a.png")"#;
        let expected = ["src/admin/a.sql", "web", "../../docs/a.png"].map(PathBuf::from);
        assert_eq!(included("src/admin/mod.rs", source), expected);
    }
}
