//! `models`. Only `status` and `reset` need a running supervisor.

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};
use serde_json::{Value, json};

use super::output::{local_time, table, text};
use super::{Context, progress};
use crate::config::{Secrets, Settings};
use crate::models::profiles::{Grant, Profile, Profiles};
use crate::models::{Tokens, catalogue, provider};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the models that the config names (the default)
    List {
        /// As this agent sees them
        #[arg(long)]
        agent: Option<String>,
    },
    /// Choose the model, in the config file
    Set(catalogue::Set),
    /// Ask providers which models they have
    Scan(catalogue::Scan),
    /// Show the keys, models and providers that are set aside after failures
    Status,
    /// Put all that is set aside back in use
    Reset,
    /// Keep keys and tokens outside the config
    #[command(subcommand)]
    Auth(Auth),
}

#[derive(clap::Subcommand)]
enum Auth {
    /// List the profiles
    List,
    /// Store the key or token that is on stdin
    Add(Add),
    /// Delete a profile
    Remove {
        /// The id that `models auth list` shows
        id: String,
    },
}

#[derive(clap::Args)]
struct Add {
    /// The provider, such as openai
    provider: String,
    /// Tells several of one provider apart
    #[arg(long, default_value = "default")]
    name: String,
    /// It is a bearer token, not an API key
    #[arg(long)]
    token: bool,
    /// Where it is traded for a short-lived token
    #[arg(long)]
    token_url: Option<url::Url>,
    /// It is an OAuth refresh token, issued to this client
    #[arg(long, requires = "token_url")]
    client_id: Option<String>,
}

