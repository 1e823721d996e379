//! Toolbay's HTTP server.
