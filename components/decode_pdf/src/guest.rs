//! The component's export, on top of [`crate::decode`].

#![allow(unsafe_code, missing_docs, reason = "generated bindings")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]

use exports::toolbay::decode::pdf::{Document, Guest, Page};
use toolbay::decode::types;

wit_bindgen::generate!({ path: "wit", world: "pdf-decoder" });
toolbay_picture::conversions!(types);

struct Decoder;

export!(Decoder);

impl Guest for Decoder {
    fn decode(
        file: Vec<u8>,
        first: u32,
        count: u32,
        within: types::Bounds,
    ) -> Result<Document, types::Error> {
        let document = crate::decode(file, first, count, bounds(within)).map_err(error)?;
        let pages = document.pages.into_iter().map(|page| Page {
            number: page.number,
            text: page.text,
            picture: page.picture.map(picture).map_err(error),
        });
        Ok(Document { page_count: document.page_count, pages: pages.collect() })
    }
}
