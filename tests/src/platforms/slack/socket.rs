//! Socket Mode: single-use addresses, envelopes, and refreshed connections.

use std::time::{Duration, Instant};

use axum::extract::ws::{Message, WebSocket};
use serde_json::{Value, json};

use super::Api;
use crate::platforms::fake::{Link, Shared, World};

const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Sockets {
    pub tickets: Vec<String>,
    open: Vec<usize>,
    /// The link that is being refreshed, and whether it has been told.
    retiring: Option<(usize, bool)>,
    /// An envelope's id is its place here.
    envelopes: Vec<Envelope>,
}

struct Envelope {
    kind: &'static str,
    payload: Value,
    attempts: u32,
    /// The link that it was last sent on, and when.
    sent: Option<(usize, Instant)>,
    acknowledged: bool,
}

impl Sockets {
    pub fn queue(&mut self, kind: &'static str, payload: Value) {
        self.envelopes.push(Envelope { kind, payload, attempts: 0, sent: None, acknowledged: false });
    }

    pub fn refresh(&mut self) {
        self.retiring = Some((*self.open.last().expect("an open connection"), false));
    }

    pub fn redeliver(&mut self) {
        let events = self.envelopes.iter().filter(|envelope| envelope.kind == "events_api");
        for payload in events.map(|envelope| envelope.payload.clone()).collect::<Vec<_>>() {
            self.envelopes.push(Envelope { kind: "events_api", payload, attempts: 1, sent: None, acknowledged: false });
        }
    }

    /// A press or a command that finds no connection fails, and is not kept for the next.
    fn drop_interactions(&mut self) {
        for envelope in self.envelopes.iter_mut().filter(|envelope| envelope.kind != "events_api") {
            envelope.acknowledged |= envelope.sent.is_none();
        }
    }

    pub fn is_drained(&self) -> bool {
        self.envelopes.iter().all(|envelope| envelope.acknowledged)
    }
}

/// The link that events are sent on.
pub fn receiver(world: &World<Api>) -> Option<usize> {
    world.own.sockets.open.last().copied().filter(|&link| world.link(link) == Link::Open)
}

pub async fn serve(shared: &Shared<Api>, uri: &str, mut socket: WebSocket) {
    let opened = shared.change(|world| {
        let Some(ticket) = world.own.sockets.tickets.iter().position(|ticket| uri.ends_with(ticket)) else {
            world.violations.push("a socket address that is unknown or was used before".into());
            return None;
        };
        world.own.sockets.tickets.remove(ticket);
        if receiver(world).is_none() {
            world.own.sockets.drop_interactions();
        }
        let link = world.connect();
        world.own.sockets.open.push(link);
        Some((link, world.own.sockets.open.len()))
    });
    let Some((link, count)) = opened else { return };
    let mut next = Some(json!({ "type": "hello", "num_connections": count }));
    loop {
        if let Some(message) = next.take()
            && socket.send(Message::text(message.to_string())).await.is_err()
        {
            break;
        }
        tokio::select! {
            biased;
            due = shared.until(|world| due(world, link)) => match due {
                Ok(message) => next = Some(message),
                // Merely reading would answer pings.
                Err(Link::Frozen) => {
                    shared.change(|world| world.own.sockets.open.retain(|&other| other != link));
                    std::future::pending().await
                }
                Err(_) => break,
            },
            frame = socket.recv() => match frame {
                Some(Ok(Message::Text(text))) => shared.change(|world| acknowledge(world, &text)),
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                _ => break,
            },
        }
    }
    shared.change(|world| world.own.sockets.open.retain(|&other| other != link));
}

fn due(world: &mut World<Api>, link: usize) -> Option<Result<Value, Link>> {
    if world.link(link) != Link::Open {
        return Some(Err(world.link(link)));
    }
    let receives = receiver(world) == Some(link);
    let Sockets { open, retiring, envelopes, .. } = &mut world.own.sockets;
    if *retiring == Some((link, false)) {
        *retiring = Some((link, true));
        return Some(Ok(json!({ "type": "disconnect", "reason": "warning" })));
    }
    if !receives {
        let awaited = |envelope: &Envelope| !envelope.acknowledged && envelope.sent.is_some_and(|(on, _)| on == link);
        return (*retiring == Some((link, true)) && !envelopes.iter().any(awaited)).then_some(Err(Link::Closed));
    }
    // Slack tries an event again after a while, and a press or a command never. Here the while is over once the
    // link has closed or a later envelope on it has been acknowledged.
    let answered = envelopes.iter().filter(|envelope| envelope.acknowledged).filter_map(|envelope| envelope.sent);
    let overtaken = answered.filter(|&(on, _)| on == link).map(|(_, at)| at).max();
    let is_due = |envelope: &Envelope| match envelope.sent {
        _ if envelope.acknowledged => false,
        None => true,
        Some((on, at)) => (!open.contains(&on) || on == link && Some(at) < overtaken) && envelope.kind == "events_api",
    };
    let (id, envelope) = envelopes.iter_mut().enumerate().find(|(_, envelope)| is_due(envelope))?;
    envelope.sent = Some((link, Instant::now()));
    envelope.attempts += 1;
    Some(Ok(json!({
        "type": envelope.kind, "envelope_id": id.to_string(), "payload": envelope.payload,
        "accepts_response_payload": envelope.kind == "slash_commands", "retry_attempt": envelope.attempts - 1,
    })))
}

fn acknowledge(world: &mut World<Api>, text: &str) {
    let message: Value = serde_json::from_str(text).unwrap_or_default();
    let id = message["envelope_id"].as_str().and_then(|id| id.parse::<usize>().ok());
    match id.and_then(|id| world.own.sockets.envelopes.get_mut(id)) {
        Some(Envelope { kind, sent: Some((_, at)), acknowledged, .. }) => {
            *acknowledged = true;
            if at.elapsed() > ACKNOWLEDGE_WITHIN {
                world.violations.push(format!("{kind} acknowledged after {:?}", at.elapsed()));
            }
        }
        _ => world.violations.push(format!("not an acknowledgement: {text}")),
    }
}
