use std::io;
use std::path::{Path, PathBuf};

/// Why nothing was done. Each message is for the person or the model, and names the fix where there is one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Permanent: trying again will not help.
    #[error("no program `{0}` was found; install it or give its full path")]
    ProgramNotFound(String),

    /// Permanent until `setting` changes.
    #[error("{setting}: {problem}")]
    Setting { setting: &'static str, problem: String },

    /// The request itself is at fault.
    #[error("{0}")]
    Request(String),

    /// A [`Plan`](crate::Plan) no longer means what it did when it was approved.
    #[error("the command was not run, because {0} since it was prepared; ask for it again")]
    Stale(String),

    /// A [`FileOp`](crate::FileOp) failed.
    #[error("{0}")]
    File(String),

    #[error("could not {step}: {source}")]
    Io { step: String, source: io::Error },

    #[error(transparent)]
    Sandbox(openclaw_sandbox::Error),
}

impl Error {
    pub(crate) fn at(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { step: format!("{verb} {}", path.display()), source }
    }

    pub(crate) fn exposes(setting: &'static str, grant: PathBuf, protected: PathBuf) -> Self {
        let (grant, protected) = (grant.display(), protected.display());
        let problem =
            format!("{grant} would open {protected}, which must stay out of an agent's reach; name another folder");
        Self::Setting { setting, problem }
    }
}

impl From<openclaw_sandbox::Error> for Error {
    fn from(error: openclaw_sandbox::Error) -> Self {
        use openclaw_sandbox::Error::{CannotConfine, CannotRestrictNetwork, ProgramNotFound};
        match error {
            ProgramNotFound(program) => Self::ProgramNotFound(program.display().to_string()),
            CannotConfine(_) => Self::Setting {
                setting: "`sandbox.allowUnconfined`",
                problem: format!("{error}. Set this to true to run agents with all your rights"),
            },
            CannotRestrictNetwork => Self::Setting {
                setting: "`sandbox.networkFallback`",
                problem: format!("{error}. Set this to \"open\" to give agents the whole network"),
            },
            other => Self::Sandbox(other),
        }
    }
}
