//! An agent's sandbox with its private folders in a scratch place, so that trying it leaves no trace.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::{AgentLaunch, Cell, CellNetwork, CellSpec, Child, Error, Machine, SandboxSettings};

pub(super) const DEADLINE: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

/// Where an agent works, and what its settings open.
#[derive(Clone, Default, PartialEq)]
pub struct Site {
    pub workspace: PathBuf,
    pub other_workspaces: Vec<PathBuf>,
    pub settings: SandboxSettings,
}

pub struct Trial {
    pub(super) cell: Cell,
    /// The real path of the scratch folder.
    pub(super) root: PathBuf,
    _scratch: TempDir,
}

/// What a program that has ended left behind.
pub(super) struct Said {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Trial {
    /// With a network from which nothing can be reached.
    pub fn offline(machine: &Machine, site: &Site) -> Result<Self, Error> {
        Self::new(machine, site, CellNetwork::ModelOnly)
    }

    pub(super) fn new(machine: &Machine, site: &Site, network: CellNetwork) -> Result<Self, Error> {
        let temp = std::env::temp_dir();
        let at_temp = || Error::at("make a folder in", &temp);
        let scratch = tempfile::Builder::new().prefix("doctor").tempdir().map_err(at_temp())?;
        let root = scratch.path().canonicalize().map_err(at_temp())?;
        let cell = machine.cell(CellSpec {
            name: "doctor".to_owned(),
            // A cell would make a workspace that is missing.
            workspace: if site.workspace.exists() { site.workspace.clone() } else { root.join("workspace") },
            home: root.join("home"),
            state: root.join("state"),
            temp: root.join("tmp"),
            lane_lock: None,
            settings: SandboxSettings { ports: Vec::new(), ..site.settings.clone() },
            main_session: true,
            read: Vec::new(),
            other_workspaces: site.other_workspaces.iter().filter(|it| **it != site.workspace).cloned().collect(),
            path_prepend: Vec::new(),
            network,
        })?;
        Ok(Self { cell, root, _scratch: scratch })
    }

    pub(super) fn state(&self) -> &Path {
        &self.cell.0.spec.state
    }

    /// Starts a program as an agent is started, and waits for its end.
    pub(super) async fn ask(&self, launch: AgentLaunch) -> Result<Said, Error> {
        let Child { stdin, stdout, stderr, process } = self.cell.launch(launch).await?;
        drop(stdin);
        let ending = async { tokio::join!(process.wait(), text_of(stdout), text_of(stderr)) };
        let Ok((ending, stdout, stderr)) = tokio::time::timeout(DEADLINE, ending).await else {
            process.stop().await;
            return Err(Error::Request(format!("it did not answer within {DEADLINE:?}")));
        };
        Ok(Said { succeeded: ending.status.success(), stdout, stderr })
    }
}

async fn text_of(stream: pipe::Receiver) -> String {
    let mut bytes = Vec::new();
    let _ = stream.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await;
    String::from_utf8_lossy(&bytes).trim().to_owned()
}
