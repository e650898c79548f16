//! A fake of Discord's gateway and REST API, version 10, with one server.

mod gateway;
mod rest;

use std::{collections::HashMap, time::Instant};

use axum::{extract::ws::WebSocket, response::Response};
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, User,
    fake::{Call, Dialect, Fake, Post, Shared, World},
};

pub type Discord = Fake<Api>;

pub const TOKEN: &str = "dummy.discord.token";
pub const GUILD: &str = "900000000000000001";
/// Alice has this role, and nobody else.
pub const ROLE: &str = "900000000000000002";
/// The role that Discord makes for the bot.
pub const BOT_ROLE: &str = "900000000000000003";
pub const THREAD: &str = "800000000000000002";
const BOT: &str = "700000000000000001";
const APPLICATION: &str = "700000000000000002";

#[derive(Default)]
pub struct Api {
    session: Option<gateway::Session>,
    logins: usize,
    /// Sent on the open connection before anything else.
    orders: Vec<Value>,
    /// By token.
    interactions: HashMap<String, Interaction>,
    commands: Vec<String>,
    /// The message that each nonce made.
    nonces: HashMap<String, String>,
    /// For each channel, when its bucket was filled and how many messages have been sent since.
    buckets: HashMap<Place, (Instant, u32)>,
    overflows: usize,
    /// The status that a request for a channel or for roles gets.
    look_ups_fail: Option<u16>,
    /// Interactions come without their optional `channel`.
    terse: bool,
}

struct Interaction {
    id: String,
    is_press: bool,
    made: Instant,
    answered: bool,
}

impl Discord {
    /// How many sessions the bot has started; a resume is not one.
    pub fn logins(&self) -> usize {
        self.shared.change(|world| world.own.logins)
    }

    /// How many messages the bot sent although the headers had said that none was left.
    pub fn overflows(&self) -> usize {
        self.shared.change(|world| world.own.overflows)
    }

    /// Asks the bot to reconnect and resume, and sends nothing more on that connection.
    pub fn ask_to_reconnect(&self) {
        self.shared.change(|world| world.own.order(json!({ "op": 7, "d": null })));
    }

    /// Forgets the session, as Discord does some minutes after a connection ends.
    pub fn expire_session(&self) {
        self.shared.change(|world| world.own.session = None);
    }

    /// From now on a request for a channel or for roles is answered with `status`.
    pub fn fail_look_ups(&self, status: u16) {
        self.shared.change(|world| world.own.look_ups_fail = Some(status));
    }

    pub fn omit_channel_from_interactions(&self) {
        self.shared.change(|world| world.own.terse = true);
    }

    /// Waits for the slash commands and returns their names.
    pub async fn menu(&self) -> Vec<String> {
        self.expect("slash commands", |world| Some(world.own.commands.clone()).filter(|menu| !menu.is_empty())).await
    }

    /// Uses a slash command, and returns what its user alone is shown.
    pub async fn command(&self, user: User, place: Place, name: &str, arguments: &str) -> String {
        assert!(self.menu().await.iter().any(|known| known == name), "no command /{name}");
        let mut data = json!({ "id": "1", "type": 1, "name": name });
        if !arguments.is_empty() {
            data["options"] = json!([{ "type": 3, "name": "arguments", "value": arguments }]);
        }
        let token = self.shared.change(|world| interact(world, user, place, json!({ "type": 2, "data": data })));
        self.expect("the answer to a command", |world| world.notices.remove(&token)).await
    }
}

impl Dialect for Api {
    const NAME: &str = "discord";
    const GROUP: &str = "800000000000000001";
    const FAULTS_LACKED: &[Fault] = &[Fault::RejectFormatting, Fault::Conflict];
    const FEATURES: Features = Features::ALL;

    fn config(root: &str) -> Value {
        json!({ "token": TOKEN, "apiRoot": format!("{root}/api") })
    }

    fn group_config(rule: Value) -> Value {
        json!({ "guilds": { GUILD: { "channels": { Self::GROUP: rule } } } })
    }

