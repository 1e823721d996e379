//! What Toolbay's decoders share: scaling down, encoding within a size, and the memory budget.
//! Reads no file format.

mod budget;
mod encode;
mod shrink;

pub use budget::Budget;
pub use encode::{Content, Pixels, encode};
pub use shrink::{MAX_SOURCE_SIDE, Shrinker, fit};

/// The decoders' own error codes, beside those of [`toolbay_wit::code`].
pub mod code {
    /// The file breaks its format's rules, or is cut short.
    pub const DAMAGED: &str = "damaged";
    /// The file needs a password.
    pub const LOCKED: &str = "locked";
    /// The file is sound, and uses something that the decoder lacks.
    pub const UNSUPPORTED: &str = "unsupported";
}

/// Defines `bounds`, `picture` and `error`, which convert between a component's generated
/// `toolbay:decode/types`, in scope as `types`, and the plain types of [`toolbay_wit`].
#[macro_export]
macro_rules! conversions {
    ($types:ident) => {
        fn bounds(bounds: $types::Bounds) -> toolbay_wit::decode::Bounds {
            let $types::Bounds { side, bytes, memory_bytes } = bounds;
            toolbay_wit::decode::Bounds { side, bytes, memory_bytes }
        }

        fn picture(picture: toolbay_wit::decode::Picture) -> $types::Picture {
            let toolbay_wit::decode::Picture { media_type, data, width, height } = picture;
            $types::Picture { media_type, data, width, height }
        }

        fn error(error: toolbay_wit::Error) -> $types::Error {
            $types::Error { code: error.code, message: error.message }
        }
    };
}
