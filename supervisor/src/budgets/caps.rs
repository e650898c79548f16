//! The caps that bear on a turn, and how much of each is used.

use anyhow::Result;
use serde::Serialize;

use super::settings::{BudgetSettings, Caps};
use crate::config::Settings;
use crate::schedule::user_zone;
use crate::store::Tx;
use crate::store::budgets::{self, Filter, Spend};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gauge {
    /// Where it is set.
    pub setting: String,
    /// Whose it is, in words.
    pub scope: String,
    /// A day, or a month.
    pub period: String,
    pub measure: Measure,
    pub used: f64,
    pub cap: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    Cost,
    Tokens,
    Turns,
}

impl Measure {
    fn name(self) -> &'static str {
        match self {
            Self::Cost => "cost",
            Self::Tokens => "tokens",
            Self::Turns => "turns",
        }
    }

    fn cap(self, caps: &Caps) -> Option<f64> {
        match self {
            Self::Cost => caps.cost.map(|dollars| dollars.0),
            Self::Tokens => caps.tokens.map(|tokens| tokens as f64),
            Self::Turns => caps.turns.map(f64::from),
        }
    }

    fn of(self, spend: &Spend) -> f64 {
        match self {
            Self::Cost => spend.cost + spend.assumed_cost,
            Self::Tokens => spend.tokens() as f64,
            Self::Turns => spend.turns as f64,
        }
    }
}

impl Gauge {
    pub fn is_spent(&self) -> bool {
        self.used >= self.cap
    }

    pub fn is_near(&self) -> bool {
        self.used * 5.0 >= self.cap * 4.0
    }

    /// Such as "$4.10 of $5.00 for the agent main on 2026-12-26".
    pub fn reading(&self) -> String {
        let Self { used, cap, scope, period, .. } = self;
        let amount = match self.measure {
            Measure::Cost => format!("{} of {}", dollars(*used), dollars(*cap)),
            measure => format!("{used} of {cap} {}", measure.name()),
        };
        format!("{amount} for {scope} {} {period}", if self.is_daily() { "on" } else { "in" })
    }

    pub fn pause(&self) -> String {
        let until = if self.is_daily() { "tomorrow" } else { "next month" };
        format!(
            "The budget is used up: {}. That work is paused until {until}, or until you raise {}.",
            self.reading(),
            self.setting
        )
    }

    fn is_daily(&self) -> bool {
        self.period.len() > MONTH
    }
}

/// How much of a day names its month.
const MONTH: usize = "YYYY-MM".len();

pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.1 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

/// The day that lies `back` days before today, where the owner lives.
pub fn day(settings: &Settings, back: u32) -> String {
    let today = chrono::Utc::now().with_timezone(&user_zone(settings)).date_naive();
    today.checked_sub_days(chrono::Days::new(back.into())).unwrap_or_default().to_string()
}

pub fn month(settings: &Settings) -> String {
    day(settings, 0)[..MONTH].to_owned()
}

/// Reads nothing where no cap is set.
pub fn on_turn(settings: &Settings, tx: &Tx, agent: &str, job: Option<&str>) -> Result<Vec<Gauge>> {
    let of_job = job.map(|job| of_job(settings, tx, job)).transpose()?;
    Ok([overall(settings, tx)?, of_agent(settings, tx, agent)?, of_job.unwrap_or_default()].concat())
}

/// Those of everything, of each agent, and of each job that has run this month.
pub fn all(settings: &Settings, tx: &Tx) -> Result<Vec<Gauge>> {
    const MAX_JOBS: u32 = 100;
    let mut gauges = overall(settings, tx)?;
    for agent in settings.agents.keys() {
        gauges.extend(of_agent(settings, tx, agent)?);
    }
    let this_month = Filter { from: &month(settings), ..Filter::default() };
    for (job, _) in budgets::grouped(tx, this_month, budgets::Grouping::Job, MAX_JOBS)? {
        gauges.extend(if job.is_empty() { Vec::new() } else { of_job(settings, tx, &job)? });
    }
    Ok(gauges)
}

fn overall(settings: &Settings, tx: &Tx) -> Result<Vec<Gauge>> {
    let all = &settings.config.budget;
    read(
        settings,
        tx,
        BudgetSettings { daily: all.daily, monthly: all.monthly },
        "budget",
        "all agents",
        Filter::default(),
    )
}

/// An agent's own section takes the place of the one in the defaults.
fn of_agent(settings: &Settings, tx: &Tx, id: &str) -> Result<Vec<Gauge>> {
    let own = settings.agents.get(id).filter(|agent| agent.entry.budget != BudgetSettings::default());
    let (budget, setting) = match own {
        Some(agent) => (agent.entry.budget, format!("{}.budget", agent.path)),
        None => (settings.config.agents.defaults.budget, "agents.defaults.budget".to_owned()),
    };
    read(settings, tx, budget, &setting, &format!("the agent {id}"), Filter { agent: Some(id), ..Filter::default() })
}

fn of_job(settings: &Settings, tx: &Tx, job: &str) -> Result<Vec<Gauge>> {
    let names = [job, job.strip_prefix("cron:").unwrap_or(job), "*"];
    let Some((name, budget)) = names.iter().find_map(|name| settings.config.budget.jobs.get_key_value(*name)) else {
        return Ok(Vec::new());
    };
    let filter = Filter { job: Some(job), ..Filter::default() };
    read(settings, tx, *budget, &format!("budget.jobs.{name}"), &format!("the job {job}"), filter)
}

fn read(
    settings: &Settings,
    tx: &Tx,
    budget: BudgetSettings,
    setting: &str,
    scope: &str,
    filter: Filter,
) -> Result<Vec<Gauge>> {
    let mut gauges = Vec::new();
    for (name, caps) in [("daily", budget.daily), ("monthly", budget.monthly)] {
        if caps == Caps::default() {
            continue;
        }
        let period = if name == "daily" { day(settings, 0) } else { month(settings) };
        let spend = budgets::total(tx, Filter { from: &period, ..filter })?;
        gauges.extend([Measure::Cost, Measure::Tokens, Measure::Turns].into_iter().filter_map(|measure| {
            Some(Gauge {
                cap: measure.cap(&caps)?,
                used: measure.of(&spend),
                setting: format!("{setting}.{name}.{}", measure.name()),
                scope: scope.to_owned(),
                period: period.clone(),
                measure,
            })
        }));
    }
    Ok(gauges)
}
