//! Toolbay's Fs, Process and Session ports for any wasmtime host.
