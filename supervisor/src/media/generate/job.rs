//! One order, from its task's start to its files. Each step is on disk before it is taken, so none is paid for twice.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use openclaw_protocol::session_key::SessionKey;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Maker, Order, Progress, maker};
use crate::app::App;
use crate::clock::{self, Millis};
use crate::gate::Asker;
use crate::media::service;
use crate::media::{Content, Kind, expiry};
use crate::places::Tenant;
use crate::store::{self, Tx};
use crate::tasks::{self, Notify, Owner, State, Task};

const MAX_OPEN: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// For one question about a job, the download of its files included.
const CHECK_DEADLINE: Duration = Duration::from_secs(300);
const CANCEL_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub task: String,
    kind: Kind,
    order: Order,
    /// The first is the one at work.
    models: Vec<String>,
    step: Step,
    /// Why the earlier ones did not manage it.
    failures: Vec<String>,
    timed_out: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "at", rename_all = "camelCase")]
enum Step {
    Unsent,
    Sending,
    Accepted { ticket: Value, deadline: Millis },
}

/// While it lives, the task's result goes to a tool call and causes no turn.
struct Awaited<'a>(&'a App, String);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.media.awaited.lock().remove(&self.1);
    }
}

/// Returns the task once it has ended, or after `patience`. Then its result comes as a message.
pub async fn start(
    asker: &Asker,
    kind: Kind,
    order: Order,
    models: Vec<String>,
    picture: Option<Content>,
    patience: Duration,
) -> Result<Task> {
    let app = &asker.app;
    // Under a key of its own, as the end of a turn or a subagent says nothing of it.
    let session = SessionKey::parse(&format!("media:{}", crate::random::uuid()), asker.session.key.agent())?;
    let title = format!("{}: {}", kind.name(), order.prompt.trim());
    let mut task = Task::new(tasks::Kind::Media, &title, session, asker.origin.clone());
    task.owner =
        Some(Owner { session: asker.session.key.clone(), origin: asker.origin.clone(), turn: Some(asker.turn) });
    (task.state, task.started_at) = (State::Running, Some(task.created_at));
    task.set_notify(Notify::DoneOnly);
    let id = task.id.clone();
    let job = Job { task: id.clone(), kind, order, models, step: Step::Unsent, failures: Vec::new(), timed_out: false };

    app.media.awaited.lock().insert(id.clone());
    let _awaited = Awaited(app, id.clone());
    let starting = app.clone();
    let begin = move |tx: &Tx| {
        ensure!(store::media::jobs(tx)?.len() < MAX_OPEN, "{MAX_OPEN} images and videos are being made already");
        tasks::save(&starting, tx, &task)?;
        store::media::add_job(tx, &job, picture.as_ref().map(|picture| &picture.bytes[..]))?;
        launch(&starting, tx, job);
        Ok(())
    };
    app.store.run(begin).await?;
    let _ = tokio::time::timeout(patience, ended(app, &id)).await;
    let leaving = app.clone();
    let leave = move |tx: &Tx| {
        // In the store's order, so that the result goes exactly one way.
        leaving.media.awaited.lock().remove(&id);
        store::tasks::find(tx, &id)?.context("the task is gone")
    };
    app.store.run(leave).await
}

pub fn resume(app: &Arc<App>, tx: &Tx) -> Result<()> {
    store::media::jobs(tx)?.into_iter().for_each(|job| launch(app, tx, job));
    Ok(())
}

fn launch(app: &Arc<App>, tx: &Tx, job: Job) {
    let app = app.clone();
    tx.after_commit(move || app.clone().spawn(run(app, job)));
}

async fn run(app: Arc<App>, mut job: Job) {
    let id = job.task.clone();
    let ending = tokio::select! {
        biased;
        () = ended(&app, &id) => None,
        ending = job.work(&app) => Some(ending),
    };
    if ending.is_none() {
        job.withdraw(&app).await;
    }
    let store = app.store.clone();
    let finish = move |tx: &Tx| {
        store::media::remove_job(tx, &id)?;
        let (Some((state, result)), Some(mut task)) = (ending, store::tasks::find(tx, &id)?) else { return Ok(()) };
        if task.is_open() && app.media.awaited.lock().contains(&id) {
            task.set_notify(Notify::Silent);
            store::tasks::save(tx, &task)?;
        }
        tasks::end(&app, tx, &id, state, &result)
    };
    store.persist(finish).await;
}

async fn ended(app: &App, id: &str) {
    loop {
        let (rung, id) = (app.task_ended.notified(), id.to_owned());
        if app.store.persist(move |tx| Ok(store::tasks::find(tx, &id)?.is_none_or(|task| !task.is_open()))).await {
            return;
        }
        rung.await;
    }
}

