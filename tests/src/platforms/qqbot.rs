//! A fake of QQ's bot gateway and REST API.

use std::collections::HashMap;

use axum::{
    extract::ws::{CloseFrame, Message, WebSocket},
    response::Response,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, SharedFile, User,
    fake::{
        Call, Dialect, Fake, Hindrance, PLACES, Post, Shared, World,
        feed::{self, Feed, Feeding, json_frame},
        rest::{Outcome, Refusal, found, is_opus, reply, require, text},
    },
};

pub type Qq = Fake<Gateway>;

const APP: u64 = 102_000_001;
const SECRET: &str = "dummy-qq-secret";
const VOICE: &str = "3";
const AUTHORIZATION: &str = "QQBot dummy-qq-token";

#[derive(Default)]
pub struct Gateway {
    /// An event's id is its sequence number.
    feed: Feed,
    session: Option<String>,
    /// By message, the `msg_seq` of each reply to it.
    replies: HashMap<String, Vec<String>>,
    only_replies: bool,
}

impl Qq {
    /// As when a person turns off messages that they did not ask for.
    pub fn take_only_replies(&self) {
        self.shared.change(|world| world.own.only_replies = true);
    }

    pub fn use_up_replies(&self, message: &str) {
        self.shared.change(|world| world.own.replies.insert(message.into(), vec![String::new(); 4]));
    }

    pub fn forget_session(&self) {
        self.shared.change(|world| world.own.session = None);
    }
}

fn index(id: &str) -> String {
    id.replace("ROBOT1.0", "REFIDX")
}

fn dispatch(world: &mut World<Gateway>, kind: &str, data: Value) {
    let sequence = world.serial();
    world.own.feed.push(&sequence.to_string(), json_frame(json!({ "op": 0, "s": sequence, "t": kind, "d": data })));
}

impl Dialect for Gateway {
    const NAME: &str = "qqbot";
    const GROUP: &str = "C0FFEE000000000000000000000000C1";
    const HAS_MARKUP: bool = false;
    const FAULTS_LACKED: &[Fault] = &[Fault::RejectFormatting, Fault::Conflict];
    const FEATURES: Features = Features { backlog: true, ..Features::BASIC };

    fn hears(world: &World<Self>) -> bool {
        feed::is_open(world, &world.own.feed)
    }

    async fn converse(shared: &Shared<Self>, uri: String, socket: WebSocket) {
        feed::serve(shared, &uri, socket).await;
    }

    fn config(root: &str) -> Value {
        json!({ "appId": APP, "clientSecret": SECRET, "apiRoot": root })
    }

    fn user_id(user: User) -> &'static str {
        match user {
            User::Alice => "C0FFEE000000000000000000000000A1",
            User::Bob => "C0FFEE000000000000000000000000A2",
            User::Robot => "C0FFEE000000000000000000000000A3",
        }
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let id = format!("ROBOT1.0_{}", world.serial());
        let mut message = json!({ "id": id, "content": format!(" {}", say.text), "timestamp": world.time() });
        if let Some(file) = say.file {
            let stored = world.keep_file(file.clone());
            let url = format!("http://{}/download/{stored}", world.address);
            message["attachments"] = json!([{ "url": url, "filename": file.name, "content_type": file.mime }]);
        }
        if let Some(quoted) = say.reply_to {
            (message["message_type"], message["msg_elements"]) = (103.into(), json!([{ "msg_idx": index(&quoted) }]));
        }
        if place != Place::Group {
            message["author"]["user_openid"] = Self::user_id(user).into();
            dispatch(world, "C2C_MESSAGE_CREATE", message);
        } else if say.mention {
            message["author"]["member_openid"] = Self::user_id(user).into();
            message["content"] = format!("<@!B07> {}", say.text).into();
            message["mentions"] = json!([{ "member_openid": "B07", "is_you": true }]);
            message["group_openid"] = Self::GROUP.into();
            dispatch(world, "GROUP_AT_MESSAGE_CREATE", message);
        }
        world.add(Post::new(place, Some(user), &id, Value::Null))
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        shared.respond(route(shared, call).await, |refusal| match refusal {
            Refusal::Wrong(cause) => reply(400, json!({ "code": 40_011_000, "message": cause })),
            Refusal::Unauthorized => reply(401, json!({ "code": 11_244, "message": "token not exist or expire" })),
            Refusal::Hindered(Hindrance::RateLimited(_)) => reply(429, Value::Null),
            Refusal::Hindered(Hindrance::ServerError) => reply(502, Value::Null),
            Refusal::Hindered(Hindrance::Refused) => reply(400, json!({ "code": 40_054_004, "message": "no friend" })),
        })
    }
}

impl Feeding for Gateway {
    fn feed(&mut self) -> &mut Feed {
        &mut self.feed
    }

    fn greet(_: &mut World<Self>, _: usize, _: &str) -> Vec<Message> {
        vec![json_frame(json!({ "op": 10, "d": { "heartbeat_interval": 41_250 } }))]
    }

