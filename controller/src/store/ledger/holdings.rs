//! What the cluster keeps for a project: its history, its journal and its baseline.

use super::{Ledger, Refusal, Reply};
use crate::wire::{Blob, HeldBaseline, Holdings, Project, ReviseHistory, Revision, SetBaseline};

impl Project {
    pub(crate) fn baseline(&self) -> Option<&HeldBaseline> {
        self.holdings.as_ref()?.baseline.as_ref()
    }
}

impl Holdings {
    fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let pages = self.journal.iter().flat_map(|page| &page.entries);
        let baseline = self.baseline.iter().flat_map(HeldBaseline::blobs);
        self.parts
            .values()
            .chain(pages)
            .chain(baseline)
            .chain(&self.known_results)
            .chain(&self.manifest)
    }
}

impl HeldBaseline {
    fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let amendments = self.amendments.iter().flat_map(|it| &it.accepted);
        self.text.iter().chain(&self.outliers).chain(amendments)
    }
}

impl Ledger {
    /// Those of all projects, removed or not.
    pub(super) fn project_blobs(&self) -> impl Iterator<Item = &Blob> {
        let present = self
            .records
            .projects
            .values()
            .map(|it| (&it.history, &it.holdings));
        let removed = self
            .records
            .removed_projects
            .values()
            .map(|it| (&it.history, &it.holdings));
        present.chain(removed).flat_map(|(head, holdings)| {
            head.iter().chain(holdings.iter().flat_map(Holdings::blobs))
        })
    }

    pub(super) fn ensure_stored<'a>(
        &self,
        blobs: impl IntoIterator<Item = &'a Blob>,
    ) -> Result<(), Refusal> {
        let mut hashes = blobs.into_iter().flat_map(|blob| &blob.chunks);
        match hashes.all(|hash| self.chunks.contains_key(hash)) {
            true => Ok(()),
            false => Err(Refusal::MissingChunks),
        }
    }

    /// Refuses one that was made from another version, such as by a leader whose earlier commit came late.
    pub(super) fn revise(
        &mut self,
        name: &str,
        revision: Revision,
    ) -> Result<&mut Holdings, Refusal> {
        let pages = revision.pages.iter().chain(&revision.events);
        let pages = pages.flat_map(|page| &page.entries);
        self.ensure_stored(
            revision
                .head
                .iter()
                .chain(revision.parts.values())
                .chain(pages),
        )?;
        if self.project(name)?.history != revision.replaces {
            return Err(Refusal::Revised(name.to_owned()));
        }
        self.add_events(name, revision.events);
        let project = self.project_mut(name)?;
        project.history = revision.head;
        let holdings = project.holdings.get_or_insert_default();
        holdings.parts.extend(revision.parts);
        holdings.parts.retain(|_, part| !part.chunks.is_empty());
        let first_new = revision.pages.first().map_or(u64::MAX, |page| page.number);
        let kept = revision.first_page..first_new;
        holdings.journal.retain(|page| kept.contains(&page.number));
        holdings.journal.extend(revision.pages);
        Ok(holdings)
    }

    /// What an acceptance ends, what it records, its alerts and its entry in the audit log are one commit.
    pub(super) fn revise_history(&mut self, revise: ReviseHistory) -> Reply {
        self.ensure_stored(revise.amendment.iter().flat_map(|it| &it.accepted))?;
        let holdings = self.revise(&revise.project, revise.revision.unwrap_or_default())?;
        if let Some(amendment) = revise.amendment {
            holdings
                .baseline
                .get_or_insert_default()
                .amendments
                .push(amendment);
        }
        self.queue_alerts(&revise.project, &revise.alerts)
    }

    pub(super) fn set_baseline(&mut self, set: SetBaseline) -> Reply {
        let mut next = set.baseline.unwrap_or_default();
        self.ensure_stored(next.blobs())?;
        let holdings = self
            .project_mut(&set.project)?
            .holdings
            .get_or_insert_default();
        if holdings.baseline.as_ref().map_or(0, |held| held.serial) != set.replaces {
            return Err(Refusal::Revised(set.project));
        }
        next.amendments = holdings.baseline.take().unwrap_or_default().amendments;
        next.amendments.retain(|it| it.time_ms > set.amended_ms);
        holdings.baseline = Some(next);
        Ok(0)
    }
}
