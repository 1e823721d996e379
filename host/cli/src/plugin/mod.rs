//! `toolbay plugin`, and the plugins and the audit log that every other verb starts with.

mod author;
mod install;

use std::collections::BTreeSet;

use indicatif::{ProgressBar, ProgressStyle};
use toolbay_audit::AuditLog;
use toolbay_config::Config;
use toolbay_plugins::{Loaded, PublicKey, Registry, Scope, Store};
use toolbay_runtime::{Builder, Capability, json};

use crate::{Exit, setup, ui};

pub const EXAMPLES: &str = "\
Examples:
  toolbay plugin new word_count
  toolbay plugin sign word_count.wasm --key author.key
  toolbay plugin push word_count.wasm registry.example.com/tools/word_count:1.0
  toolbay plugin add registry.example.com/tools/word_count:1.0 --key author.key.pub";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Start a plugin's project
    New(author::New),
    /// Add a description to a component that was not built with the Rust SDK
    Embed(author::Embed),
    /// Make a pair of keys for signing
    Keygen(author::Keygen),
    /// Sign a plugin
    Sign(author::Sign),
    /// Check that a trusted key signed a plugin, and show what it asks for
    Verify(author::Verify),
    /// Upload a plugin to an OCI registry
    Push(author::Push),
    /// Install or upgrade a plugin, from a registry or a file, and pin it in toolbay.lock
    Add(install::Add),
    /// Fetch and accept the plugins that toolbay.lock pins, as after a clone
    Install(install::Install),
    /// List the installed plugins
    List {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Uninstall a plugin
    Remove {
        /// The plugin
        name: String,
        /// Remove it from your own lock, not the project's
        #[arg(long)]
        user: bool,
    },
}

impl From<toolbay_plugins::Error> for Exit {
    fn from(error: toolbay_plugins::Error) -> Self {
        Self::new(error.status(), error)
    }
}

/// Words an error about one file or reference.
fn refused(what: impl std::fmt::Display) -> impl Fn(toolbay_plugins::Error) -> Exit {
    move |error| Exit::new(error.status(), format!("{what} was refused: {error}"))
}

pub fn store(config: &Config) -> Result<Store, Exit> {
    let folder = config.plugins().dir.clone().or_else(Store::default_folder);
    folder
        .map(Store::new)
        .ok_or_else(|| Exit::usage("plugins need a folder: set HOME, or plugins.dir in the config"))
}

fn scope(config: &Config, user: bool) -> Scope {
    if user { Scope::User } else { Scope::Project(config.root().into()) }
}

fn read_keys(files: &[std::path::PathBuf]) -> Result<Vec<PublicKey>, Exit> {
    files.iter().map(|file| PublicKey::read(file).map_err(Exit::usage)).collect()
}

/// The plugins that may be used. Without a home folder there are none.
fn installed(config: &Config) -> Result<Loaded, Exit> {
    let keys = read_keys(&config.plugins().trusted_keys)?;
    match store(config) {
        Ok(store) => Ok(store.load(config.root(), config.flags().trusted, &keys)),
        Err(homeless) if config.root().join(toolbay_plugins::LOCK_NAME).exists() => Err(homeless),
        Err(_) => Ok(Loaded::default()),
    }
}

/// Adds the audit log, hides the store, and loads the plugins. It tells the user of any that failed.
pub fn setup(mut builder: Builder, config: &Config) -> Result<(Builder, Loaded), Exit> {
    if let Some(path) = config.audit_log() {
        let log = AuditLog::open(path)
            .map_err(|error| Exit::usage(format!("the audit log cannot be written: {error}")))?;
        builder = log.attach(builder);
    }
    if let Ok(store) = store(config) {
        // The sandbox can hide only what exists. If this fails, a command cannot make it either.
        let _ = std::fs::create_dir_all(store.folder());
        builder = builder.hide(store.folder());
    }
    let loaded = installed(config)?;
    loaded.problems.iter().for_each(|problem| ui::warn(&problem.message));
    Ok((builder, loaded))
}

pub fn ports(ports: &BTreeSet<Capability>) -> String {
    let names: Vec<_> = ports.iter().map(|port| port.name()).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// Runs a transfer, with a progress bar if standard error is a terminal.
fn transfer<T>(
    reference: &str,
    plain_http: bool,
    work: impl AsyncFnOnce(Registry) -> toolbay_plugins::Result<T>,
) -> Result<T, Exit> {
    let style = ProgressStyle::with_template("{bar:30} {bytes} of {total_bytes}, {bytes_per_sec}")
        .map_err(Exit::failed)?;
    let bar = ProgressBar::no_length().with_style(style);
    let shown = bar.clone();
    let registry =
        Registry::new(reference)?.plain_http(plain_http).on_progress(move |done, total| {
            shown.set_length(total.max(done));
            shown.set_position(done);
        });
    let result = crate::block_on(work(registry));
    bar.finish_and_clear();
    Ok(result??)
}

fn list(config: &Config, as_json: bool) -> Result<(), Exit> {
    let Loaded { plugins, problems, .. } = installed(config)?;
    let place = |scope: &Scope| if *scope == Scope::User { "user" } else { "project" };
    if as_json {
        let plugins = plugins.iter().map(|plugin| {
            let mut entry = json!(plugin.pin);
            entry["name"] = plugin.package.name().into();
            entry["scope"] = place(&plugin.scope).into();
            entry
        });
        return ui::print_json(
            &json!({"plugins": plugins.collect::<Vec<_>>(), "problems": problems}),
        );
    }
    problems.iter().for_each(|problem| ui::warn(&problem.message));
    if plugins.is_empty() && problems.is_empty() {
        return ui::print("No plugins are installed. Add one with `toolbay plugin add`.");
    }
    plugins.iter().try_for_each(|plugin| {
        let (name, pin) = (plugin.package.name(), &plugin.pin);
        let (source, signed) = (
            ui::printable(&pin.source.to_string()),
            if pin.signer.is_some() { "signed" } else { "unsigned" },
        );
        ui::print(&format!(
            "{name} ({}, {signed}; ports: {}) {:.19} {source}",
            place(&plugin.scope),
            ports(&pin.granted),
            pin.digest
        ))
    })
}

fn remove(config: &Config, name: &str, user: bool) -> Result<(), Exit> {
    if !store(config)?.remove(&scope(config, user), name)? {
        let (whose, other) = if user { ("your", "without") } else { ("the project's", "with") };
        return Err(Exit::failed(format!(
            "{whose} lock has no plugin {name}; see `toolbay plugin list`, or try {other} --user"
        )));
    }
    ui::print(&format!("Removed {name}."))
}

pub fn run(args: Args, flags: &setup::Flags) -> Result<(), Exit> {
    match args.verb {
        Verb::New(args) => args.run(),
        Verb::Embed(args) => args.run(),
        Verb::Keygen(args) => args.run(),
        Verb::Sign(args) => args.run(),
        Verb::Verify(args) => args.run(&flags.config()?),
        Verb::Push(args) => args.run(),
        Verb::Add(args) => args.run(&flags.config()?, flags.yes),
        Verb::Install(args) => args.run(&flags.config()?, flags.yes),
        Verb::List { json } => list(&flags.config()?, json),
        Verb::Remove { name, user } => remove(&flags.config()?, &name, user),
    }
}
