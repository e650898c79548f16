//! Words and their quoting.

use super::reader::{Reader, Result, ends_word};
use super::{Part, Piece, Word, is_name};

const UNCLOSED: &str = "an unclosed quote";

impl Word {
    pub(super) fn push_text(&mut self, text: &str, quoted: bool) {
        match self.parts.last_mut() {
            Some(Part { piece: Piece::Text(last), quoted: same }) if *same == quoted => last.push_str(text),
            _ => self.parts.push(Part { piece: Piece::Text(text.to_owned()), quoted }),
        }
    }

    pub(super) fn push_char(&mut self, c: char, quoted: bool) {
        self.push_text(c.encode_utf8(&mut [0; 4]), quoted);
    }

    /// The word with all that is quoted or expanded replaced by `"`, which leaves what bash may take for a pattern.
    pub(crate) fn unquoted(&self) -> String {
        let piece = |part| if let &Part { piece: Piece::Text(ref text), quoted: false } = part { text } else { "\"" };
        self.parts.iter().map(piece).collect()
    }

    pub(crate) fn has_braces(&self) -> bool {
        let unquoted = self.unquoted();
        let inside = unquoted.split_once('{').and_then(|(_, rest)| rest.rsplit_once('}'));
        inside.is_some_and(|(inside, _)| inside.contains(',') || inside.contains(".."))
    }

    /// Braces are expanded first, and what they put together is expanded again: `{$,}{x@P}` runs code, and so
    /// does the backslash or backtick in `{Z..a}`.
    fn has_unsafe_braces(&self) -> bool {
        let unquoted = self.unquoted();
        let spans_symbols = |group: &str| match group.as_bytes() {
            [from, b'.', b'.', to, b'.' | b'}', ..] => from.is_ascii_lowercase() != to.is_ascii_lowercase(),
            _ => false,
        };
        let has_script = self.parts.iter().any(|part| matches!(part.piece, Piece::Output(_) | Piece::Pipe(_)));
        // Brace expansion finds the end of quotes and substitutions by simpler rules than the parser.
        let hides_braces =
            has_script && unquoted.contains('{') && unquoted.contains('}') && self.source.contains([',', '.']);
        hides_braces || self.has_braces() && (unquoted.contains('$') || unquoted.split('{').skip(1).any(spans_symbols))
    }
}

impl Reader<'_> {
    pub fn required_word(&mut self) -> Result<Word> {
        self.word()?.ok_or_else(|| self.refusal("a missing word"))
    }

    pub fn word(&mut self) -> Result<Option<Word>> {
        self.peek();
        let start = self.at;
        let mut word = Word::default();
        while let Some(c) = self.peek() {
            if matches!(c, '<' | '>') && (self.eat("<(") || self.eat(">(")) {
                self.bash_only()?;
                word.parts.push(Part { piece: Piece::Pipe(self.substitution(false)?), quoted: false });
                continue;
            }
            if ends_word(c) {
                break;
            }
            self.take_raw();
            match c {
                '\\' => word.push_char(self.take_raw().ok_or_else(|| self.refusal("a trailing backslash"))?, true),
                '\'' => {
                    let (text, _) = self.rest().split_once('\'').ok_or_else(|| self.refusal(UNCLOSED))?;
                    self.at += text.len() + 1;
                    word.push_text(text, true);
                }
                '"' => self.expanding_text(&mut word, Some('"'))?,
                '$' if self.eat("'") => self.escaped_text(&mut word)?,
                '$' if self.peek() == Some('"') => return Err(self.refusal("a translated string")),
                '$' => self.dollar(&mut word, false)?,
                '`' => word.parts.push(Part { piece: Piece::Output(self.backticks(false)?), quoted: false }),
                c => word.push_char(c, false),
            }
        }
        if word.parts.is_empty() {
            return Ok(None);
        }
        word.source = self.text[start..self.at].to_owned();
        if word.source.contains('{') {
            self.require(!word.has_unsafe_braces(), "braces that could put an expansion together")?;
            let unquoted = word.unquoted();
            let inner = unquoted.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            let names_descriptor = inner.is_some_and(|name| is_name(name) || name.contains('['));
            let redirects = matches!(self.peek(), Some('<' | '>'));
            self.require(!(names_descriptor && redirects), "a redirection that sets a variable")?;
        }
        Ok(Some(word))
    }

    /// The inside of double quotes, or with no `closer` the body of a heredoc.
    pub fn expanding_text(&mut self, word: &mut Word, closer: Option<char>) -> Result<()> {
        word.push_text("", true);
        loop {
            self.peek();
            let start = self.at;
            match self.take_raw() {
                next if next == closer => return Ok(()),
                None => return Err(self.refusal(UNCLOSED)),
                Some('\\') => {
                    let escaped = self.rest().starts_with(|c| matches!(c, '$' | '`' | '\\') || Some(c) == closer);
                    word.push_char(escaped.then(|| self.take_raw()).flatten().unwrap_or('\\'), true);
                }
                Some('$') => self.dollar(word, true)?,
                Some('`') => word.parts.push(Part { piece: Piece::Output(self.backticks(true)?), quoted: true }),
                Some(c) => word.push_char(c, true),
            }
            // A heredoc's lines are joined and stripped of tabs before its substitutions are parsed.
            let taken = &self.text[start..self.at];
            let spans_lines = closer.is_none() && taken.contains(['(', '`']) && taken.contains('\n');
            self.require(!spans_lines, "a substitution that spans lines of a heredoc")?;
        }
    }

    /// The inside of `$'...'`.
    fn escaped_text(&mut self, word: &mut Word) -> Result<()> {
        self.bash_only()?;
        word.push_text("", true);
        loop {
            let c = match self.take_raw().ok_or_else(|| self.refusal(UNCLOSED))? {
                '\'' => return Ok(()),
                '\\' => match self.take_raw() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some('r') => '\r',
                    Some('e') => '\x1b',
                    Some(c @ ('\\' | '\'' | '"')) => c,
                    _ => {
                        word.parts.push(Part { piece: Piece::Derived, quoted: true });
                        continue;
                    }
                },
                c => c,
            };
            word.push_char(c, true);
        }
    }
}
