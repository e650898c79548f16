//! Published ports: one listener on the host's loopback, shared by the children that may serve on it.
//!
//! An agent and each of its commands have a namespace of their own and publish the same ports, so a connection goes
//! to the newest that is listening.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::idle::relay;
use crate::Namespace;
use crate::exit::{accept, register};

const MAX_CONNECTIONS: usize = 256;

/// Each port that has a listener, with its members from oldest to newest.
#[derive(Default)]
pub(super) struct Ports(Mutex<HashMap<u16, Vec<Member>>>);

#[derive(Clone)]
pub(super) struct Member {
    pub namespace: Namespace,
    pub left: CancellationToken,
}

impl Ports {
    /// The port closes when its last member has left.
    pub(super) fn join(self: &Arc<Self>, port: u16, member: Member) -> io::Result<()> {
        match self.lock().entry(port) {
            Entry::Occupied(mut members) => {
                members.get_mut().retain(|member| !member.left.is_cancelled());
                members.get_mut().push(member);
            }
            Entry::Vacant(vacant) => {
                let listener = register(std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?)?;
                vacant.insert(vec![member]);
                tokio::spawn(self.clone().listen(port, listener));
            }
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u16, Vec<Member>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn listen(self: Arc<Self>, port: u16, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let oldest = {
                let mut ports = self.lock();
                let members = ports.entry(port).or_default();
                members.retain(|member| !member.left.is_cancelled());
                let Some(oldest) = members.first() else {
                    // Closed under the lock, so that the next child never finds the port taken by us.
                    ports.remove(&port);
                    drop(listener);
                    // A server's last answer may still be on its way.
                    return connections.detach_all();
                };
                oldest.left.clone()
            };
            tokio::select! {
                client = accept(&listener), if connections.len() < MAX_CONNECTIONS => {
                    connections.spawn(hand_over(client, port, self.lock().get(&port).cloned().unwrap_or_default()));
                }
                Some(_) = connections.join_next() => {}
                () = oldest.cancelled() => {}
            }
        }
    }
}

async fn hand_over(client: TcpStream, port: u16, members: Vec<Member>) {
    for member in members.into_iter().rev().filter(|member| !member.left.is_cancelled()) {
        if let Ok(server) = member.namespace.connect(port).await
            && server.set_nodelay(true).is_ok()
        {
            return relay(client, server).await;
        }
    }
}
