//! What is known of an argument before the command runs.

/// What a value that is not known could be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shape {
    /// It may start with `-` or `+`, and so be an option.
    pub dash: bool,
    /// It may start with `/`.
    pub slash: bool,
    pub empty: bool,
    /// Without quotes it may split, or match files, and so become anything.
    pub loose: bool,
    /// It may be something other than a number.
    pub text: bool,
}

impl Shape {
    pub const ANY: Self = Self { dash: true, slash: true, empty: true, loose: true, text: true };
    pub const ABSOLUTE_PATH: Self = Self { dash: false, empty: false, ..Self::ANY };
    pub const COUNT: Self = Self { dash: false, slash: false, empty: false, loose: false, text: false };

    pub fn of(value: &str) -> Self {
        Self {
            dash: value.starts_with(['-', '+']),
            slash: value.starts_with('/'),
            empty: value.is_empty(),
            loose: value.contains([' ', '\t', '\n', '*', '?', '[', '\\']),
            text: !value.bytes().all(|b| b.is_ascii_digit()),
        }
    }

    /// One or the other.
    pub fn or(self, other: Self) -> Self {
        Self {
            dash: self.dash || other.dash,
            slash: self.slash || other.slash,
            empty: self.empty || other.empty,
            loose: self.loose || other.loose,
            text: self.text || other.text,
        }
    }

    /// One followed by the other.
    pub fn then(self, next: Self) -> Self {
        let start = if self.empty { self.or(next) } else { self };
        Self { dash: start.dash, slash: start.slash, empty: self.empty && next.empty, ..self.or(next) }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Arg {
    /// The value if it is `known`, and otherwise the text that it is sure to start with.
    pub text: String,
    pub known: bool,
    /// It may become several arguments, or none.
    pub many: bool,
    pub shape: Shape,
    /// As written.
    pub source: String,
}

impl Arg {
    pub fn literal(value: &str) -> Self {
        Self { text: value.to_owned(), known: true, many: false, shape: Shape::of(value), source: value.to_owned() }
    }

    pub fn unknown(source: &str, shape: Shape, many: bool) -> Self {
        Self { text: String::new(), known: false, many, shape, source: source.to_owned() }
    }

    pub fn value(&self) -> Option<&str> {
        self.known.then_some(&self.text)
    }

    /// The word to name in a verdict.
    pub fn word(&self) -> &str {
        self.value().unwrap_or(&self.source)
    }

    /// Whether it is not known, and a program could take it for an option.
    pub fn is_wild(&self) -> bool {
        !self.known && self.shape.dash
    }

    /// Whether the value could start with `prefix`.
    pub fn may_start_with(&self, prefix: &str) -> bool {
        let start = Shape::of(prefix);
        let fits = (!start.dash || self.shape.dash) && (!start.slash || self.shape.slash);
        self.text.starts_with(prefix) || !self.known && fits && prefix.starts_with(&self.text)
    }

    /// What follows the first `skipped` bytes, which must be within `text`.
    pub fn after(&self, skipped: usize) -> Self {
        let text = self.text[skipped..].to_owned();
        let shape = if self.known { Shape::of(&text) } else { Shape::of(&text).then(Shape::ANY) };
        Self { text, shape, ..self.clone() }
    }

    /// The argument once `find` or `xargs` has put a value of this shape in place of `marker`.
    pub fn filled(&self, marker: &str, shape: Shape, many: bool) -> Self {
        let start = match self.text.split_once(marker) {
            Some((start, _)) => start,
            None if self.known => return self.clone(),
            // The marker could begin anywhere in what is known.
            None => self.text.split(|c| marker.starts_with(c)).next().unwrap_or_default(),
        };
        let shape = Shape::of(start).then(if self.known { shape } else { shape.or(self.shape) }).then(Shape::ANY);
        Self { text: start.to_owned(), ..Self::unknown(self.word(), shape, many || self.many) }
    }
}
