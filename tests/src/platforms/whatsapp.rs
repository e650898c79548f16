//! A fake of WhatsApp, for the plugin with a stand-in for its library: `channels/plugins/whatsapp/examples/stand_in.rs`.
//! It shows what the plugin does with the library's events, and nothing about WhatsApp's own protocol.

use std::{collections::VecDeque, path::PathBuf};

use axum::{
    extract::ws::{Message, WebSocket},
    response::Response,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, SharedFile, User,
    fake::{
        Call, Dialect, Fake, Hindrance, Link, Post, Shared, USERS, World, markup,
        rest::{Outcome, Refusal, found, reply, require, text},
    },
};

pub type WhatsApp = Fake<LinkedDevice>;

pub const NUMBER: &str = "15550100000";
pub const LID: &str = "900000000000000";
pub const QR_CODE: &str = "2@dummy-reference,dummy-key";
/// The chat of the account's owner with themselves is filed under the user who never writes here.
pub const SELF_CHAT: Place = Place::Direct(User::Robot);

#[derive(Default)]
pub struct LinkedDevice {
    /// Messages that have had no receipt. Every new link gets them again.
    held: Vec<Value>,
    /// For the newest link, and its number once it has logged in.
    frames: VecDeque<Value>,
    logged_in: usize,
    /// All that the device has said.
    said: Vec<Value>,
}

/// A program of the plugin's workspace, which the slow tier builds.
pub fn built(name: &str) -> PathBuf {
    let path = crate::peers::folder().with_file_name("plugins/debug").join(name);
    path.canonicalize().unwrap_or_else(|_| panic!("{} is not built; tests/run-slow does that", path.display()))
}

impl WhatsApp {
    /// Sends an event of the stand-in's on the open link.
    pub fn emit(&self, event: Value) {
        self.shared.change(|world| world.own.frames.push_back(event));
    }

    pub fn said(&self, method: &str) -> Vec<Value> {
        self.shared.change(|world| world.own.said.iter().filter(|it| it["method"] == method).cloned().collect())
    }
}

fn lid(user: User) -> String {
    format!("90000000000000{}@lid", user as u8 + 1)
}

fn number(user: User) -> String {
    format!("{}@s.whatsapp.net", &LinkedDevice::user_id(user)[1..])
}

impl Dialect for LinkedDevice {
    const NAME: &str = "whatsapp";
    const GROUP: &str = "120363000000000001@g.us";
    /// A device that is logged out does not heal: it has to be linked again.
    const FAULTS_LACKED: &[Fault] = &[Fault::RejectFormatting, Fault::Revoke, Fault::MissingIntent];
    const FEATURES: Features = Features {
        edits: false,
        threads: false,
        buttons: false,
        reactions: false,
        media: true,
        typing: true,
        history: false,
        replies: true,
        bots: false,
        backlog: true,
    };

    fn config(root: &str) -> Value {
        json!({ "apiRoot": root, "plugin": { "command": built("examples/stand_in"), "args": ["--linked"] } })
    }

    fn user_id(user: User) -> &'static str {
        ["+15550100001", "+15550100002", "+15550100003"][user as usize]
    }

    fn hears(world: &World<Self>) -> bool {
        world.link(world.connections) == Link::Open
    }

    /// Everyone writes under their linked id, with their number beside it.
    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let (id, time) = (format!("A{}", world.serial()), world.now().as_secs().to_string());
        let mut frame =
            json!({ "event": "message", "id": id, "t": time, "notify": format!("{user:?}"), "text": say.text });
        let envelope = match place {
            Place::Direct(_) => json!({ "from": lid(user), "sender_pn": number(user) }),
            _ => {
                json!({ "from": Self::GROUP, "addressing_mode": "lid", "participant": lid(user), "participant_pn": number(user) })
            }
        };
        crate::merge(&mut frame, envelope);
        if say.mention {
            (frame["text"], frame["mention"]) = (format!("@{LID} {}", say.text).into(), format!("{LID}@lid").into());
        }
        if let Some(id) = say.reply_to {
            let author = world.post(&id).and_then(|post| post.author).map_or(format!("{LID}@lid"), lid);
            frame["quote"] = json!({ "id": id, "participant": author });
        }
        if let Some(file) = say.file {
            frame["file"] =
                json!({ "name": file.name, "mime": file.mime, "bytes": BASE64_STANDARD.encode(file.bytes) });
        }
        world.own.held.push(frame.clone());
        if world.own.logged_in == world.connections {
            world.own.frames.push_back(frame);
        }
        world.add(Post::new(place, Some(user), &id, Value::Null))
    }

    fn press(_: &mut World<Self>, _: User, _: &Post, _: &str) -> String {
        panic!("WhatsApp has no buttons")
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        shared.respond(Err(Refusal::Wrong(format!("unsupported request: {}", call.path))), |_| reply(404, Value::Null))
    }

    async fn converse(shared: &Shared<Self>, _: String, mut socket: WebSocket) {
        let link = shared.change(|world| {
            world.own.frames.clear();
            world.connect()
        });
        let next = |world: &mut World<Self>| match world.link(link) {
            Link::Frozen => None,
            Link::Open if link == world.connections && world.has(Fault::Conflict) => {
                Some(Some(json!({ "event": "replaced" })))
            }
            Link::Open if link == world.connections => world.own.frames.pop_front().map(Some),
            _ => Some(None),
        };
        loop {
            tokio::select! {
                frame = shared.until(next) => {
                    let Some(frame) = frame else { return };
                    if socket.send(Message::binary(frame.to_string())).await.is_err() || frame["event"] == "replaced" {
                        return;
                    }
                }
                frame = socket.recv() => {
                    let Some(Ok(Message::Binary(frame))) = frame else { return };
                    shared.change(|world| hear(world, link, serde_json::from_slice(&frame).expect("JSON")));
                }
            }
        }
    }
}

