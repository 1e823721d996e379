//! Compiles `supervisor/` for the target, for the library to embed. It needs `rustc` and no crate.

use std::env::var_os;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=supervisor");
    let from_cargo = |name| var_os(name).ok_or(format!("cargo did not set {name}"));
    let mut rustc = Command::new(from_cargo("RUSTC")?);
    rustc.args(["supervisor/main.rs", "--crate-name=supervisor", "--edition=2024"]);
    rustc.args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Ccodegen-units=1", "-Cstrip=symbols"]);
    rustc.arg("--target").arg(from_cargo("TARGET")?);
    rustc.arg("-o").arg(PathBuf::from(from_cargo("OUT_DIR")?).join("supervisor"));
    if let Some(linker) = var_os("RUSTC_LINKER") {
        let mut option = OsString::from("-Clinker=");
        option.push(linker);
        rustc.arg(option);
    }
    if !rustc.status()?.success() {
        return Err("the command supervisor did not compile; rustc says why above".into());
    }
    Ok(())
}
