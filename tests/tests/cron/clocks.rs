//! Crashes, sleep, a clock that was wrong, and silence.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use openclaw_tests::{Scene, assert_has, eventually};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{HOUR, a_run, add, command, now, runs};

fn database(scene: &Scene) -> rusqlite::Connection {
    rusqlite::Connection::open(scene.state.join("state.db")).unwrap()
}

fn millis(run: &Value, key: &str) -> i64 {
    run[key].as_i64().unwrap()
}

#[tokio::test]
async fn a_job_that_fires_each_second_through_twenty_kills() {
    let scene = Scene::new(json!({"tools": {"exec": {"security": "full", "ask": "off"}}})).await;
    let (mut supervisor, mut operator) = scene.run().await;
    let mut jobs = Vec::new();
    for rule in ["skip", "once"] {
        let schedule = json!({"kind": "cron", "expr": "* * * * * *", "everyMs": null});
        let payload = command(&format!("echo ran >> {rule}; sleep 0.2"));
        jobs.push((rule, add(&mut operator, payload, json!({"schedule": schedule, "missed": rule})).await));
    }
    let (mut random, mut downtimes) = (fastrand::Rng::with_seed(8), Vec::new());
    for round in 0..20 {
        sleep(Duration::from_millis(random.u64(100..1200))).await;
        supervisor.kill().await;
        let from = now();
        sleep(Duration::from_millis(if round % 5 == 0 { 2100 } else { 0 })).await;
        downtimes.push(from..now());
        supervisor = scene.start().await;
    }

    let (mut operator, end) = (supervisor.operator().await, now());
    for (rule, id) in jobs {
        a_run(&mut operator, &id, |run| run["status"] == "ok" && millis(run, "runAtMs") > end).await;
        operator.call("cron.update", json!({"id": id, "patch": {"enabled": false}})).await;
        let is_idle = async || {
            operator.call("cron.get", json!({"id": id})).await["state"].get("runningAtMs").is_none().then_some(())
        };
        eventually("the last run to end", is_idle).await;
        let mut all = runs(&mut operator, &id).await;
        all.sort_by_key(|run| millis(run, "runAtMs"));
        // Every second is in exactly one record.
        for pair in all.windows(2) {
            let last = pair[0]["skippedThroughMs"].as_i64().unwrap_or(millis(&pair[0], "runAtMs"));
            assert_eq!(last + 1000, millis(&pair[1], "runAtMs"), "{pair:#?}");
        }
        let (skipped, started): (Vec<_>, Vec<_>) = all.iter().partition(|run| run["status"] == "skipped");
        let lines = scene.read(rule).unwrap().lines().count();
        let succeeded = started.iter().filter(|run| run["status"] == "ok").count();
        assert!((succeeded..=started.len()).contains(&lines), "{lines} lines from {started:#?}");
        for downtime in &downtimes {
            let made_up = started.iter().filter(|run| downtime.contains(&millis(run, "runAtMs"))).count();
            assert!(made_up <= usize::from(rule == "once"), "{rule}: {made_up} runs in {downtime:?}");
        }
        let said = |words: &str| skipped.iter().any(|run| run["error"].as_str().unwrap().contains(words));
        assert!(said("missed") && !said("backing off"), "{skipped:#?}");
        assert_eq!(said("missed runs are skipped"), rule == "skip");
    }
}

#[tokio::test]
async fn missed_runs_follow_their_rule_and_a_corrected_clock_is_followed() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    // Eleven instants ago, the last of them half an hour past.
    let anchor = now() - 10 * HOUR - HOUR / 2;
    let mut ids = Vec::new();
    for mut rule in [json!({}), json!({"missed": "skip"}), json!({"maxLateMs": HOUR / 4}), json!({})] {
        rule["schedule"] = json!({"everyMs": HOUR, "anchorMs": anchor});
        ids.push(add(&mut operator, command("echo late"), rule).await);
    }
    supervisor.kill().await;
    let plan = "UPDATE cron_jobs SET due_at = ?1, planned_at = ?1, job = json_set(job, '$.state.nextRunAtMs', ?1) WHERE ?2 IN ('all', id)";
    database(&scene).execute(plan, (anchor, "all")).unwrap();
    // As if it had been planned while the clock was a year ahead.
    database(&scene).execute(plan, (anchor + 365 * 24 * HOUR, &ids[3])).unwrap();

    let (supervisor, mut operator) = scene.run().await;
    let made_up = a_run(&mut operator, &ids[0], |run| run["status"] == "ok").await;
    assert_eq!((millis(&made_up, "runAtMs"), &made_up["summary"]), (anchor + 10 * HOUR, &json!("late")));
    assert_eq!(runs(&mut operator, &ids[0]).await[0]["skippedThroughMs"], anchor + 9 * HOUR);
    for (id, reason) in [(&ids[1], "missed runs are skipped"), (&ids[2], "lateness limit")] {
        let [skipped] = &runs(&mut operator, id).await[..] else { panic!("one record") };
        assert_eq!((millis(skipped, "runAtMs"), millis(skipped, "skippedThroughMs")), (anchor, anchor + 10 * HOUR));
        assert_has(&skipped["error"], reason);
    }
    for id in &ids {
        assert_eq!(operator.call("cron.get", json!({"id": id})).await["state"]["nextRunAtMs"], anchor + 11 * HOUR);
    }

    // A process that stood still, as in a sleep, does not run all that it passed.
    let id = add(&mut operator, command("echo awake"), json!({"schedule": {"everyMs": 1000}})).await;
    let process = Pid::from_raw(supervisor.id.cast_signed());
    kill(process, Signal::SIGSTOP).unwrap();
    let from = now();
    sleep(Duration::from_millis(3500)).await;
    let asleep = from..now();
    kill(process, Signal::SIGCONT).unwrap();
    a_run(&mut operator, &id, |run| run["status"] == "ok" && millis(run, "runAtMs") > asleep.end).await;
    let all = runs(&mut operator, &id).await;
    assert!(
        all.iter().filter(|run| run["status"] == "ok" && asleep.contains(&millis(run, "runAtMs"))).count() <= 1,
        "{all:#?}"
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn ten_thousand_waiting_jobs_wake_nothing() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    add(&mut operator, crate::turn("tomorrow"), json!({})).await;
    supervisor.kill().await;
    let copy = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9999)
        INSERT INTO cron_jobs SELECT 'j' || i, agent, due_at + i, planned_at, json_set(job, '$.id', 'j' || i) FROM n, cron_jobs";
    database(&scene).execute(copy, []).unwrap();

    let supervisor = scene.start().await;
    assert_eq!(scene.cli(&["call", "cron.status"]).await.json()["jobs"], 10_000);
    let switches = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", supervisor.id)).unwrap();
        let status = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("status")).ok());
        status
            .map(|text| text.lines().filter(|line| line.contains("ctxt_switches")).collect::<String>())
            .collect::<Vec<_>>()
    };
    let is_still = async || {
        let before = switches();
        sleep(Duration::from_secs(5)).await;
        (switches() == before).then_some(())
    };
    eventually("five seconds in which no thread wakes", is_still).await;
    assert_eq!(scene.model.requests().await.len(), 0);
}
