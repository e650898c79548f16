//! What a service runs, whoever manages it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use nix::unistd::{User, geteuid};
use sha2::{Digest, Sha256};

use super::{Program, search_path};

/// Taken over from the shell. Other users can read a unit, so none of these may hold a secret.
const CARRIED: [&str; 10] = [
    "LANG",
    "LC_ALL",
    "TZ",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "OPENCLAW_INCLUDE_ROOTS",
    "OPENCLAW_GATEWAY_PORT",
];
/// Taken over too, unless they hold a login.
const PROXIES: [&str; 6] = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"];
/// For ending its children once it has drained.
const WIND_DOWN_SECONDS: u32 = 20;

/// No text in it has a control character.
pub struct Unit {
    pub description: String,
    pub executable: String,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<&'static str, String>,
    /// Whom a service of the whole system runs as.
    pub user: Option<String>,
    pub output: String,
    pub stop_seconds: u32,
}

impl Unit {
    pub fn of(program: &Program, is_system: bool) -> Result<Self> {
        let folders = search_path::gather(&program.user_home);
        let mut environment = BTreeMap::from([
            ("HOME", text(&program.user_home)?),
            ("PATH", text(std::env::join_paths(&folders)?)?),
            (program.state_variable, text(&program.state)?),
        ]);
        let proxies = PROXIES.into_iter().filter(|name| std::env::var(name).is_ok_and(|url| !url.contains('@')));
        let carried =
            CARRIED.into_iter().chain(proxies).filter_map(|name| Some((name, std::env::var_os(name)?.into())));
        for (name, value) in carried.chain(program.config.clone()) {
            environment.insert(name, text(value)?);
        }
        let user = || User::from_uid(geteuid()).ok().flatten().context("this user has no name to run a service under");
        Ok(Self {
            description: format!("OpenClaw {}", program.role),
            executable: text(search_path::own_program(&program.name(), &folders)?)?,
            arguments: program.arguments.iter().map(text).collect::<Result<_>>()?,
            environment,
            user: is_system.then(|| text(user()?.name)).transpose()?,
            output: text(crate::logs::service_output(&program.log()))?,
            stop_seconds: program.drain_seconds.saturating_add(WIND_DOWN_SECONDS),
        })
    }
}

/// Each state folder has a service of its own, so that a trial never replaces the real one.
pub fn instance(program: &Program) -> String {
    let state: std::path::PathBuf = program.state.components().collect();
    if state == program.user_home.join(format!(".{}", program.name())) {
        return program.role.to_owned();
    }
    format!("{}-{}", program.role, hex::encode(&Sha256::digest(state.as_os_str().as_encoded_bytes())[..4]))
}

pub fn fits(value: &OsStr) -> Option<&str> {
    value.to_str().filter(|text| !text.chars().any(char::is_control))
}

fn text(value: impl AsRef<Path>) -> Result<String> {
    let value = value.as_ref().as_os_str();
    let unfit = || format!("{value:?} cannot stand in a service's file; use a name that is plain UTF-8 on one line");
    fits(value).map(str::to_owned).with_context(unfit)
}
