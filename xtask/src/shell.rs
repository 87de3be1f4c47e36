use std::{
    env,
    ffi::OsStr,
    process::{Command, Stdio},
};

use crate::{
    Result,
    search_path::{search_path, workspace_dir},
};

/// A command from words with spaces between. It runs in the workspace, and both it and its
/// children find the programs that setup provided.
pub(crate) fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = program(words.next().unwrap_or_default());
    command.args(words);
    command
}

/// The same for a program whose path may hold spaces.
pub(crate) fn program(path: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(path);
    command.current_dir(workspace_dir());
    command.envs(env::join_paths(search_path()).map(|path| ("PATH", path)));
    // `cargo run` describes xtask in these. Build scripts that watch them would run again each
    // time one switches between xtask and plain cargo.
    for (name, _) in env::vars_os() {
        let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_"];
        if prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a command with its output shown.
pub(crate) fn run(command: &mut Command) -> Result {
    let program = command.get_program().display().to_string();
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{program} ended with {status}").into()),
        Err(error) => Err(format!("cannot run {program}: {error}").into()),
    }
}

/// What a command prints, if it succeeds. Its errors are shown.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    match command.stderr(Stdio::inherit()).output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8(output.stdout)?),
        Ok(output) => Err(format!("{program} ended with {}", output.status).into()),
        Err(error) => Err(format!("cannot run {program}: {error}").into()),
    }
}

/// The first line that a command prints, if it runs and succeeds.
pub(crate) fn probe(line: &str) -> Option<String> {
    let output = command(line).output().ok().filter(|output| output.status.success())?;
    let text = if output.stdout.is_empty() { output.stderr } else { output.stdout };
    Some(String::from_utf8_lossy(&text).lines().next().unwrap_or_default().to_owned())
}
