//! `conn3x_replace`: whether a substitution would change a file.

use std::ops::Range;
use std::sync::Arc;

use crate::kinds::shared::edit::{self, MissingFile};
use crate::kinds::shared::go_regexp::GoRegexp;
use crate::kinds::shared::{Findings, Kind, Refreshed, Stored};
use crate::probe::{Facts, Read, Stop};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_replace",
    attributes: &["after", "before", "regexp", "replace"],
    shared_attributes: edit::ATTRIBUTES,
    reads: "Whether replacing every match, between `after` and `before`, changes anything",
    tested: edit::TESTED,
    read,
    is_public: true,
    ..Kind::DEFAULT
};

const MAX_RESULT_BYTES: usize = 64 << 20;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    let substitution = Substitution::new(stored)?;
    edit::read(stored, facts, MissingFile::IsDrift, |text, findings| {
        let mut replaced = Findings::default();
        let edited = substitution.apply(text, &mut replaced)?;
        if edited == text {
            return Ok(());
        }
        if substitution.apply(&edited, &mut Findings::default())? != edited {
            return Err(Stop::failed(format!(
                "`regexp` would still match in {path} after it is replaced"
            )));
        }
        *findings = replaced;
        Ok(())
    })
}

struct Substitution<'a> {
    regexp: Arc<GoRegexp>,
    template: &'a str,
    /// A pattern, and the group of it that is the part of the file to work on.
    region: Option<(Arc<GoRegexp>, usize)>,
}

impl<'a> Substitution<'a> {
    fn new(stored: Stored<'a>) -> Read<Self> {
        let region = match (stored.argument("after")?, stored.argument("before")?) {
            (None, None) => None,
            (None, Some(before)) => Some((
                GoRegexp::new("before", &format!("(?s)(.*)(?:{before})"))?,
                1,
            )),
            (Some(after), before) => {
                let group = GoRegexp::new("after", after)?.regex.captures_len();
                let rest = before.map_or("(.*)".to_owned(), |before| format!("(.*?)(?:{before})"));
                Some((
                    GoRegexp::new("before", &format!("(?s)(?:{after}){rest}"))?,
                    group,
                ))
            }
        };
        let regexp = GoRegexp::new("regexp", &format!("(?m){}", stored.required("regexp")?))?;
        Ok(Self {
            regexp,
            template: stored.text("replace")?.unwrap_or_default(),
            region,
        })
    }

    fn region(&self, text: &str) -> Option<Range<usize>> {
        match &self.region {
            Some((pattern, group)) => Some(pattern.regex.captures(text)?.get(*group)?.range()),
            None => Some(0..text.len()),
        }
    }

    fn apply(&self, text: &str, findings: &mut Findings) -> Read<String> {
        let Some(region) = self.region(text) else {
            return Ok(text.to_owned());
        };
        let mut edited = String::new();
        let mut copied = 0;
        for captures in self.regexp.regex.captures_iter(&text[region.clone()]) {
            let matched = captures.get_match();
            let replacement = self.regexp.expand(self.template, &captures);
            findings.compare("match", &replacement, matched.as_str());
            edited.extend([&text[copied..region.start + matched.start()], &replacement]);
            copied = region.start + matched.end();
            if edited.len() > MAX_RESULT_BYTES {
                return Err(Stop::failed(
                    "replacing would make the file larger than 64 MiB",
                ));
            }
        }
        Ok(edited + &text[copied..])
    }
}
