//! The `canvas` tool: an agent shows HTML or A2UI components beside its chat on the page.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use openclaw_backends::Argument::{ListOf, Object, OneOf, Text};
use openclaw_backends::{ToolOutput, ToolSpec};
use openclaw_policies::display::escape_bounded;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::app::App;
use crate::events::Topic;
use crate::gate::Asker;
use crate::inbox::Profile;
use crate::places::Workplace;
use crate::store::Tx;
use crate::store::canvases::{self, Canvas};
use crate::store::sessions::Session;
use crate::tools::{Request, Toolset, arguments};
use crate::{random, redact};

pub const TOOLS: &[&dyn Toolset] = &[&Tool];

const NAME: &str = "canvas";
const MAX_BYTES: usize = 512 << 10;
const DESCRIPTION: &str = "Shows a form, chart or buttons beside the chat on the owner's web page. A click comes back \
as a new message, so end your turn after showing it. `present` takes `html`, with inline scripts and styles and no \
network: a submitted form, a click on [data-action] or sendAction(name, data) is reported. `a2ui_push` adds A2UI \
v0.9 or v0.8 `messages` from the basic catalog, which also has Chart {title, variant: bar|line, data: [{label, value}]}.";

/// Those of v0.9, then those of v0.8.
const MESSAGE_KINDS: [&str; 7] = [
    "createSurface",
    "updateComponents",
    "updateDataModel",
    "deleteSurface",
    "beginRendering",
    "surfaceUpdate",
    "dataModelUpdate",
];
/// What `page/frame/a2ui.js` draws.
const COMPONENTS: &str = "Text Image Icon Divider Row Column List Card Tabs Modal Button TextField DateTimeInput \
Slider CheckBox ChoicePicker MultipleChoice Chart";

struct Tool;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Present {
        html: String,
        title: Option<String>,
    },
    A2uiPush {
        #[serde(default)]
        messages: Vec<Value>,
        /// The same, one a line.
        #[serde(default)]
        jsonl: String,
        title: Option<String>,
    },
    #[serde(alias = "a2ui_reset")]
    Hide,
}

#[async_trait]
impl Toolset for Tool {
    fn has(&self, name: &str) -> bool {
        name == NAME
    }

    async fn specs(&self, asker: &Asker) -> Vec<ToolSpec> {
        if asker.origin.profile() != Profile::Owner || !asker.has_page {
            return Vec::new();
        }
        let action = OneOf(&["present", "a2ui_push", "hide"]);
        let arguments = [("action", action), ("title", Text), ("html", Text), ("messages", ListOf(&Object))];
        vec![ToolSpec::new(NAME, DESCRIPTION, &["action"], &arguments)]
    }

    async fn plan(&self, asker: &Asker, _: &Workplace, name: &str, given: Value) -> Result<Request> {
        // A click is the owner's message, so a guest's turn must not choose its words.
        ensure!(asker.origin.profile() == Profile::Owner, "only the owner's conversations have a canvas");
        let canvas = apply(None, arguments(given.clone())?)?;
        Ok(Request::new(name, given, canvas.map_or_else(|| "hide".to_owned(), |canvas| canvas.title)))
    }

    async fn perform(&self, asker: &Asker, _: &Workplace, request: &Request) -> Result<ToolOutput> {
        let mut given = request.arguments.clone();
        redact::json(&mut given);
        let (app, session, action) = (asker.app.clone(), asker.session.clone(), arguments(given)?);
        let change = move |tx: &Tx| {
            let canvas = apply(canvases::get(tx, &session)?, action)?;
            show(&app, tx, &session, canvas.as_ref())?;
            Ok(ToolOutput::ok(if canvas.is_some() { "Shown on the web page." } else { "Hidden." }))
        };
        asker.app.store.run(change).await
    }
}

/// Replaces the session's canvas, and tells the pages.
pub fn show(app: &Arc<App>, tx: &Tx, session: &Session, canvas: Option<&Canvas>) -> Result<()> {
    canvases::set(tx, session, canvas)?;
    let (app, event) = (app.clone(), json!({"sessionKey": session.key, "canvasId": canvas.map(|canvas| &canvas.id)}));
    tx.after_commit(move || app.events.emit(Topic::Canvas, || event));
    Ok(())
}

fn apply(shown: Option<Canvas>, action: Action) -> Result<Option<Canvas>> {
    let (title, html, messages) = match action {
        Action::Hide => return Ok(None),
        Action::Present { html, title } => (title, Some(html), Vec::new()),
        Action::A2uiPush { mut messages, jsonl, title } => {
            for line in serde_json::Deserializer::from_str(&jsonl).into_iter() {
                messages.push(line.context("`jsonl` is not JSON")?);
            }
            ensure!(!messages.is_empty(), "a2ui_push needs `messages`");
            for (number, message) in (1..).zip(&messages) {
                check(message).with_context(|| format!("message {number}"))?;
            }
            match shown.filter(|shown| shown.html.is_none()) {
                Some(shown) => (title.or(Some(shown.title)), None, [shown.messages, messages].concat()),
                None => (title, None, messages),
            }
        }
    };
    let title = escape_bounded(title.as_deref().unwrap_or("Canvas"), 100);
    let canvas = Canvas { id: random::short_id(), title, html, messages };
    ensure!(json!(canvas).to_string().len() <= MAX_BYTES, "a canvas holds 512 KiB; hide it, and show less");
    Ok(Some(canvas))
}

/// Catches the mistakes after which the page would show nothing, while the model can still mend them.
fn check(message: &Value) -> Result<()> {
    let keys = message.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    let kind = match keys.filter(|key| *key != "version").collect::<Vec<_>>()[..] {
        [kind] if MESSAGE_KINDS.contains(&kind) => kind,
        _ => bail!("expected an object with one of {}", MESSAGE_KINDS.join(", ")),
    };
    ensure!(message[kind]["surfaceId"].is_string(), "{kind} needs a surfaceId");
    ensure!(matches!(message[kind]["path"], Value::Null | Value::String(_)), "`path` is text, such as /user/name");
    ensure!(matches!(message[kind]["contents"], Value::Null | Value::Array(_)), "`contents` is a list of entries");
    let components = message[kind]["components"].as_array();
    ensure!(
        components.is_some() == matches!(kind, "updateComponents" | "surfaceUpdate"),
        "`components` belongs in updateComponents, as a list"
    );
    for component in components.into_iter().flatten() {
        let name = match &component["component"] {
            Value::Object(named) if kind == "surfaceUpdate" => {
                named.iter().next().filter(|(_, properties)| properties.is_object()).map(|(name, _)| name.as_str())
            }
            Value::String(name) if kind == "updateComponents" => Some(name.as_str()),
            _ => None,
        };
        let is_known = name.is_some_and(|name| COMPONENTS.split(' ').any(|known| known == name));
        ensure!(is_known && component["id"].is_string(), "a component has an `id`, and is one of: {COMPONENTS}");
    }
    Ok(())
}
