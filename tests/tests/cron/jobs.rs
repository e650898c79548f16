//! Jobs as an admin manages them.

use openclaw_tests::platforms::{Fault, Place};
use openclaw_tests::stage::{ALICE, Stage, telegram};
use openclaw_tests::{Backend, Operator, Ran, Scene, TOKEN, assert_has, assert_lacks, eventually, peers};
use serde_json::{Value, json};

use crate::{a_run, add, command, run, runs, turn};

#[tokio::test]
async fn the_command_line_manages_a_job() {
    let scene = Scene::new(json!({"agents": {"defaults": {"userTimezone": "Asia/Tokyo"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let cron = async |words: &[&str]| scene.cli(&[&["cron"], words].concat()).await;
    let job = cron(&["add", "--name", "news", "--cron", "0 8 * * *", "--message", "the news", "--json"]).await.json();
    let (id, next) = (job["id"].as_str().unwrap(), job["nextRunsAtMs"].as_array().unwrap());
    assert_eq!((&job["schedule"]["tz"], next.len()), (&json!("Asia/Tokyo"), 3));
    assert_eq!(next[0].as_i64().unwrap() % (24 * crate::HOUR), 23 * crate::HOUR);

    let edited = cron(&["edit", id, "--stagger", "10m", "--message", "other news", "--json"]).await.json();
    assert!((0..600_000).contains(
        &(edited["nextRunsAtMs"][1].as_i64().unwrap() - next[1].as_i64().unwrap()).rem_euclid(24 * crate::HOUR)
    ));
    assert_eq!(cron(&["run", id, "--wait"]).await.ok(), "ECHO: other news\n");
    assert_has(cron(&["runs", id]).await.ok(), "ECHO: other news");
    assert_has(cron(&["disable", id]).await.ok(), "It is off.");
    assert_has(cron(&["list"]).await.ok(), "0 8 * * * in Asia/Tokyo");
    cron(&["rm", id]).await.ok();
    assert_has(cron(&["run", id]).await.failure(), "unknown cron job id");

    let once = cron(&["add", "--at", "1s", "--command", "echo just once", "--json"]).await.json();
    assert_eq!(a_run(&mut operator, once["id"].as_str().unwrap(), |_| true).await["summary"], "just once");
    assert_eq!(cron(&["list", "--json"]).await.json()["jobs"], json!([]));
    let local = cron(&["add", "--at", "2099-01-01 09:00", "--message", "x", "--json"]).await.json();
    assert_eq!(local["schedule"]["at"], "2099-01-01T00:00:00.000Z");
    let odd = cron(&["add", "--every", "1h", "--stagger", "5m", "--command", "true", "--model", "mock/m1"]).await.ok();
    assert_has(&odd, "has no use for schedule.staggerMs, payload.model.");
    assert_has(odd, "its results are only in `cron runs`");
    let plain = cron(&["add", "--every", "1h", "--command", "true", "--no-deliver", "--json"]).await.json();
    assert_eq!(plain.get("warning"), None);

    let refused = [
        (json!({"schedule": {"kind": "at", "at": "2001-01-01T00:00:00Z"}}), "never fire"),
        (json!({"schedule": {"kind": "cron", "expr": "0 0 30 2 *"}}), "never fire"),
        (json!({"schedule": {"kind": "cron", "expr": "@daily", "tz": "Berlin"}}), "IANA"),
        (json!({"schedule": {"everyMs": 0}}), "at least one second"),
        (json!({"schedule": {"everyMs": i64::MAX}}), "at most a century"),
        (json!({"schedule": {"kind": "stream"}}), "unknown variant"),
        (json!({"trigger": {"script": "x"}}), "not supported"),
        (json!({"activeHours": {"start": "08:00", "end": "18:00"}}), "not supported"),
        (json!({"payload": {"thinking": "hard"}}), "no thinking level"),
        (json!({"agentId": "nobody"}), "unknown agent"),
        (json!({"sessionTarget": "elsewhere"}), "no session target"),
        (json!({"payload": {"message": " "}}), "empty"),
        (json!({"delivery": {"channel": "telegram", "to": 7}}), "no such channel"),
        (json!({"delivery": {"mode": "webhook", "to": "file:///x"}}), "http://"),
    ];
    for (changes, complaint) in refused {
        let mut job = json!({"schedule": {"kind": "every", "everyMs": 60_000}, "payload": turn("x")});
        openclaw_tests::merge(&mut job, changes);
        assert_has(operator.try_call("cron.add", job).await.unwrap_err().message, complaint);
    }
    let mut writer = Operator::connect(&supervisor.url, &["operator.write"]).await;
    assert_has(writer.try_call("cron.run", json!({"id": local["id"]})).await.unwrap_err().message, "operator.admin");
}

#[tokio::test]
async fn payloads_and_sessions() {
    let models = json!({"providers": {"mock": {"models": [{"id": "m1"}, {"id": "m2"}]}}});
    let scene = Scene::new(json!({"models": models, "cron": {"sessionRetention": "1s"}})).await;
    scene.write(scene.workspace.join("AGENTS.md"), "Standing orders.");
    scene.write(scene.workspace.join("sub/file"), "");
    let (_supervisor, mut operator) = scene.run().await;

    let payload = json!({"kind": "agentTurn", "message": "first", "model": "mock/m2", "lightContext": true, "toolsAllow": ["read"]});
    let id = add(&mut operator, payload, json!({})).await;
    let first = run(&mut operator, &id).await;
    assert_eq!(json!([first["provider"], first["model"], first["usage"]["total_tokens"]]), json!(["mock", "m2", 15]));
    assert_ne!(run(&mut operator, &id).await["sessionKey"], first["sessionKey"]);
    let request = scene.model.last_request().await;
    assert_eq!((&request["model"], request["tools"].as_array().unwrap().len()), (&json!("m2"), 1));
    assert_eq!(request["messages"].as_array().unwrap().len(), 2);
    assert_lacks(request, "Standing orders.");
    let is_swept = async || (operator.call("sessions.list", json!({})).await["sessions"] == json!([])).then_some(());
    eventually("the runs' sessions to go", is_swept).await;

    let note = json!({"kind": "systemEvent", "text": "/new is only text"});
    for (changes, session) in [
        (json!({}), "main"),
        (json!({"sessionTarget": "session:reports"}), "reports"),
        (json!({"sessionTarget": "current", "sessionKey": "agent:main:desk"}), "desk"),
    ] {
        let id = add(&mut operator, note.clone(), changes).await;
        run(&mut operator, &id).await;
        assert_eq!(operator.history(session, "assistant").await, ["ECHO: /new is only text"]);
    }

    let argv = json!({"kind": "command", "argv": ["grep", "-c", "a; $(b)", "-", "file"], "cwd": "sub", "input": "a; $(b)\n", "env": {"LANG": "C"}});
    let id = add(&mut operator, argv, json!({})).await;
    assert_eq!(run(&mut operator, &id).await["summary"], "(standard input):1\nfile:0");
    let id =
        add(&mut operator, json!({"kind": "agentTurn", "message": "SLOW: 100000", "timeoutSeconds": 1}), json!({}))
            .await;
    assert_has(&run(&mut operator, &id).await["error"], "timed out");
}

#[tokio::test]
async fn results_approvals_and_failures_reach_their_chats() {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    stage.scene.configure(json!({"cron": {"retry": {"maxAttempts": 3, "backoffMs": [0, 1500]}}}));
    let stage = stage.started().await;
    let mut operator = stage.supervisor().operator().await;
    let group = json!({"channel": "telegram", "to": stage.platform.group_id()});

    let id = add(&mut operator, turn("for the group"), json!({"delivery": group})).await;
    run(&mut operator, &id).await;
    stage.sees(Place::Group, "ECHO: for the group").await;
    a_run(&mut operator, &id, |run| run["deliveryStatus"] == "delivered").await;
    stage.platform.inject(Fault::RefuseSend).await;
    run(&mut operator, &id).await;
    stage.sees(ALICE, "was not delivered").await;
    a_run(&mut operator, &id, |run| run["deliveryStatus"] == "not-delivered").await;

    // It waits for its approval, and meanwhile does not start again.
    let id = add(&mut operator, command("touch made && echo touched"), json!({})).await;
    operator.call("cron.run", json!({"id": id})).await;
    let card = stage.card(ALICE, "touch made").await;
    assert_eq!(operator.call("cron.run", json!({"id": id})).await["reason"], "already-running");
    stage.answer(openclaw_tests::platforms::User::Alice, ALICE, &card, "Allow once").await;
    stage.finds(ALICE, "the output", |shown| shown.iter().find(|it| it.text.trim() == "touched").cloned()).await;

    let changes = json!({"schedule": {"everyMs": 1000}, "delivery": {"mode": "none", "failureDestination": group}});
    let id = add(&mut operator, turn("FAIL: 400"), changes).await;
    stage.sees(ALICE, "is paused: it failed 3 times in a row").await;
    stage.drained().await;
    assert_eq!(stage.count(Place::Group, "failed").await, 1);
    let all = runs(&mut operator, &id).await;
    assert_eq!(all.iter().filter(|run| run["status"] == "error").count(), 3);
    assert_has(json!(all), "backing off");
    let patch = json!({"enabled": true, "payload": {"message": "mended"}});
    assert_eq!(operator.call("cron.update", json!({"id": id, "patch": patch})).await["state"]["consecutiveErrors"], 0);
    a_run(&mut operator, &id, |run| run["status"] == "ok").await;

    let id = add(&mut operator, command("ls no-such-file"), json!({})).await;
    assert_eq!(run(&mut operator, &id).await["status"], "error");
}

#[tokio::test]
async fn an_answer_after_the_run_follows_the_jobs_delivery() {
    let stage = Stage::start(telegram().await, json!({})).await;
    let mut operator = stage.supervisor().operator().await;
    let group = json!({"channel": "telegram", "to": stage.platform.group_id()});
    for delivery in [json!({"mode": "none"}), group] {
        // The subagent waits for its approval until the run is over.
        let spawn = format!("CALL: sessions_spawn {}", json!({"task": "RUN: touch made"}));
        let id = add(&mut operator, turn(&spawn), json!({"delivery": delivery})).await;
        let session = run(&mut operator, &id).await["sessionKey"].as_str().unwrap().to_owned();
        let approval = operator.approval().await;
        operator.answer(&approval, "allow-once").await;
        let answered = async || operator.history(&session, "assistant").await.pop().filter(|it| it.contains("Go on"));
        eventually("the late answer", answered).await;
    }
    stage.sees(Place::Group, "Go on with your work").await;
    stage.drained().await;
    assert_eq!((stage.count(Place::Group, "Go on").await, stage.count(ALICE, "Go on").await), (1, 0));
}

#[tokio::test]
async fn openclaws_own_cli_adds_lists_runs_and_removes() {
    let Some(script) = peers::program("openclaw") else { return };
    let Some(node) = peers::installed("Node.js 24", peers::folder().join("bin/node24")) else { return };
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let quiet = json!({"update": {"checkOnStart": false}, "discovery": {"mdns": {"mode": "off"}}});
    scene.write("client/.openclaw/openclaw.json", quiet.to_string());
    let cron = async |arguments: &[&str]| {
        let mut command = tokio::process::Command::new(&node);
        command.arg(&script).arg("cron").args(arguments).current_dir(&scene.root).stdin(std::process::Stdio::null());
        command.kill_on_drop(true).env_clear().env("HOME", scene.root.join("client")).env("PATH", "/usr/bin:/bin");
        Ran::of(command.env("OPENCLAW_GATEWAY_URL", &supervisor.url).env("OPENCLAW_GATEWAY_TOKEN", TOKEN)).await
    };

    let job = cron(&[
        "add",
        "--name",
        "morning",
        "--cron",
        "0 8 * * *",
        "--tz",
        "Europe/Berlin",
        "--message",
        "good morning",
    ])
    .await
    .json();
    let id = job["id"].as_str().unwrap();
    assert_has(cron(&["list"]).await.ok(), "morning");
    assert_eq!(cron(&["run", id, "--wait"]).await.json()["run"]["summary"], "ECHO: good morning");
    assert_eq!(cron(&["rm", id]).await.json()["removed"], true);
    assert_eq!(operator.call("cron.status", Value::Null).await["jobs"], 0);
}
