//! A provider's keys and tokens, from wherever they are kept.

use openclaw_backends::{Dialect, Secret};
use sha2::{Digest, Sha256};

use super::known::Known;
use super::profiles::{Profile, Profiles};
use crate::config::Settings;
use crate::redact;

const MAX_NUMBERED: u32 = 32;

#[derive(Debug, Clone, PartialEq)]
pub struct Credential {
    /// Where it comes from: a setting, a profile's id or a variable.
    pub name: String,
    pub secret: Secret,
    pub kind: Kind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Key,
    Bearer,
    /// The profile of this name holds the rest.
    Oauth,
    /// A GitHub token, to be exchanged at `url`. The answer names the account's own address, unless the config does.
    Copilot {
        url: String,
        keeps_address: bool,
    },
}

impl Credential {
    /// Tells credentials apart without holding them. A key that is replaced starts with a clean record.
    pub fn digest(&self) -> String {
        hex::encode(&Sha256::digest(self.secret.expose())[..8])
    }

    pub fn can_be_renewed(&self) -> bool {
        matches!(self.kind, Kind::Oauth | Kind::Copilot { .. })
    }
}

/// The config's key, then the profiles, then the environment's keys unless the config has one. `auth.order` picks
/// and orders profiles, and leaves out the environment.
pub fn of(
    settings: &Settings,
    provider: &str,
    configured: Option<&Secret>,
    known: Option<&Known>,
) -> Result<Vec<Credential>, String> {
    let is_copilot = known.is_some_and(|known| known.dialect == Dialect::Copilot);
    let credential = |name: &str, secret: &str, kind: Kind, token_url: Option<&String>| {
        let kind = if is_copilot && kind != Kind::Oauth { copilot(settings, provider, token_url) } else { kind };
        Credential { name: name.to_owned(), secret: secret.trim().into(), kind }
    };
    // OpenClaw writes a variable's bare name where the key is to come from the environment.
    let variables = known.map(|known| known.key_variables).unwrap_or_default();
    let configured = configured.map(Secret::expose).filter(|key| !key.trim().is_empty() && !variables.contains(key));
    let setting = format!("models.providers.{provider}.apiKey");
    let mut found = Vec::from_iter(configured.map(|key| credential(&setting, key, Kind::Key, None)));

    let stored = Profiles::read(&settings.home).map_err(|error| format!("{error:#}"))?.profiles;
    let order = settings.config.auth.order.get(provider);
    let ids: Vec<_> = order.map_or_else(|| stored.keys().collect(), |order| order.iter().collect());
    let is_ours = |name: &str| name == provider || known.is_some_and(|known| known.ids.contains(&name));
    let profiles = ids.into_iter().filter_map(|id| stored.get_key_value(id)).filter(|(_, it)| is_ours(it.provider()));
    found.extend(profiles.map(|(id, profile)| match profile {
        Profile::ApiKey { key, .. } => credential(id, key, Kind::Key, None),
        Profile::Token { token, token_url, .. } => credential(id, token, Kind::Bearer, token_url.as_ref()),
        Profile::Oauth(grant) => credential(id, &grant.access, Kind::Oauth, None),
    }));

    if configured.is_none() && (order.is_none() || found.is_empty()) {
        for (name, key) in variables.iter().flat_map(|variable| in_environment(settings, variable)) {
            redact::remember(&key);
            if !found.iter().any(|earlier| earlier.secret.expose() == key) {
                found.push(credential(&name, &key, Kind::Key, None));
            }
        }
    }
    Ok(found)
}

/// `NAME`, then the list in `NAMES`, then `NAME_1`, `NAME_2` and so on.
fn in_environment(settings: &Settings, name: &str) -> Vec<(String, String)> {
    let single = |name: String| settings.variable(&name).map(|key| (name, key.trim().to_owned()));
    let list = settings.variable(&format!("{name}S")).unwrap_or_default();
    let listed = list.split([',', ';', ' ', '\n']).filter(|key| !key.is_empty()).zip(1..);
    let listed = listed.map(|(key, at)| (format!("{name}S (number {at})"), key.to_owned()));
    let numbered = (1..=MAX_NUMBERED).filter_map(|number| single(format!("{name}_{number}")));
    single(name.to_owned()).into_iter().chain(listed).chain(numbered).collect()
}

fn copilot(settings: &Settings, provider: &str, token_url: Option<&String>) -> Kind {
    let domain = settings.variable("COPILOT_GITHUB_DOMAIN").unwrap_or_else(|| "github.com".to_owned());
    Kind::Copilot {
        url: token_url.cloned().unwrap_or_else(|| format!("https://api.{domain}/copilot_internal/v2/token")),
        keeps_address: settings.config.models.providers.get(provider).is_some_and(|entry| entry.base_url.is_some()),
    }
}
