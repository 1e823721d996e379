//! `toolbay serve`.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use toolbay_config::Config;
use toolbay_harness::Mode;
use toolbay_runtime::CancellationToken;
use toolbay_server::{Error, Listening, Reloader, Server};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use crate::settings_page::{self, Backend, Verb};
use crate::setup::Setup;
use crate::{Exit, agent, setup, ui};

/// tokio wakes its blocking threads in turn, so with its own 10 seconds a busy server would keep
/// all that its worst burst has started, each with a stack and a cache of freed memory.
const IDLE_THREAD: Duration = Duration::from_millis(100);
const TRIM_EVERY: Duration = Duration::from_secs(10);

pub const EXAMPLES: &str = "\
Examples:
  toolbay serve                              Serve this folder on loopback
  toolbay serve --new-token ops --admin      Make a token, and the lines that admit it
  toolbay serve --listen 0.0.0.0:8750 --config server.yaml --root /srv/app

Callers need a token. With none configured, the server keeps one in ~/.config/toolbay/server/token.
The chat is at /, MCP is at /mcp, and /openapi.json describes the other routes.
SIGHUP reloads the tokens and projects.";

#[derive(clap::Args)]
pub struct Args {
    /// The address and port [default: the config's server.listen, or 127.0.0.1:8750]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    agents: AgentFlags,
    /// Print a new token and its lines for the config, and do not serve
    #[arg(long, value_name = "NAME", conflicts_with_all = ["listen", "model", "mode"])]
    new_token: Option<String>,
    /// Give the new token the role admin, not user
    #[arg(long, requires = "new_token")]
    admin: bool,
}

// What `serve` and `web` lay over every agent.
#[derive(Clone, clap::Args)]
pub struct AgentFlags {
    /// The agents' model [default: each agent's own, the Settings page's, the config's, or TOOLBAY_MODEL]
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    /// The agents' permission mode: default, acceptEdits, sandboxed, plan, dontAsk or bypassPermissions
    #[arg(long)]
    pub mode: Option<Mode>,
}

impl From<Error> for Exit {
    fn from(error: Error) -> Self {
        if matches!(error, Error::Config(_)) { Self::usage(error) } else { Self::failed(error) }
    }
}

/// Sends logs to standard error, one JSON object a line.
pub fn start_logging() {
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(io::stderr);
    let filter = ui::log_filter(LevelFilter::INFO);
    let _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
}

fn new_token(name: &str, admin: bool) -> Result<(), Exit> {
    let (secret, sha256) = toolbay_server::new_token(name)?;
    let role = if admin { "admin" } else { "user" };
    ui::print(&secret)?;
    ui::warn(format!(
        "that token is stored nowhere. To admit it, add its hash to the server's config:\n\
         server:\n  tokens:\n    \"{name}\": {{role: {role}, sha256: \"{sha256}\"}}"
    ));
    Ok(())
}

fn server_settings(
    config: &Config,
    listen: Option<&String>,
) -> Result<toolbay_config::Server, Exit> {
    let mut settings = config.checked_server().map_err(Exit::usage)?.clone();
    settings.listen = listen.cloned().unwrap_or(settings.listen);
    Ok(settings)
}

/// Reads the config again, and gives the server its tokens and projects.
fn reload(server: &Reloader, flags: &setup::Flags, listen: Option<&String>) {
    let settings = flags.config().and_then(|config| server_settings(&config, listen));
    if let Err(exit) = settings.and_then(|it| Ok(server.reload(it)?)) {
        let problem = exit.message().unwrap_or_default();
        tracing::error!(problem, "the config was not reloaded, so the old settings stay");
    }
}

pub fn run(args: Args, flags: &setup::Flags) -> Result<(), Exit> {
    if let Some(name) = &args.new_token {
        return new_token(name, args.admin);
    }
    let setup = setup::load(flags)?.check_root()?;
    let settings = server_settings(&setup.config, args.listen.as_ref())?;
    let (server, flags) =
        (server(Verb::Serve, settings, setup, flags, args.agents)?, flags.clone());
    until_stopped(server, |server, _| {
        let reloader = server.reloader();
        Ok(move || reload(&reloader, &flags, args.listen.as_ref()))
    })
}

/// A server of the tools and the agents, as the flags, the config and the Settings page have them.
pub fn server(
    verb: Verb,
    settings: toolbay_config::Server,
    setup: Setup,
    flags: &setup::Flags,
    agent_flags: AgentFlags,
) -> Result<Server, Exit> {
    let config = setup.config.clone();
    let agents = settings.agents.clone().unwrap_or_else(|| agent::places(&config).bundles());
    let saved = settings_page::saved(&config, verb)?;
    let backend = Backend { verb, flags: flags.clone(), agent_flags, config, agents };

    let (root_flags, at_start) = (flags.clone(), setup.config.clone());
    let open_root = move |root: &Path| {
        let opened = setup::load_root(&root_flags, &at_start, root);
        opened.map(agent::tools).map_err(|exit| exit.message().unwrap_or_default().into())
    };
    let mut server =
        Server::new(settings, agent::tools(setup)).open_root(open_root).assume_yes(flags.yes);
    let mut without_model = BTreeMap::<_, Vec<_>>::new();
    for name in &backend.agents {
        let agent = backend.agent(name, &saved)?;
        if let Some(problem) = settings_page::model_problem(&agent) {
            without_model.entry(problem).or_default().push(name.as_str());
        }
        server = server.agent(agent);
    }
    for (problem, names) in without_model {
        ui::warn(format!("runs of {} will be refused: {problem}", names.join(" and ")));
    }
    Ok(server.settings_backend(backend))
}

/// Serves until a signal comes. `on_listening` gets a token that stops the server too, and returns
/// what SIGHUP does.
pub fn until_stopped<OnHangup: Fn() + Send + Sync + 'static>(
    server: Server,
    on_listening: impl FnOnce(&Listening, CancellationToken) -> Result<OnHangup, Exit>,
) -> Result<(), Exit> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.enable_all().thread_keep_alive(IDLE_THREAD).build()?;
    runtime.spawn(async {
        loop {
            tokio::time::sleep(TRIM_EVERY).await;
            tokio::task::spawn_blocking(crate::allocator::give_back_free_pages);
        }
    });
    let result = runtime.block_on(async {
        // One listener counts both signals: a second one, if it lagged, would take two for one.
        let mut signals = ui::Signals::only(&[SignalKind::terminate(), SignalKind::interrupt()])?;
        let stop = CancellationToken::new();
        let second_signal = async {
            signals.next().await;
            stop.cancel();
            signals.next().await;
        };
        let (mut hangups, server) = (signal(SignalKind::hangup())?, server.bind().await?);
        let on_hangup = on_listening(&server, stop.clone())?;
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                tokio::task::block_in_place(&on_hangup);
            }
        });
        tokio::select! {
            () = server.serve(stop.cancelled()) => Ok(()),
            () = second_signal => Err(Exit::failed("stopped at once by a second signal")),
        }
    });
    // Dropping the tasks cancels their calls, which then get a moment to end their commands.
    runtime.shutdown_timeout(Duration::from_secs(1));
    result
}
