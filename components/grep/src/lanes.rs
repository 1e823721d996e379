//! Runs a pattern's DFA over four stretches of a text at once, for patterns with no literal.
//!
//! One DFA waits at every byte for the table lookup before it. Lines are independent, so four
//! lanes of them can share that wait. It gives up if the pattern needs more states than fit.

use std::ops::Range;

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_syntax::hir::Hir;

use crate::matcher::{MAX_REGEX_BYTES, line_end};

/// How far one lane looks ahead, which is wasted if the first match is all that is wanted.
const LANE_BYTES: usize = 8 << 10;

/// The DFA's states do not fit its memory.
pub(crate) struct GaveUp;

struct Lane {
    rest: Range<usize>,
    state: LazyStateID,
}

/// Finds matching lines.
pub(crate) struct Lanes {
    dfa: DFA,
    cache: Cache,
    line_start: LazyStateID,
    /// A position in each matching line before `searched` that was not yet asked for, last first.
    found: Vec<usize>,
    searched: usize,
}

impl Lanes {
    /// `hir` must match within a line, and have no Unicode word boundary.
    pub(crate) fn new(hir: &Hir) -> Option<Self> {
        let nfa = thompson::Config::new().utf8(false).which_captures(WhichCaptures::None);
        let nfa = nfa.nfa_size_limit(Some(MAX_REGEX_BYTES));
        let nfa = thompson::Compiler::new().configure(nfa).build_from_hir(hir).ok()?;
        // Clearing the cache would void the other lanes' states, so that must fail instead.
        let config = DFA::config().minimum_cache_clear_count(Some(0));
        let config = config.cache_capacity(MAX_REGEX_BYTES);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa).ok()?;
        let mut cache = dfa.create_cache();
        let after_newline = start::Config::new().look_behind(Some(b'\n'));
        let line_start = dfa.start_state(&mut cache, &after_newline).ok()?;
        let lanes = Self { dfa, cache, line_start, found: Vec::new(), searched: 0 };
        (!line_start.is_tagged()).then_some(lanes)
    }

    /// A position in the first matching line from `from` on. A text is searched from 0, and then
    /// from the end of each line that was found.
    pub(crate) fn next(&mut self, text: &[u8], from: usize) -> Result<Option<usize>, GaveUp> {
        if from == 0 {
            self.found.clear();
            self.searched = 0;
        }
        while self.found.is_empty() && self.searched < text.len() {
            self.search(text)?;
            self.found.sort_unstable_by(|a, b| b.cmp(a));
        }
        Ok(self.found.pop())
    }

    fn search(&mut self, text: &[u8]) -> Result<(), GaveUp> {
        let start = self.searched;
        let share = (text.len() - start).div_ceil(4).min(LANE_BYTES);
        let mut lanes = [1, 2, 3, 4].map(|shares| {
            let first = self.searched;
            let end = line_end(text, (start + shares * share).clamp(first, text.len()));
            self.searched = text.len().min(end + 1);
            Lane { rest: first..self.searched, state: self.line_start }
        });
        while lanes.iter().all(|lane| !lane.rest.is_empty()) {
            self.run_all(text, &mut lanes);
            for lane in &mut lanes {
                self.step(text, lane)?;
            }
        }
        for lane in &mut lanes {
            while !lane.rest.is_empty() {
                self.run_one(text, lane);
                self.step(text, lane)?;
            }
        }
        Ok(())
    }

    /// Advances all lanes up to the first byte that is a lane's last or needs a closer look.
    #[inline(never)]
    fn run_all(&self, text: &[u8], lanes: &mut [Lane; 4]) {
        let most = lanes.iter().map(|lane| lane.rest.len() - 1).min().unwrap_or(0);
        let bytes = |lane: usize| &text[lanes[lane].rest.start..][..most];
        let (a, b, c, d) = (bytes(0), bytes(1), bytes(2), bytes(3));
        let mut states = [lanes[0].state, lanes[1].state, lanes[2].state, lanes[3].state];
        let mut done = 0;
        while done < most {
            let go = |lane: usize, bytes: &[u8]| {
                self.dfa.next_state_untagged(&self.cache, states[lane], bytes[done])
            };
            let next = [go(0, a), go(1, b), go(2, c), go(3, d)];
            if next[0].is_tagged() | next[1].is_tagged() | next[2].is_tagged() | next[3].is_tagged()
            {
                break;
            }
            states = next;
            done += 1;
        }
        for (lane, state) in lanes.iter_mut().zip(states) {
            lane.rest.start += done;
            lane.state = state;
        }
    }

    /// The same for one lane.
    fn run_one(&self, text: &[u8], lane: &mut Lane) {
        for &byte in &text[lane.rest.start..lane.rest.end - 1] {
            let next = self.dfa.next_state_untagged(&self.cache, lane.state, byte);
            if next.is_tagged() {
                break;
            }
            lane.state = next;
            lane.rest.start += 1;
        }
    }

    /// Takes one byte with care. A DFA reports a match one byte after its end.
    fn step(&mut self, text: &[u8], lane: &mut Lane) -> Result<(), GaveUp> {
        let (Self { dfa, cache, .. }, at) = (&mut *self, lane.rest.start);
        lane.state = dfa.next_state(cache, lane.state, text[at]).map_err(|_| GaveUp)?;
        lane.rest.start += 1;
        if !lane.state.is_tagged() && lane.rest.is_empty() && text[at] != b'\n' {
            lane.state = dfa.next_eoi_state(cache, lane.state).map_err(|_| GaveUp)?;
        }
        if lane.state.is_match() {
            self.found.push(at);
        }
        if lane.state.is_tagged() {
            lane.rest.start = lane.rest.end.min(line_end(text, at) + 1);
            lane.state = self.line_start;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_with_too_many_states_gives_up_instead_of_erring() {
        let mut bits = 1_u64;
        let mut bit = || {
            bits = bits.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            b'0' + (bits >> 63) as u8
        };
        let line = |_| [(0..200).map(|_| bit()).collect(), vec![b'\n']].concat();
        let text: Vec<u8> = (0..500).flat_map(line).collect();
        let mut lanes = Lanes::new(&regex_syntax::parse(r"1[01]{30}\pL").unwrap()).unwrap();
        assert!(lanes.next(&text, 0).is_err());
    }
}
