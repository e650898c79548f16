//! One call: the action, then the page's coming to rest, then a report. Each step has a deadline.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::chromium::Chromium;
use super::events::{forget, viewport};
use super::page::Page;
use super::pipe::BROWSER;
use super::request::{USUAL_LIMIT, View};
use super::tabs::MAX_TABS;
use super::{Action, Outcome, Request, clip, text};
use crate::HostGate;

/// What has not answered an empty question in this time is hung.
const SIGN_OF_LIFE: Duration = Duration::from_secs(10);
const FIRST_SNAPSHOT_CHARS: usize = 8000;

impl Chromium {
    pub async fn perform(&self, request: &Request, gate: Option<Arc<dyn HostGate>>) -> Outcome {
        let (_call, opened_before) = (self.traffic.begin_call(gate), self.tabs.borrow().opened);
        let mut outcome = match self.carry_out(request).await {
            Ok(outcome) => outcome,
            Err(_) if self.pipe.is_closed() => {
                Outcome::failure("the browser crashed or hung, and its tabs are lost; `navigate` starts a new one")
            }
            Err(error) => Outcome::failure(error),
        };
        tokio::select! {
            () = self.traffic.answered() => {}
            () = self.pipe.closed() => {}
        }
        let tabs = self.tabs.borrow();
        let others = tabs.open.iter().rev().skip(1);
        let new_tabs = others.filter(|tab| tab.id > opened_before).map(|tab| tab.name()).collect();
        let downloads = tabs.downloads.iter().map(|download| download.name.clone()).collect();
        for (key, list) in [("newTabs", new_tabs), ("downloadsToSave", downloads), ("blocked", self.take_blocked())] {
            if !list.is_empty() {
                outcome = outcome.with(key, list);
            }
        }
        outcome
    }

    async fn carry_out(&self, request: &Request) -> Result<Outcome> {
        let (action, limit) = (&request.action, request.limit());
        let is_first = request.target_id.is_none() && self.tabs.borrow().open.is_empty();
        let page = match action {
            Action::Status | Action::Start | Action::Tabs => return self.timed(None, USUAL_LIMIT, self.list()).await,
            Action::Open { .. } => self.timed(None, USUAL_LIMIT, self.new_tab()).await?,
            Action::Navigate { .. } | Action::Download { url: Some(_) } if is_first => {
                self.timed(None, USUAL_LIMIT, self.new_tab()).await?
            }
            _ => self.change(|tabs| Ok(Page::of(self, tabs.choose(request)?)))?,
        };
        match action {
            Action::Close => return Ok(Outcome::of("closed", self.close_tab(&page))),
            Action::Dialog { accept, prompt_text } => {
                self.timed(Some(&page), limit, page.answer_dialog(accept.unwrap_or(true), prompt_text)).await?;
            }
            _ => {}
        }
        if let Some(dialog) = page.dialog() {
            let is_answered = matches!(action, Action::Dialog { .. });
            ensure!(is_answered, "a dialog is open, so answer it first with the action `dialog`: {dialog}");
        }

        // Boxed, since each wrapper would hold copies of a large future, and together they overflow the stack.
        let mut outcome = self.timed(Some(&page), limit, page.unless_dialog(Box::pin(act(&page, request)))).await?;
        if changes_page(action) && self.traffic.within(limit, page.come_to_rest()).await.is_none() {
            page.change(|tab| tab.is_overdue = true);
        }
        if page.is_loading() {
            outcome = outcome.with("stillLoading", true);
        }
        if self.tabs.borrow().get(page.tab).is_none() {
            return Ok(outcome.with("closed", page.name()));
        }
        let describe = async {
            let mut described = Outcome { report: self.describe(&page.name(), &page.target).await?, file: None };
            if matches!(action, Action::Open { .. } | Action::Navigate { .. } | Action::Back) {
                let view = View { max_chars: Some(FIRST_SNAPSHOT_CHARS), ..View::default() };
                described.report.extend(page.unless_dialog(page.snapshot(&view)).await?.report);
            }
            Ok(described.report)
        };
        let mut report = self.timed(Some(&page), USUAL_LIMIT, Box::pin(describe)).await?;
        report.extend(outcome.report);
        report.extend(page.dialog().map(|dialog| ("dialog".to_owned(), dialog)));
        Ok(Outcome { report, ..outcome })
    }

    /// When time runs out, whatever is hung is ended, so that the next call works.
    async fn timed<T>(
        &self,
        page: Option<&Page<'_>>,
        limit: Duration,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let work = async {
            tokio::select! {
                biased;
                done = work => done,
                () = self.pipe.closed() => Err(anyhow!("the browser has ended")),
            }
        };
        if let Some(done) = self.traffic.within(limit, work).await {
            return done;
        }
        if timeout(SIGN_OF_LIFE, self.pipe.call(BROWSER, "Browser.getVersion", json!({}))).await.is_err() {
            self.pipe.close();
        } else if let Some(page) = page {
            // A page that waits for its server takes no commands.
            if page.is_loading() {
                self.pipe.post(&page.session, "Page.stopLoading", json!({}));
            }
            if timeout(SIGN_OF_LIFE, page.call("Runtime.evaluate", json!({"expression": "0"}))).await.is_err() {
                bail!("the page hung, so its tab {} was closed", self.close_tab(page));
            }
        }
        bail!("it did not happen within {} ms (`timeoutMs`)", limit.as_millis())
    }

