//! Names on a host are bytes, and in a baseline or a report they are text.
//!
//! A byte that is not UTF-8 is written `\xff`. A backslash is written `\x5c` only where it would read as such an
//! escape, so that nearly every name stays as it is and no two names share a spelling.

use std::borrow::Cow;
use std::fmt::Write;

pub fn encode(bytes: &[u8]) -> String {
    let mut name = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        let text = chunk.valid();
        for (position, character) in text.char_indices() {
            match escaped_byte(&text.as_bytes()[position..]) {
                Some(_) => name.push_str(r"\x5c"),
                None => name.push(character),
            }
        }
        for byte in chunk.invalid() {
            _ = write!(name, r"\x{byte:02x}");
        }
    }
    name
}

pub fn decode(name: &str) -> Cow<'_, [u8]> {
    let mut rest = name.as_bytes();
    if !rest.contains(&b'\\') {
        return rest.into();
    }
    let mut bytes = Vec::new();
    while let Some(&first) = rest.first() {
        let (byte, length) = escaped_byte(rest).map_or((first, 1), |byte| (byte, 4));
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes.into()
}

/// The byte that the escape at the start of `text` stands for.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let digits = text.strip_prefix(br"\x")?.get(..2)?;
    let mut byte = [0];
    hex::decode_to_slice(digits, &mut byte).ok()?;
    let is_escape = !byte[0].is_ascii() || byte[0] == b'\\';
    (is_escape && !digits.iter().any(u8::is_ascii_uppercase)).then_some(byte[0])
}

/// Whether the path `name` is `directory`, or lies below it.
pub fn is_within(name: &str, directory: &str) -> bool {
    let rest = name.strip_prefix(directory.trim_end_matches('/'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_must_be_is_escaped() {
        assert_eq!(encode(b"caf\xe9"), r"caf\xe9");
        assert_eq!(encode(br"caf\xe9"), r"caf\x5cxe9");
        assert_eq!(encode(r"café dev\x2dsda".as_bytes()), r"café dev\x2dsda");
    }

    #[test]
    fn every_name_comes_back() {
        let mut random = fastrand::Rng::with_seed(16);
        let alphabet = b"\\\\xx5ce9C\xe9\xc3\xa9/";
        for _ in 0..20_000 {
            let length = random.usize(..12);
            let bytes =
                Vec::from_iter((0..length).map(|_| alphabet[random.usize(..alphabet.len())]));
            assert_eq!(decode(&encode(&bytes)), bytes);
        }
    }
}
