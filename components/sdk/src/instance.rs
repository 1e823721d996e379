//! Drives a tool for one call, the same way in a component and linked natively.

use std::marker::PhantomData;

use toolbay_wit::tool::Instance;

use crate::{Context, Output, Parallel, Ports, Result, Step, Tool, args};

/// An instance of a tool that does a call in one piece.
pub struct Single<T> {
    ports: Ports,
    arguments: String,
    settings: String,
    tool: PhantomData<T>,
}

impl<T: Tool> Single<T> {
    fn new(ports: Ports, arguments: &str, settings: &str) -> Self {
        Self { ports, arguments: arguments.into(), settings: settings.into(), tool: PhantomData }
    }

    /// Makes an instance for one call.
    pub fn instantiate(ports: Ports, arguments: &str, settings: &str) -> Box<dyn Instance> {
        Box::new(Self::new(ports, arguments, settings))
    }

    fn parse(&self) -> Result<(T::Args, T::Settings, Context)> {
        let cx = Context::new(self.ports.clone(), &self.settings)?;
        Ok((args::arguments(&self.arguments)?, args::settings(&self.settings)?, cx))
    }
}

impl<T: Tool> Instance for Single<T> {
    fn call(&mut self) -> Result<Output> {
        let (args, settings, cx) = self.parse()?;
        T::run(args, settings, &cx)
    }

    fn plan(&mut self) -> Option<Vec<Vec<u8>>> {
        None
    }

    fn work(&mut self, _: &[u8]) -> Step {
        Step::default()
    }

    fn merge(&mut self, _: Vec<Vec<u8>>) -> Result<Output> {
        self.call()
    }
}

/// An instance of a [`Parallel`] tool.
pub struct Split<T: Parallel> {
    whole: Single<T>,
    prepared: Option<Result<(T::Worker, Context)>>,
}

impl<T: Parallel> Split<T> {
    /// Makes an instance for one call.
    pub fn instantiate(ports: Ports, arguments: &str, settings: &str) -> Box<dyn Instance> {
        Box::new(Self { whole: Single::new(ports, arguments, settings), prepared: None })
    }

    fn worker(&mut self) -> Result<&mut (T::Worker, Context)> {
        let prepare = || {
            let (args, settings, cx) = self.whole.parse()?;
            Ok((T::worker(args, settings, &cx)?, cx))
        };
        self.prepared.get_or_insert_with(prepare).as_mut().map_err(|failure| failure.clone())
    }
}

impl<T: Parallel> Instance for Split<T> {
    fn call(&mut self) -> Result<Output> {
        self.whole.call()
    }

    /// A failure leaves no parts, and waits for `merge` to report it.
    fn plan(&mut self) -> Option<Vec<Vec<u8>>> {
        let planned = self.worker().and_then(|(worker, cx)| T::plan(worker, cx));
        Some(planned.unwrap_or_else(|failure| {
            self.prepared = Some(Err(failure));
            Vec::new()
        }))
    }

    fn work(&mut self, part: &[u8]) -> Step {
        match self.worker() {
            Ok((worker, cx)) => T::work(worker, part, cx),
            // Dropping the part would give a wrong answer without a sign.
            Err(failure) => panic!("Parallel::worker failed in only some instances: {failure}"),
        }
    }

    fn merge(&mut self, found: Vec<Vec<u8>>) -> Result<Output> {
        let (worker, cx) = self.worker()?;
        T::merge(worker, found, cx)
    }
}
