//! The command on the floors, which need no other program. These check what it reports, never
//! speed.
#![cfg(target_os = "linux")]

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// Runs it with no tool on `PATH`, and with no test application.
fn compare(arguments: &str) -> (Output, TempDir) {
    let folder = TempDir::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_matssocket-compare"));
    command.args("--out . --peers . --testapp absent".split(' ')).args(arguments.split(' '));
    (command.current_dir(&folder).env("PATH", folder.path()).output().unwrap(), folder)
}

#[test]
fn a_contender_that_fails_costs_only_its_own_lines() {
    let (output, folder) = compare(
        "--rows request,burst-small,latency --contenders sqlite,centrifuge,bare,sqlite-commit \
         --payload 300KB --rounds 2 --seconds 0.3",
    );
    let text = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(text.contains("Centrifuge needs `go`, which is not on PATH"), "{text}");
    assert!(text.contains("absent is not built") && text.contains("not measured"), "{text}");

    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let results: Value = serde_json::from_str(&read("results.json")).unwrap();
    let rows = results["rows"].as_array().unwrap();
    let entries = rows.iter().flat_map(|row| row["contenders"].as_array().unwrap());
    let measured: Vec<_> = entries.filter(|entry| entry["failure"].is_null()).collect();
    let names: Vec<_> = measured.iter().map(|entry| &entry["contender"]).collect();
    assert_eq!(names, ["bare", "bare", "bare", "sqlite-commit"], "{text}");
    for entry in measured {
        assert_eq!(entry["runs"].as_array().unwrap().len(), 2);
        assert!(entry["summary"]["per_cpu_second"]["median"].as_f64().unwrap() > 0.0);
    }
    assert!(read("results.md").contains("### Fan-out to 41, in bursts of 16"));
    assert_eq!(read("results.svg").matches(">failed<").count(), 5);
}

#[test]
fn bad_arguments_are_explained() {
    for (arguments, why) in [
        ("--payload 2GB", "from 30 B to 1 MiB"),
        ("--seconds NaN", "from 0.1 to 3600"),
        ("--rows resume --contenders socketio", "none of these contenders"),
    ] {
        let (output, _) = compare(arguments);
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(why), "{output:?}");
    }
}
