//! E2B, Daytona and Vercel, against stand-ins that run what is uploaded.

use std::time::Duration;

use super::stand_in::StandIn;
use super::*;

const SERVICES: [&str; 3] = ["e2b", "daytona", "vercel"];
/// It counts its starts, and ends once there is a file `go`.
const WAITS: &str = "echo start >> starts; until [ -e go ]; do sleep 0.05; done; echo went";

/// The done-when of one service, with the real binary as the upload.
async fn works_through_faults(service: &'static str) {
    let (stand_in, project) = (StandIn::start(service), broken_project());
    let wide = "é€😀".repeat(50) + "\n";
    project.write("wide.txt", wide.repeat(100));
    let (patch, notices) = (project.outside().join("patch"), Arc::new(Mutex::new(String::new())));
    stand_in.cause("limit-each-route");
    let hosted = stand_in.hosted().binary(binary()).upload(project.root(), |_| true).patch(&patch);
    let noted = notices.clone();
    let hosted = hosted.on_notice(move |it| *noted.lock().unwrap() += it);
    let workspace = Arc::new(hosted.lifetime(Duration::from_secs(9)).open().unwrap());

    coder_mends_it(&workspace).await;
    assert_eq!(stand_in.sandbox()["uploads"]["toolbay"], binary().metadata().unwrap().len());
    assert_eq!(project.text("calc.sh"), BROKEN, "only the copy has changed");
    let text = call(&workspace, "read_file", json!({"path": "wide.txt"})).await.text;
    assert_eq!(text.matches(&wide[..wide.len() - 1]).count(), 100);
    until("it is renewed", || stand_in.sandbox()["renewals"] != 0).await;
    assert!(stand_in.cause("")["limited"].as_array().unwrap().len() >= 5);

    // The stream is cut during a command.
    let cut = async {
        until("the command runs", || stand_in.path("starts").exists()).await;
        if service == "daytona" {
            stand_in.cause("expire-tokens");
        }
        stand_in.cause("cut");
        std::fs::write(stand_in.path("go"), "").unwrap();
    };
    let (answer, ()) =
        tokio::join!(call(&workspace, "run_command", json!({"command": WAITS})), cut);
    if service == "e2b" {
        assert_eq!(answer.code(), Some("connection_lost"), "{}", answer.text);
        assert_has(&answer.text, "was not repeated");
        until("the first toolbay has ended", || stand_in.sandbox()["open_connections"] == 0).await;
    } else {
        assert_has(&answer.text, "went");
    }
    assert_eq!(read(&workspace, "starts").await, "start\n");
    assert_eq!(stand_in.sandbox()["connections"], if service == "e2b" { 2 } else { 1 });

    // The input arrives, and the answer to that request is lost.
    stand_in.cause("lose-answer");
    let again = json!({"command": "echo once >> twice"});
    let answer = call(&workspace, "run_command", again).await;
    if service == "vercel" {
        assert!(answer.ok, "{}", answer.text);
        assert_eq!(read(&workspace, "twice").await, "once\n");
    } else {
        assert!(answer.ok || answer.code() == Some("connection_lost"), "{}", answer.text);
        until("that toolbay has ended", || stand_in.sandbox()["open_connections"] == 0).await;
        assert!(std::fs::read_to_string(stand_in.path("twice")).unwrap_or_default().len() <= 5);
    }

    // It expires, and what was saved meanwhile stays.
    let saved = || std::fs::read_to_string(&patch).unwrap_or_default();
    until("the patch is saved", || saved().contains("b/starts")).await;
    stand_in.cause("expire");
    let mut answer = call(&workspace, "list_files", json!({})).await;
    if answer.code() == Some("connection_lost") {
        answer = call(&workspace, "list_files", json!({})).await;
    }
    assert_eq!(answer.code(), Some("unreachable"), "{}", answer.text);
    assert_has(&answer.text, "has expired or was stopped");
    workspace.close().await;
    assert_has(&notices.lock().unwrap(), "Those up to the last save are in");
    assert_eq!(stand_in.sandbox()["state"], "expired");
    apply(&project, &patch);
    assert_eq!(project.text("calc.sh"), MENDED);
}

#[tokio::test]
async fn e2b_works_through_a_429_a_cut_stream_and_an_expiry() {
    works_through_faults("e2b").await;
}

#[tokio::test]
async fn daytona_works_through_a_429_a_cut_stream_and_an_expiry() {
    works_through_faults("daytona").await;
}

#[tokio::test]
async fn vercel_works_through_a_429_a_cut_stream_and_an_expiry() {
    works_through_faults("vercel").await;
}

