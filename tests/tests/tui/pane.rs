//! A shell in a tmux server of its own, on a socket in the scene.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use openclaw_tests::{Operator, PATIENCE, Scene, Supervisor, peers};
use serde_json::Value;

pub struct Pane {
    program: PathBuf,
    root: PathBuf,
}

/// A supervisor, and our chat open on it. The pane is dropped first, while its socket is there.
pub struct Desk {
    pub pane: Pane,
    pub operator: Operator,
    pub supervisor: Supervisor,
    pub scene: Scene,
}

impl Desk {
    /// `None` without tmux.
    pub async fn open(config: Value) -> Option<Self> {
        Self::at(Scene::new(config).await).await
    }

    pub async fn at(scene: Scene) -> Option<Self> {
        let pane = Pane::open(&scene)?;
        let (supervisor, operator) = scene.run().await;
        pane.launch("").await;
        Some(Self { pane, operator, supervisor, scene })
    }
}

impl Pane {
    pub fn open(scene: &Scene) -> Option<Self> {
        let homebrew = Some(PathBuf::from("/opt/homebrew/bin/tmux")).filter(|path| path.exists());
        let program = peers::installed("tmux", homebrew.unwrap_or("/usr/bin/tmux".into()))?;
        let pane = Self { program, root: scene.root.clone() };
        let path = format!("PATH={}:/usr/bin:/bin", peers::supervisor().parent().unwrap().display());
        let home = format!("HOME={}", scene.home.display());
        let shell = ["env", &home, &path, "PS1=shell> ", "bash", "--norc", "--noprofile", "--noediting"];
        let root = scene.root.to_str().unwrap();
        pane.tmux(&[&["new-session", "-d", "-x", "80", "-y", "40", "-c", root][..], &shell].concat());
        pane.tmux(&["pipe-pane", &format!("cat > {root}/bytes")]);
        Some(pane)
    }

    pub async fn launch(&self, arguments: &str) {
        self.say(&format!("clear; openclaw-supervisor tui {arguments}"));
        self.finds("the footer", |screen| screen.lines().last().is_some_and(|line| line.contains("  agent:"))).await;
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        let output = self.command().args(arguments).output().unwrap();
        assert!(output.status.success(), "tmux {arguments:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.root.join("tmux"));
        command
    }

    pub fn write(&self, text: &str) {
        self.tmux(&["send-keys", "-l", "--", text]);
    }

    /// By tmux's names.
    pub fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    pub fn say(&self, text: &str) {
        self.write(text);
        self.press(&["Enter"]);
    }

    pub fn paste(&self, text: &str) {
        let file = self.root.join("clipboard");
        std::fs::write(&file, text).unwrap();
        self.tmux(&["load-buffer", file.to_str().unwrap(), ";", "paste-buffer", "-p"]);
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
    }

    /// One of tmux's formats.
    pub fn tell(&self, format: &str) -> String {
        self.tmux(&["display-message", "-p", format]).trim().to_owned()
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    pub fn coloured(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e"])
    }

    /// All that was ever written to the terminal, once that holds `text`.
    pub async fn bytes_through(&self, text: &str) -> String {
        let read = || String::from_utf8_lossy(&std::fs::read(self.root.join("bytes")).unwrap()).into_owned();
        self.finds(text, |_| read().contains(text)).await;
        read()
    }

    /// Waits for a screen that fits and is the same twice in a row, and so is not half drawn.
    pub async fn finds(&self, what: &str, fits: impl Fn(&str) -> bool) -> String {
        let (started, mut last) = (Instant::now(), String::new());
        loop {
            let screen = self.screen();
            let still: String = screen.lines().filter(|line| !is_turning(line)).collect();
            if fits(&screen) && still == last {
                println!("---- {what} ----\n{screen}");
                return screen;
            }
            assert!(started.elapsed() < PATIENCE, "timed out waiting for {what:?} on:\n{screen}");
            last = still;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub async fn sees(&self, text: &str) -> String {
        self.finds(text, |screen| screen.contains(text)).await
    }

    pub async fn loses(&self, text: &str) -> String {
        self.finds(&format!("no {text}"), |screen| !screen.contains(text)).await
    }

    /// Waits for `text`, and for the end of all turns.
    pub async fn settles_on(&self, text: &str) -> String {
        self.finds(text, |screen| screen.contains(text) && !screen.contains("Esc stops")).await
    }
}

/// Whether it holds a spinner.
fn is_turning(line: &str) -> bool {
    line.contains(|c| ('\u{2800}'..='\u{28ff}').contains(&c))
}

impl Drop for Pane {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}
