//! The `service` commands. `tests/servers/service-manager.py` stands in for the managers, and runs the real programs.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Scene, TOKEN, assert_has, assert_lacks};
use serde_json::{Value, json};

/// The folder of the stand-ins. It ends what they have started.
struct Managers(PathBuf);

impl Managers {
    fn on(scene: &mut Scene) -> Self {
        let folder = scene.root.join("managers");
        fs::create_dir(&folder).unwrap();
        for tool in ["systemctl", "loginctl", "launchctl"] {
            std::os::unix::fs::symlink(crate::server("service-manager.py"), folder.join(tool)).unwrap();
        }
        scene.env.push(("PATH".into(), format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())));
        Self(folder)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap_or_default()
    }
}

impl Drop for Managers {
    fn drop(&mut self) {
        let notes = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        for note in notes.filter(|path| path.extension().is_some_and(|ending| ending == "pid")) {
            let _ = kill(Pid::from_raw(fs::read_to_string(note).unwrap().parse().unwrap()), Signal::SIGKILL);
        }
    }
}

async fn service(scene: &Scene, manager: &str, action: &str) -> Value {
    scene.cli(&["service", action, "--manager", manager, "--json"]).await.json()
}

/// Returns what the manager was told, and what it kept of the supervisor's output.
async fn life_cycle(manager: &str, file: &str) -> (String, String) {
    let mut scene = Scene::new(json!({})).await;
    let managers = Managers::on(&mut scene);
    let claude = scene.write_script("home/.local/bin/claude", "true");
    scene.env.push(("OPENAI_API_KEY".into(), "dummy-shell-key".into()));
    assert_eq!(service(&scene, manager, "status").await["installed"], false);
    assert_has(scene.cli(&["service", "start", "--manager", manager]).await.failure(), "service install");

    let installed = scene.cli(&["service", "install", "--manager", manager]).await;
    assert_has(&installed.stderr, &format!("It finds {}", claude.display()));
    assert_has(&installed.stderr, "will not have this shell's OPENAI_API_KEY");
    assert_has(installed.ok(), "yes, as process");
    assert_has(scene.cli(&["send", "hello"]).await.ok(), "ECHO: hello");
    let status = service(&scene, manager, "start").await;
    assert_eq!((&status["file"], &status["state"]), (&json!(scene.home.join(file)), &json!("running")));
    assert_eq!(status["pid"], scene.cli(&["status", "--json"]).await.json()["pid"]);

    let restarted = service(&scene, manager, "restart").await;
    assert!(restarted["running"] == true && restarted["pid"] != status["pid"]);
    assert_eq!(service(&scene, manager, "stop").await["running"], false);
    assert_has(scene.cli(&["status"]).await.failure(), "cannot reach");
    assert_eq!(service(&scene, manager, "start").await["running"], true);
    assert_eq!(service(&scene, manager, "install").await["running"], true);

    for _ in 0..2 {
        assert_eq!(service(&scene, manager, "uninstall").await["installed"], false);
    }
    assert!(!scene.home.join(file).exists() && scene.state.join("state.db").exists());
    assert_has(scene.cli(&["status"]).await.failure(), "cannot reach");
    let output = managers.read("journal") + &fs::read_to_string(scene.state.join("logs/service.log")).unwrap();
    assert_has(&output, "openclaw-supervisor dashboard");
    (managers.read("calls"), output)
}

#[tokio::test]
async fn systemd_runs_the_supervisor_from_install_to_uninstall() {
    let (calls, output) = life_cycle("systemd", ".config/systemd/user/openclaw-supervisor.service").await;
    assert_has(&calls, "systemctl --user daemon-reload\nsystemctl --user enable openclaw-supervisor.service\n");
    assert_has(&calls, "enable-linger");
    assert_has(calls, "systemctl --user disable openclaw-supervisor.service");
    assert_has(output, "stopping");
}

#[tokio::test]
async fn launchd_runs_the_supervisor_from_install_to_uninstall() {
    let (calls, output) = life_cycle("launchd", "Library/LaunchAgents/ai.openclaw.supervisor.plist").await;
    assert_has(calls, &format!("launchctl bootout gui/{}/ai.openclaw.supervisor", nix::unistd::geteuid()));
    assert_lacks(output, "stopping");
}

#[tokio::test]
async fn a_node_is_installed_once_it_is_paired() {
    let mut scene = Scene::new(json!({})).await;
    let (_managers, supervisor) = (Managers::on(&mut scene), scene.start().await);
    let mut home = NodeHome::new(&scene, "box");
    home.env = scene.env.clone();
    let install = ["service", "install", "--manager", "systemd", "--json"];
    assert_has(home.cli(&install).await.failure(), "not paired");

    home.start(&supervisor).await.terminate().await;
    home.seen(&supervisor, |node| node["connected"] == false).await;
    let status = home.cli(&install).await.json();
    home.seen(&supervisor, |node| node["connected"] == true).await;
    assert_lacks(fs::read_to_string(status["file"].as_str().unwrap()).unwrap(), TOKEN);
    home.cli(&["service", "uninstall", "--manager", "systemd"]).await.ok();
    home.seen(&supervisor, |node| node["connected"] == false).await;
}

#[tokio::test]
async fn what_keeps_it_from_starting_is_named() {
    let mut scene = Scene::new(json!({"gateway": {"auth": {"token": "${ONLY_IN_THE_SHELL}"}}})).await;
    let managers = Managers::on(&mut scene);
    scene.env.push(("ONLY_IN_THE_SHELL".into(), TOKEN.into()));
    let file = scene.home.join(".config/systemd/user/openclaw-supervisor.service");
    let refusal = async || scene.cli(&["service", "install", "--manager", "systemd"]).await.failure();
    assert_has(refusal().await, "ONLY_IN_THE_SHELL is not set");
    scene.write(scene.state.join(".env"), format!("ONLY_IN_THE_SHELL={TOKEN}\n"));

    let broken = scene.write(managers.0.join("systemctl.broken"), "Failed to connect to bus");
    assert_has(refusal().await, "service install --system");
    assert!(!file.exists());
    fs::remove_file(broken).unwrap();

    let by_hand = scene.start().await;
    assert_has(refusal().await, "already running outside the service");
    by_hand.terminate().await;
    let _taken = std::net::TcpListener::bind(("127.0.0.1", scene.port)).unwrap();
    assert_has(refusal().await, &scene.port.to_string());
    service(&scene, "systemd", "uninstall").await;
}
