//! Runs a program on a pseudo-terminal, as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::wrapped;

/// A program whose controlling terminal is ours. It is killed when this is dropped.
pub struct Pty {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
    /// How much of the output [`Self::expect`] has passed.
    passed: usize,
}

impl Pty {
    /// Starts `command` on a terminal of 100 by 40.
    pub fn spawn(command: &Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        tcsetwinsize(&keyboard, Winsize { ws_row: 40, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let theirs = ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        let child = wrapped(&["setsid", "--ctty"], command)
            .env("TERM", "xterm-256color")
            .stdin(theirs.try_clone().unwrap())
            .stdout(theirs.try_clone().unwrap())
            .stderr(theirs)
            .spawn()
            .unwrap();
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (mut ours, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        let reader = std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = ours.read(&mut chunk) {
                // A line editor asks where the cursor is, and waits for the answer.
                for _ in chunk[..length].windows(4).filter(|bytes| bytes == b"\x1b[6n") {
                    let _ = ours.write_all(b"\x1b[1;1R");
                }
                shown.lock().unwrap().extend(&chunk[..length]);
            }
        });
        Self { child, keyboard, screen, reader: Some(reader), passed: 0 }
    }

    /// All that it has written, escape sequences included.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    /// Waits until `text` is written after what was last expected.
    pub fn expect(&mut self, text: &str) {
        let start = Instant::now();
        loop {
            let output = self.output();
            if let Some(at) = output.get(self.passed..).and_then(|rest| rest.find(text)) {
                return self.passed += at + text.len();
            }
            assert!(
                start.elapsed() < Duration::from_secs(120),
                "no {text:?} in:\n{}",
                output.escape_debug()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(&self.child)
    }

    /// Types.
    pub fn send(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for its end, and returns its exit status and all its output.
    pub fn finish(mut self) -> (Option<i32>, String) {
        let status = self.child.wait().unwrap();
        self.reader.take().unwrap().join().unwrap();
        (status.code(), self.output())
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
