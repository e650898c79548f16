//! The keys of `channels.matrix`.

use matrix_sdk::{
    reqwest::Url,
    ruma::{RoomOrAliasId, UserId},
};
use openclaw_channels::ConfigError;
use secrecy::SecretString;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub homeserver: String,
    pub access_token: Option<SecretString>,
    pub user_id: Option<String>,
    pub password: Option<SecretString>,
    pub device_id: Option<String>,
    pub device_name: Option<String>,
    pub recovery_key: Option<SecretString>,
    encryption: Option<bool>,
    pub auto_join: AutoJoin,
    /// Room ids, aliases, the people whose invitations count, or `*`.
    pub auto_join_allowlist: Vec<String>,
    pub thread_replies: ThreadReplies,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AutoJoin {
    Always,
    Allowlist,
    #[default]
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ThreadReplies {
    Off,
    #[default]
    Inbound,
    Always,
}

impl Config {
    pub fn check(&self) -> Result<(), ConfigError> {
        let expect = |fine: bool, path: &str, what: &str| {
            if fine { Ok(()) } else { Err(ConfigError::new(path, format_args!("expected {what}"))) }
        };
        let address = Url::parse(&self.homeserver).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        expect(address, "homeserver", "an address such as \"https://matrix.example.org\"")?;
        let credential = self.access_token.is_some() || self.password.is_some();
        expect(credential, "accessToken", "the bot's access token, or else `userId` and `password`")?;
        let user = self.user_id.as_ref().map_or(self.access_token.is_some(), |id| UserId::parse(id).is_ok());
        expect(user, "userId", "the bot's whole id, such as \"@bot:example.org\"")?;
        for (index, entry) in self.auto_join_allowlist.iter().enumerate() {
            let fine = entry == "*" || RoomOrAliasId::parse(entry).is_ok() || UserId::parse(entry).is_ok();
            let what = "a room id, an alias such as \"#room:example.org\", a whole user id or \"*\"";
            expect(fine, &format!("autoJoinAllowlist[{index}]"), what)?;
        }
        Ok(())
    }

    pub fn encryption(&self) -> bool {
        self.encryption.unwrap_or(true)
    }
}
