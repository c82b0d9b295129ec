//! OpenTofu addresses: `module.edge["eu"].conn3x_file.web__motd["web1"]`.

use std::fmt::{self, Write};

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Number(u64),
    Text(String),
}

impl Key {
    pub(crate) fn from_json(key: &Value) -> Option<Self> {
        key.as_str()
            .map(|text| Self::Text(text.to_owned()))
            .or(key.as_u64().map(Self::Number))
    }
}

/// One dot-separated part of an address, with its key if it has one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub name: String,
    pub key: Option<Key>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Address(pub Vec<Segment>);

impl Address {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let mut segments = Vec::new();
        let mut rest = text;
        loop {
            let end = rest
                .find(|c: char| !(c.is_alphanumeric() || c == '_' || c == '-'))
                .unwrap_or(rest.len());
            if end == 0 {
                return Err("a name is missing");
            }
            let name = rest[..end].to_owned();
            rest = &rest[end..];
            let key = match rest.strip_prefix('[') {
                Some(inside) => {
                    let (key, after) = parse_key(inside)?;
                    rest = after.strip_prefix(']').ok_or("a `]` is missing")?;
                    Some(key)
                }
                None => None,
            };
            segments.push(Segment { name, key });
            if rest.is_empty() {
                return Ok(Self(segments));
            }
            rest = rest.strip_prefix('.').ok_or("a `.` is missing")?;
        }
    }

    pub(crate) fn push(&mut self, name: &str) {
        self.0.push(Segment {
            name: name.to_owned(),
            key: None,
        });
    }

    /// The form that `dependencies` uses.
    pub(crate) fn without_keys(&self) -> String {
        let names: Vec<&str> = self.0.iter().map(|part| part.name.as_str()).collect();
        names.join(".")
    }
}

/// The address of a keyed instance in the root module.
pub fn instance_address(kind: &str, name: &str, key: &str) -> String {
    format!("{kind}.{name}{}", Key::Text(key.to_owned()))
}

/// Whether the address `outer` is `inner` or encloses it, both as muster spells them. Only the last
/// part of `outer` covers every key.
pub(crate) fn encloses(outer: &str, inner: &str) -> bool {
    inner
        .strip_prefix(outer)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

fn parse_key(text: &str) -> Result<(Key, &str), &'static str> {
    let Some(quoted) = text.strip_prefix('"') else {
        let end = text.find(']').unwrap_or(text.len());
        let number = text[..end].parse().map_err(
            |_| "a key must be a number or stand in double quotes (has your shell removed them?)",
        )?;
        return Ok((Key::Number(number), &text[end..]));
    };
    let mut key = String::new();
    let mut chars = quoted.chars();
    loop {
        match chars.next().ok_or("a closing `\"` is missing")? {
            '"' => return Ok((Key::Text(key), chars.as_str())),
            '\\' => key.push(unescape(&mut chars).ok_or("a key has an invalid `\\` escape")?),
            // `$${` and `%%{` stand for `${` and `%{`.
            c @ ('$' | '%') if chars.as_str().starts_with(&format!("{c}{{")) => {}
            c => key.push(c),
        }
    }
}

fn unescape(chars: &mut std::str::Chars<'_>) -> Option<char> {
    let digits = match chars.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        c @ ('"' | '\\') => return Some(c),
        'u' => 4,
        'U' => 8,
        _ => return None,
    };
    let code: String = chars.take(digits).collect();
    char::from_u32(u32::from_str_radix(&code, 16).ok()?)
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "[{number}]"),
            Self::Text(text) if text.bytes().all(is_plain) => write!(f, "[\"{text}\"]"),
            Self::Text(text) => write!(f, "[\"{}\"]", escape(text)),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, part) in self.0.iter().enumerate() {
            if position > 0 {
                f.write_char('.')?;
            }
            f.write_str(&part.name)?;
            part.key.iter().try_for_each(|key| key.fmt(f))?;
        }
        Ok(())
    }
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._/".contains(&byte)
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' | '"' | '\\' => escaped.extend(c.escape_default()),
            c if c.is_control() => escaped += &format!("\\u{:04x}", u32::from(c)),
            c => escaped.push(c),
        }
    }
    escaped.replace("${", "$${").replace("%{", "%%{")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn contains(outer: &str, inner: &str) -> bool {
        encloses(&Address::parse(outer).unwrap().to_string(), inner)
    }

    #[test]
    fn only_the_last_part_covers_every_key() {
        let step = r#"module.edge["eu"].conn3x_file.motd["web1"]"#;
        assert!(contains("module.edge", step));
        assert!(contains(r#"module.edge["eu"]"#, step));
        assert!(contains(r#"module.edge["eu"].conn3x_file.motd"#, step));
        assert!(contains(step, step));
        assert!(!contains(r#"module.edge["us"]"#, step));
        assert!(!contains("module.edge.conn3x_file.motd", step));
        assert!(!contains("module.edg", step));
        assert!(!contains("conn3x_file.motd", step));
    }

    #[test]
    fn a_key_without_quotes_points_at_the_shell() {
        assert!(
            Address::parse("conn3x_file.motd[web1]")
                .unwrap_err()
                .contains("shell")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_key_survives_printing(key in r#"([$%{}"\\\].\n\x1b]|\PC){0,12}"#) {
            let address = Address(vec![Segment { name: "a".into(), key: Some(Key::Text(key)) }]);
            let printed = address.to_string();
            prop_assert!(!printed.contains(char::is_control));
            prop_assert_eq!(Address::parse(&printed), Ok(address));
        }

        #[test]
        fn what_parses_prints_to_the_same_address(text in r#"[a1é.\[\]"\\u$ {]{0,14}"#) {
            if let Ok(address) = Address::parse(&text) {
                prop_assert_eq!(Address::parse(&address.to_string()), Ok(address));
            }
        }
    }
}
