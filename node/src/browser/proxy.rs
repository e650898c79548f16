//! OpenClaw's `browser.proxy`: the routes of its browser's HTTP API, as requests to ours.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Action, File, Outcome, Request, clip};

/// The one command that a node declares for its browser.
pub const PROXY: &str = "browser.proxy";
/// A query string has only text.
const TYPED_IN_QUERIES: [&str; 6] = ["interactive", "urls", "clear", "maxChars", "limit", "timeoutMs"];

#[derive(Deserialize)]
pub(super) struct Route {
    method: Option<String>,
    path: String,
    query: Option<Map<String, Value>>,
    body: Option<Map<String, Value>>,
    profile: Option<String>,
}

impl Route {
    pub fn request(self) -> Result<Request, String> {
        let mut arguments = self.query.unwrap_or_default();
        for (_, value) in arguments.iter_mut().filter(|(name, _)| TYPED_IN_QUERIES.contains(&name.as_str())) {
            if let Some(typed) = value.as_str().and_then(|text| text.parse().ok()) {
                *value = typed;
            }
        }
        arguments.extend(self.body.unwrap_or_default());
        arguments.extend(self.profile.map(|profile| ("profile".to_owned(), profile.into())));
        let (method, path) = (self.method.as_deref().unwrap_or("GET").to_uppercase(), self.path.trim_matches('/'));
        let action = match (method.as_str(), path) {
            ("GET", "") => "status",
            ("GET", "tabs" | "snapshot" | "text" | "console" | "errors" | "requests") => path,
            ("POST", "start" | "stop" | "navigate" | "act" | "screenshot" | "pdf" | "download") => path,
            ("POST", "tabs/open") => "open",
            ("POST", "tabs/focus") => "focus",
            ("POST", "hooks/dialog") => "dialog",
            ("POST", "wait/download") => "download",
            ("DELETE", _) if path.starts_with("tabs/") => {
                arguments.insert("targetId".to_owned(), path.trim_start_matches("tabs/").into());
                "close"
            }
            _ => return Err(format!("this node's browser has no {} /{}", clip(&method, 10), clip(path, 100))),
        };
        arguments.insert("action".to_owned(), action.into());
        Request::parse(arguments.into())
    }
}

pub(super) fn reply(action: &Action, Outcome { report, file }: Outcome) -> Value {
    let mut result = Value::Object(report);
    result["ok"] = true.into();
    match action {
        Action::Status => (result["enabled"], result["profile"]) = (true.into(), Request::PROFILE.into()),
        Action::Snapshot(_) => result["format"] = "ai".into(),
        Action::Screenshot { .. } | Action::Pdf => result["path"] = json!(file.as_ref().map(|file| &file.name)),
        Action::Download { .. } => {
            result["download"] =
                json!(file.as_ref().map(|file| json!({"path": file.name, "suggestedFilename": file.name})));
        }
        _ => {}
    }
    // The gateway saves each file, and puts its own path in place of the name.
    let files: Vec<_> = file.into_iter().map(|File { name, base64 }| json!({"path": name, "base64": base64})).collect();
    json!({"result": result, "files": files})
}
