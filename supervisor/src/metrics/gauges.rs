//! What is measured only when someone asks.

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use super::catalogue::*;
use super::registry::{Readings, labels};
use crate::app::App;
use crate::chats;
use crate::store::sessions::{self, Filter};
use crate::store::{Tx, approvals, outbox, tasks};

pub fn added_to(mut readings: Readings, app: &App, tx: &Tx) -> Result<Readings> {
    let mut set = |metric, pairs: &[(&'static str, &str)], value: f64| readings.add(metric, &labels(pairs), value);
    let (running, waiting) = app.lanes.total_load();
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    set(BUILD, &[("version", env!("CARGO_PKG_VERSION"))], 1.0);
    set(RUNNING, &[], running as f64);
    set(WAITING, &[], waiting as f64);
    set(APPROVALS, &[], approvals::count_pending(tx)? as f64);
    set(TASKS, &[], tasks::count_open(tx)? as f64);
    set(SESSIONS, &[], sessions::count(tx, &Filter::default())? as f64);
    set(AGENTS, &[], app.pool.processes() as f64);
    set(CLIENTS, &[], app.events.listeners().len() as f64);
    set(CONFIG_OK, &[], app.config_error.lock().is_none().into());
    set(DATABASE, &[], tx.one(size, [], |row| row.get(0))?.unwrap_or_default());
    for health in chats::health(app) {
        let account = [("account", health.account_id.as_str()), ("channel", &health.channel)];
        set(CHANNEL_UP, &account, (serde_json::json!(health.state) == "healthy").into());
        set(OUTBOX, &account, 0.0);
    }
    for (route, count) in outbox::routes(tx)? {
        set(OUTBOX, &[("account", &route.account), ("channel", &route.channel)], count.into());
    }
    for node in app.nodes.list() {
        set(NODE_UP, &[("node", &node.name)], node.connected.into());
    }

    let used = getrusage(UsageWho::RUSAGE_SELF)?;
    let peak_unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    set(MEMORY, &[("kind", "rss_peak")], used.max_rss() as f64 * peak_unit);
    resident_bytes().into_iter().for_each(|bytes| set(MEMORY, &[("kind", "rss")], bytes));
    set(CPU, &[], (used.user_time() + used.system_time()).num_microseconds() as f64 / 1e6);
    set(START, &[], app.started_at as f64 / 1e3);
    Ok(readings)
}

/// On Linux.
fn resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    Some(size.parse::<f64>().ok()? * 1024.0)
}
