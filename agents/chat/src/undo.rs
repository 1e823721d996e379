//! `/diff`, `/undo` and `/rewind`. No file changes before the user has seen how, and said yes.

use std::error::Error;

use toolbay_harness::workspace::{
    ChangeKind, ChangedPath, OnConflict, Selection, Undo, UndoReport,
};
use toolbay_harness::{CancellationToken, UserMessage};
use toolbay_runtime::policy::visible_line;
use toolbay_terminal::{BOLD, DIM, YELLOW};
use toolbay_text::plural;

use crate::chat::Chat;
use crate::choice::Choice;
use crate::diff;
use crate::fold::RowLimit;
use crate::line::{Line, PLAIN};
use crate::slash::{CommandResult, MAX_OFFERED};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Longer lists and diffs are folded.
const MAX_LIST_ROWS: usize = 20;
const MAX_PREVIEW_ROWS: usize = 40;
const MAX_DIFF_ROWS: usize = 400;

/// What a rewind can take back.
const TARGETS: [(&str, &str); 3] = [
    ("both", "The files and the conversation"),
    ("files", "The conversation stays"),
    ("conversation", "The files stay"),
];

/// The answer that was typed after a command, in place of the question.
fn parse_answer(word: &str) -> Result<Option<OnConflict>> {
    match word {
        "" => Ok(None),
        "yes" => Ok(Some(OnConflict::Stop)),
        "skip" => Ok(Some(OnConflict::Skip)),
        "overwrite" => Ok(Some(OnConflict::Overwrite)),
        _ => Err(format!("`{}` is not yes, skip or overwrite.", visible_line(word, 40)).into()),
    }
}

fn choice(options: &[(&str, &str)], selected: usize) -> Choice {
    let options = options.iter().map(|(name, about)| (name.to_string(), about.to_string()));
    Choice { options: options.collect(), selected }
}

/// A line for each path, with the word for its being created, modified or deleted.
fn change_lines(changes: &[ChangedPath], words: [&str; 3]) -> Vec<Line> {
    let line = |change: &ChangedPath| {
        let word = match change.kind {
            ChangeKind::Created => words[0],
            ChangeKind::Modified => words[1],
            ChangeKind::Deleted => words[2],
        };
        let note = if change.not_kept { " (too big to keep)" } else { "" };
        Line::new(DIM, format!("{word:9}")).and(PLAIN, visible_line(&change.path, 500) + note)
    };
    changes.iter().map(line).collect()
}

impl Chat {
    pub(super) async fn diff(&mut self) -> CommandResult {
        let all = self.console.watch(&CancellationToken::new(), self.conversation.diff()).await?;
        if all.changes.is_empty() && all.text.is_empty() {
            return self.tell("The journal has no change of this conversation's to show.");
        }
        let paths = change_lines(&all.changes, ["created", "changed", "deleted"]);
        self.put_folded("Changed paths", &paths, MAX_LIST_ROWS);
        self.put_folded("Changes", &diff::lines(&all.text, ""), MAX_DIFF_ROWS);
        Ok(())
    }

    pub(super) async fn undo(&mut self, answer: &str) -> CommandResult {
        let answer = parse_answer(answer)?;
        self.undo_files(Selection::Last, answer, "/undo").await?;
        Ok(())
    }

