//! Says which guards bind commands on this machine, and which do not.

use serde::Serialize;
use toolbay_wit::{Error, Result, code};

use crate::Mode;
use crate::os::{HAS_PROC, Kernel};
use crate::start::Machine;

/// What [`Sandbox::report`](crate::Sandbox::report) found, by running an empty command.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The sandbox that commands get, never [`Mode::Auto`]; `None` if they are refused.
    pub sandbox: Option<Mode>,
    /// Why commands are refused, or why they get the fallback.
    pub problem: Option<String>,
    /// Empty if commands are refused.
    pub guards: Vec<Guard>,
}

/// One promise about commands.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Guard {
    /// A stable `snake_case` name.
    pub name: &'static str,
    /// Whether it is kept in full.
    pub in_force: bool,
    /// What holds, for people.
    pub detail: String,
}

impl Report {
    pub(crate) fn of(machine: Result<&Machine>) -> Self {
        machine.and_then(examine).unwrap_or_else(|error| Self {
            sandbox: None,
            problem: Some(error.message),
            guards: Vec::new(),
        })
    }
}

fn working_kernel(machine: &Machine) -> Result<Option<Kernel>> {
    let Some(kernel) = machine.kernel()? else { return Ok(None) };
    match machine.probe(&kernel) {
        Ok(()) => Ok(Some(kernel)),
        Err(_) if kernel.has_namespaces() => working_kernel(machine),
        Err(cause) => Err(Error::new(code::NO_SANDBOX, cause)),
    }
}

fn examine(machine: &Machine) -> Result<Report> {
    let kernel = working_kernel(machine)?;
    let sandbox = match &kernel {
        Some(kernel) if kernel.has_namespaces() => Mode::Bubblewrap,
        Some(_) => Mode::Landlock,
        None => Mode::Off,
    };
    let mut guards = Vec::new();
    let mut add = |name, in_force, detail: &str| {
        guards.push(Guard { name, in_force, detail: detail.into() });
    };
    // Each guard: what holds under bubblewrap, and under Landlock with whether that is all of it.
    for (name, bubblewrap, landlock, in_full) in [
        ("files", FILES, FILES, true),
        (
            "deny_read",
            "denied paths are hidden",
            "Landlock cannot deny inside a writable tree: with a denied path there, commands are \
             refused",
            false,
        ),
        (
            "protected_files",
            "existing ones are read-only, new ones are reported",
            "commands can change them; each change is reported",
            false,
        ),
        (
            "file_metadata",
            "nothing outside the roots can be changed",
            "commands can change the mode and times of the user's other files, and share /dev/shm",
            false,
        ),
        (
            "network",
            "off unless granted; each command has its own loopback",
            "off unless granted; loopback is unavailable too",
            true,
        ),
    ] {
        match sandbox {
            Mode::Bubblewrap => add(name, true, bubblewrap),
            Mode::Landlock => add(name, in_full, landlock),
            _ => add(name, false, "the sandbox is off"),
        }
    }
    add("environment", true, "commands get a safe list of variables");
    match kernel.is_some_and(|kernel| kernel.guards_signals()) {
        true => add("process_tree", true, "it dies with the call, and can signal nothing else"),
        false if HAS_PROC => {
            add("process_tree", false, "it dies with the call, unless it kills its supervisor");
        }
        false => add("process_tree", false, "only its process group dies with the call"),
    }
    let options = &machine.options;
    let amount = |limit: u64, unit: &str| match limit {
        0 => "unlimited".into(),
        _ => format!("{limit}{unit}"),
    };
    let limits = format!(
        "CPU {}, memory {}, processes {}, file size {} ({})",
        amount(options.cpu_secs, " s"),
        amount(options.memory_limit_mb(), " MB"),
        amount(options.processes, ""),
        amount(options.file_size_mb, " MB"),
        if machine.cgroups.is_some() { "cgroup v2 and polling" } else { "polling" },
    );
    add("limits", HAS_PROC, if HAS_PROC { &limits } else { "only file size is limited" });
    Ok(Report { sandbox: Some(sandbox), problem: machine.no_bubblewrap.get().cloned(), guards })
}

const FILES: &str =
    "commands write the write roots, and read the system, toolchains and read roots";
