//! Claude Code's settings files, and how their layers combine.

use crate::harness::*;

const USER: &str = "../home/.claude/settings.json";
const PROJECT: &str = ".claude/settings.json";

#[tokio::test]
async fn disable_all_hooks_covers_every_file_but_the_managed_and_needs_trust() {
    let file = |name: &str| {
        json!({"hooks": {"SessionStart": [{"hooks": [{"command": format!("touch {name}")}]}]}})
            .to_string()
    };
    for trusted in [false, true] {
        let desk = Desk::new(&[
            (USER, &file("user")),
            (PROJECT, r#"{"disableAllHooks": true}"#),
            ("../managed/managed-settings.json", &file("managed")),
        ]);
        let builder = desk.agent([]).0.set("settings", true).set("trusted", trusted);
        has(&desk.open(builder).await.notes().concat(), "disableAllHooks");
        assert_eq!((desk.has("user"), desk.has("managed")), (!trusted, true));
    }
}

#[tokio::test]
async fn no_rule_is_dropped_in_silence() {
    let desk = Desk::new(&[(PROJECT, r#"{"permissions": {"deny": ["Bash"], "deny": []}}"#)]);
    let error = desk.agent([]).0.build().unwrap().run("go").await.unwrap_err();
    has(&error.to_string(), "duplicate field `deny`");
    desk.project.write(PROJECT, r#"{"permissions": {"denny": ["Bash"], "defaultMode": "new"}}"#);
    let notes = desk.open(desk.agent([]).0).await.notes().concat();
    has(&notes, "permissions.denny has no effect");
    has(&notes, "settings.json: mode");
}

#[tokio::test]
async fn the_users_plan_mode_binds_the_assistant_and_its_memory() {
    let desk = Desk::new(&[(USER, r#"{"permissions": {"defaultMode": "plan"}}"#)]);
    let note = Turn::call("memory", json!({"action": "write", "name": "a", "content": "b"}));
    let (builder, model) = desk.agent([note, done()]);
    desk.run(builder.preset(Preset::Assistant)).await;
    has(&results(&last(&model))[0].text, "The mode is plan");
}

#[tokio::test]
async fn a_restriction_holds_as_people_type_it_or_is_named() {
    for ban in [json!("Disable"), json!("disable "), json!(true)] {
        let permissions = json!({"deny": ["read(a)"], "disableBypassPermissionsMode": ban});
        let file =
            json!({"permissions": permissions, "disableAutoMode": "yes", "Hooks": {}, "deny": []});
        let desk = Desk::new(&[(PROJECT, &file.to_string()), ("a", "SECRET")]);
        let (builder, model) = desk.agent([read("a"), done()]);
        let mut conversation = desk.open(builder).await;
        has(&conversation.set_mode(Mode::BypassPermissions).unwrap_err().to_string(), "forbids");
        say(&mut conversation, "go").await;
        has(&results(&last(&model))[0].text, "Read(a)");
        let notes = conversation.notes().concat();
        has(&notes, "disableAutoMode has no effect as `yes`");
        has(&notes, "Hooks has no effect. Did you mean hooks?");
        has(&notes, "deny has no effect. Did you mean permissions.deny?");
    }
}
