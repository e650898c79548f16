//! Listing, finding and choosing models, for the command line and the gateway alike.

use anyhow::Result;
use futures_util::future::join_all;
use openclaw_backends::{Endpoint, ModelSettings, Runtime, list_models};
use openclaw_protocol::WireError;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{KNOWN, Tokens, provider};
use crate::agents::choice;
use crate::config::{Agent, KeyPath, Settings, edit};
use crate::redact;

#[derive(clap::Args, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Set {
    /// provider/model, an alias or a CLI backend
    model: String,
    /// For this agent alone
    #[arg(long = "agent")]
    agent_id: Option<String>,
    /// The models to try next, with commas between; none to clear the list
    #[arg(long, value_delimiter = ',', num_args = 0..=1)]
    fallbacks: Option<Vec<String>>,
    /// A short name for it
    #[arg(long)]
    alias: Option<String>,
}

#[derive(clap::Args, Deserialize)]
pub struct Scan {
    /// Without one: all that are configured or have a key, and a local Ollama
    provider: Option<String>,
    /// Add the models that the config lacks to it
    #[arg(long, requires = "provider")]
    #[serde(default)]
    save: bool,
}

#[derive(Serialize)]
struct Found {
    provider: String,
    models: Vec<ModelSettings>,
    error: Option<String>,
}

pub fn list(settings: &Settings, agent: &Agent) -> Value {
    let whole = |name: &String| choice::named(settings, agent, name).map_or_else(|_| name.clone(), |it| it.name());
    let chain: Vec<_> = agent.model.iter().chain(&agent.fallbacks).map(whole).collect();
    let names: indexmap::IndexSet<_> = chain.iter().cloned().chain(choice::catalogue(settings)).collect();
    let describe = |name: &String| {
        let (provider, id) = name.split_once('/').unwrap_or(("", name));
        let options = agent.entry.models.get(name).into_iter().chain(settings.config.agents.defaults.models.get(name));
        let role = chain.iter().position(|it| it == name).map(|at| if at == 0 { "primary" } else { "fallback" });
        let alias = options.filter_map(|it| it.alias.as_ref()).next();
        let mut entry = json!({"id": id, "name": id, "provider": provider, "alias": alias, "role": role});
        match choice::named(settings, agent, name) {
            Ok(choice) => {
                let listed = choice.endpoint.as_ref().map(|endpoint| &endpoint.model);
                entry["name"] = json!(listed.and_then(|model| model.name.as_deref()).unwrap_or(id));
                entry["runtime"] = json!(choice.runtime_id);
                let in_loop = choice.endpoint.as_ref().filter(|_| choice.runtime == Runtime::Embedded);
                entry["contextWindow"] = json!(in_loop.map(Endpoint::context_window).or(choice.context_window));
                entry["cost"] = json!(choice.price);
                entry["credentials"] = choice.credentials.iter().map(|it| it.name.as_str()).collect();
                entry["available"] = choice.is_ready(settings).into();
            }
            Err(problem) => (entry["available"], entry["problem"]) = (false.into(), problem.into()),
        }
        entry
    };
    json!({"models": names.iter().map(describe).collect::<Value>()})
}

/// Writes the config file, so it blocks.
pub fn set(settings: &Settings, wish: &Set) -> Result<Value> {
    let named = wish.agent_id.as_ref().map(|id| settings.agent(id)).transpose()?;
    let agent = named.unwrap_or(settings.default_agent());
    let whole =
        |name: &String| choice::named(settings, agent, name.trim()).map(|it| it.name()).map_err(WireError::invalid);
    let model = whole(&wish.model)?;
    let fallbacks: Option<Vec<_>> =
        wish.fallbacks.as_ref().map(|names| names.iter().map(whole).collect()).transpose()?;

    if let Some(alias) = &wish.alias {
        check_alias(settings, agent, alias, &model).map_err(WireError::invalid)?;
    }

    // A default agent with a model of its own would take no notice of the defaults.
    let is_own = named.is_some() || agent.entry.model.primary.is_some();
    let place = if is_own { agent.path.clone() } else { KeyPath::dotted("agents.defaults") };
    edit::object(&settings.home, &place, |owner| {
        if owner.object_value("model").is_none() && fallbacks.is_none() {
            edit::set(owner, "model", &json!(model));
        } else {
            let chain = owner.object_value_or_set("model");
            edit::set(&chain, "primary", &json!(model));
            fallbacks.iter().for_each(|names| edit::set(&chain, "fallbacks", &json!(names)));
        }
        if let Some(alias) = &wish.alias {
            edit::set(&owner.object_value_or_set("models").object_value_or_set(&model), "alias", &json!(alias));
        }
        Ok(())
    })?;
    Ok(json!({"model": model, "fallbacks": fallbacks, "setting": place.child("model").to_string()}))
}

