//! Keeps the start and the end of a stream of any length, in bounded memory.

use std::collections::VecDeque;

pub(crate) struct Capture {
    pub head: Vec<u8>,
    pub omitted: u64,
    pub tail: VecDeque<u8>,
    head_bytes: usize,
    tail_bytes: usize,
}

impl Capture {
    pub fn new(head_bytes: u32, tail_bytes: u32) -> Self {
        let (head_bytes, tail_bytes) = (head_bytes as usize, tail_bytes as usize);
        Self { head: Vec::new(), omitted: 0, tail: VecDeque::new(), head_bytes, tail_bytes }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (start, rest) = bytes.split_at(bytes.len().min(self.head_bytes - self.head.len()));
        self.head.extend_from_slice(start);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.tail_bytes);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
    }

    /// Up to `bytes` from each end, where programs say what went wrong.
    pub fn ends(&self, bytes: usize) -> String {
        let (first, rest) = self.head.split_at(bytes.min(self.head.len()));
        let mut last: Vec<u8> = rest.iter().chain(&self.tail).rev().take(bytes).copied().collect();
        last.reverse();
        String::from_utf8_lossy(&[first, &last].concat()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_kept_once_or_counted() {
        let stream: Vec<u8> = (0..20).collect();
        for (head, tail, piece) in [(0, 0, 3), (5, 5, 1), (5, 5, 20), (15, 15, 7), (30, 0, 4)] {
            let mut capture = Capture::new(head, tail);
            stream.chunks(piece).for_each(|bytes| capture.push(bytes));
            let kept = capture.head.len();
            assert_eq!(capture.head, stream[..(head as usize).min(20)]);
            assert_eq!(capture.omitted, u64::from(20_u32.saturating_sub(head + tail)));
            assert_eq!(capture.tail, &stream[kept + capture.omitted as usize..]);
        }
    }
}
