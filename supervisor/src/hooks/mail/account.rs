//! A mailbox to watch, in the keys of OpenClaw's IMAP plugin.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use openclaw_backends::Secret;
use openclaw_channels::mail::{GMAIL, GMAIL_WITNESS, Server, is_at_gmail, is_loopback, password_for};
use serde::Deserialize;

use crate::config::{KeyPath, Settings};
use crate::hooks::settings::check_values;
use crate::schedule::id_as_text;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ImapSettings {
    pub accounts: BTreeMap<String, Account>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Account {
    pub enabled: Option<bool>,
    host: Option<String>,
    port: Option<u16>,
    secure: Option<bool>,
    /// Trusted in place of the system's roots.
    pub ca_file: Option<String>,
    pub user: String,
    password: Option<Secret>,
    mailbox: Option<String>,
    pub watch: Watch,
    /// Addresses, `@domain`, or `*` for anyone.
    pub allowed_senders: Vec<String>,
    sender_auth: SenderAuth,

    pub agent_id: Option<String>,
    pub prompt: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub timeout_seconds: Option<NonZeroU32>,
    pub tools_allow: Option<Vec<String>>,
    pub include_body: Option<bool>,
    pub max_bytes: Option<NonZeroU32>,
    pub deliver: Option<bool>,
    pub channel: Option<String>,
    #[serde(deserialize_with = "id_as_text")]
    pub to: Option<String>,
    #[serde(deserialize_with = "id_as_text")]
    pub account_id: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Watch {
    pub mode: WatchMode,
    pub poll_seconds: Option<NonZeroU32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WatchMode {
    #[default]
    #[serde(alias = "idle")]
    Auto,
    Interval,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SenderAuth {
    min: Strength,
    trusted_authserv_ids: Vec<String>,
    accept_trusted_authserv_id: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Strength {
    Verified,
    /// The receiving server says that DMARC passed.
    #[default]
    Asserted,
    #[serde(alias = "mutable")]
    Unverified,
}

impl Account {
    pub fn host(&self) -> &str {
        self.host.as_deref().map(str::trim).or(is_at_gmail(&self.user).then_some(GMAIL)).unwrap_or_default()
    }

    pub fn is_secure(&self) -> bool {
        self.secure != Some(false)
    }

    pub fn port(&self) -> u16 {
        self.port.unwrap_or(if self.is_secure() { 993 } else { 143 })
    }

    pub fn mailbox(&self) -> &str {
        self.mailbox.as_deref().unwrap_or("INBOX")
    }

    pub fn server(&self, settings: &Settings) -> Server {
        Server {
            host: self.host().into(),
            port: self.port(),
            is_secure: self.is_secure(),
            ca_file: self.ca_file.as_ref().map(|file| settings.home.resolve(file)),
            user: self.user.clone(),
            password: password_for(self.host(), self.password.as_ref().map_or("", Secret::expose)),
        }
    }

    /// What its cursor is kept under.
    pub fn place(&self) -> String {
        format!("{} at {}:{}/{}", self.user, self.host(), self.port(), self.mailbox())
    }

    pub fn takes_anyone(&self) -> bool {
        self.allowed_senders.iter().any(|entry| entry.trim() == "*")
    }

    /// The servers whose word on a sender counts. `None` if no proof is wanted.
    pub fn witnesses(&self) -> Option<Vec<&str>> {
        let auth = &self.sender_auth;
        let named =
            auth.trusted_authserv_ids.iter().map(|id| id.trim()).chain((self.host() == GMAIL).then_some(GMAIL_WITNESS));
        let is_wanted = auth.min != Strength::Unverified && !self.takes_anyone();
        is_wanted.then(|| named.filter(|_| auth.accept_trusted_authserv_id != Some(false)).collect())
    }

    pub fn check(&self, settings: &Settings, path: &KeyPath) -> Result<(), String> {
        check_values(settings, path, self.agent_id.as_deref())?;
        let problem = if self.host().is_empty() || self.user.is_empty() || self.password.is_none() {
            "it needs `host`, `user` and `password`"
        } else if !self.is_secure() && !is_loopback(self.host()) {
            "without `secure` the password would cross the network unencrypted"
        } else if self.allowed_senders.is_empty() {
            "it needs `allowedSenders`: addresses, \"@domain\", or \"*\" for anyone"
        } else if self.sender_auth.min == Strength::Verified {
            "signatures are not verified here; set senderAuth.min to \"asserted\" to rely on your mail server's check"
        } else if self.witnesses().is_some_and(|witnesses| witnesses.is_empty()) {
            "anyone can forge a sender, so name the server that checks them in senderAuth.trustedAuthservIds, \
             or set senderAuth.min to \"unverified\""
        } else {
            return Ok(());
        };
        Err(problem.into())
    }
}
