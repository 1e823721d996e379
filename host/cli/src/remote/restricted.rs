//! A remote workspace under the restrictions of this machine's user, as `restrictions` words them.
//! They go with every call, and bind what the agent reads and saves by itself too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolbay_harness::workspace::{
    Activity, ChangedPath, Checkpoint, Diff, Entry, FileStart, OnConflict, Scope, Selection, Undo,
    UndoReport, WorkspaceCall, WorkspaceError, WorkspaceInfo, feature, project_rules,
};
use toolbay_harness::{
    Answer, Approver, CancellationToken, Failure, Mode, Workspace, async_trait, code,
};
use toolbay_runtime::policy::{Permissions, Rule, ToolId, visible_line};

use super::call_log::CallLog;
use super::restrictions::{self, ToolRestrictions};
use crate::Exit;
use crate::setup::Setup;

type Result<T, E = WorkspaceError> = std::result::Result<T, E>;

pub struct Restricted {
    remote: Arc<dyn Workspace>,
    /// The remote's, without the tools that are turned off here, and with our rules.
    info: WorkspaceInfo,
    /// For every call.
    rules: Permissions,
    /// The config's allow rules, if the remote is ours.
    allowed: Vec<Rule>,
    /// The config's mode, which holds unless the agent has one.
    mode: Option<Mode>,
    tools: BTreeMap<String, ToolRestrictions>,
    /// For what no tool does.
    permissions: Permissions,
    is_read_only: bool,
    log: Option<CallLog>,
}

impl Restricted {
    /// Fails if the remote, which `info` describes, cannot enforce one of the restrictions.
    /// `is_ours` says that this program started it, with this machine's grants.
    pub async fn new(
        remote: Arc<dyn Workspace>,
        mut info: WorkspaceInfo,
        setup: &Setup,
        is_ours: bool,
    ) -> Result<Self, Exit> {
        let config = &setup.config;
        let defaults = config.defaults().map_err(Exit::usage)?;
        let settings = project_rules(config.root()).await.map_err(Exit::usage)?;
        let mut rules = restrictions::permission_rules(config, &settings).map_err(Exit::usage)?;
        if is_ours {
            rules.deny.extend(restrictions::own_file_rules(setup).map_err(Exit::usage)?);
        }
        let hides_files = rules.floors.contains(&Mode::Plan)
            || rules.deny.iter().any(|rule| matches!(rule.tool(), "Read" | "Edit"));
        let of_grant = |grant| restrictions::grant_rules(grant, config.root()).map_err(Exit::usage);

        let mut tools = BTreeMap::new();
        for theirs in &info.tools {
            let name = &theirs.description.name;
            let named = |name: &str| setup.tools.iter().find(|ours| ours.name == name);
            let ours = named(name).or_else(|| named(&theirs.kind)).unwrap_or(&defaults);
            if ours.enabled {
                let added = restrictions::for_tool(config, ours, theirs, of_grant(&ours.grant)?, hides_files).map_err(|key| {
                    Exit::usage(format!(
                        "the remote workspace cannot hold {name} to your `{key}`. Set it as strictly for the toolbay that runs there, and update that one if it is older than this"
                    ))
                })?;
                tools.insert(name.clone(), added);
            }
        }
        info.tools.retain(|tool| tools.contains_key(&tool.description.name));
        let mut outside = rules.clone();
        outside.floors.clear();
        info.rules.tighten(outside);

        let mut permissions = of_grant(&defaults.grant)?;
        permissions.tighten(rules.clone());
        let mode = config.permissions().mode;
        // Ours is sent as a floor, so only the remote's own can be freer than having none.
        let is_free = |mode: &Mode| matches!(mode, Mode::BypassPermissions | Mode::Sandboxed);
        if info.mode.as_ref().is_none_or(is_free) {
            info.mode = mode.or(info.mode);
        }
        let is_read_only = defaults.grant.write_roots().is_empty();
        let allowed = if is_ours { config.permissions().allow.clone() } else { Vec::new() };
        Ok(Self { remote, info, rules, allowed, mode, tools, permissions, is_read_only, log: None })
    }

