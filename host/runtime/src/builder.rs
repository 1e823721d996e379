//! Sets up a [`Toolbay`]. Building opens the roots and reads the descriptions; it compiles nothing.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};
use toolbay_policy::BuiltinTool;
use toolbay_ports::{Access, DiskFs, Fs, Grant, Process, real_path};
use toolbay_root::Root;
use toolbay_root::journal::JournalOptions;
use toolbay_sandbox::SandboxOptions;
use toolbay_wit::tool::Capability;

use crate::component::check_name;
use crate::diagnostics::Pool;
use crate::http::HttpGrant;
use crate::private_files::PrivateFiles;
use crate::reopen::Reopener;
use crate::sandboxes::Sandboxes;
use crate::toolbay::Shared;
use crate::wasm::{self, Progress};
use crate::{
    Component, Error, IndexMode, Limits, Observer, Tool, ToolConfig, Toolbay, guard_settings, index,
};

/// More instances than this wait for the disk rather than for a core.
const MAX_DEFAULT_INSTANCES: usize = 12;

/// Sets up a [`Toolbay`]. It starts closed: the built-in tools, and no grant.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) root: PathBuf,
    pub(crate) added_folders: Vec<PathBuf>,
    pub(crate) fs: Option<Arc<dyn Fs>>,
    pub(crate) process: Option<Arc<dyn Process>>,
    pub(crate) grant: Grant,
    hidden: Vec<PathBuf>,
    private_files: Vec<PathBuf>,
    sandbox: SandboxOptions,
    journal: JournalOptions,
    limits: Limits,
    settings: Map<String, Value>,
    /// `None` stands for the built-in tool of that name, as it comes.
    pub(crate) tools: Vec<(String, Option<ToolConfig>)>,
    cache_dir: Option<PathBuf>,
    compile_ahead: bool,
    progress: Option<wasm::Listener>,
    instances: Option<usize>,
    use_hints: bool,
    index: IndexMode,
    index_mb: u32,
    #[cfg(feature = "linked")]
    linked: bool,
    observers: Vec<Arc<dyn Observer>>,
    secrets: crate::Secrets,
    pub(crate) guard: guard_settings::ForRuntime,
    diagnostics: Option<toolbay_diagnostics::Settings>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            root: ".".into(),
            added_folders: Vec::new(),
            fs: None,
            process: None,
            grant: Grant::none(),
            hidden: Vec::new(),
            private_files: Vec::new(),
            sandbox: SandboxOptions::default(),
            journal: JournalOptions::default(),
            limits: Limits::default(),
            settings: Map::new(),
            tools: Component::builtin_names().map(|name| (name.into(), None)).collect(),
            cache_dir: wasm::default_cache_dir(),
            compile_ahead: std::env::var_os("TOOLBAY_COMPILE_AHEAD").is_none_or(|it| it != "0"),
            progress: None,
            instances: None,
            use_hints: true,
            index: IndexMode::Auto,
            index_mb: index::DEFAULT_MB,
            #[cfg(feature = "linked")]
            linked: false,
            observers: Vec::new(),
            secrets: crate::Secrets::default(),
            guard: guard_settings::ForRuntime::default(),
            diagnostics: None,
        }
    }
}

impl Builder {
    /// Sets the folder that paths are relative to. If another folder takes its place, calls work
    /// in that one. Default: the working directory.
    pub fn root(mut self, root: impl Into<PathBuf>) -> Self {
        self.root = root.into();
        self
    }

    /// Uses a file system of your own in place of [`Self::root`]. Unless it
    /// [is on disk](Fs::is_on_disk), nothing is checked by language servers, and commands run only
    /// through [`Self::process`].
    pub fn fs(mut self, fs: impl Fs + 'static) -> Self {
        self.fs = Some(Arc::new(fs));
        self
    }

    /// Runs commands in the builder's root your own way, in place of the kernel sandbox.
    pub fn process(mut self, process: impl Process + 'static) -> Self {
        self.process = Some(Arc::new(process));
        self
    }

    /// Sets what tools may touch. Default: nothing.
    pub fn grant(mut self, grant: Grant) -> Self {
        self.grant = grant;
        self
    }

    /// Puts a file or folder of the host's own out of every tool's reach, whatever its grant.
    pub fn hide(mut self, path: impl Into<PathBuf>) -> Self {
        self.hidden.push(path.into());
        self
    }

