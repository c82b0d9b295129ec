//! An `http` or `https` address.

use std::fmt;
use std::str::FromStr;

use http::Uri;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use url::{Position, Url};

/// What cannot stand in a request line.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

#[derive(Clone)]
pub struct Address {
    url: Url,
    /// Without the login. Unlike `url`, it keeps `.` and `..` in its path, as Go does.
    uri: Uri,
}

impl FromStr for Address {
    /// It quotes nothing of the address.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let url = Url::parse(text).map_err(|error| error.to_string())?;
        let (_, rest) = text
            .split_once("://")
            .filter(|_| matches!(url.scheme(), "http" | "https"))
            .ok_or("it must start with http:// or https://")?;
        let rest = rest.split('#').next().unwrap_or_default();
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if authority.is_empty() || authority.contains('\\') {
            return Err("it names no host".into());
        }
        let uri = format!(
            "{}://{}{}{}",
            url.scheme(),
            &url[Position::BeforeHost..Position::AfterPort],
            if target.starts_with('/') { "" } else { "/" },
            utf8_percent_encode(target, ESCAPED)
        );
        let uri = uri.parse::<Uri>().map_err(|error| error.to_string())?;
        Ok(Self { url, uri })
    }
}

/// Leaves out what may be secret: the login and the query.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.url.origin().ascii_serialization();
        write!(f, "{origin}{}", self.uri.path())
    }
}

impl Address {
    pub(crate) fn uri(&self) -> &Uri {
        &self.uri
    }

    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    /// The host, and the port unless it is the scheme's own.
    pub(super) fn authority(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    pub(super) fn is_https(&self) -> bool {
        self.url.scheme() == "https"
    }

    pub(super) fn login(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        login_in(&self.url)
    }

    /// `value` must need no escape.
    pub(crate) fn with_parameter(&self, name: &str, value: &str) -> Result<Self, String> {
        let separator = if self.uri.query().is_some() { '&' } else { '?' };
        let uri = format!("{}{separator}{name}={value}", self.uri).parse::<Uri>();
        Ok(Self {
            url: self.url.clone(),
            uri: uri.map_err(|error| error.to_string())?,
        })
    }

    pub(super) fn join(&self, location: &str) -> Option<Self> {
        self.url.join(location).ok()?.as_str().parse().ok()
    }

    /// Stricter than Go, which also tells subdomains, and goes from TLS to plain text.
    pub(super) fn shares_credentials_with(&self, next: &Self) -> bool {
        self.url.host() == next.url.host() && (next.is_https() || !self.is_https())
    }
}

/// The user and the password, with their escapes undone.
pub(super) fn login_in(url: &Url) -> Option<(Vec<u8>, Vec<u8>)> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let decoded = |text| percent_decode_str(text).collect();
    Some((
        decoded(url.username()),
        decoded(url.password().unwrap_or_default()),
    ))
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_path_is_sent_as_it_is_written() {
        for (text, sent) in [
            ("HTTP://Host:80", "http://host/"),
            ("http://u:p@h?a=b c#d", "http://h/?a=b%20c"),
            (
                "https://[::1]:8/a/../é/%2F",
                "https://[::1]:8/a/../%C3%A9/%2F",
            ),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().uri.to_string(), sent);
        }
        for text in ["ftp://h/", "http:h", "http:///h", "http://h\\@i/", "h/a"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn credentials_stay_with_their_host_and_with_tls() {
        let shares = |from: &str, to| {
            let from: Address = from.parse().unwrap();
            from.shares_credentials_with(&from.join(to).unwrap())
        };
        assert!(shares("http://a/b", "/c"));
        assert!(shares("http://a/b", "https://A:8443/c"));
        assert!(!shares("https://a/b", "http://a/b"));
        assert!(!shares("http://a/b", "//sub.a/b"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_password_arrives_and_is_not_shown(password: Vec<u8>, rest in "[/?#]\\PC*") {
            let escaped = percent_encode(&password, NON_ALPHANUMERIC);
            let address: Address = format!("http://ci:{escaped}@h{rest}").parse().unwrap();
            prop_assert_eq!(address.login(), Some((b"ci".to_vec(), password.clone())));
            prop_assert!(address.to_string().starts_with("http://h/"));
        }
    }
}
