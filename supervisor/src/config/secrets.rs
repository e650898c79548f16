//! Secret references: `{ source: "env" | "file" | "exec", provider, id }` in place of a string.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use openclaw_sandbox::{Confinement, Launch};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::KeyPath;
use super::document::read_bounded;
use super::variables::{Variables, unset};
use crate::home::Home;
use crate::redact;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SecretSettings {
    providers: BTreeMap<String, Provider>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Provider {
    source: Source,
    /// The variables that an `env` provider may read.
    allowlist: Option<Vec<String>>,
    path: Option<String>,
    #[serde(default)]
    mode: FileMode,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    pass_env: Vec<String>,
    /// False lets the command print the bare secret.
    json_only: Option<bool>,
    timeout_ms: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    Env,
    File,
    Exec,
    Store,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
enum FileMode {
    #[default]
    Json,
    SingleValue,
}

#[derive(Deserialize)]
pub struct Reference {
    source: Source,
    provider: Option<String>,
    id: String,
}

impl Reference {
    pub fn runs_a_command(&self) -> bool {
        self.source == Source::Exec
    }
}

/// Every reference in `value`, with its place.
pub fn references(value: &Value, path: &KeyPath) -> Vec<(KeyPath, Reference)> {
    match (Reference::deserialize(value), value) {
        (Ok(reference), Value::Object(_)) => vec![(path.clone(), reference)],
        (_, Value::Object(members)) => {
            members.iter().flat_map(|(key, member)| references(member, &path.child(key))).collect()
        }
        _ => Vec::new(),
    }
}

/// Has every credential that is written out in `value` masked from now on.
pub fn remember_literals(value: &Value) {
    // Not a bare "key", which would take in session keys.
    const ENDINGS: [&str; 9] =
        ["apikey", "privatekey", "secretkey", "_key", "-key", "token", "password", "secret", "authorization"];
    for (key, member) in value.as_object().into_iter().flatten() {
        match member.as_str() {
            Some(text) if ENDINGS.iter().any(|ending| key.to_ascii_lowercase().ends_with(ending)) => {
                redact::remember(text)
            }
            _ => remember_literals(member),
        }
    }
}

impl SecretSettings {
    /// What an agent must neither read nor replace.
    pub fn files(&self, home: &Home) -> impl Iterator<Item = PathBuf> {
        self.providers.values().filter_map(|provider| provider.path.as_deref()).map(|path| home.resolve(path))
    }

    /// No error quotes what a file held or a command printed.
    pub async fn resolve(&self, reference: &Reference, home: &Home, variables: &Variables) -> Result<String> {
        let Reference { source, id, .. } = reference;
        let name = reference.provider.as_deref().unwrap_or("default");
        let provider = self.providers.get(name).filter(|provider| provider.source == *source);
        let secret = match (source, provider) {
            (Source::Env, provider) => {
                let allowlist = provider.and_then(|provider| provider.allowlist.as_ref());
                ensure!(
                    allowlist.is_none_or(|names| names.contains(id)),
                    "{id} is not in secrets.providers.{name}.allowlist"
                );
                variables.get(id).ok_or_else(|| anyhow!(unset(id)))?
            }
            (Source::Store, _) => {
                bail!("the secret source \"store\" is not supported; use \"env\", \"file\" or \"exec\"")
            }
            (_, None) => bail!("secrets.providers has no provider \"{name}\" with that source"),
            (Source::File, Some(provider)) => provider.read(id, home)?,
            (Source::Exec, Some(provider)) => provider.run(name, id, home, variables).await?,
        };
        ensure!(!secret.is_empty(), "the secret {id} is empty");
        redact::remember(&secret);
        Ok(secret)
    }
}

impl Provider {
    fn read(&self, id: &str, home: &Home) -> Result<String> {
        let path = home.resolve(self.path.as_deref().context("its provider has no path")?);
        let text = read_bounded(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        match self.mode {
            FileMode::SingleValue => Ok(text.to_owned()),
            FileMode::Json => {
                let document: Value = serde_json::from_str(text).map_err(|error| {
                    anyhow!(
                        "{}:{}: not valid JSON; for a bare secret set mode: \"singleValue\"",
                        path.display(),
                        error.line()
                    )
                })?;
                let secret = document.pointer(id).and_then(Value::as_str);
                secret
                    .map(str::to_owned)
                    .with_context(|| format!("{} has no string at the JSON pointer {id}", path.display()))
            }
        }
    }

    /// Unconfined, since it is the user's own program and needs their keychain.
    async fn run(&self, name: &str, id: &str, home: &Home, variables: &Variables) -> Result<String> {
        let command = home.resolve(self.command.as_deref().context("its provider has no command")?);
        let mut launch = Launch::new(&command, "/", Confinement::Unconfined);
        launch.args = self.args.iter().map(Into::into).collect();
        let passed = self.pass_env.iter().filter_map(|name| Some((name.clone(), variables.get(name)?)));
        launch.env = passed.chain(self.env.clone()).map(|(name, value)| (name.into(), value.into())).collect();

        let exchange = async {
            let mut child = openclaw_sandbox::spawn(launch).await?;
            drop(child.stderr.take().map(|mut noise| {
                tokio::spawn(async move { tokio::io::copy(&mut noise, &mut tokio::io::sink()).await })
            }));
            if let Some(mut stdin) = child.stdin.take() {
                // A command that prints one fixed secret need not read this.
                let _ = stdin
                    .write_all(json!({"protocolVersion": 1, "provider": name, "ids": [id]}).to_string().as_bytes())
                    .await;
            }
            let mut output = String::new();
            child.stdout.take().context("it has no output")?.take(MAX_OUTPUT_BYTES).read_to_string(&mut output).await?;
            let ending = child.wait().await;
            ensure!(ending.status.success(), "it ended with {}", ending.status);
            Ok(output)
        };
        let limit = Duration::from_millis(self.timeout_ms.unwrap_or(10_000).into());
        let output = tokio::time::timeout(limit, exchange).await;
        let output = output.unwrap_or_else(|_| Err(anyhow!("no answer within {limit:?}; raise its timeoutMs")));
        let output = output.with_context(|| format!("the secret command {} failed", command.display()))?;

        match serde_json::from_str::<Value>(&output).ok().filter(Value::is_object) {
            None if self.json_only == Some(false) => Ok(output.trim().to_owned()),
            answer => answer.and_then(|answer| answer["values"][id].as_str().map(str::to_owned)).with_context(|| {
                format!("{} did not print {{\"protocolVersion\":1,\"values\":{{{id:?}:\"...\"}}}}", command.display())
            }),
        }
    }
}
