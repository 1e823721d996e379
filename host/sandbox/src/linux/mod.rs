//! All that is particular to Linux. `portable.rs` has the same shape, and no sandbox.

mod bubblewrap;
mod cgroup;
mod landlock;
mod seccomp;
mod watch;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use ::landlock::ABI;
use rustix::fs::{MemfdFlags, SealFlags};
use toolbay_wit::Result;

pub(crate) use cgroup::Cgroup;
pub(crate) use watch::Watch;

use crate::host::Host;
use crate::protocol::field;
use crate::supervised::Launch;
use crate::view::View;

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
