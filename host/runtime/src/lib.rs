//! Runs Toolbay's tools as metered WASI components.
