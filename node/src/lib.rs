//! Executes on this machine, confined.
