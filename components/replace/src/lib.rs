//! An example plugin: replaces text in every file of a project, in one commit.
//!
//! The commit names the version of each file that was read, so if one has changed since, or is
//! denied, none is changed. It edits UTF-8 files of up to 16 MiB, and names those it passes over.

mod find;
#[cfg(test)]
mod tests;

use regex::{NoExpand, Regex, RegexBuilder};
use toolbay_sdk::fs::{Change, MAX_READ_BYTES};
use toolbay_sdk::{
    Args, Capability, Context, Effect, Failure, Output, Result, Tool, code, visible,
};
use toolbay_text::{Diff, plural};
use toolbay_walk::Settings;

/// How much of the diff the model is shown.
const MAX_DIFF_CHARS: usize = 8000;

/// How many files are named in a list.
const MAX_NAMED: usize = 50;

/// What the model passes.
#[derive(Args)]
pub struct Arguments {
    /// The text to find.
    old: String,
    /// What takes its place. With `regex`, `${1}` and `${name}` stand for groups, `$$` for `$`.
    new: String,
    /// The file or folder to work in. Default: the root.
    path: Option<String>,
    /// Only files that match this glob, such as `*.rs`.
    glob: Option<String>,
    /// Take `old` as a regular expression, in which `^` and `$` match at every line.
    regex: bool,
    /// Match only where no letter, digit or `_` is next to the match.
    whole_word: bool,
    /// Show the changes and make none.
    dry_run: bool,
}

impl Arguments {
    fn pattern(&self) -> Result<Regex> {
        let wrong = |why: String| Failure::new(code::INVALID_ARGUMENTS, why);
        if self.old.is_empty() {
            return Err(wrong("`old` is empty. Give the text to find.".into()));
        }
        let mut pattern = if self.regex { self.old.clone() } else { regex::escape(&self.old) };
        if self.whole_word {
            pattern = format!(r"\b{{start-half}}(?:{pattern})\b{{end-half}}");
        }
        let built = RegexBuilder::new(&pattern).multi_line(true).crlf(true).build();
        built.map_err(|error| wrong(format!("`old` cannot be used: {error}")))
    }
}

/// One file's part of the work.
struct Edited {
    change: Change,
    replacements: u64,
    diff: Diff,
}

/// Reads a file again, this time with its version. `None` if it would stay as it is.
fn edit(path: &str, pattern: &Regex, args: &Arguments, cx: &Context) -> Result<Option<Edited>> {
    let file = cx.fs().open(path)?;
    let expected = file.version()?;
    let whole = Some(file.read(0, MAX_READ_BYTES)?)
        .filter(|bytes| bytes.len() as u64 == file.metadata().size);
    let Some(old) = whole.and_then(|bytes| String::from_utf8(bytes).ok()) else {
        return Err(Failure::new(
            code::CONFLICT,
            format!("{} is being changed. Try again.", visible(path)),
        ));
    };
    let new = match args.regex {
        true => pattern.replace_all(&old, args.new.as_str()),
        false => pattern.replace_all(&old, NoExpand(&args.new)),
    };
    Ok((new != old).then(|| Edited {
        replacements: pattern.find_iter(&old).count() as u64,
        diff: Diff::new(&old, &new),
        change: Change::Replace {
            path: file.metadata().real_path,
            content: new.as_bytes().into(),
            expected,
        },
    }))
}

fn report(edits: &[Edited], cx: &Context) -> String {
    let (mut text, mut room) = (String::new(), MAX_DIFF_CHARS.min(cx.max_output_chars() / 2));
    for Edited { change, replacements, diff } in edits.iter().take(MAX_NAMED) {
        text += &format!("\n{} ({replacements})", visible(change.path()));
        if room > 0 {
            let hunks = diff.show(room);
            room = room.saturating_sub(hunks.len());
            text += &format!("\n{hunks}");
        }
    }
    if let Some(more @ 1..) = edits.len().checked_sub(MAX_NAMED) {
        text += &format!("\n[And {}.]", plural(more as u64, "more file"));
    }
    text
}

/// The tool.
pub struct Replace;

impl Tool for Replace {
    const NAME: &str = "replace";
    const TITLE: &str = "Replace in files";
    const DESCRIPTION: &str = "Replaces text in every file of the project, or of one folder or \
        glob, in one step: if any file cannot be changed, none is. Files that .gitignore excludes \
        are left alone. Use it to rename something; try `dry_run` first if unsure.";
    const EFFECTS: &[Effect] = &[Effect::Destructive];
    const CAPABILITIES: &[Capability] = &[Capability::Read, Capability::Write];
    type Args = Arguments;
    type Settings = Settings;

    fn run(args: Arguments, settings: Settings, cx: &Context) -> Result<Output> {
        let pattern = args.pattern()?;
        let (paths, notes) = find::matching_files(&pattern, &args, settings, cx)?;
        let notes: String = notes.iter().map(|note| format!("\n{note}")).collect();
        let edits = paths.iter().filter_map(|path| edit(path, &pattern, &args, cx).transpose());
        let edits = edits.collect::<Result<Vec<_>>>()?;
        if edits.is_empty() {
            return Err(Failure::new(
                "no_match",
                format!("No file would change. Look for the text with grep.{notes}"),
            ));
        }

        let (files, details) = (edits.len() as u64, report(&edits, cx));
        let replacements = edits.iter().map(|edit| edit.replacements).sum();
        let changes = edits.into_iter().map(|edit| edit.change).collect();
        let dry_run = args.dry_run
            || cx.fs_write().commit(changes).map_err(|error| cx.explain(error))?.dry_run;
        let verb = if dry_run { "Would replace" } else { "Replaced" };
        let text = format!(
            "{verb} {} in {}.{details}{notes}",
            plural(replacements, "match"),
            plural(files, "file")
        );
        Ok(Output::text(text)
            .with("files", files)
            .with("replacements", replacements)
            .with("dry_run", dry_run))
    }
}

toolbay_sdk::export!(Replace);
