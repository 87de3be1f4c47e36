//! `matssocket bench`: the load generator.

use anyhow::ensure;

use super::print;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Bench {
    #[command(flatten)]
    load: matssocket_loadgen::Options,
    /// Print the report as one line of JSON
    #[arg(long)]
    json: bool,
}

impl Bench {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let report = matssocket_loadgen::run(self.load)?;
        print(if self.json { serde_json::to_string(&report)? } else { report.to_string() })?;
        let failures = report.errors.total();
        ensure!(failures == 0, "{failures} messages failed");
        Ok(())
    }
}
