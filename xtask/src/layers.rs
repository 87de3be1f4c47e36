//! Holds the crates to the table in `docs/architecture.md`.

use std::fs;

use crate::Result;
use crate::search_path::workspace_dir;
use crate::workspace::{self, Graph, PREFIX};

/// Whoever uses these does not thereby know what they are made of.
const PUBLIC_API: &[&str] = &["matssocket-engine", "matssocket-server"];

struct Row<'a> {
    packages: Vec<String>,
    never_knows: Vec<&'a str>,
}

pub(crate) fn faults() -> Result<Vec<String>> {
    let page = fs::read_to_string(workspace_dir().join("docs/architecture.md"))?;
    let (rows, crates) = (rows(&page), workspace::crates()?);
    let mut faults = Vec::new();
    for it in &crates {
        faults.extend(faults_of(&it.name, &Graph::of(&it.name, &["--all-features"])?, &rows));
    }
    let listed = rows.iter().flat_map(|row| &row.packages);
    let absent = listed.filter(|name| !crates.iter().any(|it| it.name == **name));
    faults.extend(absent.map(|name| format!("{name} is in the table, but not in crates/")));
    Ok(faults)
}

fn rows(page: &str) -> Vec<Row<'_>> {
    fn quoted(cell: &str) -> impl Iterator<Item = &str> {
        cell.split('`').skip(1).step_by(2)
    }
    let table = page.lines().skip_while(|line| !line.starts_with("| Crate |")).skip(2);
    let lines = table.take_while(|line| line.starts_with('|'));
    let cells = lines.filter_map(|line| Some((line.split('|').nth(1)?, line.split('|').nth(3)?)));
    let rows = cells.map(|(folders, never_knows)| Row {
        packages: quoted(folders).map(|folder| format!("{PREFIX}{folder}")).collect(),
        never_knows: quoted(never_knows).collect(),
    });
    rows.collect()
}

fn faults_of(package: &str, graph: &Graph, rows: &[Row]) -> Vec<String> {
    let row_of = |name: &str| rows.iter().position(|row| row.packages.iter().any(|it| it == name));
    let Some(row) = row_of(package) else {
        return vec![format!("{package} has no row in the table")];
    };
    let fault = |name| match rows[row].never_knows.iter().find(|family| is_of(name, family)) {
        Some(family) => Some(format!("{package} depends on {name}, but never knows `{family}`")),
        None if row_of(name).is_some_and(|other| other >= row) => {
            Some(format!("{package} depends on {name}, which is not above it"))
        }
        None => None,
    };
    graph.reached_from(package, PUBLIC_API).into_iter().filter_map(fault).collect()
}

/// The family `store` has `matssocket-store` and `matssocket-store-sqlite`.
fn is_of(package: &str, family: &str) -> bool {
    let names = [Some(package), package.strip_prefix(PREFIX)].into_iter().flatten();
    (names.filter_map(|name| name.strip_prefix(family)))
        .any(|rest| rest.is_empty() || rest.starts_with('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "\
| Crate | Its job | Never knows |
|---|---|---|
| `engine` | Drives a `store` | |
| `auth`, `client` | | SQL (`sqlx`) |
| `cli` | | |
";

    fn check(package: &str, tree: &str, expected: &[&str]) {
        let graph = Graph::parse(&format!("0:{package} v1\n{tree}"));
        assert_eq!(faults_of(package, &graph, &rows(TABLE)), expected);
    }

    #[test]
    fn a_forbidden_family_is_found_at_any_depth_but_not_behind_the_public_api() {
        let behind_engine = "1:matssocket-engine v1\n2:pool v1\n3:sqlx-core v1\n1:sqlxy v1\n";
        check("matssocket-auth", behind_engine, &[]);
        check(
            "matssocket-auth",
            &format!("{behind_engine}1:pool v1 (*)"),
            &["matssocket-auth depends on sqlx-core, but never knows `sqlx`"],
        );
    }

    #[test]
    fn a_crate_has_a_row_and_depends_only_on_rows_above() {
        check("matssocket-cli", "1:matssocket-auth v1", &[]);
        check("matssocket-new", "", &["matssocket-new has no row in the table"]);
        for other in ["matssocket-client", "matssocket-cli"] {
            let fault = format!("matssocket-auth depends on {other}, which is not above it");
            check("matssocket-auth", &format!("1:{other} v1"), &[&fault]);
        }
    }
}
