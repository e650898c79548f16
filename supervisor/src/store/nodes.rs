//! The rows of `nodes`.
