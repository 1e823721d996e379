//! Tests of grep and list_files through the real components.

#![cfg(test)]
