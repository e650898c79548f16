//! The policy's only view of the file system.

use std::path::{Component, Path, PathBuf};

/// Answers questions about the machine on which a command or a file tool would run.
///
/// Every path given to a resolver is absolute.
pub trait Resolver {
    /// The first executable file called `name` (no slash) on the `PATH` that the command will get, with symlinks
    /// left as they are.
    ///
    /// A relative or empty `PATH` entry met before the hit makes the answer depend on the working folder: return
    /// `None`, or keep such entries out of the command's `PATH`.
    fn find_program(&self, name: &str) -> Option<PathBuf>;

    /// `path` with every symlink, `.` and `..` resolved as the kernel would.
    ///
    /// The path need not exist: the missing tail is appended, and a dangling symlink is followed to where a write
    /// would land. `None` if that cannot be told (a symlink loop, a folder that cannot be read).
    fn canonical(&self, path: &Path) -> Option<PathBuf>;

    /// Whether the agent could create or replace `path`: it lies in one of the sandbox's writable roots. The policy
    /// asks about a path and about its canonical form separately, so a comparison of prefixes is enough.
    fn is_agent_writable(&self, path: &Path) -> bool;
}

/// Removes `.` and `..` without looking at symlinks, as `cd` and most file tools do.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(component);
        }
    }
    normal
}

/// Replaces a leading `~` in a setting by the user's home.
pub(crate) fn expand_home(setting: &str, home: &Path) -> PathBuf {
    Path::new(setting).strip_prefix("~").map_or_else(|_| setting.into(), |rest| home.join(rest))
}
