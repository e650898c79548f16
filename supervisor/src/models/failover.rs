//! What a turn tries next: another key, the next model, or the same again after a wait. It is the same for every runtime.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use openclaw_backends::{Failure, FailureKind, Runtime, Secret};

use super::credentials::Credential;
use super::health::{Rest, Subject, is_lasting};
use crate::agents::choice::Choice;
use crate::app::App;
use crate::clock;

/// How often, and each time how long, a turn waits for a passing fault without getting any further.
const MAX_WAITS: u32 = 3;
const MAX_WAIT: Duration = Duration::from_secs(65);
/// However far each one gets.
const MAX_ATTEMPTS: u32 = 64;

/// One model with one of its credentials.
struct Candidate {
    choice: Choice,
    credential: Option<Credential>,
    state: State,
    /// The token that was last sent, and whether the provider has refused it.
    token: Option<Secret>,
    is_refused: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Untried,
    /// Worth another call after a rest.
    Faltered,
    Spent,
}

pub struct Failover {
    app: Arc<App>,
    candidates: Vec<Candidate>,
    current: usize,
    /// When the current one was picked.
    began: Instant,
    attempts: u32,
    waits: u32,
    /// The latest for each model.
    failures: IndexMap<String, Failure>,
    /// What has been disabled, for the owner.
    notices: Vec<String>,
}

impl Failover {
    pub fn new(app: &Arc<App>, chain: &[Choice]) -> Self {
        let candidates = chain.iter().flat_map(|choice| {
            let credentials = choice.credentials.iter().cloned().map(Some);
            credentials.chain(choice.credentials.is_empty().then_some(None)).map(|credential| Candidate {
                choice: Choice { credentials: Vec::new(), ..choice.clone() },
                credential,
                state: State::Untried,
                token: None,
                is_refused: false,
            })
        });
        let (candidates, failures, notices) = (candidates.collect(), IndexMap::new(), Vec::new());
        Self {
            app: app.clone(),
            candidates,
            current: 0,
            began: Instant::now(),
            attempts: 0,
            waits: 0,
            failures,
            notices,
        }
    }

    /// The choice to try now, signed in. Fails when there is none left.
    pub async fn next(&mut self) -> Result<Choice, Failure> {
        while self.attempts < MAX_ATTEMPTS
            && let Some((at, wait)) = self.pick()
        {
            if !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
            (self.current, self.began, self.attempts) = (at, Instant::now(), self.attempts + 1);
            self.app.models.health.probe(&self.candidates[at].subjects());
            match self.candidates[at].sign_in(&self.app).await {
                Ok(choice) => return Ok(choice),
                Err(failure) => self.hold_against(failure),
            }
        }
        Err(self.verdict())
    }

    /// The choice that a turn would try first, if that is known without a call or a trace.
    pub async fn likely(self) -> Option<Choice> {
        let mut first = self.candidates.into_iter().find(|it| self.app.models.health.rest(&it.subjects()).is_none())?;
        if first.credential.as_ref().is_some_and(Credential::can_be_renewed) {
            return None;
        }
        first.sign_in(&self.app).await.ok()
    }

    fn pick(&mut self) -> Option<(usize, Duration)> {
        let rests: Vec<_> = self.candidates.iter().map(|it| self.app.models.health.rest(&it.subjects())).collect();
        let states = || self.candidates.iter().map(|it| it.state).zip(&rests).enumerate();
        let is_free = |(_, (state, rest)): &(_, (State, &Option<Rest>))| *state == State::Untried && rest.is_none();
        // With everything resting, a turn still makes one call, as the person may just have put things right.
        let may_probe = |(_, (_, rest)): &(_, (State, &Option<Rest>))| {
            self.attempts == 0 && rest.as_ref().is_some_and(|rest| !rest.is_binding())
        };
        if let Some((at, _)) = states().find(is_free).or_else(|| states().find(may_probe)) {
            return Some((at, Duration::ZERO));
        }
        let waits =
            states().filter(|(_, (state, _))| *state != State::Spent).filter_map(|(at, (_, rest))| match rest {
                Some(rest) => rest.is_short().then(|| (at, clock::until(rest.until))),
                None => Some((at, Duration::ZERO)),
            });
        let soonest =
            waits.min_by_key(|(_, wait)| *wait).filter(|(_, wait)| *wait <= MAX_WAIT && self.waits < MAX_WAITS);
        self.waits += 1;
        soonest
    }

    /// The current choice has got the turn further, which clears its record and gives every other a new chance.
    pub fn succeeded(&mut self) {
        self.app.models.health.succeeded(&self.candidates[self.current].subjects(), self.began);
        self.waits = 0;
        self.candidates[self.current].is_refused = false;
        for candidate in self.candidates.iter_mut().filter(|it| it.state == State::Faltered) {
            candidate.state = State::Untried;
        }
    }

