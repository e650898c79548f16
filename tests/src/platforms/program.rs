//! Fakes of programs that speak JSON-RPC on their standard streams. The child is a relay to the fake's WebSocket, laid
//! out as the real program is, and held to what that needs of its sandbox.

use std::{os::unix::fs::PermissionsExt, path::PathBuf};

use axum::extract::ws::{Message, WebSocket};
use serde_json::{Value, json};

use super::fake::{Dialect, Link, Shared, World, rest::text};

/// A frame that is no JSON is the program's last words.
const RELAY: &str = r#"
const socket = new WebSocket(`${root}/${process.argv.slice(2).join("+")}`);
socket.onopen = () => require("readline").createInterface(process.stdin).on("line", line => {
  const file = JSON.parse(line).params?.file;
  if (file) require("fs").readFileSync(file);
  socket.send(line);
});
socket.onmessage = ({ data }) => (data.startsWith("{") ? process.stdout : process.stderr).write(`${data}\n`);
socket.onclose = () => process.exit(1);
"#;

pub trait Program: Dialect {
    /// Its arguments, joined by `+`.
    const ARGUMENTS: &str;
    /// Where its installation keeps the file that it cannot run without.
    const LIBRARY: &str;
    /// Shell commands that come before the relay.
    const PRELUDE: &str = "";
    /// Why it ends at once, if it does.
    fn starts(world: &mut World<Self>) -> Result<(), &'static str>;
    fn notification(world: &mut World<Self>) -> Option<(&'static str, Value)>;
    /// The result, or the error object.
    fn call(shared: &Shared<Self>, method: &str, params: &Value) -> impl Future<Output = Result<Value, Value>> + Send;
}

/// A folder of the fake at `root`, which goes with the run's scratch HOME.
pub fn folder(root: &str) -> PathBuf {
    let name = format!("fake-{}", root.rsplit(':').next().unwrap_or_default());
    let folder = std::env::home_dir().expect("a scratch HOME").join(name);
    std::fs::create_dir_all(&folder).expect("a folder");
    folder
}

pub fn relay<P: Program>(root: &str) -> PathBuf {
    let (path, library) = (folder(root).join("bin/relay"), folder(root).join(P::LIBRARY));
    if !path.exists() {
        for file in [&path, &library] {
            std::fs::create_dir_all(file.parent().expect("a parent")).expect("a folder");
        }
        std::fs::write(&library, format!("const root = {:?};{RELAY}", root.replacen("http", "ws", 1))).expect("a file");
        let script = format!("#!/bin/sh\nset -e\n{}\nexec {:?} --no-warnings {library:?} \"$@\"\n", P::PRELUDE, node());
        std::fs::write(&path, script).expect("a script");
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).expect("a mode");
    }
    path
}

/// What the relay needs beyond the real program.
pub fn sandbox(root: &str) -> Value {
    json!({ "read": [node().ancestors().nth(2)], "hosts": [root.trim_start_matches("http://")] })
}

fn node() -> PathBuf {
    let node = crate::peers::folder().join("bin/node24");
    node.canonicalize().unwrap_or(node)
}

pub async fn answer<P: Program>(shared: &Shared<P>, request: &Value) -> Value {
    match P::call(shared, text(&request["method"]), &request["params"]).await {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }),
        Err(error) => json!({ "jsonrpc": "2.0", "id": request["id"], "error": error }),
    }
}

/// The error for a call that the program would refuse from anyone.
pub fn wrong<P: Program>(shared: &Shared<P>, cause: String) -> Value {
    shared.change(|world| world.violations.push(cause.clone()));
    json!({ "code": -32602, "message": cause })
}

pub async fn converse<P: Program>(shared: &Shared<P>, uri: String, mut socket: WebSocket) {
    if uri[1..] != *P::ARGUMENTS {
        wrong(shared, format!("unknown arguments: {uri}"));
    }
    let (link, started) = shared.change(|world| (world.connect(), P::starts(world)));
    if let Err(words) = started {
        let _ = socket.send(Message::text(words)).await;
        let _ = socket.send(Message::Close(None)).await;
        return;
    }
    let next = |world: &mut World<P>| match world.link(link) {
        Link::Open if link == world.connections => P::notification(world).map(Some),
        Link::Frozen => None,
        _ => Some(None),
    };
    loop {
        let frame = tokio::select! {
            notification = shared.until(next) => match notification {
                Some((method, params)) => json!({ "jsonrpc": "2.0", "method": method, "params": params }),
                None => return,
            },
            line = socket.recv() => match line {
                Some(Ok(_)) if shared.change(|world| world.link(link)) == Link::Frozen => continue,
                Some(Ok(Message::Text(line))) => answer(shared, &serde_json::from_str(&line).expect("JSON")).await,
                _ => return,
            },
        };
        if socket.send(Message::text(frame.to_string())).await.is_err() {
            return;
        }
    }
}
