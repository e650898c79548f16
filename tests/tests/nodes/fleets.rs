//! Many nodes behind one code.

use std::time::Duration;

use nix::sys::signal::Signal;
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Scene, assert_has, eventually};
use serde_json::json;

use crate::invoke;

async fn probe(port: u16, path: &str) -> Option<u16> {
    let request = reqwest::Client::new().get(format!("http://127.0.0.1:{port}{path}")).timeout(Duration::from_secs(30));
    request.send().await.ok().map(|response| response.status().as_u16())
}

#[tokio::test]
async fn a_fleet_shares_a_label_drains_and_goes_with_its_code() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    assert_eq!(probe(scene.port, "/readyz").await, Some(200));
    let terms =
        ["nodes", "invite", "--json", "--reusable", "--ephemeral", "--label", "build", "--url", &supervisor.url];
    let invite = scene.cli(&terms).await.json();
    let mut fleet = Vec::new();
    for name in ["one", "two", "three"] {
        let (mut home, port) = (NodeHome::new(&scene, name), Scene::free_port());
        home.env = vec![("OPENCLAW_NODE_JOIN_CODE".into(), invite["code"].as_str().unwrap().into())];
        home.configure(json!({"name": name, "drainSeconds": 600, "exec": {"security": "full", "ask": "off"}}));
        let arguments = ["run", "--health", &format!("127.0.0.1:{port}")];
        let node = home.connected(&supervisor, || home.spawn(&mut home.command(&arguments))).await;
        assert_eq!(probe(port, "/readyz").await, Some(200));
        fleet.push((home, node, port));
    }
    let Ok([(one, first, port), (two, second, _), (three, third, _)]) = <[_; 3]>::try_from(fleet) else { panic!() };

    // A revoked member stays out, although it still holds the code.
    scene.cli(&["nodes", "revoke", "three"]).await.ok();
    assert_eq!(third.exit().await.code(), Some(1));
    assert_has(three.cli(&["run"]).await.failure(), "was revoked");

    let mut patient = supervisor.operator().await;
    let run = json!({"command": ["/bin/sh", "-c", "touch began; until [ -e go ]; do sleep 0.05; done; echo finished"]});
    let (ran, ()) = tokio::join!(invoke(&mut patient, "one", "system.run", run), async {
        eventually("the command", async || one.work.join("began").exists().then_some(())).await;
        let mut chosen = async || invoke(&mut operator, "build", "file.stat", json!({"path": "."})).await;
        for _ in 0..8 {
            assert_eq!(chosen().await.unwrap()["path"], json!(two.work), "the busy node was chosen");
        }
        first.signal(Signal::SIGTERM);
        one.seen(&supervisor, |node| node["draining"] == true).await;
        assert_eq!((probe(port, "/healthz").await, probe(port, "/readyz").await), (Some(200), Some(503)));
        assert!(second.terminate().await.success());
        two.seen(&supervisor, |node| node["connected"] == false).await;
        assert_has(chosen().await.unwrap_err(), "no node with the label");
        std::fs::write(one.work.join("go"), "").unwrap();
    });
    assert_eq!(ran.unwrap()["stdout"], "finished\n");
    assert!(first.exit().await.success());

    let second = two.resume(&supervisor).await;
    let id = invite["inviteId"].as_str().unwrap();
    assert_has(scene.cli(&["nodes", "invites"]).await.ok(), id);
    assert_has(scene.cli(&["nodes", "uninvite", id]).await.ok(), "revoked with it: 2");
    assert_eq!(second.exit().await.code(), Some(1));
    assert_has(two.cli(&["run"]).await.failure(), "was revoked");
}
