//! Scales a picture down a row at a time, each new pixel the exact mean of the area it covers.
//! Never scales up.

use crate::Pixels;

/// The longest side that [`Shrinker`] takes: a column's weighted sum must fit 32 bits.
pub const MAX_SOURCE_SIDE: u32 = 1_000_000;

/// The size of `width` by `height` scaled down to at most `side`, and to at least one pixel.
pub fn fit(width: u32, height: u32, side: u32) -> (u32, u32) {
    let long = u64::from(width.max(height));
    if long <= u64::from(side) {
        return (width, height);
    }
    let scale = |length| ((u64::from(length) * u64::from(side) + long / 2) / long).max(1) as u32;
    (scale(width), scale(height))
}

/// Takes a picture's rows from the top, and holds only the result and one row of sums.
///
/// Along an axis, `from * to` units span the picture: a source pixel is `to` of them long and a
/// result pixel `from`, so every overlap is a whole number.
pub struct Shrinker {
    from: (u32, u32),
    result: Pixels,
    sums: Vec<u32>,
    /// The units that the result row in progress still lacks.
    lacking: u32,
}

impl Shrinker {
    /// Scales `from` pixels, of `channels` bytes each, to fit `side`.
    /// Each side of `from` must be from 1 to [`MAX_SOURCE_SIDE`].
    pub fn new(from: (u32, u32), channels: usize, side: u32) -> Self {
        let (width, height) = fit(from.0, from.1, side);
        let data = Vec::with_capacity(width as usize * height as usize * channels);
        let sums = vec![0; from.0 as usize * channels];
        Self { from, result: Pixels { width, height, channels, data }, sums, lacking: from.1 }
    }

    /// Takes the next row.
    pub fn push(&mut self, row: &[u8]) {
        if self.from == (self.result.width, self.result.height) {
            return self.result.data.extend_from_slice(row);
        }
        let mut units = self.result.height;
        while units > 0 {
            let weight = units.min(self.lacking);
            for (sum, sample) in self.sums.iter_mut().zip(row) {
                *sum += weight * u32::from(*sample);
            }
            units -= weight;
            self.lacking -= weight;
            if self.lacking == 0 {
                match self.result.channels {
                    1 => self.emit::<1>(),
                    3 => self.emit::<3>(),
                    _ => self.emit::<4>(),
                }
                self.sums.fill(0);
                self.lacking = self.from.1;
            }
        }
    }

    fn emit<const CHANNELS: usize>(&mut self) {
        let area = u64::from(self.from.0) * u64::from(self.from.1);
        let mut total = [0_u64; CHANNELS];
        let mut lacking = self.from.0;
        for column in self.sums.as_chunks::<CHANNELS>().0 {
            let mut units = self.result.width;
            while units > 0 {
                let weight = units.min(lacking);
                for (total, sum) in total.iter_mut().zip(column) {
                    *total += u64::from(weight) * u64::from(*sum);
                }
                units -= weight;
                lacking -= weight;
                if lacking == 0 {
                    self.result.data.extend(total.map(|total| ((total + area / 2) / area) as u8));
                    total = [0; CHANNELS];
                    lacking = self.from.0;
                }
            }
        }
    }

    /// The result, once every row is in.
    pub fn finish(self) -> Pixels {
        self.result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Repeats each pixel until the result's pixels cover whole ones, then takes plain means.
    fn plain(source: &[u8], (width, height): (u32, u32), (to_x, to_y): (u32, u32)) -> Vec<u8> {
        let mean = |x: u32, y: u32| {
            let rows = (y * height..(y + 1) * height).map(|row| row / to_y);
            let cells = rows.flat_map(|row| {
                (x * width..(x + 1) * width).map(move |column| row * width + column / to_x)
            });
            let sum: u32 = cells.map(|cell| u32::from(source[cell as usize])).sum();
            ((sum + width * height / 2) / (width * height)) as u8
        };
        (0..to_y).flat_map(|y| (0..to_x).map(move |x| mean(x, y))).collect()
    }

    #[test]
    fn every_small_size_matches_plain_means() {
        for (width, height) in (1..12).flat_map(|width| (1..12).map(move |height| (width, height)))
        {
            let source: Vec<u8> =
                (0..width * height).map(|n: u32| (n * n * 37 + 11) as u8).collect();
            for side in 1..12 {
                let mut shrinker = Shrinker::new((width, height), 1, side);
                source.chunks(width as usize).for_each(|row| shrinker.push(row));
                let expected = plain(&source, (width, height), fit(width, height, side));
                assert_eq!(shrinker.finish().data, expected, "{width}x{height} to {side}");
            }
        }
    }

    #[test]
    fn the_tallest_white_picture_stays_white() {
        let mut shrinker = Shrinker::new((1, MAX_SOURCE_SIDE), 1, 2);
        (0..MAX_SOURCE_SIDE).for_each(|_| shrinker.push(&[255]));
        assert_eq!(shrinker.finish().data, [255, 255]);
    }
}
