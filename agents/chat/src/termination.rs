//! Ends the chat at SIGTERM, or when its terminal is closed.

use std::io;
use std::sync::Arc;

use tokio::signal::unix::SignalKind;
use toolbay_harness::Workspace;
use toolbay_terminal::Signals;

use crate::screen::SavedTerminal;

/// At either signal it restores the terminal and exits. Since nobody else then can, it first closes
/// the workspace, which saves a hosted sandbox's changes and deletes it.
///
/// It has a thread of its own, because crossterm's read of a closed terminal never returns.
pub fn exit_on_signal(
    terminal: Option<SavedTerminal>,
    workspace: Option<Arc<dyn Workspace>>,
) -> io::Result<()> {
    let (listening, is_listening) = std::sync::mpsc::channel();
    let wait = move || -> io::Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut signals = Signals::only(&[SignalKind::terminate(), SignalKind::hangup()])?;
            let _ = listening.send(());
            let signal = signals.next().await;
            terminal.iter().for_each(SavedTerminal::restore);
            if let Some(workspace) = workspace {
                workspace.close().await;
            }
            std::process::exit(128 + signal.as_raw_value())
        })
    };
    let thread = std::thread::Builder::new().name("toolbay-signals".into()).spawn(wait)?;
    match is_listening.recv() {
        Ok(()) => Ok(()),
        Err(_) => thread.join().map_err(|_| io::Error::other("signals cannot be listened for"))?,
    }
}
