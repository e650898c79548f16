//! IRC: one connection a network, with people known by services account or hostmask.

mod config;
mod identity;
mod incoming;
mod line;
mod link;
mod outgoing;
mod pace;
mod register;
mod session;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::{Mutex, watch};

use self::{
    config::Config,
    identity::Identity,
    session::{Handle, Session},
};
use crate::{
    Action, Adapter, Capabilities, Channel, Chat, ChatKind, ConfigError, Done, Error, ErrorKind, Inbox, Limit, Markup,
    Outgoing, Setup, Unit,
};

pub const ADAPTER: Adapter = Adapter {
    target: |name| if name.starts_with(['#', '&']) { ChatKind::Group } else { ChatKind::Direct },
    schema: openclaw_schema::of::<Config>,
    ..Adapter::new("irc", build, |entry| Ok(Identity::parse(entry)?.to_string()))
};

/// Lines that are written before the server must confirm them. Few, so that chats take turns.
const BATCH: usize = 3;

struct Irc {
    config: Config,
    ping: Duration,
    session: watch::Sender<Option<Handle>>,
    /// The nick that each account last spoke under.
    nicks: Recent<String>,
    /// Confirmed lines of unfinished messages, by key, so that another attempt goes on where the last one ended.
    progress: Recent<usize>,
}

fn build(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    config.check()?;
    Ok(Arc::new(Irc {
        config,
        ping: Duration::from_secs(setup.ping_seconds.max(1)),
        session: watch::Sender::default(),
        nicks: Recent::default(),
        progress: Recent::default(),
    }))
}

#[async_trait]
impl Channel for Irc {
    fn capabilities(&self) -> Capabilities {
        Capabilities { markup: Markup::Irc, limit: Limit { length: 2000, unit: Unit::Bytes }, ..Default::default() }
    }

    async fn listen(&self, _cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let Err(error) = async { Session::open(self).await?.run(&*inbox).await }.await;
        error
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        let session = self.session.borrow().clone().ok_or_else(session::disconnected)?;
        match action {
            Action::Send(message) => self.send(&session, message).await,
            Action::OpenDirect { user } => match self.find(&session, &user).await? {
                Some((_, id)) => Ok(Done::Chat { chat: Chat { kind: ChatKind::Direct, id, thread: None } }),
                None => Err(Error::permanent(format_args!("{user} is not online"))),
            },
            _ => Err(Error::permanent("IRC can only send text")),
        }
    }
}

impl Irc {
    async fn send(&self, session: &Handle, message: Outgoing) -> Result<Done, Error> {
        let Outgoing { chat, text, key, .. } = message;
        let target = if line::is_channel(&chat.id) {
            chat.id
        } else {
            let found = self.find(session, &chat.id).await?;
            found.ok_or_else(|| Error::passing(format_args!("{} is not online", chat.id)))?.0
        };
        let lines = outgoing::lines(&target, &text, session.prefix_bytes);
        if lines.is_empty() {
            return Err(Error::permanent("the message holds nothing that IRC can show"));
        }
        let mut sent = self.progress.get(&key).await.unwrap_or(0).min(lines.len());
        for batch in lines[sent..].chunks(BATCH) {
            let replies = session.exchange(batch.to_vec()).await?;
            if let Some(refusal) = replies.iter().find(|reply| reply.refuses(&target)) {
                // 401: the person left a moment ago, and may be back.
                let away = refusal.command == "401" && !line::is_channel(&target);
                let kind = if away { ErrorKind::Passing } else { ErrorKind::Permanent };
                return Err(Error::new(kind, format_args!("cannot send to {target}: {}", refusal.reason())));
            }
            sent += batch.len();
            self.progress.put(&key, sent).await;
        }
        self.progress.forget(&key).await;
        Ok(Done::Sent { message: uuid::Uuid::new_v4().to_string() })
    }

    /// The nick that `user` holds at this moment, and the id that their messages carry. Nicks change hands, so the
    /// server is asked every time.
    async fn find(&self, session: &Handle, user: &str) -> Result<Option<(String, String)>, Error> {
        let wanted = Identity::parse(user).map_err(Error::permanent)?;
        let mut nicks: Vec<_> = self.nicks.get(&wanted.to_string()).await.into_iter().collect();
        nicks.push(wanted.likely_nick().to_owned());
        nicks.dedup_by(|a, b| a.eq_ignore_ascii_case(b));
        for nick in nicks.into_iter().filter(|nick| line::is_nick(nick)) {
            if self.config.is_service(&nick) {
                return Err(Error::permanent(format_args!("{nick} would take a message as a command")));
            }
            let replies = session.exchange(vec![format!("WHOIS {nick}")]).await.map_err(Error::repeatable)?;
            let holder = Identity::from_whois(&nick, &replies, session.account_tags);
            if holder.contains(&wanted) {
                let id = holder[0].to_string();
                self.nicks.put(&id, nick.clone()).await;
                return Ok(Some((nick, id)));
            }
        }
        Ok(None)
    }
}

/// A map that keeps its newest entries.
#[derive(Default)]
struct Recent<V>(Mutex<VecDeque<(String, V)>>);

impl<V: Clone> Recent<V> {
    const SIZE: usize = 1024;

    async fn get(&self, key: &str) -> Option<V> {
        self.0.lock().await.iter().find(|entry| entry.0 == key).map(|entry| entry.1.clone())
    }

    async fn forget(&self, key: &str) {
        self.0.lock().await.retain(|entry| entry.0 != key);
    }

    async fn put(&self, key: &str, value: V) {
        let mut entries = self.0.lock().await;
        entries.retain(|entry| entry.0 != key);
        entries.push_front((key.to_owned(), value));
        entries.truncate(Self::SIZE);
    }
}
