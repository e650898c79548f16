//! Any ACP agent as a backend.
