//! Reads facts off one record, of this version or an earlier one, and words them.

use std::path::{Path, PathBuf};

use toolbay_audit::{Record, Records};
use toolbay_runtime::{Status, Value};

use crate::{Exit, ui};

/// Gives `take` each record until it returns false. The first damage is reported, and fails the
/// verb once all has been read.
pub fn read_all(
    records: Records,
    mut take: impl FnMut(Record) -> Result<bool, Exit>,
) -> Result<Result<(), Exit>, Exit> {
    let mut ending = Ok(());
    for record in records {
        match record.map(&mut take) {
            Ok(goes_on) if matches!(goes_on, Ok(false) | Err(_)) => return goes_on.map(|_| ending),
            Err(error) if ending.is_ok() => {
                ui::error(error);
                ending = Err(Exit::silent(Status::Failed));
            }
            _ => {}
        }
    }
    Ok(ending)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn is_read_only(operation: &Value) -> bool {
    ["stat", "read", "list", "read_job"].iter().any(|op| operation["op"] == *op)
}

/// One value, on one line.
pub fn one_line(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) if text.is_empty() => ".".into(),
        Value::String(text) => ui::printable(text).replace('\n', "\\n"),
        other => ui::printable(&other.to_string()),
    }
}

/// The absolute form of a path that the user gave.
pub fn in_root(record: &Value, path: &Path) -> PathBuf {
    toolbay_runtime::policy::normalize(&Path::new(text(&record["root"])).join(path))
}

/// The absolute form of a path in one of the record's operations.
pub fn in_folder(record: &Value, path: &str) -> PathBuf {
    in_root(record, &Path::new(text(&record["code_root"])).join(path))
}

/// Whether one of the journal's changes lies in `wanted`, or stands for a folder that holds it.
pub fn concerns(record: &Value, change: &Value, wanted: &Path) -> bool {
    let path = in_root(record, text(&change["path"]).as_ref());
    let is_summed_up = change["not_kept"] == true || path.ends_with(".git");
    path.starts_with(wanted) || is_summed_up && wanted.starts_with(&path)
}

/// The subjects of its operations of one sort.
pub fn subjects<'a>(record: &'a Value, op: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&record["operations"]).iter().filter(move |it| it["op"] == op).map(|it| &it["subject"])
}

/// The paths in `wanted` that a hosted sandbox reports as changed in its copy of the root.
pub fn hosted_changes<'a>(record: &'a Value, wanted: &'a Path) -> impl Iterator<Item = &'a Value> {
    subjects(record, "changed")
        .filter(move |it| in_root(record, text(it).as_ref()).starts_with(wanted))
}

/// The line or the words of an operation's command.
pub fn command_of(operation: &Value) -> Option<&Value> {
    let command = &operation["command"];
    [&command["shell"], &command["program"]].into_iter().find(|given| !given.is_null())
}

/// Its approvals, and what was allowed or denied with no question.
pub fn decisions(record: &Value) -> impl Iterator<Item = &Value> {
    items(&record["approvals"]).iter().chain(items(&record["rulings"]))
}

/// Who decided, in words; `None` if the record does not say.
pub fn decider(by: &Value) -> Option<String> {
    let source = by["source"].as_str().map(|_| format!(" in {}", one_line(&by["source"])));
    let source = source.unwrap_or_default();
    Some(match by["kind"].as_str()? {
        "person" if by["name"].is_null() => "a person".into(),
        "person" => format!("a person ({})", one_line(&by["name"])),
        "rule" => format!("the rule `{}`{source}", one_line(&by["rule"])),
        "mode" => format!("the mode {}", one_line(&by["mode"])),
        "grant" => "the grant".into(),
        "hook" => format!("the hook `{}`", one_line(&by["hook"])),
        "classifier" => "the classifier".into(),
        "yes" => "--yes".into(),
        "always" => {
            let rules = ui::list(items(&by["rules"]).iter().map(one_line));
            format!("an earlier \"always\" for `{rules}`{source}")
        }
        "timeout" => "a timeout".into(),
        "nobody" => "nobody".into(),
        _ => one_line(&by["kind"]),
    })
}

/// The ids that say where it belongs, and the root that its paths start at.
pub fn place(record: &Value, with_root: bool) -> String {
    let has_run = !record["conversation"].is_null();
    let keys = ["call", "conversation", "run", "subagent"].into_iter();
    let keys = keys.chain(with_root.then_some("root"));
    let given = keys.filter(|key| !record[key].is_null() && (has_run || *key != "run"));
    ui::list(given.map(|key| format!("{key} {}", one_line(&record[key]))))
}
