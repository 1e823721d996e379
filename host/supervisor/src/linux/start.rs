//! Starts a command under its guards. The child shares our memory until it becomes the command, as
//! with `posix_spawn`, since a fork would copy our page tables only to throw them away.

use std::ffi::{CStr, CString, c_char, c_long, c_ulong, c_void};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use toolbay_supervisor::{Request, report};

use super::{prctl, set, syscall};
use crate::sys::{self, check};

const PR_SET_SECCOMP: i32 = 22;
const PR_SET_NO_NEW_PRIVS: i32 = 38;
const SECCOMP_MODE_FILTER: c_ulong = 2;
const SYS_LANDLOCK_RESTRICT_SELF: c_long = 446;
const SIGPIPE: i32 = 13;
const ENOEXEC: i32 = 8;
/// Goes before the words of a script that has no `#!` line. glibc's `execvp` gives such a file to
/// the shell by itself, and musl's does not.
const BY_SHELL: [&CStr; 3] = [c"/bin/sh", c"-c", c"exec \"$0\" \"$@\""];
/// `CLONE_VM`, `CLONE_VFORK` and `SIGCHLD`.
const LIKE_VFORK: i32 = 0x100 | 0x4000 | 17;
/// The child's stack, besides the copy of the arguments that `execvp` may put there.
const STACK_BYTES: usize = 64 << 10;
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
/// Lets root in a container work on a project that another user owns. Paths are confined anyway.
const CAP_DAC_OVERRIDE: u32 = 1 << 1;

#[repr(C)]
struct Program {
    length: u16,
    instructions: *const u64,
}

unsafe extern "C" {
    static mut environ: *const *const c_char;
    safe fn dup2(from: i32, to: i32) -> i32;
    fn clone(
        run: extern "C" fn(*mut c_void) -> i32,
        stack: *mut c_void,
        flags: i32,
        argument: *mut c_void,
        ...
    ) -> i32;
    fn execvp(program: *const c_char, argv: *const *const c_char) -> i32;
    fn capget(header: *mut [u32; 2], sets: *mut [u32; 6]) -> i32;
    fn capset(header: *mut [u32; 2], sets: *const [u32; 6]) -> i32;
}

/// A [`report`] word and an `errno`.
type Refusal = (&'static str, i32);

#[derive(Default)]
pub struct Starter {
    /// The seccomp program that holds for the supervisor itself, and so for each command.
    own_filter: Vec<u64>,
}

/// What the child needs. It may only make system calls.
struct Child<'a> {
    request: &'a Request,
    streams: [OwnedFd; 3],
    ruleset: Option<OwnedFd>,
    has_filter: bool,
    /// [`BY_SHELL`], and then the command's words.
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    refusal: Option<Refusal>,
}

impl Starter {
    /// Returns the command's process id. The request must name a program.
    pub fn start(
        &mut self,
        request: &Request,
        streams: [OwnedFd; 3],
        ruleset: Option<OwnedFd>,
    ) -> Result<i32, Refusal> {
        // The kernel compiles a filter each time that it is set. Under bubblewrap all commands have
        // the same one, which refuses nothing that we need.
        if std::process::id() == 1 && self.own_filter.is_empty() && !request.seccomp.is_empty() {
            let filtered = set(PR_SET_NO_NEW_PRIVS, 1).and_then(|()| set_filter(&request.seccomp));
            filtered.map_err(|error| (report::NO_GUARD, sys::errno(&error)))?;
            self.own_filter.clone_from(&request.seccomp);
        }
        let words = request.argv.iter().map(|word| word.as_bytes());
        let words = texts(BY_SHELL.map(CStr::to_bytes).into_iter().chain(words).map(Vec::from))?;
        let variables = request.env.iter();
        let variables = texts(variables.map(|it| [it.0.as_bytes(), it.1.as_bytes()].join(&b'=')))?;
        let [argv, env] = [&words, &variables]
            .map(|all| all.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect());
        let has_filter = self.own_filter == request.seccomp;
        let mut child = Child { request, streams, ruleset, has_filter, argv, env, refusal: None };
        let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / 16 + words.len());
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end.map_addr(|it| it & !15);
        // SAFETY: this, our only thread, is suspended while the child uses `child`, the stack and
        // `environ`, which is then put back.
        let pid = unsafe {
            let own = environ;
            let pid = clone(run, top.cast(), LIKE_VFORK, (&raw mut child).cast());
            environ = own;
            pid
        };
        check(pid).map_err(|error| (report::NO_PROGRAM, sys::errno(&error)))?;
        let Some(refusal) = child.refusal else { return Ok(pid) };
        while sys::reap(true).is_some_and(|(ended, _)| ended != pid) {}
        Err(refusal)
    }
}

