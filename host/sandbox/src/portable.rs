//! Stands in for `linux/` on other systems, which have no sandbox: commands there are refused
//! unless it is turned off.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::process::Pid;
use toolbay_wit::Result;

use crate::host::Host;
use crate::supervised::Launch;
use crate::view::View;

pub(crate) const HAS_PROC: bool = false;

#[derive(Clone)]
pub(crate) enum Kernel {}

impl Kernel {
    pub fn bubblewrap(_: &Host) -> Result<Self, String> {
        Err("bubblewrap needs Linux".into())
    }

    pub fn landlock() -> Result<Self, String> {
        Err("Landlock needs Linux".into())
    }

    pub fn has_namespaces(&self) -> bool {
        match *self {}
    }

    pub fn guards_signals(&self) -> bool {
        match *self {}
    }

    pub fn confine(&self, _: &mut Launch, _: &View, _: bool, _: &Path) -> Result<()> {
        match *self {}
    }
}

pub(crate) enum Cgroup {}

impl Cgroup {
    pub fn delegated() -> Option<PathBuf> {
        None
    }

    pub fn create(_: &Path, _: u64, _: u64) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn admit(&self, _: Pid) -> io::Result<()> {
        match *self {}
    }

    pub fn met_limit(&self) -> Option<u8> {
        match *self {}
    }
}

pub(crate) enum Watch {}

impl Watch {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn add(&self, _: &Path) -> bool {
        match *self {}
    }

    pub fn stirred(&self) -> bool {
        match *self {}
    }
}

pub(crate) fn machine_memory() -> u64 {
    0
}

pub(crate) fn sealed_program(_: &[u8]) -> Option<File> {
    None
}
