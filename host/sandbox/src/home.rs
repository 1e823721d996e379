//! The private home folder of a project's commands, which lasts and holds their caches.
//!
//! It gets the user's git identity and registry addresses, and never their credentials. Commands
//! write there, so the host only ever renames a finished file into its top folder.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::host::{Environment, Host, has_login, has_secret};
use crate::toolchains::Readable;

/// In the user's cache folder; the number is the layout's version.
const FOLDER: &str = "toolbay-commands/1";

/// What git needs to make the commits that the user would.
const GIT_KEYS: &[&str] = &[
    "user.name",
    "user.email",
    "init.defaultbranch",
    "core.autocrlf",
    "core.eol",
    "pull.rebase",
    "safe.directory",
];

pub(crate) struct Home {
    pub path: PathBuf,
    /// Where cargo keeps what it downloads for these commands.
    own_cargo: PathBuf,
    /// The user's cargo folder, if commands may use it to build without the network.
    cargo: Option<PathBuf>,
    /// The user's files that this home refers to.
    shared: Vec<PathBuf>,
    /// Stands in, for the life of this value, where there is no cache folder.
    _temporary: Option<tempfile::TempDir>,
}

impl Home {
    /// Commands that cannot write the project have a home of their own, so that they cannot leave
    /// settings there for those that can.
    pub fn prepare(host: &Host, writes: bool) -> io::Result<Self> {
        let (folder, temporary) = match project_folder(host) {
            Some(folder) => (folder, None),
            None => {
                let temporary = tempfile::Builder::new().prefix("toolbay-home-").tempdir()?;
                (temporary.path().canonicalize()?, Some(temporary))
            }
        };
        let kind = if writes { "" } else { "read-only-" };
        let [path, own_cargo] = ["home", "cargo"].map(|name| folder.join(format!("{kind}{name}")));
        for folder in [&path, &own_cargo] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let (git, ignore) = git_settings(host);
        let place = |to: PathBuf, text: &[u8]| {
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(text)?;
            // A command may have put a folder there, which spoils nothing but its own settings.
            let _ = file.persist(to);
            io::Result::Ok(())
        };
        place(path.join(".gitconfig"), git.as_bytes())?;
        place(path.join(".npmrc"), npm_settings(host).as_bytes())?;

        let cargo = host.folder("CARGO_HOME", ".cargo").filter(|cargo| {
            let config = |name| fs::read_to_string(cargo.join(name)).unwrap_or_default();
            cargo.is_dir() && !has_secret(&config("config.toml")) && !has_secret(&config("config"))
        });
        let mut shared = Vec::from_iter(ignore);
        if let Some(cargo) = &cargo {
            shared.extend(["registry", "git", "config.toml", "config"].map(|it| cargo.join(it)));
            if let Ok(config) = fs::read(cargo.join("config.toml")) {
                place(own_cargo.join("config.toml"), &config)?;
            }
        }
        Ok(Self { path, own_cargo, cargo, shared, _temporary: temporary })
    }

    /// Points a command's tools at this home, and lets them read what it refers to.
    /// Returns the folders that they write.
    pub fn furnish(
        &self,
        host: &Host,
        network: bool,
        env: &mut Environment,
        read: &mut Readable,
    ) -> Vec<PathBuf> {
        env.insert("HOME".into(), self.path.clone().into());
        env.insert("XDG_CACHE_HOME".into(), self.path.join(".cache").into());
        // The user's crates serve until cargo has downloaded some of its own.
        let downloads = network || self.own_cargo.join("registry").exists();
        let cargo = self.cargo.as_ref().filter(|_| !downloads).unwrap_or(&self.own_cargo);
        env.insert("CARGO_HOME".into(), cargo.into());
        if rustix::process::geteuid().is_root() {
            // Root's tar gives files away, which takes a capability that commands lack.
            env.insert("TAR_OPTIONS".into(), "--no-same-owner".into());
        }
        if let Some(local) = host.home.as_ref().map(|home| home.join(".local"))
            && read.paths.contains(&local.join("lib"))
        {
            env.insert("PYTHONUSERBASE".into(), local.into());
        }
        for path in &self.shared {
            read.add(host, path);
        }
        let own_cargo = Some(&self.own_cargo).filter(|own| *own == cargo);
        own_cargo.into_iter().chain([&self.path]).cloned().collect()
    }
}

