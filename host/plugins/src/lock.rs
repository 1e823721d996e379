//! `toolbay.lock`: which plugins, exactly, and with what authority. A lock grants nothing:
//! the [`Store`](crate::Store) decides whether to trust it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolbay_runtime::{AllowedHosts, Capability};

use crate::files::{self, MAX_TEXT_BYTES, Staged};
use crate::{Error, Fetched, Package, PublicKey, Result, Source, digest_hex, version};

/// The name of a lock, in a project's root and in the store.
pub const LOCK_NAME: &str = "toolbay.lock";

const VERSION: u64 = 1;

/// Each plugin is read and checked at every start.
const MAX_PLUGINS: usize = 256;

/// What a lock says of one plugin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Pin {
    /// Where it was fetched from.
    pub source: Source,
    /// Its own version, or else its tag's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// `sha256:` and the hash of its file.
    pub digest: String,
    /// Who signed it.
    pub signer: Option<PublicKey>,
    /// If cosign's signature shows that, the digest of the manifest that was signed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<String>,
    /// The ports that it imports and declares.
    pub asks: BTreeSet<Capability>,
    /// Those of them that it gets.
    pub granted: BTreeSet<Capability>,
    /// The hosts that it says it needs.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub declared_hosts: BTreeSet<String>,
    /// The hosts that it is granted.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<String>,
}

/// One way in which a pin needs more trust than the one before it.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[non_exhaustive]
pub enum Widening {
    /// It is granted this port too.
    #[display("+ port {_0}")]
    Port(Capability),
    /// It is granted this host too.
    #[display("+ host {_0}")]
    Host(String),
    /// It is older, or has no version to show that it is not: the old version and the new one.
    #[display("! a downgrade, from version {_0} to {_1}")]
    Downgrade(String, String),
    /// The signer changed: the old one and the new one, as text.
    #[display("- signer {_0}\n+ signer {_1}")]
    Signer(String, String),
    /// The code changed and neither version is signed, so nothing shows a common author.
    #[display("+ other code, and no signature shows the same author")]
    Unsigned,
}

fn signer_text(signer: Option<&PublicKey>) -> String {
    signer.map_or_else(|| "none".into(), ToString::to_string)
}

impl Pin {
    /// How it needs more trust than `earlier` did.
    pub fn widenings(&self, earlier: &Self) -> Vec<Widening> {
        let ports = self.granted.difference(&earlier.granted).copied().map(Widening::Port);
        let author = match (&earlier.signer, &self.signer) {
            (None, None) => (self.digest != earlier.digest).then_some(Widening::Unsigned),
            (old, now) => (old != now)
                .then(|| Widening::Signer(signer_text(old.as_ref()), signer_text(now.as_ref()))),
        };
        let hosts = self.hosts.difference(&earlier.hosts).cloned().map(Widening::Host);
        ports.chain(hosts).chain(self.downgrade(earlier)).chain(author).collect()
    }

    fn downgrade(&self, earlier: &Self) -> Option<Widening> {
        let [old, now] = [earlier, self].map(|it| it.version.as_deref().and_then(version::parse));
        let old = old.filter(|_| self.digest != earlier.digest)?;
        now.as_ref().is_none_or(|now| now.cmp_precedence(&old).is_lt()).then(|| {
            Widening::Downgrade(old.to_string(), now.map_or("none".into(), |it| it.to_string()))
        })
    }

    /// Whether consent to this pin is consent to `other`: the same code, with no more authority.
    pub fn covers(&self, other: &Self) -> bool {
        self.digest == other.digest && other.widenings(self).is_empty()
    }

    /// Checks that what was fetched is the plugin `name`, in every respect as pinned.
    pub fn check(&self, name: &str, fetched: Fetched) -> Result<Package> {
        let differs = |what: &str, pinned: String, found: String| match pinned == found {
            true => Ok(()),
            false => Err(Error::denied(format!(
                "it differs from the lock: its {what} is {found}, and the lock has {pinned}"
            ))),
        };
        differs("digest", self.digest.clone(), crate::digest(&fetched.bytes))?;
        let package =
            Package::check(Fetched { name: name.into(), ..fetched }, self.signer.as_slice())?;
        let ports = |ports: &BTreeSet<Capability>| serde_json::json!(ports).to_string();
        differs("name", name.into(), package.name().into())?;
        differs("signer", signer_text(self.signer.as_ref()), signer_text(package.signer()))?;
        differs("authority", ports(&self.asks), ports(package.component().capabilities()))?;
        let declared: BTreeSet<_> = package.component().hosts().iter().collect();
        differs(
            "list of hosts",
            toolbay_common::list(&self.declared_hosts),
            toolbay_common::list(declared),
        )?;
        if let Some((pinned, found)) = self.version.clone().zip(package.version()) {
            differs("version", pinned, found)?;
        }
        Ok(package)
    }
}

/// The content of a lock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Lock {
    version: u64,
    /// The plugins by name.
    #[serde(default)]
    pub plugins: BTreeMap<String, Pin>,
    /// All the deployment's authority, if `toolbay audit --pin` has recorded it. It grants nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<Map<String, Value>>,
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: VERSION, plugins: BTreeMap::new(), deployment: None }
    }
}

impl Lock {
    /// Reads a lock. One that does not exist is empty.
    pub fn read(path: &Path) -> Result<Self> {
        let Some(bytes) = files::read_if_there(path, MAX_TEXT_BYTES)? else {
            return Ok(Self::default());
        };
        let wrong = |why: &dyn fmt::Display| {
            Error::usage(format!("{} cannot be used: {why}", path.display()))
        };
        let damaged = |error: serde_json::Error| {
            wrong(&format!("{error}. Restore it, or delete it and add the plugins again"))
        };
        let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes);
        let whole: Value = serde_json::from_slice(bytes).map_err(damaged)?;
        if let Some(version) = whole["version"].as_u64().filter(|version| *version != VERSION) {
            return Err(wrong(&format!(
                "it has version {version}, and this Toolbay reads version {VERSION}. Upgrade Toolbay"
            )));
        }
        let lock: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        lock.validate().map_err(|why| wrong(&why))?;
        Ok(lock)
    }

    fn validate(&self) -> Result<(), String> {
        if self.plugins.len() > MAX_PLUGINS {
            return Err(format!("a lock holds {MAX_PLUGINS} plugins at most"));
        }
        for (name, pin) in &self.plugins {
            if !toolbay_runtime::policy::is_tool_name(name) {
                return Err(format!("{name:.80?} is no name for a tool"));
            }
            if pin.manifest.iter().chain([&pin.digest]).any(|it| digest_hex(it).is_none()) {
                return Err(format!("the digest of {name} is not `sha256:` and 64 hex digits"));
            }
            if pin.version.as_deref().is_some_and(|it| version::parse(it).is_none()) {
                return Err(format!("the version of {name} is not one such as 1.2.0"));
            }
            for hosts in [&pin.hosts, &pin.declared_hosts] {
                AllowedHosts::new(&Vec::from_iter(hosts))
                    .map_err(|why| format!("in the hosts of {name}, {why}"))?;
            }
        }
        Ok(())
    }

    pub(crate) fn stage(&self, path: &Path) -> Result<Staged> {
        self.validate().map_err(Error::at(path))?;
        let json = serde_json::to_string_pretty(self).map_err(Error::failed)? + "\n";
        Staged::new(path, json.as_bytes(), 0o666)
    }
}
