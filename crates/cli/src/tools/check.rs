//! `matssocket check`.

use serde_json::json;

use super::print;
use crate::config::ConfigArgs;
use crate::serve;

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
