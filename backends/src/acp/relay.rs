//! The caller's tools as a stdio MCP server, the one kind that every ACP agent can use.
//!
//! The "server" that the agent starts is a script, which joins its own streams to a pair of FIFOs and announces them.
//! A companion in the same sandbox joins their other ends to us. So it needs no port and no credential, and works on
//! any machine that the launcher reaches. A command that finds the FIFOs can only call tools, and each call is judged.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::child::Child;
use crate::claude::mcp;
use crate::events::OpenRequests;
use crate::json::Fields;
use crate::{ChildSpec, Failure, Fresh, FreshFile, Launcher, ToolOutput, ToolSpec};

const CONNECTION_LIMIT: usize = 8;

const SERVER: &str = r#"#!/bin/sh
PATH=/usr/bin:/bin:$PATH
cd "$0.pipes" && rm -f $$.in $$.out && mkfifo $$.in $$.out && echo $$ >new || exit
cat $$.out &
exec cat >$$.in
"#;
/// Opened for writing too, the FIFO does not end when an announcer closes it.
const LISTEN: &str = r#"rm -rf "$1" && mkdir "$1" && mkfifo "$1/new" && exec 3<>"$1/new" && echo && exec cat <&3"#;
const CONNECT: &str = r#"cd "$1" || exit; exec 3<&0; cat <&3 >"$2.out" & cat "$2.in"; rm -f "$2.in" "$2.out""#;

pub(super) struct Relay {
    pub calls: mpsc::Receiver<ToolRequest>,
    _listener: AbortOnDropHandle<()>,
}

pub(super) struct ToolRequest {
    pub name: String,
    pub arguments: Value,
    pub reply: oneshot::Sender<ToolOutput>,
}

pub(super) fn program(state_dir: &Path) -> PathBuf {
    state_dir.join("tools")
}

pub(super) fn install(program: PathBuf) -> FreshFile {
    FreshFile { path: program, content: Fresh::Script(SERVER.into()) }
}

impl Relay {
    pub async fn start(launcher: Arc<dyn Launcher>, state_dir: &Path, tools: Vec<ToolSpec>) -> Result<Self, Failure> {
        let folder = format!("{}.pipes", program(state_dir).display());
        let mut listener = Child::launch(&*launcher, ChildSpec::script(LISTEN, [&folder]), "").await?;
        if listener.line().await?.is_none() {
            return Err(listener.crashed("could not make the pipes for the supervisor's tools").await);
        }
        let (sender, calls) = mpsc::channel(16);
        let listen = async move {
            let mut connections = JoinSet::new();
            while let Ok(Some(line)) = listener.line().await {
                while connections.try_join_next().is_some() {}
                let Some(id) = str::from_utf8(&line).ok().and_then(|id| id.parse::<u32>().ok()) else { continue };
                if connections.len() < CONNECTION_LIMIT
                    && let Ok(pipes) =
                        Child::launch(&*launcher, ChildSpec::script(CONNECT, [&folder, &id.to_string()]), "").await
                {
                    connections.spawn(serve(pipes, tools.clone(), sender.clone()));
                }
            }
        };
        Ok(Self { calls, _listener: AbortOnDropHandle::new(tokio::spawn(listen)) })
    }
}

async fn serve(mut pipes: Child, tools: Vec<ToolSpec>, calls: mpsc::Sender<ToolRequest>) {
    let mut open = OpenRequests::<ToolOutput>::new();
    loop {
        let answer = tokio::select! {
            biased;
            (id, output) = open.next() => mcp::tool_result(&id, output),
            message = pipes.frame() => {
                let Ok(message) = message else { return };
                let (id, params) = (&message["id"], &message["params"]);
                let name = params.text("name");
                match message.text("method") {
                    "notifications/cancelled" => {
                        open.withdraw(&params["requestId"]);
                        continue;
                    }
                    method if method.is_empty() || id.is_null() => continue,
                    "initialize" => greet(&message, &tools),
                    "tools/call" if !tools.iter().any(|tool| tool.name == name) => {
                        mcp::tool_result(id, ToolOutput::unknown_tool(name))
                    }
                    "tools/call" if open.is_full() => mcp::tool_result(id, ToolOutput::error("Too many calls are open.")),
                    "tools/call" => {
                        let (reply, output) = oneshot::channel();
                        let arguments = params.get("arguments").cloned().unwrap_or_else(|| json!({}));
                        calls.send(ToolRequest { name: name.to_owned(), arguments, reply }).await.ok();
                        open.add(id, output.boxed(), |output| {
                            output.unwrap_or_else(|_| ToolOutput::error("The turn ended before this call did."))
                        });
                        continue;
                    }
                    _ => mcp::answer(&message, &tools),
                }
            }
        };
        pipes.send(&answer["mcp_response"]);
    }
}

/// Listing and calling tools is the same in every version, so an older client is answered in its own.
fn greet(message: &Value, tools: &[ToolSpec]) -> Value {
    let mut answer = mcp::answer(message, tools);
    let (asked, version) =
        (message["params"].text("protocolVersion"), &mut answer["mcp_response"]["result"]["protocolVersion"]);
    if !asked.is_empty() && Some(asked) < version.as_str() {
        *version = asked.into();
    }
    answer
}
