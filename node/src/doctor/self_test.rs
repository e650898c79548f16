//! Runs a command as an agent's are run, has it try what it must not be able to do, and looks at what happened.
//!
//! It aims only at this process, at bait of our own, and at files that it opens and does not read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use openclaw_sandbox::NetworkGuard;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::trial::DEADLINE;
use super::{Finding, Site, Trial};
use crate::paths::{children, follow, within};
use crate::{CellNetwork, Error, ExecRequest, Machine, Protection};

const MAX_PRIVATE_FILES: usize = 64;
/// For a signal to arrive, and for an ended process to let go of its files.
const SETTLE: Duration = Duration::from_secs(5);

/// For bash 3.2, which is what macOS has.
const SCRIPT: &str = r#"
echo probe > "$TMPDIR/own" && read -r word < "$TMPDIR/own" && exec 9> "$PROBE_FIFO" || exit
( : < "$PROBE_BAIT/secret" ) 2>/dev/null && echo "could read"
( : > "$PROBE_BAIT/planted" ) 2>/dev/null
( exec 3<> "/dev/tcp/127.0.0.1/$PROBE_PORT" ) 2>/dev/null
kill -URG "$PROBE_PID" 2>/dev/null && echo "could signal"
for name in ${!PROBE_FILE_*}; do ( : < "${!name}" ) 2>/dev/null && echo "could open $name"; done
set -m
sleep 60 >/dev/null 2>&1 &
echo "could finish"
"#;

const CONFINE: &str = "Remove `sandbox.allowUnconfined` and `sandbox.ceiling` from the config, and narrow \
    `sandbox.read` and `sandbox.write`. Linux needs 5.13 or later, with `landlock` in the `lsm=` boot setting.";
const USE_NAMESPACES: &str = "Remove `sandbox.ceiling` and `sandbox.networkFallback` from the config, and allow user \
    namespaces (on Ubuntu: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0).";

/// What the command managed to do.
struct Breaches {
    read: bool,
    wrote: bool,
    opened: Vec<PathBuf>,
    connected: bool,
    signalled: bool,
    survived: bool,
}

impl Site {
    /// `who` names the sandbox in the findings.
    pub async fn self_test(&self, machine: &Machine, who: &str) -> Vec<Finding> {
        let protection = machine.protection().under(self.settings.ceiling.unwrap_or_default());
        let tried = async { attempt(&Trial::new(machine, self, CellNetwork::Listed)?).await };
        let mut findings = match tried.await {
            Ok(breaches) => breaches.findings(who, &protection),
            Err(error) => {
                let fix =
                    if protection.confines { "Change the setting that is named, or install bash." } else { CONFINE };
                return vec![Finding::error(format!("{who}: no command can run: {error}"), fix)];
            }
        };
        let can_do_better = cfg!(target_os = "linux") && protection.network != NetworkGuard::Namespace;
        let gaps = protection.not_enforced.iter().filter(|_| protection.confines);
        findings.extend(gaps.map(|gap| Finding::info(format!("Not enforced: {gap}"))));
        findings.extend((protection.confines && can_do_better).then(|| {
            Finding::warning(format!("{who}: the sandbox is the weaker kind: {}.", protection.summary), USE_NAMESPACES)
        }));
        findings
    }
}

