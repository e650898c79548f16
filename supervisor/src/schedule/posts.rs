//! Webhooks that a job calls. Each call is a row until it has arrived, and reaches only addresses that were checked.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use openclaw_backends::retry_after;
use openclaw_policies::Decision;
use openclaw_policies::hosts::HostRules;
use reqwest::{StatusCode, Url, redirect};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::app::App;
use crate::clock::{self, Millis};
use crate::config::{KeyPath, Settings};
use crate::random;
use crate::store::{Tx, schedule};

const MAX_WAITING: i64 = 1000;
const AT_ONCE: u32 = 8;
/// The pauses between them add up to about nine hours.
const MAX_ATTEMPTS: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Post {
    url: String,
    body: Value,
    by_agent: bool,
    /// The same in each attempt.
    idempotency_key: String,
}

#[derive(Clone)]
struct Failure {
    problem: String,
    /// The least pause, if it is worth trying again.
    retry: Option<Duration>,
}

impl Post {
    pub fn new(url: String, body: Value, by_agent: bool) -> Self {
        Self { url, body, by_agent, idempotency_key: random::uuid() }
    }
}

/// The URL, with its host and port.
pub fn target(url: &str) -> Result<(Url, String, u16), String> {
    let parsed = Url::parse(url.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let parts = parsed.and_then(|url| {
        let (host, port) = (url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port_or_known_default()?);
        Some((url, host, port))
    });
    parts.ok_or_else(|| "a webhook needs an http:// or https:// URL in `to`".to_owned())
}

/// Refuses what can be refused before a look-up. Returns whether the host may have a private address.
pub fn check_name(settings: &Settings, url: &str, by_agent: bool) -> Result<bool, String> {
    let (policy, (_, host, port)) = (&settings.config.cron.webhook_ssrf_policy, target(url)?);
    let blocked: HostRules = policy.blocked_hostnames.iter().cloned().collect();
    if blocked.check_name(&host, port).decision == Decision::Allow {
        return Err(format!("{host} is in cron.webhookSsrfPolicy.blockedHostnames"));
    }
    let is_listed = policy.allowed_hostnames.iter().any(|name| name.trim().eq_ignore_ascii_case(&host));
    let may_be_private = !by_agent && (is_listed || policy.dangerously_allow_private_network);
    match HostRules::default().check_name(&host, port).decision {
        Decision::Deny if !may_be_private => Err(private(&host, by_agent)),
        _ => Ok(may_be_private),
    }
}

fn private(host: &str, by_agent: bool) -> String {
    let fix =
        if by_agent { "only a person can choose that" } else { "add it to cron.webhookSsrfPolicy.allowedHostnames" };
    format!("{host} is a private address; {fix}")
}

/// Returns the name by which [`super::delivered`] will know it.
pub fn queue(app: &Arc<App>, tx: &Tx, post: &Post) -> Result<Result<String, String>> {
    if schedule::count_posts(tx)? >= MAX_WAITING {
        return Ok(Err(format!("{MAX_WAITING} webhook calls are waiting already")));
    }
    super::ring(app, tx);
    schedule::push_post(tx, post).map(|id| Ok(format!("post:{id}")))
}

/// Returns when the next is due. One that waits for a free place is sent when an attempt ends.
pub fn send_due(app: &Arc<App>, tx: &Tx, now: Millis) -> Result<Option<Millis>> {
    for (id, attempts, post) in schedule::claim_posts(tx, now, AT_ONCE)? {
        let app = app.clone();
        tx.after_commit(move || app.spawn(attempt(app.clone(), id, attempts, post)));
    }
    schedule::next_post(tx, now)
}

async fn attempt(app: Arc<App>, id: i64, attempts: u32, post: Post) {
    let sent = tokio::time::timeout(DEADLINE, send(&app.settings(), &post)).await;
    let failure = sent.unwrap_or_else(|_| Err(Failure::passing("the webhook did not answer in time"))).err();
    let store = app.store.clone();
    let record = move |tx: &Tx| {
        super::ring(&app, tx);
        if let Some(least) = failure.as_ref().and_then(|failure| failure.retry).filter(|_| attempts < MAX_ATTEMPTS) {
            let pause = Duration::from_millis(500 << attempts).max(least).min(LONGEST_PAUSE);
            return schedule::postpone_post(tx, id, clock::after(clock::now(), pause));
        }
        schedule::remove_post(tx, id)?;
        super::delivered(&app, tx, &format!("post:{id}"), failure.as_ref().map(|failure| failure.problem.as_str()))
    };
    store.persist(record).await;
}

async fn send(settings: &Settings, post: &Post) -> Result<(), Failure> {
    let (url, host, port) = target(&post.url)?;
    let may_be_private = check_name(settings, &post.url, post.by_agent)?;
    let found = tokio::net::lookup_host((host.as_str(), port)).await;
    let addresses: Vec<_> =
        found.map_err(|error| Failure::passing(format!("cannot look up {host}: {error}")))?.collect();
    let is_public = |ip| HostRules::default().check_address(&host, ip, port).decision == Decision::Allow;
    if !may_be_private && !addresses.iter().all(|address| is_public(address.ip())) {
        return Err(private(&host, post.by_agent).into());
    }
    if let Some(why) = settings.unusable(&KeyPath::dotted("cron.webhookToken")).filter(|_| !post.by_agent) {
        return Err(Failure::passing(why));
    }

    // A second look-up, a redirect or a proxy could each lead somewhere that was not checked.
    let client =
        reqwest::Client::builder().resolve_to_addrs(&host, &addresses).redirect(redirect::Policy::none()).no_proxy();
    let unreachable = |error: reqwest::Error| {
        Failure::passing(format!("cannot reach {host}: {:#}", anyhow::Error::from(error.without_url())))
    };
    let client = client.build().map_err(unreachable)?;
    let mut request = client.post(url).header("idempotency-key", &post.idempotency_key).json(&post.body);
    if let Some(token) = settings.config.cron.webhook_token.as_ref().filter(|_| !post.by_agent) {
        request = request.bearer_auth(token.expose());
    }
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let passes =
        status.is_server_error() || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
    let retry = passes.then(|| retry_after(response.headers()).unwrap_or_default());
    Err(Failure { problem: format!("{host} answered {status}"), retry })
}

impl Failure {
    fn passing(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), retry: Some(Duration::ZERO) }
    }
}

impl From<String> for Failure {
    fn from(problem: String) -> Self {
        Self { problem, retry: None }
    }
}
