//! A fake of Slack's Socket Mode and Web API, with one workspace.
//!
//! A reply is a message in the thread under what it answers. [`Place::Thread`] is one thread that exists from the
//! start; any other belongs to the place of its first message.

mod blocks;
mod methods;
mod socket;

use std::collections::HashMap;

use axum::{extract::ws::WebSocket, response::Response};
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, SharedFile, User,
    fake::{Call, Dialect, Fake, Post, Shared, World, markup},
};

pub type Slack = Fake<Api>;

pub const BOT_TOKEN: &str = "xoxb-dummy-bot-token";
pub const APP_TOKEN: &str = "xapp-dummy-app-token";
pub const TEAM: &str = "T00000001";
/// The first message of [`Place::Thread`].
pub const THREAD: &str = "1700000000.000001";
const BOT_USER: &str = "U0000FAKE";
const BOT: &str = "B0000FAKE";

#[derive(Default)]
pub struct Api {
    sockets: socket::Sockets,
    /// By file id, the length that an upload has announced.
    uploads: HashMap<String, usize>,
    /// By file id, the address of a file that is kept elsewhere.
    elsewhere: HashMap<String, String>,
    /// The group is a direct chat of several people.
    is_group_dm: bool,
    /// The app has no subscription to a channel's messages.
    mentions_only: bool,
    /// Methods that answer with this error.
    failing: HashMap<String, &'static str>,
    has_failed: bool,
}

impl Slack {
    /// Warns that the connection will be closed. Events go on arriving over it until a new one is open.
    pub fn refresh(&self) {
        self.shared.change(|world| world.own.sockets.refresh());
    }

    pub fn make_group_a_dm(&self) {
        self.shared.change(|world| world.own.is_group_dm = true);
    }

    pub fn subscribe_to_mentions_only(&self) {
        self.shared.change(|world| world.own.mentions_only = true);
    }

    /// From now on `method` answers with `error`.
    pub fn fail(&self, method: &str, error: &'static str) {
        self.shared.change(|world| world.own.failing.insert(method.into(), error));
    }

    /// Waits until a method has answered with such an error.
    pub async fn failed(&self) {
        self.expect("a call that fails", |world| world.own.has_failed.then_some(())).await;
    }

    /// Sends every event again, as if no acknowledgement had arrived.
    pub fn redeliver(&self) {
        self.shared.change(|world| world.own.sockets.redeliver());
    }

    /// Waits until every envelope has been acknowledged.
    pub async fn drained(&self) {
        self.expect("the envelopes to be acknowledged", |world| world.own.sockets.is_drained().then_some(())).await;
    }

    /// Uses a slash command, whose name is given with the slash.
    pub fn command(&self, user: User, place: Place, command: &str, text: &str) {
        self.shared.change(|world| {
            let payload = json!({
                "team_id": TEAM, "channel_id": channel(place), "channel_name": channel_name(place),
                "user_id": Api::user_id(user), "user_name": handle(user), "command": command,
                "text": markup::escape(text), "trigger_id": format!("{}.2.abcdef", world.serial()),
            });
            world.own.sockets.queue("slash_commands", payload);
        });
    }

    /// Shares, in a direct message, a file that Slack only links to.
    pub fn share_remote_file(&self, user: User, text: &str, url: &str) {
        let file = SharedFile { name: "remote.txt".into(), mime: "text/plain".into(), bytes: vec![b'.'] };
        self.shared.change(|world| {
            let id = Api::say(world, user, Place::Direct(user), Say { file: Some(file), ..text.into() });
            let file = world.post(&id).and_then(|post| post.wire["files"][0]["id"].as_str()).expect("a file").into();
            world.own.elsewhere.insert(file, url.into());
        });
    }
}

impl Dialect for Api {
    const NAME: &str = "slack";
    const GROUP: &str = "C00000001";
    const FAULTS_LACKED: &[Fault] = &[Fault::Conflict];
    const FEATURES: Features = Features { typing: false, ..Features::ALL };

    fn config(root: &str) -> Value {
        json!({ "botToken": BOT_TOKEN, "appToken": APP_TOKEN, "apiRoot": format!("{root}/api") })
    }

    fn group_config(rule: Value) -> Value {
        json!({ "channels": { Self::GROUP: rule } })
    }

