//! Lines to and from the server, over TCP or TLS.

use std::sync::Arc;

use futures_util::StreamExt;
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tokio_rustls::{TlsConnector, client::TlsStream, rustls::pki_types::ServerName};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    either::Either,
};

use super::{config::Config, line::Line};
use crate::{Error, ErrorKind, tls::trust};

/// Twice what the protocol allows for tags and text together.
const LONGEST_LINE: usize = 2 * (8191 + 512);

pub struct Link(FramedRead<Either<TcpStream, TlsStream<TcpStream>>, AnyDelimiterCodec>);

impl Link {
    pub async fn connect(config: &Config) -> Result<Self, Error> {
        let (host, port) = (&*config.host, config.port());
        let tcp = TcpStream::connect((host, port)).await;
        let tcp = tcp.map_err(|e| Error::passing(format_args!("cannot reach {host}:{port}: {e}")))?;
        tcp.set_nodelay(true).map_err(broken)?;
        let stream = if config.tls() {
            let name =
                ServerName::try_from(host.to_owned()).map_err(|e| Error::permanent(format_args!("`host`: {e}")))?;
            let tls = trust(config.ca_file.as_deref());
            let tls =
                tls.map_err(|e| Error::permanent(format_args!("cannot load certificates (see `caFile`): {e}")))?;
            let hint = "check `port` and `tls`, and give `caFile` for a private authority";
            let failed = |e| Error::passing(format_args!("TLS with {host}:{port} failed: {e}; {hint}"));
            Either::Right(TlsConnector::from(Arc::new(tls)).connect(name, tcp).await.map_err(failed)?)
        } else {
            Either::Left(tcp)
        };
        Ok(Self(FramedRead::new(
            stream,
            AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LONGEST_LINE),
        )))
    }

    /// Loses nothing when it is cancelled.
    pub async fn read(&mut self) -> Result<Line, Error> {
        let bytes = self.0.next().await.ok_or_else(|| Error::passing("the server closed the connection"))?;
        let line = Line::parse(String::from_utf8_lossy(&bytes.map_err(broken)?).trim_end_matches('\r'));
        // ngircd refuses a password without a numeric.
        let bad_password = line.command == "ERROR" && line.last().contains("Bad password");
        match &*line.command {
            code if code == "464" || bad_password => {
                Err(Error::new(ErrorKind::Revoked, "the server refused the password; check `password`"))
            }
            "465" => Err(Error::permanent(format_args!("the server has banned the bot: {}", line.reason()))),
            "ERROR" => Err(Error::passing(format_args!("the server closed the connection: {}", line.reason()))),
            _ => Ok(line),
        }
    }

    pub async fn write(&mut self, lines: &[String]) -> Result<(), Error> {
        let text: String = lines.iter().flat_map(|line| [line, "\r\n"]).collect();
        self.0.get_mut().write_all(text.as_bytes()).await.map_err(broken)?;
        self.0.get_mut().flush().await.map_err(broken)
    }

    pub async fn pong(&mut self, ping: &Line) -> Result<(), Error> {
        self.write(&[format!("PONG :{}", ping.reason())]).await
    }
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::passing(format_args!("the connection broke: {error}"))
}
