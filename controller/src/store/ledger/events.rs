//! The order of the events that histories and the audit log give. It is that of the log, so it needs no clock.

use super::{Ledger, Reply};
use crate::wire::{Blob, FileEvents, Page};

impl Ledger {
    pub(super) fn add_events(&mut self, project: &str, pages: Vec<Page>) {
        let records = &mut self.records;
        for page in pages {
            let number = records.last_event + 1;
            records.last_event += u64::from(page.count);
            records.recent_events.push(Page {
                number,
                last_event: records.last_event,
                project: project.to_owned(),
                ..page
            });
        }
    }

    /// Does nothing if an earlier leader's filing has come in between.
    pub(super) fn file_events(&mut self, file: FileEvents) -> Reply {
        self.ensure_stored(file.pages.iter().flat_map(|page| &page.entries))?;
        let records = &mut self.records;
        let first_number = |pages: &[Page]| pages.first().map(|page| page.number);
        if first_number(&file.pages) != first_number(&records.recent_events) {
            return Ok(0);
        }
        let filed = file.pages.last().map_or(0, |page| page.last_event);
        records.recent_events.retain(|page| page.last_event > filed);
        for expired in records
            .event_pages
            .extract_if(.., |page| page.number < file.first_page)
        {
            records.expired_events = records.expired_events.max(expired.last_event);
        }
        records.event_pages.extend(file.pages);
        Ok(0)
    }

    /// Those of the audit log too.
    pub(super) fn event_blobs(&self) -> impl Iterator<Item = &Blob> {
        let records = &self.records;
        let pages = records
            .audit_pages
            .iter()
            .chain(&records.event_pages)
            .chain(&records.recent_events);
        pages.flat_map(|page| &page.entries)
    }
}
