//! A fake of LINE's Messaging API, with redelivery turned on.

use std::collections::HashMap;

use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, User,
    fake::{
        Call, Dialect, Fake, Hindrance, PLACES, Post, Posting, Shared, World,
        rest::{Outcome, Refusal, found, is_marked, reply, require, text},
        signing::{forged_signatures, hmac_sha256},
    },
};

pub type Line = Fake<MessagingApi>;

const TOKEN: &str = "dummy/channel+access/token=";
const SECRET: &str = "dummy-channel-secret";
const RETRY_KEY: &str = "x-line-retry-key";
const SIGNATURE: &str = "x-line-signature";

#[derive(Default)]
pub struct MessagingApi {
    /// Those that are not spent yet.
    reply_tokens: HashMap<String, Place>,
    pushes: usize,
    /// By retry key, the message that it made.
    retry_keys: HashMap<String, String>,
}

impl Line {
    /// How many messages counted against the plan.
    pub fn pushes(&self) -> usize {
        self.shared.change(|world| world.own.pushes)
    }

    pub fn expire_reply_tokens(&self) {
        self.shared.change(|world| world.own.reply_tokens.clear());
    }

    /// A quick reply, which is answered by an ordinary message.
    pub fn tap(&self, user: User, message: &str, label: &str) {
        self.shared.change(|world| {
            let post = world.post(message).expect("no such message").clone();
            MessagingApi::press(world, user, &post, &post.ever_buttons[label]);
        });
    }
}

impl Dialect for MessagingApi {
    const NAME: &str = "line";
    const GROUP: &str = "C000000000000000000000000000000c1";
    const WEBHOOK: Option<&str> = Some("/line/webhook");
    const HAS_MARKUP: bool = false;
    /// Quick replies vanish with the next message, so the shared suite answers in words.
    const FEATURES: Features = Features { typing: true, replies: true, backlog: true, ..Features::BASIC };

    fn config(root: &str) -> Value {
        json!({ "channelAccessToken": TOKEN, "channelSecret": SECRET, "apiRoot": root })
    }

    fn user_id(user: User) -> &'static str {
        match user {
            User::Alice => "U000000000000000000000000000000a1",
            User::Bob => "U000000000000000000000000000000a2",
            User::Robot => "U000000000000000000000000000000a3",
        }
    }

    /// A file has no caption, so only the file is sent.
    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let mut message = match &say.file {
            Some(file) if file.mime.starts_with("image/") => {
                json!({ "type": "image", "contentProvider": { "type": "line" } })
            }
            Some(file) => json!({ "type": "file", "fileName": file.name, "fileSize": file.bytes.len() }),
            None if say.mention => {
                let mentionee = json!({ "index": 0, "length": 7, "type": "user", "isSelf": true });
                json!({ "type": "text", "text": format!("@Fake🤖 {}", say.text), "mention": { "mentionees": [mentionee] } })
            }
            None => json!({ "type": "text", "text": say.text }),
        };
        let id = match say.file {
            Some(file) => world.keep_file(file),
            None => world.serial().to_string(),
        };
        crate::merge(
            &mut message,
            json!({ "id": id, "quoteToken": format!("quote{id}"), "quotedMessageId": say.reply_to }),
        );
        post(world, user, place, "message", message);
        world.add(Post::new(place, Some(user), &id, Value::Null))
    }

    fn press(world: &mut World<Self>, user: User, card: &Post, data: &str) -> String {
        post(world, user, card.place, "postback", json!({ "data": data }));
        String::new()
    }

    fn sign(_: &World<Self>, event: &Value) -> Posting {
        signed(event, SECRET)
    }

    fn forge(_: &World<Self>, event: &Value) -> Vec<(&'static str, Posting)> {
        forged_signatures(SIGNATURE, SECRET, |secret| signed(event, secret))
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        shared.respond(route(shared, call).await, |refusal| {
            let (status, message) = match &refusal {
                Refusal::Wrong(cause) => (400, cause.as_str()),
                Refusal::Unauthorized => (401, "Authentication failed."),
                Refusal::Hindered(Hindrance::RateLimited(_)) => (429, "The API rate limit has been exceeded."),
                Refusal::Hindered(Hindrance::ServerError) => (500, "Internal server error"),
                Refusal::Hindered(Hindrance::Refused) => (429, "You have reached your monthly limit."),
            };
            reply(status, json!({ "message": message }))
        })
    }
}

fn signed(event: &Value, secret: &str) -> Posting {
    let posting = Posting::json(event);
    let signature = BASE64_STANDARD.encode(hmac_sha256(secret, &posting.body));
    posting.with(SIGNATURE, signature)
}

