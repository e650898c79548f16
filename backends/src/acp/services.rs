//! What an agent asks for during a turn: leave, files, terminals and the caller's tools. All of it passes the caller.

use std::future::ready;
use std::path::PathBuf;

use futures_util::FutureExt;
use openclaw_acp::client::{Ask, Kind, Options, Reply, Report, TerminalSpec};
use serde_json::{Value, json};

use super::relay::ToolRequest;
use super::terminal::{self, Terminal};
use super::turn::Run;
use super::{actions, calls, files};
use crate::events::Answer;
use crate::failure::excerpt;
use crate::{Action, ChildIo, Permission, ToolCall, ToolOutput};

const OPEN_LIMIT: usize = 256;
const TERMINAL_LIMIT: usize = 16;

/// What the turn has to note once a request has got this far.
pub(super) enum Progress {
    Nothing,
    Allowed(String, Action),
    Denied(String),
    Returned(String, ToolOutput),
    Started { id: String, child: ChildIo, output_limit: Option<u64>, reply: Reply },
}

impl Run<'_> {
    pub(super) async fn serve(&mut self, ask: Ask, reply: Reply) {
        let name = match &ask {
            Ask::Output(name) | Ask::Wait(name) | Ask::Kill(name) | Ask::Release(name) => name.clone(),
            // Dropping the reply refuses.
            _ if self.is_closed() => return,
            _ => String::new(),
        };
        match (ask, self.terminals.get_mut(&name)) {
            (Ask::Permission(report, options), _) => self.permit(*report, options, reply).await,
            (Ask::Read { path, line, limit }, _) => self.read(self.acp.cwd.join(path), line, limit, reply).await,
            (Ask::Write { path, content }, _) => self.write(self.acp.cwd.join(path), content, reply).await,
            (Ask::Start(spec), _) => self.start(spec, reply).await,
            (_, None | Some(None)) => reply.fail("There is no such terminal. Each ends with the turn that made it."),
            (Ask::Output(_), Some(Some(terminal))) => terminal.show(reply),
            (Ask::Wait(_), _) if self.open.len() >= OPEN_LIMIT => {}
            (Ask::Wait(_), Some(Some(terminal))) => {
                let ended = terminal.ending().map(|ending| reply.ended(ending));
                self.open.push(ended.map(|()| Progress::Nothing).boxed());
            }
            (Ask::Kill(_), Some(Some(terminal))) => {
                terminal.kill();
                reply.done();
            }
            (Ask::Release(_), _) => {
                self.terminals.remove(&name);
                reply.done();
            }
        }
    }

    pub(super) async fn call_tool(&mut self, ToolRequest { name, arguments, mut reply }: ToolRequest) {
        if self.is_closed() {
            return;
        }
        let id = self.calls.next_id();
        self.recorder.said("").await;
        self.recorder.called(&id, &name, arguments.clone()).await;
        let output = self.events.tool(&id, &name, arguments).await;
        self.open.push(Box::pin(async move {
            let output = tokio::select! {
                output = output => output,
                () = reply.closed() => ToolOutput::error("The agent stopped waiting for this call."),
            };
            reply.send(output.clone()).ok();
            Progress::Returned(id, output)
        }));
    }

    pub(super) async fn note(&mut self, progress: Progress) {
        match progress {
            Progress::Nothing => {}
            Progress::Allowed(id, action) => self.allowed.push((id, action)),
            Progress::Denied(reason) => self.denial = Some(reason),
            Progress::Returned(id, output) => {
                if self.terminals.get(&id).is_some_and(Option::is_none) {
                    self.terminals.remove(&id);
                }
                self.recorder.returned(&id, output).await;
            }
            Progress::Started { id, child, output_limit, reply } => {
                let (terminal, run) = Terminal::watch(child, output_limit);
                reply.terminal(&id);
                self.terminals.insert(id.clone(), Some(terminal));
                self.open.push(run.map(|output| Progress::Returned(id, output)).boxed());
            }
        }
    }

    fn is_closed(&self) -> bool {
        self.open.len() >= OPEN_LIMIT || self.interrupt.is_cancelled()
    }

    async fn permit(&mut self, news: Report, options: Options, reply: Reply) {
        let call = self.calls.learn(news, true, &self.acp.tools, &mut self.recorder).await;
        let report = &call.report;
        if call.is_ours {
            return reply.decide(options, true);
        }
        if report.kind == Some(Kind::SwitchMode) || !options.can_allow() {
            self.denial =
                Some("The agent asked for leave that would last beyond one call, which is never given.".into());
            return reply.decide(options, false);
        }
        let (id, action) = (report.id.clone(), actions::action(self.acp.preset, report, &self.acp.cwd));
        let (name, input) = (actions::name(report), calls::arguments(report));
        let permission = self.events.permission(ToolCall { id: id.clone(), name, input, action: action.clone() }).await;
        self.open.push(Box::pin(async move {
            let permission = tokio::select! {
                permission = permission => permission,
                () = reply.withdrawn() => return Progress::Nothing,
            };
            reply.decide(options, permission == Permission::Allow);
            match permission {
                Permission::Allow => Progress::Allowed(id, action),
                Permission::Deny(reason) => Progress::Denied(reason),
            }
        }));
    }

    /// Asks the caller, unless this is what a call that is still open was just allowed to do.
    async fn authorize(&mut self, name: &str, input: Value, action: Action) -> (String, Answer<Permission>) {
        let id = self.calls.next_id();
        if self.allowed.iter_mut().any(|(_, allowed)| redeem(allowed, &action)) {
            return (id, ready(Permission::Allow).boxed());
        }
        self.recorder.said("").await;
        self.recorder.called(&id, name, input.clone()).await;
        let call = ToolCall { id: id.clone(), name: name.to_owned(), input, action };
        (id, self.events.permission(call).await)
    }

    async fn read(&mut self, path: PathBuf, line: Option<u32>, limit: Option<u32>, reply: Reply) {
        let action = Action::Read { paths: vec![path.clone()] };
        let (id, permission) = self.authorize("read", json!({"path": path.to_string_lossy()}), action).await;
        let (launcher, slots) = (self.acp.launcher.clone(), self.file_slots.clone());
        let granted = granted(permission, &reply);
        self.open.push(Box::pin(async move {
            let read = async {
                granted.await?;
                let _slot = slots.acquire().await;
                files::read(&*launcher, &path, line, limit).await
            };
            match read.await {
                Ok(Some(text)) => {
                    let output = ToolOutput::ok(format!("{} bytes", text.len()));
                    reply.content(text);
                    Progress::Returned(id, output)
                }
                Ok(None) => {
                    reply.not_found(&path);
                    Progress::Returned(id, ToolOutput::error("There is no such file."))
                }
                Err(why) => failed(id, reply, why),
            }
        }));
    }

    async fn write(&mut self, path: PathBuf, content: String, reply: Reply) {
        let input = json!({"path": path.to_string_lossy(), "content": excerpt(&content, 4000)});
        let (id, permission) = self.authorize("write", input, Action::write(vec![path.clone()], &content)).await;
        let (launcher, slots) = (self.acp.launcher.clone(), self.file_slots.clone());
        let granted = granted(permission, &reply);
        self.open.push(Box::pin(async move {
            let write = async {
                granted.await?;
                let _slot = slots.acquire().await;
                files::write(&*launcher, &path, &content).await
            };
            if let Err(why) = write.await {
                return failed(id, reply, why);
            }
            reply.done();
            Progress::Returned(id, ToolOutput::ok(format!("{} bytes", content.len())))
        }));
    }

    async fn start(&mut self, spec: TerminalSpec, reply: Reply) {
        let command = match terminal::script(&spec) {
            _ if self.terminals.len() >= TERMINAL_LIMIT => return reply.fail("16 terminals are open. Release one."),
            Ok(command) => command,
            Err(why) => return reply.fail(&why),
        };
        let cwd = spec.cwd.map_or_else(|| self.acp.cwd.clone(), |folder| self.acp.cwd.join(folder));
        let (child, input) =
            (terminal::child(&command, &cwd), json!({"command": command, "workdir": cwd.to_string_lossy()}));
        let (id, permission) = self.authorize("exec", input, Action::Exec { command, cwd }).await;
        let (launcher, output_limit) = (self.acp.launcher.clone(), spec.output_limit);
        self.terminals.insert(id.clone(), None);
        let granted = granted(permission, &reply);
        self.open.push(Box::pin(async move {
            let start = async {
                granted.await?;
                launcher.launch(child).await.map_err(|error| format!("The command could not start: {error}"))
            };
            match start.await {
                Ok(child) => Progress::Started { id, child, output_limit, reply },
                Err(why) => failed(id, reply, why),
            }
        }));
    }
}

