//! The log's files, `logs.tail` and the `logs` command.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Operator, Scene, TOKEN, assert_has, assert_lacks, in_time};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

fn records(tail: &Value) -> Vec<Value> {
    tail["lines"].as_array().unwrap().iter().map(|line| serde_json::from_str(line.as_str().unwrap()).unwrap()).collect()
}

/// Each key that the supervisor does not know is one warning, which names it.
async fn warn_of(scene: &mut Scene, keys: impl IntoIterator<Item = String>) {
    scene.reconfigure(keys.into_iter().map(|key| (key, 1)).collect()).await;
}

#[tokio::test]
async fn records_are_json_for_admins_and_text_for_people() {
    let mut scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    warn_of(&mut scene, [format!("odd\u{1b}[2J\nforged {}", Scene::MODEL_KEY)]).await;

    let tail = operator.call("logs.tail", Value::Null).await;
    let file = scene.state.join("logs/supervisor.log");
    let found = fs::metadata(&file).unwrap();
    assert_eq!((&tail["file"], &tail["size"], &tail["cursor"]), (&json!(file), &json!(found.len()), &tail["size"]));
    assert_eq!((&tail["truncated"], &tail["reset"]), (&json!(false), &json!(false)));
    assert_eq!(found.permissions().mode() & 0o777, 0o600);
    let records = records(&tail);
    for record in &records {
        chrono::DateTime::parse_from_rfc3339(record["time"].as_str().unwrap()).unwrap();
    }
    let warning = records.iter().find(|record| record["level"] == "warn").unwrap();
    assert_eq!(warning["subsystem"], "config");
    assert_has(&warning["message"], "forged [redacted]");

    let shown = scene.cli(&["logs", "--level", "warn"]).await.ok();
    assert_lacks(&shown, "config reloaded");
    for text in [shown, scene.log()] {
        assert_has(&text, " WARN ");
        ["\u{1b}", "\nforged", Scene::MODEL_KEY].iter().for_each(|part| assert_lacks(&text, part));
    }
    let last = operator.call("logs.tail", json!({"limit": 1})).await;
    assert_eq!((self::records(&last).len(), &last["truncated"]), (1, &json!(true)));
    assert_eq!(scene.cli(&["logs", "-n", "1", "--json"]).await.json()["message"], "config reloaded");

    let mut reader = Operator::connect(&supervisor.url, &["operator.read"]).await;
    assert_has(reader.try_call("logs.tail", Value::Null).await.unwrap_err(), "operator.admin");
    assert_has(operator.try_call("logs.tail", json!({"cursor": -1})).await.unwrap_err(), "cursor");
}

#[tokio::test]
async fn a_cursor_misses_nothing_across_rotations_and_the_files_stay_bounded() {
    let mut scene = Scene::new(json!({"logging": {"maxFileBytes": 4096}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let oldest = operator.call("logs.tail", Value::Null).await["cursor"].clone();
    let (mut cursor, mut seen, mut expected) = (oldest.clone(), Vec::new(), Vec::new());
    for round in 0..6 {
        let keys: Vec<_> = (0..40).map(|index| format!("key{round}x{index}")).collect();
        warn_of(&mut scene, keys.clone()).await;
        expected.extend(keys);
        let tail = operator.call("logs.tail", json!({"cursor": cursor})).await;
        assert_eq!((&tail["truncated"], &tail["reset"]), (&json!(false), &json!(false)));
        let key = |record: &Value| Some(record["message"].as_str()?.split(": ").nth(1)?.to_owned());
        seen.extend(records(&tail).iter().filter(|record| record["level"] == "warn").filter_map(key));
        cursor = tail["cursor"].clone();
    }
    assert_eq!(seen, expected);

    let folder = scene.state.join("logs");
    let sizes: Vec<_> = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).collect();
    assert!(sizes.len() == 6 && sizes.iter().all(|size| *size <= 4096), "{sizes:?}");
    assert_eq!(operator.call("logs.tail", json!({"cursor": oldest})).await["truncated"], true);

    fs::remove_dir_all(&folder).unwrap();
    warn_of(&mut scene, ["afterwards".into()]).await;
    let tail = operator.call("logs.tail", json!({"cursor": cursor})).await;
    assert_eq!(tail["reset"], true);
    assert_has(tail, "afterwards");
}

#[tokio::test]
async fn following_goes_on_over_a_crash_both_here_and_from_elsewhere() {
    let mut scene = Scene::new(json!({})).await;
    let supervisor = scene.start().await;
    let (here, mut elsewhere) = (scene.command(&["logs", "-f"]), scene.command(&["logs", "-f"]));
    elsewhere
        .env("HOME", &scene.root)
        .env("OPENCLAW_GATEWAY_URL", &supervisor.url)
        .env("OPENCLAW_GATEWAY_TOKEN", TOKEN);
    let mut followers = [here, elsewhere].map(|mut command| {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        (BufReader::new(process.stdout.take().unwrap()).lines(), process)
    });
    let mut all_print = async |text: &str| {
        for (lines, _) in &mut followers {
            while !in_time(text, lines.next_line()).await.unwrap().unwrap().contains(text) {}
        }
    };
    all_print("has started").await;

    supervisor.kill().await;
    let mut file = fs::File::options().append(true).open(scene.state.join("logs/supervisor.log")).unwrap();
    file.write_all(br#"{"time":"2026-"#).unwrap();
    let _supervisor = scene.start().await;
    all_print("has started").await;
    warn_of(&mut scene, ["afterwards".into()]).await;
    all_print("afterwards").await;
}

#[tokio::test]
async fn a_failed_start_can_be_read_with_the_config_still_broken() {
    let scene = Scene::new(json!({"logging": {"level": "loud"}})).await;
    assert_has(scene.cli(&["logs"]).await.stderr, "Nothing has been logged");
    assert_has(scene.cli(&["run"]).await.failure(), "logging.level");
    fs::write(scene.config_file(), "{").unwrap();
    let record = scene.cli(&["logs", "--json"]).await.json();
    assert_eq!(record["level"], "error");
    assert_has(&record["message"], "logging.level");
}

#[tokio::test]
async fn the_file_and_the_console_have_levels_of_their_own() {
    let mut scene = Scene::new(json!({"logging": {"level": "error", "consoleStyle": "json"}, "early": 1})).await;
    let _supervisor = scene.start().await;
    let printed: Value = serde_json::from_str(scene.log().lines().next().unwrap()).unwrap();
    assert_has(&printed["message"], "early");
    scene.reconfigure(json!({"logging": {"level": "warn"}, "late": 1})).await;
    let kept = scene.cli(&["logs"]).await.ok();
    assert_has(&kept, "late: not supported");
    ["early", "config reloaded"].iter().for_each(|text| assert_lacks(&kept, text));
}

#[tokio::test]
async fn a_node_keeps_a_log_too() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, home) = (scene.start().await, NodeHome::new(&scene, "box"));
    home.start(&supervisor).await.terminate().await;
    let shown = home.cli(&["logs"]).await.ok();
    ["has started", "connected to ", "stopping"].iter().for_each(|text| assert_has(&shown, text));
    assert_lacks(shown, TOKEN);
}
