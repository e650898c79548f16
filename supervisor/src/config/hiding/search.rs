//! Finds the secrets in JSON5 text: among its values, and in its comments.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions};
use serde_json::Value;

use super::PLACEHOLDER;
use super::clues::{self, is_variable, names_secret};
use crate::config::schema::{Place, choices};
use crate::config::{KeyPath, Schema, parse_json5};
use crate::redact;

/// Bounds the search for copies of one secret in other values.
const MAX_SOUGHT: usize = 1024;
/// The keys of a secret reference and of a file pattern, which only say where something is.
const POINTERS: [&str; 5] = ["source", "provider", "id", "path", "pattern"];
/// Comments can open any number of brackets.
const MAX_COMMENT_NESTING: usize = 32;

/// A value, or a word of a comment.
#[derive(Clone)]
pub struct Found {
    /// With its quotes.
    pub range: Range<usize>,
    pub value: String,
    /// In a comment, the path that it would have if it were not commented out.
    pub path: KeyPath,
    pub has_fixed_path: bool,
    pub is_comment: bool,
    form: Form,
    /// What precedes it says that it is a secret.
    is_announced: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Text,
    Number,
    Prose,
}

pub struct Layout<'a> {
    text: &'a str,
    /// How far the parser's positions are off: it is not shown a byte order mark.
    offset: usize,
    /// What lies between the comment marks, until it has been read. The next one is last.
    comments: Vec<Range<usize>>,
    candidates: Vec<Found>,
}

/// An object or a list that is open.
#[derive(Clone, Default)]
struct Frame {
    path: KeyPath,
    is_list: bool,
}

impl<'a> Layout<'a> {
    /// The error starts with its line.
    pub fn of(text: &'a str) -> Result<Self> {
        let loaded = parse_json5(text).map_err(|problem| anyhow!(problem))?;
        let body = text.trim_start_matches('\u{feff}');
        let offset = text.len() - body.len();
        let collect = CollectOptions { comments: CommentCollectionStrategy::AsTokens, tokens: true };
        let parsed = jsonc_parser::parse_to_ast(body, &collect, &ParseOptions::default())
            .map_err(|error| anyhow!("{}: {}", error.line_display(), error.kind()))?;
        ensure!(
            parsed.value.as_ref().is_some_and(|root| reads_as(root, &loaded)),
            "1: its secrets cannot be told apart; remove unusual line breaks from comments, and escapes from keys"
        );
        let comments = parsed.tokens.iter().flatten().rev().filter_map(|token| match token.token {
            Token::CommentLine(inside) | Token::CommentBlock(inside) => {
                let start = offset + token.range.start + 2;
                Some(start..start + inside.len())
            }
            _ => None,
        });
        let mut layout = Self { text, offset, comments: comments.collect(), candidates: Vec::new() };
        if let Some(root) = &parsed.value {
            layout.comments_before(offset + root.start(), &Frame::default());
            layout.value(root, &KeyPath::default(), true, false);
        }
        layout.comments_before(text.len(), &Frame::default());
        Ok(layout)
    }

    /// The value or word that holds the byte at `position`.
    pub fn at(&self, position: usize) -> Option<&Found> {
        let index = self.candidates.partition_point(|found| found.range.end <= position);
        self.candidates.get(index).filter(|found| found.range.contains(&position))
    }

    pub fn secrets(self, schema: &Schema) -> Vec<Found> {
        let named = self.candidates.iter().filter(|found| found.form != Form::Prose && found.is_named());
        let sought: BTreeSet<_> = named.map(|found| found.value.as_str()).take(MAX_SOUGHT).collect();
        let is_copy = |value: &str| {
            sought.contains(value.trim_matches(['.', ';', '(', ')']))
                || sought.iter().any(|secret| secret.len() >= 8 && value.contains(secret))
                || redact::text(value) != value
        };
        // A remark beside a credential often holds the one before it.
        let mut credential_line = 0..0;
        let is_secret = |found: &&Found| {
            if !found.is_comment && found.is_named() {
                let rest = self.text[found.range.end..].find('\n');
                credential_line = found.range.end..rest.map_or(self.text.len(), |rest| found.range.end + rest);
            }
            let stands_out = || self.text[found.range.clone()].contains(|it: char| it.is_ascii_digit() || it == '"');
            found.is_comment && credential_line.contains(&found.range.start) && stands_out()
                || found.is_secret(schema, is_copy)
        };
        self.candidates.iter().filter(is_secret).cloned().collect()
    }

    fn value(&mut self, node: &Node, path: &KeyPath, has_fixed_path: bool, is_announced: bool) {
        let range = self.offset + node.start()..self.offset + node.end();
        let frame = Frame { path: path.clone(), is_list: matches!(node, Node::Array(_)) };
        let (value, form) = match node {
            Node::StringLit(text) => (text.value.to_string(), Form::Text),
            Node::NumberLit(number) => (number.value.to_owned(), Form::Number),
            Node::BooleanLit(_) | Node::NullKeyword(_) => return,
            Node::Object(object) => {
                for member in &object.properties {
                    self.comments_before(self.offset + member.value.start(), &frame);
                    self.value(&member.value, &path.child(member.name.as_str()), has_fixed_path, false);
                }
                return self.comments_before(range.end, &frame);
            }
            Node::Array(list) => {
                let mut is_announced = false;
                for (index, item) in list.elements.iter().enumerate() {
                    self.comments_before(self.offset + item.start(), &frame);
                    self.value(item, &path.child(index), false, is_announced);
                    is_announced = item.as_string_lit().is_some_and(|text| clues::announces_secret(&text.value));
                }
                return self.comments_before(range.end, &frame);
            }
        };
        let path = path.clone();
        self.candidates.push(Found { range, value, path, has_fixed_path, is_comment: false, form, is_announced });
    }

