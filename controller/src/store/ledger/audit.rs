//! Who ran or changed what. Entries follow from the commands themselves, so none can be left out.

use muster_link::token_id;
use muster_proto::{AuditEntry, Grant, Trigger};

use super::{Ledger, Reply};
use crate::store::pages;
use crate::wire::FileAudit;
use crate::wire::command::Change;

/// Stands for the cluster itself. No member's name has brackets.
pub(crate) const CLUSTER: &str = "(muster)";

/// An entry as far as it is known before its command is applied.
pub(super) enum AuditEvent {
    Action(&'static str, String),
    Noted(AuditEntry),
    Enrolment,
    SignIn,
    Submission { owner: String },
}

impl Ledger {
    pub(super) fn audit_events(&self, change: &Change) -> Vec<AuditEvent> {
        let event = |action, subject: &str| vec![AuditEvent::Action(action, subject.to_owned())];
        let detailed = |action: &str, subject: &str, sealed_detail: &[u8]| {
            vec![AuditEvent::Noted(AuditEntry {
                action: action.into(),
                subject: subject.into(),
                sealed_detail: sealed_detail.into(),
                ..AuditEntry::default()
            })]
        };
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
                .map(|member| AuditEvent::Action("member.readmit", member.name.clone()))
                .collect(),
            Change::EndPass(_) => event("pass.end", ""),
            Change::LockOut(_) => vec![
                AuditEvent::Action("key.rotate", String::new()),
                AuditEvent::Action("authority.rotate", String::new()),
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
            Change::EndRun(end) => event("run.stop", &format!("run {} ({})", end.run, end.phase())),
            Change::ApplyProjects(changes) => {
                let exists = |name| self.records.projects.contains_key(name);
                let declared = changes.declared.iter().map(|it| {
                    AuditEvent::Action(
                        if exists(&it.name) {
                            "project.change"
                        } else {
                            "project.create"
                        },
                        it.name.clone(),
                    )
                });
                let removed = changes.removed.iter().filter(|name| exists(name));
                declared
                    .chain(removed.map(|name| AuditEvent::Action("project.remove", name.clone())))
                    .collect()
            }
            Change::QueueCheck(queued) => match queued
                .check
                .as_ref()
                .filter(|it| it.trigger() == Trigger::Request)
            {
                Some(check) => event(
                    if check.is_recheck {
                        "project.recheck"
                    } else {
                        "project.check"
                    },
                    &queued.project,
                ),
                None => Vec::new(),
            },
            Change::QueueAlerts(queued) if !queued.channel.is_empty() => Vec::new(),
            Change::QueueAlerts(queued) => event("alert.test", &queued.project),
            Change::Delivery(it) if it.gives_up => event(
                "alert.drop",
                &format!("{}, channel {}: {}", it.project, it.channel, it.problem),
            ),
            Change::Note(entry) => vec![AuditEvent::Noted(entry.clone())],
            Change::SignIn(_) => vec![AuditEvent::SignIn],
            Change::ReviseHistory(it) if it.amendment.is_some() => {
                detailed("drift.accept", &it.project, &it.sealed_summary)
            }
            Change::SetBaseline(it) if !it.sealed_summary.is_empty() => {
                let action = if it.is_import {
                    "baseline.import"
                } else {
                    "baseline.update"
                };
                detailed(action, &it.project, &it.sealed_summary)
            }
            Change::StartRun(_)
            | Change::ReviseHistory(_)
            | Change::SetBaseline(_)
            | Change::FileAudit(_)
            | Change::Renewed(_)
            | Change::AddResults(_)
            | Change::Expire(_)
            | Change::FinishCheck(_)
            | Change::Delivery(_) => Vec::new(),
        }
    }

    /// `id` is what the command made.
    pub(super) fn audit(&mut self, audit_events: Vec<AuditEvent>, by: &str, id: u64, time_ms: i64) {
        let by = if by.is_empty() { CLUSTER } else { by };
        for event in audit_events {
            let mut sealed_detail = Vec::new();
            let (by, action, subject) = match event {
                AuditEvent::Action(action, subject) => (by.to_owned(), action.to_owned(), subject),
                AuditEvent::Noted(entry) => {
                    sealed_detail = entry.sealed_detail;
                    (by.to_owned(), entry.action, entry.subject)
                }
                AuditEvent::Submission { owner } => {
                    (owner, "run.submit".into(), format!("run {id}"))
                }
                AuditEvent::SignIn => {
                    let member = self.records.members.get(&id).cloned().unwrap_or_default();
                    let action = if member.grants.is_empty() {
                        "person.refuse"
                    } else {
                        "person.sign_in"
                    };
                    let subject = format!("{} ({})", member.identity, Grant::list(&member.grants));
                    (member.name, action.into(), subject)
                }
                AuditEvent::Enrolment => {
                    let member = self.records.members.get(&id).cloned().unwrap_or_default();
                    let subject = format!("{} ({})", token_id(&member.token), member.role());
                    (member.name, "member.enrol".into(), subject)
                }
            };
            self.records.audit.push(AuditEntry {
                time_ms,
                by,
                action,
                subject,
                sealed_detail,
            });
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
        records
            .audit_pages
            .retain(|page| page.number >= file.first_page);
        records.audit_pages.push(page);
        Ok(0)
    }
}