    /// Records its calls and undos, and what the agent does itself, in `log`.
    pub fn logged(mut self, log: CallLog) -> Self {
        self.info.features.push(feature::AUDIT_LOG.into());
        Self { log: Some(log), ..self }
    }

    pub fn info(&self) -> &WorkspaceInfo {
        &self.info
    }

    /// Adds the rules of the remote's own `.claude` settings to every call, as an agent would.
    pub fn with_project_rules(mut self) -> Result<Self, Exit> {
        let rules = self.info.project_rules.clone().unwrap_or_else(|| Ok(Permissions::new()));
        let rules = rules.map_err(|problem| Exit::usage(format!("in the workspace, {problem}")))?;
        self.tighten(rules);
        Ok(self)
    }

    /// Adds deny and ask rules to every call.
    pub fn tighten(&mut self, rules: Permissions) {
        self.rules.tighten(rules);
    }

    /// Whether a rule denies every call of this tool.
    pub fn hides(&self, tool: &ToolId) -> bool {
        self.rules.hides(tool) || self.info.rules.hides(tool)
    }

    fn check_read(&self, scope: &Scope, path: &str) -> Result<()> {
        let root = Path::new(&self.info.root);
        self.permissions.check_host_read(root, &from_root(scope, path)).map_err(denied)
    }

    fn is_readable(&self, path: &str) -> bool {
        self.check_read(&Scope::default(), path).is_ok()
    }

    fn hide_denied(&self, checkpoints: &mut [Checkpoint]) {
        for checkpoint in checkpoints {
            checkpoint.changes.retain(|it| self.is_readable(&it.path));
        }
    }

    async fn checked_undo(&self, request: &Undo) -> Result<UndoReport> {
        if self.is_read_only {
            let why =
                "nothing was undone, since this side is read-only; start it without that setting";
            return Err(denied(why.into()));
        }
        // Overwriting changes the most, so its preview names every path that the undo can change.
        let mut widest = request.clone();
        (widest.dry_run, widest.on_conflict) = (true, OnConflict::Overwrite);
        let preview = self.remote.undo(&widest).await?;
        self.check_undo(&preview)?;
        let mut checked = request.clone();
        checked.selection = Selection::Ids(preview.checkpoints.iter().map(|it| it.id).collect());
        self.remote.undo(&checked).await
    }

    /// Fails if the undo that `preview` shows would change a path that is denied here.
    fn check_undo(&self, preview: &UndoReport) -> Result<()> {
        let root = Path::new(&self.info.root);
        for path in named_paths(&preview.changes, &preview.text) {
            let readable = self.permissions.check_host_read(root, Path::new(path));
            let writable = self.permissions.check_host_write(root, Path::new(path));
            readable.and(writable).map_err(|why| {
                let path = visible_line(path, 200);
                denied(format!(
                    "nothing was undone, since that would change {path}: {}. Run `toolbay undo` where the files are",
                    why.trim_end_matches('.')
                ))
            })?;
        }
        Ok(())
    }
}

/// The paths of `changes`, and those in the headings of their diff, which names git's files singly.
fn named_paths<'a>(changes: &'a [ChangedPath], diff: &'a str) -> Vec<&'a str> {
    let headings = diff
        .lines()
        .filter_map(|line| line.strip_prefix("--- a/").or_else(|| line.strip_prefix("+++ b/")))
        .map(|name| name.trim_end_matches("\t(a link)"));
    changes.iter().map(|it| it.path.as_str()).chain(headings).collect()
}

fn from_root(scope: &Scope, path: &str) -> PathBuf {
    Path::new(scope.code_root.as_deref().unwrap_or_default()).join(path)
}

fn denied(why: String) -> WorkspaceError {
    WorkspaceError::new(code::DENIED, why)
}

#[async_trait]
impl Workspace for Restricted {
    fn local_root(&self) -> Option<&Path> {
        self.remote.local_root()
    }

