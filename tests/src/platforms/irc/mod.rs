//! Real IRC servers: ngircd, where people are hostmasks, and InspIRCd with Atheme over TLS, where they are accounts.

mod client;
mod server;
pub(super) mod wire;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub use client::Client;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::{server::Server, wire::Wire};
use super::{
    Fault, Features, Place, Platform, Say, Shown, User, async_trait,
    servers::{installed, until},
};

pub const BOT: &str = "claw";
pub const GROUP: &str = "#room";
/// Of the server, and of every account.
pub const PASSWORD: &str = "dummy-password";

pub type Irc = Network<false>;
pub type IrcWithServices = Network<true>;

pub struct Network<const SERVICES: bool> {
    people: [Client; 3],
    wire: Wire,
    /// How often the bot had joined when its link was last interrupted.
    stale_joins: AtomicUsize,
    server: Server,
    /// One with another password.
    stranger: OnceCell<Server>,
}

impl<const SERVICES: bool> Network<SERVICES> {
    pub fn is_installed() -> bool {
        let (name, program) = if SERVICES {
            ("InspIRCd", "peers/irc/usr/sbin/inspircd")
        } else {
            ("ngircd", "peers/irc/usr/sbin/ngircd")
        };
        installed(name, &[program], "run tests/peers/install-irc-servers")
    }

    pub fn client(&self, user: User) -> &Client {
        &self.people[user as usize]
    }

    /// Someone else, who is in no channel and logged in to no account.
    pub async fn visitor(&self, nick: &str, user: &str) -> Client {
        Client::connect(self.server.port.number, PASSWORD, nick, user).await
    }

    fn bot_port(&self) -> u16 {
        if SERVICES { self.server.tls_port.number } else { self.server.port.number }
    }

    /// How often the bot has joined the group, and its nick if it is there now.
    async fn presence(&self) -> (usize, Option<String>) {
        let (mut joins, mut present) = (0, None);
        for line in self.client(User::Alice).lines().await {
            match from_bot(&line) {
                Some((nick, "JOIN", _)) => (joins, present) = (joins + 1, Some(nick.to_owned())),
                Some((_, "NICK", nick)) => present = Some(nick.trim_start_matches(':').to_owned()),
                Some((nick, "QUIT" | "PART", _)) if present.as_deref() == Some(nick) => present = None,
                _ => {}
            }
        }
        (joins, present)
    }
}

#[async_trait]
impl<const SERVICES: bool> Platform for Network<SERVICES> {
    async fn start() -> Self {
        let server = if SERVICES { Server::with_services().await } else { Server::ngircd(PASSWORD).await };
        let arrive = async |nick: &str| {
            let client = Client::connect(server.port.number, PASSWORD, nick, nick).await;
            if SERVICES {
                client.send(&format!("PRIVMSG NickServ :REGISTER {PASSWORD} {nick}@irc.test")).await;
                client.hears(" 900 ").await;
            }
            client
        };
        let (alice, bob, robot, bot) = tokio::join!(arrive("alice"), arrive("bob"), arrive("robot"), arrive(BOT));
        bot.quit().await;
        robot.send("MODE robot +B").await;
        let people = [alice, bob, robot];
        for person in &people {
            person.send(&format!("JOIN {GROUP}")).await;
        }
        let wire = Wire::to(if SERVICES { server.tls_port.number } else { server.port.number }).await;
        Self { people, wire, stale_joins: AtomicUsize::new(0), server, stranger: OnceCell::new() }
    }

