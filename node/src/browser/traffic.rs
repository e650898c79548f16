//! Which connections the browser may make.
//!
//! The cell's proxy enforces the rules, but cannot tell a page's request from Chromium's own calls home. So each
//! request of a page is put to the rules and the gate here first, and the proxy is told to refuse all other hosts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use openclaw_policies::Decision;
use openclaw_policies::hosts::HostRules;
use openclaw_policies::tools::SsrfPolicy;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::address::{Host, host_of};
use crate::HostGate;

/// What the proxy is told. The true reason is in [`Traffic::take_blocked`], if a page wanted the host.
pub(super) const UNWANTED: &str = "no page was allowed to ask for it";
const MAX_HOSTS: usize = 1024;
const MAX_BLOCKED: usize = 8;
const MAX_OPEN_QUESTIONS: usize = 4;
/// A WebSocket cannot be paused, so its connection may arrive before we hear of it.
const NEWS_DEADLINE: Duration = Duration::from_secs(10);
/// How long a page's request for a new host waits for a call, in whose name a person can be asked.
const CALL_DEADLINE: Duration = Duration::from_secs(60);

type Ruling = Arc<OnceCell<Result<(), String>>>;

pub(super) struct Traffic {
    rules: HostRules,
    policies: Vec<SsrfPolicy>,
    wanted: watch::Sender<HashMap<Host, Ruling>>,
    call: watch::Sender<Option<Call>>,
    open_questions: watch::Sender<usize>,
    turns: Semaphore,
    blocked: Mutex<Vec<String>>,
}

#[derive(Clone)]
struct Call {
    gate: Option<Arc<dyn HostGate>>,
    ended: CancellationToken,
}

struct OpenQuestion<'a>(&'a watch::Sender<usize>);

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|open| *open -= 1);
    }
}

impl Traffic {
    pub fn new(rules: HostRules, policies: Vec<SsrfPolicy>) -> Self {
        Self {
            rules,
            policies,
            wanted: watch::Sender::default(),
            call: watch::Sender::default(),
            open_questions: watch::Sender::default(),
            turns: Semaphore::new(MAX_OPEN_QUESTIONS),
            blocked: Mutex::default(),
        }
    }

    /// Questions go to `gate` until the guard is dropped. What was refused before may be asked about again.
    pub fn begin_call(&self, gate: Option<Arc<dyn HostGate>>) -> DropGuard {
        self.wanted.send_modify(|wanted| {
            let is_crowded = wanted.len() > MAX_HOSTS / 2;
            wanted.retain(|_, ruling| ruling.get().is_none_or(|ruling| ruling.is_ok() && !is_crowded));
        });
        let ended = CancellationToken::new();
        self.call.send_replace(Some(Call { gate, ended: ended.clone() }));
        ended.drop_guard()
    }

    /// Whether a page may request `url`. May wait for a person.
    pub async fn admit(&self, url: &str) -> bool {
        let Some(host) = host_of(url) else { return false };
        let mut ruling = None;
        self.wanted.send_modify(|wanted| {
            if wanted.len() < MAX_HOSTS || wanted.contains_key(&host) {
                ruling = Some(wanted.entry(host.clone()).or_default().clone());
            }
        });
        let result = match ruling {
            Some(ruling) => ruling.get_or_init(|| self.decide(&host)).await.clone(),
            None => Err(format!("pages have asked for more than {MAX_HOSTS} hosts")),
        };
        let Err(reason) = result else { return true };
        let (note, mut blocked) = (format!("{}:{}: {reason}", host.0, host.1), self.blocked.lock());
        if blocked.len() < MAX_BLOCKED && !blocked.contains(&note) {
            blocked.push(note);
        }
        false
    }

    pub fn take_blocked(&self) -> Vec<String> {
        std::mem::take(&mut self.blocked.lock())
    }

    /// `None` if `work` takes longer than `limit`. The time that a person takes to answer does not count.
    pub async fn within<T>(&self, mut limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let clock = async {
            let mut open = self.open_questions.subscribe();
            loop {
                self.answered().await;
                let started = Instant::now();
                if timeout(limit, open.wait_for(|open| *open > 0)).await.is_err() {
                    break;
                }
                limit = limit.saturating_sub(started.elapsed());
            }
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = clock => None,
        }
    }

    pub async fn answered(&self) {
        let _ = self.open_questions.subscribe().wait_for(|open| *open == 0).await;
    }

    async fn decide(&self, (host, port): &Host) -> Result<(), String> {
        self.policies.iter().try_for_each(|policy| policy.check(host, *port))?;
        let verdict = self.rules.check_name(host, *port);
        match verdict.decision {
            Decision::Allow => return Ok(()),
            Decision::Deny => return Err(verdict.reason),
            Decision::Ask => {}
        }
        loop {
            let Call { gate, ended } = self.running_call().await.ok_or_else(|| verdict.reason.clone())?;
            let gate = gate.ok_or_else(|| verdict.reason.clone())?;
            self.open_questions.send_modify(|open| *open += 1);
            let _open = OpenQuestion(&self.open_questions);
            let ask = async {
                let _turn = self.turns.acquire().await;
                gate.allow(host, *port).await
            };
            if let Some(answer) = ended.run_until_cancelled(ask).await {
                return answer;
            }
        }
    }

    async fn running_call(&self) -> Option<Call> {
        let mut call = self.call.subscribe();
        let running = call.wait_for(|call| call.as_ref().is_some_and(|call| !call.ended.is_cancelled()));
        timeout(CALL_DEADLINE, running).await.ok()?.ok()?.clone()
    }
}

#[async_trait]
impl HostGate for Traffic {
    async fn screen(&self, host: &str, port: u16) -> Result<(), String> {
        let (host, mut wanted) = ((host.to_owned(), port), self.wanted.subscribe());
        let news = async { wanted.wait_for(|wanted| wanted.contains_key(&host)).await.ok()?.get(&host).cloned() };
        let ruling = timeout(NEWS_DEADLINE, news).await.ok().flatten().ok_or(UNWANTED)?;
        ruling.get_or_init(|| self.decide(&host)).await.clone().map_err(|_| UNWANTED.to_owned())
    }

    async fn allow(&self, host: &str, port: u16) -> Result<(), String> {
        self.screen(host, port).await
    }
}
