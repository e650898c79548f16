//! Who runs a turn, and who thinks.

use std::fmt;

use openclaw_backends::{Api, Endpoint, Price, ProviderSettings, Runtime, is_signed_in};
use openclaw_node::Machine;

use crate::config::{Agent, KeyPath, ModelOptions, Settings};
use crate::redact;
use crate::store::sessions::Session;

pub const EMBEDDED: &str = "embedded";
/// As a CLI's model: whichever it would pick itself.
const DEFAULT: &str = "default";

/// A provider that needs no entry in the config, and the CLI of the same maker.
pub struct Vendor {
    provider: &'static str,
    key_variable: &'static str,
    url_variable: &'static str,
    url: &'static str,
    /// What its CLI speaks.
    api: Api,
    /// For the embedded loop, when nothing is configured.
    model: &'static str,
    pub backend: &'static str,
    pub program: &'static str,
}

pub const VENDORS: [Vendor; 2] = [
    Vendor {
        provider: "anthropic",
        key_variable: "ANTHROPIC_API_KEY",
        url_variable: "ANTHROPIC_BASE_URL",
        url: "https://api.anthropic.com",
        api: Api::AnthropicMessages,
        model: "claude-sonnet-5",
        backend: "claude-cli",
        program: "claude",
    },
    Vendor {
        provider: "openai",
        key_variable: "OPENAI_API_KEY",
        url_variable: "OPENAI_BASE_URL",
        url: "https://api.openai.com/v1",
        api: Api::OpenaiResponses,
        model: "gpt-5.5",
        backend: "codex-cli",
        program: "codex",
    },
];

#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    pub provider: String,
    pub model: String,
    pub runtime_id: String,
    pub runtime: Runtime,
    /// `None` is the CLI's own login.
    pub endpoint: Option<Endpoint>,
    pub context_window: Option<u32>,
    pub price: Option<Price>,
}

impl Choice {
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.model)
    }

    pub fn model_to_ask_for(&self) -> Option<String> {
        (self.model != DEFAULT || self.runtime == Runtime::Embedded).then(|| self.model.clone())
    }

    /// Whether it has a key or a login to work with.
    pub fn is_ready(&self, settings: &Settings) -> bool {
        self.endpoint.is_some() || is_signed_in(&self.runtime, &settings.home.login(&self.runtime_id))
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.runtime_id.as_str() {
            runtime if runtime == self.provider => f.write_str(&self.name()),
            EMBEDDED => write!(f, "{}, in the embedded loop", self.name()),
            runtime => write!(f, "{}, run by {runtime}", self.name()),
        }
    }
}

/// Errors here are for the person, and name the fix.
pub fn for_session(settings: &Settings, machine: &Machine, session: &Session) -> Result<Choice, String> {
    let agent = settings.agent(session.key.agent()).map_err(|unknown| unknown.message)?;
    match &session.model {
        Some(name) => named(settings, agent, name).map_err(|problem| format!("{problem} Or send /model default.")),
        None => for_agent(settings, machine, agent),
    }
}

pub fn for_agent(settings: &Settings, machine: &Machine, agent: &Agent) -> Result<Choice, String> {
    agent.model.as_ref().map_or_else(|| detect(settings, machine), |name| named(settings, agent, name))
}

