//! Tells the user how to apply a patch, and what it lacks.

use std::path::Path;

use toolbay_runtime::policy::escape;

use crate::snapshot::{Report, top_of};

const MAX_NAMED: usize = 10;

fn some_of(names: &[impl ToString]) -> String {
    let named = toolbay_common::list(names.iter().take(MAX_NAMED).map(ToString::to_string));
    match names.len().saturating_sub(MAX_NAMED) {
        0 => format!("{named:.2000}"),
        more => format!("{named:.2000} and {more} more"),
    }
}

/// A command that works in any folder. In a repository's subfolder, a plain `git apply` would
/// succeed and change nothing.
fn command(patch: &Path, project: &Path, excluded: &[&String]) -> Option<String> {
    let project = project.canonicalize().ok()?;
    let top = top_of(&project).unwrap_or(project.clone());
    let inside = project.strip_prefix(&top).ok()?;
    let mut words = vec!["git".into(), "-C".into(), top.to_str()?.to_owned(), "apply".into()];
    if top != project {
        words.extend(["--directory".into(), inside.to_str()?.into()]);
    }
    // The command is printed on one line.
    let pattern = |name| escape(&inside.join(name)).replace('\n', "?");
    words.extend(excluded.iter().flat_map(|it| ["--exclude".into(), pattern(it)]));
    words.push(std::path::absolute(patch).ok()?.to_str()?.into());
    shlex::try_join(words.iter().map(String::as_str)).ok()
}

/// The sentences for the end of the work. `project` is the folder that was uploaded.
pub(super) fn about(patch: &Path, project: Option<&Path>, report: &Report) -> Vec<String> {
    let mut sentences = Vec::new();
    if patch.exists() {
        // git refuses a whole patch that makes a file which is there, such as one not uploaded.
        let is_here = |name: &&String| {
            project.is_some_and(|it| it.join(name).symlink_metadata().is_ok_and(|it| !it.is_dir()))
        };
        let here: Vec<_> = report.created.iter().filter(is_here).collect();
        sentences.push(match project.and_then(|project| command(patch, project, &here)) {
            Some(command) => {
                format!("the changes are in {}; to take them, run: {command}", patch.display())
            }
            None => format!("the changes are in {}; `git apply` takes them", patch.display()),
        });
        if !here.is_empty() {
            let names = some_of(&here);
            sentences.push(format!("that skips new files whose names are taken here: {names}"));
        }
    }
    if !report.failed.is_empty() {
        sentences.push(format!("the patch leaves out {}", some_of(&report.failed)));
    }
    if !report.ignored.is_empty() {
        let names = some_of(&report.ignored);
        sentences.push(format!("the patch leaves out what .gitignore names: {names}"));
    }
    sentences
}
