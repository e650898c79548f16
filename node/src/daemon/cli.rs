//! The node's command line.

use std::io::Write;
use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};
use openclaw_protocol::client::ClientError;
use openclaw_protocol::dial::Fingerprint;
use openclaw_protocol::handshake::Credentials;
use openclaw_protocol::invite::JoinCode;
use serde_json::json;

use super::Host;
use super::dialer::{Dialer, unreachable};
use super::host::Home;
use super::pairing::Pairing;
use super::work::Work;
use crate::autostart;
use crate::command_line::{self, completion};
use crate::logs::{self, Milestone};

/// Lends this machine to an openclaw-supervisor, within the limits that you set in node.json5.
#[derive(Parser)]
#[command(name = "openclaw-node", version = env!("OPENCLAW_BUILD"), after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

const NOT_PAIRED: &str = "this node is not paired. Run `openclaw-supervisor nodes invite` on the supervisor's machine, and here the command that it prints";

const AFTER_HELP: &str = "\
Environment:
  OPENCLAW_NODE_HOME       the state folder (~/.openclaw-node)
  OPENCLAW_NODE_CONFIG     the config file (node.json5 in the state folder)
  OPENCLAW_NODE_JOIN_CODE  a code for `join`, and for `run` unless it is paired already
  OPENCLAW_GATEWAY_TOKEN   the gateway's token, to pair by hand with --url";

#[derive(Subcommand)]
enum Command {
    /// Pair with the code from `openclaw-supervisor nodes invite`, and then serve
    Join {
        /// [default: $OPENCLAW_NODE_JOIN_CODE, which other users of this machine cannot see]
        code: Option<String>,
        /// Exit once paired; `run` serves later
        #[arg(long)]
        pair_only: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Serve in the foreground
    Run(Options),
    /// Check this node, test its sandbox, and name the fix for each fault
    Doctor {
        #[command(flatten)]
        options: crate::doctor::Options,
        /// Print JSON instead of text
        #[arg(long)]
        json: bool,
    },
    /// Check the config, and show what this node is paired with and what it opens
    Status {
        /// Print JSON instead of text
        #[arg(long)]
        json: bool,
    },
    /// Have launchd or systemd keep this node running
    Service {
        #[command(flatten)]
        arguments: autostart::Arguments,
        /// With install: answer /healthz and /readyz on this address
        #[arg(long, global = true, value_name = "ADDRESS")]
        health: Option<SocketAddr>,
        /// Print JSON instead of text
        #[arg(long, global = true)]
        json: bool,
    },
    /// Print the latest records of the log
    Logs {
        #[command(flatten)]
        arguments: logs::view::Arguments,
        /// Print one JSON record a line
        #[arg(long)]
        json: bool,
    },
    /// Print the script that completes commands in your shell
    #[command(alias = "completions")]
    Completion(completion::Arguments),
}

#[derive(Args)]
struct Options {
    /// The gateway's address, in place of the one in the code or from the last time
    #[arg(long)]
    url: Option<String>,
    /// The SHA-256 of the one certificate to trust
    #[arg(long)]
    tls_fingerprint: Option<Fingerprint>,
    /// The name to pair under, in place of the host's
    #[arg(long)]
    name: Option<String>,
    /// Answer /healthz and /readyz on this address, such as 0.0.0.0:8080
    #[arg(long, value_name = "ADDRESS")]
    health: Option<SocketAddr>,
}

pub fn main() -> ExitCode {
    let Arguments { command } = command_line::parse(include_str!("examples.txt"));
    logs::init(|text| text.into());

    let given = variable("OPENCLAW_NODE_JOIN_CODE");
    let mut exit = ExitCode::SUCCESS;
    let done = Home::from_env().and_then(|home| match command {
        Command::Join { code, pair_only, options } => {
            let Some(code) = code.or(given) else {
                let problem = "join needs the code that `openclaw-supervisor nodes invite` prints";
                Arguments::command().error(ErrorKind::MissingRequiredArgument, problem).exit()
            };
            start(home, Some(&code), true, pair_only, options)
        }
        Command::Run(options) => start(home, given.as_deref(), false, false, options),
        Command::Doctor { options, json } => runtime().map_err(Into::into).map(|runtime| {
            exit = runtime.block_on(super::doctor::run(&home, &options, json));
        }),
        Command::Completion(it) => {
            completion::print(it, Arguments::command());
            Ok(())
        }
        Command::Status { json } => status(&home, json),
        Command::Service { arguments, health, json } => {
            ensure!(!arguments.installs() || Pairing::read(&home.state)?.is_some(), NOT_PAIRED);
            autostart::run(&home.as_service(health), arguments, json)
        }
        Command::Logs { arguments, json } => runtime()?.block_on(logs::view::show_file(&home.log(), arguments, json)),
    });
    if let Err(error) = &done {
        logs::mark(Milestone::Failed, &format!("{error:#}"));
        eprintln!("error: {error:#}");
    }
    done.map_or(ExitCode::FAILURE, |()| exit)
}

fn start(home: Home, code: Option<&str>, impatient: bool, pair_only: bool, options: Options) -> Result<()> {
    let code = code.map(JoinCode::decode).transpose()?;
    openclaw_sandbox::prepare_daemon().context("cannot protect this process")?;
    let host = Host::open(home)?;
    let mut dialer = dialer(&host, code, impatient, &options)?;
    let runtime = runtime()?;
    let done = runtime.block_on(async {
        if !pair_only {
            return super::serve(host, dialer, options.health).await;
        }
        match dialer.connect(&Work::new(host.clone(), super::capabilities(&host)?)).await? {
            Err(ClientError::Link(cause)) => return Err(unreachable(&cause)),
            outcome => outcome.context("cannot pair")?,
        };
        print("Paired. `openclaw-node run` serves.");
        Ok(())
    });
    runtime.shutdown_background();
    done
}

/// One thread is plenty to wait with, and keeps an idle node small.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn dialer(host: &Host, code: Option<JoinCode>, impatient: bool, options: &Options) -> Result<Dialer> {
    let (token, password) = (variable("OPENCLAW_GATEWAY_TOKEN"), variable("OPENCLAW_GATEWAY_PASSWORD"));
    let is_introduced = code.is_some() || token.is_some() || password.is_some();
    let mut pin = options.tls_fingerprint.or(code.as_ref().and_then(|code| code.tls_fingerprint));
    let earlier = match Pairing::read(&host.state) {
        // For `join`, the code alone says which certificate to trust.
        read if impatient => read.ok().flatten().filter(|earlier| earlier.tls_fingerprint == pin),
        read => read?,
    };
    // With nothing to pair by, another address means that the same gateway has moved.
    if !is_introduced && options.url.as_ref().is_some_and(|url| !url.starts_with("ws://")) {
        pin = pin.or(earlier.as_ref().and_then(|earlier| earlier.tls_fingerprint));
    }
    let urls = options.url.clone().map(|url| vec![url]).or(code.as_ref().map(JoinCode::addresses));
    let urls = urls
        .or(earlier.as_ref().map(|earlier| earlier.urls.clone()))
        .filter(|urls| !urls.is_empty())
        .context(NOT_PAIRED)?;
    let pairing = Pairing::new(&urls, pin, earlier)?;
    let introduction = match code {
        Some(code) => Some(Credentials { bootstrap_token: Some(code.bootstrap_token), ..Credentials::default() }),
        // A gateway may need no secret at all, and says so if it does.
        None => (is_introduced || pairing.device_token.is_none()).then(|| Credentials {
            token,
            password,
            ..Credentials::default()
        }),
    };
    let hostname = || nix::unistd::gethostname().ok()?.to_str()?.split('.').next().map(str::to_owned);
    let name = options.name.clone().or(host.config().name.clone()).or_else(hostname).unwrap_or_default();
    ensure!(!name.trim().is_empty(), "this node needs a name; give one with --name");
    Ok(Dialer { name, pairing, introduction, impatient })
}

