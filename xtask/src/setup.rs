use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use crate::{
    Result, apt,
    search_path::{locate, locate_jar, tools_dir, workspace_dir},
    shell::{command, probe, run},
    unpack,
};

/// A Debian package that the checks need.
pub(crate) struct Package {
    pub(crate) name: &'static str,
    /// The package counts as present if the first of these runs, or if its library is there.
    pub(crate) programs: &'static [&'static str],
    /// Whether installing it adds a system service of the same name.
    pub(crate) has_service: bool,
}

const POSTGRES: Package = Package {
    name: "postgresql",
    programs: &["initdb", "postgres", "psql", "pg_dump"],
    has_service: true,
};

const NATS: Package =
    Package { name: "nats-server", programs: &["nats-server"], has_service: true };

const CURL: Package = Package { name: "curl", programs: &["curl"], has_service: false };

const TEST_PACKAGES: &[Package] = &[
    POSTGRES,
    Package { name: "pgbouncer", programs: &["pgbouncer"], has_service: true },
    NATS,
    Package { name: "nginx", programs: &["nginx"], has_service: true },
    CURL,
    Package { name: "openssl", programs: &["openssl"], has_service: false },
    Package { name: "chromium", programs: &["chromium"], has_service: false },
    Package { name: "libhessian-java", programs: &[], has_service: false },
];

const OLDEST_JAVA: [u32; 1] = [25];
const OLDEST_NODE: [u32; 2] = [26, 0];
const OLDEST_PYTHON: [u32; 2] = [3, 15];

pub(crate) fn for_lints() -> Result {
    provide_rust_component("rustfmt", "cargo fmt --version")?;
    provide_rust_component("clippy", "cargo clippy --version")?;
    provide_node()?;
    provide_python_checkers()
}

pub(crate) fn for_tests() -> Result {
    provide_packages(TEST_PACKAGES)?;
    provide_java()?;
    for_lints()
}

pub(crate) fn for_servers() -> Result {
    provide_packages(&[POSTGRES, NATS])
}

pub(crate) fn for_outside() -> Result {
    provide_rust_component("clippy", "cargo clippy --version")?;
    provide_packages(&[CURL])
}

fn provide_packages(packages: &[Package]) -> Result {
    let missing: Vec<_> = packages.iter().filter(|it| it.version().is_none()).collect();
    if !missing.is_empty() {
        let names = missing.iter().map(|package| package.name).collect::<Vec<_>>().join(", ");
        eprintln!("==> installing {names}");
        let installed =
            if apt::is_allowed() { apt::install(&missing) } else { unpack::unpack(&missing) };
        installed.map_err(|error| format!("cannot install {names}; put them on PATH: {error}"))?;
    }
    for package in packages {
        let version = package.version();
        report(package.name, &version.ok_or(format!("{} cannot be used", package.name))?);
    }
    Ok(())
}

impl Package {
    fn version(&self) -> Option<String> {
        let argument = match self.name {
            // Before 3.2, openssl knows only the subcommand.
            "openssl" => "version",
            "nginx" => "-v",
            "libhessian-java" => return Some(locate_jar("hessian.jar")?.display().to_string()),
            _ => "--version",
        };
        probe(&format!("{} {argument}", self.programs[0]))
    }
}

fn report(name: &str, version: &str) {
    eprintln!("{name:>12}: {version}");
}

fn provide_rust_component(name: &str, version_command: &str) -> Result {
    if probe(version_command).is_none() {
        run(&mut command(&format!("rustup component add {name}")))
            .map_err(|error| format!("cannot install {name}; add it to the toolchain: {error}"))?;
    }
    report(name, &probe(version_command).ok_or(format!("`{version_command}` fails"))?);
    Ok(())
}

