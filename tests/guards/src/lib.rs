//! Tests of config, permission rules and approvals through the real components.

#![cfg(test)]

mod approvals;
mod binary;
mod grants;
mod protected;
mod rules;
mod support;