fn project_folder(host: &Host) -> Option<PathBuf> {
    let all = host.folder("XDG_CACHE_HOME", ".cache")?.join(FOLDER);
    if host.is_in_project(&all) {
        return None;
    }
    let root = host.root.as_os_str().as_bytes();
    let folder = all.join(&blake3::hash(root).to_hex()[..16]);
    if !folder.join("root").exists() {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
        fs::write(folder.join("root"), root).ok()?;
        prune(&all);
    }
    folder.canonicalize().ok()
}

/// Removes the caches of projects that are gone.
fn prune(all: &Path) {
    for entry in fs::read_dir(all).into_iter().flatten().flatten() {
        let root = fs::read(entry.path().join("root")).unwrap_or_default();
        let root = Path::new(std::ffi::OsStr::from_bytes(&root));
        if root.is_absolute() && root.try_exists().is_ok_and(|exists| !exists) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// A config file for git, and the user's list of files to ignore everywhere.
fn git_settings(host: &Host) -> (String, Option<PathBuf>) {
    // Git's housekeeping goes on in the background, where it would be killed half done.
    let mut config = String::from("[gc]\nauto = 0\n[maintenance]\nauto = false\n");
    let mut set = |key: &str, value: &str| {
        let (section, name) = key.split_once('.').unwrap_or_default();
        let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        config += &format!("[{section}]\n{name} = \"{value}\"\n");
    };
    let listing = host.find("git").and_then(|git| {
        let mut git = std::process::Command::new(git);
        git.args(["config", "--global", "--includes", "--null", "--list"]).current_dir(&host.root);
        listing(git)
    });
    let mut ignore = host.folder("XDG_CONFIG_HOME", ".config").map(|it| it.join("git/ignore"));
    for (key, value) in listing.unwrap_or_default().split('\0').filter_map(|it| it.split_once('\n'))
    {
        if GIT_KEYS.contains(&key) {
            set(key, value);
        } else if key == "core.excludesfile" {
            let in_home = value.strip_prefix("~/").zip(host.home.as_ref());
            ignore = Some(in_home.map_or(value.into(), |(rest, home)| home.join(rest)));
        }
    }
    let ignore = ignore.filter(|file| file.is_file());
    if let Some(file) = &ignore {
        set("core.excludesfile", &file.to_string_lossy());
    }
    (config, ignore)
}

/// Git opens the project's own config too, which a command may have made a pipe: so do not wait long.
fn listing(mut git: std::process::Command) -> Option<String> {
    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair().ok()?;
    ours.set_read_timeout(Some(std::time::Duration::from_secs(5))).ok()?;
    git.stdin(Stdio::null()).stderr(Stdio::null()).stdout(std::os::fd::OwnedFd::from(theirs));
    let mut child = git.spawn().ok()?;
    drop(git);
    let mut bytes = Vec::new();
    if io::Read::read_to_end(&mut ours, &mut bytes).is_err() {
        let _ = child.kill();
    }
    let _ = child.wait();
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The lines of the user's `.npmrc` that say where packages come from.
fn npm_settings(host: &Host) -> String {
    let text = host.home.as_ref().and_then(|home| fs::read_to_string(home.join(".npmrc")).ok());
    let is_address = |line: &&str| {
        line.split_once('=').is_some_and(|(key, value)| {
            let key = key.trim();
            let scoped = key.starts_with('@') && key.ends_with(":registry");
            (key == "registry" || scoped) && !has_login(value) && !value.contains("${")
        })
    };
    let text = text.unwrap_or_default();
    let addresses = text.lines().filter(is_address);
    addresses.chain(["update-notifier=false"]).map(|line| format!("{line}\n")).collect()
}
