//! Fakes of `imsg rpc` and of a BlueBubbles server.

use axum::{extract::ws::WebSocket, response::Response};
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, SharedFile, User,
    fake::{
        Call, Dialect, Fake, Hindrance, Link, PLACES, Post, Posting, Shared, USERS, World,
        rest::{Outcome, Refusal, found, reply, require, text},
    },
    program::{self, Program},
};

pub type Imsg = Fake<ImsgRpc>;
pub type BlueBubbles = Fake<Server>;

pub const OWN_HANDLE: &str = "bot@example.test";
const GROUP_GUID: &str = "iMessage;+;chat4242";
const PASSWORD: &str = "dummy pass&word";
const FEATURES: Features = Features { replies: true, backlog: true, ..Features::BASIC };

fn handle(user: User) -> &'static str {
    ["+15550100001", "bob@example.test", "+15550100003"][user as usize]
}

fn chat_guid(place: Place) -> String {
    if let Place::Direct(user) = place { format!("iMessage;-;{}", handle(user)) } else { GROUP_GUID.into() }
}

fn words(say: &Say) -> String {
    let (name, file) = (if say.mention { "OpenClaw " } else { "" }, if say.file.is_some() { "\u{fffc}" } else { "" });
    format!("{file}{name}{}", say.text)
}

async fn show<D: Dialect>(shared: &Shared<D>, place: Place, words: &str, file: Option<SharedFile>) -> Outcome<Value> {
    require(file.is_some() || !words.is_empty(), "text or file is required")?;
    let fill = |post: &mut Post| {
        post.show(words, words, Vec::new());
        post.shown.file = file;
    };
    Ok(json!({ "ok": true, "guid": shared.show(place, "GUID-", fill).await? }))
}

#[derive(Default)]
pub struct ImsgRpc {
    /// A row's id is its position, from 1.
    rows: Vec<Value>,
    /// The last row that the subscription has passed.
    watched: Option<usize>,
}

impl Imsg {
    /// Adds a direct message of Alice's with `changes` to its fields.
    pub fn insert(&self, words: &str, changes: Value) {
        self.shared.change(|world| {
            ImsgRpc::say(world, User::Alice, Place::Direct(User::Alice), words.into());
            crate::merge(world.own.rows.last_mut().expect("a row"), changes);
        });
    }
}

impl Dialect for ImsgRpc {
    const NAME: &str = "imessage";
    const GROUP: &str = "42";
    const HAS_MARKUP: bool = false;
    const FAULTS_LACKED: &[Fault] = &[Fault::RejectFormatting, Fault::Conflict, Fault::Revoke];
    const FEATURES: Features = FEATURES;

    fn config(root: &str) -> Value {
        let files = program::folder(root);
        json!({ "cliPath": program::relay::<Self>(root), "sandbox": program::sandbox(root),
            "includeAttachments": true, "attachmentRoots": [files] })
    }

    fn user_id(user: User) -> &'static str {
        handle(user)
    }

    fn hears(world: &World<Self>) -> bool {
        world.own.watched.is_some() && world.link(world.connections) == Link::Open
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let guid = format!("GUID-{}", world.serial());
        let files = say.file.iter().map(|file| {
            let path = program::folder(&world.address.to_string()).join(&guid);
            std::fs::write(&path, &file.bytes).expect("a file");
            json!({ "original_path": path, "transfer_name": file.name, "mime_type": file.mime, "total_bytes": file.bytes.len() })
        });
        let (files, is_group): (Value, _) = (files.collect(), place == Place::Group);
        let row = json!({
            "id": world.own.rows.len() + 1, "guid": guid, "chat_id": if is_group { 42 } else { user as u8 + 1 },
            "chat_guid": chat_guid(place), "is_group": is_group, "sender": handle(user), "is_from_me": false,
            "destination_caller_id": OWN_HANDLE, "text": words(&say), "thread_originator_guid": say.reply_to,
            "attachments": files, "created_at": world.time(),
        });
        world.own.rows.push(row);
        world.add(Post::new(place, Some(user), &guid, Value::Null))
    }

    async fn answer(shared: &Shared<Self>, _: Call) -> Response {
        reply(404, program::wrong(shared, "imsg has no HTTP".into()))
    }

    async fn converse(shared: &Shared<Self>, uri: String, socket: WebSocket) {
        program::converse(shared, uri, socket).await;
    }
}

