//! Opens the WebSocket to a gateway, trusting either one pinned certificate or the system's authorities.

mod counted;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub use counted::{Arrivals, Counted};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;
pub use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream};

const READ_BUFFER_BYTES: usize = 16 << 10;
const MAX_FRAME_BYTES: usize = 64 << 20;

pub type Socket = WebSocketStream<MaybeTlsStream<Counted>>;

/// The SHA-256 of a certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Fingerprint([u8; 32]);

#[derive(Debug, thiserror::Error)]
#[error("expected a certificate's SHA-256 fingerprint: 64 hex digits, with or without colons")]
pub struct InvalidFingerprint;

impl Fingerprint {
    pub fn of(certificate: &[u8]) -> Self {
        Self(Sha256::digest(certificate).into())
    }
}

/// Also as `openssl x509 -fingerprint` prints it, and after `sha256:`.
impl FromStr for Fingerprint {
    type Err = InvalidFingerprint;

    fn from_str(text: &str) -> Result<Self, InvalidFingerprint> {
        let text = text.rsplit('=').next().unwrap_or_default().trim().to_ascii_lowercase();
        let bytes = hex::decode(text.trim_start_matches("sha256:").replace(':', "")).ok();
        bytes.and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or(InvalidFingerprint)
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = InvalidFingerprint;

    fn try_from(text: String) -> Result<Self, InvalidFingerprint> {
        text.parse()
    }
}

impl From<Fingerprint> for String {
    fn from(fingerprint: Fingerprint) -> Self {
        fingerprint.to_string()
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

pub(crate) async fn open(url: &str, pin: Option<Fingerprint>) -> Result<Socket, String> {
    let connector = match (url.starts_with("wss://"), pin) {
        (true, _) => Connector::Rustls(Arc::new(trust(pin).map_err(|error| error.to_string())?)),
        (false, None) => Connector::Plain,
        (false, Some(_)) => return Err("a certificate is pinned, so the address must start with wss://".into()),
    };
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_frame_size(Some(MAX_FRAME_BYTES))
        .max_message_size(Some(MAX_FRAME_BYTES));
    let address = url::Url::parse(url).ok().filter(|address| ["ws", "wss"].contains(&address.scheme()));
    let (host, port) = address
        .as_ref()
        .and_then(|address| address.host_str().zip(address.port_or_known_default()))
        .ok_or("expected an address that starts with ws:// or wss://")?;
    let stream = TcpStream::connect((host.trim_matches(['[', ']']), port)).await.map_err(|error| error.to_string())?;
    stream.set_nodelay(true).map_err(|error| error.to_string())?;
    let stream = Counted::new(stream);
    match tokio_tungstenite::client_async_tls_with_config(url, stream, Some(config), Some(connector)).await {
        Ok((socket, _)) => Ok(socket),
        Err(tokio_tungstenite::tungstenite::Error::Http(response)) => {
            let body = String::from_utf8_lossy(response.body().as_deref().unwrap_or_default());
            let said: String = body.lines().next().unwrap_or_default().chars().take(200).collect();
            Err(format!("HTTP {} {}", response.status(), said.escape_debug()))
        }
        Err(tokio_tungstenite::tungstenite::Error::Io(error)) => {
            Err(match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::General(problem)) => problem.clone(),
                _ => error.to_string(),
            })
        }
        Err(error) => Err(error.to_string()),
    }
}

pub fn arrivals(socket: &Socket) -> Arrivals {
    socket.get_ref().get_ref().arrivals()
}

/// With a `pin`, that certificate alone is trusted; without, the system's authorities are.
pub fn trust(pin: Option<Fingerprint>) -> Result<ClientConfig, rustls::Error> {
    let provider = aws_lc_rs::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(Arc::new(provider)).with_safe_default_protocol_versions()?;
    let builder = match pin {
        Some(pin) => builder.dangerous().with_custom_certificate_verifier(Arc::new(Pinned { pin, algorithms })),
        None => builder.with_platform_verifier()?,
    };
    Ok(builder.with_no_client_auth())
}

/// Names and dates do not matter: the server must hold the key of this very certificate.
#[derive(Debug)]
struct Pinned {
    pin: Fingerprint,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (shown, pin) = (Fingerprint::of(certificate), self.pin);
        if shown != pin {
            return Err(rustls::Error::General(format!(
                "the certificate is {shown}, not the pinned {pin}; if it was replaced on purpose, pin the new one"
            )));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
