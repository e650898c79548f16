//! One registered connection. It alone reads and writes, so that it can pace the lines and match up the replies.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until, timeout},
};

use super::{
    Irc,
    identity::Identity,
    incoming,
    line::Line,
    link::Link,
    pace::Pace,
    register::{Welcome, register},
};
use crate::{Error, Event, Inbox};

const WELCOME_DEADLINE: Duration = Duration::from_secs(60);
/// Channels are joined once NickServ has confirmed the login, which some need, or after this long.
const NICKSERV_WAIT: Duration = Duration::from_secs(3);
/// `:nick!user@host ` less the nick, at the longest that servers allow: a cloak can replace the host unannounced.
const ADDRESS_BYTES: usize = ":!@ ".len() + 20 + 64;
const MOST_REPLIES: usize = 64;

#[derive(Clone)]
pub struct Handle {
    requests: mpsc::Sender<Exchange>,
    pub account_tags: bool,
    /// What the server may put in front of a line of ours.
    pub prefix_bytes: usize,
}

impl Handle {
    /// Writes `lines` and returns the numeric replies to them. IRC acknowledges nothing, but it answers in order, so
    /// the answer to a `PING` after them shows that they were handled.
    pub async fn exchange(&self, lines: Vec<String>) -> Result<Vec<Line>, Error> {
        let (done, replies) = oneshot::channel();
        let (writing, written) = oneshot::channel();
        self.requests.send(Exchange { lines, writing, done }).await.map_err(|_| disconnected())?;
        written.await.map_err(|_| disconnected())?;
        replies.await.map_err(|_| Error::unconfirmed("the connection ended before the server had answered"))
    }
}

pub fn disconnected() -> Error {
    Error::passing("not connected to the server")
}

struct Exchange {
    lines: Vec<String>,
    /// From then on the server may have the lines.
    writing: oneshot::Sender<()>,
    done: oneshot::Sender<Vec<Line>>,
}

/// One exchange at a time: a server that reads slowly slows us down, and never has a flood to punish.
enum Turn {
    Free,
    Paced(Exchange),
    Written { replies: Vec<Line>, done: oneshot::Sender<Vec<Line>> },
}

pub struct Session<'a> {
    irc: &'a Irc,
    link: Link,
    me: Welcome,
    pace: Pace,
    turn: Turn,
    next_round: Instant,
    /// The channels that were asked for, in the config's spelling, and whether we are in each.
    joined: HashMap<&'a str, bool>,
    awaits_nickserv: bool,
}

impl<'a> Session<'a> {
    pub async fn open(irc: &'a Irc) -> Result<Self, Error> {
        let opening = async {
            let mut link = Link::connect(&irc.config).await?;
            let me = register(&mut link, &irc.config).await?;
            let (pace, next_round) = (Pace::new(irc.config.flood), Instant::now());
            Ok(Self {
                irc,
                link,
                me,
                pace,
                turn: Turn::Free,
                next_round,
                joined: HashMap::new(),
                awaits_nickserv: false,
            })
        };
        let late = |_| Error::passing("the server sent no welcome in time; check `port` and `tls`");
        timeout(WELCOME_DEADLINE, opening).await.map_err(late)?
    }

    pub async fn run(mut self, inbox: &dyn Inbox) -> Result<Infallible, Error> {
        self.introduce().await?;
        let (requests, mut waiting) = mpsc::channel(16);
        let nick_bytes = self.me.nick.len().max(self.irc.config.nick.len()).min(64);
        let handle = Handle { requests, account_tags: self.me.account_tags, prefix_bytes: ADDRESS_BYTES + nick_bytes };
        loop {
            let ready = match &self.turn {
                Turn::Paced(exchange) => Some(self.pace.ready(exchange.lines.len() + 1)),
                Turn::Free | Turn::Written { .. } => None,
            };
            tokio::select! {
                line = self.link.read() => match line? {
                    line if line.command == "PONG" && line.last() == "alive" => {
                        self.irc.session.send_replace(Some(handle.clone()));
                        inbox.alive();
                    }
                    line => self.hear(line, inbox).await?,
                },
                Some(exchange) = waiting.recv(), if matches!(self.turn, Turn::Free) => self.turn = Turn::Paced(exchange),
                () = sleep_until(ready.unwrap_or(self.next_round)), if ready.is_some() => self.take_turn().await?,
                () = sleep_until(self.next_round) => self.round().await?,
            }
        }
    }

