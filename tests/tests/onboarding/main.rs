//! `onboard`, and `doctor` on both programs.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod doctor;
mod flags;
mod node_doctor;
mod questions;
mod report;
mod server;
mod terminal;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use openclaw_tests::{Scene, peers};
use serde_json::{Value, json};
use server::Server;

/// A machine on which nothing has been set up. Its only Ollama is `server`, and its only port is the scene's.
struct Fresh {
    scene: Scene,
    server: Server,
}

impl Fresh {
    async fn new() -> Self {
        let (mut scene, server) = (Scene::new(json!({})).await, Server::start().await);
        fs::remove_dir_all(&scene.state).unwrap();
        let port = scene.port.to_string();
        scene.env = variables(&[("OLLAMA_HOST", &server.address), ("OPENCLAW_GATEWAY_PORT", &port)]);
        Self { scene, server }
    }

    fn export(&mut self, name: &str, value: &str) {
        self.scene.env.push((name.into(), value.into()));
    }

    /// As a service would find it: with none of the shell's variables.
    fn leave_the_shell(&mut self) {
        self.scene.env.retain(|(name, _)| ["OPENCLAW_GATEWAY_PORT", "PATH"].contains(&name.as_str()));
    }

    /// Puts the real program on `PATH`. `None` if it is not installed.
    fn install(&mut self, name: &str) -> Option<()> {
        let folder = self.scene.root.join("bin");
        fs::create_dir_all(&folder).unwrap();
        symlink(peers::program(name)?, folder.join(name)).unwrap();
        self.export("PATH", &format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        Some(())
    }

    fn config(&self) -> Value {
        serde_json::from_str(&self.config_text()).unwrap()
    }

    fn config_text(&self) -> String {
        fs::read_to_string(self.scene.config_file()).unwrap()
    }
}

fn variables(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect()
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// Every file and folder under `root`, with its mode and content.
fn snapshot(root: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut all = BTreeMap::from([(root.to_owned(), (mode(root), fs::read(root).unwrap_or_default()))]);
    fs::read_dir(root).into_iter().flatten().for_each(|entry| all.extend(snapshot(&entry.unwrap().path())));
    all
}
