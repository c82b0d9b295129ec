//! Two entries of a baseline may watch one file, such as `/etc/**` by hash and `/etc/hosts` with its content. A change
//! to it is one cause all the same.

use std::collections::HashMap;
use std::sync::Arc;

use super::Outcome;
use crate::delta::Delta;
use crate::difference::Difference;
use crate::kinds;

/// Gives a difference that is known by hash the content that another step has for the same change.
pub(super) fn share_contents(outcomes: &mut [Outcome<'_>]) {
    let is_recorded_file = |it: &Difference<'_>| {
        matches!(
            it.step.kind.as_str(),
            kinds::FILE | kinds::GLOB | kinds::SETUID
        )
    };
    let mut with_content = HashMap::new();
    for difference in outcomes.iter().flat_map(|outcome| &outcome.differences) {
        if is_recorded_file(difference) && difference.delta.attribute("content").is_some() {
            let place = (&difference.step.host, difference.delta.subject.clone());
            with_content
                .entry(place)
                .or_insert_with(|| difference.delta.clone());
        }
    }
    if with_content.is_empty() {
        return;
    }
    for difference in outcomes
        .iter_mut()
        .flat_map(|outcome| &mut outcome.differences)
    {
        let own = &difference.delta;
        let Some(fuller) = with_content.get(&(&difference.step.host, own.subject.clone())) else {
            continue;
        };
        let others = fuller
            .attributes
            .iter()
            .filter(|change| change.attribute != "content");
        if is_recorded_file(difference) && own.change == fuller.change && others.eq(&own.attributes)
        {
            difference.delta = Arc::new(Delta {
                element: own.element.clone(),
                fingerprint: Default::default(),
                ..Delta::clone(fuller)
            });
        }
    }
}