pub async fn run(context: Context, arguments: Arguments) -> Result<ExitCode> {
    let (out, settings) = (context.out, || Settings::load(&context.home, Secrets::All));
    match arguments.action.unwrap_or(Action::List { agent: None }) {
        Action::List { agent } => {
            let settings = settings().await?;
            let agent = agent.map(|id| settings.agent(&id)).transpose()?;
            let listing = catalogue::list(&settings, agent.unwrap_or(settings.default_agent()));
            out.show(&listing, || models_table(&listing["models"]));
        }
        Action::Set(wish) => {
            let set = catalogue::set(&settings().await?, &wish)?;
            out.show(&set, || format!("{} is now {}.", text(&set["setting"]), text(&set["model"])));
        }
        Action::Scan(wish) => {
            let (settings, tokens) = (settings().await?, Tokens::default());
            let found = progress::during("Asking the providers", catalogue::scan(&settings, &tokens, &wish)).await?;
            out.show(&found, || describe_scan(&found));
        }
        Action::Status => {
            let status = context.connect().await?.call("models.status", Value::Null).await?;
            let row = |it: &Value| {
                [text(&it["subject"]), text(&it["state"]), local_time(&it["untilMs"]), text(&it["reason"])]
            };
            out.show(&status, || {
                table(&status["resting"], "Nothing is set aside.", ["WHAT", "STATE", "UNTIL", "WHY"], row)
            });
        }
        Action::Reset => {
            let reset = context.connect().await?.call("models.reset", Value::Null).await?;
            out.show(&reset, || format!("Put back in use: {}.", reset["cleared"]));
        }
        Action::Auth(Auth::List) => {
            let stored = Profiles::read(&context.home)?.profiles;
            let listed: Value =
                stored.iter().map(|(id, it)| json!({"id": id, "provider": it.provider(), "type": it.kind()})).collect();
            let row = |it: &Value| ["id", "provider", "type"].map(|key| text(&it[key]));
            out.show(&listed, || table(&listed, "No profiles.", ["ID", "PROVIDER", "TYPE"], row));
        }
        Action::Auth(Auth::Add(add)) => {
            let id = store(&Settings::load(&context.home, Secrets::None).await?, add)?;
            out.show(&json!({"id": id}), || format!("Stored {id}."));
        }
        Action::Auth(Auth::Remove { id }) => {
            let missing = || format!("there is no profile {id}; `models auth list` shows them");
            Profiles::change(&context.home, |profiles| profiles.shift_remove(&id).with_context(missing))?;
            out.show(&json!({"id": id}), || format!("Removed {id}."));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn whole_name(provider: &Value, model: &Value) -> String {
    format!("{}/{}", text(provider), text(&model["id"]))
}

fn models_table(models: &Value) -> String {
    table(models, "No models.", ["MODEL", "ALIAS", "ROLE", "RUNTIME", "WINDOW", "ACCESS"], |model| {
        let access = match (&model["problem"], text(&model["credentials"])) {
            (Value::String(problem), _) => problem.clone(),
            _ if model["available"] == false => "not signed in".to_owned(),
            (_, names) if names.is_empty() => "-".to_owned(),
            (_, names) => names,
        };
        let [alias, role, runtime, window] = ["alias", "role", "runtime", "contextWindow"].map(|key| text(&model[key]));
        [whole_name(&model["provider"], model), alias, role, runtime, window, access]
    })
}

fn describe_scan(found: &Value) -> String {
    let describe = |it: &Value| {
        let none = format!(
            "{}: {}",
            text(&it["provider"]),
            it["error"].as_str().map_or("no models".into(), |_| text(&it["error"]))
        );
        let row = |model: &Value| [whole_name(&it["provider"], model), text(&model["contextWindow"])];
        table(&it["models"], &none, ["MODEL", "WINDOW"], row)
    };
    let mut parts: Vec<_> = found["providers"].as_array().into_iter().flatten().map(describe).collect();
    parts.extend(
        parts.is_empty().then(|| "No provider is configured or has a key, and Ollama is not running.".to_owned()),
    );
    parts.extend((found["saved"] != 0).then(|| format!("Added {} to the config.", found["saved"])));
    parts.join("\n\n")
}

fn store(settings: &Settings, add: Add) -> Result<String> {
    let Add { provider: id, name, token, token_url, client_id } = add;
    let is_known = settings.config.models.providers.contains_key(&id) || !matches!(provider(settings, &id), Ok(None));
    ensure!(is_known, "the provider \"{id}\" is unknown; define it under models.providers first");
    ensure!(token_url.is_none() || client_id.is_some() || id == "github-copilot", "--token-url needs --client-id");
    let (secret, token_url, provider) = (read_secret()?, token_url.map(String::from), id.clone());
    let profile = match (client_id, token_url) {
        (Some(client_id), Some(token_url)) => {
            Profile::Oauth(Grant { provider, refresh: secret, token_url, client_id, ..Grant::default() })
        }
        (_, None) if !token => Profile::ApiKey { provider, key: secret },
        (_, token_url) => Profile::Token { provider, token: secret, token_url },
    };
    let id = format!("{id}:{name}");
    Profiles::change(&settings.home, |profiles| Ok(profiles.insert(id.clone(), profile)))?;
    Ok(id)
}

/// From stdin, since arguments show in the list of processes and in the shell's history.
fn read_secret() -> Result<String> {
    let terminal = stdin().is_terminal().then(|| tcgetattr(stdin())).transpose()?;
    if let Some(mut quiet) = terminal.clone() {
        eprint!("Paste it, and press Enter: ");
        quiet.local_flags.remove(LocalFlags::ECHO);
        quiet.local_flags.insert(LocalFlags::ECHONL);
        tcsetattr(stdin(), SetArg::TCSANOW, &quiet)?;
    }
    let mut line = String::new();
    let read = stdin().read_line(&mut line);
    terminal.map(|before| tcsetattr(stdin(), SetArg::TCSANOW, &before)).transpose()?;
    read.context("cannot read the key from stdin")?;
    let secret = line.trim_start_matches('\u{feff}').trim();
    let is_one_word = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(is_one_word, "expected the key or token on stdin, as one line with no spaces");
    Ok(secret.to_owned())
}
