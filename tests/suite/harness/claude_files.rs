//! What a user brings from Claude Code: managed guards, hooks' answers, skills and instructions.

use super::subagents::{childs_last, delegate, family};
use crate::harness::*;

const USER: &str = "../home/.claude/settings.json";
const MANAGED: &str = "../managed/managed-settings.json";

fn hooks(event: &str, matcher: &str, command: &str) -> Value {
    json!({"hooks": {event: [{"matcher": matcher, "hooks": [{"command": command}]}]}})
}

fn failures(model: &ScriptedModel) -> Vec<bool> {
    results(&last(model)).iter().map(|result| result.is_error).collect()
}

async fn run_command(conversation: &mut Conversation, line: &str) {
    let input = conversation.expand(line, &CancellationToken::new()).await.unwrap().unwrap();
    say(conversation, input).await;
}

#[tokio::test]
async fn a_permission_request_hook_allows_only_its_own_input_and_the_rules_judge_that() {
    let desk = Desk::new(&[]);
    let (builder, model) = desk.coder([shell("touch a"), shell("touch b"), done()]);
    let builder = builder.hook("PermissionRequest", "Bash", |call| async move {
        let command =
            if call["tool_input"]["command"] == "touch a" { "touch safe" } else { "sudo true" };
        let decision = json!({"behavior": "allow", "updatedInput": {"command": command}});
        json!({"hookSpecificOutput": {"decision": decision}})
    });
    desk.run(builder).await;
    assert_eq!(["a", "b", "safe"].map(|path| desk.has(path)), [false, false, true]);
    assert_eq!(failures(&model), [false, true]);
}

#[tokio::test]
async fn managed_drop_ins_and_the_moved_user_folder_are_read() {
    let deny = |path: &str| json!({"permissions": {"deny": [format!("Edit({path})")]}}).to_string();
    let desk = Desk::new(&[
        ("../managed/managed-settings.d/10-a.json", &deny("a")),
        ("../managed/managed-settings.d/notes.txt", "not JSON"),
        ("../moved/settings.json", &deny("b")),
        ("../moved/CLAUDE.md", "From the moved folder."),
        ("../moved/skills/moved/SKILL.md", "A skill."),
        (USER, &deny("c")),
    ]);
    let mut places = desk.places();
    places.claude = Some(desk.project.outside().join("moved"));
    let (builder, model) = desk.agent([write("a"), write("b"), write("c"), write("d"), done()]);
    let mut conversation = desk.open(builder.places(places)).await;
    say(&mut conversation, "go").await;
    assert_eq!(failures(&model), [true, true, true, false]);
    has(&said(&last(&model)), "From the moved folder.");
    assert_eq!(conversation.commands()[0].name, "moved");
}

#[tokio::test]
async fn managed_settings_can_reserve_allow_rules_and_hooks() {
    let mut user = hooks("SessionStart", "", "touch users");
    user["permissions"] = json!({"allow": ["Bash(tee a)"], "deny": ["Edit(d)"]});
    let mut managed = hooks("SessionStart", "", "touch managed");
    managed["permissions"] = json!({"allow": ["Bash(tee b)"]});
    managed["allowManagedHooksOnly"] = true.into();
    managed["allowManagedPermissionRulesOnly"] = true.into();
    managed["sandbox"] = json!({"network": {"allowManagedDomainsOnly": true}});
    let desk = Desk::new(&[
        (USER, &user.to_string()),
        (MANAGED, &managed.to_string()),
        ("../home/.claude/commands/go.md", "---\nallowed-tools: Bash(tee c)\n---\nGo."),
    ]);
    let (builder, model) =
        desk.coder([shell("tee a"), shell("tee b"), shell("tee c"), write("d"), done()]);
    let mut conversation = open(builder, desk.answering(Decision::Deny)).await;
    run_command(&mut conversation, "/go").await;
    assert_eq!(failures(&model), [true, false, true, true]);
    assert!(desk.has("managed") && !desk.has("users") && desk.asked()[0].always.is_none());
    for key in ["HooksOnly", "PermissionRulesOnly", "DomainsOnly"] {
        has(&conversation.notes().concat(), key);
    }
}

