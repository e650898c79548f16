//! Plans and how they run.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::Duration;

use openclaw_node::{Error, ExecRequest, Plan, RunOutput, Widening};
use serde_json::json;

use crate::support::*;

trials![
    output_keeps_its_order_and_the_status_is_reported,
    endless_output_keeps_its_ends,
    a_deadline_or_a_dropped_future_ends_the_tree,
    a_stored_plan_runs_after_a_restart,
    a_plan_is_void_once_what_it_names_has_changed,
    extra_paths_last_for_one_command,
    elevated_is_the_user_without_our_secrets,
    bad_requests_name_their_fault,
    an_attached_program_gives_its_status,
];

async fn output_keeps_its_order_and_the_status_is_reported() {
    let world = World::new();
    let cell = world.cell();
    for file in ["~/.bashrc", "~/.bash_profile", "~/.profile"] {
        fs::write(cell.absolute(file), "echo sourced").unwrap();
    }
    let result = run(&cell, "cat; test -p /dev/stdin && echo pipe; echo 1; echo 2 >&2; printf '3\\xff'; exit 7").await;
    assert_eq!(result, RunOutput { exit_code: Some(7), output: "1\n2\n3\u{fffd}".into(), ..RunOutput::default() });
    assert_eq!(run(&cell, "kill -9 $$").await, RunOutput { signal: Some(9), ..RunOutput::default() });
    assert!(run(&cell, "echo (").await.output.contains("syntax error"));
    assert_eq!(output(&cell, "# a comment\necho a").await, "a\n");
}

async fn endless_output_keeps_its_ends() {
    let world = World::new();
    let text = output(&world.cell(), "echo first; head -c 20000000 /dev/zero | tr '\\0' x; echo last").await;
    let mark = format!("\n[... {} bytes cut ...]\n", 20_000_011 - (1 << 20));
    assert!(text.starts_with("first\nx") && text.ends_with("xlast\n") && text.contains(&mark));
    assert_eq!(text.len(), (1 << 20) + mark.len());
}

async fn a_deadline_or_a_dropped_future_ends_the_tree() {
    let world = World::new();
    let cell = world.cell();
    let timeout = Duration::from_millis(100);
    let result = cell.run(&cell.prepare(ExecRequest { timeout, ..request("sleep 1000") }).unwrap()).await.unwrap();
    assert!(result.timed_out && result.exit_code != Some(0), "{result:?}");

    let daemon = "import fcntl, os, time; os.setsid(); f = open(\"lock\", \"w\"); fcntl.flock(f, fcntl.LOCK_EX); \
                  open(\"ready\", \"w\"); time.sleep(1000)";
    let plan = cell.prepare(request(&format!("python3 -c '{daemon}' & sleep 1000"))).unwrap();
    tokio::select! {
        result = cell.run(&plan) => panic!("{result:?}"),
        () = eventually(|| cell.absolute("ready").exists()) => {}
    }
    let lock = File::open(cell.absolute("lock")).unwrap();
    eventually(|| lock.try_lock().is_ok()).await;
}

async fn a_stored_plan_runs_after_a_restart() {
    let world = World::new();
    fs::create_dir_all(world.workspace.join("sub")).unwrap();
    let request = ExecRequest { workdir: Some("sub".into()), env: variables(&[("A", "b")]), ..request("echo $A $PWD") };
    let plan = world.cell().prepare(request).unwrap();
    let stored: Plan = serde_json::from_str(&serde_json::to_string(&plan).unwrap()).unwrap();
    assert_eq!(stored, plan);
    assert_eq!(world.cell().run(&stored).await.unwrap().output, format!("b {}/sub\n", world.workspace.display()));
}

