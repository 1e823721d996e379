//! A command's standard streams, with both ends of each.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plumbing {
    /// No input, and one pipe for output and errors. Some programs, ripgrep among them, act
    /// otherwise when their input is a pipe, even an empty one.
    Unfed,
    /// The same with input.
    Fed,
    /// Three pipes.
    Server,
}

pub(crate) struct Pipes {
    pub input: Option<PipeWriter>,
    pub output: PipeReader,
    pub errors: Option<PipeReader>,
    /// While we hold these too, writing never raises SIGPIPE and reading never meets the end.
    far: [OwnedFd; 3],
}

impl Pipes {
    pub fn new(plumbing: Plumbing) -> io::Result<Self> {
        let (output, stdout) = io::pipe()?;
        let (stdin, input) = match plumbing {
            Plumbing::Unfed => (File::open("/dev/null")?.into(), None),
            _ => io::pipe().map(|(reader, writer)| (reader.into(), Some(writer)))?,
        };
        let (errors, stderr) = match plumbing {
            Plumbing::Server => io::pipe().map(|(reader, writer)| (Some(reader), writer))?,
            _ => {
                for ours in input.iter().map(AsFd::as_fd).chain([output.as_fd()]) {
                    rustix::io::ioctl_fionbio(ours, true)?;
                }
                (None, stdout.try_clone()?)
            }
        };
        Ok(Self { input, output, errors, far: [stdin, stdout.into(), stderr.into()] })
    }

    pub fn far(&self) -> [BorrowedFd<'_>; 3] {
        self.far.each_ref().map(AsFd::as_fd)
    }

    /// What a sandbox that did not start said about it, or else `error`.
    pub fn complaint(self, error: &io::Error) -> String {
        let (errors, mut said) = (self.errors.unwrap_or(self.output), Vec::new());
        if rustix::io::ioctl_fionbio(&errors, true).is_ok() {
            let _ = errors.take(2000).read_to_end(&mut said);
        }
        match String::from_utf8_lossy(&said).trim().trim_end_matches('.') {
            "" => error.to_string(),
            said => said.replace(char::is_control, " "),
        }
    }
}