fn post(world: &mut World<MessagingApi>, user: User, place: Place, kind: &str, content: Value) {
    let (token, mut source) =
        (format!("reply{}", world.serial()), json!({ "type": "user", "userId": MessagingApi::user_id(user) }));
    if place == Place::Group {
        crate::merge(&mut source, json!({ "type": "group", "groupId": MessagingApi::GROUP }));
    }
    let event = json!({
        "type": kind, kind: content, "source": source, "replyToken": token, "mode": "active",
        "timestamp": world.now().as_millis() as u64, "deliveryContext": { "isRedelivery": false },
    });
    world.own.reply_tokens.insert(token, place);
    world.deliver(json!({ "destination": "U000000000000000000000000000000b0", "events": [event] }));
}

fn place(id: &Value) -> Outcome<Place> {
    let name =
        |place: Place| if let Place::Direct(user) = place { MessagingApi::user_id(user) } else { MessagingApi::GROUP };
    found(PLACES.into_iter().find(|place| id == name(*place)), "chat")
}

async fn route(shared: &Shared<MessagingApi>, call: Call) -> Outcome {
    if call.header("authorization") != format!("Bearer {TOKEN}") || shared.change(|world| world.has(Fault::Revoke)) {
        return Err(Refusal::Unauthorized);
    }
    let (path, body): (Vec<_>, _) = (call.path.trim_start_matches("/v2/bot/").split('/').collect(), &call.arguments);
    match (call.method.as_str(), &path[..]) {
        ("GET", ["info"]) => Ok(reply(200, json!({ "basicId": "@fake" }))),
        ("GET", ["channel", "webhook", "endpoint"]) => {
            shared.answer_probe().await.map(|()| reply(200, json!({ "active": true })))
        }
        ("GET", ["message", id, "content"]) => shared.change(|world| {
            let mut response = world.file_bytes(id)?;
            response.headers_mut().insert("content-type", world.files[*id].mime.parse().expect("a media type"));
            Ok(response)
        }),
        ("POST", ["chat", "loading", "start"]) => {
            let place = place(&body["chatId"])?;
            require(place != Place::Group, "only a direct chat shows loading")?;
            shared.change(|world| world.typing.insert(place));
            Ok(reply(202, json!({})))
        }
        ("POST", ["message", "reply"]) => {
            require(call.header(RETRY_KEY).is_empty(), "a reply takes no retry key")?;
            match shared.change(|world| world.own.reply_tokens.remove(text(&body["replyToken"]))) {
                Some(place) => send(shared, place, &body["messages"][0], "").await,
                None => Ok(reply(400, json!({ "message": "Invalid reply token" }))),
            }
        }
        ("POST", ["message", "push"]) => {
            let key = call.header(RETRY_KEY);
            require(
                key.is_empty() || key.len() == 36 && uuid::Uuid::parse_str(key).is_ok(),
                "the retry key is no UUID",
            )?;
            if let Some(id) = shared.change(|world| world.own.retry_keys.get(key).cloned()) {
                let answer = json!({ "message": "The retry key is already accepted", "sentMessages": [{ "id": id }] });
                return Ok(([("x-line-accepted-request-id", "1")], reply(409, answer)).into_response());
            }
            shared.change(|world| world.own.pushes += 1);
            send(shared, place(&body["to"])?, &body["messages"][0], key).await
        }
        _ => Err(Refusal::Wrong(format!("unsupported request: {}", call.path))),
    }
}

async fn send(shared: &Shared<MessagingApi>, place: Place, message: &Value, key: &str) -> Outcome {
    let is_image = message["type"] == "image" && message["previewImageUrl"].is_string();
    let is_audio = message["type"] == "audio" && message["duration"].as_u64() > Some(0);
    let words = text(&message[if is_image || is_audio { "originalContentUrl" } else { "text" }]);
    require((1..=5000).contains(&words.encode_utf16().count()), "Length must be between 0 and 5000")?;
    let actions = message["quickReply"]["items"].as_array().into_iter().flatten().map(|item| &item["action"]);
    let buttons: Vec<(String, String)> =
        actions.map(|it| (text(&it["label"]).into(), text(&it["data"]).into())).collect();
    require(buttons.iter().all(|(label, data)| label.len() <= 20 && data.len() <= 300), "a bad quick reply")?;
    let file = shared.linked_file(words).await?;
    let is_m4a = file.as_ref().is_some_and(|file| file.mime == "audio/mp4" && is_marked(file, 4, b"ftypM4A"));
    require(!is_audio || is_m4a, "the audio is not M4A")?;
    let source = match () {
        _ if is_image => "image",
        _ if is_audio => "voice",
        _ => words,
    };
    let fill = |post: &mut Post| {
        post.show(source, words, buttons);
        post.shown.reply_to = text(&message["quoteToken"]).strip_prefix("quote").map(String::from);
        post.shown.file = file;
    };
    let id = shared.show(place, "", fill).await?;
    shared.change(|world| world.own.retry_keys.extend((!key.is_empty()).then(|| (key.into(), id.clone()))));
    Ok(reply(200, json!({ "sentMessages": [{ "id": id }] })))
}
