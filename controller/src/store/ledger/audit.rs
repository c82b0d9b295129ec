//! Who ran or changed what. Entries follow from the commands themselves, so none can be left out.

use muster_link::token_id;
use muster_proto::{AuditEntry, Check, Grant, Trigger};

use super::{Ledger, Reply};
use crate::store::pages;
use crate::wire::FileAudit;
use crate::wire::command::Change;

/// Stands for the cluster itself. No member's name has brackets.
pub(crate) const CLUSTER: &str = "(muster)";

/// An entry as far as it is known before its command is applied.
pub(super) enum AuditEvent {
    Known(AuditEntry),
    Enrolment,
    SignIn,
    Submission { owner: String },
}

fn entry(action: &str, subject: &str) -> AuditEntry {
    AuditEntry {
        action: action.into(),
        subject: subject.into(),
        ..AuditEntry::default()
    }
}

/// An entry whose subject is a project. The detail is sealed, since it may name hosts and what is on them.
pub(crate) fn project_entry(action: &str, project: &str, sealed_detail: &[u8]) -> AuditEntry {
    AuditEntry {
        project: project.into(),
        sealed_detail: sealed_detail.into(),
        ..entry(action, project)
    }
}

fn of_check(project: &str, check: &Check) -> Option<AuditEntry> {
    let action = match check.trigger() {
        Trigger::Request if check.closes_window != 0 => "window.close",
        Trigger::Request if check.may_retire != 0 => "hosts.retire",
        Trigger::Request if check.is_recheck => "project.recheck",
        Trigger::Request => "project.check",
        _ => return None,
    };
    let subject = match (check.closes_window, check.may_retire) {
        (0, 0) => project.to_owned(),
        (0, hosts) => format!("{project}: up to {hosts}"),
        (window, _) => format!("{project}: window {window}"),
    };
    Some(AuditEntry {
        subject,
        ..project_entry(action, project, &[])
    })
}

impl Ledger {
    pub(super) fn audit_events(&self, change: &Change) -> Vec<AuditEvent> {
        let known = |entry| vec![AuditEvent::Known(entry)];
        let event = |action: &str, subject: &str| known(entry(action, subject));
        match change {
            Change::CreateToken(token) => {
                let grant = Grant {
                    role: token.role,
                    projects: token.projects.clone(),
                };
                event(
                    "token.create",
                    &format!("{} ({grant})", token_id(&token.secret_hash)),
                )
            }
            Change::Enrol(_) => vec![AuditEvent::Enrolment],
            Change::Revoke(request) => event("member.revoke", &request.name),
            Change::Readmit(request) => self
                .records
                .members
                .values()
                .filter(|member| member.is_readmitted_by(request))
                .map(|member| AuditEvent::Known(entry("member.readmit", &member.name)))
                .collect(),
            Change::EndPass(_) => event("pass.end", ""),
            Change::LockOut(_) => vec![
                AuditEvent::Known(entry("key.rotate", "")),
                AuditEvent::Known(entry("authority.rotate", "")),
            ],
            Change::KeyExported(_) => event("key.export", ""),
            Change::StartRotation(_) => event("authority.rotate", ""),
            Change::FinishRotation(request) => event(
                "authority.finish",
                if request.force { "forced" } else { "" },
            ),
            Change::StartRun(run) if run.check == 0 => vec![AuditEvent::Submission {
                owner: run.summary().owner,
            }],
            Change::EndRun(end) => known(AuditEntry {
                project: self
                    .run(end.run)
                    .map(|run| run.summary().project)
                    .unwrap_or_default(),
                ..entry("run.stop", &format!("run {} ({})", end.run, end.phase()))
            }),
            Change::ApplyProjects(changes) => {
                let exists = |name| self.records.projects.contains_key(name);
                let declared = changes.declared.iter().map(|it| {
                    let action = if exists(&it.name) {
                        "project.change"
                    } else {
                        "project.create"
                    };
                    AuditEntry {
                        sealed_changes: it.sealed_changes.clone(),
                        ..project_entry(action, &it.name, &[])
                    }
                });
                let removed = changes.removed.iter().filter(|name| exists(name));
                let removed = removed.map(|name| project_entry("project.remove", name, &[]));
                declared.chain(removed).map(AuditEvent::Known).collect()
            }
            Change::QueueCheck(queued) => {
                let entry = queued
                    .check
                    .as_ref()
                    .and_then(|it| of_check(&queued.project, it));
                Vec::from_iter(entry.map(AuditEvent::Known))
            }
            Change::QueueAlerts(queued) if !queued.channel.is_empty() => Vec::new(),
            Change::QueueAlerts(queued) => known(project_entry("alert.test", &queued.project, &[])),
            Change::Delivery(it) if it.gives_up => known(AuditEntry {
                subject: format!("{}, channel {}: {}", it.project, it.channel, it.problem),
                ..project_entry("alert.drop", &it.project, &[])
            }),
            Change::Note(entry) => known(entry.clone()),
            Change::SignIn(_) => vec![AuditEvent::SignIn],
            Change::ReviseHistory(it) => Vec::from_iter(it.note.clone().map(AuditEvent::Known)),
            Change::SetBaseline(it) if !it.sealed_summary.is_empty() => {
                let action = if it.is_import {
                    "baseline.import"
                } else {
                    "baseline.update"
                };
                known(project_entry(action, &it.project, &it.sealed_summary))
            }
            Change::StartRun(_)
            | Change::SetBaseline(_)
            | Change::FileAudit(_)
            | Change::FileEvents(_)
            | Change::Renewed(_)
            | Change::AddResults(_)
            | Change::Expire(_)
            | Change::FinishCheck(_)
            | Change::Delivery(_) => Vec::new(),
        }
    }

