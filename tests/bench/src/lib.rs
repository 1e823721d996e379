//! Toolbay's benchmarks.
