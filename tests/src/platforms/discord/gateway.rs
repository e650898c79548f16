//! The gateway: sessions, their numbered dispatches, and resuming.

use axum::extract::ws::{CloseFrame, Message, WebSocket};
use serde_json::{Value, json};

use super::{APPLICATION, Api, BOT, GUILD, TOKEN, channel, person, roles};
use crate::platforms::{
    Fault, Place,
    fake::{Link, Shared, World},
};

const GUILD_MESSAGES: u64 = 1 << 9;
const DIRECT_MESSAGES: u64 = 1 << 12;
const MESSAGE_CONTENT: u64 = 1 << 15;
/// Members and presences, which this application has not been granted.
const FORBIDDEN_INTENTS: u64 = 1 << 1 | 1 << 8;

pub struct Session {
    id: String,
    intents: u64,
    /// Every dispatch so far; the first has the number 1.
    log: Vec<Value>,
    /// The link that it is on, and how much of the log has been sent there.
    link: Option<(usize, usize)>,
}

/// Ends the connection with this code.
struct Close(u16);

impl Api {
    pub(super) fn dispatch(&mut self, name: &str, mut data: Value) {
        let Some(session) = &mut self.session else { return };
        if name == "MESSAGE_CREATE" {
            let in_guild = data.get("guild_id").is_some();
            if session.intents & if in_guild { GUILD_MESSAGES } else { DIRECT_MESSAGES } == 0 {
                return;
            }
            if in_guild && session.intents & MESSAGE_CONTENT == 0 && !data["content"].to_string().contains(BOT) {
                data["content"] = "".into();
                data["attachments"] = json!([]);
            }
        }
        session.log.push(json!({ "op": 0, "t": name, "s": session.log.len() + 1, "d": data }));
    }

    pub(super) fn order(&mut self, payload: Value) {
        self.orders.push(payload);
        self.session.as_mut().expect("a session").link = None;
    }

    fn session_on(&mut self, link: usize) -> Option<&mut Session> {
        self.session.as_mut().filter(|session| session.link.is_some_and(|(on, _)| on == link))
    }
}

pub fn is_connected(world: &World<Api>) -> bool {
    let link = world.own.session.as_ref().and_then(|session| session.link);
    link.is_some_and(|(link, _)| world.link(link) == Link::Open)
}

pub async fn serve(shared: &Shared<Api>, uri: &str, mut socket: WebSocket) {
    let link = shared.change(World::connect);
    let hello = json!({ "op": 10, "d": { "heartbeat_interval": 41250 }, "s": null, "t": null });
    let mut next = match uri.ends_with("/?v=10&encoding=json") {
        true => Ok(vec![hello]),
        false => shared.change(|world| Err(offend(world, 4012, "a wrong gateway version"))),
    };
    'connection: loop {
        match next {
            Ok(payloads) => {
                for payload in payloads {
                    if socket.send(Message::text(payload.to_string())).await.is_err() {
                        break 'connection;
                    }
                }
            }
            Err(Close(code)) => {
                let _gone = socket.send(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await;
                break;
            }
        }
        next = tokio::select! {
            due = shared.until(|world| due(world, link)) => due,
            frame = socket.recv() => match frame {
                Some(Ok(Message::Text(text))) => shared.change(|world| receive(world, link, uri, &text)),
                Some(Ok(Message::Close(Some(CloseFrame { code: 1000 | 1001, .. })))) => {
                    return shared.change(|world| world.own.session = None);
                }
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => Ok(Vec::new()),
                _ => break,
            },
        };
    }
    shared.change(|world| world.own.session_on(link).map(|session| session.link = None));
}

fn due(world: &mut World<Api>, link: usize) -> Option<Result<Vec<Value>, Close>> {
    match world.link(link) {
        Link::Closed => return Some(Err(Close(4000))),
        Link::Frozen => return None,
        Link::Open if !world.own.orders.is_empty() => return Some(Ok(std::mem::take(&mut world.own.orders))),
        Link::Open => {}
    }
    let session = world.own.session_on(link)?;
    let (_, sent) = session.link.replace((link, session.log.len()))?;
    (sent < session.log.len()).then(|| Ok(session.log[sent..].to_vec()))
}

fn receive(world: &mut World<Api>, link: usize, uri: &str, text: &str) -> Result<Vec<Value>, Close> {
    if world.link(link) == Link::Frozen {
        return Ok(Vec::new());
    }
    let payload = serde_json::from_str::<Value>(text).ok().filter(|_| text.len() <= 4096);
    let payload = payload.ok_or_else(|| offend(world, 4002, "a payload that cannot be decoded"))?;
    let data = &payload["d"];
    match payload["op"].as_u64() {
        Some(1) => return Ok(vec![json!({ "op": 11 })]),
        Some(2 | 6) if data["token"] != TOKEN || world.has(Fault::Revoke) => return Err(Close(4004)),
        Some(2 | 6) if world.has(Fault::MissingIntent) => return Err(Close(4014)),
        Some(2 | 6) if world.own.session_on(link).is_some() => return Err(offend(world, 4005, "a second login")),
        Some(2) => identify(world, link, data)?,
        Some(6) => {
            if !uri.starts_with("/resume/") {
                world.violations.push("a resume away from resume_gateway_url".into());
            }
            let Some(session) = world.own.session.as_mut().filter(|session| data["session_id"] == session.id) else {
                return Ok(vec![json!({ "op": 9, "d": false })]);
            };
            let Some(seen) = data["seq"].as_u64().map(|seq| seq as usize).filter(|&seq| seq <= session.log.len())
            else {
                return Err(offend(world, 4007, "a resume from a number that was never sent"));
            };
            session.link = Some((link, seen));
            // What ended an earlier resume keeps its number, but is not sent as that again.
            session.log.iter_mut().filter(|old| old["t"] == "RESUMED").for_each(|old| old["t"] = "TYPING_START".into());
            world.own.dispatch("RESUMED", json!({}));
        }
        _ => return Err(offend(world, 4001, "an unknown opcode")),
    }
    Ok(Vec::new())
}

fn identify(world: &mut World<Api>, link: usize, data: &Value) -> Result<(), Close> {
    let intents = data["intents"].as_u64().filter(|_| data["properties"]["os"].is_string());
    let intents = intents.ok_or_else(|| offend(world, 4013, "a login without intents or properties"))?;
    if intents & FORBIDDEN_INTENTS != 0 {
        return Err(offend(world, 4014, "a privileged intent that was not granted"));
    }
    let id = format!("session-{}", world.serial());
    let ready = json!({
        "v": 10, "user": person(None), "application": { "id": APPLICATION }, "session_id": id,
        "guilds": [{ "id": GUILD, "unavailable": true }], "resume_gateway_url": format!("ws://{}/resume", world.address),
    });
    world.own.logins += 1;
    world.own.session = Some(Session { id, intents, log: Vec::new(), link: Some((link, 0)) });
    world.own.dispatch("READY", ready);
    let (channels, threads) = ([channel(Place::Group)], [channel(Place::Thread)]);
    let guild = json!({ "id": GUILD, "name": "Server", "channels": channels, "threads": threads, "roles": roles() });
    world.own.dispatch("GUILD_CREATE", guild);
    Ok(())
}

fn offend(world: &mut World<Api>, code: u16, what: &str) -> Close {
    world.violations.push(format!("gateway {code}: {what}"));
    Close(code)
}
