//! What turns cost, and the caps on that. Usage goes to disk with the turn's next commit.

pub mod caps;
mod report;
mod settings;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use caps::{Gauge, Measure};
use openclaw_backends::Usage;
use openclaw_policies::Decision;
use openclaw_policies::hosts::HostRules;
use parking_lot::Mutex;
pub use report::COMMANDS;
pub use settings::{BudgetSettings, GlobalBudget};

use crate::agents::choice::Choice;
use crate::app::App;
use crate::config::Settings;
use crate::gate::Asker;
use crate::inbox::{Coded, Origin, Outcome};
use crate::store::Tx;
use crate::store::budgets::{self, Account, Spend};
use crate::store::inbox::{InboxId, Received};
use crate::{chats, metrics, tasks};

/// The calls of each running turn that are not yet on disk, with their models.
#[derive(Default)]
pub struct Budgets(Mutex<HashMap<InboxId, Vec<(String, Spend)>>>);

/// Why no turn may start now, if a cap is reached. The owner is told, once.
pub fn spent(app: &Arc<App>, tx: &Tx, agent: &str, job: &str) -> Result<Option<String>> {
    let gauges = caps::on_turn(&app.settings(), tx, agent, Some(job))?;
    tell(app, tx, &gauges)?;
    Ok(gauges.iter().find(|gauge| gauge.is_spent()).map(Gauge::pause))
}

/// Counts a turn, or refuses it. One that goes on after a restart is not counted again.
pub fn begin(app: &Arc<App>, tx: &Tx, first: &Received, model: &str) -> Result<()> {
    let (settings, account) = (app.settings(), account(first.id, &first.session_key, &first.envelope.origin));
    let gauges = gauges(&settings, tx, &account)?;
    if budgets::is_counted(tx, first.id)? {
        return refuse(&within_a_turn(gauges));
    }
    refuse(&gauges)?;
    budgets::add(tx, &account, &caps::day(&settings, 0), model, &Spend { turns: 1, ..Spend::default() })
}

/// Notes one call of a model, or what a runtime reports only at the end of its turn.
pub fn step(asker: &Asker, choice: &Choice, usage: Usage) {
    let spend = priced(&asker.app.settings(), choice, usage);
    if spend.tokens() > 0 {
        asker.app.budgets.0.lock().entry(asker.turn).or_default().push((choice.name(), spend));
    }
}

/// Between two steps: records the calls so far, and ends the turn if they have reached a cap.
pub async fn check_step(asker: &Asker) -> Result<()> {
    let Some(steps) = asker.app.budgets.0.lock().get_mut(&asker.turn).map(std::mem::take) else { return Ok(()) };
    let (app, account) = (asker.app.clone(), account(asker.turn, &asker.session.key, &asker.origin));
    let record = move |tx: &Tx| {
        let gauges = within_a_turn(record(&app, tx, &account, &steps)?);
        tell(&app, tx, &gauges).map(|()| gauges)
    };
    refuse(&asker.app.store.run(record).await?)
}

/// Records the rest of a turn's usage, in the commit that ends it.
pub fn settled(app: &Arc<App>, tx: &Tx, messages: &[Received], outcome: &Outcome) -> Result<()> {
    let of_turn = messages.iter().find(|message| message.turn == Some(message.id));
    let Some(first) = of_turn.or(messages.first().filter(|_| outcome.has_code(Outcome::BUDGET))) else { return Ok(()) };
    let steps = app.budgets.0.lock().get(&first.id).cloned().unwrap_or_default();
    let gauges = record(app, tx, &account(first.id, &first.session_key, &first.envelope.origin), &steps)?;
    let (finished, turn) = (app.clone(), first.id);
    tx.after_commit(move || drop(finished.budgets.0.lock().remove(&turn)));
    tell(app, tx, &gauges)
}

/// A turn that has been counted may use the last of a cap on turns.
fn within_a_turn(mut gauges: Vec<Gauge>) -> Vec<Gauge> {
    gauges.retain(|gauge| gauge.measure != Measure::Turns);
    gauges
}

