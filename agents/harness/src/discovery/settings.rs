//! Reads the rules and hooks in Claude Code's settings files. Their other keys are not ours.
//!
//! A file that cannot be read is an error, so that no deny rule or hook is silently dropped.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use toolbay_policy::{Mode, Origin, Permissions, Rule, visible_line};
use toolbay_runtime::wit::misspelt;

use super::project_rules::{FILES, folders_above};
use super::source::Source;
use super::{Discovery, with_usual_case};
use crate::config::{HookCommand, HookGroup, Hooks};
use crate::{Error, Places, Preset, Result, hooks};

/// Each rule is matched against every command and path.
const MAX_RULES: usize = 5000;

/// The keys under `permissions` that are ours, or Claude Code's and hold no rules.
const PERMISSION_KEYS: [&str; 7] = [
    "deny",
    "ask",
    "allow",
    "defaultMode",
    "disableBypassPermissionsMode",
    "disableAutoMode",
    "additionalDirectories",
];

/// The settings files and the agent's own options, combined.
#[derive(Default)]
pub(crate) struct Settings {
    pub rules: Permissions,
    pub hooks: Hooks,
    pub bans: Bans,
    pub mcp: super::mcp::ServerRules,
    /// The allow rules of the managed settings, which are among `rules` too.
    managed_allow: Vec<Rule>,
    /// The hooks of the user's and the project's files, until it is known whether they run.
    optional: Hooks,
    /// The file whose `disableAllHooks` counts.
    disabled_by: Option<String>,
}

/// What the settings files forbid the user. A text names the file that does so.
#[derive(Clone, Default)]
pub(crate) struct Bans {
    bypass: Option<String>,
    auto: Option<String>,
    /// A managed file forbids bypassing, which `--yes` would do too.
    pub yes: Option<String>,
    /// Only the managed settings' allow rules count.
    pub own_rules: bool,
    /// Only the managed settings' hooks run.
    pub own_hooks: bool,
}

impl Bans {
    /// The file that forbids a mode. A ban on either of Claude Code's free modes covers `sandboxed`.
    pub fn forbids(&self, mode: Mode) -> Option<&String> {
        match mode {
            Mode::BypassPermissions => self.bypass.as_ref(),
            Mode::Sandboxed => self.bypass.as_ref().or(self.auto.as_ref()),
            _ => None,
        }
    }
}

/// The managed settings files by folder and name, in the order in which they apply.
pub(super) fn managed_files(places: &Places) -> Result<Vec<(PathBuf, String)>> {
    let Some(folder) = &places.managed else { return Ok(Vec::new()) };
    let drop_ins = folder.join("managed-settings.d");
    let listed = drop_ins.read_dir().and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    let mut names: Vec<String> = match listed {
        Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
        listed => listed.map_err(|e| invalid(&drop_ins.display().to_string(), &e.to_string()))?,
    };
    names.retain(|name| name.ends_with(".json") && !name.starts_with('.'));
    names.sort();
    let main = (folder.clone(), "managed-settings.json".to_owned());
    Ok([main].into_iter().chain(names.into_iter().map(|name| (drop_ins.clone(), name))).collect())
}

