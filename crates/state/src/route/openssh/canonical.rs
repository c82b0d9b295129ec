//! `CanonicalizeHostname`: finding a short name in one of several domains.

use std::net::IpAddr;

use muster_proto::Unread;

use super::keyword::Keyword;
use super::options::Options;
use super::unfollowed;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    No,
    UnlessProxied,
    Always,
}

/// None if it is turned off. Otherwise the files are read a second time, even if `host` stays.
pub(super) fn name(host: &str, options: &Options<'_>) -> Result<Option<String>, Unread> {
    let Some(directive) = options.get(Keyword::CanonicalizeHostname) else {
        return Ok(None);
    };
    let mode = directive.choice(&[
        ("no", Mode::No),
        ("yes", Mode::UnlessProxied),
        ("always", Mode::Always),
        ("false", Mode::No),
        ("true", Mode::UnlessProxied),
    ])?;
    if mode == Mode::No {
        return Ok(None);
    }
    let is_address = host.parse::<IpAddr>().is_ok() || host.contains(':');
    if is_address || (mode == Mode::UnlessProxied && options.is_proxied()) {
        return Ok(Some(host.to_owned()));
    }
    if let Some(rules) = options.active(Keyword::CanonicalizePermittedCNAMEs) {
        return Err(unfollowed(
            &rules.origin,
            "muster cannot follow CanonicalizePermittedCNAMEs",
        ));
    }
    let Some(candidates) = candidates(host, options)? else {
        return Ok(Some(host.to_owned()));
    };
    for candidate in candidates {
        let local = options.local.ok_or_else(|| {
            unfollowed(
                &directive.origin,
                "a project looks up no names for CanonicalizeHostname",
            )
        })?;
        if local.resolves(&format!("{candidate}.")) {
            return Ok(Some(candidate));
        }
    }
    match options.get(Keyword::CanonicalizeFallbackLocal) {
        Some(fallback) if !fallback.flag()? => {
            Err(fallback.unusable("is off, and the name is in none of the CanonicalDomains"))
        }
        _ => Ok(Some(host.to_owned())),
    }
}

/// None for a name with too many dots to be looked for.
fn candidates(host: &str, options: &Options<'_>) -> Result<Option<Vec<String>>, Unread> {
    if let Some(full_name) = host.strip_suffix('.') {
        return Ok(Some(vec![full_name.to_owned()]));
    }
    let max_dots = match options.get(Keyword::CanonicalizeMaxDots) {
        Some(limit) => (limit.word()?.parse()).map_err(|_| limit.unusable("is not a number"))?,
        None => 1,
    };
    if host.matches('.').count() > max_dots {
        return Ok(None);
    }
    let domains = match options.active(Keyword::CanonicalDomains) {
        Some(domains) => domains.words()?,
        None => &[],
    };
    let in_domain =
        |domain: &String| format!("{host}.{}", domain.trim_end_matches('.').to_lowercase());
    Ok(Some(domains.iter().map(in_domain).collect()))
}
