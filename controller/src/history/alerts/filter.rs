//! What one channel is to hear of. To it, the project has only those hosts and that drift.

use muster_drift::waiver::waives;
use muster_drift::words::shorten;
use muster_drift::{HostPattern, SubjectFilter};
use muster_proto::{AlertFilter, DifferenceRecord, History, HostRecord, Severity};
use wildmatch::WildMatch;

use super::Kind;
use crate::history::view;

/// The default takes everything.
#[derive(Default)]
pub(crate) struct Filter {
    hosts: Option<HostPattern>,
    subjects: SubjectFilter,
    severities: Vec<Severity>,
    kinds: Option<Vec<Kind>>,
}

/// A filter, for one version of a history.
pub(super) struct Lens<'a> {
    pub history: &'a History,
    filter: &'a Filter,
    hosts: Option<HostPattern>,
}

impl Filter {
    pub(crate) fn parse(filter: Option<&AlertFilter>) -> Result<Self, String> {
        let Some(filter) = filter else {
            return Ok(Self::default());
        };
        let is_plain =
            |name: &&String| name.starts_with(|c: char| c.is_alphanumeric() || "_*".contains(c));
        if let Some(name) = filter.groups.iter().find(|name| !is_plain(name)) {
            return Err(format!(
                "`groups`: {:?} is no group's name. Patterns go in `hosts`",
                shorten(name, 64)
            ));
        }
        let terms = [&filter.hosts[..], &filter.groups].concat();
        let hosts = (!terms.is_empty()).then(|| HostPattern::from_list(&terms));
        let kinds: Vec<Vec<Kind>> = filter
            .types
            .iter()
            .map(|it| kinds(it))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            hosts: hosts.transpose().map_err(|it| format!("`hosts`: {it}"))?,
            subjects: SubjectFilter::parse(&filter.subjects)
                .map_err(|it| format!("`subjects`: {it}"))?,
            severities: filter
                .severities
                .iter()
                .map(|it| severity(it))
                .collect::<Result<_, _>>()?,
            kinds: (!kinds.is_empty()).then(|| kinds.concat()),
        })
    }

    pub(crate) fn takes(&self, kind: Kind) -> bool {
        kind == Kind::More
            || self
                .kinds
                .as_ref()
                .is_none_or(|kinds| kinds.contains(&kind))
    }

    /// Whether it takes all new drift of this severity, wherever and whatever that is.
    pub(crate) fn takes_all_of(&self, severity: Severity) -> bool {
        self.takes(Kind::New)
            && self.hosts.is_none()
            && self.subjects.0.is_empty()
            && self.has_severity(severity)
    }

    fn has_severity(&self, severity: Severity) -> bool {
        self.severities.is_empty() || self.severities.contains(&severity)
    }

    pub(super) fn on<'a>(&'a self, history: &'a History) -> Lens<'a> {
        Lens {
            history,
            filter: self,
            hosts: self
                .hosts
                .as_ref()
                .map(|it| it.within(history.groups.as_ref())),
        }
    }
}

fn severity(name: &str) -> Result<Severity, String> {
    Severity::from_str_name(&format!("SEVERITY_{}", name.to_uppercase())).ok_or_else(|| {
        format!(
            "`severities`: {:?} is none of high, medium and low",
            shorten(name, 64)
        )
    })
}

fn kinds(glob: &str) -> Result<Vec<Kind>, String> {
    let pattern = WildMatch::new_case_insensitive(glob);
    let kinds = Vec::from_iter(
        Kind::ALL
            .into_iter()
            .filter(|kind| pattern.matches(&kind.name())),
    );
    if kinds.is_empty() {
        return Err(format!(
            "`types`: {:?} matches no type of alert. Try drift.new, or 'hosts.*'",
            shorten(glob, 64)
        ));
    }
    Ok(kinds)
}

/// The alerts of a package speak for all that it explains.
pub(super) fn is_news(record: &DifferenceRecord) -> bool {
    !waives(record.waiver.as_ref()) && !record.is_held && !record.is_expected
}

impl<'a> Lens<'a> {
    pub(super) fn hosts(&self) -> impl Iterator<Item = &'a HostRecord> {
        self.history.hosts.iter().filter(|host| self.has_host(host))
    }

    pub(super) fn has_host(&self, host: &HostRecord) -> bool {
        self.hosts
            .as_ref()
            .is_none_or(|hosts| hosts.matches(&host.name))
    }

    pub(super) fn is_told_of(&self, host: &HostRecord, record: &DifferenceRecord) -> bool {
        let cause = self.history.causes.get(&record.cause);
        is_news(record)
            && self.has_host(host)
            && self
                .filter
                .subjects
                .includes(view::subject(self.history, record))
            && self
                .filter
                .has_severity(cause.map_or(record.severity(), |it| it.severity()))
    }
}
