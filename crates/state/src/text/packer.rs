//! Compresses a state as its bytes come, on all cores, and refuses early what cannot be one.

use std::io::{self, Read};

use muster_files as files;
use rayon::prelude::*;

use super::{Packed, Start, Text};
use crate::error::Problem;

pub(crate) const MAX_BYTES: u64 = 8 << 30;
/// A state shrinks to a twentieth, so this stops only noise.
const MAX_HELD_BYTES: usize = 1536 << 20;

const FRAME_BYTES: usize = 128 << 10;
const BATCH_BYTES: usize = 32 * FRAME_BYTES;

const UTF8_MARK: &[u8] = "\u{feff}".as_bytes();
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

#[derive(Default)]
pub(crate) struct Packer {
    pending: Vec<u8>,
    frames: Vec<u8>,
    /// Of each frame.
    starts: Vec<Start>,
    packed_bytes: usize,
    problem: Option<Problem>,
}

pub(super) fn compress(text: &str) -> Vec<u8> {
    zstd::bulk::compress(text.as_bytes(), 1).expect("memory takes any write")
}

impl Packer {
    pub(crate) fn read(mut source: impl Read) -> Result<Text, Problem> {
        let mut packer = Self::default();
        let mut piece = vec![0; FRAME_BYTES];
        loop {
            match source.read(&mut piece) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
                Ok(count) if count > 0 && packer.push(&piece[..count]) => {}
                Ok(_) => return packer.finish(),
            }
        }
    }

    /// False once it wants no more. `finish` then says why.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> bool {
        if self.problem.is_none() {
            self.problem = self.take(bytes).err();
        }
        self.problem.is_none()
    }

    pub(crate) fn finish(mut self) -> Result<Text, Problem> {
        if let Some(problem) = self.problem {
            return Err(problem);
        }
        if self.is_utf16() {
            let (text, false) = files::decode(&self.pending) else {
                return Err(Problem::NotText);
            };
            return Ok(Text::Plain(text));
        }
        self.pack(0)?;
        self.starts.push(self.end());
        self.frames.shrink_to_fit();
        Ok(Text::Packed(Packed {
            frames: self.frames,
            starts: self.starts,
            recent: Box::new(std::array::from_fn(|_| Default::default())),
        }))
    }

    fn take(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        if (self.packed_bytes + self.pending.len() + bytes.len()) as u64 > MAX_BYTES {
            return Err(files::too_large(MAX_BYTES).into());
        }
        hold(&mut self.pending, bytes)?;
        if self.pending.len() >= BATCH_BYTES && !self.is_utf16() {
            self.pack(FRAME_BYTES)?;
        }
        Ok(())
    }

    /// As PowerShell saves it. Such a state is held whole.
    fn is_utf16(&self) -> bool {
        self.starts.is_empty()
            && UTF16_MARKS
                .iter()
                .any(|mark| self.pending.starts_with(mark))
    }

    fn end(&self) -> Start {
        Start {
            in_text: self.packed_bytes,
            in_frames: self.frames.len(),
        }
    }

    /// Leaves at most `spare` bytes pending.
    fn pack(&mut self, spare: usize) -> Result<(), Problem> {
        let mut pending = std::mem::take(&mut self.pending);
        let mut rest = pending.as_slice();
        if self.starts.is_empty() {
            rest = rest.strip_prefix(UTF8_MARK).unwrap_or(rest);
        }
        let mut pieces = Vec::new();
        while rest.len() > spare {
            pieces.push(rest.split_off(..frame_length(rest)).unwrap_or_default());
        }
        let frames: Result<Vec<_>, _> = pieces
            .par_iter()
            .map(|piece| str::from_utf8(piece).map(compress))
            .collect();
        let frames = frames.map_err(|_| Problem::NotText)?;
        let first = pieces
            .first()
            .and_then(|piece| piece.trim_ascii_start().first());
        if self.starts.is_empty() && first.is_some_and(|byte| *byte != b'{') {
            return Err(Problem::not_an_object());
        }
        for (piece, frame) in pieces.iter().zip(frames) {
            self.starts.push(self.end());
            self.packed_bytes += piece.len();
            hold(&mut self.frames, &frame)?;
        }
        pending.drain(..pending.len() - rest.len());
        self.pending = pending;
        Ok(())
    }
}

/// A frame does not end inside a character, of which the later bytes start with the bits 10.
fn frame_length(bytes: &[u8]) -> usize {
    let mut ends = (FRAME_BYTES - 3..=FRAME_BYTES).rev();
    let end = ends.find(|&end| bytes.get(end).is_none_or(|byte| byte >> 6 != 0b10));
    end.unwrap_or(FRAME_BYTES).min(bytes.len())
}

fn hold(held: &mut Vec<u8>, more: &[u8]) -> Result<(), Problem> {
    if held.len() + more.len() > MAX_HELD_BYTES || held.try_reserve(more.len()).is_err() {
        return Err(Problem::Other(format!(
            "does not fit in memory, where the limit is {} MiB once it is compressed. Check that this is the state file",
            MAX_HELD_BYTES >> 20
        )));
    }
    held.extend_from_slice(more);
    Ok(())
}
