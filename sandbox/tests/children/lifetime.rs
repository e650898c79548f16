//! However a tree ends, nothing of it is left.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::Signal;
use openclaw_sandbox::{Child, Error, Launch, spawn, wait_for_lane};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::site::{PATIENCE, Site, eventually, line, own_binary, run, signal};
use crate::{BOTH, NATIVE, Suite};

/// Leaves a process behind by `setsid` and a double fork, and stays.
pub const ESCAPE: &str = "$SELF role escape; echo ready; sleep 240";

pub fn add(suite: &mut Suite) {
    suite.add(BOTH, the_tree_ends_with_its_program);
    suite.add(BOTH, stop_asks_first_and_then_kills);
    suite.add(BOTH, dropping_the_child_ends_the_tree);
    suite.add(BOTH, the_tree_ends_when_the_daemon_is_killed);
    suite.add(BOTH, sigterm_to_a_keeper_ends_its_tree);
    suite.add(NATIVE, a_lane_holds_one_tree_at_a_time);
    if cfg!(target_os = "linux") {
        suite.add(BOTH, the_daemon_ends_a_killed_keepers_tree_and_nothing_else);
        suite.add(BOTH, a_frozen_keeper_does_not_hold_up_stop);
        suite.add(NATIVE, the_tree_ends_when_daemon_and_keeper_are_both_killed);
        suite.add(NATIVE, a_fork_chain_does_not_outrun_the_end);
    }
}

/// This binary as a daemon with one child.
pub struct Daemon(tokio::process::Child);

impl Daemon {
    pub fn command(binary: &Path, site: &Site, stdio: &str, script: &str) -> Command {
        let ceiling = serde_json::to_string(&site.profile.ceiling).unwrap();
        let mut command = Command::new(binary);
        command.args(["role", "daemon"]).arg(&site.root).args([&ceiling, stdio, script]).kill_on_drop(true);
        command
    }

    pub async fn start(binary: &Path, site: &Site, script: &str) -> Self {
        let mut command = Self::command(binary, site, "pipes", script);
        let mut daemon = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        assert_eq!(line(&mut daemon.stdout).await, "waiting");
        Self(daemon)
    }

    /// Returns the keeper's id and the child's first line.
    pub async fn go(&mut self) -> (u32, String) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").await.unwrap();
        (line(&mut self.0.stdout).await.parse().unwrap(), line(&mut self.0.stdout).await)
    }
}

/// Whether a process that escaped still holds its lock.
pub fn survives(site: &Site) -> bool {
    File::open(site.workspace.join("alive")).unwrap().try_lock().is_err()
}

async fn escaped(site: &Site, launch: Launch) -> Child {
    let mut child = spawn(launch).await.unwrap();
    assert_eq!(line(&mut child.stdout).await, "ready");
    assert!(survives(site));
    child
}

async fn the_tree_ends_with_its_program(site: Site) {
    let script = "$SELF role escape; exit 5";
    for launch in [site.shell(script), site.unconfined(script)] {
        let child = spawn(launch).await.unwrap();
        let ending = child.wait().await;
        assert_eq!((ending.code(), ending.confirmed, survives(&site)), (5, true, false));
    }
}

async fn stop_asks_first_and_then_kills(site: Site) {
    let ending = escaped(&site, site.shell(ESCAPE)).await.stop().await;
    assert_eq!((ending.code(), ending.confirmed, survives(&site)), (128 + libc::SIGTERM, true, false));

    let child = escaped(&site, site.shell(&format!("trap '' TERM; {ESCAPE}"))).await;
    let ending = child.stop().await;
    assert_eq!((ending.code(), ending.confirmed, survives(&site)), (128 + libc::SIGKILL, true, false));
    assert_eq!(child.wait().await, ending);
}

async fn dropping_the_child_ends_the_tree(site: Site) {
    drop(escaped(&site, site.shell(ESCAPE)).await);
    eventually("the tree has ended", || !survives(&site)).await;
}

