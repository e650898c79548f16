//! The rows of `hooks`.