/// The keys that hold rules and hooks. Reading a file as this fails if one is there twice.
#[derive(Deserialize)]
#[expect(dead_code, reason = "only whether it can be read matters")]
struct UniqueKeys {
    permissions: Option<Box<UniqueKeys>>,
    hooks: Option<IgnoredAny>,
    deny: Option<IgnoredAny>,
    ask: Option<IgnoredAny>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SettingsOwner {
    User,
    /// The user's file, where only its deny and ask rules count.
    UserRules,
    Project,
    /// A folder above the project's, whose files only narrow.
    Above,
    Managed,
}

impl Discovery<'_> {
    pub async fn settings(&mut self) -> Result<Settings> {
        let mut all = Settings::default();
        if self.config.permissions.is_none()
            && self.config.hooks.is_none()
            && self.config.mcp.is_none()
        {
            return Ok(all);
        }
        for folder in self.places.claude_folders() {
            self.add_file(&mut all, folder, "settings.json", SettingsOwner::User).await?;
        }
        self.add_project(&mut all).await?;
        let own = self.config.permissions.clone().unwrap_or_default().parse();
        let mut own = own.map_err(Error::Config)?;
        // The assistant's mode is there to make it ask, and must not loosen the user's.
        let stricter = matches!(all.rules.mode, Some(Mode::Plan | Mode::DontAsk));
        if stricter && self.config.preset == Preset::Assistant {
            own.mode.take_if(|mode| *mode == Mode::Default);
        }
        all.rules.add(own);
        for (folder, name) in managed_files(self.places)? {
            self.add_file(&mut all, folder, &name, SettingsOwner::Managed).await?;
        }
        if all.bans.own_rules && all.rules.allow.len() > all.managed_allow.len() {
            all.rules.allow = std::mem::take(&mut all.managed_allow);
            self.notes.push(
                "Your allow rules are ignored, since the managed settings set allowManagedPermissionRulesOnly.".into(),
            );
        }
        let mut own = self.config.hooks.clone().unwrap_or_default();
        let mut optional = std::mem::take(&mut all.optional);
        if all.bans.own_hooks && !(own.is_empty() && optional.is_empty()) {
            (own, optional) = Default::default();
            self.notes.push(
                "Your hooks do not run, since the managed settings set allowManagedHooksOnly."
                    .into(),
            );
        }
        for (event, groups) in own {
            all.hooks.entry(event).or_default().splice(..0, groups);
        }
        match &all.disabled_by {
            Some(label) if !optional.is_empty() => self.notes.push(format!(
                "The hooks of the settings files do not run, since {label} sets disableAllHooks."
            )),
            _ => {
                for (event, groups) in optional {
                    all.hooks.entry(event).or_default().splice(..0, groups);
                }
            }
        }
        Ok(all)
    }

