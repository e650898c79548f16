//! Reading a mailbox, and telling who a mail is from. The email channel and the supervisor's mail events share it.

mod mailbox;
mod nesting;
mod proof;

use std::{net::IpAddr, path::PathBuf};

pub use mailbox::{Mailbox, Position};
pub use nesting::unnested;
pub use proof::{passed_dmarc, sole_sender};
use secrecy::SecretString;
use tokio::net::TcpStream;

use crate::Error;

pub const GMAIL: &str = "imap.gmail.com";
/// How Gmail signs its `Authentication-Results`.
pub const GMAIL_WITNESS: &str = "mx.google.com";

#[derive(Clone)]
pub struct Server {
    pub host: String,
    pub port: u16,
    /// TLS from the first byte.
    pub is_secure: bool,
    /// Trusted in place of the system's roots.
    pub ca_file: Option<PathBuf>,
    pub user: String,
    pub password: SecretString,
}

impl Server {
    pub(crate) async fn connect(&self) -> Result<TcpStream, Error> {
        let (host, port) = (&*self.host, self.port);
        let tcp = TcpStream::connect((host, port)).await;
        tcp.map_err(|e| Error::passing(format_args!("cannot reach {host}:{port}: {e}")))
    }
}

pub fn is_at_gmail(address: &str) -> bool {
    ["@gmail.com", "@googlemail.com"].iter().any(|end| address.to_ascii_lowercase().ends_with(end))
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|host| host.is_loopback())
}

/// Google shows an app password in groups of four, and the spaces are no part of it.
pub fn password_for(imap_host: &str, password: &str) -> SecretString {
    if imap_host == GMAIL { password.split_whitespace().collect::<String>().into() } else { password.into() }
}
