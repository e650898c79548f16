//! From the config file to the settings that everything else reads.

mod agents;
mod chats;
mod checks;
mod derive;
mod document;
pub mod draft;
pub mod edit;
pub mod hiding;
mod key_path;
mod locate;
mod media;
mod plugins;
pub mod reload;
pub mod schema;
mod secrets;
mod sections;
mod shorthand;
mod strict;
mod trusted_programs;
pub mod typed;
mod variables;

use std::path::PathBuf;

pub use agents::Agent;
use anyhow::Result;
use document::Document;
pub use document::{MAX_FILE_BYTES, Mistake, parse_json5};
use indexmap::IndexMap;
pub use key_path::KeyPath;
use openclaw_protocol::WireError;
use openclaw_protocol::session_key::SessionKey;
pub use schema::Schema;
use secrets::SecretSettings;
pub use sections::*;
use serde_json::Value;
pub use shorthand::model_or_object;
use variables::Variables;

use crate::chats::ChatSettings;
use crate::home::Home;
use crate::redact;

/// Where a value may be missing, at the cost of that one part.
const OPTIONAL_PARTS: &[&str] = &[
    "models.providers",
    "agents.defaults.cliBackends",
    "channels",
    "gateway.remote",
    "auth",
    "mcp.servers",
    "tools.web",
    "tools.media",
    "tts",
    "messages.tts",
    "skills.entries",
    "memory",
    "agents.defaults.memorySearch",
    "hooks",
    "cron.webhookToken",
    "plugins.entries",
    "diagnostics.otel",
];
/// Read by the loader itself, or bookkeeping that OpenClaw writes.
const NOT_SETTINGS: [&str; 5] = ["env", "secrets", "$schema", "meta", "wizard"];
pub const COMMAND_NOT_RUN: &str = "it comes from a command, which was not run";

/// One reading of the config. A reload makes a new one.
pub struct Settings {
    pub home: Home,
    pub config: Config,
    /// The default agent is the first.
    pub agents: IndexMap<String, Agent>,
    pub chats: ChatSettings,
    pub plugins: crate::plugins::Active,
    pub warnings: Vec<String>,
    /// Everything that was read: it is watched, and kept from agents.
    pub files: Vec<PathBuf>,
    pub has_config_file: bool,
    /// The command line's port, which outranks the file at every reload.
    pub port_flag: Option<u16>,
    variables: Variables,
    root: Value,
    /// Values that could not be had, and why.
    unusable: Vec<(KeyPath, String)>,
}

/// Changes the config once its variables are filled in, before anything that it names is read.
pub type Adjust = fn(&Home, &mut Value);

/// Whether to fetch referenced secrets, which may run the user's commands.
#[derive(Clone, Copy, PartialEq)]
pub enum Secrets {
    All,
    /// For a config that is only being looked at.
    WithoutCommands,
    /// For an edit that is not saved yet. A command's secret is taken to be there.
    Trial,
    GatewayOnly,
    None,
}

impl Settings {
    pub async fn load(home: &Home, wanted: Secrets) -> Result<Self> {
        Self::load_adjusted(home, wanted, |_, _| {}).await
    }

    pub async fn load_adjusted(home: &Home, wanted: Secrets, adjust: Adjust) -> Result<Self> {
        Self::assemble(home, wanted, Loaded::read(home, wanted, None, adjust).await?)
    }

    /// With `text` in place of what the config file holds.
    pub async fn load_text(home: &Home, wanted: Secrets, text: Option<&str>) -> Result<Self> {
        Self::assemble(home, wanted, Loaded::read(home, wanted, text, |_, _| {}).await?)
    }