fn provide_node() -> Result {
    let version = || {
        let node = probe("node --version").filter(|version| is_recent_node(version))?;
        Some(format!("{node}, npm {}", probe("npm --version")?))
    };
    if version().is_none() {
        // Debian's build comes second: it may be too old, and cannot run from another folder.
        if locate("micromamba").is_some() {
            install_from_conda_forge("nodejs=26", &["node", "npm", "npx"])?;
        } else if apt::is_allowed()
            && apt::candidate("nodejs")?.is_some_and(|it| is_recent_node(&it))
        {
            apt::install(&[&Package { name: "npm", programs: &["npm"], has_service: false }])?;
        }
    }
    let [major, minor] = OLDEST_NODE;
    let advice = format!(
        "Node.js {major}.{minor} or later is needed, with npm; put it on PATH, or install \
         micromamba so that it can be fetched from conda-forge"
    );
    report("node", &version().ok_or(advice)?);
    Ok(())
}

fn provide_java() -> Result {
    let version = || probe("javac --version").filter(|version| is_at_least(version, OLDEST_JAVA));
    let [major] = OLDEST_JAVA;
    if version().is_none() {
        if locate("micromamba").is_some() {
            install_from_conda_forge(&format!("openjdk={major}"), &["java", "javac"])?;
        } else if apt::is_allowed() {
            let name = "openjdk-25-jdk-headless";
            // Not every Debian has it, and then the advice below is of more use than apt's error.
            _ = apt::install(&[&Package { name, programs: &[], has_service: false }]);
        }
    }
    let advice = format!(
        "a JDK of version {major} or later is needed; put it on PATH, or install micromamba so \
         that it can be fetched from conda-forge"
    );
    report("java", &version().ok_or(advice)?);
    Ok(())
}

fn is_recent_node(version: &str) -> bool {
    is_at_least(version, OLDEST_NODE)
}

fn is_at_least<const N: usize>(version: &str, oldest: [u32; N]) -> bool {
    let numbers = version.trim_start_matches(|c: char| !c.is_ascii_digit());
    numbers.split('.').map_while(|it| it.parse::<u32>().ok()).ge(oldest)
}

fn install_from_conda_forge(package: &str, programs: &[&str]) -> Result {
    let prefix = tools_dir().join(programs[0]);
    let mut create = command("micromamba create --yes --override-channels -c conda-forge");
    create.arg(package).arg("--root-prefix").arg(tools_dir().join("micromamba"));
    run(create.arg("--prefix").arg(&prefix))?;
    link_programs(&prefix, programs)
}

/// They get an environment of their own, at the versions that the examples name.
fn provide_python_checkers() -> Result {
    const CHECKERS: [&str; 2] = ["ruff", "mypy"];
    let version = || probe("python3 -m ensurepip --version").and(probe("python3 --version"));
    if version().is_none() && apt::is_allowed() {
        apt::install(&[&Package { name: "python3-venv", programs: &[], has_service: false }])?;
    }
    let [major, minor] = OLDEST_PYTHON;
    let advice = format!("Python {major}.{minor} or later is needed, with venv; put it on PATH");
    report("python", &version().filter(|it| is_at_least(it, OLDEST_PYTHON)).ok_or(advice)?);

    let prefix = tools_dir().join("python");
    if !prefix.join("bin/pip").is_file() {
        run(command("python3 -m venv --clear").arg(&prefix))?;
    }
    let mut install = Command::new(prefix.join("bin/pip"));
    install.args(["install", "--quiet", "--disable-pip-version-check", "--requirement"]);
    run(install.arg(workspace_dir().join("docs/examples/checkers.txt")))?;
    link_programs(&prefix, &CHECKERS)?;
    for name in CHECKERS {
        report(name, &probe(&format!("{name} --version")).ok_or(format!("{name} does not run"))?);
    }
    Ok(())
}

fn link_programs(prefix: &Path, programs: &[&str]) -> Result {
    let bin = tools_dir().join("bin");
    fs::create_dir_all(&bin)?;
    for program in programs {
        let _ = fs::remove_file(bin.join(program));
        symlink(prefix.join("bin").join(program), bin.join(program))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn node_versions_compare_by_number() {
        assert!(["v26.0.0", "v100.0.0", "26.19.2+dfsg-1"].into_iter().all(is_recent_node));
        assert!(!["v25.9.0", "18.20.4+dfsg-1", "(none)", ""].into_iter().any(is_recent_node));
    }
}
