//! OpenClaw's gateway wire protocol.
