//! Search, filters and paging: the same query for the page and the API.

use std::cmp::Reverse;
use std::collections::HashSet;

use axum::http::StatusCode;
use muster_proto::{History, HostRecord, HostVerdict, OutlierRecord, Reason, Severity};

use super::visit::{Answer, Problem, Project};
use crate::history::journal::EndedCause;
use crate::history::view::CauseView;

const PER_PAGE: usize = 100;
const MAX_PER_PAGE: usize = 10_000;
const MAX_WORDS: usize = 10;
/// The value of `zone` for hosts that no zone takes. No zone's name has brackets.
pub(super) const NO_ZONE: &str = "(none)";
pub(super) const STATUSES: [&str; 6] = ["open", "new", "known", "expected", "waived", "ended"];

#[derive(Clone, Default)]
pub(super) struct Filter {
    pub q: String,
    pub verdict: Option<HostVerdict>,
    pub zone: String,
    /// Why steps were not read.
    pub unread: Option<Reason>,
    /// Of a cause; empty for all.
    pub status: String,
    pub severity: Option<Severity>,
    /// Of a report, as they were typed.
    pub from: String,
    pub to: String,
    pub format: String,
    pub search: Search,
    /// One host, exactly.
    pub name: String,
    /// Those of `q`, in lower case.
    words: Vec<String>,
    /// From zero.
    page: usize,
    per_page: Option<usize>,
}

/// Of a search in what is recorded, as it was typed.
#[derive(Clone, Default)]
pub(super) struct Search {
    pub project: String,
    pub subjects: Vec<String>,
    pub value: String,
    pub limit: String,
    pub since: String,
}

/// One page of a list.
pub(super) struct Slice<T> {
    pub items: Vec<T>,
    /// From one.
    pub page: usize,
    pub pages: usize,
    pub total: usize,
}

