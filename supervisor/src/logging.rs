//! The log: one line an event on standard error, with secrets masked.

use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::redact;

/// `OPENCLAW_LOG_LEVEL` sets the level. Libraries only ever warn, as their debug lines hold whole frames.
pub fn init() {
    let level = std::env::var("OPENCLAW_LOG_LEVEL").ok().and_then(|level| level.parse().ok());
    let filter = Targets::new()
        .with_target("openclaw", level.unwrap_or(LevelFilter::INFO))
        // These warn of every refusal that we send, and their errors quote URLs, which can hold keys.
        .with_targets(["agent_client_protocol", "rmcp"].map(|library| (library, LevelFilter::OFF)))
        .with_default(LevelFilter::WARN);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| Masked);
    tracing_subscriber::registry().with(lines).with(filter).init();
}

struct Masked;

impl Write for Masked {
    /// The formatter hands over one whole event at a time. A closed stderr must not stop the daemon.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = io::stderr().write_all(redact::text(&String::from_utf8_lossy(line)).as_bytes());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
