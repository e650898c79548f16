//! TLS for the protocols that run on a bare socket.

use std::{path::Path, sync::Arc};

use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, ServerName, pem::PemObject},
    },
};

use crate::Error;

/// `ca_file` is trusted in place of the system's roots.
pub async fn secure(tcp: TcpStream, host: &str, ca_file: Option<&Path>) -> Result<TlsStream<TcpStream>, Error> {
    let name = ServerName::try_from(host.to_owned()).map_err(|e| Error::permanent(format_args!("`host`: {e}")))?;
    let tls = trust(ca_file).map_err(|e| Error::permanent(format_args!("cannot read `caFile`: {e}")))?;
    let failed = |e| Error::passing(format_args!("TLS failed with {host}: {e}; a private authority goes in `caFile`"));
    TlsConnector::from(Arc::new(tls)).connect(name, tcp).await.map_err(failed)
}

pub fn trust(ca_file: Option<&Path>) -> Result<ClientConfig, Box<dyn std::error::Error + Send + Sync>> {
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?;
    let Some(ca_file) = ca_file else { return Ok(builder.with_platform_verifier()?.with_no_client_auth()) };
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(ca_file)? {
        roots.add(certificate?)?;
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