    fn name(&self) -> &'static str {
        "irc"
    }

    fn config(&self) -> Value {
        let mut config = json!({ "port": self.wire.port, "nick": BOT, "username": "bot", "channels": [GROUP] });
        if SERVICES {
            config["host"] = "localhost".into();
            config["caFile"] = json!(self.server.folder.path().join("ca.pem"));
            config["sasl"] = json!({ "password": PASSWORD });
            config["flood"] = json!({ "burst": 8, "intervalMs": 50 });
        } else {
            config["host"] = "127.0.0.1".into();
            config["tls"] = false.into();
            config["password"] = PASSWORD.into();
            config["flood"] = json!({ "intervalMs": 0 });
        }
        config
    }

    fn features(&self) -> Features {
        Features { bots: SERVICES, ..Features::default() }
    }

    fn sender_id(&self, user: User) -> String {
        if SERVICES { format!("account:{}", nick(user)) } else { format!("{0}!~{0}@127.0.0.1", nick(user)) }
    }

    fn group_config(&self, rule: Value) -> Value {
        json!({ "groups": { GROUP: rule } })
    }

    fn group_id(&self) -> String {
        GROUP.into()
    }

    async fn listening(&self) {
        until("the bot to join", || async {
            let (joins, nick) = self.presence().await;
            nick.filter(|_| joins > self.stale_joins.load(SeqCst))
        })
        .await;
    }

    async fn say(&self, user: User, place: Place, say: Say) -> String {
        let bot = self.presence().await.1.unwrap_or(BOT.into());
        let to = if place == Place::Group { GROUP } else { &bot };
        let address = if say.mention { format!("{bot}: ") } else { String::new() };
        let line = format!("PRIVMSG {to} :{address}{}", say.text.replace('\n', " "));
        assert!(line.len() < 470, "too long for IRC: {line}");
        self.client(user).send(&line).await;
        uuid::Uuid::new_v4().to_string()
    }

    async fn press(&self, _: User, _: Place, _: &str, _: &str) -> String {
        panic!("IRC has no buttons");
    }

    async fn react(&self, _: User, _: Place, _: &str, _: &str) {
        panic!("IRC has no reactions");
    }

    async fn shown(&self, place: Place) -> Vec<Shown> {
        let (reader, in_group) = if let Place::Direct(user) = place { (user, false) } else { (User::Alice, true) };
        let lines = self.client(reader).lines().await;
        let said = lines.iter().filter_map(|line| from_bot(line).filter(|line| line.1 == "PRIVMSG")?.2.split_once(' '));
        let said =
            said.filter(|(to, _)| (*to == GROUP) == in_group).map(|(_, text)| text.strip_prefix(':').unwrap_or(text));
        let show = |(index, source): (usize, &str)| Shown {
            id: index.to_string(),
            text: source.replace(['\x02', '\x0f', '\x11', '\x1d', '\x1e', '\x1f', '\u{200b}'], ""),
            source: source.into(),
            ..Shown::default()
        };
        said.enumerate().map(show).collect()
    }

    async fn saw_typing(&self, _: Place) -> bool {
        false
    }

    async fn inject(&self, fault: Fault) -> bool {
        match fault {
            Fault::Disconnect | Fault::Freeze => {}
            Fault::Revoke if !SERVICES => {
                let stranger = self.stranger.get_or_init(|| Server::ngircd("another-password")).await;
                self.wire.server.store(stranger.port.number, SeqCst);
            }
            Fault::Heal => {
                self.wire.server.store(self.bot_port(), SeqCst);
                return true;
            }
            _ => return false,
        }
        self.stale_joins.store(self.presence().await.0, SeqCst);
        self.wire.interrupt(fault);
        true
    }

    fn connections(&self) -> usize {
        self.wire.links.load(SeqCst)
    }

    fn violations(&self) -> Vec<String> {
        let is_wrong = |line: &String| match from_bot(line) {
            // A server cuts a line to 510 bytes, so one of that length has lost its end.
            Some((_, "PRIVMSG", text)) => line.len() >= 510 || text.contains(['\x01', '\u{fffd}']),
            Some((_, "QUIT", why)) => why.contains("Flood") || why.contains("too long") || why.contains("RecvQ"),
            Some((_, command, _)) => !["JOIN", "NICK"].contains(&command),
            None => false,
        };
        self.people.iter().flat_map(Client::received).filter(is_wrong).collect()
    }
}

fn nick(user: User) -> &'static str {
    ["alice", "bob", "robot"][user as usize]
}

/// The nick, the command and the rest of a line that comes from the bot.
fn from_bot(line: &str) -> Option<(&str, &str, &str)> {
    let (source, rest) = line.strip_prefix(':')?.split_once(' ')?;
    let ((nick, address), (command, rest)) = (source.split_once('!')?, rest.split_once(' ')?);
    address.trim_start_matches('~').starts_with("bot@").then_some((nick, command, rest))
}
