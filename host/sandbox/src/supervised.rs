//! The host's side of one supervisor: starts it, hands it commands, and reads its reports.
//! Dropping the value ends the command's tree, and so does the host's death.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSlice, PipeReader, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, Signal, WaitOptions};
use toolbay_supervisor::{
    CONTROL_FD, HANDLES_FD, HOLD, JOIN, Limit, Mount, NETWORK_FD, OPTIONS_FD, PROGRAM_FD, Request,
    message, report,
};

use crate::backend::seatbelt::Profile;
use crate::cgroup::Cgroup;
use crate::network::{Handles, Loopback};
use crate::program::SupervisorProgram;

/// How long a sandbox may take to set up, on a loaded machine with thousands of mounts.
const START_WAIT: Duration = Duration::from_secs(30);
/// How long a process tree may take to die.
pub(crate) const STOP_WAIT: Duration = Duration::from_secs(10);

/// Bubblewrap, and its options with a NUL after each.
pub(crate) type Wrapper = (PathBuf, Vec<u8>);

type AllowTerminal = Box<dyn FnOnce(BorrowedFd<'_>) -> toolbay_wit::Result<()> + Send + Sync>;

/// How one command is to be started. A backend fills in its part.
#[derive(Default)]
pub(crate) struct Launch {
    pub wrapper: Option<Wrapper>,
    /// The folder of private copies, for the wrapper to mount.
    pub copies: Option<PathBuf>,
    /// The conversation's temporary folder.
    pub shared_temp: Option<PathBuf>,
    /// The conversation's network namespace.
    pub shared_network: Option<Arc<OwnedFd>>,
    /// The supervisor is known to be unable to mount.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only bubblewrap mounts"))]
    pub cannot_mount: bool,
    pub ruleset: Option<OwnedFd>,
    /// Adds the command's terminal to the ruleset, without which `/dev/stdout` cannot be opened.
    pub allow_terminal: Option<AllowTerminal>,
    /// Seatbelt's, which holds the command and not its supervisor.
    pub profile: Option<Profile>,
    /// The command's own temporary folder.
    pub temp: Option<tempfile::TempDir>,
    pub request: Request,
}

impl Launch {
    fn copies_inode(&self) -> Option<u64> {
        self.copies.as_ref()?.metadata().ok().map(|it| it.ino())
    }
}

/// What the supervisor has said of the present command.
#[derive(Default)]
pub(crate) struct Reports {
    pub leader: Option<Pid>,
    /// Why the command did not start: a [`report`] word, and the error.
    pub refusal: Option<(String, io::Error)>,
    pub status: Option<i32>,
    pub limit: Option<Limit>,
    /// The processes that it killed when the command ended.
    pub killed: Vec<String>,
    /// The processes that it last named as running.
    pub running: Vec<String>,
    /// The command has ended, and left processes that go on.
    pub left: bool,
    /// The private copies could not be mounted.
    pub uncovered: bool,
    obeyed: bool,
    /// The whole process tree has ended.
    pub done: bool,
    /// The supervisor closed the socket; without `done`, it was killed.
    pub closed: bool,
}

pub(crate) struct Supervised {
    pub reports: Reports,
    pub control: Arc<UnixStream>,
    pub handles: Arc<Handles>,
    /// Its own network, once that was needed.
    pub loopback: Option<Arc<Loopback>>,
    is_ready: bool,
    /// What it prints, until it is ready.
    errors: Option<PipeReader>,
    /// Where the wrapper waits for its options.
    options: Option<UnixStream>,
    unread: Vec<u8>,
    pid: Pid,
    cgroup: Option<Cgroup>,
    /// What it was built with, and another command must have too.
    built: (Option<Wrapper>, Vec<(Mount, PathBuf)>),
    /// The inode of the folder of copies that it has mounted, which may be removed and made anew.
    copies: Option<u64>,
    _temp: Option<tempfile::TempDir>,
}

impl Supervised {
    /// Starts building the sandbox, with no command in it yet. With `held` it never gets one, and
    /// removes that folder at its end.
    pub fn spawn(
        launch: &Launch,
        cgroup: Option<Cgroup>,
        supervisor: &SupervisorProgram,
        held: Option<&Path>,
    ) -> io::Result<Self> {
        let (wrapper, network) = (launch.wrapper.as_ref(), launch.shared_network.as_deref());
        Self::load(wrapper.map(|it| &*it.0), network, cgroup, supervisor, held)?.build(launch)
    }

    /// The first half of [`Self::spawn`]: starts the wrapper, which then waits for its options.
    pub fn load(
        wrapper: Option<&Path>,
        network: Option<&OwnedFd>,
        mut cgroup: Option<Cgroup>,
        supervisor: &SupervisorProgram,
        held: Option<&Path>,
    ) -> io::Result<Self> {
        let ((control, its_control), (handles, its_handles)) =
            (UnixStream::pair()?, UnixStream::pair()?);
        let (null, (errors, its_errors)) = (File::open("/dev/null")?, io::pipe()?);
        rustix::io::ioctl_fionbio(&errors, true)?;
        let mut fds = vec![
            (null.as_fd(), 0),
            (null.as_fd(), 1),
            (its_errors.as_fd(), 2),
            (its_control.as_fd(), CONTROL_FD),
            (supervisor.file.as_fd(), PROGRAM_FD),
            (its_handles.as_fd(), HANDLES_FD),
        ];
        let (program, options_fd) = (supervisor.path(), OPTIONS_FD.to_string());
        let options = wrapper.map(|_| UnixStream::pair()).transpose()?;
        let mut argv = Vec::new();
        if let Some(network) = network {
            argv.extend([program.as_os_str(), OsStr::new(JOIN)]);
            fds.push((network.as_fd(), NETWORK_FD));
        }
        if let (Some(wrapper), Some((_, theirs))) = (wrapper, &options) {
            argv.extend([wrapper.as_os_str(), OsStr::new("--args"), OsStr::new(&options_fd)]);
            fds.push((theirs.as_fd(), OPTIONS_FD));
        }
        argv.push(program.as_os_str());
        argv.extend(held.into_iter().flat_map(|folder| [OsStr::new(HOLD), folder.as_os_str()]));
        let pid = crate::spawn::spawn(&argv, &fds)?;

        // Both bubblewrap and the supervisor wait for us, so no command is born outside the group.
        cgroup.take_if(|cgroup| cgroup.admit(pid).is_err());
        let this = Self {
            reports: Reports { done: true, ..Reports::default() },
            control: control.into(),
            handles: Handles::new(handles)?.into(),
            loopback: None,
            is_ready: false,
            errors: Some(errors),
            options: options.map(|(ours, _)| ours),
            unread: Vec::new(),
            pid,
            cgroup,
            built: (None, Vec::new()),
            copies: None,
            _temp: None,
        };
        this.control.set_write_timeout(Some(START_WAIT))?;
        Ok(this)
    }

    /// The second half of [`Self::spawn`].
    pub fn build(mut self, launch: &Launch) -> io::Result<Self> {
        self.built = (launch.wrapper.clone(), launch.request.mounts.clone());
        self.copies = launch.copies_inode();
        if let (Some((_, words)), Some(mut ours)) = (&launch.wrapper, self.options.take()) {
            ours.set_write_timeout(Some(START_WAIT))?;
            // If this fails the wrapper has ended, and `ready` gives its reason.
            let _ = ours.write_all(words).and_then(|()| ours.shutdown(Shutdown::Write));
        }
        Ok(self)
    }

    /// Waits for the sandbox. The error holds what it printed, if it did not start.
    pub fn ready(mut self) -> io::Result<Self> {
        let waited = self.wait(START_WAIT, |it| it.is_ready);
        let (errors, mut text) = (self.errors.take(), Vec::new());
        let Err(error) = waited else { return Ok(self) };
        errors.map(|errors| errors.take(2000).read_to_end(&mut text));
        Err(match String::from_utf8_lossy(&text).trim().trim_end_matches('.') {
            "" => error,
            text => io::Error::other(text.replace(char::is_control, " ")),
        })
    }

    /// Whether it has the sandbox that `launch` would build.
    pub fn fits(&self, launch: &Launch) -> bool {
        self.built.0 == launch.wrapper
            && self.built.1 == launch.request.mounts
            && self.copies == launch.copies_inode()
    }

    /// Whether its last command has left it as good as new.
    pub fn can_run_another(&self) -> bool {
        self.reports.done && !self.reports.closed && self.limit().is_none()
    }

    /// Returns once the command runs or has been refused. An error is the sandbox's own.
    pub fn run(&mut self, mut launch: Launch, stdio: [BorrowedFd; 3]) -> io::Result<()> {
        (self.reports, self._temp) = (Reports::default(), launch.temp);
        launch.request.landlock = launch.ruleset.is_some();
        if let Some(profile) = launch.profile {
            launch.request.argv = profile.around(launch.request.argv);
        }
        let fds: Vec<_> = stdio.into_iter().chain(launch.ruleset.iter().map(AsFd::as_fd)).collect();
        self.send(message::RUN, &launch.request, &fds)?;
        self.wait(START_WAIT, |it| it.reports.leader.is_some() || it.reports.refusal.is_some())
    }

    pub fn send(&self, tag: u8, request: &Request, fds: &[BorrowedFd]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
        let (mut rights, bytes) = (SendAncillaryBuffer::new(&mut space), request.to_bytes());
        if !fds.is_empty() {
            rights.push(SendAncillaryMessage::ScmRights(fds));
        }
        let bytes = [&[tag][..], &(bytes.len() as u32).to_ne_bytes(), &bytes].concat();
        let sent = rustix::io::retry_on_intr(|| {
            let parts = [IoSlice::new(&bytes)];
            rustix::net::sendmsg(&*self.control, &parts, &mut rights, SendFlags::empty())
        })?;
        (&*self.control).write_all(&bytes[sent..])
    }

    /// Sends a message about the running command, and waits until it is obeyed or needless.
    pub fn order(&mut self, tag: u8, request: &Request) -> io::Result<()> {
        self.reports.obeyed = false;
        self.send(tag, request, &[])?;
        self.wait(STOP_WAIT, |it| it.reports.obeyed || it.reports.done)
    }

    /// Takes in reports until `enough` holds.
    pub fn wait(&mut self, time: Duration, enough: impl Fn(&Self) -> bool) -> io::Result<()> {
        let end = Instant::now() + time;
        while !enough(self) {
            let left = end.saturating_duration_since(Instant::now());
            if self.reports.closed {
                return Err(io::Error::other("it ended without a word"));
            } else if left.is_zero() {
                return Err(io::Error::other("it does not answer"));
            }
            let fds = &mut [PollFd::new(&*self.control, PollFlags::IN)];
            let _ = rustix::event::poll(fds, Timespec::try_from(left).ok().as_ref());
            self.receive();
        }
        Ok(())
    }

    /// Takes in what has been reported, without waiting.
    pub fn receive(&mut self) {
        let mut bytes = [0; 4096];
        match rustix::net::recv(&*self.control, &mut bytes[..], RecvFlags::DONTWAIT) {
            Ok((length @ 1.., _)) => self.unread.extend_from_slice(&bytes[..length]),
            Err(Errno::INTR | Errno::AGAIN) => {}
            _ => self.reports.closed = true,
        }
        while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
            let line: Vec<_> = self.unread.drain(..=end).collect();
            let line = String::from_utf8_lossy(&line[..end]);
            let (word, value) = line.split_once(' ').unwrap_or_default();
            let (reports, number) = (&mut self.reports, value.parse().unwrap_or(0));
            match word {
                report::READY => self.is_ready = true,
                report::STARTED => reports.leader = Pid::from_raw(number),
                report::STATUS => reports.status = Some(number),
                report::LIMIT => reports.limit = Limit::ALL.get(number as usize).copied(),
                report::KILLED => reports.killed.push(value.into()),
                report::RUNNING => reports.running.push(value.into()),
                report::LEFT => reports.left = true,
                report::UNCOVERED => reports.uncovered = true,
                report::OBEYED => reports.obeyed = true,
                report::DONE => reports.done = true,
                _ => reports.refusal = Some((word.into(), io::Error::from_raw_os_error(number))),
            }
        }
    }

    /// A limit that the process tree exceeded.
    pub fn limit(&self) -> Option<Limit> {
        self.reports.limit.or_else(|| self.cgroup.as_ref()?.exceeded_limit())
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        let _ = self.control.shutdown(Shutdown::Write);
        if !self.is_ready || self.wait(STOP_WAIT, |it| it.reports.done).is_err() {
            // Under bubblewrap the supervisor is in this group, and its namespace dies with it.
            let _ = rustix::process::kill_process_group(self.pid, Signal::KILL);
            if let (None, Some(leader)) = (&self.built.0, self.reports.leader) {
                let _ = rustix::process::kill_process_group(leader, Signal::KILL);
            }
        }
        // Taking namespaces apart costs the kernel milliseconds that no caller need wait for.
        let (pid, cgroup) = (self.pid, self.cgroup.take());
        let _ = std::thread::Builder::new().name("toolbay-reap".into()).spawn(move || {
            let _ = rustix::io::retry_on_intr(|| {
                rustix::process::waitpid(Some(pid), WaitOptions::empty())
            });
            drop(cgroup);
        });
    }
}
