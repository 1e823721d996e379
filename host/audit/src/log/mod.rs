//! The audit log: one record for each call, one of intent before each change or command, and one
//! for each event of a command, which may come after its call has ended.
//!
//! The chain shows that a log was altered, a signature that it was not rebuilt, and a head that is
//! kept elsewhere that it was not cut.

mod call;
mod chain;
mod files;
mod grant;
mod operation;
mod otlp;
mod ports;
mod read;
mod sign;
mod verify;
mod writer;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use toolbay_runtime::{
    Activity, Answer, Builder, Call, Failure, Observation, Observed, ObservedAccess, Observer,
};

use crate::{Error, io_error};
use call::CallRecord;
pub use otlp::Collector;
pub use read::{Record, Records};
pub use sign::{SigningKey, VerifyingKey};
pub use verify::{Verified, Verifier, verify};
use writer::Writer;

/// Leaves room in a line for the chain's keys.
const MAX_BODY_BYTES: usize = chain::MAX_LINE_BYTES as usize - 1024;

/// How long after a record it is signed, and the head noted.
const SETTLE_AFTER: Duration = Duration::from_secs(1);

/// How a log is kept. By default it is one file that is neither signed nor sent anywhere.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LogOptions {
    /// Signs each record within a second, and when the log is closed.
    pub key: Option<SigningKey>,
    /// At this size the file moves to the folder `NAME.d`, and the chain goes on in a new one.
    pub rotate_bytes: Option<u64>,
    /// A folder in which the log's head is noted, for the next writer and for [`Verifier::heads`].
    pub heads: Option<PathBuf>,
    /// Gets a copy of each record.
    pub collector: Option<Collector>,
}

/// An audit log in a file, which other threads and processes may write too. Cheap to clone.
#[derive(Clone)]
pub struct AuditLog(Arc<Shared>);

struct Shared {
    path: PathBuf,
    /// Also spares this process's threads from polling the file's lock.
    writer: Mutex<Writer>,
    /// A thread is waiting to settle the last records.
    will_settle: AtomicBool,
    pid: u32,
    uid: u32,
    /// The run of the calls that name none.
    run: String,
    next_call: AtomicU64,
}

impl std::fmt::Debug for AuditLog {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("AuditLog").field(&self.0.path).finish()
    }
}

impl AuditLog {
    /// Opens a log, or makes it and its folder. Fails if it cannot be written, or is something else.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(path, LogOptions::default())
    }

    /// Like [`Self::open`], for a log that is signed, rotated or sent on.
    pub fn open_with(path: impl AsRef<Path>, options: LogOptions) -> Result<Self, Error> {
        let failed = io_error(path.as_ref());
        let path = std::path::absolute(path.as_ref()).map_err(failed)?;
        path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(failed)?;
        if options.rotate_bytes.is_some() {
            // A sandbox can hide only what exists.
            files::make_private(&files::folder_of(&path)).map_err(failed)?;
        }
        let (pid, random) = (std::process::id(), RandomState::new());
        Ok(Self(Arc::new(Shared {
            writer: Writer::open(path.clone(), options).map_err(failed)?.into(),
            path,
            will_settle: false.into(),
            pid,
            uid: rustix::process::getuid().as_raw(),
            run: format!("{:016x}", random.hash_one((pid, 0))),
            next_call: random.hash_one((pid, 1)).into(),
        })))
    }

    /// The folder that holds the rotated files of the log at `path`.
    pub fn rotated_folder(path: &Path) -> PathBuf {
        files::folder_of(path)
    }

    /// Logs every call of the runtime to be built, and puts the log out of its tools' reach.
    pub fn attach(&self, builder: Builder) -> Builder {
        let rotated = Some(files::folder_of(&self.0.path)).filter(|folder| folder.is_dir());
        let builder = rotated.into_iter().fold(builder, Builder::private_file);
        builder.private_file(&self.0.path).observer(Arc::new(self.clone()))
    }

    /// Signs the last records, and waits up to a second for the collector, which gets no more.
    /// Dropping the last clone does so too; call this where a runtime outlives `main`.
    pub fn close(&self) {
        self.0.writer.lock().close();
    }

    fn append(
        &self,
        kind: &'static str,
        keys: &[u8],
        grant: &[u8],
        durable: bool,
    ) -> io::Result<()> {
        if keys.len() + grant.len() > MAX_BODY_BYTES {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let mut writer = self.0.writer.lock();
        let (file, settles) = (writer.append(kind, keys, grant)?, writer.settles());
        drop(writer);
        if settles && !self.0.will_settle.swap(true, Relaxed) {
            self.settle_soon();
        }
        if durable { file.sync_data() } else { Ok(()) }
    }

    fn settle_soon(&self) {
        let shared = Arc::downgrade(&self.0);
        let wait = move || {
            std::thread::sleep(SETTLE_AFTER);
            shared.upgrade().inspect(|shared| shared.settle());
        };
        if std::thread::Builder::new().name("toolbay-audit".into()).spawn(wait).is_err() {
            self.0.settle();
        }
    }
}

impl Shared {
    fn settle(&self) {
        let mut writer = self.writer.lock();
        self.will_settle.store(false, Relaxed);
        writer.settle();
    }
}

impl Observer for AuditLog {
    fn begin(&self, call: &Observed<'_>) -> Result<Arc<dyn Observation>, Failure> {
        Ok(Arc::new(CallRecord::of_tool(self, call)))
    }

    fn unknown(&self, call: &Call, access: &ObservedAccess<'_>, answer: &mut Answer) {
        CallRecord::of_host(self, access, &call.arguments().to_string()).end(answer);
    }

    fn host_access(&self, access: &ObservedAccess<'_>) -> Option<Arc<dyn Observation>> {
        Some(Arc::new(CallRecord::of_host(self, access, "{}")))
    }

    fn keeps_log(&self) -> bool {
        true
    }

    fn activity(&self, access: &ObservedAccess<'_>, activity: &Activity) -> io::Result<()> {
        CallRecord::write_activity(self, access, activity)
    }
}

/// Adds the keys of `object`, each after a comma.
fn push_keys(keys: &mut Vec<u8>, object: &impl Serialize) {
    let start = keys.len();
    if serde_json::to_writer(&mut *keys, object).is_ok() && keys.len() > start + "{}".len() {
        keys[start] = b',';
        keys.pop();
    } else {
        keys.truncate(start);
    }
}
