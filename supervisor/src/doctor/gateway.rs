//! Whether the supervisor runs and answers, or else could start.

use openclaw_node::doctor::Finding;
use openclaw_protocol::dial::Fingerprint;
use openclaw_protocol::knock::knock;
use serde_json::Value;

use crate::cli::connection::{self, Given};
use crate::config::Settings;

const RESTART: &str = "Restart it: openclaw-supervisor service stop && openclaw-supervisor service start";

pub enum Presence {
    Stopped,
    /// With its `status`.
    Running(Value),
    /// It holds the state folder, and this is why it gave no status.
    Deaf(String),
    /// This machine is only a client.
    Elsewhere {
        url: String,
        pin: Option<Fingerprint>,
    },
}

impl Presence {
    /// The lock is asked first, so that our token never goes to another program that has the port.
    pub async fn find(settings: &Settings) -> Self {
        let (home, gateway) = (&settings.home, &settings.config.gateway);
        if is_elsewhere(settings) {
            return match connection::locate(home, gateway.port, &Given::default()).await {
                Ok((url, _, pin)) => Self::Elsewhere { url, pin },
                Err(error) => Self::Deaf(format!("{error:#}")),
            };
        }
        if !super::is_running(home) {
            return Self::Stopped;
        }
        call(settings, "status").await.map_or_else(|error| Self::Deaf(format!("{error:#}")), Self::Running)
    }

    pub fn status(&self) -> Option<&Value> {
        if let Self::Running(status) = self { Some(status) } else { None }
    }

    pub async fn check(&self, settings: &Settings) -> Vec<Finding> {
        match self {
            Self::Running(status) => running(status),
            Self::Stopped => vec![match crate::gateway::bind(&settings.config.gateway).await {
                Ok(_) => Finding::warning(
                    "The supervisor is not running.",
                    "Start it with `openclaw-supervisor run`, or for good with `openclaw-supervisor service install`.",
                ),
                Err(error) => Finding::error(
                    format!("The supervisor could not start: {error:#}."),
                    "Free the port, or choose another: openclaw-supervisor config set gateway.port NUMBER",
                ),
            }],
            Self::Deaf(why) => vec![Finding::error(
                format!("The supervisor gives no status: {why}."),
                format!("If it was started on another port, give doctor that with --port. {RESTART}"),
            )],
            Self::Elsewhere { url, pin } => vec![match knock(url, *pin).await {
                Ok(_) => {
                    Finding::ok(format!("The supervisor at {url} answers. Run doctor there for the other checks."))
                }
                Err(cause) => Finding::error(
                    format!("The supervisor at {url} cannot be reached: {cause}."),
                    "Start it there, or correct gateway.remote or OPENCLAW_GATEWAY_URL.",
                ),
            }],
        }
    }
}

pub fn is_elsewhere(settings: &Settings) -> bool {
    settings.config.gateway.is_remote() || std::env::var_os("OPENCLAW_GATEWAY_URL").is_some_and(|url| !url.is_empty())
}

pub async fn call(settings: &Settings, method: &str) -> anyhow::Result<Value> {
    let mut client = connection::connect(&settings.home, settings.config.gateway.port).await?;
    Ok(client.call(method, Value::Null).await?)
}

fn running(status: &Value) -> Vec<Finding> {
    let (theirs, ours) = (status["runtimeVersion"].as_str().unwrap_or_default(), env!("CARGO_PKG_VERSION"));
    let mut findings = vec![Finding::ok(format!("The supervisor is running, as process {}.", status["pid"]))];
    findings.extend(
        (theirs != ours)
            .then(|| Finding::warning(format!("It is version {theirs}, and {ours} is installed."), RESTART)),
    );
    // A service has another environment than this shell, so what works here can fail there.
    let lacks = "If it lacks a variable that your shell has, put that in .env in the state folder.";
    findings.extend(
        status["config"]["error"].as_str().map(|why| Finding::error(format!("It keeps older settings: {why}"), lacks)),
    );
    findings.extend(status["agents"].as_array().into_iter().flatten().filter_map(|agent| {
        let (id, problem) = (agent["id"].as_str()?, agent["problem"].as_str()?);
        Some(Finding::error(format!("It has no model for the agent {id}: {problem}"), lacks))
    }));
    findings
}
