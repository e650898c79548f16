//! One tab: going places, waiting, and reading.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::chromium::Chromium;
use super::request::{Condition, Locator};
use super::tabs::Tab;
use super::{Outcome, clip, text};

pub(super) const USUAL_CHARS: usize = 20_000;
pub(super) const MOST_CHARS: usize = 60_000;
pub(super) const POLL: Duration = Duration::from_millis(100);
const MAX_DEPTH: usize = 32;
/// A page may ask to leave and then not do it.
const LEAVING_DEADLINE: Duration = Duration::from_secs(5);

pub(super) struct Page<'a> {
    pub browser: &'a Chromium,
    pub tab: u64,
    pub target: String,
    pub session: String,
}

impl<'a> Page<'a> {
    pub fn of(browser: &'a Chromium, tab: &Tab) -> Self {
        Self { browser, tab: tab.id, target: tab.target.clone(), session: tab.session.clone() }
    }

    pub fn name(&self) -> String {
        format!("t{}", self.tab)
    }

    pub async fn call(&self, method: &str, params: Value) -> Result<Value> {
        self.browser.pipe.call(&self.session, method, params).await
    }

    /// Also returns when the tab is gone.
    async fn until(&self, holds: impl Fn(&Tab) -> bool) {
        self.browser.until(|tabs| tabs.get(self.tab).is_none_or(&holds).then_some(())).await;
    }

    pub fn change(&self, change: impl FnMut(&mut Tab)) {
        self.browser.tabs.send_modify(|tabs| tabs.get_mut(self.tab).into_iter().for_each(change));
    }

    pub fn is_loading(&self) -> bool {
        self.browser.tabs.borrow().get(self.tab).is_some_and(|tab| tab.loading)
    }

    pub fn dialog(&self) -> Option<Value> {
        self.browser.tabs.borrow().get(self.tab)?.dialog.clone()
    }

    /// A dialog stops its page, and with it the answer to whatever opened it.
    pub async fn unless_dialog(&self, work: impl Future<Output = Result<Outcome>>) -> Result<Outcome> {
        tokio::select! {
            biased;
            done = work => done,
            () = self.browser.until(|tabs| tabs.get(self.tab)?.dialog.as_ref().map(drop)) => Ok(Outcome::default()),
        }
    }

    pub async fn answer_dialog(&self, accept: bool, answer: &Option<String>) -> Result<()> {
        ensure!(self.dialog().is_some(), "no dialog is open");
        // Before the answer, since the page may open the next one at once.
        self.change(|tab| tab.dialog = None);
        let answer = json!({"accept": accept, "promptText": answer.as_deref().unwrap_or_default()});
        self.call("Page.handleJavaScriptDialog", answer).await.map(drop)
    }

    /// Waits for the navigation that an action has set off, if it has.
    pub async fn come_to_rest(&self) {
        let rest = async {
            let pause = json!({"expression": "new Promise(done => setTimeout(done, 100))", "awaitPromise": true});
            let _ = self.call("Runtime.evaluate", pause).await;
            let _ = timeout(LEAVING_DEADLINE, self.until(|tab| !tab.leaving)).await;
            self.until(|tab| !tab.loading || tab.is_overdue).await;
        };
        tokio::select! {
            () = rest => {}
            () = self.until(|tab| tab.dialog.is_some()) => {}
            () = self.browser.pipe.closed() => {}
        }
    }

    pub async fn navigate(&self, url: &str) -> Result<()> {
        let answer = self.call("Page.navigate", json!({"url": url})).await?;
        match text(&answer["errorText"]) {
            // The last is a status such as 404 with no body, for which Chromium has a page of its own.
            "" | "net::ERR_ABORTED" | "net::ERR_HTTP_RESPONSE_CODE_FAILURE" => Ok(()),
            "net::ERR_TUNNEL_CONNECTION_FAILED" => {
                bail!("{} could not be opened: its host is unknown, down or blocked", clip(url, 200))
            }
            error => bail!("{} could not be opened: {error}", clip(url, 200)),
        }
    }

