//! A real Synapse, with matrix-nio as the people's client.

mod front;
mod homeserver;

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
pub use homeserver::{Account, Homeserver, PASSWORD};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::{front::Front, homeserver::text};
use super::{
    Fault, Features, Place, Platform, Say, SharedFile, Shown, User, async_trait,
    servers::{installed, target, until},
};

const PLUGIN: &str = "plugins/debug/openclaw-channel-matrix";
const BOT_NAME: &str = "Claw";

pub type Matrix = Rooms<false>;
pub type EncryptedMatrix = Rooms<true>;

pub struct Rooms<const ENCRYPTED: bool> {
    pub server: Homeserver,
    pub bot: Account,
    people: [Account; 3],
    directs: [String; 3],
    group: String,
    thread: String,
    front: Front,
    /// What each place showed after so many sends of the bot. Asking Synapse in a loop would starve it.
    seen: Mutex<HashMap<Place, (usize, Vec<Shown>)>>,
}

impl<const ENCRYPTED: bool> Rooms<ENCRYPTED> {
    pub fn is_installed() -> bool {
        installed("Synapse", &["peers/synapse/pins"], "run tests/peers/slow/install-matrix")
            && installed("the Matrix plugin", &[PLUGIN], "build it with --target-dir target/plugins")
    }

    pub fn account(&self, user: User) -> &Account {
        &self.people[user as usize]
    }

    pub fn room(&self, place: Place) -> &str {
        if let Place::Direct(user) = place { &self.directs[user as usize] } else { &self.group }
    }

    /// Sends any `m.room.message`, encrypted if the rooms are.
    pub async fn post(&self, user: User, room: &str, content: Value) -> String {
        let account = self.account(user);
        if ENCRYPTED {
            account.send_encrypted(room, content, false).await
        } else {
            account.send(room, "m.room.message", content).await
        }
    }

    async fn attach(&self, user: User, file: SharedFile, content: &mut Value) {
        content["msgtype"] = if file.mime.starts_with("image/") { "m.image" } else { "m.file" }.into();
        content["info"] = json!({ "mimetype": file.mime, "size": file.bytes.len() });
        if content["body"] == "" {
            content["body"] = file.name.clone().into();
        }
        content["filename"] = file.name.into();
        if ENCRYPTED {
            let sealed =
                self.server.people("encrypt_file", json!({ "data": BASE64_STANDARD.encode(file.bytes) })).await;
            content["file"] = sealed["file"].clone();
            content["file"]["url"] = self.account(user).upload(decode(&sealed["data"])).await.into();
        } else {
            content["url"] = self.account(user).upload(file.bytes).await.into();
        }
    }

    async fn file(&self, reader: &Account, content: &Value) -> Option<SharedFile> {
        let name = content["filename"].as_str()?.into();
        let bytes = if ENCRYPTED {
            let data = BASE64_STANDARD.encode(reader.download(&content["file"]["url"]).await);
            decode(&self.server.people("decrypt_file", json!({ "data": data, "file": content["file"] })).await)
        } else {
            reader.download(&content["url"]).await
        };
        Some(SharedFile { name, mime: text(&content["info"]["mimetype"]), bytes })
    }

    async fn look(&self, place: Place) -> Vec<Shown> {
        let reader = self.account(if let Place::Direct(user) = place { user } else { User::Alice });
        let mut shown = Vec::<Shown>::new();
        let events = reader.read(self.room(place)).await;
        for event in events.iter().filter(|event| event["sender"] == *self.bot.id && event["state_key"].is_null()) {
            self.judge(event);
            let (content, relation) = (&event["content"], &event["content"]["m.relates_to"]);
            let related = shown.iter_mut().find(|shown| relation["event_id"] == *shown.id);
            match (relation["rel_type"].as_str(), related) {
                (Some("m.annotation"), Some(message)) => message.reactions.push(text(&relation["key"])),
                (Some("m.replace"), Some(message)) => {
                    (message.text, message.source) = display(&content["m.new_content"]);
                    message.edits += 1;
                }
                (kind @ (None | Some("m.thread")), _) if kind.is_some() == (place == Place::Thread) => {
                    let quoted = relation["m.in_reply_to"]["event_id"].as_str();
                    let reply_to = quoted.filter(|_| relation["is_falling_back"] != true).map(str::to_owned);
                    let (id, file) = (text(&event["event_id"]), self.file(reader, content).await);
                    let (text, source) = if file.is_some() { Default::default() } else { display(content) };
                    shown.push(Shown { id, text, source, reply_to, file, ..Shown::default() });
                }
                _ => {}
            }
        }
        shown
    }

    fn judge(&self, event: &Value) {
        let content = &event["content"];
        let fault = match event["type"].as_str() {
            Some("m.room.encrypted") => "cannot be decrypted",
            Some("m.room.message") if ENCRYPTED && event["decrypted"] != true => "is not encrypted",
            // Without the key, the words of the text decide who is notified.
            Some("m.room.message") if content["m.mentions"] != json!({}) => "can notify the whole room",
            _ => return,
        };
        self.front.traffic.send_modify(|traffic| traffic.violations.push(format!("{event} {fault}")));
    }
}

