use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::support::{Call, Project, json};
use toolbay_audit::{AuditLog, Error, Records, verify};
use toolbay_runtime::policy::Permissions;
use toolbay_runtime::ports::version_of;
use toolbay_runtime::wit::fs::Change;
use toolbay_runtime::wit::tool::Ports;
use toolbay_runtime::{Approval, Decision, Grant, HostAccess, Value, wit};

fn logged(project: Project) -> (Project, PathBuf) {
    let path = project.outside().join("logs/audit.jsonl");
    let log = AuditLog::open(&path).unwrap();
    (project.with(|builder| log.attach(builder)), path)
}

fn records(path: &Path) -> Vec<Value> {
    Records::open(path).unwrap().map(|record| record.unwrap().json).collect()
}

fn operation<'a>(record: &'a Value, op: &str) -> &'a Value {
    let mut all = record["operations"].as_array().unwrap().iter();
    all.find(|operation| operation["op"] == op).unwrap_or_else(|| panic!("no {op} in {record}"))
}

/// A log of five reads, and its lines.
fn five_reads() -> (Project, PathBuf, Vec<String>) {
    let (project, path) = logged(Project::new().file("a.txt", "one\n"));
    for _ in 0..5 {
        assert!(project.call("read_file", json!({"path": "a.txt"})).ok);
    }
    let lines =
        fs::read_to_string(&path).unwrap().split_inclusive('\n').map(String::from).collect();
    (project, path, lines)
}

#[test]
fn an_edit_leaves_its_intent_its_versions_and_no_content() {
    let (project, path) = logged(Project::new().file("a.txt", "first secret\n"));
    project.call("read_file", json!({"path": "a.txt"}));
    let edit = |old| json!({"path": "a.txt", "old_string": old, "new_string": "second secret"});
    assert!(project.run(Call::new("edit_file", edit("first secret")).caller("a\ntest")).ok);
    assert!(project.call("edit_file", edit("second secrets")).text.contains("secret"));

    let [read, intent, call, miss] = &records(&path)[..] else { panic!("{:?}", records(&path)) };
    assert_eq!(operation(read, "read")["path"], "a.txt");
    assert_eq!((&intent["type"], &intent["call"]), (&json!("intent"), &call["call"]));
    assert_ne!(read["call"], call["call"]);
    assert_eq!(operation(intent, "splice")["before"], version_of(b"first secret\n"));
    assert_eq!(operation(call, "splice")["after"], version_of(b"second secret\n"));
    assert_eq!(call["caller"], "a\ntest");
    let sha256 = project.bay().tool("edit_file").unwrap().component().sha256();
    assert_eq!(call["component"], format!("sha256:{sha256}"));
    assert_ne!(call["arguments"], miss["arguments"]);
    assert!(call["usage"]["fuel"].as_u64().unwrap() > 0);
    assert_eq!(miss["outcome"], json!({"status": "failed", "code": "no_match", "reason": null}));
    assert!(!fs::read_to_string(&path).unwrap().contains("secret"));
}

#[test]
fn a_command_finds_its_intent_on_the_disk_before_its_call_is() {
    let (project, path) = logged(Project::new());
    let line = "touch started; until test -e go; do sleep 0.02; done; exit 3";
    std::thread::scope(|scope| {
        scope.spawn(|| project.call("run_command", json!({"command": line})));
        crate::support::wait_until("the command runs", || project.path("started").exists());
        let so_far = records(&path);
        project.write("go", "");
        assert_eq!(
            (so_far.len(), &operation(&so_far[0], "run")["command"]["shell"]),
            (1, &json!(line))
        );
    });
    assert_eq!(operation(&records(&path)[1], "run")["exit"], json!({"code": 3}));
}

#[test]
fn denials_approvals_and_unknown_tools_are_logged() {
    let approver = Arc::new(|_: &Approval| Decision::Allow);
    let grant = Grant::read_write().deny_read([".env"]).unwrap();
    let project =
        Project::new().file(".env", "KEY=1\n").with(|b| b.grant(grant).approver(approver));
    let (project, path) = logged(project);
    project.call("read_file", json!({"path": ".env"}));
    project.call("no_such_tool", json!({}));
    let written = project.call("write_file", json!({"path": ".envrc", "content": "secret\n"}));
    assert!(written.ok, "{}", written.text);

    let all = records(&path);
    assert_eq!(all[0]["outcome"]["status"], "denied");
    assert!(all[0]["operations"][0]["denied"].as_str().unwrap().contains("deny_read"));
    assert_eq!(
        (&all[1]["tool"], &all[1]["outcome"]["code"]),
        (&json!("no_such_tool"), &json!("unknown_tool"))
    );
    assert_eq!(all[3]["approvals"][0]["decision"], "allow");
    assert!(!fs::read_to_string(&path).unwrap().contains("secret"));
}

