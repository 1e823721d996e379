//! Composes Toolbay's tools into an agent.
