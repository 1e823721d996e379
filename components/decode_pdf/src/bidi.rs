//! Puts a line with Hebrew or Arabic from the order on the page into the order of reading.
//! It undoes one level of nesting, which covers words and numbers inside the other direction.

pub(crate) fn is_right_to_left(piece: &str) -> bool {
    piece.contains(|character: char| {
        matches!(character, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
            && !character.is_numeric()
    })
}

fn is_left_to_right(piece: &str) -> bool {
    !is_right_to_left(piece) && piece.contains(char::is_alphanumeric)
}

/// Reorders `pieces`, given from left to right. The direction with more pieces leads.
pub(crate) fn to_reading_order(pieces: &mut [&str]) {
    let count = |is: fn(&str) -> bool| pieces.iter().filter(|piece| is(piece)).count();
    if count(is_right_to_left) >= count(is_left_to_right) {
        pieces.reverse();
        reverse_runs(pieces, is_left_to_right, is_right_to_left);
    } else {
        reverse_runs(pieces, is_right_to_left, is_left_to_right);
    }
}

/// Reverses each stretch from an `inner` piece to the last one before an `outer` piece.
fn reverse_runs(pieces: &mut [&str], inner: fn(&str) -> bool, outer: fn(&str) -> bool) {
    for run in pieces.split_mut(|piece| outer(piece)) {
        let first = run.iter().position(|piece| inner(piece));
        if let Some((first, last)) = first.zip(run.iter().rposition(|piece| inner(piece))) {
            run[first..=last].reverse();
        }
    }
}
