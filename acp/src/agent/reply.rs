//! The one answer that a request gets.

use std::path::PathBuf;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::{Error, ErrorCode, v1};
use serde::{Deserialize, Serialize};
use serde_json::{Map, json};

use super::controls::{Control, modes, options};
use super::request::invalid;
use super::schema::{
    AgentCapabilities, Implementation, InitializeResponse, ListSessionsResponse, LoadSessionResponse, McpCapabilities,
    NewSessionResponse, PromptCapabilities, PromptResponse, SessionCapabilities, SessionCloseCapabilities, SessionInfo,
    SessionListCapabilities, SessionResumeCapabilities, SetSessionConfigOptionResponse, StopReason,
};

/// Only the first answer is sent. Dropped without one, it fails the request.
pub struct Reply(Option<Box<v1::Responder>>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub session_id: String,
    pub session_key: String,
    pub workspace: PathBuf,
    pub title: String,
    /// RFC 3339.
    pub updated_at: String,
}

impl Reply {
    pub(super) fn new(responder: v1::Responder) -> Self {
        Self(Some(Box::new(responder)))
    }

    /// Whichever version was asked for, the answer is 1.
    pub(super) fn initialized(&mut self, about: Implementation) {
        let sessions = SessionCapabilities::new()
            .list(SessionListCapabilities::new())
            .resume(SessionResumeCapabilities::new())
            .close(SessionCloseCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(McpCapabilities::new().http(true).sse(true))
            .session_capabilities(sessions);
        self.send(Ok(InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities).agent_info(about)));
    }

    pub fn opened(&mut self, session: &str, controls: &[Control]) {
        let (modes, options) = (modes(controls), options(controls));
        if self.answers("session/new") {
            self.send(Ok(NewSessionResponse::new(session.to_owned()).modes(modes).config_options(options)));
        } else {
            self.send(Ok(LoadSessionResponse::new().modes(modes).config_options(options)));
        }
    }

    pub fn listed(&mut self, sessions: Vec<Listed>, next_cursor: Option<String>) {
        let info = |it: Listed| {
            let meta = Map::from_iter([("sessionKey".to_owned(), it.session_key.into())]);
            SessionInfo::new(it.session_id, it.workspace).title(it.title).updated_at(it.updated_at).meta(meta)
        };
        self.send(Ok(ListSessionsResponse::new(sessions.into_iter().map(info).collect()).next_cursor(next_cursor)));
    }

    pub fn chosen(&mut self, controls: &[Control]) {
        if self.answers("session/set_mode") {
            self.done();
        } else {
            self.send(Ok(SetSessionConfigOptionResponse::new(options(controls))));
        }
    }

    pub fn done(&mut self) {
        self.send(Ok(json!({})));
    }

    pub fn ended(&mut self, reason: StopReason) {
        self.send(Ok(PromptResponse::new(reason)));
    }

    /// The request itself is at fault.
    pub fn refuse(&mut self, message: impl Into<String>) {
        self.send(Err::<(), _>(invalid(message)));
    }

    pub fn not_found(&mut self, message: impl Into<String>) {
        self.send(Err::<(), _>(Error::new(ErrorCode::RESOURCE_NOT_FOUND, message)));
    }

    pub fn fail(&mut self, message: impl Into<String>) {
        self.send(Err::<(), _>(Error::new(ErrorCode::INTERNAL_ERROR, message)));
    }

    fn answers(&self, method: &str) -> bool {
        self.0.as_ref().is_some_and(|responder| responder.method() == method)
    }

    pub(super) fn send(&mut self, result: Result<impl Serialize, Error>) {
        if let Some(responder) = self.0.take() {
            let result = result.and_then(|value| serde_json::to_value(value).map_err(Error::into_internal_error));
            // This fails only when the editor has gone.
            let _ = responder.respond_with_result(result);
        }
    }
}
