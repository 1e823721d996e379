//! Turns what this machine's config and flags forbid into rules that a remote workspace enforces.
//!
//! What no rule can say, such as a list of `write_roots`, must be as strict in the remote's own
//! config, or the remote is refused. Nothing that widens is passed on.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use toolbay_audit::AuditLog;
use toolbay_config::{Config, ToolSetup};
use toolbay_harness::config::ToolRules;
use toolbay_harness::workspace::{Confinement, WorkspaceTool};
use toolbay_harness::{ApprovalSettings, Mode};
use toolbay_runtime::policy::{BuiltinTool, DeniedPath, Permissions, Policy, Rule};
use toolbay_runtime::ports::{PROTECTED, real_path};
use toolbay_runtime::{Grant, Limits, SandboxMode, SandboxOptions};

use crate::setup::Setup;

/// The tools' settings that forbid something when they are on.
const NARROWING_SETTINGS: [&str; 2] = ["create_only", "strict_paths"];
const DENY_READ: &str = "your deny_read setting";

/// What is added to each call of one tool.
#[derive(Default)]
pub struct ToolRestrictions {
    pub rules: Permissions,
    pub terms: Vec<ToolRules>,
    pub settings: Map<String, Value>,
}

/// The deny and ask rules of the config and of the project's `.claude` settings, and the modes
/// that no agent can loosen.
///
/// The remote root may be a copy of our root, or of a folder above it that has rules. So a rule
/// whose paths start from a folder here is also sent with them starting from the remote root.
pub fn permission_rules(config: &Config, settings: &Permissions) -> Result<Permissions, String> {
    let (given, mut rules) = (config.permissions(), Permissions::new());
    let deny = (given.deny.iter().chain(&settings.deny), &mut rules.deny);
    let ask = (given.ask.iter().chain(&settings.ask), &mut rules.ask);
    for (from, to) in [deny, ask] {
        for rule in from {
            for rule in rule.without_root().map_err(|error| error.to_string())? {
                to.extend(rule.without_anchor());
                to.push(rule);
            }
        }
    }
    // A rule of a file above the root, as it falls on the root.
    let policy = Policy::new(given, BuiltinTool::ReadFile.id(), config.root());
    for (tool, paths) in [("Read", policy.unreadable()), ("Edit", policy.unwritable())] {
        let patterns: Vec<_> = paths.into_iter().filter_map(DeniedPath::into_pattern).collect();
        rules.deny.extend(path_rules(tool, &patterns, false, "your config")?);
    }
    let above = config.deny_read_above().map_err(|error| error.to_string())?;
    rules.deny.extend(path_rules("Read", &above, false, DENY_READ)?);
    rules.floors.extend(given.floors.iter().chain(&settings.floors).chain(&settings.mode));
    rules.floors.extend(given.mode.filter(|mode| matches!(mode, Mode::Plan | Mode::DontAsk)));
    Ok(rules)
}

/// The rules for `.gitignore` patterns. An exception has none, which errs on the strict side.
fn path_rules<'a>(
    tool: &str,
    patterns: impl IntoIterator<Item = &'a String>,
    any_depth: bool,
    source: &str,
) -> Result<Vec<Rule>, String> {
    let rule = |pattern: &str| {
        let (start, path) = match pattern.strip_prefix("./").or(pattern.strip_prefix('/')) {
            Some(path) => ("/", path),
            None if any_depth || !pattern.trim_end_matches('/').contains('/') => ("/**/", pattern),
            None => ("/", pattern),
        };
        Rule::from_source(&format!("{tool}({start}{path})"), source)
    };
    let patterns = patterns.into_iter().map(|pattern| pattern.trim_end());
    patterns.filter(|pattern| !pattern.is_empty() && !pattern.starts_with('!')).map(rule).collect()
}

/// What a grant keeps from being read or changed, as far as rules can say it.
pub fn grant_rules(grant: &Grant, root: &Path) -> Result<Permissions, String> {
    let mut rules = Permissions::new();
    rules.deny = path_rules("Read", grant.deny_read_patterns(), false, DENY_READ)?;
    for path in grant.hidden() {
        rules.deny.push(Rule::hiding("//", path, DENY_READ)?);
        // The home folder there may have another name.
        if let Some(rest) = std::env::home_dir().and_then(|home| path.strip_prefix(home).ok()) {
            rules.deny.push(Rule::hiding("~/", rest, DENY_READ)?);
        }
    }
    // No rule asks as firmly as a protected file does, so these are denied.
    let added = grant.protected_patterns().iter().filter(|it| !PROTECTED.contains(&it.as_str()));
    rules.deny.extend(path_rules("Edit", added, true, "your protected setting")?);
    if within_root(grant.write_roots(), root).is_empty() {
        rules.deny.push(Rule::from_source("Edit", "your read-only setting")?);
    }
    Ok(rules)
}

