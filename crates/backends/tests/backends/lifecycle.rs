//! States, statuses and sources, on one node and on paused time.

use matssocket_server::services::ServiceState::{Active, Initial, Paused, Stopped};
use matssocket_server::services::Status::{Amber, Green, Red};
use matssocket_server::services::{PauseReason, ServiceInfo};
use matssocket_server::{MemoryStore, SendError, Server, Service};
use tokio::time::sleep;

use crate::harness::{app_with, millis};
use crate::witness::Step::{Fail, Hang, Panic, Report};
use crate::witness::Witness;

const PAUSE: &str = "pause ApplicationError";
const RESUME: &str = "resume ApplicationRecovered";

async fn start(witness: Witness) -> Server {
    let source = Service::polling("source", millis(100), witness).timeout(millis(150));
    let builder = app_with(|limits| limits.lifecycle_timeout = millis(500));
    builder.service(source).start(MemoryStore::new()).await.unwrap()
}

fn info(server: &Server) -> ServiceInfo {
    server.services().into_iter().find(|info| info.name == "source").unwrap()
}

#[tokio::test(start_paused = true)]
async fn every_status_in_every_state() {
    let (held, free) = ((Paused, ""), (Active, ""));
    // The situation and its state, then what RED gives and calls, then the same for the other two.
    let table = [
        ("starting", Initial, (Paused, "start, pause ApplicationError"), (Active, "start")),
        ("active", Active, (Paused, PAUSE), free),
        ("amber", Active, (Paused, PAUSE), free),
        ("red", Paused, held, (Active, RESUME)),
        ("failed to start", Paused, held, (Active, RESUME)),
        ("requested", Paused, held, held),
        ("red and requested", Paused, held, held),
        ("stopped", Stopped, (Stopped, ""), (Stopped, "")),
    ];
    for (situation, before, on_red, otherwise) in table {
        for (status, (after, calls)) in [(Red, on_red), (Amber, otherwise), (Green, otherwise)] {
            let case = format!("{status:?} when {situation}");
            let script = (situation == "failed to start").then_some(("start", Fail));
            let witness = Witness::new(script.as_slice());
            let starting = tokio::spawn(start(witness.clone()));
            let handler = witness.handlers.reaches(1).await.remove(0);
            let server = handler.server();
            if before != Initial {
                starting.await.unwrap();
            }
            for word in situation.split(' ') {
                match word {
                    "amber" => _ = handler.report_status(Amber, "", "").await.unwrap(),
                    "red" => _ = handler.report_status(Red, "", "").await.unwrap(),
                    "requested" => _ = server.pause_service("source").await.unwrap(),
                    "stopped" => server.stop(millis(1000)).await,
                    _ => {}
                }
            }
            assert_eq!(handler.state(), before, "{case}");
            witness.calls.take();

            let result = handler.report_status(status, "title", "words").await;
            assert_eq!(witness.calls.take().join(", "), calls, "{case}");
            assert_eq!((handler.state(), info(server).state), (after, after), "{case}");
            let latest = info(server).status.map(|it| (it.status, it.title, it.description));
            let published = handler.publish("news", 1).await;
            if after == Stopped {
                assert!(matches!(result, Err(SendError::ServiceStopped)), "{case}");
                assert!(matches!(published, Err(SendError::ServiceStopped)), "{case}");
                assert_eq!(latest, None, "{case}");
                continue;
            }
            assert_eq!(result.unwrap(), after, "{case}");
            assert_eq!(latest, Some((status, "title".into(), "words".into())), "{case}");
            match after {
                Paused => assert!(matches!(published, Err(SendError::ServicePaused)), "{case}"),
                _ => published.unwrap(),
            }
            server.stop(millis(1000)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn reasons_add_up_and_only_the_first_and_the_last_are_told() {
    use PauseReason::{ApplicationError, Requested};
    let witness = Witness::new(&[]);
    let server = start(witness.clone()).await;
    witness.calls.take();
    let steps: [(_, &[_], _); 8] = [
        ("red", &[ApplicationError], PAUSE),
        ("pause", &[ApplicationError, Requested], ""),
        ("green", &[Requested], ""),
        ("resume", &[], "resume Requested"),
        ("pause", &[Requested], "pause Requested"),
        ("red", &[ApplicationError, Requested], ""),
        ("resume", &[ApplicationError], ""),
        ("green", &[], RESUME),
    ];
    for (step, reasons, calls) in steps {
        let state = match step {
            "pause" => server.pause_service("source").await,
            "resume" => server.resume_service("source").await,
            "red" => witness.handler().report_status(Red, "", "").await,
            _ => witness.handler().report_status(Green, "", "").await,
        };
        assert_eq!(state.unwrap(), if reasons.is_empty() { Active } else { Paused });
        assert_eq!(info(&server).reasons, reasons);
        assert_eq!(witness.calls.take().join(", "), calls);
    }
    assert!(matches!(server.pause_service("other").await, Err(SendError::UnknownService(_))));
}

#[tokio::test(start_paused = true)]
async fn a_callback_may_report_fail_panic_or_hang() {
    let (red, green) = (Report(Red), Report(Green));
    // Each script runs through a start, a RED, a GREEN and a stop. P and R are pause and resume.
    let table: [(&[_], _); 9] = [
        (&[("start", red)], "Red gave Ok(Initial), start, P, R, stop"),
        (&[("start", Panic)], "P, R, stop"),
        (&[("start", Hang)], "P, R, stop"),
        (&[("start", green), ("start", Fail)], "Green gave Ok(Initial), P, R, stop"),
        (&[("poll", red)], "start, P, Red gave Ok(Paused), R, stop"),
        (&[("pause", green)], "start, Green gave Ok(Paused), P, R, stop"),
        (&[("resume", red)], "start, P, Red gave Ok(Active), R, P, stop"),
        (&[("resume", green), ("resume", Fail)], "start, P, Green gave Ok(Active), P, stop"),
        (&[("stop", red)], "start, P, R, Red gave Err(ServiceStopped), stop"),
    ];
    for (script, expected) in table {
        let witness = Witness::new(script);
        let server = start(witness.clone()).await;
        sleep(millis(200)).await;
        if script[0].0 == "start" {
            let status = info(&server).status.unwrap().status;
            let seen = (info(&server).state, status, witness.polls.entries().len());
            assert_eq!(seen, (Paused, Red, 0), "{script:?}");
        }
        for status in [Red, Green] {
            witness.handler().report_status(status, "", "").await.unwrap();
            sleep(millis(200)).await;
        }
        server.stop(millis(1000)).await;
        let calls = witness.calls.take().join(", ").replace(PAUSE, "P").replace(RESUME, "R");
        assert_eq!(calls, expected, "{script:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_is_polled_only_while_it_is_active() {
    let witness = Witness::new(&[("resume", Hang)]);
    let server = start(witness.clone()).await;
    let polls_in_a_second = async || {
        witness.polls.take();
        sleep(millis(1000)).await;
        witness.polls.take().len()
    };
    sleep(millis(50)).await;
    assert_eq!(polls_in_a_second().await, 10);
    server.pause_service("source").await.unwrap();
    assert_eq!(polls_in_a_second().await, 0);

    assert_eq!(server.resume_service("source").await.unwrap(), Paused);
    assert!(witness.polls.take().is_empty(), "it was polled before its resume had succeeded");
    witness.handler().report_status(Green, "", "").await.unwrap();
    assert_eq!(polls_in_a_second().await, 10);
    server.stop(millis(1000)).await;
    assert_eq!(polls_in_a_second().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_poll_that_fails_panics_or_hangs_is_followed_by_the_next() {
    for step in [Fail, Panic, Hang] {
        let witness = Witness::new(&[("poll", step)]);
        let server = start(witness.clone()).await;
        witness.polls.reaches(3).await;
        assert_eq!(info(&server).state, Active, "{step:?}");
    }
}
