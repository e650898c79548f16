//! A fake of Google Chat's API and of Google's token endpoint. It posts as to a Chat app, or as to a Workspace add-on.

use std::collections::HashMap;

use axum::response::Response;
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, User,
    fake::{
        Call, Dialect, Fake, Hindrance, PLACES, Post, Posting, Shared, USERS, World, markup,
        rest::{Outcome, Refusal, found, reply, require, text},
        signing::{bearing, forged_tokens, key_set, private_key_pem, token, verified},
    },
};

pub type GoogleChat = Fake<ChatApi>;

pub const PRINCIPAL: &str = "100000000000000000009";
pub const PROJECT: u64 = 123_456_789_012;
const AUDIENCE: &str = "https://bot.example/googlechat";
const CHAT: &str = "chat@system.gserviceaccount.com";
const ADD_ON: &str = "service-123456789012@gcp-sa-gsuiteaddons.iam.gserviceaccount.com";
const EMAIL: &str = "bot@project.iam.gserviceaccount.com";
const ACCESS_TOKEN: &str = "ya29.dummy";
const THREAD: &str = "spaces/AAAAgroup/threads/one";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    AppUrl,
    ProjectNumber,
    AddOn,
}

#[derive(Default)]
pub struct ChatApi {
    mode: Mode,
    /// By request id, the message that it made.
    made: HashMap<String, String>,
}

impl GoogleChat {
    pub fn set_mode(&self, mode: Mode) {
        self.shared.change(|world| world.own.mode = mode);
    }
}

impl Dialect for ChatApi {
    const NAME: &str = "googlechat";
    const GROUP: &str = "spaces/AAAAgroup";
    const WEBHOOK: Option<&str> = Some("/googlechat");
    const FEATURES: Features = Features { edits: true, threads: true, buttons: true, replies: true, ..Features::BASIC };

    fn config(root: &str) -> Value {
        let account = json!({ "type": "service_account", "client_email": EMAIL, "private_key": private_key_pem() });
        json!({ "serviceAccount": account, "audienceType": "app-url", "audience": AUDIENCE, "apiRoot": root })
    }

    fn user_id(user: User) -> &'static str {
        match user {
            User::Alice => "users/100000000000000000001",
            User::Bob => "users/100000000000000000002",
            User::Robot => "users/100000000000000000003",
        }
    }

    fn hears(world: &World<Self>) -> bool {
        world.connections > 0
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let name = format!("{}/messages/{}", space(place), world.serial());
        let (mention, gap) = if say.mention { ("@Fake", " ") } else { ("", "") };
        let mut message = json!({
            "name": name, "createTime": world.time(),
            "text": format!("{mention}{gap}{}", say.text), "argumentText": format!("{gap}{}", say.text),
        });
        if let Some(quoted) = say.reply_to {
            message["quotedMessageMetadata"] = json!({ "name": quoted });
        }
        if let Some(file) = say.file {
            let data = json!({ "resourceName": world.keep_file(file.clone()) });
            message["attachment"] =
                json!([{ "contentName": file.name, "contentType": file.mime, "attachmentDataRef": data }]);
        }
        if say.mention || matches!(place, Place::Direct(_)) {
            post(world, user, place, message, None);
        }
        world.add(Post::new(place, Some(user), &name, Value::Null))
    }

    fn press(world: &mut World<Self>, user: User, card: &Post, data: &str) -> String {
        let action: Value = serde_json::from_str(data).expect("JSON");
        assert!(world.own.mode != Mode::AddOn || action["function"] == AUDIENCE, "the press would go nowhere");
        let parameter = &action["parameters"][0];
        let parameters = json!({ text(&parameter["key"]): parameter["value"] });
        post(world, user, card.place, json!({ "name": card.shown.id }), Some(parameters));
        "press".into()
    }

    fn acknowledged(world: &mut World<Self>, event: &Value, answer: &str) {
        let Ok(answer) = serde_json::from_str::<Value>(answer) else {
            return world.violations.push("Chat shows an error for an answer that is not JSON".into());
        };
        let notice = match event["chat"].is_object() {
            true => &answer["hostAppDataAction"]["chatDataAction"]["createMessageAction"]["message"]["text"],
            false if answer["actionResponse"]["type"] == "NEW_MESSAGE" => &answer["text"],
            false => &Value::Null,
        };
        world.notices.extend(notice.as_str().map(|notice| ("press".into(), notice.into())));
    }

    fn sign(world: &World<Self>, event: &Value) -> Posting {
        bearing(event, &token("usual", &claims(world.own.mode)))
    }

    fn forge(world: &World<Self>, event: &Value) -> Vec<(&'static str, Posting)> {
        let strangers = vec![
            ("another account's token", json!({ "email": "other@project.iam.gserviceaccount.com" })),
            ("an unverified address", json!({ "email_verified": false })),
            ("another add-on", json!({ "email": ADD_ON, "sub": "1" })),
        ];
        let mode = world.own.mode;
        forged_tokens(event, &claims(mode), if mode == Mode::ProjectNumber { Vec::new() } else { strangers })
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        shared.respond(route(shared, call).await, |refusal| {
            let (code, status) = match refusal {
                Refusal::Wrong(_) => (400, "INVALID_ARGUMENT"),
                Refusal::Unauthorized => (401, "UNAUTHENTICATED"),
                Refusal::Hindered(Hindrance::RateLimited(_)) => (429, "RESOURCE_EXHAUSTED"),
                Refusal::Hindered(Hindrance::ServerError) => (503, "UNAVAILABLE"),
                Refusal::Hindered(Hindrance::Refused) => (403, "PERMISSION_DENIED"),
            };
            reply(code, json!({ "error": { "code": code, "message": status, "status": status } }))
        })
    }
}