async fn the_tree_ends_when_the_daemon_is_killed(site: Site) {
    let mut daemon = Daemon::start(&own_binary(), &site, ESCAPE).await;
    daemon.go().await;
    assert!(survives(&site));
    daemon.0.kill().await.unwrap();
    assert!(wait_for_lane(&site.root.join("state/lane"), PATIENCE).await.unwrap());
    assert!(!survives(&site));
}

async fn sigterm_to_a_keeper_ends_its_tree(site: Site) {
    let child = escaped(&site, site.shell(ESCAPE)).await;
    signal(child.keeper_id(), Signal::SIGTERM);
    let ending = child.wait().await;
    assert_eq!((ending.code(), ending.confirmed, survives(&site)), (128 + libc::SIGTERM, true, false));
}

async fn a_lane_holds_one_tree_at_a_time(site: Site) {
    let lane = site.root.join("state/lane");
    let in_lane = |script| Launch { lane_lock: Some(lane.clone()), ..site.shell(script) };
    let first = escaped(&site, in_lane(ESCAPE)).await;
    let busy = wait_for_lane(&lane, Duration::from_millis(30)).await;
    assert!(matches!(busy, Err(Error::LaneBusy(_))), "{busy:?}");
    drop(first);
    let second = spawn(in_lane("true")).await.unwrap();
    assert!(!survives(&site));
    second.wait().await;
    assert!(wait_for_lane(&lane, PATIENCE).await.unwrap());
}

async fn the_daemon_ends_a_killed_keepers_tree_and_nothing_else(site: Site) {
    let mut own_session = Command::new("setsid").arg("cat").stdin(Stdio::piped()).spawn().unwrap();
    let mut unreaped = std::process::Command::new("sh").args(["-c", "exit 9"]).spawn().unwrap();
    let mut neighbour = spawn(site.shell("cat")).await.unwrap();

    for launch in [site.shell(ESCAPE), site.unconfined(ESCAPE)] {
        let child = escaped(&site, launch).await;
        signal(child.keeper_id(), Signal::SIGKILL);
        let ending = child.wait().await;
        assert_eq!((ending.code(), ending.confirmed, survives(&site)), (128 + libc::SIGKILL, true, false));
    }

    neighbour.stdin = None;
    assert_eq!(neighbour.wait().await.code(), 0);
    assert_eq!(own_session.wait().await.unwrap().code(), Some(0));
    assert_eq!(unreaped.wait().unwrap().code(), Some(9));
}

async fn a_frozen_keeper_does_not_hold_up_stop(site: Site) {
    let child = escaped(&site, site.shell(ESCAPE)).await;
    signal(child.keeper_id(), Signal::SIGSTOP);
    assert_eq!((child.stop().await.confirmed, survives(&site)), (true, false));
}

async fn the_tree_ends_when_daemon_and_keeper_are_both_killed(site: Site) {
    let mut daemon = Daemon::start(&own_binary(), &site, ESCAPE).await;
    let (keeper, _) = daemon.go().await;
    // Frozen, so that it neither sweeps nor closes the lifeline.
    signal(daemon.0.id().unwrap(), Signal::SIGSTOP);
    signal(keeper, Signal::SIGKILL);
    eventually("the kernel has ended the tree", || !survives(&site)).await;
    daemon.0.kill().await.unwrap();

    let lane = site.root.join("state/lane");
    assert!(!wait_for_lane(&lane, PATIENCE).await.unwrap(), "nobody saw that end");
    run(Launch { lane_lock: Some(lane.clone()), ..site.shell("true") }).await;
    assert_eq!(fs::read(lane).unwrap(), b"");
}

async fn a_fork_chain_does_not_outrun_the_end(site: Site) {
    let child = escaped(&site, site.shell("$SELF role fork-chain; echo ready; sleep 240")).await;
    assert_eq!((child.stop().await.confirmed, survives(&site)), (true, false));
}
