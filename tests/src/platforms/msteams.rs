//! A fake of the Bot Framework as Teams uses it, with Entra's token endpoint. The group is a group chat that the bot may
//! read, and the thread is in a team's channel.

use axum::response::Response;
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, User,
    fake::{
        Call, Dialect, Fake, Hindrance, PLACES, Post, Posting, Shared, USERS, World, markup,
        rest::{Outcome, Refusal, found, reply, require, text},
        signing::{bearing, forged_tokens, key_set, token},
    },
};

pub type Teams = Fake<Connector>;

pub const TEAM: &str = "19:team@thread.tacv2";
pub const CHANNEL: &str = "19:channel@thread.tacv2";
pub const BOT: &str = "28:00000000-0000-4000-8000-0000000000b0";
const APP: &str = "00000000-0000-4000-8000-0000000000b0";
const TENANT: &str = "00000000-0000-4000-8000-0000000000f0";
const PASSWORD: &str = "dummy~app.password";
const ACCESS_TOKEN: &str = "dummy-connector-token";

#[derive(Default)]
pub struct Connector;

impl Teams {
    /// Posts a message of Alice's with `changes` merged into it.
    pub fn deliver_changed(&self, place: Place, changes: Value) {
        self.shared.change(|world| {
            let mut activity = activity(world, User::Alice, place, "message");
            crate::merge(&mut activity, changes);
            world.deliver(activity);
        });
    }
}

impl Dialect for Connector {
    const NAME: &str = "msteams";
    const GROUP: &str = "19:group@thread.v2";
    const WEBHOOK: Option<&str> = Some("/api/messages");
    const FEATURES: Features =
        Features { reactions: false, history: false, bots: false, backlog: false, ..Features::ALL };

    fn config(root: &str) -> Value {
        json!({ "appId": APP, "appPassword": PASSWORD, "tenantId": TENANT, "apiRoot": root })
    }

    fn group_config(rule: Value) -> Value {
        json!({ "teams": { Self::GROUP: rule, TEAM: { "channels": { CHANNEL: rule } } } })
    }

