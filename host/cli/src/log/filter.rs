//! Which records `log show` prints.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use toolbay_runtime::Value;
use toolbay_runtime::policy::BuiltinTool;

use super::record::{
    concerns, decisions, hosted_changes, in_folder, in_root, is_read_only, items, subjects, text,
};

#[derive(clap::Args)]
pub struct Filter {
    /// Calls of this tool
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Calls whose caller starts with this
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Calls that touched this file or folder: absolute, or relative to their root
    #[arg(long)]
    path: Option<PathBuf>,
    /// Connections to this host, made or refused
    #[arg(long, value_name = "HOST[:PORT]")]
    host: Option<String>,
    /// Calls of this conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Calls of this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// The records of one call, by the log's id or the model's
    #[arg(long, value_name = "ID")]
    call: Option<String>,
    /// Calls decided by a person, rule, mode, grant, hook, classifier, yes, always, timeout or nobody; or by this caller
    #[arg(long, value_name = "WHO")]
    approver: Option<String>,
    /// Calls from this time on: 2026-03-01, 2026-03-01T12:00Z, or an age such as 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Timestamp>,
    /// Calls before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub until: Option<Timestamp>,
    /// Calls in which something was denied
    #[arg(long)]
    denied: bool,
    /// Calls that tried to change a file or run a command
    #[arg(long)]
    changes: bool,
}

fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = |age: jiff::Span| {
        Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).checked_sub(age).ok()
    };
    let exact = text.parse().or_else(|_| format!("{text}T00:00Z").parse()).ok();
    let time = exact.or_else(|| Some(ago(text.parse().ok()?)?.timestamp()));
    time.ok_or("write a date (taken as UTC), a time with its offset, or an age such as 2h")
}

pub fn time_of(record: &Value) -> Option<Timestamp> {
    text(&record["time"]).parse().ok()
}

fn touches(record: &Value, wanted: &Path) -> bool {
    let (wanted, operations) = (in_root(record, wanted), items(&record["operations"]));
    let with_path = operations.iter().filter(|it| it["host"].is_null() && it["subject"].is_null());
    let named = with_path.flat_map(|it| ["path", "to", "real_path"].map(|key| it[key].as_str()));
    // A note names the file that the sandbox kept from a command.
    let noted = operations.iter().flat_map(|it| items(&it["notes"])).flat_map(|note| {
        text(note)
            .split(' ')
            .map(|word| word.trim_matches(['`', '"', ',', ':', ';']).trim_end_matches('.'))
    });
    let mut changes = ["changes", "taken_back"].into_iter().flat_map(|key| items(&record[key]));
    let mut named = named.flatten().chain(subjects(record, "call").map(text));
    named.any(|path| in_folder(record, path).starts_with(&wanted))
        || changes.any(|change| concerns(record, change, &wanted))
        || hosted_changes(record, &wanted).next().is_some()
        || noted
            .filter(|word| word.contains(['.', '/']))
            .any(|it| in_folder(record, it).starts_with(&wanted))
}

/// A hosted call's record has no single reads, so its tool's name must tell.
fn is_hosted_read(record: &Value) -> bool {
    let readers = [BuiltinTool::ReadFile, BuiltinTool::ListFiles, BuiltinTool::Grep];
    subjects(record, "in_workspace").next().is_some()
        && readers.iter().any(|tool| tool.is(text(&record["tool"])))
}

fn reaches(operation: &Value, wanted: &str) -> bool {
    let host = text(&operation["host"]);
    let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
    !host.is_empty()
        && [host, name, name.trim_matches(['[', ']'])]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(wanted))
}

fn is_by(by: &Value, wanted: &str) -> bool {
    let name = text(&by["name"]);
    let names = [name, name.split(' ').next().unwrap_or_default()];
    by["kind"] == wanted.trim_start_matches('-')
        || names.iter().any(|it| *it == wanted || it.strip_prefix("token:") == Some(wanted))
}

impl Filter {
    pub fn passes(&self, record: &Value) -> bool {
        let operations = items(&record["operations"]);
        let is = |wanted: &Option<String>, key: &str| {
            wanted.as_ref().is_none_or(|it| record[key] == **it)
        };
        let was_denied = || {
            record["outcome"]["status"] == "denied"
                || record["taken_back"].is_array()
                || operations.iter().any(|operation| operation["denied"].is_string())
        };
        let changes = || {
            ["changes", "taken_back"].iter().any(|key| record[key].is_array())
                || !(operations.iter().all(is_read_only) || is_hosted_read(record))
        };
        is(&self.tool, "tool")
            && is(&self.conversation, "conversation")
            && is(&self.run, "run")
            && (is(&self.call, "call") || is(&self.call, "tool_call"))
            && self.caller.as_ref().is_none_or(|it| text(&record["caller"]).starts_with(it))
            && self.path.as_ref().is_none_or(|wanted| touches(record, wanted))
            && self.host.as_ref().is_none_or(|host| operations.iter().any(|it| reaches(it, host)))
            && self
                .approver
                .as_ref()
                .is_none_or(|who| decisions(record).any(|it| is_by(&it["by"], who)))
            && self.since.is_none_or(|since| time_of(record) >= Some(since))
            && self.until.is_none_or(|until| time_of(record) < Some(until))
            && (!self.denied || was_denied())
            && (!self.changes || changes())
    }
}