impl Program for ImsgRpc {
    const ARGUMENTS: &str = "rpc";
    const LIBRARY: &str = "bin/relay.bundle";

    fn starts(world: &mut World<Self>) -> Result<(), &'static str> {
        world.own.watched = None;
        if world.has(Fault::MissingIntent) { Err("authorization denied (code: 23)") } else { Ok(()) }
    }

    fn notification(world: &mut World<Self>) -> Option<(&'static str, Value)> {
        let row = world.own.rows.get(world.own.watched?)?.clone();
        *world.own.watched.as_mut()? += 1;
        Some(("message", json!({ "subscription": 1, "message": row })))
    }

    async fn call(shared: &Shared<Self>, method: &str, params: &Value) -> Result<Value, Value> {
        let outcome = async {
            match method {
                "chats.list" => Ok(json!({ "chats": [] })),
                "watch.subscribe" => {
                    let since = params["since_rowid"].as_u64().map(|row| row as usize);
                    shared.change(|world| world.own.watched = since.or(Some(world.own.rows.len())));
                    Ok(json!({ "subscription": 1 }))
                }
                "send" => {
                    let person = USERS.into_iter().find(|user| params["to"] == handle(*user)).map(Place::Direct);
                    let place = found(person.or((params["chat_id"] == 42).then_some(Place::Group)), "chat")?;
                    let file = params["file"].as_str().map(|path| {
                        let (name, bytes) = (path.rsplit('/').next().unwrap_or_default(), std::fs::read(path).ok());
                        found(bytes, "file").map(|bytes| SharedFile { name: name.into(), mime: String::new(), bytes })
                    });
                    show(shared, place, text(&params["text"]), file.transpose()?).await
                }
                _ => Err(Refusal::Wrong(format!("unsupported method: {method}"))),
            }
        };
        outcome.await.map_err(|refusal| match refusal {
            Refusal::Wrong(cause) => program::wrong(shared, cause),
            Refusal::Hindered(Hindrance::Refused) => json!({ "code": -32602, "message": "Invalid params" }),
            _ => json!({ "code": -32603, "message": "Internal error", "data": "AppleScript failed" }),
        })
    }
}

#[derive(Default)]
pub struct Server {
    /// A row's number is its position, from 1.
    messages: Vec<Value>,
    loses_track: bool,
}

impl BlueBubbles {
    /// Adds a direct message of Alice's with `changes` to its fields, and does not post it.
    pub fn insert(&self, words: &str, changes: Value) {
        self.shared.change(|world| {
            Server::say(world, User::Alice, Place::Direct(User::Alice), words.into());
            world.intercept();
            crate::merge(world.own.messages.last_mut().expect("a row"), changes);
        });
    }

    pub fn replace_database(&self) {
        self.shared.change(|world| world.own.messages.clear());
    }

    /// From now on a send goes out, and the server times out looking for it.
    pub fn lose_track_of_sends(&self) {
        self.shared.change(|world| world.own.loses_track = true);
    }
}

impl Dialect for Server {
    const NAME: &str = "bluebubbles";
    const GROUP: &str = GROUP_GUID;
    const WEBHOOK: Option<&str> = Some("/bluebubbles-webhook");
    const HAS_MARKUP: bool = false;
    const FEATURES: Features = FEATURES;

    fn config(root: &str) -> Value {
        json!({ "serverUrl": root, "password": PASSWORD })
    }

