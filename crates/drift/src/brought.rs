//! A package's change as one entry, with the files, units and accounts that it brought.

use std::collections::{BTreeSet, HashMap};

use muster_proto::{Severity, Tie};

use crate::difference::Difference;
use crate::identity::CauseId;
use crate::outcome::{HostId, Outcomes};
use crate::words::{count, some_of};

const MAX_NAMES: usize = 3;

/// The differences that each package's change on each host holds.
pub struct Held<'a>(HashMap<(HostId<'a>, CauseId), Vec<&'a Difference<'a>>>);

/// What one change to a package brought, over all its hosts.
#[derive(Default)]
pub struct Brought<'a> {
    pub subjects: BTreeSet<&'a str>,
    /// Those of them that are of high severity even so.
    pub high: BTreeSet<&'a str>,
    /// Something in it had too few peers to be checked against.
    pub is_unconfirmed: bool,
}

impl<'a> Outcomes<'a> {
    pub fn held(&'a self) -> Held<'a> {
        let mut held: HashMap<_, Vec<_>> = HashMap::new();
        for difference in self.differences() {
            if let Some(cause) = difference.package_cause().filter(|_| difference.is_held) {
                held.entry((HostId::of(difference.step), cause))
                    .or_default()
                    .push(difference);
            }
        }
        Held(held)
    }
}

impl<'a> Held<'a> {
    /// It is empty unless these are changes to a package.
    pub fn by(&self, differences: &[&'a Difference<'a>]) -> Brought<'a> {
        let mut brought = Brought::default();
        let keys = differences
            .iter()
            .map(|it| (HostId::of(it.step), it.delta.cause));
        for difference in keys.filter_map(|key| self.0.get(&key)).flatten() {
            brought.subjects.insert(difference.subject());
            if difference.severity() == Severity::High {
                brought.high.insert(difference.subject());
            }
            brought.is_unconfirmed |= difference
                .judgement
                .is_some_and(|it| it.tie == Tie::Unconfirmed);
        }
        brought
    }
}

impl Brought<'_> {
    /// Such as "41 files, 1 unit". None if there is nothing.
    pub fn amounts(&self) -> Option<String> {
        let amounts = ["file", "unit", "user", "group"]
            .into_iter()
            .filter_map(|class| {
                let own = self
                    .subjects
                    .iter()
                    .filter(|it| it.split(':').next() == Some(class));
                Some(own.count())
                    .filter(|number| *number > 0)
                    .map(|number| count(number, class))
            });
        Some(Vec::from_iter(amounts).join(", ")).filter(|text| !text.is_empty())
    }

    /// What a reader must not miss.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.high.is_empty() {
            warnings.push(format!(
                "of high severity: {}",
                some_of(&Vec::from_iter(&self.high), MAX_NAMES)
            ));
        }
        if self.is_unconfirmed {
            warnings.push("too few peers with this version to check against".into());
        }
        warnings
    }

    /// All of it in a few lines, which name `most` subjects.
    pub fn lines(&self, most: usize) -> Vec<String> {
        let names = some_of(&Vec::from_iter(&self.subjects), most);
        let summary = self
            .amounts()
            .map(|amounts| format!("with {amounts}: {names}"));
        summary.into_iter().chain(self.warnings()).collect()
    }
}

impl Difference<'_> {
    /// Such as "openssl 3.0.15 to 3.0.17", for an upgrade or a package that one needs.
    pub fn upgrade(&self) -> Option<String> {
        let name = self.package().filter(|_| self.is_of_upgrade())?;
        let version = self.delta.attribute("installed_version")?;
        // rpm's way of saying that there is no epoch.
        let [before, after] = [&version.before, &version.after].map(|it| {
            it.as_text()
                .map(|text| text.strip_prefix("0:").unwrap_or(text))
        });
        Some(match before {
            Some(before) => format!("{name} {before} to {}", after?),
            None => format!(
                "{name} {} (new, for {})",
                after?,
                self.explaining_package()?
            ),
        })
    }
}
