//! Sends metrics, traces and logs to an OpenTelemetry collector. Until one is configured, nothing here runs.

mod messages;
mod protobuf;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use openclaw_backends::retry_after;
use openclaw_node::logs::{self, Query, Record};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode, redirect};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::settings::Collector;
use super::spans;
use crate::app::App;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const USER_AGENT: &str = concat!("openclaw-supervisor/", env!("CARGO_PKG_VERSION"));
const LAST_FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Exporter(Mutex<Progress>);

#[derive(Default)]
struct Progress {
    client: Option<Client>,
    /// How much of the log has been sent.
    cursor: Option<u64>,
    is_failing: bool,
    has_seen_objection: bool,
    /// The collector has asked for a pause.
    not_before: Option<Instant>,
}

pub async fn export(app: Arc<App>) {
    let mut changes = app.settings_changes();
    loop {
        let Ok(Some(collector)) = Collector::of(&app.settings()) else {
            spans::sample(0.0);
            *app.telemetry.0.lock().await = Progress::default();
            let _ = changes.changed().await;
            continue;
        };
        spans::sample(if collector.traces.is_some() { collector.sample_rate } else { 0.0 });
        let mut progress = app.telemetry.0.lock().await;
        let end = || Some(logs::tail(&app.settings().home.log(), Query::default()).ok()?.cursor);
        progress.cursor = collector.logs.as_ref().and_then(|_| progress.cursor.or_else(end));
        tokio::select! {
            biased;
            _ = changes.changed() => {
                // It may be another collector now.
                progress.not_before = None;
                continue;
            }
            () = sleep(collector.interval) => {}
            () = spans::BATCH_IS_FULL.notified() => {}
        }
        progress.flush(&app, &collector).await;
    }
}

/// Once the tasks have been stopped.
pub async fn shutdown(app: &Arc<App>) {
    if let Ok(Some(collector)) = Collector::of(&app.settings()) {
        let _ = timeout(LAST_FLUSH_TIMEOUT, async { app.telemetry.0.lock().await.flush(app, &collector).await }).await;
    }
}

impl Progress {
    /// An outage is logged once, however long it lasts.
    async fn flush(&mut self, app: &Arc<App>, collector: &Collector) {
        let sent = [self.traces(collector).await, self.metrics(app, collector).await, self.logs(app, collector).await];
        let problem = sent.into_iter().find_map(Result::err);
        match (&problem, self.is_failing) {
            (Some(problem), false) => tracing::warn!("cannot send telemetry (diagnostics.otel): {problem:#}"),
            (None, true) => tracing::info!("telemetry is being sent again"),
            _ => {}
        }
        self.is_failing = problem.is_some();
    }

    async fn traces(&mut self, collector: &Collector) -> Result<()> {
        let spans = spans::take();
        let Some(url) = collector.traces.as_ref().filter(|_| !spans.is_empty()) else { return Ok(()) };
        let sent = self.post(collector, url, messages::traces(collector, &spans)).await;
        if sent.as_ref().is_err_and(may_pass) {
            spans::put_back(spans);
        }
        sent
    }

    /// They are totals, so the next ones make up for any that are lost.
    async fn metrics(&mut self, app: &Arc<App>, collector: &Collector) -> Result<()> {
        let Some(url) = &collector.metrics else { return Ok(()) };
        self.post(collector, url, messages::metrics(collector, &super::read(app).await?, app.started_at)).await
    }

    /// The log's own file is the queue.
    async fn logs(&mut self, app: &App, collector: &Collector) -> Result<()> {
        let Some(url) = &collector.logs else { return Ok(()) };
        let (path, query) = (app.settings().home.log(), Query::since(self.cursor));
        let tail = tokio::task::spawn_blocking(move || logs::tail(&path, query)).await??;
        let records: Vec<_> = tail.lines.iter().filter_map(|line| Record::parse(line)).collect();
        if records.is_empty() {
            return Ok(());
        }
        let sent = self.post(collector, url, messages::logs(collector, &records)).await;
        if !sent.as_ref().is_err_and(may_pass) {
            self.cursor = Some(tail.cursor);
        }
        sent
    }

    async fn post(&mut self, collector: &Collector, url: &Url, body: Vec<u8>) -> Result<()> {
        ensure!(self.not_before.is_none_or(|end| end <= Instant::now()), "the collector has asked for a pause");
        let client = match &self.client {
            Some(client) => client,
            // A redirect would take the headers elsewhere.
            None => {
                self.client.insert(Client::builder().user_agent(USER_AGENT).redirect(redirect::Policy::none()).build()?)
            }
        };
        let request = client.post(url.clone()).headers(collector.headers.clone()).timeout(REQUEST_TIMEOUT);
        let response = request.header(CONTENT_TYPE, "application/x-protobuf").body(body).send().await;
        // The rest of the address may hold a key.
        let place = || url.origin().ascii_serialization();
        let mut response = response.map_err(reqwest::Error::without_url).with_context(place)?;
        if !response.status().is_success() {
            self.not_before = retry_after(response.headers()).map(|pause| Instant::now() + pause.min(LONGEST_PAUSE));
            return Err(anyhow::Error::msg(response.status()).context(place()));
        }
        // Field 1, `partial_success`, with something in it.
        let objects = matches!(response.chunk().await.ok().flatten().as_deref(), Some([0x0a, 1..=255, ..]));
        if objects && !std::mem::replace(&mut self.has_seen_objection, true) {
            tracing::warn!("{} objects to a part of the telemetry (diagnostics.otel); see its own log", place());
        }
        Ok(())
    }
}

/// Whether the protocol says to send the same again.
fn may_pass(error: &anyhow::Error) -> bool {
    error.downcast_ref::<StatusCode>().is_none_or(|status| matches!(status.as_u16(), 429 | 502..=504))
}
