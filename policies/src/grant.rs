//! One entry of the allowlist.

use std::fmt;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::display::escape;

const GENERATED: &str = "allow-always";
const HASHED: &str = "sha256:cwd-argv:v1:";
const MORE_WORDS: &str = "( |$)";

/// Lets one program run, with any arguments or with some. `Display` gives the line for an approval card.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a pattern, or an object with a \"pattern\"")]
pub struct Grant {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// A glob on the program's path, or a bare name for a program found through `PATH`.
    pub pattern: String,
    /// A regular expression on the arguments joined by spaces, or OpenClaw's hash of folder and arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arg_pattern: Option<String>,
    /// The only working folder in which the grant holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Milliseconds since the epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_used_at: Option<u64>,
}

/// What a grant asks of the arguments.
#[derive(Clone, Debug)]
pub(crate) enum Arguments {
    Any,
    /// Compared word by word, since joining would confuse `a b` with `'a b'`.
    Words {
        words: Vec<String>,
        more: bool,
    },
    Hash(String),
    Regex(Regex),
    /// A pattern that we cannot read, or a generated grant that OpenClaw has retired. It matches nothing.
    Inactive,
}

impl Grant {
    /// An entry for every use of the programs that `pattern` matches.
    pub fn program(pattern: &str) -> Self {
        Self { pattern: pattern.to_owned(), ..Self::default() }
    }

    /// A generated entry for these arguments, and with `more` for any that follow them.
    pub(crate) fn for_words(program: &str, words: &[&str], more: bool, cwd: Option<PathBuf>) -> Self {
        let words: Vec<_> = words.iter().map(|word| regex_lite::escape(word).replace(' ', r"\x20")).collect();
        // `(?:)` tells one empty argument from none.
        let words: Vec<_> = words.iter().map(|word| if word.is_empty() { "(?:)" } else { word }).collect();
        let end = if !more {
            "$"
        } else if words.is_empty() {
            ""
        } else {
            MORE_WORDS
        };
        let arg_pattern = Some(format!("^{}{end}", words.join(" ")));
        Self { arg_pattern, cwd, source: Some(GENERATED.into()), ..Self::program(program) }
    }

    pub(crate) fn is_same_rule(&self, other: &Self) -> bool {
        (&self.pattern, &self.arg_pattern, &self.cwd) == (&other.pattern, &other.arg_pattern, &other.cwd)
    }

    pub(crate) fn arguments(&self) -> Arguments {
        let generated = self.source.as_deref() == Some(GENERATED);
        let pattern = self.arg_pattern.as_deref().unwrap_or_default();
        if let Some(hash) = pattern.strip_prefix(HASHED) {
            Arguments::Hash(hash.to_owned())
        } else if generated {
            read_words(pattern).unwrap_or(Arguments::Inactive)
        } else if pattern.is_empty() {
            Arguments::Any
        } else if pattern.starts_with("sha256:") {
            Arguments::Inactive
        } else {
            Regex::new(pattern).map_or(Arguments::Inactive, Arguments::Regex)
        }
    }
}

/// The inverse of [`Grant::for_words`].
fn read_words(pattern: &str) -> Option<Arguments> {
    let body = pattern.strip_prefix('^')?;
    let (body, more) = match body.strip_suffix(MORE_WORDS) {
        Some(body) => (body, true),
        None if body.is_empty() => (body, true),
        None => (body.strip_suffix('$')?, false),
    };
    let unescape = |escaped: &str| {
        let mut word = String::new();
        let mut chars = if escaped == "(?:)" { "" } else { escaped }.chars();
        while let Some(c) = chars.next() {
            match c {
                '\\' if chars.as_str().starts_with("x20") => word.extend(chars.nth(2).and(Some(' '))),
                '\\' => word.push(chars.next().filter(char::is_ascii_punctuation)?),
                c if ".+*?()|[]{}^$".contains(c) => return None,
                c => word.push(c),
            }
        }
        Some(word)
    };
    let words = body.split_terminator(' ').map(unescape).collect::<Option<_>>()?;
    Some(Arguments::Words { words, more })
}

/// OpenClaw's digest of a working folder and the arguments after the program's name.
pub(crate) fn hash(cwd: &Path, args: &[&str]) -> String {
    let cwd = cwd.to_string_lossy();
    let mut digest = Sha256::new_with_prefix(format!("{}\0{cwd}\0{}\0", cwd.len(), args.len()));
    args.iter().for_each(|arg| digest.update(format!("{}\0{arg}\0", arg.len())));
    hex::encode(digest.finalize())
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments = match self.arguments() {
            Arguments::Any => " with any arguments".to_owned(),
            Arguments::Words { words, more } => {
                let quoted = words.iter().map(|word| format!(" {}", shlex::try_quote(word).unwrap_or(word.into())));
                quoted.chain(more.then(|| " …".to_owned())).collect()
            }
            Arguments::Hash(_) => " with one exact argument list and folder (hashed)".to_owned(),
            Arguments::Regex(regex) => format!(" with arguments matching /{regex}/"),
            Arguments::Inactive => " (inactive: its argPattern is missing or cannot be read)".to_owned(),
        };
        let folder = self.cwd.as_ref().map(|cwd| format!(" (in {})", cwd.display())).unwrap_or_default();
        f.write_str(&escape(&format!("{}{arguments}{folder}", self.pattern)))
    }
}