fn account(turn: InboxId, session: &openclaw_protocol::session_key::SessionKey, origin: &Origin) -> Account {
    Account { turn, session: session.clone(), job: tasks::job_of(origin).map(str::to_owned) }
}

fn gauges(settings: &Settings, tx: &Tx, account: &Account) -> Result<Vec<Gauge>> {
    caps::on_turn(settings, tx, account.session.agent(), account.job.as_deref())
}

fn record(app: &App, tx: &Tx, account: &Account, steps: &[(String, Spend)]) -> Result<Vec<Gauge>> {
    let settings = app.settings();
    let day = caps::day(&settings, 0);
    steps.iter().try_for_each(|(model, spend)| budgets::add(tx, account, &day, model, spend))?;
    steps.iter().for_each(|(model, spend)| metrics::spent(tx, account.session.agent(), model, spend));
    gauges(&settings, tx, account)
}

fn refuse(gauges: &[Gauge]) -> Result<()> {
    match gauges.iter().find(|gauge| gauge.is_spent()) {
        Some(gauge) => bail!(Coded(Outcome::BUDGET, gauge.pause())),
        None => Ok(()),
    }
}

/// Once for each cap, period and level. A cap that is raised counts as another.
fn tell(app: &Arc<App>, tx: &Tx, gauges: &[Gauge]) -> Result<()> {
    for gauge in gauges.iter().filter(|gauge| gauge.is_near()) {
        let Gauge { setting, scope, period, cap, .. } = gauge;
        if budgets::note(tx, &serde_json::json!([setting, scope, period, cap, gauge.is_spent()]).to_string())? {
            let warning = || format!("The budget is nearly used up: {} ({setting}).", gauge.reading());
            let text = if gauge.is_spent() { gauge.pause() } else { warning() };
            chats::tell_owners(app, tx, text)?;
        }
    }
    Ok(())
}

/// A count comes from outside, so it is capped where the sums could overflow.
fn priced(settings: &Settings, choice: &Choice, usage: Usage) -> Spend {
    let [input, output, cache_read, cache_write] = [usage.input, usage.output, usage.cache_read, usage.cache_write]
        .map(|count| i64::from(u32::try_from(count).unwrap_or(u32::MAX)));
    let spend = Spend { input, output, cache_read, cache_write, ..Spend::default() };
    let may_be_free = || choice.endpoint.as_ref().is_some_and(|endpoint| is_self_hosted(&endpoint.base_url));
    match choice.price.filter(|price| price.input + price.output > 0.0 || may_be_free()) {
        Some(price) => Spend { cost: price.of(&usage), ..spend },
        None => {
            // Caches are commonly read at a tenth of the price, and written at a quarter more.
            let price = settings.config.budget.unknown_price;
            let read = input as f64 + cache_read as f64 / 10.0 + cache_write as f64 * 1.25;
            let assumed_cost = (read * price.input.0 + output as f64 * price.output.0) / 1e6;
            Spend { unpriced_tokens: spend.tokens(), assumed_cost, ..spend }
        }
    }
}

/// Only then does a price of zero mean free: OpenClaw's configs also write it for a price that is not known.
fn is_self_hosted(base_url: &str) -> bool {
    let host = url::Url::parse(base_url).ok().and_then(|url| Some(url.host_str()?.trim_matches(['[', ']']).to_owned()));
    host.is_some_and(|host| HostRules::default().check_name(&host, 443).decision == Decision::Deny)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_ones_own_server_is_taken_to_be_free() {
        let own = ["http://localhost:11434", "http://127.0.0.1/v1", "http://[::1]:8080", "https://192.168.1.9"];
        assert_eq!(own.map(super::is_self_hosted), [true; 4]);
        assert_eq!(["https://models.example/v1", "https://8.8.8.8", ""].map(super::is_self_hosted), [false; 3]);
    }
}
