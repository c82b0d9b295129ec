//! A public SSH key, as on a line of an authorized_keys file.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};

pub(crate) struct Key<'a> {
    /// Sorted.
    pub options: Vec<&'a str>,
    pub algorithm: &'a str,
    /// In the one encoding that a fingerprint is taken of.
    pub data: Vec<u8>,
}

impl<'a> Key<'a> {
    pub(crate) fn parse(line: &'a str) -> Option<Self> {
        let line = Some(line.split('\r').next()?.trim()).filter(|line| !line.starts_with('#'))?;
        Self::after_options(line).or_else(|| {
            let options = split_unquoted(line, &[' ', '\t']).next()?;
            let mut key = Self::after_options(&line[options.len()..])?;
            key.options = split_unquoted(options, &[','])
                .filter(|option| !option.is_empty())
                .collect();
            key.options.sort_unstable();
            Some(key)
        })
    }

    fn after_options(text: &'a str) -> Option<Self> {
        let mut words = text.split_ascii_whitespace();
        let algorithm = words.next()?;
        let encoded = words.next()?;
        // sshd takes the name of an RSA signature for that of the key.
        let algorithm = if matches!(algorithm, "rsa-sha2-256" | "rsa-sha2-512") {
            "ssh-rsa"
        } else {
            algorithm
        };
        let data = canonical(algorithm, BASE64_STANDARD.decode(encoded).ok()?)?;
        Some(Self {
            options: Vec::new(),
            algorithm,
            data,
        })
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&describe(self.algorithm, &self.data))
    }
}

/// A type and a fingerprint, as `unlisted` holds them.
pub(crate) fn describe(algorithm: &str, data: &[u8]) -> String {
    format!(
        "{algorithm} SHA256:{}",
        BASE64_STANDARD_NO_PAD.encode(muster_link::sha256(data))
    )
}

fn split_unquoted<'a>(text: &'a str, separators: &[char]) -> impl Iterator<Item = &'a str> {
    let mut is_quoted = false;
    let mut previous = ' ';
    text.split(move |c| {
        is_quoted ^= std::mem::replace(&mut previous, c) != '\\' && c == '"';
        !is_quoted && separators.contains(&c)
    })
}

/// None unless `data` is a whole key of `algorithm`. sshd accepts numbers padded with zeros, so
/// without this a key could come back in disguise.
fn canonical(algorithm: &str, data: Vec<u8>) -> Option<Vec<u8>> {
    let (name, mut rest) = take_field(&data)?;
    let (field_count, are_numbers) = match algorithm {
        _ if name != algorithm.as_bytes() => return None,
        "ssh-ed25519" => (1, false),
        "ssh-rsa" => (2, true),
        "ssh-dss" => (4, true),
        "ecdsa-sha2-nistp256"
        | "ecdsa-sha2-nistp384"
        | "ecdsa-sha2-nistp521"
        | "sk-ssh-ed25519@openssh.com" => (2, false),
        "sk-ecdsa-sha2-nistp256@openssh.com" => (3, false),
        _ => return algorithm.ends_with("-cert-v01@openssh.com").then_some(data),
    };
    let mut encoded = data[..data.len() - rest.len()].to_vec();
    for _ in 0..field_count {
        let mut field;
        (field, rest) = take_field(rest)?;
        while are_numbers && matches!(field, [0, ..0x80, ..]) {
            field = &field[1..];
        }
        encoded.extend((field.len() as u32).to_be_bytes().iter().chain(field));
    }
    rest.is_empty().then_some(encoded)
}

fn take_field(data: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = data.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rsa(exponent: &[u8]) -> String {
        let fields = [b"ssh-rsa", exponent, &[0, 0x80, 1]];
        let data = fields
            .map(|field| [&(field.len() as u32).to_be_bytes(), field].concat())
            .concat();
        format!("ssh-rsa {}", BASE64_STANDARD.encode(data))
    }

    #[test]
    fn a_key_has_one_identity() {
        let identity = |line: &str| Key::parse(line).map(|key| key.to_string());
        let plain = rsa(&[1, 0, 1]);
        assert!(identity(&plain).is_some());
        assert_eq!(identity(&rsa(&[0, 0, 1, 0, 1])), identity(&plain));
        assert_eq!(
            identity(&plain.replace("ssh-rsa", "rsa-sha2-512")),
            identity(&plain)
        );
        for broken in [
            format!("# {plain}"),
            plain.replace("ssh-rsa", "ssh-dss"),
            plain[..plain.len() - 4].to_owned(),
        ] {
            assert_eq!(identity(&broken), None, "{broken}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn options_and_comments_do_not_hide_a_key(
            mut options in prop::collection::vec(r#"[a-z-]{1,8}(="([a-z ,#=]|\\"){0,8}")?"#, 0..4),
            comment in "[ -~]{0,12}",
        ) {
            let line = format!(" {}\t{} {comment}\r", options.join(","), rsa(&[3]));
            options.sort();
            prop_assert_eq!(Key::parse(&line).unwrap().options, options);
        }
    }
}
