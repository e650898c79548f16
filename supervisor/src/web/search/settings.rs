//! Which providers can be searched with, by the config in either generation and the environment.

use anyhow::{Context, Result, bail};
use openclaw_policies::tools::{SearchProviderSettings, SearchSettings};

use super::providers::{PROVIDERS, Provider, SONAR};
use crate::config::{KeyPath, Settings};
use crate::gate::Asker;
use crate::redact;

pub struct Account {
    pub provider: &'static Provider,
    pub url: String,
    pub key: Option<String>,
    pub settings: SearchProviderSettings,
}

/// The provider that is named, or else all that have a key or an address, to be tried in turn.
pub fn accounts(asker: &Asker) -> Result<Vec<Account>> {
    let (settings, own) = (asker.app.settings(), asker.agent()?.entry.tools.web.search);
    let Some(named) = own.provider.as_ref().or(settings.config.tools.web.search.provider.as_ref()) else {
        let detectable = PROVIDERS.iter().filter(|provider| provider.variable.is_some());
        return Ok(detectable.filter_map(|provider| account(&settings, &own, provider).ok()).collect());
    };
    let id = named.trim().to_ascii_lowercase().replace("xai", "grok");
    let provider = PROVIDERS.iter().find(|provider| provider.id == id).with_context(|| {
        let known: Vec<_> = PROVIDERS.iter().map(|provider| provider.id).collect();
        format!("tools.web.search.provider: {named:?} is none of {}", known.join(", "))
    })?;
    Ok(vec![account(&settings, &own, provider)?])
}

fn account(settings: &Settings, own: &SearchSettings, mut provider: &'static Provider) -> Result<Account> {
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
    let plugin = format!("plugins.entries.{}", id.replace("grok", "xai"));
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
    let mut chosen = of_agent.or(entry.config.web_search.as_ref()).unwrap_or(older(shared)).clone();

    let variable = || settings.variable(provider.variable?).filter(|value| !value.trim().is_empty());
    let missing =
        |key| format!("{id} needs {plugin}.config.webSearch.{key} or {}", provider.variable.unwrap_or_default());
    let mut key = None;
    if provider.key_header.is_some() {
        let braves = own.api_key.as_ref().or(shared.api_key.as_ref()).filter(|_| id == "brave");
        let written = chosen.api_key.as_ref().or(braves).map(|key| key.0.clone());
        let found = written.or_else(variable).with_context(|| missing("apiKey"))?.trim().to_owned();
        redact::remember(&found);
        key = Some(found);
    }
    if id == "perplexity" && chosen.base_url.is_none() && key.as_ref().is_some_and(|key| key.starts_with("sk-or-")) {
        chosen.base_url = Some("https://openrouter.ai/api/v1".to_owned());
    }
    let base = chosen.base_url.clone().or(provider.base_url.map(str::to_owned)).or_else(variable);
    let base = base.with_context(|| missing("baseUrl"))?;
    if id == "perplexity" && (chosen.model.is_some() || base.contains("openrouter")) {
        provider = &SONAR;
    }
    let (base, path) = (base.trim().trim_end_matches('/'), provider.path);
    let scheme = if base.contains("://") { "" } else { "https://" };
    let url = format!("{scheme}{}{path}", base.trim_end_matches(path.trim_end_matches('/')));
    Ok(Account { provider, url, key, settings: chosen })
}
