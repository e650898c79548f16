//! An account's settings.

use std::{num::NonZeroU16, path::PathBuf, sync::Arc, time::Duration};

use serde::Deserialize;

use super::Email;
use crate::{
    Channel, ConfigError, Setup,
    config::Id,
    mail::{GMAIL, GMAIL_WITNESS, Server, is_at_gmail, is_loopback, password_for},
    people::mail_address,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    address: String,
    user: Option<String>,
    password: Option<Id>,
    imap: Host,
    smtp: Host,
    mailbox: Option<String>,
    ca_file: Option<PathBuf>,
    sender_auth: SenderAuth,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Host {
    host: Option<String>,
    port: Option<Id>,
    secure: Option<bool>,
    user: Option<String>,
    password: Option<Id>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SenderAuth {
    trusted_authserv_ids: Vec<String>,
}

pub fn build(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    let address = mail_address(&config.address);
    let address = address.ok_or_else(|| ConfigError::new("address", "expected the bot's address, without a name"))?;
    let server = |key: &str, host: &Host, [secure_port, plain_port]: [u16; 2]| {
        let wrong = |field: &str, expected: &str| ConfigError::new(format!("{key}.{field}"), expected);
        let name = host.host.as_deref().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let name = name.or_else(|| is_at_gmail(&address).then(|| format!("{key}.gmail.com")));
        let port = host.port.as_ref().map(|Id(port)| port.parse::<NonZeroU16>()).transpose();
        let port = port.map_err(|_| wrong("port", "expected a port from 1 to 65535"))?.map(NonZeroU16::get);
        let is_secure = host.secure.unwrap_or(!matches!(port, Some(25 | 587)));
        let password = host.password.as_ref().or(config.password.as_ref());
        let Id(password) = password.ok_or_else(|| ConfigError::new("password", "expected the mailbox's password"))?;
        let name = name.ok_or_else(|| wrong("host", "expected the server's name"))?;
        Ok::<_, ConfigError>(Server {
            password: password_for(&name.replacen("smtp.", "imap.", 1), password),
            host: name,
            port: port.unwrap_or(if is_secure { secure_port } else { plain_port }),
            is_secure,
            ca_file: config.ca_file.clone(),
            user: host.user.as_ref().or(config.user.as_ref()).unwrap_or(&address).clone(),
        })
    };
    let (imap, smtp) = (server("imap", &config.imap, [993, 143])?, server("smtp", &config.smtp, [465, 587])?);
    if !imap.is_secure && !is_loopback(&imap.host) {
        return Err(ConfigError::new("imap.secure", "without it the password would cross the network unencrypted"));
    }
    let named = config.sender_auth.trusted_authserv_ids.iter().map(|id| id.trim());
    let witnesses: Vec<String> = named.chain((imap.host == GMAIL).then_some(GMAIL_WITNESS)).map(String::from).collect();
    if witnesses.is_empty() {
        let fix = "anyone can forge a sender, so name the server that checks them: the first word of the topmost \
                   Authentication-Results in a mail that this mailbox received";
        return Err(ConfigError::new("senderAuth.trustedAuthservIds", fix));
    }
    Ok(Arc::new(Email {
        address,
        imap,
        smtp,
        mailbox: config.mailbox.unwrap_or_else(|| "INBOX".into()),
        witnesses,
        threads: setup.state_dir.join("threads.json"),
        ping: Duration::from_secs(setup.ping_seconds.max(1)),
    }))
}