#[test]
fn without_the_log_nothing_changes_and_reads_say_so() {
    let (project, path) = logged(Project::new().file("a.txt", "one\n"));
    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();
    for (tool, arguments) in [
        ("write_file", json!({"path": "new.txt", "content": "x"})),
        ("run_command", json!({"command": "touch new.txt"})),
    ] {
        let answer = project.call(tool, arguments);
        assert_eq!(answer.code(), Some("denied"));
        assert!(answer.text.contains("the audit log cannot be written"), "{}", answer.text);
        assert!(!project.path("new.txt").exists());
    }
    let read = project.call("read_file", json!({"path": "a.txt"}));
    assert!(read.ok && read.data.contains_key("audit_log_error"));
}

#[test]
fn a_log_in_the_root_is_out_of_reach() {
    let project = Project::new();
    let log = AuditLog::open(project.path("audit.jsonl")).unwrap();
    let project = project.with(|builder| log.attach(builder));
    assert_eq!(project.call("read_file", json!({"path": "audit.jsonl"})).code(), Some("denied"));
    project.call("run_command", json!({"command": "echo x > audit.jsonl; rm -f audit.jsonl"}));
    assert_eq!(verify(project.path("audit.jsonl"), None).unwrap().records, 3);
}

#[test]
fn a_wide_search_is_counted_past_the_first_thousand_files() {
    let project =
        (0..1005).fold(Project::new(), |project, n| project.file(&format!("{n}.txt"), "hit\n"));
    let (project, path) = logged(project);
    project.call("grep", json!({"pattern": "hit", "output_mode": "count", "limit": 2000}));
    assert_eq!(records(&path)[0]["omitted"], json!({"read": 5}));
}

#[test]
fn verify_names_the_first_bad_record() {
    let (_project, path, lines) = five_reads();
    let (_other, _, foreign) = five_reads();
    let edited = lines[2].replace("a.txt", "b.txt");
    let cases: [(&[&str], u64, &str); 8] = [
        (&[&lines[0].replace('\n', "\r\n")], 1, "changed to CRLF"),
        (&[&lines[0], &lines[1], &edited, &lines[3]], 3, "record 3 was edited"),
        (&[&lines[0], &lines[2], &lines[3]], 2, "dropped or reordered"),
        (&[&lines[1], &lines[2]], 1, "dropped or reordered"),
        (&[&lines[0], &lines[2], &lines[1]], 2, "dropped or reordered"),
        (&[&lines[0], &lines[1], &lines[1]], 3, "repeated or reordered"),
        (&[&lines[0], &foreign[1]], 2, "one of the two was replaced"),
        (&[&lines[0], "\n", &lines[1]], 2, "not an audit record"),
    ];
    for (content, bad, says) in cases {
        fs::write(&path, content.concat()).unwrap();
        let Err(Error::Damaged { line, why, .. }) = verify(&path, None) else { panic!("{says}") };
        assert!(line == bad && why.contains(says), "line {line}: {why}");
    }
}

#[test]
fn no_byte_can_change_unnoticed() {
    let (_project, path, lines) = five_reads();
    let whole = lines[..2].concat().into_bytes();
    for at in 0..lines[0].len() {
        let mut changed = whole.clone();
        changed[at] ^= 1;
        fs::write(&path, changed).unwrap();
        assert!(verify(&path, None).is_err(), "byte {at}");
    }
}

#[test]
fn a_known_head_reveals_a_cut_tail() {
    let (project, path, lines) = five_reads();
    let head = verify(&path, None).unwrap().head;
    project.call("read_file", json!({"path": "a.txt"}));
    assert_eq!(verify(&path, Some(&head)).unwrap().records, 6);
    fs::write(&path, lines[..4].concat()).unwrap();
    assert_eq!(verify(&path, None).unwrap().records, 4);
    assert!(verify(&path, Some(&head)).unwrap_err().to_string().contains("its tail was cut"));
}

