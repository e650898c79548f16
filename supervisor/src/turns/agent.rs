//! A turn with a model: get the session's agent, put the prompt to it, and cope with its failures.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use openclaw_backends::{Agent, AgentSpec, Failure, FailureKind, Runtime, is_signed_in};

use super::exchange::Exchange;
use super::progress::Progress;
use super::{Input, Ledger, Turn, cut_off};
use crate::agents::choice::Choice;
use crate::agents::{CellLauncher, Fingerprint, Warm, system_prompt};
use crate::inbox::{Outcome, Status};
use crate::lanes::Controls;
use crate::store::{approvals, sessions};
use crate::tools;

const MAX_ATTEMPTS: u32 = 3;

pub async fn run(
    turn: &Turn,
    mut input: Input,
    ledger: &Ledger,
    controls: &Controls,
    warm: &mut Option<Warm>,
) -> Result<Outcome> {
    let (app, key, id) = (turn.app(), &turn.asker.session.key, turn.asker.turn);
    let mut progress = Progress::start(app, turn.first());
    let mut was_cut_off = turn.was_cut_off;
    let mut attempt = 0;
    let (end, choice) = loop {
        attempt += 1;
        if was_cut_off {
            let prompt = cut_off::settle(turn).await?.into_prompt(turn);
            let (asker, choice) = (turn.asker.clone(), turn.choice.clone().ok());
            input = app.store.run(move |tx| super::input(tx, &asker, choice.as_ref(), prompt)).await?;
        }
        let choice = turn.choice.as_ref().map_err(|problem| anyhow!("{problem}"))?;
        let (failure, started) = match acquire(turn, choice).await? {
            Err(failure) => (failure, false),
            Ok(acquired) => {
                let agent = &mut warm.insert(acquired).agent;
                match Exchange::new(turn, choice, ledger, &mut progress).run(agent, &input, &controls.interrupt).await?
                {
                    Ok(end) => break (end, choice),
                    Err(failure) => (failure, true),
                }
            }
        };

        if failure.kind == FailureKind::Crashed {
            app.pool.note_crash(key);
        }
        if let Some(workplace) = turn.workplace.get() {
            ledger.note_blocked(&workplace.cell.explain(&failure.message));
        }
        let was_asking = started && !app.store.run(move |tx| approvals::unredeemed(tx, id)).await?.is_empty();
        match failure.kind {
            _ if attempt == MAX_ATTEMPTS => return Err(failure.into()),
            FailureKind::ResumeLost => forget_conversation(turn, choice, ledger).await?,
            // Once it had the prompt it may have acted on it, so only a question that it left open goes on.
            FailureKind::Crashed if !started || was_asking => {}
            _ => return Err(failure.into()),
        }
        was_cut_off = was_asking;
        *warm = None;
    };

    let outcome = match end.text.trim() {
        _ if end.interrupted => Outcome::new(Status::Aborted, "A newer message took its place."),
        "" => Outcome::ok("The agent finished without a reply."),
        _ => Outcome::ok(&end.text),
    };
    Ok(Outcome { usage: end.usage, model: Some(choice.name()), ..outcome })
}

/// The session's warm agent if it still fits, else a new one that resumes the conversation.
async fn acquire(turn: &Turn, choice: &Choice) -> Result<Result<Warm, Failure>> {
    let (app, session) = (turn.app(), &turn.asker.session);
    let (settings, judge) = (app.settings(), turn.asker.judge()?);
    let agent = turn.asker.agent()?;
    let fingerprint = Fingerprint {
        conversation: (session.id, session.epoch),
        profile: turn.asker.origin.profile(),
        choice: choice.clone(),
        node: agent.entry.node.clone(),
        sandbox: agent.sandbox.clone(),
        workspaces: settings.agents.values().chain([&agent]).map(|agent| agent.workspace.clone()).collect(),
        path_prepend: judge.commands.path_prepend().to_vec(),
        prompt: system_prompt::fingerprint(&turn.asker, &agent).await,
        tools: tools::offered(&turn.asker, &judge).await,
    };
    if let Some(warm) = app.pool.take(&session.key, &fingerprint) {
        if let Some(workplace) = &warm.workplace {
            workplace.hosts.follow(turn.asker.clone());
            let _ = turn.workplace.set(workplace.clone());
        }
        return Ok(Ok(warm));
    }

    let (asker, cwd) = (turn.asker.clone(), agent.workspace.clone());
    let mut spec = AgentSpec {
        runtime: choice.runtime.clone(),
        model: choice.model_to_ask_for(),
        thinking: None,
        system_prompt: tokio::task::spawn_blocking(move || system_prompt::build(&asker, &agent)).await?,
        tools: fingerprint.tools.clone(),
        cwd,
        state_dir: Default::default(),
        login_dir: settings.home.login(&choice.runtime_id),
        signed_in: is_signed_in(&choice.runtime, &settings.home.login(&choice.runtime_id)),
        endpoint: choice.endpoint.clone(),
        resume: None,
    };
    if choice.runtime == Runtime::Embedded {
        let started = Agent::start(spec, Arc::new(crate::agents::NoChildren)).await;
        return Ok(started.map(|agent| Warm { agent, fingerprint, workplace: None, _token: None }));
    }

    app.pool.back_off(&session.key).await;
    let workplace = turn.workplace().await?.clone();
    let (launcher, stand_in) = CellLauncher::new(workplace.cell.clone(), choice.endpoint.as_ref())?;
    let (stored, runtime, profile) = (session.clone(), choice.runtime_id.clone(), fingerprint.profile.clone());
    spec.resume = app.store.run(move |tx| sessions::conversation(tx, &stored, &runtime, profile.name())).await?;
    (spec.cwd, spec.state_dir, spec.endpoint) =
        (workplace.cell.workspace().to_owned(), workplace.state.clone(), stand_in);
    let token = Some(app.pool.admit(&settings.config.agents.defaults));
    let started = Agent::start(spec, Arc::new(launcher)).await;
    Ok(started.map(|agent| Warm { agent, fingerprint, workplace: Some(workplace), _token: token }))
}

async fn forget_conversation(turn: &Turn, choice: &Choice, ledger: &Ledger) -> Result<()> {
    ledger.note(format!(
        "Note: {} could not resume the earlier conversation, so it started afresh without it.",
        choice.runtime_id
    ));
    let (session, runtime, profile) =
        (turn.asker.session.clone(), choice.runtime_id.clone(), turn.asker.origin.profile());
    turn.app().store.run(move |tx| sessions::forget_conversation(tx, &session, &runtime, profile.name())).await
}
