//! Which embedder the settings name. None is chosen unasked, since it costs money and sees every note.

use openclaw_backends::Api as Wire;
use openclaw_memory::SearchSettings;
use openclaw_memory::embed::{Api, Endpoint};

use super::local;
use crate::config::{Agent, KeyPath, Settings};
use crate::{models, redact};

/// Name, wire format and default model. Address and key are those of the provider of models with that name.
const KNOWN: [(&str, Api, &str); 5] = [
    ("openai", Api::OpenAi, "text-embedding-3-small"),
    ("mistral", Api::Mistral, "mistral-embed"),
    ("voyage", Api::Voyage, "voyage-4-large"),
    ("google", Api::Gemini, "gemini-embedding-001"),
    ("ollama", Api::Ollama, "nomic-embed-text"),
];
/// Voyage has no chat models, so it is not among those.
const VOYAGE_URL: &str = "https://api.voyageai.com/v1";
const VOYAGE_KEY: &str = "VOYAGE_API_KEY";

#[derive(PartialEq)]
pub enum Provider {
    Remote(Endpoint),
    Local(local::Model),
}

impl Provider {
    pub fn model(&self) -> &str {
        match self {
            Self::Remote(endpoint) => &endpoint.model,
            Self::Local(model) => &model.name,
        }
    }
}

pub fn choose(settings: &Settings, agent: &Agent, search: &SearchSettings) -> Result<Option<Provider>, String> {
    let places = ["memory", "agents.defaults.memorySearch"].map(KeyPath::dotted);
    let places = places.into_iter().chain(["memory", "memorySearch"].map(|key| agent.path.child(key)));
    places.filter_map(|place| settings.unusable(&place)).try_for_each(|why| Err(why.to_owned()))?;

    let name = match search.provider() {
        None => return Ok(None),
        Some("local") => return local::Model::of(settings, search).map(|model| Some(Provider::Local(model))),
        Some("gemini") => "google",
        Some(name) => name,
    };
    remote(settings, name, search).map(|endpoint| Some(Provider::Remote(endpoint)))
}

fn remote(settings: &Settings, name: &str, search: &SearchSettings) -> Result<Endpoint, String> {
    let provider = match models::provider(settings, name) {
        Err(why) if search.remote.base_url.is_none() => return Err(why),
        found => found.ok().flatten(),
    };
    let (known, defined) = (KNOWN.iter().find(|known| known.0 == name), provider.as_ref().map(|it| &it.settings));
    let api = match (known, defined.map(|provider| provider.api.unwrap_or_default())) {
        (Some(known), _) => known.1,
        (_, Some(Wire::Ollama)) => Api::Ollama,
        (_, Some(Wire::GoogleGenerativeAi)) => Api::Gemini,
        (_, Some(_)) => Api::OpenAi,
        _ if search.remote.base_url.is_some() || name == "openai-compatible" => Api::OpenAi,
        _ => {
            return Err(format!(
                "memory.search.provider is {name:?}; use local, openai, openai-compatible, mistral, voyage, gemini, \
                 ollama, or a name under models.providers"
            ));
        }
    };
    let plain = |url: &str| url.trim().trim_end_matches('/').to_owned();
    let (own_url, own_key) = (api == Api::Voyage).then_some((VOYAGE_URL, VOYAGE_KEY)).unzip();
    let usual = defined.and_then(|provider| provider.base_url.as_deref()).or(own_url).map(plain);
    let base_url = search.remote.base_url.as_deref().map(plain).or(usual.clone());
    let base_url = base_url
        .filter(|url| url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")))
        .ok_or("memory.search.remote.baseUrl must be an http or https URL")?;

    let (mut key, mut headers) = (search.remote.api_key.clone(), search.remote.headers.clone());
    // A provider's key goes to that provider's address and no other.
    if usual.is_some_and(|usual| format!("{base_url}/").starts_with(&format!("{usual}/"))) {
        let configured = defined.and_then(|provider| provider.api_key.as_ref()).map(|key| key.expose().to_owned());
        let inherited = configured.or_else(|| settings.variable(own_key?)).inspect(|key| redact::remember(key));
        key = key.or(inherited.as_deref().map(Into::into));
        for (header, value) in defined.iter().flat_map(|provider| &provider.headers) {
            headers.entry(header.clone()).or_insert_with(|| value.expose().into());
        }
        let wanted = provider.as_ref().map_or(own_key, models::Provider::missing_key);
        if let Some(variable) = wanted.filter(|_| key.is_none() && headers.is_empty()) {
            return Err(format!("{name} needs a key: set {variable}, or memory.search.remote.apiKey"));
        }
    }
    let usual_model = KNOWN.iter().find(|known| known.1 == api).map(|known| known.2).unwrap_or_default();
    let model = search.model.as_deref().unwrap_or(usual_model).trim();
    Ok(Endpoint {
        api,
        base_url,
        key,
        headers,
        model: model.strip_prefix(&format!("{name}/")).unwrap_or(model).to_owned(),
        dimensions: search.output_dimensionality,
        input_types: [&search.query_input_type, &search.document_input_type]
            .map(|own| own.clone().or(search.input_type.clone())),
    })
}
