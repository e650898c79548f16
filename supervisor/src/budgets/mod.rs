//! What turns cost, and the caps on that. Usage goes to disk with the turn's next commit.

pub mod caps;
mod report;
mod settings;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use caps::{Gauge, Measure};
use openclaw_backends::Usage;
use parking_lot::Mutex;
pub use report::COMMANDS;
pub use settings::{BudgetSettings, GlobalBudget};

use crate::agents::choice::{self, Choice};
use crate::app::App;
use crate::config::Settings;
use crate::gate::Asker;
use crate::inbox::{Coded, Origin, Outcome};
use crate::store::Tx;
use crate::store::budgets::{self, Account, Spend};
use crate::store::inbox::{InboxId, Received};
use crate::{chats, tasks};

/// One meter for each running turn that has called a model.
#[derive(Default)]
pub struct Budgets(Mutex<HashMap<InboxId, Meter>>);

#[derive(Default)]
struct Meter {
    /// By model.
    unrecorded: Vec<(String, Spend)>,
}

/// Why no turn may start now, if a cap is reached. The owner is told, once.
pub fn spent(app: &Arc<App>, tx: &Tx, agent: &str, job: &str) -> Result<Option<String>> {
    let gauges = caps::on_turn(&app.settings(), tx, agent, Some(job))?;
    tell(app, tx, &gauges)?;
    Ok(gauges.iter().find(|gauge| gauge.is_spent()).map(Gauge::pause))
}

/// Counts a turn, or refuses it.
pub fn begin(app: &Arc<App>, tx: &Tx, first: &Received, model: &str) -> Result<()> {
    let (settings, account) = (app.settings(), account(first.id, &first.session_key, &first.envelope.origin));
    refuse(gauges(&settings, tx, &account)?.iter())?;
    budgets::add(tx, &account, &caps::day(&settings, 0), model, &Spend { turns: 1, ..Spend::default() })
}

/// Notes one call of a model.
pub fn step(asker: &Asker, choice: &Choice, usage: Usage) {
    let spend = priced(&asker.app.settings(), Some(choice), usage);
    asker.app.budgets.0.lock().entry(asker.turn).or_default().unrecorded.push((choice.name(), spend));
}

/// Between two steps: records the calls so far, and ends the turn if they have reached a cap.
pub async fn check_step(asker: &Asker) -> Result<()> {
    let steps = asker.app.budgets.0.lock().get_mut(&asker.turn).map(|meter| std::mem::take(&mut meter.unrecorded));
    let Some(steps) = steps else { return Ok(()) };
    let (app, account) = (asker.app.clone(), account(asker.turn, &asker.session.key, &asker.origin));
    let record = move |tx: &Tx| {
        let mut gauges = record(&app, tx, &account, &steps)?;
        // The turn that is running has been counted already.
        gauges.retain(|gauge| gauge.measure != Measure::Turns);
        tell(&app, tx, &gauges).map(|()| gauges)
    };
    refuse(asker.app.store.run(record).await?.iter())
}

/// Records the rest of a turn's usage, in the commit that ends it.
pub fn settled(app: &Arc<App>, tx: &Tx, messages: &[Received], outcome: &Outcome) -> Result<()> {
    let of_turn = messages.iter().find(|message| message.turn == Some(message.id));
    let Some(first) = of_turn.or(messages.first().filter(|_| outcome.has_code(Outcome::BUDGET))) else { return Ok(()) };
    let (settings, account) = (app.settings(), account(first.id, &first.session_key, &first.envelope.origin));
    let metered = app.budgets.0.lock().get(&first.id).map(|meter| meter.unrecorded.clone());
    // Some runtimes report their usage only as one sum.
    let whole = || {
        let model = outcome.model.clone()?;
        let agent = settings.agents.get(account.session.agent());
        let choice = agent.and_then(|agent| choice::named(&settings, agent, &model).ok());
        Some(vec![(model, priced(&settings, choice.as_ref(), outcome.usage))])
    };
    let gauges = record(app, tx, &account, &metered.or_else(whole).unwrap_or_default())?;
    let (finished, turn) = (app.clone(), first.id);
    tx.after_commit(move || drop(finished.budgets.0.lock().remove(&turn)));
    tell(app, tx, &gauges)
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
    gauges(&settings, tx, account)
}

fn refuse<'a>(mut gauges: impl Iterator<Item = &'a Gauge>) -> Result<()> {
    match gauges.find(|gauge| gauge.is_spent()) {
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
            chats::tell_owners(app, tx, openclaw_channels::format::literal(&text))?;
        }
    }
    Ok(())
}

/// A count comes from outside, so it is capped where the sums could overflow.
fn priced(settings: &Settings, choice: Option<&Choice>, usage: Usage) -> Spend {
    let [input, output, cache_read, cache_write] = [usage.input, usage.output, usage.cache_read, usage.cache_write]
        .map(|count| i64::from(u32::try_from(count).unwrap_or(u32::MAX)));
    let spend = Spend { input, output, cache_read, cache_write, ..Spend::default() };
    match choice.and_then(|choice| choice.price) {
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
