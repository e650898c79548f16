//! A fake of Feishu's Open API and long connection.

use std::collections::HashMap;

use axum::{
    extract::ws::{Message, WebSocket},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, SharedFile, User,
    fake::{
        Call, Dialect, Fake, Hindrance, PLACES, Post, Shared, World,
        feed::{self, Feed, Feeding, SDK},
        markup,
        rest::{Outcome, Refusal, found, is_opus, reply, require, text},
    },
};

pub type Feishu = Fake<OpenApi>;

const APP: &str = "cli_0000000000000001";
const SECRET: &str = "dummy-feishu-secret";
const TOKEN: &str = "t-dummy";
const THREAD_ROOT: &str = "om_root";

#[derive(Default)]
pub struct OpenApi {
    feed: Feed,
    /// By `uuid`, the message that it made.
    keys: HashMap<String, String>,
    acknowledgements: Vec<Vec<u8>>,
}

impl Feishu {
    /// Sends the frames of one event as they are, and returns the acknowledgement.
    pub async fn exchange(&self, id: &str, frames: Vec<Vec<u8>>) -> Vec<u8> {
        self.shared.change(|world| frames.into_iter().for_each(|it| world.own.feed.push(id, Message::binary(it))));
        self.expect("an acknowledgement", |world| world.own.acknowledgements.pop()).await
    }
}

/// A protobuf message's fields by tag, with a number left in its encoding.
pub fn fields(mut bytes: &[u8]) -> Vec<(u8, Vec<u8>)> {
    let mut fields = Vec::new();
    while let [tag, rest @ ..] = bytes {
        let (number, rest) = rest.split_at(rest.iter().position(|byte| *byte < 128).expect("a number") + 1);
        let length = || number.iter().rev().fold(0, |sum, byte| sum * 128 + usize::from(byte % 128));
        let (value, rest) = if tag & 7 == 2 { rest.split_at(length()) } else { (number, rest) };
        fields.push((*tag, value.to_vec()));
        bytes = rest;
    }
    fields
}

fn field(tag: u8, bytes: &[u8]) -> Vec<u8> {
    let length = [bytes.len() % 128 + 128, bytes.len() / 128 % 128 + 128, bytes.len() / 128 / 128].map(|it| it as u8);
    [&[tag][..], &length[..], bytes].concat()
}

fn frame(method: u8, headers: &[(&str, &str)], payload: Value) -> Message {
    let mut bytes = vec![8, 0, 16, 0, 24, 1, 32, method];
    for (key, value) in headers {
        bytes.extend(field(42, &[field(10, key.as_bytes()), field(18, value.as_bytes())].concat()));
    }
    bytes.extend(field(66, payload.to_string().as_bytes()));
    Message::binary(bytes)
}

fn push(world: &mut World<OpenApi>, kind: &str, event: Value) -> String {
    let id = world.serial().to_string();
    let payload = json!({ "schema": "2.0", "header": { "event_id": id, "event_type": kind }, "event": event });
    world.own.feed.push(&id, frame(1, &[("type", "event"), ("message_id", &id), ("sum", "1"), ("seq", "0")], payload));
    id
}

impl Feeding for OpenApi {
    fn feed(&mut self) -> &mut Feed {
        &mut self.feed
    }

    fn greet(world: &mut World<Self>, link: usize, _: &str) -> Vec<Message> {
        world.own.feed.receiver = Some(link);
        Vec::new()
    }

