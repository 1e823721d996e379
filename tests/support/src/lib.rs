//! What Toolbay's tests share.
