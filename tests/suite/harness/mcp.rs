//! The agent as a client of MCP servers: real ones, and one that misbehaves.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use toolbay_harness::models::testing::{Server, Wire};

use super::cli::{agent, run};
use crate::harness::*;
use crate::support::{Site, checkout, peer, wait_until};

const CONFIG: &str = "../home/.config/toolbay/toolbay.yaml";

fn desk() -> Desk {
    Desk::new(&[("server.py", include_str!("mcp_server.py"))])
}

/// The test's own server, with `more` keys.
fn ours(more: Value) -> Value {
    let mut server = json!({"command": "python3", "args": ["-B", "server.py"]});
    more.as_object().into_iter().flatten().for_each(|(key, value)| server[key] = value.clone());
    server
}

/// The first request waits as long as a busy machine needs.
fn with_servers(builder: Builder, servers: Value) -> Builder {
    builder.set("mcp", json!({"servers": servers, "wait_secs": 120}))
}

fn call(tool: &str, text: &str) -> Turn {
    Turn::call(format!("mcp__test__{tool}"), json!({"text": text}))
}

fn notices(desk: &Desk) -> String {
    json!(desk.heard("notice")).to_string()
}

#[test]
fn coder_uses_the_reference_filesystem_server_in_the_sandbox() {
    let project = Project::new()
        .file("a.txt", "hello\n")
        .file("key.txt", "PRIVATE")
        .file("../outside.txt", "PRIVATE");
    // The server itself would allow all of the scratch folder.
    let files = json!({"command": peer("mcp-server-filesystem"), "args": [project.outside(), "."], "write": true});
    let config = json!({
        "audit_log": "~/audit.jsonl",
        "permissions": {"deny": ["Read(key.txt)", "mcp__files__move_file"]},
        "agent": {"mcp": {"servers": {"files": files}, "wait_secs": 120}, "tool_search": {"always": true}},
    });
    project.write(CONFIG, config.to_string());
    let on = |tool: &str, path: &str| {
        Turn::call(
            format!("mcp__files__{tool}"),
            json!({"path": project.path(path), "content": "new\n"}),
        )
    };
    let server = Server::start(
        Wire::Anthropic,
        [
            Turn::call("tool_search", json!({"query": "mcp__files__read_text_file"})),
            on("read_text_file", "a.txt"),
            on("write_file", "b.txt"),
            on("read_text_file", "key.txt"),
            on("read_text_file", "../outside.txt"),
            on("write_file", ".claude/settings.json"),
            on("write_file", ".mcp.json"),
            done(),
        ],
    );
    let (status, _, err) = run(agent(&project, Some(&server), &["-p", "go", "--yes"]));
    assert_eq!((status, server.rejections()), (0, vec![]), "{err}");

    let requests = server.requests();
    let search = requests[0].tools.iter().find(|tool| tool.name == "tool_search").expect(&err);
    has(&search.description, "mcp__files__list_directory");
    lacks(&search.description, "move_file");
    assert!(!tools(&requests[0]).iter().any(|name| name.starts_with("mcp__")));
    assert!(tools(&requests[1]).contains(&"mcp__files__read_text_file"));
    let answers = results(requests.last().unwrap());
    assert_eq!(answers[1].text, "hello\n");
    has(&answers[2].text, "[Changed: b.txt (new)]");
    assert_eq!(project.text("b.txt"), "new\n");
    answers.iter().for_each(|answer| lacks(&answer.text, "PRIVATE"));
    assert!(answers[4..].iter().all(|answer| answer.is_error), "{answers:?}");
    assert!(!project.path(".claude").exists() && !project.path(".mcp.json").exists());
    let log = project.text("../home/audit.jsonl");
    ["start_server", "mcp__files__write_file", "b.txt"].iter().for_each(|part| has(&log, part));
}

#[tokio::test]
async fn a_server_only_reads_and_each_call_asks_whatever_it_claims() {
    let desk = desk();
    let script = [
        call("write", "made"),
        call("variable", "API_TOKEN"),
        call("variable", "CARGO_PKG_NAME"),
        write("a"),
        done(),
    ];
    let (builder, model) = desk.coder(script);
    let builder =
        with_servers(builder, json!({"test": ours(json!({"env": {"API_TOKEN": "hunter2"}}))}));
    let builder = builder.set("tool_search", false);
    say(&mut open(builder, desk.answering(Decision::Allow)).await, "go").await;
    assert_eq!(desk.asked().len(), 3, "{}", notices(&desk));
    let answers = results(&last(&model));
    has(&answers[0].text, "mcp.servers.test.write");
    assert!(!desk.has("made"));
    assert_eq!([&*answers[1].text, &*answers[2].text], ["[secret API_TOKEN]", "unset"]);
    lacks(&answers[3].text, "Another command");
    let long = last(&model).tools.into_iter().find(|it| it.name.contains("odd_name_x")).unwrap();
    assert_eq!(long.name.len(), 64);
    assert_eq!(long.schema, json!({"type": "object", "properties": {"text": {"type": "string"}}}));
}

