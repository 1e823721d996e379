//! Finds the files that hold a match, by the walk that grep uses.

use std::ops::ControlFlow;

use regex::Regex;
use serde::{Deserialize, Serialize};
use toolbay_sdk::fs::{MAX_READ_BYTES, Scanned};
use toolbay_sdk::{Context, Failure, Result, code, visible};
use toolbay_text::sniff;
use toolbay_walk::{Filter, Finding, Outcome, Scope, Settings, Walk};

use crate::{Arguments, MAX_NAMED};

/// How many entries one step of the walk visits.
const STRIDE: usize = 256;

#[derive(Serialize, Deserialize)]
enum Found {
    Editable(String),
    /// A sentence on a file that may hold a match, and is left as it is.
    PassedOver(String),
}

impl Finding for Found {
    fn results(&self) -> u64 {
        1
    }
}

fn judge(path: &str, scanned: Scanned, pattern: &Regex) -> Outcome<Found> {
    let passed_over = |why| {
        Outcome::Found(Found::PassedOver(format!("[{} was left as it is: {why}.]", visible(path))))
    };
    let bytes = match scanned {
        Scanned::Content(bytes) => bytes,
        Scanned::Large(_) => return passed_over("it is over 16 MiB"),
        Scanned::Failed(_) => return Outcome::Unreadable,
        Scanned::Skipped => return Outcome::Nothing,
    };
    match sniff(&bytes).text() {
        Some(format) if pattern.is_match(&format.decode(&bytes).0) => {
            match str::from_utf8(&bytes) {
                Ok(text) if !text.contains('\0') => Outcome::Found(Found::Editable(path.into())),
                _ => passed_over("it holds a match, but is not UTF-8"),
            }
        }
        _ => Outcome::Nothing,
    }
}

fn look(paths: &[String], pattern: &Regex, cx: &Context) -> Vec<Outcome<Found>> {
    let mut outcomes = Vec::new();
    while let rest @ [_, ..] = &paths[outcomes.len()..] {
        let batch = cx.fs().scan(rest, None, MAX_READ_BYTES);
        outcomes
            .extend(rest.iter().zip(batch).map(|(path, scanned)| judge(path, scanned, pattern)));
    }
    outcomes
}

/// The files in path order, and notes on what was left out.
pub fn matching_files(
    pattern: &Regex,
    args: &Arguments,
    settings: Settings,
    cx: &Context,
) -> Result<(Vec<String>, Vec<String>)> {
    let base = cx.path(args.path.as_deref().unwrap_or_default())?;
    let filter =
        args.glob.as_ref().map(|glob| Filter::default().glob(glob, &base, cx)).transpose()?;
    let mut walk = Walk::new(Scope::new(base, settings).filter(filter.unwrap_or_default()), STRIDE);
    let (mut parts, mut found) = (walk.plan(cx)?, Vec::new());
    while let Some(part) = parts.pop() {
        let step = walk.work(&part, cx, |batch| look(&batch.paths, pattern, cx));
        parts.extend(step.parts.into_iter().rev());
        found.extend(Some(step.found).filter(|found| !found.is_empty()));
    }

    let (mut paths, mut notes) = (Vec::new(), Vec::new());
    let tally = walk.replay(&found, |found| {
        match found {
            Found::Editable(path) => paths.push(path),
            Found::PassedOver(note) => notes.push(note),
        }
        ControlFlow::Continue(())
    });
    if !tally.is_complete() {
        return Err(Failure::new(
            code::LIMIT,
            "There are too many files to see them all, so none was changed. Narrow `path`.",
        ));
    }
    if let Some(more @ 1..) = notes.len().checked_sub(MAX_NAMED) {
        notes.splice(MAX_NAMED.., [format!("[{more} more files were left as they are.]")]);
    }
    notes.extend(tally.warnings());
    Ok((paths, notes))
}
