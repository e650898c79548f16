//! A child's way out: its proxy, the rules that the proxy judges by, and its route to a model.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use async_trait::async_trait;
use openclaw_policies::hosts::HostRules;
use openclaw_policies::{Decision, Verdict};
use openclaw_sandbox::egress::{Judge, ModelRoute, Proxy, ProxySpec, Refusal, Target, Token, Upstream};
use openclaw_sandbox::{Door, Exit};
use tokio::sync::OnceCell;

use crate::{Cell, Error, Machine};

const MAX_REFUSALS: usize = 8;
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// Settles a public host that `sandbox.hosts` does not list.
#[async_trait]
pub trait HostGate: Send + Sync {
    /// May wait for a person, an hour at most. Connections that want the same host and port meanwhile share the
    /// question, but the answer is not remembered here. The future is dropped if the child stops waiting.
    /// An `Err` holds the reason, for the child to read.
    async fn allow(&self, host: &str, port: u16) -> Result<(), String>;

    /// Asked about every connection before the rules are, so it can only narrow them.
    async fn screen(&self, _host: &str, _port: u16) -> Result<(), String> {
        Ok(())
    }
}

#[derive(Clone)]
pub enum CellNetwork {
    /// `sandbox.hosts`, and the gate for other public hosts.
    Gated(Arc<dyn HostGate>),
    /// `sandbox.hosts` and nothing else, for when there is nobody to ask.
    Listed,
    /// For guests: an agent reaches its model, and commands nothing. `sandbox.hosts` and `sandbox.ports` do not apply.
    ModelOnly,
}

/// What an agent needs in order to reach one provider without holding its key. It works only while a child that was
/// launched with it lives, and can be used again for the next. Not `Debug`, as the key is a secret too.
#[derive(Clone)]
pub struct ModelAccess {
    /// On loopback, and shaped as the provider's SDKs expect: it ends in `/v1` for OpenAI, and in the port otherwise.
    pub base_url: String,
    /// The stand-in.
    pub key: String,
    route: ModelRoute,
    exit: Arc<Exit>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Password {
    Asked,
    Waived,
}

/// A running proxy.
pub(crate) struct Link {
    door: Door,
    port: u16,
    url: String,
    bypass: String,
    pub proxy: Proxy,
}

impl Link {
    pub fn door(&self) -> Door {
        self.door.clone()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let proxied = ["HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"].map(|name| (name, self.url.as_str()));
        let direct = ["NO_PROXY", "no_proxy"].map(|name| (name, self.bypass.as_str()));
        let all = proxied.into_iter().chain(direct).chain([("NODE_USE_ENV_PROXY", "1")]);
        all.map(|(name, value)| (name.into(), value.into()))
    }
}

/// A proxy for a client in our own process, which judges as a child's does. It closes when dropped.
pub struct Outlet {
    link: Link,
    refusals: Refusals,
}

impl Outlet {
    /// With its password.
    pub fn url(&self) -> &str {
        &self.link.url
    }

    pub fn blocked(&self) -> Vec<String> {
        self.refusals.take()
    }
}

/// The latest refused connections, each told once.
#[derive(Clone, Default)]
pub(crate) struct Refusals(Arc<Mutex<VecDeque<String>>>);

impl Refusals {
    pub fn take(&self) -> Vec<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).drain(..).collect()
    }

    fn push(&self, refusal: String) {
        let mut refusals = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        refusals.retain(|earlier| *earlier != refusal);
        refusals.push_back(refusal);
        if refusals.len() > MAX_REFUSALS {
            refusals.pop_front();
        }
    }
}

impl Cell {
    /// Reserves a route to `upstream`, so that an agent's arguments can name it before [`Cell::launch`].
    pub fn model_access(&self, upstream: Upstream) -> Result<ModelAccess, Error> {
        let (exit, route) = (Exit::open().map_err(no_proxy)?, ModelRoute::new(upstream).map_err(no_proxy)?);
        Ok(ModelAccess { base_url: route.base_url(exit.port()), key: route.key().to_owned(), route, exit: exit.into() })
    }