#[test]
fn the_command_line_uploads_no_denied_file_brings_a_patch_back_and_deletes() {
    for service in SERVICES {
        let (stand_in, project) = (StandIn::start(service), broken_project());
        for name in [".env", "key.pem", "notes/private.md", "target/big", ".git/config"] {
            project.write(name, "");
        }
        project.write(".gitignore", "target\n");
        project.write("toolbay.yaml", "sandbox: {deny_read: [.env, notes]}");
        project.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(*.pem)"]}}"#);
        let mut call = stand_in.toolbay(&project);
        call.args(["call", "edit_file", "path=calc.sh", "old_string=-", "new_string=+"]);
        let printed = succeeds(call.args(["--workspace", &format!("{service}:,upload")]));

        assert_eq!(stand_in.sandbox()["state"], "deleted");
        let there = std::fs::read_dir(stand_in.path("")).unwrap();
        let mut there: Vec<_> = there.map(|it| it.unwrap().file_name()).collect();
        there.sort();
        let expected = [".claude", ".gitignore", "AGENTS.md", "calc.sh", "test.sh", "toolbay.yaml"];
        assert_eq!(there, expected);
        let patch = printed.split_once("the changes are in ").unwrap().1.split_once(';').unwrap().0;
        apply(&project, patch.as_ref());
        assert_eq!(project.text("calc.sh"), MENDED);
    }
}

#[test]
fn calls_are_in_this_machines_log_which_is_not_uploaded_nor_is_its_key() {
    let (stand_in, project) = (StandIn::start("e2b"), broken_project());
    succeeds(project.command().args(["log", "keygen", "audit.key"]));
    let config = json!({"audit": {"signing_key": project.path("audit.key")}});
    project.write("../home/.config/toolbay/toolbay.yaml", config.to_string());
    let log = ["--audit-log", "audit.jsonl"];
    succeeds(project.command().args(["call", "read_file", "path=calc.sh"]).args(log));

    let mut call = stand_in.toolbay(&project);
    call.args(["call", "run_command", "command=ls > listed", "--workspace", "e2b:,upload"]);
    succeeds(call.args(log));
    assert!(stand_in.path("calc.sh").exists());
    assert!(!stand_in.path("audit.key").exists() && !stand_in.path("audit.jsonl").exists());
    let mut call = stand_in.toolbay(&project);
    call.args(["call", "write_file", "path=written", "content=x", "--workspace", "e2b:"]);
    succeeds(call.args(log));
    let shown = succeeds(project.command().args(["log", "show", "audit.jsonl"]));
    assert_has(&shown, "changed written");
    for part in ["run_command: done", "in_workspace e2b:/", "command ls > listed", "changed listed"]
    {
        assert_has(&shown, part);
    }
    let blamed = succeeds(project.command().args(["log", "blame", "listed", "audit.jsonl"]));
    assert_has(&blamed, "run_command: changed listed, in the sandbox e2b:/");
    assert_has(&blamed, "run ls > listed");
    let found = succeeds(project.command().args(["log", "show", "audit.jsonl", "--path=written"]));
    assert!(found.contains("write_file: done") && !found.contains("run_command"), "{found}");

    let mut call = stand_in.toolbay(&project);
    call.args(["call", "read_file", "path=test.sh", "--workspace", "e2b:,upload"]);
    succeeds(call.args(log));
    let show = |flag| succeeds(project.command().args(["log", "show", "audit.jsonl", flag]));
    assert_has(&show("--path=test.sh"), "read_file: done");
    let changes = show("--changes");
    assert!(changes.contains("run_command") && !changes.contains("read_file"), "{changes}");
    succeeds(project.command().args(["log", "verify", "audit.jsonl"]));
}

#[test]
fn the_log_has_the_reason_for_a_denial_and_not_a_denied_commands_output() {
    let config = "{sandbox: {protected: ['*.lock']}, permissions: {deny: ['Bash(uname *)']}}";
    let (stand_in, project) =
        (StandIn::start("e2b"), broken_project().file("toolbay.yaml", config));
    project.write("lock.sh", "echo 7777 | tee a.lock");
    for (line, answer) in [("uname -a", "Bash(uname *)"), ("sh lock.sh", "7777\n")] {
        let mut call = stand_in.toolbay(&project);
        call.args([
            "call",
            "run_command",
            &format!("command={line}"),
            "--workspace",
            "e2b:,upload",
        ]);
        let (status, printed) = finish(call.args(["--audit-log", "../audit.jsonl"]));
        assert_eq!(status, 3, "{printed}");
        assert_has(&printed, answer);
    }
    let log = project.text("../audit.jsonl");
    let records = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let reasons: Vec<_> =
        records.filter_map(|it| it["outcome"]["reason"].as_str().map(String::from)).collect();
    assert_eq!(reasons.len(), 2, "{log}");
    assert_has(&reasons[0], "Bash(uname *)");
    assert_has(&reasons[1], "checkpoint 1 in the workspace's own journal");
    assert!(reasons[1].contains("a.lock") && !reasons[1].contains("7777"), "{}", reasons[1]);
}

