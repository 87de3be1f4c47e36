//! The standalone server and its tools, driven from outside as their users would.

#![cfg(unix)]

mod access;
mod api;
mod callback;
mod compression;
mod configuration;
mod hmtp;
mod jwt;
mod manual;
mod nats;
mod node;
mod quick_start;
mod signals;
mod snippets;
mod stub;
mod telemetry;
mod tools;
mod webhooks;

use std::panic::Location;
use std::time::Duration;

/// Generous, for loaded machines.
const PATIENCE: Duration = Duration::from_secs(45);

#[track_caller]
fn soon<T>(future: impl IntoFuture<Output = T>) -> impl Future<Output = T> {
    let (caller, future) = (Location::caller(), tokio::time::timeout(PATIENCE, future));
    async move { future.await.unwrap_or_else(|_| panic!("it took too long at {caller}")) }
}

#[track_caller]
fn until(mut holds: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    soon(async move {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    })
}

/// Checks the fields that `expected` has, at any depth. Arrays must be of the same length.
#[track_caller]
fn assert_has(actual: &serde_json::Value, expected: serde_json::Value) {
    use serde_json::Value::{self, Array, Object};

    fn has(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Object(_), Object(fields)) => {
                fields.iter().all(|(key, value)| has(&actual[key], value))
            }
            (Array(all), Array(items)) => {
                all.len() == items.len() && all.iter().zip(items).all(|(a, b)| has(a, b))
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "{actual}\ndoes not have\n{expected}");
}