    fn hear(world: &mut World<Self>, _: usize, bytes: &[u8]) -> Result<Vec<Message>, String> {
        if hex::encode(bytes) == text(&SDK["feishu"]["ping"]) {
            return Ok(vec![frame(0, &[("type", "pong")], json!({ "PingInterval": 120 }))]);
        }
        let all = fields(bytes);
        let mut headers = all.iter().filter(|(tag, _)| *tag == 42).map(|(_, header)| fields(header));
        let id = headers.find(|header| header[0].1 == b"message_id").ok_or("neither the SDK's ping nor an answer")?;
        let id = String::from_utf8_lossy(&id[1].1).into_owned();
        let (_, payload) = all.iter().find(|(tag, _)| *tag == 66).ok_or("no payload")?;
        let answer: Value = serde_json::from_slice(payload).unwrap_or_default();
        if answer["code"] != 200 || !world.own.feed.acknowledge(&id) {
            return Err(format!("not an acknowledgement: {answer}"));
        }
        let data = BASE64_STANDARD.decode(text(&answer["data"])).map_err(|error| error.to_string())?;
        let data: Value = serde_json::from_slice(&data).unwrap_or_default();
        world.notices.insert(id, text(&data["toast"]["content"]).into());
        world.own.acknowledgements.push(bytes.into());
        Ok(Vec::new())
    }
}

impl Dialect for OpenApi {
    const NAME: &str = "feishu";
    const GROUP: &str = "oc_group";
    const FAULTS_LACKED: &[Fault] = &[Fault::Conflict, Fault::MissingIntent];
    const FEATURES: Features = Features { typing: false, history: false, bots: false, backlog: false, ..Features::ALL };

    fn config(root: &str) -> Value {
        json!({ "appId": APP, "appSecret": SECRET, "domain": root })
    }

    fn user_id(user: User) -> &'static str {
        ["ou_alice", "ou_bob", "ou_robot"][user as usize]
    }

    fn hears(world: &World<Self>) -> bool {
        feed::is_open(world, &world.own.feed)
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let id = format!("om_{}", world.serial());
        let words = if say.mention { format!("@_user_1 {}", say.text) } else { say.text };
        let (kind, content) = match say.file {
            None => ("text", json!({ "text": words })),
            Some(file) if file.mime.starts_with("image/") => {
                let picture = json!({ "tag": "img", "image_key": world.keep_file(file) });
                ("post", json!({ "title": "", "content": [[{ "tag": "text", "text": words }], [picture]] }))
            }
            Some(file) => ("file", json!({ "file_name": file.name.clone(), "file_key": world.keep_file(file) })),
        };
        let is_direct = matches!(place, Place::Direct(_));
        let mut message = json!({
            "message_id": id, "parent_id": say.reply_to, "create_time": world.now().as_millis().to_string(),
            "chat_id": if is_direct { "oc_direct" } else { Self::GROUP },
            "chat_type": if is_direct { "p2p" } else { "group" }, "message_type": kind, "content": content.to_string(),
        });
        if say.mention {
            message["mentions"] = json!([{ "key": "@_user_1", "id": { "open_id": "ou_bot" }, "name": "Bot" }]);
        }
        if place == Place::Thread {
            (message["thread_id"], message["root_id"]) = ("omt_1".into(), THREAD_ROOT.into());
        }
        let sender = json!({ "sender_id": { "open_id": Self::user_id(user) }, "sender_type": "user" });
        push(world, "im.message.receive_v1", json!({ "sender": sender, "message": message }));
        world.add(Post::new(place, Some(user), &id, json!({ "msg_type": kind, "content": content.to_string() })))
    }

    fn press(world: &mut World<Self>, user: User, post: &Post, data: &str) -> String {
        let event = json!({
            "operator": { "open_id": Self::user_id(user) }, "context": { "open_message_id": post.shown.id },
            "action": { "tag": "button", "value": serde_json::from_str::<Value>(data).expect("a button's value") },
        });
        push(world, "card.action.trigger", event)
    }

    async fn converse(shared: &Shared<Self>, uri: String, socket: WebSocket) {
        feed::serve(shared, &uri, socket).await;
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        shared.respond(route(shared, call).await, |refusal| match refusal {
            Refusal::Wrong(cause) => failure(400, 230_001, &cause),
            Refusal::Unauthorized => failure(400, 99_991_663, "Invalid access token"),
            Refusal::Hindered(Hindrance::RateLimited(wait)) => {
                let reset = [("x-ogw-ratelimit-reset", wait.as_secs_f64().ceil().to_string())];
                (reset, failure(400, 99_991_400, "request trigger frequency limit")).into_response()
            }
            Refusal::Hindered(Hindrance::ServerError) => reply(502, Value::Null),
            Refusal::Hindered(Hindrance::Refused) => failure(400, 230_013, "Bot has NO availability to this user"),
        })
    }
}

