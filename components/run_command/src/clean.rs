//! Turns what a program wrote for a terminal into the plain text that would be left on it.
//!
//! It is no terminal emulator: text written after a carriage return or a move upwards replaces
//! everything from the start of that line, and every other escape sequence is dropped.

const ESC: u8 = 0x1b;

/// Cleans output in one pass. The result holds no control character but newlines and tabs.
pub fn clean(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let mut screen = Screen { text: String::with_capacity(text.len()), rewound: None };
    let mut rest = &*text;
    loop {
        let (plain, special) = rest.split_at(plain_length(rest.as_bytes()));
        screen.write(plain);
        let mut chars = special.chars();
        let Some(control) = chars.next() else { return screen.text };
        rest = chars.as_str();
        match control {
            '\r' => screen.go_up(0),
            '\x1b' => rest = screen.escape(rest),
            '\x08' if screen.rewound.is_none() && !screen.text.ends_with('\n') => {
                screen.text.pop();
            }
            '\x07' | '\x08' | '\x0e' | '\x0f' => {}
            _ => {
                // The Control Pictures block has a sign for each of the first 32.
                let picture = char::from_u32(0x2400 + control as u32).filter(|_| control < ' ');
                screen.write(picture.unwrap_or('\u{fffd}').encode_utf8(&mut [0; 4]));
            }
        }
    }
}

/// How many bytes come before the first control character that needs work.
fn plain_length(bytes: &[u8]) -> usize {
    let special = |(at, byte): (usize, &u8)| match byte {
        b' '..=b'~' | b'\n' | b'\t' => false,
        0xc2 => bytes.get(at + 1).is_some_and(|next| *next < 0xa0),
        other => other.is_ascii(),
    };
    bytes.iter().enumerate().position(special).unwrap_or(bytes.len())
}

struct Screen {
    text: String,
    /// The cursor went back to the start of the line that is this many above the last.
    rewound: Option<usize>,
}

impl Screen {
    fn go_up(&mut self, lines: usize) {
        self.rewound = Some(self.rewound.unwrap_or(0).saturating_add(lines));
    }

    fn write(&mut self, mut plain: &str) {
        while let (Some(lines), Some(rest)) = (self.rewound, plain.strip_prefix('\n')) {
            self.rewound = lines.checked_sub(1);
            if lines > 0 {
                plain = rest;
            }
        }
        if !plain.is_empty() {
            self.erase();
            self.text.push_str(plain);
        }
    }

    /// Drops what lies after the cursor.
    fn erase(&mut self) {
        if let Some(lines) = self.rewound.take() {
            let start = self.text.rmatch_indices('\n').nth(lines).map_or(0, |(end, _)| end + 1);
            self.text.truncate(start);
        }
    }

    /// Acts on the sequence that follows an ESC, and returns what comes after it. No sequence
    /// reaches past its line, so a stray ESC cannot swallow the output.
    fn escape<'a>(&mut self, after: &'a str) -> &'a str {
        let bytes = after.as_bytes();
        let run = |from: usize, within: &dyn Fn(u8) -> bool| {
            from + bytes[from..].iter().take_while(|&&byte| within(byte)).count()
        };
        let end = match bytes.first() {
            Some(b'[') => {
                let end = run(1, &|byte| (0x20..0x40).contains(&byte));
                self.control(&after[1..end], bytes.get(end).copied());
                end
            }
            // A title, link or the like. Its terminator is then dropped in its own right.
            Some(b']' | b'P' | b'X' | b'^' | b'_') => {
                return &after[run(1, &|byte| !matches!(byte, 0x07 | ESC | b'\n'))..];
            }
            _ => run(0, &|byte| (0x20..0x30).contains(&byte)),
        };
        &after[end + usize::from(bytes.get(end).is_some_and(u8::is_ascii_graphic))..]
    }

    fn control(&mut self, parameter: &str, action: Option<u8>) {
        let count = usize::from(parameter.parse::<u8>().unwrap_or(1).max(1));
        match (action, parameter) {
            (Some(b'A' | b'F'), _) => self.go_up(count),
            (Some(b'B' | b'E'), _) => {
                self.rewound = self.rewound.map(|up| up.saturating_sub(count))
            }
            (Some(b'G'), "" | "0" | "1") => self.go_up(0),
            (Some(b'K' | b'J'), "" | "0") => self.erase(),
            (Some(b'K'), _) => {
                self.go_up(0);
                self.erase();
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_terminal_would_show_is_left() {
        let cases: &[(&[u8], &str)] = &[
            (b"a\r\nb\r\r\nc\r", "a\nb\nc"),
            (b"1%\r\x1b[1m\x1b[m50%\r100%\n", "100%\n"),
            (b"\x1b[01;31m\x1b[Kred\x1b[m\x1b[K rest\n", "red rest\n"),
            (b"keep\nspin\x1b[2K\x1b[1Gdone\n", "keep\ndone\n"),
            (b"keep\na 1\nb 1\n\x1b[2Aa 2\nb 2\n", "keep\na 2\nb 2\n"),
            (b"a\nb\n\x1b[2A\n\nc", "a\nb\nc"),
            (b"\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x1b(B\n", "link\n"),
            (b"\x1b]never ended\nnext\x1b[", "\nnext"),
            (b"b\x08bo\x08o\n\x08x", "bo\nx"),
            (b"a\0b\xff\xc2\x9b\xc2\xa0\x1b\xc3\xa9", "a\u{2400}b\u{fffd}\u{fffd}\u{a0}\u{e9}"),
        ];
        for (raw, want) in cases {
            assert_eq!(clean(raw), *want, "{:?}", raw.escape_ascii().to_string());
        }
    }

    #[test]
    fn every_short_mix_of_odd_bytes_comes_out_plain() {
        const BYTES: &[u8] = b"\x1b[]\r\n\x08AK2\xc2\x9b";
        for mut code in 0..BYTES.len().pow(5) {
            let raw = [(); 5].map(|()| {
                let byte = BYTES[code % BYTES.len()];
                code /= BYTES.len();
                byte
            });
            assert!(!clean(&raw).contains(|c: char| c.is_control() && c != '\n'), "{raw:?}");
        }
    }
}
