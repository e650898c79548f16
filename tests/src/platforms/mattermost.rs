//! A fake of Mattermost's REST API and WebSocket.

use std::collections::VecDeque;

use axum::{
    extract::ws::{Message, WebSocket},
    response::{IntoResponse, Response},
};
use serde_json::{Map, Value, json};

use super::{
    Fault, Features, Place, Say, User,
    fake::{
        Call, Dialect, Fake, Hindrance, Link, PLACES, Post, Shared, USERS, World, markup,
        rest::{Outcome, Refusal, found, reply, require, text},
    },
};

pub type Mattermost = Fake<Server>;

const TOKEN: &str = "dummytoken0000000000000000";
const BOT: &str = "bot00000000000000000000000";
const ROOT: &str = "root0000000000000000000000";
const EMOJI: [(&str, &str); 4] = [("✅", "white_check_mark"), ("♾️", "infinity"), ("❌", "x"), ("👍", "+1")];

#[derive(Default)]
pub struct Server {
    /// For the open socket. A new one starts with none.
    events: VecDeque<Value>,
    signed_in: usize,
    clock: u64,
    is_in_no_channel: bool,
    /// Otherwise each send comes as if 30 seconds after the last, when its `pending_post_id` is forgotten.
    is_time_stopped: bool,
}

impl Mattermost {
    pub fn stop_time(&self) {
        self.shared.change(|world| world.own.is_time_stopped = true);
    }

    pub fn set_member(&self, is_member: bool) {
        self.shared.change(|world| world.own.is_in_no_channel = !is_member);
    }

    /// A post from before the bot's account was made.
    pub fn post_long_ago(&self, user: User, place: Place, words: &str) {
        self.shared.change(|world| {
            publish(world, place, Some(user), json!({ "message": words })).wire["create_at"] = 1000.into()
        });
    }

    /// A post through an incoming webhook that `user` made.
    pub fn post_by_webhook(&self, user: User, place: Place, words: &str) {
        let post = json!({ "message": words, "props": { "from_webhook": "true" } });
        self.shared.change(|world| _ = publish(world, place, Some(user), post));
    }
}

impl Dialect for Server {
    const NAME: &str = "mattermost";
    const GROUP: &str = "townsquare0000000000000000";
    const FEATURES: Features = Features { buttons: false, replies: false, ..Features::ALL };

    fn config(root: &str) -> Value {
        json!({ "baseUrl": format!("{root}/api/v4/"), "botToken": TOKEN })
    }

    fn user_id(user: User) -> &'static str {
        ["alice000000000000000000000", "bob00000000000000000000000", "robot000000000000000000000"][user as usize]
    }

    fn hears(world: &World<Self>) -> bool {
        world.own.signed_in == world.connections && world.link(world.connections) == Link::Open
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let files = say.file.iter().map(|file| {
            json!({ "id": world.keep_file(file.clone()), "name": file.name, "mime_type": file.mime, "size": file.bytes.len() })
        });
        let (files, words): (Value, _) =
            (files.collect(), format!("{}{}", if say.mention { "@claw " } else { "" }, say.text));
        publish(world, place, Some(user), json!({ "message": words, "metadata": { "files": files } })).shown.id.clone()
    }

    fn react(world: &mut World<Self>, user: User, message: &str, emoji: &str) {
        let (_, name) = EMOJI.into_iter().find(|(symbol, _)| *symbol == emoji).expect("a known emoji");
        announce(
            world,
            "reaction_added",
            "reaction",
            &json!({ "user_id": Self::user_id(user), "post_id": message, "emoji_name": name }),
        );
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        shared.respond(route(shared, call).await, |refusal| {
            let (status, wait) = match refusal {
                Refusal::Wrong(_) => (400, 0),
                Refusal::Unauthorized => (401, 0),
                Refusal::Hindered(Hindrance::RateLimited(wait)) => (429, wait.as_secs_f64().ceil() as u64),
                Refusal::Hindered(Hindrance::ServerError) => (500, 0),
                Refusal::Hindered(Hindrance::Refused) => (403, 0),
            };
            let mut response = reply(status, json!({ "message": "Refused", "status_code": status }));
            response.headers_mut().insert("x-ratelimit-reset", wait.into());
            response
        })
    }

    async fn converse(shared: &Shared<Self>, uri: String, mut socket: WebSocket) {
        let link = shared.change(World::connect);
        let next = |world: &mut World<Self>| match world.link(link) {
            Link::Open if world.own.signed_in == link => world.own.events.pop_front().map(Some),
            Link::Closed => Some(None),
            _ => None,
        };
        loop {
            let frame = tokio::select! {
                event = shared.until(next) => event,
                frame = socket.recv() => {
                    let Some(Ok(Message::Text(request))) = frame else { return };
                    let request: Value = serde_json::from_str(&request).expect("JSON");
                    if shared.change(|world| world.link(link)) == Link::Frozen {
                        continue;
                    }
                    let is_ours = uri == "/api/v4/websocket" && request["data"]["token"] == TOKEN;
                    shared.change(|world| {
                        if request["action"] == "authentication_challenge" && is_ours {
                            (world.own.signed_in, world.own.events) = (link, [json!({ "event": "hello" })].into());
                        }
                        (world.own.signed_in == link).then(|| json!({ "status": "OK", "seq_reply": request["seq"] }))
                    })
                }
            };
            let Some(frame) = frame else { return };
            if socket.send(Message::text(frame.to_string())).await.is_err() {
                return;
            }
        }
    }
}

