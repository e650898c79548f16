//! The rows of `editors`.
