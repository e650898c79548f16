//! What we tell and ask the editor.

use agent_client_protocol::{Client, v1};

use super::controls::{self, Control};
use super::schema::{
    ConfigOptionUpdate, CurrentModeUpdate, PermissionOption, RequestPermissionOutcome, RequestPermissionRequest,
    SessionNotification, SessionUpdate, ToolCallUpdate,
};

#[derive(Clone)]
pub struct Editor(v1::ConnectionTo<Client>);

pub enum Decision {
    /// An option's id.
    Chose(String),
    Dismissed,
    /// The editor could not ask.
    None,
}

impl Editor {
    pub(super) fn new(connection: v1::ConnectionTo<Client>) -> Self {
        Self(connection)
    }

    /// Updates keep their order, among themselves and with replies.
    pub fn show(&self, session: &str, updates: impl IntoIterator<Item = SessionUpdate>) {
        for update in updates {
            // This fails only when the editor has gone.
            let _ = self.0.send_notification(SessionNotification::new(session.to_owned(), update));
        }
    }

    pub fn show_controls(&self, session: &str, controls: &[Control]) {
        let mode = controls::modes(controls).map(|modes| CurrentModeUpdate::new(modes.current_mode_id));
        self.show(session, mode.map(SessionUpdate::CurrentModeUpdate));
        self.show(session, [SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(controls::options(controls)))]);
    }

    /// Asks at once. Dropping the future takes the question back.
    pub fn ask(
        &self,
        session: &str,
        call: ToolCallUpdate,
        options: Vec<PermissionOption>,
    ) -> impl Future<Output = Decision> + Send + use<> {
        let sent = self.0.send_request(RequestPermissionRequest::new(session.to_owned(), call, options));
        async move {
            match sent.block_task().await.map(|response| response.outcome) {
                Ok(RequestPermissionOutcome::Selected(chosen)) => Decision::Chose(chosen.option_id.to_string()),
                Ok(RequestPermissionOutcome::Cancelled) => Decision::Dismissed,
                _ => Decision::None,
            }
        }
    }
}
