//! What this binary does when a test runs it as `$SELF role NAME ARGS`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{ForkResult, fork, setsid};
use openclaw_sandbox::{Ceiling, Launch, Stdio, prepare_daemon, spawn};

use crate::site::{PATIENCE, Site, line};

/// Longer than any test waits, and yet a failed test leaves nothing for good.
const LINGER: Duration = PATIENCE.saturating_mul(4);

pub fn play_if_asked() {
    let args: Vec<_> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    let ["role", role @ ..] = args.as_slice() else { return };
    if let Err(error) = play(role) {
        eprintln!("{role:?}: {error}");
        std::process::exit(1);
    }
    std::process::exit(0);
}

fn play(role: &[&str]) -> io::Result<()> {
    match *role {
        ["daemon", root, ceiling, stdio, script] => {
            let site = Site::at(root.into(), serde_json::from_str::<Ceiling>(ceiling)?);
            prepare_daemon()?;
            tokio::runtime::Runtime::new()?.block_on(daemon(site, stdio, script))
        }
        ["probe"] => writeln!(io::stdout(), "{}", openclaw_sandbox::probe()),
        ["escape"] => escape(),
        ["fork-chain"] => fork_chain(),
        ["hold", mb, forks] => hold(mb.parse().unwrap(), forks.parse().unwrap()),
        ["connect", address] => io::copy(&mut TcpStream::connect(address)?, &mut io::stdout()).map(drop),
        ["serve", address] => serve(address),
        ["talk-to-self"] => {
            TcpListener::bind("127.0.0.1:0").and_then(|listener| TcpStream::connect(listener.local_addr()?)).map(drop)
        }
        ["udp", address, text] => UdpSocket::bind("0.0.0.0:0")?.send_to(text.as_bytes(), address).map(drop),
        ["unix", path] => UnixStream::connect(path).map(drop),
        ["unix-to-self", path] => UnixListener::bind(path).and_then(|_listener| UnixStream::connect(path)).map(drop),
        #[cfg(target_os = "linux")]
        ["linux", ref call @ ..] => crate::linux::attempt(call),
        _ => panic!("unknown role {role:?}"),
    }
}

/// Says "waiting", and on the next line of input starts the script. Prints its keeper's id and its first line.
async fn daemon(site: Site, stdio: &str, script: &str) -> io::Result<()> {
    if stdio == "inherit" {
        let child = spawn(Launch { stdio: Stdio::Inherit, ..site.shell(script) }).await.unwrap();
        std::process::exit(child.wait().await.code());
    }
    println!("waiting");
    io::stdin().read_line(&mut String::new())?;
    let mut child =
        spawn(Launch { lane_lock: Some(site.root.join("state/lane")), ..site.shell(script) }).await.unwrap();
    println!("{}\n{}", child.keeper_id(), line(&mut child.stdout).await);
    tokio::time::sleep(LINGER).await;
    Ok(())
}

/// Takes a shared lock on `alive` and refuses SIGTERM. Whatever is forked from here holds the lock until it dies.
fn dig_in() -> io::Result<File> {
    let alive = File::create("alive")?;
    alive.lock_shared()?;
    SigSet::from(Signal::SIGTERM).thread_block()?;
    Ok(alive)
}

fn is_forked_child() -> io::Result<bool> {
    // SAFETY: a role has one thread.
    Ok(matches!(unsafe { fork() }?, ForkResult::Child))
}

/// Returns once it has left a grandchild behind, in a session of its own.
fn escape() -> io::Result<()> {
    let _alive = dig_in()?;
    // On macOS only a process that the keeper had time to see is promised to end.
    let pause = || sleep(Duration::from_secs(if cfg!(target_os = "macos") { 1 } else { 0 }));
    if is_forked_child()? {
        setsid()?;
        if is_forked_child()? {
            sleep(LINGER);
        }
        pause();
        return Ok(());
    }
    nix::sys::wait::wait()?;
    Ok(())
}

/// Moves to a new pid and session without end, so that any list of processes is out of date.
fn fork_chain() -> io::Result<()> {
    let (_alive, start) = (dig_in()?, std::time::Instant::now());
    while start.elapsed() < LINGER && is_forked_child()? {
        setsid()?;
    }
    Ok(())
}

/// Fills memory, shares it with some forks, says so and waits for the end of input.
fn hold(mb: usize, forks: usize) -> io::Result<()> {
    let memory = vec![1u8; mb << 20];
    let is_fork = (0..forks).any(|_| is_forked_child().unwrap());
    if !is_fork {
        println!("holding");
    }
    io::stdin().read_to_end(&mut vec![])?;
    std::hint::black_box(memory);
    Ok(())
}

fn serve(address: &str) -> io::Result<()> {
    let listener = TcpListener::bind(address)?;
    println!("listening");
    listener.incoming().try_for_each(|stream| stream?.write_all(b"served"))
}
