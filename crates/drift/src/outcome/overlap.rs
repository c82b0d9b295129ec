//! Two entries of a baseline may watch one file, such as `/etc/**` by hash and `/etc/hosts` with its content. A change
//! to it is one cause all the same.

use std::collections::HashMap;
use std::sync::Arc;

use muster_proto::ChangeKind;

use super::Outcome;
use crate::delta::Delta;
use crate::difference::Difference;
use crate::kinds;

pub(super) fn unite(outcomes: &mut [Outcome<'_>]) {
    // One step has the content, and the other only its hash.
    share(
        outcomes,
        |it| it.delta.attribute("content").is_some(),
        |own, fuller| {
            let others = fuller
                .attributes
                .iter()
                .filter(|change| change.attribute != "content");
            own.delta.change == fuller.change && others.eq(&own.delta.attributes)
        },
    );
    // To a list of setuid files, one that gains the bit is new.
    share(
        outcomes,
        |it| it.delta.change == ChangeKind::Changed && it.delta.rating.grants_privilege,
        |own, _| own.step.kind == kinds::SETUID && own.delta.change == ChangeKind::Added,
    );
}

/// Gives the delta of each difference that `is_fuller` to those of the same file that `says_less`.
fn share(
    outcomes: &mut [Outcome<'_>],
    is_fuller: fn(&Difference<'_>) -> bool,
    says_less: fn(&Difference<'_>, &Delta) -> bool,
) {
    let is_recorded_file = |it: &Difference<'_>| {
        matches!(
            it.step.kind.as_str(),
            kinds::FILE | kinds::GLOB | kinds::SETUID
        )
    };
    let mut fullest = HashMap::new();
    for difference in outcomes.iter().flat_map(|outcome| &outcome.differences) {
        if is_recorded_file(difference) && is_fuller(difference) {
            let place = (&difference.step.host, difference.delta.subject.clone());
            fullest
                .entry(place)
                .or_insert_with(|| difference.delta.clone());
        }
    }
    if fullest.is_empty() {
        return;
    }
    for difference in outcomes
        .iter_mut()
        .flat_map(|outcome| &mut outcome.differences)
    {
        let Some(fuller) = fullest.get(&(&difference.step.host, difference.delta.subject.clone()))
        else {
            continue;
        };
        if is_recorded_file(difference) && says_less(difference, fuller) {
            difference.delta = Arc::new(Delta {
                element: difference.delta.element.clone(),
                fingerprint: Default::default(),
                ..Delta::clone(fuller)
            });
        }
    }
}