#[test]
fn a_sandbox_that_is_passed_in_stays_the_callers() {
    for service in SERVICES {
        let (stand_in, project) = (StandIn::start(service), broken_project());
        stand_in.cause("own");
        let run = |options: &str| {
            let mut call = stand_in.toolbay(&project);
            call.args(["call", "write_file", "path=calc.sh", "content=theirs", "--workspace"]);
            finish(call.arg(format!("{service}:,id=own{options}")))
        };
        assert_eq!(run("").0, 0);
        assert_has(&run(",upload").1, "has files that could be lost");
        let sandbox = stand_in.sandbox();
        assert_eq!((&sandbox["state"], &sandbox["renewals"]), (&json!("running"), &json!(0)));
        assert_eq!(std::fs::read_to_string(stand_in.path("calc.sh")).unwrap(), "theirs");
        let home = std::fs::read_dir(stand_in.path("..")).unwrap();
        assert!(
            home.flatten().all(|it| !it.file_name().to_string_lossy().starts_with(".toolbay-"))
        );
    }
}

#[test]
fn a_failed_start_says_why_and_leaves_no_sandbox() {
    for (service, key) in
        SERVICES.into_iter().zip(["E2B_API_KEY", "DAYTONA_API_KEY", "VERCEL_TOKEN"])
    {
        let (stand_in, project) =
            (StandIn::start(service), Project::new().file("bad", "#!/bin/sh\nexit 9"));
        let run = |options: &str, name: &str, value: &str| {
            let mut call = stand_in.toolbay(&project);
            call.args(["call", "list_files", "--workspace", &format!("{service}:{options}")]);
            finish(call.env(name, value))
        };
        stand_in.cause("limit-each-route");
        let (status, printed) = run("", key, "");
        assert_eq!(status, 2);
        assert_has(&printed, &format!("{key} is not set"));
        assert_has(&run(",patch=bad", "A", "").1, "bad exists; name a new file");
        assert_has(&run(",lifetime=0", "A", "").1, "from 3 to 86400 seconds");
        assert_has(&run(",id=../x", "A", "").1, "is not a sandbox's id");
        assert_has(&run("upload", "A", "").1, "options follow a comma");
        assert_eq!(stand_in.cause("")["limited"], json!([]), "nothing has been contacted");

        assert_has(&run("", key, "wrong").1, &format!("Check {key}"));
        assert_has(
            &run("", "TOOLBAY_LINUX_BINARY", "bad").1,
            "toolbay did not start: it ended with status 9",
        );
        assert_eq!(stand_in.sandbox()["state"], "deleted");
        stand_in.cause("quota");
        assert_has(&run("", "A", "").1, "over the quota");
    }
}

#[test]
fn after_kill_9_the_sandbox_has_only_its_short_lifetime_left() {
    for service in SERVICES {
        let (stand_in, project) = (StandIn::start(service), Project::new());
        let place = format!("--workspace={service}:,lifetime=3");
        let mut relay = serve(stand_in.toolbay(&project).args(["workspace", &place]));
        wait_until("it is renewed twice", || {
            std::thread::sleep(Duration::from_millis(200));
            stand_in.sandbox()["renewals"].as_u64() >= Some(2)
        });
        relay.kill().unwrap();
        relay.wait().unwrap();
        let sandbox = stand_in.sandbox();
        assert!(sandbox["seconds_left"].as_f64().unwrap() <= 3.0, "{sandbox}");
    }
}

#[tokio::test]
async fn a_refused_renewal_is_told_and_evicted_output_ends_the_connection() {
    let (stand_in, project) = (StandIn::start("daytona"), Project::new());
    let notices = Arc::new(Mutex::new(String::new()));
    let (noted, hosted) = (notices.clone(), stand_in.hosted().binary(small_binary(&project)));
    let hosted = hosted.on_notice(move |it| *noted.lock().unwrap() += it);
    let workspace = hosted.lifetime(Duration::from_secs(3)).open().unwrap();
    workspace.describe().await.unwrap();
    stand_in.cause("refuse-renewals");
    until("it is told", || notices.lock().unwrap().contains("was not renewed, and may end soon"))
        .await;

    let cut = async {
        until("the command runs", || stand_in.path("starts").exists()).await;
        stand_in.cause("evict");
        stand_in.cause("cut");
    };
    let (answer, ()) =
        tokio::join!(call(&workspace, "run_command", json!({"command": WAITS})), cut);
    assert_eq!(answer.code(), Some("connection_lost"));
    assert_has(&answer.text, "some output was lost");
    drop(workspace);
    until("a workspace that is dropped is deleted", || stand_in.sandbox()["state"] == "deleted")
        .await;
}
