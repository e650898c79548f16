//! What the drivers of real servers share.

use std::{path::PathBuf, time::Duration};

use tokio::{net::TcpSocket, time::Instant};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(180);

pub fn target(path: &str) -> PathBuf {
    PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../target")).join(path)
}

/// Whether `paths` are there under `target`. In CI they must be; elsewhere the tests that need them are skipped.
pub fn installed(name: &str, paths: &[&str], how: &str) -> bool {
    let there = paths.iter().all(|path| target(path).exists());
    if !there {
        assert!(std::env::var("CI").unwrap_or_default().is_empty(), "{name} is missing: {how}");
        // Straight to stderr, since the harness hides what a passing test prints.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let notice = format!("skipped {test}: {name} is missing: {how}\n");
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).ok();
    }
    there
}

/// A port for a server that cannot be told to pick one. It is bound but not listened on, so nobody else is given it.
pub struct Port {
    pub number: u16,
    _hold: TcpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().expect("a socket");
        socket.set_reuseaddr(true).expect("SO_REUSEADDR");
        socket.bind(([0, 0, 0, 0], 0).into()).expect("a free port");
        Self { number: socket.local_addr().expect("an address").port(), _hold: socket }
    }
}

pub async fn until<T, F: Future<Output = Option<T>>>(what: &str, mut look: impl FnMut() -> F) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}
