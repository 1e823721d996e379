//! The loops in wasm SIMD.

use std::arch::wasm32::{
    i8x16_all_true, i8x16_gt, i8x16_min, u8x16_bitmask, u8x16_eq, u8x16_splat, v128, v128_and,
    v128_any_true, v128_load, v128_or,
};

use regex_syntax::hir::literal::rank;
use toolbay_sdk::fs::Hint;

/// Each literal costs two comparisons a vector; with more, the regex engine is as quick.
const MAX_LITERALS: usize = 16;

/// A probe looks at one of a literal's first this many bytes.
const REACH: usize = 16;

/// The bytes that the probes of 64 positions can see.
type Block = [u8; 64 + REACH];

#[inline(always)]
#[expect(unsafe_code, reason = "the only way to load a vector")]
fn load(bytes: &[u8], at: usize) -> v128 {
    // SAFETY: the slice has 16 bytes, and `v128_load` needs no alignment.
    unsafe { v128_load(bytes[at..at + 16].as_ptr().cast()) }
}

#[inline(always)]
pub(super) fn is_plain(block: &[u8; 64]) -> bool {
    let low = i8x16_min(load(block, 0), load(block, 16));
    let high = i8x16_min(load(block, 32), load(block, 48));
    i8x16_all_true(i8x16_gt(i8x16_min(low, high), u8x16_splat(0)))
}

/// Two rare bytes of a literal, and where in it they are.
#[derive(Clone, Copy)]
struct Probe {
    offsets: [usize; 2],
    bytes: [v128; 2],
}

impl Probe {
    fn new(literal: &[u8], fold: bool) -> Self {
        let places = 0..literal.len().min(REACH);
        let rarity = |at: usize| u32::from(rank(literal[at]));
        let first = places.clone().min_by_key(|&at| rarity(at)).unwrap_or(0);
        // Neighbours come together more often than their ranks say.
        let nearness = |at: usize| [256, 8].get(at.abs_diff(first)).copied().unwrap_or(0);
        let second = places.min_by_key(|&at| rarity(at) + nearness(at)).unwrap_or(0);
        let offsets = [first, second];
        let case = if fold { 0x20 } else { 0 };
        Self { offsets, bytes: offsets.map(|at| u8x16_splat(literal[at] | case)) }
    }

    /// Marks those of the 16 positions from `at` where the literal may start.
    #[inline(always)]
    fn test<const FOLD: bool>(&self, block: &Block, at: usize) -> v128 {
        let equal = |which: usize| {
            // The remainder changes nothing, but shows the compiler that the load is in bounds.
            let bytes = load(block, at + self.offsets[which] % REACH);
            let bytes = if FOLD { v128_or(bytes, u8x16_splat(0x20)) } else { bytes };
            u8x16_eq(bytes, self.bytes[which])
        };
        v128_and(equal(0), equal(1))
    }
}

/// Finds the next of a hint's literals.
pub(crate) struct Prefilter {
    hint: Hint,
    probes: Vec<Probe>,
}

impl Prefilter {
    pub(crate) fn new(hint: &Hint) -> Option<Self> {
        let probe = |literal: &Vec<u8>| Probe::new(literal, hint.fold_ascii_case);
        let probes: Vec<_> = hint.literals.iter().map(probe).collect();
        (probes.len() <= MAX_LITERALS).then(|| Self { hint: hint.clone(), probes })
    }

    /// Where the first one starts, at or after `from`.
    pub(crate) fn find(&self, text: &[u8], from: usize) -> Option<usize> {
        // With the probes in an array, the loop over them unrolls and they stay in registers.
        match (self.probes.as_slice(), self.hint.fold_ascii_case) {
            (&[a], false) => self.scan::<false>([a], text, from),
            (&[a], true) => self.scan::<true>([a], text, from),
            (&[a, b], true) => self.scan::<true>([a, b], text, from),
            (&[a, b, c], true) => self.scan::<true>([a, b, c], text, from),
            (&[a, b, c, d], true) => self.scan::<true>([a, b, c, d], text, from),
            (probes, false) => self.scan::<false>(probes, text, from),
            (probes, true) => self.scan::<true>(probes, text, from),
        }
    }

    #[inline(never)]
    fn scan<const FOLD: bool>(
        &self,
        probes: impl AsRef<[Probe]>,
        text: &[u8],
        mut at: usize,
    ) -> Option<usize> {
        while let Some(block) = text[at..].first_chunk() {
            let marks = marks::<FOLD>(probes.as_ref(), block);
            if marks != 0
                && let Some(found) = self.confirm(text, at, marks)
            {
                return Some(found);
            }
            at += 64;
        }
        while at < text.len() {
            let mut block = [0; _];
            block[..text.len() - at].copy_from_slice(&text[at..]);
            if let Some(found) = self.confirm(text, at, marks::<FOLD>(&self.probes, &block)) {
                return Some(found);
            }
            at += 64;
        }
        None
    }

    /// The first marked position after `start` where a literal really is.
    #[inline(always)]
    fn confirm(&self, text: &[u8], start: usize, mut marks: u64) -> Option<usize> {
        let fold = self.hint.fold_ascii_case;
        while marks != 0 {
            let at = start + marks.trailing_zeros() as usize;
            let rest = text.get(at..)?;
            let same = |(a, b): (&u8, &u8)| a == b || (fold && *a == b.to_ascii_lowercase());
            for literal in &self.hint.literals {
                if literal.len() <= rest.len() && literal.iter().zip(rest).all(same) {
                    return Some(at);
                }
            }
            marks &= marks - 1;
        }
        None
    }
}

/// A bit for each of a block's first 64 positions where a literal may start.
#[inline(always)]
fn marks<const FOLD: bool>(probes: &[Probe], block: &Block) -> u64 {
    let [mut a, mut b, mut c, mut d] = [u8x16_splat(0); 4];
    for probe in probes {
        a = v128_or(a, probe.test::<FOLD>(block, 0));
        b = v128_or(b, probe.test::<FOLD>(block, 16));
        c = v128_or(c, probe.test::<FOLD>(block, 32));
        d = v128_or(d, probe.test::<FOLD>(block, 48));
    }
    if !v128_any_true(v128_or(v128_or(a, b), v128_or(c, d))) {
        return 0;
    }
    let bits = |vector| u64::from(u8x16_bitmask(vector));
    bits(a) | bits(b) << 16 | bits(c) << 32 | bits(d) << 48
}
