use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the memory index: {0}")]
    Index(#[from] rusqlite::Error),
    #[error("cannot use the memory index: {0}")]
    Io(#[from] std::io::Error),
    #[error("cannot read the transcripts: {0}")]
    Transcripts(String),
    #[error("cannot read {0}: {1}")]
    Unreadable(String, std::io::Error),
    #[error("{0} is not in memory, which holds MEMORY.md, USER.md, memory/**/*.md and the paths that a search returns")]
    Unknown(String),
    #[error("the memory settings have just changed; try again")]
    Closed,
}

impl Error {
    /// Our statements are fixed, so what is not the machine's trouble is the file's.
    pub(crate) fn is_corruption(&self) -> bool {
        use ErrorCode::*;
        let Self::Index(error) = self else { return false };
        !matches!(
            error.sqlite_error_code(),
            Some(
                DatabaseBusy
                    | DatabaseLocked
                    | DiskFull
                    | OutOfMemory
                    | SystemIoFailure
                    | PermissionDenied
                    | CannotOpen
            )
        )
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Io(error.into())
    }
}
