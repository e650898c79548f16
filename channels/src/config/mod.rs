//! The `channels` section: the keys that every platform shares, in both generations of OpenClaw's spelling.
//! What is left of an account's keys goes to its adapter.

mod groups;
mod schema;
mod section;
mod settings;

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use serde_json::Value;

pub use groups::{GroupRule, Groups};
pub use schema::schema;
pub use section::Id;
use section::Section;
pub use settings::{AllowBots, CardTarget, DmPolicy, ExecApprovals, GroupPolicy, ReplyToMode, Senders, Settings};

use crate::{Adapter, Channel, ConfigError, Setup, people};

pub const DEFAULT_ACCOUNT: &str = "default";
/// The plugins that have shared keys of their own, and so a schema apart from the others'.
const OWN_PLUGINS: [&str; 1] = ["matrix"];

/// Something to say about one setting.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}: {message}", path.join("."))]
pub struct Remark {
    /// Keys from `channels` down, with list positions as their decimal text.
    pub path: Vec<String>,
    pub message: String,
}

#[derive(Debug, Default, PartialEq)]
pub struct Loaded {
    /// The enabled ones.
    pub accounts: Vec<Account>,
    /// The paths of the keys that nothing reads.
    pub unknown: Vec<Vec<String>>,
    /// The paths of the groups' `tools`, for the caller to check.
    pub tool_layers: Vec<Vec<String>>,
    /// Settings that are understood and will not do what they seem to.
    pub warnings: Vec<Remark>,
}

#[derive(Clone, PartialEq)]
pub struct Account {
    pub channel: String,
    /// Used where a binding or a target names no account.
    pub is_default: bool,
    pub settings: Settings,
    pub setup: Setup,
    /// Absent for a platform that is built in.
    pub plugin: Option<PluginSettings>,
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.channel, self.setup.account)
    }
}

/// `channels.NAME.plugin`, which is laid over the plugin's manifest if it has one.
#[derive(Clone, Debug, PartialEq)]
pub struct PluginSettings {
    /// Left for the caller, to tell one installation of the plugin from the next.
    pub revision: u64,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// What it may read besides its program and its state folder.
    pub read: Vec<String>,
    /// What it may reach besides the hosts of the URLs among its settings.
    pub hosts: Vec<String>,
}

/// Reads `channels`, and checks each built-in account with its adapter. Accounts get folders under `state_dir`.
pub fn load(channels: &Value, adapters: &[Adapter], state_dir: &Path) -> Result<Loaded, Remark> {
    let mut loaded = Loaded::default();
    let mut root = Section::new(vec!["channels".into()], channels.clone())?;
    let mut shared = root.child("defaults")?;
    let defaults = read_defaults(&mut shared)?;
    shared.finish(&mut loaded);
    for (name, section) in root.children()? {
        let adapter = adapters.iter().find(|adapter| adapter.name == name);
        if adapter.is_none() && !section.keys.contains_key("plugin") {
            loaded.warnings.push(
                section.remark(
                    "",
                    "no such channel is built in; install its plugin, or name its program in plugin.command",
                ),
            );
            continue;
        }
        let loader = Loader { name: &name, adapter, state_dir, loaded: &mut loaded };
        loader.channel(section, defaults.clone())?;
    }
    loaded.unknown.sort();
    loaded.unknown.dedup();
    Ok(loaded)
}

fn read_defaults(section: &mut Section) -> Result<Settings, Remark> {
    let mut defaults = Settings::default();
    section.set("groupPolicy", &mut defaults.group_policy)?;
    Ok(defaults)
}

/// Builds the channel of an account that is not a plugin's.
pub fn build(account: &Account, adapters: &[Adapter]) -> Option<Result<Arc<dyn Channel>, ConfigError>> {
    let adapter = adapters.iter().find(|adapter| adapter.name == account.channel)?;
    Some((adapter.build)(&mut account.setup.clone()))
}

/// `entry` as the id of a sender on `channel`, or what is expected in its place.
pub fn sender_id(channel: &str, adapter: Option<&Adapter>, entry: &str) -> Result<String, String> {
    let short = if channel == "telegram" { "tg" } else { channel };
    let id = [channel, short, "user"].iter().fold(entry.trim(), |id, prefix| {
        id.split_once(':').filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map_or(id, |(_, rest)| rest)
    });
    match adapter {
        _ if id.is_empty() => Err("expected a sender's id".into()),
        Some(adapter) if id != "*" => (adapter.sender_id)(id),
        None if channel == "whatsapp" && id != "*" => people::whatsapp_user(id)
            .ok_or_else(|| "expected a phone number with its country code, such as +15551234567, or DIGITS@lid".into()),
        _ => Ok(id.into()),
    }
}

struct Loader<'a> {
    name: &'a str,
    adapter: Option<&'a Adapter>,
    state_dir: &'a Path,
    loaded: &'a mut Loaded,
}

/// Keys that overrule others, and so apply once an account's settings are whole.
#[derive(Clone, Copy, Default)]
struct Bounds {
    /// Matrix's `allowlistOnly`.
    allowlist_only: bool,
    /// Telegram's `allowFrom` names somebody. At the top, that keeps every account from admitting anyone.
    names_senders: bool,
}

