//! An approval card. A command is always shown whole; a diff that does not fit says how much is
//! left, and Ctrl-O shows it. Keys count only after a pause, so that typing answers nothing.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tokio::sync::oneshot;
use toolbay_harness::{Approval, Decision};
use toolbay_runtime::Severity;
use toolbay_text::plural;

use super::choice::{Choice, Reaction};
use super::diff;
use super::fold::{Keep, shorten};
use super::line::{Line, PLAIN};
use super::screen::Screen;
use crate::ui::{BOLD, DIM, RED, YELLOW};

/// The pause after which keys answer, and the same for someone who is in the middle of a message.
const PAUSE: Duration = Duration::from_millis(300);
const PAUSE_WHILE_TYPING: Duration = Duration::from_millis(1500);

pub struct Card {
    title: Line,
    body: Vec<Line>,
    reason: Line,
    /// Whether the body may be shown in part.
    may_shorten: bool,
    choice: Choice,
    /// The letter and the meaning of each option.
    answers: Vec<(char, Decision)>,
    reply: Option<oneshot::Sender<Decision>>,
    listens_from: Instant,
    /// Whether it has been drawn with its keys since then.
    listening: bool,
}

impl Card {
    pub fn new(approval: &Approval, reply: oneshot::Sender<Decision>, typing: bool) -> Self {
        let Approval { action, reason, command, .. } = approval;
        // The stock question repeats the command, which stands right under it.
        let program =
            action.strip_prefix("Run ").and_then(|rest| rest.split([' ', '?', '\\']).next());
        let title = match command.as_ref().zip(program) {
            Some((command, program)) if command.contains(program) => {
                let network = action.ends_with(" with the network?");
                if network { "Run this with the network?" } else { "Run this command?" }
            }
            _ => action,
        };
        let lines = command.iter().flat_map(|command| command.lines()).enumerate();
        let prompt = |index| Line::new(DIM, if index == 0 { "$ " } else { "> " }).hang();
        let mut body: Vec<_> = lines.map(|(index, line)| prompt(index).and(PLAIN, line)).collect();
        body.extend(approval.diff.iter().flat_map(|text| diff::lines(text, action)));

        let mut options = vec![("Allow".to_owned(), String::new())];
        let mut answers = vec![('y', Decision::Allow)];
        if let Some(always) = &approval.always {
            options.push(("Always allow".into(), always.clone()));
            answers.push(('a', Decision::AlwaysAllow));
        }
        options.push(("Don't allow".into(), String::new()));
        answers.push(('n', Decision::Deny));
        let risky = approval.severity == Severity::High;
        let mut card = Self {
            title: Line::new(BOLD, title),
            body,
            reason: Line::new(RED, if risky { "High risk: " } else { "" }).and(DIM, reason),
            may_shorten: command.is_none(),
            choice: Choice { selected: if risky { options.len() - 1 } else { 0 }, options },
            answers,
            reply: Some(reply),
            listens_from: Instant::now(),
            listening: false,
        };
        card.wait_for_pause(typing);
        card
    }

    pub fn wait_for_pause(&mut self, typing: bool) {
        self.listens_from = Instant::now() + if typing { PAUSE_WHILE_TYPING } else { PAUSE };
        self.listening = false;
    }

    /// Whether it has been answered, or taken back.
    pub fn is_settled(&self) -> bool {
        self.reply.as_ref().is_none_or(oneshot::Sender::is_closed)
    }

    /// Returns whether the key was for the card.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        if !self.listening {
            return false;
        }
        let is_letter = |(letter, _): &(char, _)| {
            key.code == KeyCode::Char(*letter) && key.modifiers == KeyModifiers::NONE
        };
        let by_letter = self.answers.iter().position(is_letter).map(Reaction::Picked);
        match by_letter.unwrap_or_else(|| self.choice.press(key)) {
            Reaction::Picked(index) => {
                let _ = self.reply.take().map(|reply| reply.send(self.answers[index].1));
                true
            }
            Reaction::Moved => true,
            Reaction::Ignored => false,
        }
    }

    /// Moves the body to the scrollback, where there is room for all of it.
    pub fn unfold(&mut self, screen: &mut Screen) {
        if !self.body.is_empty() {
            screen.gap();
            screen.put(&self.title);
            self.body.drain(..).for_each(|line| screen.put(&line.indent(2)));
            screen.gap();
        }
    }

    /// Its rows, within `height` if that can be done.
    pub fn rows(&mut self, screen: &mut Screen, height: usize) -> Vec<Line> {
        let width = screen.size().0.saturating_sub(2);
        let title = self.title.wrap(width);
        let end = [self.reason.clone(), Line::default()].into_iter().chain(self.choice.lines());
        let end: Vec<_> = end.flat_map(|line| line.wrap(width)).collect();
        let room = height.saturating_sub(title.len() + end.len() + 2);
        let (mut body, hidden) = shorten(&self.body, Keep::First(room), width);
        if hidden > 0 && self.may_shorten && room >= 3 {
            let note = format!("… {} (ctrl-o shows all)", plural(hidden as u64, "more line"));
            body.push(Line::new(YELLOW, note));
        } else if hidden > 0 {
            self.unfold(screen);
            body.clear();
        }
        let letters: Vec<_> = self.answers.iter().map(|(letter, _)| letter.to_string()).collect();
        self.listening = Instant::now() >= self.listens_from;
        let keys = match self.listening {
            false => String::new(),
            true => format!("{} or enter to answer · esc stops", letters.join(", ")),
        };
        let rows = [title, body, end].concat().into_iter().enumerate();
        let framed =
            rows.map(|(at, row)| Line::new(YELLOW, if at == 0 { "╭ " } else { "│ " }).then(&row));
        framed.chain([Line::new(YELLOW, "╰ ").and(DIM, keys)]).collect()
    }
}
