//! The handshake, devices, scopes, frames and JSON-RPC.

use openclaw_protocol::handshake::{Connect, Credentials};
use openclaw_protocol::identity::DeviceKey;
use openclaw_tests::raw::{Headers, Raw, post};
use openclaw_tests::{Operator, Scene, TOKEN, assert_has, connect_request};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Error;

const ADMIN: &[&str] = &["operator.admin"];
/// From the range that is kept for documentation. It only ever stands in a header.
const ELSEWHERE: &str = "192.0.2.7";

fn with_token(scopes: &[&str], token: Option<&str>) -> Connect {
    Connect { auth: Credentials { token: token.map(Into::into), ..Credentials::default() }, ..connect_request(scopes) }
}

/// `"ok"`, or the precise cause of the refusal.
async fn attempt(scene: &Scene, headers: Headers<'_>, connect: Connect, key: Option<&DeviceKey>) -> String {
    let (_, response) = Raw::connect(scene, headers, connect, key).await;
    if response["ok"] == true { "ok".into() } else { response["error"]["details"]["code"].as_str().unwrap().into() }
}

fn rpc(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
}

#[tokio::test]
async fn refusals_are_clear_and_cost_a_waiting_turn_nothing() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let run = operator.send("main", "! touch kept").await;
    let approval = operator.approval().await;

    let (mut raw, refusal) = Raw::connect(&scene, &[], with_token(ADMIN, Some("wrong")), None).await;
    assert_eq!(refusal["error"]["details"]["code"], "AUTH_TOKEN_MISMATCH");
    assert_eq!(raw.closing().await["close"], 1008);
    assert_eq!(attempt(&scene, &[], with_token(ADMIN, None), None).await, "AUTH_TOKEN_MISSING");
    assert_has(
        openclaw_tests::Ran::of(scene.command(&["status"]).env("OPENCLAW_GATEWAY_TOKEN", "wrong")).await.failure(),
        "token mismatch",
    );

    let (mut first, mut signed) = (Raw::open(&scene, &[]).await, connect_request(ADMIN));
    signed.device = Some(DeviceKey::from_seed(&[1; 32]).prove(&signed, &first.challenge));
    assert_eq!(first.request("connect", json!(signed)).await["ok"], true);
    let replayed = Raw::open(&scene, &[]).await.request("connect", json!(signed)).await;
    assert_eq!(replayed["error"]["details"]["code"], "DEVICE_AUTH_NONCE_MISMATCH");

    let (mut writer, _) = Raw::connect(&scene, &[], connect_request(&["operator.write"]), None).await;
    let forbidden =
        writer.request("exec.approval.resolve", json!({"id": approval["id"], "decision": "allow-once"})).await;
    assert_eq!(
        (&forbidden["error"]["code"], &forbidden["error"]["details"]["missingScope"]),
        (&json!("FORBIDDEN"), &json!("operator.approvals"))
    );
    let by_chat =
        json!({"sessionKey": "main", "message": format!("/approve {} allow-once", approval["id"].as_str().unwrap())});
    let sent = writer.request("chat.send", by_chat).await;
    assert_has(operator.outcome(sent["payload"]["runId"].as_str().unwrap()).await.1, "may not approve");
    assert_has(writer.request("no.such", json!({})).await, "unknown method: no.such");
    assert_has(writer.request("chat.send", json!({"message": 5})).await, "message: invalid type");
    assert_has(writer.request("chat.send", json!({"message": "x", "agentId": "nobody"})).await, "unknown agent");
    for malformed in ["{not json", r#"{"type":"req","id":"9"}"#, &"[".repeat(100_000)] {
        writer.send(malformed.into()).await;
        assert_has(writer.until(|frame| frame["type"] == "res").await, "invalid request frame");
    }

    let mut stranger = Raw::open(&scene, &[]).await;
    stranger.send("hello".into()).await;
    assert_eq!(stranger.closing().await["close"], 1008);
    assert_has(Raw::open(&scene, &[]).await.request("health", json!({})).await, "the first request must be connect");

    assert_has(scene.cli(&["run"]).await.failure(), "another supervisor");
    let mut other = Scene::new(json!({"gateway": {"port": scene.port}})).await;
    assert_has(other.cli(&["run"]).await.failure(), &format!("port {} is already in use", scene.port));
    other.configure(json!({"gateway": {"port": "high"}}));
    assert_has(other.cli(&["run"]).await.failure(), "openclaw.json:3: gateway.port: invalid type");

    assert_eq!(scene.read("kept"), None);
    operator.answer(&approval, "allow-once").await;
    operator.reply(&run).await;
    assert_eq!(scene.read("kept").as_deref(), Some(""));
}

