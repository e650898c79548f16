//! What reaches a node, and what a node can reach.

use openclaw_protocol::handshake::Credentials;
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Operator, Scene, assert_has, eventually};
use serde_json::{Value, json};

use crate::phone::Phone;
use crate::{cause, invoke};

#[tokio::test]
async fn only_declared_allowed_and_approved_commands_are_relayed() {
    let mut scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let declared = ["location.get", "camera.snap", "canvas.present", "agent.launch", "file.fetch", "bad name"];
    let mut phone = Phone::connect(&supervisor.url, 1, "Ada’s iPhone", &declared).await;
    let commands = async |operator: &mut Operator| {
        operator.call("node.describe", json!({"nodeId": "adas-iphone"})).await["commands"].take()
    };
    assert_eq!(commands(&mut operator).await, json!(["canvas.present", "location.get"]));
    for refused in ["camera.snap", "sms.send"] {
        let error = invoke(&mut operator, "Adas-iPhone", refused, json!({})).await.unwrap_err();
        assert_eq!(error.details.unwrap()["nodeCommandDispatched"], false);
    }
    assert_has(cause(invoke(&mut operator, &phone.id, "agent.launch", json!({})).await), "does not allow");

    scene
        .reconfigure(
            json!({"gateway": {"nodes": {"commands": {"allow": ["camera.snap"]}, "denyCommands": ["canvas.*"]}}}),
        )
        .await;
    assert_eq!(commands(&mut operator).await, json!(["camera.snap", "location.get"]));
    let (ran, ()) =
        tokio::join!(scene.cli(&["nodes", "invoke", "Adas-iPhone", "camera.snap", "{facing: 'front'}"]), async {
            let request = phone.request().await;
            assert_eq!((&request["command"], &request["params"]), (&json!("camera.snap"), &json!({"facing": "front"})));
            let progress = json!({"invokeId": request["id"], "nodeId": phone.id, "seq": 0, "chunk": "focusing"});
            phone.link.call("node.invoke.progress", progress).await;
            phone.answer(&request, json!({"format": "jpg"})).await;
        });
    assert_eq!((ran.stderr.clone(), ran.json()), ("focusing\n".into(), json!({"format": "jpg"})));
    assert_has(scene.cli(&["audit"]).await.ok(), "camera.snap on Adas-iPhone");

    // Its own token keeps what was approved, and gets nothing more without an operator.
    let own = Credentials { device_token: Some(phone.token.clone()), ..Credentials::default() };
    let _phone = Phone::try_connect(&supervisor.url, 1, "renamed", &["location.get", "system.run"], own).await.unwrap();
    assert_eq!(operator.event("node.pair.requested", |_| true).await["commands"], json!(["system.run"]));
    assert_eq!(commands(&mut operator).await, json!(["location.get"]));
    assert_has(invoke(&mut operator, &phone.id, "system.run", json!({})).await.unwrap_err(), "not approved");
    scene.cli(&["nodes", "approve", "Adas-iPhone"]).await.ok();
    assert_eq!(commands(&mut operator).await, json!(["location.get", "system.run"]));
}