    pub(crate) fn link_for_agent(
        &self,
        hosts: &[String],
        model: Option<ModelAccess>,
        password: Password,
    ) -> Result<Link, Error> {
        self.link(hosts, model, password, self.0.refusals.clone())
    }

    /// Never with a model route, and for a guest nothing at all.
    pub(crate) fn link_for_command(&self, refusals: Refusals) -> Result<Option<Link>, Error> {
        (!self.is_guest()).then(|| self.link(&[], None, Password::Asked, refusals)).transpose()
    }

    fn link(
        &self,
        extra: &[String],
        model: Option<ModelAccess>,
        password: Password,
        refusals: Refusals,
    ) -> Result<Link, Error> {
        let listed = if self.is_guest() { &[][..] } else { &self.0.spec.settings.hosts };
        self.0.machine.link(&[listed, extra].concat(), self.0.spec.network.clone(), model, password, refusals)
    }
}

impl Machine {
    /// `hosts` are written as in `sandbox.hosts`.
    pub fn outlet(&self, hosts: &[String], network: CellNetwork) -> Result<Outlet, Error> {
        let refusals = Refusals::default();
        Ok(Outlet { link: self.link(hosts, network, None, Password::Asked, refusals.clone())?, refusals })
    }

    fn link(
        &self,
        entries: &[String],
        network: CellNetwork,
        model: Option<ModelAccess>,
        password: Password,
        refusals: Refusals,
    ) -> Result<Link, Error> {
        let rules = entries.iter().map(|entry| entry.parse()).collect::<Result<HostRules, _>>();
        let rules = rules.map_err(|problem| Error::Setting { setting: "`sandbox.hosts`", problem })?;
        let (exit, model) = match model {
            Some(ModelAccess { exit, route, .. }) => (exit, Some(route)),
            None => (Exit::open().map_err(no_proxy)?.into(), None),
        };
        let token = Token::generate().map_err(no_proxy)?;
        let (door, port) = (exit.door(), exit.port());
        let (url, bypass) = (token.proxy_url(port), bypass(&rules, entries, port));
        let token = (password == Password::Asked).then_some(token);
        let judge = Arc::new(HostJudge { rules, network, refusals, questions: Mutex::default() });
        Ok(Link { door, port, url, bypass, proxy: self.0.egress.serve(exit, ProxySpec { token, judge, model }) })
    }
}

fn no_proxy(source: std::io::Error) -> Error {
    Error::Io { step: "open the sandbox's proxy".to_owned(), source }
}

/// `NO_PROXY`. A child's loopback is its own, except under a name by which the rules open a port of this machine's:
/// that takes the proxy, and the variable cannot say "but for this port". The proxy then finds the child's servers.
fn bypass(rules: &HostRules, entries: &[String], own_port: u16) -> String {
    let ports = entries.iter().map(|entry| entry.rsplit(':').next().and_then(|port| port.parse().ok()).unwrap_or(80));
    let is_opened = |host: &str| ports.clone().any(|port| rules.check_name(host, port).decision == Decision::Allow);
    let own = format!("127.0.0.1:{own_port}");
    LOOPBACK.into_iter().filter(|host| !is_opened(host)).chain([own.as_str()]).collect::<Vec<_>>().join(",")
}

type Question = OnceCell<Result<(), String>>;

struct HostJudge {
    rules: HostRules,
    network: CellNetwork,
    refusals: Refusals,
    /// Those that are open. A package manager makes dozens of connections at once, and a person gets one card.
    questions: Mutex<HashMap<Target, Weak<Question>>>,
}

