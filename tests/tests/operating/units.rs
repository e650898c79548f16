//! The files that `service install` writes, as systemd and Python's plistlib read them.

use std::fs;
use std::path::{Path, PathBuf};

use openclaw_tests::{Ran, Scene, assert_has, assert_lacks, peers};
use serde_json::{Value, json};
use tokio::process::Command;

/// Each of its marks means something in a unit or in XML.
const ODD: &str = r#"a b%h$HOME"c\d'<&>é"#;

/// A program in a folder of this name, with a state folder of the same, and what it would install.
async fn print(scene: &Scene, role: &str, folder: &str, flags: &[&str]) -> (PathBuf, PathBuf, String) {
    let (name, folder) = (format!("openclaw-{role}"), scene.root.join(folder));
    let (built, program, state) = (peers::supervisor().with_file_name(&name), folder.join(name), folder.join("state"));
    if !program.exists() {
        fs::create_dir_all(&folder).unwrap();
        fs::hard_link(&built, &program).or_else(|_| fs::copy(&built, &program).map(drop)).unwrap();
    }
    let mut command = Command::new(&program);
    command.args(["service", "install", "--print"]).args(flags).env_clear().env("HOME", &scene.home);
    command.env("PATH", "/opt/agents/bin:relative:/usr/bin").env("ANTHROPIC_API_KEY", "dummy-secret");
    let text = Ran::of(command.env(format!("OPENCLAW_{}_HOME", role.to_uppercase()), &state)).await.ok();
    assert_lacks(&text, "dummy-secret");
    assert_lacks(&text, "relative");
    (program, state, text)
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn units_pass_systemd_analyze_and_mean_what_they_should() {
    let Some(analyze) = peers::installed("systemd-analyze", "/usr/bin/systemd-analyze".into()) else { return };
    let scene = Scene::new(json!({})).await;
    for (role, folder) in [("supervisor", "a b%h$HOME"), ("node", "plain"), ("node", ODD)] {
        for (scope, flags) in [("--user", &[][..]), ("--system", &["--system"])] {
            let (program, state, text) = print(&scene, role, folder, flags).await;
            let unit = scene.write("units/tried.service", text);
            let verify = async |level| {
                let mut command = Command::new(&analyze);
                command.args(["verify", scope]).arg(&unit).env("XDG_RUNTIME_DIR", &scene.root);
                Ran::of(command.env("SYSTEMD_LOG_LEVEL", level).env("SYSTEMD_LOG_TARGET", "console")).await
            };
            // A line that it cannot use is only a warning to it.
            let verified = verify("info").await;
            assert_lacks(&verified.stderr, "tried.service");
            verified.ok();

            let understood = verify("debug").await.ok();
            let state = format!("Environment: OPENCLAW_{}_HOME={}\n", role.to_uppercase(), state.display());
            let path = format!("Environment: PATH=/opt/agents/bin:/usr/bin:{}/.local/bin:", scene.home.display());
            [&state, &path, "Restart: on-failure", "KillMode: mixed"]
                .iter()
                .for_each(|line| assert_has(&understood, line));
            assert_eq!(understood.contains("\tUser: "), scope == "--system");
            let command = understood.lines().find_map(|line| line.trim().strip_prefix("Command Line: ")).unwrap();
            let words = Ran::of(Command::new("sh").args(["-c", &format!("printf '%s\\n' {command}")])).await.ok();
            assert!(words.ends_with(&format!("{}\nrun\n", program.display())), "{words}");
        }
    }
}

async fn parse(plist: &Path) -> Value {
    let script = "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    Ran::of(Command::new("python3").args(["-c", script]).arg(plist)).await.json()
}

#[tokio::test]
async fn plists_parse_and_mean_what_they_should() {
    let scene = Scene::new(json!({})).await;
    for role in ["supervisor", "node"] {
        for flags in [&["--manager", "launchd"][..], &["--manager", "launchd", "--system"]] {
            let (program, state, text) = print(&scene, role, ODD, flags).await;
            let job = parse(&scene.write("tried.plist", text)).await;
            assert_has(&job["Label"], &format!("ai.openclaw.{role}-"));
            assert_eq!(job["ProgramArguments"], json!([program, "run"]));
            assert_eq!(job["EnvironmentVariables"][format!("OPENCLAW_{}_HOME", role.to_uppercase())], json!(state));
            assert_has(&job["EnvironmentVariables"]["PATH"], "/opt/agents/bin:");
            assert_eq!((&job["RunAtLoad"], &job["KeepAlive"]), (&json!(true), &json!({"SuccessfulExit": false})));
            assert_eq!(job["StandardOutPath"], json!(state.join("logs/service.log")));
            assert_eq!(job["UserName"].is_string(), flags.contains(&"--system"));
        }
    }
}

#[tokio::test]
async fn a_path_cannot_add_a_line() {
    let mut scene = Scene::new(json!({})).await;
    scene.env.push(("OPENCLAW_SUPERVISOR_HOME".into(), format!("{}/a\nExecStartPre=/bin/true", scene.root.display())));
    assert_has(scene.cli(&["service", "install", "--print"]).await.failure(), "cannot stand in a service's file");
}
