//! `devices`.

use anyhow::Result;
use openclaw_protocol::client::Client;
use serde_json::{Value, json};

use super::output::{Output, listed_by, table, text};

#[derive(clap::Subcommand)]
pub enum Action {
    /// List paired devices and those that ask to be (the default)
    List,
    /// Pair a device, with the role and scopes that it asked for
    Approve {
        /// The id that `devices list` shows
        request: String,
    },
    /// Turn a request down
    Reject {
        /// The id that `devices list` shows
        request: String,
    },
    /// Unpair a device and cut its connections
    Remove {
        /// The id that `devices list` shows
        device: String,
    },
}

pub async fn run(mut client: Client, action: Option<Action>, out: Output) -> Result<()> {
    let (method, params, done) = match action.unwrap_or(Action::List) {
        Action::Approve { request } => ("device.pair.approve", json!({"requestId": request}), "Paired."),
        Action::Reject { request } => ("device.pair.reject", json!({"requestId": request}), "Rejected."),
        Action::Remove { device } => ("device.pair.remove", json!({"deviceId": device}), "Removed."),
        Action::List => {
            let devices = client.call("device.pair.list", Value::Null).await?;
            out.show(&devices, || listing(&devices));
            return Ok(());
        }
    };
    out.show(&client.call(method, params).await.map_err(listed_by("devices"))?, || done.to_owned());
    Ok(())
}

fn listing(devices: &Value) -> String {
    let request = |one: &Value| {
        ["requestId", "displayName", "platform", "remoteIp", "role", "scopes"].map(|field| text(&one[field]))
    };
    let device = |one: &Value| {
        ["deviceId", "displayName", "platform", "connected", "roles", "scopes"].map(|field| text(&one[field]))
    };
    let pending = table(
        &devices["pending"],
        "No device asks to be paired.",
        ["REQUEST", "NAME", "PLATFORM", "FROM", "ROLE", "SCOPES"],
        request,
    );
    let paired = table(
        &devices["paired"],
        "No device is paired.",
        ["DEVICE", "NAME", "PLATFORM", "CONNECTED", "ROLES", "SCOPES"],
        device,
    );
    format!("{pending}\n\n{paired}")
}
