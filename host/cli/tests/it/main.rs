//! Tests of the `toolbay` binary.
