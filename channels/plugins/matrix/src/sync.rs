//! The sync loop, and the cursor that says what the supervisor has on disk.
//!
//! The SDK stores its own sync token before we have handed anything over, and will not go back. So its token only
//! keeps its rooms and keys current; what lies between our cursor and that token is read from the rooms themselves.

use std::{
    collections::HashSet,
    convert::Infallible,
    time::{Duration, SystemTime},
};

use matrix_sdk::{
    Client, Room,
    config::SyncSettings,
    ruma::{
        OwnedEventId, OwnedRoomId,
        api::client::filter::{Filter, FilterDefinition, LazyLoadOptions, RoomEventFilter},
    },
    sync::SyncResponse,
};
use openclaw_channels::{Error, ErrorKind, Inbox};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Notify;

use crate::{
    Bot,
    error::sdk,
    timeline::{self, RoomEvent},
};

/// A key can arrive after its message. This many polls are waited, for at most this many messages.
const KEY_WAIT_POLLS: u32 = 10;
const MOST_LOCKED: usize = 200;
const UNREADABLE: &str = "[This message could not be decrypted.]";

#[derive(Serialize, Deserialize)]
struct Cursor {
    /// A cursor means nothing to another account.
    user: String,
    token: String,
    locked: Vec<Locked>,
}

/// An event that waits for its key.
#[derive(Serialize, Deserialize)]
struct Locked {
    room: OwnedRoomId,
    event: OwnedEventId,
    until: SystemTime,
}

struct Reader<'a> {
    bot: &'a Bot,
    inbox: &'a dyn Inbox,
    cursor: Cursor,
    key_wait: Duration,
}

pub async fn run(bot: &Bot, cursor: Option<String>, inbox: &dyn Inbox, poll: Duration) -> Result<Infallible, Error> {
    let user = bot.client.user_id().map(ToString::to_string).unwrap_or_default();
    let cursor =
        cursor.and_then(|text| serde_json::from_str::<Cursor>(&text).ok()).filter(|cursor| cursor.user == user);
    let first = once(&bot.client, Duration::ZERO).await?;
    let resumes = cursor.is_some();
    // The first start ever begins here: what was said before is not for us.
    let cursor = cursor.unwrap_or_else(|| Cursor { user, token: first.next_batch.clone(), locked: Vec::new() });
    let mut reader = Reader { bot, inbox, cursor, key_wait: poll * KEY_WAIT_POLLS };
    if resumes {
        reader.unlock(true).await?;
        for room in bot.client.joined_rooms() {
            reader.read(&room, None, &first.next_batch).await?;
        }
    }
    reader.cursor.token = first.next_batch;
    reader.commit().await?;

    let synced = Notify::new();
    let messages = async {
        loop {
            inbox.alive();
            synced.notify_one();
            reader.take(once(&bot.client, poll).await?).await?;
        }
    };
    // A join waits for another homeserver, which must not hold up messages.
    let invitations = async {
        let mut settled = HashSet::new();
        loop {
            synced.notified().await;
            bot.answer_invitations(&mut settled).await;
        }
    };
    tokio::select! {
        failure = messages => failure,
        never = invitations => never,
    }
}

pub async fn once(client: &Client, wait: Duration) -> Result<SyncResponse, Error> {
    let mut filter = FilterDefinition::default();
    filter.presence = Filter::ignore_all();
    filter.room.ephemeral = RoomEventFilter::ignore_all();
    filter.room.state.lazy_load_options = LazyLoadOptions::Enabled { include_redundant_members: false };
    client.sync_once(SyncSettings::new().filter(filter.into()).timeout(wait)).await.map_err(sdk)
}

impl Reader<'_> {
    async fn take(&mut self, response: SyncResponse) -> Result<(), Error> {
        let mut changed = self.unlock(!response.to_device.is_empty()).await?;
        for (id, update) in &response.rooms.joined {
            let timeline = &update.timeline;
            if let Some(room) = self.bot.client.get_room(id).filter(|_| timeline.limited || !timeline.events.is_empty())
            {
                let whole = (!timeline.limited).then(|| timeline.events.iter().filter_map(RoomEvent::read).collect());
                self.read(&room, whole, &response.next_batch).await?;
                changed = true;
            }
        }
        // The SDK gives an empty answer when the token has not moved.
        if !response.next_batch.is_empty() {
            self.cursor.token = response.next_batch;
        }
        // A quiet poll costs no write.
        if changed { self.commit().await } else { Ok(()) }
    }

    /// Hands over what `room` got between the cursor and `until`. `known` is that, if the sync left nothing out.
    async fn read(&mut self, room: &Room, known: Option<Vec<RoomEvent>>, until: &str) -> Result<(), Error> {
        let reading = async {
            let events = match known {
                Some(events) => events,
                None => timeline::between(room, &self.cursor.token, until, self.inbox).await?,
            };
            timeline::since_invitation(room, events).await
        };
        for event in unless_refused(room, reading.await)? {
            if event.sender == room.own_user_id() || self.bot.is_barred(room).await? {
                continue;
            }
            if event.kind == "m.room.encrypted" && self.cursor.locked.len() < MOST_LOCKED {
                let until = SystemTime::now() + self.key_wait;
                self.cursor.locked.push(Locked { room: room.room_id().to_owned(), event: event.event_id, until });
            } else {
                self.hand_over(room, event).await?;
            }
        }
        Ok(())
    }

    /// Returns whether any event has stopped waiting.
    async fn unlock(&mut self, new_keys: bool) -> Result<bool, Error> {
        let waiting = std::mem::take(&mut self.cursor.locked);
        let before = waiting.len();
        for locked in waiting {
            let expired = locked.until < SystemTime::now();
            if !new_keys && !expired {
                self.cursor.locked.push(locked);
                continue;
            }
            let Some(room) = self.bot.client.get_room(&locked.room) else { continue };
            match RoomEvent::fetch(&room, &locked.event).await? {
                Some(event) if event.kind == "m.room.encrypted" && !expired => self.cursor.locked.push(locked),
                Some(event) => self.hand_over(&room, event).await?,
                None => {}
            }
        }
        Ok(self.cursor.locked.len() < before)
    }

    async fn hand_over(&self, room: &Room, mut event: RoomEvent) -> Result<(), Error> {
        // Silence would leave the person waiting. Deleting a message empties it.
        if event.kind == "m.room.encrypted" && event.content["ciphertext"].is_string() {
            eprintln!("no key came for {} from {} in {}", event.event_id, event.sender, room.room_id());
            event.kind = "m.room.message".into();
            event.content = json!({ "msgtype": "m.text", "body": UNREADABLE, "m.relates_to": event.relation() });
        }
        if let Some(event) = unless_refused(room, self.bot.event(room, &event).await)? {
            self.inbox.deliver(event, None).await?;
        }
        self.inbox.alive();
        Ok(())
    }

    async fn commit(&self) -> Result<(), Error> {
        self.inbox.advance(serde_json::to_string(&self.cursor).map_err(Error::permanent)?).await
    }
}

/// A room that the homeserver will never let us read must not hold up the others.
fn unless_refused<T: Default>(room: &Room, result: Result<T, Error>) -> Result<T, Error> {
    result.or_else(|error| {
        if error.kind != ErrorKind::Permanent {
            return Err(error);
        }
        eprintln!("cannot read {}: {error}", room.room_id());
        Ok(T::default())
    })
}
