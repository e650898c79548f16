//! Reads a stranger's HTML in a confined second run of our binary. A small page can take a parser minutes and
//! gigabytes, and that must not be the supervisor's.

use std::io;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use openclaw_node::{Limits, Machine};
use openclaw_sandbox::{Confinement, Launch, Profile};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::html::{self, Page, Style};

const ARGUMENT: &str = "--read-html";
const DEADLINE: Duration = Duration::from_secs(60);
const MEMORY_MB: u64 = 512;
const MAX_REPLY_BYTES: u64 = 32 << 20;

/// Where our binary was at the start, since an upgrade unlinks the file that we run from.
static BINARY: OnceLock<Option<PathBuf>> = OnceLock::new();

/// Call at the start of `main`. If this process was started to read a page, it does that and never returns.
pub fn enter() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == ARGUMENT) {
        let serve = || -> Result<()> {
            let (style, source): (Style, String) = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
            println!("{}", serde_json::to_string(&html::readable(&style, &source)?)?);
            Ok(())
        };
        std::process::exit(serve().is_err().into());
    }
    BINARY.get_or_init(|| std::env::current_exe().ok());
}

pub async fn read(machine: &Machine, style: Style, source: String) -> Result<Page> {
    parse(machine, ARGUMENT, "the page", &serde_json::to_vec(&(style, source))?).await
}

/// Hands `input` to the parser that `argument` selects, which answers in JSON. `what` names the input in an error.
pub async fn parse<T: DeserializeOwned>(machine: &Machine, argument: &str, what: &str, input: &[u8]) -> Result<T> {
    let binary = BINARY.get().cloned().flatten().context("our own binary is unknown")?;
    let limits = Limits { memory_mb: NonZeroU64::new(MEMORY_MB), ..Limits::default() };
    // Where nothing can be confined, a session works only if its owner has accepted that.
    let confinement = match machine.protection().confines {
        true => Confinement::Confined(Profile { read: vec![binary.clone()], limits, ..Profile::default() }),
        false => Confinement::Unconfined,
    };
    let launch = Launch { args: vec![argument.into()], ..Launch::new(binary, "/", confinement) };
    let mut child = openclaw_sandbox::spawn(launch).await?;
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("the reader has no streams")?;
    let exchange = async {
        stdin.write_all(input).await.ok()?;
        drop(stdin);
        let mut reply = Vec::new();
        stdout.take(MAX_REPLY_BYTES).read_to_end(&mut reply).await.ok()?;
        serde_json::from_slice(&reply).ok()
    };
    let parsed = tokio::time::timeout(DEADLINE, exchange).await.ok().flatten();
    parsed.with_context(|| format!("{what} could not be read within {} s and {MEMORY_MB} MiB", DEADLINE.as_secs()))
}