#[test]
fn a_last_line_torn_anywhere_is_survived() {
    let ((_project, path, lines), fresh) = (five_reads(), Project::new());
    let whole = lines[..2].concat();
    let (first, all) = (lines[0].len(), whole.len());
    for end in (1..all)
        .step_by(29)
        .chain([first - 1, first + 1, all - 2, all - 1])
        .filter(|end| *end != first)
    {
        fs::write(&path, &whole[..end]).unwrap();
        let lacks_only_newline = [first - 1, all - 1].contains(&end);
        let before = verify(&path, None).ok();
        assert_eq!(before.is_none(), end < first - 1, "with no whole record it is empty");
        assert_eq!(
            before.as_ref().is_some_and(|it| it.torn_bytes == 0),
            lacks_only_newline,
            "{end}"
        );
        // The process that follows a crash.
        let bay = AuditLog::open(&path).unwrap().attach(fresh.builder()).build().unwrap();
        bay.call_blocking(Call::new("no_such_tool", json!({})));
        assert_eq!(verify(&path, before.as_ref().map(|it| &*it.head)).unwrap().torn_bytes, 0);
        assert_eq!(
            records(&path).iter().any(|r| r["type"] == "repair"),
            !lacks_only_newline,
            "{end}"
        );
    }
}

#[test]
fn a_file_that_is_no_log_is_left_alone() {
    let project = Project::new();
    for content in ["my notes", "my notes\n", "one\n{\"version\":1,"] {
        project.write("notes.txt", content);
        let error = AuditLog::open(project.path("notes.txt")).unwrap_err();
        assert!(error.to_string().contains("does not end with an audit record"));
        assert_eq!(project.text("notes.txt"), content);
    }
}

#[test]
fn a_log_that_was_moved_away_is_followed_by_one_that_links_to_it() {
    let (project, path, _) = five_reads();
    fs::rename(&path, path.with_extension("1")).unwrap();
    project.call("read_file", json!({"path": "a.txt"}));
    assert_eq!(verify(path.with_extension("1"), None).unwrap().records, 5);
    assert_eq!((records(&path).len(), verify(&path, None).unwrap().files), (6, 2));
}

#[test]
fn the_hosts_own_file_access_is_ruled_and_logged() {
    let rules = ["Read(private/key)", "Edit(fixed)"].map(|rule| rule.parse().unwrap());
    let rules = rules.into_iter().fold(Permissions::new(), Permissions::deny);
    let project = Project::new().file("private/key", "").file("private/note", "");
    let (project, path) = logged(project.with(|builder| builder.permissions(rules)));
    let mut request = HostAccess::default();
    (request.name, request.caller) = ("chore".into(), Some("someone".into()));
    let run = |work: &dyn Fn(&Ports) -> wit::Result<()>| {
        project.bay().with_host_access(request.clone(), work).map_err(|error| error.code)
    };
    let open = |path: &str| run(&|ports| ports.fs().open(path).map(drop));
    let create = |path: &str| {
        let change = Change::Create { path: path.into(), content: Vec::new() };
        run(&|ports| ports.fs_write().commit(vec![change.clone()]).map(drop))
    };

    assert_eq!(open("missing"), Err("not_found".into()));
    assert_eq!(
        [open("private/key"), create("fixed"), create(".envrc")],
        [0; 3].map(|_| Err("denied".into()))
    );
    assert_eq!([open("private/note"), create("free")], [Ok(()), Ok(())]);
    let listed = run(&|ports| {
        let listing = ports.fs().list_folders(&["private".into()], false).remove(0)?;
        assert_eq!(listing.entries.iter().map(|it| &it.name).collect::<Vec<_>>(), ["note"]);
        Ok(())
    });
    assert_eq!(listed, Ok(()));

    let calls: Vec<_> = records(&path).into_iter().filter(|it| it["type"] == "call").collect();
    let statuses: Vec<_> = calls.iter().map(|call| &call["outcome"]["status"]).collect();
    assert_eq!(statuses, ["denied", "denied", "denied", "done", "done", "done"]);
    assert_eq!((&calls[4]["tool"], &calls[4]["caller"]), (&json!("chore"), &json!("someone")));
    assert_eq!(operation(&calls[4], "create")["path"], "free");
}
