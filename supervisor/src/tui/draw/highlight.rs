//! Colours comments, strings, numbers and keywords. A table and one scanner do it, as a grammar engine would add
//! megabytes to the daemon's binary.

use ratatui::style::Style;

use super::text::{ACCENT, BAD, GOOD, PLAIN, QUIET, Row, WARNING, piece};

const KEYWORD: Style = Style::new().magenta();

struct Language {
    names: &'static str,
    comment: &'static str,
    /// Whether `/* */` is a comment too.
    has_blocks: bool,
    quotes: &'static str,
    keywords: &'static str,
}

const fn like_c(names: &'static str, quotes: &'static str, keywords: &'static str) -> Language {
    Language { names, comment: "//", has_blocks: true, quotes, keywords }
}

const fn like_sh(names: &'static str, keywords: &'static str) -> Language {
    Language { names, comment: "#", has_blocks: false, quotes: "\"'", keywords }
}

const LANGUAGES: &[Language] = &[
    like_c(
        "rust rs",
        "\"",
        "as async await break const continue crate dyn else enum extern false fn for if impl in let loop match mod \
         move mut pub ref return self Self static struct super trait true type unsafe use where while",
    ),
    like_c(
        "javascript js jsx mjs cjs typescript ts tsx",
        "\"'`",
        "as async await break case catch class const continue default delete do else enum export extends false \
         finally for from function if implements import in instanceof interface let new null of return static super \
         switch this throw true try type typeof undefined var void while yield",
    ),
    like_c(
        "go golang",
        "\"'`",
        "break case chan const continue default defer else false for func go if import interface map nil package \
         range return select struct switch true type var",
    ),
    like_c(
        "c h cpp c++ cc hpp objc objective-c java kotlin kt csharp cs c# scala dart zig php",
        "\"'",
        "abstract auto bool boolean break case catch char class const continue default define delete do double else \
         enum extends extern false final float fn for fun function if implements import include int interface long \
         namespace new null nullptr override package private protected public return sizeof static struct switch \
         template this throw true try typedef unsigned using val var virtual void while",
    ),
    like_c(
        "swift",
        "\"",
        "actor as async await break case catch class continue default defer do else enum extension false for func \
         guard if import in init let nil private protocol public return self some static struct switch throw throws \
         true try var where while",
    ),
    like_c("json jsonc json5 jsonl", "\"'", "false null true"),
    Language { comment: "", ..like_c("css scss", "\"'", "important media import") },
    like_sh(
        "python py python3",
        "and as assert async await break class continue def del elif else except False finally for from global if \
         import in is lambda None not or pass raise return self True try while with yield",
    ),
    like_sh(
        "bash sh shell zsh fish console make makefile",
        "case cd do done elif else esac exit export fi for function if in local return set source then until while",
    ),
    like_sh(
        "ruby rb perl pl elixir ex",
        "begin case class def defmodule do else elsif end ensure false if module my nil require rescue return self \
         sub then true unless until use when while yield",
    ),
    like_sh("yaml yml toml ini conf env nginx hcl terraform", "false no null true yes"),
    like_sh("dockerfile containerfile", "ADD ARG AS CMD COPY ENTRYPOINT ENV EXPOSE FROM LABEL RUN USER VOLUME WORKDIR"),
    Language {
        comment: "--",
        ..like_c(
            "sql sqlite mysql postgresql",
            "'\"",
            "all alter and as by create delete desc distinct drop from group having in index inner insert into is \
             join key left limit not null on or order primary select set table union update values where with",
        )
    },
    Language {
        comment: "--",
        ..like_sh("lua", "and do else elseif end false for function if in local nil not or return then true while")
    },
];

/// `name` is a fence's first word or a file's extension.
pub fn highlight(code: &str, name: &str) -> Row {
    let name = name.to_ascii_lowercase();
    if matches!(name.as_str(), "diff" | "patch") {
        return code.split_inclusive('\n').map(|line| piece(line, style_of_change(line))).collect();
    }
    let Some(language) = LANGUAGES.iter().find(|it| it.names.split(' ').any(|known| known == name)) else {
        return vec![piece(code, PLAIN)];
    };
    let (mut row, mut plain_from, mut at) = (Row::new(), 0, 0);
    while at < code.len() {
        let (length, style) = language.token(&code[..at], &code[at..]);
        if style != PLAIN {
            row.extend([piece(&code[plain_from..at], PLAIN), piece(&code[at..at + length], style)]);
            plain_from = at + length;
        }
        at += length;
    }
    row.push(piece(&code[plain_from..], PLAIN));
    row
}

pub fn style_of_change(line: &str) -> Style {
    match line.chars().next() {
        Some('+') => GOOD,
        Some('-') => BAD,
        Some('@' | '*') => ACCENT,
        _ => QUIET,
    }
}

impl Language {
    /// The length and style of what `rest` begins with.
    fn token(&self, before: &str, rest: &str) -> (usize, Style) {
        let through = |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let first = rest.chars().next().unwrap_or_default();
        // Neither `$#` nor the slashes of an address begin a comment.
        let may_comment = before.chars().next_back().is_none_or(|c| c.is_whitespace() || c == ';');
        if may_comment && !self.comment.is_empty() && rest.starts_with(self.comment) {
            (rest.find('\n').unwrap_or(rest.len()), QUIET)
        } else if self.has_blocks && rest.starts_with("/*") {
            (through(2, "*/"), QUIET)
        } else if let Some(fence) = ["\"\"\"", "'''"].into_iter().find(|fence| rest.starts_with(fence)) {
            (through(3, fence), GOOD)
        } else if self.quotes.contains(first) {
            (string_length(rest, first), GOOD)
        } else if is_word(first) {
            let word = &rest[..rest.find(|c| !is_word(c)).unwrap_or(rest.len())];
            let ignores_case = self.names.starts_with("sql");
            let is_it = |keyword: &str| keyword == word || ignores_case && keyword.eq_ignore_ascii_case(word);
            let style = match () {
                () if first.is_ascii_digit() => WARNING,
                () if self.keywords.split(' ').any(is_it) => KEYWORD,
                () if rest[word.len()..].starts_with('(') => ACCENT,
                () => PLAIN,
            };
            (word.len(), style)
        } else {
            (first.len_utf8(), PLAIN)
        }
    }
}

/// A stray quote colours no more than its line.
fn string_length(text: &str, quote: char) -> usize {
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => drop(chars.next()),
            '\n' if quote != '`' => return at,
            _ if c == quote => return at + 1,
            _ => {}
        }
    }
    text.len()
}
