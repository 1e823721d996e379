//! The Landlock backend. It asks for exactly what the kernel has, so nothing is dropped in silence.
//!
//! Landlock only allows. A hidden path is left out by allowing all around it, so the folders above
//! it can be listed, and their entries can be neither made nor removed.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::FileType;
use toolbay_wit::{Error, Result, code};

use super::{Backend, Protections, seccomp};
use crate::Mode;
use crate::host::Machine;
use crate::supervised::Launch;
use crate::view::{PathRule, PathView};

const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

pub(super) struct Landlock(pub ABI);

/// The newest version that the kernel has, among those at which our use of it changes. The first
/// forbids every link and rename between folders, which breaks builds.
pub(super) fn find(_: &Machine) -> Result<Box<dyn Backend>, String> {
    seccomp::check_architecture()?;
    let versions = [ABI::V9, ABI::V6, ABI::V5, ABI::V3, ABI::V2];
    for abi in versions {
        match ruleset(abi).map_err(|error| failed(error).message) {
            Ok(_) => return Ok(Box::new(Landlock(abi))),
            // It says nothing of the kernel, and an older version would guard less.
            Err(cause) if crate::shortage::names_shortage(&cause) => return Err(cause),
            Err(_) => {}
        }
    }
    Err("the kernel has no usable Landlock (it takes Linux 5.19 with Landlock enabled)".into())
}

impl Backend for Landlock {
    fn mode(&self) -> Mode {
        Mode::Landlock
    }

    fn name(&self) -> &'static str {
        "Landlock"
    }

    fn has_namespaces(&self) -> bool {
        false
    }

    fn protections(&self) -> Protections {
        let denied =
            "denied paths are refused, and no entry of a folder above one can be made or removed";
        let metadata =
            "commands can change the mode and times of the user's other files, and share /dev/shm";
        Protections {
            deny_read: (false, denied),
            protected_files: (
                false,
                "a change stays only if approved, but shows until the command ends",
            ),
            file_metadata: (false, metadata),
            network: (
                true,
                "off unless granted whole; there is no loopback, and so no proxy and no allow_hosts",
            ),
            signals: self.0 >= ABI::V6,
        }
    }

    fn confine(
        &self,
        launch: &mut Launch,
        view: &PathView,
        network: bool,
        root: &Path,
    ) -> Result<()> {
        let ruleset = build(view, self.0, launch.shared_temp.as_deref())?;
        let no_ruleset = |why| Error::new(code::NO_SANDBOX, format!("no Landlock ruleset: {why}"));
        let fd: Option<OwnedFd> =
            ruleset.try_clone().map_err(|error| no_ruleset(error.to_string()))?.into();
        launch.ruleset = Some(fd.ok_or_else(|| no_ruleset("the kernel made none".into()))?);
        launch.allow_terminal = Some(Box::new(move |terminal| {
            let rule = PathBeneath::new(terminal, AccessFs::ReadFile | AccessFs::WriteFile);
            ruleset.add_rule(rule).map(drop).map_err(failed)
        }));
        launch.request.landlock = true;
        // Seccomp makes up for what this version lacks. Landlock's network rules cover TCP alone.
        let (unix_sockets, truncation) = (self.0 < ABI::V9, self.0 < ABI::V3);
        let metadata = !view.writes(root)
            && !view.rules.keys().any(|it| it.starts_with(root) && view.writes(it));
        let gaps = seccomp::Refuse { internet: !network, unix_sockets, truncation, metadata };
        launch.request.seccomp = seccomp::program(gaps);
        Ok(())
    }
}

fn ruleset(abi: ABI) -> Result<RulesetCreated, RulesetError> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let ruleset = ruleset.handle_access(AccessFs::from_all(abi))?;
    if abi >= ABI::V6 { ruleset.scope(Scope::from_all(abi))?.create() } else { ruleset.create() }
}

/// A ruleset that only keeps a command from other programs' abstract sockets, if the kernel can.
pub(super) fn without_abstract_sockets() -> Result<Option<OwnedFd>> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    match ruleset.scope(Scope::AbstractUnixSocket).and_then(Ruleset::create).map_err(failed) {
        Err(error) if crate::shortage::names_shortage(&error.message) => Err(error),
        made => Ok(made.ok().and_then(Into::into)),
    }
}

fn failed(error: RulesetError) -> Error {
    Error::new(code::NO_SANDBOX, format!("Landlock could not be set up: {error}"))
}

struct Builder<'a> {
    ruleset: RulesetCreated,
    abi: ABI,
    hidden: BTreeSet<&'a Path>,
}

impl Builder<'_> {
    /// A path that has gone, or is a link, gets no rule: a link's target has its own or none.
    fn allow(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Result<()> {
        let Ok(fd) = super::open_exactly(path) else { return Ok(()) };
        let access = match rustix::fs::fstat(&fd).map(|it| FileType::from_raw_mode(it.st_mode)) {
            Ok(FileType::Directory) => access,
            Ok(FileType::Symlink) | Err(_) => return Ok(()),
            Ok(_) => access & AccessFs::from_file(self.abi),
        };
        (&mut self.ruleset).add_rule(PathBeneath::new(fd, access)).map(drop).map_err(failed)
    }

    /// Allows all at and under `path` that is not hidden.
    fn allow_around(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Result<()> {
        let first = self
            .hidden
            .range::<Path, _>((std::ops::Bound::Included(path), std::ops::Bound::Unbounded))
            .next();
        match first.filter(|hidden| hidden.starts_with(path)) {
            None => return self.allow(path, access),
            Some(hidden) if *hidden == path => return Ok(()),
            Some(_) => self.allow(path, AccessFs::ReadDir.into())?,
        }
        let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
        entries.try_for_each(|entry| self.allow_around(&entry.path(), access))
    }
}

fn build(view: &PathView, abi: ABI, shared_temp: Option<&Path>) -> Result<RulesetCreated> {
    let hidden = view.rules.iter().filter(|it| matches!(it.1, PathRule::Hidden(_)));
    let hidden = hidden.map(|it| it.0.as_path()).collect();
    let mut builder = Builder { ruleset: ruleset(abi).map_err(failed)?, abi, hidden };
    // Without `ResolveUnix`, a command reaches only the sockets that its own tree listens on.
    let never =
        AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev | AccessFs::ResolveUnix;
    let write = AccessFs::from_all(abi) & !never;
    for (path, rule) in &view.rules {
        match rule {
            PathRule::Read => builder.allow_around(path, AccessFs::from_read(abi))?,
            PathRule::Write | PathRule::Protected => builder.allow_around(path, write)?,
            PathRule::Pinned | PathRule::Hidden(_) => {}
        }
    }
    if abi >= ABI::V9 {
        let mut reachable = view.sockets.iter().map(|it| it.as_path()).chain(shared_temp);
        reachable.try_for_each(|path| builder.allow(path, AccessFs::ResolveUnix.into()))?;
    }
    view.listed.iter().try_for_each(|path| builder.allow(path, AccessFs::ReadDir.into()))?;
    builder.allow(Path::new("/proc"), AccessFs::from_read(abi))?;
    for device in DEVICES {
        builder.allow(Path::new(device), write & !AccessFs::Execute)?;
    }
    // POSIX semaphores live here. It cannot be listed, but it is shared with the user's programs.
    let files = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
    let shared = files | AccessFs::MakeReg | AccessFs::RemoveFile;
    builder.allow(&Path::new("/dev/shm").canonicalize().unwrap_or_default(), write & shared)?;
    Ok(builder.ruleset)
}
