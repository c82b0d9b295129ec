//! Projects and their checks.
//!
//! A check is queued, given its runs, and finished by one command each. So whichever controller
//! leads finds it exactly where the last one left it.

use std::collections::HashSet;

use muster_link::sha256;
use muster_proto::{Check, RunPhase, RunSummary, Trigger};

use super::{Ledger, Refusal, Reply};
use crate::wire::{ApplyProjects, EndRun, FinishCheck, Project, RemovedProject};

pub(crate) const MAX_PROJECTS: usize = 1000;
/// Of one project. Equal ones count once.
const MAX_PENDING_CHECKS: usize = 100;

impl Ledger {
    pub(crate) fn project(&self, name: &str) -> Result<&Project, Refusal> {
        self.records
            .projects
            .get(name)
            .ok_or_else(|| Refusal::NoProject(name.to_owned()))
    }

    pub(super) fn project_mut(&mut self, name: &str) -> Result<&mut Project, Refusal> {
        self.records
            .projects
            .get_mut(name)
            .ok_or_else(|| Refusal::NoProject(name.to_owned()))
    }

    /// The runs whose results a check has yet to judge.
    pub(super) fn awaited_runs(&self) -> HashSet<u64> {
        self.records
            .projects
            .values()
            .filter_map(Project::current_run)
            .collect()
    }

    pub(super) fn apply_projects(
        &mut self,
        changes: ApplyProjects,
        by: &str,
        now_ms: i64,
    ) -> Reply {
        let kept = self
            .records
            .projects
            .keys()
            .filter(|name| !changes.removed.contains(name));
        if kept
            .chain(changes.declared.iter().map(|it| &it.name))
            .collect::<HashSet<_>>()
            .len()
            > MAX_PROJECTS
        {
            return Err(Refusal::TooManyProjects {
                limit: MAX_PROJECTS,
            });
        }
        for declared in changes.declared.iter().filter(|it| !it.replaces.is_empty()) {
            if sha256(&self.project(&declared.name)?.sealed_spec) != declared.replaces {
                return Err(Refusal::Redeclared(declared.name.clone()));
            }
        }
        for name in &changes.removed {
            let Some(project) = self.records.projects.remove(name) else {
                continue;
            };
            if let Some(run) = project.current_run() {
                self.end_run(
                    EndRun {
                        run,
                        phase: RunPhase::Cancelled.into(),
                    },
                    now_ms,
                )?;
            }
            let removed = RemovedProject {
                history: project.history,
                holdings: project.holdings,
                removed_ms: now_ms,
            };
            self.records.removed_projects.insert(name.clone(), removed);
        }
        for declared in changes.declared {
            let project = self
                .records
                .projects
                .entry(declared.name.clone())
                .or_default();
            if let Some(removed) = self.records.removed_projects.remove(&declared.name) {
                project.history = removed.history;
                project.holdings = removed.holdings;
            }
            project.sealed_spec = declared.sealed_spec;
            project.schedule = declared.schedule;
            project.covered_ms = project.covered_ms.max(now_ms);
            project
                .outboxes
                .retain(|channel, _| declared.channels.contains(channel));
            for channel in declared.channels {
                let is_uninformed = declared.uninformed.contains(&channel);
                let outbox = project.outboxes.entry(channel).or_default();
                if is_uninformed && project.history.is_some() {
                    outbox.is_behind = true;
                    outbox.caught_up = None;
                }
            }
            if declared.checks_at_once {
                let check = Check {
                    trigger: Trigger::Apply.into(),
                    by: by.into(),
                    due_ms: now_ms,
                    ..Check::default()
                };
                self.queue_check(&declared.name, check)?;
            }
        }
        Ok(0)
    }

    /// Gives the check's number, or zero for a time of the schedule that has had its check.
    pub(super) fn queue_check(&mut self, name: &str, check: Check) -> Reply {
        let number = self.records.last_check + 1;
        let project = self.project_mut(name)?;
        if check.trigger() == Trigger::Schedule {
            if check.due_ms <= project.covered_ms {
                return Ok(0);
            }
            project.covered_ms = check.due_ms;
        }
        // Not the first, which may have read its hosts before the request was made.
        if let Some(equal) = project
            .pending
            .iter()
            .skip(1)
            .find(|other| does_the_same(other, &check))
        {
            return Ok(equal.number);
        }
        if check.trigger() == Trigger::Request && project.pending.len() >= MAX_PENDING_CHECKS {
            return Err(Refusal::TooManyChecks {
                project: name.to_owned(),
                limit: MAX_PENDING_CHECKS,
            });
        }
        project.pending.push(Check { number, ..check });
        self.records.last_check = number;
        Ok(number)
    }

