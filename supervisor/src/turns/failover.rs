//! A turn with a model: one attempt after another, until a model has answered or none is left.

use anyhow::{Result, anyhow, ensure};
use openclaw_backends::{FailureKind, Message, Runtime};

use super::progress::Progress;
use super::recall::Opening;
use super::{Chain, Ledger, Turn, agent};
use crate::agents::Warm;
use crate::agents::choice::Choice;
use crate::gate::Asker;
use crate::inbox::{Outcome, Profile, Status};
use crate::lanes::Controls;
use crate::models::Failover;
use crate::store::{Tx, transcript};

pub async fn run(
    turn: &Turn,
    chain: Chain,
    mut opening: Opening,
    ledger: &Ledger,
    controls: &Controls,
    warm: &mut Option<Warm>,
) -> Result<Outcome> {
    let mut progress = Progress::start(turn.app(), turn.first());
    if turn.was_cut_off && !turn.asker.options.compact {
        opening = Box::pin(agent::after_cut(turn)).await?;
    }
    let mut chain = chain.map_err(|problem| anyhow!(problem))?;
    if turn.asker.options.compact {
        chain.retain(|choice| choice.runtime == Runtime::Embedded);
        ensure!(!chain.is_empty(), "Only the embedded loop compacts when asked.");
    }
    let (mut failover, mut notices) = (Failover::new(turn.app(), &chain), Vec::new());
    let superseded = || Outcome::new(Status::Aborted, "A newer message took its place.");

    let (end, choice) = loop {
        let next = controls.interrupt.run_until_cancelled(failover.next()).await;
        notices.extend(tell(&turn.asker, failover.take_notices()).await?);
        let Some(choice) = next.transpose()? else { return Ok(superseded()) };
        // Its process holds the lane, which the next one needs.
        if let Some(earlier) = warm.take() {
            earlier.agent.shutdown().await;
        }
        let attempt =
            agent::attempt(&turn.with(&choice), &choice, &mut opening, ledger, &mut progress, controls, warm).await?;
        if attempt.has_advanced || attempt.result.as_ref().is_ok_and(|end| !end.interrupted) {
            failover.succeeded();
        }
        let failure = match attempt.result {
            Ok(end) => break (end, choice),
            Err(failure) => failure,
        };
        // Another attempt goes on from the transcript, which must then hold all that this one did.
        let is_on_record = choice.runtime.reports_every_call() && failure.kind != FailureKind::Crashed;
        // A plain CLI is first launched by its turn.
        let has_run = attempt.has_started && failure.kind != FailureKind::MissingProgram;
        if has_run && !is_on_record {
            return Err(failure.into());
        }
        failover.failed(failure)?;
        keep_last_words(&turn.asker, ledger).await?;
        progress.message(&Message::assistant(""));
    };

    if turn.asker.origin.profile() == Profile::Owner {
        notices.into_iter().chain(failover.stand_in()).for_each(|note| ledger.advise(&turn.asker, &note));
    }
    let outcome = match end.text.trim() {
        _ if end.interrupted => superseded(),
        // From a job or a hook, no words are silence.
        "" if turn.asker.origin.as_delegate().is_none_or(|it| it.depth > 0) => {
            Outcome::ok("The agent finished without a reply.")
        }
        _ => Outcome::ok(&end.text),
    };
    Ok(Outcome { model: Some(choice.name()), ..outcome })
}

/// Sends `notices` to the owners. If one of them is the asker, they are returned to go with the reply.
async fn tell(asker: &Asker, notices: Vec<String>) -> Result<Vec<String>> {
    if notices.is_empty() || asker.origin.profile() == Profile::Owner && asker.origin.as_delegate().is_none() {
        return Ok(notices);
    }
    let (app, text) = (asker.app.clone(), notices.join("\n"));
    asker.app.store.run(move |tx| crate::chats::tell_owners(&app, tx, text)).await?;
    Ok(Vec::new())
}

async fn keep_last_words(asker: &Asker, ledger: &Ledger) -> Result<()> {
    let Some(message) = ledger.hold(asker, None) else { return Ok(()) };
    let (session, id, profile) = (asker.session.clone(), asker.turn, asker.origin.profile());
    asker.app.store.run(move |tx: &Tx| transcript::append(tx, &session, id, profile.name(), &message)).await
}

impl Turn {
    /// The same turn on another model, for which the tool policy may differ.
    fn with(&self, choice: &Choice) -> Self {
        Self {
            asker: Asker { model: choice.name(), ..self.asker.clone() },
            messages: self.messages.clone(),
            was_cut_off: false,
            workplace: self.workplace.clone(),
        }
    }
}