fn channel(place: Place) -> String {
    if let Place::Direct(user) = place { format!("direct{:020}", user as u8) } else { Server::GROUP.into() }
}

fn place(id: &str, root: &str) -> Outcome<Place> {
    let fits = |place: &Place| channel(*place) == id && root == if *place == Place::Thread { ROOT } else { "" };
    found(PLACES.into_iter().find(fits), "channel or root")
}

fn announce(world: &mut World<Server>, event: &str, field: &str, object: &Value) {
    world.own.events.push_back(json!({ "event": event, "data": { field: object.to_string() } }));
}

fn publish(world: &mut World<Server>, place: Place, author: Option<User>, mut wire: Value) -> &mut Post {
    let id = format!("post{:022}", world.serial());
    world.own.clock = (world.now().as_millis() as u64).max(world.own.clock + 1);
    let fields = json!({
        "id": id, "channel_id": channel(place), "root_id": if place == Place::Thread { ROOT } else { "" },
        "user_id": author.map_or(BOT, Server::user_id), "create_at": world.own.clock, "delete_at": 0, "type": "",
    });
    crate::merge(&mut wire, fields);
    announce(world, "posted", "post", &wire);
    world.add(Post::new(place, author, &id, wire));
    world.post(&id).expect("the new post")
}

fn checked(words: String) -> Outcome<String> {
    require(words.chars().count() <= 16383, "the message is too long")?;
    // The server looks for mentions after it has read the entities.
    let read = words.to_lowercase().replace("\\&", "").replace("&#64;", "@");
    let pings = ["@all", "@channel", "@here"].iter().any(|crowd| read.contains(crowd));
    require(!pings, "it notified everyone").map(|()| words)
}