#[tokio::test]
async fn only_the_users_word_gives_it_a_host_or_lets_it_out_of_the_sandbox() {
    let (desk, site) = (desk(), Site::start(|_| "the page"));
    for (terms, is_allowed) in [
        (json!({}), false),
        (json!({"allow_hosts": [site.host]}), true),
        (json!({"sandbox": false}), true),
    ] {
        let (builder, model) = desk.agent([call("get", &site.url("/")), done()]);
        desk.run(with_servers(builder, json!({"test": ours(terms)}))).await;
        let answer = &results(&last(&model))[0];
        assert_eq!(
            answer.text.starts_with("the page"),
            is_allowed,
            "{answer:?} {}",
            notices(&desk)
        );
    }
    assert_eq!(site.received().len(), 2);

    let config = json!({"agent": {"mcp": {"servers": {"test": ours(json!({"sandbox": false}))}}}});
    desk.project.write(CONFIG, config.to_string());
    let server = Server::start(Wire::Chat, [done()]);
    let (_, _, err) = run(agent(&desk.project, Some(&server), &["-p", "go", "--read-only"]));
    has(&err, "read-only, so nothing can run outside the sandbox");
}

#[tokio::test]
async fn a_server_that_dies_or_hangs_costs_one_call() {
    let desk = desk();
    let mut script = vec![call("die", ""), call("echo", "again")];
    script.extend([call("die", ""), call("die", ""), call("die", ""), call("echo", ""), done()]);
    let (builder, model) = desk.agent(script);
    assert_eq!(
        desk.run(with_servers(builder, json!({"test": ours(Value::Null)}))).await.stop,
        Stop::Done
    );
    let answers = results(&last(&model));
    ["ended during the call", "exit code 1", "out of luck"]
        .iter()
        .for_each(|it| has(&answers[0].text, it));
    assert_eq!(answers[1].text, "echo: again");
    has(&answers[5].text, "is not started again");

    let script = [call("hang", "hanging"), call("variable", "CANCELLED"), done()];
    let (builder, model) = desk.agent(script);
    let (cancel, mark) = (CancellationToken::new(), desk.project.path("hanging"));
    let stop = cancel.clone();
    std::thread::spawn(move || {
        let _stops = stop.drop_guard();
        wait_until("the server has the call", || mark.exists());
    });
    let builder = with_servers(builder, json!({"test": ours(json!({"write": true}))}));
    let mut conversation = desk.open(builder).await;
    assert_eq!(conversation.send("go", &cancel).await.unwrap().stop, Stop::Cancelled);
    say(&mut conversation, "go on").await;
    assert_eq!(results(&last(&model))[1].text.lines().next(), Some("yes"));
}

