//! The rows of `places`.
