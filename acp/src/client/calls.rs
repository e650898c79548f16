//! What we ask of an agent, and its answers.

use std::path::PathBuf;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    ClientCapabilities, ContentBlock, FileSystemCapabilities, ImageContent, Implementation, InitializeRequest,
    InitializeResponse, LoadSessionRequest, LoadSessionResponse, McpServer, McpServerStdio, NewSessionRequest,
    PromptRequest, ResumeSessionRequest, SessionConfigKind, SessionConfigOption, SessionConfigOptionCategory,
    SessionConfigSelectOptions, SessionConfigValueId, SetSessionConfigOptionRequest, SetSessionModeRequest,
    TextContent,
};
use agent_client_protocol::{Error, ErrorCode, JsonRpcMessage, UntypedMessage};
use serde_json::{Map, Value};

pub enum Call<'a> {
    /// Offers terminals. Answered with [`Abilities`].
    Initialize {
        offers_files: bool,
    },
    /// This and the next two are answered with [`Opened`].
    New(&'a Setup),
    /// The agent replays the conversation as updates first.
    Load(&'a str, &'a Setup),
    Resume(&'a str, &'a Setup),
    Select {
        session: &'a str,
        selector: &'a Selector,
        value: &'a str,
    },
    /// Answered with [`Ended`].
    Prompt(&'a str, Vec<Part>),
}

#[derive(Default)]
pub struct Setup {
    pub cwd: PathBuf,
    /// The name and program of a stdio MCP server.
    pub mcp_server: Option<(String, PathBuf)>,
    pub meta: Option<Map<String, Value>>,
}

pub enum Part {
    Text(String),
    Image { data: String, mime_type: String },
}

impl Call<'_> {
    pub(super) fn message(self) -> Result<UntypedMessage, Error> {
        match self {
            Self::Initialize { offers_files } => {
                let files = FileSystemCapabilities::new().read_text_file(offers_files).write_text_file(offers_files);
                InitializeRequest::new(ProtocolVersion::V1)
                    .client_capabilities(ClientCapabilities::new().fs(files).terminal(true))
                    .client_info(Implementation::new("openclaw-supervisor", env!("CARGO_PKG_VERSION")))
                    .to_untyped_message()
            }
            Self::New(setup) => NewSessionRequest::new(&setup.cwd)
                .mcp_servers(setup.servers())
                .meta(setup.meta.clone())
                .to_untyped_message(),
            Self::Load(session, setup) => LoadSessionRequest::new(session.to_owned(), &setup.cwd)
                .mcp_servers(setup.servers())
                .meta(setup.meta.clone())
                .to_untyped_message(),
            Self::Resume(session, setup) => ResumeSessionRequest::new(session.to_owned(), &setup.cwd)
                .mcp_servers(setup.servers())
                .meta(setup.meta.clone())
                .to_untyped_message(),
            Self::Select { session, selector, value } => match selector.option.clone() {
                Some(option) => {
                    let value = SessionConfigValueId::new(value.to_owned());
                    SetSessionConfigOptionRequest::new(session.to_owned(), option, value).to_untyped_message()
                }
                None => SetSessionModeRequest::new(session.to_owned(), value.to_owned()).to_untyped_message(),
            },
            Self::Prompt(session, parts) => {
                let blocks = parts.into_iter().map(|part| match part {
                    Part::Text(text) => ContentBlock::Text(TextContent::new(text)),
                    Part::Image { data, mime_type } => ContentBlock::Image(ImageContent::new(data, mime_type)),
                });
                PromptRequest::new(session.to_owned(), blocks.collect()).to_untyped_message()
            }
        }
    }
}

impl Setup {
    fn servers(&self) -> Vec<McpServer> {
        self.mcp_server.iter().map(|(name, program)| McpServer::Stdio(McpServerStdio::new(name, program))).collect()
    }
}

