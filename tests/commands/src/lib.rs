//! The tests of `run_command` and the kernel sandbox are in `tests/commands`.
