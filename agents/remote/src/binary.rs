//! Chooses the `toolbay` to put in a container or a sandbox, whose libraries are not known.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const VARIABLE: &str = "TOOLBAY_LINUX_BINARY";
/// The ELF segment that names a dynamic loader.
const PT_INTERP: u32 = 3;

struct Elf {
    cpu: &'static str,
    is_static: bool,
}

/// `None` unless it is a 64-bit, little-endian ELF file.
fn read_elf(path: &Path) -> Option<Elf> {
    let (file, mut head) = (File::open(path).ok()?, [0; 64]);
    file.read_exact_at(&mut head, 0).ok()?;
    if !head.starts_with(b"\x7fELF\x02\x01") {
        return None;
    }
    let short = |at: usize| u64::from(u16::from_le_bytes([head[at], head[at + 1]]));
    let cpu = match short(18) {
        62 => "x86_64",
        183 => "aarch64",
        _ => "another CPU",
    };
    let table = u64::from_le_bytes(head[32..40].try_into().ok()?);
    let mut is_static = true;
    for index in 0..short(56) {
        let mut kind = [0; 4];
        file.read_exact_at(&mut kind, table.checked_add(index * short(54))?).ok()?;
        is_static &= u32::from_le_bytes(kind) != PT_INTERP;
    }
    Some(Elf { cpu, is_static })
}

/// The binary for `cpu`, as `uname -m` or an image names it: the one that was named, or else a
/// static one beside this program.
pub(crate) fn choose(named: Option<&Path>, cpu: &str) -> Result<PathBuf, String> {
    let cpu = match cpu {
        "amd64" => "x86_64",
        "arm64" => "aarch64",
        other => other,
    };
    let from_env = std::env::var_os(VARIABLE).filter(|it| !it.is_empty()).map(PathBuf::from);
    if let Some(named) = named.or(from_env.as_deref()) {
        let shown = named.display();
        let path = named.canonicalize().ok().filter(|it| it.is_file());
        let path = path.ok_or_else(|| format!("{shown} is not a file; check {VARIABLE}"))?;
        return match read_elf(&path) {
            Some(elf) if elf.cpu != cpu => Err(format!(
                "{shown} is for {}, and the workspace has {cpu:.40}; name a toolbay for that in {VARIABLE}",
                elf.cpu
            )),
            _ => Ok(path),
        };
    }
    let program = std::env::current_exe().and_then(|it| it.canonicalize()).unwrap_or_default();
    let beside = ["toolbay".to_owned(), format!("toolbay-linux-{cpu}")];
    let fits = |path: &PathBuf| read_elf(path).is_some_and(|it| it.is_static && it.cpu == cpu);
    beside.iter().map(|name| program.with_file_name(name)).find(fits).ok_or_else(|| {
        format!(
            "there is no static toolbay for Linux on {cpu:.40} to put there. Save \
             toolbay-linux-{cpu:.40} beside {}, from a release or from `scripts/build-static` in \
             Toolbay's sources, or name any toolbay that runs there in {VARIABLE}",
            program.display()
        )
    })
}

/// What to add to the error of a binary that did not start.
pub(crate) fn advice(binary: &Path) -> String {
    match read_elf(binary) {
        Some(Elf { is_static: false, .. }) => format!(
            ". {} is not static, so it needs its libraries there; name a static toolbay in {VARIABLE}",
            binary.display()
        ),
        _ => String::new(),
    }
}
