//! Compiles one crate of this workspace to a component.
//!
//! The bytes depend on the sources and the toolchain alone: the caller's flags are dropped, and
//! paths are remapped.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const TARGET: &str = "wasm32-wasip2";

/// Each component's name, and the package that it is built from.
pub const COMPONENTS: &[(&str, &str)] = &[
    ("read_file", "toolbay-read-file"),
    ("write_file", "toolbay-write-file"),
    ("edit_file", "toolbay-edit-file"),
    ("list_files", "toolbay-list-files"),
    ("grep", "toolbay-grep"),
    ("run_command", "toolbay-run-command"),
    ("decode_image", "toolbay-decode-image"),
    ("decode_pdf", "toolbay-decode-pdf"),
];

fn has_target() -> Result<bool, Box<dyn Error>> {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let out = Command::new(rustc).args(["--print=target-libdir", "--target", TARGET]).output()?;
    Ok(Path::new(String::from_utf8(out.stdout)?.trim()).is_dir())
}

/// `cargo install` runs no set-up script, so the build adds the target itself.
fn ensure_target() -> Result<(), Box<dyn Error>> {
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

/// Builds `package` and returns the component's path.
pub fn component(
    workspace: &Path,
    target_dir: &Path,
    package: &str,
) -> Result<PathBuf, Box<dyn Error>> {
    ensure_target()?;
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    let mut flags = vec!["-Ctarget-feature=+simd128".to_owned()];
    flags.extend(cargo_home.map(|home| format!("--remap-path-prefix={}=cargo", home.display())));

    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    let inherited = ["CARGO_PROFILE_", "CARGO_BUILD_", "CARGO_INCREMENTAL", "RUSTC_WORKSPACE_"];
    for (name, _) in env::vars_os() {
        if inherited.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let status = cargo
        .current_dir(workspace)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .args(["rustc", "--locked", "--lib", "--crate-type=cdylib", "--profile=component"])
        .args(["--target", TARGET, "--package", package, "--target-dir"])
        .arg(target_dir)
        .stdout(Stdio::null())
        .status()?;
    if !status.success() {
        return Err(format!("{package} did not build for {TARGET}").into());
    }
    let file = format!("{}.wasm", package.replace('-', "_"));
    Ok(target_dir.join(TARGET).join("component").join(file))
}
