//! The second opinion: tree-sitter's grammar of bash.

use std::cell::RefCell;
use std::ops::ControlFlow;

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

use super::reader::{Reader, Result};

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new({
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar fits this tree-sitter");
        parser
    });
}

/// Refuses unless the grammar accepts the text, and finds no command that `reader` has not found.
pub(super) fn confirm(reader: &Reader<'_>) -> Result<()> {
    let invalid = |at| reader.refusal_at(at, "syntax that is invalid or too unusual");
    // Where each continuation was, in the text that the grammar is shown.
    let seams: Vec<usize> = reader.joins.iter().enumerate().map(|(n, at)| at - 2 * n).collect();
    let as_written = |at: usize| at + 2 * seams.partition_point(|seam| *seam <= at);
    let tree = parse(&masked(reader)).map_err(|at| invalid(as_written(at)))?;
    let mut cursor = tree.walk();
    loop {
        let node = cursor.node();
        let at = as_written(node.start_byte());
        if node.is_error() || node.is_missing() {
            return Err(invalid(at));
        }
        let is_command =
            matches!(node.kind(), "command_name" | "declaration_command" | "unset_command" | "test_command");
        if is_command && reader.names.binary_search(&at).is_err() {
            return Err(reader.refusal_at(at, "text that could be read as a command or as data"));
        }
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return Ok(());
                }
            }
        }
    }
}

fn masked(reader: &Reader<'_>) -> Vec<u8> {
    // To bash these are ordinary letters. The grammar takes some for blanks, and its scanner uses them as indexes.
    let is_ordinary = |byte: u8| !byte.is_ascii_graphic() && !matches!(byte, b' ' | b'\t' | b'\n');
    let mut bytes: Vec<u8> = reader.text.bytes().map(|byte| if is_ordinary(byte) { b'_' } else { byte }).collect();
    reader.masks.iter().for_each(|(range, byte)| bytes[range.clone()].fill(*byte));
    // The grammar takes a continuation for a blank, so it is shown joined lines. The text itself holds no NUL.
    reader.joins.iter().for_each(|at| bytes[*at..at + 2].fill(0));
    bytes.retain(|byte| *byte != 0);
    bytes
}

/// Fails with the offset at which the grammar gave up.
fn parse(bytes: &[u8]) -> std::result::Result<Tree, usize> {
    let mut reached = 0;
    // Recovering from an error is slow, and of no use here.
    let mut stop_at_error = |state: &ParseState| {
        reached = state.current_byte_offset();
        if state.has_error() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let tree = PARSER.with_borrow_mut(|parser| {
        parser.reset();
        let options = ParseOptions::new().progress_callback(&mut stop_at_error);
        parser.parse_with_options(&mut |at, _| bytes.get(at..).unwrap_or_default(), None, Some(options))
    });
    tree.ok_or(reached)
}
