//! `node.json5`: what this machine's owner allows. No message from a supervisor changes it.

use std::io::{self, Read};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::SandboxSettings;
use crate::browser::BrowserSettings;
use crate::paths::{absolute, follow};

const MAX_BYTES: u64 = 2 << 20;
const DEFAULT_ROOT: &str = "~/openclaw-work";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeConfig {
    /// What it asks to be called when it pairs.
    pub name: Option<String>,
    /// Once loaded these are real paths, and there is at least one. Work starts in the first.
    pub roots: Vec<PathBuf>,
    pub files: FileAccess,
    pub sandbox: SandboxSettings,
    pub exec: crate::service::ExecSettings,
    /// Whether an approved command may run outside the sandbox.
    pub elevated: bool,
    /// The programs that may run as agents.
    pub agents: Option<Vec<String>>,
    pub browser: BrowserSettings,
    /// Accepts `ws://` beyond loopback.
    pub allow_plaintext: bool,
    pub ping_seconds: NonZeroU16,
    pub drain_seconds: u32,
    pub logging: crate::logs::LogSettings,
}

/// What the file commands may do inside the roots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileAccess {
    None,
    Ro,
    Rw,
}

impl Default for NodeConfig {
    fn default() -> Self {
        Self {
            name: None,
            roots: vec![DEFAULT_ROOT.into()],
            files: FileAccess::Rw,
            sandbox: SandboxSettings::default(),
            exec: Default::default(),
            elevated: false,
            agents: None,
            browser: BrowserSettings::default(),
            allow_plaintext: false,
            ping_seconds: NonZeroU16::MIN.saturating_add(14),
            drain_seconds: 25,
            logging: Default::default(),
        }
    }
}

impl NodeConfig {
    /// Returns the warnings too. A file that is not there holds the defaults, unless it is `required`.
    pub(super) fn load(file: &Path, required: bool, user_home: &Path) -> Result<(Self, Vec<String>)> {
        let place = file.display();
        let mut text = String::new();
        match std::fs::File::open(file).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !required && !file.is_symlink() => {
                text.push_str("{}");
            }
            read => ensure!(
                read.with_context(|| format!("cannot read {place}"))? as u64 <= MAX_BYTES,
                "{place} is over the limit of 2 MiB"
            ),
        }
        let text = text.trim_start_matches('\u{feff}');
        ensure!(!text.trim().is_empty(), "{place}: the file is empty; for no settings, write {{}}");
        json5::from_str::<IgnoredAny>(text).map_err(|error| anyhow!("{place}: {error}"))?;

        let mut warnings = Vec::new();
        let mut note = |key: serde_ignored::Path| warnings.push(format!("{place}: {key}: not supported, and ignored"));
        let mut source = json5::Deserializer::from_str(text);
        let mut config: Self =
            serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut source, &mut note))
                .map_err(|error| anyhow!("{place}: {error}"))?;
        config.roots = real_roots(&config.roots, user_home).with_context(|| format!("{place}: roots"))?;
        Ok((config, warnings))
    }
}

fn real_roots(written: &[PathBuf], user_home: &Path) -> Result<Vec<PathBuf>> {
    ensure!(!written.is_empty(), "name at least one folder; `files` and `exec` can close it");
    let real = |root: &PathBuf| {
        ensure!(root.is_absolute() || root.starts_with("~"), "{root:?}: expected a path that starts with / or ~/");
        let path = absolute(root, user_home, user_home);
        let is_ours_to_make = root == Path::new(DEFAULT_ROOT) && path.symlink_metadata().is_err();
        ensure!(path.is_dir() || is_ours_to_make, "{} is not a folder; create it, or name another", path.display());
        Ok(follow(&path)?.real)
    };
    written.iter().map(real).collect()
}
