//! `--workspace`: connects to a workspace elsewhere, or starts one in a container or a sandbox.

mod call_log;
mod grants;
mod launch;
mod mcp;
mod restricted;
mod restrictions;

use std::sync::Arc;

use toolbay_harness::Workspace;
use toolbay_harness::workspace::WorkspaceInfo;
use toolbay_remote::RemoteWorkspace;

use self::call_log::CallLog;
use self::launch::Launch;
pub use self::mcp::McpTools;
use self::restricted::Restricted;
use crate::blocking::block_on;
use crate::setup::{Flags, Setup};
use crate::{Exit, ui};

pub const HELP: &str = "Run the tools elsewhere: docker:IMAGE, podman:IMAGE, e2b:[TEMPLATE], \
    daytona:[IMAGE], vercel:[IMAGE] or kubernetes:IMAGE (add `,upload` to copy the project to the \
    last four); a command that runs `toolbay workspace`; or a server's URL, with TOOLBAY_TOKEN";

/// The flags that only restrict a workspace which someone else has set up.
const NARROWING_FLAGS: [&str; 3] = ["--config", "--trusted", "--read-only"];

/// A workspace that has answered. Dropping it closes it and waits, so do that outside async code.
pub struct Remote {
    workspace: Arc<RemoteWorkspace>,
    /// What it says of itself.
    pub info: WorkspaceInfo,
    /// Its kind, such as `e2b`, if this program started it.
    kind: Option<String>,
}

impl Drop for Remote {
    fn drop(&mut self) {
        let _ = block_on(async {
            tokio::select! {
                () = self.workspace.close() => {}
                Ok(()) = tokio::signal::ctrl_c() => ui::warn("the workspace is left to end by itself"),
            }
        });
    }
}

impl Remote {
    pub fn connect(given: &str, flags: &Flags) -> Result<Self, Exit> {
        Self::open(given, flags, &NARROWING_FLAGS)
    }

    /// For the packages, which always give a root. It is where this side's restrictions are read.
    pub fn connect_from_root(given: &str, flags: &Flags) -> Result<Self, Exit> {
        Self::open(given, flags, &[&NARROWING_FLAGS[..], &["--root"]].concat())
    }

    fn open(given: &str, flags: &Flags, narrowing: &[&str]) -> Result<Self, Exit> {
        let launch = Launch::parse(given.trim())?;
        let kind = launch.as_ref().map(|it| it.kind.to_owned());
        let workspace = match launch {
            Some(launch) => launch.start(flags)?,
            None => existing(given, flags, narrowing)?,
        };
        let mut remote = Self { workspace: workspace.into(), info: Default::default(), kind };
        remote.info = block_on(async {
            let mut signals = ui::Signals::listen()?;
            tokio::select! {
                _ = signals.next() => Err(Exit::failed("it was cancelled")),
                info = remote.workspace.describe() => info.map_err(|it| Exit::failed(it.message)),
            }
        })??;
        Ok(remote)
    }

    /// The workspace under what `setup` forbids.
    pub fn restricted(&self, setup: &Setup) -> Result<Restricted, Exit> {
        let (workspace, info) = (self.workspace.clone(), self.info.clone());
        let restricted = block_on(Restricted::new(workspace, info, setup, self.kind.is_some()))??;
        // A container keeps a log of its own.
        if setup.config.audit_log.is_none() || self.workspace.local_root().is_some() {
            return Ok(restricted);
        }
        let Some(kind) = &self.kind else {
            ui::warn(
                "this machine's audit log does not record a remote workspace's calls; set one there",
            );
            return Ok(restricted);
        };
        Ok(restricted.logged(CallLog::new(setup, format!("{kind}:{}", self.info.root))?))
    }
}

/// The workspace behind a server's URL, or a command line for `sh`.
fn existing(given: &str, flags: &Flags, narrowing: &[&str]) -> Result<RemoteWorkspace, Exit> {
    if let Some(flag) = flags.first_given(narrowing) {
        return Err(Exit::usage(format!(
            "{flag} has no say in a remote workspace; give it to the toolbay that runs there"
        )));
    }
    let first = given.split_whitespace().next();
    let first = first.ok_or_else(|| Exit::usage("--workspace needs a command or a URL"))?;
    if first.contains("://") {
        let token = std::env::var("TOOLBAY_TOKEN").ok();
        let server = RemoteWorkspace::server(given.trim(), token.as_deref());
        return server.map_err(|error| Exit::usage(error.message));
    }
    if !given.contains("workspace") {
        ui::warn("waiting for that command to run `toolbay workspace`; see its --help");
    }
    Ok(RemoteWorkspace::command(["/bin/sh", "-c", given]))
}
