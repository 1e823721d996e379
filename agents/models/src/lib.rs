//! The language models behind Toolbay's agents.
