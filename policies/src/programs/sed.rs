//! Finds the commands and flags of a sed script that run a program (`e`) or write a file (`w`).

use super::scripts::Deed;

/// `None` if the script cannot be read.
pub(super) fn scan(script: &str) -> Option<Deed> {
    // Versions of sed differ over whether a delimiter inside `[...]` ends an expression, and BSD's labels run to the
    // end of the line. A sed that cannot read the script runs none of it.
    let read = |brackets, long_labels| Scanner { rest: script.as_bytes(), brackets, long_labels }.script();
    let others = [read(false, false), read(true, true)];
    read(true, false).map(|deed| others.into_iter().flatten().fold(deed, Deed::max))
}

struct Scanner<'a> {
    rest: &'a [u8],
    brackets: bool,
    long_labels: bool,
}

impl Scanner<'_> {
    fn script(&mut self) -> Option<Deed> {
        let mut deed = Deed::Nothing;
        loop {
            self.skip(|b| b.is_ascii_whitespace() || b == b';');
            if self.rest.is_empty() {
                return Some(deed);
            }
            self.address()?;
            if self.eat(b',') {
                self.address()?;
            }
            self.skip(|b| matches!(b, b' ' | b'\t' | b'!'));
            deed = deed.max(self.command()?);
            if deed == Deed::Runs {
                return Some(deed);
            }
        }
    }

    fn address(&mut self) -> Option<()> {
        self.skip(|b| b.is_ascii_digit() || b" \t$~+".contains(&b));
        let delimiter = if self.eat(b'\\') { Some(self.next()?) } else { self.eat(b'/').then_some(b'/') };
        if let Some(delimiter) = delimiter {
            self.delimited(delimiter, self.brackets)?;
            self.skip(|b| b" \tIM".contains(&b));
        }
        Some(())
    }

    fn command(&mut self) -> Option<Deed> {
        match self.next()? {
            b'e' => return Some(Deed::Runs),
            b'w' | b'W' => return Some(self.output_file()),
            b's' => return self.substitution(),
            b'y' => {
                let delimiter = self.next()?;
                self.delimited(delimiter, false)?;
                self.delimited(delimiter, false)?;
            }
            b'a' | b'i' | b'c' => self.text(),
            b'#' | b'r' | b'R' => self.skip(|b| b != b'\n'),
            b':' | b'b' | b't' | b'T' | b'v' if self.long_labels => self.skip(|b| b != b'\n'),
            b':' | b'b' | b't' | b'T' | b'v' => {
                self.skip(|b| b == b' ' || b == b'\t');
                self.skip(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-');
                self.skip(|b| b == b'}');
                // Versions differ over which other characters end a label.
                self.rest.first().is_none_or(|b| b" \t\n;".contains(b)).then_some(())?;
            }
            b'q' | b'Q' | b'l' | b'L' => self.skip(|b| b == b' ' || b.is_ascii_digit()),
            command if b"{}=dDgGhHnNpPxzF".contains(&command) => {}
            _ => return None,
        }
        Some(Deed::Nothing)
    }

    fn substitution(&mut self) -> Option<Deed> {
        let delimiter = self.next()?;
        self.delimited(delimiter, self.brackets)?;
        self.delimited(delimiter, false)?;
        let mut deed = Deed::Nothing;
        loop {
            match self.rest.first() {
                None | Some(b'\n' | b';' | b'}' | b'#') => return Some(deed),
                Some(b'w') => return Some(deed.max(self.output_file())),
                Some(b'e') => deed = Deed::Runs,
                Some(flag) if flag.is_ascii_digit() || b"gpiImM \t\r".contains(flag) => {}
                Some(_) => return None,
            }
            self.next();
        }
    }

    fn output_file(&mut self) -> Deed {
        let line = self.rest;
        self.skip(|b| b != b'\n');
        let name = &line[..line.len() - self.rest.len()];
        let name = name.strip_prefix(b"w").filter(|_| name.starts_with(b"w /")).unwrap_or(name);
        if matches!(name, b" /dev/stdout" | b" /dev/stderr") { Deed::Nothing } else { Deed::Writes }
    }

    /// The text of `a`, `i` or `c`: up to a newline that no backslash escapes.
    fn text(&mut self) {
        self.skip(|b| b == b' ' || b == b'\t');
        while let Some(byte) = self.next().filter(|byte| *byte != b'\n') {
            if byte == b'\\' {
                self.next();
            }
        }
    }

    fn delimited(&mut self, delimiter: u8, brackets: bool) -> Option<()> {
        if !delimiter.is_ascii() || b"\n\\[]".contains(&delimiter) {
            return None;
        }
        loop {
            match self.next()? {
                byte if byte == delimiter => return Some(()),
                b'\\' => _ = self.next()?,
                b'[' if brackets => self.bracket()?,
                b'\n' => return None,
                _ => {}
            }
        }
    }

    fn bracket(&mut self) -> Option<()> {
        self.eat(b'^');
        self.eat(b']');
        loop {
            match (self.next()?, self.rest.first()) {
                (b']', _) => return Some(()),
                (b'\n', _) => return None,
                (b'[', Some(&kind @ (b':' | b'.' | b'='))) => {
                    let length = self.rest[1..].windows(2).position(|pair| pair == [kind, b']'])?;
                    self.rest = &self.rest[length + 3..];
                }
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.next().is_some()
    }

    fn skip(&mut self, skipped: impl Fn(u8) -> bool) {
        self.rest = &self.rest[self.rest.iter().take_while(|byte| skipped(**byte)).count()..];
    }
}
