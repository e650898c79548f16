use std::io;
use std::path::PathBuf;

/// Why a child was not started. In every case the program did not run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Permanent: trying again will not help.
    #[error("no executable program `{}` was found; install it or give its full path", .0.display())]
    ProgramNotFound(PathBuf),

    #[error("the working folder {} cannot be used: {source}", path.display())]
    WorkingFolder { path: PathBuf, source: io::Error },

    /// The program exists, and the kernel would not run it.
    #[error("{} could not be started: {source}{}", program.display(), start_hint(source))]
    Start { program: PathBuf, source: io::Error },

    /// A path in the profile is relative or cannot be resolved, or one to write does not exist.
    #[error("the sandbox path {} cannot be used: {source}", path.display())]
    BadPath { path: PathBuf, source: io::Error },

    #[error("granting {} would expose {}; grant a narrower folder", grant.display(), protected.display())]
    Exposes { grant: PathBuf, protected: PathBuf },

    /// A grant leads elsewhere through a link that a child could have made.
    #[error(
        "{} leads to {} through the symbolic link {}; remove the link, or grant the real path",
        grant.display(), real.display(), link.display()
    )]
    Redirected { grant: PathBuf, link: PathBuf, real: PathBuf },

    /// No Landlock, or no Seatbelt. Only [`Confinement::Unconfined`](crate::Confinement) can start here.
    #[error("this machine cannot confine programs: {0}")]
    CannotConfine(String),

    /// [`Network::Proxied`](crate::Network) cannot be enforced here; `None` and `Open` can.
    #[error("this machine cannot hold a program to the proxy: that takes user namespaces, or Linux 6.7 or later")]
    CannotRestrictNetwork,

    #[error("an earlier process tree still holds {}; try again when it has ended", .0.display())]
    LaneBusy(PathBuf),

    #[error("could not {step}: {source}")]
    Setup { step: String, source: io::Error },
}

fn start_hint(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied => "; the sandbox must be allowed to read it and its interpreter",
        io::ErrorKind::NotFound => "; its interpreter is missing",
        _ => "",
    }
}

/// Names the step that a system call belongs to.
pub(crate) trait Step<T> {
    fn step(self, step: &str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step(self, step: &str) -> Result<T, Error> {
        self.map_err(|source| Error::Setup { step: step.to_owned(), source: source.into() })
    }
}