async fn a_plan_is_void_once_what_it_names_has_changed() {
    let changes: [fn(&mut World); 5] = [
        |world| {
            fs::rename(world.workspace.join("sub"), world.workspace.join("moved")).unwrap();
            symlink("moved", world.workspace.join("sub")).unwrap();
        },
        |world| {
            fs::rename(world.workspace.join("sub"), world.workspace.join("moved")).unwrap();
            fs::create_dir(world.workspace.join("sub")).unwrap();
        },
        |world| drop(world.write(world.workspace.join("script"), "echo something else")),
        |world| {
            fs::rename(world.home.join("extra"), world.home.join("moved")).unwrap();
            symlink("notes", world.home.join("extra")).unwrap();
        },
        |world| world.setup.name = "elsewhere".into(),
    ];
    for change in changes {
        let mut world = World::new();
        world.write(world.workspace.join("sub/file"), "");
        world.write("extra/file", "");
        let request = ExecRequest {
            workdir: Some("sub".into()),
            programs: vec![world.write(world.workspace.join("script"), "echo approved")],
            widening: Widening::Paths { read: vec!["~/extra".into()], write: Vec::new() },
            ..request("sh ../script")
        };
        let plan = world.cell().prepare(request).unwrap();
        assert_eq!(world.cell().run(&plan).await.unwrap().output, "approved\n");
        change(&mut world);
        assert!(matches!(world.cell().run(&plan).await, Err(Error::Stale(_))));
    }
}

async fn extra_paths_last_for_one_command() {
    let world = World::new();
    let cell = world.cell();
    let command = format!("cp {0}/notes/diary {0}/notes/copy", world.home.display());
    let writing = |path: &str| Widening::Paths { read: Vec::new(), write: vec![path.into()] };
    assert_eq!(run_widened(&cell, &command, writing("~/notes")).await.exit_code, Some(0));
    blocked(&cell, &command, "`readPaths`").await;
    for path in ["~", "~/.ssh/id_ed25519", "../token"] {
        let error = cell.prepare(ExecRequest { widening: writing(path), ..request("true") }).unwrap_err();
        assert!(error.to_string().starts_with("`writePaths`"), "{path}: {error}");
    }
}

async fn elevated_is_the_user_without_our_secrets() {
    let mut world = World::new();
    let startup = world.write("startup", "echo sourced");
    world.setup.secret_variables = vec!["BOT_TOKEN".into()];
    world.setup.environment.extend(variables(&[
        ("USERS_OWN", "users-own-value"),
        ("BASH_ENV", startup.to_str().unwrap()),
        ("BOT_TOKEN", "ours"),
        ("OPENAI_API_KEY", "ours"),
        ("OPENCLAW_GATEWAY_TOKEN", "ours"),
    ]));
    let cell = world.cell();
    let command =
        "cat ~/.ssh/id_ed25519; echo \" $USERS_OWN$BOT_TOKEN$OPENAI_API_KEY$OPENCLAW_GATEWAY_TOKEN$HTTPS_PROXY\"";
    let plan = cell.prepare(ExecRequest { widening: Widening::Elevated, ..request(command) }).unwrap();
    assert!(!serde_json::to_string(&plan).unwrap().contains("users-own-value"));
    assert_eq!(cell.run(&plan).await.unwrap().output, "SECRET users-own-value\n");
}

async fn bad_requests_name_their_fault() {
    let world = World::new();
    let cell = world.cell_with(json!({}));
    let with = |name| ExecRequest { env: variables(&[(name, "x")]), ..request("true") };
    for (request, fault) in [
        (request(" "), "`command`"),
        (request("a\0b"), "NUL"),
        (request(&"#".repeat(128 * 1024)), "127 KiB"),
        (ExecRequest { timeout: Duration::ZERO, ..request("true") }, "timeout"),
        (ExecRequest { workdir: Some("missing".into()), ..request("true") }, "missing"),
        (ExecRequest { workdir: Some("/dev/null".into()), ..request("true") }, "not a folder"),
        (with("A=B"), "not a valid variable"),
        (with("BASH_ENV"), "BASH_ENV"),
        (with("LD_PRELOAD"), "LD_PRELOAD"),
        (with("PATH"), "PATH"),
    ] {
        let error = cell.prepare(request).unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
    output(&cell, &"#".repeat(127 * 1024)).await;
    cell.run(&cell.prepare(ExecRequest { timeout: Duration::MAX, ..request("true") }).unwrap()).await.unwrap();
}

async fn an_attached_program_gives_its_status() {
    let world = World::new();
    let cell = world.cell();
    let command = format!("touch made; cat {}/notes/diary >/dev/null 2>&1 || exit 5", world.home.display());
    assert_eq!(cell.run_attached("sh", &["-c".into(), command.into()], None).await.unwrap().code(), 5);
    assert!(world.workspace.join("made").exists());
    assert!(matches!(cell.run_attached("no-such-program", &[], None).await, Err(Error::ProgramNotFound(_))));
}