    fn user_id(user: User) -> &'static str {
        match user {
            User::Alice => "00000000-0000-4000-8000-0000000000a1",
            User::Bob => "00000000-0000-4000-8000-0000000000a2",
            User::Robot => "00000000-0000-4000-8000-0000000000a3",
        }
    }

    fn hears(world: &World<Self>) -> bool {
        world.connections > 0
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let (mut activity, mut words, mut entities) = (activity(world, user, place, "message"), say.text, Vec::new());
        if say.mention {
            words = format!("<at>Fake</at> {words}");
            entities.push(
                json!({ "type": "mention", "text": "<at>Fake</at>", "mentioned": { "id": BOT, "name": "Fake" } }),
            );
        }
        if let Some(quoted) = say.reply_to.and_then(|id| world.post(&id)) {
            let (id, sender) = (&quoted.shown.id, if quoted.author.is_none() { BOT } else { "29:someone" });
            words = format!("<quoted messageId=\"{id}\"/> {words}");
            entities.push(json!({ "type": "quotedReply", "quotedReply": { "messageId": id, "senderId": sender } }));
        }
        if let Some(file) = say.file {
            let (id, root) = (world.keep_file(file.clone()), world.address);
            activity["attachments"] = json!([match file.mime.starts_with("image/") {
                true =>
                    json!({ "contentType": "image/*", "contentUrl": format!("http://{root}/v3/attachments/{id}/views/original") }),
                false => json!({
                    "contentType": "application/vnd.microsoft.teams.file.download.info", "name": file.name,
                    "content": { "downloadUrl": format!("http://{root}/sharepoint/{id}") },
                }),
            }]);
        }
        (activity["text"], activity["entities"]) = (words.into(), entities.into());
        world.deliver(activity.clone());
        world.add(Post::new(place, Some(user), text(&activity["id"]), Value::Null))
    }

    fn press(world: &mut World<Self>, user: User, post: &Post, data: &str) -> String {
        let mut invoke = activity(world, user, post.place, "invoke");
        let action = json!({ "type": "Action.Execute", "data": serde_json::from_str::<Value>(data).expect("JSON") });
        crate::merge(
            &mut invoke,
            json!({ "name": "adaptiveCard/action", "replyToId": post.shown.id, "value": { "action": action } }),
        );
        world.deliver(invoke.clone());
        text(&invoke["id"]).into()
    }

    fn acknowledged(world: &mut World<Self>, event: &Value, answer: &str) {
        let answer: Value = serde_json::from_str(answer).unwrap_or_default();
        if answer["statusCode"] == 200 && answer["type"] == "application/vnd.microsoft.activity.message" {
            world.notices.insert(text(&event["id"]).into(), text(&answer["value"]).into());
        }
    }

    fn sign(_: &World<Self>, event: &Value) -> Posting {
        bearing(event, &token("usual", &claims(event)))
    }

    fn forge(world: &World<Self>, event: &Value) -> Vec<(&'static str, Posting)> {
        let changed = |changes| {
            let mut event = event.clone();
            crate::merge(&mut event, changes);
            Self::sign(world, &event)
        };
        let mut forgeries =
            forged_tokens(event, &claims(event), vec![("another service", json!({ "serviceurl": "other" }))]);
        forgeries.extend([
            ("a key for another channel", bearing(event, &token("other-channel", &claims(event)))),
            ("another channel", changed(json!({ "channelId": "webchat" }))),
            ("another tenant", changed(json!({ "channelData": { "tenant": { "id": APP } } }))),
            ("a service that is not Microsoft's", changed(json!({ "serviceUrl": world.webhook_url() }))),
        ]);
        forgeries
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        shared.respond(route(shared, call).await, |refusal| {
            let error = |status, code: &str| reply(status, json!({ "error": { "code": code, "message": code } }));
            match refusal {
                Refusal::Wrong(_) => error(400, "BadArgument"),
                Refusal::Unauthorized => {
                    reply(401, json!({ "error": "invalid_client", "error_description": "AADSTS7000215" }))
                }
                Refusal::Hindered(Hindrance::ServerError) => error(502, "ServiceError"),
                Refusal::Hindered(Hindrance::Refused) => error(403, "ConversationBlockedByUser"),
                Refusal::Hindered(Hindrance::RateLimited(wait)) => {
                    let mut response = error(429, "Throttled");
                    response.headers_mut().insert("retry-after", (wait.as_secs_f64().ceil() as u64).into());
                    response
                }
            }
        })
    }
}

fn claims(event: &Value) -> Value {
    json!({ "iss": "https://api.botframework.com", "aud": APP, "serviceurl": event["serviceUrl"] })
}

fn conversation(place: Place) -> (String, &'static str) {
    match place {
        Place::Direct(user) => (format!("a:1{user:?}"), "personal"),
        Place::Group => (Connector::GROUP.into(), "groupChat"),
        Place::Thread => (format!("{CHANNEL};messageid=77"), "channel"),
    }
}

fn activity(world: &mut World<Connector>, user: User, place: Place, kind: &str) -> Value {
    let (id, conversation_type) = conversation(place);
    let mut activity = json!({
        "type": kind, "id": world.serial().to_string(), "timestamp": world.time(), "channelId": "msteams",
        "serviceUrl": format!("http://{}/", world.address),
        "from": { "id": format!("29:{user:?}"), "name": format!("{user:?}"), "aadObjectId": Connector::user_id(user) },
        "recipient": { "id": BOT, "name": "Fake" },
        "conversation": { "id": id, "conversationType": conversation_type, "tenantId": TENANT },
        "channelData": { "tenant": { "id": TENANT } },
    });
    if place == Place::Thread {
        activity["channelData"]["team"] = json!({ "id": TEAM });
    }
    activity
}

