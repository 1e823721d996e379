//! Tests of config, permission rules and approvals through the real components.

#![cfg(test)]
