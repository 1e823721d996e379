//! The ports, without a guest.

mod commit;
mod disk;
mod grant;
mod scan;
mod session;

use toolbay_ports::wit::fs::{Change, Kind};
use toolbay_ports::wit::tool::Ports;
use toolbay_ports::{Access, DiskFs, Grant, Terms, version_of};

/// A scratch folder with these files.
fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    root
}

fn ports(root: &tempfile::TempDir, grant: Grant) -> Ports {
    Access::new(DiskFs::open_ambient(root).unwrap(), grant).ports(Terms::new())
}

/// Every path under the root, with each file's text.
fn tree(ports: &Ports) -> Vec<String> {
    let (mut found, mut folders) = (Vec::new(), vec![String::new()]);
    while let Some(folder) = folders.pop() {
        for entry in
            ports.fs().list_folders(std::slice::from_ref(&folder), false).remove(0).unwrap().entries
        {
            let path = format!("{folder}/{}", entry.name).trim_start_matches('/').to_owned();
            if entry.kind == Kind::Directory {
                found.push(format!("{path}/"));
                folders.push(path);
                continue;
            }
            found.push(match ports.fs().open(&path).and_then(|file| file.read(0, 999)) {
                Ok(bytes) => format!("{path}={}", String::from_utf8(bytes).unwrap()),
                Err(error) => format!("{path}!{}", error.code),
            });
        }
    }
    found.sort();
    found
}

fn create(path: &str, content: &str) -> Change {
    Change::Create { path: path.into(), content: content.into() }
}

fn replace(path: &str, old: &str, new: &str) -> Change {
    Change::Replace { path: path.into(), content: new.into(), expected: version_of(old.as_bytes()) }
}

fn rename(path: &str, to: &str, content: &str) -> Change {
    Change::Rename { path: path.into(), to: to.into(), expected: version_of(content.as_bytes()) }
}

/// The code with which a commit fails, or `ok`.
fn commit(ports: &Ports, changes: Vec<Change>) -> String {
    ports.fs_write().commit(changes).map_or_else(|error| error.code, |_| "ok".into())
}
