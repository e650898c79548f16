//! The posting side of a platform that delivers by webhook.
//!
//! Its dialect sets [`Dialect::WEBHOOK`], queues each event with [`World::deliver`], and implements [`Dialect::sign`]
//! and [`Dialect::forge`]. The call that the bot probes its credential with goes through [`Shared::probed`]. Events
//! are posted in order, each until it gets a 2xx, which is more patient than most platforms are.

use std::{collections::VecDeque, time::Duration};

use serde_json::Value;

use super::{Dialect, Link, Shared, World};
use crate::platforms::servers::Port;

pub struct Deliveries {
    pub(super) port: Port,
    pub(super) waiting: VecDeque<Value>,
}

impl Default for Deliveries {
    fn default() -> Self {
        Self { port: Port::reserve(), waiting: VecDeque::new() }
    }
}

/// A request to the bot's webhook, as someone on its way could record it.
#[derive(Clone, Debug, Default)]
pub struct Posting {
    /// The fake fills this in.
    pub url: String,
    pub query: Vec<(&'static str, String)>,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Posting {
    pub fn json(body: &Value) -> Self {
        Self { body: body.to_string(), ..Self::default() }.with("content-type", "application/json")
    }

    /// Sets or replaces a header.
    pub fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.into()));
        self
    }

    pub async fn send(&self) -> reqwest::Result<reqwest::Response> {
        let client = reqwest::Client::builder().tls_certs_only([]).timeout(Duration::from_secs(60)).build()?;
        let request = client.post(&self.url).query(&self.query).body(self.body.clone());
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value)).send().await
    }
}

/// One event that the platform has not posted.
pub struct Intercepted {
    pub genuine: Posting,
    /// Each with what is wrong with it.
    pub forgeries: Vec<(&'static str, Posting)>,
}

impl<D: Dialect> World<D> {
    pub fn deliver(&mut self, event: Value) {
        self.deliveries.waiting.push_back(event);
    }

    pub fn webhook_url(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.deliveries.port.number, D::WEBHOOK.unwrap_or_default())
    }

    pub fn intercept(&mut self) -> Option<Intercepted> {
        let (event, url) = (self.deliveries.waiting.pop_back()?, self.webhook_url());
        let addressed = |posting| Posting { url: url.clone(), ..posting };
        let forgeries = D::forge(self, &event).into_iter().map(|(flaw, posting)| (flaw, addressed(posting))).collect();
        Some(Intercepted { genuine: addressed(D::sign(self, &event)), forgeries })
    }
}

impl<D: Dialect> Shared<D> {
    /// A run of good probes stands for a link. After `Disconnect` one probe fails, and after `Freeze` one hangs.
    pub async fn probed(&self) -> bool {
        let link = self.change(|world| {
            let link = if world.connections == 0 { None } else { Some(world.link(world.connections)) };
            if link != Some(Link::Open) {
                world.connect();
            }
            link
        });
        if link == Some(Link::Frozen) {
            std::future::pending::<()>().await;
        }
        link != Some(Link::Closed)
    }

    pub(super) async fn post_deliveries(&self) {
        loop {
            let next = |world: &mut World<D>| {
                let event = world.deliveries.waiting.front()?.clone();
                Some((Posting { url: world.webhook_url(), ..D::sign(world, &event) }, event))
            };
            let (posting, event) = self.until(next).await;
            let answer = match posting.send().await.and_then(reqwest::Response::error_for_status) {
                Ok(response) => response.text().await,
                Err(error) => Err(error),
            };
            match answer {
                Ok(answer) => self.change(|world| {
                    world.deliveries.waiting.pop_front();
                    D::acknowledged(world, &event, &answer);
                }),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }
}
