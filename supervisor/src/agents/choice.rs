//! Who runs a turn, and who thinks.

use std::fmt;

use openclaw_backends::{Api, Endpoint, Price, ProviderSettings, Runtime, Thinking, is_signed_in, login_token_file};
use openclaw_node::Machine;

use crate::config::{Agent, KeyPath, ModelOptions, Settings};
use crate::inbox::TurnOptions;
use crate::models::{self, Credential, KNOWN, Provider};
use crate::store::sessions::Session;

pub const EMBEDDED: &str = "embedded";
/// As a CLI's model: whichever it would pick itself.
const DEFAULT: &str = "default";

/// A CLI with a sign-in of its own.
pub struct Vendor {
    pub backend: &'static str,
    pub program: &'static str,
}

pub const VENDORS: [Vendor; 2] =
    [Vendor { backend: "claude-cli", program: "claude" }, Vendor { backend: "codex-cli", program: "codex" }];

/// The built-in CLIs, each with the provider whose key it takes when it has no login.
const MAKERS: [(&str, &str); 5] = [
    ("claude-cli", "anthropic"),
    ("codex-cli", "openai"),
    ("claude-agent-acp", "anthropic"),
    ("codex-acp", "openai"),
    ("gemini", "google"),
];

#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    pub provider: String,
    pub model: String,
    pub runtime_id: String,
    pub runtime: Runtime,
    /// `None` is the CLI's own login.
    pub endpoint: Option<Endpoint>,
    /// Each of these can sign in to the endpoint.
    pub credentials: Vec<Credential>,
    pub thinking: Option<Thinking>,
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
    chain(settings, machine, session, &TurnOptions::default()).map(|mut chain| chain.swap_remove(0))
}

/// The models that a turn may use, the preferred one first. It is never empty. One that the person picked for the
/// session has no fallbacks.
pub fn chain(
    settings: &Settings,
    machine: &Machine,
    session: &Session,
    options: &TurnOptions,
) -> Result<Vec<Choice>, String> {
    let agent = settings.agent(session.key.agent()).map_err(|unknown| unknown.message)?;
    let (primary, fallbacks) = match (&options.model, &session.model) {
        // A job that names a model which does not exist must not run on another in silence.
        (Some(name), _) => (Ok(named(settings, agent, name)?), agent.fallbacks.as_slice()),
        (None, Some(name)) => {
            (named(settings, agent, name).map_err(|problem| format!("{problem} Or send /model default.")), &[][..])
        }
        (None, None) => (for_agent(settings, machine, agent), agent.fallbacks.as_slice()),
    };
    let fallbacks = options.fallbacks.as_deref().unwrap_or(fallbacks).iter().map(|name| named(settings, agent, name));
    let level = options.thinking.as_ref().or(session.setup.thinking.as_ref()).map(|word| word.parse()).transpose()?;
    let mut chain: Vec<Choice> = Vec::new();
    for choice in primary.iter().cloned().chain(fallbacks.flatten()) {
        if !chain.iter().any(|earlier| earlier.name() == choice.name()) {
            chain.push(Choice { thinking: level.or(choice.thinking), ..choice });
        }
    }
    match primary {
        Err(problem) if chain.is_empty() => Err(problem),
        _ => Ok(chain),
    }
}

pub fn for_agent(settings: &Settings, machine: &Machine, agent: &Agent) -> Result<Choice, String> {
    agent.model.as_ref().map_or_else(|| detect(settings, machine, agent), |name| named(settings, agent, name))
}

