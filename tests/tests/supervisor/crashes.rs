//! Nothing accepted is lost, nothing permitted runs twice, and nothing is left behind.

use std::time::Duration;

use openclaw_tests::{Backend, Scene, assert_has, eventually, processes};
use serde_json::{Value, json};

fn full() -> Value {
    json!({"tools": {"exec": {"security": "full", "ask": "off"}}})
}

/// Three sleepers: one in a session of its own, one orphaned by a double fork that ignores SIGTERM, and the command itself.
fn stubborn_tree(marker: &str) -> String {
    let detach = "python3 -c 'import os,sys; os.setsid(); os.execvp(\"sleep\", sys.argv[1:])' sleep";
    format!("RUN: {detach} {marker} & ( (trap '' TERM HUP; exec sleep {marker}) & ); sleep {marker}; true")
}

on_all_backends!(twenty_acknowledged_messages_are_each_answered_once);
async fn twenty_acknowledged_messages_are_each_answered_once(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    let (supervisor, mut operator) = scene.run().await;
    let mut texts: Vec<_> = (0..20).map(|number| format!("message {number}")).collect();
    texts[0].insert_str(0, "SLOW: 3000 ");
    let mut runs = Vec::new();
    for text in &texts {
        runs.push(operator.send("main", text).await);
    }
    supervisor.kill().await;

    let (_supervisor, mut operator) = scene.run().await;
    let echoes: Vec<_> = texts.iter().map(|text| format!("ECHO: {text}")).collect();
    for (run, echo) in runs.iter().zip(&echoes) {
        assert_eq!(operator.reply(run).await, *echo);
    }
    let again =
        operator.call("chat.send", json!({"sessionKey": "main", "message": texts[7], "idempotencyKey": runs[7]})).await;
    assert_eq!(again["status"], "ok");
    assert_eq!(operator.history("main", "user").await, texts);
    assert_eq!(operator.history("main", "assistant").await, echoes);
}

#[tokio::test]
async fn kills_at_many_moments_lose_nothing_and_repeat_no_command() {
    let scene = Scene::new(full()).await;
    let mut runs = Vec::new();
    for round in 0..12 {
        let (supervisor, mut operator) = scene.run().await;
        for lane in 0..4 {
            let name = format!("{round}-{lane}");
            runs.push((operator.send(&format!("lane{lane}"), &format!("RUN: echo {name} >> ran")).await, name));
        }
        tokio::time::sleep(Duration::from_millis(round * round)).await;
        supervisor.kill().await;
    }
    let (_supervisor, mut operator) = scene.run().await;
    for (run, _) in &runs {
        let (status, text) = operator.outcome(run).await;
        assert!(status == "ok" || text.contains("given up"), "{status}: {text}");
    }
    let (ran, audit) = (scene.read("ran").unwrap(), scene.cli(&["audit", "--json", "--limit", "500"]).await.json());
    for (_, name) in &runs {
        let times = ran.lines().filter(|line| line == name).count();
        let permits =
            audit.as_array().unwrap().iter().filter(|row| row["subject"] == format!("echo {name} >> ran")).count();
        assert!(times <= permits && permits <= 1, "{name} ran {times} times on {permits} permits");
    }
}

on_all_backends!(a_pending_approval_survives_and_its_command_runs_once);
async fn a_pending_approval_survives_and_its_command_runs_once(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    let (mut supervisor, mut operator) = scene.run().await;
    let run = operator.send("main", "RUN: echo ran >> log; echo out$((6*7))").await;
    let approval = operator.approval().await;
    let behind = operator.send("main", "waits its turn").await;
    // More restarts than a turn has attempts.
    for _ in 0..4 {
        supervisor.kill().await;
        (supervisor, operator) = scene.run().await;
        assert_eq!(operator.call("exec.approval.list", Value::Null).await, json!([approval]));
    }
    assert_eq!(scene.read("log"), None);

    scene.cli(&["approvals", "allow", approval["id"].as_str().unwrap()]).await.ok();
    operator.reply(&run).await;
    assert_eq!(operator.reply(&behind).await, "ECHO: waits its turn");
    assert_has(scene.model.last_request().await, "out42");
    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.answer(&approval, "allow-once").await;
    operator.ask("one more").await;
    assert_eq!(scene.read("log").as_deref(), Some("ran\n"));
}

