//! Starts a command under the chosen backend: in the sandbox that the conversation's last command
//! left, or in a new one. `prepare` works out what that sandbox must be.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use toolbay_ports::Grant;
use toolbay_root::Feed;
use toolbay_supervisor::{CANNOT_JOIN, report};
use toolbay_wit::process::Command;
use toolbay_wit::{Error, Result, code};

use crate::SandboxOptions;
use crate::backend::{Backend, Backends};
use crate::cgroup::Cgroup;
use crate::conversation::{Conversation, SharedSandbox};
use crate::guarded::Finder;
use crate::home::Homes;
use crate::host::Machine;
use crate::judge::CommandCall;
use crate::network::{Loopback, Network, Proxy};
use crate::pipes::{Pipes, Streams};
use crate::prepare::{CommandSandbox, Prepared};
use crate::program::SupervisorProgram;
use crate::shortage::{self, names_shortage};
use crate::supervised::{Launch, STOP_WAIT, Supervised};
use crate::toolchains::Readable;
use crate::view::PathView;

/// A start fails if another command replaces a guarded path at that very moment.
const MAX_ATTEMPTS: u32 = 5;

/// Starts the commands of one root. It is made at the first, and keeps what it learns.
pub(crate) struct Launcher {
    pub id: u64,
    pub host: Machine,
    pub options: SandboxOptions,
    pub memory_limit: u64,
    pub cgroups: Option<PathBuf>,
    pub backends: Backends,
    pub told_of_fallback: AtomicBool,
    /// Set once a supervisor could not mount. Bubblewrap then makes all the mounts.
    pub cannot_mount: AtomicBool,
    pub finder: Finder,
    pub network: Arc<Network>,
    pub supervisor: SupervisorProgram,
    pub shell: PathBuf,
    pub toolchains: Mutex<Option<Readable>>,
    pub last_view: Mutex<Option<(Readable, PathView)>>,
    pub homes: Homes,
}

/// What to start, and how.
pub(crate) struct Plan<'a> {
    pub command: &'a Command,
    pub grant: &'a Grant,
    pub streams: Streams,
    pub secrets: &'a [(String, Vec<u8>)],
    pub conversation: Option<&'a Conversation>,
    pub unconfined: bool,
    pub keeps_leftovers: bool,
    /// Whether protected files are read-only from the start.
    pub seals: bool,
}

impl<'a> Plan<'a> {
    /// A command that shares nothing and leaves nothing.
    pub fn alone(command: &'a Command, grant: &'a Grant, streams: Streams) -> Self {
        let (unconfined, keeps_leftovers, seals) = Default::default();
        Self {
            command,
            grant,
            streams,
            secrets: &[],
            conversation: None,
            unconfined,
            keeps_leftovers,
            seals,
        }
    }
}

pub(crate) struct Started {
    pub supervised: Supervised,
    pub pipes: Pipes,
    pub proxy: Option<Proxy>,
    pub shared: Option<Arc<SharedSandbox>>,
    /// `None` with the sandbox off.
    pub confinement: Option<CommandSandbox>,
}

/// Why one attempt to start failed.
pub(crate) enum StartFailure {
    Final(Error),
    /// The next may work.
    Passing(String),
    /// The sandbox did not start, which may be the backend's own fault.
    Sandbox(io::Error),
}

impl From<Error> for StartFailure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

pub(crate) fn failed(what: &str, error: &io::Error) -> Error {
    let advice =
        if names_shortage(&error.to_string()) { ". Try again when that has passed" } else { "" };
    Error::new(code::IO, format!("the sandbox could not {what}: {error}{advice}"))
}