    async fn describe(&self) -> Result<WorkspaceInfo> {
        Ok(self.info.clone())
    }

    async fn call(
        &self,
        mut call: WorkspaceCall,
        approver: Arc<dyn Approver>,
        cancel: CancellationToken,
    ) -> Answer {
        let Some(added) = self.tools.get(&call.tool) else {
            return Failure::new(code::UNKNOWN_TOOL, "The workspace has no such tool.").into();
        };
        call.rules.floors.extend(self.mode.filter(|_| call.rules.mode.is_none()));
        call.rules.tighten(self.rules.clone());
        call.rules.tighten(added.rules.clone());
        call.terms.extend(added.terms.iter().cloned());
        call.settings.extend(added.settings.clone());
        call.rules.allow.extend(self.allowed.iter().cloned());
        match &self.log {
            Some(log) => log.call(&*self.remote, call, approver, cancel).await,
            None => self.remote.call(call, approver, cancel).await,
        }
    }

    async fn read(&self, scope: &Scope, path: &str, max_bytes: u32) -> Result<FileStart> {
        // Asked first, so that a file that is not there is not reported as denied.
        let file = self.remote.read(scope, path, max_bytes).await?;
        self.check_read(scope, path)?;
        self.check_read(scope, &file.real_path)?;
        Ok(file)
    }

    async fn list(&self, scope: &Scope, path: &str) -> Result<Vec<Entry>> {
        self.check_read(scope, path)?;
        let mut entries = self.remote.list(scope, path).await?;
        entries.retain(|it| {
            self.check_read(scope, &Path::new(path).join(&it.name).to_string_lossy()).is_ok()
        });
        Ok(entries)
    }

    async fn mark_seen(&self, scope: &Scope, path: &str, lines: u64) -> Result<()> {
        self.remote.mark_seen(scope, path, lines).await
    }

    async fn save(
        &self,
        scope: &Scope,
        folder: &str,
        extension: &str,
        bytes: Vec<u8>,
    ) -> Result<String> {
        let path = from_root(scope, &format!(".toolbay/{folder}/1.{extension}"));
        self.permissions.check_host_write(self.info.root.as_ref(), &path).map_err(denied)?;
        self.remote.save(scope, folder, extension, bytes).await
    }

    async fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        let mut checkpoints = self.remote.checkpoints().await?;
        self.hide_denied(&mut checkpoints);
        Ok(checkpoints)
    }

    async fn diff(&self, selection: &Selection) -> Result<Diff> {
        let mut diff = self.remote.diff(selection).await?;
        // All of the text goes, since a file's own lines can look like the next file's heading.
        if !named_paths(&diff.changes, &diff.text).into_iter().all(|path| self.is_readable(path)) {
            diff.text =
                "[The lines are not shown, since your rules deny one of the changed files. \
                         Run `toolbay diff` where the files are.]\n"
                    .into();
        }
        diff.changes.retain(|it| self.is_readable(&it.path));
        self.hide_denied(&mut diff.checkpoints);
        Ok(diff)
    }

    async fn undo(&self, request: &Undo) -> Result<UndoReport> {
        let work = self.checked_undo(request);
        let mut report = match self.log.as_ref().filter(|_| !request.dry_run) {
            Some(log) => log.undo(request, work).await?,
            None => work.await?,
        };
        self.hide_denied(&mut report.checkpoints);
        report.not_kept.retain(|path| self.is_readable(path));
        Ok(report)
    }

    async fn record(&self, scope: &Scope, activity: Activity) -> Result<()> {
        match &self.log {
            Some(log) => log.write(scope, activity).await,
            None => self.remote.record(scope, activity).await,
        }
    }

    async fn forget(&self, session: &str) {
        self.remote.forget(session).await;
    }

    async fn forget_calls(&self, session: &str, calls: &[String]) {
        self.remote.forget_calls(session, calls).await;
    }

    async fn close(&self) {
        self.remote.close().await;
    }
}
