//! Has launchd or systemd run either program: the `service` command.

mod command;
mod launchd;
mod search_path;
mod systemd;
mod tools;
mod unit;

use std::path::PathBuf;

use anyhow::Result;
pub use command::{Arguments, run};
use unit::Unit;

/// What a program says about itself.
pub struct Program {
    /// `supervisor` or `node`.
    pub role: &'static str,
    pub user_home: PathBuf,
    pub state: PathBuf,
    /// The variable that names the state folder.
    pub state_variable: &'static str,
    /// The config file and its variable, if it is not in its usual place.
    pub config: Option<(&'static str, PathBuf)>,
    /// What runs it in the foreground.
    pub arguments: Vec<String>,
    /// What fails if it could not start.
    pub check: &'static [&'static str],
    /// How long it may take to finish its work when it is told to stop.
    pub drain_seconds: u32,
}

impl Program {
    fn name(&self) -> String {
        format!("openclaw-{}", self.role)
    }

    fn log(&self) -> PathBuf {
        crate::logs::path(&self.state, self.role)
    }
}

/// A service manager, and one service of it.
trait Manager {
    fn name(&self) -> &'static str;
    fn file(&self) -> PathBuf;
    fn render(&self, unit: &Unit) -> String;
    /// Takes note of the file, and starts the service at each boot or login. Returns what else that takes.
    fn enable(&self) -> Result<Option<String>>;
    fn disable(&self) -> Result<()>;
    fn start(&self) -> Result<()>;
    /// Returns once the process has gone.
    fn stop(&self) -> Result<()>;
    fn standing(&self) -> Result<Standing>;
    /// After the file has been removed.
    fn forget(&self) {}
}

/// What the manager says of the service.
#[derive(Default)]
struct Standing {
    pid: Option<u32>,
    /// In its own words.
    state: String,
    last_exit: Option<i32>,
}