    /// `arguments` are how many messages back, what goes back, and the answer. What is missing is asked.
    pub(super) async fn rewind(&mut self, arguments: &str) -> CommandResult {
        let mut words = arguments.split_whitespace();
        let (back, target) = (words.next(), words.next());
        let answer = parse_answer(&words.collect::<Vec<_>>().join(" "))?;
        let Some((back, message)) = self.pick_message(back).await? else { return Ok(()) };
        let quoted = visible_line(message.text.trim(), 60);
        let target = match target {
            Some(word) if TARGETS.iter().any(|(name, _)| *name == word) => word,
            Some(_) => return Err("After the number comes both, files or conversation.".into()),
            None => {
                let title = format!("What goes back to before “{quoted}”?");
                let hint = format!("To go on, name one, as in /rewind {back} both");
                match self.ask(&title, choice(&TARGETS, 0), &hint).await? {
                    Some(picked) => TARGETS[picked].0,
                    None => return Ok(()),
                }
            }
        };
        let command = format!("/rewind {back} {target}");
        let mut is_confirmed = answer.is_some();
        if target != "conversation" {
            let cancel = CancellationToken::new();
            let listing = self.conversation.checkpoints(message.number);
            let checkpoints = self.console.watch(&cancel, listing).await?;
            let ids: Vec<u64> = checkpoints.iter().map(|it| it.id).collect();
            if ids.is_empty() {
                self.tell("The journal has no change to undo since that message.")?;
            } else if self.undo_files(Selection::Ids(ids), answer, &command).await? {
                is_confirmed = true;
            } else {
                return Ok(());
            }
        }
        if target == "files" {
            return Ok(());
        }
        if !is_confirmed {
            self.tell(&format!("This drops “{quoted}” and all that followed it."))?;
            let options = choice(&[("Rewind", ""), ("Cancel", "")], 1);
            let hint = format!("To go on: {command} yes");
            if self.ask("Rewind the conversation?", options, &hint).await? != Some(0) {
                return Ok(());
            }
        }
        let cancel = CancellationToken::new();
        self.console.watch(&cancel, self.conversation.rewind(message.number)).await?;
        if self.console.view.screen.terminal().is_some() && self.console.draft.is_empty() {
            self.console.draft = toolbay_runtime::policy::visible(&message.text);
        }
        self.tell(&format!("The conversation is back to before “{quoted}”."))
    }

    /// A message, and how many back it is: 1 for the latest.
    async fn pick_message(&mut self, back: Option<&str>) -> Result<Option<(usize, UserMessage)>> {
        let mut messages = self.conversation.user_messages();
        messages.reverse();
        let count = messages.len();
        if count == 0 {
            return Err("There is no message to go back to yet.".into());
        }
        let index = match back {
            Some(word) => match word.parse::<usize>() {
                Ok(back) if (1..=count).contains(&back) => Some(back - 1),
                _ => return Err(format!("Say how many messages back, from 1 to {count}.").into()),
            },
            None => {
                if count > MAX_OFFERED {
                    self.tell(&format!("For an older message: /rewind N, up to {count}."))?;
                }
                let option = |it: &UserMessage| (visible_line(it.text.trim(), 60), String::new());
                let options = messages.iter().take(MAX_OFFERED).map(option).collect();
                let hint = "To go on, give its number, as in /rewind 1";
                self.ask("Go back to before", Choice { options, selected: 0 }, hint).await?
            }
        };
        Ok(index.map(|index| (index + 1, messages.swap_remove(index))))
    }

    /// Previews, asks unless there is an `answer`, and undoes. Returns whether it did.
    async fn undo_files(
        &mut self,
        selection: Selection,
        answer: Option<OnConflict>,
        command: &str,
    ) -> Result<bool> {
        let mut request = Undo::new(selection);
        request.dry_run = true;
        // Unless it is to skip them, the preview shows what would become of the conflicts too.
        let skips = answer == Some(OnConflict::Skip);
        request.on_conflict = if skips { OnConflict::Skip } else { OnConflict::Overwrite };
        let preview = self.request_undo(request.clone()).await?;
        self.show_preview(&preview);
        let on_conflict = match answer {
            Some(answer) => answer,
            None => match self.confirm_undo(&preview, command).await? {
                Some(answer) => answer,
                None => return Ok(false),
            },
        };
        request.selection = Selection::Ids(preview.checkpoints.iter().map(|it| it.id).collect());
        (request.dry_run, request.on_conflict) = (false, on_conflict);
        let report = self.request_undo(request).await?;
        if report.conflicts != preview.conflicts {
            self.warn_of("Changed by someone else since:", &report.conflicts);
        }
        let Some(id) = report.id else {
            return Err(format!(
                "Nothing was changed, since someone else has changed a path. `{command} skip` \
                 leaves such paths as they are, and `{command} overwrite` undoes them too."
            )
            .into());
        };
        if report.not_kept != preview.not_kept {
            self.warn_of("Not kept, so left as they are:", &report.not_kept);
        }
        let paths = plural(report.changes.len() as u64, "path");
        let is_local = self.conversation.workspace().and_then(|it| it.0.local_runtime()).is_some();
        let journal = match is_local {
            true => ", which `toolbay undo` can take back",
            false => " in the workspace's own journal",
        };
        self.tell(&format!("Put back {paths}. This undo is checkpoint {id}{journal}."))?;
        Ok(true)
    }

