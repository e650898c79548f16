//! A plugin's chat command: a turn with no model.

use openclaw_backends::Message;

use super::{Ledger, Turn};
use crate::inbox::Outcome;
use crate::plugins::commands;

pub async fn run(turn: &Turn, plugin: &str, ledger: &Ledger) -> Outcome {
    let outcome = if turn.was_cut_off {
        Outcome::error("The supervisor restarted, and does not run a command twice. It may have taken effect.")
    } else {
        let answer = commands::run(&turn.asker, plugin, &turn.first().envelope.text).await;
        answer.map_or_else(|error| Outcome::error(format!("No answer, as {error}")), Outcome::ok)
    };
    ledger.hold(&turn.asker, Some(Message::assistant(&outcome.text)));
    outcome
}
