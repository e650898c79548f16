//! What the fakes of long connections share: events that wait for a link, and the faults that can befall it.

use std::sync::LazyLock;

use axum::extract::ws::{Message, WebSocket};
use serde_json::Value;

use super::{Dialect, Link, Shared, World};

/// Made with the platforms' SDKs by `tests/peers/socket-vectors.mjs`.
pub static SDK: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("socket-vectors.json")).expect("the vectors"));

#[derive(Default)]
pub struct Feed {
    /// The link that events are sent on.
    pub receiver: Option<usize>,
    /// Each is sent once on every link until it is acknowledged.
    pub events: Vec<Pushed>,
}

pub struct Pushed {
    pub id: String,
    frame: Message,
    sent_on: Option<usize>,
}

impl Feed {
    pub fn push(&mut self, id: &str, frame: Message) {
        self.events.push(Pushed { id: id.into(), frame, sent_on: None });
    }

    /// Whether there was such an event.
    pub fn acknowledge(&mut self, id: &str) -> bool {
        self.events.extract_if(.., |event| event.id == id).count() > 0
    }
}

pub trait Feeding: Dialect {
    /// Whether an event is forgotten once it is sent.
    const FORGETS: bool = false;

    fn feed(&mut self) -> &mut Feed;
    /// The first frames of a new link.
    fn greet(world: &mut World<Self>, link: usize, uri: &str) -> Vec<Message>;
    /// The answers to a frame, or what is wrong with it.
    fn hear(world: &mut World<Self>, link: usize, frame: &[u8]) -> Result<Vec<Message>, String>;
}

pub fn json_frame(json: Value) -> Message {
    Message::text(json.to_string())
}

pub fn is_open<D>(world: &World<D>, feed: &Feed) -> bool {
    feed.receiver.is_some_and(|link| world.link(link) == Link::Open)
}

pub async fn serve<D: Feeding>(shared: &Shared<D>, uri: &str, mut socket: WebSocket) {
    let link = shared.change(World::connect);
    let mut next = shared.change(|world| D::greet(world, link, uri));
    'open: loop {
        for frame in std::mem::take(&mut next) {
            if socket.send(frame).await.is_err() {
                break 'open;
            }
        }
        tokio::select! {
            biased;
            due = shared.until(|world| due(world, link)) => match due {
                Ok(frame) => next.push(frame),
                // Merely reading would answer pings.
                Err(Link::Frozen) => std::future::pending().await,
                Err(_) => break,
            },
            frame = socket.recv() => match frame {
                Some(Ok(frame @ (Message::Text(_) | Message::Binary(_)))) => shared.change(|world| {
                    match D::hear(world, link, &frame.into_data()) {
                        Ok(answers) => next = answers,
                        Err(violation) => world.violations.push(violation),
                    }
                }),
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                _ => break,
            },
        }
    }
    shared.change(|world| world.own.feed().receiver.take_if(|receiver| *receiver == link));
}

fn due<D: Feeding>(world: &mut World<D>, link: usize) -> Option<Result<Message, Link>> {
    if world.link(link) != Link::Open {
        return Some(Err(world.link(link)));
    }
    let feed = Some(world.own.feed()).filter(|feed| feed.receiver == Some(link))?;
    let at = feed.events.iter().position(|event| event.sent_on != Some(link))?;
    feed.events[at].sent_on = Some(link);
    Some(Ok(if D::FORGETS { feed.events.remove(at).frame } else { feed.events[at].frame.clone() }))
}
