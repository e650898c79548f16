//! A file on any machine. The supervisor's own answers the same commands as a node, inside the agent's workspace.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use openclaw_node::WorkspaceAccess;
use openclaw_node::transfer::{self, Roots, Uploads};
use openclaw_policies::files::Access;
use openclaw_protocol::node::NodeError;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::app::App;
use crate::gate::Asker;
use crate::nodes::name::OWN_MACHINE;
use crate::nodes::{Invocation, InvokeError, Node};
use crate::places::Workplace;
use crate::random;

/// Small enough that pings get through between two pieces on a slow link.
const PIECE_BYTES: u64 = 512 << 10;
/// The checksum of a large file takes a while.
const TIMEOUT: Duration = Duration::from_secs(300);
const RECONNECT_PATIENCE: Duration = Duration::from_secs(60);
const ATTEMPTS: usize = 3;

pub enum Machine {
    Own { roots: Arc<Roots>, uploads: Arc<Uploads> },
    Node(Arc<App>, Box<Node>),
}

pub struct File {
    pub machine: Machine,
    pub path: String,
    /// `path` was found to be real, and must still be so when it is used.
    is_real: bool,
}

impl Machine {
    /// Without a `selector`, the one that the agent works on.
    pub fn find(asker: &Asker, workplace: &Workplace, selector: Option<&str>) -> Result<Self> {
        let selector = selector.map(str::trim).filter(|name| !name.is_empty()).or(workplace.node());
        if let Some(selector) = selector.filter(|name| !name.eq_ignore_ascii_case(OWN_MACHINE)) {
            let node = asker.app.nodes.find(selector).map_err(|problem| anyhow!(problem))?;
            return Ok(Self::Node(asker.app.clone(), Box::new(node)));
        }
        ensure!(
            workplace.node().is_none(),
            "this agent works on a node, and has no folder on the supervisor's machine"
        );
        let home = &asker.app.settings().home;
        let roots = Roots { folders: vec![workplace.cell.workspace().to_owned()], user_home: home.user.clone() };
        Ok(Self::Own { roots: Arc::new(roots), uploads: Arc::new(Uploads::new(home.state.clone())) })
    }

    pub fn node(&self) -> Option<&Node> {
        if let Self::Node(_, node) = self { Some(node) } else { None }
    }

    pub fn id(&self) -> String {
        self.node().map_or(OWN_MACHINE, |node| &node.id).to_owned()
    }

    /// Refuses what the agent's sandbox or file tools would not get. Where it works, that is all but its workspace.
    pub async fn file(self, asker: &Asker, workplace: &Workplace, path: &str, access: Access) -> Result<File> {
        let opened = asker.agent()?.sandbox.workspace_access(asker.session.key.is_main());
        ensure!(
            access == Access::Read || opened != WorkspaceAccess::Ro,
            "this agent's files are read-only, by the setting `sandbox.workspaceAccess`"
        );
        let Some(node) = self.node() else { return Ok(File { machine: self, path: path.to_owned(), is_real: false }) };
        ensure!(opened != WorkspaceAccess::None, "the setting `sandbox.workspaceAccess` keeps a node's files closed");
        if workplace.node() != Some(&node.id) {
            ensure!(!asker.judge()?.keeps_to_workspace(), "tools.fs.workspaceOnly keeps other machines' files closed");
            return Ok(File { machine: self, path: path.to_owned(), is_real: false });
        }
        let real = workplace.cell.consult(|view| view.resolver.canonical(&view.folders.absolute(path))).await?;
        let workspace = workplace.cell.workspace();
        let real = real.filter(|real| real.starts_with(workspace));
        let real = real.with_context(|| format!("{path:?} does not lead to a place inside {}", workspace.display()))?;
        Ok(File { machine: self, path: real.to_string_lossy().into_owned(), is_real: true })
    }

    /// Only our own code keeps the file commands inside roots, and takes a file in pieces.
    pub fn is_ours(&self) -> bool {
        self.node().is_none_or(|node| node.is_ours)
    }
}

impl File {
    /// What is safe to send twice outlasts a dropped link.
    pub async fn call(&self, command: &'static str, mut params: Value) -> Result<Value> {
        params["path"] = self.path.clone().into();
        if self.is_real {
            params["expectedCanonicalPath"] = self.path.clone().into();
        }
        let (app, node) = match &self.machine {
            Machine::Node(app, node) => (app, node),
            Machine::Own { roots, uploads } => {
                let (roots, uploads) = (roots.clone(), uploads.clone());
                let done = tokio::task::spawn_blocking(move || transfer::perform(&roots, &uploads, command, &params));
                return done.await?.map_err(|error| self.failure(error));
            }
        };
        let attempts = if command != transfer::WRITING || params["more"] == true { ATTEMPTS } else { 1 };
        for _ in 0..attempts {
            // One that was offline from the start is not waited for.
            if node.connected {
                app.nodes.wait_connected(&node.id, Instant::now() + RECONNECT_PATIENCE).await;
            }
            match app.nodes.invoke(&node.id, Invocation::new(command, params.clone(), TIMEOUT)).await {
                Err(InvokeError::LinkLost) => {}
                Err(InvokeError::Failed(error)) => return Err(self.failure(error)),
                // OpenClaw's own host reports a failure as a result.
                Ok(answer) if answer["ok"] == false => bail!("{}", answer["message"].as_str().unwrap_or("it failed")),
                answer => return Ok(answer?),
            }
        }
        bail!(InvokeError::LinkLost)
    }

    /// A node's own advice, to use pieces, names parameters that the tool does not have.
    fn failure(&self, error: NodeError) -> anyhow::Error {
        match error.code.as_str() {
            "FILE_TOO_LARGE" => anyhow!("{self} is over the limit of 16 MiB; the action `copy` takes larger files"),
            _ => error.into(),
        }
    }

    pub async fn write(&self, mut params: Value) -> Result<Value> {
        (params["overwrite"], params["createParents"]) = (true.into(), true.into());
        self.call(transfer::WRITING, params).await
    }

    /// Holds one piece at a time. The copy appears only if all of it has the source's checksum.
    pub async fn copy_to(&self, target: &File) -> Result<Value> {
        if !self.machine.is_ours() || !target.machine.is_ours() {
            let mut whole = self.call("file.fetch", json!({})).await?;
            return target
                .write(json!({"contentBase64": take_content(&mut whole)?, "expectedSha256": whole["sha256"]}))
                .await;
        }
        let source = self.call("file.stat", json!({"sha256": true})).await?;
        let (size, upload) = (source["size"].as_u64().context("the node told no size")?, random::uuid());
        ensure!(size <= transfer::MAX_UPLOAD_BYTES, "{self} is over the limit of 4 GiB");
        let mut offset = 0;
        loop {
            let mut piece = self.call("file.fetch", json!({"offset": offset, "length": PIECE_BYTES})).await?;
            ensure!(piece["size"] == size, "{self} changed while it was being copied");
            let more = offset + PIECE_BYTES < size;
            let params = json!({"upload": upload, "offset": offset, "more": more, "contentBase64": take_content(&mut piece)?,
                "expectedSha256": source["sha256"]});
            let written = target.write(params).await?;
            if !more {
                return Ok(written);
            }
            offset += PIECE_BYTES;
        }
    }
}

pub fn take_content(answer: &mut Value) -> Result<String> {
    match answer.as_object_mut().and_then(|members| members.remove("base64")) {
        Some(Value::String(base64)) => Ok(base64),
        _ => bail!("the node sent no content"),
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.node().map_or(OWN_MACHINE, |node| &node.name))
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.machine, self.path)
    }
}
