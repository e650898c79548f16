//! `dashboard`.

use anyhow::Result;
use serde_json::json;

use super::Context;
use super::output::{qr_code, text};

#[derive(clap::Args)]
pub struct Arguments {
    /// For another device: a link to the gateway's TLS listener, and its QR code
    #[arg(long, conflicts_with = "url")]
    phone: bool,
    /// For another device, through a proxy or tunnel at this address
    #[arg(long)]
    url: Option<String>,
    /// OpenClaw's; no browser is opened either way
    #[arg(long, hide = true)]
    no_open: bool,
}

pub async fn run(context: Context, Arguments { phone, url, .. }: Arguments) -> Result<()> {
    let link = context.connect().await?.call("page.link.create", json!({"url": url, "local": !phone})).await?;
    let (address, is_local) = (text(&link["url"]), link["isLocal"] == true);
    anyhow::ensure!(
        !(phone && is_local),
        "no other device can reach the gateway over TLS. Set gateway.bind to \"lan\" and gateway.tls.enabled to true, \
         or give your proxy's address with --url"
    );
    let picture = qr_code(&address).filter(|_| !is_local).unwrap_or_default();
    context.out.show(&link, || format!("{picture}This link signs one browser in, within ten minutes:\n\n  {address}"));
    Ok(())
}
