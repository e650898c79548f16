//! What follows a `$`, and backticks.

use super::reader::{Reader, Result};
use super::{Command, Form, Part, Piece, Script, Word, is_name, is_name_char, parse};

const EVALUATES: &str = "an expansion that may evaluate the contents of a variable";

impl Reader<'_> {
    /// Reads on from just after a `$`.
    pub fn dollar(&mut self, word: &mut Word, quoted: bool) -> Result<()> {
        let piece = if self.eat("((") {
            self.arithmetic()?
        } else if self.eat("(") {
            Piece::Output(self.substitution(quoted)?)
        } else if self.eat("{") {
            self.attempt(Self::braced).ok_or_else(|| self.refusal(EVALUATES))?
        } else if self.peek() == Some('[') {
            return Err(self.refusal(EVALUATES));
        } else if let Some(piece) = self.parameter() {
            // Bash's scanners disagree over whether `$$(` opens a substitution.
            let is_ambiguous =
                self.text[..self.at].ends_with('$') && matches!(self.peek(), Some('(' | '{' | '[' | '\''));
            self.require(!is_ambiguous, EVALUATES)?;
            piece
        } else {
            word.push_char('$', quoted);
            return Ok(());
        };
        word.parts.push(Part { piece, quoted });
        Ok(())
    }

    fn parameter(&mut self) -> Option<Piece> {
        let first = self.take_if(|c| is_name_char(c) || "?$#!*@-".contains(c))?;
        Some(match first {
            '?' | '$' | '#' => Piece::Status,
            '@' => Piece::List,
            '!' => Piece::Job,
            '*' | '-' | '0'..='9' => Piece::Derived,
            _ => Piece::Variable(format!("{first}{}", self.take_while(is_name_char))),
        })
    }

    /// The forms of `${...}` that evaluate nothing and assign nothing.
    fn braced(&mut self) -> Option<Piece> {
        let counts = self.eat("#");
        let mut piece = self.parameter().filter(|_| !self.text[..self.at].ends_with(['!', '$']))?;
        if self.eat("[@]") {
            piece = Piece::List;
        } else if self.eat("[") {
            self.take_while(|c| c.is_ascii_digit() || c == '*');
            piece = self.eat("]").then_some(Piece::Derived)?;
        }
        if self.eat("}") {
            return Some(if counts { Piece::Status } else { piece });
        }
        if self.eat(":") && !matches!(self.peek(), Some('-' | '+' | '?')) {
            self.take_while(|c| c.is_ascii_digit() || " :-".contains(c));
        } else {
            self.take_if(|c| "-+?#%/^,".contains(c))?;
            loop {
                self.take_while(|c| !"$`'\"\\(){}<>;&|\n".contains(c));
                if !self.eat("$") {
                    break;
                }
                self.take_if(is_name_char)?;
            }
        }
        self.eat("}").then_some(if matches!(piece, Piece::List) { Piece::List } else { Piece::Derived })
    }

    /// Numbers, names and operators, without assignments or subscripts.
    fn arithmetic(&mut self) -> Result<Piece> {
        let (mut names, mut open) = (Vec::new(), 0_usize);
        loop {
            if open == 0 && self.eat("))") {
                return Ok(Piece::Arithmetic(names));
            }
            let assigns = self.sees("++") || self.sees("--");
            self.require(!assigns, "arithmetic that sets a variable; write `n=$((n + 1))`")?;
            let expanded = self.eat("$");
            let token = self.take_while(is_name_char);
            if is_name(&token) {
                names.push(token);
            } else if expanded || !token.bytes().all(|b| b.is_ascii_digit()) {
                return Err(self.refusal(EVALUATES));
            } else if token.is_empty() {
                match self.take_if(|c| " +-*/%()".contains(c)) {
                    Some('(') => open += 1,
                    Some(')') if open > 0 => open -= 1,
                    Some(')') | None => return Err(self.refusal(EVALUATES)),
                    Some(_) => {}
                }
            }
        }
    }

    /// Reads on from just after `$(`, `<(` or `>(`.
    pub fn substitution(&mut self, quoted: bool) -> Result<Script> {
        let (start, heredocs_before) = (self.at, self.heredocs_seen);
        let outer = std::mem::take(&mut self.pending);
        let script = self.nested(Self::script)?;
        let closed = self.eat(")");
        self.require(closed, "an unclosed substitution")?;

        let inside = &self.text[start..self.at];
        // Bash 5.2 prints a substitution and parses it again, and loses separators that follow a heredoc.
        let is_simple = |stage: &Command| matches!(stage.form, Form::Simple { .. });
        let mut pipelines = script.iter().flat_map(|chain| &chain.pipelines);
        let is_lone =
            pipelines.next().is_some_and(|only| only.stages.iter().all(is_simple)) && pipelines.next().is_none();
        let heredocs_are_clear = self.pending.is_empty()
            && (outer.is_empty() || !inside.contains('\n'))
            && (self.heredocs_seen == heredocs_before || is_lone);
        self.require(heredocs_are_clear, "a heredoc that shares a substitution with other commands")?;
        self.pending = outer;

        if inside.contains(['\n', '#']) || inside.contains("case") {
            let is_inert = |end| quoted && inside.get(end..).is_some_and(|left| !left.contains(['$', '`', '"', '\\']));
            let ends = [false, true].map(|comments| old_bash_end(&self.text[start..], comments));
            // Each search in vain reads all the rest of the text.
            self.unbalanced += usize::from(ends.contains(&None));
            let agrees =
                self.unbalanced <= 32 && ends.into_iter().flatten().all(|end| end == inside.len() || is_inert(end));
            self.require(agrees, "a substitution that the bash of macOS would end elsewhere; balance its parentheses")?;
        }
        Ok(script)
    }

    /// Reads on from just after the opening backtick.
    pub fn backticks(&mut self, quoted: bool) -> Result<Script> {
        let start = self.at;
        let mut inner = String::new();
        loop {
            self.peek();
            match self.take_raw() {
                Some('`') => break,
                Some('\\') => match self.take_raw() {
                    Some(c @ ('$' | '`' | '\\')) => inner.push(c),
                    Some(c) if c != '"' || !quoted => inner.extend(['\\', c]),
                    _ => return Err(self.refusal("an escaped quote in backticks; use `$(...)`")),
                },
                Some(c) => inner.push(c),
                None => return Err(self.refusal("an unclosed backtick")),
            }
        }
        self.require(!self.text[start..self.at].contains('\n'), "backticks that span lines; use `$(...)`")?;
        // The inside is parsed and confirmed on its own.
        self.masks.push((start - 1..self.at, b'_'));
        self.nested(|reader| parse(&inner, reader.dialect, reader.depth))
    }
}

/// Where bash 3.2 ends a substitution. It counts quotes and parentheses, and knows nothing of heredocs or `case`.
/// `None` is a syntax error there, so nothing runs.
fn old_bash_end(text: &str, skips_comments: bool) -> Option<usize> {
    let mut awaited = vec![b')'];
    let mut bytes = text.bytes().enumerate();
    let mut previous = b' ';
    while let Some((at, byte)) = bytes.next() {
        match (*awaited.last()?, byte) {
            (closer, _) if closer == byte => drop(awaited.pop()),
            (b'\'' | b'\n', _) => {}
            (_, b'\\') => drop(bytes.next()),
            (b')', b'#') if skips_comments && previous.is_ascii_whitespace() => awaited.push(b'\n'),
            (b')', b'\'' | b'"' | b'`') | (b'"', b'`') => awaited.push(byte),
            (b')', b'(') => awaited.push(b')'),
            (b'"', b'(') if previous == b'$' => awaited.push(b')'),
            _ => {}
        }
        if awaited.is_empty() {
            return Some(at + 1);
        }
        previous = byte;
    }
    None
}