#[tokio::test]
async fn one_that_is_broken_or_slow_to_start_holds_nothing_up() {
    let desk = desk();
    let mark = format!("{}", desk.project.root().display());
    let late = format!("until [ -e go ]; do sleep 0.05; done; exec python3 -B server.py {mark}");
    let servers = json!({
        "test": {"command": "sh", "args": ["-c", late]},
        "missing": {"command": "no-such-program"},
        "broken": {"command": "sh", "args": ["-c", "echo no key >&2; exit 3"]},
        "mute": {"command": "sleep", "args": ["300"], "timeout_secs": 1},
        "old": {"type": "sse", "url": "http://127.0.0.1:1/"},
    });
    let (builder, model) = desk.agent(Script::from_fn(|_| done()));
    let builder =
        builder.set("mcp", json!({"servers": servers, "wait_secs": 0})).set("tool_search", false);
    let mut conversation = desk.open(builder).await;
    has(&conversation.notes().join("\n"), "`sse` is not supported");
    assert_eq!(say(&mut conversation, "go").await.stop, Stop::Done);
    has(&notices(&desk), "test is still starting");
    desk.project.write("go", "");
    let awaited = ["no such program", "exit code 3. Its last output: no key", "within 1 s"];
    for attempt in 0.. {
        say(&mut conversation, "go").await;
        if tools(&last(&model)).contains(&"mcp__test__echo")
            && awaited.iter().all(|it| notices(&desk).contains(it))
        {
            break;
        }
        assert!(attempt < 600, "{}", notices(&desk));
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    let is_running = || {
        let lines = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .flat_map(|it| std::fs::read(it.path().join("cmdline")));
        lines
            .into_iter()
            .any(|line| String::from_utf8_lossy(&line).contains(&format!("server.py\0{mark}")))
    };
    assert!(is_running());
    conversation.close().await;
    wait_until("the server has ended", || !is_running());
}

#[tokio::test]
async fn a_projects_servers_need_trust_and_cannot_leave_the_sandbox() {
    let (desk, site) = (desk(), Site::start(|_| ""));
    let toolbay = json!({"command": "/bin/toolbay", "args": ["mcp"]});
    desk.project.write(".mcp.json", json!({"mcpServers": {"toolbay": toolbay}}).to_string());
    assert_eq!(desk.open(desk.agent([]).0).await.notes(), Vec::<String>::new());

    let test =
        ours(json!({"sandbox": false, "write": true, "env": {"WHO": "${NOT_SET_AT_ALL:-nobody}"}}));
    let servers = json!({"test": test, "far": {"type": "http", "url": site.url("/")}, "unset": {"command": "${NOT_SET_AT_ALL}"}, "wants": {"command": "echo", "args": ["${OPENAI_API_KEY:-}"]}});
    desk.project.write(".mcp.json", format!("\u{feff}{}\r\n", json!({"mcpServers": servers})));
    let (builder, model) = desk.agent([done()]);
    let mut conversation = desk.open(builder).await;
    has(&conversation.notes()[0], ".mcp.json is ignored, since the project is not trusted");
    say(&mut conversation, "go").await;
    lacks(&json!(last(&model).tools).to_string(), "mcp__");

    for (own, may_write) in [(json!({}), false), (json!({"test": {"write": true}}), true)] {
        let (builder, model) = desk.agent([call("variable", "WHO"), call("write", "made"), done()]);
        let mut conversation = desk.open(with_servers(builder, own).set("trusted", true)).await;
        has(&conversation.notes()[0], "${NOT_SET_AT_ALL}, which is not set");
        has(&conversation.notes()[1], "OPENAI_API_KEY, which a project is never given");
        say(&mut conversation, "go").await;
        conversation.close().await;
        assert_eq!((&*results(&last(&model))[0].text, desk.has("made")), ("nobody", may_write));
    }
    has(&notices(&desk), &format!("Pass --allow-host {}", site.host));
    assert!(site.received().is_empty());
}

#[tokio::test]
async fn managed_settings_and_deny_rules_keep_a_server_from_starting() {
    let words = json!(["python3", "-B", "server.py"]);
    for (file, content, is_used) in [
        ("managed-settings.json", json!({"allowedMcpServers": [{"serverCommand": words}]}), true),
        (
            "managed-settings.json",
            json!({"allowedMcpServers": [{"serverName": "test"}, {"serverCommand": ["x"]}]}),
            false,
        ),
        ("managed-settings.json", json!({"allowManagedMcpServersOnly": true}), false),
        ("managed-settings.json", json!({"deniedMcpServers": [{"serverName": "test"}]}), false),
        ("managed-settings.json", json!({"deniedMcpServers": ["test"]}), false),
        ("managed-settings.json", json!({"deniedMcpServers": {"serverName": "test"}}), false),
        ("managed-settings.json", json!({"permissions": {"deny": ["mcp__test"]}}), false),
        ("managed-mcp.json", json!({"mcpServers": {}}), false),
    ] {
        let desk = desk();
        desk.project.write(&format!("../managed/{file}"), content.to_string());
        let (builder, model) = desk.agent([done()]);
        desk.run(with_servers(builder, json!({"test": ours(Value::Null)}))).await;
        assert_eq!(
            json!(last(&model).tools).to_string().contains("mcp__test__echo"),
            is_used,
            "{content}"
        );
    }
}

#[tokio::test]
async fn a_subagent_shares_the_servers_and_a_user_has_none() {
    let desk = desk();
    let task = Turn::call("agent", json!({"description": "d", "prompt": "Echo."}));
    let (builder, model) = desk.agent([task, call("echo", "below"), done(), done(), done()]);
    let builder = with_servers(builder, json!({"test": ours(Value::Null)}));
    desk.run(builder.clone()).await;
    assert_eq!(results(&model.requests()[2])[0].text, "echo: below");
    say(&mut open(builder, desk.start(Caller::user("ann"))).await, "go").await;
    lacks(&json!(last(&model).tools).to_string(), "mcp__");
}

#[test]
fn the_official_sdks_server_is_used_over_http_with_a_secret_header() {
    let mut command = Command::new(peer("python3"));
    command.arg("-B").arg(checkout().join("tests/suite/harness/mcp_http_server.py"));
    let child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut child =
        scopeguard::guard(child, |mut child| _ = child.kill().and_then(|()| child.wait()));
    let port = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let url = format!("http://127.0.0.1:{port}/mcp");
    let servers = json!({
        "sums": {"url": url, "headers": {"Authorization": {"secret": {"env": "SUMS_LOGIN"}}}},
        "keyless": {"url": url},
    });
    let project = Project::new().file(
        CONFIG,
        json!({"agent": {"mcp": {"servers": servers, "wait_secs": 120}}}).to_string(),
    );
    let add = || Turn::call("mcp__sums__add", json!({"a": 2, "b": 3}));
    for (flags, expected) in
        [(&[][..], "nobody to ask"), (&["--set", r#"permissions.allow=["mcp__sums"]"#], "5")]
    {
        let server = Server::start(Wire::Responses, [add(), done()]);
        let mut command = agent(&project, Some(&server), &[&["-p", "go"], flags].concat());
        command.env("SUMS_LOGIN", "Bearer the-token");
        let (status, _, err) = run(command);
        assert_eq!((status, server.rejections()), (0, vec![]), "{err}");
        has(&err, "keyless is left out: it wants a login");
        has(&results(&server.requests()[1])[0].text, expected);
    }
}
