//! Redirections and heredocs.

use std::cell::OnceCell;
use std::rc::Rc;

use super::reader::{Reader, Result};
use super::{Piece, Redirect, Word};

pub(super) struct Heredoc {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
    body: Rc<OnceCell<Word>>,
}

const OPERATORS: [&str; 12] = ["&>>", "&>", "<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">"];

impl Reader<'_> {
    pub fn redirect(&mut self) -> Result<Option<Redirect>> {
        let start = self.at;
        let found = self.attempt(|reader| {
            let descriptor = reader.take_while(|c| c.is_ascii_digit());
            if !matches!(reader.peek(), Some('<' | '>' | '&')) || reader.sees("<(") || reader.sees(">(") {
                return None;
            }
            let mut operators = OPERATORS.into_iter().skip(if descriptor.is_empty() { 0 } else { 2 });
            Some((operators.find(|operator| reader.eat(operator))?, descriptor))
        });
        let Some((operator, descriptor)) = found else { return Ok(None) };
        self.require(descriptor.len() <= 3, "a descriptor that is too large")?;
        if descriptor.len() > 1 || matches!(operator, "&>" | "&>>" | "<<<") {
            self.bash_only()?;
        }
        self.skip_blanks();
        let target = self.required_word()?;
        if matches!(operator, "<<" | "<<-" | "<<<") {
            // The grammar allows these in few places and ends heredocs early, so it is shown `<` and no body.
            let end = if operator == "<<<" { self.at - target.source.len() } else { self.at };
            self.masks.extend([(start..end, if end == self.at { b'_' } else { b' ' }), (start..start + 1, b'<')]);
        }
        Ok(Some(match operator {
            "<" => Redirect::Read(target),
            "<<<" => Redirect::Text { body: Rc::new(target.into()), input: descriptor.is_empty() },
            "<<" | "<<-" => {
                Redirect::Text { body: self.heredoc(&target, operator == "<<-")?, input: descriptor.is_empty() }
            }
            "<&" | ">&" => {
                let text = &target.source.replace("\\\n", "");
                if text.strip_suffix('-').unwrap_or(text).bytes().all(|b| b.is_ascii_digit()) {
                    let input = operator == "<&" || descriptor.parse() == Ok(0);
                    return Ok(Some(Redirect::Duplicate { input }));
                }
                // Bash expands such a file name twice, and cuts a leading `-` off as a word of its own.
                let is_plain =
                    text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) && !text.starts_with('-');
                self.require(is_plain && operator == ">&", "`>&` or `<&` with something other than a descriptor")?;
                self.bash_only()?;
                Redirect::Write(target)
            }
            _ => Redirect::Write(target),
        }))
    }

    fn heredoc(&mut self, word: &Word, strips_tabs: bool) -> Result<Rc<OnceCell<Word>>> {
        let delimiter: String = word
            .parts
            .iter()
            .map(|part| if let Piece::Text(text) = &part.piece { text.as_str() } else { "$" })
            .collect();
        let is_plain = !word.source.contains(['$', '`', '\n', '\t', '(']) && (1..=200).contains(&delimiter.len());
        self.require(is_plain, "a heredoc delimiter that is not a plain word")?;
        let body = Rc::new(OnceCell::new());
        let expands = !word.parts.iter().any(|part| part.quoted);
        self.pending.push(Heredoc { delimiter, expands, strips_tabs, body: body.clone() });
        self.heredocs_seen += 1;
        Ok(body)
    }

    /// Reads the bodies that follow the line that has just ended.
    pub fn heredoc_bodies(&mut self) -> Result<()> {
        for heredoc in std::mem::take(&mut self.pending) {
            let start = self.at;
            let end = self.skip_body(&heredoc)?;
            let mut body = Word::default();
            if heredoc.expands {
                let (text, after) = (self.text, self.at);
                (self.text, self.at) = (&text[..end], start);
                self.expanding_text(&mut body, None)?;
                (self.text, self.at) = (text, after);
            } else {
                body.push_text(&self.text[start..end], true);
            }
            heredoc.body.get_or_init(|| body);
            self.masks.push((start..self.at, b' '));
        }
        Ok(())
    }

    /// Moves past the delimiter's line, and returns where that line starts.
    fn skip_body(&mut self, heredoc: &Heredoc) -> Result<usize> {
        let mut continued = false;
        for whole in self.rest().split_inclusive('\n') {
            let start = self.at;
            let line = whole.strip_suffix('\n').unwrap_or(whole);
            let line = if heredoc.strips_tabs { line.trim_start_matches('\t') } else { line };
            // Shells differ over a delimiter made of joined lines, and over one that is followed by `)`.
            let is_joined = continued && heredoc.delimiter.ends_with(line);
            let closes = self.depth > 0 && line.strip_prefix(&heredoc.delimiter).is_some_and(|rest| rest.contains(')'));
            self.require(
                !is_joined && !closes,
                "a heredoc whose end is unclear; put the delimiter on a line of its own",
            )?;
            self.at += whole.len();
            if line == heredoc.delimiter {
                return Ok(start);
            }
            continued = heredoc.expands && line.bytes().rev().take_while(|b| *b == b'\\').count() % 2 == 1;
        }
        Err(self.refusal("a heredoc without its closing delimiter"))
    }
}
