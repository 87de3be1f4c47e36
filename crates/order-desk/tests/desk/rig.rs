//! A desk on a database of its own, with a bank that the test plays.

use std::sync::Arc;
use std::time::Duration;

use matssocket_order_desk::{Bank, Charge, Desk, Verdict};
use matssocket_server::{Error, Server, async_trait, open};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::timeout;

/// Makes two tests of each `async fn(Rig)`.
macro_rules! on_both_stores {
    ($($situation:ident),+ $(,)?) => {$(
        mod $situation {
            use crate::rig::Rig;

            #[tokio::test]
            async fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                let url = format!("sqlite://{}", folder.path().join("desk.db").display());
                super::$situation(Rig::new(url)).await;
            }

            #[tokio::test]
            #[ignore = "needs postgres"]
            async fn postgres() {
                let database = matssocket_testkit::Postgres::shared().create_database();
                super::$situation(Rig::new(database.url())).await;
            }
        }
    )+};
}
pub(crate) use on_both_stores;

pub(crate) struct Rig {
    pub(crate) desk: Desk,
    url: String,
    calls: Mutex<mpsc::UnboundedReceiver<Call>>,
}

/// A call to the bank, which waits for its answer. Dropping it fails the call.
pub(crate) struct Call {
    step: &'static str,
    pub(crate) charge: Charge,
    verdict: oneshot::Sender<Verdict>,
}

impl Rig {
    pub(crate) fn new(url: String) -> Self {
        let (teller, calls) = mpsc::unbounded_channel();
        let desk = Desk {
            bank: Arc::new(Teller(teller)),
            confirm_within: Duration::from_secs(3600),
            prices_move_every: None,
        };
        Self { desk, url, calls: Mutex::new(calls) }
    }

    pub(crate) async fn start(&self) -> Server {
        self.desk.clone().builder().start(open(&self.url).await.unwrap()).await.unwrap()
    }

    pub(crate) async fn bank_is_asked_to(&self, step: &str) -> Call {
        let call = timeout(Duration::from_secs(30), self.calls.lock().await.recv()).await;
        let call = call.expect("the bank was not called").unwrap();
        assert_eq!(call.step, step);
        call
    }
}

impl Call {
    pub(crate) fn answer(self, verdict: Verdict) -> Charge {
        self.verdict.send(verdict).expect("the worker has gone");
        self.charge
    }
}

struct Teller(mpsc::UnboundedSender<Call>);

impl Teller {
    async fn call(&self, step: &'static str, charge: &Charge) -> Result<Verdict, Error> {
        let (verdict, answered) = oneshot::channel();
        _ = self.0.send(Call { step, charge: charge.clone(), verdict });
        Ok(answered.await?)
    }
}

#[async_trait]
impl Bank for Teller {
    async fn reserve(&self, charge: &Charge) -> Result<Verdict, Error> {
        self.call("reserve", charge).await
    }

    async fn capture(&self, charge: &Charge) -> Result<(), Error> {
        self.call("capture", charge).await.map(drop)
    }
}