    fn assemble(home: &Home, wanted: Secrets, loaded: Loaded) -> Result<Self> {
        let Loaded { mut document, variables, mut files, missing } = loaded;
        let mut config: Config = document.section(&KeyPath::default())?;
        take_gateway_variables(&mut config.gateway, &variables)?;
        config.media = media::load(&mut document)?;
        let mut warnings = Vec::new();
        let mut channels = chats::section(&mut document, home, &mut files);
        let plugins = plugins::load(&mut document, &mut config, &mut channels, home, wanted, &mut warnings)?;
        // An adapter would take a secret that was not fetched for a wrong one.
        let mut chats = match wanted {
            Secrets::All | Secrets::WithoutCommands | Secrets::Trial => {
                chats::load(&mut document, channels, home, &missing, &mut warnings)?
            }
            Secrets::GatewayOnly | Secrets::None => ChatSettings::default(),
        };
        plugins::adopt(&plugins, &mut chats, wanted);
        document.ignored.retain(|path| !NOT_SETTINGS.iter().any(|key| *path == KeyPath::dotted(key)));

        let ignored = document.ignored.iter().map(|path| document.remark(path, "not supported, and ignored"));
        warnings.extend(ignored);
        let mut unusable = Vec::new();
        for (path, problem) in missing {
            if document.ignored.iter().any(|ignored| path.starts_with(ignored))
                || path.starts_with(&KeyPath::dotted("env"))
            {
                continue;
            }
            if !is_optional(&path) && (matches!(wanted, Secrets::All | Secrets::Trial) || !is_credential(&path)) {
                return Err(document.error(&path, problem));
            }
            let remark = document.remark(&path, problem);
            warnings.push(remark.clone());
            unusable.push((path, remark));
        }

        let agents = agents::resolve(&config, home, &document)?;
        files.extend(document.files().map(Into::into));
        let has_config_file = document.files().next().is_some();
        let mut settings = Self {
            home: home.clone(),
            config,
            agents,
            chats,
            plugins,
            warnings,
            files,
            has_config_file,
            port_flag: None,
            variables,
            root: document.root.clone(),
            unusable,
        };
        let further = checks::run(&settings, &document)?;
        settings.warnings.extend(further);
        Ok(settings)
    }

    /// Like [`load`](Self::load), and makes the gateway's token if the config gives none.
    pub async fn load_to_serve(home: &Home, port: Option<u16>) -> Result<Self> {
        Self::load_text_to_serve(home, port, None).await
    }

    pub async fn load_text_to_serve(home: &Home, port: Option<u16>, text: Option<&str>) -> Result<Self> {
        let mut settings = Self::load_text(home, Secrets::All, text).await?;
        settings.port_flag = port;
        let gateway = &mut settings.config.gateway;
        gateway.port = port.or(gateway.port);
        if gateway.auth.secret().is_none() && gateway.auth.mode() != AuthMode::None {
            let token = home.secret(&home.token_file())?;
            redact::remember(&token);
            gateway.auth.token = Some(token.into());
        }
        Ok(settings)
    }

    pub fn default_agent(&self) -> &Agent {
        &self.agents[0]
    }

    pub fn agent(&self, id: &str) -> Result<&Agent, WireError> {
        self.agents.get(&id.trim().to_ascii_lowercase()).ok_or_else(|| {
            let known: Vec<_> = self.agents.keys().map(String::as_str).collect();
            WireError::invalid(format!("unknown agent \"{id}\"; the config has: {}", known.join(", ")))
        })
    }

    /// The whole key for what a client called a session, and optionally an agent.
    pub fn session_key(&self, name: Option<&str>, agent: Option<&str>) -> Result<SessionKey, WireError> {
        let named = agent.map(|id| self.agent(id)).transpose()?;
        let key = SessionKey::parse(name.unwrap_or("main"), &named.unwrap_or(self.default_agent()).id)
            .map_err(|error| WireError::invalid(error.to_string()))?;
        match named.filter(|agent| agent.id != key.agent()) {
            Some(agent) => {
                Err(WireError::invalid(format!("the session {key} does not belong to the agent {}", agent.id)))
            }
            None => Ok(key),
        }
    }

    /// The config as it is written, at a dotted path.
    pub fn written(&self, path: &str) -> &Value {
        path.split('.').fold(&self.root, |value, key| &value[key])
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name)
    }

    /// Why the provider, backend or channel at `part` cannot be used, if one of its values is missing.
    pub fn unusable(&self, part: &KeyPath) -> Option<&str> {
        self.unusable.iter().find(|(path, _)| path.starts_with(part)).map(|(_, why)| why.as_str())
    }
}

/// The config with its includes merged but nothing filled in, and its files, of which the main one is the first.
pub fn read_as_written(home: &Home) -> Result<(Value, Vec<PathBuf>)> {
    let document = Document::read(home, None)?;
    let files = document.files().map(Into::into).collect();
    Ok((document.root, files))
}