    fn user_id(user: User) -> &'static str {
        match user {
            User::Alice => "500000000000000001",
            User::Bob => "500000000000000002",
            User::Robot => "500000000000000003",
        }
    }

    fn hears(world: &World<Self>) -> bool {
        gateway::is_connected(world)
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let mut post = new_post(world, place, Some(user), say.reply_to.as_deref());
        let content = if say.mention { format!("<@{BOT}> {}", say.text) } else { say.text };
        post.wire["mention_roles"] = [ROLE, BOT_ROLE].into_iter().filter(|role| content.contains(role)).collect();
        post.wire["content"] = content.into();
        if let Some(file) = say.file {
            let id = world.serial().to_string();
            post.wire["attachments"] = json!([{
                "id": id, "filename": file.name, "content_type": file.mime, "size": file.bytes.len(),
                "url": format!("http://{}/attachments/{id}?ex=1&hm=signed", world.address),
            }]);
            world.files.insert(id, file);
        }
        let id = post.shown.id.clone();
        publish(world, post);
        id
    }

    fn press(world: &mut World<Self>, user: User, post: &Post, data: &str) -> String {
        let data = json!({ "component_type": 2, "custom_id": data });
        interact(world, user, post.place, json!({ "type": 3, "message": post.wire, "data": data }))
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        rest::answer(shared, call).await
    }

    async fn converse(shared: &Shared<Self>, uri: String, socket: WebSocket) {
        gateway::serve(shared, &uri, socket).await;
    }
}

fn person(user: Option<User>) -> Value {
    let Some(user) = user else { return json!({ "id": BOT, "username": "fake", "global_name": null, "bot": true }) };
    let name = format!("{user:?}");
    let mut person = json!({ "id": Api::user_id(user), "username": name.to_lowercase(), "global_name": name });
    if user == User::Robot {
        person["bot"] = true.into();
    }
    person
}

fn member(user: Option<User>) -> Value {
    json!({ "nick": null, "roles": Vec::from_iter((user == Some(User::Alice)).then_some(ROLE)) })
}

fn channel(place: Place) -> Value {
    match place {
        Place::Direct(user) => json!({ "id": Api::user_id(user).replacen('5', "6", 1), "type": 1 }),
        // Its parent is a category.
        Place::Group => json!({ "id": Api::GROUP, "type": 0, "guild_id": GUILD, "parent_id": "800000000000000009" }),
        Place::Thread => json!({ "id": THREAD, "type": 11, "guild_id": GUILD, "parent_id": Api::GROUP }),
    }
}

fn roles() -> Value {
    json!([{ "id": ROLE }, { "id": BOT_ROLE, "tags": { "bot_id": BOT } }])
}

fn snowflake(world: &mut World<Api>) -> String {
    let milliseconds = world.now().as_millis() - 1_420_070_400_000;
    (milliseconds << 22 | u128::from(world.serial())).to_string()
}

fn new_post(world: &mut World<Api>, place: Place, author: Option<User>, reply_to: Option<&str>) -> Post {
    let id = snowflake(world);
    let wire = json!({
        "id": id, "type": 0, "channel_id": channel(place)["id"], "author": person(author), "content": "",
        "attachments": [], "embeds": [], "mention_roles": [], "edited_timestamp": null,
    });
    let mut post = Post::new(place, author, &id, wire);
    if let Some(quoted) = reply_to.and_then(|id| world.post(id)).filter(|quoted| quoted.place == place) {
        post.shown.reply_to = Some(quoted.shown.id.clone());
        post.wire["type"] = 19.into();
        post.wire["referenced_message"] = quoted.wire.clone();
        post.wire["referenced_message"].as_object_mut().expect("a message").remove("referenced_message");
    }
    post
}

/// The bot is sent its own messages too.
fn publish(world: &mut World<Api>, post: Post) {
    let mut event = post.wire.clone();
    if !matches!(post.place, Place::Direct(_)) {
        event["guild_id"] = GUILD.into();
        event["member"] = member(post.author);
    }
    world.own.dispatch("MESSAGE_CREATE", event);
    world.posts.push(post);
}

/// Returns the interaction's token.
fn interact(world: &mut World<Api>, user: User, place: Place, mut event: Value) -> String {
    let id = snowflake(world);
    let token = format!("interaction-{id}");
    event["id"] = id.clone().into();
    event["application_id"] = APPLICATION.into();
    event["token"] = token.clone().into();
    event["channel_id"] = channel(place)["id"].take();
    if !world.own.terse {
        event["channel"] = channel(place);
    }
    if matches!(place, Place::Direct(_)) {
        event["user"] = person(Some(user));
    } else {
        event["guild_id"] = GUILD.into();
        event["member"] = member(Some(user));
        event["member"]["user"] = person(Some(user));
    }
    let interaction = Interaction { id, is_press: event["type"] == 3, made: Instant::now(), answered: false };
    world.own.interactions.insert(token.clone(), interaction);
    world.own.dispatch("INTERACTION_CREATE", event);
    token
}
