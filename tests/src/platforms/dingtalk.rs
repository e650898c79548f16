//! A fake of DingTalk's Stream mode and robot API.

use axum::{
    extract::ws::{Message, WebSocket},
    response::Response,
};
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, SharedFile, User,
    fake::{
        Call, Dialect, Fake, Hindrance, Post, Shared, USERS, World,
        feed::{self, Feed, Feeding, SDK, json_frame},
        rest::{Outcome, Refusal, found, is_opus, reply, require, text},
    },
};

pub type DingTalk = Fake<Stream>;

const CLIENT: &str = "dingdummy";
const SECRET: &str = "dummy-dingtalk-secret";
const TOKEN: &str = "dummy-dingtalk-token";
const TOPIC: &str = "/v1.0/im/bot/messages/get";

#[derive(Default)]
pub struct Stream {
    feed: Feed,
    tickets: Vec<String>,
    unacknowledged: Vec<String>,
}

impl DingTalk {
    /// As DingTalk does from time to time, to spread its load.
    pub fn ask_to_reconnect(&self) {
        let frame = json!({ "type": "SYSTEM", "headers": { "topic": "disconnect" }, "data": "{}" });
        self.shared.change(|world| world.own.feed.push("disconnect", json_frame(frame)));
    }

    /// Has Alice say "hello" in the group, with `changes` made to the callback.
    pub fn say_with(&self, changes: Value) {
        self.shared.change(|world| {
            let mut message = message(world, User::Alice, Place::Group, "hello".into());
            crate::merge(&mut message, changes);
            push(world, message)
        });
    }
}

fn message(world: &mut World<Stream>, user: User, place: Place, say: Say) -> Value {
    let is_group = place == Place::Group;
    let mut message = json!({
        "msgId": world.serial().to_string(), "createAt": world.now().as_millis() as u64, "isInAtList": is_group,
        "conversationType": if is_group { "2" } else { "1" },
        "conversationId": if is_group { Stream::GROUP } else { "cidDirect==" },
        "senderStaffId": Stream::user_id(user), "senderId": format!("$:LWCP_v1:${user:?}"),
        "senderNick": format!("{user:?}"), "senderCorpId": "ding1", "chatbotCorpId": "ding1",
        "msgtype": "text", "text": { "content": format!(" {}", say.text) },
    });
    if let Some(file) = say.file {
        message["msgtype"] = "file".into();
        message["content"] = json!({ "fileName": file.name.clone(), "downloadCode": world.keep_file(file) });
    }
    message
}

fn push(world: &mut World<Stream>, message: Value) -> String {
    let id = text(&message["msgId"]);
    let frame =
        json!({ "type": "CALLBACK", "headers": { "topic": TOPIC, "messageId": id }, "data": message.to_string() });
    world.own.feed.push(id, json_frame(frame));
    world.own.unacknowledged.push(id.into());
    id.into()
}

impl Dialect for Stream {
    const NAME: &str = "dingtalk";
    const GROUP: &str = "cidGr+oup/1==";
    const HAS_MARKUP: bool = false;
    const FEATURES: Features = Features::BASIC;

    fn hears(world: &World<Self>) -> bool {
        feed::is_open(world, &world.own.feed)
    }

    async fn converse(shared: &Shared<Self>, uri: String, socket: WebSocket) {
        feed::serve(shared, &uri, socket).await;
    }

    fn config(root: &str) -> Value {
        json!({ "clientId": CLIENT, "clientSecret": SECRET, "apiRoot": root })
    }

    fn user_id(user: User) -> &'static str {
        ["manager1001", "01020304", "01020305"][user as usize]
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        if place == Place::Group && !say.mention {
            return world.serial().to_string();
        }
        let message = message(world, user, place, say);
        push(world, message)
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        shared.respond(route(shared, call).await, |refusal| match refusal {
            Refusal::Wrong(cause) => reply(400, json!({ "code": "invalidParameter", "message": cause })),
            Refusal::Unauthorized => reply(400, json!({ "code": "InvalidAuthentication" })),
            Refusal::Hindered(Hindrance::RateLimited(_)) => {
                reply(403, json!({ "code": "Forbidden.AccessDenied.QpsLimitForApi" }))
            }
            Refusal::Hindered(Hindrance::ServerError) => reply(503, Value::Null),
            Refusal::Hindered(Hindrance::Refused) => reply(200, json!({ "invalidStaffIdList": ["manager1001"] })),
        })
    }
}

impl Feeding for Stream {
    /// Unlike an event, a robot's message is never sent again.
    const FORGETS: bool = true;

    fn feed(&mut self) -> &mut Feed {
        &mut self.feed
    }

