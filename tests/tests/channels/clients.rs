//! The sandbox of signal-cli and imsg. A script in their place reports what it can reach, as its last words.

use std::path::Path;

use openclaw_tests::{Ran, Scene, assert_has, eventually, merge};
use serde_json::{Value, json};
use tokio::process::Command;

const FILES: [&str; 4] =
    ["private", "Library/Messages/chat.db", "Library/Messages/Attachments/a", ".local/share/signal-cli/keys"];

async fn last_words(scene: &mut Scene, channel: &str, program: &Path, more: Value) -> String {
    let mut section = json!({"cliPath": program});
    merge(&mut section, more);
    scene.configure(json!({"channels": {channel: section}}));
    let (supervisor, mut operator) = scene.run().await;
    let error = async || {
        let status = operator.call("channels.status", Value::Null).await;
        status["accounts"][0]["lastError"].as_str().map(str::to_owned)
    };
    let words = eventually("the client to end", error).await;
    supervisor.terminate().await;
    words
}

/// The names of the files that it reads and writes, and what it gets from a server of ours, directly and by its proxy.
async fn reach(channel: &str, proxy: &str, more: Value) -> String {
    let mut scene = Scene::new(json!({})).await;
    let mut files = FILES.map(|name| scene.write(scene.home.join(name), "")).to_vec();
    files.extend([scene.config_file(), scene.state.join("state.db"), scene.write(scene.workspace.join("work"), "")]);
    let (files, url) = (files.iter().map(|file| format!("{file:?} ")).collect::<String>(), &scene.model.url);
    let script = format!(
        r#"for file in {files}; do
            if cat "$file" >/dev/null 2>&1; then reads="$reads ${{file##*/}}"; fi
            if (exec 3>>"$file") 2>/dev/null; then writes="$writes ${{file##*/}}"; fi
        done
        status() {{ curl -s -o /dev/null -w '%{{http_code}}' "$@" {url}; }}
        echo "reads$reads; writes$writes; direct $(status --noproxy '*'); proxied $(status --noproxy '' -x "{proxy}")" >&2"#
    );
    let program = scene.write_script("tools/client", &script);
    last_words(&mut scene, channel, &program, more).await
}

#[tokio::test]
async fn signal_cli_reaches_its_data_folder_and_none_of_our_state() {
    let proxy = r"http://127.0.0.1:$(echo $JAVA_OPTS | sed 's/.*proxyPort=\([0-9]*\).*/\1/')";
    let reached = reach("signal", proxy, json!({"account": "+15550100000"})).await;
    assert_has(reached, "reads keys; writes keys; direct 000; proxied 403");
}

#[tokio::test]
async fn imsg_reads_the_messages_and_none_of_our_state() {
    assert_has(reach("imessage", "$http_proxy", json!({})).await, "reads chat.db a; writes; direct 000; proxied 403");
}

#[tokio::test]
async fn an_owner_can_waive_a_clients_sandbox() {
    let reached = reach("imessage", "", json!({"sandbox": {"unconfined": true}})).await;
    assert_has(reached, "reads private chat.db a keys openclaw.json state.db work;");
}

#[tokio::test]
async fn a_data_folder_that_would_open_our_state_is_refused() {
    let mut scene = Scene::new(json!({})).await;
    let (program, section) =
        (scene.write_script("client", "true"), json!({"account": "+15550100000", "configPath": scene.state}));
    let refusal = last_words(&mut scene, "signal", &program, section).await;
    assert_has(&refusal, "cannot start signal-cli");
    assert_has(&refusal, scene.state.to_str().unwrap());
}

#[tokio::test]
async fn a_native_image_gets_its_properties_as_its_first_arguments() {
    let mut scene = Scene::new(json!({})).await;
    let source = "#include <stdio.h>\nint main(int n, char **a) { while (--n) fprintf(stderr, \"%.24s \", *++a); }";
    let (source, program) = (scene.write("native.c", source), scene.root.join("native"));
    Ran::of(Command::new("cc").arg(source).arg("-o").arg(&program)).await.ok();
    let words = last_words(&mut scene, "signal", &program, json!({"account": "+15550100000"})).await;
    let (properties, _) = words.split_once("--config").unwrap();
    let port = properties.split_once("-Dhttps.proxyPort=").unwrap().1.split(' ').next().unwrap();
    assert!(port.parse::<u16>().is_ok(), "{words}");
}
