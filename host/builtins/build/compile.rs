//! Compiles crates of this workspace to components.
//!
//! The bytes depend on the sources and the toolchain alone: the caller's flags are dropped, and
//! paths are remapped.

use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

const TARGET: &str = "wasm32-wasip2";

/// A short call then never grows its memory, which costs the host two system calls.
const INITIAL_HEAP: &str = "-Clink-arg=--initial-heap=262144";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn rustc(args: &[&str]) -> Result<String> {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    Ok(String::from_utf8(Command::new(rustc).args(args).output()?.stdout)?.trim().into())
}

fn has_target() -> Result<bool> {
    Ok(Path::new(&rustc(&["--print=target-libdir", "--target", TARGET])?).is_dir())
}

/// `cargo install` runs no set-up script, so the build adds the target itself.
fn ensure_target() -> Result<()> {
    if has_target()? {
        return Ok(());
    }
    let added = Command::new("rustup").args(["target", "add", TARGET]).status();
    if added.is_ok_and(|status| status.success()) && has_target()? {
        println!("cargo::warning=added the {TARGET} target with rustup");
        return Ok(());
    }
    Err(format!("Rust's {TARGET} target is missing: run `rustup target add {TARGET}`").into())
}

fn flags() -> Result<String> {
    let mut flags = vec!["-Ctarget-feature=+simd128".to_owned()];
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    flags.extend(cargo_home.map(|home| format!("--remap-path-prefix={}=cargo", home.display())));

    // With the rust-src component, the standard library's paths would name this machine's copy.
    let library = Path::new(&rustc(&["--print=sysroot"])?).join("lib/rustlib/src/rust");
    if library.is_dir()
        && let Some(commit) =
            rustc(&["-vV"])?.lines().find_map(|line| line.strip_prefix("commit-hash: "))
    {
        flags.push(format!("--remap-path-prefix={}=/rustc/{commit}", library.display()));
    }
    Ok(flags.join("\x1f"))
}

/// Builds guests from one workspace. It keeps other builds out of its target folder.
pub struct Compiler {
    workspace: PathBuf,
    target_dir: PathBuf,
    flags: String,
    _lock: File,
}

impl Compiler {
    pub fn new(workspace: PathBuf, target_dir: PathBuf) -> Result<Self> {
        ensure_target()?;
        fs::create_dir_all(&target_dir)?;
        let lock = File::create(target_dir.join("lock"))?;
        lock.lock()?;
        let compiler = Self { workspace, target_dir, flags: flags()?, _lock: lock };
        compiler.forget_other_checkouts()?;
        Ok(compiler)
    }

    /// Cargo judges a workspace's crates by relative path and time, so it would take those of
    /// another checkout for fresh, as after a git dependency has moved to an earlier revision.
    fn forget_other_checkouts(&self) -> io::Result<()> {
        let (stamp, ours) =
            (self.target_dir.join("workspace"), self.workspace.as_os_str().as_encoded_bytes());
        if fs::read(&stamp).is_ok_and(|theirs| theirs != ours) {
            for profile in [self.target_dir.join("component"), self.output_dir()] {
                for unit in
                    fs::read_dir(profile.join(".fingerprint")).into_iter().flatten().flatten()
                {
                    if unit.file_name().to_string_lossy().starts_with("toolbay-") {
                        fs::remove_dir_all(unit.path())?;
                    }
                }
            }
        }
        fs::write(stamp, ours)
    }

    fn output_dir(&self) -> PathBuf {
        self.target_dir.join(TARGET).join("component")
    }

    /// Builds `components/NAME`, and returns the component's path.
    pub fn component(&self, name: &str) -> Result<PathBuf> {
        let package = format!("toolbay-{}", name.replace('_', "-"));
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        let inherited = [
            "CARGO_BUILD_",
            "CARGO_INCREMENTAL",
            "CARGO_PROFILE_",
            "CARGO_RESOLVER_",
            "CARGO_UNSTABLE_",
            "RUSTC_BOOTSTRAP",
            "RUSTC_WORKSPACE_",
        ];
        for (name, _) in env::vars_os() {
            if inherited.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                cargo.env_remove(name);
            }
        }
        let status = cargo
            .current_dir(&self.workspace)
            .env("CARGO_ENCODED_RUSTFLAGS", &self.flags)
            .args(["rustc", "--locked", "--lib", "--crate-type=cdylib", "--profile=component"])
            .args(["--target", TARGET, "--package", &package, "--target-dir"])
            .arg(&self.target_dir)
            .args(["--", INITIAL_HEAP])
            .stdout(Stdio::null())
            .status()?;
        if !status.success() {
            return Err(format!("{package} did not build for {TARGET}").into());
        }
        Ok(self.output_dir().join(format!("toolbay_{name}.wasm")))
    }
}
