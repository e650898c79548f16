//! The folders in which browsers keep cookies and caches, one for each session.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::Fresh;
use crate::files::refresh;
use crate::paths::children;

pub(super) const LOCK: &str = "lock";
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_KEPT: usize = 32;

/// `state` is out of every agent's reach.
pub(super) fn folder(state: &Path, session: &str) -> PathBuf {
    state.join("browser").join(hex::encode(&Sha256::digest(session)[..12]))
}

/// Removes the neighbours of `folder` that were used longest ago. Blocks.
pub(super) fn prune(folder: &Path, in_use: &[PathBuf]) {
    let age = |folder: &Path| folder.join(LOCK).metadata().ok()?.modified().ok()?.elapsed().ok();
    let unused = folder.parent().into_iter().flat_map(children).filter(|other| !in_use.contains(other));
    let mut unused: Vec<_> = unused.filter_map(|other| Some((age(&other)?, other))).collect();
    unused.sort();
    for (index, (age, old)) in unused.into_iter().enumerate() {
        if (index >= MAX_KEPT || age > KEPT_FOR)
            && let Err(error) = fs::remove_dir_all(&old)
        {
            tracing::warn!("cannot remove the browser profile {}: {error}", old.display());
        }
    }
}

/// Undoes what the last browser left in `profile`, but for its cookies and storage, and empties `scratch`. Blocks.
pub(super) fn reset(profile: &Path, scratch: &[PathBuf]) -> io::Result<()> {
    for old in scratch.iter().flat_map(|folder| children(folder)) {
        let _ = fs::remove_file(&old).or_else(|_| fs::remove_dir_all(&old));
    }
    let preferences = json!({
        // No connection before a page asks for it.
        "net": {"network_prediction_options": 2},
        "webrtc": {"ip_handling_policy": "disable_non_proxied_udp"},
        "plugins": {"always_open_pdf_externally": true},
        "alternate_error_pages": {"enabled": false},
        "autofill": {"profile_enabled": false, "credit_card_enabled": false},
        "credentials_enable_service": false,
        "safebrowsing": {"enabled": false},
        "signin": {"allowed_on_next_startup": false},
        "translate": {"enabled": false},
    });
    refresh(profile, "Default/Preferences".as_ref(), &Fresh::File(preferences.to_string().into()))?;
    // It names a process by a number that means nothing in the next sandbox.
    refresh(profile, "SingletonLock".as_ref(), &Fresh::Absent)
}
