//! Exact replacements in a text.

use serde::{Deserialize, Serialize};

/// One replacement. `old_text` must occur exactly once in the file as it was before any of the edits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Edit {
    pub old_text: String,
    pub new_text: String,
}

/// All of the edits or none.
pub(super) fn apply(text: &str, edits: &[Edit]) -> Result<String, String> {
    if edits.is_empty() {
        return Err("`edits` is empty".to_owned());
    }
    // Models write line breaks as \n, whatever the file uses.
    let crlf = text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
    let as_in_file = |part: &str| if crlf { part.replace("\r\n", "\n").replace('\n', "\r\n") } else { part.to_owned() };
    let line = |offset: usize| text[..offset].matches('\n').count() + 1;

    let mut found = Vec::new();
    for (index, edit) in edits.iter().enumerate() {
        let old = as_in_file(&edit.old_text);
        if old.is_empty() {
            return Err(format!("edits[{index}].oldText is empty; use `write` to replace a whole file"));
        }
        let (Some(first), Some(last)) = (text.find(&old), text.rfind(&old)) else {
            return Err(format!(
                "edits[{index}].oldText was not found. It must match exactly, spaces and line breaks included; \
                 read the file again and copy it from there"
            ));
        };
        if first != last {
            return Err(format!(
                "edits[{index}].oldText occurs more than once (first at line {}, last at line {}); \
                 add surrounding lines to make it unique",
                line(first),
                line(last)
            ));
        }
        found.push((first, first + old.len(), index));
    }
    found.sort_unstable();

    let (mut edited, mut done) = (String::with_capacity(text.len()), 0);
    for (start, end, index) in found {
        if start < done {
            return Err(format!("edits[{index}] overlaps another edit at line {}; merge the two", line(start)));
        }
        edited.push_str(&text[done..start]);
        edited.push_str(&as_in_file(&edits[index].new_text));
        done = end;
    }
    Ok(edited + &text[done..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(text: &str, edits: &[(&str, &str)]) -> Result<String, String> {
        let edits = edits.iter().map(|(old, new)| Edit { old_text: old.to_string(), new_text: new.to_string() });
        apply(text, &edits.collect::<Vec<_>>())
    }

    #[test]
    fn edits_match_the_original_in_any_order() {
        assert_eq!(edit("a é c", &[("c", "a"), ("a", "c")]).unwrap(), "c é a");
        assert_eq!(edit("a\r\nb\r\n", &[("a\nb", "x\ny")]).unwrap(), "x\r\ny\r\n");
        assert_eq!(edit("a\r\nb\nc", &[("b\nc", "x\ny")]).unwrap(), "a\r\nx\ny");
    }

    #[test]
    fn an_error_says_which_edit_and_why() {
        for (text, edits, expected) in [
            ("abc", &[("a", "x"), ("z", "x")][..], "edits[1].oldText was not found"),
            ("a\nb\na", &[("a", "x")], "first at line 1, last at line 3"),
            ("aaa", &[("aa", "x")], "more than once"),
            ("abc", &[("ab", "x"), ("bc", "y")], "edits[1] overlaps"),
            ("abc", &[("", "x")], "is empty"),
            ("abc", &[], "is empty"),
        ] {
            let error = edit(text, edits).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
