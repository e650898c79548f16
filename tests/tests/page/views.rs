//! Looking after the supervisor.

use openclaw_tests::nodes::{Network, NodeHome};
use openclaw_tests::{Scene, TOKEN, assert_has, assert_lacks};
use serde_json::{Value, json};

use crate::browser::{Browser, button, text};

#[tokio::test]
async fn a_node_is_paired_and_its_command_is_seen_and_stopped() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let network = Network::new();
    let Some(mut browser) = Browser::on(&scene).await else { return };
    browser.visit("Machines").await;
    browser.click(&button("Add a node")).await;
    let command = browser.see("dialog .command").await;
    assert_eq!(browser.count("dialog svg.qr").await, 1);
    browser.picture("desktop-invite").await;
    browser.step(json!(["press", "Escape"])).await;

    let node = NodeHome::new(&scene, "buildbox");
    node.move_to(&network);
    let join = ["join", command.strip_prefix("openclaw-node join ").unwrap(), "--name", "buildbox"];
    let _node = node.connected(&supervisor, || node.spawn(&mut node.command(&join))).await;
    browser.see("tr:has-text('buildbox'):has-text('online')").await;
    browser.picture("desktop-machines").await;

    let exec = json!({"command": "touch started && sleep 1000", "host": "node", "node": "buildbox"});
    let run = operator.send("main", &format!("CALL: exec {exec}")).await;
    browser.visit("Approvals").await;
    assert_has(browser.see(".approval").await, "buildbox");
    browser.click(&button("Always allow")).await;
    browser.see("role=region[name='Allowed for good'] >> tr:has-text('touch')").await;
    browser.see("role=region[name='Audit trail'] >> tr:has-text('sleep 1000'):has-text('allowed')").await;
    browser.picture("desktop-approvals").await;
    browser.click(&format!("tr:has-text('touch') >> {}", button("Revoke"))).await;
    browser.miss("role=region[name='Allowed for good'] >> tr:has-text('touch')").await;

    browser.visit("Running").await;
    let row = ".tree .tree .row:has-text('sleep 1000'):has-text('buildbox'):has-text('confined')";
    browser.click(&format!("{row} >> {}", button("Stop"))).await;
    assert_has(operator.reply(&run).await, "signal");
    browser.see(&text("Nothing is running")).await;

    browser.visit("Machines").await;
    browser.click(&button("Remove buildbox")).await;
    browser.miss("tr:has-text('buildbox')").await;
    assert_eq!(operator.call("node.list", Value::Null).await["nodes"], json!([]));
    browser.finish().await;
}

#[tokio::test]
async fn a_job_is_added_and_shows_in_runs_tasks_and_usage() {
    let nowhere = format!("http://127.0.0.1:{}", Scene::free_port());
    let telegram = json!({"botToken": "123456:dummy-telegram-token", "apiRoot": nowhere});
    let scene = Scene::new(json!({"channels": {"telegram": telegram}, "budget": {"daily": {"turns": 10}}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let Some(mut browser) = Browser::on(&scene).await else { return };
    browser.visit("Jobs").await;
    browser.click(&button("Add a job")).await;
    browser.fill("role=textbox[name='Name']", "Morning <b>summary</b>").await;
    browser.fill("role=textbox[name='What the agent should do']", "Sum up the night").await;
    browser.step(json!(["choose", "role=combobox[name='Send the result']", "Only to the list of runs"])).await;
    browser.step(json!(["choose", "role=combobox[name='When']", "By a cron expression"])).await;
    browser.fill("role=textbox[name='Expression']", "0 8 30 2 *").await;
    browser.click(&format!("dialog >> {}", button("Add"))).await;
    browser.see("dialog .problem:has-text('never')").await;
    browser.step(json!(["choose", "role=combobox[name='When']", "Every day"])).await;
    browser.picture("desktop-add-job").await;
    browser.click(&format!("dialog >> {}", button("Add"))).await;
    browser.see("tr:has-text('Morning <b>summary</b>')").await;
    let schedule = operator.call("cron.list", json!({})).await["jobs"][0]["schedule"].take();
    assert_eq!((&schedule["expr"], &schedule["tz"]), (&json!("0 8 * * *"), &json!("Europe/Berlin")));
    browser.click(&button("Run Morning")).await;

    for screen in ["desktop", "phone"] {
        browser.step(json!(["use", screen, screen])).await;
        browser.sign_in(&scene).await;
        for (view, shown) in [
            ("Jobs", "role=region[name='Runs'] >> tr:has-text('ECHO: Sum up the night')"),
            ("Tasks", ".row:has-text('succeeded'):has-text('Morning')"),
            ("Usage", "tr:has-text('1 of 10 turns')"),
            ("Channels", "tr:has-text('telegram'):has-text('unhealthy')"),
        ] {
            browser.visit(view).await;
            browser.see(shown).await;
            browser.picture(&format!("{screen}-{}", view.to_lowercase())).await;
        }
    }
    browser.visit("Usage").await;
    browser.step(json!(["choose", "role=combobox[name='Chart']", "Tokens"])).await;
    browser.see("figcaption:text('Tokens a day')").await;
    assert_eq!(browser.count(".chart .bar[height='100']").await, 1);
    browser.visit("Jobs").await;
    browser.click(&button("Pause Morning")).await;
    browser.see(&button("Resume Morning")).await;
    browser.click(&button("Remove Morning")).await;
    browser.see(&text("No job is scheduled")).await;
    browser.finish().await;
}

#[tokio::test]
async fn the_config_is_checked_and_saved_with_its_secrets_hidden_and_the_log_follows() {
    let scene = Scene::new(json!({"session": {"dmScope": "main"}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let Some(mut browser) = Browser::on(&scene).await else { return };
    browser.visit("Config").await;
    browser.see(".fine").await;
    let shown = browser.evaluate("document.querySelector('.editor').value").await.as_str().unwrap().to_owned();
    assert_lacks(&shown, TOKEN);
    assert_lacks(&shown, Scene::MODEL_KEY);

    let before = std::fs::read_to_string(scene.config_file()).unwrap();
    browser.fill(".editor", &shown.replace("\"main\"", "\"sideways\"")).await;
    assert_has(browser.see(".problem:has-text('session.dmScope')").await, "per-peer");
    browser.picture("desktop-config").await;
    browser.click(&button("Save")).await;
    browser.miss("button[aria-busy]").await;
    assert_eq!(std::fs::read_to_string(scene.config_file()).unwrap(), before);

    browser.fill(".editor", &shown.replace("\"main\"", "\"per-peer\" // one each")).await;
    browser.click(&button("Save")).await;
    browser.see(&text("Saved.")).await;
    let saved = std::fs::read_to_string(scene.config_file()).unwrap();
    assert_eq!(saved, before.replace("\"main\"", "\"per-peer\" // one each"));
    assert_eq!(operator.ask("still there").await, "ECHO: still there");

    browser.visit("Logs").await;
    browser.see(".log .info:has-text('config reloaded')").await;
    browser.picture("desktop-logs").await;
    browser.fill("role=searchbox[name='Search']", "no such line").await;
    browser.miss(".log .info").await;
    browser.finish().await;
}
