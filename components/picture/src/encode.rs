//! Encodes pixels as PNG or JPEG within a number of bytes, giving up quality and then size.
//! Keeps no metadata and no transparency.

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder};
use toolbay_wit::decode::Picture;
use toolbay_wit::{Error, Result, code};

use crate::Shrinker;

/// Tried in turn. Below the last, small print is more legible in a smaller picture.
const JPEG_QUALITIES: [u8; 2] = [88, 65];

/// A PNG of this size is not worth packing harder.
const SMALL_BYTES: usize = 256 << 10;

/// Rows of 8-bit samples, from the top.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pixels {
    /// In pixels.
    pub width: u32,
    /// In pixels.
    pub height: u32,
    /// 1 for grey, 3 for RGB, 4 for RGB multiplied by the alpha that follows it.
    pub channels: usize,
    /// The samples.
    pub data: Vec<u8>,
}

impl Pixels {
    /// Drops the alpha channel by laying the picture over a grey `backdrop`.
    #[must_use]
    pub fn flatten(self, backdrop: u8) -> Self {
        if self.channels != 4 {
            return self;
        }
        let pixels = self.data.as_chunks::<4>().0;
        let mut data = vec![0; pixels.len() * 3];
        for (flat, &[red, green, blue, alpha]) in data.as_chunks_mut::<3>().0.iter_mut().zip(pixels)
        {
            let behind = (u16::from(255 - alpha) * u16::from(backdrop) / 255) as u8;
            *flat = [red, green, blue].map(|sample| sample.saturating_add(behind));
        }
        Self { channels: 3, data, ..self }
    }

    /// One opaque channel if that loses nothing, which is thrice as quick to encode.
    fn reduce(self) -> Self {
        let pixels = self.data.as_chunks::<4>().0;
        let grey = |&[r, g, b, alpha]: &[u8; 4]| r == g && g == b && alpha == 255;
        if self.channels == 4 && pixels.iter().all(grey) {
            return Self {
                channels: 1,
                data: pixels.iter().map(|pixel| pixel[0]).collect(),
                ..self
            };
        }
        self.flatten(255)
    }
}

/// What pixels show, which decides the format tried first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Text, lines or flat colours, which JPEG would smear.
    Exact,
    /// What has been through JPEG already.
    Photo,
}

/// Encodes `pixels` in at most `max_bytes`. What is transparent comes out white.
pub fn encode(pixels: Pixels, content: Content, max_bytes: u32) -> Result<Picture> {
    let mut pixels = pixels.reduce();
    loop {
        let exact = (content == Content::Exact).then_some(None);
        for quality in exact.into_iter().chain(JPEG_QUALITIES.map(Some)) {
            let picture = write(&pixels, quality)?;
            if picture.data.len() <= max_bytes as usize {
                return Ok(picture);
            }
        }
        let side = pixels.width.max(pixels.height) / 4 * 3;
        if side == 0 {
            return Err(Error::new(code::LIMIT, format!("No picture fits in {max_bytes} bytes.")));
        }
        let mut shrinker = Shrinker::new((pixels.width, pixels.height), pixels.channels, side);
        let rows = pixels.data.chunks_exact(pixels.width as usize * pixels.channels);
        rows.for_each(|row| shrinker.push(row));
        pixels = shrinker.finish();
    }
}

/// A JPEG of `quality`, or a PNG without one.
fn write(pixels: &Pixels, quality: Option<u8>) -> Result<Picture> {
    let &Pixels { width, height, channels, data: ref samples } = pixels;
    let colour = if channels == 1 { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
    let failed = |error| Error::new(code::LIMIT, format!("Encoding failed: {error}."));
    if let Some(quality) = quality {
        let mut data = Vec::new();
        let encoder = JpegEncoder::new_with_quality(&mut data, quality);
        encoder.write_image(samples, width, height, colour).map_err(failed)?;
        return Ok(Picture { media_type: "image/jpeg".into(), data, width, height });
    }
    let png = |compression, filter| {
        let mut data = Vec::new();
        let encoder = PngEncoder::new_with_quality(&mut data, compression, filter);
        encoder.write_image(samples, width, height, colour).map(|()| data).map_err(failed)
    };
    let mut data = png(CompressionType::Fast, FilterType::Up)?;
    // What the quick pass packs well is text and flat colour, where a search for repeated shapes
    // halves the size again. On a photo the search is slow and finds nothing.
    if (SMALL_BYTES..samples.len() / 2).contains(&data.len()) {
        let searched = png(CompressionType::Level(3), FilterType::NoFilter)?;
        data = std::cmp::min_by_key(data, searched, Vec::len);
    }
    Ok(Picture { media_type: "image/png".into(), data, width, height })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise() -> Pixels {
        let data =
            (0..64 * 64 * 3_u32).map(|n| (n.wrapping_pow(3).wrapping_mul(0x9E37_79B9) >> 24) as u8);
        Pixels { width: 64, height: 64, channels: 3, data: data.collect() }
    }

    #[test]
    fn gives_up_exactness_then_size_then_refuses() {
        let within = |bytes| {
            let picture = encode(noise(), Content::Exact, bytes)?;
            assert!(picture.data.len() <= bytes as usize);
            Ok::<_, Error>((picture.media_type, picture.width == 64))
        };
        assert_eq!(within(20_000), Ok(("image/png".into(), true)));
        assert_eq!(within(9_000), Ok(("image/jpeg".into(), true)));
        assert!(!within(1_200).unwrap().1);
        assert_eq!(within(10).unwrap_err().code, code::LIMIT);
    }
}
