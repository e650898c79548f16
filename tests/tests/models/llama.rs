//! The three formats that llama.cpp serves, against the real server. `tests/peers/slow/install-llama` installs it.

use std::process::Stdio;

use openclaw_tests::{Scene, assert_has, eventually, peers};
use serde_json::{Value, json};

#[tokio::test]
#[ignore = "slow tier"]
async fn a_real_server_takes_each_format() {
    let folder = peers::folder().join("llama");
    let Some(model) = peers::installed("llama.cpp", folder.join("smol.gguf")) else { return };
    let port = Scene::free_port().to_string();
    let _server = tokio::process::Command::new(folder.join("server/bin/llama-server"))
        .args([
            "--host",
            "127.0.0.1",
            "--port",
            &port,
            "-c",
            "2048",
            "-np",
            "1",
            "-t",
            "1",
            "--temp",
            "0",
            "--jinja",
            "-a",
            "smol",
            "-m",
        ])
        .arg(model)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let url = format!("http://127.0.0.1:{port}");
    let is_up = async || reqwest::get(format!("{url}/health")).await.ok().filter(|it| it.status().is_success());
    eventually("llama-server", is_up).await;

    let apis = ["openai-completions", "openai-responses", "anthropic-messages"];
    let models = json!([{"id": "smol", "maxTokens": 24}]);
    let providers: Value = apis
        .into_iter()
        .map(|api| (api, json!({"baseUrl": format!("{url}/v1"), "api": api, "models": models})))
        .collect();
    let scene = Scene::new(json!({"models": {"providers": providers}, "tools": {"allow": ["read"]}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let found = operator.call("models.scan", json!({"provider": apis[0]})).await;
    assert_eq!(found["providers"][0]["models"][0]["id"], "smol");

    for api in apis {
        // The model is too small to call a tool, so the scripted one leaves a call and its result in the history.
        operator.ask("/new mock/m1").await;
        operator.ask(r#"CALL: read {"path": "missing"}"#).await;
        operator.ask(&format!("/model {api}/smol")).await;
        let run = operator.send("main", "What is the capital of France?").await;
        assert_has(operator.reply(&run).await, "Paris");
        let usage =
            operator.call("agent.wait", json!({"runId": run})).await["result"]["meta"]["agentMeta"]["usage"].take();
        assert!(usage["output"].as_u64() > Some(0) && usage["totalTokens"].as_u64() > Some(100), "{api}: {usage}");

        // The config names no window, so it is the server that refuses this, before it reads any of it.
        let run = operator.send("main", &"one two three ".repeat(4000)).await;
        assert_has(operator.outcome(&run).await.1, "no longer fits");
    }
}
