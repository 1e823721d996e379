//! What one call may use.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Error;

/// A 32-bit guest can address no more.
const MAX_MEMORY_MB: u64 = 4096;

/// What one call may use, all its instances together. The defaults are far above what any
/// documented use of the built-in tools needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    /// About one unit for each wasm instruction. Default: 500,000,000,000.
    pub fuel: u64,
    /// Wall-clock time, without compiling, commands and waiting for approval. Default: 60,000.
    pub timeout_ms: u64,
    /// The tool's memory in MiB, and apart from that a decoder's. Default: 1,024; at most 4,096.
    pub memory_mb: u64,
    /// An answer's text and pictures, in MiB. Default: 128.
    pub result_mb: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { fuel: 500_000_000_000, timeout_ms: 60_000, memory_mb: 1024, result_mb: 128 }
    }
}

impl Limits {
    /// Sets [`Self::fuel`].
    #[must_use]
    pub fn with_fuel(self, fuel: u64) -> Self {
        Self { fuel, ..self }
    }

    /// Sets [`Self::timeout_ms`].
    #[must_use]
    pub fn with_timeout_ms(self, timeout_ms: u64) -> Self {
        Self { timeout_ms, ..self }
    }

    /// Sets [`Self::memory_mb`].
    #[must_use]
    pub fn with_memory_mb(self, memory_mb: u64) -> Self {
        Self { memory_mb, ..self }
    }

    /// Sets [`Self::result_mb`].
    #[must_use]
    pub fn with_result_mb(self, result_mb: u64) -> Self {
        Self { result_mb, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        for (name, value, most) in [
            ("fuel", self.fuel, u64::MAX),
            ("timeout_ms", self.timeout_ms, u64::MAX),
            ("memory_mb", self.memory_mb, MAX_MEMORY_MB),
            ("result_mb", self.result_mb, MAX_MEMORY_MB),
        ] {
            if value == 0 {
                return Err(Error::Config(format!("the limit {name} must be at least 1")));
            }
            if value > most {
                return Err(Error::Config(format!(
                    "the limit {name} can be {most} at most, not {value}"
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    pub(crate) fn memory_bytes(&self) -> u64 {
        self.memory_mb << 20
    }

    pub(crate) fn result_bytes(&self) -> u64 {
        self.result_mb << 20
    }
}
