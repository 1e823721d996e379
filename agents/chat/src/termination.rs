//! Ends the chat at SIGTERM, or when its terminal is closed.

use std::io;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use tokio::signal::unix::SignalKind;
use toolbay_harness::{CancellationToken, Workspace};
use toolbay_terminal::Signals;

use crate::screen::SavedTerminal;

/// Returns once standard input's terminal is closed, at which no signal comes if SIGHUP is ignored.
async fn terminal_closed() {
    let wait = || {
        // With no events to wait for, only an error or a hang-up ends the wait.
        let stdin = io::stdin();
        let mut watched = [PollFd::new(&stdin, PollFlags::empty())];
        retry_on_intr(|| poll(&mut watched, None)).is_ok()
            && watched[0].revents().contains(PollFlags::HUP)
    };
    if !tokio::task::spawn_blocking(wait).await.unwrap_or(false) {
        std::future::pending().await
    }
}

/// At either it cancels `ending`, restores the terminal and exits. Since nobody else then can, it
/// first closes the workspace, which saves a hosted sandbox's changes and deletes it.
///
/// It has a thread of its own, because crossterm's read of a closed terminal never returns.
pub fn exit_on_signal(
    ending: CancellationToken,
    terminal: Option<SavedTerminal>,
    workspace: Option<Arc<dyn Workspace>>,
) -> io::Result<()> {
    let (listening, is_listening) = std::sync::mpsc::channel();
    let wait = move || -> io::Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut signals = Signals::only(&[SignalKind::terminate(), SignalKind::hangup()])?;
            let _ = listening.send(());
            let signal = tokio::select! {
                signal = signals.next() => signal,
                () = terminal_closed(), if terminal.is_some() => SignalKind::hangup(),
            };
            ending.cancel();
            if let Some(workspace) = workspace {
                workspace.close().await;
            }
            terminal.iter().for_each(SavedTerminal::restore);
            std::process::exit(128 + signal.as_raw_value())
        })
    };
    let thread = std::thread::Builder::new().name("toolbay-signals".into()).spawn(wait)?;
    match is_listening.recv() {
        Ok(()) => Ok(()),
        Err(_) => thread.join().map_err(|_| io::Error::other("signals cannot be listened for"))?,
    }
}