/// An alias that `/model` could not take, or that would lead elsewhere, is of no use.
fn check_alias(settings: &Settings, agent: &Agent, alias: &str, model: &str) -> Result<(), String> {
    let is_word = !alias.is_empty() && !alias.contains(|letter: char| letter == '/' || letter.is_whitespace());
    if !is_word || alias.eq_ignore_ascii_case("default") {
        return Err("An alias is one word without a slash, and is not \"default\".".to_owned());
    }
    match choice::aliased(settings, agent, alias) {
        Some(other) if other != model => Err(format!("\"{alias}\" is the alias of {other}. Choose another.")),
        _ => Ok(()),
    }
}

pub async fn scan(settings: &Settings, tokens: &Tokens, wish: &Scan) -> Result<Value> {
    let Some(id) = &wish.provider else {
        let configured = settings.config.models.providers.keys().map(String::as_str);
        let has_key = |id: &&str| provider(settings, id).ok().flatten().is_some_and(|it| !it.credentials.is_empty());
        let ids: indexmap::IndexSet<_> = configured.chain(KNOWN.iter().map(|it| it.id()).filter(has_key)).collect();
        let mut found = join_all(ids.iter().map(|id| ask(settings, tokens, id))).await;
        if !ids.contains("ollama") {
            found.extend(Some(ask(settings, tokens, "ollama").await).filter(|it| it.error.is_none()));
        }
        return Ok(json!({"providers": found, "saved": 0}));
    };
    let found = ask(settings, tokens, id).await;
    if let Some(problem) = found.error {
        return Err(WireError::invalid(problem).into());
    }
    let listed = settings.config.models.providers.get(id).map(|entry| entry.models.as_slice()).unwrap_or_default();
    let new: Vec<_> = found.models.iter().filter(|it| wish.save && !listed.iter().any(|old| old.id == it.id)).collect();
    if !new.is_empty() {
        edit::object(&settings.home, &KeyPath::dotted("models.providers").child(id), |entry| {
            let list = entry.array_value_or_set("models");
            new.iter().for_each(|model| drop(list.append(edit::input(&json!(model)))));
            Ok(())
        })?;
    }
    Ok(json!({"saved": new.len(), "providers": [found]}))
}

async fn ask(settings: &Settings, tokens: &Tokens, id: &str) -> Found {
    let listing = async {
        let unknown = || format!("The provider \"{id}\" is unknown. Define it under models.providers.");
        let provider = provider(settings, id)?.ok_or_else(unknown)?;
        if provider.settings.api == Some(openclaw_backends::Api::Plugin) {
            return Ok(provider.settings.models);
        }
        let mut endpoint = provider.endpoint("")?;
        if let Some(credential) = provider.credentials.first() {
            tokens.sign_in(&settings.home, &mut endpoint, credential, None).await.map_err(|failure| failure.message)?;
        }
        list_models(&endpoint).await.map_err(|failure| failure.message)
    };
    match listing.await {
        Ok(models) => Found { provider: id.to_owned(), models, error: None },
        Err(problem) => {
            Found { provider: id.to_owned(), models: Vec::new(), error: Some(redact::text(&problem).into()) }
        }
    }
}