    /// Adds the files of the folders above the project, the outermost first, and then its own.
    pub(super) async fn add_project(&mut self, all: &mut Settings) -> Result<()> {
        let above =
            self.project.iter().flat_map(|at| folders_above(at, self.places.home.as_deref()));
        let mut folders: Vec<_> =
            above.map(|at| (at.join(".claude"), SettingsOwner::Above)).collect();
        folders.reverse();
        folders.extend(self.project_folder().map(|at| (at, SettingsOwner::Project)));
        for (folder, owner) in folders {
            for name in FILES {
                self.add_file(all, folder.clone(), name, owner).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn add_file(
        &mut self,
        all: &mut Settings,
        folder: PathBuf,
        name: &str,
        owner: SettingsOwner,
    ) -> Result<()> {
        let source = Source::Disk(folder.clone());
        let label = source.label(name);
        let text = source.read_text(name).await.map_err(|problem| invalid(&label, &problem))?;
        self.add_text(all, &text.unwrap_or_default(), label, &folder, owner)
    }

    /// Adds one settings file, which is in `folder`.
    pub(super) fn add_text(
        &mut self,
        all: &mut Settings,
        text: &str,
        label: String,
        folder: &Path,
        owner: SettingsOwner,
    ) -> Result<()> {
        let fail = |problem: String| invalid(&label, &problem);
        if text.trim().is_empty() {
            return Ok(());
        }
        let mut file: Value = serde_json::from_str(text)
            .map_err(|error| fail(format!("not valid JSON: {error}; mend or remove the file")))?;
        toolbay_policy::remove_skipped_rules(&mut file);
        let (permissions, hooks) = (&file["permissions"], &file["hooks"]);
        let is_map = |value: &Value| value.is_object() || value.is_null();
        if !file.is_object() || !is_map(permissions) || !is_map(hooks) {
            return Err(fail("the file, `permissions` and `hooks` must each be an object".into()));
        }

        serde_json::from_str::<UniqueKeys>(text)
            .map_err(|error| fail(format!("{error}; join the two")))?;
        self.note_misplaced_keys(&file, &label);

        let is_trusted = self.config.trusted && self.config.settings;
        let may_widen = match owner {
            SettingsOwner::User | SettingsOwner::Managed => true,
            SettingsOwner::Project => is_trusted,
            SettingsOwner::Above | SettingsOwner::UserRules => false,
        };
        let mut ignored = Vec::new();
        if self.config.permissions.is_some() {
            // A project's `/path` starts from the workspace's root, wherever that is.
            let is_users = matches!(owner, SettingsOwner::User | SettingsOwner::UserRules);
            let anchor = is_users.then(|| folder.to_owned());
            let mut rules = self.rules(permissions, &label, anchor).map_err(fail)?;
            if may_widen {
                rules.mode = mode(&permissions["defaultMode"]).map_err(fail)?;
            } else {
                ignored.extend(
                    (!std::mem::take(&mut rules.allow).is_empty()).then_some("allow rules"),
                );
                let narrows =
                    |mode: &Mode| matches!(mode, Mode::Plan | Mode::DontAsk | Mode::Default);
                let given = mode(&permissions["defaultMode"]).ok().flatten().filter(|_| is_trusted);
                let is_stricter = matches!(all.rules.mode, Some(Mode::Plan | Mode::DontAsk));
                rules.mode = given.filter(narrows).filter(|_| !is_stricter);
                let is_ignored = rules.mode.is_none() && !permissions["defaultMode"].is_null();
                ignored.extend(is_ignored.then_some("mode"));
            }
            if let (SettingsOwner::Above, Some(project)) = (owner, folder.parent()) {
                let origin = Origin::new(&label).anchor(project).root(project);
                for list in [&mut rules.deny, &mut rules.ask] {
                    for rule in std::mem::take(list) {
                        let same = rule.origin(&origin).without_root();
                        list.extend(same.map_err(|error| fail(error.to_string()))?);
                    }
                }
            }
            if owner == SettingsOwner::Managed {
                all.managed_allow.extend(rules.allow.iter().cloned());
            }
            all.rules.add(rules);
        }
        self.add_bans(all, &file, &label, owner == SettingsOwner::Managed);
        let hooks = hooks.as_object().filter(|hooks| !hooks.is_empty());
        let disables = file["disableAllHooks"] == true;
        if disables && may_widen {
            all.disabled_by = Some(label.clone());
        }
        ignored.extend((disables && !may_widen).then_some("disableAllHooks"));
        let destination =
            if owner == SettingsOwner::Managed { &mut all.hooks } else { &mut all.optional };
        match hooks.filter(|_| !disables) {
            Some(hooks) if may_widen && self.config.hooks.is_some() => {
                for (event, groups) in hooks {
                    let groups = self.groups(event, groups, &label).map_err(fail)?;
                    destination.entry(event.clone()).or_default().extend(groups);
                }
            }
            Some(_) if !may_widen => ignored.push("hooks"),
            Some(_) => {
                self.notes.push(format!("The hooks in {label} do not run, since `hooks` is off."));
            }
            None => {}
        }
        if !ignored.is_empty() {
            let why = match owner {
                SettingsOwner::Above => {
                    "A file above the root can only deny and ask; start in its project to use the rest."
                }
                _ => "They need --trusted and the agent's option `settings: true`.",
            };
            self.notes.push(format!("Ignored in {label}: {}. {why}", ignored.join(", ")));
        }
        Ok(())
    }

    /// Other keys are Claude Code's, but these were surely meant to restrict.
    fn note_misplaced_keys(&mut self, file: &Value, label: &str) {
        for key in file.as_object().into_iter().flat_map(|keys| keys.keys()) {
            let meant = match misspelt(key, ["permissions", "hooks", "deny", "ask"]) {
                Some(list @ ("deny" | "ask")) => format!("permissions.{list}"),
                Some(meant) if meant != key => meant.into(),
                _ => continue,
            };
            let key = visible_line(key, 80);
            self.notes.push(format!("{label}: {key} has no effect. Did you mean {meant}?"));
        }
    }

    /// Any file can forbid a mode, and only a managed one more than that.
    fn add_bans(&mut self, all: &mut Settings, file: &Value, label: &str, is_managed: bool) {
        all.mcp.add(file, is_managed);
        let (permissions, bans) = (&file["permissions"], &mut all.bans);
        let mut is_set = |section: &Value, key: &str| {
            let given = &section[key];
            match given.as_str().map_or(given.to_string(), str::to_lowercase).trim() {
                "disable" | "true" => true,
                "null" | "false" => false,
                other => {
                    let other = visible_line(other, 80);
                    self.notes.push(format!("{label}: {key} has no effect as `{other}`."));
                    false
                }
            }
        };
        if is_set(permissions, "disableBypassPermissionsMode") {
            bans.bypass = Some(label.to_owned());
            bans.yes = bans.bypass.clone().filter(|_| is_managed).or(bans.yes.take());
        }
        if is_set(permissions, "disableAutoMode") || is_set(file, "disableAutoMode") {
            bans.auto = Some(label.to_owned());
        }
        if !is_managed {
            return;
        }
        bans.own_rules |= is_set(file, "allowManagedPermissionRulesOnly");
        bans.own_hooks |= is_set(file, "allowManagedHooksOnly");
        let sandbox = &file["sandbox"];
        let sections = [sandbox, &sandbox["network"], &sandbox["filesystem"]];
        let keys = sections.into_iter().filter_map(Value::as_object).flatten();
        for (key, _) in keys.filter(|(key, on)| key.starts_with("allowManaged") && **on == true) {
            self.notes.push(format!(
                "{label}: {} binds only Claude Code's sandbox. Toolbay's is set in toolbay.yaml.",
                visible_line(key, 80)
            ));
        }
    }

    fn rules(
        &mut self,
        given: &Value,
        label: &str,
        anchor: Option<PathBuf>,
    ) -> Result<Permissions, String> {
        let origin = anchor.into_iter().fold(Origin::new(label), Origin::anchor);
        let mut rules = Permissions::new();
        for (key, list) in
            [("deny", &mut rules.deny), ("ask", &mut rules.ask), ("allow", &mut rules.allow)]
        {
            let texts = Option::<Vec<String>>::deserialize(&given[key])
                .map_err(|_| format!("permissions.{key} must be a list of rules"))?
                .unwrap_or_default();
            if texts.len() > MAX_RULES {
                return Err(format!("permissions.{key} has more than 5,000 rules"));
            }
            let texts = if key == "allow" { texts } else { with_usual_case(texts) };
            for rule in texts {
                match Rule::parse(&rule) {
                    Ok(rule) => list.push(rule.origin(&origin)),
                    Err(error) if key == "allow" => self.notes.push(format!("{label}: {error}.")),
                    Err(error) => return Err(error.to_string()),
                }
            }
        }
        let keys = given.as_object().into_iter().flat_map(|keys| keys.keys());
        for key in keys.filter(|key| !PERMISSION_KEYS.contains(&key.as_str())) {
            self.notes.push(format!(
                "{label}: permissions.{} has no effect; rules go under deny, ask and allow.",
                visible_line(key, 80)
            ));
        }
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
        hooks::compile(&Hooks::from([(event.to_owned(), groups.clone())]))?;
        Ok(groups)
    }
}

pub(super) fn invalid(label: &str, problem: &str) -> Error {
    Error::Config(format!("{label}: {}", visible_line(problem, 500)))
}

/// Parses a mode. Claude Code's `auto` becomes `default`, which asks our classifier or the user.
pub(super) fn parse_mode(name: &str) -> Result<Mode, String> {
    if name == "auto" { Ok(Mode::Default) } else { name.parse::<Mode>().map_err(|e| e.to_string()) }
}

fn mode(given: &Value) -> Result<Option<Mode>, String> {
    match given {
        Value::Null => Ok(None),
        Value::String(name) => parse_mode(name).map(Some),
        _ => Err("permissions.defaultMode must be the name of a mode".into()),
    }
}