    pub async fn back(&self) -> Result<()> {
        let history = self.call("Page.getNavigationHistory", json!({})).await?;
        let index = history["currentIndex"].as_u64().and_then(|index| usize::try_from(index).ok()?.checked_sub(1));
        let entry = &history["entries"][index.context("there is no page before this one")?];
        self.call("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})).await.map(drop)
    }

    pub async fn wait(&self, condition: &Condition, locator: &Locator) -> Result<()> {
        const HOLDS: &str = r"function ({text, textGone, url, loadState}, selector) {
            const prose = this.body?.innerText ?? '';
            const after = (at, part) => this.URL.includes(part, at) ? this.URL.indexOf(part, at) + part.length : NaN;
            const isAtUrl = url.split('*').reduce((at, part) => at >= 0 ? after(at, part) : NaN, 0) >= 0;
            return prose.includes(text) && !(textGone && prose.includes(textGone)) && isAtUrl
                && (!selector || Boolean(this.querySelector(selector)?.checkVisibility()))
                && (!loadState || this.readyState === 'complete'
                    || (loadState === 'domcontentloaded' && this.readyState === 'interactive'));
        }";
        sleep(Duration::from_millis(condition.time_ms)).await;
        loop {
            let look = async { self.document().await?.run(HOLDS, json!([condition, locator.selector])).await };
            match look.await {
                Ok(Value::Bool(true)) => return Ok(()),
                // Between two documents every question fails, so only these errors are final.
                Err(error) if error.to_string().contains("SyntaxError") => return Err(error),
                Err(error) if self.browser.tabs.borrow().get(self.tab).is_none() => return Err(error),
                _ => sleep(POLL).await,
            }
        }
    }

    pub async fn prose(&self, locator: &Locator, max_chars: Option<usize>) -> Result<Outcome> {
        const READ: &str = "function (most) {
            const part = this.nodeType === 9 ? this.querySelector('main') ?? this.body ?? this.documentElement : this;
            return (part.innerText ?? part.textContent).slice(0, most * 2 + 2);
        }";
        let most = max_chars.unwrap_or(USUAL_CHARS).min(MOST_CHARS);
        let prose = self.find_or_document(locator).await?.run(READ, json!([most])).await?;
        Ok(Outcome::of("text", clip(text(&prose), most)))
    }

    /// `script` is a function, which is given the element, or else an expression.
    pub async fn evaluate(&self, script: &str, locator: &Locator) -> Result<Outcome> {
        let script = script.trim().trim_end_matches(';');
        let function = format!(
            "async function () {{
                const given = ({script}\n), result = await (typeof given === 'function' ? given(this) : given);
                return JSON.stringify(result ?? null)?.slice(0, {USUAL_CHARS} * 2 + 2);
            }}"
        );
        let json = self.find_or_document(locator).await?.run(&function, json!([])).await?;
        if text(&json).chars().count() > USUAL_CHARS {
            let advice = format!("its JSON was cut at {USUAL_CHARS} characters; return less");
            return Ok(Outcome::of("result", clip(text(&json), USUAL_CHARS)).with("truncated", advice));
        }
        // What is nested deeper than those who pass it on can read stays text.
        let value = serde_json::from_str(text(&json)).ok().filter(|value| depth(value) <= MAX_DEPTH);
        Ok(Outcome::of("result", value.unwrap_or(json)))
    }

    pub fn log(&self, name: &str, read: impl FnOnce(&mut Tab) -> Vec<String>) -> Result<Outcome> {
        self.browser.change(|tabs| Ok(Outcome::of(name, read(tabs.get_mut(self.tab).context("the tab has closed")?))))
    }
}

fn depth(value: &Value) -> usize {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    members.chain(value.as_array().into_iter().flatten()).map(|inner| depth(inner) + 1).max().unwrap_or(0)
}