/// Rules that keep a copy or a mount of the root from showing what is hidden in it here: audit
/// logs and their signing key, sessions, recordings, the state folder, caches and files of secrets.
pub fn own_file_rules(setup: &Setup) -> Result<Vec<Rule>, String> {
    let log =
        setup.config.audit_log.iter().flat_map(|it| [it.clone(), AuditLog::rotated_folder(it)]);
    let (root, own) = (real_path(setup.config.root()), setup.builder.all_hidden().into_iter());
    let inside = |path: PathBuf| Some(real_path(&path).strip_prefix(&root).ok()?.to_owned());
    let rule = |path: PathBuf| Rule::hiding("/", &path, "Toolbay's own files");
    own.chain(log).filter_map(inside).filter(|it| it != Path::new("")).map(rule).collect()
}

/// Those of a grant's roots that bear on the root. An empty path is all of it.
pub fn within_root(roots: &[PathBuf], root: &Path) -> Vec<PathBuf> {
    let within = |path: &PathBuf| match path.is_relative() {
        true => Some(path.clone()),
        false => root.starts_with(path).then(PathBuf::new),
    };
    roots.iter().filter_map(within).collect()
}

/// What `ours` adds to the calls of a remote's tool; or else the key that cannot be enforced there.
/// `rules` are its [`grant_rules`], and `hides_files` says that other rules deny some files.
pub fn for_tool(
    config: &Config,
    ours: &ToolSetup,
    theirs: &WorkspaceTool,
    rules: Permissions,
    hides_files: bool,
) -> Result<ToolRestrictions, String> {
    let mut all = ToolRestrictions { rules, ..Default::default() };
    let mut terms = ToolRules::default();
    terms.deny = ours.commands.denied();
    terms.approval = Some(ours.approval.clone()).filter(|it| *it != ApprovalSettings::default());
    all.terms.push(terms);
    for list in ours.commands.allowed() {
        let mut terms = ToolRules::default();
        terms.allow = Some(list);
        all.terms.push(terms);
    }
    let remote = theirs.confinement.as_ref();
    for name in
        NARROWING_SETTINGS.into_iter().filter(|name| ours.settings.get(*name) == Some(&true.into()))
    {
        if remote.is_some_and(|it| it.settings_off.iter().any(|off| off == name)) {
            return Err(format!("tools.{}.{name}", ours.name));
        }
        all.settings.insert(name.into(), true.into());
    }
    if ours.root.as_ref().is_some_and(|own| own != config.root() && own.starts_with(config.root()))
    {
        return Err(format!("tools.{}.root", ours.name));
    }
    check_roots(&ours.grant, config.root(), theirs)?;
    check_limits(ours, theirs)?;
    if theirs.runs_commands {
        if ours.forbids_network && remote.is_none_or(|it| it.network) {
            return Err("sandbox.network".into());
        }
        let needs_sandbox = hides_files || !all.rules.deny.is_empty() || ours.forbids_network;
        let has_sandbox = remote.is_none_or(|it| it.sandboxed);
        if needs_sandbox && !has_sandbox && ours.sandbox.mode != SandboxMode::Off {
            return Err("sandbox.enabled".into());
        }
    }
    Ok(all)
}

fn check_roots(grant: &Grant, root: &Path, theirs: &WorkspaceTool) -> Result<(), String> {
    let holds = |ours: &[PathBuf], remote: Option<&Vec<PathBuf>>| {
        let whole = vec![PathBuf::new()];
        remote.unwrap_or(&whole).iter().all(|path| ours.iter().any(|own| path.starts_with(own)))
    };
    let remote = theirs.confinement.as_ref();
    let (read, write) =
        (within_root(grant.read_roots(), root), within_root(grant.write_roots(), root));
    if !holds(&read, remote.map(|it| &it.read_roots)) {
        return Err("sandbox.read_roots".into());
    }
    // With none at all, a rule denies every change.
    if !theirs.read_only && !write.is_empty() && !holds(&write, remote.map(|it| &it.write_roots)) {
        return Err("sandbox.write_roots".into());
    }
    Ok(())
}

/// Only a limit that the user has lowered is a restriction. 0 is no limit.
fn check_limits(ours: &ToolSetup, theirs: &WorkspaceTool) -> Result<(), String> {
    let of_calls = |limits: Limits| {
        let Limits { fuel, timeout_ms, memory_mb, result_mb, .. } = limits;
        [
            ("fuel", fuel),
            ("timeout_ms", timeout_ms),
            ("memory_mb", memory_mb),
            ("result_mb", result_mb),
        ]
    };
    let all = |limits: Limits, sandbox: &SandboxOptions| {
        let commands = Confinement::limits_of(sandbox).into_iter().filter(|_| theirs.runs_commands);
        of_calls(limits).into_iter().chain(commands).collect::<Vec<_>>()
    };
    let remote = |key: &str| {
        let remote = theirs.confinement.as_ref()?;
        let of_call = of_calls(remote.limits).into_iter().find(|(name, _)| *name == key);
        of_call.map(|(_, most)| most).or(remote.command_limits.get(key).copied())
    };
    let usual = all(Limits::default(), &SandboxOptions::default());
    for ((key, most), (_, usual)) in all(ours.limits, &ours.sandbox).into_iter().zip(usual) {
        if (1..usual).contains(&most) && !remote(key).is_some_and(|it| (1..=most).contains(&it)) {
            return Err(format!("limits.{key}"));
        }
    }
    Ok(())
}
