//! What the browser tells us unasked.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch;

use super::pipe::{BROWSER, Pipe};
use super::request::MAX_FILE_BYTES;
use super::tabs::{Download, MAX_TABS, Part, Tab, Tabs};
use super::traffic::Traffic;
use super::{clip, text};

const MAX_DOWNLOADS: usize = 8;

pub(super) struct Listener {
    pub tabs: watch::Sender<Tabs>,
    pub traffic: Arc<Traffic>,
    pub downloads: PathBuf,
    /// Chromium takes none on its command line.
    pub proxy_login: Value,
}

/// Whatever starts waits until we listen to it.
pub(super) fn auto_attach() -> Value {
    json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true})
}

pub(super) fn viewport(width: u32, height: u32) -> Value {
    json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

impl Listener {
    pub fn hear(&self, pipe: &Pipe, event: &Value) {
        let (session, method, params) = (text(&event["sessionId"]), text(&event["method"]), &event["params"]);
        match method {
            "Fetch.requestPaused" => self.judge(pipe, text(&params["request"]["url"]), params["requestId"].clone()),
            "Network.webSocketCreated" => self.judge(pipe, text(&params["url"]), Value::Null),
            "Fetch.authRequired" => {
                let is_proxy = params["authChallenge"]["source"] == "Proxy";
                let answer = if is_proxy { self.proxy_login.clone() } else { json!({"response": "CancelAuth"}) };
                let answer = json!({"requestId": params["requestId"], "authChallengeResponse": answer});
                pipe.post(BROWSER, "Fetch.continueWithAuth", answer);
            }
            _ => {}
        }
        self.tabs.send_modify(|tabs| match method {
            "Target.attachedToTarget" => attach(pipe, tabs, session, params),
            "Target.detachedFromTarget" => forget(pipe, tabs, text(&params["sessionId"])),
            "Inspector.targetCrashed" => {
                if let Some(tab) = tabs.open.iter().find(|tab| tab.session == session) {
                    pipe.post(BROWSER, "Target.closeTarget", json!({"targetId": tab.target}));
                }
                forget(pipe, tabs, session);
            }
            "Browser.downloadWillBegin" | "Browser.downloadProgress" => self.download(pipe, tabs, params),
            _ => {
                let Some(part) = tabs.parts.get(session) else { return };
                if let Some(tab) = tabs.open.iter_mut().find(|tab| tab.id == part.tab) {
                    follow(pipe, tab, (session, &part.target), method, params);
                    record(tab, method, params);
                }
            }
        });
    }

    /// `paused` is null for a request that goes on by itself.
    fn judge(&self, pipe: &Pipe, url: &str, paused: Value) {
        let (pipe, traffic, url) = (pipe.clone(), self.traffic.clone(), url.to_owned());
        tokio::spawn(async move {
            let refusal = json!({"requestId": paused, "errorReason": "BlockedByClient"});
            match traffic.admit(&url).await {
                _ if paused.is_null() => {}
                true => pipe.post(BROWSER, "Fetch.continueRequest", json!({"requestId": paused})),
                false => pipe.post(BROWSER, "Fetch.failRequest", refusal),
            }
        });
    }

    fn download(&self, pipe: &Pipe, tabs: &mut Tabs, params: &Value) {
        let guid = text(&params["guid"]);
        let cancel = |guid: &str| pipe.post(BROWSER, "Browser.cancelDownload", json!({"guid": guid}));
        if uuid::Uuid::try_parse(guid).is_err() {
            return;
        }
        if let Some(name) = params["suggestedFilename"].as_str() {
            tabs.downloads.push_back(Download { guid: guid.to_owned(), name: clip(name, 120), ending: None });
            if tabs.downloads.len() > MAX_DOWNLOADS
                && let Some(oldest) = tabs.downloads.pop_front()
            {
                cancel(&oldest.guid);
                let _ = std::fs::remove_file(self.downloads.join(oldest.guid));
            }
        }
        let Some(download) = tabs.downloads.iter_mut().find(|it| it.guid == guid && it.ending.is_none()) else {
            return;
        };
        let is_over = |size: &str| params[size].as_f64().is_some_and(|bytes| bytes > MAX_FILE_BYTES as f64);
        if is_over("receivedBytes") || is_over("totalBytes") {
            cancel(guid);
            download.ending = Some(Err(format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
        } else if params["state"] == "completed" {
            download.ending = Some(Ok(()));
        } else if params["state"] == "canceled" {
            download.ending = Some(Err("it was cut off".to_owned()));
        }
    }
}

fn attach(pipe: &Pipe, tabs: &mut Tabs, parent: &str, params: &Value) {
    let (session, target) = (text(&params["sessionId"]), text(&params["targetInfo"]["targetId"]).to_owned());
    let post = |method, params| pipe.post(session, method, params);
    let kind = text(&params["targetInfo"]["type"]);
    let tab = match kind {
        "page" if tabs.open.len() >= MAX_TABS => {
            post("Runtime.runIfWaitingForDebugger", json!({}));
            return pipe.post(BROWSER, "Target.closeTarget", json!({"targetId": target}));
        }
        "page" => {
            tabs.opened += 1;
            let tab = Tab { id: tabs.opened, target: target.clone(), session: session.to_owned(), ..Tab::default() };
            // A page's pop-up does not take the place of the current tab.
            tabs.open.insert(0, tab);
            post("Emulation.setDeviceMetricsOverride", viewport(1280, 800));
            post("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
            post("Inspector.enable", json!({}));
            Some(tabs.opened)
        }
        _ => tabs.parts.get(parent).map(|part| part.tab),
    };
    if matches!(kind, "page" | "iframe") {
        post("Page.enable", json!({}));
    }
    post("Runtime.enable", json!({}));
    post("Network.enable", json!({"maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1}));
    post("Target.setAutoAttach", auto_attach());
    post("Runtime.runIfWaitingForDebugger", json!({}));
    tabs.parts.extend(tab.map(|tab| (session.to_owned(), Part { tab, target })));
}

pub(super) fn forget(pipe: &Pipe, tabs: &mut Tabs, session: &str) {
    pipe.abandon(session);
    tabs.parts.remove(session);
    tabs.open.retain(|tab| tab.session != session);
    tabs.parts.retain(|_, part| tabs.open.iter().any(|tab| tab.id == part.tab));
}

/// `root` is the topmost frame of `session`.
fn follow(pipe: &Pipe, tab: &mut Tab, (session, root): (&str, &str), method: &str, params: &Value) {
    let is_main = params["frameId"] == tab.target;
    match method {
        "Page.frameRequestedNavigation" if is_main => tab.leaving = params["disposition"] == "currentTab",
        "Page.frameStartedLoading" if is_main => (tab.leaving, tab.loading, tab.is_overdue) = (false, true, false),
        // A tab that is loading already tells only of the new navigation.
        "Page.frameStartedNavigating" if is_main && tab.loading => (tab.leaving, tab.is_overdue) = (false, false),
        "Page.frameStoppedLoading" if is_main => (tab.leaving, tab.loading) = (false, false),
        // A new document may be in a new process, which numbers its nodes from the start.
        "Page.frameNavigated" if params["frame"]["id"] == root => {
            let is_frame = root != tab.target;
            tab.references.retain(|node, _| is_frame && node.session != session);
        }
        "Page.javascriptDialogOpening" if params["type"] == "beforeunload" => {
            pipe.post(session, "Page.handleJavaScriptDialog", json!({"accept": true}));
        }
        "Page.javascriptDialogOpening" => {
            tab.dialog = Some(json!({"type": params["type"], "message": clip(text(&params["message"]), 2000)}));
        }
        "Page.javascriptDialogClosed" => tab.dialog = None,
        _ => {}
    }
}

fn record(tab: &mut Tab, method: &str, params: &Value) {
    let request = text(&params["requestId"]);
    match method {
        "Runtime.consoleAPICalled" => {
            let words: Vec<_> = params["args"].as_array().into_iter().flatten().map(describe).collect();
            tab.console.push("", &format!("{}: {}", text(&params["type"]), words.join(" ")));
        }
        "Runtime.exceptionThrown" => tab.errors.push("", &exception(&params["exceptionDetails"])),
        "Network.requestWillBeSent" => {
            if let Some(redirect) = params.get("redirectResponse") {
                tab.requests.conclude(request, &redirect["status"].to_string());
            }
            let (verb, url) = (text(&params["request"]["method"]), text(&params["request"]["url"]));
            tab.requests.push(request, &format!("{} {verb} {url}", text(&params["type"])));
        }
        "Network.webSocketCreated" => tab.requests.push(request, &format!("WebSocket {}", text(&params["url"]))),
        "Network.responseReceived" | "Network.webSocketHandshakeResponseReceived" => {
            tab.requests.conclude(request, &params["response"]["status"].to_string());
        }
        "Network.loadingFailed" => tab.requests.conclude(request, text(&params["errorText"])),
        _ => {}
    }
}

pub(super) fn exception(details: &Value) -> String {
    details.get("exception").map_or_else(|| text(&details["text"]).to_owned(), describe)
}

/// A JavaScript value, as a console would show it.
fn describe(object: &Value) -> String {
    match (&object["value"], object["preview"]["properties"].as_array()) {
        (Value::String(value), _) => value.clone(),
        (_, Some(properties)) if object["subtype"].is_null() || object["subtype"] == "array" => {
            let pairs = properties.iter().map(|it| format!("{}: {}", text(&it["name"]), text(&it["value"])));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        (value, _) => object["description"].as_str().map_or_else(|| value.to_string(), str::to_owned),
    }
}
