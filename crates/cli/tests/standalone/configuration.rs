//! Writing, reading and refusing configurations.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use matssocket_server::Limits;
use serde_json::json;
use tempfile::tempdir;

use crate::node::{JWT, Ran, matssocket, run};
use crate::{assert_has, manual};

fn with(config: &str, arguments: &str, environment: &[(&str, &str)]) -> Ran {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("matssocket.toml"), config).unwrap();
    run(matssocket(dir.path(), arguments).envs(environment.iter().copied()))
}

fn fresh() -> String {
    let dir = tempdir().unwrap();
    run(&mut matssocket(dir.path(), "init")).text();
    run(&mut matssocket(dir.path(), "init")).assert_fails(1, "cannot write matssocket.toml");
    let file = dir.path().join("matssocket.toml");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    fs::read_to_string(file).unwrap()
}

fn as_windows_saves_it(text: &str) -> [String; 3] {
    let crlf = text.replace('\n', "\r\n");
    [format!("\u{feff}{text}"), format!("\u{feff}{crlf}"), crlf]
}

#[test]
fn init_writes_four_fresh_secrets_and_listens_on_loopback() {
    let (first, second) = (fresh(), fresh());
    assert_eq!(first.lines().zip(second.lines()).filter(|(a, b)| a != b).count(), 4);
    for config in [&first, JWT] {
        let expected = json!({ "listen": "127.0.0.1:8080", "admin": "127.0.0.1:8081" });
        assert_has(&with(config, "check --json", &[]).json(), expected);
    }
}

#[test]
fn crlf_and_a_byte_order_mark_change_neither_the_result_nor_an_errors_line() {
    let good = fresh();
    for (config, code) in [(format!("{good}colour = 'red'\n"), 2), (good, 0)] {
        let plain = with(&config, "check --json", &[]);
        assert_eq!(plain.code, code);
        for variant in as_windows_saves_it(&config) {
            assert_eq!(with(&variant, "check --json", &[]), plain);
        }
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_what_was_expected_but_never_a_secret() {
    let service = "[services.app]\nnats = 'nats://127.0.0.1:1'\n[[endpoints]]";
    let cases = [
        ("lisen = 1", 2, "unknown field `lisen`, expected one of `listen`"),
        ("listen = 'hush'", 2, "expected an IP address and a port"),
        ("store = 'mysql://me:hush@db'", 2, "expected it to begin with one of"),
        ("bus = 'nonesuch'", 2, "expected it to begin with one of"),
        ("instance = 'My Shop'", 2, "is not 1 to 52 characters of a-z, 0-9 and _"),
        ("store = 'hush", 2, "expected `'`"),
        ("compression = 'hush'", 2, "expected a boolean"),
        ("grace = 'soon'", 2, "expected a period"),
        ("origins = [\n'https://a.example',\n'*']", 4, "expected a scheme, a host"),
        ("trusted_proxies = 'nginx'", 2, "expected an IP address"),
        ("auth.callback = 'hush'", 2, "expected a table"),
        ("[admin]\napi_keys = ['hush']", 3, "expected a secret of at least 24"),
        ("[admin]\nconsole_password = 471147114711", 3, "expected a string"),
        ("[log]\nlevel = 'loud'", 3, "expected error, warn"),
        ("[log]\nsample_ratio = 2.0", 3, "expected a number from 0 to 1"),
        ("[limits]\nidle_timeout = 5", 3, "expected a period"),
        ("[limits]\nidle_timeout = '5s'", 2, "`ping_interval` must be less than `idle_timeout`"),
        ("[tls]\ncert = 'gone.pem'\nkey = 'gone.pem'", 2, "gone.pem"),
        ("[services.app]\nurl = 'http://127.0.0.1:1/'", 2, "expected `secrets`"),
        ("[services.app]\nurl = 'http://me:hush@127.0.0.1:1/'", 3, "expected an http://"),
        (&format!("{service}\nid = 'A'\nservice = 'ap'"), 6, "expected one of the [services]"),
        (&format!("{service}\nid = ['A', 'A']\nservice = 'app'"), 5, "already defined"),
        (&format!("{service}\nid = 'A.*.get'\nservice = 'app'"), 5, "`*` only at its end"),
        ("[[topics]]\npattern = 'user:{user}*'", 3, "expected a separator"),
        (
            "[[topics]]\npattern = 'user:{user}'\n[[topics]]\npattern = ['a', 'user:{user}:*']",
            5,
            "`user:{user}:*` and `user:{user}` to begin differently",
        ),
        (
            "[webhooks]\nurl = 'http://127.0.0.1:1/'\nsecrets = []\nevents = []",
            4,
            "expected a secret",
        ),
        ("[auth.callback]\nurl = 'http://127.0.0.1:1/'", 2, "expected `topics = true`"),
    ];
    for (mistake, line, expectation) in cases {
        let ran = with(&format!("{JWT}\n{mistake}\n"), "check", &[]);
        ran.assert_fails(2, &format!("matssocket.toml, line {line}: "));
        ran.assert_fails(2, expectation);
        assert!(!ran.stderr.contains("hush") && !ran.stderr.contains("4711"), "{ran:?}");
    }
    with("[auth.jwt]", "check", &[]).assert_fails(2, "line 1: expected exactly one of");
    with("[auth.jwt]\njwks_url = 'https://127.0.0.1:1/'", "check", &[])
        .assert_fails(2, "line 1: expected `issuer`");
}

#[test]
fn it_does_not_start_without_authentication() {
    let dir = tempdir().unwrap();
    let serve = "serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0";
    run(&mut matssocket(dir.path(), serve)).assert_fails(2, "no authentication is configured");
    assert_eq!(dir.path().read_dir().unwrap().count(), 0, "it left a file behind");
    with("[auth]", serve, &[]).assert_fails(2, "no authentication is configured");
    with(JWT, "check --config other.toml", &[]).assert_fails(2, "cannot read other.toml");
}

#[test]
fn the_environment_overrides_the_file_and_flags_override_both() {
    let config = format!("{JWT}\nlisten = '127.0.0.1:1'\nadmin.listen = '127.0.0.1:1'");
    let environment =
        [("MATSSOCKET__LISTEN", "127.0.0.1:2"), ("MATSSOCKET__ADMIN__LISTEN", "127.0.0.1:2")];
    let ran = with(&config, "check --json --set listen=127.0.0.1:3", &environment);
    assert_has(&ran.json(), json!({ "listen": "127.0.0.1:3", "admin": "127.0.0.1:2" }));
    with(JWT, "check", &[("MATSSOCKET__GRACE", "soon")])
        .assert_fails(2, "MATSSOCKET__GRACE: expected a period");
    with(JWT, "check --set log.colour=red", &[]).assert_fails(2, "--set log.colour: unknown field");
}

#[test]
fn the_manual_has_valid_examples_and_every_limit() {
    let page = manual::page("configuration");
    let examples: String = manual::blocks(&page).map(|(_, text)| text).collect();
    assert_has(
        &with(&(fresh() + &examples), "check --json", &[]).json(),
        json!({ "topic_rules": 3 }),
    );

    let row = |(name, default, meaning): &(&str, &str, &str)| {
        format!("| `{name}` | {default} | {} |\n", meaning.trim())
    };
    let table: String = Limits::DESCRIPTIONS.iter().map(row).collect();
    assert!(page.ends_with(&format!("|---|\n{table}")), "the page should end with:\n{table}");
}
