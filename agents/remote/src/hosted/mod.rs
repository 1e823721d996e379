//! A workspace in a sandbox that a service runs.
//!
//! All services go one way, which is in `sandbox`: create or attach, upload `toolbay` and the
//! project, carry the stream of `toolbay workspace`, renew the lifetime, save a patch, delete. An
//! adapter only implements the traits in `adapter`.

mod adapter;
mod advice;
mod daytona;
mod e2b;
mod http;
mod kubernetes;
mod process;
mod sandbox;
mod vercel;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use toolbay_harness::workspace::WorkspaceError;

pub use self::adapter::Service;
pub use self::daytona::Daytona;
pub use self::e2b::E2b;
pub use self::kubernetes::Kubernetes;
pub(crate) use self::sandbox::Sandbox;
pub use self::vercel::Vercel;
use crate::RemoteWorkspace;
use crate::dial::Address;
use crate::program::invalid;
use crate::snapshot::Filter;

const LIFETIME_SECONDS: std::ops::RangeInclusive<u64> = 3..=86_400;

/// Sets up a workspace in a sandbox of [`E2b`], [`Daytona`], [`Vercel`] or [`Kubernetes`].
///
/// ```no_run
/// # async fn run() -> Result<(), toolbay_harness::workspace::WorkspaceError> {
/// use toolbay_harness::workspace::Workspace;
/// use toolbay_remote::{E2b, Hosted};
///
/// let hosted = Hosted::new(E2b::from_env()?).upload(".", |path| !path.ends_with(".env"));
/// let workspace = hosted.patch("/tmp/changes.patch").open()?;
/// println!("{}", workspace.describe().await?.root);
/// workspace.close().await;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Hosted {
    service: Service,
    image: Option<String>,
    attach: Option<String>,
    root: Option<String>,
    upload: Option<(PathBuf, Arc<Filter>)>,
    patch: Option<PathBuf>,
    binary: Option<PathBuf>,
    lifetime: Duration,
    network: bool,
    args: Vec<String>,
    on_notice: Box<dyn Fn(&str) + Send + Sync>,
}

impl Hosted {
    /// A new sandbox with an empty root and no network.
    pub fn new(service: impl Into<Service>) -> Self {
        Self {
            service: service.into(),
            image: None,
            attach: None,
            root: None,
            upload: None,
            patch: None,
            binary: None,
            lifetime: Duration::from_secs(300),
            network: false,
            args: Vec::new(),
            on_notice: Box::new(|_| ()),
        }
    }

    /// The image, or E2B's template. Default: the service's own; Kubernetes has none.
    pub fn image(self, name: impl Into<String>) -> Self {
        Self { image: Some(name.into()), ..self }
    }

    /// Uses the sandbox with this id. It stays yours: it is neither renewed nor deleted.
    pub fn attach(self, id: impl Into<String>) -> Self {
        Self { attach: Some(id.into()), ..self }
    }

    /// The root in the sandbox, absolute or from its home. Default: `workspace`.
    pub fn root(self, folder: impl Into<String>) -> Self {
        Self { root: Some(folder.into()), ..self }
    }

    /// Copies `folder` to the root, without `.git`, ignored files, and those whose path from
    /// `folder` is not `allowed`. Default: nothing is copied.
    pub fn upload(
        self,
        folder: impl Into<PathBuf>,
        allowed: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { upload: Some((folder.into(), Arc::new(allowed))), ..self }
    }

    /// Keeps the root's changes in this new file, for `git apply`. It is written soon after each
    /// call and when the workspace is closed, unless nothing changed. Default: they are not kept.
    pub fn patch(self, file: impl Into<PathBuf>) -> Self {
        Self { patch: Some(file.into()), ..self }
    }

    /// The `toolbay` to upload. Default: as for a [container](crate::Container::binary).
    pub fn binary(self, path: impl Into<PathBuf>) -> Self {
        Self { binary: Some(path.into()), ..self }
    }

    /// How long the sandbox lives after its last renewal, and so after this program is killed.
    /// From 3 seconds to a day. Default: 5 minutes.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }

    /// Has the service give a new sandbox a network. Commands still need their grant. Default: off.
    pub fn network(self, on: bool) -> Self {
        Self { network: on, ..self }
    }

    /// Adds flags of `toolbay workspace`, such as `--network`.
    pub fn args(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Gets sentences for the user, which are safe to print: where the patch is, and what failed
    /// in the background. Default: they are dropped.
    pub fn on_notice(self, show: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_notice: Box::new(show), ..self }
    }

    /// The workspace. The sandbox is made in the background, and its first use waits for that.
    /// Closing it saves the patch and deletes the sandbox.
    pub fn open(self) -> Result<RemoteWorkspace, WorkspaceError> {
        if !LIFETIME_SECONDS.contains(&self.lifetime.as_secs()) {
            return Err(invalid("a sandbox's lifetime is from 3 to 86400 seconds"));
        }
        if let Some(id) = &self.attach {
            adapter::check_id(id).map_err(|fault| invalid(fault.message))?;
            if self.image.is_some() {
                return Err(invalid("a sandbox that exists has its image; give one or the other"));
            }
        }
        if let Some(file) = &self.patch {
            let (shown, full) = (file.display(), std::path::absolute(file).unwrap_or_default());
            if file.symlink_metadata().is_ok() {
                return Err(invalid(format!("{shown} exists; name a new file for the patch")));
            }
            if !full.parent().is_some_and(Path::is_dir) {
                return Err(invalid(format!("there is no folder for the patch {shown}")));
            }
        }
        let sandbox = Sandbox::start(self).map_err(|error| invalid(error.to_string()))?;
        Ok(RemoteWorkspace::at(Address::Hosted(sandbox)))
    }
}
