//! A fake of WhatsApp's Cloud API, with one group of the Groups API.

use axum::response::Response;
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, User,
    fake::{
        Call, Dialect, Fake, Hindrance, PLACES, Post, Posting, Shared, World, markup,
        rest::{Outcome, Refusal, found, reply, require, text},
        signing::{forged_signatures, hmac_sha256},
    },
};

pub type WhatsAppCloud = Fake<Graph>;

pub const VERIFY_TOKEN: &str = "dummy-verify-token";
pub const NUMBER_ID: &str = "106540352242922";
const OWN_NUMBER: &str = "15550100000";
const TOKEN: &str = "EAAdummyaccesstoken";
const APP_SECRET: &str = "dummy-app-secret";
const SIGNATURE: &str = "x-hub-signature-256";
const MEDIA_TYPES: [&str; 6] = ["image/jpeg", "image/png", "audio/ogg", "video/mp4", "text/plain", "application/pdf"];

#[derive(Default)]
pub struct Graph {
    /// The cards whose presses await a notice, which is a message that quotes them.
    pressed: Vec<String>,
}

/// What Meta posts for `value` on the business's number.
pub fn envelope(mut value: Value) -> Value {
    value["messaging_product"] = "whatsapp".into();
    value["metadata"] = json!({ "display_phone_number": OWN_NUMBER, "phone_number_id": NUMBER_ID });
    json!({ "object": "whatsapp_business_account", "entry": [{ "id": "1", "changes": [{ "field": "messages", "value": value }] }] })
}

impl Dialect for Graph {
    const NAME: &str = "whatsapp-cloud";
    const GROUP: &str = "Y2FwaV9ncm91cDoxNTU1MDEwMDAwMDoxMjAzNjM";
    const WEBHOOK: Option<&str> = Some("/whatsapp-cloud");
    /// Groups have no buttons, so the shared suite answers in words.
    const FEATURES: Features = Features { typing: true, replies: true, backlog: true, ..Features::BASIC };

    fn config(root: &str) -> Value {
        json!({
            "phoneNumberId": NUMBER_ID, "accessToken": TOKEN, "appSecret": APP_SECRET, "verifyToken": VERIFY_TOKEN,
            "apiRoot": root,
        })
    }

    fn user_id(user: User) -> &'static str {
        match user {
            User::Alice => "+15550100001",
            User::Bob => "+15550100002",
            User::Robot => "+15550100003",
        }
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let words = if say.mention { format!("@{OWN_NUMBER} {}", say.text) } else { say.text };
        let mut message = match say.file {
            None => json!({ "type": "text", "text": { "body": words } }),
            Some(file) if file.mime.starts_with("image/") => {
                json!({ "type": "image", "image": { "caption": words, "mime_type": file.mime, "id": world.keep_file(file.clone()) } })
            }
            Some(file) => {
                let id = world.keep_file(file.clone());
                json!({ "type": "document", "document": { "caption": words, "filename": file.name, "mime_type": file.mime, "id": id } })
            }
        };
        if let Some(quoted) = say.reply_to.and_then(|id| world.post(&id)) {
            let from = quoted.author.map_or(OWN_NUMBER, |author| &Self::user_id(author)[1..]);
            message["context"] = json!({ "from": from, "id": quoted.shown.id });
        }
        post(world, user, place, message)
    }

    fn press(world: &mut World<Self>, user: User, card: &Post, data: &str) -> String {
        let interactive = json!({ "type": "button_reply", "button_reply": { "id": data, "title": "A button" } });
        let context = json!({ "from": OWN_NUMBER, "id": card.shown.id });
        post(world, user, card.place, json!({ "type": "interactive", "interactive": interactive, "context": context }));
        world.own.pressed.push(card.shown.id.clone());
        card.shown.id.clone()
    }

    fn sign(_: &World<Self>, event: &Value) -> Posting {
        signed(event, APP_SECRET)
    }

    fn forge(_: &World<Self>, event: &Value) -> Vec<(&'static str, Posting)> {
        forged_signatures(SIGNATURE, APP_SECRET, |secret| signed(event, secret))
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        shared.respond(route(shared, call).await, |refusal| {
            let (status, code, message) = match refusal {
                Refusal::Wrong(cause) => (400, 100, cause),
                Refusal::Unauthorized => (401, 190, "Error validating access token".into()),
                Refusal::Hindered(Hindrance::RateLimited(_)) => (400, 130_429, "Rate limit hit".into()),
                Refusal::Hindered(Hindrance::ServerError) => (503, 131_016, "Service unavailable".into()),
                Refusal::Hindered(Hindrance::Refused) => (400, 131_030, "Recipient not in allowed list".into()),
            };
            reply(status, json!({ "error": { "message": message, "type": "OAuthException", "code": code } }))
        })
    }
}

fn signed(event: &Value, secret: &str) -> Posting {
    let posting = Posting::json(event);
    let signature = format!("sha256={}", hex::encode(hmac_sha256(secret, &posting.body)));
    posting.with(SIGNATURE, signature)
}

