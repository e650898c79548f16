//! Editors: the official ACP and MCP clients and acpx against the built binary.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod acpx;
mod chats;
mod driver;
mod mcp;
mod nodes;
mod restarts;
mod sessions;
mod tool_calls;
