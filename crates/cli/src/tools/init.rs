//! `matssocket init`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use matssocket_webhook::Secret;

use super::print;
use crate::secrets::{create_private, random_secret};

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