    /// Starts the schedule anew with `check`, though later times have had theirs.
    pub(super) fn rewind(&mut self, name: &str, check: Check) -> Reply {
        self.project_mut(name)?.covered_ms = check.due_ms - 1;
        self.queue_check(name, check)
    }

    fn check_under_way(&mut self, name: &str, number: u64) -> Result<&mut Check, Refusal> {
        let check = self
            .project_mut(name)?
            .pending
            .first_mut()
            .filter(|check| check.number == number);
        check.ok_or(Refusal::CheckNotUnderWay(number))
    }

    /// This is what keeps the runs of a project from overlapping.
    pub(super) fn attach_run(&mut self, run: &RunSummary, number: u64) -> Result<(), Refusal> {
        self.ensure_idle(&run.project)?;
        let check = self.check_under_way(&run.project, number)?;
        if run.is_recording {
            check.recording = run.id;
        } else {
            check.recording = 0;
            check.runs.push(run.id);
        }
        Ok(())
    }

    fn ensure_idle(&self, name: &str) -> Result<(), Refusal> {
        match self
            .project(name)?
            .current_run()
            .filter(|&run| self.run(run).is_ok_and(|run| run.is_live()))
        {
            Some(run) => Err(Refusal::RunUnderWay {
                run,
                project: name.to_owned(),
            }),
            None => Ok(()),
        }
    }

    /// The new history and its alerts are one commit, so no alert is lost or raised twice.
    pub(super) fn finish_check(&mut self, finish: FinishCheck) -> Reply {
        let blobs = [
            &finish.whole_history,
            &finish.known_results,
            &finish.manifest,
        ];
        self.ensure_stored(blobs.into_iter().flatten())?;
        self.ensure_idle(&finish.project)?;
        self.check_under_way(&finish.project, finish.number)?;
        match finish.revision {
            Some(revision) => {
                let holdings = self.revise(&finish.project, revision)?;
                if finish.known_results.is_some() {
                    holdings.known_results = finish.known_results;
                }
                if finish.manifest.is_some() {
                    holdings.manifest = finish.manifest;
                }
            }
            None => self.project_mut(&finish.project)?.history = finish.whole_history,
        }
        self.project_mut(&finish.project)?.pending.remove(0);
        self.queue_alerts(&finish.project, &finish.alerts)
    }
}

fn does_the_same(one: &Check, other: &Check) -> bool {
    one.is_recheck == other.is_recheck
        && one.sealed_limit == other.sealed_limit
        && one.may_retire == other.may_retire
        && one.closes_window == other.closes_window
}

