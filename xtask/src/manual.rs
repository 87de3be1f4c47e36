//! Has cargo confirm the packages, features and targets that the manual's commands name. Nothing is
//! compiled.

use std::fs;
use std::process::Command;

use crate::search_path::workspace_dir;
use crate::shell::{command, output};
use crate::workspace::PREFIX;
use crate::{Result, USAGE};

const TARGET_FLAGS: [&str; 4] = ["--bin", "--example", "--test", "--bench"];

pub(crate) fn faults() -> Result<Vec<String>> {
    let mut faults = Vec::new();
    for page in output(&mut command("git ls-files *.md"))?.lines() {
        let path = workspace_dir().join(page);
        if path.is_file() && !path.is_symlink() {
            for line in commands(&fs::read_to_string(path)?) {
                faults.extend(check(&line).err().map(|fault| format!("{page}: `{line}`: {fault}")));
            }
        }
    }
    Ok(faults)
}

/// The cargo commands in a page's code, each from its subcommand on. A manifest's line that depends
/// on one of our crates counts as an `add`.
fn commands(page: &str) -> Vec<String> {
    let mut code = Vec::new();
    for (index, part) in page.replace("\\\n", " ").split("```").enumerate() {
        match index % 2 {
            0 => code.extend(part.split('`').skip(1).step_by(2).map(|it| it.replace('\n', " "))),
            _ => code.extend(part.lines().map(str::to_owned)),
        }
    }
    let mut commands = Vec::new();
    for line in &code {
        if let Some((name, rest)) = line.split_once(" = ").filter(|_| line.starts_with(PREFIX)) {
            let list = rest.split(['[', ']']).nth(1).unwrap_or_default();
            commands.push(format!("add {name} --features={}", list.replace(['"', ' '], "")));
        }
        for part in line.split('#').take(1).flat_map(|line| line.split(['|', '&', ';'])) {
            let words = part.split_whitespace().skip_while(|word| *word != "cargo").skip(1);
            commands.push(Vec::from_iter(words.take_while(|word| *word != "--")).join(" "));
        }
    }
    commands.retain(|command| !command.is_empty());
    commands
}

fn check(line: &str) -> Result {
    let words = Vec::from_iter(line.split([' ', '=']));
    let value_of =
        |flags: &[&str]| words.windows(2).find(|pair| flags.contains(&pair[0])).map(|pair| pair[1]);
    let package = match words[..] {
        ["xtask", task, ..] if !USAGE.contains(&format!("\n  {task} ")) => {
            return Err("xtask has no such command".into());
        }
        ["xtask", ..] => return Ok(()),
        ["add" | "install", ..] => words.iter().copied().find(|word| word.starts_with(PREFIX)),
        _ => value_of(&["-p", "--package"]),
    };
    let selection = match (value_of(&["--path"]), package) {
        (Some(dir), _) => format!(" --manifest-path {dir}/Cargo.toml"),
        (None, Some(package)) => format!(" --package {package}"),
        (None, None) if matches!(words[0], "add" | "install") => return Ok(()),
        (None, None) if words.contains(&"--workspace") => " --workspace".to_owned(),
        (None, None) => String::new(),
    };

    // This is also refused for a package that does not exist.
    let mut tree = command(&format!("cargo tree --depth 0{selection} --features"));
    if let Some(refusal) = refusal(tree.arg(value_of(&["-F", "--features"]).unwrap_or_default()))? {
        return Err(refusal.lines().next().unwrap_or_default().into());
    }
    for flag in TARGET_FLAGS {
        // A name in capitals is for the reader to fill in.
        if let Some(name) = value_of(&[flag]).filter(|name| name.contains(char::is_lowercase))
            && !targets(&selection, flag)?.iter().any(|target| target == name)
        {
            return Err(format!("cargo knows no `{flag} {name}`").into());
        }
    }
    let needs_binary = matches!(words[0], "run" | "install") && !words.contains(&"--example");
    if needs_binary && targets(&selection, "--bin")?.is_empty() {
        return Err("the package has no binary".into());
    }
    Ok(())
}

/// Cargo lists the targets of a kind when their flag is given no name.
fn targets(selection: &str, flag: &str) -> Result<Vec<String>> {
    let listing = refusal(&mut command(&format!("cargo build{selection} {flag}")))?;
    let lines = listing.iter().flat_map(|listing| listing.lines());
    Ok(lines.filter_map(|line| line.strip_prefix("    ")).map(str::to_owned).collect())
}

/// What cargo says, if it fails.
fn refusal(cargo: &mut Command) -> Result<Option<String>> {
    let output = cargo.env("CARGO_TERM_COLOR", "never").output()?;
    Ok((!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_found_in_spans_blocks_and_manifests() {
        let page = "Let cargo do `cargo run\n-p a`.\n```sh\nX=1 cargo test \\\n --test b -- c\n\
            cargo bench | less # cargo d\nmatssocket-e = { features = [\"f\", \"g\"] }\n```";
        let expected = ["run -p a", "test --test b", "bench", "add matssocket-e --features=f,g"];
        assert_eq!(commands(page), expected);
    }

    #[test]
    fn one_wrong_name_fails_a_command() {
        let cases = [
            ("xtask tidy", "tidy", "tid"),
            ("add matssocket-server --features=tls,nats", "nats", "kafka"),
            ("add matssocket-server", "server", "serve"),
            ("install --path crates/cli", "cli", "clj"),
            ("install --path crates/cli", "cli", "server"),
            ("run -p matssocket-hmtp --example tic_tac_toe", "hmtp", "server"),
            ("test --workspace --test bounds", "bounds", "bound"),
        ];
        for (line, right, wrong) in cases {
            check(line).unwrap();
            assert!(check(&line.replace(right, wrong)).is_err(), "{wrong} in {line}");
        }
    }
}