/// `name` is `provider/model`, an alias, a CLI backend, or a model that one provider lists.
pub fn named(settings: &Settings, agent: &Agent, name: &str) -> Result<Choice, String> {
    let options = || agent.entry.models.iter().chain(&settings.config.agents.defaults.models);
    let is_alias =
        |options: &ModelOptions| options.alias.as_ref().is_some_and(|alias| alias.eq_ignore_ascii_case(name));
    let name = options().find(|(_, options)| is_alias(options)).map_or(name, |(whole, _)| whole);
    let (provider, model) =
        name.split_once('/').or_else(|| complete(settings, name)).ok_or_else(|| unknown(settings, name))?;

    let choose = |runtime_id: &str, runtime, endpoint, context_window| Choice {
        provider: provider.to_owned(),
        model: model.to_owned(),
        runtime_id: runtime_id.to_owned(),
        runtime,
        endpoint,
        context_window,
        price: (settings.config.models.providers.get(provider))
            .and_then(|found| found.models.iter().find(|listed| listed.id == model)?.cost),
    };
    if let Some(runtime) = cli(settings, provider)? {
        // A login was made on purpose, so it outranks a key that merely lies in the environment.
        let vendor = VENDORS.iter().find(|vendor| vendor.backend == provider);
        let signed_in = is_signed_in(&runtime, &settings.home.login(provider));
        let endpoint =
            vendor.filter(|_| !signed_in).and_then(|vendor| vendor.settings(settings, false)?.endpoint(model).ok());
        return Ok(choose(provider, runtime, endpoint, None));
    }

    let keys = [format!("{provider}/{model}"), format!("{provider}/*")];
    let runtime_id = keys.iter().find_map(|key| {
        options().find_map(|(whole, options)| options.agent_runtime.id.as_deref().filter(|_| whole == key))
    });
    let (runtime_id, runtime) = match runtime_id {
        None | Some(EMBEDDED | "auto" | "openclaw" | "pi") => (EMBEDDED, Runtime::Embedded),
        Some(id) => {
            let id = VENDORS.iter().find(|vendor| vendor.program == id).map_or(id, |vendor| vendor.backend);
            (
                id,
                cli(settings, id)?.ok_or_else(|| {
                    format!("The runtime \"{id}\" is unknown. Define it under agents.defaults.cliBackends.")
                })?,
            )
        }
    };
    let vendor = VENDORS.iter().find(|vendor| vendor.provider == provider);
    match (self::provider(settings, provider, vendor, runtime_id == EMBEDDED)?, vendor) {
        (Some(found), _) => {
            let window = found.models.iter().find(|listed| listed.id == model).and_then(|listed| listed.context_window);
            let mut endpoint = found.endpoint(model).map_err(|failure| failure.message)?;
            if let Some(key) = endpoint.key.as_ref().filter(|_| found.auth_header && runtime_id != EMBEDDED) {
                endpoint.headers.insert("authorization".into(), format!("Bearer {}", key.expose()).into());
            }
            Ok(choose(runtime_id, runtime, Some(endpoint), window.map(Into::into)))
        }
        (None, Some(vendor)) if vendor.backend == runtime_id => Ok(choose(runtime_id, runtime, None, None)),
        (None, Some(vendor)) => Err(format!(
            "{name} needs a key. Set {}, or use the model {}/{model}.",
            vendor.key_variable, vendor.backend
        )),
        (None, None) => Err(unknown(settings, name)),
    }
}

