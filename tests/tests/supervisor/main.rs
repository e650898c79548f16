//! The supervisor, driven from outside through its binary.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

/// Makes one test for each backend out of `async fn NAME(backend: Backend)`.
macro_rules! on_backends {
    ($name:ident: $($test:ident $backend:ident),+) => {
        mod $name {
            $(#[tokio::test]
            async fn $test() {
                super::$name(openclaw_tests::Backend::$backend).await;
            })+
        }
    };
}

macro_rules! on_clis {
    ($name:ident) => {
        on_backends!($name: claude Claude, codex Codex);
    };
}

macro_rules! on_all_backends {
    ($name:ident) => {
        on_backends!($name: claude Claude, codex Codex, embedded Embedded);
    };
}

mod agents;
mod config;
mod confinement;
mod crashes;
mod gate;
mod gateway;
mod lanes;
mod openclaw_cli;
mod sessions;
