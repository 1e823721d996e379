//! Reads the host's request. The host is trusted, so nothing here is bounded.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::protocol::field;

/// One command; see [`field`].
#[derive(Default)]
pub struct Request {
    pub cwd: PathBuf,
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub cpu: u64,
    pub memory: u64,
    pub processes: u64,
    pub file_size: u64,
    pub ram_disks: Vec<PathBuf>,
    pub mounts: Vec<(u64, PathBuf)>,
    pub temp: Option<PathBuf>,
    pub landlock: bool,
    pub seccomp: Vec<u64>,
}

impl Request {
    pub fn read(from: impl Read) -> io::Result<Self> {
        let mut from = BufReader::new(from);
        let mut request = Self::default();
        loop {
            let mut header = [0; 5];
            from.read_exact(&mut header)?;
            let [tag, length @ ..] = header;
            let mut bytes = vec![0; u32::from_ne_bytes(length) as usize];
            from.read_exact(&mut bytes)?;
            let text = |bytes| OsStr::from_bytes(bytes).to_owned();
            let mut words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            match tag {
                field::CWD => request.cwd = text(&bytes).into(),
                field::ARG => request.argv.push(text(&bytes)),
                field::ENV => {
                    let at = bytes.iter().position(|&byte| byte == b'=');
                    request.env.extend(at.map(|at| (text(&bytes[..at]), text(&bytes[at + 1..]))));
                }
                field::CPU => request.cpu = words.sum(),
                field::MEMORY => request.memory = words.sum(),
                field::PROCESSES => request.processes = words.sum(),
                field::FILE_SIZE => request.file_size = words.sum(),
                field::RAM_DISK => request.ram_disks.push(text(&bytes).into()),
                field::MOUNT => {
                    request.mounts.push((words.next().unwrap_or(0), text(&bytes[8..]).into()));
                }
                field::TEMP => request.temp = Some(text(&bytes).into()),
                field::LANDLOCK => request.landlock = true,
                field::SECCOMP => request.seccomp.extend(&mut words),
                field::START => return Ok(request),
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
    }
}
