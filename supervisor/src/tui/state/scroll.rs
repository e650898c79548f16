//! Which rows of the conversation are in view.

use crate::tui::draw::Look;

#[derive(Default)]
pub struct Scroll {
    /// `None` follows the end.
    top: Option<usize>,
    /// As last drawn.
    total: usize,
    height: usize,
    look: Look,
    has_grown_at_top: bool,
}

impl Scroll {
    pub fn is_held(&self) -> bool {
        self.top.is_some()
    }

    pub fn page(&self) -> isize {
        self.height.saturating_sub(2).max(1).cast_signed()
    }

    pub fn follow(&mut self) {
        self.top = None;
    }

    /// Whether it has reached the top.
    pub fn by(&mut self, rows: isize) -> bool {
        let top = self.top.unwrap_or(self.last_top()).saturating_add_signed(rows);
        self.top = Some(top).filter(|&top| top < self.last_top());
        top == 0
    }

    /// Older messages were added, and what is in view should stay there.
    pub fn grew_at_top(&mut self) {
        self.has_grown_at_top = true;
    }

    /// The first row to draw.
    pub fn settle(&mut self, total: usize, height: usize, look: Look) -> usize {
        if std::mem::take(&mut self.has_grown_at_top) {
            self.top = self.top.map(|top| top + total.saturating_sub(self.total));
        } else if look != self.look {
            self.top = self.top.map(|top| top * total / self.total.max(1));
        }
        (self.total, self.height, self.look) = (total, height, look);
        self.by(0);
        self.top.unwrap_or(self.last_top())
    }

    fn last_top(&self) -> usize {
        self.total.saturating_sub(self.height)
    }
}
