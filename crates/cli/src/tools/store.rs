//! `matssocket store export`, `import` and `migrate`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use matssocket_server::postgres::migration_sql;
use matssocket_server::store::archive::{Totals, export_with_progress, import_with_progress};
use matssocket_server::{Backend, BackendOptions, store};
use serde_json::json;
use tokio::fs::File;
use tokio::io::{self, BufReader, BufWriter};

use super::print;
use crate::config::{ConfigArgs, Loaded};
use crate::exit::Exit;
use crate::secrets::create_private;

#[derive(clap::Subcommand)]
pub(crate) enum Store {
    /// Write all that the store holds to a JSON Lines file. Stop the nodes first, if you are moving
    Export {
        /// The file to create, or - for standard output
        file: PathBuf,
        #[command(flatten)]
        target: Target,
    },
    /// Load such a file into an empty store: all of it, or nothing
    Import {
        /// The file to read, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        target: Target,
    },
    /// Create the store's tables, or bring them up to date
    Migrate {
        /// Print the SQL for Postgres instead, for a DBA to run
        #[arg(long)]
        print: bool,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// sqlite://FILE or postgres://… [default: the configuration's]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Print the result as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Target {
    fn load(&self) -> anyhow::Result<Loaded> {
        let loaded = self.config.load(&[("store", self.store.clone())])?;
        if loaded.store_url().starts_with("memory:") {
            return Err(Exit::Usage("a memory: store exists only inside its server".into()).into());
        }
        Ok(loaded)
    }

    fn report(&self, done: &str, totals: &Totals) -> anyhow::Result<()> {
        if self.json {
            print(serde_json::to_string(totals)?)
        } else {
            print(format_args!("{done} {totals}."))
        }
    }
}

impl Store {
    #[tokio::main]
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Export { file, target } => export(&file, &target).await,
            Self::Import { file, target } => import(&file, &target).await,
            Self::Migrate { print: true, target } => {
                print(migration_sql(target.load()?.config.instance())?)
            }
            Self::Migrate { target, .. } => {
                open(target.load()?.backend().migrate(true)).await?.store().close().await;
                if target.json {
                    print(json!({ "migrated": true }))
                } else {
                    print("The store is up to date.")
                }
            }
        }
    }
}

async fn export(path: &Path, target: &Target) -> anyhow::Result<()> {
    let loaded = target.load()?;
    // Opening would create it, and an empty export would hide the mistake.
    if let Some(file) =
        loaded.store_url().strip_prefix("sqlite://").filter(|file| !Path::new(file).exists())
    {
        return Err(Exit::Usage(format!("there is no store at {file}")).into());
    }
    let backend = open(loaded.backend().migrate(false)).await?;
    let store = &**backend.store();
    let exported = match path == "-" {
        true => write_out(store, io::stdout()).await.map(drop),
        false => export_to_file(store, path).await.and_then(|all| target.report("Exported", &all)),
    };
    store.close().await;
    exported
}

async fn export_to_file(store: &dyn store::Store, path: &Path) -> anyhow::Result<Totals> {
    let file = create_private(path).with_context(|| format!("cannot create {}", path.display()))?;
    let written = async {
        let mut file = File::from_std(file);
        let totals = write_out(store, &mut file).await?;
        file.sync_all().await?;
        Ok(totals)
    };
    // Half an export would pass for a backup, and stand in the way of the next try.
    written.await.inspect_err(|_| _ = std::fs::remove_file(path))
}

async fn write_out(
    store: &dyn store::Store,
    output: impl io::AsyncWrite + Send + Unpin,
) -> anyhow::Result<Totals> {
    Ok(export_with_progress(store, BufWriter::new(output), progress()).await?)
}

async fn import(path: &Path, target: &Target) -> anyhow::Result<()> {
    let input: Box<dyn io::AsyncRead + Send + Unpin> = match path == "-" {
        true => Box::new(io::stdin()),
        false => Box::new(
            File::open(path).await.with_context(|| format!("cannot read {}", path.display()))?,
        ),
    };
    let backend = open(target.load()?.backend()).await?;
    let totals =
        import_with_progress(&**backend.store(), BufReader::new(input), progress()).await?;
    backend.store().close().await;
    target.report("Imported", &totals)
}

async fn open(options: BackendOptions) -> anyhow::Result<Backend> {
    options.bus("none").open().await.context("cannot open the store")
}

fn progress() -> impl FnMut(&Totals) + Send {
    let mut shown = Instant::now();
    move |totals| {
        if shown.elapsed() > Duration::from_secs(1) {
            shown = Instant::now();
            eprintln!("So far: {totals}");
        }
    }
}
