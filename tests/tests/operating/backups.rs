//! `backup` and `restore`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use openclaw_tests::{Operator, Ran, Scene, assert_has, assert_lacks, eventually};
use rusqlite::Connection;
use serde_json::{Value, json};
use tokio::process::Command;

async fn back_up(scene: &Scene, flags: &[&str]) -> String {
    let report = scene.cli(&[&["backup", "--json"], flags].concat()).await.json();
    assert_eq!(report["warnings"], json!([]));
    report["archive"].as_str().unwrap().to_owned()
}

async fn restore(scene: &Scene, archive: &str, flags: &[&str]) -> Value {
    scene.cli(&[&["restore", archive, "--json"], flags].concat()).await.json()
}

/// The same config and model, with nothing in the state folder.
fn lose_the_disk(scene: &Scene) {
    fs::remove_dir_all(&scene.state).unwrap();
}

fn path(value: &Value) -> PathBuf {
    value.as_str().unwrap().into()
}

async fn shell(folder: &Path, script: &str) -> String {
    Ran::of(Command::new("sh").args(["-c", script]).current_dir(folder)).await.ok()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_taken_under_load_restores_whole() {
    let scene = Scene::new(json!({"messages": {"queue": {"mode": "followup"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    operator.ask_and_answer(r#"CALL: exec {"command":"touch granted"}"#, "allow-always").await;
    let grants = fs::read(scene.state.join("exec-approvals.json")).unwrap();
    scene.write_script(scene.workspace.join(format!("{}/tool", "long-name/".repeat(20))), "true");
    fs::write(scene.workspace.join("large"), (0..6u32 << 20).map(|at| (at % 251) as u8).collect::<Vec<_>>()).unwrap();
    symlink("large", scene.workspace.join("link")).unwrap();
    let listing =
        "find . -type f -exec cksum {} + | sort; find . -type l; find . -type f -perm -100; find . -type d | sort";
    let files = shell(&scene.workspace, listing).await;

    let (accepted, is_over) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicBool::new(false)));
    let talk = async |session: String, url: String, accepted: Arc<Mutex<Vec<_>>>, is_over: Arc<AtomicBool>| {
        let mut operator = Operator::connect(&url, &["operator.admin"]).await;
        for text in (0..).map(|index| format!("message {index}")).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            let run = operator.send(&session, &text).await;
            accepted.lock().unwrap().push((session.clone(), run.clone(), text));
            operator.reply(&run).await;
        }
    };
    let talkers: Vec<_> = (0..6)
        .map(|index| tokio::spawn(talk(format!("s{index}"), supervisor.url.clone(), accepted.clone(), is_over.clone())))
        .collect();
    let so_far = || accepted.lock().unwrap().clone();
    let before = eventually("the load to build up", async || Some(so_far()).filter(|all| all.len() >= 60)).await;
    let archive = back_up(&scene, &["--verify"]).await;
    assert!(so_far().len() > before.len(), "nothing was written meanwhile");
    is_over.store(true, Ordering::Relaxed);
    futures_util::future::try_join_all(talkers).await.unwrap();
    assert_eq!(fs::metadata(&archive).unwrap().permissions().mode() & 0o777, 0o600);
    supervisor.kill().await;

    lose_the_disk(&scene);
    assert_eq!(restore(&scene, &archive, &["--resume"]).await["replaced"], Value::Null);
    assert_eq!(shell(&scene.workspace, listing).await, files);
    assert_eq!(fs::read(scene.state.join("exec-approvals.json")).unwrap(), grants);
    let (_supervisor, mut operator) = scene.run().await;
    for (session, run, text) in before {
        assert_eq!(operator.reply(&run).await, format!("ECHO: {text}"));
        assert_eq!(operator.history(&session, "user").await.iter().filter(|said| said.ends_with(&text)).count(), 1);
    }
    operator.ask_in("s0", "afterwards").await;
    assert_has(scene.model.last_request().await, "message 0");
}

#[tokio::test]
async fn a_running_supervisor_goes_back_in_time_and_repeats_nothing() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    operator.ask("earlier").await;
    let run = operator.send("main", r#"CALL: exec {"command":"touch once"}"#).await;
    let approval = operator.approval().await;
    let archive = back_up(&scene, &[]).await;
    operator.answer(&approval, "allow-once").await;
    operator.reply(&run).await;
    operator.ask("later").await;

    let report = restore(&scene, &archive, &[]).await;
    assert_eq!((&report["restarted"], &report["stopped"]), (&json!(true), &json!(1)));
    let mut operator = supervisor.operator().await;
    assert_eq!(operator.call("status", Value::Null).await["pid"], supervisor.id);
    assert_eq!(operator.outcome(&run).await.1, "Stopped.");
    assert_eq!(operator.call("exec.approval.list", Value::Null).await, json!([]));
    let said = operator.history("main", "user").await.concat();
    assert_has(&said, "earlier");
    assert_lacks(said, "later");
    assert!(scene.read("once").is_none() && path(&report["replaced"]).join("workspace/once").exists());
    assert_has(operator.ask("! echo alive").await, "alive");
    assert_has(operator.try_call("backup.apply", Value::Null).await.unwrap_err(), "no restore is waiting");
}

#[tokio::test]
async fn what_lies_outside_is_put_back_only_where_nothing_is() {
    let mut scene = Scene::new(json!({"agents": {"entries": {"main": {}, "other": {"workspace": "~/project"}}}})).await;
    let (config, notes) = (scene.home.join("elsewhere.json"), scene.write("home/project/notes", "old"));
    fs::rename(scene.config_file(), &config).unwrap();
    scene.env.push(("OPENCLAW_CONFIG_PATH".into(), "~/elsewhere.json".into()));
    let archive = back_up(&scene, &[]).await;

    fs::remove_file(&config).unwrap();
    fs::write(&notes, "new").unwrap();
    let report = restore(&scene, &archive, &[]).await;
    assert_eq!(report["outside"][0], json!({"belongsAt": config, "restoredTo": config}));
    assert_eq!(fs::read_to_string(notes).unwrap(), "new");
    assert_eq!(fs::read_to_string(path(&report["outside"][1]["restoredTo"]).join("notes")).unwrap(), "old");
    scene.cli(&["config", "check"]).await.ok();
}

#[tokio::test]
async fn a_workspace_that_was_left_out_stays_and_a_target_leaves_all_alone() {
    let scene = Scene::new(json!({})).await;
    let notes = scene.write(scene.workspace.join("notes"), "old");
    let archive = back_up(&scene, &["create", "--no-include-workspace"]).await;
    fs::write(notes, "new").unwrap();
    assert_eq!(restore(&scene, &archive, &[]).await["restarted"], false);
    assert_eq!(scene.read("notes").unwrap(), "new");

    restore(&scene, &archive, &["--target", "copy"]).await;
    assert!(scene.root.join("copy/openclaw.json").exists() && !scene.root.join("copy/workspace").exists());
    assert_has(scene.cli(&["restore", &archive, "--target", "copy"]).await.failure(), "not an empty folder");
}

#[tokio::test]
async fn a_workspace_gives_up_its_open_databases_but_not_what_its_links_lead_to() {
    let scene = Scene::new(json!({})).await;
    symlink(scene.write("home/.ssh/key", "dummy-private-key").parent().unwrap(), scene.workspace.join("keys")).unwrap();
    shell(&scene.workspace, &format!("mkfifo pipe; mkdir -p {}", "d/".repeat(150))).await;
    let open = Connection::open(scene.workspace.join("app.db")).unwrap();
    open.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (7)").unwrap();

    let made = scene.cli(&["backup", "-o", "made.tar.gz"]).await;
    assert_has(&made.stderr, "lies too deep");
    assert_has(made.ok(), "Wrote");
    assert_lacks(shell(&scene.root, "gzip -dc made.tar.gz").await, "dummy-private-key");
    restore(&scene, "made.tar.gz", &["--target", "copy"]).await;
    let copy = Connection::open(scene.root.join("copy/workspace/app.db")).unwrap();
    assert_eq!(copy.query_row("SELECT n FROM t", [], |row| row.get::<_, u8>(0)).unwrap(), 7);

    assert_has(scene.cli(&["backup", "-o", "made.tar.gz"]).await.failure(), "exists already");
    assert_has(scene.cli(&["backup", "-o", scene.workspace.to_str().unwrap()]).await.failure(), "name another place");
    assert!(!path(&scene.cli(&["backup", "--dry-run", "--json"]).await.json()["archive"]).exists());
}

#[tokio::test]
async fn a_bad_archive_changes_nothing() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let archive = back_up(&scene, &[]).await;
    operator.ask("later").await;
    let whole = fs::read(&archive).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 6] ^= 1;
    scene.write("cut", &whole[..whole.len() * 2 / 3]);
    scene.write("flipped", flipped);
    scene.write("text", "hello");
    let forge = r#"
import io, sys, tarfile
def forge(name, change, *links):
    with tarfile.open(sys.argv[1]) as source, tarfile.open(name, "w:gz") as out:
        for member in source:
            data = change(member.name, source.extractfile(member).read()) if member.isfile() else b""
            member.size = len(data)
            out.addfile(member, io.BytesIO(data))
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = (tarfile.SYMTYPE, target) if target else (tarfile.REGTYPE, "")
            out.addfile(member)
forge("newer", lambda name, data: data.replace(b'"format": 1', b'"format": 2'))
forge("rotten", lambda name, data: data[:8192] + bytes(len(data) - 8192) if name == "state/state.db" else data)
forge("climbing", lambda name, data: data, ("state/../../../../escaped", ""))
forge("linked", lambda name, data: data, ("state/out", sys.argv[2]), ("state/out/escaped", ""))
forge("renamed", lambda name, data: data, ("state/here", "."), ("state/here/state.db", sys.argv[2] + "/escaped"))
"#;
    Ran::of(Command::new("python3").args(["-c", forge, &archive]).arg(&scene.home).current_dir(&scene.root)).await.ok();
    for (name, problem) in [
        ("cut", "damaged"),
        ("flipped", "damaged"),
        ("text", "no backup of openclaw-supervisor"),
        ("newer", "newer release"),
        ("rotten", "malformed"),
        ("climbing", "which no backup does"),
    ] {
        assert_has(scene.cli(&["backup", "verify", name]).await.failure(), problem);
        assert_has(scene.cli(&["restore", name]).await.failure(), problem);
    }
    for name in ["linked", "renamed"] {
        assert_has(scene.cli(&["restore", name]).await.failure(), "lies behind a link");
    }
    assert!(!scene.home.join("escaped").exists() && !scene.state.join(".backup").exists());

    let unreachable = Scene::free_port().to_string();
    assert_has(scene.cli(&["restore", &archive, "--port", &unreachable]).await.failure(), "nothing was restored");
    assert!(!scene.state.join(".restore").exists());
    assert_has(operator.history("main", "user").await.concat(), "later");
}

#[tokio::test]
async fn the_next_start_finishes_a_restore_that_a_crash_cut_off() {
    for has_cleared in [false, true] {
        let scene = Scene::new(json!({})).await;
        let (supervisor, mut operator) = scene.run().await;
        operator.ask("earlier").await;
        let archive = back_up(&scene, &[]).await;
        operator.ask("later").await;
        supervisor.kill().await;

        // Half of the old state has been moved out, or all of it and half of the new one moved in.
        let moved = match has_cleared {
            false => "mv state.db restores/x/",
            true => "mv $(ls | grep -vx restores) restores/x/; touch .restore/cleared; mv .restore/state/state.db .",
        };
        let plan = json!({"replaced": "restores/x", "leftOut": []});
        let cut_off =
            format!("mkdir -p .restore restores/x; tar -xzf {archive} -C .restore; echo '{plan}' > .restore/plan.json");
        shell(&scene.state, &format!("set -e; {cut_off}; {moved}")).await;
        assert_has(scene.cli(&["backup"]).await.failure(), "a restore was interrupted");

        let (_supervisor, mut operator) = scene.run().await;
        assert_eq!(operator.history("main", "assistant").await, ["ECHO: earlier"]);
        assert!(scene.state.join("restores/x/state.db-wal").exists() && !scene.state.join(".restore").exists());
    }
}
