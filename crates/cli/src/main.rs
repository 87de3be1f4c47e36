//! The `matssocket` binary.

mod admin;
mod assets;
mod config;
mod demo;
mod exit;
mod json;
mod secrets;
mod serve;
mod telemetry;
mod tools;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Exactly-once WebSocket messaging. With no command, it runs the demo.
#[derive(Parser)]
#[command(name = "matssocket", version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a page that shows exactly-once messaging live
    Demo(demo::Options),
    /// Write a commented configuration file, with fresh secrets
    Init(tools::Init),
    /// Check a configuration, without connecting to anything
    Check(tools::Check),
    /// Run the server
    Serve(serve::Options),
    /// Make a token for a user, signed with the configuration's secret
    Token(tools::Token),
    /// Send a one-way message as a client, and wait until it is acknowledged
    Send(tools::Message),
    /// Make a request as a client, and print the reply
    Request(tools::Message),
    /// Subscribe to a topic as a client, and print what is published
    Subscribe(tools::Subscribe),
    /// List or count the sessions of a running server
    Sessions(tools::Sessions),
    /// Export, import or migrate a store
    #[command(subcommand)]
    Store(tools::Store),
    /// Print the OpenAPI document of the HTTP API
    Openapi,
    /// Put load on a MatsSocket server, and report rate and latency. It fails if any message does
    Bench(Box<tools::Bench>),
}

fn main() -> ExitCode {
    let command = Cli::parse().command.unwrap_or_else(|| Command::Demo(demo::Options::default()));
    if !matches!(command, Command::Serve(_)) {
        telemetry::log_warnings();
    }
    exit::report(match command {
        Command::Demo(options) => demo::run(options),
        Command::Init(options) => options.run(),
        Command::Check(options) => options.run(),
        Command::Serve(options) => serve::run(options),
        Command::Token(options) => options.run(),
        Command::Send(options) => options.send(),
        Command::Request(options) => options.request(),
        Command::Subscribe(options) => options.run(),
        Command::Sessions(options) => options.run(),
        Command::Store(command) => command.run(),
        Command::Openapi => tools::print(admin::openapi()),
        Command::Bench(options) => options.run(),
    })
}