fn failure(status: u16, code: u32, message: &str) -> Response {
    reply(status, json!({ "code": code, "msg": message }))
}

fn success(data: Value) -> Outcome {
    Ok(reply(200, json!({ "code": 0, "msg": "success", "data": data })))
}

async fn route(shared: &Shared<OpenApi>, call: Call) -> Outcome {
    let (is_revoked, address) = shared.change(|world| (world.has(Fault::Revoke), world.address));
    let logs_in = |app: &str, secret: &str| call.text(app) == APP && call.text(secret) == SECRET && !is_revoked;
    let path: Vec<_> = call.path.trim_start_matches("/open-apis").split('/').skip(1).collect();
    match (call.method.as_str(), &path[..]) {
        ("POST", ["auth", "v3", "tenant_access_token", "internal"]) => Ok(match logs_in("app_id", "app_secret") {
            true => reply(200, json!({ "code": 0, "tenant_access_token": TOKEN, "expire": 7200 })),
            false => failure(200, 10_014, "app secret invalid"),
        }),
        ("POST", ["callback", "ws", "endpoint"]) if logs_in("AppID", "AppSecret") => {
            let url = format!("ws://{address}/ws/v2?device_id=1&service_id=33554678");
            success(json!({ "URL": url, "ClientConfig": { "PingInterval": 120 } }))
        }
        _ if is_revoked || call.header("authorization") != format!("Bearer {TOKEN}") => Err(Refusal::Unauthorized),
        ("GET", ["bot", "v3", "info"]) => {
            Ok(reply(200, json!({ "code": 0, "bot": { "open_id": "ou_bot", "app_name": "Bot" } })))
        }
        ("POST", ["im", "v1", "messages"]) => {
            let names = |place: &Place| {
                let (kind, id) = match place {
                    Place::Direct(user) => ("open_id", OpenApi::user_id(*user)),
                    _ => ("chat_id", OpenApi::GROUP),
                };
                call.query["receive_id_type"] == kind && call.text("receive_id") == id
            };
            send(shared, &call, found(PLACES.into_iter().find(names), "chat")?, None).await
        }
        ("POST", ["im", "v1", "messages", THREAD_ROOT, "reply"]) => send(shared, &call, Place::Thread, None).await,
        ("POST", ["im", "v1", "messages", id, "reply"]) => match shared.change(|world| world.post(id).cloned()) {
            Some(post) => send(shared, &call, post.place, Some(post.shown.id)).await,
            None => Ok(failure(400, 230_011, "The message was withdrawn")),
        },
        ("PATCH", ["im", "v1", "messages", id]) => shared.change(|world| {
            world.unhindered(false)?;
            let post = found(world.post(id).filter(|post| post.author.is_none()), "card")?;
            post.shown.edits += 1;
            show_card(post, &call.json("content"))?;
            success(json!({}))
        }),
        ("GET", ["im", "v1", "messages", id]) => shared.change(|world| {
            let post = found(world.post(id), "message")?;
            let mut body = json!({ "content": post.wire["content"] });
            if post.wire["msg_type"] == "interactive" && call.query["card_msg_content_type"] != "user_card_content" {
                let notice = json!({ "elements": [[{ "tag": "text", "text": "请升级至最新版本客户端，以查看内容" }]] });
                body["content"] = notice.to_string().into();
            }
            let sender = post.author.map_or(APP, OpenApi::user_id);
            success(
                json!({ "items": [{ "msg_type": post.wire["msg_type"], "sender": { "id": sender }, "body": body }] }),
            )
        }),
        ("POST", ["im", "v1", "messages", id, "reactions"]) => shared.change(|world| {
            require(call.arguments["reaction_type"]["emoji_type"] == "THUMBSUP", "an emoji that the fake lacks")?;
            found(world.post(id), "message")?.shown.reactions.push("👍".into());
            success(json!({}))
        }),
        ("GET", ["im", "v1", "messages", _, "resources", key]) => shared.change(|world| {
            let is_picture = found(world.files.get(*key), "file")?.mime.starts_with("image/");
            require(call.text("type") == if is_picture { "image" } else { "file" }, "the wrong type of resource")?;
            world.file_bytes(key)
        }),
        ("POST", ["im", "v1", kind @ ("files" | "images")]) => {
            let (field, file) = found(call.file.clone(), "file")?;
            require(format!("{field}s") == *kind && !call.text(&format!("{field}_type")).is_empty(), "a wrong form")?;
            let is_speech = call.text("file_type") == "opus";
            require(!is_speech || is_opus(&file) && call.json("duration").as_u64() > Some(0), "not timed Opus")?;
            let file = SharedFile { mime: call.text("file_type"), ..file };
            let key = format!("{field}_key");
            success(json!({ key: shared.change(|world| world.keep_file(file)) }))
        }
        _ => Err(Refusal::Wrong(format!("unsupported: {} {}", call.method, call.path))),
    }
}