    fn hear(world: &mut World<Self>, link: usize, frame: &[u8]) -> Result<Vec<Message>, String> {
        let frame: Value = serde_json::from_slice(frame).map_err(|error| error.to_string())?;
        let data = &frame["d"];
        match frame["op"].as_u64() {
            Some(1) => return Ok(vec![json_frame(json!({ "op": 11 }))]),
            _ if data["token"] != AUTHORIZATION => return Err(format!("no token in {frame}")),
            _ if world.has(Fault::MissingIntent) => {
                return Ok(vec![Message::Close(Some(CloseFrame { code: 4014, reason: "disallowed intents".into() }))]);
            }
            Some(2) if data["intents"].as_u64().is_some_and(|intents| intents & (1 << 25) != 0) => {
                world.own.feed.events.clear();
                world.own.session = Some(format!("session-{link}"));
                dispatch(world, "READY", json!({ "session_id": format!("session-{link}") }));
            }
            Some(6) if world.own.session.as_deref() == Some(text(&data["session_id"])) => {
                world.own.feed.events.retain(|event| event.id.parse::<u64>().ok() > data["seq"].as_u64());
                dispatch(world, "RESUMED", json!(""));
            }
            Some(6) => return Ok(vec![json_frame(json!({ "op": 9, "d": false }))]),
            _ => return Err(format!("unsupported: {frame}")),
        }
        world.own.feed.receiver = Some(link);
        Ok(Vec::new())
    }
}

async fn route(shared: &Shared<Gateway>, call: Call) -> Outcome {
    let (is_revoked, address) = shared.change(|world| (world.has(Fault::Revoke), world.address));
    let place = |scope: &str, id: &str| {
        let names = |place: &Place| match place {
            Place::Direct(user) => scope == "users" && id == Gateway::user_id(*user),
            _ => scope == "groups" && id == Gateway::GROUP,
        };
        found(PLACES.into_iter().find(names), "chat")
    };
    let path: Vec<_> = call.path.split('/').skip(1).collect();
    let answer = match path[..] {
        ["app", "getAppAccessToken"] => {
            match call.arguments == json!({ "appId": APP.to_string(), "clientSecret": SECRET }) && !is_revoked {
                true => json!({ "access_token": "dummy-qq-token", "expires_in": "7200" }),
                false => json!({ "code": 100_016, "message": "invalid appid or secret" }),
            }
        }
        ["download", id] => return shared.change(|world| world.file_bytes(id)),
        _ if is_revoked || call.header("authorization") != AUTHORIZATION => return Err(Refusal::Unauthorized),
        ["gateway"] => json!({ "url": format!("ws://{address}/websocket") }),
        ["v2", scope, id, "files"] => {
            place(scope, id)?;
            let bytes = found(BASE64_STANDARD.decode(call.text("file_data")).ok(), "file")?;
            let file = SharedFile { name: call.text("file_name"), mime: call.text("file_type"), bytes };
            if file.mime == VOICE && !is_opus(&file) {
                return Ok(refusal(850_019));
            }
            json!({ "file_info": shared.change(|world| world.keep_file(file)) })
        }
        ["v2", scope, id, "messages"] => return send(shared, &call, place(scope, id)?).await,
        _ => return Err(Refusal::Wrong(format!("unsupported: {}", call.path))),
    };
    Ok(reply(200, answer))
}

/// For what a bot cannot know beforehand, and so is no violation.
fn refusal(code: u32) -> Response {
    reply(400, json!({ "code": code, "message": "refused" }))
}

async fn send(shared: &Shared<Gateway>, call: &Call, place: Place) -> Outcome {
    let (words, reply_to, number) = (call.text("content"), call.arguments["msg_id"].as_str(), call.text("msg_seq"));
    let objection = shared.change(|world| match reply_to.and_then(|id| world.own.replies.get(id)) {
        _ if words.contains(".com") => Some(40_054_010),
        _ if reply_to.is_none() && world.own.only_replies => Some(40_034_105),
        Some(numbers) if numbers.contains(&number) => Some(40_054_005),
        Some(numbers) if numbers.len() >= 4 => Some(40_034_128),
        _ => None,
    });
    if let Some(code) = objection {
        return Ok(refusal(code));
    }
    require(!words.contains("<qqbot-") && !words.contains("<@"), "a mention that takes effect")?;
    let id = shared.change(|world| {
        let mut post = Post::new(place, None, &format!("ROBOT1.0_{}", world.serial()), Value::Null);
        let file = world.files.get(text(&call.arguments["media"]["file_info"])).cloned();
        post.show(if file.as_ref().is_some_and(|it| it.mime == VOICE) { "voice" } else { &words }, &words, Vec::new());
        let is_whole = if call.arguments["msg_type"] == 7 { file.is_some() } else { !words.is_empty() };
        require(is_whole && words.encode_utf16().count() <= 5000, "the message is empty or too long")?;
        world.unhindered(true)?;
        if let Some(id) = reply_to {
            found(world.post(id).filter(|asked| asked.place == place), "message to reply to")?;
            world.own.replies.entry(id.into()).or_default().push(number);
        }
        (post.shown.file, post.shown.reply_to) = (file, reply_to.map(String::from));
        Outcome::Ok(world.add(post))
    })?;
    shared.swallow_if_due().await;
    Ok(reply(200, json!({ "id": id, "ext_info": { "ref_idx": index(&id) } })))
}
