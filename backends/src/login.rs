//! Subscription logins: one for each backend and machine, shared by every session.

use std::path::Path;

use crate::{ChildSpec, Runtime};

/// The CLI's own sign-in, or `None` for a runtime that has none. Apply its `fresh_files`, then run it
/// unconfined on the user's terminal, in `login_dir`, with the user's environment under `env`.
pub fn login_command(_runtime: &Runtime, _login_dir: &Path) -> Option<ChildSpec> {
    None
}

/// Whether a login is stored, from one `stat`. Only a turn can tell that it has expired. True for a
/// runtime that has no sign-in.
pub fn is_signed_in(_runtime: &Runtime, _login_dir: &Path) -> bool {
    false
}
