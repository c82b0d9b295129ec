//! Who ran or changed what. Entries follow from the commands themselves, so none can be left out.

use std::collections::BTreeMap;

use muster_link::token_id;
use muster_proto::{AuditEntry, Trigger};

use super::Ledger;
use crate::wire::command::Change;

const MAX_ENTRIES: usize = 10_000;
/// Stands for the cluster itself. No member's name has brackets.
const CLUSTER: &str = "(muster)";

/// An entry as far as it is known before its command is applied.
pub(super) enum AuditEvent {
    Action(&'static str, String),
    Noted(AuditEntry),
    Enrolment,
    Submission { owner: String },
}

impl Ledger {
    pub(super) fn audit_events(&self, change: &Change) -> Vec<AuditEvent> {
        let event = |action, subject: &str| vec![AuditEvent::Action(action, subject.to_owned())];
        match change {
            Change::CreateToken(grant) => event(
                "token.create",
                &format!("{} ({})", token_id(&grant.secret_hash), grant.role()),
            ),
            Change::Enrol(_) => vec![AuditEvent::Enrolment],
            Change::Revoke(request) => event("member.revoke", &request.name),
            Change::Readmit(request) => self
                .members()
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
            Change::StartRun(_)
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
            let (by, action, subject) = match event {
                AuditEvent::Action(action, subject) => (by.to_owned(), action.to_owned(), subject),
                AuditEvent::Noted(entry) => (by.to_owned(), entry.action, entry.subject),
                AuditEvent::Submission { owner } => {
                    (owner, "run.submit".into(), format!("run {id}"))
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
            });
            make_room(&mut self.records.audit);
        }
    }
}

/// Drops the oldest of the commonest kind of entry, so that nobody can flush out other entries by repeating one.
fn make_room(entries: &mut Vec<AuditEntry>) {
    if entries.len() <= MAX_ENTRIES {
        return;
    }
    let mut kinds: BTreeMap<(&str, &str), (usize, usize)> = BTreeMap::new();
    for (position, entry) in entries.iter().enumerate() {
        kinds
            .entry((&entry.by, &entry.action))
            .or_insert((0, position))
            .0 += 1;
    }
    let commonest = kinds
        .into_values()
        .min_by_key(|&(count, oldest)| (std::cmp::Reverse(count), oldest));
    entries.remove(commonest.map_or(0, |(_, oldest)| oldest));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_pushes_out_only_its_own_kind() {
        let mut ledger = Ledger::default();
        ledger.audit(
            vec![AuditEvent::Action("project.remove", "prod".into())],
            "ops",
            0,
            0,
        );
        for time in 1..=MAX_ENTRIES as i64 + 5 {
            ledger.audit(
                vec![AuditEvent::Action("pass.create", String::new())],
                "ops",
                0,
                time,
            );
        }
        let entries = &ledger.records.audit;
        assert_eq!(
            (
                entries.len(),
                entries[0].action.as_str(),
                entries[1].time_ms
            ),
            (MAX_ENTRIES, "project.remove", 7)
        );
    }
}
