//! A workspace in a container, through docker's or podman's command line.
//!
//! The container's one program is `toolbay workspace`, and the connection is its standard input. So
//! the container ends and is removed when the connection does, however the agent ended.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ring::digest::{SHA256, digest};
use serde_json::Value;
use tokio::time::timeout;
use toolbay_harness::workspace::WorkspaceError;

use crate::dial::{Address, Carrier, Process, Stream};
use crate::program::{self, invalid};
use crate::{RemoteWorkspace, binary};

const BINARY_INSIDE: &str = "/toolbay/toolbay";
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(20);

/// Sets up a container that has a folder of this machine as its root, at the same path.
///
/// ```no_run
/// # async fn run() -> Result<(), toolbay_harness::workspace::WorkspaceError> {
/// use toolbay_harness::workspace::Workspace;
///
/// let workspace = toolbay_remote::Container::new("python:3.13", ".").open()?;
/// println!("{}", workspace.describe().await?.root);
/// workspace.close().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Container {
    image: String,
    root: PathBuf,
    engine: Option<PathBuf>,
    binary: Option<PathBuf>,
    home: Option<PathBuf>,
    network: bool,
    read_only: bool,
    engine_args: Vec<OsString>,
    args: Vec<String>,
}

impl Container {
    /// Where the [home folder](Self::home) is in the container.
    pub const HOME: &str = "/toolbay/home";

    /// A container of `image`, which is pulled if the engine lacks it.
    pub fn new(image: impl Into<String>, root: impl Into<PathBuf>) -> Self {
        Self {
            image: image.into(),
            root: root.into(),
            engine: None,
            binary: None,
            home: None,
            network: false,
            read_only: false,
            engine_args: Vec::new(),
            args: Vec::new(),
        }
    }

    /// The program to call. Default: `docker` if it is on `PATH`, and else `podman`.
    pub fn engine(self, program: impl Into<PathBuf>) -> Self {
        Self { engine: Some(program.into()), ..self }
    }

    /// The `toolbay` to run there. Default: `TOOLBAY_LINUX_BINARY`, or else a static `toolbay` or
    /// `toolbay-linux-CPU` beside this program.
    pub fn binary(self, path: impl Into<PathBuf>) -> Self {
        Self { binary: Some(path.into()), ..self }
    }

    /// The folder that is its home, and keeps its journal and compiled tools. Default: one for each
    /// image and root, in `~/.local/state/toolbay/containers`.
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// Gives the container a network. Commands still need their grant. Default: off.
    pub fn network(self, on: bool) -> Self {
        Self { network: on, ..self }
    }

    /// Mounts the root read-only. Default: off.
    pub fn read_only(self, on: bool) -> Self {
        Self { read_only: on, ..self }
    }

    /// Adds a flag of the engine's `run`, such as `--memory=4g`.
    pub fn engine_arg(mut self, flag: impl Into<OsString>) -> Self {
        self.engine_args.push(flag.into());
        self
    }

    /// Adds flags of `toolbay workspace`, such as `--network`.
    pub fn args(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(flags.into_iter().map(Into::into));
        self
    }

    /// The workspace. The container starts at its first use, and ends when it is closed or dropped.
    pub fn open(mut self) -> Result<RemoteWorkspace, WorkspaceError> {
        if !self.image.starts_with(|first: char| first.is_ascii_alphanumeric()) {
            return Err(invalid("a container needs an image, as in docker:python:3.13"));
        }
        let root = self.root.canonicalize().ok().filter(|it| it.is_dir() && it.parent().is_some());
        self.root = root.ok_or_else(|| {
            invalid(format!("{} cannot be mounted; name a project's folder", self.root.display()))
        })?;
        let usual = || program::find("docker").or_else(|| program::find("podman"));
        let missing = || invalid("a container needs docker or podman, and neither is on PATH");
        self.engine = Some(self.engine.take().or_else(usual).ok_or_else(missing)?);
        Ok(RemoteWorkspace::at(Address::Container(self)))
    }

