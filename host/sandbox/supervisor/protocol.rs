//! What the host and the supervisor say to each other. Both are built from this file.
//!
//! The supervisor writes lines, each starting with a [`report`] word. After `ready` the host
//! writes fields (a [`field`] tag, a 32-bit length in native order, the bytes) up to `START`.
//! When the host's end closes, for whatever reason, the supervisor stops the command.

/// The socket between the two.
pub const CONTROL_FD: i32 = 3;
/// The supervisor's own program.
pub const IMAGE_FD: i32 = 4;
/// A Landlock ruleset, or bubblewrap's arguments.
pub const GUARD_FD: i32 = 5;

/// The host's tags. Numbers are 64 bits in native order; a limit of 0 is none.
pub mod field {
    /// The folder to run in.
    pub const CWD: u8 = b'd';
    /// The program, then each argument.
    pub const ARG: u8 = b'a';
    /// `NAME=value`.
    pub const ENV: u8 = b'e';
    /// The tree's CPU time, in seconds.
    pub const CPU: u8 = b'c';
    /// The tree's memory, in bytes.
    pub const MEMORY: u8 = b'm';
    /// The tree's number of processes.
    pub const PROCESSES: u8 = b'p';
    /// The size of one file, in bytes.
    pub const FILE_SIZE: u8 = b'f';
    /// A private file system whose contents count as memory.
    pub const RAM_DISK: u8 = b'r';
    /// A path that must be a mount point, after the inode that must be there (0 for any).
    pub const MOUNT: u8 = b'v';
    /// A folder to remove at the end.
    pub const TEMP: u8 = b't';
    /// Enforce the ruleset at `GUARD_FD`.
    pub const LANDLOCK: u8 = b'l';
    /// A seccomp program to install.
    pub const SECCOMP: u8 = b's';
    /// Ends the request.
    pub const START: u8 = b'!';
}

/// The supervisor's words.
pub mod report {
    /// It runs, so the sandbox around it stands.
    pub const READY: &str = "ready";
    /// The command runs, as this process and group.
    pub const STARTED: &str = "started";
    /// The folder could not be entered, with this `errno`.
    pub const NO_FOLDER: &str = "no-folder";
    /// The program could not be run, with this `errno`.
    pub const NO_PROGRAM: &str = "no-program";
    /// A path was replaced while the sandbox was being built.
    pub const MOVED: &str = "moved";
    /// A guard could not be set, with this `errno`.
    pub const NO_GUARD: &str = "no-guard";
    /// The command ended, with this wait status.
    pub const STATUS: &str = "status";
    /// The tree passed the limit with this tag.
    pub const LIMIT: &str = "limit";
    /// A process of this name had to be stopped.
    pub const KILLED: &str = "killed";
    /// No process is left.
    pub const DONE: &str = "done";
}