async fn send(shared: &Shared<OpenApi>, call: &Call, place: Place, reply_to: Option<String>) -> Outcome {
    require(call.arguments["content"].is_string() && call.text("content").len() <= 30_000, "bad content")?;
    let (content, key) = (call.json("content"), call.text("uuid"));
    if let Some(id) = shared.change(|world| world.own.keys.get(&key).cloned()) {
        return success(json!({ "message_id": id }));
    }
    let is_markdown = content["body"]["elements"][0]["tag"] == "markdown";
    if is_markdown && shared.change(|world| world.take(Fault::RejectFormatting)) {
        return Ok(failure(400, 230_099, "Failed to create card content"));
    }
    let id = shared.change(|world| {
        world.unhindered(true)?;
        let mut post = Post::new(place, None, &format!("om_{}", world.serial()), call.arguments.clone());
        post.shown.reply_to = reply_to;
        match &*call.text("msg_type") {
            "interactive" => show_card(&mut post, &content)?,
            kind => {
                let key = text(&content[if kind == "image" { "image_key" } else { "file_key" }]);
                let file = found(world.files.get(key), "file")?.clone();
                require((kind == "audio") == (file.mime == "opus"), "the file's type is not the message's")?;
                (post.shown.source, post.shown.file) = (kind.replace("audio", "voice"), Some(file));
            }
        }
        world.own.keys.insert(key, post.shown.id.clone());
        Outcome::Ok(world.add(post))
    })?;
    shared.swallow_if_due().await;
    success(json!({ "message_id": id }))
}

fn show_card(post: &mut Post, card: &Value) -> Outcome<()> {
    require(card["schema"] == "2.0" && card["config"]["update_multi"] == true, "a card that cannot be shared")?;
    let (words, buttons) = found(card["body"]["elements"].as_array().and_then(|all| all.split_first()), "element")?;
    let button = |it: &Value| (text(&it["text"]["content"]).to_owned(), it["behaviors"][0]["value"].to_string());
    let buttons = buttons.iter().map(button).collect();
    match words["content"].as_str() {
        Some(markdown) => post.show(markdown, &markup::discord(markdown), buttons),
        None => post.show(text(&words["text"]["content"]), text(&words["text"]["content"]), buttons),
    }
    require(!text(&words["content"]).contains("<at "), "a mention that takes effect")
}