    async fn introduce(&mut self) -> Result<(), Error> {
        let config = &self.irc.config;
        let mut lines: Vec<_> = self.me.bot_mode.iter().map(|mode| format!("MODE {} +{mode}", self.me.nick)).collect();
        if let Some(password) = config.nickserv.password().await?.filter(|_| !self.me.logged_in) {
            let to = format!("PRIVMSG {} :", config.nickserv.service());
            // Every kind of services takes the short form, but only from the nick's holder.
            if self.has_own_nick() {
                lines.push(format!("{to}IDENTIFY {password}"));
                let email = config.nickserv.register.then_some(&config.nickserv.register_email);
                lines.extend(email.map(|email| format!("{to}REGISTER {password} {email}")));
            } else {
                lines.push(format!("{to}IDENTIFY {} {password}", config.nick));
            }
            self.awaits_nickserv = true;
            self.next_round += NICKSERV_WAIT;
        }
        self.write(&lines).await
    }

    /// Asks again for the nick and the channels that we lack, and checks that the server is there.
    async fn round(&mut self) -> Result<(), Error> {
        let config = &self.irc.config;
        if std::mem::take(&mut self.awaits_nickserv) {
            tracing::warn!("NickServ has not confirmed the login; check `nickserv.password`, or use `sasl`");
        }
        let mut lines = Vec::new();
        if !self.has_own_nick() {
            lines.push(format!("NICK {}", config.nick));
        }
        // Keys go with the first channels of a line, so a channel with a key has a line of its own.
        let mut open = Vec::<String>::new();
        for (name, key) in config.channels().filter(|(name, _)| self.joined.get(name) != Some(&true)) {
            match (key, open.last_mut()) {
                (Some(key), _) => lines.push(format!("JOIN {name} {key}")),
                (None, Some(line)) if line.len() + name.len() < 400 => line.extend([",", name]),
                (None, _) => open.push(format!("JOIN {name}")),
            }
        }
        lines.extend(open);
        lines.push("PING :alive".into());
        self.next_round = Instant::now() + self.irc.ping;
        self.write(&lines).await
    }

    async fn take_turn(&mut self) -> Result<(), Error> {
        // Nothing is written for a caller that has given up: it will try again.
        if let Turn::Paced(Exchange { mut lines, writing, done }) = std::mem::replace(&mut self.turn, Turn::Free)
            && writing.send(()).is_ok()
        {
            lines.push("PING :handled".into());
            self.write(&lines).await?;
            self.turn = Turn::Written { replies: Vec::new(), done };
        }
        Ok(())
    }

    async fn hear(&mut self, line: Line, inbox: &dyn Inbox) -> Result<(), Error> {
        let config = &self.irc.config;
        let is_me = |nick: &str| nick.eq_ignore_ascii_case(&self.me.nick);
        match &*line.command {
            "PING" => self.link.pong(&line).await?,
            "PONG" if line.last() == "handled" && matches!(self.turn, Turn::Written { .. }) => {
                if let Turn::Written { replies, done } = std::mem::replace(&mut self.turn, Turn::Free) {
                    done.send(replies).ok();
                }
            }
            "PRIVMSG" => {
                if let Some(message) = incoming::message(&line, &self.me.nick, config) {
                    self.irc.nicks.put(&message.sender.id, message.sender.name.clone()).await;
                    inbox.deliver(Event::Message(Box::new(message)), None).await?;
                }
            }
            "NICK" if is_me(line.nick()) => self.me.nick = line.param(0).to_owned(),
            "NICK" => {
                if let Some(account @ Identity::Account(_)) = Identity::of_sender(&line).first() {
                    self.irc.nicks.put(&account.to_string(), line.param(0).to_owned()).await;
                }
            }
            "JOIN" if is_me(line.nick()) => self.joined.extend(config.spelling(line.param(0)).map(|name| (name, true))),
            "PART" if is_me(line.nick()) => self.shut_out(line.param(0), &line),
            "KICK" if is_me(line.param(1)) => self.shut_out(line.param(0), &line),
            "403" | "405" | "470" | "471" | "473" | "474" | "475" | "477" | "489" | "520"
                if config.spelling(line.param(1)).is_some_and(|name| !self.joined.contains_key(name)) =>
            {
                self.shut_out(line.param(1), &line);
            }
            // Logged in: channels that want an account will have us now.
            "900" => (self.awaits_nickserv, self.next_round) = (false, Instant::now()),
            _ => {}
        }
        if let Turn::Written { replies, .. } = &mut self.turn
            && line.numeric().is_some()
            && replies.len() < MOST_REPLIES
        {
            replies.push(line);
        }
        Ok(())
    }

    fn shut_out(&mut self, channel: &str, line: &Line) {
        if let Some(name) = self.irc.config.spelling(channel) {
            tracing::warn!("not in {name}, and trying again: {} {}", line.command, line.reason());
            self.joined.insert(name, false);
        }
    }

    fn has_own_nick(&self) -> bool {
        self.me.nick.eq_ignore_ascii_case(&self.irc.config.nick)
    }

    async fn write(&mut self, lines: &[String]) -> Result<(), Error> {
        self.pace.charge(lines.len());
        self.link.write(lines).await
    }
}
