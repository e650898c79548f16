//! The limits on a command to judge and on the config: without a daemon, and then in one.

use std::fs::File;
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};
use openclaw_tests::{Ran, Scene, assert_has, eventually, peers};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{KIB, MEMORY_CAP, MIB, assert_unharmed, padded};

/// Runs the command line with a limit on its data, which a Mac takes and does not enforce.
async fn capped(scene: &Scene, arguments: &[&str], input: &Path) -> Ran {
    let kib = (MEMORY_CAP as u64).min(getrlimit(Resource::RLIMIT_DATA).unwrap().1) >> 10;
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"ulimit -d {kib} && exec "$0" "$@""#)]).arg(peers::supervisor()).args(arguments);
    shell.env("HOME", &scene.home).current_dir(&scene.root).stdin(File::open(input).unwrap()).kill_on_drop(true);
    Ran::of(&mut shell).await
}

async fn judge(scene: &Scene, command: &Path) -> Value {
    capped(scene, &["policy", "check", "--json", "--", "-"], command).await.json()
}

async fn check_config(scene: &Scene) -> Ran {
    capped(scene, &["config", "check"], Path::new("/dev/null")).await
}

fn nested(depth: usize) -> String {
    format!("{}ls{}", "echo $(".repeat(depth), ")".repeat(depth))
}

#[tokio::test]
async fn a_command_past_256_kib_or_64_levels_asks() {
    let scene = Scene::new(json!({})).await;
    let long = |bytes: usize| format!("echo {}", "a".repeat(bytes - 5));
    for within in [long(256 * KIB), nested(64)] {
        assert_eq!(judge(&scene, &scene.write("command", within)).await["verdict"], "allow");
    }
    for (past, limit) in [
        (scene.write("long", long(256 * KIB + 1)), "256 KiB"),
        ("/dev/zero".into(), "256 KiB"),
        (scene.write("deep", nested(65)), "64 levels"),
        (scene.write("deepest", nested(30_000)), "64 levels"),
    ] {
        let verdict = judge(&scene, &past).await;
        assert_eq!(verdict["verdict"], "ask");
        assert_has(&verdict["reason"], limit);
    }

    let (supervisor, mut operator) = scene.run().await;
    operator.ask(&format!("! {}", nested(64))).await;
    for depth in [65, 10_000] {
        assert_has(operator.ask_and_answer(&format!("! {}", nested(depth)), "deny").await.0, "64 levels");
    }
    assert_unharmed(&supervisor).await;
}

#[tokio::test]
async fn a_config_file_has_2_mib() {
    let scene = Scene::new(json!({})).await;
    scene.write(scene.config_file(), padded(&scene.config, 2 * MIB));
    check_config(&scene).await.ok();
    let supervisor = scene.start().await;

    scene.write(scene.config_file(), padded(&scene.config, 2 * MIB + 1));
    assert_has(check_config(&scene).await.failure(), "over the limit of 2 MiB");
    eventually("the refused reload", async || scene.log().contains("over the limit of 2 MiB").then_some(())).await;

    File::create(scene.state.join("sparse")).unwrap().set_len(2 * MEMORY_CAP as u64).unwrap();
    scene.write(scene.config_file(), "{ $include: 'sparse' }");
    assert_has(check_config(&scene).await.failure(), "over the limit of 2 MiB");
    assert_unharmed(&supervisor).await;
}

#[tokio::test]
async fn includes_go_10_deep() {
    let mut scene = Scene::new(json!({})).await;
    for level in 0..10 {
        scene.write(scene.state.join(format!("{level}.json5")), format!("{{ $include: '{}.json5' }}", level + 1));
    }
    scene.write(scene.state.join("10.json5"), "{ messageBytes: 20 }");
    scene.configure(json!({"limits": {"$include": "1.json5"}}));
    check_config(&scene).await.ok();
    let (supervisor, mut operator) = scene.run().await;
    assert_has(operator.try_call("chat.send", json!({"message": "x".repeat(21)})).await.unwrap_err(), "20 bytes");

    scene.configure(json!({"limits": {"$include": "0.json5"}}));
    assert_has(check_config(&scene).await.failure(), "at most 10 deep");
    eventually("the refused reload", async || scene.log().contains("at most 10 deep").then_some(())).await;
    assert_unharmed(&supervisor).await;
}
