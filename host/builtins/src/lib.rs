//! Toolbay's built-in components, as bytes: the six tools and the two decoders.
//!
//! The build script compiles them from source for `wasm32-wasip2`, adding that target with rustup
//! if it is missing.

/// One built-in component.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Builtin {
    /// A tool's name, or `decode_image` or `decode_pdf`.
    pub name: &'static str,
    /// The SHA-256 of `bytes`, in hex.
    pub sha256: &'static str,
    /// The component.
    pub bytes: &'static [u8],
}

impl Builtin {
    /// Whether it is a tool, and not a decoder.
    pub fn is_tool(&self) -> bool {
        !self.name.starts_with("decode_")
    }
}

static ALL: &[Builtin] = include!(concat!(env!("OUT_DIR"), "/table.rs"));

/// Every built-in component, the tools first.
pub fn all() -> &'static [Builtin] {
    ALL
}

/// The built-in component with this name.
pub fn get(name: &str) -> Option<&'static Builtin> {
    ALL.iter().find(|builtin| builtin.name == name)
}
