//! `toolbay workspace`: the far end of a remote workspace, and what the Python and npm packages run.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolbay_harness::{LocalWorkspace, Workspace};
use toolbay_mcp::Stdio;
use toolbay_remote::{Host, snapshot};

use crate::remote::{self, Remote};
use crate::{Exit, agent, setup, ui};

pub const EXAMPLES: &str = "\
An agent runs this beside the files, through a command that passes its input and output on:
  toolbay agent --workspace 'ssh HOST toolbay workspace --root /srv/app'
  toolbay agent --workspace 'docker exec -i CONTAINER toolbay workspace --read-only'
  toolbay agent --workspace 'kubectl exec -i POD -- toolbay workspace'";

#[derive(clap::Args)]
pub struct Args {
    /// A trusted config as YAML or JSON, applied over --config; its paths start at the root
    #[arg(long, value_name = "TEXT")]
    config_text: Option<String>,
    /// Wait for a silent peer until the input ends, as for a parent process on this machine
    #[arg(long)]
    no_heartbeat: bool,
    #[arg(long, value_name = "PLACE", help = remote::HELP)]
    workspace: Option<String>,
    /// Escape all but ASCII in the output
    #[arg(long, hide = true)]
    ascii: bool,
    /// Word the answers for a user whose `toolbay undo` does not reach this journal
    #[arg(long, hide = true)]
    own_journal: bool,
    #[command(flatten)]
    chores: SandboxChores,
}

// What an agent has the binary in a hosted sandbox do, in place of serving.
#[derive(clap::Args)]
struct SandboxChores {
    /// Set the root up, and exit
    #[arg(long, hide = true, requires = "root")]
    prepare: bool,
    /// The archive to fill it from
    #[arg(long, hide = true, requires = "prepare")]
    unpack: Option<PathBuf>,
    /// The file in which to keep it as it then is
    #[arg(long, hide = true, requires = "prepare")]
    snapshot: Option<PathBuf>,
    /// Print what has changed since this snapshot, and exit
    #[arg(long, hide = true, requires = "root", conflicts_with = "prepare")]
    patch_since: Option<PathBuf>,
}

impl SandboxChores {
    fn run(&self, root: &Path) -> std::io::Result<()> {
        let unpacked = self.unpack.as_ref().map(|upload| snapshot::unpack(upload, root));
        let unpacked = unpacked.transpose()?.unwrap_or_default();
        if let Some(file) = &self.snapshot {
            snapshot::take(root, unpacked, file)?;
        }
        if let Some(since) = &self.patch_since {
            let output = std::io::BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
            snapshot::write_patch(root, since, output)?;
        }
        Ok(())
    }
}

pub fn run(args: Args, flags: &setup::Flags) -> Result<(), Exit> {
    let Args { config_text, no_heartbeat, workspace, ascii, own_journal, chores } = args;
    if let Some(root) =
        flags.root.as_ref().filter(|_| chores.prepare || chores.patch_since.is_some())
    {
        return Ok(chores.run(root)?);
    }
    if std::io::stdin().is_terminal() || std::io::stdout().is_terminal() {
        return Err(Exit::usage(
            "a terminal would garble this protocol: give ssh, docker or kubectl no -t, \
             and see `toolbay workspace --help`",
        ));
    }
    let stdio = Stdio::take()?;
    let flags = setup::Flags { config_text, ..flags.clone() };
    let host = move |workspace: Arc<dyn Workspace>| {
        let mut host = Host::new(workspace).stop_on(&ui::cancel_on_signal()?);
        (host.needs_heartbeat, host.ascii_only) = (!no_heartbeat, ascii);
        std::io::Result::Ok(host)
    };
    if let Some(given) = &workspace {
        let remote = Remote::connect_from_root(given, &flags)?;
        let relayed = Arc::new(remote.restricted(&setup::load_without_commands(&flags)?)?);
        let serve =
            move |input, output, _| async move { host(relayed)?.serve(input, output).await };
        return Ok(stdio.run(serve)?);
    }
    let setup = setup::load(&flags)?.check_root()?;
    let mut journal = setup.config.journal.clone();
    journal.is_elsewhere = own_journal;
    let bay = agent::tools(setup).journal(journal).build()?;
    bay.warm_when_idle();
    Ok(stdio.run(move |input, output, spawn| async move {
        host(Arc::new(LocalWorkspace::new(bay).spawn_with(spawn)))?.serve(input, output).await
    })?)
}
