//! Runs commands under a kernel sandbox.