/// Just enough for a client to reach the supervisor, so that a mistake elsewhere in the file locks nobody out.
pub async fn load_gateway(home: &Home) -> Result<Gateway> {
    let Loaded { mut document, variables, missing, .. } =
        Loaded::read(home, Secrets::GatewayOnly, None, |_, _| {}).await?;
    let mut gateway: Gateway = document.section(&KeyPath::dotted("gateway"))?;
    take_gateway_variables(&mut gateway, &variables)?;
    let needed = KeyPath::dotted(if gateway.is_remote() { "gateway.remote" } else { "gateway.auth" });
    match missing.iter().find(|(path, _)| path.starts_with(&needed)) {
        Some((path, problem)) if variables.get("OPENCLAW_GATEWAY_TOKEN").is_none() => {
            Err(document.error(path, problem))
        }
        _ => Ok(gateway),
    }
}

/// The document with its variables and secrets filled in.
struct Loaded {
    document: Document,
    variables: Variables,
    files: Vec<PathBuf>,
    missing: Vec<(KeyPath, String)>,
}

impl Loaded {
    async fn read(home: &Home, wanted: Secrets, text: Option<&str>, adjust: Adjust) -> Result<Self> {
        let mut document = Document::read(home, text)?;
        let variables = Variables::gather(home, &document.root)?;
        let mut missing = variables.substitute(&mut document.root, &KeyPath::default());
        adjust(home, &mut document.root);
        trusted_programs::check(&document, home)?;
        let providers: SecretSettings = document.section(&KeyPath::dotted("secrets"))?;

        for (path, reference) in secrets::references(&document.root, &KeyPath::default()) {
            let for_gateway = path.starts_with(&KeyPath::dotted("gateway"));
            let fetch =
                is_credential(&path) && wanted != Secrets::None && (wanted != Secrets::GatewayOnly || for_gateway);
            let secret = match fetch {
                false => Ok("unread".into()),
                true if wanted == Secrets::WithoutCommands && reference.runs_a_command() => {
                    Err(anyhow::anyhow!(COMMAND_NOT_RUN))
                }
                true if wanted == Secrets::Trial && reference.runs_a_command() => Ok("unread".into()),
                true => providers.resolve(&reference, home, &variables).await,
            };
            match (secret, path.find(&mut document.root)) {
                (Ok(secret), Some(place)) => *place = Value::String(secret),
                (Err(problem), _) => missing.push((path, format!("{problem:#}"))),
                (Ok(_), None) => {}
            }
        }
        for (path, _) in missing.iter().filter(|(path, _)| is_credential(path)) {
            path.remove(&mut document.root);
        }
        // Every half-typed draft would otherwise be masked from now on.
        if wanted != Secrets::Trial {
            secrets::remember_literals(&document.root);
        }

        let files =
            [home.config.clone()].into_iter().chain(variables.files.clone()).chain(providers.files(home)).collect();
        Ok(Self { document, variables, files, missing })
    }
}

fn is_optional(path: &KeyPath) -> bool {
    let keys: Vec<_> = path.0.iter().map(String::as_str).collect();
    matches!(keys[..], ["agents", "entries" | "list", _, "memory" | "memorySearch", ..])
        || OPTIONAL_PARTS.iter().any(|part| path.starts_with(&KeyPath::dotted(part)))
}

/// Whether a secret can stand there.
fn is_credential(path: &KeyPath) -> bool {
    is_optional(path) || ["gateway.auth.token", "gateway.auth.password"].iter().any(|key| *path == KeyPath::dotted(key))
}

fn take_gateway_variables(gateway: &mut Gateway, variables: &Variables) -> Result<()> {
    let secret = |name| variables.get(name).inspect(|secret| redact::remember(secret)).map(Into::into);
    let auth = &mut gateway.auth;
    if auth.secret().is_none() {
        auth.token = auth.token.take().or_else(|| secret("OPENCLAW_GATEWAY_TOKEN"));
        auth.password = auth.password.take().or_else(|| secret("OPENCLAW_GATEWAY_PASSWORD"));
    }
    if let Some(port) = variables.get("OPENCLAW_GATEWAY_PORT") {
        let parsed = port.trim().parse();
        gateway.port =
            Some(parsed.map_err(|_| {
                anyhow::anyhow!("OPENCLAW_GATEWAY_PORT: expected a port from 1 to 65535, not {port:?}")
            })?);
    }
    Ok(())
}
