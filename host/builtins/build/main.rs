//! Builds the components from source, or takes ready ones.
//!
//! Ready ones come from the folder that `TOOLBAY_PREBUILT_COMPONENTS` names, or from `prebuilt/`
//! in a packaged copy of this crate, which has no sources beside it.

use std::path::{Path, PathBuf};
use std::{env, fs};

mod compile;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let here = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    println!("cargo::rerun-if-env-changed=TOOLBAY_PREBUILT_COMPONENTS");
    let prebuilt = env::var_os("TOOLBAY_PREBUILT_COMPONENTS").map(PathBuf::from);
    let prebuilt = prebuilt.or_else(|| Some(here.join("prebuilt")).filter(|dir| dir.is_dir()));

    let mut table = String::from("&[\n");
    for (name, package) in compile::COMPONENTS {
        let source = match &prebuilt {
            Some(dir) => {
                let file = dir.join(format!("{name}.wasm"));
                watch(&file);
                file
            }
            None => {
                let workspace = here.join("../..").canonicalize()?;
                for input in ["components", "wit", "Cargo.toml", "Cargo.lock"] {
                    watch(&workspace.join(input));
                }
                compile::component(&workspace, &target_dir(&out), package)?
            }
        };
        let bytes = fs::read(&source).map_err(|error| format!("{}: {error}", source.display()))?;
        fs::write(out.join(format!("{name}.wasm")), &bytes)?;
        let sha256 = <sha2::Sha256 as sha2::Digest>::digest(&bytes);
        table += &format!(
            "Builtin {{ name: {name:?}, sha256: \"{sha256:x}\", \
             bytes: include_bytes!(concat!(env!(\"OUT_DIR\"), \"/{name}.wasm\")) }},\n"
        );
    }
    fs::write(out.join("table.rs"), table + "]")?;
    Ok(())
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// `TARGET/components`, so that check, debug and release builds share one build of the guests.
fn target_dir(out: &Path) -> PathBuf {
    let target = out.ancestors().find(|dir| dir.join("CACHEDIR.TAG").is_file());
    target.unwrap_or(out).join("components")
}
