//! Finds unused dev-dependencies. Cargo's own lint finds the other kinds.

use std::fs;
use std::path::Path;

use crate::{Result, workspace};

pub(crate) fn faults() -> Result<Vec<String>> {
    let mut faults = Vec::new();
    for it in workspace::crates()? {
        let text = sources(&it.dir)?;
        // A crate depends on itself to turn its features on.
        let others = it.keys("dev-dependencies").filter(|name| *name != it.name);
        let unused = others.filter(|name| !is_named(name, &text));
        faults.extend(unused.map(|name| format!("{} never names {name}", it.name)));
    }
    Ok(faults)
}

/// Markdown too, since its snippets may be doctests.
fn sources(dir: &Path) -> Result<String> {
    let mut text = String::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "rs" || it == "md") {
            text += &fs::read_to_string(path)?;
        } else if path.is_dir() && !["node_modules", "fuzz"].iter().any(|it| path.ends_with(it)) {
            text += &sources(&path)?;
        }
    }
    Ok(text)
}

fn is_named(package: &str, source: &str) -> bool {
    let path = format!("{}::", package.replace('-', "_"));
    let is_whole = |at| !source[..at].ends_with(|c: char| c.is_alphanumeric() || "_:".contains(c));
    source.match_indices(&path).any(|(at, _)| is_whole(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_start_of_a_path_names_a_package() {
        let source = "use axum::http::Uri; tokio_util::sync::x(); // rand";
        assert!(["axum", "tokio-util"].iter().all(|name| is_named(name, source)));
        assert!(!["http", "tokio", "util", "rand"].iter().any(|name| is_named(name, source)));
    }
}
