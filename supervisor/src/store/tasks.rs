//! The rows of `tasks`.