    async fn new_tab(&self) -> Result<Page<'_>> {
        ensure!(self.tabs.borrow().open.len() < MAX_TABS, "{MAX_TABS} tabs are open already; close one");
        let blank = json!({"url": "about:blank", "newWindow": true});
        let target = self.pipe.call(BROWSER, "Target.createTarget", blank).await?["targetId"].take();
        let page = self.until(|tabs| tabs.open.iter().find(|tab| target == tab.target).map(|tab| Page::of(self, tab)));
        let page = page.await;
        self.tabs.send_modify(|tabs| tabs.open.sort_by_key(|tab| tab.id == page.tab));
        // By its answer, the tab has taken in all that it was sent when it appeared.
        page.call("Runtime.evaluate", json!({"expression": "0"})).await?;
        Ok(page)
    }

    fn close_tab(&self, page: &Page<'_>) -> String {
        self.pipe.post(BROWSER, "Target.closeTarget", json!({"targetId": page.target}));
        self.tabs.send_modify(|tabs| forget(&self.pipe, tabs, &page.session));
        page.name()
    }

    async fn list(&self) -> Result<Outcome> {
        let open: Vec<_> = self.tabs.borrow().open.iter().rev().map(|tab| (tab.name(), tab.target.clone())).collect();
        let version = self.pipe.call(BROWSER, "Browser.getVersion", json!({})).await?;
        let mut tabs = Vec::new();
        for (name, target) in open {
            tabs.extend(self.describe(&name, &target).await.ok());
        }
        let running = Outcome::of("running", true).with("version", &version["product"]);
        Ok(running.with("ownSandbox", self.has_own_sandbox).with("tabs", tabs))
    }

    async fn describe(&self, name: &str, target: &str) -> Result<serde_json::Map<String, Value>> {
        let info = self.pipe.call(BROWSER, "Target.getTargetInfo", json!({"targetId": target})).await?;
        let field = |key: &str, most| clip(text(&info["targetInfo"][key]), most);
        Ok(Outcome::of("targetId", name).with("url", field("url", 2000)).with("title", field("title", 200)).report)
    }
}

fn changes_page(action: &Action) -> bool {
    use Action::*;
    matches!(action, Open { .. } | Navigate { .. } | Back | Dialog { .. } | Evaluate { .. })
        || matches!(action, Click(_) | Type { .. } | Fill { .. } | Select { .. } | Press { .. })
}

async fn act(page: &Page<'_>, Request { action, locator, .. }: &Request) -> Result<Outcome> {
    match action {
        Action::Snapshot(view) => return page.snapshot(view).await,
        Action::Text { max_chars } => return page.prose(locator, *max_chars).await,
        Action::Evaluate { r#fn } => return page.evaluate(r#fn, locator).await,
        Action::Screenshot { full_page, r#type } => return page.screenshot(locator, *full_page, *r#type).await,
        Action::Pdf => return page.pdf().await,
        Action::Download { url } => return page.download(locator, url.as_deref()).await,
        Action::Console(excerpt) => return page.log("messages", |tab| tab.console.read(excerpt)),
        Action::Errors(excerpt) => return page.log("errors", |tab| tab.errors.read(excerpt)),
        Action::Requests(excerpt) => return page.log("requests", |tab| tab.requests.read(excerpt)),
        Action::Open { url } | Action::Navigate { url } => page.navigate(url).await?,
        Action::Back => page.back().await?,
        Action::Click(click) => page.click(locator, click).await?,
        Action::Hover => page.hover(locator).await?,
        Action::ScrollIntoView => page.find(locator).await?.reveal().await?,
        Action::Type { text, submit, slowly } => {
            page.write(&page.find(locator).await?, text, *slowly == Some(true)).await?;
            if *submit == Some(true) {
                page.press("Enter").await?;
            }
        }
        Action::Fill { fields } => page.fill(fields).await?,
        Action::Select { values } => page.find(locator).await?.select(values).await?,
        Action::Press { key } => {
            if locator.is_given() {
                page.find(locator).await?.call("DOM.focus").await?;
            }
            page.press(key).await?;
        }
        Action::Wait(condition) => page.wait(condition, locator).await?,
        Action::Resize { width, height } => {
            ensure!(*width.max(height) <= 4096, "a window is at most 4096 pixels each way");
            page.call("Emulation.setDeviceMetricsOverride", viewport(*width, *height)).await?;
        }
        Action::Status | Action::Start | Action::Stop | Action::Tabs => {}
        Action::Focus | Action::Close | Action::Dialog { .. } => {}
    }
    Ok(Outcome::default())
}