    /// `id` is what the command made.
    pub(super) fn audit_entries(
        &self,
        events: Vec<AuditEvent>,
        by: &str,
        id: u64,
        time_ms: i64,
    ) -> Vec<AuditEntry> {
        let member = || self.records.members.get(&id).cloned().unwrap_or_default();
        let complete = |event| {
            let (by, entry) = match event {
                AuditEvent::Known(entry) if by.is_empty() => (CLUSTER.to_owned(), entry),
                AuditEvent::Known(entry) => (by.to_owned(), entry),
                AuditEvent::Submission { owner } => {
                    (owner, entry("run.submit", &format!("run {id}")))
                }
                AuditEvent::SignIn => {
                    let member = member();
                    let action = if member.grants.is_empty() {
                        "person.refuse"
                    } else {
                        "person.sign_in"
                    };
                    let subject = format!("{} ({})", member.identity, Grant::list(&member.grants));
                    (member.name, entry(action, &subject))
                }
                AuditEvent::Enrolment => {
                    let member = member();
                    let subject = format!("{} ({})", token_id(&member.token), member.role());
                    (member.name, entry("member.enrol", &subject))
                }
            };
            AuditEntry {
                time_ms,
                by,
                ..entry
            }
        };
        events.into_iter().map(complete).collect()
    }

    pub(super) fn audit(&mut self, entries: Vec<AuditEntry>, makes_events: bool) {
        let records = &mut self.records;
        for mut entry in entries {
            if makes_events {
                records.last_event += 1;
                entry.event = records.last_event;
            } else {
                // As on a controller that has this entry from a snapshot.
                entry.project.clear();
            }
            records.audit.push(entry);
        }
    }

    pub(super) fn file_audit(&mut self, file: FileAudit) -> Reply {
        let page = file.page.unwrap_or_default();
        self.ensure_stored(&page.entries)?;
        let records = &mut self.records;
        if page.number != pages::next_number(&records.audit_pages) {
            return Ok(0);
        }
        // Format 2 dropped entries at each controller's own snapshots, so theirs may start at different ones.
        let count = page.count as usize;
        let is_last = |entry: &AuditEntry| Some(entry) == file.last.as_ref();
        let filed = match records.audit.get(count.saturating_sub(1)) {
            Some(entry) if is_last(entry) => count,
            _ => records
                .audit
                .iter()
                .position(is_last)
                .map_or(0, |position| position + 1),
        };
        records.audit.drain(..filed);
        for expired in records
            .audit_pages
            .extract_if(.., |page| page.number < file.first_page)
        {
            records.expired_events = records.expired_events.max(expired.last_event);
        }
        records.audit_pages.push(page);
        Ok(0)
    }
}
