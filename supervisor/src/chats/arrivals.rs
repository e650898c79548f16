//! The last step to the inbox. A message with attachments waits on disk while they are fetched.

use std::sync::Arc;

use anyhow::Result;
use openclaw_channels::Attachment;
use openclaw_channels::format::literal;
use openclaw_protocol::WireError;
use openclaw_protocol::session_key::SessionKey;
use serde::{Deserialize, Serialize};

use super::attachments;
use crate::app::App;
use crate::delivery;
use crate::inbox::{self, Envelope, Route};
use crate::store::{Tx, chats};

const MAX_WAITING: u32 = 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arrival {
    pub run_id: String,
    pub session: SessionKey,
    pub envelope: Envelope,
    pub attachments: Vec<Attachment>,
}

/// Text waits behind the files that were sent before it, since it is usually about them. A command waits for nothing.
pub fn accept(app: &Arc<App>, tx: &Tx, route: &Route, arrival: Arrival, is_command: bool) -> Result<()> {
    let waiting = chats::count_arrivals(tx, route)?;
    if arrival.attachments.is_empty() && (waiting == 0 || is_command) {
        return admit(app, tx, route, arrival);
    }
    if waiting >= MAX_WAITING {
        let full = format!("{MAX_WAITING} messages are waiting for their files already. Send that one again later.");
        return delivery::notify(app, tx, route, full);
    }
    chats::hold_arrival(tx, route, &arrival)?;
    if waiting == 0 {
        fetch_first(app, tx, route)?;
    }
    Ok(())
}

pub fn recover(app: &Arc<App>, tx: &Tx) -> Result<()> {
    chats::arrival_routes(tx)?.iter().try_for_each(|route| fetch_first(app, tx, route))
}

fn fetch_first(app: &Arc<App>, tx: &Tx, route: &Route) -> Result<()> {
    if let Some((id, arrival)) = chats::first_arrival(tx, route)? {
        let (app, route) = (app.clone(), route.clone());
        tx.after_commit(move || app.clone().spawn(fetch(app, route, id, arrival)));
    }
    Ok(())
}

async fn fetch(app: Arc<App>, route: Route, id: i64, mut arrival: Arrival) {
    let (taken, notices) = attachments::fetch(&app, &route, &mut arrival).await;
    let store = app.store.clone();
    let finish = move |tx: &Tx| {
        chats::remove_arrival(tx, id)?;
        notices.iter().try_for_each(|notice| delivery::notify(&app, tx, &route, literal(notice)))?;
        if taken > 0 || !arrival.envelope.text.trim().is_empty() || arrival.attachments.is_empty() {
            admit(&app, tx, &route, arrival)?;
        }
        fetch_first(&app, tx, &route)
    };
    store.persist(finish).await;
}

/// A message that the inbox refuses is answered, and must not hold up those behind it.
fn admit(app: &Arc<App>, tx: &Tx, route: &Route, arrival: Arrival) -> Result<()> {
    match inbox::admit(app, tx, arrival.run_id, arrival.session, arrival.envelope) {
        Ok(_) => Ok(()),
        Err(error) => delivery::notify(
            app,
            tx,
            route,
            literal(&format!("Not taken: {}.", error.downcast::<WireError>()?.message)),
        ),
    }
}
