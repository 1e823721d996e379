//! `toolbay log blame`: the calls that changed a path, the oldest first.

use std::collections::HashMap;
use std::path::Path;

use toolbay_audit::{Record, Records};
use toolbay_runtime::{Value, json};

use super::record::{
    command_of, concerns, decider, decisions, hosted_changes, in_folder, in_root, items, one_line,
    place, read_all, subjects, text,
};
use crate::{Exit, ui};

/// What the record says was done to `wanted`: by the journal, and else by the call's operations.
fn changes(record: &Value, wanted: &Path) -> Vec<Value> {
    let wanted = in_root(record, wanted);
    let known = items(&record["changes"]).iter().filter(|it| concerns(record, it, &wanted));
    let hosted = hosted_changes(record, &wanted).map(|it| json!({"path": it, "kind": "changed"}));
    let known: Vec<_> = known.cloned().chain(hosted).collect();
    if !known.is_empty() || record["dry_run"] == true || record["reported"] == true {
        return known;
    }
    let done = items(&record["operations"]).iter().filter(|it| it["error"].is_null());
    let each = done.flat_map(|it| {
        let target = ["real_path", "to", "path"].into_iter().find_map(|key| it[key].as_str());
        match text(&it["op"]) {
            "create" | "make_folder" => vec![(target, "created")],
            "replace" | "splice" => vec![(target, "modified")],
            "remove" => vec![(target, "deleted")],
            "rename" => vec![(it["path"].as_str(), "deleted"), (target, "created")],
            _ => Vec::new(),
        }
    });
    let inside =
        each.filter(|(path, _)| path.is_some_and(|it| in_folder(record, it).starts_with(&wanted)));
    inside.map(|(path, kind)| json!({"path": path, "kind": kind})).collect()
}

/// A call's commands, and who allowed it.
fn facts(record: &Value) -> (Vec<Value>, Vec<Value>) {
    let hosted = subjects(record, "command");
    let commands = items(&record["operations"]).iter().filter_map(command_of).chain(hosted);
    let allows =
        |it: &&Value| ["allow", "always_allow", "assumed"].contains(&text(&it["decision"]));
    let deciders = decisions(record).filter(allows).map(|it| it["by"].clone());
    (commands.cloned().collect(), deciders.filter(|by| !by.is_null()).collect())
}

fn wording(entry: &Value) -> String {
    let [seq, time, tool, caller] =
        ["seq", "time", "tool", "caller"].map(|key| one_line(&entry[key]));
    let changes = items(&entry["changes"]).iter();
    let changes = changes.map(|it| format!("{} {}", one_line(&it["kind"]), one_line(&it["path"])));
    let doubt = match () {
        () if entry["unfinished"] == true => ", or not: the call is UNFINISHED".into(),
        () if !entry["workspace"].is_null() => {
            format!(", in the sandbox {}", one_line(&entry["workspace"]))
        }
        () if !entry["job"].is_null() => format!(", during job {}", one_line(&entry["job"])),
        () if !entry["overlaps"].is_null() => ", while another command ran too".into(),
        () => String::new(),
    };
    let mut lines =
        vec![format!("{seq} {time:.19}Z {caller} {tool}: {}{doubt}", ui::list(changes))];
    lines.push(place(entry, true));
    lines.extend(items(&entry["commands"]).iter().map(|it| format!("run {}", one_line(it))));
    let deciders = items(&entry["allowed_by"]).iter().filter_map(decider);
    lines.extend(deciders.map(|by| format!("allowed by {by}")));
    lines.join("\n    ")
}

pub fn run(file: &Path, path: &Path, as_json: bool) -> Result<(), Exit> {
    const KEPT: [&str; 14] = [
        "seq",
        "time",
        "call",
        "caller",
        "conversation",
        "run",
        "subagent",
        "tool_call",
        "tool",
        "root",
        "job",
        "checkpoint",
        "overlaps",
        "undoes",
    ];
    // A job's changes come apart from the record of the call that started it.
    let (mut entries, mut calls) = (Vec::<Value>::new(), HashMap::new());
    let mut unfinished = Vec::<Value>::new();
    let ending =
        read_all(Records::open(file).map_err(Exit::failed)?, |Record { json, .. }| {
            let changes = changes(&json, path);
            if json["type"] == "call" {
                unfinished.retain(|it| it["call"] != json["call"]);
                let has_job = items(&json["operations"]).iter().any(|it| !it["job"].is_null());
                if has_job || !changes.is_empty() {
                    calls.insert(text(&json["call"]).to_owned(), facts(&json));
                }
            }
            if !changes.is_empty() {
                let kept = KEPT.into_iter().filter(|key| !json[key].is_null());
                let mut entry: Value = kept.map(|key| (key, json[key].clone())).collect();
                (entry["changes"], entry["unfinished"]) =
                    (changes.into(), (json["type"] == "intent").into());
                if let Some(workspace) = subjects(&json, "in_workspace").next() {
                    entry["workspace"] = workspace.clone();
                }
                let list = if json["type"] == "intent" { &mut unfinished } else { &mut entries };
                list.push(entry);
            }
            Ok(true)
        })?;
    entries.append(&mut unfinished);
    entries.sort_by_key(|entry| entry["seq"].as_u64());
    for entry in &mut entries {
        let (commands, deciders) = calls.get(text(&entry["call"])).cloned().unwrap_or_default();
        (entry["commands"], entry["allowed_by"]) = (commands.into(), deciders.into());
        if as_json { ui::print_json(entry)? } else { ui::print(&wording(entry))? }
    }
    if entries.is_empty() && !as_json {
        let path = one_line(&path.to_string_lossy().into());
        ui::print(&format!(
            "No call in this log changed {path}. A relative path starts at a call's root."
        ))?;
    }
    ending
}
