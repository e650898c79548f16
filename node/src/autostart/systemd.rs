//! A unit of the user's own systemd, or of the system's.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use nix::unistd::geteuid;

use super::tools::Rights;
use super::{Manager, Standing, Unit};

pub struct Systemd {
    name: String,
    folder: PathBuf,
    rights: Rights,
}

impl Systemd {
    pub fn new(instance: &str, user_home: &Path, rights: Rights) -> Self {
        let named = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = match rights {
            Rights::User => named.unwrap_or_else(|| user_home.join(".config")).join("systemd/user"),
            Rights::Root => "/etc/systemd/system".into(),
        };
        Self { name: format!("openclaw-{instance}.service"), folder, rights }
    }

    fn control(&self, rights: Rights, words: &[&str]) -> Result<String> {
        let scope = if self.rights == Rights::User { "--user" } else { "--system" };
        rights.run(&[&["systemctl", scope][..], words].concat()).map_err(|error| match error.to_string() {
            problem if problem.contains("connect to") && self.rights == Rights::User => anyhow!(
                "{problem}\nNo systemd runs for this user. Log in as them directly, not through su or sudo, or use `service install --system`"
            ),
            _ => error,
        })
    }

    fn tell(&self, verb: &str) -> Result<()> {
        self.control(self.rights, &[verb, &self.name]).map(drop)
    }
}

impl Manager for Systemd {
    fn name(&self) -> &'static str {
        "systemd"
    }

    fn file(&self) -> PathBuf {
        self.folder.join(&self.name)
    }

    /// It has none of systemd's hardening: that would take away the namespaces that the sandbox is built from.
    fn render(&self, unit: &Unit) -> String {
        // systemd refuses a program with a quote or a backslash in its path, but not such an argument.
        let detour =
            ["/bin/sh", "-c", "exec \"$@\"", "sh"].iter().filter(|_| unit.executable.contains(['"', '\'', '\\']));
        let words = detour.copied().chain([&unit.executable].into_iter().chain(&unit.arguments).map(String::as_str));
        let command = words.map(quote).collect::<Vec<_>>().join(" ");
        let variable = |(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}")));
        let environment: String = unit.environment.iter().map(variable).collect();
        let (order, user, target) = match &unit.user {
            Some(user) => (
                "Wants=network-online.target\nAfter=network-online.target\n",
                format!("User={}\n", user.replace('%', "%%")),
                "multi-user.target",
            ),
            None => ("", String::new(), "default.target"),
        };
        let Unit { description, stop_seconds, .. } = unit;
        format!(
            "\
# `service install` writes this file anew. Keep your own settings in a drop-in: systemctl edit.
[Unit]
Description={description}
{order}StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart=:{command}
ExecReload=/bin/sh -c \"kill -HUP $MAINPID\"
{user}{environment}Restart=on-failure
RestartSec=5
KillMode=mixed
TimeoutStopSec={stop_seconds}
OOMPolicy=continue

[Install]
WantedBy={target}
"
        )
    }

    fn enable(&self) -> Result<Option<String>> {
        self.control(self.rights, &["daemon-reload"])?;
        self.tell("enable")?;
        let linger = || Rights::User.run(&["loginctl", "--no-ask-password", "enable-linger", &geteuid().to_string()]);
        let advice = "It runs only while you are logged in. To run it from boot: sudo loginctl enable-linger \"$USER\"";
        Ok((self.rights == Rights::User && linger().is_err()).then(|| advice.to_owned()))
    }

    fn disable(&self) -> Result<()> {
        self.tell("disable")
    }

    fn start(&self) -> Result<()> {
        // Unlike `start`, it does not sit out the pause after a failure.
        self.tell("restart")
    }

    fn stop(&self) -> Result<()> {
        self.tell("stop")
    }

    fn standing(&self) -> Result<Standing> {
        let asked = "--property=MainPID,SubState,ExecMainStatus";
        let shown = self.control(Rights::User, &["show", asked, &self.name])?;
        let value = |name: &str| shown.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        Ok(Standing {
            pid: value("MainPID").and_then(|pid| pid.parse().ok()).filter(|pid| *pid != 0),
            state: value("SubState").unwrap_or_default().to_owned(),
            last_exit: value("ExecMainStatus").and_then(|status| status.parse().ok()),
        })
    }

    fn forget(&self) {
        let _ = (self.control(self.rights, &["daemon-reload"]), self.tell("reset-failed"));
    }
}

/// A `$` needs nothing: `Environment` expands none, and the colon before the command turns that off.
fn quote(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}
