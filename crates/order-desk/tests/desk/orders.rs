//! Orders, payments and prices.

use std::time::Duration;

use matssocket_order_desk::State::{self, *};
use matssocket_order_desk::Verdict::{self, Approved};
use matssocket_order_desk::{NewOrder, Order, Prices};
use matssocket_server::Server;
use matssocket_server::testing::TestClient;
use matssocket_server::testing::client::{RequestError, SendError};

use crate::rig::{Rig, on_both_stores};

on_both_stores!(
    a_confirmed_order_is_paid_in_view_of_all_its_customers_tabs,
    a_payment_goes_on_after_a_restart,
    a_failing_bank_is_tried_again_with_the_same_key,
    the_bank_may_decline,
    only_a_plain_yes_confirms,
    closing_the_tab_cancels_its_question,
    a_question_runs_out_of_time,
    a_bad_order_leaves_no_trace,
    prices_are_published_as_they_are_stored,
);

async fn a_confirmed_order_is_paid_in_view_of_all_its_customers_tabs(rig: Rig) {
    let server = rig.start().await;
    let (tab, other_tab) = (connect(&server, "alice").await, connect(&server, "alice").await);
    let (sleeping_tab, bob) = (connect(&server, "alice").await, connect(&server, "bob").await);
    sleeping_tab.disconnect().await;

    let order = place(&tab, "tea", 2).await.unwrap();
    assert_eq!((order.number, order.cents), (1, 900));
    let question = tab.asked::<Order>("Order.confirm").await;
    assert_eq!(question.payload, order);
    question.resolve(true);

    assert_eq!(rig.bank_is_asked_to("reserve").await.answer(Approved).cents, 900);
    let capture = rig.bank_is_asked_to("capture").await;
    sees(&other_tab, &[Confirming, Reserving, Capturing]).await;
    capture.answer(Approved);
    sees(&other_tab, &[Paid]).await;
    sleeping_tab.resume(&server).await.unwrap();
    for tab in [&tab, &sleeping_tab] {
        sees(tab, &[Confirming, Reserving, Capturing, Paid]).await;
    }

    assert_eq!(list(&bob).await, []);
    let own = place(&bob, "cocoa", 1).await.unwrap();
    assert_eq!((own.number, bob.pushed::<Order>("Order.changed").await), (1, own));
}

async fn a_payment_goes_on_after_a_restart(rig: Rig) {
    let server = rig.start().await;
    let tab = confirmed_order(&server).await;
    let charge = rig.bank_is_asked_to("reserve").await.answer(Approved);
    let _unanswered = rig.bank_is_asked_to("capture").await;
    server.stop(Duration::ZERO).await;

    let server = rig.start().await;
    tab.resume(&server).await.unwrap();
    for step in ["reserve", "capture"] {
        assert_eq!(rig.bank_is_asked_to(step).await.answer(Approved), charge);
    }
    sees(&tab, &[Confirming, Reserving, Capturing, Paid]).await;
    assert_eq!(list(&tab).await, [(1, Paid)]);
}

async fn a_failing_bank_is_tried_again_with_the_same_key(rig: Rig) {
    let server = rig.start().await;
    let tab = confirmed_order(&server).await;
    let charge = rig.bank_is_asked_to("reserve").await.charge.clone();
    for step in ["reserve", "capture"] {
        assert_eq!(rig.bank_is_asked_to(step).await.answer(Approved), charge);
    }
    sees(&tab, &[Confirming, Reserving, Capturing, Paid]).await;

    let _other_tab = confirmed_order(&server).await;
    assert_ne!(rig.bank_is_asked_to("reserve").await.charge.key, charge.key);
}

async fn the_bank_may_decline(rig: Rig) {
    let tab = confirmed_order(&rig.start().await).await;
    rig.bank_is_asked_to("reserve").await.answer(Verdict::Declined);
    sees(&tab, &[Confirming, Reserving, Declined]).await;
}

