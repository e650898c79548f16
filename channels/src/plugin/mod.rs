//! The contract as JSON-RPC 2.0, one object a line, so that a channel can be a process in any language.

mod host;
mod peer;
mod server;

use serde::{Deserialize, Serialize};

pub use host::Plugin;
pub use server::{serve, serve_on};

use crate::{Capabilities, Event, Setup};

/// Raised only by a change that an older peer would misread. New optional fields do not raise it.
pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Initialize {
    version: u32,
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

fn check_version(theirs: u32) -> Result<(), crate::Error> {
    if theirs == VERSION {
        return Ok(());
    }
    Err(crate::Error::permanent(format_args!(
        "the other side speaks version {theirs} of the channel plugin protocol and this one {VERSION}: \
         update the older of the plugin and the supervisor"
    )))
}
