//! Opening, listing, changing and attaching threads.

use openclaw_acp::agent::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, SessionInfoUpdate, SessionUpdate, StopReason,
    UnstructuredCommandInput,
};
use openclaw_acp::agent::{Opening, Reply, Request};
use openclaw_backends::Message;
use openclaw_protocol::WireError;
use openclaw_protocol::client::{Client, ClientError};
use serde_json::{Value, json};

use super::prompts::attachment;
use super::view::{View, said};
use super::{Bridge, Job, Slash, State, Thread, not_open, read};

const MAX_THREADS: usize = 1024;
/// Of 200 messages or 6 MiB each.
const REPLAYED_PAGES: usize = 10;

impl Bridge {
    pub(super) async fn serve(
        &mut self,
        client: &mut Client,
        request: &Request,
        reply: &mut Reply,
    ) -> Result<(), ClientError> {
        match request {
            Request::Open(opening) => self.open(client, opening, reply).await?,
            Request::List { folder, cursor } => {
                let offset = cursor.as_deref().map(str::parse::<u32>).transpose();
                let offset = offset.map_err(|_| WireError::invalid("That cursor is not one of ours."))?;
                let mut page =
                    client.call("editors.list", json!({"folder": folder, "offset": offset.unwrap_or(0)})).await?;
                reply.listed(read(page["sessions"].take())?, page["nextOffset"].as_u64().map(|next| next.to_string()));
            }
            Request::Choose { session, control, value } => {
                let state =
                    self.call(client, "editors.choose", session, json!({"control": control, "value": value})).await?;
                let controls = state.controls.clone();
                self.adopt(session, state);
                reply.chosen(&controls);
            }
            Request::Prompt { session, prompt } => {
                self.attach(client, session, attachment(&prompt.text).flatten()).await?;
                reply.ended(StopReason::EndTurn);
            }
            Request::Close { .. } => reply.done(),
        }
        Ok(())
    }

    async fn open(&mut self, client: &mut Client, opening: &Opening, reply: &mut Reply) -> Result<(), ClientError> {
        let Opening { session, folder, meta, .. } = opening;
        if !folder.is_dir() {
            return Err(WireError::invalid(format!("cwd is {}, which is no folder.", folder.display())).into());
        }
        if self.threads.len() >= MAX_THREADS {
            return Err(WireError::invalid(format!("{MAX_THREADS} sessions are open. Close some first.")).into());
        }
        // OpenClaw's keys in `_meta` outrank the flags.
        let text = |key| meta.get(key).and_then(Value::as_str);
        let flag = |key, given| session.is_none() && meta.get(key).and_then(Value::as_bool).unwrap_or(given);
        let (label, key) = match (text("sessionLabel"), text("sessionKey")) {
            (None, None) => (self.options.label.as_deref(), self.options.session.as_deref()),
            named => named,
        };
        let params = json!({"sessionId": session.as_deref().or(label), "sessionKey": key, "agentId": self.options.agent,
            "requireExisting": key.is_some() && flag("requireExisting", self.options.require_existing),
            "reset": flag("resetSession", self.options.reset), "folder": folder, "mcpServers": opening.mcp_servers});
        let state: State = read(client.call("editors.open", params).await?)?;

        // Even unshown, the conversation so far gives the plan that later calls change.
        let mut view = View::new(state.workspace.clone());
        let past =
            if session.is_some() { history(client, &state.session_key, REPLAYED_PAGES).await? } else { Vec::new() };
        let past = view.replay(&past);
        let id = session.clone().unwrap_or_else(|| state.session_id.clone());
        if opening.replay {
            self.editor.show(&id, past);
        }
        reply.opened(&id, &state.controls);
        let commands = AvailableCommandsUpdate::new(state.commands.iter().map(command).collect());
        self.editor.show(&id, [SessionUpdate::AvailableCommandsUpdate(commands)]);
        self.editor.show(&id, state.title.clone().map(titled));
        self.threads.insert(id, Thread { folder: folder.clone(), state, view, told: None });
        self.jobs.push_back(Job::ListApprovals);
        Ok(())
    }

