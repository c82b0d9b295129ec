//! `authorized_keys`.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use ring::digest::{SHA256, digest};

use super::{Entry, changed, statements};

#[derive(PartialEq)]
struct Key {
    options: String,
    comment: String,
}

pub(super) fn describe(folder: &str, before: &str, after: &str) -> Vec<String> {
    let home = folder.strip_suffix("/.ssh");
    let owner = home
        .and_then(|home| home.rsplit('/').next())
        .map(|user| format!(" for {user}"))
        .unwrap_or_default();
    let [before, after] = [before, after].map(|text| statements(text).filter_map(parse));
    let sentence = |Entry { key, before, after }: Entry<String, Key>| {
        let [old, new] =
            [&before, &after].map(|keys| Vec::from_iter(keys.iter().map(|key| &key.options)));
        let news = match (before.first(), after.first()) {
            (None, _) => "added",
            (_, None) => "removed",
            _ if old.len() != new.len() => "listed another number of times",
            _ if old != new => "has other options",
            _ => "has another comment",
        };
        let comment = after
            .iter()
            .chain(&before)
            .map(|key| &key.comment)
            .find(|it| !it.is_empty());
        let comment = comment
            .map(|comment| format!(" ({comment})"))
            .unwrap_or_default();
        format!("key {key} {news}{owner}{comment}")
    };
    changed(before, after).map(sentence).collect()
}

/// The fingerprint as OpenSSH shows it, and the rest of the line.
fn parse(line: &str) -> Option<(String, Key)> {
    let from_type = |options: &str, rest: &str| {
        let mut words = rest.split_whitespace();
        let (kind, blob) = (words.next()?, BASE64_STANDARD.decode(words.next()?).ok()?);
        let key = Key {
            options: options.to_owned(),
            comment: Vec::from_iter(words).join(" "),
        };
        let fingerprint = BASE64_STANDARD_NO_PAD.encode(digest(&SHA256, &blob));
        blob.get(4..)?
            .starts_with(kind.as_bytes())
            .then(|| (format!("SHA256:{fingerprint}"), key))
    };
    from_type("", line).or_else(|| {
        let (options, rest) = line.split_at(end_of_options(line)?);
        from_type(options, rest)
    })
}

/// A quoted option may hold anything, even the text of another key.
fn end_of_options(line: &str) -> Option<usize> {
    let mut is_quoted = false;
    let mut previous = ' ';
    for (position, character) in line.char_indices() {
        match character {
            '"' if previous != '\\' => is_quoted = !is_quoted,
            ' ' | '\t' if !is_quoted => return Some(position),
            _ => {}
        }
        previous = character;
    }
    None
}