async fn only_a_plain_yes_confirms(rig: Rig) {
    let tab = connect(&rig.start().await, "alice").await;
    for round in 0..3 {
        place(&tab, "tea", 1).await.unwrap();
        let unasked = tab.send("Order.answer", true).await;
        assert!(matches!(unasked, Err(SendError::Refused { .. })), "{unasked:?}");
        let question = tab.asked::<Order>("Order.confirm").await;
        match round {
            0 => question.resolve(false),
            1 => question.resolve("yes"),
            _ => question.reject(true),
        }
        sees(&tab, &[Confirming, Cancelled]).await;
    }
}

async fn closing_the_tab_cancels_its_question(rig: Rig) {
    let server = rig.start().await;
    let (tab, other_tab) = (connect(&server, "al ice").await, connect(&server, "al ice").await);
    place(&tab, "tea", 1).await.unwrap();
    tab.close().await.unwrap();
    sees(&other_tab, &[Confirming, Cancelled]).await;
}

async fn a_question_runs_out_of_time(mut rig: Rig) {
    rig.desk.confirm_within = Duration::from_millis(50);
    let tab = connect(&rig.start().await, "alice").await;
    place(&tab, "tea", 1).await.unwrap();
    sees(&tab, &[Confirming, Cancelled]).await;
}

async fn a_bad_order_leaves_no_trace(rig: Rig) {
    let tab = connect(&rig.start().await, "alice").await;
    for (product, quantity, reason) in [
        ("gin", 1, "there is no such product"),
        ("tea", 0, "order from 1 to 100"),
        ("tea", i64::MAX, "order from 1 to 100"),
    ] {
        let Err(RequestError::Rejected(reply)) = place(&tab, product, quantity).await else {
            panic!("{quantity} of {product} was not rejected");
        };
        assert_eq!(reply.payload.decode::<String>().unwrap(), reason);
    }
    place(&tab, "tea", 1).await.unwrap();
    assert_eq!(list(&tab).await, [(1, Confirming)]);
}

async fn prices_are_published_as_they_are_stored(mut rig: Rig) {
    rig.desk.prices_move_every = Some(Duration::from_millis(20));
    let server = rig.start().await;
    let tab = connect(&server, "alice").await;
    assert!(tab.subscribe("orders").await.is_err());
    let mut topic = tab.subscribe("prices").await.unwrap();
    let first: Prices = topic.next().await;
    while topic.next::<Prices>().await == first {}

    // The list is from the latest move, which the topic has shown or is about to.
    let mut shown: Prices = topic.next().await;
    let listed: Prices = tab.request("Prices.list", ()).await.unwrap();
    assert_eq!(Vec::from_iter(listed.keys()), ["cocoa", "coffee", "tea"]);
    for _ in 0..1000 {
        if shown == listed {
            return;
        }
        shown = topic.next().await;
    }
    panic!("{listed:?} was never published");
}

async fn connect(server: &Server, user: &str) -> TestClient {
    TestClient::connect(server, user).await.unwrap()
}

async fn place(tab: &TestClient, product: &str, quantity: i64) -> Result<Order, RequestError> {
    tab.request("Order.place", NewOrder { product: product.into(), quantity }).await
}

async fn confirmed_order(server: &Server) -> TestClient {
    let tab = connect(server, "alice").await;
    place(&tab, "tea", 1).await.unwrap();
    tab.asked::<Order>("Order.confirm").await.resolve(true);
    tab
}

async fn list(tab: &TestClient) -> Vec<(i64, State)> {
    let orders: Vec<Order> = tab.request("Order.list", ()).await.unwrap();
    orders.iter().map(|order| (order.number, order.state)).collect()
}

async fn sees(tab: &TestClient, states: &[State]) {
    for state in states {
        assert_eq!(tab.pushed::<Order>("Order.changed").await.state, *state);
    }
}