fn hear(world: &mut World<LinkedDevice>, link: usize, frame: Value) {
    if world.link(link) != Link::Open || link != world.connections {
        return;
    }
    world.own.said.push(frame.clone());
    let (mut answer, mut ack) = (json!({ "call": frame["call"] }), None);
    let outcome = match text(&frame["method"]) {
        "hello" if frame["linked"] == true => {
            // What waited comes first.
            world.own.frames.extend(world.own.held.iter().cloned().chain([json!({ "event": "connected" })]));
            world.own.logged_in = link;
            Ok(())
        }
        "hello" => {
            world.own.frames.push_back(json!({ "event": "qr", "code": QR_CODE }));
            Ok(())
        }
        "receipt" => {
            world.own.held.retain(|message| message["id"] != frame["id"]);
            Ok(())
        }
        "typing" => place(&frame).map(|place| world.typing.extend([place])),
        "send" => {
            let sent = send(world, &frame);
            let is_lost = sent.is_ok() && world.take(Fault::SwallowAnswer);
            ack = (!is_lost).then(|| json!({ "event": "ack", "id": frame["id"] }));
            sent
        }
        "ping" | "read" | "offline" | "unlink" => Ok(()),
        other => Err(Refusal::Wrong(format!("unsupported method: {other}"))),
    };
    let refuse = |ack: &mut Option<Value>, code: &str| ack.iter_mut().for_each(|ack| ack["error"] = code.into());
    match outcome {
        Ok(()) => {}
        // Only the answer to a request can name a wait.
        Err(Refusal::Hindered(Hindrance::RateLimited(wait))) => {
            (answer["error"], answer["backoff"], ack) = (429.into(), (wait.as_secs() + 1).into(), None);
        }
        Err(Refusal::Hindered(Hindrance::ServerError)) => refuse(&mut ack, "503"),
        Err(Refusal::Wrong(cause)) => {
            world.violations.push(cause);
            refuse(&mut ack, "479");
        }
        Err(_) => refuse(&mut ack, "463"),
    }
    world.own.frames.extend(frame["call"].is_number().then_some(answer).into_iter().chain(ack));
}

fn place(frame: &Value) -> Outcome<Place> {
    match text(&frame["to"]) {
        LinkedDevice::GROUP => Ok(Place::Group),
        to if to == format!("{NUMBER}@s.whatsapp.net") => Ok(SELF_CHAT),
        to => found(USERS.into_iter().find(|user| to == number(*user) || to == lid(*user)).map(Place::Direct), "chat"),
    }
}

fn send(world: &mut World<LinkedDevice>, frame: &Value) -> Outcome<()> {
    let (place, id, message) = (place(frame)?, text(&frame["id"]), &frame["message"]);
    require(
        id.len() == 22 && id.bytes().all(|it| matches!(it, b'0'..=b'9' | b'A'..=b'F')),
        "an id of no client's form",
    )?;
    world.unhindered(true)?;
    if world.post(id).is_some() {
        return Ok(());
    }
    let mut post = Post::new(place, None, id, Value::Null);
    let kinds = ["image_message", "video_message", "audio_message", "document_message"];
    if let Some(kind) = kinds.into_iter().find(|kind| message[kind].is_object()) {
        let (name, mime) = (text(&message[kind]["file_name"]).into(), text(&message[kind]["mimetype"]).into());
        let bytes = found(BASE64_STANDARD.decode(text(&frame["bytes"])).ok(), "file")?;
        require(message[kind]["file_length"] == bytes.len(), "the file's length is wrong")?;
        post.show(kind, "", Vec::new());
        post.shown.file = Some(SharedFile { name, mime, bytes });
    } else {
        let extended = &message["extended_text_message"];
        let source = found(message["conversation"].as_str().or(extended["text"].as_str()), "text")?;
        require((1..=65_536).contains(&source.encode_utf16().count()), "the text is empty or too long")?;
        post.show(source, &markup::slack(&markup::escape(source), true), Vec::new());
        post.shown.reply_to = extended["context_info"]["stanza_id"].as_str().map(String::from);
    }
    world.add(post);
    Ok(())
}
