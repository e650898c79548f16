//! A fake of Telegram's Bot API, with a forum as its group. The errors are those of the open-source Bot API server.

mod methods;
mod updates;

use std::{
    collections::{HashMap, VecDeque},
    time::Instant,
};

use axum::response::Response;
use serde_json::{Value, json};

use super::{
    Fault, Features, Place, Say, User,
    fake::{Call, Dialect, Fake, Post, Shared, World},
};

pub type Telegram = Fake<BotApi>;

pub const TOKEN: &str = "7000000001:dummy-telegram-token";
pub const BOT_NAME: &str = "fake_bot";
pub const TOPIC: i64 = 77;
const BOT_ID: i64 = 7_000_000_001;

#[derive(Default)]
pub struct BotApi {
    /// Those that the bot has not confirmed.
    updates: VecDeque<Value>,
    last_update: i64,
    /// The number of the newest poll, which ends any other.
    poll: u64,
    webhook: Option<Webhook>,
    /// When the last post to the webhook failed, and why.
    webhook_error: Option<(u64, String)>,
    /// The presses that await an answer, and when each was handed to the bot.
    queries: HashMap<String, Option<Instant>>,
    commands: Vec<String>,
}

#[derive(Clone)]
struct Webhook {
    url: String,
    secret: String,
}

impl Telegram {
    /// Waits for the command menu and returns its names.
    pub async fn menu(&self) -> Vec<String> {
        self.expect("a command menu", |world| Some(world.own.commands.clone()).filter(|menu| !menu.is_empty())).await
    }

    /// Waits for a webhook to be set and returns its URL.
    pub async fn webhook(&self) -> String {
        self.expect("a webhook", |world| Some(world.own.webhook.as_ref()?.url.clone())).await
    }

    /// Waits until the bot has confirmed every update.
    pub async fn drained(&self) {
        self.expect("the updates to be confirmed", |world| world.own.updates.is_empty().then_some(())).await;
    }

    /// Queues an update as it is, but for its id.
    pub fn send_update(&self, update: Value) {
        self.shared.change(|world| world.own.queue(update));
    }
}

impl BotApi {
    fn queue(&mut self, mut update: Value) {
        self.last_update += 1;
        update["update_id"] = self.last_update.into();
        self.updates.push_back(update);
    }
}

impl Dialect for BotApi {
    const NAME: &str = "telegram";
    const GROUP: &str = "-1001234567890";
    const FAULTS_LACKED: &[Fault] = &[Fault::MissingIntent];
    const FEATURES: Features = Features { history: false, bots: false, ..Features::ALL };

    fn config(root: &str) -> Value {
        json!({ "botToken": TOKEN, "apiRoot": root })
    }

    fn user_id(user: User) -> &'static str {
        match user {
            User::Alice => "5000000001",
            User::Bob => "5000000002",
            User::Robot => "5000000003",
        }
    }

    fn hears(_: &World<Self>) -> bool {
        true
    }

    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String {
        let mut post = new_post(world, place, Some(user), say.reply_to.as_deref());
        let text = if say.mention { format!("@{BOT_NAME} {}", say.text) } else { say.text };
        let (text_key, entities_key) =
            if say.file.is_some() { ("caption", "caption_entities") } else { ("text", "entities") };
        if !text.is_empty() {
            post.wire[entities_key] = entities(&text);
            post.wire[text_key] = text.into();
        }
        if let Some(file) = say.file {
            let id = format!("file{}", world.serial());
            let media = json!({ "file_id": id, "file_unique_id": id, "file_size": file.bytes.len() });
            if file.mime == "image/jpeg" {
                post.wire["photo"] = json!([{ "file_id": "thumbnail", "file_unique_id": "thumbnail" }, media]);
            } else {
                post.wire["document"] = media;
                post.wire["document"]["file_name"] = file.name.clone().into();
                post.wire["document"]["mime_type"] = file.mime.clone().into();
            }
            world.files.insert(id, file);
        }
        if user != User::Robot {
            world.own.queue(json!({ "message": post.wire }));
        }
        let id = post.shown.id.clone();
        world.posts.push(post);
        id
    }

    fn press(world: &mut World<Self>, user: User, post: &Post, data: &str) -> String {
        let id = world.serial().to_string();
        let from = person(Some(user));
        let query = json!({ "id": id, "from": from, "message": post.wire, "chat_instance": "1", "data": data });
        world.own.queue(json!({ "callback_query": query }));
        world.own.queries.insert(id.clone(), None);
        id
    }

    async fn answer(shared: &Shared<Self>, call: Call) -> Response {
        methods::answer(shared, call).await
    }

    async fn run(shared: &Shared<Self>) {
        updates::post_updates(shared).await;
    }
}

fn person(user: Option<User>) -> Value {
    let Some(user) = user else {
        return json!({ "id": BOT_ID, "is_bot": true, "first_name": "Fake", "username": BOT_NAME });
    };
    json!({ "id": number(BotApi::user_id(user)), "is_bot": user == User::Robot, "first_name": format!("{user:?}") })
}

fn chat(place: Place) -> Value {
    match place {
        Place::Direct(user) => json!({ "id": number(BotApi::user_id(user)), "type": "private" }),
        _ => json!({ "id": number(BotApi::GROUP), "type": "supergroup", "title": "Group", "is_forum": true }),
    }
}

fn number(id: &str) -> i64 {
    id.parse().expect("a numeric id")
}

fn new_post(world: &mut World<BotApi>, place: Place, author: Option<User>, reply_to: Option<&str>) -> Post {
    let id = world.serial();
    let wire = json!({ "message_id": id, "date": world.now().as_secs(), "chat": chat(place), "from": person(author) });
    let mut post = Post::new(place, author, &id.to_string(), wire);
    if place == Place::Thread {
        post.wire["message_thread_id"] = TOPIC.into();
        post.wire["is_topic_message"] = true.into();
        let created = json!({ "name": "Topic", "icon_color": 7_322_096 });
        post.wire["reply_to_message"] =
            json!({ "message_id": TOPIC, "chat": chat(place), "from": person(None), "forum_topic_created": created });
    }
    if let Some(quoted) = reply_to.and_then(|id| world.post(id)) {
        post.shown.reply_to = Some(quoted.shown.id.clone());
        post.wire["reply_to_message"] = quoted.wire.clone();
        post.wire["reply_to_message"].as_object_mut().expect("a message").remove("reply_to_message");
        if place == Place::Group {
            post.wire["message_thread_id"] = quoted.wire["message_id"].clone();
        }
    }
    post
}

/// The mentions and commands that Telegram finds in a text.
fn entities(text: &str) -> Value {
    let (mut found, mut offset) = (Vec::new(), 0);
    for word in text.split_inclusive(char::is_whitespace) {
        let kind = [('@', "mention"), ('/', "bot_command")].into_iter().find(|(sign, _)| word.starts_with(*sign));
        let length = word.bytes().skip(1).take_while(|b| b.is_ascii_alphanumeric() || b"_@".contains(b)).count();
        if let Some((_, kind)) = kind.filter(|_| length > 0) {
            found.push(json!({ "type": kind, "offset": offset, "length": length + 1 }));
        }
        offset += word.encode_utf16().count();
    }
    found.into()
}
