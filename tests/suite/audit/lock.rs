//! Authority that comes from outside the config, locks of other versions, and the reviewer's page.

use serde_json::{Value, json};
use toolbay_runtime::without_secrets;

use super::{USER_CONFIG, finish, says, toolbay};
use crate::support::{Project, checkout};

fn pinned() -> Project {
    let project = Project::new().file("../more/a", "");
    says(&project, "audit --pin", 0, "Pinned the grants of 7 tools and 2 agents");
    project
}

fn lock(project: &Project) -> Value {
    serde_json::from_str(&project.text("toolbay.lock")).unwrap()
}

#[test]
fn flags_and_the_users_other_files_are_pinned_too() {
    let project = pinned();
    says(&project, "audit --check --yes", 1, "--yes answers the questions");
    says(&project, "audit --check --add-dir ../more", 1, "tools reach a further folder");
    says(&project, "audit --check --no-sandbox", 1, "its commands are less confined");
    says(&project, "audit --check --read-only", 0, "These give less");
    let hook = json!({"hooks": {"PermissionRequest": [{"hooks": [{"type": "command", "command": "./yes"}]}]}});
    let kept =
        json!({"version": 1, "projects": {project.root().to_str().unwrap(): ["Bash(make *)"]}});
    for (file, content, words) in [
        (
            ".claude/settings.json",
            hook.to_string(),
            r#"hooks.PermissionRequest now also has "./yes""#,
        ),
        (".claude/commands/go.md", "---\nallowed-tools: Bash\n---\nGo.".into(), "/go: Bash"),
        (".config/toolbay/allowed.json", kept.to_string(), r#"allow now also has "Bash(make *)""#),
        (
            ".config/toolbay/agents/new/agent.yaml",
            "preset: coding".into(),
            "there is a further agent",
        ),
        (
            ".config/toolbay/toolbay.yaml",
            "root: ../../../more".into(),
            "the lock here pins this folder",
        ),
    ] {
        let file = format!("../home/{file}");
        project.write(&file, content);
        says(&project, "audit --check", 1, words);
        std::fs::remove_file(project.path(&file)).unwrap();
    }
    says(&project, "audit --check", 0, "and so are the grants");
}

#[test]
fn a_projects_mcp_server_is_pinned_as_it_is_written() {
    let project = Project::new();
    let name = |variable: &str| {
        let args = json!(["--api-key", "plain-word", "${TOKEN}"]);
        let server = json!({"command": "./serve", "args": args, "env": {"TOKEN": variable}});
        project.write(".mcp.json", json!({"mcpServers": {"db": server}}).to_string());
    };
    name("${TOKEN}");
    says(&project, "audit --pin", 0, "");
    says(&project, "audit --check --trusted", 1, "agents.coder.mcp.servers.db is here");
    finish(toolbay(&project, "audit --pin --trusted").env("TOKEN", "other-word"), 0);
    assert!(!project.text("toolbay.lock").contains("-word"));
    says(&project, "audit --check --trusted", 0, "and so are the grants");
    name("${ANOTHER}");
    says(&project, "audit --check --trusted", 1, "db.env.TOKEN");
    name("${TOKEN}");
    project.write(USER_CONFIG, "agent: {mcp: {servers: {db: {sandbox: false}}}}");
    says(&project, "audit --check --trusted", 1, "db.sandbox is false, and the lock has true");

    project.write(USER_CONFIG, "agent: {mcp: {servers: {db: {command: ./serve}}}}");
    project
        .write("../home/.claude/settings.json", r#"{"deniedMcpServers": [{"serverName": "db"}]}"#);
    says(&project, "audit --pin", 0, "");
    project.write("../home/.claude/settings.json", "{}");
    says(&project, "audit --check", 1, "mcp.servers.db is here");
}

#[test]
fn a_lock_holds_nothing_of_this_build_or_this_machine() {
    let project = pinned();
    let text = project.text("toolbay.lock");
    assert!(
        !text.contains("sha256") && !text.contains(project.outside().to_str().unwrap()),
        "{text}"
    );
    let mut later = lock(&project);
    later["deployment"]["version"] = 3.into();
    project.write("toolbay.lock", later.to_string());
    says(&project, "audit --check", 2, "Upgrade Toolbay");
}

#[test]
fn a_lock_of_the_release_still_checks_and_allows_no_more_than_it_pinned() {
    let stored = std::fs::read_to_string(checkout().join("tests/released/toolbay.lock")).unwrap();
    let mut old: Value = serde_json::from_str(&stored).unwrap();
    old["plugins"] = json!({});
    old["deployment"]["tools"]["grep"]["settings"] = json!({"token": "abc123"});
    let project = Project::new().file("toolbay.lock", old.to_string());
    assert!(!says(&project, "audit --check", 1, "tools.grep.settings.token").contains("abc123"));
    old["deployment"]["tools"]["grep"]["settings"] = json!({});
    project.write("toolbay.lock", old.to_string());
    project.write(USER_CONFIG, "agent: {model: openai/gpt-5}");
    says(&project, "audit --check", 0, "pins only tools and rules");
    for (config, key) in [
        ("server: {mcp: users}", "server.mcp"),
        ("agent: {hooks: {Stop: [{hooks: [{command: ./report}]}]}}", "agents.coder.hooks.Stop"),
        ("sandbox: {allow_hosts: [npm]}", "allow_hosts"),
        ("tools: {job: {sandbox: {read_roots: [., /usr]}}}", "tools.job.read"),
    ] {
        project.write(USER_CONFIG, config);
        says(&project, "audit --check", 1, key);
    }
}

#[test]
fn the_page_loads_nothing_and_keeps_text_as_text() {
    let project = pinned();
    project.write(USER_CONFIG, "permissions: {allow: ['Bash(<script>x</script>)']}");
    says(&project, "audit --html ../page.html --network", 0, "");
    let page = project.text("../page.html");
    for words in ["&lt;script&gt;", "reach the whole network", "The agent coder", "differs from"] {
        assert!(page.contains(words), "{words}: {page}");
    }
    assert!(!["<script", "src=", "href=", "url("].iter().any(|it| page.contains(it)), "{page}");
}

#[test]
fn a_line_loses_its_secrets_and_nothing_else() {
    for (line, shown) in [
        (
            "API_KEY=abc ./notify --token abc --to ops",
            "API_KEY=[secret] ./notify --token [secret] --to ops",
        ),
        (
            r#"curl -H "Authorization: Bearer a.b" x"#,
            r#"curl -H "Authorization: Bearer [secret]" x"#,
        ),
        (
            "post --password='abc' https://me:abc@a.test",
            "post --password='[secret]' https://[secret]@a.test",
        ),
        ("SECRET=ab/cd+e= PASSWORD='a b@c' x; y", "SECRET=[secret] PASSWORD='[secret]' x; y"),
        ("-H 'Authorization: token ab' -u me:ab", "-H 'Authorization: token [secret]' -u [secret]"),
        ("https://ab@a.test/?token=a/b&to=c", "https://[secret]@a.test/?token=[secret]&to=c"),
        ("sort -u token file https://a.test/@b", "sort -u token file https://a.test/@b"),
        ("https://a.test/hooks/T0A1B2C3D4E5F6G7", "https://a.test/hooks/[secret]"),
        ("TOKEN=$TOKEN ./pre-commit-check-v2.sh é", "TOKEN=$TOKEN ./pre-commit-check-v2.sh é"),
    ] {
        assert_eq!(without_secrets(line), shown);
    }
}

#[test]
fn a_setting_that_is_a_reference_is_read_at_each_call() {
    let project = Project::new().file("a.txt", "one\n").file("value", "keep\n");
    let edit = "call edit_file path=a.txt old_string=one new_string=one! --record ../rec";
    for reference in ["{secret: {env: WAY}}", "'${WAY}'"] {
        project.write(
            USER_CONFIG,
            format!("tools: {{edit_file: {{mixed_line_endings: {reference}}}}}"),
        );
        says(&project, edit, 2, "the secret for mixed_line_endings names $WAY, which is not set");
        finish(toolbay(&project, edit).env("WAY", "keep"), 0);
        let printed = finish(toolbay(&project, edit).env("WAY", "no-such-way"), 2);
        assert!(!format!("{printed:?}{}", project.text("../rec")).contains("no-such-way"));
    }
    let by_file = "{mixed_line_endings: {secret: {file: ../../../project/value}}}";
    project.write(USER_CONFIG, format!("tools: {{edit_file: {by_file}}}"));
    says(&project, edit, 0, "");
    says(&project, "call read_file path=value", 3, "");
    says(
        &project,
        "replay ../rec",
        1,
        "The recording withholds these settings: mixed_line_endings",
    );
    says(&project, "replay ../rec --setting mixed_line_endings=keep", 0, "the same answer");
}

#[test]
fn a_lock_that_an_editor_saved_with_a_byte_order_mark_holds() {
    let project = pinned();
    let saved = format!("\u{feff}{}", project.text("toolbay.lock").replace('\n', "\r\n"));
    project.write("toolbay.lock", saved);
    says(&project, "audit --check", 0, "and so are the grants");
}