#[tokio::test]
async fn a_shell_command_is_answered_across_a_restart_whatever_the_ruling() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let allowed = operator.send("one", "! echo ran >> log; echo done").await;
    let first = operator.approval().await;
    let denied = operator.send("two", "! touch never").await;
    let second = operator.event("exec.approval.requested", |event| event["id"] != first["id"]).await;
    supervisor.kill().await;

    let (_supervisor, mut operator) = scene.run().await;
    operator.answer(&first, "allow-once").await;
    operator.answer(&second, "deny").await;
    assert_eq!(operator.reply(&allowed).await, "done");
    assert_has(operator.outcome(&denied).await.1, "denied");
    assert_eq!((scene.read("log").as_deref(), scene.read("never")), (Some("ran\n"), None));
}

on_all_backends!(kill_9_leaves_no_process_and_the_turn_is_not_replayed);
async fn kill_9_leaves_no_process_and_the_turn_is_not_replayed(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, full()).await else { return };
    let (supervisor, mut operator) = scene.run().await;
    let marker = processes::marker();
    let run = operator.send("main", &stubborn_tree(&marker)).await;
    processes::wait_for_sleepers(&marker, 3).await;
    let tree = processes::descendants(supervisor.id);
    supervisor.kill().await;
    processes::wait_until_gone(&tree).await;
    processes::wait_for_sleepers(&marker, 0).await;

    let (_supervisor, mut operator) = scene.run().await;
    operator.reply(&run).await;
    assert_eq!(processes::sleepers(&marker), 0);
    assert_has(scene.model.last_request().await, "cut off, so its outcome is unknown");
    assert_eq!(scene.cli(&["audit", "--json"]).await.json().as_array().unwrap().len(), 1);
}

on_all_backends!(stop_and_a_deadline_leave_no_process);
async fn stop_and_a_deadline_leave_no_process(backend: Backend) {
    let Some(mut scene) = Scene::with_backend(backend, full()).await else { return };
    scene.configure(json!({"agents": {"defaults": {"startAhead": false}}}));
    let (supervisor, mut operator) = scene.run().await;
    let nothing_left = async |marker: &str| {
        eventually("the tree to end", async || processes::descendants(supervisor.id).is_empty().then_some(())).await;
        assert_eq!(processes::sleepers(marker), 0);
    };
    operator.ask("remember the quokka").await;

    let marker = processes::marker();
    let run = operator.send("main", &stubborn_tree(&marker)).await;
    processes::wait_for_sleepers(&marker, 3).await;
    assert_eq!(operator.ask("/stop").await, "Stopped.");
    assert_eq!(operator.outcome(&run).await.0, "aborted");
    nothing_left(&marker).await;
    operator.ask("go on").await;
    assert_has(scene.model.last_request().await, "quokka");

    // The deadline grows until this machine gets the tree going within it.
    for timeout_ms in [3000, 10_000, 40_000] {
        let marker = processes::marker();
        let message = json!({"sessionKey": "main", "message": stubborn_tree(&marker), "idempotencyKey": marker, "timeoutMs": timeout_ms});
        operator.call("chat.send", message).await;
        let (grew, (_, told)) = {
            let outcome = operator.outcome(&marker);
            tokio::pin!(outcome);
            tokio::select! {
                () = processes::wait_for_sleepers(&marker, 3) => (true, outcome.await),
                ended = &mut outcome => (false, ended),
            }
        };
        assert_has(told, "timed out");
        nothing_left(&marker).await;
        if grew {
            return;
        }
    }
    panic!("the tree never grew");
}

on_all_backends!(sigterm_does_not_wait_for_an_approval);
async fn sigterm_does_not_wait_for_an_approval(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    let (supervisor, mut operator) = scene.run().await;
    let run = operator.send("main", "RUN: echo ran >> log").await;
    let approval = operator.approval().await;
    let tree = processes::descendants(supervisor.id);
    // Service managers send SIGKILL after their own grace period, so this limit is behaviour and not speed.
    let status =
        tokio::time::timeout(Duration::from_secs(5), supervisor.terminate()).await.expect("it exits within 5 s");
    assert_eq!(status.code(), Some(0));
    processes::wait_until_gone(&tree).await;

    let (_supervisor, mut operator) = scene.run().await;
    operator.answer(&approval, "allow-once").await;
    operator.reply(&run).await;
    assert_eq!(scene.read("log").as_deref(), Some("ran\n"));
}