    /// Reads comments as config that was commented out, which may run over several of them.
    fn comments_before(&mut self, end: usize, outer: &Frame) {
        let (text, mut words) = (self.text, Vec::new());
        while let Some(comment) = self.comments.pop_if(|comment| comment.start <= end) {
            let mut start = comment.start;
            for line in text[comment].split('\n') {
                let inside = line.trim_start_matches([' ', '\t', '*', '/']);
                let (shift, line_end) = (start + line.len() - inside.len(), start + line.trim_end().len());
                words.extend(clues::words(inside).into_iter().map(|mut word| {
                    word.range = shift + word.range.start..shift + word.range.end;
                    (word, line_end)
                }));
                start += line.len() + 1;
            }
        }
        let (words, line_ends): (Vec<_>, Vec<_>) = words.into_iter().unzip();

        let (mut open, mut done) = (Vec::<Frame>::new(), 0);
        for (at, word) in words.iter().enumerate() {
            let frame = open.last().unwrap_or(outer);
            let key = words[..at].last().filter(|key| key.sign.is_some()).map(|key| key.text);
            let key = key.or(frame.is_list.then_some("0"));
            let path = key.map_or_else(|| frame.path.clone(), |key| frame.path.child(key));
            if word.is_bracket() {
                match word.text {
                    "}" | "]" => drop(open.pop()),
                    _ if open.len() < MAX_COMMENT_NESTING => open.push(Frame { path, is_list: word.text == "[" }),
                    _ => {}
                }
                continue;
            }
            if word.range.start < done {
                continue;
            }
            let is_announced = clues::is_introduced(&words, at);
            let form = match key {
                Some(_) if word.is_quoted && word.sign.is_none() => Form::Text,
                Some(_) if word.text.parse::<f64>().is_ok() => Form::Number,
                _ => Form::Prose,
            };
            // Without quotes, nothing says where a secret ends.
            let is_open_ended = is_announced && !word.is_quoted && word.text.parse::<f64>().is_err()
                || is_announced && word.sign.is_some();
            let range = word.range.start..if is_open_ended { line_ends[at] } else { word.range.end };
            let value = if is_open_ended { &text[range.clone()] } else { word.text }.to_owned();
            done = range.end;
            self.candidates.push(Found {
                range,
                value,
                path,
                has_fixed_path: false,
                is_comment: true,
                form,
                is_announced,
            });
        }
    }
}

/// The parser that knows positions is not the one that loads. Where they differ, a live secret could pass as a remark.
fn reads_as(node: &Node, loaded: &Value) -> bool {
    match (node, loaded) {
        (Node::Object(object), Value::Object(members)) => {
            let mut pairs = object.properties.iter().zip(members);
            object.properties.len() == members.len()
                && pairs.all(|(read, (key, value))| read.name.as_str() == key && reads_as(&read.value, value))
        }
        (Node::Array(list), Value::Array(items)) => {
            list.elements.len() == items.len() && list.elements.iter().zip(items).all(|(read, it)| reads_as(read, it))
        }
        (Node::StringLit(read), Value::String(text)) => read.value == *text,
        (Node::NumberLit(_), Value::Number(_)) | (Node::BooleanLit(_), Value::Bool(_)) => true,
        (Node::NullKeyword(_), Value::Null) => true,
        _ => false,
    }
}

impl Found {
    /// The keys of its path, innermost first.
    fn keys(&self) -> impl Iterator<Item = &str> {
        self.path.0.iter().rev().map(String::as_str)
    }

    fn is_blank(&self) -> bool {
        self.value.is_empty() || is_variable(&self.value)
    }

    fn is_named(&self) -> bool {
        !self.is_blank() && self.keys().find(|key| key.parse::<usize>().is_err()).is_some_and(names_secret)
    }

    fn is_secret(&self, schema: &Schema, is_copy: impl Fn(&str) -> bool) -> bool {
        let value = self.value.as_str();
        if self.is_blank() {
            return false;
        }
        if self.form == Form::Prose {
            return self.is_announced || clues::holds_secret(value) || is_copy(value) || value.contains(PLACEHOLDER);
        }
        let in_block = self.keys().nth(1).is_some_and(|block| ["env", "vars", "headers"].contains(&block));
        let is_irc_key = self.keys().nth(1) == Some("channels") && value.starts_with(['#', '&']) && value.contains(' ');
        let is_a_plugins = matches!(&self.path.0[..], [root, _, _, key, _] if root == "plugins" && key == "config");
        let is_placed = match schema.at(&self.path) {
            _ if is_a_plugins => self.form == Form::Text,
            Place::Setting(setting) if choices(setting).contains(&value.into()) => return false,
            Place::Setting(setting) => setting["writeOnly"] == true,
            Place::Within if self.keys().any(|key| key == "$include") => false,
            Place::Within if self.keys().next().is_some_and(|key| POINTERS.contains(&key)) => false,
            // Nothing says what a setting that we do not know holds.
            Place::Within | Place::Unknown { .. } => self.form == Form::Text,
        };
        let gives_itself_away = || clues::holds_secret(value) || is_copy(value) || value.contains(PLACEHOLDER);
        is_placed
            || in_block
            || is_irc_key
            || self.is_announced
            || self.is_named()
            || self.form == Form::Text && gives_itself_away()
    }
}
