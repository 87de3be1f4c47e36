//! `matssocket init` and `matssocket check`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use matssocket_webhook::Secret;
use serde_json::json;

use super::print;
use crate::config::ConfigArgs;
use crate::secrets::{create_private, random_secret};
use crate::serve;

const TEMPLATE: &str = include_str!("template.toml");

#[derive(clap::Args)]
pub(crate) struct Init {
    /// The file to write. One that exists is left alone
    #[arg(default_value = "matssocket.toml")]
    file: PathBuf,
}

impl Init {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let text = (TEMPLATE.replace("@API_KEY@", &random_secret()))
            .replace("@CONSOLE_PASSWORD@", &random_secret()[..20])
            .replace("@JWT_SECRET@", &random_secret())
            .replace("@SIGNING_SECRET@", &Secret::encode(rand::random()));
        let file = self.file.display();
        create_private(&self.file)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {file}"))?;
        print(format_args!("Wrote {file}. It holds secrets, so keep it out of version control."))
    }
}

#[derive(clap::Args)]
pub(crate) struct Check {
    #[command(flatten)]
    config: ConfigArgs,
    /// Print what it describes as one line of JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let loaded = self.config.load(&[])?;
        serve::check(&loaded)?;
        let config = &loaded.config;
        let services: Vec<_> = config.services.keys().map(|name| name.get_ref()).collect();
        let endpoints: Vec<_> =
            config.endpoints.iter().flat_map(|endpoint| endpoint.id.get_ref().iter()).collect();
        let (listen, admin, topic_rules) =
            (config.listen(), config.admin_listen(), config.topics.len());
        if self.json {
            return print(
                json!({ "listen": listen, "admin": admin, "services": services, "endpoints": endpoints, "topic_rules": topic_rules }),
            );
        }
        print(format_args!(
            "The configuration is valid.\n\
             Listeners:   {listen}, and {admin} for the API\n\
             Services:    {services:?}\n\
             Endpoints:   {endpoints:?}\n\
             Topic rules: {topic_rules}"
        ))
    }
}
