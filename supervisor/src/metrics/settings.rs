//! The config's `diagnostics` section, and the `OTEL_*` variables that stand in for it.

use std::collections::BTreeMap;
use std::time::Duration;

use openclaw_backends::Secret;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use url::Url;

use crate::config::{KeyPath, Settings};
use crate::redact;

const SECTION: &str = "diagnostics.otel";
const PROTOCOL: &str = "http/protobuf";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Diagnostics {
    enabled: Option<bool>,
    otel: Otel,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Otel {
    enabled: bool,
    endpoint: Option<Endpoint>,
    traces_endpoint: Option<Endpoint>,
    metrics_endpoint: Option<Endpoint>,
    logs_endpoint: Option<Endpoint>,
    protocol: Option<String>,
    service_name: Option<String>,
    metric_name_prefix: Option<String>,
    headers: BTreeMap<String, Secret>,
    traces: Option<bool>,
    metrics: Option<bool>,
    logs: bool,
    sample_rate: Option<Rate>,
    flush_interval_ms: Option<u32>,
    capture_content: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Endpoint(Url);

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
struct Rate(f64);

/// Where telemetry goes, and what of it. A signal that is off has no address.
pub struct Collector {
    pub traces: Option<Url>,
    pub metrics: Option<Url>,
    pub logs: Option<Url>,
    pub headers: HeaderMap,
    pub service: String,
    pub prefix: String,
    pub sample_rate: f64,
    pub interval: Duration,
    pub has_content: bool,
}

impl Diagnostics {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }
}

pub fn warnings(settings: &Settings) -> Vec<(KeyPath, String)> {
    let problem = Collector::of(settings).err();
    problem.map(|problem| (KeyPath::dotted(SECTION), format!("{problem}, so nothing is sent"))).into_iter().collect()
}

impl Collector {
    /// `None` if it is off.
    pub fn of(settings: &Settings) -> Result<Option<Self>, String> {
        let (diagnostics, variable) = (&settings.config.diagnostics, |name: &str| settings.variable(name));
        let otel = &diagnostics.otel;
        if !diagnostics.is_enabled() || !otel.enabled {
            return Ok(None);
        }
        if settings.unusable(&KeyPath::dotted(SECTION)).is_some() {
            return Err("one of its values is missing".into());
        }
        if otel.protocol.clone().or(variable("OTEL_EXPORTER_OTLP_PROTOCOL")).is_some_and(|name| name != PROTOCOL) {
            return Err(format!("only the protocol \"{PROTOCOL}\" is supported"));
        }
        let endpoint = |set: &Option<Endpoint>, name: &str| match set {
            Some(endpoint) => Ok(Some(endpoint.clone())),
            None => variable(name).map(Endpoint::try_from).transpose().map_err(|problem| format!("{name}: {problem}")),
        };
        let address = |signal: &str, is_on: bool, own| -> Result<_, String> {
            if !is_on {
                return Ok(None);
            }
            if let Some(own) = endpoint(own, &format!("OTEL_EXPORTER_OTLP_{}_ENDPOINT", signal.to_uppercase()))? {
                return Ok(Some(own.0));
            }
            let shared = endpoint(&otel.endpoint, "OTEL_EXPORTER_OTLP_ENDPOINT")?;
            Ok(Some(shared.ok_or("it needs an endpoint, such as http://127.0.0.1:4318")?.of_signal(signal)))
        };
        Ok(Some(Self {
            traces: address("traces", otel.traces != Some(false), &otel.traces_endpoint)?,
            metrics: address("metrics", otel.metrics != Some(false), &otel.metrics_endpoint)?,
            logs: address("logs", otel.logs, &otel.logs_endpoint)?,
            headers: headers(&variable("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default(), &otel.headers)?,
            service: otel.service_name.clone().or(variable("OTEL_SERVICE_NAME")).unwrap_or("openclaw".into()),
            prefix: otel.metric_name_prefix.clone().unwrap_or("openclaw.".into()),
            sample_rate: otel.sample_rate.map_or(1.0, |rate| rate.0),
            interval: Duration::from_millis(otel.flush_interval_ms.unwrap_or(60_000).max(1000).into()),
            has_content: otel.capture_content,
        }))
    }
}

/// `listed` is `name=value,name=value`, percent-encoded.
fn headers(listed: &str, set: &BTreeMap<String, Secret>) -> Result<HeaderMap, String> {
    redact::remember(listed);
    let form = listed.replace('+', "%2B").replace('&', "%26").replace(',', "&");
    let set = set.iter().map(|(name, value)| (name.into(), value.expose().into()));
    let mut headers = HeaderMap::new();
    for (name, text) in url::form_urlencoded::parse(form.as_bytes()).chain(set) {
        let parsed = HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(text.trim()).ok());
        let (name, mut value) = parsed.ok_or("a header has a character that HTTP does not allow")?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

impl Endpoint {
    /// Hosted collectors hand out an address that has one signal's path already.
    fn of_signal(mut self, signal: &str) -> Url {
        let path = self.0.path().trim_end_matches('/');
        let base = ["/v1/traces", "/v1/metrics", "/v1/logs"].iter().find_map(|end| path.strip_suffix(end));
        self.0.set_path(&format!("{}/v1/{signal}", base.unwrap_or(path)));
        self.0
    }
}

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("expected a URL that starts with http:// or https://")
    }
}

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(rate: f64) -> Result<Self, Self::Error> {
        (0.0..=1.0).contains(&rate).then_some(Self(rate)).ok_or("expected a number from 0 to 1")
    }
}
