//! Numbered pages that are added at the end and expire at the start, as those of a journal and of the audit log.

use super::Refusal;
use super::ledger::Ledger;
use super::sealed::Sealed;
use crate::wire::Page;

/// Pages expire together once the first is this far past its time, since an index is then built again.
const GRACE_MS: i64 = 30 * 24 * 3600 * 1000;

/// A page that can be read, whatever expires meanwhile.
#[derive(Clone)]
pub(crate) struct HeldPage {
    pub page: Page,
    pub sealed: Vec<Sealed>,
}

pub(crate) fn hold(ledger: &Ledger, pages: &[Page]) -> Result<Vec<HeldPage>, Refusal> {
    let hold = |page: &Page| {
        Ok(HeldPage {
            page: page.clone(),
            sealed: ledger.sealed(page.entries.as_ref())?,
        })
    };
    pages.iter().map(hold).collect()
}

pub(crate) fn next_number<'a>(pages: impl IntoIterator<Item = &'a Page>) -> u64 {
    pages.into_iter().last().map_or(0, |last| last.number + 1)
}

/// The number of the first page to keep, when all since `since_ms` must stay. The last page always does.
pub(crate) fn first_kept<'a>(pages: impl IntoIterator<Item = &'a Page>, since_ms: i64) -> u64 {
    let pages = Vec::from_iter(pages);
    if pages
        .first()
        .is_none_or(|first| first.last_ms >= since_ms - GRACE_MS)
    {
        return 0;
    }
    let needed = pages.iter().find(|page| page.last_ms >= since_ms);
    needed.or(pages.last()).map_or(0, |page| page.number)
}
