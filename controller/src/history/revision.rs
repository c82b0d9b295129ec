//! The next version of a history, as it is stored: the parts that changed, and what has ended for the journal.

use muster_proto::History;

use super::cache::Opened;
use super::journal::{self, Journal};
use super::{events, parts, retention};
use crate::store::events::paged;
use crate::store::{Bundle, Error, migrate, pages};
use crate::wire::Revision;

/// `after` still has all that ended since `before`. It is left as the revision will be opened.
pub(crate) fn next(
    before: &Opened,
    after: &mut History,
    keep_ms: i64,
    bundle: &mut Bundle,
) -> Result<Revision, Error> {
    let events = paged(events::between(&before.history, after), bundle);
    let revision = between(&before.history, after, &before.journal, keep_ms, bundle)?;
    Ok(Revision {
        events,
        replaces: before.version.clone(),
        ..revision
    })
}

/// For a history that an earlier format stored whole.
pub(crate) fn converted(
    whole: &Opened,
    keep_ms: i64,
    bundle: &mut Bundle,
) -> Result<Revision, Error> {
    let mut history = History::clone(&whole.history);
    migrate::complete(&mut history);
    let revision = between(
        &History::default(),
        &mut history,
        &whole.journal,
        keep_ms,
        bundle,
    )?;
    Ok(Revision {
        replaces: whole.version.clone(),
        ..revision
    })
}

fn between(
    before: &History,
    after: &mut History,
    journal: &Journal,
    keep_ms: i64,
    bundle: &mut Bundle,
) -> Result<Revision, Error> {
    let entries = journal::take_events(after, before.updated_ms);
    retention::trim(after, keep_ms);
    let changed = parts::changed(before, after);
    Ok(Revision {
        replaces: None,
        events: Vec::new(),
        parts: changed
            .map(|(number, part)| (number, bundle.add(&part)))
            .collect(),
        head: Some(bundle.add(&parts::head(after))),
        pages: journal.append(entries, bundle)?,
        first_page: pages::first_kept(journal.pages(), retention::kept_since_ms(after, keep_ms)),
    })
}