    /// The real paths of all that its runtime would hide now, the user's private files included.
    #[doc(hidden)]
    pub fn all_hidden(&self) -> Vec<PathBuf> {
        let root = real_path(&self.root);
        let listed = PrivateFiles::new(&root).listed();
        let private = listed.iter().filter(|file| file.exists()).cloned();
        self.always_hidden(&root).into_iter().chain(private).collect()
    }

    fn always_hidden(&self, root: &Path) -> Vec<PathBuf> {
        // Cached native code is trusted as it is, by this process and by others.
        let mut hidden: Vec<_> = self.hidden.iter().cloned().chain(self.caches()).collect();
        hidden.extend(
            toolbay_common::folders::state().filter(|state| !root.starts_with(real_path(state))),
        );
        let is_hidden = |dir: &PathBuf| hidden.iter().any(|it| dir.starts_with(it));
        hidden.extend(self.journal.dir.clone().filter(|dir| !is_hidden(dir)));
        hidden = hidden.iter().map(|path| real_path(path)).collect();
        hidden.dedup();
        hidden
    }

    /// Like [`Self::hide`], for a file that quotes the project's, such as a saved session. It is
    /// also hidden from the user's other runtimes, now and later, and git is told to ignore it.
    pub fn private_file(mut self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.private_files.push(path.clone());
        self.hide(path)
    }

    /// Sets how commands are confined. Default: by the best sandbox that works.
    pub fn sandbox(mut self, options: SandboxOptions) -> Self {
        self.sandbox = options;
        self
    }

    /// Sets how changes are kept, so that they can be [undone](Toolbay::undo). Default: on, in the
    /// user's state folder.
    pub fn journal(mut self, options: JournalOptions) -> Self {
        self.journal = options;
        self
    }

    /// Sets what one call may use. Default: [`Limits::default`].
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets a setting for every tool that does not set it itself, such as `strict_paths`.
    pub fn setting(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// Adds a tool, or replaces the one with its name; for a plain component, each of its tools.
    pub fn tool(mut self, config: ToolConfig) -> Self {
        for component in config.component.tools() {
            let name = component.tool_name(&config.name);
            let tool = ToolConfig { name, component, ..config.clone() };
            match self.tools.iter_mut().find(|(name, _)| *name == tool.name) {
                Some((_, slot)) => *slot = Some(tool),
                None => self.tools.push((tool.name.clone(), Some(tool))),
            }
        }
        self
    }

    /// Keeps only the tools, of those added so far, whose names pass `keep`.
    pub fn retain_tools(mut self, keep: impl Fn(&str) -> bool) -> Self {
        self.tools.retain(|(name, _)| keep(name));
        self
    }

    /// Sets where compiled components are kept; `None` compiles them in every process.
    /// Default: [`default_cache_dir`](crate::default_cache_dir).
    pub fn cache_dir(mut self, folder: Option<PathBuf>) -> Self {
        self.cache_dir = folder;
        self
    }

    /// Sets whether a component may be compiled before a call needs it: by [`Self::precompile`], by
    /// [`Toolbay::warm_when_idle`], and to replace a decoder's quick code. Default: on, unless
    /// `TOOLBAY_COMPILE_AHEAD` is `0`.
    pub fn compile_ahead(mut self, on: bool) -> Self {
        self.compile_ahead = on;
        self
    }

    /// Compiles a component into the cache, for later runtimes. It blocks, and runs none of the
    /// component's code. A failure is left for the first call to report.
    pub fn precompile(&self, component: &Component) {
        if self.compile_ahead && self.cache_dir.is_some() {
            let loader = wasm::Loader::new(self.cache_dir.clone(), true, self.progress.clone());
            let _ = loader.tool(&Default::default(), component, &Default::default());
        }
    }

    /// Sets a callback for slow work, such as a component's first compile.
    pub fn on_progress(mut self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(report));
        self
    }

    /// Sets the most instances that one call of a parallel tool uses. The answer is the same with
    /// any number, though each adds to the fuel and memory used. Default: one for each core, up to 12.
    pub fn instances(mut self, most: usize) -> Self {
        self.instances = Some(most.max(1));
        self
    }

    /// Lets scans skip the files that a tool's hint rules out. The answer is the same either way.
    /// Default: on.
    pub fn use_hints(mut self, on: bool) -> Self {
        self.use_hints = on;
        self
    }

