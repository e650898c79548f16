//! Decides what may run, be touched and be reached.

mod resolver;

pub use resolver::Resolver;
