//! What a workspace that this program starts is given of this machine's flags and config.
//!
//! It gets the built-in tools with their roots, network, limits and settings. No secret, plugin or
//! variable's value goes there. What is forbidden goes with each call; see `restricted`.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use toolbay_config::ToolSetup;
use toolbay_harness::workspace::project_rules;
use toolbay_runtime::SandboxMode;
use toolbay_runtime::policy::{BuiltinTool, escape};
use toolbay_runtime::ports::real_path;

use super::restrictions::{self, within_root};
use crate::Exit;
use crate::setup::Setup;

fn offered(setup: &Setup) -> impl Iterator<Item = &ToolSetup> {
    setup.tools.iter().filter(|tool| tool.enabled && BuiltinTool::of(&tool.kind).is_some())
}

pub fn needs_network(setup: &Setup) -> bool {
    offered(setup).any(|tool| tool.grant.network() || !tool.sandbox.allow_hosts.is_empty())
}

pub fn is_read_only(setup: &Setup) -> bool {
    offered(setup).all(|tool| within_root(tool.grant.write_roots(), setup.config.root()).is_empty())
}

/// A config for `--config-text`.
pub fn config(setup: &Setup) -> Result<Value, Exit> {
    let (config, mut tools) = (&setup.config, Map::new());
    for tool in setup.tools.iter().filter(|tool| BuiltinTool::of(&tool.kind).is_some()) {
        let mut keys = tool.settings.clone();
        keys.extend(bounds(tool, config.root()));
        keys.insert("kind".into(), tool.kind.clone().into());
        keys.insert("enabled".into(), tool.enabled.into());
        tools.insert(tool.name.clone(), keys.into());
    }
    let defaults = config.defaults().map_err(Exit::usage)?;
    let mut whole = bounds(&defaults, config.root());
    // The user's own git config, which can name a folder of hooks, is not there.
    let of_git = defaults.grant.protected_by_git(&real_path(config.root()), []);
    whole["sandbox"]["protected"] = of_git.iter().filter_map(|path| pattern(path)).collect();
    whole.insert("tools".into(), tools.into());
    whole.extend(
        config.permissions().mode.map(|mode| ("permissions".into(), json!({"mode": mode}))),
    );
    Ok(whole.into())
}

/// A `.gitignore` pattern for just this path in the root.
fn pattern(path: &Path) -> Option<String> {
    path.to_str().filter(|name| !name.is_empty())?;
    // A space at a pattern's end would be dropped.
    Some(format!("/{}", escape(path).replace(' ', "\\ ")))
}

/// The keys `sandbox` and `limits`.
fn bounds(tool: &ToolSetup, root: &Path) -> Map<String, Value> {
    let ToolSetup { grant, sandbox: commands, limits, .. } = tool;
    let written =
        |path: &Path| Path::new(".").join(path).display().to_string().replace("${", "$${");
    let paths = |roots: &[PathBuf]| {
        within_root(roots, root).iter().map(|path| written(path)).collect::<Vec<_>>()
    };
    // There these name the image's own folders, such as `/app`.
    let outside = grant.read_roots().iter().filter(|it| it.is_absolute() && !root.starts_with(it));
    let mut read_roots = paths(grant.read_roots());
    read_roots.extend(outside.map(|path| written(path)));
    let mut sandbox = json!({
        "read_roots": read_roots,
        "write_roots": paths(grant.write_roots()),
        "network": grant.network(),
        "allow_hosts": commands.allow_hosts,
        "enabled": commands.mode != SandboxMode::Off,
        "env": commands.env,
    });
    if matches!(commands.mode, SandboxMode::Bubblewrap | SandboxMode::Landlock) {
        sandbox["backend"] = json!(commands.mode);
    }
    let mut limits = json!({
        "fuel": limits.fuel,
        "timeout_ms": limits.timeout_ms,
        "memory_mb": limits.memory_mb,
        "result_mb": limits.result_mb,
        "cpu_secs": commands.cpu_secs,
        "processes": commands.processes,
        "file_size_mb": commands.file_size_mb,
    });
    if let Some(memory) = commands.memory_mb {
        limits["command_memory_mb"] = memory.into();
    }
    Map::from_iter([("sandbox".into(), sandbox), ("limits".into(), limits)])
}

/// Whether a file of the root may be uploaded: only if every tool could read it here.
pub fn readable(setup: &Setup) -> Result<impl Fn(&Path) -> bool + Send + Sync + use<>, Exit> {
    let (config, root) = (&setup.config, setup.config.root().to_owned());
    let settings = crate::blocking::block_on(project_rules(&root))?.map_err(Exit::usage)?;
    let mut rules = restrictions::permission_rules(config, &settings).map_err(Exit::usage)?;
    rules.deny.extend(restrictions::own_file_rules(setup).map_err(Exit::usage)?);
    let grant = config.defaults().map_err(Exit::usage)?.grant;
    for grant in offered(setup).map(|tool| &tool.grant).chain([&grant]) {
        rules.tighten(restrictions::grant_rules(grant, &root).map_err(Exit::usage)?);
    }
    let read_roots = within_root(grant.read_roots(), &root);
    Ok(move |path: &Path| {
        read_roots.iter().any(|it| path.starts_with(it))
            && rules.check_host_read(&root, path).is_ok()
    })
}