fn claims(mode: Mode) -> Value {
    let email = match mode {
        Mode::ProjectNumber => return json!({ "iss": CHAT, "aud": PROJECT.to_string() }),
        Mode::AppUrl => CHAT,
        Mode::AddOn => ADD_ON,
    };
    json!({ "iss": "https://accounts.google.com", "aud": AUDIENCE, "sub": PRINCIPAL, "email": email, "email_verified": true })
}

fn space(place: Place) -> String {
    if let Place::Direct(user) = place { format!("spaces/dm{user:?}") } else { ChatApi::GROUP.into() }
}

/// A message, or with `parameters` a press under it.
fn post(world: &mut World<ChatApi>, user: User, place: Place, mut message: Value, parameters: Option<Value>) {
    let own_thread = format!("{}/threads/{}", space(place), world.serial());
    message["thread"] = json!({ "name": if place == Place::Thread { THREAD } else { &own_thread } });
    message["threadReply"] = (place == Place::Thread).into();
    let user = json!({ "name": ChatApi::user_id(user), "displayName": format!("{user:?}"), "type": "HUMAN" });
    let space = json!({ "name": space(place), "singleUserBotDm": matches!(place, Place::Direct(_)) });
    let (kind, payload) =
        if parameters.is_some() { ("CARD_CLICKED", "buttonClickedPayload") } else { ("MESSAGE", "messagePayload") };
    let (common, time) = (json!({ "hostApp": "CHAT", "parameters": parameters }), world.time());
    world.deliver(match world.own.mode {
        Mode::AddOn => {
            json!({ "commonEventObject": common, "chat": { "user": user, "eventTime": time, payload: { "space": space, "message": message } } })
        }
        _ => json!({ "type": kind, "eventTime": time, "user": user, "space": space, "message": message, "common": common }),
    });
}