    fn user_id(user: User) -> &'static str {
        match user {
            User::Alice => "U000ALICE",
            User::Bob => "U00000BOB",
            User::Robot => "U000ROBOT",
        }
    }

    fn hears(world: &World<Self>) -> bool {
        socket::receiver(world).is_some()
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let under = say.reply_to.as_deref().or((place == Place::Thread).then_some(THREAD));
        let mut post = new_post(world, place, Some(user), under);
        let text = markup::escape(&say.text);
        post.wire["text"] = if say.mention { format!("<@{BOT_USER}> {text}") } else { text }.into();
        if let Some(file) = say.file {
            let id = format!("F{}", world.serial());
            post.wire["subtype"] = "file_share".into();
            post.wire["files"] =
                json!([{ "id": id, "name": file.name, "mimetype": file.mime, "size": file.bytes.len() }]);
            world.files.insert(id, file);
        }
        let id = post.shown.id.clone();
        if say.mention && !matches!(place, Place::Direct(_)) {
            let mut mention = post.wire.clone();
            mention["type"] = "app_mention".into();
            announce(world, place, mention);
        }
        publish(world, post);
        id
    }

    fn press(world: &mut World<Self>, user: User, post: &Post, data: &str) -> String {
        let payload = json!({
            "type": "block_actions", "team": { "id": TEAM },
            "user": { "id": Self::user_id(user), "username": handle(user), "name": handle(user), "team_id": TEAM },
            "channel": { "id": channel(post.place), "name": channel_name(post.place) },
            "container": { "type": "message", "message_ts": post.shown.id, "channel_id": channel(post.place) },
            "message": post.wire, "actions": [{ "type": "button", "action_id": data, "block_id": "b1" }],
        });
        world.own.sockets.queue("interactive", payload);
        notice_key(Self::user_id(user), &channel(post.place), post.wire["thread_ts"].as_str().unwrap_or_default())
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        methods::answer(shared, call).await
    }

    async fn converse(shared: &Shared<Self>, uri: String, socket: WebSocket) {
        socket::serve(shared, &uri, socket).await;
    }
}

fn handle(user: User) -> String {
    format!("{user:?}").to_lowercase()
}

fn channel(place: Place) -> String {
    match place {
        Place::Direct(user) => Api::user_id(user).replacen('U', "D", 1),
        _ => Api::GROUP.into(),
    }
}

fn channel_name(place: Place) -> &'static str {
    if matches!(place, Place::Direct(_)) { "directmessage" } else { "general" }
}

fn notice_key(user: &str, channel: &str, thread: &str) -> String {
    format!("{user} {channel} {thread}")
}

fn new_post(world: &mut World<Api>, place: Place, author: Option<User>, under: Option<&str>) -> Post {
    let now = world.now();
    let id = format!("{}.{:06}", now.as_secs(), now.subsec_micros());
    let wire = json!({ "type": "message", "ts": id, "user": author.map_or(BOT_USER, Api::user_id), "text": "" });
    let mut post = Post::new(place, author, &id, wire);
    match author {
        None => post.wire["bot_id"] = BOT.into(),
        Some(User::Robot) => post.wire["bot_id"] = "B000ROBOT".into(),
        Some(_) => {}
    }
    // Threads do not nest: a reply to a reply joins the same thread.
    let root = under.and_then(|id| world.post(id)).and_then(|post| post.wire["thread_ts"].as_str().map(str::to_owned));
    let Some(root) = root.as_deref().or(under) else { return post };
    post.wire["thread_ts"] = root.into();
    if root == THREAD {
        post.place = Place::Thread;
        post.wire["parent_user_id"] = Api::user_id(User::Alice).into();
    } else if let Some(first) = world.post(root) {
        post.shown.reply_to = Some(root.into());
        post.wire["parent_user_id"] = first.wire["user"].clone();
    }
    post
}

/// The bot is sent its own messages too.
fn publish(world: &mut World<Api>, post: Post) {
    announce(world, post.place, post.wire.clone());
    world.posts.push(post);
}

fn announce(world: &mut World<Api>, place: Place, mut event: Value) {
    event["channel"] = channel(place).into();
    if event["type"] == "message" {
        event["channel_type"] = match place {
            Place::Direct(_) => "im",
            _ if world.own.mentions_only => return,
            _ if world.own.is_group_dm => "mpim",
            _ => "channel",
        }
        .into();
    }
    let id = format!("Ev{}", world.serial());
    let payload = json!({ "type": "event_callback", "team_id": TEAM, "event_id": id, "event": event });
    world.own.sockets.queue("events_api", payload);
}
