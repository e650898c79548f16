//! The main job, on the programs that `tests/peers/slow/install-ourselves` installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::unistd::geteuid;
use openclaw_tests::{Backend, Ran, Scene, assert_has, eventually, peers};
use serde_json::json;
use tokio::process::Command;

const NOBODY: u32 = 65534;

#[tokio::test]
#[ignore = "slow tier"]
async fn from_a_git_url() {
    main_job(r#"mkdir -p .local && cp -R "$OURSELVES/git/bin" .local/"#).await;
}

#[tokio::test]
#[ignore = "slow tier"]
async fn from_the_archive() {
    let unpack = r#"(cd "$OURSELVES/dist" && shasum -a 256 -c SHA256SUMS) && tar -xzf "$OURSELVES"/dist/*.tar.gz &&
        test -s openclaw-supervisor-*/completions/_openclaw-node && test -s openclaw-supervisor-*/docs/install.md &&
        mkdir -p .local/bin && cp openclaw-supervisor-*/bin/* .local/bin/"#;
    main_job(unpack).await;
}

/// An ordinary user with a home that holds nothing but what was installed.
struct User(PathBuf);

impl User {
    async fn new(home: PathBuf, ourselves: &Path, install: &str) -> Self {
        fs::create_dir(&home).unwrap();
        // The checkout may lie where that user cannot go, so the files are handed over.
        let script = format!(r#"{install} && if [ "$(id -u)" = 0 ]; then chown -R {NOBODY}:{NOBODY} .; fi"#);
        Ran::of(Command::new("sh").args(["-c", &script]).current_dir(&home).env("OURSELVES", ourselves)).await.ok();
        Self(home)
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.0.join(".local/bin").join(program));
        command.args(arguments).current_dir(&self.0).stdin(Stdio::null()).kill_on_drop(true).env_clear();
        command.env("HOME", &self.0).env("PATH", "/usr/bin:/bin");
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    async fn supervisor(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command("openclaw-supervisor", arguments)).await
    }

    /// Sends a message whose command has to be approved, and approves it. Returns the reply.
    async fn send_and_approve(&self, message: &str, makes: &Path) -> String {
        let approve = async {
            let pending = async || self.supervisor(&["approvals", "pending", "--json"]).await.json().get(0).cloned();
            let approval = eventually("an approval", pending).await;
            assert!(!makes.exists());
            self.supervisor(&["approvals", "allow", approval["id"].as_str().unwrap()]).await.ok();
        };
        let send = ["send", message];
        let (reply, ()) = tokio::join!(self.supervisor(&send), approve);
        assert!(makes.exists(), "{reply:?}");
        reply.ok()
    }
}

async fn main_job(install: &str) {
    let Some(stamp) = peers::installed("our own release", peers::folder().join("ourselves/commit")) else { return };
    let Some(mut scene) = Scene::with_backend(Backend::Claude, json!({})).await else { return };
    scene.become_ordinary_user().await;
    let owner = User::new(scene.root.join("owner"), stamp.parent().unwrap(), install).await;
    let lender = User::new(scene.root.join("lender"), stamp.parent().unwrap(), install).await;
    let commit = fs::read_to_string(&stamp).unwrap();
    for program in ["openclaw-supervisor", "openclaw-node"] {
        assert_has(Ran::of(&mut owner.command(program, &["--version"])).await.ok(), &format!("({})", &commit[..12]));
    }

    owner.supervisor(&["config", "set", "gateway.port", &scene.port.to_string()]).await.ok();
    for section in ["models", "agents"] {
        owner.supervisor(&["config", "set", section, &scene.config[section].to_string()]).await.ok();
    }
    let _supervisor = owner.command("openclaw-supervisor", &[]).stdout(Stdio::null()).spawn().unwrap();
    eventually("the supervisor", async || (owner.supervisor(&["status"]).await.code == Some(0)).then_some(())).await;

    let made = owner.0.join(".openclaw-supervisor/workspace/here");
    assert_has(owner.send_and_approve("RUN: touch here && echo made-here", &made).await, "made-here");
    assert_has(scene.model.last_request().await, "Claude");

    let url = format!("ws://127.0.0.1:{}", scene.port);
    let code = owner.supervisor(&["nodes", "invite", "--name", "lab", "--url", &url, "--code-only"]).await.ok();
    let _node = lender.command("openclaw-node", &["join", code.trim()]).spawn().unwrap();
    let connected = async || owner.supervisor(&["nodes", "--json"]).await.json()["nodes"][0]["connected"] == true;
    eventually("the node", async || connected().await.then_some(())).await;
    let call = format!("CALL: exec {}", json!({"command": "touch there && echo made-there", "host": "node"}));
    assert_has(owner.send_and_approve(&call, &lender.0.join("openclaw-work/there")).await, "made-there");
}