#[async_trait]
impl<const ENCRYPTED: bool> Platform for Rooms<ENCRYPTED> {
    async fn start() -> Self {
        let server = Homeserver::get().await;
        let person = async |name: &str| {
            let account = server.register(name).await;
            account.start_encrypting().await;
            account
        };
        let (bot, people) =
            (server.register("claw").await, [person("alice").await, person("bob").await, person("robot").await]);
        bot.call(Method::PUT, &format!("profile/{}/displayname", bot.id), json!({ "displayname": BOT_NAME })).await;
        let [alice, bob, robot] = &people;
        let mut directs = <[String; 3]>::default();
        for (room, person) in directs.iter_mut().zip(&people) {
            *room = person.create_room(json!({ "invite": [bot.id], "is_direct": true }), ENCRYPTED).await;
            bot.join(room).await;
        }
        let group = alice.create_room(json!({ "name": "Group", "preset": "public_chat" }), ENCRYPTED).await;
        for member in [bob, robot, &bot] {
            member.join(&group).await;
        }
        let thread = alice.send(&group, "m.room.message", json!({ "msgtype": "m.text", "body": "A topic" })).await;
        let front = Front::start(server.clone()).await;
        Self { server, bot, people, directs, group, thread, front, seen: Mutex::default() }
    }

    fn name(&self) -> &'static str {
        "matrix"
    }

    fn config(&self) -> Value {
        let command = target(PLUGIN).canonicalize().expect("the plugin");
        json!({ "homeserver": self.front.url, "accessToken": self.bot.token, "plugin": { "command": command } })
    }

    fn features(&self) -> Features {
        Features { buttons: false, ..Features::ALL }
    }

    fn sender_id(&self, user: User) -> String {
        self.account(user).id.clone()
    }

    fn group_config(&self, rule: Value) -> Value {
        json!({ "groups": { &self.group: rule } })
    }

    fn group_id(&self) -> String {
        self.group.clone()
    }

    async fn listening(&self) {
        until("the bot's first poll", || async { self.front.traffic.borrow().polled.then_some(()) }).await;
    }

    async fn say(&self, user: User, place: Place, say: Say) -> String {
        let kind = if user == User::Robot { "m.notice" } else { "m.text" };
        let mut content = json!({ "msgtype": kind, "body": say.text, "m.mentions": {} });
        if say.mention {
            content["body"] = format!("{BOT_NAME}: {}", say.text).into();
            content["m.mentions"]["user_ids"] = json!([self.bot.id]);
        }
        if place == Place::Thread {
            content["m.relates_to"] = json!({
                "rel_type": "m.thread",
                "event_id": self.thread,
                "is_falling_back": say.reply_to.is_none(),
                "m.in_reply_to": { "event_id": self.thread },
            });
        }
        if let Some(quoted) = say.reply_to {
            content["m.relates_to"]["m.in_reply_to"]["event_id"] = quoted.into();
        }
        if let Some(file) = say.file {
            self.attach(user, file, &mut content).await;
        }
        self.post(user, self.room(place), content).await
    }

    async fn press(&self, _: User, _: Place, _: &str, _: &str) -> String {
        panic!("Matrix has no buttons");
    }

    async fn react(&self, user: User, place: Place, message: &str, emoji: &str) {
        let reaction = json!({ "m.relates_to": { "rel_type": "m.annotation", "event_id": message, "key": emoji } });
        self.account(user).send(self.room(place), "m.reaction", reaction).await;
    }

    async fn shown(&self, place: Place) -> Vec<Shown> {
        let mut seen = self.seen.lock().await;
        let sends = self.front.traffic.borrow().sends;
        let (after, shown) = seen.entry(place).or_default();
        if *after != sends {
            (*after, *shown) = (sends, self.look(place).await);
        }
        shown.clone()
    }

    async fn saw_typing(&self, place: Place) -> bool {
        self.front.traffic.borrow().typed_in.contains(self.room(place))
    }

    async fn inject(&self, fault: Fault) -> bool {
        self.front.inject(fault)
    }

    fn connections(&self) -> usize {
        self.front.traffic.borrow().starts
    }

    fn violations(&self) -> Vec<String> {
        self.front.traffic.borrow().violations.clone()
    }
}

fn decode(data: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text(data)).expect("base64")
}

/// What a reader sees, and its source.
fn display(content: &Value) -> (String, String) {
    let Some(html) = content["formatted_body"].as_str() else {
        let body = content["body"].as_str().unwrap_or_default();
        return (body.replace('\u{200b}', ""), body.into());
    };
    let mut visible = String::new();
    for (tag, after) in format!(">{html}").split('<').map(|part| part.split_once('>').expect("a closed tag")) {
        let is_block = ["pre", "blockquote"].contains(&tag.trim_start_matches('/'));
        if tag == "br" || (is_block && !visible.is_empty() && !visible.ends_with('\n')) {
            visible.push('\n');
        }
        visible.push_str(after);
    }
    let undo = [("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&"), ("\u{a0}", " "), ("\u{200b}", "")];
    (undo.iter().fold(visible.trim_end().to_owned(), |text, (from, to)| text.replace(from, to)), html.into())
}
