//! Whether each model that an agent names can work: its program, its login and its keys. No model is called.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use openclaw_backends::{Api, Endpoint, FailureKind, Runtime, list_models, login_token_file};
use openclaw_node::Machine;
use openclaw_node::doctor::programs::{self, Cli};
use openclaw_node::doctor::{Finding, Trial};

use crate::agents::choice::{self, Choice};
use crate::config::{Agent, Settings};
use crate::models::{Credential, Tokens};

const DEADLINE: Duration = Duration::from_secs(20);
const NEW_KEY: &str = "Give it a key that works. For the main model: openclaw-supervisor onboard --api-key-file FILE";

pub async fn check(settings: &Settings, machine: &Machine) -> Vec<Finding> {
    let (mut findings, mut programs_tried, mut models_tried) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for agent in settings.agents.values() {
        let fallbacks = agent.fallbacks.iter().map(|name| choice::named(settings, agent, name));
        for (at, choice) in [choice::for_agent(settings, machine, agent)].into_iter().chain(fallbacks).enumerate() {
            let choice = match choice {
                Ok(choice) => choice,
                Err(fix) => {
                    findings.push(match at {
                        0 => Finding::error(format!("Agent {} has no model that can work.", agent.id), fix),
                        _ => Finding::warning(format!("A fallback of agent {} cannot work.", agent.id), fix),
                    });
                    continue;
                }
            };
            findings.extend((at == 0).then(|| Finding::ok(format!("Agent {} uses {choice}.", agent.id))));
            let uses_login = choice.endpoint.is_none();
            if agent.entry.node.is_none() && programs_tried.insert((choice.runtime_id.clone(), uses_login)) {
                findings.extend(program(settings, machine, agent, &choice).await);
            }
            if models_tried.insert(choice.name()) {
                findings.extend(provider(settings, &choice).await);
            }
        }
    }
    findings
}

/// claude or codex, and the command that starts it.
pub fn cli_of(runtime: &Runtime) -> Option<(&'static Cli, &str)> {
    let (program, settings) = match runtime {
        Runtime::Claude(settings) => ("claude", settings),
        Runtime::Codex(settings) => ("codex", settings),
        Runtime::Acp(_) | Runtime::Plain(_) | Runtime::Embedded => return None,
    };
    Some((Cli::named(program)?, settings.command.as_deref().unwrap_or(program)))
}

async fn program(settings: &Settings, machine: &Machine, agent: &Agent, choice: &Choice) -> Vec<Finding> {
    let (Runtime::Claude(own) | Runtime::Codex(own) | Runtime::Acp(own) | Runtime::Plain(own)) = &choice.runtime else {
        return Vec::new();
    };
    let id = &choice.runtime_id;
    let trial = match Trial::offline(machine, &super::site(settings, agent)) {
        Ok(trial) => trial,
        Err(error) => return vec![Finding::error(format!("{id} cannot start: {error}"), "Change that setting.")],
    };
    // The backend's own `env` may hold a key that only the program knows how to use.
    let lacks_login = |program: &str| {
        let fix = format!("Sign in: openclaw-supervisor login {program}");
        match own.env.is_empty() {
            true => Finding::error(format!("{id} has neither a login nor a key."), fix),
            false => Finding::warning(format!("{id} has no login, so its `env` must hold a key."), fix),
        }
    };
    let Some((cli, command)) = cli_of(&choice.runtime) else {
        let program = if id.contains("codex") { "codex" } else { "claude" };
        let found = programs::presence(&trial, own.command.as_deref().unwrap_or(id));
        return [found].into_iter().chain((!choice.is_ready(settings)).then(|| lacks_login(program))).collect();
    };
    let version = match cli.version(&trial, command).await {
        Ok(version) => cli.judge(&version),
        Err(finding) => return vec![finding],
    };
    let sign_in = format!("openclaw-supervisor login {}", cli.program);
    match login_token_file(&choice.runtime, &settings.home.login(id)).filter(|_| choice.endpoint.is_none()) {
        Some(token) if choice.is_ready(settings) => vec![version, cli.login(&trial, command, &token, &sign_in).await],
        Some(_) => vec![version, lacks_login(cli.program)],
        None => vec![version],
    }
}

/// Asks the provider for its list of models with each key, which costs nothing.
pub async fn provider(settings: &Settings, choice: &Choice) -> Vec<Finding> {
    let Some(endpoint) = &choice.endpoint else { return Vec::new() };
    if endpoint.api == Api::Plugin {
        let id = &choice.provider;
        return vec![Finding::info(format!("{id} is a plugin; `openclaw-supervisor plugins check {id}` tries it."))];
    }
    let keyless = choice.credentials.is_empty().then_some(None);
    let credentials = choice.credentials.iter().map(Some).chain(keyless);
    join_all(credentials.map(|credential| try_key(settings, endpoint.clone(), &choice.model, credential))).await
}

async fn try_key(settings: &Settings, mut endpoint: Endpoint, model: &str, credential: Option<&Credential>) -> Finding {
    let url = endpoint.base_url.clone();
    let key = credential.map_or("no key".to_owned(), |it| format!("the key in {}", it.name));
    if credential.is_some_and(Credential::can_be_renewed) {
        return Finding::info(format!("{url} was not shown {key}, as that would renew it."));
    }
    let listing = async {
        if let Some(credential) = credential {
            Tokens::default().sign_in(&settings.home, &mut endpoint, credential, None).await?;
        }
        list_models(&endpoint).await
    };
    let is_there = "Start that server, or check the network and the provider's baseUrl.";
    let failure = match tokio::time::timeout(DEADLINE, listing).await {
        Err(_) => return Finding::error(format!("{url} did not answer within {DEADLINE:?}."), is_there),
        Ok(Err(failure)) => failure,
        Ok(Ok(models)) => {
            // Other providers also take names that they do not list.
            let has_it = models.iter().any(|it| it.id == model || it.id.strip_suffix(":latest") == Some(model));
            return match has_it || endpoint.api != Api::Ollama {
                true => Finding::ok(format!("{url} answers, with {key}.")),
                false => Finding::error(format!("{url} has no model {model}."), format!("Run: ollama pull {model}")),
            };
        }
    };
    let message = format!("{url}, with {key}: {failure}");
    let untried = || Finding::info(format!("{url} answers, but lists no models, so only a turn can try the key."));
    match failure.kind {
        // OpenAI's restricted keys may call a model and not list them.
        FailureKind::Auth if message.contains("api.model.read") => untried(),
        FailureKind::Auth => Finding::error(message, NEW_KEY),
        FailureKind::Billing => Finding::error(message, "Add credit to that account."),
        FailureKind::Unreachable | FailureKind::Config => Finding::error(message, is_there),
        FailureKind::Overloaded | FailureKind::RateLimit => Finding::warning(message, "Try again later."),
        _ => untried(),
    }
}
