//! Owns the terminal during a turn: shows the turn, asks for approvals, and passes on what
//! is typed meanwhile. Stopping only cancels; the harness ends the commands.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crossterm::event::{self, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;
use tokio::time::{MissedTickBehavior, interval, sleep};
use toolbay_harness::{
    Approval, Approver, CancellationToken, Controls, Decision, Event, EventKind, Start, mention,
};

use crate::card::Card;
use crate::choice::{Choice, KeyEffect};
use crate::line::{Line, PLAIN};
use crate::screen::Screen;
use crate::slash;
use crate::view::View;
use toolbay_terminal::{BOLD, DIM, Terminal};

const FRAME: Duration = Duration::from_millis(20);
/// Work that ends sooner than this shows no spinner.
const SPINNER_DELAY: Duration = Duration::from_millis(100);

pub struct Console {
    pub view: View,
    /// What was typed during a turn, and not sent.
    pub draft: String,
    /// What was typed and sent, to follow the turn.
    pub queued: VecDeque<String>,
    /// The messages that the turn has taken, and the model has yet to get.
    steered: VecDeque<String>,
    pub controls: Controls,
    pub interrupts: Signal,
    /// The process is about to exit, so no work may go on.
    pub ending: CancellationToken,
    events: (mpsc::Sender<Event>, mpsc::Receiver<Event>),
    approver: Arc<dyn Approver>,
    questions: UnboundedReceiver<(Approval, oneshot::Sender<Decision>)>,
    /// The harness asks one question at a time.
    card: Option<Card>,
}

fn is_control(key: KeyEvent, letter: char) -> bool {
    key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char(letter)
}

fn stops(key: KeyEvent) -> bool {
    key.code == KeyCode::Esc || is_control(key, 'c')
}

/// The next thing that has happened at the terminal, if any has.
fn next_input() -> io::Result<Option<event::Event>> {
    event::poll(Duration::ZERO)?.then(event::read).transpose()
}

impl Console {
    pub fn open() -> io::Result<Self> {
        let (interrupts, screen) = (signal(SignalKind::interrupt())?, Screen::open()?);
        let (relay, questions) = toolbay_harness::approval_channel();
        let approver = if screen.terminal().is_some() { relay } else { Arc::new(Terminal) };
        let events = mpsc::channel();
        let (draft, queued, view) = (String::new(), VecDeque::new(), View::new(screen));
        let (steered, controls) = Default::default();
        Ok(Self {
            view,
            draft,
            queued,
            steered,
            controls,
            interrupts,
            ending: CancellationToken::new(),
            events,
            approver,
            questions,
            card: None,
        })
    }

    /// Sends a conversation's events and approvals to this console.
    pub fn connect(&self, start: Start) -> Start {
        let sender = self.events.0.clone();
        start.approver(self.approver.clone()).on_event(move |event| _ = sender.send(event))
    }

    /// Shows the waiting events, but for changes of the mode, which the status line has.
    pub fn skip_mode_changes(&mut self) {
        let events = self.events.1.try_iter();
        let others = events.filter(|event| !matches!(event.kind, EventKind::ModeChanged { .. }));
        others.for_each(|event| self.view.show(event));
    }

