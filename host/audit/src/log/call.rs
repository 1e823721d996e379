//! One call's records: what they share, and what each adds. A read's record is made with no JSON
//! tree, since every call pays for it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use toolbay_runtime::wit::tool::Ports;
use toolbay_runtime::{
    Activity, Answer, CallIds, Changes, CommandEvent, Decided, InForce, Observation, Observed,
    ObservedAccess, Ruled, Secrets, Status, Usage, each_text,
};

use super::grant::GrantKey;
use super::operation::{MAX_OF_A_SORT, Operation, Operations, clip, clipped};
use super::{AuditLog, ports, push_keys};
use crate::{digest, hex_sha256, push_hex, report_failure};

/// What a call's record, its intents and its events share.
#[derive(Default, Serialize)]
struct Header<'a> {
    call: &'a str,
    caller: Option<&'a str>,
    pid: u32,
    uid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    conversation: Option<&'a str>,
    run: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    subagent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<&'a str>,
    tool: &'a str,
    kind: Option<&'a str>,
    component: Option<&'a str>,
    root: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    code_root: Option<&'a str>,
    arguments: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dry_run: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reported: bool,
}

impl<'a> Header<'a> {
    fn new(log: &'a AuditLog, tool: &'a str, caller: Option<&'a str>, ids: &'a CallIds) -> Self {
        let id = |id: &'a Option<String>| id.as_deref().map(clipped);
        Self {
            caller: caller.map(clipped),
            pid: log.0.pid,
            uid: log.0.uid,
            conversation: id(&ids.conversation),
            run: id(&ids.run).unwrap_or(&log.0.run),
            subagent: id(&ids.subagent),
            tool_call: id(&ids.tool_call),
            traceparent: ids.traceparent.as_deref().filter(|it| CallIds::is_traceparent(it)),
            tool: clipped(tool),
            ..Self::default()
        }
    }

    fn of_host(log: &'a AuditLog, tool: &'a str, access: &ObservedAccess<'a>) -> Self {
        let request = access.request;
        Self {
            root: access.root,
            code_root: request.code_root.as_deref().map(clipped),
            ..Self::new(log, tool, request.caller.as_deref(), &request.ids)
        }
    }
}

#[derive(Default, Serialize)]
struct Body<'a> {
    operations: &'a [Operation],
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted: Option<BTreeMap<&'static str, u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approvals: Option<&'a [Value]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    rulings: &'a [Value],
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<Outcome<'a>>,
}

#[derive(Serialize)]
struct Outcome<'a> {
    status: &'static str,
    code: Option<&'a str>,
    reason: Option<String>,
}

#[derive(Default)]
pub struct State {
    pub operations: Operations,
    /// The sandbox of the command that has just started, and whether it has the whole network.
    pub started: Option<(String, bool)>,
    approvals: Vec<Value>,
    rulings: Vec<Value>,
    /// The keys that say what the call itself has changed.
    changes: Vec<u8>,
}

/// One call's record, while the call runs.
pub struct CallRecord {
    log: AuditLog,
    header: Vec<u8>,
    caller: Option<String>,
    dry_run: bool,
    pub secrets: Arc<Secrets>,
    /// The key `grant`, and whether that gives commands the whole network.
    grant: OnceLock<(Vec<u8>, bool)>,
    pub state: Mutex<State>,
    ran: AtomicBool,
}

fn next_id(log: &AuditLog) -> String {
    // An odd factor gives each count its own id, and neighbours no common start.
    let number = log.0.next_call.fetch_add(1, Relaxed).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut id = String::with_capacity(16);
    push_hex(&mut id, &number.to_be_bytes());
    id
}

impl CallRecord {
    fn new(log: &AuditLog, header: &Header<'_>, secrets: &Arc<Secrets>) -> Self {
        let mut keys = Vec::with_capacity(512);
        push_keys(&mut keys, header);
        Self {
            log: log.clone(),
            header: keys,
            caller: header.caller.map(Into::into),
            dry_run: header.dry_run,
            secrets: secrets.clone(),
            grant: OnceLock::new(),
            state: Mutex::default(),
            ran: false.into(),
        }
    }