    fn user_id(user: User) -> &'static str {
        handle(user)
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let guid = format!("GUID-{}", world.serial());
        let files = say.file.iter().map(|file| {
            let guid = world.keep_file(file.clone());
            json!({ "guid": guid, "transferName": file.name, "mimeType": file.mime, "totalBytes": file.bytes.len() })
        });
        let files: Value = files.collect();
        let last = world.own.messages.last().and_then(|message| message["dateCreated"].as_u64()).unwrap_or_default();
        let mut message = json!({
            "originalROWID": world.own.messages.len() + 1, "guid": guid, "text": words(&say), "isFromMe": false, "threadOriginatorGuid": say.reply_to,
            "handle": { "address": handle(user), "service": "iMessage" }, "attachments": files,
            "chats": [{ "guid": chat_guid(place), "lastAddressedHandle": OWN_HANDLE }],
            "dateCreated": (world.now().as_millis() as u64).max(last + 1),
        });
        world.own.messages.push(message.clone());
        message["chats"] = json!([{ "guid": chat_guid(place) }]);
        world.deliver(json!({ "type": "new-message", "data": message }));
        world.add(Post::new(place, Some(user), &guid, Value::Null))
    }

    fn sign(_: &World<Self>, event: &Value) -> Posting {
        with_password(event, PASSWORD)
    }

    fn forge(_: &World<Self>, event: &Value) -> Vec<(&'static str, Posting)> {
        vec![
            ("no password", Posting::json(event)),
            ("an empty password", with_password(event, "")),
            ("the start of the password", with_password(event, &PASSWORD[..10])),
        ]
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        shared.respond(route(shared, call).await, |refusal| {
            let (status, data) = match refusal {
                Refusal::Wrong(_) => (400, Value::Null),
                Refusal::Unauthorized => (401, Value::Null),
                // From a tunnel in front of the server.
                Refusal::Hindered(Hindrance::RateLimited(_)) => (429, Value::Null),
                Refusal::Hindered(Hindrance::ServerError) => (500, Value::Null),
                Refusal::Hindered(Hindrance::Refused) => (500, json!({ "error": 22 })),
            };
            reply(status, json!({ "status": status, "error": { "message": "Failed" }, "data": data }))
        })
    }
}

fn with_password(event: &Value, password: &str) -> Posting {
    Posting { query: vec![("password", password.into())], ..Posting::json(event) }
}

/// Knows one condition, a range of rows.
fn query(messages: &[Value], query: &Value) -> Outcome<Value> {
    let (condition, number) = (&query["where"][0], |value: &Value| found(value.as_u64(), "number"));
    require(condition["statement"] == "message.ROWID > :rowAfter AND message.ROWID <= :rowUpTo", "unknown SQL")?;
    let (after, up_to) = (number(&condition["args"]["rowAfter"])?, number(&condition["args"]["rowUpTo"])?);
    let (since, limit) = (number(&query["after"])?, number(&query["limit"])?);
    require((1..=1000).contains(&limit) && query["sort"] == "ASC", "a bad limit or order")?;
    let date = |message: &&Value| message["dateCreated"].as_u64();
    let rows = messages.iter().take(up_to as usize).skip(after as usize);
    let mut rows: Vec<_> = rows.filter(|message| date(message) >= Some(since)).collect();
    rows.sort_by_key(date);
    Ok(rows.into_iter().take(limit as usize).cloned().collect())
}

async fn route(shared: &Shared<Server>, call: Call) -> Outcome {
    if call.query["password"] != PASSWORD || shared.change(|world| world.has(Fault::Revoke)) {
        return Err(Refusal::Unauthorized);
    }
    let path: Vec<_> = call.path.trim_start_matches("/api/v1/").split('/').collect();
    let data = match (call.method.as_str(), &path[..]) {
        ("GET", ["attachment", guid, "download"]) => return shared.change(|world| world.file_bytes(guid)),
        ("POST", ["message", "query"]) => {
            shared.answer_probe().await?;
            shared.change(|world| query(&world.own.messages, &call.arguments))?
        }
        ("POST", ["message", "text" | "attachment"]) => {
            require(!call.text("tempGuid").is_empty(), "AppleScript needs a tempGuid")?;
            let place = found(PLACES.into_iter().find(|place| chat_guid(*place) == call.text("chatGuid")), "chat")?;
            let file =
                call.file.clone().filter(|(field, file)| field == "attachment" && file.name == call.text("name"));
            let sent = show(shared, place, &call.text("message"), file.map(|(_, file)| file)).await?;
            if shared.change(|world| world.own.loses_track) {
                let error = json!({ "message": "Failed to send message! See attached message error code." });
                return Ok(reply(500, json!({ "status": 500, "error": error, "data": null })));
            }
            sent
        }
        _ => return Err(Refusal::Wrong(format!("unsupported request: {}", call.path))),
    };
    Ok(reply(200, json!({ "status": 200, "data": data })))
}
