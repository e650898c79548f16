//! `config`: reads, checks and changes the config file, with no supervisor running.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use openclaw_policies::display::escape;
use serde_json::{Value, json};

use super::Context;
use super::output::print;
use crate::config::hiding::{Hidden, PLACEHOLDER, without_secrets};
use crate::config::schema::Place;
use crate::config::{self, KeyPath, Mistake, Schema, Secrets, Settings, edit, typed};
use crate::gate::Grants;
use crate::home::Home;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Exit 0 if the config is usable, with a warning for each setting that is ignored
    #[command(alias = "validate")]
    Check,
    /// Print a setting as it is written, or the whole config. Secrets are hidden
    Get {
        /// Such as gateway.port, bindings[0] or 'agents.defaults.models["openai/gpt-5.5"]'
        path: Option<KeyPath>,
        /// Show secrets too
        #[arg(long)]
        reveal: bool,
    },
    /// Change a setting, if the config is valid with it. Comments and layout stay
    Set {
        /// Such as gateway.port or tools.exec.deny[0]
        path: KeyPath,
        /// JSON5 or plain text, or - to read it from standard input, which keeps a secret out of your history
        #[arg(allow_negative_numbers = true)]
        value: String,
        /// Refuse a value that is not JSON5, instead of taking it as text
        #[arg(long)]
        strict_json: bool,
        /// Write a key that nothing here reads
        #[arg(long)]
        force: bool,
    },
    /// Remove a setting, so that its default holds
    Unset {
        /// Such as gateway.port or tools.exec.deny[0]
        path: KeyPath,
    },
    /// Print the config's JSON Schema, for an editor or a validator
    Schema,
    /// Print the path of the config file
    File,
}

pub async fn run(Context { home, out, .. }: Context, action: Action) -> Result<()> {
    let file = home.config.to_string_lossy();
    let warn = |warnings: &[String]| {
        warnings.iter().filter(|_| !out.json).for_each(|warning| eprintln!("warning: {}", escape(warning)));
    };
    match action {
        Action::Check => {
            let settings = Settings::load(&home, Secrets::All).await?;
            Grants::open(&home)?;
            warn(&settings.warnings);
            out.show(&json!({"ok": true, "path": file, "warnings": settings.warnings}), || {
                if settings.has_config_file {
                    format!("{file} is usable.")
                } else {
                    format!("There is no {file}, so the defaults hold.")
                }
            });
        }
        Action::Get { path, reveal } => {
            let value = get(&home, &path.unwrap_or_default(), reveal)?;
            out.show(&value, || value.as_str().map_or_else(|| format!("{value:#}"), escape));
        }
        Action::Set { path, value, strict_json, force } => {
            let schema = Schema::derive();
            if !force {
                require_known(&schema, &path)
                    .map_err(|unknown| anyhow!("{unknown}. To write it anyway, add --force"))?;
            }
            let value = parse_value(value, &schema.at(&path), strict_json)?;
            let warnings = change(&home, &schema, &path, Some(&value)).await?;
            warn(&warnings);
            out.show(&json!({"ok": true, "path": path.to_string(), "warnings": warnings}), || format!("Set {path}."));
        }
        Action::Unset { path } => {
            get(&home, &path, true)?;
            let warnings = change(&home, &Schema::derive(), &path, None).await?;
            warn(&warnings);
            out.show(&json!({"ok": true, "path": path.to_string(), "warnings": warnings}), || {
                format!("Removed {path}.")
            });
        }
        Action::Schema => print(format_args!("{:#}", Schema::derive().0)),
        Action::File => out.show(&json!({"path": file, "exists": home.config.exists()}), || file.to_string()),
    }
    Ok(())
}

fn get(home: &Home, path: &KeyPath, reveal: bool) -> Result<Value> {
    let (mut root, schema) = (config::read_as_written(home)?.0, Schema::derive());
    if !reveal {
        root = without_secrets(&root, &schema)?;
    }
    let Some(value) = path.find(&mut root) else {
        require_known(&schema, path)?;
        bail!("{path} is not set, so its default holds");
    };
    Ok(value.take())
}

fn require_known(schema: &Schema, path: &KeyPath) -> Result<()> {
    let Place::Unknown { parent, depth } = schema.at(path) else { return Ok(()) };
    // A plugin's own keys are the plugin's to check.
    let channel = schema.at(&KeyPath(path.0.iter().take(2).cloned().collect()));
    if path.0[0] == "channels"
        && matches!(channel, Place::Setting(channel) if channel["properties"]["plugin"].is_object())
    {
        return Ok(());
    }
    let (wrong, above) = (KeyPath(path.0[..=depth].to_vec()), KeyPath(path.0[..depth].to_vec()));
    let keys: Vec<_> = parent["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect();
    match similar::get_close_matches(path.0[depth].as_str(), &keys, 1, 0.7).first() {
        Some(close) => bail!("there is no setting {wrong}; the closest is {}", above.child(close)),
        None if parent["items"].is_object() => {
            bail!("{above} is a list; name an item by its position, as in {above}[0]")
        }
        None if keys.is_empty() => bail!("there is no setting {wrong}, since {above} holds no keys"),
        None => bail!("there is no setting {wrong}; the keys there are {}", keys.join(", ")),
    }
}

fn parse_value(given: String, place: &Place, strict_json: bool) -> Result<Value> {
    let given = match given.as_str() {
        "-" => {
            let read = std::io::read_to_string(std::io::stdin()).context("cannot read the value")?;
            read.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()
        }
        _ => given,
    };
    typed::value(given, place, strict_json)
}

/// Returns the warnings that the change brings.
async fn change(home: &Home, schema: &Schema, path: &KeyPath, value: Option<&Value>) -> Result<Vec<String>> {
    let _lock = edit::lock(home)?;
    let before = edit::read(home)?.unwrap_or_else(|| edit::EMPTY.to_owned());
    let mut after = edit::with_value(home, &before, path, value)?;
    if value.is_some_and(|value| value.to_string().contains(PLACEHOLDER)) {
        let restored = Hidden::find(&before, schema)?.restore(&after);
        after = restored.map_err(|problem| anyhow!("{}:{problem}", home.config.display()))?;
    }
    let load = |text| Settings::load_text(home, Secrets::Trial, Some(text));
    let is_here = |error: &anyhow::Error| {
        error
            .downcast_ref::<Mistake>()
            .map(|Mistake { path: wrong, .. }| wrong.starts_with(path) || path.starts_with(wrong))
    };
    let hidden = Hidden::find(&after, schema)?;
    let warnings = match (load(&before).await, load(&after).await) {
        (old, Ok(new)) => {
            // An edit moves lines, so only what follows the line number is compared.
            let gist = |warning: &str| warning.split_once(": ").map(|(_, gist)| gist.to_owned());
            let known: Vec<_> = old.iter().flat_map(|old| &old.warnings).map(|warning| gist(warning)).collect();
            new.warnings.into_iter().filter(|warning| !known.contains(&gist(warning))).collect()
        }
        // Several mistakes can be mended one at a time.
        (Err(old), Err(new)) if is_here(&old) == Some(true) && is_here(&new) == Some(false) => {
            vec![format!("the config has a further mistake: {new:#}")]
        }
        (_, Err(error)) => bail!("nothing was changed: {}", hidden.scrub(&format!("{error:#}"))),
    };
    ensure!(edit::read(home)?.is_none_or(|now| now == before), "the config changed meanwhile; try again");
    edit::write(home, &after)?;
    Ok(warnings.iter().map(|warning| hidden.scrub(warning)).collect())
}
