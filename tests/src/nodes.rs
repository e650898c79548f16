//! A scratch machine that runs `openclaw-node`.