    /// Sets whether grep and list_files keep an index, from their first call on. The answers are the
    /// same either way. There is none over [a file system of your own](Self::fs). Default: auto.
    pub fn index(mut self, mode: IndexMode) -> Self {
        self.index = mode;
        self
    }

    /// Sets the most memory for one root's index, in MiB. What does not fit is searched on disk.
    /// Default: 256.
    pub fn index_mb(mut self, most: u32) -> Self {
        self.index_mb = most;
        self
    }

    /// Runs the built-in tools as native code, behind the same ports, grants and command sandbox.
    /// That gives up fuel, the memory cap, and stopping a tool between two uses of a port. Plugins
    /// and decoders stay in wasm. Default: off.
    #[cfg(feature = "linked")]
    pub fn linked(mut self, on: bool) -> Self {
        self.linked = on;
        self
    }

    /// Has language servers check the files that tools change, and ends an answer with the new
    /// mistakes. It needs a root on disk. Default: off.
    pub fn diagnostics(mut self, settings: toolbay_diagnostics::Settings) -> Self {
        self.diagnostics = Some(settings).filter(|settings| settings.enabled);
        self
    }

    /// Adds an observer of every call, such as an audit log.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.observers.push(observer);
        self
    }

    /// Names secrets that observers are to keep out of their records, beside those in the tools'
    /// settings and sandboxes; see [`Secrets::add`](crate::Secrets::add).
    pub fn secrets(mut self, name: &str, value: &Value) -> Self {
        self.secrets.add(name, value);
        self
    }

    /// Opens the roots and checks the settings.
    pub fn build(mut self) -> Result<Toolbay, Error> {
        let reopener = Reopener::new(&self);
        let added = self.open_added_folders()?;
        let main =
            Root::new(self.fs.clone().map_or_else(|| open(&self.root), Ok)?, &self.journal, []);
        if let Some(folder) = main.fs().root_names().pop().filter(|_| main.feed().is_some()) {
            self.root = folder.into();
        }
        let root = real_path(&self.root);
        self.hidden = self.always_hidden(&root);

        let private_files = PrivateFiles::new(&root);
        for file in &self.private_files {
            // Outside the root it is in no tool's reach, and a read-only home must not stop a call.
            if let (Err(cause), true) =
                (private_files.add(file), real_path(file).starts_with(&root))
            {
                return Err(Error::Config(format!(
                    "{} lies in the root, and cannot be kept from later calls and from git: {cause}. \
                     Put it outside the root",
                    file.display()
                )));
            }
        }
        let mut codes = BTreeMap::new();
        let mut tools = Vec::<Tool>::new();
        for (name, config) in std::mem::take(&mut self.tools) {
            let config = config.map_or_else(|| ToolConfig::builtin(&name), Ok)?;
            let code = codes.entry(config.component.sha256().to_owned()).or_default();
            let others = tools.iter().map(|tool| &tool.root).chain([&main]);
            let own = config
                .root
                .as_deref()
                .map(open)
                .transpose()?
                .map(|fs| Root::new(fs, &self.journal, others));
            tools.push(self.build_tool(
                config,
                own.unwrap_or_else(|| main.clone()),
                Arc::clone(code),
            )?);
        }
        let is_offered = |tool: &&Tool| !self.guard.permissions.hides(&tool.id());
        let has_jobs = tools
            .iter()
            .filter(is_offered)
            .any(|it| it.sandbox.is_some() && it.component.uses_jobs());
        tools.retain(|tool| has_jobs || !BuiltinTool::Job.is(tool.kind()));
        let access = Access::shared(main.fs(), self.hiding(self.grant.clone()));
        tools.iter().for_each(|tool| self.secrets.add_tool(tool));
        let secrets = Arc::new(self.secrets);
        let journals = tools.iter().map(|tool| &tool.root).chain([&main]).filter_map(Root::journal);
        let mut journals: Vec<_> = journals.filter(|_| self.journal.dir.is_some()).collect();
        journals.dedup_by(|one, other| Arc::ptr_eq(one, other));
        let settle = |it| crate::journal::settle_interrupted(it, &self.observers, &secrets);
        Ok(Toolbay(Arc::new(Shared {
            notices: journals.into_iter().flat_map(settle).collect(),
            secrets,
            root: main,
            reopener,
            added,
            diagnostics: self.diagnostics.map(|settings| Pool::new(settings, self.sandbox)),
            access,
            private_files: private_files.into(),
            tools,
            loader: wasm::Loader::new(self.cache_dir, self.compile_ahead, self.progress).into(),
            instances: self.instances,
            use_hints: self.use_hints,
            index: index::Settings::new(self.index, self.index_mb, self.fs.is_some()).into(),
            #[cfg(feature = "linked")]
            linked: self.linked,
            observers: self.observers,
            guard: self.guard,
            write_locks: Default::default(),
        })))
    }

    fn caches(&self) -> impl Iterator<Item = PathBuf> + use<> {
        self.cache_dir.clone().into_iter().chain(wasm::default_cache_dir())
    }

    /// A sandbox can hide only what exists, so a command could plant a cache that is yet to be made.
    fn make_reachable_caches(&self, access: &Access) {
        let root = Path::new(access.real_root_name());
        for cache in self.caches().chain(self.journal.dir.clone()).map(|cache| real_path(&cache)) {
            if access.grant().write_roots().iter().any(|path| cache.starts_with(root.join(path))) {
                // If we cannot make it, nor can a command.
                let _ = wasm::make_private(&cache);
            }
        }
    }

    fn hiding(&self, grant: Grant) -> Grant {
        self.hidden.iter().fold(grant, Grant::hide)
    }

    fn build_tool(
        &self,
        config: ToolConfig,
        root: Root,
        code: Arc<wasm::ToolCode>,
    ) -> Result<Tool, Error> {
        let ToolConfig { name, component, root: own_root, .. } = config;
        check_name(&name).map_err(Error::Config)?;
        let kind = component.name();
        let taken = Component::builtin_names().find(|builtin| *builtin == name || *builtin == kind);
        if let Some(taken) = taken.filter(|_| !component.is_builtin()) {
            return Err(Error::Config(format!("a plugin cannot take the built-in name {taken}")));
        }
        let limits = config.limits.unwrap_or(self.limits);
        limits.check()?;

        let mut capabilities = component.capabilities().clone();
        capabilities.retain(|capability| config.allowed.contains(capability));
        let grant = self.hiding(config.grant.unwrap_or_else(|| self.grant.clone()));
        let mut access = Access::shared(root.fs(), grant);
        let (mut sandbox, mut own_process) = (None, None);
        // `job` only follows what other tools have started.
        if capabilities.contains(&Capability::Process) && !BuiltinTool::Job.is(kind) {
            if let (Some(process), None) = (&self.process, &own_root) {
                own_process = Some(process.clone());
            } else if let Some(feed) = root.feed() {
                let options = config.sandbox.unwrap_or_else(|| self.sandbox.clone());
                sandbox = Some(Sandboxes::new(options, feed.clone()));
                self.make_reachable_caches(&access);
                // A job can write git's `alternates`, and the next command would get what it names.
                let objects = toolbay_sandbox::borrowed_objects(access.real_root_name().as_ref());
                let grant = access.grant().clone().borrowing_only(&objects);
                access = access.with_grant(grant);
            }
        }

        // Without the grant it has no hosts, so that a refusal can name the one that it wants.
        let http = capabilities.contains(&Capability::Http).then_some(config.http);
        let wants_http = component.capabilities().contains(&Capability::Http);
        let http = http.or_else(|| wants_http.then(Default::default));
        let http = http.map(|it| HttpGrant::new(&component, it).map(Arc::new)).transpose();
        let http = http.map_err(|why| Error::Config(format!("in the hosts of {name}, {why}")))?;

        let mut description = component.description().clone();
        description.name = name;
        let mut settings = self.settings.clone();
        settings.extend(config.settings);
        let root_var = own_root.is_none().then_some(config.root_var);
        let guard = config.guard;
        Ok(Tool {
            description,
            component,
            capabilities,
            root,
            access,
            root_var,
            sandbox,
            own_process,
            limits,
            settings,
            guard,
            http,
            code,
        })
    }
}

pub(crate) fn default_instances() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_DEFAULT_INSTANCES)
}

fn open(root: &Path) -> Result<Arc<dyn Fs>, Error> {
    match DiskFs::open_ambient(root) {
        Ok(fs) => Ok(Arc::new(fs)),
        Err(cause) => Err(Error::Root { path: root.into(), cause }),
    }
}
