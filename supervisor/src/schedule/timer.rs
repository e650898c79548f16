//! The one timer. It sleeps until the earliest thing is due, however many wait behind that.

use std::sync::Arc;

use super::heartbeat::Pulse;
use super::{alarm, firing, held, posts, work};
use crate::app::App;
use crate::clock;
use crate::store::Tx;

pub async fn run(app: Arc<App>) {
    let (mut changes, mut pulse) = (app.settings_changes(), Pulse::default());
    loop {
        let settings = changes.borrow_and_update().clone();
        let (task_app, jobs_are_on) = (app.clone(), settings.config.cron.enabled);
        let tick = move |tx: &Tx| {
            let (app, now) = (&task_app, clock::now());
            let paused = held::release_due(app, tx, now)?;
            let job = if jobs_are_on { firing::fire_due(app, tx, now)? } else { None };
            let (post, expiry) = (posts::send_due(app, tx, now)?, work::sweep_sessions(app, tx, now)?);
            Ok([paused, job, post, expiry].into_iter().flatten().min())
        };
        let stored = app.store.persist(tick).await;
        let next = stored.into_iter().chain(pulse.beat_due(&app, &settings)).min();
        drop(settings);
        tokio::select! {
            () = alarm::wait_until(next.unwrap_or_default()), if next.is_some() => {}
            () = app.schedule.bell.notified() => {}
            _ = changes.changed() => {}
        }
    }
}
