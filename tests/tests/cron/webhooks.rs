//! Results that go to a URL.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, header};
use axum::{Json, Router, routing::post};
use openclaw_tests::{Scene, assert_has, eventually};
use serde_json::{Value, json};

use crate::{a_run, add, command, run};

#[tokio::test]
async fn a_webhook_is_called_until_it_answers_and_only_where_a_person_allowed() {
    let (calls, status) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicU16::new(503)));
    let (seen, answer) = (calls.clone(), status.clone());
    let receive = move |headers: HeaderMap, Json(body): Json<Value>| async move {
        seen.lock().unwrap().push((headers, body));
        (StatusCode::from_u16(answer.load(Ordering::SeqCst)).unwrap(), [(header::LOCATION, "/in")])
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/in", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/in", post(receive))).into_future());

    let mut scene = Scene::new(json!({"cron": {"webhookToken": "dummy-webhook-token"}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let delivery = json!({"delivery": {"mode": "webhook", "to": url}});
    let job =
        json!({"schedule": {"kind": "at", "at": "1h"}, "payload": command("true"), "delivery": delivery["delivery"]});
    assert_has(operator.try_call("cron.add", job.clone()).await.unwrap_err().message, "allowedHostnames");
    scene.reconfigure(json!({"cron": {"webhookSsrfPolicy": {"allowedHostnames": ["127.0.0.1"]}}})).await;
    let by_agent = operator.ask(&format!("CALL: cron {}", json!({"action": "add", "job": job}))).await;
    assert_has(by_agent, "only a person can choose that");

    let id = add(&mut operator, command("echo the result"), delivery).await;
    run(&mut operator, &id).await;
    eventually("a call", async || (!calls.lock().unwrap().is_empty()).then_some(())).await;
    supervisor.kill().await;
    status.store(204, Ordering::SeqCst);
    let (_supervisor, mut operator) = scene.run().await;
    a_run(&mut operator, &id, |run| run["deliveryStatus"] == "delivered").await;
    let made = std::mem::take(&mut *calls.lock().unwrap());
    let [(first, _), .., (last, body)] = &made[..] else { panic!("{made:?}") };
    assert_eq!(first["idempotency-key"], last["idempotency-key"]);
    assert_eq!(last["authorization"], "Bearer dummy-webhook-token");
    assert_eq!((&body["jobId"], &body["status"], &body["summary"]), (&json!(id), &json!("ok"), &json!("the result")));

    status.store(307, Ordering::SeqCst);
    run(&mut operator, &id).await;
    assert_has(
        &a_run(&mut operator, &id, |run| run["deliveryStatus"] == "not-delivered").await["deliveryError"],
        "307",
    );
    scene.reconfigure(json!({"cron": {"webhookSsrfPolicy": null}})).await;
    run(&mut operator, &id).await;
    a_run(&mut operator, &id, |run| run["deliveryError"].as_str().is_some_and(|it| it.contains("private address")))
        .await;
    assert_eq!(calls.lock().unwrap().len(), 1);
}