impl Project {
    /// The latest run of the check under way.
    pub(crate) fn current_run(&self) -> Option<u64> {
        let check = self.pending.first()?;
        match check.recording {
            0 => check.runs.last().copied(),
            recording => Some(recording),
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::store::sealed::Sealed;
    use crate::wire::{Blob, Declaration, Expire, QueuedAlert, Revision, Run};

    pub(crate) fn ledger() -> Ledger {
        let declared = vec![Declaration {
            name: "p".into(),
            channels: vec!["c".into()],
            ..Declaration::default()
        }];
        let mut ledger = Ledger::default();
        ledger
            .apply_projects(
                ApplyProjects {
                    declared,
                    removed: Vec::new(),
                },
                "",
                0,
            )
            .unwrap();
        ledger
    }

    fn start_run(ledger: &mut Ledger, check: u64) -> Reply {
        let summary = Some(RunSummary {
            hosts: 1,
            project: "p".into(),
            ..RunSummary::default()
        });
        ledger.start_run(
            Run {
                summary,
                check,
                ..Run::default()
            },
            0,
        )
    }

    fn finish(ledger: &mut Ledger, number: u64) -> Reply {
        let alerts = vec![QueuedAlert {
            id: number.to_string(),
            ..QueuedAlert::default()
        }];
        ledger.finish_check(FinishCheck {
            project: "p".into(),
            number,
            alerts,
            ..FinishCheck::default()
        })
    }

    /// As when a leader's last commands are committed after the next leader has begun.
    #[test]
    fn late_and_repeated_commands_double_nothing() {
        for seed in 0..200 {
            let (mut random, mut ledger) = (fastrand::Rng::with_seed(seed), ledger());
            let (mut dues, mut finished) = (Vec::new(), Vec::new());
            for step in 0..60 {
                let check = random.u64(1..=ledger.records.last_check.max(1));
                match random.u8(..4) {
                    0 => {
                        let (due_ms, before) = (random.i64(0..=step), ledger.records.last_check);
                        ledger
                            .queue_check(
                                "p",
                                Check {
                                    due_ms,
                                    ..Check::default()
                                },
                            )
                            .unwrap();
                        dues.extend((ledger.records.last_check > before).then_some(due_ms));
                    }
                    1 => _ = start_run(&mut ledger, check),
                    2 => {
                        _ = ledger.end_run(
                            EndRun {
                                run: ledger.records.last_run,
                                phase: 1,
                            },
                            0,
                        )
                    }
                    _ => finished.extend(finish(&mut ledger, check).map(|_| check.to_string())),
                }
                assert!(
                    ledger
                        .records
                        .runs
                        .values()
                        .filter(|run| run.is_live())
                        .count()
                        <= 1,
                    "seed {seed}"
                );
            }
            assert!(dues.is_sorted_by(|a, b| a < b), "seed {seed}");
            let queued = ledger.records.projects["p"].outboxes["c"]
                .alerts
                .iter()
                .map(|alert| alert.id.clone());
            assert_eq!(Vec::from_iter(queued), finished);
            assert_eq!(
                finished,
                Vec::from_iter((1..=finished.len()).map(|number| number.to_string()))
            );
        }
    }

    #[test]
    fn expiry_spares_the_run_of_a_check_under_way() {
        let mut ledger = ledger();
        let check = ledger
            .queue_check(
                "p",
                Check {
                    due_ms: 1,
                    ..Check::default()
                },
            )
            .unwrap();
        let run = start_run(&mut ledger, check).unwrap();
        ledger
            .end_run(
                EndRun {
                    run,
                    phase: RunPhase::Complete.into(),
                },
                0,
            )
            .unwrap();
        assert!(ledger.surplus_runs(0).is_empty());
        finish(&mut ledger, check).unwrap();
        assert_eq!(ledger.surplus_runs(0), [run]);
    }

    #[test]
    fn only_the_latest_history_is_stored() {
        let mut ledger = ledger();
        for due in 1..5 {
            let number = ledger
                .queue_check(
                    "p",
                    Check {
                        due_ms: due.into(),
                        ..Check::default()
                    },
                )
                .unwrap();
            ledger
                .chunks
                .insert(vec![due], Sealed::InMemory(Default::default()));
            let revision = Revision {
                replaces: ledger.records.projects["p"].history.clone(),
                head: Some(Blob {
                    chunks: vec![vec![due]],
                }),
                ..Revision::default()
            };
            let finish = FinishCheck {
                project: "p".into(),
                number,
                revision: Some(revision.clone()),
                ..FinishCheck::default()
            };
            ledger.finish_check(finish).unwrap();
            assert_eq!(
                ledger.revise("p", revision).err(),
                Some(Refusal::Revised("p".into()))
            );
        }
        let chunks_after_expiry = |ledger: &mut Ledger, removed_before_ms| {
            ledger
                .expire(
                    &Expire {
                        runs: Vec::new(),
                        removed_before_ms,
                    },
                    0,
                )
                .unwrap();
            ledger.chunks.len()
        };
        assert_eq!(chunks_after_expiry(&mut ledger, 9), 1);

        let removal = ApplyProjects {
            declared: Vec::new(),
            removed: vec!["p".into()],
        };
        ledger.apply_projects(removal, "", 5).unwrap();
        assert_eq!(
            [5, 6].map(|time| chunks_after_expiry(&mut ledger, time)),
            [1, 0]
        );
    }
}
