//! OpenClaw's own command line, pointed at us.

use openclaw_tests::{Ran, Scene, TOKEN, assert_has, peers};
use serde_json::json;

#[tokio::test]
async fn health_and_agent_work() {
    let Some(script) = peers::program("openclaw") else { return };
    let Some(node) = peers::installed("Node.js 24", peers::folder().join("bin/node24")) else { return };
    let scene = Scene::new(json!({})).await;
    let supervisor = scene.start().await;
    scene.write(
        "client/.openclaw/openclaw.json",
        json!({"update": {"checkOnStart": false}, "discovery": {"mdns": {"mode": "off"}}}).to_string(),
    );
    let openclaw = async |arguments: &[&str]| {
        let mut command = tokio::process::Command::new(&node);
        command
            .arg(&script)
            .args(arguments)
            .current_dir(&scene.root)
            .stdin(std::process::Stdio::null())
            .kill_on_drop(true)
            .env_clear();
        command.env("HOME", scene.root.join("client")).env("PATH", "/usr/bin:/bin");
        Ran::of(command.env("OPENCLAW_GATEWAY_URL", &supervisor.url).env("OPENCLAW_GATEWAY_TOKEN", TOKEN)).await
    };

    let health = openclaw(&["health", "--json"]).await.json();
    assert_eq!((&health["ok"], &health["sessions"]["path"]), (&json!(true), &json!(scene.state.join("state.db"))));
    assert_has(openclaw(&["health"]).await.ok(), "main");
    assert_has(openclaw(&["agent", "--agent", "main", "--message", "hello there"]).await.ok(), "ECHO: hello there");
    assert_eq!(supervisor.operator().await.history("main", "user").await, ["hello there"]);
}