/// Every model that the config names, and every CLI.
pub fn catalogue(settings: &Settings) -> Vec<String> {
    let config = &settings.config;
    let listed = config
        .models
        .providers
        .iter()
        .flat_map(|(id, provider)| provider.models.iter().map(move |model| format!("{id}/{}", model.id)));
    let clis = VENDORS
        .iter()
        .map(|vendor| vendor.backend)
        .chain(config.agents.defaults.cli_backends.keys().map(String::as_str));
    let names =
        listed.chain(config.agents.defaults.models.keys().cloned()).chain(clis.map(|id| format!("{id}/{DEFAULT}")));
    names.filter(|name| !name.ends_with('*')).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

pub fn cli(settings: &Settings, id: &str) -> Result<Option<Runtime>, String> {
    usable(settings, "agents.defaults.cliBackends", id)?;
    let configured = settings.config.agents.defaults.cli_backends.get(id).cloned();
    let built_in = || VENDORS.iter().any(|vendor| vendor.backend == id).then(Default::default);
    Ok(configured.or_else(built_in).map(|cli| Runtime::cli(id, cli)))
}

/// A CLI that can work, else a key alone, else a CLI that will say how to sign in.
fn detect(settings: &Settings, machine: &Machine) -> Result<Choice, String> {
    let agent = settings.default_agent();
    let installed = VENDORS.iter().filter(|vendor| {
        let command =
            settings.config.agents.defaults.cli_backends.get(vendor.backend).and_then(|cli| cli.command.as_deref());
        command.is_some() || machine.find_program(vendor.program).is_some()
    });
    let clis: Vec<_> = installed.filter_map(|vendor| named(settings, agent, vendor.backend).ok()).collect();
    let by_key = || {
        VENDORS.iter().find_map(|vendor| named(settings, agent, &format!("{}/{}", vendor.provider, vendor.model)).ok())
    };
    let ready = clis.iter().find(|choice| choice.is_ready(settings)).cloned();
    ready.or_else(by_key).or(clis.into_iter().next()).ok_or_else(|| {
        "No agent is connected yet. Install Claude Code (npm install -g @anthropic-ai/claude-code) and run \
         `openclaw-supervisor login claude`, or start the supervisor with ANTHROPIC_API_KEY or OPENAI_API_KEY set. \
         Until then `! COMMAND` works."
            .to_owned()
    })
}

/// Its entry in the config, with the gaps filled from the environment for a vendor.
fn provider(
    settings: &Settings,
    id: &str,
    vendor: Option<&Vendor>,
    embedded: bool,
) -> Result<Option<ProviderSettings>, String> {
    usable(settings, "models.providers", id)?;
    let configured = settings.config.models.providers.get(id).cloned();
    Ok(match (configured, vendor) {
        (Some(entry), Some(vendor)) if entry.base_url.is_none() => {
            let usual = vendor.defaults(settings, embedded);
            Some(ProviderSettings {
                base_url: usual.base_url,
                api: usual.api,
                api_key: entry.api_key.clone().or(usual.api_key),
                ..entry
            })
        }
        (None, Some(vendor)) => vendor.settings(settings, embedded),
        (configured, _) => configured,
    })
}

impl Vendor {
    /// `None` without its key.
    fn settings(&self, settings: &Settings, embedded: bool) -> Option<ProviderSettings> {
        Some(self.defaults(settings, embedded)).filter(|provider| provider.api_key.is_some())
    }

    /// Both vendors also serve chat completions under `/v1`, which is what the embedded loop speaks.
    fn defaults(&self, settings: &Settings, embedded: bool) -> ProviderSettings {
        let url = settings.variable(self.url_variable).unwrap_or_else(|| self.url.to_owned());
        let url = url.trim_end_matches('/');
        let lacks_version = embedded && self.api == Api::AnthropicMessages && !url.ends_with("/v1");
        ProviderSettings {
            base_url: Some(if lacks_version { format!("{url}/v1") } else { url.to_owned() }),
            api: Some(if embedded { Api::OpenaiCompletions } else { self.api }),
            api_key: settings.variable(self.key_variable).inspect(|key| redact::remember(key)).map(Into::into),
            ..ProviderSettings::default()
        }
    }
}

fn complete<'a>(settings: &'a Settings, name: &'a str) -> Option<(&'a str, &'a str)> {
    let config = &settings.config;
    let vendor =
        VENDORS.iter().find(|vendor| [vendor.backend, vendor.program].contains(&name)).map(|vendor| vendor.backend);
    let backend = config.agents.defaults.cli_backends.contains_key(name).then_some(name).or(vendor);
    let lists_it = |(_, provider): &(_, &ProviderSettings)| provider.models.iter().any(|model| model.id == name);
    backend
        .map(|id| (id, DEFAULT))
        .or_else(|| config.models.providers.iter().find(lists_it).map(|(id, _)| (id.as_str(), name)))
}

fn usable(settings: &Settings, section: &str, id: &str) -> Result<(), String> {
    settings.unusable(&KeyPath::dotted(section).child(id)).map_or(Ok(()), |why| Err(why.to_owned()))
}

fn unknown(settings: &Settings, name: &str) -> String {
    let known = catalogue(settings).join(", ");
    format!("The model \"{name}\" is unknown. Define its provider under models.providers, or use one of: {known}.")
}