    /// `None` detaches.
    async fn attach(&mut self, client: &mut Client, id: &str, target: Option<&str>) -> Result<(), ClientError> {
        if self.prompts.values().any(|prompted| prompted.thread == id) {
            return Err(WireError::invalid("This thread is at work. Stop it or let it finish first.").into());
        }
        let state = self.call(client, "editors.attach", id, json!({"target": target})).await?;
        let mut view = View::new(state.workspace.clone());
        let past = view.replay(&history(client, &state.session_key, 1).await?);
        let (key, folder) = (&state.session_key, state.workspace.display());
        let news = match target {
            Some(_) => format!("\n\nThis thread now continues `{key}`, until /detach. It works in `{folder}`."),
            None => format!("This thread is in its own session, `{key}`."),
        };
        self.editor.show(id, past.into_iter().filter(|_| target.is_some()).chain([said(news)]));
        self.questions.forget_thread(id);
        if let Some(thread) = self.threads.get_mut(id) {
            (thread.view, thread.told) = (view, state.notice.clone());
        }
        self.adopt(id, state);
        self.jobs.push_back(Job::ListApprovals);
        Ok(())
    }

    pub(super) async fn refresh(&mut self, client: &mut Client, id: &str) -> Result<(), ClientError> {
        let state = self.call(client, "editors.get", id, json!({})).await?;
        self.adopt(id, state);
        Ok(())
    }

    /// Finds out what became of the tool calls that were running when the connection went.
    pub(super) async fn settle_calls(&mut self, client: &mut Client, id: &str) -> Result<(), ClientError> {
        if let Some(thread) = self.threads.get_mut(id).filter(|thread| thread.view.has_open_calls()) {
            for message in history(client, &thread.state.session_key, 1).await? {
                if let Message::ToolResult(result) = &message {
                    self.editor.show(id, thread.view.result(&result.tool_call_id, result.is_error, &message.text()));
                }
            }
        }
        Ok(())
    }

    async fn call(&self, client: &mut Client, method: &str, id: &str, mut params: Value) -> Result<State, ClientError> {
        let thread = self.threads.get(id).ok_or_else(|| not_open(id))?;
        (params["sessionId"], params["folder"]) = (json!(thread.state.session_id), json!(thread.folder));
        Ok(read(client.call(method, params).await?)?)
    }

    /// Tells the editor what has changed.
    fn adopt(&mut self, id: &str, state: State) {
        let Some(thread) = self.threads.get_mut(id) else { return };
        if state.controls != thread.state.controls {
            self.editor.show_controls(id, &state.controls);
        }
        self.editor.show(id, state.title.clone().filter(|_| state.title != thread.state.title).map(titled));
        thread.view.workspace.clone_from(&state.workspace);
        thread.state = state;
    }
}

/// Since the last reset, oldest first.
async fn history(client: &mut Client, key: &str, pages: usize) -> Result<Vec<Message>, ClientError> {
    let (mut messages, mut offset) = (Vec::new(), json!(0));
    for _ in 0..pages {
        let mut page = client.call("chat.history", json!({"sessionKey": key, "offset": offset})).await?;
        messages.splice(..0, read::<Vec<Message>>(page["messages"].take())?);
        offset = page["nextOffset"].take();
        if offset.is_null() {
            break;
        }
    }
    Ok(messages)
}

fn command(slash: &Slash) -> AvailableCommand {
    let input = Some(&slash.arguments).filter(|hint| !hint.is_empty()).map(UnstructuredCommandInput::new);
    AvailableCommand::new(&slash.name, &slash.about).input(input.map(AvailableCommandInput::Unstructured))
}

fn titled(title: String) -> SessionUpdate {
    SessionUpdate::SessionInfoUpdate(SessionInfoUpdate::new().title(title))
}