    /// The [home folder](Self::home) on this machine; `None` if the user has no home.
    pub fn home_folder(&self) -> Option<PathBuf> {
        self.home.clone().or_else(|| {
            let root = self.root.canonicalize().ok()?;
            let key = [self.image.as_bytes(), b"\0", root.as_os_str().as_bytes()].concat();
            let hash = digest(&SHA256, &key);
            let name: String = hash.as_ref()[..8].iter().map(|it| format!("{it:02x}")).collect();
            Some(toolbay_common::folders::state()?.join("containers").join(name))
        })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    fn command(&self) -> tokio::process::Command {
        program::command(self.engine.as_deref().unwrap_or(Path::new("docker")))
    }

    /// The image's CPU. It pulls the image if need be.
    async fn image_cpu(&self) -> Result<String, String> {
        let inspect = ["image", "inspect", "--format={{.Architecture}}", &self.image];
        if let Ok(cpu) = program::output(self.command().args(inspect)).await {
            return Ok(cpu);
        }
        program::output(self.command().args(["pull", "--quiet", &self.image])).await?;
        program::output(self.command().args(inspect)).await
    }

    /// The ids in the container under which new files belong to the user, whose `home` is made.
    async fn user(&self, home: &Path) -> Result<String, String> {
        let fail = |error: std::io::Error| format!("cannot make {}: {error}", home.display());
        DirBuilder::new().recursive(true).mode(0o700).create(home).map_err(fail)?;
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        if user.is_root() {
            // As under sudo, where the user is whoever owns the project.
            let owner = self.root.metadata().map_err(fail)?;
            std::os::unix::fs::lchown(home, Some(owner.uid()), Some(owner.gid())).map_err(fail)?;
            return Ok(format!("{}:{}", owner.uid(), owner.gid()));
        }
        let info = program::output(self.command().args(["info", "--format={{json .}}"])).await?;
        let info: Value = serde_json::from_str(&info).unwrap_or_default();
        // An engine without root maps the container's root to the user.
        let is_rootless = info["host"]["security"]["rootless"] == true
            || info["SecurityOptions"].to_string().contains("name=rootless");
        Ok(if is_rootless { "0:0".into() } else { format!("{}:{}", user.as_raw(), group.as_raw()) })
    }

    pub(crate) async fn run(&self) -> Result<Stream, String> {
        let binary = binary::choose(self.binary.as_deref(), &self.image_cpu().await?)?;
        let home = self.home_folder().ok_or("a container needs a state folder; set HOME")?;
        let home = std::path::absolute(home).map_err(|error| error.to_string())?;
        let user = self.user(&home).await?;
        let id = toolbay_common::random_hex::<6>().map_err(|error| error.to_string())?;
        let name = format!("toolbay-{id}");

        let mut remove = self.command();
        remove.args(["rm", "--force", "--volumes", &name]);
        let [mut run, settle] = [&name, &format!("{name}-after")]
            .map(|name| self.run_command(name, &user, &binary, &home));
        let (remove, settle) = (Box::new(remove), Box::new(settle));
        Process::start(&mut run, |process| {
            Carrier::Container(RunningContainer { process, remove, settle, binary })
        })
    }

    fn run_command(
        &self,
        name: &str,
        user: &str,
        binary: &Path,
        home: &Path,
    ) -> tokio::process::Command {
        let mut run = self.command();
        run.args(["run", "--rm", "--interactive", "--name", name, "--label=toolbay=workspace"]);
        // The output holds the contents of files, which the engine must not keep.
        run.args(["--log-driver=none", "--no-healthcheck", "--user", user]);
        run.args(["--cap-drop=ALL", "--security-opt=no-new-privileges"]);
        // Under SELinux the alternative is to relabel the user's files.
        run.arg("--security-opt=label=disable");
        run.args((!self.network).then_some("--network=none"));
        run.arg(mount(&self.root, &self.root, self.read_only));
        run.arg(mount(home, Path::new(Self::HOME), false));
        run.arg(mount(binary, Path::new(BINARY_INSIDE), true));
        run.arg(format!("--env=HOME={}", Self::HOME)).arg("--workdir").arg(&self.root);
        run.args(&self.engine_args).args(["--entrypoint", BINARY_INSIDE, &self.image]);
        run.args(["workspace", "--own-journal", "--root"]).arg(&self.root).args(&self.args);
        run.args(self.read_only.then_some("--read-only"));
        run
    }
}

/// The flag for a bind mount, whose value is a line of CSV.
fn mount(source: &Path, target: &Path, read_only: bool) -> String {
    let field = |key: &str, path: &Path| {
        format!("\"{key}={}\"", path.to_string_lossy().replace('"', "\"\""))
    };
    let access = if read_only { ",readonly" } else { "" };
    format!("--mount=type=bind,{},{}{access}", field("source", source), field("target", target))
}

pub(crate) struct RunningContainer {
    process: Process,
    remove: Box<tokio::process::Command>,
    /// Another like it with no input, which only settles what this one left unfinished.
    settle: Box<tokio::process::Command>,
    binary: PathBuf,
}

impl RunningContainer {
    /// Waits until it is gone, and says how it ended.
    pub async fn finish(mut self, at_once: bool, has_served: bool) -> String {
        let (ended_well, sentence) = self.process.finish(at_once).await;
        if ended_well {
            return sentence;
        }
        // The engine's client may have died and left it behind.
        let _ = timeout(CLEAN_UP_TIMEOUT, program::output(&mut self.remove)).await;
        if !has_served {
            let lacks_file =
                ["no such file", "not found"].iter().any(|it| sentence.to_lowercase().contains(it));
            return if lacks_file { sentence + &binary::advice(&self.binary) } else { sentence };
        }
        // A command's change to a protected file stays in the user's folder until it is taken back.
        match timeout(CLEAN_UP_TIMEOUT, program::output(&mut self.settle)).await {
            Ok(Ok(_)) => sentence,
            _ => format!(
                "{sentence}. What its commands did to protected files, such as .git/hooks, is not \
                 taken back until a container of this image starts here again"
            ),
        }
    }
}
