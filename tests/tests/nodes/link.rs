//! The link, when it is slow or crowded.

use std::fs;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Scene, TOKEN, assert_lacks};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::phone::Phone;
use crate::{cause, invoke};

/// At most 160 KiB a second.
async fn trickle(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> std::io::Result<()> {
    let mut buffer = [0; 4096];
    while let count @ 1.. = from.read(&mut buffer).await? {
        to.write_all(&buffer[..count]).await?;
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    to.shutdown().await
}

#[tokio::test]
async fn a_frame_that_takes_longer_than_three_pings_does_not_end_the_link() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let (relay, port) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), scene.port);
    let url = format!("ws://{}", relay.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut near, mut far) = (relay.accept().await?.0, TcpStream::connect(("127.0.0.1", port)).await?);
        let ((from_node, to_node), (from_gateway, to_gateway)) = (near.split(), far.split());
        tokio::try_join!(trickle(from_node, to_gateway), trickle(from_gateway, to_node))
    });
    let home = NodeHome::new(&scene, "far");
    home.configure(json!({"pingSeconds": 3}));
    let _node = home.connected(&supervisor, || home.start_at(&url, TOKEN)).await;

    let content = vec![7; 1400 << 10];
    let base64 = BASE64_STANDARD.encode(&content);
    invoke(&mut operator, "far", "file.write", json!({"path": "large", "contentBase64": base64})).await.unwrap();
    assert!(fs::read(home.work.join("large")).unwrap() == content);
    assert!(invoke(&mut operator, "far", "file.read", json!({"path": "large"})).await.unwrap()["base64"] == base64);
    assert_lacks(home.log(), "lost");
}

#[tokio::test]
async fn large_requests_take_turns_and_small_ones_pass_them() {
    let scene = Scene::new(json!({"limits": {"unsentBytes": 1 << 20}})).await;
    let (supervisor, mut first) = scene.run().await;
    let mut second = supervisor.operator().await;
    let mut phone = Phone::connect(&supervisor.url, 1, "phone", &["canvas.present"]).await;
    let page = json!({"html": "x".repeat(500 << 10)});
    let (shown, ()) = tokio::join!(invoke(&mut first, "phone", "canvas.present", page.clone()), async {
        let held = phone.request().await;
        let hasty = json!({"nodeId": "phone", "command": "canvas.present", "params": page, "timeoutMs": 100});
        assert_eq!(cause(second.try_call("node.invoke", hasty).await), "NOT_DISPATCHED");
        let (small, ()) = tokio::join!(invoke(&mut second, "phone", "canvas.present", json!({})), async {
            let request = phone.request().await;
            phone.answer(&request, request["params"].clone()).await;
        });
        assert_eq!(small.unwrap(), json!({}));
        phone.answer(&held, json!("shown")).await;
    });
    assert_eq!(shown.unwrap(), "shown");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn idle_connections_from_one_address_keep_nobody_else_out() {
    use openclaw_tests::nodes::Network;
    use openclaw_tests::{assert_has, in_time};

    let network = Network::new();
    let scene = Scene::new(json!({"gateway": {"bind": "lan", "tls": {"enabled": true}}})).await;
    let supervisor = scene.start().await;
    let mut idle = Vec::new();
    for _ in 0..=256 {
        idle.push(TcpStream::connect((network.near.as_str(), scene.port)).await.unwrap());
    }
    let mut refusal = String::new();
    in_time("a refusal", idle.pop().unwrap().read_to_string(&mut refusal)).await.unwrap();
    assert_has(refusal, "256 connections from there have not signed in");
    NodeHome::new(&scene, "lab").join(&supervisor, &network).await;
}