    pub fn of_tool(log: &AuditLog, call: &Observed<'_>) -> Self {
        let (tool, id, arguments) = (call.tool, next_id(log), digest(call.arguments.as_bytes()));
        let component = ["sha256:", tool.component().sha256()].concat();
        let header = Header {
            call: &id,
            kind: Some(tool.kind()),
            component: Some(&component),
            root: tool.root(),
            code_root: call.code_root.map(clipped),
            arguments: &arguments,
            dry_run: call.dry_run,
            ..Header::new(log, tool.name(), call.caller, call.ids)
        };
        Self::new(log, &header, call.secrets)
    }

    pub fn of_host(log: &AuditLog, access: &ObservedAccess<'_>, arguments: &str) -> Self {
        let (id, arguments) = (next_id(log), digest(arguments.as_bytes()));
        let header = Header::of_host(log, &access.request.name, access);
        Self::new(log, &Header { call: &id, arguments: &arguments, ..header }, access.secrets)
    }

    /// Writes an activity's intent, or its end.
    pub fn write_activity(
        log: &AuditLog,
        access: &ObservedAccess<'_>,
        activity: &Activity,
    ) -> io::Result<()> {
        // The id is the caller's choice, and must not be able to end another's call.
        let id = hex_sha256(format!("{:?} {}", access.request.caller, activity.id).as_bytes());
        let header = Header {
            call: &id[..16],
            arguments: clipped(&activity.arguments),
            reported: true,
            ..Header::of_host(log, &activity.tool, access)
        };
        let record = Self::new(log, &header, access.secrets);
        activity.approvals.iter().for_each(|it| record.decided(it));
        activity.rulings.iter().for_each(|it| record.ruled(it));
        let steps = activity.steps.iter().take(MAX_OF_A_SORT as usize);
        let mut operations: Vec<_> = steps.map(Operation::step).collect();
        operations.iter_mut().for_each(|it| it.mask(&record.secrets));
        let (state, cut) = (record.state.lock(), (activity.steps.len() - operations.len()) as u64);
        let mut omitted = state.operations.omitted();
        omitted.extend((cut > 0).then_some(("steps", cut)));
        let body = Body {
            operations: &operations,
            omitted: Some(omitted).filter(|it| !it.is_empty()),
            approvals: Some(&state.approvals),
            rulings: &state.rulings,
            outcome: (activity.ending.as_ref())
                .map(|it| record.outcome(it.code.as_deref(), it.reason.as_deref())),
            ..Body::default()
        };
        match activity.ending {
            Some(_) => record.write("call", &body, &[], false),
            None => record.write("intent", &body, &[], true),
        }
    }

    pub fn has_network(&self) -> bool {
        self.grant.get().is_some_and(|(_, network)| *network)
    }

    /// Writes and syncs an `intent` record for operations that are about to be tried.
    pub fn write_intent(&self, operations: &[Operation]) -> io::Result<()> {
        if self.dry_run {
            return Ok(());
        }
        self.write("intent", &Body { operations, ..Body::default() }, &[], true)
    }

    fn write(
        &self,
        kind: &'static str,
        body: &Body<'_>,
        more: &[u8],
        durable: bool,
    ) -> io::Result<()> {
        let mut keys = Vec::with_capacity(1024);
        keys.extend_from_slice(&self.header);
        push_keys(&mut keys, body);
        keys.extend_from_slice(more);
        self.log.append(kind, &keys, self.grant.get().map_or(&[], |(grant, _)| grant), durable)
    }