impl HostJudge {
    fn question(&self, target: &Target) -> Arc<Question> {
        let mut questions = self.questions.lock().unwrap_or_else(PoisonError::into_inner);
        questions.retain(|_, question| question.strong_count() > 0);
        questions.get(target).and_then(Weak::upgrade).unwrap_or_else(|| {
            let question = Arc::default();
            questions.insert(target.clone(), Arc::downgrade(&question));
            question
        })
    }
}

fn outcome(verdict: Verdict) -> Result<(), String> {
    if verdict.decision == Decision::Allow { Ok(()) } else { Err(verdict.reason) }
}

#[async_trait]
impl Judge for HostJudge {
    async fn name(&self, target: &Target) -> Result<(), String> {
        if let CellNetwork::Gated(gate) = &self.network {
            gate.screen(&target.host, target.port).await?;
        }
        let verdict = self.rules.check_name(&target.host, target.port);
        match (&self.network, verdict.decision) {
            (CellNetwork::Gated(gate), Decision::Ask) => {
                self.question(target).get_or_init(|| gate.allow(&target.host, target.port)).await.clone()
            }
            (CellNetwork::ModelOnly, Decision::Ask | Decision::Deny) => {
                Err("this conversation has no network but its model, whatever the settings say".to_owned())
            }
            _ => outcome(verdict),
        }
    }

    async fn address(&self, target: &Target, address: IpAddr) -> Result<(), String> {
        outcome(self.rules.check_address(&target.host, address, target.port))
    }

    fn refused(&self, refusal: Refusal) {
        tracing::info!("{refusal}");
        self.refusals.push(refusal.to_string());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[derive(Default)]
    struct Agreeable(AtomicUsize);

    #[async_trait]
    impl HostGate for Agreeable {
        async fn allow(&self, _: &str, _: u16) -> Result<(), String> {
            self.0.fetch_add(1, Ordering::Relaxed);
            tokio::task::yield_now().await;
            Ok(())
        }
    }

    fn judge(network: CellNetwork) -> HostJudge {
        let rules = ["listed.test".parse().unwrap()].into_iter().collect();
        HostJudge { rules, network, refusals: Refusals::default(), questions: Mutex::default() }
    }

    fn target(host: &str) -> Target {
        Target { host: host.to_owned(), port: 443 }
    }

    #[tokio::test]
    async fn only_an_unknown_public_host_is_asked_about_and_once_for_a_burst() {
        let gate = Arc::new(Agreeable::default());
        let (judge, unknown) = (judge(CellNetwork::Gated(gate.clone())), target("unknown.test"));
        assert_eq!(judge.name(&target("listed.test")).await, Ok(()));
        for host in ["localhost", "10.0.0.1", "169.254.1.1", "fd00::1"] {
            assert!(judge.name(&target(host)).await.is_err(), "{host}");
        }
        assert_eq!(gate.0.load(Ordering::Relaxed), 0);

        assert_eq!(tokio::join!(judge.name(&unknown), judge.name(&unknown)), (Ok(()), Ok(())));
        assert_eq!(gate.0.load(Ordering::Relaxed), 1);
        judge.name(&unknown).await.unwrap();
        assert_eq!(gate.0.load(Ordering::Relaxed), 2);
    }

    #[tokio::test]
    async fn approving_a_name_does_not_open_a_private_address() {
        let judge = judge(CellNetwork::Gated(Arc::new(Agreeable::default())));
        for (address, allowed) in [("93.184.216.34", true), ("127.0.0.1", false), ("192.168.1.1", false)] {
            assert_eq!(judge.address(&target("unknown.test"), address.parse().unwrap()).await.is_ok(), allowed);
        }
    }

    #[tokio::test]
    async fn with_nobody_to_ask_an_unknown_host_is_refused() {
        for judge in [judge(CellNetwork::Listed), judge(CellNetwork::ModelOnly)] {
            assert!(judge.name(&target("unknown.test")).await.is_err());
            assert!(judge.name(&target("listed.test")).await.is_ok());
        }
    }
}
