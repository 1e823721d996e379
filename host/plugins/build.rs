//! Lists the SDK's sources, which `toolbay plugin new` copies into a project.
//!
//! They are reached through the links in `sdk/`, which `cargo package` follows.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Each crate's name in `sdk/`, and its folder in the workspace.
const CRATES: [(&str, &str); 4] = [
    ("wit", "wit"),
    ("sdk", "components/sdk"),
    ("macros", "components/sdk_macros"),
    ("ports", "host/ports"),
];

fn list(source: &Path, name: &str, table: &mut String) -> Result<()> {
    if source.is_file() {
        return Ok(writeln!(table, "({name:?}, include_str!({source:?})),")?);
    }
    let mut names =
        fs::read_dir(source)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.sort();
    names.iter().try_for_each(|inner| {
        list(&source.join(inner), &format!("{name}/{}", inner.display()), table)
    })
}

/// The workspace's manifest, with only what these crates inherit.
fn workspace(whole: &str, manifests: &str) -> String {
    let mut kept = format!(
        "[workspace]\nresolver = \"3\"\nmembers = {:?}\n",
        CRATES.map(|(_, folder)| folder)
    );
    let mut table = "";
    for line in whole.lines() {
        if line.starts_with('[') {
            table = line;
            kept += if table.starts_with("[workspace.") { "\n" } else { "" };
        }
        let key = line.split(' ').next().unwrap_or_default();
        let is_used = manifests.lines().any(|used| used.split(['.', ' ']).next() == Some(key));
        let is_wanted = line == table || table != "[workspace.dependencies]" || is_used;
        if table.starts_with("[workspace.") && !line.is_empty() && is_wanted {
            kept += &format!("{line}\n");
        }
    }
    kept
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=sdk");
    let links = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("sdk");
    let (mut table, mut manifests) = (String::from("&[\n"), String::new());
    for (name, folder) in CRATES {
        let manifest = links.join(format!("{name}.toml"));
        manifests += &fs::read_to_string(&manifest)?;
        list(&manifest, &format!("{folder}/Cargo.toml"), &mut table)?;
        list(&links.join(name), &format!("{folder}/src"), &mut table)?;
    }
    let root = workspace(&fs::read_to_string(links.join("workspace.toml"))?, &manifests);
    writeln!(table, "(\"Cargo.toml\", {root:?}),\n]")?;
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("sdk.rs"), table)?)
}
