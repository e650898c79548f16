//! Turns a shell string into the commands that it holds, or refuses.
//!
//! Two readings must agree. tree-sitter's grammar says whether the text is valid bash and where its commands are. It is
//! made for editors, and differs from bash over continuations, carriage returns, heredocs and where a word ends, so the
//! words themselves are read here, by bash's own lexical rules. Syntax that neither needs to know is refused.

mod commands;
mod expansions;
mod grammar;
mod reader;
mod redirects;
mod words;

use std::cell::OnceCell;
use std::rc::Rc;

use reader::Reader;

pub(crate) const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Bash,
    /// `sh` may be dash or bash, so whatever they read differently is refused.
    Posix,
}

#[derive(Debug)]
pub(crate) enum Refusal {
    TooDeep,
    Syntax { near: String, problem: &'static str },
}

pub(crate) type Script = Vec<Chain>;

/// Pipelines joined by `&&` and `||`.
pub(crate) struct Chain {
    pub pipelines: Vec<Pipeline>,
    pub background: bool,
}

pub(crate) struct Pipeline {
    pub after_or: bool,
    pub negated: bool,
    pub stages: Vec<Command>,
}

pub(crate) struct Command {
    pub form: Form,
    pub redirects: Vec<Redirect>,
}

pub(crate) enum Form {
    Simple {
        assignments: Vec<(String, Word)>,
        words: Vec<Word>,
    },
    Group(Script),
    Subshell(Script),
    /// `if` or `case`: the words are expanded, and any of the parts may run.
    Branches {
        words: Vec<Word>,
        parts: Vec<Script>,
    },
    /// `while`, `until`, or `for` with its variable and values.
    Loop {
        each: Option<(String, Vec<Word>)>,
        parts: Vec<Script>,
    },
    /// `[[ ]]`, without its `&&`, `||` and parentheses.
    Test(Vec<Word>),
    Function {
        name: String,
        body: Box<Command>,
    },
}

pub(crate) enum Redirect {
    Read(Word),
    Write(Word),
    /// A descriptor is copied or closed. `input` if that may change what the command reads.
    Duplicate {
        input: bool,
    },
    /// A here-string, or a heredoc, whose body is filled in once the line has ended.
    Text {
        body: Rc<OnceCell<Word>>,
        input: bool,
    },
}

#[derive(Default)]
pub(crate) struct Word {
    /// As written.
    pub source: String,
    pub parts: Vec<Part>,
}

pub(crate) struct Part {
    pub piece: Piece,
    pub quoted: bool,
}

pub(crate) enum Piece {
    Text(String),
    Variable(String),
    /// An expansion that runs nothing but whose value is not followed, such as `${name%.rs}`.
    Derived,
    /// `$@` or `${name[@]}`: many words, even in quotes.
    List,
    /// A count, such as `$?` or `${#name}`.
    Status,
    /// `$!`: a number, or nothing before the first background job.
    Job,
    /// Arithmetic on the named variables.
    Arithmetic(Vec<String>),
    /// `$(...)` or backticks.
    Output(Script),
    /// `<(...)` or `>(...)`.
    Pipe(Script),
}

/// `depth` is how deeply the text is already nested.
pub(crate) fn parse(text: &str, dialect: Dialect, depth: usize) -> Result<Script, Refusal> {
    let mut reader = Reader::new(text, dialect, depth);
    // A NUL ends the string early, and bash marks quoted text with the other two.
    if let Some(at) = text.find(['\0', '\x01', '\x7f']) {
        return Err(reader.refusal_at(at, "a control character that bash cannot be given faithfully"));
    }
    let script = reader.script()?;
    reader.finish()?;
    grammar::confirm(&reader)?;
    Ok(script)
}

pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_char)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