    /// Gives the failure back if no other key or model could do better.
    pub fn failed(&mut self, failure: Failure) -> Result<(), Failure> {
        if matches!(failure.kind, FailureKind::Overflow | FailureKind::Stuck | FailureKind::Protocol) {
            return Err(failure);
        }
        let candidate = &mut self.candidates[self.current];
        let can_be_renewed = candidate.credential.as_ref().is_some_and(Credential::can_be_renewed);
        if failure.kind == FailureKind::Auth && can_be_renewed && !candidate.is_refused {
            (candidate.is_refused, candidate.state) = (true, State::Untried);
            self.failures.insert(candidate.choice.name(), failure);
        } else {
            self.hold_against(failure);
        }
        Ok(())
    }

    fn hold_against(&mut self, failure: Failure) {
        let candidate = &self.candidates[self.current];
        let [key, quota, model, provider] = candidate.subjects();
        let (subject, is_passing) = match failure.kind {
            FailureKind::Auth | FailureKind::Billing | FailureKind::NotSignedIn => (key, false),
            FailureKind::RateLimit => (quota, true),
            FailureKind::Overloaded => (model, true),
            FailureKind::Unreachable => (provider, true),
            _ => (model, false),
        };
        tracing::warn!("{} failed: {}", subject.name, failure.message.lines().next().unwrap_or_default());
        // Any other failure may lie in this one request, and says nothing of the next.
        let needs_rest = is_passing || is_lasting(failure.kind);
        if needs_rest && self.app.models.health.failed(&subject, &failure, self.began) {
            self.notices.push(format!("{} is set aside for now. {failure}", subject.name));
        }
        // A CLI has made its own retries.
        let retries = is_passing && candidate.choice.runtime == Runtime::Embedded;
        self.failures.insert(candidate.choice.name(), failure);
        for other in
            self.candidates.iter_mut().filter(|it| it.state != State::Spent && it.subjects().contains(&subject))
        {
            other.state = if retries { State::Faltered } else { State::Spent };
        }
    }

    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// For the person, if a fallback stands in for a model that failed in this turn.
    pub fn stand_in(&self) -> Option<String> {
        let used = self.candidates[self.current].choice.name();
        let (failed, _) = self.failures.first().filter(|(name, _)| **name != used)?;
        Some(format!("{failed} failed, so {used} answered."))
    }

    fn verdict(&mut self) -> Failure {
        let mut failures = IndexMap::new();
        for candidate in &self.candidates {
            let (name, rest) = (candidate.choice.name(), self.app.models.health.rest(&candidate.subjects()));
            let Some(mut failure) = self.failures.get(&name).or(rest.as_ref().map(|it| &it.failure)).cloned() else {
                continue;
            };
            if let Some(rest) = rest.filter(Rest::is_binding) {
                let wait = Duration::from_secs(clock::until(rest.until).as_secs() + 1);
                failure.message += &format!(" It asks for a pause of {}.", humantime::format_duration(wait));
            }
            failures.entry(name).or_insert(failure);
        }
        let lines: String = failures.iter().map(|(name, failure)| format!("\n- {name}: {failure}")).collect();
        match failures.first() {
            Some((_, only)) if failures.len() == 1 => only.clone(),
            first => Failure::new(
                first.map_or(FailureKind::Other, |(_, it)| it.kind),
                format!("No model could answer.{lines}"),
            ),
        }
    }
}

impl Candidate {
    /// Its key, that key's quota for its model, its model and its provider.
    fn subjects(&self) -> [Subject; 4] {
        let (model, provider) = (self.choice.name(), &self.choice.provider);
        let address = self.choice.endpoint.as_ref().map_or(&self.choice.runtime_id, |endpoint| &endpoint.base_url);
        let (key, digest) = match &self.credential {
            Some(credential) => (format!("The key {}", credential.name), credential.digest()),
            None => (format!("The access to {provider}"), String::new()),
        };
        let subject = |name: String, version: &str| Subject { name, version: format!("{address} {version}") };
        [
            subject(key.clone(), &digest),
            subject(format!("{key} for {model}"), &digest),
            subject(format!("The model {model}"), &self.choice.runtime_id),
            subject(format!("The provider {provider}"), ""),
        ]
    }

    async fn sign_in(&mut self, app: &App) -> Result<Choice, Failure> {
        let mut choice = self.choice.clone();
        let Some((endpoint, credential)) = choice.endpoint.as_mut().zip(self.credential.as_ref()) else {
            return Ok(choice);
        };
        let refused = self.token.take().filter(|_| self.is_refused);
        app.models.tokens.sign_in(&app.settings().home, endpoint, credential, refused).await?;
        self.token.clone_from(&endpoint.key);
        // For a child, our proxy puts the key in the API's own header.
        if let Some(key) = endpoint.key.take_if(|_| endpoint.is_bearer && choice.runtime != Runtime::Embedded) {
            endpoint.headers.insert("authorization".into(), format!("Bearer {}", key.expose()).into());
        }
        Ok(choice)
    }
}
