//! `--workspace KIND:[IMAGE][,OPTION...]`: a container or a hosted sandbox that this program starts.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use toolbay_harness::workspace::WorkspaceError;
use toolbay_remote::{Container, Daytona, E2b, Hosted, Kubernetes, RemoteWorkspace, Vercel};

use super::grants;
use crate::setup::{self, Flags, Setup};
use crate::{Exit, ui};

const CONTAINER: &[&str] = &["cpus", "memory"];
const HOSTED: &[&str] = &["upload", "patch", "root", "id", "lifetime"];
const POD: &[&str] = &["cpus", "memory", "namespace", "context"];

/// Each kind with its options.
const KINDS: [(&str, &[&[&str]]); 6] = [
    ("docker", &[CONTAINER]),
    ("podman", &[CONTAINER]),
    ("e2b", &[HOSTED]),
    ("daytona", &[HOSTED]),
    ("vercel", &[HOSTED]),
    ("kubernetes", &[HOSTED, POD]),
];

/// The only option without a value.
const UPLOAD: &str = "upload";

pub struct Launch<'a> {
    pub kind: &'a str,
    image: &'a str,
    options: BTreeMap<&'a str, &'a str>,
}

fn usage(error: WorkspaceError) -> Exit {
    Exit::usage(error.message)
}

impl<'a> Launch<'a> {
    /// `None` if it is a command or a URL.
    pub fn parse(given: &'a str) -> Result<Option<Self>, Exit> {
        let (kind, rest) = given.split_once(':').unwrap_or((given, ""));
        if kind.is_empty()
            || !kind.chars().all(|it| it.is_ascii_alphanumeric())
            || rest.starts_with("//")
        {
            return Ok(None);
        }
        let Some((_, known)) = KINDS.iter().find(|(name, _)| *name == kind) else {
            let kinds = ui::list(KINDS.map(|(name, _)| name));
            let unknown = format!("there is no kind of workspace `{kind}`; the kinds are {kinds}");
            return if given.contains(':') { Err(Exit::usage(unknown)) } else { Ok(None) };
        };
        let (known, mut parts) = (known.concat(), rest.split(',').map(str::trim));
        let (image, mut options) = (parts.next().unwrap_or_default(), BTreeMap::new());
        if image == UPLOAD || image.contains('=') {
            let advice = format!("options follow a comma, as in {kind}:,{image}");
            return Err(Exit::usage(format!("`{image}` stands where the image belongs; {advice}")));
        }
        for part in parts {
            let (name, value) = part.split_once('=').unwrap_or((part, ""));
            let problem = if !known.contains(&name) {
                format!("is not an option of {kind}, which has {}", ui::list(&known))
            } else if value.is_empty() != (name == UPLOAD) {
                if name == UPLOAD {
                    "takes no value".into()
                } else {
                    format!("needs a value, as {name}=...")
                }
            } else if options.insert(name, value).is_some() {
                "is given twice".into()
            } else {
                continue;
            };
            return Err(Exit::usage(format!("in --workspace, `{name}` {problem}")));
        }
        Ok(Some(Self { kind, image, options }))
    }

