//! The task that owns the connection, so that no key waits for the network. Requests outlast an outage, in order.

use std::time::Duration;

use openclaw_protocol::client::{Client, ClientError};
use openclaw_protocol::frame::Event;
use serde_json::Value;
use tokio::sync::mpsc;

use super::state::Purpose;

const WAITING_REQUESTS: usize = 64;
const WAITING_NEWS: usize = 64;
/// A request during which the connection drops this often is itself the cause.
const MAX_DROPS: u32 = 3;
const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Each must be harmless to repeat.
pub struct Request {
    pub method: &'static str,
    pub params: Value,
    pub purpose: Purpose,
}

pub enum News {
    Event(Event),
    Reply(Purpose, Result<Value, String>),
    /// With the cause.
    Offline(String),
    Online,
}

pub fn start(client: Client) -> (mpsc::Sender<Request>, mpsc::Receiver<News>) {
    let (requests, inbox) = mpsc::channel(WAITING_REQUESTS);
    let (outbox, news) = mpsc::channel(WAITING_NEWS);
    tokio::spawn(Link { client, requests: inbox, news: outbox }.run());
    (requests, news)
}

struct Link {
    client: Client,
    requests: mpsc::Receiver<Request>,
    news: mpsc::Sender<News>,
}

/// The methods return `None` once nobody listens.
impl Link {
    async fn run(mut self) -> Option<()> {
        loop {
            tokio::select! {
                biased;
                request = self.requests.recv() => self.call(request?).await?,
                event = self.client.next_event() => match event {
                    Ok(event) => self.tell(News::Event(event)).await?,
                    Err(cause) => self.reconnect(cause.to_string()).await?,
                },
            }
        }
    }

    async fn call(&mut self, Request { method, params, purpose }: Request) -> Option<()> {
        let mut drops = 0;
        let result = loop {
            match tokio::time::timeout(CALL_TIMEOUT, self.client.call(method, params.clone())).await {
                Ok(Err(ClientError::Link(cause))) if drops < MAX_DROPS => self.reconnect(cause).await?,
                Ok(result) => break result.map_err(|error| error.to_string()),
                Err(_) => break Err(format!("the supervisor has not answered {method} for a minute")),
            }
            drops += 1;
        };
        self.tell(News::Reply(purpose, result)).await
    }

    async fn reconnect(&mut self, mut cause: String) -> Option<()> {
        let mut pause = MIN_PAUSE;
        loop {
            self.tell(News::Offline(cause)).await?;
            tokio::time::sleep(pause).await;
            (cause, pause) = match self.client.reconnect(Duration::ZERO).await {
                Ok(()) => return self.tell(News::Online).await,
                Err(ClientError::Link(cause)) => (cause, (pause * 2).min(MAX_PAUSE)),
                // Wrong credentials count towards a lockout.
                Err(ClientError::Refused(refusal)) => (refusal.to_string(), MAX_PAUSE * 6),
            };
        }
    }

    async fn tell(&mut self, news: News) -> Option<()> {
        self.news.send(news).await.ok()
    }
}
