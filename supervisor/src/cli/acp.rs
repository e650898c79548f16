//! `acp`: an agent for editors, on stdin and stdout.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use openclaw_acp::agent::{self, schema};

use super::Context;
use super::connection::{self, Given};
use crate::editors::bridge::{self, Options, Provenance};
use crate::editors::local;

#[derive(clap::Args)]
pub struct Arguments {
    /// The agent that new sessions start with
    #[arg(long)]
    agent: Option<String>,
    /// Use this session for every new thread
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    /// The same, by the label of a session that exists
    #[arg(long, value_name = "LABEL", conflicts_with = "session")]
    session_label: Option<String>,
    /// Fail if that session does not exist
    #[arg(long)]
    require_existing: bool,
    /// Start a fresh conversation in that session
    #[arg(long)]
    reset_session: bool,
    /// Say where each message came from
    #[arg(long, value_enum, default_value = "off")]
    provenance: Provenance,
    #[command(flatten)]
    remote: Remote,
    /// OpenClaw's flags, which change nothing here.
    #[arg(long, hide = true)]
    no_prefix_cwd: bool,
    #[arg(long, short, hide = true)]
    verbose: bool,
    #[arg(long, hide = true)]
    launch: bool,
}

/// Which supervisor a server for editors talks to.
#[derive(clap::Args)]
pub struct Remote {
    /// A supervisor on another machine, in place of gateway.remote.url
    #[arg(long, env = "OPENCLAW_GATEWAY_URL", global = true)]
    url: Option<String>,
    /// The credential. Other users can see it in the process list, so prefer --token-file
    #[arg(long, alias = "password", global = true)]
    token: Option<String>,
    /// A file that holds the credential
    #[arg(long, alias = "password-file", value_name = "FILE", conflicts_with = "token", global = true)]
    token_file: Option<PathBuf>,
    /// Never start a supervisor on this machine
    #[arg(long, global = true)]
    no_start: bool,
}

impl Remote {
    pub fn url(&self) -> Option<String> {
        self.url.clone().filter(|url| !url.is_empty())
    }

    pub fn may_start(&self) -> bool {
        !self.no_start && self.url().is_none()
    }

    /// An editor's settings pass through no shell, so `~` is expanded here.
    pub fn secret(&self, context: &Context) -> Result<Option<String>> {
        let Some(path) = &self.token_file else { return Ok(self.token.clone()) };
        let path = path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| context.home.user.join(rest));
        let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(text.trim_start_matches('\u{feff}').trim().to_owned()))
    }
}

pub async fn run(context: Context, arguments: Arguments) -> Result<ExitCode> {
    let (Context { home, port, .. }, remote) = (&context, &arguments.remote);
    if arguments.launch {
        return local::launch(home, *port).await.map(|()| ExitCode::SUCCESS);
    }
    let given = Given { url: remote.url(), secret: remote.secret(&context)?, client: Some("acp") };
    let connect = async |may_start: bool| {
        if may_start && remote.may_start() {
            local::ensure_running(home, *port).await?;
        }
        connection::connect_given(home, *port, &given).await
    };
    let options = Options {
        agent: arguments.agent,
        session: arguments.session,
        label: arguments.session_label,
        require_existing: arguments.require_existing,
        reset: arguments.reset_session,
        provenance: arguments.provenance,
    };
    let about = schema::Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    let work = async |editor, requests| bridge::run(editor, requests, options, connect).await;
    agent::serve(tokio::io::stdin(), tokio::io::stdout(), about, work).await?;
    Ok(ExitCode::SUCCESS)
}
