//! A model provider, for the embedded loop. Its models are `ID/MODEL`, and fail over like any others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use openclaw_backends::{Api, Failure, FailureKind, ModelSettings, ModelSource, Piece, ProviderSettings};
use openclaw_channels::plugin::{self as wire, Update, decode};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::agents::choice::Choice;
use crate::app::App;
use crate::plugins::{Plugin, service};

pub(in crate::plugins) const METHOD: &str = "complete";
/// As for a provider over HTTP: long enough for a local model to load.
const SILENCE: Duration = Duration::from_secs(540);

struct Source {
    app: Arc<App>,
    id: String,
}

/// A provider of that name in the config keeps its place.
pub fn register(plugin: &Plugin, providers: &mut BTreeMap<String, ProviderSettings>) {
    let (id, models) = (plugin.id(), &plugin.manifest.models);
    if !models.is_empty() {
        providers.entry(id.to_owned()).or_insert_with(|| ProviderSettings {
            base_url: Some(format!("plugin:{id}")),
            api: Some(Api::Plugin),
            models: models.iter().map(|model| ModelSettings { api: None, ..model.clone() }).collect(),
            ..ProviderSettings::default()
        });
    }
}

pub fn source(app: &Arc<App>, choice: &Choice) -> Option<Arc<dyn ModelSource>> {
    let is_plugin = choice.endpoint.as_ref()?.api == Api::Plugin;
    is_plugin.then(|| Arc::new(Source { app: app.clone(), id: choice.provider.clone() }) as _)
}

impl ModelSource for Source {
    fn complete(&self, request: Value, pieces: mpsc::Sender<Piece>) -> BoxFuture<'_, Result<(), Failure>> {
        let unreachable =
            |error: anyhow::Error| Failure::new(FailureKind::Unreachable, format!("No answer, as {error}"));
        Box::pin(async move {
            let mut asked = service::ask(&self.app, &self.id, METHOD, request, SILENCE).await.map_err(unreachable)?;
            loop {
                let (piece, is_last) = match asked.next().await.map_err(unreachable)? {
                    Update::Progress(piece) => (piece, false),
                    Update::Done(piece) => (piece, true),
                    Update::Failed(failure) => return Err(self.refusal(&failure)),
                };
                let piece = decode(piece).map_err(|error| self.failure(FailureKind::Other, &error.message))?;
                if pieces.send(piece).await.is_err() || is_last {
                    return Ok(());
                }
            }
        })
    }
}

impl Source {
    fn refusal(&self, wire::Failure { message, data, .. }: &wire::Failure) -> Failure {
        let kind = match data["type"].as_str() {
            Some("passing" | "unconfirmed") => FailureKind::Overloaded,
            Some("rateLimited") => FailureKind::RateLimit,
            Some("revoked") => FailureKind::Auth,
            Some("billing") => FailureKind::Billing,
            Some("unknownModel") => FailureKind::UnknownModel,
            Some("overflow") => FailureKind::Overflow,
            _ => FailureKind::Other,
        };
        Failure { retry_after: data["waitMs"].as_u64().map(Duration::from_millis), ..self.failure(kind, message) }
    }

    fn failure(&self, kind: FailureKind, detail: &str) -> Failure {
        Failure::new(kind, format!("The model call failed in the plugin {}. ({})", self.id, service::shown(detail)))
    }
}