impl Loader<'_> {
    fn credentials(&self) -> &'static [&'static str] {
        self.adapter.map_or(Adapter::USUAL_CREDENTIALS, |adapter| adapter.credentials)
    }

    fn bounds(&self, section: &mut Section, mut bounds: Bounds) -> Result<Bounds, Remark> {
        if self.name == "matrix" {
            section.set("allowlistOnly", &mut bounds.allowlist_only)?;
        }
        let listed = section.keys.get("allowFrom").and_then(Value::as_array);
        bounds.names_senders = self.name == "telegram" && listed.is_some_and(|ids| ids.iter().any(|id| id != "*"));
        Ok(bounds)
    }

    fn channel(mut self, mut root: Section, mut settings: Settings) -> Result<(), Remark> {
        root.check_name(self.name)?;
        let enabled = root.take("enabled")?.unwrap_or(true);
        let plugin = self.plugin(&mut root)?;
        let named_default: Option<Id> = root.take("defaultAccount")?;
        // The schema of an account is its channel's.
        let mut accounts = Section { notes: None, ..root.child("accounts")? }.children()?;
        let bounds = self.bounds(&mut root, Bounds::default())?;
        self.settings(&mut root, &mut settings)?;

        // A token at the top that no account inherits belongs to an account of its own.
        let has_token = |section: &Section| self.credentials().iter().any(|key| section.keys.contains_key(*key));
        let stands_alone = has_token(&root) && accounts.iter().all(|(id, own)| id != DEFAULT_ACCOUNT && has_token(own));
        if accounts.is_empty() || stands_alone {
            accounts.insert(0, (DEFAULT_ACCOUNT.into(), Section::new(root.path.clone(), Value::Null)?));
        }
        let ids: Vec<String> = accounts.iter().map(|(id, _)| id.clone()).collect();
        let default = match named_default {
            Some(Id(id)) if ids.contains(&id) => id,
            Some(_) => return Err(root.remark("defaultAccount", format!("expected one of: {}", ids.join(", ")))),
            None => ids.iter().find(|id| *id == DEFAULT_ACCOUNT).unwrap_or(&ids[0]).clone(),
        };

        for (id, mut own) in accounts {
            own.check_name(&id)?;
            let enabled = own.take("enabled")?.unwrap_or(true) && enabled;
            let (top, mut settings) = (&settings, settings.clone());
            let own_bounds = self.bounds(&mut own, bounds)?;
            let lists_senders = own.keys.contains_key("allowFrom");
            self.settings(&mut own, &mut settings)?;
            if bounds.names_senders && lists_senders && settings.allow_from.drop_wildcard() {
                let why = "\"*\" is ignored, since the allowFrom above the accounts names who may talk";
                self.loaded.warnings.push(own.remark("allowFrom", why));
                if settings.allow_from.0.is_empty() {
                    settings.allow_from = top.allow_from.clone();
                }
            }
            if own_bounds.allowlist_only {
                settings.force_allowlists();
            }
            if enabled {
                self.loaded.warnings.extend(settings.doubts().map(|(key, doubt)| own.remark(key, doubt)));
                let setup = self.setup(&id, &root, &own, &settings)?;
                let (channel, plugin) = (self.name.into(), plugin.clone());
                self.loaded.accounts.push(Account { channel, is_default: id == default, settings, setup, plugin });
            }
        }
        Ok(())
    }

    fn plugin(&mut self, root: &mut Section) -> Result<Option<PluginSettings>, Remark> {
        if self.adapter.is_some() {
            return Ok(None);
        }
        let mut section = root.child("plugin")?;
        let plugin = PluginSettings {
            revision: 0,
            command: section.take("command")?,
            args: section.take("args")?.unwrap_or_default(),
            env: section.take("env")?.unwrap_or_default(),
            read: section.take("read")?.unwrap_or_default(),
            hosts: section.take("hosts")?.unwrap_or_default(),
        };
        section.finish(self.loaded);
        Ok(Some(plugin))
    }

    fn setup(&mut self, id: &str, root: &Section, own: &Section, settings: &Settings) -> Result<Setup, Remark> {
        let mut config = root.keys.clone();
        // One spelling of a credential must not lose to another that is inherited.
        if self.credentials().iter().any(|key| own.keys.contains_key(*key)) {
            config.retain(|key, _| !self.credentials().contains(&key.as_str()));
        }
        config.extend(own.keys.clone());
        let mut setup = Setup {
            account: id.into(),
            config: config.into(),
            state_dir: self.state_dir.join(self.name).join(id),
            ping_seconds: settings.ping_seconds,
            unknown: Vec::new(),
        };
        let locate = |dotted: &str| {
            let keys: Vec<_> = dotted.split(['.', '[', ']']).filter(|key| !key.is_empty()).map(String::from).collect();
            let inherited = keys.first().is_some_and(|key| !own.keys.contains_key(key) && root.keys.contains_key(key));
            [if inherited { root.path.clone() } else { own.path.clone() }, keys].concat()
        };
        if let Some(adapter) = self.adapter {
            if let Err(ConfigError { path, message, unsupported }) = (adapter.build)(&mut setup) {
                if !unsupported {
                    return Err(Remark { path: locate(&path), message });
                }
                let message = format!("{message}. Until then the account {id} stays off");
                self.loaded.warnings.push(Remark { path: locate(&path), message });
            }
            self.loaded.unknown.extend(setup.unknown.drain(..).map(|path| locate(&path)));
        }
        Ok(setup)
    }
}
