//! Finds what commands may read besides their grant: the system, and the programs on PATH with
//! their installations. It goes by layout, so a credential in an unusual place is not known as one.

use std::path::{Path, PathBuf};

use crate::host::{Host, has_secret};

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/sys",
    "/snap",
    "/nix/store",
    "/gnu/store",
    "/run/current-system",
    "/etc/resolv.conf",
];

/// What root could read in the system, and an ordinary user cannot.
const SYSTEM_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/krb5.keytab",
];

/// Version managers, whose shims look for the real programs in a folder: the variable that names
/// it, and its default in the home folder.
pub(crate) const MANAGERS: &[(&str, &str)] = &[
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NODENV_ROOT", ".nodenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("SDKMAN_DIR", ".sdkman"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
];

/// Variables that name a toolchain or certificates. They are passed on, and what they name is read.
pub(crate) const PATH_VARIABLES: &[&str] = &[
    "JAVA_HOME",
    "GOROOT",
    "DOTNET_ROOT",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NIX_SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
];

/// Where tools keep credentials, inside an installation.
const CREDENTIALS: &[&str] =
    &["credentials", "credentials.toml", "credentials.json", "auth.json", ".env", ".netrc"];

/// Where they keep settings, which may hold some.
const SETTINGS: &[&str] = &[".npmrc", "etc/npmrc", ".condarc", "pip.conf"];

/// Paths as they are named, links and all. Some do not exist.
#[derive(Clone)]
pub(crate) struct Readable {
    pub paths: Vec<PathBuf>,
    /// What stays unreadable inside them.
    pub secrets: Vec<PathBuf>,
}

impl Readable {
    /// How many of the first `paths` are the system's.
    pub const SYSTEM_PATHS: usize = SYSTEM.len();

    pub fn system() -> Self {
        let is_root = rustix::process::geteuid().is_root();
        let secrets = SYSTEM_SECRETS.iter().filter(|_| is_root).map(PathBuf::from).collect();
        Self { paths: SYSTEM.iter().map(PathBuf::from).collect(), secrets }
    }

    pub fn with_toolchains(host: &Host) -> Self {
        let mut found = Self::system();
        for (name, default) in MANAGERS {
            if let Some(folder) = host.folder(name, default) {
                found.add(host, &folder);
            }
        }
        for path in PATH_VARIABLES.iter().filter_map(|name| host.var(name)) {
            found.add(host, Path::new(path));
        }
        for folder in host.search_path().filter(|folder| !in_system(folder)) {
            found.add_folder_of_programs(host, &folder);
            let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
            for link in entries.filter(|entry| entry.file_type().is_ok_and(|k| k.is_symlink())) {
                found.add_program(host, &link.path());
            }
        }
        found
    }

    /// Adds a program, and the installation that it really is in.
    pub fn add_program(&mut self, host: &Host, program: &Path) {
        // Each link on the way counts: a virtual environment's `python` leads out of it.
        let mut next = Some(program.to_owned());
        for _ in 0..8 {
            let Some(path) = next.take().filter(|path| path.is_file()) else { return };
            let Some(folder) = path.parent().and_then(|to| to.canonicalize().ok()) else { return };
            if folder.starts_with(&host.root) {
                return;
            }
            let packages = folder.ancestors().filter(|up| up.ends_with("node_modules")).last();
            match packages {
                Some(packages) => self.add(host, packages),
                None if folder.ends_with("bin") => self.add_folder_of_programs(host, &folder),
                None => self.add(host, &path),
            }
            next = path.read_link().ok().map(|target| folder.join(target));
        }
    }

    fn add_folder_of_programs(&mut self, host: &Host, folder: &Path) {
        self.add(host, folder);
        let Some(prefix) = folder.parent().filter(|_| folder.ends_with("bin")) else { return };
        if host.home.as_ref().is_some_and(|home| prefix == home.join(".local")) {
            self.add(host, &prefix.join("lib"));
        } else if ["lib", "libexec", "pkg/tool"].iter().any(|part| prefix.join(part).is_dir()) {
            self.add(host, prefix);
        }
    }

    /// Leaves out the project, whose grant rules there and whose links a command can aim anywhere,
    /// and any folder so wide that it holds the home folder or everybody's temporary files.
    pub fn add(&mut self, host: &Host, path: &Path) {
        if !path.is_absolute() || self.paths.iter().any(|known| known == path) {
            return;
        }
        let Ok(real) = path.canonicalize() else { return };
        let wide = host.home.iter().any(|home| home.starts_with(&real))
            || ["/tmp", "/var/tmp", "/run"]
                .iter()
                .any(|shared| Path::new(shared).starts_with(&real));
        if !wide && !host.is_in_project(path) {
            self.paths.push(path.to_owned());
            let secrets = CREDENTIALS.iter().map(|name| real.join(name));
            self.secrets.extend(secrets.filter(|secret| secret.is_file()));
            let settings = SETTINGS.iter().map(|name| real.join(name)).filter(|it| it.is_file());
            let is_secret =
                |file: &PathBuf| std::fs::read_to_string(file).is_ok_and(|it| has_secret(&it));
            self.secrets.extend(settings.filter(is_secret));
        }
    }
}

fn in_system(folder: &Path) -> bool {
    ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|system| folder == Path::new(system))
}