impl Launcher {
    pub fn new(root: &Path, options: SandboxOptions, feed: Feed) -> Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let host = Machine::new(root).map_err(|error| failed("find the root", &error))?;
        Ok(Self {
            id: COUNT.fetch_add(1, Relaxed),
            supervisor: SupervisorProgram::new()
                .map_err(|error| failed("store its supervisor", &error))?,
            backends: Backends::new(options.mode),
            told_of_fallback: false.into(),
            cannot_mount: false.into(),
            finder: Finder::new(feed),
            network: Network::new(&options.allow_hosts, &host)?.into(),
            shell: host.find("bash").unwrap_or_else(|| "/bin/sh".into()),
            memory_limit: options.memory_limit_mb().saturating_mul(1 << 20),
            cgroups: Cgroup::delegated(),
            host,
            options,
            toolchains: Mutex::default(),
            last_view: Mutex::default(),
            homes: Default::default(),
        })
    }

    /// Starts a command. One with no `call` is a server, which is the host's choice and lives long.
    pub fn start(
        &self,
        plan: &Plan<'_>,
        mut call: Option<&mut CommandCall<'_>>,
    ) -> Result<Started> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let backend = if plan.unconfined { None } else { self.backends.choose(&self.host)? };
            let prepared =
                self.prepare(plan, backend, call.as_deref_mut(), attempts == MAX_ATTEMPTS);
            let cause = match prepared.and_then(|it| self.attempt(plan, it, call.as_deref())) {
                Ok(started) => {
                    backend.iter().for_each(|it| self.backends.worked(*it));
                    return Ok(started);
                }
                Err(StartFailure::Final(error)) => return Err(error),
                Err(StartFailure::Passing(cause)) => cause,
                Err(StartFailure::Sandbox(error)) => {
                    // If the fault is bubblewrap's own, the next attempt goes without it.
                    backend.filter(|it| it.has_namespaces()).map(|it| self.probe(it));
                    error.to_string()
                }
            };
            if let Some(call) = call.as_deref_mut().filter(|it| it.pending.is_in_step()) {
                call.pending.end([], |_| false)?;
            }
            // One of its paths may have moved.
            *self.last_view.lock() = None;
            if attempts == MAX_ATTEMPTS {
                let advice = match names_shortage(&cause) {
                    true => "Try again when fewer programs run",
                    false => "`toolbay doctor` may say more",
                };
                return Err(Error::new(
                    code::NO_SANDBOX,
                    format!("its sandbox did not start ({cause}). {advice}"),
                ));
            }
        }
    }

    fn attempt(
        &self,
        plan: &Plan<'_>,
        Prepared { mut launch, mut env, shared, confinement, loaded, earlier_secrets }: Prepared,
        call: Option<&CommandCall<'_>>,
    ) -> Result<Started, StartFailure> {
        if earlier_secrets.is_some_and(|it| !it.holds()) {
            return Err(StartFailure::Passing("the system's private files have changed".into()));
        }
        let idle = shared.as_ref().and_then(|it| it.idle.lock().take_if(|idle| idle.fits(&launch)));
        let spawn = || match loaded {
            Some(loaded) => loaded.ready(),
            None => Supervised::spawn(&launch, self.cgroup(), &self.supervisor, None)?.ready(),
        };
        let mut supervised = idle.map_or_else(spawn, Ok).map_err(|error| {
            let cause = error.to_string();
            match &shared {
                Some(shared) if cause.contains(CANNOT_JOIN) && !names_shortage(&cause) => {
                    shared.cannot_join.store(true, Relaxed);
                    StartFailure::Passing(cause)
                }
                _ => StartFailure::Sandbox(error),
            }
        })?;

        let mut proxy = None;
        let confined = confinement.as_ref().filter(|it| it.has_proxy && !plan.command.network);
        if let (Some(confinement), Some(call)) = (confined, call) {
            let joined = shared
                .as_ref()
                .filter(|_| launch.shared_network.is_some())
                .and_then(|it| it.network());
            let loopback = match joined.map(|it| &it.1).or(supervised.loopback.as_ref()) {
                Some(known) => Ok(known.clone()),
                None => match confinement.has_namespaces {
                    true => Loopback::new(supervised.handles.clone(), self.network.clone()),
                    false => Ok(Loopback::of_machine(self.network.clone())),
                }
                .map(|made| supervised.loopback.insert(made.into()).clone()),
            };
            let made = loopback.and_then(|it| Proxy::new(it, call.judge.clone()));
            let proxy = proxy.insert(made.map_err(StartFailure::Sandbox)?);
            proxy.add_variables(&mut env);
            launch.profile.iter_mut().for_each(|it| it.allow_port(proxy.port));
            confinement.home.add_proxy(proxy.port, &mut env);
        }
        env.extend(plan.command.env.iter().map(|(name, value)| (name.into(), value.into())));
        launch.request.env = env.into_iter().collect();

        let (pipes, ends) = Pipes::new(plan.streams).map_err(|it| failed("make a pipe", &it))?;
        if let Some(allow) =
            launch.allow_terminal.take().filter(|_| plan.streams == Streams::Terminal)
        {
            allow(ends.borrowed()[1])?;
        }
        shortage::check_descriptors().map_err(|it| failed("keep enough descriptors free", &it))?;
        supervised.run(launch, ends.borrowed()).map_err(StartFailure::Sandbox)?;
        match &supervised.reports.refusal {
            None => Ok(Started { supervised, pipes, proxy, shared, confinement }),
            Some((step, _)) if step == report::MOVED => {
                Err(StartFailure::Passing("its paths keep changing".into()))
            }
            Some((step, error)) if step == report::NO_MOUNT => {
                let lasts =
                    matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::ENOSYS));
                self.cannot_mount.fetch_or(lasts, Relaxed);
                Err(StartFailure::Passing(format!("a path could not be hidden: {error}")))
            }
            Some((step, error)) => Err(refusal(step, error, plan.command).into()),
        }
    }

    pub fn cgroup(&self) -> Option<Cgroup> {
        Cgroup::create(self.cgroups.as_ref()?, self.memory_limit, self.options.processes).ok()
    }

    /// Runs an empty command in a sandbox that grants nothing. A lasting failure rules it out.
    pub fn probe(&self, backend: &dyn Backend) -> bool {
        let attempt = || -> Result<(), Box<dyn std::error::Error>> {
            let mut launch = Launch::default();
            let view = PathView::reading(&self.host, &Readable::system());
            backend.confine(&mut launch, &view, false, &self.host.root)?;
            launch.request.cwd = "/".into();
            launch.request.argv = ["/bin/sh", "-c", ":"].map(Into::into).into();
            let (_pipes, ends) = Pipes::new(Streams::NoInput)?;
            let mut supervised =
                Supervised::spawn(&launch, None, &self.supervisor, None)?.ready()?;
            supervised.run(launch, ends.borrowed())?;
            supervised.wait(STOP_WAIT, |it| it.reports.done)?;
            match (supervised.reports.refusal.take(), supervised.reports.status) {
                (Some((_, error)), _) => Err(error.into()),
                (None, Some(0)) => Ok(()),
                (None, _) => Err("an empty command failed in it".into()),
            }
        };
        let Err(cause) = attempt() else { return true };
        let cause = format!("{} does not start here ({cause})", backend.name());
        self.backends.rule_out(backend, cause);
        false
    }
}

fn refusal(step: &str, error: &io::Error, command: &Command) -> Error {
    match (step, error.kind()) {
        (report::NO_FOLDER, _) => {
            let why =
                format!("the command cannot enter it ({error}); it may lie outside read_roots");
            Error::new(code::DENIED, why).at(&command.cwd)
        }
        (report::NO_PROGRAM, io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Error::new(code::NOT_FOUND, "there is no such program")
        }
        (report::NO_PROGRAM, io::ErrorKind::ArgumentListTooLong) => Error::new(
            code::LIMIT,
            "the command is too long: a shell line or one argument has at most 128 KiB. Pass long \
             text as its input, or write it to a file",
        ),
        (report::NO_PROGRAM, io::ErrorKind::PermissionDenied) => Error::new(
            code::IO,
            "the program cannot be run: it is not executable, or lies outside what the sandbox \
             lets commands read",
        ),
        (report::NO_PROGRAM, _) => {
            Error::new(code::IO, format!("the program did not start: {error}"))
        }
        _ => Error::new(code::NO_SANDBOX, format!("a guard could not be set: {error}")),
    }
}
