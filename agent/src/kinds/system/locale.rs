//! `conn3x_locale`: the system's `LANG`.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, command, files};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_locale",
    attributes: &["in_sync", "name"],
    reads: "`LANG` in `/etc/default/locale`, or without update-locale in `/etc/locale.conf`",
    tested: Tested::Real("files from update-locale"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.required("name")?;
    let [debians, systemds] =
        ["/etc/default/locale", "/etc/locale.conf"].map(|path| (path, files::text(facts, path)));
    let has_update_locale = command::ask(facts, None, b"command -v update-locale".into())?.0 == 0;
    let (path, text) = if has_update_locale { debians } else { systemds };
    let text = text?;
    let found = text
        .lines()
        .filter_map(|line| line.trim().strip_prefix("LANG="))
        .map(|it| it.trim_matches(['"', '\'']));

    let mut findings = Findings::default();
    if found.clone().next().map(normalise) != Some(normalise(name)) {
        findings.compare_first("LANG", name, found);
    }
    if !text.is_empty() {
        findings.are_from(path);
    }
    findings.conclude(stored)
}

/// `en_US.UTF-8` and `en_US.utf8` are one locale.
fn normalise(locale: &str) -> String {
    let (name, modifier) = locale.split_at(locale.find('@').unwrap_or(locale.len()));
    let (language, codeset) = name.split_at(name.find('.').unwrap_or(name.len()));
    format!(
        "{language}{}{modifier}",
        codeset.to_lowercase().replace('-', "")
    )
}
