//! Reads the rules and hooks in Claude Code's settings files. Their other keys are not ours.
//!
//! A file that may hold a guard and cannot be read is an error, so that no guard is dropped.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use toolbay_policy::{Mode, Rule, visible_line};

use super::Search;
use super::source::Source;
use crate::config::{HookCommand, HookGroup, Hooks};
use crate::workspace::{RuleText, Rules};
use crate::{Error, Result, hooks};

/// Each is matched against every command and path.
const MAX_RULES: usize = 5000;

/// The settings files and the agent's own options, combined.
#[derive(Default)]
pub(crate) struct Settings {
    pub rules: Rules,
    pub hooks: Hooks,
    /// The managed settings forbid `bypassPermissions`.
    pub no_bypass: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    User,
    Project,
    Managed,
}

impl Search<'_> {
    pub async fn settings(&mut self) -> Result<Settings> {
        let mut all = Settings::default();
        if self.config.permissions.is_none() && self.config.hooks.is_none() {
            return Ok(all);
        }
        if let Some(folder) = self.places.home.as_ref().map(|home| home.join(".claude")) {
            self.add_file(&mut all, folder, "settings.json", Owner::User).await?;
        }
        if let Some(folder) = self.project_folder() {
            for name in ["settings.json", "settings.local.json"] {
                self.add_file(&mut all, folder.clone(), name, Owner::Project).await?;
            }
        }
        all.rules.add(self.config.permissions.as_ref().map(Rules::of).unwrap_or_default());
        for (event, groups) in self.config.hooks.clone().unwrap_or_default() {
            all.hooks.entry(event).or_default().extend(groups);
        }
        if let Some(folder) = self.places.managed.clone() {
            self.add_file(&mut all, folder, "managed-settings.json", Owner::Managed).await?;
        }
        Ok(all)
    }

    async fn add_file(
        &mut self,
        all: &mut Settings,
        folder: PathBuf,
        name: &str,
        owner: Owner,
    ) -> Result<()> {
        let source = Source::Disk(folder.clone());
        let label = source.label(name);
        let fail =
            |problem: String| Error::Config(format!("{label}: {}", visible_line(&problem, 500)));
        let text = source.whole(name).await.map_err(fail)?.unwrap_or_default();
        if text.trim().is_empty() {
            return Ok(());
        }
        let file: Value = serde_json::from_str(&text)
            .map_err(|error| fail(format!("not valid JSON: {error}; mend or remove the file")))?;
        let (permissions, hooks) = (&file["permissions"], &file["hooks"]);
        let is_map = |value: &Value| value.is_object() || value.is_null();
        if !file.is_object() || !is_map(permissions) || !is_map(hooks) {
            return Err(fail("the file, `permissions` and `hooks` must each be an object".into()));
        }

        let may_widen = owner != Owner::Project || (self.config.trusted && self.config.settings);
        let mut ignored = Vec::new();
        if self.config.permissions.is_some() {
            // A project's `/path` starts from the workspace's root, wherever that is.
            let anchor = (owner == Owner::User).then_some(folder);
            let mut rules = self.rules(permissions, &label, anchor).map_err(fail)?;
            if !may_widen {
                ignored.extend(
                    (!std::mem::take(&mut rules.allow).is_empty()).then_some("allow rules"),
                );
                ignored.extend(rules.mode.take().map(|_| "mode"));
            }
            all.no_bypass |=
                owner == Owner::Managed && permissions["disableBypassPermissionsMode"] == "disable";
            all.rules.add(rules);
        }
        let hooks = hooks.as_object().filter(|hooks| !hooks.is_empty());
        match hooks.filter(|_| file["disableAllHooks"] != true) {
            Some(hooks) if may_widen && self.config.hooks.is_some() => {
                for (event, groups) in hooks {
                    let groups = self.groups(event, groups, &label).map_err(fail)?;
                    all.hooks.entry(event.clone()).or_default().extend(groups);
                }
            }
            Some(_) if !may_widen => ignored.push("hooks"),
            Some(_) if owner == Owner::Managed => {
                self.notes.push(format!("The hooks in {label} do not run, since `hooks` is off."));
            }
            _ => {}
        }
        if !ignored.is_empty() {
            self.notes.push(format!(
                "Ignored in {label}: {}. They need --trusted and the agent's option `settings: true`.",
                ignored.join(", ")
            ));
        }
        Ok(())
    }

    fn rules(
        &mut self,
        given: &Value,
        label: &str,
        anchor: Option<PathBuf>,
    ) -> Result<Rules, String> {
        let mut rules = Rules::default();
        for (key, list) in
            [("deny", &mut rules.deny), ("ask", &mut rules.ask), ("allow", &mut rules.allow)]
        {
            let texts = Option::<Vec<String>>::deserialize(&given[key])
                .map_err(|_| format!("permissions.{key} must be a list of rules"))?
                .unwrap_or_default();
            if texts.len() > MAX_RULES {
                return Err(format!("permissions.{key} has more than 5,000 rules"));
            }
            for rule in texts {
                match Rule::parse(&rule) {
                    Ok(_) => {
                        list.push(RuleText { rule, source: label.into(), anchor: anchor.clone() })
                    }
                    Err(error) if key == "allow" => self.notes.push(format!("{label}: {error}.")),
                    Err(error) => return Err(error.to_string()),
                }
            }
        }
        rules.mode = match &given["defaultMode"] {
            Value::Null => None,
            // What `auto` would put to a classifier is put to ours, or else to the user.
            Value::String(name) if name == "auto" => Some(Mode::Default),
            Value::String(name) => Some(name.parse::<Mode>().map_err(|error| error.to_string())?),
            _ => return Err("permissions.defaultMode must be the name of a mode".into()),
        };
        Ok(rules)
    }

    /// One event's hooks, without the keys and kinds of hook that only Claude Code has.
    fn groups(
        &mut self,
        event: &str,
        given: &Value,
        label: &str,
    ) -> Result<Vec<HookGroup>, String> {
        if !hooks::EVENTS.contains(&event) {
            self.notes
                .push(format!("{label}: Toolbay has no event {event}, so its hooks never run."));
            return Ok(Vec::new());
        }
        let shape =
            || format!(r#"hooks.{event} must be a list such as [{{"matcher": "", "hooks": []}}]"#);
        let mut groups = Vec::new();
        for group in given.as_array().ok_or_else(shape)? {
            let matcher = Option::<String>::deserialize(&group["matcher"]).map_err(|_| shape())?;
            let mut commands = Vec::new();
            for hook in group["hooks"].as_array().ok_or_else(shape)? {
                let mut keys = hook.as_object().ok_or_else(shape)?.clone();
                if keys.get("type").is_some_and(|kind| kind != "command") {
                    self.notes
                        .push(format!("{label}: a {event} hook that is not a command never runs."));
                    continue;
                }
                let ours = ["command", "args", "timeout", "if", "async"];
                keys.retain(|key, value| ours.contains(&key.as_str()) && !value.is_null());
                if let Some(secs) = hook["timeout"].as_str().and_then(|text| text.parse().ok()) {
                    keys.insert("timeout".into(), Value::Number(secs));
                }
                let command = HookCommand::deserialize(Value::Object(keys));
                commands.push(command.map_err(|error| format!("a {event} hook: {error}"))?);
            }
            groups.push(HookGroup { matcher: matcher.unwrap_or_default(), hooks: commands });
        }
        hooks::check(&Hooks::from([(event.to_owned(), groups.clone())]))?;
        Ok(groups)
    }
}
