//! A damaged source gives a report, and never half of a state.

use std::fs;

use openclaw_tests::{Ran, Scene, assert_has};
use serde_json::{Value, json};

use crate::fixture::{March, agent, person};
use crate::{detail, import, names};

/// Checks that no state was made either.
pub async fn refused(scene: &Scene) -> Value {
    let ran = scene.cli(&["import", "--json"]).await;
    assert_eq!(ran.code, Some(1), "{ran:?}");
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!((&report["ok"], &report["imported"], scene.state.exists()), (&json!(false), &json!([]), false));
    report
}

async fn sound() -> March {
    let mut march = March::new(json!({})).await;
    march.write("workspace/AGENTS.md", "x");
    march.jobs(&[json!({"id": "one"})]);
    march.session("agent:main:main", "one", json!({}), &[person("hello"), agent("a")]);
    march
}

#[tokio::test]
async fn each_damaged_file_is_named_and_nothing_is_imported() {
    let march = sound().await;
    for (name, content, problem) in [
        ("openclaw.json", "{\n gateway: {", "openclaw.json:2"),
        ("openclaw.json", "{\n\n gateway: { port: 'many' } }", "openclaw.json:3: gateway.port"),
        ("agents/main/sessions/sessions.json", "{\"agent:main:main\": {\"sess", "line 1"),
        ("agents/main/sessions/sessions.json", "[]", "expected an object"),
        ("agents/main/agent/auth-profiles.json", "\0\0\0", "line 1"),
        ("cron/jobs.json", "{\"jobs\": 5}", "expected a list"),
        ("exec-approvals.json", "{\"defaults\": {\"security\": \"deni\"}}", "deni"),
        ("devices/paired.json", "", "line 1"),
        ("credentials/telegram-allowFrom.json", "{}", "expected a list"),
        ("state/openclaw.sqlite", "no database, but long enough to be taken for the start of one", "not a database"),
        ("agents/main/agent/openclaw-agent.sqlite", "", "empty"),
    ] {
        let file = march.folder.join(name);
        let before = fs::read(&file);
        march.write(name, content);
        assert_has(detail(&refused(&march.scene).await, "damaged", name), problem);
        before.map_or_else(|_| fs::remove_file(&file), |before| fs::write(&file, before)).unwrap();
    }

    let broken = ["devices/paired.json", "cron/jobs.json"].map(|name| march.write(name, "{"));
    assert_eq!(names(&refused(&march.scene).await, "damaged", "file").len(), 2);
    assert_has(march.scene.cli(&["import"]).await.stdout, "Nothing was imported");
    broken.iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_eq!(names(&import(&march.scene).await, "imported", "session"), ["agent:main:main"]);
}

#[tokio::test]
async fn a_torn_line_costs_only_itself() {
    let mut march = March::new(json!({})).await;
    let events = [person("first"), agent("TORN"), person("half HALF a character"), agent("b")];
    let file = march.session("agent:main:main", "one", json!({}), &events);
    let text = fs::read_to_string(&file).unwrap().replace("TORN\"", "").replace("HALF", "\\ud83d");
    fs::write(&file, text + "{\"type\":\"mess").unwrap();
    fs::remove_file(march.session("agent:main:lost", "two", json!({}), &[])).unwrap();

    let report = import(&march.scene).await;
    assert_eq!(detail(&report, "leftOut", "agent:main:main"), "2 lines cannot be read");
    assert_has(detail(&report, "leftOut", "agent:main:lost"), "gone");
    let (_supervisor, mut operator) = march.scene.run().await;
    assert_eq!(operator.history("main", "user").await, ["first", "half \u{fffd} a character"]);
}

#[tokio::test]
async fn a_write_that_fails_takes_the_others_back() {
    let march = sound().await;
    let scene = &march.scene;
    // The config goes last, and a file is in the way of its folder.
    let blocked = scene.write("blocked", "").join("openclaw.json");
    let failure = Ran::of(scene.command(&["import"]).env("OPENCLAW_CONFIG_PATH", blocked)).await.failure();
    assert_has(failure, "nothing was imported: cannot write");
    assert!(!scene.workspace.exists() && !scene.state.join(".import").exists());

    let report = import(scene).await;
    assert_eq!((&report["unchanged"], names(&report, "imported", "job")), (&json!([]), vec!["one"]));
}
