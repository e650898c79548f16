//! What a client may send, and leave unread.

use futures_util::SinkExt;
use openclaw_tests::raw::{Raw, post};
use openclaw_tests::{Scene, TOKEN, assert_has, assert_lacks, connect_request, eventually, in_time};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::tungstenite::Message;

use crate::{KIB, MIB, assert_unharmed, padded};

const ADMIN: &[&str] = &["operator.admin"];

fn request(id: &str, method: &str, params: Value) -> String {
    json!({"type": "req", "id": id, "method": method, "params": params}).to_string()
}

async fn connected(scene: &Scene) -> Raw {
    Raw::connect(scene, &[], connect_request(ADMIN), None).await.0
}

async fn answer(client: &mut Raw) -> Value {
    client.until(|frame| frame["type"] == "res").await
}

async fn rpc(scene: &Scene, body: String) -> (u16, Value) {
    post(scene, &[("authorization", &format!("Bearer {TOKEN}"))], body).await
}

/// The head of a text frame of a terabyte.
async fn announce_a_flood(client: &mut Raw) {
    let head = [&[0x81, 0xff][..], &(1_u64 << 40).to_be_bytes(), &[0; 4]].concat();
    client.socket.get_mut().write_all(&head).await.unwrap();
}

#[tokio::test]
async fn a_frame_before_connect_has_64_kib() {
    let scene = Scene::new(json!({})).await;
    let supervisor = scene.start().await;
    let greeting = request("1", "connect", json!(connect_request(ADMIN)));
    let mut client = Raw::open(&scene, &[]).await;
    client.send(padded(&greeting, 64 * KIB)).await;
    assert_eq!(answer(&mut client).await["ok"], true);

    let refusal = json!({"close": 1009, "reason": "a frame before connect is limited to 64 KiB"});
    for bytes in [64 * KIB + 1, MIB] {
        let mut client = Raw::open(&scene, &[]).await;
        client.send(padded(&greeting, bytes)).await;
        assert_eq!(client.closing().await, refusal);
    }
    let mut client = Raw::open(&scene, &[]).await;
    announce_a_flood(&mut client).await;
    assert_eq!(client.closing().await, refusal);
    assert_unharmed(&supervisor).await;
}

#[tokio::test]
async fn a_frame_or_a_body_has_25_mib() {
    let scene = Scene::new(json!({})).await;
    let supervisor = scene.start().await;
    let (mut client, health) = (connected(&scene).await, request("1", "health", json!({})));
    client.send(padded(&health, 25 * MIB)).await;
    assert_eq!(answer(&mut client).await["ok"], true);

    let refusal = json!({"close": 1009, "reason": "the frame is over limits.frameBytes"});
    // The supervisor does not wait for the rest of it.
    in_time("a large frame", client.socket.send(Message::text(padded(&health, 25 * MIB + 1)))).await.ok();
    assert_eq!(client.closing().await, refusal);
    let mut client = connected(&scene).await;
    announce_a_flood(&mut client).await;
    assert_eq!(client.closing().await, refusal);

    let health = json!({"jsonrpc": "2.0", "id": 1, "method": "health"});
    assert_eq!(rpc(&scene, padded(&health, 25 * MIB)).await.1["result"]["ok"], true);
    let (status, refusal) = rpc(&scene, padded(&health, 25 * MIB + 1)).await;
    assert_eq!(status, 413);
    assert_has(refusal, "26214400 bytes (limits.frameBytes)");
    assert_unharmed(&supervisor).await;
}

#[tokio::test]
async fn a_frame_or_a_body_has_a_million_values() {
    let scene = Scene::new(json!({})).await;
    let supervisor = scene.start().await;
    let dense = |values: usize| {
        let zeros = "0,".repeat(values - 7);
        format!(r#"{{"type":"req","jsonrpc":"2.0","id":"1","method":"health","params":{{}},"list":[{zeros}0]}}"#)
    };
    let mut client = connected(&scene).await;
    // An empty object counts as one more.
    client.send(dense(999_999)).await;
    assert_eq!(answer(&mut client).await["ok"], true);
    assert_eq!(rpc(&scene, dense(999_999)).await.1["result"]["ok"], true);

    for values in [1_000_001, 12 * MIB] {
        let mut client = connected(&scene).await;
        client.send(dense(values)).await;
        assert_has(client.closing().await, "limit of 1,000,000 JSON values");
        assert_has(rpc(&scene, dense(values)).await.1, "limit of 1,000,000 JSON values");
    }
    assert_unharmed(&supervisor).await;
}

#[tokio::test]
async fn a_client_may_be_50_mib_behind() {
    let scene = Scene::new(json!({})).await;
    let supervisor = scene.start().await;
    // Its answer repeats the id.
    let large = request(&"x".repeat(MIB), "health", json!({}));
    let mut slow = connected(&scene).await;
    for _ in 0..49 {
        slow.send(large.clone()).await;
    }
    slow.send(request("last", "chat.send", json!({"message": "all are sent"}))).await;
    scene.model.hears("all are sent").await;
    assert_eq!(supervisor.operator().await.ask_in("other", "not held up").await, "ECHO: not held up");
    for _ in 0..49 {
        assert_eq!(answer(&mut slow).await["id"].as_str().unwrap().len(), MIB);
    }
    assert_lacks(scene.log(), "limits.unsentBytes");

    // The two kernels' buffers take a few MiB more.
    for _ in 0..64 {
        in_time("a request", slow.socket.send(Message::text(&large))).await.ok();
    }
    let mut operator = supervisor.operator().await;
    let is_gone = async || (operator.call("status", Value::Null).await["clients"] == 1).then_some(());
    eventually("the slow client to go", is_gone).await;
    assert_has(scene.log(), "over limits.unsentBytes");
    assert_unharmed(&supervisor).await;
}
