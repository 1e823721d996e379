//! Signs, ships, locks and audits Toolbay plugins.
