//! Finds what makes an awk program run another (`system`, pipes, gawk's `@`) or write a file (`print >`).

use super::scripts::Deed;

/// What a `/` would mean at this point.
#[derive(Clone, Copy, PartialEq)]
enum Slash {
    Regex,
    Division,
    /// Awks differ, or it takes a full parser to tell.
    Unclear,
}

/// `None` if the program cannot be read.
pub(super) fn scan(program: &str) -> Option<Deed> {
    let mut rest = program;
    let (mut deed, mut slash) = (Deed::Nothing, Slash::Regex);
    // For each open parenthesis, whether it holds the condition of a statement.
    let mut open: Vec<bool> = Vec::new();
    // How many were open when the current `print` began.
    let mut printing = None;
    let mut previous = "";
    while let Some(c) = rest.chars().next() {
        let length = match c {
            ' ' | '\t' | '\r' => {
                rest = &rest[1..];
                continue;
            }
            '"' => quoted_length(rest)?,
            '#' => rest.find('\n').unwrap_or(rest.len()),
            '/' if slash == Slash::Regex => match regex_length(rest) {
                Some(length) => length,
                None => return Some(deed.max(at_worst(rest))),
            },
            '/' if slash == Slash::Unclear || rest.starts_with("/=") => return Some(deed.max(at_worst(rest))),
            '\\' => return Some(at_worst(program)),
            _ if ["||", "&&", "++", "--"].iter().any(|pair| rest.starts_with(pair)) => 2,
            _ => rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()).max(c.len_utf8()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        let is_number = c.is_ascii_digit();
        match token {
            "|" | "@" | "system" | "extension" => return Some(Deed::Runs),
            // `1system(...)` is two tokens.
            _ if is_number && token.contains("system") => return Some(Deed::Runs),
            _ if token == "print" || token == "printf" || is_number && token.contains("print") => {
                printing = Some(open.len())
            }
            ">" if printing == Some(open.len()) && !is_standard_stream(rest) => deed = Deed::Writes,
            ";" | "}" => printing = None,
            "\n" if !matches!(previous, "," | "&&" | "||" | "?" | ":" | "\n") && !previous.starts_with('#') => {
                printing = None
            }
            "(" => open.push(matches!(previous, "if" | "while" | "for" | "switch")),
            _ => {}
        }
        slash = match token {
            ")" if open.pop()? => Slash::Unclear,
            ")" | "]" => Slash::Division,
            "print" | "printf" | "return" | "else" | "do" | "exit" => Slash::Regex,
            "++" | "--" | "$" | "length" | "getline" | "case" | "in" | "." => Slash::Unclear,
            _ if is_number && !token.bytes().all(|b| b.is_ascii_digit()) => Slash::Unclear,
            _ if c == '/' && length > 1 => Slash::Unclear,
            _ if c.is_ascii_alphanumeric() || c == '_' || c == '"' => Slash::Division,
            _ if c.is_ascii() => Slash::Regex,
            _ => return None,
        };
        previous = token;
    }
    Some(deed)
}

/// The worst that `text` could do, wherever its strings and regular expressions begin and end.
fn at_worst(text: &str) -> Deed {
    let text = text.replace("\\\n", "");
    if ["system", "extension", "@"].iter().any(|word| text.contains(word)) || text.replace(" || ", "").contains('|') {
        Deed::Runs
    } else if text.contains('>') {
        Deed::Writes
    } else {
        Deed::Nothing
    }
}

fn is_standard_stream(target: &str) -> bool {
    let after = ["\"/dev/stderr\"", "\"/dev/stdout\""].iter().find_map(|name| target.trim_start().strip_prefix(name));
    after.is_some_and(|after| after.trim_start_matches(' ').starts_with([';', '}', '\n']))
}

/// The length of the string or regular expression that `text` starts with, delimiters included.
fn quoted_length(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate();
    let (_, delimiter) = bytes.next()?;
    loop {
        match bytes.next()? {
            (at, byte) if byte == delimiter => return Some(at + 1),
            (_, b'\\') => _ = bytes.next(),
            (_, b'\n') => return None,
            _ => {}
        }
    }
}

/// `None` if the closing `/` may be inside `[...]`, where some awks go on reading.
fn regex_length(text: &str) -> Option<usize> {
    let length = quoted_length(text)?;
    let mut chars = text[..length].chars().peekable();
    let mut open = 0_usize;
    while let Some(c) = chars.next() {
        match c {
            // Not every awk lets a backslash escape a bracket inside brackets.
            '\\' if open > 0 && matches!(chars.peek(), Some('[' | ']')) && text[length..].contains('/') => return None,
            '\\' => _ = chars.next(),
            '[' if open == 0 => {
                open = 1;
                chars.next_if_eq(&'^');
                chars.next_if_eq(&']');
            }
            '[' => open += 1,
            ']' => open = open.saturating_sub(1),
            _ => {}
        }
    }
    (open == 0).then_some(length)
}
