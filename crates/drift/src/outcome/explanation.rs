//! Decides which differences a package explains. A host's word is needed for that, and is not enough: the package's
//! version must have changed, and the host must agree with its peers.

use std::collections::{HashMap, HashSet};

use muster_proto::Tie;

use super::census::{Census, Release};
use super::{HostId, Outcome, Outcomes};
use crate::difference::{Difference, Judgement, Vote};
use crate::identity::CauseId;
use crate::kinds;

/// With fewer hosts, there is no telling the odd one out.
const MIN_PEERS: u32 = 3;

/// The positions of an outcome, and of one of its differences.
type Place = (usize, usize);

/// A package whose version has changed on one host.
#[derive(Clone, Copy)]
struct ChangedPackage<'a> {
    release: Release,
    cause: CauseId,
    upgraded: Option<&'a str>,
}

pub(super) fn explain(outcomes: &mut Outcomes<'_>) {
    for ((outcome, position), judgement) in judgements(outcomes) {
        let difference = &mut outcomes.steps[outcome].differences[position];
        difference.judgement = Some(judgement);
        difference.is_held = difference.package_cause().is_some();
    }
}

fn judgements<'a>(outcomes: &Outcomes<'a>) -> Vec<(Place, Judgement<'a>)> {
    let mut judged = Vec::new();
    if !outcomes
        .differences()
        .any(|it| new_version_of(it).is_some())
    {
        return judged;
    }
    let mut census = Census::of(outcomes);
    for host in 0..census.host_count() {
        let mut differences = Vec::new();
        for &outcome in census.outcomes_of(host) {
            let own = outcomes.steps[outcome].differences.iter().enumerate();
            differences.extend(own.map(|(position, difference)| ((outcome, position), difference)));
        }
        judge_host(host, &differences, &mut census, &mut judged);
    }
    judged
}

/// The name of the package, if this is a baseline's record of one that is now fully installed at another version.
fn new_version_of<'a>(difference: &'a Difference<'_>) -> Option<&'a str> {
    let has_new = |name| {
        difference
            .delta
            .attribute(name)
            .is_some_and(|it| !it.after.is_none())
    };
    let name = difference.package()?;
    let is_recorded = kinds::of(&difference.step.kind).is_recorded();
    (is_recorded && has_new("installed_version") && !has_new("status")).then_some(name)
}

fn judge_host<'a, 'b>(
    host: usize,
    differences: &[(Place, &'b Difference<'a>)],
    census: &mut Census<'b>,
    judged: &mut Vec<(Place, Judgement<'a>)>,
) {
    let mut packages: HashMap<&str, ChangedPackage<'a>> = HashMap::new();
    let mut unsettled = Vec::new();
    for &(place, difference) in differences {
        let Some(name) = new_version_of(difference) else {
            continue;
        };
        let package = ChangedPackage {
            release: census.release(host, difference.subject()),
            cause: difference.delta.cause,
            upgraded: None,
        };
        packages.insert(name, package);
        let claim = difference
            .claim()
            .filter(|claim| claim.tie() == Tie::Vouched);
        unsettled.extend(claim.map(|claim| (place, difference, name, claim.package.as_str())));
    }

    // Upgrades, then the packages that they need, then those that these need.
    let mut count = usize::MAX;
    while unsettled.len() < count {
        count = unsettled.len();
        unsettled.retain(|&(place, difference, name, reason)| {
            let Some(&package) = packages
                .get(reason)
                .filter(|it| it.upgraded.is_some() || reason == name)
            else {
                return true;
            };
            let judgement = Judgement {
                upgraded: package.upgraded.or(Some(reason)),
                ..package.judge(census.vote(package.release, difference))
            };
            judged.push((place, judgement));
            packages.entry(name).and_modify(|own| {
                own.upgraded = judgement.upgraded.filter(|_| judgement.tie.explains())
            });
            false
        });
    }

    for &(place, difference) in differences.iter().filter(|(_, it)| it.package().is_none()) {
        let Some((claim, package)) = difference
            .claim()
            .and_then(|claim| Some((claim, packages.get(&*claim.package)?)))
        else {
            continue;
        };
        let judgement = match claim.tie() {
            Tie::Vouched | Tie::Metadata if difference.delta.rating.grants_privilege => Judgement {
                tie: Tie::Privilege,
                ..package.judge(Vote::default())
            },
            Tie::Vouched => package.judge(census.vote(package.release, difference)),
            _ => continue,
        };
        judged.push((place, judgement));
    }
}

impl<'a> ChangedPackage<'a> {
    fn judge(&self, vote: Vote) -> Judgement<'a> {
        let tie = if vote.agreeing < vote.peers && 2 * vote.agreeing <= vote.peers {
            Tie::Outlier
        } else if vote.peers < MIN_PEERS {
            Tie::Unconfirmed
        } else {
            Tie::Explained
        };
        Judgement {
            tie,
            vote,
            package_cause: self.cause,
            upgraded: self.upgraded,
        }
    }
}

/// A waived entry must not hide what still fails the check.
pub(super) fn release_from_waived_packages(outcomes: &mut [Outcome<'_>]) {
    let differences = outcomes.iter().flat_map(|outcome| &outcome.differences);
    let waived = differences.filter(|it| it.is_waived() && it.package().is_some());
    let waived = HashSet::<_>::from_iter(waived.map(|it| (HostId::of(it.step), it.delta.cause)));
    for difference in outcomes
        .iter_mut()
        .flat_map(|outcome| &mut outcome.differences)
    {
        let is_package_waived = |cause| waived.contains(&(HostId::of(difference.step), cause));
        difference.is_held = difference
            .package_cause()
            .is_some_and(|cause| difference.is_waived() || !is_package_waived(cause));
    }
}