#[tokio::test]
async fn after_three_attempts_the_person_is_told() {
    let scene = Scene::new(json!({})).await;
    let (mut supervisor, mut operator) = scene.run().await;
    let run = operator.send("main", "SLOW: 600000").await;
    for attempt in 1..=3 {
        eventually("the attempt", async || (scene.model.requests().await.len() == attempt).then_some(())).await;
        supervisor.kill().await;
        (supervisor, operator) = scene.run().await;
    }
    assert_has(operator.outcome(&run).await.1, "given up");
    assert_eq!(operator.ask("next").await, "ECHO: next");
}

#[tokio::test]
async fn what_was_stopped_stays_stopped() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let runs = [operator.send("main", "SLOW: 600000").await, operator.send("main", "queued").await];
    operator.send("main", "/stop").await;
    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    for run in runs {
        assert_eq!(operator.outcome(&run).await.0, "aborted");
    }
}

#[tokio::test]
async fn a_plain_cli_is_told_what_was_cut_off_instead_of_being_given_it_again() {
    let (mut scene, marker) = (Scene::new(json!({})).await, processes::marker());
    let command = scene.write_script("bin/tool", &format!("[ -e began ] && exec cat; touch began; sleep {marker}"));
    scene.configure(json!({"agents": {"defaults": {"model": "tool/default", "cliBackends": {"tool": {"command": command, "input": "stdin"}}}}}));
    let (supervisor, mut operator) = scene.run().await;
    let run = operator.send("main", "deploy it").await;
    processes::wait_for_sleepers(&marker, 1).await;
    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(operator.reply(&run).await, r#""youWereAnswering":["deploy it"]"#);
}

#[tokio::test]
async fn send_rides_out_a_restart() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let restart = async {
        let approval = operator.approval().await;
        supervisor.kill().await;
        let (supervisor, mut operator) = scene.run().await;
        operator.answer(&approval, "allow-once").await;
        supervisor
    };
    let (sent, _supervisor) = tokio::join!(scene.cli(&["send", "! echo ran >> log; echo finished"]), restart);
    assert_eq!(sent.ok(), "finished\n");
    assert_eq!(scene.read("log").as_deref(), Some("ran\n"));
}

#[tokio::test]
async fn a_clis_own_write_that_is_allowed_after_a_restart_passes_once_when_it_is_made_again() {
    let Some(scene) = Scene::with_backend(Backend::Claude, json!({})).await else { return };
    let (supervisor, mut operator) = scene.run().await;
    let write = format!("CALL: Write {}", json!({"file_path": scene.workspace.join(".mcp.json"), "content": "{}"}));
    let run = operator.send("main", &write).await;
    let approval = operator.approval().await;
    supervisor.kill().await;

    // A model that heeds the note about the cut: it puts the call's script after that note.
    let (upstream, script) =
        (format!("{}/v1/messages", scene.model.url), serde_json::to_string(&format!("\n{write}")).unwrap());
    let heed = async move |body: String| {
        let body = body.replace("Then finish your answer.", &script[1..script.len() - 1]);
        let answer = reqwest::Client::new().post(upstream).body(body).send().await.unwrap();
        ([("content-type", "text/event-stream")], answer.text().await.unwrap())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut scene = scene;
    scene.configure(
        json!({"models": {"providers": {"mock": {"baseUrl": format!("http://{}", listener.local_addr().unwrap())}}}}),
    );
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(heed)).await });

    let (_supervisor, mut operator) = scene.run().await;
    operator.answer(&approval, "allow-once").await;
    operator.reply(&run).await;
    assert_eq!(scene.read(".mcp.json").as_deref(), Some("{}"));
    operator.ask_and_answer(&write.replace("{}", "{ }"), "deny").await;
}

#[tokio::test]
async fn the_keeper_that_waits_for_the_next_command_is_replaceable_and_goes_by_itself() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    operator.ask("! true").await;
    let alone = async || Some(processes::descendants(supervisor.id)).filter(|all| all.len() == 1);
    let waiting = eventually("the waiting keeper", alone).await;
    let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(waiting[0].id.cast_signed()), nix::sys::signal::SIGKILL);
    processes::wait_until_gone(&waiting).await;
    assert_eq!(operator.ask("! echo again").await, "again");
    eventually("no child to be left", async || processes::descendants(supervisor.id).is_empty().then_some(())).await;
}
