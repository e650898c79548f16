//! What an agent asks of us, and our replies.

use std::path::{Path, PathBuf};

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    AgentRequest, CreateTerminalResponse, PermissionOptionId, PermissionOptionKind, ReadTextFileResponse,
    RequestPermissionOutcome, RequestPermissionResponse, SelectedPermissionOutcome, TerminalExitStatus,
    TerminalOutputResponse, WaitForTerminalExitResponse,
};
use agent_client_protocol::{Error, ErrorCode, JsonRpcMessage, UntypedMessage};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Report, updates};

pub enum Ask {
    Permission(Box<Report>, Options),
    /// `line` counts from 1.
    Read {
        path: PathBuf,
        line: Option<u32>,
        limit: Option<u32>,
    },
    Write {
        path: PathBuf,
        content: String,
    },
    Start(TerminalSpec),
    /// This and the rest name a terminal.
    Output(String),
    Wait(String),
    Kill(String),
    Release(String),
}

pub struct TerminalSpec {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
    pub output_limit: Option<u64>,
}

/// How a terminal's command ended.
#[derive(Clone, Default)]
pub struct Ending {
    pub code: Option<u32>,
    pub signal: Option<String>,
}

/// Those that hold for one call. One that the agent would remember lets later calls pass unseen, so it is never chosen.
pub struct Options {
    allow: Option<PermissionOptionId>,
    reject: Option<PermissionOptionId>,
}

impl Options {
    pub fn can_allow(&self) -> bool {
        self.allow.is_some()
    }
}

pub(super) fn read(request: UntypedMessage) -> Result<Ask, Error> {
    if !AgentRequest::matches_method(&request.method) {
        return Err(Error::method_not_found());
    }
    Ok(match AgentRequest::parse_message(&request.method, &request.params)? {
        AgentRequest::RequestPermissionRequest(asked) => {
            let find = |kind| asked.options.iter().find(|option| option.kind == kind).map(|it| it.option_id.clone());
            let options = Options {
                allow: find(PermissionOptionKind::AllowOnce),
                reject: find(PermissionOptionKind::RejectOnce),
            };
            Ask::Permission(updates::report(asked.tool_call), options)
        }
        AgentRequest::ReadTextFileRequest(read) => Ask::Read { path: read.path, line: read.line, limit: read.limit },
        AgentRequest::WriteTextFileRequest(write) => Ask::Write { path: write.path, content: write.content },
        AgentRequest::CreateTerminalRequest(create) => Ask::Start(TerminalSpec {
            command: create.command,
            args: create.args,
            env: create.env.into_iter().map(|variable| (variable.name, variable.value)).collect(),
            cwd: create.cwd,
            output_limit: create.output_byte_limit,
        }),
        AgentRequest::TerminalOutputRequest(request) => Ask::Output(request.terminal_id.to_string()),
        AgentRequest::WaitForTerminalExitRequest(request) => Ask::Wait(request.terminal_id.to_string()),
        AgentRequest::KillTerminalRequest(request) => Ask::Kill(request.terminal_id.to_string()),
        AgentRequest::ReleaseTerminalRequest(request) => Ask::Release(request.terminal_id.to_string()),
        _ => return Err(Error::method_not_found()),
    })
}

/// Dropping it answers that the request was cancelled.
pub struct Reply {
    responder: Option<Box<Responder>>,
    is_permission: bool,
}

impl Reply {
    pub(super) fn new(ask: &Ask, responder: Responder) -> Self {
        Self { responder: Some(Box::new(responder)), is_permission: matches!(ask, Ask::Permission(..)) }
    }

    /// Resolves if the agent takes its request back.
    pub fn withdrawn(&self) -> impl Future<Output = ()> + Send + use<> {
        let cancellation = self.responder.as_deref().map(Responder::cancellation);
        async move {
            if let Some(cancellation) = cancellation {
                cancellation.cancelled().await;
            }
        }
    }

    pub fn decide(self, options: Options, allowed: bool) {
        if let Some(id) = if allowed { options.allow } else { options.reject } {
            let chosen = RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(id));
            self.with(RequestPermissionResponse::new(chosen));
        }
    }

    pub fn content(self, text: String) {
        self.with(ReadTextFileResponse::new(text));
    }

    pub fn terminal(self, id: &str) {
        self.with(CreateTerminalResponse::new(id.to_owned()));
    }

    pub fn output(self, text: String, truncated: bool, ending: Option<Ending>) {
        self.with(TerminalOutputResponse::new(text, truncated).exit_status(ending.map(status)));
    }

    pub fn ended(self, ending: Ending) {
        self.with(WaitForTerminalExitResponse::new(status(ending)));
    }

    pub fn done(self) {
        self.with(json!({}));
    }

    pub fn not_found(mut self, path: &Path) {
        self.send(Err(Error::new(ErrorCode::RESOURCE_NOT_FOUND, format!("Resource not found: {}", path.display()))));
    }

    pub fn fail(mut self, why: &str) {
        self.send(Err(Error::new(ErrorCode::INTERNAL_ERROR, why)));
    }

    fn with(mut self, response: impl Serialize) {
        self.send(serde_json::to_value(response).map_err(Error::into_internal_error));
    }

    fn send(&mut self, result: Result<Value, Error>) {
        if let Some(responder) = self.responder.take() {
            responder.respond_with_result(result).ok();
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        let cancelled = json!(RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled));
        self.send(if self.is_permission { Ok(cancelled) } else { Err(Error::request_cancelled()) });
    }
}

fn status(ending: Ending) -> TerminalExitStatus {
    TerminalExitStatus::new().exit_code(ending.code).signal(ending.signal)
}