    async fn request_undo(&mut self, request: Undo) -> Result<UndoReport> {
        let cancel = CancellationToken::new();
        Ok(self.console.watch(&cancel, self.conversation.undo(request)).await?)
    }

    fn show_preview(&mut self, preview: &UndoReport) {
        let calls = preview.checkpoints.iter().map(|it| {
            let summary = format!(" {}", visible_line(&it.summary, 200));
            Line::new(BOLD, visible_line(&it.tool, 80)).and(PLAIN, summary)
        });
        self.console.view.say(DIM, "To take back:");
        self.put_folded("Calls to take back", &calls.collect::<Vec<_>>(), MAX_LIST_ROWS);
        let paths = change_lines(&preview.changes, ["restore", "revert", "remove"]);
        self.put_folded("Paths to put back", &paths, MAX_LIST_ROWS);
        self.put_folded("The undo", &diff::lines(&preview.text, ""), MAX_PREVIEW_ROWS);
        let overlaps: Vec<String> =
            preview.checkpoints.iter().flat_map(|it| it.overlaps.clone()).collect();
        self.warn_of("These ran meanwhile, and may have made some of the changes:", &overlaps);
        self.warn_of("Not kept, so left as they are:", &preview.not_kept);
        self.warn_of("Changed by someone else since:", &preview.conflicts);
    }

    async fn confirm_undo(
        &mut self,
        preview: &UndoReport,
        command: &str,
    ) -> Result<Option<OnConflict>> {
        if preview.conflicts.is_empty() {
            let options = choice(&[("Undo", ""), ("Cancel", "")], 1);
            let picked =
                self.ask("Undo this?", options, &format!("To go on: {command} yes")).await?;
            return Ok((picked == Some(0)).then_some(OnConflict::Stop));
        }
        let options = [
            ("Skip", "Leave those paths, and undo the rest"),
            ("Overwrite", "Undo them too; the journal keeps what they hold"),
            ("Cancel", ""),
        ];
        let hint = format!("To go on: {command} skip, or {command} overwrite");
        let title = "What about the paths that someone else changed?";
        Ok(match self.ask(title, choice(&options, 2), &hint).await? {
            Some(0) => Some(OnConflict::Skip),
            Some(1) => Some(OnConflict::Overwrite),
            _ => None,
        })
    }

    /// Off a terminal nothing can be picked, so `hint` says what to type instead.
    async fn ask(&mut self, title: &str, options: Choice, hint: &str) -> Result<Option<usize>> {
        let picked = self.console.pick(title, options).await?;
        if self.console.view.screen.terminal().is_none() {
            self.tell(&format!("Nothing was changed. {hint}"))?;
        }
        Ok(picked)
    }

    fn warn_of(&mut self, title: &str, names: &[String]) {
        if !names.is_empty() {
            self.console.view.say(YELLOW, title);
            let lines: Vec<_> =
                names.iter().map(|name| Line::new(YELLOW, visible_line(name, 500))).collect();
            self.put_folded(title, &lines, MAX_LIST_ROWS);
        }
    }

    fn put_folded(&mut self, title: &str, lines: &[Line], rows: usize) {
        let view = &mut self.console.view;
        view.folds.put(&Line::new(BOLD, title), lines, RowLimit::First(rows), 4, &mut view.screen);
        view.screen.gap();
    }
}