fn texts(all: impl Iterator<Item = Vec<u8>>) -> Result<Vec<CString>, Refusal> {
    all.map(|bytes| CString::new(bytes).map_err(|_| (report::NO_PROGRAM, sys::EINVAL))).collect()
}

extern "C" fn run(child: *mut c_void) -> i32 {
    // SAFETY: `Starter::start` passes a `Child`, and does not touch it until we are done.
    let child = unsafe { &mut *child.cast::<Child<'_>>() };
    child.refusal = Some(match child.confine() {
        Err(error) => (report::NO_GUARD, sys::errno(&error)),
        Ok(()) => {
            let own = &child.argv[BY_SHELL.len()..];
            // SAFETY: both lists end in a null pointer, and their strings outlive the call.
            // `execvp` takes the command's `PATH` from `environ`.
            unsafe {
                environ = child.env.as_ptr();
                execvp(own[0], own.as_ptr());
                if sys::errno(&io::Error::last_os_error()) == ENOEXEC {
                    execvp(child.argv[0], child.argv.as_ptr());
                }
            }
            (report::NO_PROGRAM, sys::errno(&io::Error::last_os_error()))
        }
    });
    127
}

impl Child<'_> {
    fn confine(&self) -> io::Result<()> {
        let request = self.request;
        (0..).zip(&self.streams).try_for_each(|(to, from)| check(dup2(from.as_raw_fd(), to)))?;
        // SAFETY: this sets no handler. Rust's programs ignore the signal, and that is inherited.
        unsafe { sys::signal(SIGPIPE, sys::SIG_DFL) };
        sys::enter_session(request.terminal, request.file_size)?;
        if request.seccomp.is_empty() && self.ruleset.is_none() {
            return Ok(());
        }
        set(PR_SET_NO_NEW_PRIVS, 1)?;
        drop_capabilities()?;
        if let Some(ruleset) = &self.ruleset {
            let (fd, flags): (_, c_long) = (c_long::from(ruleset.as_raw_fd()), 0);
            // SAFETY: the call takes no pointer.
            check(unsafe { syscall(SYS_LANDLOCK_RESTRICT_SELF, fd, flags) })?;
        }
        let is_filtered = self.has_filter && !request.seccomp.is_empty();
        if is_filtered { Ok(()) } else { set_filter(&request.seccomp) }
    }
}

fn drop_capabilities() -> io::Result<()> {
    let (mut header, mut sets) = ([CAPABILITY_VERSION_3, 0], [0; 6]);
    // SAFETY: each pointer is to a live value of the layout that the kernel documents.
    unsafe {
        check(capget(&raw mut header, &raw mut sets))?;
        sets = [sets[0] & CAP_DAC_OVERRIDE, sets[1] & CAP_DAC_OVERRIDE, 0, 0, 0, 0];
        check(capset(&raw mut header, &raw const sets))
    }
}

fn set_filter(instructions: &[u64]) -> io::Result<()> {
    let program =
        Program { length: instructions.len() as u16, instructions: instructions.as_ptr() };
    // SAFETY: the pointer is to a live value of the layout that the kernel documents.
    check(unsafe { prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &raw const program) })
}
