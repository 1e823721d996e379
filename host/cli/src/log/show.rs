//! `toolbay log show`: each call with what it read, changed, ran and was denied, and who decided.

use std::collections::BTreeSet;
use std::path::Path;

use toolbay_audit::{Record, Records};
use toolbay_runtime::Value;

use super::filter::{Filter, time_of};
use super::record::{command_of, decider, is_read_only, items, one_line, place, read_all};
use crate::{Exit, ui};

/// How many of one record's changed paths are printed. `--json` has them all.
const MAX_PATHS: usize = 100;

fn describe(operation: &Value) -> String {
    let command = &operation["command"];
    let others = ["host", "subject", "job"].map(|key| &operation[key]);
    let subject = command_of(operation).or(others.into_iter().find(|given| !given.is_null()));
    let mut line = format!(
        "{} {}",
        one_line(&operation["op"]),
        one_line(subject.unwrap_or(&operation["path"]))
    );
    if command["unconfined"] == true || operation["sandbox"] == "none" {
        line += ", outside the sandbox";
    } else if !operation["sandbox"].is_null() {
        line += &format!(", in {}", one_line(&operation["sandbox"]));
    }
    if command["network"] == true {
        line += ", with the network";
    }
    if subject != Some(&operation["job"]) && !operation["job"].is_null() {
        line += &format!(", job {}", one_line(&operation["job"]));
    }
    for (key, label) in [
        ("to", " to "),
        ("real_path", ", really "),
        ("exit", ", ended "),
        ("result", ": "),
        ("error", ": "),
        ("denied", ": "),
    ] {
        if !operation[key].is_null() {
            line += &format!("{label}{}", one_line(&operation[key]));
        }
    }
    line
}

fn reads(record: &Value) -> Option<String> {
    let operations = items(&record["operations"]).iter();
    let reads = operations.filter(|it| it["op"] == "read" && it["error"].is_null());
    let names: BTreeSet<_> = reads.map(|read| one_line(&read["path"])).collect();
    let count = record["omitted"]["read"].as_u64().unwrap_or(0).saturating_add(names.len() as u64);
    let names: Vec<_> = names.into_iter().take(3).collect();
    let more = if count > 3 { format!(" and {} more", count - 3) } else { String::new() };
    (count > 0).then(|| format!("read {}{more}", names.join(", ")))
}

fn decisions(record: &Value) -> Vec<String> {
    let asked = items(&record["approvals"]).iter().map(|it| {
        let by = decider(&it["by"]).map(|by| format!(" by {by}")).unwrap_or_default();
        format!("approval {}{by}: {}", one_line(&it["decision"]), one_line(&it["reason"]))
    });
    let rulings = items(&record["rulings"]).iter().filter(|it| it["by"]["kind"] != "grant");
    let unasked = rulings.filter_map(|it| {
        let verb = if it["decision"] == "allow" { "allowed" } else { "denied" };
        Some(format!("{verb} by {}", decider(&it["by"])?))
    });
    asked.chain(unasked).collect()
}

/// The journal's changes, less those that an operation has told of.
fn changes(record: &Value) -> Vec<String> {
    let operations = items(&record["operations"]);
    let has_command = operations.iter().any(|it| it["op"] == "run");
    let changed =
        if has_command || operations.is_empty() { items(&record["changes"]) } else { &[] };
    let refused = items(&record["taken_back"])
        .iter()
        .map(|it| format!("taken back {}: {}", one_line(&it["path"]), one_line(&record["why"])));
    let all =
        changed.iter().map(|it| format!("{} {}", one_line(&it["kind"]), one_line(&it["path"])));
    let mut lines: Vec<_> = all.chain(refused).collect();
    if lines.len() > MAX_PATHS {
        let more = lines.drain(MAX_PATHS..).count();
        lines.push(format!("and {more} more paths"));
    }
    if !record["undoes"].is_null() {
        let ids = ui::list(items(&record["undoes"]).iter().map(one_line));
        lines.insert(0, format!("undoes checkpoint {ids}"));
    }
    let others = items(&record["overlaps"]).iter();
    lines.extend(others.map(|it| format!("meanwhile another command ran: {}", one_line(it))));
    lines
}

/// `root` is the last one that was named. It is named again where it changes.
fn summary(record: &Value, root: &mut Value) -> String {
    let [seq, time, tool, caller] =
        ["seq", "time", "tool", "caller"].map(|key| one_line(&record[key]));
    let outcome = &record["outcome"];
    let ending = match record["type"].as_str() {
        Some("repair") => {
            let bytes = one_line(&record["torn"]["bytes"]);
            return format!("{seq} {time:.19}Z a torn line of {bytes} bytes was removed");
        }
        Some("event") if record["job"].is_null() => "during the call".into(),
        Some("event") => format!("during its job {}", one_line(&record["job"])),
        Some("intent") => "UNFINISHED: this may or may not have been done".into(),
        _ => {
            one_line(if outcome["code"].is_null() { &outcome["status"] } else { &outcome["code"] })
        }
    };
    let dry_run = if record["dry_run"] == true { " (dry run)" } else { "" };
    let mut lines = vec![format!("{seq} {time:.19}Z {caller} {tool}{dry_run}: {ending}")];
    lines.push(place(record, *root != record["root"]));
    root.clone_from(&record["root"]);
    lines.extend(details(record));
    lines.join("\n    ")
}

/// What a record's call read, was asked about, did and changed.
pub fn details(record: &Value) -> Vec<String> {
    let (outcome, mut lines) = (&record["outcome"], Vec::from_iter(reads(record)));
    lines.extend(decisions(record));
    let operations = items(&record["operations"]).iter();
    for operation in operations.filter(|it| !is_read_only(it) || it["denied"].is_string()) {
        lines.push(describe(operation));
        lines.extend(items(&operation["notes"]).iter().map(|it| format!("note: {}", one_line(it))));
    }
    lines.extend(record["omitted"]["steps"].as_u64().map(|more| format!("and {more} more steps")));
    lines.extend(changes(record));
    lines.extend((!outcome["reason"].is_null()).then(|| one_line(&outcome["reason"])));
    lines
}

pub fn run(file: &Path, filter: &Filter, as_json: bool) -> Result<(), Exit> {
    let records = match filter.since {
        Some(time) => Records::since(file, time),
        None => Records::open(file),
    };
    // An intent is shown only if its call never ended, as after a crash.
    let (mut unfinished, mut root) = (Vec::<Value>::new(), Value::Null);
    let ending = read_all(records.map_err(Exit::failed)?, |Record { text, json, .. }| {
        let is_past = filter.until.is_some_and(|until| time_of(&json) >= Some(until));
        if json["type"] == "call" {
            unfinished.retain(|intent| intent["call"] != json["call"]);
        }
        match json["type"].as_str() {
            _ if !filter.passes(&json) => {}
            _ if as_json => ui::print(&text)?,
            Some("intent") => unfinished.push(json),
            Some("checkpoint") => {}
            _ => ui::print(&summary(&json, &mut root))?,
        }
        Ok(!is_past || !unfinished.is_empty())
    })?;
    unfinished.iter().try_for_each(|intent| ui::print(&summary(intent, &mut root)))?;
    ending
}
