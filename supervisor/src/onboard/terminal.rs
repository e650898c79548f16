//! Questions on the terminal. All that is said goes to stderr, which leaves stdout to the result.

use std::io::{BufRead, IsTerminal, Write, stderr, stdin};

use anyhow::{Result, ensure};
use nix::sys::termios::{LocalFlags, SetArg, SpecialCharacterIndices, tcgetattr, tcsetattr};
use openclaw_policies::display::escape_bounded;

use crate::redact;

const MAX_CHARS: usize = 2000;

#[derive(Clone, Copy)]
pub struct Terminal(());

pub fn say(text: impl AsRef<str>) {
    let _ = writeln!(stderr(), "{}", escape_bounded(&redact::text(text.as_ref()), MAX_CHARS));
}

impl Terminal {
    pub fn open() -> Option<Self> {
        (stdin().is_terminal() && stderr().is_terminal()).then_some(Self(()))
    }

    /// Asks until there is an answer or a `default`.
    pub fn text(self, question: &str, default: Option<&str>) -> Result<String> {
        let hint = default.filter(|default| !default.is_empty()).map(|default| format!(" [{default}]"));
        loop {
            match (ask(&format!("{question}{}: ", hint.as_deref().unwrap_or_default()))?, default) {
                (answer, _) if !answer.is_empty() => return Ok(answer),
                (_, Some(default)) => return Ok(default.to_owned()),
                (_, None) => {}
            }
        }
    }

    pub fn confirm(self, question: &str, default: bool) -> Result<bool> {
        loop {
            match ask(&format!("{question} [{}] ", if default { "Y/n" } else { "y/N" }))?.to_lowercase().as_str() {
                "" => return Ok(default),
                "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => {}
            }
        }
    }

    /// Enter takes the first.
    pub fn choose<T>(self, question: &str, mut choices: Vec<(String, T)>) -> Result<T> {
        say(format!("\n{question}"));
        (1..).zip(&choices).for_each(|(number, (label, _))| say(format!("{number:>3}  {}", label.replace('\n', " "))));
        loop {
            match self.text("Number", Some("1"))?.parse::<usize>() {
                Ok(number) if (1..=choices.len()).contains(&number) => return Ok(choices.swap_remove(number - 1).1),
                _ => say(format!("Answer with a number from 1 to {}.", choices.len())),
            }
        }
    }

    /// Not shown as it is typed. `None` for an empty answer.
    pub fn secret(self, question: &str) -> Result<Option<String>> {
        let before = tcgetattr(stdin())?;
        let mut quiet = before.clone();
        // Ctrl-C ends the line in place of the process, which would leave the terminal without its echo.
        quiet.local_flags.remove(LocalFlags::ECHO | LocalFlags::ISIG);
        quiet.control_chars[SpecialCharacterIndices::VEOL as usize] =
            before.control_chars[SpecialCharacterIndices::VINTR as usize];
        tcsetattr(stdin(), SetArg::TCSANOW, &quiet)?;
        let answer = ask(&format!("{question} (hidden): "));
        tcsetattr(stdin(), SetArg::TCSANOW, &before)?;
        say("");
        Ok(Some(answer?).filter(|secret| !secret.is_empty()).inspect(|secret| redact::remember(secret)))
    }
}

/// A terminal hands over one line for each read.
fn ask(prompt: &str) -> Result<String> {
    write!(stderr(), "{}", escape_bounded(prompt, MAX_CHARS))?;
    let mut input = stdin().lock();
    let line = input.fill_buf()?.to_vec();
    input.consume(line.len());
    ensure!(line.ends_with(b"\n"), "stopped; what was saved stays, and onboard can be run again");
    Ok(String::from_utf8_lossy(&line).trim().to_owned())
}
