//! Reads toolbay.yaml.