#[tokio::test]
async fn a_denied_command_is_not_sent_under_another_name() {
    let nodes = json!({"denyCommands": ["system.run", "file.fetch"]});
    let scene = Scene::new(json!({"gateway": {"nodes": nodes}, "tools": {"exec": {"mode": "full"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let home = NodeHome::new(&scene, "box");
    let _node = home.start(&supervisor).await;
    let reply = operator.ask(r#"CALL: exec {"command": "touch made", "node": "box"}"#).await;
    assert_has(reply, "Denied");
    assert!(!home.work.join("made").exists());
    assert_eq!(cause(invoke(&mut operator, "box", "file.read", json!({"path": "x"})).await), "NOT_DISPATCHED");
    invoke(&mut operator, "box", "dir.list", json!({"path": "."})).await.unwrap();
}

#[tokio::test]
async fn an_operator_cannot_forge_an_approval() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let mut host = Phone::connect(&supervisor.url, 1, "host", &["system.run", "system.execApprovals.set"]).await;
    for claim in [json!({"approved": true}), json!({"approved": "yes"}), json!({"approvalDecision": "allow-always"})] {
        assert_eq!(cause(invoke(&mut operator, "host", "system.run", claim).await), "MISSING_RUN_ID");
    }
    assert_has(cause(invoke(&mut operator, "host", "system.execApprovals.set", json!({})).await), "does not allow");
    let mut writer = Operator::connect(&supervisor.url, &["operator.write"]).await;
    assert_eq!(cause(invoke(&mut writer, "host", "system.run", json!({"command": ["true"]})).await), "MISSING_SCOPE");
    assert_eq!(cause(writer.try_call("node.invite.create", json!({})).await), "MISSING_SCOPE");

    let params = json!({"command": ["true"], "runId": "an-approvals-id", "systemRunPlan": {}, "agentId": "main", "approvalSource": "x"});
    let request = json!({"nodeId": "host", "command": "system.run", "params": params, "idempotencyKey": "k"});
    tokio::join!(operator.call("node.invoke", request), async {
        let request = host.request().await;
        assert_eq!(
            request["params"],
            json!({"command": ["true"], "runId": "operator:k", "suppressNotifyOnExit": true})
        );
        host.answer(&request, json!({})).await;
    });
}

#[tokio::test]
async fn a_node_answers_only_for_itself_and_an_unknown_outcome_is_called_so() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let mut asked = Phone::connect(&supervisor.url, 1, "phone", &["location.get"]).await;
    let mut other = Phone::connect(&supervisor.url, 2, "phone", &["location.get"]).await;
    let names = operator.call("node.list", Value::Null).await["nodes"].take();
    assert_eq!(
        (&names[0]["nodeId"], &names[1]["displayName"]),
        (&json!(asked.id), &json!(format!("phone-{:.6}", other.id)))
    );
    for method in
        ["node.list", "node.invoke", "node.pair.approve", "node.invite.create", "exec.approval.resolve", "health"]
    {
        assert_has(other.link.try_call(method, json!({})).await.unwrap_err(), "unauthorized role: node");
    }

    let mut second = supervisor.operator().await;
    let (answer, ()) = tokio::join!(invoke(&mut operator, "phone", "location.get", json!({})), async {
        let request = asked.request().await;
        let forged = json!({"id": request["id"], "nodeId": asked.id, "ok": true, "payload": "forged"});
        assert_has(other.link.try_call("node.invoke.result", forged.clone()).await.unwrap_err(), "nodeId mismatch");
        assert_eq!(other.answer(&request, json!("forged")).await["ignored"], true);
        assert!(second.try_call("node.invoke.result", forged).await.is_err());
        asked.answer(&request, json!("true")).await;
    });
    assert_eq!(answer.unwrap(), "true");

    // A caller that goes away cancels, and so does a deadline.
    let given_up = tokio::select! {
        answer = invoke(&mut second, "phone", "location.get", json!({})) => panic!("{answer:?}"),
        request = asked.request() => request,
    };
    drop(second);
    assert_eq!(asked.link.event("node.invoke.cancel", |_| true).await["invokeId"], given_up["id"]);
    let hasty = json!({"nodeId": "phone", "command": "location.get", "timeoutMs": 1});
    assert_eq!(cause(operator.try_call("node.invoke", hasty).await), "TIMEOUT");
    asked.link.event("node.invoke.cancel", |_| true).await;

    let (lost, ()) = tokio::join!(invoke(&mut operator, "phone", "location.get", json!({})), async move {
        asked.request().await;
    });
    let lost = lost.unwrap_err();
    assert_has(&lost, "unknown whether");
    assert_eq!(lost.details.unwrap()["nodeCommandDispatched"], true);
    let offline =
        eventually("a refusal", async || invoke(&mut operator, "phone", "location.get", json!({})).await.err()).await;
    assert_eq!(
        (offline.cause(), &offline.details.as_ref().unwrap()["nodeCommandDispatched"]),
        (Some("NOT_CONNECTED"), &json!(false))
    );
}