async fn route(shared: &Shared<Connector>, call: Call) -> Outcome {
    let (path, body): (Vec<_>, _) = (call.path.split('/').skip(1).collect(), &call.arguments);
    let is_revoked = shared.change(|world| world.has(Fault::Revoke));
    let place = |id: &str| found(PLACES.into_iter().find(|place| conversation(*place).0 == id), "conversation");
    match (call.method.as_str(), &path[..]) {
        ("GET", ["v1", ".well-known", "keys"]) => Ok(reply(200, key_set())),
        ("GET", ["sharepoint", id]) => {
            require(call.header("authorization").is_empty(), "the token was shown to SharePoint")?;
            shared.change(|world| world.file_bytes(id))
        }
        ("POST", [TENANT, "oauth2", "v2.0", "token"]) => {
            require(body["grant_type"] == "client_credentials", "unsupported_grant_type")?;
            require(body["scope"] == "https://api.botframework.com/.default", "invalid_scope")?;
            if is_revoked || body["client_id"] != APP || body["client_secret"] != PASSWORD {
                return Err(Refusal::Unauthorized);
            }
            shared.answer_probe().await?;
            Ok(reply(200, json!({ "token_type": "Bearer", "expires_in": 3599, "access_token": ACCESS_TOKEN })))
        }
        _ if is_revoked || call.header("authorization") != format!("Bearer {ACCESS_TOKEN}") => {
            Err(Refusal::Unauthorized)
        }
        ("GET", ["v3", "attachments", id, "views", "original"]) => shared.change(|world| world.file_bytes(id)),
        ("POST", ["v3", "conversations"]) => {
            require(body["channelData"]["tenant"]["id"] == TENANT, "the tenant is missing")?;
            let user =
                found(USERS.into_iter().find(|user| body["members"][0]["id"] == Connector::user_id(*user)), "user")?;
            Ok(reply(201, json!({ "id": conversation(Place::Direct(user)).0 })))
        }
        ("POST", ["v3", "conversations", id, "activities"]) if body["type"] == "typing" => {
            let place = place(id)?;
            shared.change(|world| world.typing.insert(place));
            Ok(reply(202, json!({})))
        }
        ("POST", ["v3", "conversations", id, "activities"]) => {
            let ((source, seen, buttons), file) =
                (read(body)?, shared.linked_file(&body.to_string().replace('\\', " ")).await?);
            let is_picture = body["attachments"][0]["contentUrl"].is_string();
            require(!is_picture || file.as_ref().is_some_and(|it| it.bytes.len() <= 1 << 20), "too large a picture")?;
            let fill = |post: &mut Post| {
                post.show(&source, &seen, buttons);
                post.shown.file = file;
            };
            Ok(reply(201, json!({ "id": shared.show(place(id)?, "", fill).await? })))
        }
        ("PUT", ["v3", "conversations", id, "activities", message]) => shared.change(|world| {
            world.unhindered(false)?;
            let (place, (source, seen, buttons)) = (place(id)?, read(body)?);
            let post =
                found(world.post(message).filter(|post| post.place == place && post.author.is_none()), "activity")?;
            post.show(&source, &seen, buttons);
            post.shown.edits += 1;
            Ok(reply(200, json!({ "id": message })))
        }),
        _ => Err(Refusal::Wrong(format!("unsupported request: {}", call.path))),
    }
}

type Reading = (String, String, Vec<(String, String)>);

/// What was sent, what a reader sees, and the buttons.
fn read(activity: &Value) -> Outcome<Reading> {
    require(activity["type"] == "message", "not a message")?;
    require(activity.to_string().encode_utf16().count() * 2 <= 100_000, "MessageSizeTooBig")?;
    let (source, attachment) = (text(&activity["text"]), &activity["attachments"][0]);
    require(source.is_empty() != attachment.is_null(), "an empty activity, or one that becomes two messages")?;
    if attachment.is_null() {
        require(activity["textFormat"] == "xml", "the text would be read as Markdown")?;
        let seen =
            markup::telegram(&source.replace("<br>", "\n").replace("<pre>", "\n<pre>").replace("</pre>", "</pre>\n"));
        return Ok((source.into(), seen.map_err(Refusal::Wrong)?.trim().into(), Vec::new()));
    }
    let list = |name: &str| attachment["content"][name].as_array().into_iter().flatten();
    let blocks = list("body").map(|block| if block["type"] == "Container" { &block["items"][0] } else { block });
    let lines: Vec<_> = blocks.map(|block| text(&block["inlines"][0]["text"])).collect();
    let buttons = list("actions").filter(|action| action["type"] == "Action.Execute");
    let buttons = buttons.map(|action| (text(&action["title"]).into(), action["data"].to_string())).collect();
    Ok((attachment.to_string(), lines.join("\n"), buttons))
}
