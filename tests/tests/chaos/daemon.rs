//! One of the two programs, kept running as a service manager would.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

const RESTART_PAUSE: Duration = Duration::from_millis(400);

pub struct Daemon {
    command: Command,
    log: PathBuf,
    /// What it prints once it has started.
    greeting: &'static str,
    process: Option<Child>,
    /// The length of its log at its latest start.
    started_at: u64,
    not_before: Instant,
    /// It carries the library that kills it at a commit.
    pub kills_itself: bool,
    /// The ends that nobody ordered.
    pub deaths: Vec<String>,
}

impl Daemon {
    pub fn new(command: tokio::process::Command, log: PathBuf, greeting: &'static str) -> Self {
        let (mut command, file) = (command.into_std(), File::options().create(true).append(true).open(&log).unwrap());
        command.stdout(file.try_clone().unwrap()).stderr(file);
        let (not_before, deaths) = (Instant::now(), Vec::new());
        Self { command, log, greeting, process: None, started_at: 0, not_before, kills_itself: false, deaths }
    }

    pub fn preload(&mut self, library: PathBuf, countdown: PathBuf, mishap: &str) {
        self.command.env("LD_PRELOAD", library).env("CRASH_COUNTDOWN", countdown).env("CRASH_MISHAP", mishap);
        self.kills_itself = true;
    }

    /// Starts it if it is not running.
    pub fn tend(&mut self) {
        if let Some(status) = self.process.as_mut().and_then(|process| process.try_wait().unwrap()) {
            self.process = None;
            if !(self.kills_itself && status.signal() == Some(9)) {
                let said = self.log_from(self.started_at);
                if status.code() != Some(1) || self.is_up() || !said.lines().any(tells_of_a_full_disk) {
                    self.deaths.push(format!("{status}, after: {}", said.lines().last().unwrap_or_default()));
                }
                self.not_before = Instant::now() + RESTART_PAUSE;
            }
        }
        if self.process.is_none() && Instant::now() >= self.not_before {
            self.started_at = self.log_length();
            self.process = Some(self.command.spawn().unwrap());
        }
    }

    /// `kill -9`. False if it was not running.
    pub fn kill(&mut self) -> bool {
        let Some(process) = &mut self.process else { return false };
        let _ = process.kill();
        // If it had ended by itself, `tend` is to find out why.
        let was_running = process.wait().unwrap().signal() == Some(9);
        self.process.take_if(|_| was_running).is_some()
    }

    pub fn id(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    pub fn is_up(&self) -> bool {
        self.log_from(self.started_at).contains(self.greeting)
    }

    pub fn log_length(&self) -> u64 {
        self.log.metadata().unwrap().len()
    }

    pub fn log_from(&self, offset: u64) -> String {
        let (mut file, mut bytes) = (File::open(&self.log).unwrap(), Vec::new());
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_to_end(&mut bytes)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// That the log itself has no room does not count.
pub fn tells_of_a_full_disk(line: &str) -> bool {
    ["disk is full", "No space left"].iter().any(|words| line.contains(words)) && !line.contains("to the log")
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}
