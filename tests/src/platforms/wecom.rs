//! A fake of the long connection of WeCom's smart robots.

use aws_lc_rs::cipher::{AES_256, EncryptingKey, EncryptionContext, UnboundCipherKey};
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
        feed::{self, Feed, Feeding, json_frame},
        markup,
        rest::{Outcome, Refusal, found, is_marked, reply, require, text},
    },
};

pub type WeCom = Fake<Robot>;

const BOT: &str = "aib-dummy";
const SECRET: &str = "dummy-wecom-secret";
const FILE_KEY: [u8; 32] = [7; 32];
const CHUNK: usize = 512 << 10;

#[derive(Default)]
pub struct Robot {
    feed: Feed,
}

impl WeCom {
    /// Has Alice send a file that is already encrypted.
    pub fn share(&self, name: &str, key: &str, bytes: Vec<u8>) {
        let file = SharedFile { name: name.into(), mime: String::new(), bytes };
        self.shared.change(|world| {
            let body = file_message(world, file, key);
            push(world, User::Alice, Place::Direct(User::Alice), body)
        });
    }

    /// As when another program connects as this robot.
    pub fn displace(&self) {
        let body = json!({ "msgtype": "event", "event": { "eventtype": "disconnected_event" } });
        let frame = json!({ "cmd": "aibot_event_callback", "headers": { "req_id": "last" }, "body": body });
        self.shared.change(|world| world.own.feed.push("last", json_frame(frame)));
    }
}

fn file_message(world: &mut World<Robot>, file: SharedFile, key: &str) -> Value {
    let id = world.keep_file(file);
    json!({ "msgtype": "file", "file": { "url": format!("http://{}/{id}", world.address), "aeskey": key } })
}

fn push(world: &mut World<Robot>, user: User, place: Place, mut body: Value) -> String {
    let id = world.serial().to_string();
    (body["msgid"], body["from"]) = (json!(id), json!({ "userid": Robot::user_id(user) }));
    body["chattype"] = "single".into();
    if place == Place::Group {
        (body["chattype"], body["chatid"]) = ("group".into(), Robot::GROUP.into());
    }
    let frame = json!({ "cmd": "aibot_msg_callback", "headers": { "req_id": id }, "body": body });
    world.own.feed.push(&id, json_frame(frame));
    id
}

fn encrypt(mut bytes: Vec<u8>) -> Vec<u8> {
    let padding = 32 - bytes.len() % 32;
    bytes.resize(bytes.len() + padding, padding as u8);
    let key = EncryptingKey::cbc(UnboundCipherKey::new(&AES_256, &FILE_KEY).expect("a key")).expect("a cipher");
    let start: [u8; 16] = *FILE_KEY.first_chunk().expect("half a key");
    key.less_safe_encrypt(&mut bytes, EncryptionContext::Iv128(start.into())).expect("whole blocks");
    bytes
}

impl Dialect for Robot {
    const NAME: &str = "wecom";
    const GROUP: &str = "wrGroup";
    const FEATURES: Features = Features::BASIC;

    fn group_config(rule: Value) -> Value {
        json!({ "groupAllowFrom": [Self::GROUP], "groups": { Self::GROUP: rule } })
    }

    fn hears(world: &World<Self>) -> bool {
        feed::is_open(world, &world.own.feed)
    }

    async fn converse(shared: &Shared<Self>, uri: String, socket: WebSocket) {
        feed::serve(shared, &uri, socket).await;
    }

    fn config(root: &str) -> Value {
        json!({ "botId": BOT, "secret": SECRET, "websocketUrl": root.replace("http", "ws") })
    }

    fn user_id(user: User) -> &'static str {
        ["Alice", "Bob", "Robot"][user as usize]
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        if place == Place::Group && !say.mention {
            return world.serial().to_string();
        }
        let words = if say.mention { format!("@Bot {}", say.text) } else { say.text };
        let body = match say.file {
            None => json!({ "msgtype": "text", "text": { "content": words } }),
            Some(file) => {
                let file = SharedFile { bytes: encrypt(file.bytes), ..file };
                file_message(world, file, &BASE64_STANDARD.encode(FILE_KEY))
            }
        };
        push(world, user, place, body)
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        let Some(file) = shared.change(|world| world.files.get(&call.path[1..]).cloned()) else {
            return reply(404, Value::Null);
        };
        ([("content-disposition", format!("attachment; filename={}", file.name))], file.bytes).into_response()
    }
}

