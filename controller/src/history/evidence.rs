//! What a history keeps of why things changed, and which differences their package's change stands for.

use std::collections::{HashMap, HashSet};

use muster_drift::waiver::waives;
use muster_drift::words::shorten;
use muster_drift::{Cause, Difference};
use muster_proto::{DifferenceRecord, Evidence, History, HostRecord, Severity, Tie};

use super::MAX_TEXT_CHARS;

/// Records that keep their leads: in all, and for each cause.
const MAX_WITH_LEADS: usize = 2000;
const MAX_WITH_LEADS_PER_CAUSE: usize = 20;
const MAX_LEADS: usize = 5;

pub(super) struct Keeper<'a> {
    /// The differences of a run whose leads there is room for: those of the worst causes.
    with_leads: HashSet<(&'a str, &'a str)>,
    /// The run has only some of the hosts.
    is_partial: bool,
}

impl<'a> Keeper<'a> {
    pub(super) fn of(causes: &[Cause<'a>], is_partial: bool) -> Self {
        let unheld = causes.iter().flat_map(|cause| {
            let differences = cause.differences.iter().copied().filter(|it| !it.is_held);
            differences.take(MAX_WITH_LEADS_PER_CAUSE)
        });
        Self {
            with_leads: unheld.take(MAX_WITH_LEADS).map(key).collect(),
            is_partial,
        }
    }

    /// `earlier` is the same difference at the last check. Its leads outlast the logs that they are from.
    pub(super) fn add_evidence(
        &self,
        record: &mut DifferenceRecord,
        difference: &Difference<'_>,
        earlier: Option<&DifferenceRecord>,
    ) {
        let mut evidence = difference.evidence();
        // One unanswered inquiry must not turn an upgrade into a hundred alerts.
        let lost_its_explanation =
            |it: &DifferenceRecord| it.explained_by().is_some() && evidence.provenance.is_none();
        // Nor may a forged file pass for a part of one, only because its peers were not read.
        let lost_its_peers =
            |it: &DifferenceRecord| self.is_partial && tie(it) == Some(Tie::Outlier);
        if let Some(earlier) = earlier.filter(|it| lost_its_explanation(it) || lost_its_peers(it)) {
            evidence = earlier.evidence.as_deref().cloned().unwrap_or_default();
            record.package_cause.clone_from(&earlier.package_cause);
            record.severity = earlier.severity;
            record.is_of_upgrade = earlier.is_of_upgrade;
            record.packages.clone_from(&earlier.packages);
        }
        let earlier = earlier.and_then(|record| record.evidence.as_deref());
        if let Some(earlier) = earlier.filter(|it| !it.leads.is_empty()) {
            evidence.changed_ms = earlier.changed_ms;
            evidence.is_named = earlier.is_named;
            evidence.leads.clone_from(&earlier.leads);
        }
        let has_room = self.with_leads.contains(&key(difference));
        evidence
            .leads
            .truncate(if has_room { MAX_LEADS } else { 0 });
        for lead in &mut evidence.leads {
            lead.text = shorten(&lead.text, MAX_TEXT_CHARS);
        }
        record.evidence = (evidence != Evidence::default()).then(|| evidence.into());
    }
}

fn key<'a>(difference: &'a Difference<'_>) -> (&'a str, &'a str) {
    (&difference.step.address, difference.subject())
}

/// Once waivers are judged. A package that is waived, or no longer open, must not hide what still counts as drift.
pub(super) fn hold(host: &mut HostRecord) {
    let is_waived = |record: &DifferenceRecord| waives(record.waiver.as_ref());
    let open = host
        .differences
        .iter()
        .map(|record| (record.cause.clone(), is_waived(record)));
    let is_cause_waived = HashMap::<String, bool>::from_iter(open);
    for record in &mut host.differences {
        let is_package_waived = is_cause_waived.get(&record.package_cause);
        record.is_held = is_package_waived
            .is_some_and(|is_package_waived| !is_package_waived || is_waived(record));
    }
}

/// Gives each open cause the severity of the worst difference that it stands for.
pub(super) fn rate(history: &mut History) {
    let mut worst: HashMap<&str, Severity> = HashMap::new();
    for record in history.hosts.iter().flat_map(|host| &host.differences) {
        let package = Some(&record.package_cause).filter(|_| record.is_held);
        for cause in [&record.cause]
            .into_iter()
            .chain(package)
            .filter(|_| record.severity.is_some())
        {
            let severity = worst.entry(cause).or_insert(Severity::Low);
            *severity = record.severity().max(*severity);
        }
    }
    for (id, severity) in worst {
        if let Some(cause) = history.causes.get_mut(id) {
            cause.set_severity(severity);
        }
    }
}

/// Whether some open difference was judged by what other hosts have.
pub(super) fn needs_peers(history: &History) -> bool {
    let records = history.hosts.iter().flat_map(|host| &host.differences);
    records
        .filter_map(tie)
        .any(|tie| tie.explains() || tie == Tie::Outlier)
}

fn tie(record: &DifferenceRecord) -> Option<Tie> {
    Some(record.evidence.as_ref()?.provenance.as_ref()?.tie())
}

pub(super) fn drop_leads(record: &mut DifferenceRecord) {
    if let Some(evidence) = &mut record.evidence {
        evidence.leads = Vec::new();
    }
}
