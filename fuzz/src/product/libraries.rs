//! The files of `backends`, `memory`, `policies` and `sandbox`.

#[path = "../../../memory/src/chunks.rs"]
pub mod chunks;
#[path = "../../../backends/src/failure.rs"]
pub mod failure;
#[path = "../../../policies/src/glob.rs"]
pub mod glob;
#[path = "../../../backends/src/json.rs"]
pub mod json;
#[path = "../../../backends/src/config/thinking.rs"]
pub mod thinking;
#[path = "../../../backends/src/embedded/context/text.rs"]
pub mod tokens;
#[path = "../../../memory/src/words.rs"]
pub mod words;

#[derive(Clone, Copy)]
pub struct Chunking {
    pub tokens: usize,
    pub overlap: usize,
}

#[path = "../../../backends/src/codex"]
pub mod codex {
    pub mod shell;
}

#[path = "../../../memory/src/index"]
pub mod index {
    pub mod snippet;

    pub struct Hit {
        pub path: String,
        pub start_line: u32,
        pub end_line: u32,
        pub snippet: String,
    }
}

#[path = "../../../sandbox/src/egress"]
pub mod egress {
    pub mod target;
    pub mod token;
    pub mod upstream;

    mod http {
        pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
    }

    pub fn route(upstream: &upstream::Upstream, method: &hyper::Method, path: &str) -> Option<url::Url> {
        upstream.url(method, path)
    }

    pub fn is_authorized(token: &token::Token, header: &[u8]) -> bool {
        token.is_password_in(header)
    }

    pub fn parse(authority: &str) -> Option<target::Target> {
        target::Target::parse(&authority.parse().ok()?, Some(80))
    }
}