#[tokio::test]
async fn both_protocol_versions_are_spoken() {
    let scene = Scene::new(json!({})).await;
    let _supervisor = scene.start().await;
    for (min_protocol, max_protocol, spoken) in
        [(3, 3, json!(3)), (3, 4, json!(4)), (4, 9, json!(4)), (2, 2, Value::Null), (5, 5, Value::Null)]
    {
        let (mut raw, response) =
            Raw::connect(&scene, &[], Connect { min_protocol, max_protocol, ..connect_request(ADMIN) }, None).await;
        assert_eq!(response["payload"]["protocol"], spoken);
        if spoken.is_null() {
            assert_eq!(
                (&response["error"]["details"]["code"], &raw.closing().await["close"]),
                (&json!("PROTOCOL_MISMATCH"), &json!(1002))
            );
        }
    }
}

#[tokio::test]
async fn a_device_is_paired_gets_a_token_and_can_be_removed() {
    let scene = Scene::new(json!({"gateway": {"nodes": {"pairing": {"autoApproveLocal": false}}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let (key, read) = (DeviceKey::from_seed(&[2; 32]), &["operator.read"]);
    let request_id = async || {
        Raw::connect(&scene, &[], connect_request(read), Some(&key)).await.1["error"]["details"]["requestId"].take()
    };
    let id = request_id().await;
    assert_eq!(request_id().await, id);
    assert_eq!(operator.event("device.pair.requested", |_| true).await["requestId"], id);
    let mut pairer = Operator::connect(&supervisor.url, &["operator.pairing"]).await;
    assert_has(
        pairer.try_call("device.pair.approve", json!({"requestId": id})).await.unwrap_err(),
        "missing scope: operator.read",
    );
    scene.cli(&["devices", "approve", id.as_str().unwrap()]).await.ok();

    let (_, hello) = Raw::connect(&scene, &[], connect_request(read), Some(&key)).await;
    let token = hello["payload"]["auth"]["deviceToken"].as_str().unwrap();
    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(attempt(&scene, &[], with_token(ADMIN, Some(token)), Some(&key)).await, "PAIRING_REQUIRED");
    assert_eq!(
        attempt(&scene, &[], with_token(read, Some(token)), Some(&DeviceKey::from_seed(&[3; 32]))).await,
        "AUTH_TOKEN_MISMATCH"
    );
    let bearer = format!("Bearer {token}");
    assert_eq!(post(&scene, &[("authorization", &bearer)], rpc("health", json!({}))).await.1["result"]["ok"], true);
    assert_has(
        post(&scene, &[("authorization", &bearer)], rpc("chat.send", json!({"message": "x"}))).await.1,
        "MISSING_SCOPE",
    );

    let rotated = operator.call("device.token.rotate", json!({"deviceId": key.id(), "role": "operator"})).await;
    assert_eq!(attempt(&scene, &[], with_token(read, Some(token)), Some(&key)).await, "AUTH_TOKEN_MISMATCH");
    let (mut device, hello) = Raw::connect(&scene, &[], with_token(read, rotated["token"].as_str()), Some(&key)).await;
    assert_eq!(hello["ok"], true);
    assert_eq!(scene.cli(&["devices", "--json"]).await.json()["paired"][0]["connected"], true);
    scene.cli(&["devices", "remove", &key.id()]).await.ok();
    assert_eq!(device.closing().await["close"], 1008);
    assert_eq!(
        attempt(&scene, &[], with_token(read, rotated["token"].as_str()), Some(&key)).await,
        "AUTH_TOKEN_MISMATCH"
    );
}

#[tokio::test]
async fn a_node_must_sign_and_is_no_operator() {
    let scene = Scene::new(json!({})).await;
    let _supervisor = scene.start().await;
    let node = || Connect { role: "node".into(), ..connect_request(ADMIN) };
    assert_eq!(attempt(&scene, &[], node(), None).await, "DEVICE_IDENTITY_REQUIRED");
    let (mut raw, hello) = Raw::connect(&scene, &[], node(), Some(&DeviceKey::from_seed(&[4; 32]))).await;
    assert_eq!(hello["payload"]["auth"]["scopes"], json!([]));
    assert_has(raw.request("chat.send", json!({"message": "x"})).await, "unauthorized role: node");
}

#[tokio::test]
async fn each_auth_mode_admits_only_its_own() {
    let mut scene = Scene::new(json!({})).await;
    let _supervisor = scene.start().await;
    let (mut earlier, _) = Raw::connect(&scene, &[], connect_request(ADMIN), None).await;
    let forwarded = [("x-forwarded-for", ELSEWHERE), ("x-user", "owner")];
    assert!(matches!(Raw::try_open(&scene, &forwarded).await, Err(Error::Http(response)) if response.status() == 403));

    scene.reconfigure(json!({"gateway": {"auth": {"mode": "password", "password": "open sesame"}}})).await;
    assert_eq!(earlier.closing().await["reason"], "gateway.auth changed");
    assert_eq!(attempt(&scene, &[], connect_request(ADMIN), None).await, "AUTH_PASSWORD_MISMATCH");
    let by_password = Connect {
        auth: Credentials { password: Some("open sesame".into()), ..Credentials::default() },
        ..connect_request(ADMIN)
    };
    assert_eq!(attempt(&scene, &[], by_password, None).await, "ok");

    let proxy = json!({"userHeader": "x-user", "allowUsers": ["owner"]});
    scene.reconfigure(json!({"gateway": {"trustedProxies": ["127.0.0.1"], "auth": {"mode": "trusted-proxy", "trustedProxy": proxy}}})).await;
    let bare = || with_token(ADMIN, None);
    assert_eq!(attempt(&scene, &forwarded, bare(), None).await, "AUTH_UNAUTHORIZED");
    scene.reconfigure(json!({"gateway": {"auth": {"trustedProxy": {"allowLoopback": true}}}})).await;
    assert_eq!(attempt(&scene, &forwarded, bare(), None).await, "ok");
    assert_eq!(attempt(&scene, &[forwarded[0], ("x-user", "stranger")], bare(), None).await, "AUTH_UNAUTHORIZED");
    assert_eq!(attempt(&scene, &[], bare(), None).await, "AUTH_UNAUTHORIZED");
    scene.cli(&["status"]).await.ok();
    let scopes = async |scene: &Scene, headers: Headers<'_>| {
        Raw::connect(scene, headers, bare(), None).await.1["payload"]["auth"]["scopes"].take()
    };
    let capped = [forwarded[0], forwarded[1], ("x-openclaw-scopes", "operator.read")];
    assert_eq!(scopes(&scene, &capped).await, json!(["operator.read"]));
    assert_has(post(&scene, &capped, rpc("exec.approvals.get", json!({}))).await.1, "MISSING_SCOPE");
    scene.reconfigure(json!({"gateway": {"auth": {"identityScopes": {"owner": ["operator.write"]}}}})).await;
    assert_eq!(scopes(&scene, &forwarded).await, json!(["operator.write"]));
    scene.reconfigure(json!({"gateway": {"roles": {"default": "guest"}}})).await;
    assert_eq!(attempt(&scene, &forwarded, bare(), None).await, "AUTH_UNAUTHORIZED");

    scene.reconfigure(json!({"gateway": {"auth": {"mode": "none"}}})).await;
    assert_eq!(attempt(&scene, &[], bare(), None).await, "ok");
    assert_eq!(attempt(&scene, &forwarded, bare(), None).await, "AUTH_UNAUTHORIZED");
    assert_eq!(
        attempt(&scene, &[("origin", "https://page.example")], bare(), None).await,
        "CONTROL_UI_ORIGIN_NOT_ALLOWED"
    );
    let rebound = [("origin", "http://page.example:18789"), ("host", "page.example:18789")];
    assert_eq!(post(&scene, &rebound, rpc("health", json!({}))).await.0, 403);
    scene.reconfigure(json!({"gateway": {"controlUi": {"allowedOrigins": ["https://page.example"]}}})).await;
    assert_eq!(attempt(&scene, &[("origin", "https://page.example")], bare(), None).await, "ok");

    scene.configure(json!({"gateway": {"bind": "lan"}}));
    assert_has(scene.cli(&["config", "check"]).await.failure(), "loopback only");
}

#[tokio::test]
async fn a_remote_client_must_pair_and_is_locked_out_after_ten_failures() {
    let scene = Scene::new(json!({"gateway": {"trustedProxies": ["127.0.0.0/8"]}})).await;
    let _supervisor = scene.start().await;
    let (remote, key) = ([("x-forwarded-for", ELSEWHERE)], DeviceKey::from_seed(&[5; 32]));
    assert_eq!(attempt(&scene, &remote, connect_request(ADMIN), None).await, "DEVICE_IDENTITY_REQUIRED");
    assert_eq!(attempt(&scene, &remote, connect_request(ADMIN), Some(&key)).await, "PAIRING_REQUIRED");
    for failure in 0..10 {
        let made_up = format!("192.0.2.{}, {ELSEWHERE}", 100 + failure);
        assert_eq!(
            attempt(&scene, &[("x-forwarded-for", &made_up)], with_token(ADMIN, Some("guess")), None).await,
            "AUTH_TOKEN_MISMATCH"
        );
        assert_eq!(attempt(&scene, &[], with_token(ADMIN, Some("guess")), None).await, "AUTH_TOKEN_MISMATCH");
    }
    assert_eq!(attempt(&scene, &remote, connect_request(ADMIN), Some(&key)).await, "AUTH_RATE_LIMITED");
    assert_eq!(post(&scene, &remote, rpc("health", json!({}))).await.0, 429);
    assert_eq!(attempt(&scene, &[], connect_request(ADMIN), None).await, "ok");
}

#[tokio::test]
async fn json_rpc_serves_the_same_methods() {
    let scene = Scene::new(json!({})).await;
    let _supervisor = scene.start().await;
    let bearer = format!("Bearer {TOKEN}");
    let signed_in = [("authorization", bearer.as_str())];
    assert_eq!(post(&scene, &[], rpc("health", json!({}))).await.0, 401);

    let (_, turn) = post(&scene, &signed_in, rpc("agent", json!({"message": "hi"}))).await;
    assert_eq!((&turn["id"], &turn["result"]["result"]["payloads"][0]["text"]), (&json!(7), &json!("ECHO: hi")));
    let notification = json!({"jsonrpc": "2.0", "method": "health"});
    assert_eq!(post(&scene, &signed_in, &notification).await.0, 204);
    let batch =
        json!([rpc("no.such", json!({})), notification, rpc("agent.wait", json!({})), {"method": "health", "id": 1}]);
    let (_, answers) = post(&scene, &signed_in, batch).await;
    assert_eq!(
        answers.as_array().unwrap().iter().map(|answer| &answer["error"]["code"]).collect::<Vec<_>>(),
        [-32601, -32602, -32600]
    );
    assert_eq!(post(&scene, &signed_in, "{").await.1["error"]["code"], -32700);
    assert_eq!(
        scene.cli(&["call", "agent", "{message: 'again'}"]).await.json()["result"]["payloads"][0]["text"],
        "ECHO: again"
    );
}

#[tokio::test]
async fn events_follow_scopes_and_ticks_keep_coming() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let (mut reader, _) = Raw::connect(&scene, &[], connect_request(&["operator.read"]), None).await;
    operator.ask_and_answer("! touch a", "deny").await;
    let mut seen = Vec::new();
    while seen.last().is_none_or(|event| event != "tick") {
        let frame = reader.until(|frame| frame["type"] == "event").await;
        assert_eq!(frame["seq"], seen.len() + 1);
        seen.push(frame["event"].clone());
    }
    assert_has(json!(seen), "chat");
    openclaw_tests::assert_lacks(json!(seen), "approval");
}