impl Job {
    async fn work(&mut self, app: &Arc<App>) -> (State, String) {
        if matches!(self.step, Step::Sending) {
            let why =
                "The supervisor stopped before the provider answered. It may have charged, so nothing was sent again.";
            return (State::Lost, why.into());
        }
        while let Some(model) = self.models.first().cloned() {
            match self.attempt(app, &model).await {
                Ok(files) => {
                    return match self.deliver(app, &files).await {
                        Ok(lines) => (State::Succeeded, lines),
                        Err(error) => (State::Failed, format!("{model} made it, but: {error:#}")),
                    };
                }
                Err(error) => self.failures.push(service::failure(&model, &error)),
            }
            self.models.remove(0);
            self.reach(app, Step::Unsent).await;
        }
        (if self.timed_out { State::TimedOut } else { State::Failed }, self.failures.join("; "))
    }

    async fn attempt(&mut self, app: &App, model: &str) -> Result<Vec<Content>> {
        let settings = app.settings();
        let maker = maker(&settings, model)?;
        let usual = if self.kind == Kind::Video { 20 * 60_000 } else { 5 * 60_000 };
        let limit = settings.config.media.makers.of(self.kind).timeout_ms.map_or(usual, NonZeroU32::get);
        let limit = Duration::from_millis(limit.into());
        self.timed_out = false;
        let mut progress = None;
        if !matches!(self.step, Step::Accepted { .. }) {
            let id = self.task.clone();
            let picture = app.store.run(move |tx| store::media::picture_of(tx, &id)).await?.map(Content::new);
            self.reach(app, Step::Sending).await;
            let deadline = clock::after(clock::now(), limit);
            let submitted = tokio::time::timeout(limit, maker.submit(self.kind, &self.order, picture.as_ref())).await;
            progress = submitted.ok().transpose()?;
            if let Some(Progress::Accepted(ticket)) = progress.take_if(|it| matches!(it, Progress::Accepted(_))) {
                self.reach(app, Step::Accepted { ticket, deadline }).await;
            }
        }
        if let Step::Accepted { ticket, deadline } = &self.step {
            progress = follow(&*maker, ticket, *deadline).await?;
        }
        match progress {
            Some(Progress::Done(files)) if !files.is_empty() && files.iter().all(|it| it.kind == self.kind) => {
                Ok(files)
            }
            Some(Progress::Done(_)) => bail!("what it made is no {}", self.kind.name()),
            Some(Progress::Failed(why)) => bail!(why),
            Some(Progress::Accepted(_) | Progress::Working) | None => {
                self.withdraw(app).await;
                self.timed_out = true;
                bail!("not done within {} (timeoutMs)", humantime::format_duration(limit))
            }
        }
    }

    async fn reach(&mut self, app: &App, step: Step) {
        self.step = step;
        let job = self.clone();
        app.store.persist(move |tx| store::media::save_job(tx, &job)).await;
    }

    async fn withdraw(&self, app: &App) {
        if let (Step::Accepted { ticket, .. }, Some(model)) = (&self.step, self.models.first())
            && let Ok(maker) = maker(&app.settings(), model)
        {
            // It is too late for that as often as not.
            let _ = tokio::time::timeout(CANCEL_DEADLINE, maker.cancel(ticket)).await;
        }
    }

    /// Saves the files where the task's owner works, and returns the lines that attach them.
    async fn deliver(&self, app: &Arc<App>, files: &[Content]) -> Result<String> {
        let id = self.task.clone();
        let find = move |tx: &Tx| {
            let owner = store::tasks::find(tx, &id)?.and_then(|task| task.owner).context("the task is gone")?;
            Ok((store::sessions::open(tx, &owner.session)?, owner.origin))
        };
        let (session, origin) = app.store.run(find).await?;
        let (settings, profile) = (app.settings(), origin.profile());
        let mut agent = settings.agent(session.key.agent())?.clone();
        session.setup.apply(&mut agent, &profile);
        tasks::narrow(&settings, &mut agent, &origin);
        let place = Tenant { app, session: &session, agent, profile, hosts: None }.open().await?;
        let (name, mut lines) = (self.order.filename.as_deref().unwrap_or(self.kind.name()), Vec::new());
        for (index, file) in files.iter().enumerate() {
            lines.push(format!("MEDIA:{}", expiry::save(app, &place, index, name, file).await?));
        }
        Ok(lines.join("\n"))
    }
}

/// `None` at the deadline. It asks at least once, as the job may have finished while we were down.
async fn follow(maker: &dyn Maker, ticket: &Value, deadline: Millis) -> Result<Option<Progress>> {
    let mut pause = FIRST_PAUSE;
    loop {
        tokio::time::sleep(pause.min(clock::until(deadline))).await;
        let is_last = clock::now() >= deadline;
        match tokio::time::timeout(CHECK_DEADLINE, maker.check(ticket)).await {
            Ok(Ok(Progress::Working)) | Err(_) => {}
            Ok(Ok(progress)) => return Ok(Some(progress)),
            // A provider or a network that is down for a while must not cost what was paid for.
            Ok(Err(error)) if !is_last && service::is_passing(&error) => {}
            Ok(Err(error)) => return Err(error),
        }
        if is_last {
            return Ok(None);
        }
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
}
