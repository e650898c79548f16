//! `logs`: this machine's file, or the log of the supervisor that the environment or the config names.

use anyhow::Result;
use openclaw_node::logs::view::{self, Arguments};
use serde_json::json;

use super::Context;
use crate::config;

pub async fn run(context: Context, arguments: Arguments) -> Result<()> {
    // The log is needed most when the config is broken.
    let is_elsewhere = std::env::var_os("OPENCLAW_GATEWAY_URL").is_some_and(|url| !url.is_empty())
        || config::load_gateway(&context.home).await.is_ok_and(|gateway| gateway.is_remote());
    if !is_elsewhere && context.port.is_none() {
        return view::show_file(&context.home.log(), arguments, context.out.json).await;
    }
    let mut kept = None;
    let read = async |query| {
        let mut client = match kept.take() {
            Some(client) => client,
            None => context.connect().await?,
        };
        let tail = client.call("logs.tail", json!(query)).await?;
        kept = Some(client);
        Ok(serde_json::from_value(tail)?)
    };
    view::show(read, arguments, context.out.json).await
}
