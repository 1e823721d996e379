//! Toolbay's permission rules and command policy.
