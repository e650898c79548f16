//! The WebSocket, and what was posted while it was closed. The cursor is the time of the newest post.

use std::convert::Infallible;

use serde_json::{Value, json};

use super::{Mattermost, events::oldest_first};
use crate::{
    Error, ErrorKind, Event, Inbox,
    web::{Fields, Frame, Socket, patiently, understand},
};

impl Mattermost {
    pub(super) async fn converse(&self, since: Option<i64>, inbox: &dyn Inbox) -> Result<Infallible, Error> {
        // The socket would close on a wrong token without saying why.
        self.users.set("me", self.look_up("me").await?);
        let url = self.root.join(["api", "v4", "websocket"]).as_str().replacen("http", "ws", 1);
        let mut socket = Socket::open(&self.http, &url).await?;
        let token = json!({ "token": self.token.expose() });
        socket.send(json!({ "seq": 1, "action": "authentication_challenge", "data": token })).await?;
        // Events come only after this, so nothing falls between them and the catching up.
        while patiently(next(&mut socket)).await?["event"] != "hello" {}
        let mut newest = self.catch_up(since, inbox).await?;
        inbox.alive();

        let (mut pings, mut sequence) = (tokio::time::interval(self.ping), 1);
        pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let frame = tokio::select! {
                frame = next(&mut socket) => frame?,
                _ = pings.tick() => {
                    sequence += 1;
                    socket.send(json!({ "seq": sequence, "action": "ping" })).await?;
                    continue;
                }
            };
            // The object of an event is JSON inside a string.
            let inner = |name: &str| understand::<Value>(frame["data"][name].text()).unwrap_or_default();
            match frame["event"].text() {
                "posted" => self.hand_over(&inner("post"), &mut newest, inbox).await?,
                "reaction_added" => {
                    if let Some(reaction) = unless_refused(self.reaction(&inner("reaction")).await)?.flatten() {
                        inbox.deliver(Event::Reaction(reaction), None).await?;
                    }
                }
                "" if frame["status"] == "OK" => inbox.alive(),
                _ => {}
            }
        }
    }

    async fn catch_up(&self, since: Option<i64>, inbox: &dyn Inbox) -> Result<i64, Error> {
        let channels = unless_refused(self.get(&["users", "me", "channels"], &[]).await)?.unwrap_or_default();
        let last_post = |channel: &Value| channel["last_post_at"].as_i64().unwrap_or_default();
        let since = match since.or_else(|| channels.items().iter().map(last_post).max().filter(|time| *time > 0)) {
            Some(since) => since,
            // A new bot is in no channel yet, and must not answer the past of one that it is added to.
            None => self.get(&["users", "me"], &[]).await?["create_at"].as_i64().unwrap_or_default().max(1),
        };
        let mut missed = Vec::new();
        for channel in channels.items().iter().filter(|channel| last_post(channel) > since) {
            let list = self.get(&["channels", channel["id"].text(), "posts"], &[("since", since)]).await;
            missed.extend(oldest_first(&unless_refused(list)?.unwrap_or_default()));
        }
        // The list also has old posts that changed.
        missed.retain(|post| post["create_at"].as_i64() > Some(since));
        missed.sort_by_key(|post| post["create_at"].as_i64());
        let mut newest = since;
        for post in missed {
            self.hand_over(&post, &mut newest, inbox).await?;
        }
        inbox.advance(newest.to_string()).await.map(|()| newest)
    }

    async fn hand_over(&self, post: &Value, newest: &mut i64, inbox: &dyn Inbox) -> Result<(), Error> {
        *newest = post["create_at"].as_i64().unwrap_or_default().max(*newest);
        if post["user_id"].text() != self.user("me").await?.id
            && let Some(message) = unless_refused(self.message(post).await)?.flatten()
        {
            inbox.deliver(Event::Message(Box::new(message)), Some(newest.to_string())).await?;
        }
        Ok(())
    }
}

/// What the bot may no longer see must not block all that follows.
fn unless_refused<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if error.kind == ErrorKind::Permanent => {
            tracing::warn!(%error, "skipped what could not be looked up");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

async fn next(socket: &mut Socket) -> Result<Value, Error> {
    match socket.next().await? {
        Frame::Text(text) => Ok(understand(&text).unwrap_or_default()),
        Frame::Closed(_) => Err(Error::passing("Mattermost closed the socket")),
        _ => Ok(Value::Null),
    }
}
