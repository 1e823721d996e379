//! A short list from which one is picked, by its number or with the arrows and Enter.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::line::{Line, PLAIN};
use crate::ui::{CYAN, DIM};

pub struct Choice {
    /// Each one's name, and a word more.
    pub options: Vec<(String, String)>,
    pub selected: usize,
}

/// What a key did.
pub enum Reaction {
    Moved,
    Picked(usize),
    Ignored,
}

impl Choice {
    pub fn lines(&self) -> Vec<Line> {
        let line = |(index, (name, more)): (usize, &(String, String))| {
            let (mark, style) = if index == self.selected { ('❯', CYAN) } else { (' ', PLAIN) };
            let start = Line::new(style, format!("{mark} {}. ", index + 1)).hang().and(style, name);
            if more.is_empty() { start } else { start.and(DIM, format!("  {more}")) }
        };
        self.options.iter().enumerate().map(line).collect()
    }

    pub fn press(&mut self, key: KeyEvent) -> Reaction {
        let count = self.options.len();
        match (key.modifiers, key.code) {
            (_, KeyCode::Up) => self.selected = (self.selected + count - 1) % count,
            (_, KeyCode::Down) => self.selected = (self.selected + 1) % count,
            (KeyModifiers::NONE, KeyCode::Enter) => return Reaction::Picked(self.selected),
            (KeyModifiers::NONE, KeyCode::Char(digit @ '1'..='9')) => {
                let index = digit as usize - '1' as usize;
                return if index < count { Reaction::Picked(index) } else { Reaction::Ignored };
            }
            _ => return Reaction::Ignored,
        }
        Reaction::Moved
    }
}
