//! An editor's requests, reduced to what they ask for.

use std::path::PathBuf;

use agent_client_protocol::{Error, ErrorCode};
use serde_json::{Map, Value, json};

use super::schema::{ClientRequest, HttpHeader, McpServer, Meta, SessionId};
use super::{MODE, Prompt};

pub enum Request {
    /// `session/new`, `session/load` or `session/resume`.
    Open(Opening),
    List {
        folder: Option<PathBuf>,
        cursor: Option<String>,
    },
    Close {
        session: String,
    },
    /// A config option, or as [`MODE`] a mode.
    Choose {
        session: String,
        control: String,
        value: String,
    },
    Prompt {
        session: String,
        prompt: Prompt,
    },
}

pub struct Opening {
    /// `None` for a new one.
    pub session: Option<String>,
    /// Whether the editor wants the conversation so far.
    pub replay: bool,
    pub folder: PathBuf,
    /// By name: `{command, args, env}` or `{url, headers, transport}`.
    pub mcp_servers: Map<String, Value>,
    pub meta: Meta,
}

impl Request {
    pub(super) fn read(request: ClientRequest) -> Result<Self, Error> {
        let open = |session: Option<SessionId>, replay, folder: PathBuf, servers, meta: Option<Meta>| {
            if !folder.is_absolute() {
                return Err(invalid(format!("cwd must be an absolute path, not {}", folder.display())));
            }
            let (session, mcp_servers) = (session.map(|id| id.to_string()), by_name(servers));
            Ok(Self::Open(Opening { session, replay, folder, mcp_servers, meta: meta.unwrap_or_default() }))
        };
        match request {
            ClientRequest::NewSessionRequest(it) => open(None, false, it.cwd, it.mcp_servers, it.meta),
            ClientRequest::LoadSessionRequest(it) => open(Some(it.session_id), true, it.cwd, it.mcp_servers, it.meta),
            ClientRequest::ResumeSessionRequest(it) => {
                open(Some(it.session_id), false, it.cwd, it.mcp_servers, it.meta)
            }
            ClientRequest::ListSessionsRequest(it) => Ok(Self::List { folder: it.cwd, cursor: it.cursor }),
            ClientRequest::CloseSessionRequest(it) => Ok(Self::Close { session: it.session_id.to_string() }),
            ClientRequest::SetSessionModeRequest(it) => Ok(Self::Choose {
                session: it.session_id.to_string(),
                control: MODE.to_owned(),
                value: it.mode_id.to_string(),
            }),
            ClientRequest::SetSessionConfigOptionRequest(it) => Ok(Self::Choose {
                session: it.session_id.to_string(),
                control: it.config_id.to_string(),
                value: it.value.as_value_id().ok_or_else(|| invalid("no option here is a boolean"))?.to_string(),
            }),
            ClientRequest::PromptRequest(it) => {
                Ok(Self::Prompt { session: it.session_id.to_string(), prompt: Prompt::read(it.prompt)? })
            }
            _ => Err(Error::method_not_found()),
        }
    }
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::INVALID_PARAMS, message)
}

/// A server's name becomes part of its tools' names, where models take few characters.
fn by_name(servers: Vec<McpServer>) -> Map<String, Value> {
    let remote = |transport, url, headers: Vec<HttpHeader>| {
        let headers: Map<_, _> = headers.into_iter().map(|it| (it.name, it.value.into())).collect();
        json!({"transport": transport, "url": url, "headers": headers})
    };
    let mut named = Map::new();
    for server in servers {
        let (name, entry) = match server {
            McpServer::Http(it) => (it.name, remote("streamable-http", it.url, it.headers)),
            McpServer::Sse(it) => (it.name, remote("sse", it.url, it.headers)),
            McpServer::Stdio(it) => {
                let env: Map<_, _> = it.env.into_iter().map(|it| (it.name, it.value.into())).collect();
                (it.name, json!({"command": it.command, "args": it.args, "env": env}))
            }
            _ => continue,
        };
        let mut name = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_', "-");
        while name.is_empty() || named.contains_key(&name) {
            name.push('2');
        }
        named.insert(name, entry);
    }
    named
}