    /// Shows `work` until it ends. Ctrl-C, Esc and the loss of the terminal cancel `cancel`.
    pub async fn watch<T>(
        &mut self,
        cancel: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> T {
        let (mut work, start, mut frames) = (Box::pin(work), Instant::now(), interval(FRAME));
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let output = loop {
            tokio::select! {
                output = &mut work => break output,
                _ = self.interrupts.recv() => cancel.cancel(),
                () = self.ending.cancelled(), if !cancel.is_cancelled() => cancel.cancel(),
                _ = frames.tick() => {
                    self.read_inbox();
                    if self.read_keys(cancel).is_err() || self.view.screen.is_output_closed() {
                        cancel.cancel();
                    }
                    if !cancel.is_cancelled() {
                        self.steer();
                    }
                    self.draw(start.elapsed(), cancel.is_cancelled());
                }
            }
        };
        if self.ending.is_cancelled() {
            return std::future::pending().await;
        }
        self.read_inbox();
        self.card = None;
        self.view.finish();
        self.view.screen.draw(&[]);
        self.steered.clear();
        for unread in self.controls.take_unread().iter().rev() {
            self.queued.push_front(unread.text().to_owned());
        }
        if cancel.is_cancelled() {
            // Queued messages go back into the draft, for the user to send again or drop.
            self.queued
                .extend(Some(std::mem::take(&mut self.draft)).filter(|rest| !rest.is_empty()));
            self.draft = Vec::from(std::mem::take(&mut self.queued)).join("\n");
        }
        output
    }

    /// Gives the turn the messages that wait. A command waits for its end, as does all after that.
    fn steer(&mut self) {
        while let Some(message) = self.queued.front().filter(|it| !slash::is_command(it))
            && matches!(self.controls.steer(mention::input(message)), Ok(true))
        {
            self.steered.extend(self.queued.pop_front());
        }
    }

    /// A question is taken first and shown last, so that no card comes before what led to it.
    fn read_inbox(&mut self) {
        let question = std::iter::from_fn(|| self.questions.try_recv().ok()).last();
        for event in self.events.1.try_iter() {
            if let EventKind::Steered { text, .. } = &event.kind {
                self.steered.pop_front_if(|first| first == text);
            }
            self.view.show(event);
        }
        if let Some((approval, reply)) = question {
            let controls = self.controls.clone();
            self.card = Some(Card::new(approval, reply, controls, &mut self.view.screen));
        }
    }

    fn read_keys(&mut self, cancel: &CancellationToken) -> io::Result<()> {
        while self.view.screen.terminal().is_some()
            && let Some(input) = next_input()?
        {
            match input {
                event::Event::Key(key) if key.kind == KeyEventKind::Release => {}
                event::Event::Key(key) if stops(key) => cancel.cancel(),
                event::Event::Key(key) if is_control(key, 'o') => match &mut self.card {
                    Some(card) => card.unfold(&mut self.view.screen),
                    None => _ = self.view.folds.unfold(None, &mut self.view.screen),
                },
                event::Event::Key(key) if is_control(key, 'b') && self.card.is_none() => {
                    self.controls.background();
                }
                event::Event::Key(key) if key.code == KeyCode::BackTab && self.card.is_none() => {
                    if let Err(error) =
                        self.controls.set_mode(slash::mode_after(self.controls.mode()))
                    {
                        self.view.show_error(error);
                    }
                }
                event::Event::Key(key) => {
                    self.card.take_if(|card| card.is_closed());
                    let (draft, screen) = (&mut self.draft, &mut self.view.screen);
                    if self.card.as_mut().is_some_and(|card| card.press(key, draft, screen)) {
                        continue;
                    }
                    self.draft.extend(self.card.as_mut().and_then(Card::interrupt));
                    self.type_ahead(key);
                }
                event::Event::Paste(text) => {
                    self.draft.extend(self.card.as_mut().and_then(Card::interrupt));
                    self.draft += &text.replace("\r\n", "\n").replace('\r', "\n")
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn type_ahead(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Enter if self.draft.ends_with('\\') => {
                self.draft.pop();
                self.draft.push('\n');
            }
            KeyCode::Enter if key.modifiers.is_empty() => {
                let message = std::mem::take(&mut self.draft);
                self.queued.extend((!message.trim().is_empty()).then_some(message));
            }
            KeyCode::Enter => self.draft.push('\n'),
            KeyCode::Backspace => _ = self.draft.pop(),
            KeyCode::Char(char) if (key.modifiers - KeyModifiers::SHIFT).is_empty() => {
                self.draft.push(char)
            }
            _ if is_control(key, 'j') => self.draft.push('\n'),
            _ if is_control(key, 'u') => self.draft.clear(),
            _ => {}
        }
    }

    fn draw(&mut self, elapsed: Duration, stopping: bool) {
        self.card
            .iter_mut()
            .filter(|_| !stopping)
            .for_each(|card| card.tick(&mut self.view.screen));
        self.card.take_if(|card| card.is_closed() || stopping);
        let (width, height) = self.view.screen.size();
        // Few todos, to leave room for a card.
        let mut todos = self.view.live_todos(height / 6);
        let screen = &mut self.view.screen;
        let waiting = self.steered.len() + self.queued.len();
        let last_queued = self.steered.iter().chain(&self.queued).skip(waiting.saturating_sub(3));
        let mut typed: Vec<_> =
            last_queued.map(|message| Line::new(DIM, format!("> {message}"))).collect();
        if !self.draft.is_empty() {
            let end = toolbay_text::tail(&self.draft, width - 3).replace('\n', "⏎");
            typed.push(Line::new(DIM, "> ").and(PLAIN, end));
        }
        let mut rows = match &mut self.card {
            _ if screen.terminal().is_none() => Vec::new(),
            Some(card) => {
                todos.extend((!todos.is_empty()).then(Line::default));
                let room = height.saturating_sub(todos.len() + typed.len() + 1);
                let rows = card.rows(screen, room, !self.draft.is_empty());
                let gap = (!screen.is_after_gap()).then(Line::default);
                gap.into_iter().chain(todos).chain(rows).collect()
            }
            None if elapsed < SPINNER_DELAY => Vec::new(),
            None => self.view.live(elapsed, stopping),
        };
        rows.extend(typed);
        self.view.screen.draw(&rows);
    }

    /// Lets the user pick one of up to nine. Off a terminal it lists them, and none is picked.
    pub async fn pick(&mut self, title: &str, mut choice: Choice) -> io::Result<Option<usize>> {
        let screen = &mut self.view.screen;
        if screen.terminal().is_none() {
            choice.lines().iter().for_each(|line| screen.put(line));
            return Ok(None);
        }
        let (title, keys) =
            (Line::new(BOLD, title), Line::new(DIM, "enter to pick · esc to go back"));
        let picked = loop {
            screen.draw(
                &[vec![Line::default(), title.clone()], choice.lines(), vec![keys.clone()]]
                    .concat(),
            );
            match next_input()? {
                Some(event::Event::Key(key)) if stops(key) => break None,
                Some(event::Event::Key(key)) => {
                    if let KeyEffect::Picked(index) = choice.press(key) {
                        break Some(index);
                    }
                }
                _ => sleep(FRAME).await,
            }
        };
        screen.draw(&[]);
        Ok(picked)
    }
}
