//! Which embedder the settings name. None is chosen unasked, since it costs money and sees every note.

use openclaw_backends::Api as Wire;
use openclaw_memory::SearchSettings;
use openclaw_memory::embed::{Api, Endpoint};

use super::local;
use crate::config::{Agent, KeyPath, Settings};
use crate::{models, redact};

/// Name, wire format, address, default model, and the variable that holds its key.
#[rustfmt::skip]
const KNOWN: [(&str, Api, &str, &str, &str); 5] = [
    ("openai", Api::OpenAi, "https://api.openai.com/v1", "text-embedding-3-small", "OPENAI_API_KEY"),
    ("mistral", Api::Mistral, "https://api.mistral.ai/v1", "mistral-embed", "MISTRAL_API_KEY"),
    ("voyage", Api::Voyage, "https://api.voyageai.com/v1", "voyage-4-large", "VOYAGE_API_KEY"),
    ("google", Api::Gemini, "https://generativelanguage.googleapis.com/v1beta", "gemini-embedding-001", "GEMINI_API_KEY"),
    ("ollama", Api::Ollama, "http://127.0.0.1:11434", "nomic-embed-text", "OLLAMA_API_KEY"),
];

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

    let is_begun = search.model.is_some() || search.remote.base_url.is_some() || search.remote.api_key.is_some();
    let name = match search.provider.as_deref().map(str::trim) {
        None | Some("auto") if is_begun => "openai",
        None | Some("auto" | "none" | "") => return Ok(None),
        Some("local") => return local::Model::of(settings, search).map(|model| Some(Provider::Local(model))),
        Some("gemini") => "google",
        Some(name) => name,
    };
    remote(settings, name, search).map(|endpoint| Some(Provider::Remote(endpoint)))
}

fn remote(settings: &Settings, name: &str, search: &SearchSettings) -> Result<Endpoint, String> {
    let (known, provider) = (KNOWN.iter().find(|known| known.0 == name), models::provider(settings, name));
    let defined = provider.iter().flatten().map(|provider| &provider.settings).next();
    if search.remote.base_url.is_none() {
        provider.as_ref()?;
    }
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
    let usual = defined.and_then(|provider| provider.base_url.as_deref()).or(known.map(|known| known.2)).map(plain);
    let base_url = search.remote.base_url.as_deref().map(plain).or(usual.clone());
    let base_url = base_url
        .filter(|url| url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")))
        .ok_or("memory.search.remote.baseUrl must be an http or https URL")?;

    let (mut key, mut headers) = (search.remote.api_key.clone(), search.remote.headers.clone());
    // A provider's key goes to that provider's address and no other.
    if Some(&base_url) == usual.as_ref() {
        let configured = defined.and_then(|provider| provider.api_key.as_ref()).map(|key| key.expose().to_owned());
        let inherited = configured.or_else(|| settings.variable(known?.4)).inspect(|key| redact::remember(key));
        key = key.or(inherited.as_deref().map(Into::into));
        for (header, value) in defined.iter().flat_map(|provider| &provider.headers) {
            headers.entry(header.clone()).or_insert_with(|| value.expose().into());
        }
    }
    if let Some(known) = known.filter(|known| key.is_none() && api != Api::Ollama && base_url == known.2) {
        return Err(format!("{name} needs a key: set {}, or memory.search.remote.apiKey", known.4));
    }
    let usual_model = KNOWN.iter().find(|known| known.1 == api).map(|known| known.3).unwrap_or_default();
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
