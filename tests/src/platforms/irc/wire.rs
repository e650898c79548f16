//! The network between the bot and the server, where a link can be cut or frozen.

use std::sync::{
    Arc,
    atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst},
};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::broadcast,
    task::JoinSet,
};

use crate::platforms::Fault;

pub struct Wire {
    pub port: u16,
    /// The port that new links lead to.
    pub server: Arc<AtomicU16>,
    pub links: Arc<AtomicUsize>,
    faults: broadcast::Sender<Fault>,
    _task: JoinSet<()>,
}

impl Wire {
    pub async fn to(server: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let port = listener.local_addr().expect("an address").port();
        let (server, links) = (Arc::new(AtomicU16::new(server)), Arc::new(AtomicUsize::new(0)));
        let (faults, mut task) = (broadcast::Sender::new(8), JoinSet::new());
        let shared = (server.clone(), links.clone(), faults.clone());
        task.spawn(async move {
            let ((server, links, faults), mut open) = (shared, JoinSet::new());
            while let Ok((bot, _)) = listener.accept().await {
                open.spawn(carry(bot, faults.subscribe(), server.load(SeqCst)));
                links.fetch_add(1, SeqCst);
            }
        });
        Self { port, server, links, faults, _task: task }
    }

    /// Freezes the open links, or else closes them.
    pub fn interrupt(&self, fault: Fault) {
        self.faults.send(fault).ok();
    }
}

async fn carry(mut bot: TcpStream, mut faults: broadcast::Receiver<Fault>, server: u16) {
    let Ok(mut server) = TcpStream::connect(("127.0.0.1", server)).await else { return };
    bot.set_nodelay(true).and(server.set_nodelay(true)).expect("TCP_NODELAY");
    let fault = tokio::select! {
        biased;
        fault = faults.recv() => fault.ok(),
        _ = tokio::io::copy_bidirectional(&mut bot, &mut server) => None,
    };
    drop(server);
    if fault == Some(Fault::Freeze) {
        tokio::io::copy(&mut bot, &mut tokio::io::sink()).await.ok();
    }
}
