//! Reads stretches of a room's events.

use matrix_sdk::{
    Room,
    deserialized_responses::TimelineEvent,
    room::{IncludeRelations, MessagesOptions, RelationsOptions},
    ruma::{EventId, OwnedEventId, OwnedUserId, UInt},
};
use openclaw_channels::{Chat, Done, Error, Inbox};
use serde::Deserialize;
use serde_json::Value;

use crate::{Bot, error::sdk};

const PAGE: u32 = 100;
/// The most that is read of one room after an absence, and the most that is searched for history.
const MOST_MISSED: usize = 5000;
const MOST_SEARCHED: usize = 1000;
/// How long before the bot joined a message to it may be.
const GREETING_AGE_MS: u64 = 10 * 60 * 1000;

/// An event, decrypted if its key is here. The content is anyone's JSON, so it is only ever probed.
#[derive(Clone, Debug, Deserialize)]
pub struct RoomEvent {
    #[serde(rename = "type")]
    pub kind: String,
    pub event_id: OwnedEventId,
    pub sender: OwnedUserId,
    pub origin_server_ts: u64,
    state_key: Option<String>,
    pub content: Value,
    #[serde(default)]
    unsigned: Value,
}

impl RoomEvent {
    pub fn read(event: &TimelineEvent) -> Option<Self> {
        serde_json::from_str(event.raw().json().get()).ok()
    }

    pub async fn fetch(room: &Room, id: &EventId) -> Result<Option<Self>, Error> {
        match room.event(id, None).await.map_err(sdk) {
            Ok(event) => Ok(Self::read(&event)),
            Err(error) if error.kind == openclaw_channels::ErrorKind::Permanent => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn relation(&self) -> &Value {
        &self.content["m.relates_to"]
    }

    /// Whether it is a message of its own, and no edit or reaction. That is visible even if it is still encrypted.
    pub fn stands_alone(&self) -> bool {
        let relation = self.relation()["rel_type"].as_str();
        self.state_key.is_none() && matches!(relation, None | Some("m.thread"))
    }

    /// The same with its author's last edit applied.
    pub fn edited(mut self) -> Self {
        let edit = &self.unsigned["m.relations"]["m.replace"];
        let newer = &edit["content"]["m.new_content"];
        if edit["sender"] == self.sender.as_str() && newer.is_object() {
            let relation = self.relation().clone();
            self.content = newer.clone();
            self.content["m.relates_to"] = relation;
        }
        self
    }

    /// Whether this gives the bot `membership`. A change of its name or picture does not.
    fn makes_bot(&self, room: &Room, membership: &str) -> bool {
        self.kind == "m.room.member"
            && self.state_key.as_deref() == Some(room.own_user_id().as_str())
            && self.content["membership"] == membership
            && self.unsigned["prev_content"]["membership"] != membership
    }
}

/// The events between two sync tokens, oldest first.
pub async fn between(room: &Room, since: &str, until: &str, inbox: &dyn Inbox) -> Result<Vec<RoomEvent>, Error> {
    let (mut events, mut from) = (Vec::new(), Some(until.to_owned()));
    for _ in 0..MOST_MISSED / PAGE as usize {
        let Some(start) = from.take() else { break };
        let mut options = page(Some(&start));
        options.to = Some(since.to_owned());
        let page = room.messages(options).await.map_err(sdk)?;
        inbox.alive();
        events.extend(page.chunk.iter().filter_map(RoomEvent::read));
        from = page.end.filter(|end| *end != start);
    }
    if from.is_some() {
        eprintln!("more than {MOST_MISSED} events were missed in {}; the older ones stay unread", room.room_id());
    }
    events.reverse();
    Ok(events)
}

/// Where the bot has just joined, drops the room's past, except what was said to it since it was invited.
pub async fn since_invitation(room: &Room, mut events: Vec<RoomEvent>) -> Result<Vec<RoomEvent>, Error> {
    let Some(at) = events.iter().rposition(|event| event.makes_bot(room, "join")) else { return Ok(events) };
    let later = events.split_off(at);
    let join = &later[0];
    if join.unsigned["prev_content"]["membership"] != "invite" {
        return Ok(later);
    }
    let context = room.event_with_context(&join.event_id, true, UInt::from(PAGE), None).await.map_err(sdk)?;
    let before = context.events_before.iter().filter_map(RoomEvent::read).take_while(|event| {
        !event.makes_bot(room, "invite")
            && join.origin_server_ts.saturating_sub(event.origin_server_ts) < GREETING_AGE_MS
    });
    let mut events: Vec<_> = before.collect();
    events.reverse();
    events.extend(later);
    Ok(events)
}

impl Bot {
    pub async fn history(&self, chat: &Chat, limit: usize) -> Result<Done, Error> {
        let room = self.room(chat).await?;
        let root = chat.thread.as_deref().map(EventId::parse).transpose().map_err(Error::permanent)?;
        let (mut messages, mut from) = (Vec::new(), None);
        for _ in 0..MOST_SEARCHED / PAGE as usize {
            let mut events: Vec<_>;
            (events, from) = older(&room, root.as_deref(), from).await?;
            if let (Some(root), None) = (&root, &from) {
                events.extend(RoomEvent::fetch(&room, root).await?);
            }
            events.retain(|event| root.is_some() || event.relation()["rel_type"] != "m.thread");
            for event in events {
                if messages.len() < limit {
                    messages.extend(self.message(&room, &event.edited()).await?);
                }
            }
            if from.is_none() || messages.len() >= limit {
                break;
            }
        }
        messages.reverse();
        Ok(Done::History { messages })
    }
}

/// A page of the room or of one thread, newest first, and where the next page starts.
async fn older(
    room: &Room,
    root: Option<&EventId>,
    from: Option<String>,
) -> Result<(Vec<RoomEvent>, Option<String>), Error> {
    let (events, next) = if let Some(root) = root {
        let include_relations = IncludeRelations::RelationsOfType("m.thread".into());
        let options = RelationsOptions { from, limit: Some(PAGE.into()), include_relations, ..Default::default() };
        let page = room.relations(root.to_owned(), options).await.map_err(sdk)?;
        (page.chunk, page.next_batch_token)
    } else {
        let page = room.messages(page(from.as_deref())).await.map_err(sdk)?;
        (page.chunk, page.end)
    };
    Ok((events.iter().filter_map(RoomEvent::read).collect(), next))
}

fn page(from: Option<&str>) -> MessagesOptions {
    let mut options = MessagesOptions::backward().from(from);
    options.limit = PAGE.into();
    options
}
