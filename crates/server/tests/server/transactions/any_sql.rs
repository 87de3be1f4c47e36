//! One application on either store, and its transactions outside endpoints.

use matssocket_server::sql::{AnySql, Dialect, sqlx};
use matssocket_server::testing::TestClient;
use matssocket_server::{
    Action, Builder, Context, Error, Forward, Job, MemoryStore, Server, Service, StartError, Tx,
    open,
};
use matssocket_testkit::Postgres;

use crate::harness::{Log, PATIENCE, app, limits};

fn notebook() -> Builder {
    let create = async |mut tx: Tx<AnySql>| {
        sqlx::query("CREATE TABLE IF NOT EXISTS notes (note TEXT)").execute(&mut *tx).await?;
        Ok(())
    };
    let note = async |_: Context, mut tx: Tx<AnySql>, text: String| {
        write(&mut tx, &text).await?;
        Ok(Action::resolve(format!("{:?}", tx.dialect())))
    };
    let limits = limits(|limits| limits.exclusive_transaction_timeout = PATIENCE);
    app().limits(limits).before_start(create).transactional("Note", note)
}

async fn write(tx: &mut Tx<AnySql>, note: &str) -> Result<(), Error> {
    sqlx::query("INSERT INTO notes VALUES ($1)").bind(note).execute(&mut **tx).await?;
    Ok(())
}

async fn notes(server: &Server) -> Vec<String> {
    let mut connection = AnySql::connect(server).await.unwrap();
    let select = sqlx::query_scalar("SELECT note FROM notes ORDER BY note");
    select.fetch_all(&mut *connection).await.unwrap()
}

async fn only_what_succeeds_is_committed(url: &str, dialect: Dialect) {
    let failing = notebook().before_start(async |mut tx: Tx<AnySql>| {
        write(&mut tx, "from a failed start").await?;
        Err("no room".into())
    });
    let error = failing.start(open(url).await.unwrap()).await.unwrap_err();
    assert_eq!(error.to_string(), "the database could not be prepared: no room");

    let jobs = Log::new();
    let clerk = Service::new("clerk", move |_: Context<Job>, ending: String| async move {
        jobs.note(ending);
        Ok(())
    });
    let server = notebook().service(clerk).start(open(url).await.unwrap()).await.unwrap();
    let ann = TestClient::connect(&server, "ann").await.unwrap();
    let mut news = ann.subscribe("news").await.unwrap();
    assert_eq!(ann.request::<String>("Note", "asked").await.unwrap(), format!("{dialect:?}"));

    for ending in ["error", "panic", "bad statement", "keep", "well"] {
        let mut kept = None;
        let result = server.transaction(async |context, mut tx| {
            write(&mut tx, ending).await?;
            context.send(ann.session(), "Inbox", ending)?;
            context.publish("news", ending)?;
            context.emit(Forward::to("clerk", ending))?;
            match ending {
                "error" => return Err("on purpose".into()),
                "panic" => panic!("on purpose"),
                "bad statement" => {
                    _ = sqlx::query("SELECT * FROM nowhere").execute(&mut *tx).await?
                }
                "keep" => kept = Some(tx),
                _ => {}
            }
            Ok(ending)
        });
        assert_eq!(result.await.ok(), (ending == "well").then_some(ending));
    }
    assert_eq!(ann.pushed::<String>("Inbox").await, "well");
    assert_eq!(news.next::<String>().await, "well");
    assert_eq!(jobs.reaches(1).await, ["well"]);
    assert_eq!(notes(&server).await, ["asked", "well"]);
}

#[tokio::test]
async fn sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}", folder.path().join("app.db").display());
    only_what_succeeds_is_committed(&url, Dialect::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn postgres() {
    let database = Postgres::shared().create_database();
    only_what_succeeds_is_committed(&database.url(), Dialect::Postgres).await;
}

#[tokio::test]
async fn inside_the_only_writer_waiting_for_it_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}", folder.path().join("app.db").display());
    let server = notebook().start(open(&url).await.unwrap()).await.unwrap();
    let errors = server.transaction(async |_, _tx: Tx<AnySql>| {
        let nested = server.transaction(async |_, _: Tx<AnySql>| Ok(())).await;
        let published = server.publish("news", ()).await;
        Ok([nested.unwrap_err().to_string(), published.unwrap_err().to_string()])
    });
    for error in errors.await.unwrap() {
        assert!(error.contains("cannot be awaited inside this transaction"), "{error}");
    }
}

#[tokio::test]
async fn a_store_without_sql_is_an_error() {
    let error = notebook().start(MemoryStore::new()).await.unwrap_err();
    assert!(matches!(&error, StartError::Definition { name, .. } if name == "Note"), "{error}");

    let server = app().start(MemoryStore::new()).await.unwrap();
    let connected = AnySql::connect(&server).await.unwrap_err().to_string();
    let begun = server.transaction(async |_, _: Tx<AnySql>| Ok(())).await.unwrap_err().to_string();
    assert!(connected.ends_with("AnySql") && begun == connected, "{connected}; {begun}");
}
