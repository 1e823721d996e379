//! All that is particular to Linux. `portable.rs` has the same shape, and no sandbox.

mod bubblewrap;
mod cgroup;
mod landlock;
mod seccomp;
mod watch;

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ::landlock::ABI;
use rustix::fs::{CWD, MemfdFlags, OFlags, ResolveFlags, SealFlags};
use toolbay_wit::Result;

pub(crate) use cgroup::Cgroup;
pub(crate) use watch::Watch;

use crate::host::Host;
use crate::protocol::field;
use crate::supervised::Launch;
use crate::view::{Rule, View};

pub(crate) const HAS_PROC: bool = true;

/// A sandbox that this machine seems to have.
#[derive(Clone)]
pub(crate) enum Kernel {
    Bubblewrap(PathBuf),
    Landlock(ABI),
}

fn check_machine() -> Result<(), String> {
    let unknown = || format!("there is no seccomp filter for {}", std::env::consts::ARCH);
    seccomp::ARCHITECTURE.map(drop).ok_or_else(unknown)
}

impl Kernel {
    /// Whether it really works shows only when it is started.
    pub fn bubblewrap(host: &Host) -> Result<Self, String> {
        check_machine()?;
        host.find("bwrap").map(Self::Bubblewrap).ok_or_else(|| "bwrap is not on PATH".into())
    }

    pub fn landlock() -> Result<Self, String> {
        check_machine()?;
        landlock::version().map(Self::Landlock)
    }

    pub fn has_namespaces(&self) -> bool {
        matches!(self, Self::Bubblewrap(_))
    }

    /// Whether commands are kept from signalling other processes, their supervisor among them.
    pub fn guards_signals(&self) -> bool {
        !matches!(self, Self::Landlock(abi) if *abi < ABI::V6)
    }

    pub fn confine(
        &self,
        launch: &mut Launch,
        view: &View,
        network: bool,
        root: &Path,
    ) -> Result<()> {
        let refuse = match self {
            Self::Bubblewrap(program) => {
                launch.wrapper = Some((program.clone(), bubblewrap::options(view, network)));
                for disk in bubblewrap::RAM_DISKS.iter().filter(|disk| {
                    // Granted, it is the real folder and not the command's own.
                    !view.rules.contains_key(Path::new(disk))
                }) {
                    launch.field(field::RAM_DISK, disk.as_bytes());
                }
                for (path, rule) in view.rules.iter().filter(|it| !it.0.starts_with("/proc")) {
                    let inode = match rule {
                        Rule::Hidden(_) => Ok(0),
                        _ => open_exactly(path).and_then(rustix::fs::fstat).map(|it| it.st_ino),
                    };
                    let inode = inode.unwrap_or(u64::MAX).to_ne_bytes();
                    launch.field(field::MOUNT, &[&inode, path.as_os_str().as_bytes()].concat());
                }
                seccomp::Refuse::default()
            }
            Self::Landlock(abi) => {
                launch.ruleset = Some(landlock::build(view, *abi, root)?);
                launch.field(field::LANDLOCK, &[]);
                landlock::gaps(*abi, network)
            }
        };
        launch.field(field::SECCOMP, &seccomp::program(refuse));
        Ok(())
    }
}

/// A handle on a real path, unless some part of it has become a link.
fn open_exactly(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let open = |flags| rustix::fs::open(path, flags, rustix::fs::Mode::empty());
    match rustix::fs::openat2(
        CWD,
        path,
        flags,
        rustix::fs::Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    ) {
        // Before Linux 5.6, only the last name can be held to that.
        Err(rustix::io::Errno::NOSYS) => open(flags | OFlags::NOFOLLOW),
        other => other,
    }
}

pub(crate) fn machine_memory() -> u64 {
    let facts = rustix::system::sysinfo();
    (u128::from(facts.totalram) * u128::from(facts.mem_unit)).try_into().unwrap_or(u64::MAX)
}

/// A program in memory that nobody can change; `None` where the system forbids running one.
pub(crate) fn sealed_program(bytes: &[u8]) -> Option<File> {
    let create = |more| {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING | more;
        rustix::fs::memfd_create("toolbay-supervisor", flags)
    };
    let mut file = File::from(match create(MemfdFlags::EXEC) {
        // Before Linux 6.3 there is no such flag, and no need of it.
        Err(rustix::io::Errno::INVAL) => create(MemfdFlags::empty()).ok()?,
        other => other.ok()?,
    });
    file.write_all(bytes).ok()?;
    let seals = SealFlags::SEAL | SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK;
    rustix::fs::fcntl_add_seals(&file, seals).ok()?;
    Some(file)
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use toolbay_ports::{Clock, Grant};
    use toolbay_wit::process::{Command, Invocation};

    use super::*;
    use crate::{Mode, SandboxOptions};

    #[test]
    fn a_path_swapped_after_the_view_was_made_stops_the_start() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let host = Host::new(&root).unwrap();
        let (guarded, null) = (root.join("a guarded one"), File::open("/dev/null").unwrap());
        std::fs::create_dir(&guarded).unwrap();
        let mut view = View::reading(&host, &crate::toolchains::Readable::system());
        view.rules.extend([(root.clone(), Rule::Write), (guarded.clone(), Rule::Protected)]);
        let refusals = [false, true].map(|swap| {
            let mut launch = Launch::default();
            Kernel::bubblewrap(&host).unwrap().confine(&mut launch, &view, false, &root).unwrap();
            launch.field(field::CWD, b"/");
            launch.field(field::ARG, b"/bin/true");
            if swap {
                std::fs::rename(&guarded, root.join("away")).unwrap();
                std::fs::create_dir(&guarded).unwrap();
            }
            let (image, stdio) = (crate::image::Image::new().unwrap(), [null.as_fd(); 3]);
            let mut started = crate::supervised::Supervised::start(launch, &image, stdio).unwrap();
            started.reports.refusal.take().map(|(step, _)| step)
        });
        assert_eq!(refusals, [None, Some("moved".into())]);
    }

    /// Asking a new kernel for the oldest rules gives what Linux 5.19 would enforce.
    #[test]
    fn seccomp_closes_the_gaps_of_the_oldest_landlock() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("root");
        std::fs::create_dir(&root).unwrap();
        std::fs::write(scratch.path().join("read"), "kept").unwrap();
        let _listener = std::os::unix::net::UnixListener::bind(scratch.path().join("socket"));
        let options = SandboxOptions { mode: Mode::Landlock, ..SandboxOptions::default() };
        let machine = crate::Machine::new(&root, options).unwrap();
        assert!(machine.landlock.set(Ok(Kernel::Landlock(ABI::V2))).is_ok());
        let script = "
import asyncio, os, socket
for attempt in (
    lambda: os.truncate('../read', 0),
    lambda: os.open('../read', os.O_RDONLY | os.O_TRUNC),
    lambda: socket.socket(socket.AF_UNIX).connect('../socket'),
    lambda: socket.socketpair(type=socket.SOCK_DGRAM),
    lambda: open('own', 'w').truncate(),
    lambda: asyncio.run(asyncio.to_thread(int)),
):
    try: attempt(); print('done', end=' ')
    except OSError: print('refused', end=' ')
";
        let words = ["python3", "-c", script].map(String::from).into();
        let grant = Grant::read_write().with_read_roots([scratch.path()]);
        let command = Command::new(Invocation::Program(words));
        let outcome = crate::run::run(&machine, &command, &grant, &Clock::default()).unwrap();
        let said = String::from_utf8_lossy(&outcome.head);
        assert_eq!(said, "refused refused refused refused done done ");
    }
}
