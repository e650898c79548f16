//! What the command lines of both programs share.

pub mod completion;
mod examples;

pub use examples::parse;
