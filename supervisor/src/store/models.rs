//! The rows of `models`.
