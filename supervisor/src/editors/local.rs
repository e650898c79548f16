//! Starts a supervisor on this machine for an editor that finds none.
//!
//! An editor ends its child's process group or tree, and waits for its pipes to close. So a launcher in between starts
//! the supervisor in a session of its own, with none of those pipes, and exits once it listens.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::time::Instant;

use crate::config;
use crate::home::Home;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(25);
/// A log that is longer is set aside at the next start.
const MAX_LOG_BYTES: u64 = 8 << 20;

/// Where this machine's supervisor listens. `None` if the config names a remote one.
pub async fn address(home: &Home, port: Option<u16>) -> Result<Option<SocketAddr>> {
    let gateway = config::load_gateway(home).await?;
    let host = Some(gateway.address()).filter(|host| !host.is_unspecified()).unwrap_or(Ipv4Addr::LOCALHOST.into());
    Ok((!gateway.is_remote()).then(|| SocketAddr::new(host, port.unwrap_or(gateway.port()))))
}

/// Returns once one listens, or at once if the config names a remote one.
pub async fn ensure_running(home: &Home, port: Option<u16>) -> Result<()> {
    match address(home, port).await? {
        Some(address) if !listens(address).await => {}
        _ => return Ok(()),
    }
    let launcher = ourselves(port, &["acp", "--launch"])?.output().await.context("cannot start the supervisor")?;
    let complaint = String::from_utf8_lossy(&launcher.stderr);
    ensure!(launcher.status.success(), "{}", complaint.trim().trim_start_matches("error: "));
    Ok(())
}

/// The launcher's whole life.
pub async fn launch(home: &Home, port: Option<u16>) -> Result<()> {
    let address = address(home, port).await?.context("gateway.mode is \"remote\"")?;
    nix::unistd::setsid().context("cannot leave the editor's session")?;
    home.create()?;
    let path = home.state.join("supervisor.log");
    if path.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        fs::rename(&path, path.with_added_extension("old"))?;
    }
    let log = File::options().create(true).append(true).mode(0o600).open(&path);
    let log = log.with_context(|| format!("cannot open {}", path.display()))?;
    let from = log.metadata()?.len() as usize;

    let mut command = ourselves(port, &["run"])?;
    command.current_dir("/").env("OPENCLAW_SUPERVISOR_HOME", &home.state);
    command.envs(home.config_is_named.then_some(("OPENCLAW_CONFIG_PATH", &home.config)));
    let mut supervisor = command.stdout(log.try_clone()?).stderr(log).spawn().context("cannot start the supervisor")?;
    let deadline = Instant::now() + START_TIMEOUT;
    while !listens(address).await {
        // It also exits if another editor's launcher was quicker, and then that one's will listen.
        if supervisor.try_wait()?.is_some() && home.lock().is_ok() {
            let log = fs::read(&path)?;
            bail!("the supervisor did not start: {}", String::from_utf8_lossy(log.get(from..).unwrap_or(&log)).trim());
        }
        ensure!(Instant::now() < deadline, "no supervisor listens on {address}; see {}", path.display());
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

fn ourselves(port: Option<u16>, arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("cannot find our own program")?);
    command.args(arguments).args(port.map(|port| format!("--port={port}"))).stdin(Stdio::null());
    Ok(command)
}

async fn listens(address: SocketAddr) -> bool {
    tokio::time::timeout(START_TIMEOUT, TcpStream::connect(address)).await.is_ok_and(|stream| stream.is_ok())
}