fn post(world: &mut World<Graph>, user: User, place: Place, mut message: Value) -> String {
    let (id, from) = (format!("wamid.{}", world.serial()), &Graph::user_id(user)[1..]);
    crate::merge(&mut message, json!({ "id": id, "from": from, "timestamp": world.now().as_secs().to_string() }));
    if place == Place::Group {
        message["group_id"] = Graph::GROUP.into();
    }
    let contact = json!({ "wa_id": from, "profile": { "name": format!("{user:?}") } });
    world.deliver(envelope(json!({ "contacts": [contact], "messages": [message] })));
    world.add(Post::new(place, Some(user), &id, message))
}

async fn route(shared: &Shared<Graph>, call: Call) -> Outcome {
    if call.header("authorization") != format!("Bearer {TOKEN}") || shared.change(|world| world.has(Fault::Revoke)) {
        return Err(Refusal::Unauthorized);
    }
    let path: Vec<_> = call.path.split('/').skip(1).collect();
    require(call.method == "GET" || call.text("messaging_product") == "whatsapp", "messaging_product is required")?;
    match (call.method.as_str(), &path[..]) {
        ("GET", ["v24.0", NUMBER_ID]) => shared.answer_probe().await.map(|()| reply(200, json!({ "id": NUMBER_ID }))),
        ("GET", ["v24.0", id]) => shared.change(|world| {
            let mime = &found(world.files.get(*id), "media")?.mime;
            Ok(reply(
                200,
                json!({ "id": id, "mime_type": mime, "url": format!("http://{}/lookaside/{id}", world.address) }),
            ))
        }),
        ("GET", ["lookaside", id]) => {
            require(!call.header("user-agent").is_empty(), "the file server takes no client without a name")?;
            shared.change(|world| world.file_bytes(id))
        }
        ("POST", ["v24.0", NUMBER_ID, "media"]) => {
            let (_, file) = found(call.file.clone().filter(|(field, _)| field == "file"), "parameter: file")?;
            require(MEDIA_TYPES.iter().any(|kind| file.mime.starts_with(kind)), "unsupported media type")?;
            Ok(reply(200, json!({ "id": shared.change(|world| world.keep_file(file)) })))
        }
        ("POST", ["v24.0", NUMBER_ID, "messages"]) if call.arguments["status"] == "read" => shared.change(|world| {
            let place = found(world.post(&call.text("message_id")), "message")?.place;
            world.typing.extend((call.arguments["typing_indicator"]["type"] == "text").then_some(place));
            Ok(reply(200, json!({ "success": true })))
        }),
        ("POST", ["v24.0", NUMBER_ID, "messages"]) => {
            let id = send(shared, &call.arguments).await?;
            Ok(reply(200, json!({ "messaging_product": "whatsapp", "messages": [{ "id": id }] })))
        }
        _ => Err(Refusal::Wrong(format!("unsupported request: {}", call.path))),
    }
}

async fn send(shared: &Shared<Graph>, message: &Value) -> Outcome<String> {
    let is_addressed = |place: &Place| match place {
        Place::Direct(user) => message["recipient_type"] == "individual" && message["to"] == Graph::user_id(*user),
        _ => message["recipient_type"] == "group" && message["to"] == Graph::GROUP,
    };
    let place = found(PLACES.into_iter().find(is_addressed), "recipient")?;
    let (kind, quoted) = (text(&message["type"]), message["context"]["message_id"].as_str().map(String::from));
    let (content, mut buttons, mut file) = (&message[kind], Vec::new(), None);
    let (source, longest) = match kind {
        "text" => (text(&content["body"]), 4096),
        "interactive" => {
            let replies = content["action"]["buttons"].as_array().into_iter().flatten().map(|button| &button["reply"]);
            buttons.extend(replies.map(|reply| (text(&reply["title"]).to_owned(), text(&reply["id"]).to_owned())));
            require(place != Place::Group, "groups take no interactive messages")?;
            require(
                (1..=3).contains(&buttons.len()) && buttons.iter().all(|(title, _)| title.len() <= 20),
                "bad buttons",
            )?;
            (text(&content["body"]["text"]), 1024)
        }
        "reaction" => {
            return shared.change(|world| {
                found(world.post(text(&content["message_id"])), "message")?.shown.reactions =
                    vec![text(&content["emoji"]).into()];
                Ok("wamid.reaction".into())
            });
        }
        _ => {
            file = Some(found(shared.change(|world| world.files.get(text(&content["id"])).cloned()), "media")?);
            (if content["voice"] == true { "voice" } else { kind }, 1024)
        }
    };
    require((1..=longest).contains(&source.encode_utf16().count()), "the text is empty or too long")?;
    let is_notice = shared.change(|world| {
        let card = world.own.pressed.pop_if(|card| Some(&*card) == quoted.as_ref());
        card.map(|card| world.notices.insert(card, source.into())).is_some()
    });
    if is_notice {
        return Ok("wamid.notice".into());
    }
    let fill = |post: &mut Post| {
        post.show(source, &markup::slack(&markup::escape(source), true), buttons);
        (post.shown.reply_to, post.shown.file) = (quoted, file);
    };
    shared.show(place, "wamid.", fill).await
}
