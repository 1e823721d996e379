//! Tests of run_command and the kernel sandbox through the real components.

#![cfg(test)]