    fn option(&self, name: &str) -> Option<&'a str> {
        self.options.get(name).copied()
    }

    /// Starts it with the grants of this machine's flags and config.
    pub fn start(&self, flags: &Flags) -> Result<RemoteWorkspace, Exit> {
        let is_container = matches!(self.kind, "docker" | "podman");
        let refused = [
            ("--add-dir", !flags.add_dir.is_empty()),
            ("--open-port", !flags.open_port.is_empty()),
            ("--audit-log", flags.audit_log.is_some() && is_container),
        ];
        if let Some((flag, _)) = refused.iter().find(|(_, is_given)| *is_given) {
            return Err(Exit::usage(format!(
                "{flag} does not reach into {}:; leave it out",
                self.kind
            )));
        }
        // The verb reads it again, and would find a pipe empty.
        if flags.config.as_ref().is_some_and(|path| path.exists() && !path.is_file()) {
            return Err(Exit::usage(format!("with {}:, --config must be a plain file", self.kind)));
        }
        let mut setup = setup::check(&Flags { quiet: true, ..flags.clone() })?;
        if is_container || self.option(UPLOAD).is_some() {
            setup = setup.check_root()?;
        }
        let mut args = vec![format!("--config-text={}", grants::config(&setup)?)];
        args.extend(flags.yes.then(|| "--yes".into()));
        match is_container {
            true => self.container(&setup).args(args).open().map_err(usage),
            false => self.hosted(&setup)?.args(args).open().map_err(usage),
        }
    }

    fn container(&self, setup: &Setup) -> Container {
        let mut container = Container::new(self.image, setup.config.root())
            .network(grants::needs_network(setup))
            .read_only(grants::is_read_only(setup));
        if self.kind == "podman" {
            container = container.engine("podman");
        }
        for (name, value) in &self.options {
            container = container.engine_arg(format!("--{name}={value}"));
        }
        if let Some(home) = container.home_folder().filter(|_| setup.config.audit_log.is_some()) {
            // A container that could write this machine's log could also change its past.
            let log = home.join("audit.jsonl");
            ui::warn(format!("the container's calls go to a log of its own, {}", log.display()));
            container = container.args([format!("--audit-log={}/audit.jsonl", Container::HOME)]);
        }
        container
    }

    fn cluster(&self) -> Kubernetes {
        self.options.iter().fold(Kubernetes::new(), |cluster, (name, value)| match *name {
            "context" => cluster.context(value),
            "namespace" => cluster.namespace(value),
            "cpus" => cluster.cpus(value),
            "memory" => cluster.memory(value),
            _ => cluster,
        })
    }

    fn hosted(&self, setup: &Setup) -> Result<Hosted, Exit> {
        let mut hosted = match self.kind {
            "e2b" => Hosted::new(E2b::from_env().map_err(usage)?),
            "daytona" => Hosted::new(Daytona::from_env().map_err(usage)?),
            "vercel" => Hosted::new(Vercel::from_env().map_err(usage)?),
            _ => Hosted::new(self.cluster()),
        };
        if !self.image.is_empty() {
            hosted = hosted.image(self.image);
        }
        hosted = self.option("id").into_iter().fold(hosted, Hosted::attach);
        hosted = self.option("root").into_iter().fold(hosted, Hosted::root);
        if let Some(seconds) = self.option("lifetime") {
            let bad = |_| Exit::usage("in --workspace, `lifetime` is a number of seconds");
            hosted = hosted.lifetime(Duration::from_secs(seconds.parse().map_err(bad)?));
        }
        if self.option(UPLOAD).is_some() {
            hosted = hosted.upload(setup.config.root(), grants::readable(setup)?);
        }
        hosted = self.patch_file()?.into_iter().fold(hosted, Hosted::patch);
        // The terminal may be closed by then, at which `eprintln!` would panic.
        let show = |notice: &str| drop(ui::write_line(std::io::stderr(), notice));
        Ok(hosted.network(grants::needs_network(setup)).on_notice(show))
    }

    /// The changes in the user's own sandbox stay there, so by default they need no patch.
    fn patch_file(&self) -> Result<Option<PathBuf>, Exit> {
        if let Some(file) = self.option("patch") {
            return Ok(Some(file.into()));
        }
        if self.option("id").is_some() && self.option(UPLOAD).is_none() {
            return Ok(None);
        }
        let homeless = || Exit::usage("the patch needs a folder: set HOME, or add `,patch=FILE`");
        let folder = toolbay_common::folders::state().ok_or_else(homeless)?.join("patches");
        std::fs::create_dir_all(&folder)?;
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string();
        let name = format!("{}-{time}-{}.patch", self.kind, toolbay_common::random_hex::<3>()?);
        Ok(Some(folder.join(name)))
    }
}
