//! Which providers can be searched with, by the config in either generation and the environment.

use anyhow::{Context, Result, bail, ensure};
use openclaw_policies::tools::{SearchProviderSettings, SearchSettings};

use super::providers::{PROVIDERS, Provider, SONAR};
use crate::config::{KeyPath, Settings};
use crate::redact;

pub struct Account {
    pub provider: &'static Provider,
    pub url: String,
    pub key: Option<String>,
    pub settings: SearchProviderSettings,
}

/// The provider that is named, or else all that have a key or an address, to be tried in turn.
pub fn accounts(settings: &Settings, own: &SearchSettings) -> Result<Vec<Account>> {
    let Some(named) = own.provider.as_ref().or(settings.config.tools.web.search.provider.as_ref()) else {
        let detectable = PROVIDERS.iter().filter(|provider| provider.variable.is_some());
        return Ok(detectable.filter_map(|provider| account(settings, own, provider, false).ok()).collect());
    };
    let id = named.trim().to_ascii_lowercase().replace("xai", "grok");
    let provider = PROVIDERS.iter().find(|provider| provider.id == id).with_context(|| {
        let known: Vec<_> = PROVIDERS.iter().map(|provider| provider.id).collect();
        format!("the search provider {named:?} is none of {}", known.join(", "))
    })?;
    Ok(vec![account(settings, own, provider, true)?])
}

/// About each provider that is named and cannot be used.
pub fn warnings(settings: &Settings) -> Vec<(KeyPath, String)> {
    let shared = &settings.config.tools.web.search;
    let mut warnings = Vec::new();
    for agent in settings.agents.values() {
        let own = &agent.entry.tools.web.search;
        let is_on = own.enabled != Some(false) && shared.enabled != Some(false);
        let Some(problem) = accounts(settings, own).err().filter(|_| is_on) else { continue };
        let tools = if own.provider.is_some() { agent.path.child("tools") } else { KeyPath::dotted("tools") };
        let warning = (tools.child("web").child("search").child("provider"), format!("searches will fail: {problem}"));
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    warnings
}

fn account(settings: &Settings, own: &SearchSettings, provider: &'static Provider, is_named: bool) -> Result<Account> {
    let (id, entries, shared) = (provider.id, &settings.config.plugins.entries, &settings.config.tools.web.search);
    let (entry, older): (_, fn(&SearchSettings) -> &SearchProviderSettings) = match id {
        "brave" => (&entries.brave, |it| &it.brave),
        "duckduckgo" => (&entries.duckduckgo, |it| &it.duckduckgo),
        "exa" => (&entries.exa, |it| &it.exa),
        "perplexity" => (&entries.perplexity, |it| &it.perplexity),
        "searxng" => (&entries.searxng, |it| &it.searxng),
        "tavily" => (&entries.tavily, |it| &it.tavily),
        _ => (&entries.xai, |it| &it.grok),
    };
    let plugin_id = id.replace("grok", "xai");
    ensure!(settings.config.plugins.allows(&plugin_id), "plugins.enabled, .allow or .deny turns {plugin_id} off");
    let plugin = format!("plugins.entries.{plugin_id}");
    if entry.enabled == Some(false) {
        bail!("{plugin}.enabled is false");
    }
    // A key that could not be had is not made up for by another from the environment.
    let places = [plugin.clone(), format!("tools.web.search.{id}"), "tools.web.search.apiKey".to_owned()];
    let mut places = places.iter().take(if id == "brave" { 3 } else { 2 });
    if let Some(why) = places.find_map(|place| settings.unusable(&KeyPath::dotted(place))) {
        bail!("{why}");
    }
    let of_agent = Some(older(own)).filter(|own| **own != SearchProviderSettings::default());
    let chosen = of_agent.or(entry.config.web_search.as_ref()).unwrap_or(older(shared)).clone();

    let is_given = |value: &String| !value.trim().is_empty();
    let variable = || settings.variable(provider.variable?).filter(is_given);
    // Most people have that key for their models, so it pays for searches only if they asked for Perplexity.
    let openrouters =
        || settings.variable("OPENROUTER_API_KEY").filter(|key| is_named && id == "perplexity" && is_given(key));
    let missing =
        |key| format!("{id} needs {plugin}.config.webSearch.{key} or {}", provider.variable.unwrap_or_default());
    let mut key = None;
    if provider.key_header.is_some() {
        let braves = own.api_key.as_ref().or(shared.api_key.as_ref()).filter(|_| id == "brave");
        let written = chosen.api_key.as_ref().or(braves).map(|key| key.0.clone()).filter(is_given);
        let found =
            written.or_else(variable).or_else(openrouters).with_context(|| missing("apiKey"))?.trim().to_owned();
        redact::remember(&found);
        key = Some(found);
    }
    let is_routed = id == "perplexity" && key.as_ref().is_some_and(|key| key.starts_with("sk-or-"));
    let provider = if is_routed { &SONAR } else { provider };
    let base = chosen.base_url.clone().filter(is_given).or(provider.base_url.map(str::to_owned)).or_else(variable);
    let base = base.with_context(|| missing("baseUrl"))?;
    let (base, path) = (base.trim().trim_end_matches('/'), provider.path);
    let scheme = if base.contains("://") { "" } else { "https://" };
    let url = format!("{scheme}{}{path}", base.trim_end_matches(path.trim_end_matches('/')));
    Ok(Account { provider, url, key, settings: chosen })
}
