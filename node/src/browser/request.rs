//! What can be asked of a browser, in OpenClaw's words, and what comes back.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use url::Url;

use super::address::{web_address, without_password};

pub(super) const USUAL_LIMIT: Duration = Duration::from_secs(30);
const LONGEST_LIMIT: Duration = Duration::from_secs(120);
/// In base64 it still fits one frame of the link.
pub(super) const MAX_FILE_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    #[serde(flatten)]
    pub action: Action,
    /// A tab. By default the one that holds the reference, or else the one that was used last.
    pub target_id: Option<String>,
    #[serde(flatten)]
    pub locator: Locator,
    pub timeout_ms: Option<u64>,
}

/// Names an element.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Locator {
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub selector: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Action {
    Status,
    Start,
    Stop,
    Tabs,
    Open {
        url: String,
    },
    Focus,
    Close,
    Navigate {
        url: String,
    },
    Back,
    Snapshot(View),
    Text {
        max_chars: Option<usize>,
    },
    Click(Click),
    Hover,
    ScrollIntoView,
    Type {
        text: String,
        submit: Option<bool>,
        slowly: Option<bool>,
    },
    Fill {
        fields: Vec<Field>,
    },
    Select {
        values: Vec<String>,
    },
    Press {
        key: String,
    },
    Wait(Condition),
    Resize {
        width: u32,
        height: u32,
    },
    Evaluate {
        r#fn: String,
    },
    Dialog {
        accept: Option<bool>,
        prompt_text: Option<String>,
    },
    Screenshot {
        full_page: Option<bool>,
        r#type: Option<ImageType>,
    },
    Pdf,
    #[serde(alias = "waitfordownload")]
    Download {
        url: Option<String>,
    },
    Console(Excerpt),
    Errors(Excerpt),
    Requests(Excerpt),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct View {
    pub interactive: bool,
    pub urls: bool,
    /// Keeps the lines that hold all of its words.
    pub query: String,
    pub max_chars: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Click {
    pub double_click: bool,
    pub button: Option<String>,
    pub modifiers: Vec<String>,
    pub x: Option<f64>,
    pub y: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    #[serde(flatten)]
    pub locator: Locator,
    pub value: Value,
}

/// All that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub time_ms: u64,
    pub text: String,
    pub text_gone: String,
    pub url: String,
    pub load_state: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Excerpt {
    pub limit: Option<usize>,
    pub filter: String,
    pub level: String,
    pub clear: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ImageType {
    Png,
    #[serde(alias = "jpg")]
    Jpeg,
}

/// Pages had a hand in all of it, the errors too.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// With `error` if the action failed.
    pub report: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<File>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub base64: String,
}

impl Outcome {
    pub(super) fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.report.insert(key.to_owned(), json!(value));
        self
    }

    pub(super) fn of(key: &str, value: impl Serialize) -> Self {
        Self::default().with(key, value)
    }

    pub(super) fn failure(error: impl std::fmt::Display) -> Self {
        Self::of("error", format!("{error:#}"))
    }

    pub fn error(&self) -> Option<&str> {
        self.report.get("error").and_then(Value::as_str)
    }
}

impl Request {
    /// OpenClaw's name for a browser's own profile, which is the only kind here.
    pub(super) const PROFILE: &str = "openclaw";

    /// Takes `{action: "click"}` as well as OpenClaw's `{action: "act", kind: "click"}` and `{request: {kind}}`.
    pub fn parse(arguments: Value) -> Result<Self, String> {
        let Value::Object(mut arguments) = arguments else { return Err("the arguments must be an object".to_owned()) };
        if let Some(Value::Object(nested)) = arguments.remove("request") {
            arguments.extend(nested);
        }
        // Some models fill in every argument that they do not mean.
        arguments.retain(|key, value| !(value.is_null() || *value == 0 || *value == "" && key != "text"));
        for (other, ours) in [("targetUrl", "url"), ("element", "selector")] {
            if let Some(value) = arguments.remove(other) {
                arguments.entry(ours).or_insert(value);
            }
        }
        let word = |key: &str| arguments.get(key).and_then(Value::as_str).map(str::to_lowercase);
        if word("profile").is_some_and(|profile| profile != Self::PROFILE) {
            return Err("this browser has one profile, its own; leave out `profile`".to_owned());
        }
        let action = word("action").filter(|action| action != "act").or_else(|| word("kind"));
        if let Some(text) = arguments.get("text").cloned() {
            arguments.entry("promptText").or_insert(text);
        }
        let action = action.ok_or("name an `action`")?.replace("clickcoords", "click");
        arguments.insert("action".to_owned(), action.into());
        let mut request: Self =
            serde_json::from_value(arguments.into()).map_err(|error| format!("bad arguments: {error}"))?;
        if let Action::Open { url } | Action::Navigate { url } | Action::Download { url: Some(url) } =
            &mut request.action
        {
            *url = web_address(url)?;
        }
        if matches!(&request.action, Action::Wait(condition) if *condition == Condition::default())
            && request.locator.selector.is_none()
        {
            return Err("`wait` needs `text`, `textGone`, `selector`, `url`, `loadState` or `timeMs`".to_owned());
        }
        Ok(request)
    }

    /// For a card or an audit log. What is typed is left out, as it may be a password.
    pub fn summary(&self) -> String {
        let detail = match &self.action {
            Action::Open { url } | Action::Navigate { url } | Action::Download { url: Some(url) } => {
                Url::parse(url).ok().map(without_password)
            }
            Action::Evaluate { r#fn } => Some(r#fn.clone()),
            _ => self.locator.reference.clone().or_else(|| self.locator.selector.clone()),
        };
        let (action, detail) = (json!(self.action), super::clip(&detail.unwrap_or_default(), 2000));
        format!("{} {detail}", super::text(&action["action"])).trim_end().to_owned()
    }

    pub(super) fn limit(&self) -> Duration {
        let pause = if let Action::Wait(condition) = &self.action { condition.time_ms } else { 0 };
        let limit = self.timeout_ms.map_or(USUAL_LIMIT, Duration::from_millis);
        limit.saturating_add(Duration::from_millis(pause)).min(LONGEST_LIMIT)
    }
}

impl Locator {
    pub(super) fn is_given(&self) -> bool {
        self.reference.is_some() || self.selector.is_some()
    }

    /// The number in `e12`, however it was copied from a snapshot.
    pub(super) fn number(&self) -> Option<u64> {
        self.reference.as_ref()?.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().ok()
    }
}