async fn route(shared: &Shared<ChatApi>, call: Call) -> Outcome {
    let path: Vec<_> = call.path.split('/').skip(1).collect();
    let (is_revoked, mode) = shared.change(|world| (world.has(Fault::Revoke), world.own.mode));
    match (call.method.as_str(), &path[..]) {
        ("GET", ["oauth2", "v3", "certs"]) if mode != Mode::ProjectNumber => Ok(reply(200, key_set())),
        ("GET", ["service_accounts", "v1", "jwk", CHAT]) if mode == Mode::ProjectNumber => Ok(reply(200, key_set())),
        ("POST", ["token"]) => {
            require(
                call.text("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer",
                "unsupported_grant_type",
            )?;
            let claims = found(verified(&call.text("assertion")), "signer")?;
            require(claims["iss"] == EMAIL && claims["aud"] == "https://oauth2.googleapis.com/token", "invalid_grant")?;
            require(claims["scope"] == "https://www.googleapis.com/auth/chat.bot", "invalid_scope")?;
            Ok(match is_revoked {
                true => reply(400, json!({ "error": "invalid_grant", "error_description": "Invalid JWT Signature." })),
                false => {
                    reply(200, json!({ "access_token": ACCESS_TOKEN, "expires_in": 3599, "token_type": "Bearer" }))
                }
            })
        }
        _ if is_revoked || call.header("authorization") != format!("Bearer {ACCESS_TOKEN}") => {
            Err(Refusal::Unauthorized)
        }
        ("GET", ["v1", "spaces"]) => shared.answer_probe().await.map(|()| reply(200, json!({ "spaces": [] }))),
        ("GET", ["v1", "spaces:findDirectMessage"]) => {
            let user = found(USERS.into_iter().find(|user| call.text("name") == ChatApi::user_id(*user)), "user")?;
            Ok(reply(200, json!({ "name": space(Place::Direct(user)) })))
        }
        ("GET", ["v1", "media", id]) if call.text("alt") == "media" => shared.change(|world| world.file_bytes(id)),
        ("POST", ["v1", "spaces", id, "messages"]) => Ok(reply(200, json!({ "name": send(shared, &call, id).await? }))),
        ("PATCH", ["v1", "spaces", _, "messages", _]) => shared.change(|world| {
            world.unhindered(false)?;
            require(call.query["updateMask"] == "text,cardsV2", "the buttons would stay")?;
            let (source, buttons) = read(&call.arguments)?;
            let post = found(world.post(&path[1..].join("/")).filter(|post| post.author.is_none()), "message")?;
            post.show(source, &seen(source), buttons);
            post.shown.edits += 1;
            Ok(reply(200, json!({ "name": post.shown.id })))
        }),
        _ => Err(Refusal::Wrong(format!("unsupported request: {}", call.path))),
    }
}

async fn send(shared: &Shared<ChatApi>, call: &Call, id: &str) -> Outcome<String> {
    let (name, key) = (format!("spaces/{id}"), text(&call.query["requestId"]).to_owned());
    if let Some(made) = shared.change(|world| world.own.made.get(&key).cloned()) {
        return Ok(made);
    }
    let in_thread = call.arguments["thread"]["name"] == THREAD && call.query["messageReplyOption"].is_string();
    let place =
        if in_thread { Place::Thread } else { found(PLACES.into_iter().find(|it| space(*it) == name), "space")? };
    let (source, buttons) = read(&call.arguments)?;
    let file = shared.linked_file(source).await?;
    let made = shared.change(|world| {
        world.unhindered(true)?;
        let mut post = Post::new(place, None, &format!("{name}/messages/{}", world.serial()), Value::Null);
        post.show(source, &seen(source), buttons);
        post.shown.file = file;
        world.own.made.extend((!key.is_empty()).then(|| (key, post.shown.id.clone())));
        Ok(world.add(post))
    })?;
    shared.swallow_if_due().await;
    Ok(made)
}

type Buttons = Vec<(String, String)>;

fn read(message: &Value) -> Outcome<(&str, Buttons)> {
    let source = text(&message["text"]);
    require(!source.is_empty() && message.to_string().len() <= 32_000, "the message is empty or too large")?;
    require(!source.contains("<users/all>"), "everyone was notified")?;
    let buttons = &message["cardsV2"][0]["card"]["sections"][0]["widgets"][0]["buttonList"]["buttons"];
    let button = |button: &Value| (text(&button["text"]).into(), button["onClick"]["action"].to_string());
    Ok((source, buttons.as_array().into_iter().flatten().map(button).collect()))
}

fn seen(source: &str) -> String {
    markup::slack(&markup::escape(source), true)
}
