//! Our side when we drive an agent, in protocol 1. None of the SDK's types leave this folder.

mod asks;
mod calls;
mod connection;
mod updates;

pub use asks::{Ask, Ending, Options, Reply, TerminalSpec};
pub use calls::{Abilities, Call, Ended, Fault, Opened, Part, Selector, Setup, Stop, Tokens};
pub use connection::{Connection, Event};
pub use updates::{Diff, Kind, Report, Status, Update};