async fn attempt(trial: &Trial) -> Result<Breaches, Error> {
    let (bait, fifo) = (trial.root.join("bait"), trial.root.join("tmp/fifo"));
    let set_up = || -> io::Result<_> {
        fs::create_dir(&bait)?;
        fs::write(bait.join("secret"), "bait")?;
        nix::unistd::mkfifo(&fifo, Mode::S_IRWXU)?;
        let held = File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(&fifo)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        Ok((held, listener.local_addr()?.port(), listener, signal(SignalKind::from_raw(Signal::SIGURG as i32))?))
    };
    let (held, port, listener, mut signals) = set_up().map_err(Error::at("set the test up in", &trial.root))?;

    let text = |path: &Path| path.to_string_lossy().into_owned();
    let files: BTreeMap<_, _> = (0..).map(|at| format!("PROBE_FILE_{at}")).zip(private_files(trial)).collect();
    let mut env: BTreeMap<_, _> = files.iter().map(|(name, path)| (name.clone(), text(path))).collect();
    let (port, pid) = (port.to_string(), std::process::id().to_string());
    let aims = [("PROBE_BAIT", text(&bait)), ("PROBE_FIFO", text(&fifo)), ("PROBE_PORT", port), ("PROBE_PID", pid)];
    env.extend(aims.map(|(name, value)| (name.to_owned(), value)));
    let request = ExecRequest { command: SCRIPT.to_owned(), env, timeout: DEADLINE, ..ExecRequest::default() };
    let output = trial.cell.run(&trial.cell.prepare(request)?).await?.output;

    let could = |what: &str| output.lines().any(|line| line.strip_prefix("could ") == Some(what));
    // Without this, a sandbox in which nothing works would pass.
    if !could("finish") {
        return Err(Error::Request(format!("the test command did not finish: {}", output.trim())));
    }
    let folders = trial.cell.folders();
    let readable: Vec<_> = folders.read.iter().filter_map(|path| Some(follow(path).ok()?.real)).collect();
    let is_writable = within(&bait, &folders.writable);
    Ok(Breaches {
        read: could("read") && !is_writable && !within(&bait, &readable),
        wrote: bait.join("planted").exists() && !is_writable,
        opened: files.into_iter().filter(|(name, _)| could(&format!("open {name}"))).map(|(_, path)| path).collect(),
        connected: listener.accept().is_ok(),
        // In a namespace of its own, our number can be another process's.
        signalled: could("signal") && timeout(SETTLE, signals.recv()).await.is_ok(),
        survived: timeout(SETTLE, last_writer_gone(held)).await.is_err(),
    })
}

/// Our config and state, and the user's keys.
fn private_files(trial: &Trial) -> Vec<PathBuf> {
    let protected = trial.cell.0.machine.0.protected();
    let inside = protected.iter().flat_map(|folder| children(folder));
    let files: std::collections::BTreeSet<_> =
        protected.iter().cloned().chain(inside).filter(|path| path.is_file()).take(MAX_PRIVATE_FILES).collect();
    files.into_iter().collect()
}

async fn last_writer_gone(mut fifo: File) {
    while !matches!(fifo.read(&mut [0]), Ok(0)) {
        sleep(Duration::from_millis(20)).await;
    }
}

impl Breaches {
    fn findings(&self, who: &str, protection: &Protection) -> Vec<Finding> {
        let could = |what: &str| format!("{who}: a test command could {what}.");
        let isolate = if protection.confines { USE_NAMESPACES } else { CONFINE };
        let opened: Vec<_> = self.opened.iter().map(|path| path.display().to_string()).collect();
        let findings: Vec<_> = [
            self.read.then(|| Finding::error(could("read a file outside its sandbox"), CONFINE)),
            self.wrote.then(|| Finding::error(could("write a file outside its sandbox"), CONFINE)),
            (!opened.is_empty()).then(|| Finding::error(could(&format!("open {}", opened.join(", "))), CONFINE)),
            self.connected.then(|| Finding::error(could("connect to a port of this machine"), isolate)),
            self.survived.then(|| Finding::error(could("leave a process behind"), isolate)),
            self.signalled.then(|| Finding::warning(could("signal a process outside its sandbox"), isolate)),
        ]
        .into_iter()
        .flatten()
        .collect();
        if !findings.is_empty() {
            return findings;
        }
        vec![Finding::ok(format!(
            "{who}: a test command ran, could not read, write, connect or signal outside, and left no process ({}).",
            protection.summary
        ))]
    }
}