impl Feeding for Robot {
    const FORGETS: bool = true;

    fn feed(&mut self) -> &mut Feed {
        &mut self.feed
    }

    fn greet(_: &mut World<Self>, _: usize, _: &str) -> Vec<Message> {
        Vec::new()
    }

    fn hear(world: &mut World<Self>, link: usize, frame: &[u8]) -> Result<Vec<Message>, String> {
        let frame: Value = serde_json::from_slice(frame).map_err(|error| error.to_string())?;
        let (code, body) = match obey(world, link, text(&frame["cmd"]), &frame["body"]) {
            Ok(_) if frame["cmd"] == "aibot_send_msg" && world.take(Fault::SwallowAnswer) => return Ok(Vec::new()),
            Ok(body) => (0, body),
            Err(Refusal::Wrong(cause)) => return Err(cause),
            Err(Refusal::Unauthorized) => (853_000, Value::Null),
            Err(Refusal::Hindered(Hindrance::RateLimited(_))) => (846_607, Value::Null),
            Err(Refusal::Hindered(Hindrance::ServerError)) => (-1, Value::Null),
            Err(Refusal::Hindered(Hindrance::Refused)) => (93_006, Value::Null),
        };
        Ok(vec![json_frame(json!({ "headers": frame["headers"], "errcode": code, "errmsg": "", "body": body }))])
    }
}

fn obey(world: &mut World<Robot>, link: usize, command: &str, body: &Value) -> Outcome<Value> {
    match command {
        "aibot_subscribe" if body["bot_id"] == BOT && body["secret"] == SECRET && !world.has(Fault::Revoke) => {
            world.own.feed.receiver = Some(link);
        }
        _ if world.own.feed.receiver != Some(link) => return Err(Refusal::Unauthorized),
        "ping" => {}
        "aibot_upload_media_init" => {
            let size = found(body["total_size"].as_u64(), "size")?;
            require(body["total_chunks"] == size.div_ceil(CHUNK as u64), "the wrong number of chunks")?;
            let megabytes = [("voice", 2), ("image", 10), ("file", 20)].into_iter().find(|it| body["type"] == it.0);
            let (kind, megabytes) = found(megabytes, "type")?;
            require(size <= megabytes << 20, "the file is too large")?;
            let file = SharedFile { name: text(&body["filename"]).into(), mime: kind.into(), bytes: Vec::new() };
            return Ok(json!({ "upload_id": world.keep_file(file) }));
        }
        "aibot_upload_media_chunk" => {
            let file = found(world.files.get_mut(text(&body["upload_id"])), "upload")?;
            let chunk = found(BASE64_STANDARD.decode(text(&body["base64_data"])).ok(), "chunk")?;
            require(body["chunk_index"] == file.bytes.len() / CHUNK && chunk.len() <= CHUNK, "a wrong chunk")?;
            file.bytes.extend(chunk);
        }
        "aibot_upload_media_finish" => return Ok(json!({ "media_id": body["upload_id"] })),
        "aibot_send_msg" => {
            let chat = |place: Place| if let Place::Direct(user) = place { Robot::user_id(user) } else { Robot::GROUP };
            let place = found(PLACES.into_iter().find(|place| body["chatid"] == chat(*place)), "chat")?;
            require(body["chat_type"] == if place == Place::Group { 2 } else { 1 }, "the wrong type of chat")?;
            let mut post = Post::new(place, None, &world.serial().to_string(), Value::Null);
            match text(&body["msgtype"]) {
                "markdown" => {
                    let markdown = text(&body["markdown"]["content"]);
                    require((1..=20_480).contains(&markdown.len()), "the text is empty or too long")?;
                    post.show(markdown, &markup::discord(markdown), Vec::new());
                }
                kind => {
                    let file =
                        found(world.files.get(text(&body[kind]["media_id"])).filter(|it| it.mime == kind), "file")?;
                    require(kind != "voice" || is_marked(file, 0, b"#!AMR"), "a voice note that is not AMR")?;
                    (post.shown.source, post.shown.file) = (kind.into(), Some(file.clone()));
                }
            }
            world.unhindered(true)?;
            world.add(post);
        }
        other => return Err(Refusal::Wrong(format!("unsupported command: {other}"))),
    }
    Ok(Value::Null)
}