async fn route(shared: &Shared<Server>, call: Call) -> Outcome {
    if call.header("authorization") != format!("Bearer {TOKEN}") || shared.change(|world| world.has(Fault::Revoke)) {
        return Err(Refusal::Unauthorized);
    }
    let path: Vec<_> = call.path.trim_start_matches("/api/v4/").split('/').collect();
    if let ["files", id] = path[..] {
        return shared.change(|world| world.file_bytes(id));
    }
    if path == ["users", "me", "channels"] && shared.change(|world| world.own.is_in_no_channel) {
        return Ok(r#"[{"id":"app.channel.get_channels.not_found.app_error","status_code":404}"#.into_response());
    }
    let answer = shared.change(|world| serve(world, &call, &path))?;
    if path == ["posts"] {
        shared.swallow_if_due().await;
    }
    Ok(reply(200, answer))
}

fn serve(world: &mut World<Server>, call: &Call, path: &[&str]) -> Outcome<Value> {
    let user = |id: &str| found(USERS.into_iter().find(|user| Server::user_id(*user) == id), "user");
    let posts_in = |world: &World<Server>, id: &str| -> Vec<Value> {
        world.posts.iter().map(|post| post.wire.clone()).filter(|post| post["channel_id"] == id).collect()
    };
    Ok(match (call.method.as_str(), path) {
        ("GET", ["users", "me" | BOT]) => json!({ "id": BOT, "username": "claw", "is_bot": true, "create_at": 2000 }),
        ("GET", ["users", id]) => {
            json!({ "id": id, "username": id.trim_end_matches('0'), "is_bot": user(id)? == User::Robot })
        }
        ("GET", ["users", "me", "channels"]) => {
            let last = |id: &str| posts_in(world, id).pop().map_or(json!(0), |post| post["create_at"].clone());
            PLACES[..4]
                .iter()
                .map(|place| channel(*place))
                .map(|id| json!({ "last_post_at": last(&id), "id": id }))
                .collect()
        }
        ("GET", ["channels", id]) => {
            json!({ "id": id, "type": if place(id, "")? == Place::Group { "O" } else { "D" } })
        }
        ("GET", ["channels", id, "posts"]) => {
            let newer = posts_in(world, id)
                .into_iter()
                .rev()
                .filter(|post| post["create_at"].as_u64() > call.text("since").parse().ok());
            let posts: Map<_, _> = newer.map(|post| (text(&post["id"]).to_owned(), post)).collect();
            json!({ "order": posts.keys().collect::<Vec<_>>(), "posts": posts })
        }
        ("GET", ["posts", ROOT]) => json!({ "id": ROOT, "user_id": Server::user_id(User::Bob), "message": "a topic" }),
        ("GET", ["posts", id]) => found(world.post(id), "post")?.wire.clone(),
        ("POST", ["channels", "direct"]) => {
            require(call.arguments[0] == BOT, "the bot must be one of the two")?;
            json!({ "id": channel(Place::Direct(user(text(&call.arguments[1]))?)) })
        }
        ("POST", ["users", "me", "typing"]) => {
            world.typing.insert(place(&call.text("channel_id"), &call.text("parent_id"))?);
            json!({ "status": "OK" })
        }
        ("POST", ["files"]) => {
            place(&call.text("channel_id"), "")?;
            let (_, file) = found(call.file.clone().filter(|(field, _)| field == "files"), "file")?;
            json!({ "file_infos": [{ "id": world.keep_file(file) }] })
        }
        ("POST", ["posts"]) => {
            let (place, words) =
                (place(&call.text("channel_id"), &call.text("root_id"))?, checked(call.text("message"))?);
            let key = &call.arguments["pending_post_id"];
            let is_kept = key.is_string() && world.own.is_time_stopped;
            if let Some(post) = world.posts.iter().find(|post| is_kept && post.wire["pending_post_id"] == *key) {
                return Ok(post.wire.clone());
            }
            let is_fetched = words.contains("://") && call.arguments["props"]["unsafe_links"] != "true";
            require(!is_fetched, "the server fetched a link for its preview")?;
            world.unhindered(true)?;
            let file = world.files.get(text(&call.arguments["file_ids"][0])).cloned();
            let post = publish(world, place, None, json!({ "message": words, "pending_post_id": key }));
            post.show(&words, &markup::discord(&words), Vec::new());
            post.shown.file = file;
            post.wire.clone()
        }
        ("PUT", ["posts", id, "patch"]) => {
            let words = checked(call.text("message"))?;
            world.unhindered(false)?;
            let post = found(world.post(id).filter(|post| post.author.is_none()), "post of the bot")?;
            post.show(&words, &markup::discord(&words), Vec::new());
            post.shown.edits += 1;
            post.wire["message"] = words.into();
            post.wire.clone()
        }
        ("POST", ["reactions"]) => {
            require(call.text("user_id") == BOT, "one reacts only as oneself")?;
            let (symbol, _) = found(EMOJI.into_iter().find(|(_, name)| *name == call.text("emoji_name")), "emoji")?;
            found(world.post(&call.text("post_id")), "post")?.shown.reactions.push(symbol.into());
            announce(world, "reaction_added", "reaction", &call.arguments);
            call.arguments.clone()
        }
        _ => return Err(Refusal::Wrong(format!("unsupported request: {}", call.path))),
    })
}