#[tokio::test]
async fn any_file_can_forbid_the_free_modes_and_a_managed_one_yes_too() {
    let ban = r#"{"permissions": {"disableBypassPermissionsMode": "disable"}}"#;
    for file in [USER, ".claude/settings.json", MANAGED] {
        let mut desk = Desk::new(&[(file, ban)]);
        let bypass = workspace::Permissions::new().mode(Mode::BypassPermissions);
        desk.project = desk.project.with(|bay| bay.permissions(bypass));
        let (builder, _) = desk.coder([shell("tee a"), done()]);
        let mut conversation = open(builder.clone(), desk.answering(Decision::Deny)).await;
        for mode in [Mode::BypassPermissions, Mode::Sandboxed] {
            has(&conversation.set_mode(mode).unwrap_err().to_string(), "settings.json forbids");
        }
        say(&mut conversation, "go").await;
        assert_eq!(desk.asked()[0].mode, None);
        let with_yes = Start::new(Caller::local()).assume_yes(true);
        assert_eq!(builder.build().unwrap().start(with_yes).await.is_err(), file == MANAGED);
    }
}

#[tokio::test]
async fn a_skill_knows_its_folders_and_can_forbid_tools_for_the_turn() {
    let skill = "---\ndisallowed-tools: Write\n---\nWork in ${CLAUDE_PROJECT_DIR}.";
    let desk = Desk::new(&[
        (".claude/skills/look/SKILL.md", skill),
        ("../home/.claude/commands/where.md", "It is !`echo ${CLAUDE_PROJECT_DIR}/x`"),
    ]);
    let load = Turn::call("use_skill", json!({"name": "look"}));
    let (builder, model) =
        desk.agent([load, write("a"), done(), write("b"), done(), write("c"), done()]);
    let mut conversation = desk.open(builder).await;
    say(&mut conversation, "go").await;
    run_command(&mut conversation, "/look").await;
    run_command(&mut conversation, "/where").await;
    assert_eq!(["a", "b", "c"].map(|path| desk.has(path)), [false, false, true]);
    let (request, root) = (last(&model), desk.project.root().display());
    has(
        &results(&request)[0].text,
        &format!("in the folder .claude/skills/look:]\nWork in {root}."),
    );
    has(&said(&request), "The folder of the skill look: .claude/skills/look");
    has(&said(&request), &format!("It is {root}/x"));
}

#[tokio::test]
async fn explore_only_reads_and_general_purpose_keeps_what_a_file_leaves_out() {
    let desk = Desk::new(&[
        ("../home/.claude/commands/dig.md", "---\ncontext: fork\nagent: Explore\n---\nDig."),
        ("../home/.claude/agents/mine.md", "---\nname: general-purpose\ntools: Grep\n---\nMine."),
    ]);
    let (builder, model) = desk.agent(family(vec![delegate(json!({}))], vec![]));
    let mut conversation = desk.open(builder).await;
    run_command(&mut conversation, "/dig").await;
    let mut offered: Vec<_> = childs_last(&model).tools.into_iter().map(|it| it.name).collect();
    offered.sort();
    assert_eq!(offered, ["grep", "list_files", "read_file", "recall_tool_output"]);
    say(&mut conversation, "go").await;
    assert!(childs_last(&model).system.starts_with("Mine."));
    has(&json!(conversation.tools()).to_string(), "general-purpose: Searches, investigates");
}

#[tokio::test]
async fn the_home_folder_is_imported_from_only_by_the_user_or_a_trusted_project() {
    let desk = Desk::new(&[
        ("../home/.claude/CLAUDE.md", "See @~/mine.md"),
        ("../home/mine.md", "MINE"),
        ("CLAUDE.md", "See @~/theirs.md and @~/key"),
        ("../home/theirs.md", "THEIRS"),
        ("../home/key", "SECRET"),
    ]);
    for trusted in [false, true] {
        let (builder, model) = desk.agent([done()]);
        let deny = json!([format!("Read(/{}/home/key)", desk.project.outside().display())]);
        desk.run(builder.set("trusted", trusted).set("permissions.deny", deny)).await;
        let text = said(&last(&model));
        assert_eq!(
            ["MINE", "THEIRS", "SECRET"].map(|it| text.contains(it)),
            [true, trusted, false]
        );
    }
}

