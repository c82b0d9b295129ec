//! One subject on one host that was added, removed or changed, and what is known of why.

use std::cmp::Reverse;
use std::sync::Arc;

use muster_proto::{Evidence, Lead, Provenance, Severity, Step, Tie, Trace, WaiverNote};

use crate::delta::Delta;
use crate::identity::CauseId;
use crate::subject::Subject;
use crate::waiver;

#[derive(Debug)]
pub struct Difference<'a> {
    pub step: &'a Step,
    pub delta: Arc<Delta>,
    pub waiver: Option<WaiverNote>,
    /// It is shown as a part of the change to the package that explains it.
    pub is_held: bool,
    pub(crate) trace: Option<&'a Trace>,
    /// Those of its whole step, with secrets masked.
    pub(crate) leads: Option<Arc<Vec<Lead>>>,
    /// Set if the run as a whole has more to say of its provenance than its host.
    pub(crate) judgement: Option<Judgement<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Judgement<'a> {
    pub tie: Tie,
    pub vote: Vote,
    /// Of the change to the package on this host.
    pub package_cause: CauseId,
    /// The upgraded package that this one is, or came with.
    pub upgraded: Option<&'a str>,
}

/// Among the hosts that have the same version of a package.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Vote {
    pub peers: u32,
    pub agreeing: u32,
}

impl<'a> Difference<'a> {
    pub(crate) fn new(step: &'a Step, delta: Arc<Delta>) -> Self {
        Self {
            step,
            delta,
            waiver: None,
            is_held: false,
            trace: None,
            leads: None,
            judgement: None,
        }
    }

    /// Its subject or, if that is sensitive, its step's address.
    pub fn subject(&self) -> &str {
        self.delta
            .subject
            .as_ref()
            .map_or(&self.step.address, Subject::as_str)
    }

    pub fn is_waived(&self) -> bool {
        waiver::waives(self.waiver.as_ref())
    }

    /// The name of the package, if the subject is one.
    pub fn package(&self) -> Option<&str> {
        let subject = self
            .delta
            .subject
            .as_ref()
            .filter(|it| it.class() == "package")?;
        subject.name().split(':').next()
    }

    /// What its host says, which can go no further than vouching.
    pub(crate) fn claim(&self) -> Option<&'a Provenance> {
        self.trace?
            .provenance
            .as_ref()
            .filter(|it| it.tie() <= Tie::Vouched)
    }

    fn explanation(&self) -> Option<Judgement<'a>> {
        self.judgement.filter(|judgement| judgement.tie.explains())
    }

    /// The name of the package that explains it. An upgrade explains itself.
    pub fn explaining_package(&self) -> Option<&'a str> {
        self.explanation()
            .and(self.claim())
            .map(|claim| claim.package.as_str())
    }

    /// The cause that it is a part of. A package is a part of no other.
    pub fn package_cause(&self) -> Option<CauseId> {
        self.explanation()
            .filter(|_| self.package().is_none())
            .map(|it| it.package_cause)
    }

    /// Whether it is an upgrade, or came with one.
    pub fn is_of_upgrade(&self) -> bool {
        self.explanation().is_some_and(|it| it.upgraded.is_some())
    }

    /// The names of the packages whose changes it is a part of: its own, and the upgraded one that needs that.
    pub fn packages(&self) -> impl Iterator<Item = &str> {
        let own = self.package().or(self.explaining_package());
        own.into_iter()
            .chain(self.explanation().and_then(|it| it.upgraded))
    }

    pub fn severity(&self) -> Severity {
        match self.explanation() {
            Some(_) => self.delta.rating.when_explained,
            None => self.delta.rating.severity,
        }
    }

    /// Among differences of one severity, the highest comes first.
    pub fn urgency(&self) -> u32 {
        let is_outlier = self.judgement.is_some_and(|it| it.tie == Tie::Outlier);
        2 * u32::from(self.delta.rating.grants_privilege) + u32::from(is_outlier)
    }

    /// The least comes first: what is neither waived nor explained, and of that the worst.
    pub fn rank(&self) -> impl Ord + Copy + use<> {
        let is_explained = self.explanation().is_some();
        (
            self.is_waived(),
            is_explained,
            Reverse(self.severity()),
            Reverse(self.urgency()),
        )
    }

    /// Its leads are for a trusted audience only.
    pub fn evidence(&self) -> Evidence {
        let Some(trace) = self.trace else {
            return Evidence::default();
        };
        let mut provenance = self.claim().cloned();
        if let Some((provenance, judgement)) = provenance.as_mut().zip(self.judgement) {
            provenance.set_tie(judgement.tie);
            provenance.peers = judgement.vote.peers;
            provenance.peers_agreeing = judgement.vote.agreeing;
        }
        // Its package has the leads for an explained file, which would repeat them a thousand times.
        let all = self
            .leads
            .as_ref()
            .filter(|_| self.package_cause().is_none());
        let leads = trace
            .leads
            .iter()
            .filter_map(|&position| all?.get(position as usize).cloned());
        Evidence {
            changed_ms: trace.changed_ms,
            provenance,
            leads: leads.collect(),
            is_named: trace.is_named,
        }
    }
}
