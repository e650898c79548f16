//! The keys of `channels.irc`.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::line;
use crate::{ConfigError, Error};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub host: String,
    port: Option<u16>,
    tls: Option<bool>,
    pub ca_file: Option<PathBuf>,
    pub nick: String,
    username: Option<String>,
    realname: Option<String>,
    password: Option<SecretString>,
    password_file: Option<PathBuf>,
    pub sasl: Option<Sasl>,
    pub nickserv: NickServ,
    /// Each is a name, or a name and its key with a space between.
    channels: Vec<String>,
    pub flood: Flood,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sasl {
    pub username: Option<String>,
    password: Option<SecretString>,
    password_file: Option<PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NickServ {
    enabled: Option<bool>,
    service: Option<String>,
    password: Option<SecretString>,
    password_file: Option<PathBuf>,
    pub register: bool,
    pub register_email: String,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flood {
    pub burst: u16,
    pub interval_ms: u16,
}

impl Default for Flood {
    fn default() -> Self {
        Self { burst: 8, interval_ms: 1000 }
    }
}

impl Config {
    pub fn check(&self) -> Result<(), ConfigError> {
        let expect = |fine: bool, path: &str, what: &str| {
            if fine { Ok(()) } else { Err(ConfigError::new(path, format_args!("expected {what}"))) }
        };
        let nick = "a nick: a letter, then letters, digits or any of -_[]{}\\|^`";
        let host = is_word(&self.host) && !self.host.contains('/');
        let host = host && (!self.host.contains(':') || self.host.parse::<std::net::Ipv6Addr>().is_ok());
        expect(host, "host", "the server's name without a port, such as \"irc.libera.chat\"")?;
        expect(self.port() != 0, "port", "a port from 1 to 65535")?;
        expect(self.tls() || self.ca_file.is_none(), "caFile", "no certificates where `tls` is false")?;
        expect(line::is_nick(&self.nick), "nick", nick)?;
        expect(is_word(self.username()) && !self.username().contains('@'), "username", "one word without \"@\"")?;
        expect(is_text(self.realname()), "realname", "one short line")?;
        expect(line::is_nick(self.nickserv.service()), "nickserv.service", nick)?;
        let email = !self.nickserv.register || is_word(&self.nickserv.register_email);
        expect(email, "nickserv.registerEmail", "the address to register with")?;
        let sasl = self.sasl.as_ref().is_none_or(|sasl| sasl.password.is_some() || sasl.password_file.is_some());
        expect(sasl, "sasl.password", "the password of the bot's services account")?;
        for (index, (name, key)) in self.channels().enumerate() {
            let fine = line::is_channel(name) && key.is_none_or(|key| is_word(key) && !key.contains(','));
            expect(fine, &format!("channels[{index}]"), "\"#name\" or \"#name key\"")?;
        }
        Ok(())
    }

    pub fn tls(&self) -> bool {
        self.tls.unwrap_or(true)
    }

    pub fn port(&self) -> u16 {
        self.port.unwrap_or(if self.tls() { 6697 } else { 6667 })
    }

    pub fn username(&self) -> &str {
        self.username.as_deref().unwrap_or(&self.nick)
    }

    pub fn realname(&self) -> &str {
        self.realname.as_deref().unwrap_or("OpenClaw")
    }

    pub fn channels(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.channels
            .iter()
            .map(|entry| entry.split_once(' ').map_or((&**entry, None), |(name, key)| (name, Some(key))))
    }

    /// The config's spelling of `channel`, if it is one to join.
    pub fn spelling(&self, channel: &str) -> Option<&str> {
        self.channels().map(|(name, _)| name).find(|name| name.eq_ignore_ascii_case(channel))
    }

    pub fn is_service(&self, nick: &str) -> bool {
        const USUAL: [&str; 8] =
            ["NickServ", "ChanServ", "OperServ", "MemoServ", "HostServ", "BotServ", "GroupServ", "SaslServ"];
        USUAL.into_iter().chain([self.nickserv.service()]).any(|service| service.eq_ignore_ascii_case(nick))
    }

    pub async fn password(&self) -> Result<Option<String>, Error> {
        password("password", &self.password, &self.password_file).await
    }
}

impl Sasl {
    pub async fn password(&self) -> Result<String, Error> {
        Ok(password("sasl.password", &self.password, &self.password_file).await?.unwrap_or_default())
    }
}

impl NickServ {
    pub fn service(&self) -> &str {
        self.service.as_deref().unwrap_or("NickServ")
    }

    pub async fn password(&self) -> Result<Option<String>, Error> {
        if self.enabled == Some(false) {
            return Ok(None);
        }
        password("nickserv.password", &self.password, &self.password_file).await
    }
}

async fn password(key: &str, given: &Option<SecretString>, file: &Option<PathBuf>) -> Result<Option<String>, Error> {
    let password = match (given, file) {
        (Some(password), _) => password.expose_secret().to_owned(),
        (None, Some(file)) => {
            let unreadable = |e| Error::permanent(format_args!("cannot read `{key}File` {}: {e}", file.display()));
            tokio::fs::read_to_string(file).await.map_err(unreadable)?.trim().to_owned()
        }
        (None, None) => return Ok(None),
    };
    if !is_text(&password) {
        return Err(Error::permanent(format_args!("`{key}` must be one line of 1 to 300 bytes")));
    }
    Ok(Some(password))
}

fn is_text(text: &str) -> bool {
    (1..=300).contains(&text.len()) && !text.contains(char::is_control)
}

fn is_word(text: &str) -> bool {
    is_text(text) && !text.contains(' ')
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fault(extra: Value) -> Option<String> {
        let mut config = json!({ "host": "irc.example.org", "nick": "claw" });
        config.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        serde_json::from_value::<Config>(config).unwrap().check().err().map(|error| error.path)
    }

    #[test]
    fn a_wrong_setting_is_named() {
        assert_eq!(fault(json!({ "channels": ["#a", "#b key"], "host": "::1" })), None);
        for (extra, path) in [
            (json!({ "host": "" }), "host"),
            (json!({ "host": "irc.example.org:6697" }), "host"),
            (json!({ "nick": "claw\r\nQUIT" }), "nick"),
            (json!({ "username": "two words" }), "username"),
            (json!({ "realname": "a\nQUIT" }), "realname"),
            (json!({ "channels": ["#a", "b"] }), "channels[1]"),
            (json!({ "channels": ["#a,0"] }), "channels[0]"),
            (json!({ "sasl": { "username": "claw" } }), "sasl.password"),
            (json!({ "nickserv": { "register": true } }), "nickserv.registerEmail"),
            (json!({ "tls": false, "caFile": "ca.pem" }), "caFile"),
        ] {
            assert_eq!(fault(extra).as_deref(), Some(path));
        }
    }
}
