//! A state's text in memory. One that was fetched is kept compressed, in frames that can be read one by one.

mod packer;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) use packer::{MAX_BYTES, Packer};

/// How many frames stay decompressed.
const RECENT_FRAMES: usize = 64;

pub(crate) enum Text {
    Plain(String),
    Packed(Packed),
}

pub(crate) struct Packed {
    /// zstd frames, one after the other. Each holds whole characters.
    frames: Vec<u8>,
    /// One for each frame, and one for the end.
    starts: Vec<Start>,
    recent: Box<[Mutex<Option<Frame>>; RECENT_FRAMES]>,
}

#[derive(Clone, Copy, Default)]
struct Start {
    in_text: usize,
    in_frames: usize,
}

#[derive(Clone)]
struct Frame {
    number: usize,
    text: Arc<String>,
}

impl Text {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Packed(packed) => packed.starts.last().map_or(0, |end| end.in_text),
        }
    }

    /// `range` must start at a character. One that it ends in is left out, and so is what lies past the end.
    pub(crate) fn slice(&self, range: Range<usize>) -> Cow<'_, str> {
        match self {
            Self::Plain(text) => text[range.start..text.floor_char_boundary(range.end)].into(),
            Self::Packed(packed) => packed.slice(range.start..range.end.min(self.len())).into(),
        }
    }

    /// The line and the column, both from 1, of the byte before `offset`.
    pub(crate) fn position(&self, offset: usize) -> (usize, usize) {
        let mut line = 1;
        let mut line_start = 0;
        let mut start = 0;
        loop {
            let piece = self.slice(start..offset.min(start + (1 << 20)));
            if piece.is_empty() {
                return (line, offset - line_start);
            }
            line += piece.matches('\n').count();
            line_start = piece.rfind('\n').map_or(line_start, |at| start + at + 1);
            start += piece.len();
        }
    }

    /// As zstd frames.
    pub(crate) fn compressed(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Plain(text) => packer::compress(text).into(),
            Self::Packed(packed) => packed.frames.as_slice().into(),
        }
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            // Equal texts are cut and compressed alike.
            (Self::Packed(one), Self::Packed(other)) => one.frames == other.frames,
            _ => {
                self.len() == other.len()
                    && self.slice(0..self.len()) == other.slice(0..other.len())
            }
        }
    }
}

impl Packed {
    fn slice(&self, range: Range<usize>) -> String {
        let mut text = String::with_capacity(range.len());
        let mut number = self
            .starts
            .partition_point(|start| start.in_text <= range.start)
            - 1;
        while self.starts[number].in_text < range.end {
            let start = self.starts[number].in_text;
            let frame = self.frame(number);
            text += &frame
                [range.start.saturating_sub(start)..frame.floor_char_boundary(range.end - start)];
            number += 1;
        }
        text
    }

    fn frame(&self, number: usize) -> Arc<String> {
        let slot = || {
            self.recent[number % RECENT_FRAMES]
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        if let Some(frame) = slot().clone().filter(|frame| frame.number == number) {
            return frame.text;
        }
        let [start, end] = [self.starts[number], self.starts[number + 1]];
        let bytes = zstd::bulk::decompress(
            &self.frames[start.in_frames..end.in_frames],
            end.in_text - start.in_text,
        );
        let text = Arc::new(
            String::from_utf8(bytes.expect("it was compressed here")).expect("it was text then"),
        );
        *slot() = Some(Frame {
            number,
            text: text.clone(),
        });
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pack(bytes: &[u8], piece: usize) -> Text {
        let mut packer = Packer::default();
        assert!(bytes.chunks(piece).all(|piece| packer.push(piece)));
        packer.finish().unwrap()
    }

    #[test]
    fn any_slice_is_that_of_the_plain_text_however_the_bytes_came() {
        let mut random = fastrand::Rng::with_seed(1);
        let characters =
            std::iter::repeat_with(|| random.choice(['a', '\n', 'é', '€', '😀']).unwrap());
        let whole = String::from_iter(['{'].into_iter().chain(characters.take(2_500_000)));
        let packed = pack(format!("\u{feff}{whole}").as_bytes(), 70_001);
        assert!(packed == pack(whole.as_bytes(), usize::MAX));
        assert!(packed != pack(format!("{whole} ").as_bytes(), usize::MAX));
        assert_eq!(
            zstd::decode_all(&*packed.compressed()).unwrap(),
            whole.as_bytes()
        );

        let plain = Text::Plain(whole.clone());
        for _ in 0..200 {
            let start = whole.floor_char_boundary(random.usize(..=whole.len()));
            let range = start..start + random.usize(..300_000);
            assert_eq!(packed.slice(range.clone()), plain.slice(range));
        }
        let before = &whole[..whole.floor_char_boundary(3_000_000)];
        let column = before.len() - before.rfind('\n').unwrap() - 1;
        assert_eq!(
            packed.position(before.len()),
            (before.split('\n').count(), column)
        );
    }
}
