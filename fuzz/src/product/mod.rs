//! The product's private parsers, compiled here from their own files, under the paths by which they name each other.
//!
//! The few items that are written out stand in for a type or a helper whose file would bring in a whole crate.

#![allow(dead_code, unused_imports, reason = "a target uses only a part of each file")]

mod channels;
mod libraries;
mod node;
mod supervisor;

pub use channels::*;
pub use libraries::*;
pub use node::*;
pub use openclaw_channels::{
    Attachment, Button, ButtonStyle, Chat, ChatKind, ConfigError, Error, ErrorKind, Event, File, Message, Press, Quote,
    Sender, Setup, Text, mail, people,
};
pub use supervisor::*;
pub use text::head_and_tail;
