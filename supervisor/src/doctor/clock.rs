//! Compares the clock with that of a server which this supervisor talks to anyway.

use std::time::{Duration, SystemTime};

use openclaw_backends::Runtime;
use openclaw_node::doctor::Finding;
use openclaw_node::doctor::clock::{self, Reading};
use openclaw_protocol::knock::knock;
use url::Url;

use super::gateway::Presence;
use crate::agents::{self, choice};
use crate::config::Settings;

const DEADLINE: Duration = Duration::from_secs(5);
const MAX_SERVERS: usize = 3;

pub async fn check(settings: &Settings, presence: &Presence) -> Vec<Finding> {
    let reading = match presence {
        Presence::Elsewhere { url, pin } => {
            let asked_at = SystemTime::now();
            knock(url, *pin).await.ok().map(|challenge| Reading::new(url, asked_at, challenge.ts))
        }
        _ => first_reading(settings).await,
    };
    let mut findings = clock::check(&settings.home.state, reading);
    let own = iana_time_zone::get_timezone().ok().and_then(|name| name.parse().ok());
    findings.push(match settings.config.agents.defaults.user_timezone.or(own) {
        Some(zone) => Finding::ok(format!("Your time zone is taken to be {zone}.")),
        None => Finding::warning(
            "This machine does not say its time zone.",
            "Set agents.defaults.userTimezone to a name such as \"Europe/Berlin\".",
        ),
    });
    findings
}

async fn first_reading(settings: &Settings) -> Option<Reading> {
    let client =
        reqwest::Client::builder().timeout(DEADLINE).redirect(reqwest::redirect::Policy::none()).build().ok()?;
    for server in servers(settings).into_iter().take(MAX_SERVERS) {
        let asked_at = SystemTime::now();
        let Ok(answer) = client.head(&server).send().await else { continue };
        let date = answer.headers().get(reqwest::header::DATE).and_then(|date| date.to_str().ok());
        if let Some(date) = date.and_then(|date| chrono::DateTime::parse_from_rfc2822(date).ok()) {
            return Some(Reading::new(server, asked_at, date.timestamp_millis()));
        }
    }
    None
}

/// The origins of the agents' models. Those on this machine come last, as they have our own clock.
fn servers(settings: &Settings) -> indexmap::IndexSet<String> {
    let machine = agents::machine(settings);
    let choices = settings.agents.values().filter_map(|agent| choice::for_agent(settings, &machine, agent).ok());
    let urls = choices.filter(|choice| choice.is_ready(settings)).filter_map(|it| match (it.endpoint, it.runtime) {
        (Some(endpoint), _) => Some(endpoint.base_url),
        (None, Runtime::Claude(_)) => Some("https://api.anthropic.com".to_owned()),
        (None, Runtime::Codex(_)) => Some("https://chatgpt.com".to_owned()),
        (None, _) => None,
    });
    let mut urls: Vec<_> = urls.filter_map(|url| Url::parse(&url).ok()).collect();
    urls.sort_by_key(|url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")));
    urls.iter().map(|url| url.origin().ascii_serialization()).collect()
}