/// An error that the agent answered with.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Fault {
    pub code: i32,
    pub needs_login: bool,
    text: String,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let detail = error.data.as_ref().filter(|data| !data.is_null()).map(|data| {
            let said = [data, &data["details"], &data["message"]].into_iter().find_map(Value::as_str);
            said.map_or_else(|| data.to_string(), str::to_owned)
        });
        let text = [Some(error.message), detail].into_iter().flatten().collect::<Vec<_>>().join(": ");
        Self { needs_login: error.code == ErrorCode::AUTH_REQUIRED, code: error.code.into(), text }
    }
}

pub struct Abilities {
    pub loads: bool,
    pub resumes: bool,
    pub sees_images: bool,
}

impl Abilities {
    /// The error completes "it".
    pub fn read(answer: Value) -> Result<Self, String> {
        let answer: InitializeResponse = serde_json::from_value(answer).map_err(unreadable)?;
        let able = answer.agent_capabilities;
        let resumes = able.session_capabilities.resume.is_some();
        Ok(Self { loads: able.load_session, resumes, sees_images: able.prompt_capabilities.image })
    }
}

pub struct Opened {
    /// Only a new session has it.
    pub session: Option<String>,
    pub mode: Option<Selector>,
    pub model: Option<Selector>,
}

/// A choice that a session offers, by its list of modes or by a config option.
pub struct Selector {
    pub current: String,
    pub offered: Vec<String>,
    option: Option<String>,
}

impl Opened {
    /// The error completes "it".
    pub fn read(answer: Value) -> Result<Self, String> {
        let session = answer["sessionId"].as_str().map(str::to_owned);
        let answer: Option<LoadSessionResponse> = serde_json::from_value(answer).map_err(unreadable)?;
        let LoadSessionResponse { modes, config_options, .. } = answer.unwrap_or_default();
        let options = config_options.unwrap_or_default();
        let mode = modes.map(|modes| Selector {
            current: modes.current_mode_id.to_string(),
            offered: modes.available_modes.iter().map(|mode| mode.id.to_string()).collect(),
            option: None,
        });
        let mode = mode.or_else(|| Selector::among(&options, SessionConfigOptionCategory::Mode));
        Ok(Self { session, mode, model: Selector::among(&options, SessionConfigOptionCategory::Model) })
    }
}

impl Selector {
    pub(super) fn among(options: &[SessionConfigOption], category: SessionConfigOptionCategory) -> Option<Self> {
        let option = options.iter().find(|option| option.category.as_ref() == Some(&category))?;
        let SessionConfigKind::Select(select) = &option.kind else { return None };
        let choices: Vec<_> = match &select.options {
            SessionConfigSelectOptions::Ungrouped(choices) => choices.iter().collect(),
            SessionConfigSelectOptions::Grouped(groups) => groups.iter().flat_map(|group| &group.options).collect(),
            _ => Vec::new(),
        };
        let offered = choices.iter().map(|choice| choice.value.to_string()).collect();
        Some(Self { current: select.current_value.to_string(), offered, option: Some(option.id.to_string()) })
    }
}

pub struct Ended {
    pub stop: Stop,
    pub tokens: Tokens,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Done,
    Cancelled,
    Refused,
    TokenLimit,
    StepLimit,
}

/// `input` leaves out those of the cache.
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Ended {
    /// By hand, as `usage` is not yet in the stable schema, and the turn is over whatever reason is given.
    pub fn read(answer: &Value) -> Self {
        let stop = match answer["stopReason"].as_str() {
            Some("cancelled") => Stop::Cancelled,
            Some("refusal") => Stop::Refused,
            Some("max_tokens") => Stop::TokenLimit,
            Some("max_turn_requests") => Stop::StepLimit,
            _ => Stop::Done,
        };
        let [input, output, cache_read, cache_write, total] =
            ["inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens", "totalTokens"]
                .map(|key| answer["usage"][key].as_u64().unwrap_or_default());
        // gemini counts cached tokens as input too, which its total gives away.
        let rest = [output, cache_read, cache_write].into_iter().fold(total, u64::saturating_sub);
        let input = if total == 0 { input } else { input.min(rest) };
        Self { stop, tokens: Tokens { input, output, cache_read, cache_write } }
    }
}

fn unreadable(error: serde_json::Error) -> String {
    format!("gave an answer that is not ACP ({error})")
}
