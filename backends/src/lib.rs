//! Turns a prompt into a stream of turn events.
