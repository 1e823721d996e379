//! Serves Toolbay's tools over MCP.