fn status(home: &Home, as_json: bool) -> Result<()> {
    let (config, pairing, id) = (home.load_config()?, Pairing::read(&home.state)?, home.key()?.map(|key| key.id()));
    let running = home.is_running();
    let (url, pin) = pairing.map_or((None, None), |pairing| (pairing.urls.into_iter().next(), pairing.tls_fingerprint));
    let sandbox = openclaw_sandbox::probe().under(config.sandbox.ceiling.unwrap_or_default());
    if as_json {
        let status = json!({"nodeId": id, "running": running, "url": url, "tlsFingerprint": pin, "state": home.state,
            "config": home.config, "roots": config.roots, "sandbox": sandbox.summary, "notEnforced": sandbox.not_enforced});
        print(&format!("{status:#}"));
        return Ok(());
    }
    let line = |label: &str, value: &dyn std::fmt::Display| print(&format!("{label:<9} {value}"));
    line("Running", if running { &"yes" } else { &"no" });
    line("Gateway", &url.as_deref().unwrap_or("none; pair with `openclaw-node join CODE`"));
    pin.iter().for_each(|pin| line("Pinned", pin));
    id.iter().for_each(|id| line("Node", id));
    line("Config", &home.config.display());
    config.roots.iter().for_each(|root| line("Root", &root.display()));
    line("Sandbox", &sandbox.summary);
    sandbox.not_enforced.iter().for_each(|gap| line("", &format!("not enforced: {gap}")));
    Ok(())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// A reader that has gone, as `head` does, is no error.
fn print(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
