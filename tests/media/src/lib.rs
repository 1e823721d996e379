//! Tests of pictures and PDFs through the real components.

#![cfg(test)]
