//! The supervisor's program, in a form that can be run and that no command can change.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::protocol::IMAGE_FD;

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/supervisor"));

pub(crate) struct Image {
    pub file: File,
    /// Where there is no `/proc`, a program needs a name. Commands there are unconfined anyway.
    name: Option<tempfile::TempPath>,
}

impl Image {
    pub fn new() -> io::Result<Self> {
        if let Some(file) = crate::os::sealed_program(PROGRAM) {
            return Ok(Self { file, name: None });
        }
        let mut writer = tempfile::Builder::new().prefix("toolbay-supervisor-").tempfile()?;
        writer.write_all(PROGRAM)?;
        writer.as_file().set_permissions(Permissions::from_mode(0o500))?;
        let name = writer.into_temp_path();
        Ok(Self { file: File::open(&name)?, name: (!crate::os::HAS_PROC).then_some(name) })
    }

    /// Its path for a process that has [`Self::file`] as `IMAGE_FD`.
    pub fn path(&self) -> PathBuf {
        match &self.name {
            Some(name) => name.to_path_buf(),
            None => format!("/proc/self/fd/{IMAGE_FD}").into(),
        }
    }
}
