//! Tools: those that the caller offers, and those that a CLI runs itself.

use std::path::PathBuf;

use serde_json::Value;

use crate::failure::excerpt;
use crate::{Argument, Image, Schema};

/// One of the caller's own tools.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments, an object.
    pub schema: Schema,
}

impl ToolSpec {
    pub fn new(name: &str, description: &str, required: &[&str], arguments: &[(&str, Argument)]) -> Self {
        let schema = Schema::of(&Argument::Record(required, arguments));
        Self { name: name.into(), description: description.into(), schema }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolOutput {
    pub text: String,
    /// Shown to the model after the text.
    pub images: Vec<Image>,
    pub is_error: bool,
}

impl ToolOutput {
    pub fn ok(text: impl Into<String>) -> Self {
        Self { text: text.into(), images: Vec::new(), is_error: false }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::ok(text) }
    }

    #[must_use]
    pub fn with_images(self, images: Vec<Image>) -> Self {
        Self { images, ..self }
    }

    pub(crate) fn unknown_tool(name: &str) -> Self {
        Self::error(format!("There is no tool named {name:?}."))
    }
}

/// A call that a CLI wants to run itself. `name` and `input` are in the CLI's own terms.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub input: Value,
    pub action: Action,
}

/// What a call would do, whichever CLI makes it. Paths are absolute but not resolved: they may hold
/// `..` and symlinks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// `command` is a bash script.
    Exec {
        command: String,
        cwd: PathBuf,
    },
    Read {
        paths: Vec<PathBuf>,
    },
    /// Creates, changes, moves or deletes files. `preview` is the start of the new text or the diff.
    Write {
        paths: Vec<PathBuf>,
        preview: String,
    },
    Fetch {
        url: String,
    },
    /// A web search, run by the model's provider. Searching files is `Read`.
    Search,
    /// The agent's own notes and delegation, which touch nothing. A sub-agent's calls ask one by one.
    Plan,
    /// Anything else, and a known tool whose arguments cannot be read with certainty.
    Unknown,
}

impl Action {
    pub(crate) fn write(paths: Vec<PathBuf>, change: &str) -> Self {
        Self::Write { paths, preview: excerpt(change, 4000) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Permission {
    Allow,
    /// The model is told the reason.
    Deny(String),
}