    /// Events flow only once a ping has been answered as the SDK answers it.
    fn greet(world: &mut World<Self>, _: usize, uri: &str) -> Vec<Message> {
        if world.own.tickets.extract_if(.., |ticket| uri.ends_with(&format!("?ticket={ticket}"))).count() == 0 {
            world.violations.push("a ticket that is unknown or was used before".into());
        }
        vec![json_frame(SDK["dingtalk"]["ping"].clone())]
    }

    fn hear(world: &mut World<Self>, link: usize, frame: &[u8]) -> Result<Vec<Message>, String> {
        let mut frame: Value = serde_json::from_slice(frame).map_err(|error| error.to_string())?;
        if frame == SDK["dingtalk"]["pong"] {
            world.own.feed.receiver = Some(link);
            return Ok(Vec::new());
        }
        let id = std::mem::replace(&mut frame["headers"]["messageId"], "ID".into());
        let was_sent = world.own.unacknowledged.extract_if(.., |sent| id == *sent).count() > 0;
        let fits = frame == SDK["dingtalk"]["acknowledgement"] && was_sent;
        fits.then(Vec::new).ok_or_else(|| format!("not the SDK's acknowledgement: {frame}"))
    }
}

async fn route(shared: &Shared<Stream>, call: Call) -> Outcome {
    let (is_revoked, address) = shared.change(|world| (world.has(Fault::Revoke), world.address));
    let logs_in = |id: &str, secret: &str| call.text(id) == CLIENT && call.text(secret) == SECRET && !is_revoked;
    let is_robot = call.header("x-acs-dingtalk-access-token") == TOKEN && call.text("robotCode") == CLIENT;
    let answer = match call.path.trim_start_matches("/v1.0") {
        "/oauth2/accessToken" if logs_in("appKey", "appSecret") => json!({ "accessToken": TOKEN, "expireIn": 7200 }),
        "/gateway/connections/open" if logs_in("clientId", "clientSecret") => {
            require(call.json("subscriptions") == json!([{ "type": "CALLBACK", "topic": TOPIC }]), "no subscription")?;
            let ticket = uuid::Uuid::new_v4().to_string();
            shared.change(|world| world.own.tickets.push(ticket.clone()));
            json!({ "endpoint": format!("ws://{address}/connect"), "ticket": ticket })
        }
        "/stored" => return shared.change(|world| world.file_bytes(&call.text("id"))),
        "/media/upload" if call.query["access_token"] == TOKEN => {
            let (_, file) = found(call.file.clone().filter(|(field, _)| field == "media"), "file")?;
            let file = SharedFile { mime: call.text("type"), ..file };
            require(file.mime != "voice" || is_opus(&file) && file.bytes.len() <= 2 << 20, "a bad voice note")?;
            json!({ "errcode": 0, "media_id": shared.change(|world| world.keep_file(file)) })
        }
        _ if is_revoked || !is_robot => return Err(Refusal::Unauthorized),
        "/robot/messageFiles/download" => {
            json!({ "downloadUrl": format!("http://{address}/stored?id={}", call.text("downloadCode")) })
        }
        "/robot/oToMessages/batchSend" => {
            let user = USERS.into_iter().find(|user| call.arguments["userIds"] == json!([Stream::user_id(*user)]));
            send(shared, &call, Place::Direct(found(user, "user")?)).await?
        }
        "/robot/groupMessages/send" if call.text("openConversationId") == Stream::GROUP => {
            send(shared, &call, Place::Group).await?
        }
        other => return Err(Refusal::Wrong(format!("unsupported: {other}"))),
    };
    Ok(reply(200, answer))
}

async fn send(shared: &Shared<Stream>, call: &Call, place: Place) -> Outcome<Value> {
    require(call.arguments["msgParam"].is_string() && call.text("msgParam").len() <= 15_000, "a bad msgParam")?;
    let parameters = call.json("msgParam");
    let stored = |key: &str, kind: &str| {
        let file = shared.change(|world| world.files.get(text(&parameters[key])).cloned());
        found(file.filter(|file| file.mime == kind), kind)
    };
    let file = match &*call.text("msgKey") {
        "sampleText" => None,
        "sampleFile" => Some(stored("mediaId", "file")?),
        "sampleImageMsg" => Some(stored("photoURL", "image")?),
        "sampleAudio" if text(&parameters["duration"]).parse::<u64>().is_ok() => Some(stored("mediaId", "voice")?),
        other => return Err(Refusal::Wrong(format!("unsupported msgKey: {other}"))),
    };
    let fill = |post: &mut Post| {
        let words = text(&parameters["content"]);
        post.show(file.as_ref().map_or(words, |file| &file.mime), words, Vec::new());
        post.shown.file = file;
    };
    Ok(json!({ "processQueryKey": shared.show(place, "key", fill).await? }))
}
