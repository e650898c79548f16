//! The rows of `schedule`.
