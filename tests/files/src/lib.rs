//! Tests of read_file, write_file and edit_file through the real components.

#![cfg(test)]
