//! The contract as JSON-RPC 2.0, one object a line, so that a plugin can be a process in any language.
//!
//! The link and the greeting are those of every plugin. The methods here are a channel's.

mod host;
mod peer;
mod server;

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use host::Plugin;
pub use peer::{Call, Failure, METHOD_NOT_FOUND, Peer, Request, Update, decode};
pub use server::{serve, serve_on};

use crate::{Capabilities, Error, Event, Setup};

/// Raised only by a change that an older peer would misread. New optional fields do not raise it.
pub const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Initialize {
    setup: Setup,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Initialized {
    version: u32,
    capabilities: Capabilities,
    #[serde(default)]
    unknown_keys: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Cursor<T> {
    cursor: T,
}

#[derive(Serialize, Deserialize)]
struct Deliver {
    event: Event,
    cursor: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Delivered {
    notice: Option<String>,
}

/// Hands `setup` to a channel, and notes in it the keys that the plugin does not know.
pub async fn initialize_channel(peer: &Peer, setup: &mut Setup) -> Result<Capabilities, Error> {
    let hello: Initialized = decode(initialize(peer, "channel", json!(setup)).await?)?;
    setup.unknown = hello.unknown_keys;
    Ok(hello.capabilities)
}

/// Greets the process that serves a plugin's other roles.
pub async fn initialize_service(peer: &Peer, config: Value, state_dir: &Path) -> Result<(), Error> {
    initialize(peer, "service", json!({ "config": config, "stateDir": state_dir.to_string_lossy() })).await.map(drop)
}

async fn initialize(peer: &Peer, role: &str, setup: Value) -> Result<Value, Error> {
    let hello: Value = peer.call("initialize", json!({ "version": VERSION, "role": role, "setup": setup })).await?;
    check_version(&hello).map(|()| hello)
}

/// The version is read first, since the rest of another version's greeting may not parse.
fn check_version(greeting: &Value) -> Result<(), Error> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version: theirs } = decode(greeting.clone())?;
    if theirs == VERSION {
        return Ok(());
    }
    Err(Error::permanent(format_args!(
        "the other side speaks version {theirs} of the plugin protocol and this one {VERSION}: \
         update the older of the plugin and the supervisor"
    )))
}
