//! The component's export, on top of [`crate::decode`].

#![allow(unsafe_code, missing_docs, reason = "generated bindings")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]

use exports::toolbay::decode::image::{Decoded, Guest, Region};
use toolbay::decode::types;

wit_bindgen::generate!({ path: "wit", world: "image-decoder" });
toolbay_picture::conversions!(types);

struct Decoder;

export!(Decoder);

impl Guest for Decoder {
    fn decode(
        file: Vec<u8>,
        crop: Option<Region>,
        within: types::Bounds,
    ) -> Result<Decoded, types::Error> {
        use toolbay_wit::decode::Region as Plain;
        let crop = crop.map(|Region { x, y, width, height }| Plain { x, y, width, height });
        let decoded = crate::decode(file, crop, bounds(within)).map_err(error)?;
        let Plain { x, y, width, height } = decoded.region;
        Ok(Decoded {
            picture: picture(decoded.picture),
            format: decoded.format,
            width: decoded.width,
            height: decoded.height,
            region: Region { x, y, width, height },
            notes: decoded.notes,
        })
    }
}
