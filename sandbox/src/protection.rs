//! What this machine enforces, in words for the person who runs it.

use std::fmt;
use std::sync::OnceLock;

use serde::Serialize;

use crate::error::Error;
use crate::os::{self, Features};
use crate::profile::Ceiling;

/// What confined children get here. `Display` prints a summary, then one line for each protection and each gap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Protection {
    /// One line, such as "Landlock ABI 6, seccomp and namespaces".
    pub summary: String,
    /// If false, [`spawn`](crate::spawn) refuses every confined launch with [`Error::CannotConfine`].
    pub confines: bool,
    /// The Landlock version in use.
    pub landlock_abi: Option<u32>,
    pub network: NetworkGuard,
    pub enforced: Vec<String>,
    pub not_enforced: Vec<String>,
    #[serde(skip)]
    features: Option<Features>,
}

/// How a proxied child is held to its exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum NetworkGuard {
    /// It has a network of its own, whose loopback it may use freely.
    Namespace,
    /// It shares the host's network, and may use only the exit's port and the published ones.
    PortOnly,
    /// It cannot be: a proxied launch is refused.
    Unavailable,
}

impl Protection {
    pub(crate) fn new(summary: String, landlock_abi: Option<u32>, network: NetworkGuard) -> Self {
        Self { summary, confines: true, landlock_abi, network, enforced: vec![], not_enforced: vec![], features: None }
    }

    fn none(reason: &Error) -> Self {
        let not_enforced = vec!["Nothing limits what a program reads, writes or connects to.".into()];
        Self { confines: false, not_enforced, ..Self::new(reason.to_string(), None, NetworkGuard::Unavailable) }
    }

    fn of(features: Features) -> Self {
        let described = features.require().map_or_else(|reason| Self::none(&reason), |()| features.describe());
        Self { features: Some(features), ..described }
    }

    /// What is left for a profile with this ceiling.
    pub fn under(&self, ceiling: Ceiling) -> Self {
        self.features.as_ref().map_or_else(|| self.clone(), |features| Self::of(features.under(ceiling)))
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        for (heading, lines) in [("Enforced", &self.enforced), ("Not enforced", &self.not_enforced)] {
            if !lines.is_empty() {
                write!(f, "\n{heading}:")?;
            }
            lines.iter().try_for_each(|line| write!(f, "\n  - {line}"))?;
        }
        Ok(())
    }
}

/// Finds out what this kernel enforces, by trying. The first call blocks for some milliseconds.
pub fn probe() -> Protection {
    try_probe().unwrap_or_else(|error| Protection::none(&error))
}

/// Like [`probe`], but a probe that could not be run is an error. Use this to decide on less confinement: a passing
/// shortage of processes or descriptors is no kernel without Landlock.
pub fn try_probe() -> Result<Protection, Error> {
    features().map(|features| Protection::of(features.clone()))
}

/// A probe that could not be run is not remembered, so a passing shortage never weakens later children.
pub(crate) fn features() -> Result<&'static Features, Error> {
    static FEATURES: OnceLock<Features> = OnceLock::new();
    if let Some(features) = FEATURES.get() {
        return Ok(features);
    }
    let features = os::detect()?;
    Ok(FEATURES.get_or_init(|| features))
}
