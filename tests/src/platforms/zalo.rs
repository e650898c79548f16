//! A fake of Zalo's Bot API. Updates go to the webhook once one is set, and wait for a poll otherwise.

use std::{collections::VecDeque, time::Duration};

use axum::response::Response;
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, User,
    fake::{
        Call, Dialect, Fake, Hindrance, PLACES, Post, Posting, Shared, World,
        rest::{Outcome, Refusal, found, is_marked, reply, require},
    },
};

pub type Zalo = Fake<BotApi>;

const TOKEN: &str = "1234567:dummy-zalo-token";
const SECRET_HEADER: &str = "x-bot-api-secret-token";

#[derive(Default)]
pub struct BotApi {
    /// Its URL and secret.
    webhook: Option<(String, String)>,
    updates: VecDeque<Value>,
}

impl Dialect for BotApi {
    const NAME: &str = "zalo";
    const GROUP: &str = "c0ffee00000000c1";
    const WEBHOOK: Option<&str> = Some("/zalo-webhook");
    const HAS_MARKUP: bool = false;
    const FEATURES: Features = Features { typing: true, ..Features::BASIC };

    fn config(root: &str) -> Value {
        json!({ "botToken": TOKEN, "webhookSecret": "dummy-webhook-secret", "apiRoot": root })
    }

    fn user_id(user: User) -> &'static str {
        match user {
            User::Alice => "c0ffee00000000a1",
            User::Bob => "c0ffee00000000a2",
            User::Robot => "c0ffee00000000a3",
        }
    }

    fn hears(world: &World<Self>) -> bool {
        world.connections > 0
    }

    /// Any file goes as a voice note or a photo, the only kinds that a bot is sent.
    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let id = format!("m{}", world.serial());
        let words = if say.mention { format!("@Bot Fake {}", say.text) } else { say.text };
        let mut message = json!({
            "message_id": id, "date": world.now().as_millis() as u64,
            "from": { "id": Self::user_id(user), "display_name": format!("{user:?}"), "is_bot": false },
            "chat": { "id": chat(place), "chat_type": if place == Place::Group { "GROUP" } else { "PRIVATE" } },
        });
        let (kind, key, link) = match &say.file {
            Some(file) if file.mime == "audio/aac" => ("voice", "caption", "voice_url"),
            Some(_) => ("image", "caption", "photo_url"),
            None => ("text", "text", ""),
        };
        message[key] = words.into();
        if let Some(file) = say.file {
            let id = world.keep_file(file);
            message[link] = format!("http://{}/photos/{id}", world.address).into();
        }
        let update = json!({ "event_name": format!("message.{kind}.received"), "message": message });
        match world.own.webhook {
            _ if place == Place::Group && !say.mention => {}
            Some(_) => world.deliver(update),
            None => world.own.updates.push_back(update),
        }
        world.add(Post::new(place, Some(user), &id, Value::Null))
    }

    fn sign(world: &World<Self>, event: &Value) -> Posting {
        Posting::json(event).with(SECRET_HEADER, world.own.webhook.clone().unwrap_or_default().1)
    }

    fn forge(world: &World<Self>, event: &Value) -> Vec<(&'static str, Posting)> {
        let (posting, secret) = (Posting::json(event), world.own.webhook.clone().unwrap_or_default().1);
        vec![
            ("an empty secret", posting.clone().with(SECRET_HEADER, "")),
            ("a part of the secret", posting.clone().with(SECRET_HEADER, &secret[..8])),
            ("no secret", posting),
        ]
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        shared.respond(route(shared, call).await, |refusal| match refusal {
            Refusal::Wrong(cause) => failure(400, &cause),
            Refusal::Unauthorized => failure(401, "Unauthorized"),
            Refusal::Hindered(Hindrance::RateLimited(_)) => failure(429, "Quota exceeded"),
            Refusal::Hindered(Hindrance::ServerError) => reply(502, Value::Null),
            Refusal::Hindered(Hindrance::Refused) => failure(404, "Not found"),
        })
    }
}

fn failure(code: u16, description: &str) -> Response {
    reply(200, json!({ "ok": false, "error_code": code, "description": description }))
}

fn chat(place: Place) -> &'static str {
    if let Place::Direct(user) = place { BotApi::user_id(user) } else { BotApi::GROUP }
}

async fn route(shared: &Shared<BotApi>, call: Call) -> Outcome {
    if let Some(id) = call.path.strip_prefix("/photos/") {
        return shared.change(|world| world.file_bytes(id));
    }
    let method =
        call.path.strip_prefix(&format!("/bot{TOKEN}/")).filter(|_| !shared.change(|world| world.has(Fault::Revoke)));
    let place = || found(PLACES.into_iter().find(|place| call.text("chat_id") == chat(*place)), "chat");
    let result = match method.ok_or(Refusal::Unauthorized)? {
        "getMe" => json!({ "id": "1234567", "account_name": "bot.fake", "display_name": "Bot Fake" }),
        "setWebhook" => {
            require((8..=256).contains(&call.text("secret_token").len()), "a bad secret_token")?;
            shared.change(|world| world.own.webhook = Some((call.text("url"), call.text("secret_token"))));
            json!({ "url": call.text("url") })
        }
        "deleteWebhook" => json!({ "url": shared.change(|world| world.own.webhook.take()).map(|_| "") }),
        "getWebhookInfo" => {
            shared.answer_probe().await?;
            json!({ "url": shared.change(|world| world.own.webhook.clone()).unwrap_or_default().0 })
        }
        "getUpdates" => {
            require(shared.change(|world| world.own.webhook.is_none()), "a webhook is set")?;
            let wait = found(call.arguments["timeout"].as_str().and_then(|it| it.parse().ok()), "timeout")?;
            shared.answer_probe().await?;
            match tokio::time::timeout(Duration::from_secs(wait), shared.until(|world| world.own.updates.pop_front()))
                .await
            {
                Ok(update) => update,
                Err(_) => return Ok(failure(408, "Request timeout")),
            }
        }
        "sendChatAction" => {
            let place = place()?;
            shared.change(|world| world.typing.insert(place)).into()
        }
        method @ ("sendMessage" | "sendPhoto") => {
            let words = call.text(if method == "sendPhoto" { "photo" } else { "text" });
            require((1..=2000).contains(&words.encode_utf16().count()), "the text is empty or too long")?;
            let file = shared.linked_file(&words).await?;
            let fill = |post: &mut Post| {
                post.show(&words, &words, Vec::new());
                post.shown.file = file;
            };
            json!({ "message_id": shared.show(place()?, "m", fill).await? })
        }
        "sendVoice" => {
            require(place()? != Place::Group, "a group takes no voice note")?;
            let file = shared.linked_file(&call.text("voice_url")).await?;
            let is_aac =
                file.as_ref().is_some_and(|file| file.name.ends_with(".aac") && is_marked(file, 0, b"\xff\xf1"));
            require(is_aac, "the voice note is not AAC")?;
            let fill = |post: &mut Post| (post.shown.source, post.shown.file) = ("voice".into(), file);
            json!({ "message_id": shared.show(place()?, "m", fill).await? })
        }
        other => return Err(Refusal::Wrong(format!("unsupported method: {other}"))),
    };
    Ok(reply(200, json!({ "ok": true, "result": result })))
}