/// `name` is `provider/model`, an alias, a CLI backend, or a model that one provider lists.
pub fn named(settings: &Settings, agent: &Agent, name: &str) -> Result<Choice, String> {
    let defaults = &settings.config.agents.defaults;
    let name = aliased(settings, agent, name).unwrap_or(name);
    let whole = name.split_once('/').or_else(|| complete(settings, name));
    let whole = whole.filter(|(_, model)| !matches!(*model, "" | "*"));
    let (provider, model) = whole.ok_or_else(|| unknown(settings, name))?;

    let keys = [format!("{provider}/{model}"), format!("{provider}/*")];
    let options =
        || keys.iter().flat_map(|key| [&agent.entry.models, &defaults.models].map(|all| all.get(key))).flatten();
    let thinking =
        agent.entry.thinking_default.or(options().find_map(|it| it.params.thinking)).or(defaults.thinking_default);
    let choose = |runtime_id: &str, runtime, access: Option<(Endpoint, Provider)>| {
        let (endpoint, found) = access.unzip();
        Choice {
            provider: provider.to_owned(),
            model: model.to_owned(),
            runtime_id: runtime_id.to_owned(),
            runtime,
            credentials: found.map(|found| found.credentials).unwrap_or_default(),
            thinking,
            context_window: endpoint.as_ref().and_then(|it| it.model.context_window).map(Into::into),
            price: endpoint.as_ref().and_then(|it| it.model.cost),
            endpoint,
        }
    };
    if let Some(runtime) = cli(settings, provider)? {
        // A login was made on purpose, so it outranks a key that merely lies in the environment.
        let signed_in = login_token_file(&runtime, &settings.home.login(provider)).is_some()
            && is_signed_in(&runtime, &settings.home.login(provider));
        let maker = maker(provider).filter(|_| !signed_in).and_then(|id| models::provider(settings, id).ok()?);
        let access = maker.filter(|it| !it.credentials.is_empty()).and_then(|it| Some((it.endpoint(model).ok()?, it)));
        return Ok(choose(provider, runtime, access));
    }

    let (runtime_id, runtime) = match options().find_map(|it| it.agent_runtime.id.as_deref()) {
        None | Some(EMBEDDED | "auto" | "openclaw" | "pi") => (EMBEDDED, Runtime::Embedded),
        Some(id) => {
            let id = VENDORS.iter().find(|vendor| vendor.program == id).map_or(id, |vendor| vendor.backend);
            let unknown = || format!("The runtime \"{id}\" is unknown. Define it under agents.defaults.cliBackends.");
            (id, cli(settings, id)?.ok_or_else(unknown)?)
        }
    };
    let found = models::provider(settings, provider)?.ok_or_else(|| unknown(settings, name))?;
    if found.settings.api == Some(Api::Plugin) && runtime != Runtime::Embedded {
        return Err(format!(
            "{name} is a plugin's model, which only the embedded loop can use. Remove its agentRuntime."
        ));
    }
    if found.missing_key().is_some() && maker(runtime_id) == Some(provider) {
        return Ok(choose(runtime_id, runtime, None));
    }
    let endpoint = found.endpoint(model).map_err(|problem| {
        match MAKERS[..VENDORS.len()].iter().find(|(_, id)| *id == provider) {
            Some((cli, _)) => format!("{problem} With a subscription, use the model {cli}/{model}."),
            None => problem,
        }
    })?;
    Ok(choose(runtime_id, runtime, Some((endpoint, found))))
}

/// The model that goes by `alias`.
pub fn aliased<'a>(settings: &'a Settings, agent: &'a Agent, alias: &str) -> Option<&'a str> {
    let has_it = |options: &ModelOptions| options.alias.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(alias));
    let mut models = agent.entry.models.iter().chain(&settings.config.agents.defaults.models);
    models.find(|(_, options)| has_it(options)).map(|(name, _)| name.as_str())
}

pub fn maker(cli: &str) -> Option<&'static str> {
    MAKERS.iter().find(|(id, _)| *id == cli).map(|(_, provider)| *provider)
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
    let built_in = || is_built_in(settings, id).then(Default::default);
    Ok(configured.or_else(built_in).map(|cli| Runtime::cli(id, cli)))
}

/// A provider of the same name takes a preset's place.
fn is_built_in(settings: &Settings, id: &str) -> bool {
    VENDORS.iter().any(|vendor| vendor.backend == id)
        || Runtime::PRESETS.contains(&id) && !settings.config.models.providers.contains_key(id)
}

/// A CLI that can work, else a key alone, else a CLI that will say how to sign in.
fn detect(settings: &Settings, machine: &Machine, agent: &Agent) -> Result<Choice, String> {
    let installed = VENDORS.iter().filter(|vendor| {
        let command =
            settings.config.agents.defaults.cli_backends.get(vendor.backend).and_then(|cli| cli.command.as_deref());
        command.is_some() || machine.find_program(vendor.program).is_some()
    });
    let clis: Vec<_> = installed.filter_map(|vendor| named(settings, agent, vendor.backend).ok()).collect();
    let by_key = || {
        let mut names = KNOWN.iter().filter_map(|known| Some(format!("{}/{}", known.id(), known.first_model?)));
        names.find_map(|name| named(settings, agent, &name).ok())
    };
    let ready = clis.iter().find(|choice| choice.is_ready(settings)).cloned();
    ready.or_else(by_key).or(clis.into_iter().next()).ok_or_else(|| {
        "No agent is connected yet. Install Claude Code (npm install -g @anthropic-ai/claude-code) and run \
         `openclaw-supervisor login claude`, or start the supervisor with ANTHROPIC_API_KEY or OPENAI_API_KEY set. \
         For another provider or a local model, run `openclaw-supervisor models scan`, then `models set`. \
         Until then `! COMMAND` works."
            .to_owned()
    })
}

fn complete<'a>(settings: &'a Settings, name: &'a str) -> Option<(&'a str, &'a str)> {
    let config = &settings.config;
    let vendor =
        VENDORS.iter().find(|vendor| [vendor.backend, vendor.program].contains(&name)).map(|vendor| vendor.backend);
    let backend = config
        .agents
        .defaults
        .cli_backends
        .contains_key(name)
        .then_some(name)
        .or(vendor)
        .or(is_built_in(settings, name).then_some(name));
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
