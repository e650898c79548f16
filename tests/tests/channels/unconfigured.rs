//! A platform that is not configured costs nothing.

use std::path::Path;

use openclaw_channels::{ADAPTERS, config};
use openclaw_tests::platforms::{Platform, line::Line};
use openclaw_tests::{Scene, eventually, processes};
use serde_json::{Value, json};

use crate::bare::Bare;
use crate::receiver;

/// Every platform that is built in, and those that are plugins.
fn all_turned_off() -> Value {
    let names = ADAPTERS.iter().map(|adapter| adapter.name).chain(["matrix", "whatsapp"]);
    names.map(|name| (name, json!({"enabled": false}))).collect()
}

fn threads(process: u32) -> usize {
    std::fs::read_dir(format!("/proc/{process}/task")).map(Iterator::count).unwrap_or_else(|_| {
        let listing = std::process::Command::new("ps").args(["-M", "-p", &process.to_string()]).output().unwrap();
        String::from_utf8_lossy(&listing.stdout).lines().count() - 1
    })
}

#[tokio::test]
async fn a_platform_has_tasks_only_while_it_listens() {
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let line = Line::start().await;
    let accounts = |section: Value| config::load(&section, ADAPTERS, Path::new("/state")).unwrap().accounts.len();
    assert_eq!([json!({}), all_turned_off(), json!({"line": line.config()})].map(accounts), [0, 0, 1]);
    assert_eq!(tasks(), 0);

    let mut bot = Bare::started(&line, json!({})).await;
    assert!(tasks() > 1, "the receiver has a task beside the listener's");
    bot.kill().await;
    eventually("every task to end", async || (tasks() == 0).then_some(())).await;
}

#[tokio::test]
async fn the_supervisor_has_no_account_thread_process_or_port_for_one() {
    let line = Line::start().await;
    let (plain, mut scene) = (Scene::new(json!({})).await, Scene::new(json!({"channels": all_turned_off()})).await);
    let (baseline, (supervisor, mut operator)) = (plain.start().await, scene.run().await);
    let is_open = async || receiver::is_open(receiver::port(&line)).await;
    let mut is_idle = async || {
        let has_accounts = operator.call("channels.status", Value::Null).await["accounts"] != json!([]);
        let has_more =
            threads(supervisor.id) > threads(baseline.id) || !processes::descendants(supervisor.id).is_empty();
        (!has_accounts && !has_more && !is_open().await).then_some(())
    };
    eventually("nothing to run", &mut is_idle).await;

    let mut section = line.config();
    section["enabled"] = true.into();
    scene.reconfigure(json!({"channels": {"line": section}})).await;
    eventually("the webhook", async || is_open().await.then_some(())).await;
    assert_eq!(is_idle().await, None);
    scene.reconfigure(json!({"channels": {"line": null}})).await;
    eventually("nothing to be left", &mut is_idle).await;
}