impl Filter {
    /// A mistyped value is refused, since an empty list would look like good news.
    pub(super) fn parse(query: &str, refuses_unknown_keys: bool) -> Answer<Self> {
        let mut filter = Self::default();
        for (key, value) in
            form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty())
        {
            let bad =
                |problem: &str| Problem(StatusCode::BAD_REQUEST, format!("`{key}` {problem}."));
            let number = |most: usize| {
                value
                    .parse()
                    .ok()
                    .filter(|number| (1..=most).contains(number))
            };
            let upper = value.to_ascii_uppercase();
            match &*key {
                "q" => filter.q = value.into_owned(),
                "name" => filter.name = value.into_owned(),
                "zone" => filter.zone = value.into_owned(),
                "from" => filter.from = value.into_owned(),
                "to" => filter.to = value.into_owned(),
                "format" => filter.format = value.into_owned(),
                "project" => filter.search.project = value.into_owned(),
                "subject" => filter.search.subjects.push(value.trim().to_owned()),
                "value" => filter.search.value = value.into_owned(),
                "limit" => filter.search.limit = value.into_owned(),
                "since" => filter.search.since = value.into_owned(),
                "severity" => {
                    let severity = Severity::from_str_name(&format!("SEVERITY_{upper}"));
                    filter.severity =
                        Some(severity.ok_or_else(|| bad("must be high, medium or low"))?);
                }
                "verdict" => {
                    let verdict = HostVerdict::from_str_name(&format!("HOST_VERDICT_{upper}"));
                    let known = "must be drifted, unread, waived, clean, skipped or removed";
                    filter.verdict = Some(verdict.ok_or_else(|| bad(known))?);
                }
                "unread" => {
                    let cause = Reason::from_str_name(&format!("REASON_{upper}"));
                    filter.unread =
                        Some(cause.ok_or_else(|| {
                            bad("must be a cause such as unreachable or host_key")
                        })?);
                }
                "status" => {
                    let status = STATUSES
                        .into_iter()
                        .find(|status| status.eq_ignore_ascii_case(&value));
                    filter.status = status
                        .ok_or_else(|| bad("must be open, new, known, expected, waived or ended"))?
                        .into();
                }
                "page" => {
                    filter.page =
                        number(u32::MAX as usize).ok_or_else(|| bad("must be a number from 1"))? - 1
                }
                "per_page" => {
                    filter.per_page =
                        Some(number(MAX_PER_PAGE).ok_or_else(|| bad("must be 1 to 10000"))?)
                }
                _ if refuses_unknown_keys => return Err(bad("is no parameter of this API")),
                _ => {}
            }
        }
        filter.words = filter.q.split_whitespace().map(str::to_lowercase).collect();
        match filter.words.len() {
            ..=MAX_WORDS => Ok(filter),
            _ => Err(Problem(
                StatusCode::BAD_REQUEST,
                format!("A search has at most {MAX_WORDS} words."),
            )),
        }
    }

    /// The query that shows `page` of the same list.
    pub(super) fn to_page(&self, page: usize) -> String {
        let pairs = [
            ("q", self.q.clone()),
            ("name", self.name.clone()),
            (
                "verdict",
                self.verdict.map(|it| it.to_string()).unwrap_or_default(),
            ),
            ("zone", self.zone.clone()),
            (
                "unread",
                self.unread.map(|it| it.to_string()).unwrap_or_default(),
            ),
            ("status", self.status.clone()),
            (
                "severity",
                self.severity.map(|it| it.to_string()).unwrap_or_default(),
            ),
            (
                "per_page",
                self.per_page.map(|it| it.to_string()).unwrap_or_default(),
            ),
            ("page", page.to_string()),
        ];
        query(
            pairs
                .iter()
                .map(|(key, value)| (*key, value.as_str()))
                .filter(|(_, value)| !value.is_empty()),
        )
    }

    /// Whether each word of the search is in one of `texts`.
    pub(super) fn finds(&self, texts: impl IntoIterator<Item: AsRef<str>>) -> bool {
        let mut missing = Vec::from_iter(&self.words);
        let mut texts = texts.into_iter();
        while !missing.is_empty() {
            let Some(text) = texts.next().map(|text| text.as_ref().to_lowercase()) else {
                return false;
            };
            missing.retain(|word| !text.contains(*word));
        }
        true
    }

    /// The worst first.
    pub(super) fn hosts<'a>(&self, history: &'a History) -> Vec<&'a HostRecord> {
        let is_wanted = |host: &&HostRecord| {
            let causes = host
                .differences
                .iter()
                .filter_map(|drift| history.causes.get(&drift.cause));
            let texts = [&host.name, &host.zone, &host.agent].into_iter();
            let has_verdict = match self.verdict {
                None => host.verdict() != HostVerdict::Removed,
                // Drift on one step hides nothing about another.
                Some(HostVerdict::Unread) => !host.gaps.is_empty(),
                Some(verdict) => host.verdict() == verdict,
            };
            has_verdict
                && (self.zone.is_empty() || self.zone == zone(host))
                && self.unread.is_none_or(|cause| host.gap(cause).is_some())
                && self.finds(texts.chain(causes.flat_map(|cause| [&cause.step, &cause.subject])))
        };
        let mut hosts = Vec::from_iter(history.hosts.iter().filter(is_wanted));
        sort(&mut hosts);
        hosts
    }

    /// The worst first.
    pub(super) fn open_causes<'a>(&self, project: &'a Project) -> Vec<CauseView<'a>> {
        let mut causes = project.causes();
        causes.retain(|group| self.takes_open(group));
        causes
    }

    fn takes_open(&self, group: &CauseView<'_>) -> bool {
        let has_status = matches!(self.status.as_str(), "" | "open")
            || group.status().to_string() == self.status;
        let own = [&group.cause.step, &group.cause.subject].into_iter();
        let lines = group.cause.lines.iter().map(|line| &line.text);
        has_status
            && self
                .severity
                .is_none_or(|severity| severity == group.cause.severity())
            && (self.words.is_empty()
                || self.finds(
                    own.chain(lines)
                        .chain(group.differences().iter().map(|(host, _)| &host.name)),
                ))
    }

    /// Calls `show` with one page of the causes: those that are open, and then those that have ended, the latest first.
    /// Only those on the page are read from the journal.
    pub(super) fn with_causes<T>(
        &self,
        project: &Project,
        takes_held: bool,
        show: impl FnOnce(Slice<CauseView<'_>>) -> Answer<T>,
    ) -> Answer<T> {
        let journal = &project.journal;
        let mut open = project.causes();
        let open_ids = HashSet::<&str>::from_iter(open.iter().map(|group| group.id));
        open.retain(|group| (takes_held || !group.is_held()) && self.takes_open(group));
        let takes_ended = |(id, cause): &(&String, &EndedCause)| {
            matches!(self.status.as_str(), "" | "ended")
                && (takes_held || !cause.ending().is_held)
                && self
                    .severity
                    .is_none_or(|severity| Reverse(severity) == cause.gravity.1)
                && !open_ids.contains(id.as_str())
                && self.finds(journal.texts(cause))
        };
        let mut ended = Vec::from_iter(journal.ended_causes().filter(takes_ended));
        ended.sort_by_cached_key(|(id, cause)| {
            (
                Reverse(cause.ending().ended_ms),
                cause.ending().is_held,
                cause.gravity,
                *id,
            )
        });

        let Slice {
            items: positions,
            page,
            pages,
            total,
        } = self.slice(0..open.len() + ended.len());
        let ended = Vec::from_iter(
            positions
                .iter()
                .filter_map(|position| ended.get(position.checked_sub(open.len())?)),
        );
        let records = journal.causes(ended.iter().map(|(id, _)| id.as_str()))?;
        let ended = ended.into_iter().filter_map(|(id, ended)| {
            Some(CauseView {
                id,
                cause: records.get(*id)?,
                open: Vec::new(),
                past: Vec::new(),
                ending: Some(ended.ending()),
            })
        });
        let items = self.slice(open).items.into_iter().chain(ended).collect();
        show(Slice {
            items,
            page,
            pages,
            total,
        })
    }

    pub(super) fn outliers<'a>(&self, all: &'a [OutlierRecord]) -> Slice<&'a OutlierRecord> {
        let is_found = |it: &&OutlierRecord| {
            self.finds([&it.subject].into_iter().chain(&it.groups).chain(&it.hosts))
        };
        self.slice(Vec::from_iter(all.iter().filter(is_found)))
    }

    /// One page of a list that is stored in parts of these `sizes`, backwards. It loads only the parts that it needs.
    pub(super) fn slice_from_end<T, E>(
        &self,
        sizes: &[usize],
        load: impl Fn(usize) -> Result<Vec<T>, E>,
    ) -> Result<Slice<T>, E> {
        let Slice {
            items: positions,
            page,
            pages,
            total,
        } = self.slice(0..sizes.iter().sum());
        let mut skip = positions.first().copied().unwrap_or(0);
        let mut items = Vec::new();
        for (part, &size) in sizes.iter().enumerate().rev() {
            let room = positions.len() - items.len();
            if skip < size && room > 0 {
                items.extend(load(part)?.into_iter().rev().skip(skip).take(room));
            }
            skip = skip.saturating_sub(size);
        }
        Ok(Slice {
            items,
            page,
            pages,
            total,
        })
    }

    pub(super) fn slice<T>(
        &self,
        all: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    ) -> Slice<T> {
        let (all, per_page) = (all.into_iter(), self.per_page.unwrap_or(PER_PAGE));
        let total = all.len();
        let items = all
            .skip(self.page.saturating_mul(per_page))
            .take(per_page)
            .collect();
        Slice {
            items,
            page: self.page + 1,
            pages: total.div_ceil(per_page).max(1),
            total,
        }
    }
}

pub(super) fn zone(host: &HostRecord) -> &str {
    if host.zone.is_empty() {
        NO_ZONE
    } else {
        &host.zone
    }
}

/// Drifted hosts, then the others by verdict.
pub(super) fn by_verdict(host: &HostRecord) -> impl Ord + use<> {
    (host.verdict() != HostVerdict::Drifted, host.verdict())
}

/// web2 before web10.
pub(super) fn by_name(host: &HostRecord) -> impl Ord + use<'_> {
    let stem = host.name.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem, host.name.len(), &host.name)
}

pub(super) fn sort(hosts: &mut [&HostRecord]) {
    // They come nearly in the order of their names, and there are few verdicts. So two sorts are quicker than one.
    hosts.sort_by_key(|&host| by_name(host));
    hosts.sort_by_key(|host| by_verdict(host));
}

pub(super) fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::for_suffix("?".to_owned(), 1)
        .extend_pairs(pairs)
        .finish()
}