#[tokio::test]
async fn a_subfolders_claude_md_comes_once_with_the_first_file_under_it() {
    let desk = Desk::new(&[("web/CLAUDE.md", "Use tabs."), ("web/src/a", ""), ("b", "")]);
    let (builder, model) = desk.agent([read("b"), read("web/src/a"), write("web/c"), done()]);
    desk.run(builder).await;
    let counts = model.requests().into_iter().map(|it| said(&it).matches("Use tabs.").count());
    assert_eq!(counts.collect::<Vec<_>>(), [0, 0, 1, 1]);
}

#[tokio::test]
async fn a_failed_command_is_a_failure_to_hooks_whose_matchers_may_be_javascripts() {
    let settings = hooks("PostToolUseFailure", "^(?!Read$)[A-Z]", "cat >> failed");
    let desk = Desk::new(&[(USER, &settings.to_string())]);
    desk.run(desk.agent([shell("true"), read("missing"), shell("exit 3"), done()]).0).await;
    let input: Value = desk.project.text("failed").parse().unwrap();
    assert_eq!((&input["tool_name"], &input["is_interrupt"]), (&json!("Bash"), &json!(false)));
    has(input["error"].as_str().unwrap(), "Exit code 3");
}

#[tokio::test]
async fn a_session_start_hook_sets_variables_for_commands() {
    let lines = r#"printf '%s\n' 'export MODE="a b"' 'export PATH="$CLAUDE_PROJECT_DIR/bin:$PATH"' >> "$CLAUDE_ENV_FILE""#;
    let desk = Desk::new(&[(USER, &hooks("SessionStart", "", lines).to_string())]);
    let (builder, model) = desk.coder([shell(r#"echo "$MODE|$PATH""#), done()]);
    desk.run(builder).await;
    has(&results(&last(&model))[0].text, &format!("a b|{}/bin:", desk.project.root().display()));
}

#[tokio::test]
async fn an_allow_rule_may_have_a_wildcard_after_a_servers_name_only() {
    let desk = Desk::new(&[]);
    let names = ["mcp__x__get_issue", "mcp__x__delete_issue", "mcp__y__get_issue"];
    let calls = names.map(|name| Turn::call(name, "{}"));
    let (builder, model) = desk.coder([&calls[..], &[done()]].concat());
    let builder = names.iter().fold(builder, |builder, name| builder.tool(constant(name, "ran")));
    desk.run(builder.set("permissions.allow", json!(["mcp__x__get_*", "mcp__*__get_issue"]))).await;
    assert_eq!(failures(&model), [false, true, true]);
}

#[tokio::test]
async fn a_command_never_runs_without_the_restriction_that_it_was_meant_to_have() {
    let desk = Desk::new(&[
        ("../home/.claude/commands/typo.md", "---\ndisallowed-tool: Read\n---\nGo."),
        ("../home/.claude/commands/late.md", "<!-- a -->\n---\ndisallowed-tools: Read\n---\nGo."),
        ("../home/.claude/commands/small.md", "---\ndisallowed-tools: read\n---\nGo."),
        ("../home/.claude/skills/own/SKILL.md", "---\ndisable-model-invocation: y\n---\nUNSEEN"),
        ("a", "text"),
    ]);
    let (builder, model) = desk.coder([read("a"), done()]);
    let mut conversation = desk.open(builder).await;
    let notes = conversation.notes().concat();
    has(&notes, "typo.md is left out: it has the key `disallowed-tool`; write `disallowed-tools`");
    has(&notes, "late.md is left out: `disallowed-tools` counts only in front matter");
    run_command(&mut conversation, "/small").await;
    assert_eq!(failures(&model), [true]);
    let request = last(&model);
    assert!(!(said(&request) + &json!(request.tools).to_string()).contains("UNSEEN"));
}

#[tokio::test]
async fn an_mcp_file_of_the_wrong_shape_is_named() {
    for (file, note) in [
        (json!({"mcpservers": {}}), "it has the key `mcpservers`; write `mcpServers`"),
        (json!({"mcpServers": {"a": {"command": "a", "args": "-u"}}}), "`args` must be a list"),
    ] {
        let desk = Desk::new(&[(".mcp.json", &file.to_string())]);
        has(&desk.open(desk.coder([]).0.set("trusted", true)).await.notes().concat(), note);
    }
}