    fn outcome<'a>(&self, code: Option<&'a str>, reason: Option<&str>) -> Outcome<'a> {
        let status = match Status::of(code) {
            Status::Done => "done",
            Status::BadUsage => "bad_usage",
            Status::Denied => "denied",
            Status::Limit => "limit",
            _ => "failed",
        };
        let reason = reason.filter(|it| !it.is_empty()).map(|it| clip(&self.secrets.mask(it)));
        Outcome { status, code: code.map(clipped), reason }
    }

    /// A decision as it is written: within bounds, with no secret, and with its person's name.
    fn decision(&self, mut decision: Value) -> Value {
        self.secrets.mask_all(&mut decision);
        each_text(&mut decision, &mut |text| *text = clip(text));
        if decision["by"]["kind"] == "person" && decision["by"]["name"].is_null() {
            decision["by"]["name"] = json!(self.caller);
        }
        decision
    }

    fn keys_of(&self, changes: &Changes<'_>) -> Vec<u8> {
        let Changes { paths, checkpoint, job, overlaps, undoes, refusal, .. } = changes;
        let mut all = match refusal {
            Some(why) => json!({"taken_back": paths, "why": clip(&self.secrets.mask(why))}),
            None => json!({ "changes": paths }),
        };
        let more = [
            ("checkpoint", json!(checkpoint)),
            ("job", json!(job)),
            ("overlaps", json!(overlaps)),
            ("undoes", json!(undoes)),
        ];
        for (key, value) in more.into_iter().filter(|it| !it.1.is_null() && it.1 != json!([])) {
            all[key] = value;
        }
        let mut keys = Vec::new();
        push_keys(&mut keys, &all);
        keys
    }
}

impl Observation for CallRecord {
    fn wrap(self: Arc<Self>, ports: Ports) -> Ports {
        self.ran.store(true, Relaxed);
        ports::logged(self, ports)
    }

    fn allows_index(&self) -> bool {
        true
    }

    fn bound(&self, terms: &InForce<'_>) {
        let (grant, mut keys) = (GrantKey::new(terms), Vec::with_capacity(256));
        push_keys(&mut keys, &grant);
        let _ = self.grant.set((keys, grant.has_network()));
    }

    fn decided(&self, decided: &Decided) {
        let mut state = self.state.lock();
        if state.operations.count("approvals") {
            state.approvals.push(self.decision(json!(decided)));
        }
    }

    fn ruled(&self, ruled: &Ruled) {
        let (ruled, mut state) = (self.decision(json!(ruled)), self.state.lock());
        if !state.rulings.contains(&ruled) && state.operations.count("rulings") {
            state.rulings.push(ruled);
        }
    }

    fn will_change(&self, changes: &Changes<'_>) -> io::Result<()> {
        self.write("intent", &Body::default(), &self.keys_of(changes), true)
    }

    fn changed(&self, changes: &Changes<'_>) {
        let keys = self.keys_of(changes);
        if changes.job.is_none() && changes.refusal.is_none() {
            self.state.lock().changes = keys;
        } else if let Err(error) = self.write("event", &Body::default(), &keys, true) {
            tracing::warn!("a command's changes could not be written to the audit log: {error}");
        }
    }

    fn command_event(&self, event: &CommandEvent<'_>) -> io::Result<()> {
        let mut operation = match *event {
            CommandEvent::Started { sandbox, network } => {
                let sandbox = sandbox.unwrap_or("none").to_lowercase();
                self.state.lock().started = Some((sandbox, network));
                return Ok(());
            }
            CommandEvent::Connect { job, host, refusal } => Operation::connect(job, host, refusal),
            CommandEvent::JobEnded { job, exit, refusal } => {
                Operation::job_ended(job, exit, refusal)
            }
        };
        operation.mask(&self.secrets);
        self.write("event", &Body { operations: &[operation], ..Body::default() }, &[], true)
    }

    fn end(&self, answer: &mut Answer) {
        // A tool's own message can quote a file. The host's, for a call that never ran, cannot.
        let reason = (!self.ran.load(Relaxed)).then_some(answer.text.as_str());
        let state = self.state.lock();
        let mut body = Body {
            operations: &state.operations.kept,
            omitted: Some(state.operations.omitted()),
            approvals: Some(&state.approvals),
            rulings: &state.rulings,
            usage: Some(answer.usage),
            outcome: Some(self.outcome(answer.code(), reason)),
        };
        let mut written = self.write("call", &body, &state.changes, false);
        // A tool must not escape its record by swelling it. Its changes are in its intents.
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::FileTooLarge) {
            let count = std::mem::take(&mut body.operations).len() as u64;
            body.omitted.get_or_insert_default().insert("all", count);
            body.approvals = Some(&[]);
            written = self.write("call", &body, &[], false);
        }
        if let Err(error) = written {
            let note =
                format!("This call could not be written to the audit log: {error}. Tell the user.");
            report_failure(answer, &note, "audit_log_error", &error);
        }
    }
}