/// Whether `allowed` covers `wanted`. It covers one run of a command and one write of each file, and any reading of those.
fn redeem(allowed: &mut Action, wanted: &Action) -> bool {
    match (&mut *allowed, wanted) {
        (Action::Read { paths } | Action::Write { paths, .. }, Action::Read { paths: wanted }) => {
            wanted.iter().all(|path| paths.contains(path))
        }
        (Action::Write { paths, .. }, Action::Write { paths: wanted, .. }) => {
            paths.extract_if(.., |path| wanted.contains(path)).count() > 0
        }
        (Action::Exec { command, cwd }, Action::Exec { command: wanted, cwd: there })
            if command == wanted && cwd == there =>
        {
            *allowed = Action::Unknown;
            true
        }
        _ => false,
    }
}

fn granted(permission: Answer<Permission>, reply: &Reply) -> impl Future<Output = Result<(), String>> + use<> {
    let withdrawn = reply.withdrawn();
    async move {
        tokio::select! {
            permission = permission => match permission {
                Permission::Allow => Ok(()),
                Permission::Deny(reason) => Err(reason),
            },
            () = withdrawn => Err("The agent stopped waiting for this call.".to_owned()),
        }
    }
}

fn failed(id: String, reply: Reply, why: String) -> Progress {
    reply.fail(&why);
    Progress::Returned(id, ToolOutput::error(why))
}
