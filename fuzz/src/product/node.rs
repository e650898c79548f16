//! The files of `node`.

#[path = "../../../node/src/text.rs"]
pub mod text;

#[path = "../../../node/src/browser"]
pub mod browser {
    pub mod address;
    pub mod keys;
    pub mod message;
    pub mod outline;

    pub mod request {
        pub struct View {
            pub interactive: bool,
            pub urls: bool,
        }
    }

    fn clip(text: &str, _: usize) -> String {
        text.to_owned()
    }

    fn text(value: &serde_json::Value) -> &str {
        value.as_str().unwrap_or_default()
    }

    pub fn key_events(chord: &str) -> anyhow::Result<[serde_json::Value; 2]> {
        keys::events(chord)
    }
}

#[path = "../../../node/src/explain"]
pub mod explain {
    pub mod complaint;
}

pub mod state {
    pub fn private_dirs(folder: &std::path::Path) -> std::io::Result<()> {
        std::fs::create_dir_all(folder)
    }
}

pub mod paths {
    pub fn is_program(path: &std::path::Path) -> bool {
        path.starts_with("/bin")
    }
}

#[path = "../../../node/src/files"]
pub mod files {
    pub mod edit;
    pub mod lines;
    pub mod patch_text;

    pub fn apply_edits(text: &str, edits: &[edit::Edit]) -> Result<String, String> {
        edit::apply(text, edits)
    }
}

#[path = "../../../node/src/logs"]
pub mod logs {
    mod file;
    mod record;
    pub mod tail;

    use openclaw_node::logs::{Level, Mask};
    use record::Milestone;
    pub use record::Record;

    /// Returns the line that was added.
    pub fn append(path: &std::path::Path, message: &str, max_bytes: u64) -> String {
        let line = Record::new(Level::Info, "fuzz", message, |text| text.into()).to_json();
        file::LogFile::new(path.to_owned()).append(&line, max_bytes);
        line.trim_end().to_owned()
    }
}

#[path = "../../../node/src/profile"]
pub mod profile {
    pub mod clues;
}
