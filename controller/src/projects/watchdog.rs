//! Tells a project's channels when its checks stand still. It needs neither a leader nor the log, since either may
//! be why.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use muster_drift::words;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::{Projects, courier, definition, post, spec};
use crate::history::alerts::{Alert, Kind, filter_of};
use crate::store::raft::Raft;
use crate::store::{Error, wall_ms};
use crate::wire::Blob;

const INTERVAL: Duration = Duration::from_secs(5);
/// How long a check that is due may stand still without a leader, and with one. Fetching a state may take 15 minutes.
const LEADERLESS: Duration = Duration::from_secs(60);
const LED: Duration = Duration::from_secs(20 * 60);

pub(crate) struct Watchdog<'a> {
    projects: &'a Projects,
    raft: &'a Raft,
    controller: &'a str,
    data_dir: &'a Path,
}

/// It changes whenever a project's checks get on.
#[derive(PartialEq)]
struct Progress {
    history: Option<Blob>,
    run: Option<u64>,
    hosts_answered: u32,
}

struct Watched {
    progress: Progress,
    /// When it last got on, or had nothing to do.
    fine: Instant,
    /// A check has ended since this process began, or last told of a stall.
    has_moved: bool,
}

impl<'a> Watchdog<'a> {
    pub(crate) fn new(
        projects: &'a Projects,
        raft: &'a Raft,
        controller: &'a str,
        data_dir: &'a Path,
    ) -> Self {
        Self {
            projects,
            raft,
            controller,
            data_dir,
        }
    }

    pub(crate) async fn watch(&self) -> Infallible {
        let mut all = HashMap::<String, Watched>::new();
        let mut led = Instant::now();
        loop {
            let is_spokesman = self.raft.speaks_without_a_leader();
            if !is_spokesman {
                led = Instant::now();
            }
            let names = self.names();
            all.retain(|name, _| names.binary_search(name).is_ok());
            for name in names {
                let Ok((progress, has_work)) = self.look(&name) else {
                    continue;
                };
                let mut watched = match all.remove(&name) {
                    Some(earlier) if earlier.progress == progress && has_work => earlier,
                    earlier => Watched {
                        has_moved: earlier.is_some_and(|it| {
                            it.has_moved || it.progress.history != progress.history
                        }),
                        progress,
                        fine: Instant::now(),
                    },
                };
                let still = watched.fine.elapsed();
                let trouble = if still.min(led.elapsed()) >= LEADERLESS {
                    Some(
                        "has no leader. Start the controllers that are down, and check that they reach each other",
                    )
                } else if still >= LED && self.raft.is_leading() {
                    Some(
                        "leads, and the check that is due has not moved for 20 minutes. Look in its log",
                    )
                } else {
                    None
                };
                if let Some(trouble) = trouble {
                    watched.has_moved = false;
                    self.stalled(&name, trouble).await;
                } else if watched.has_moved {
                    self.resumed(&name).await;
                }
                all.insert(name, watched);
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// Before it exits. In a larger group the others go on, or tell.
    pub(crate) async fn tell_of_failed_storage(&self) {
        if self.raft.metrics().membership_config.voter_ids().count() == 1 {
            for name in self.names() {
                self.stalled(
                    &name,
                    "stops, since it cannot write to its disk. Make room, and start it again",
                )
                .await;
            }
        }
    }

    fn names(&self) -> Vec<String> {
        self.projects
            .store
            .ledger
            .get()
            .records
            .projects
            .keys()
            .cloned()
            .collect()
    }

    /// Also gives whether a check is due or under way.
    fn look(&self, name: &str) -> Result<(Progress, bool), Error> {
        let store = &self.projects.store;
        let schedule = definition::schedule(&spec(store, name)?);
        let ledger = store.ledger.get();
        let project = ledger.project(name)?;
        let now_ms = store.clock.now_ms();
        let next = schedule.next(project.covered_ms, now_ms);
        let is_due = !schedule.is_manual() && next.is_none_or(|due| due.start_ms <= now_ms);
        let run = project.current_run();
        let progress = Progress {
            history: project.history.clone(),
            run,
            hosts_answered: run
                .and_then(|run| ledger.run(run).ok())
                .map_or(0, |run| run.summary().hosts_answered),
        };
        Ok((progress, is_due || !project.pending.is_empty()))
    }

    /// It is there from telling of a stall until telling of its end, which may be after a restart. It is empty, so
    /// that a full disk takes it.
    fn marker(&self, project: &str) -> PathBuf {
        self.data_dir.join(format!("stalled-{project}"))
    }

    async fn stalled(&self, project: &str, trouble: &str) {
        let alert = Alert {
            kind: Kind::Stalled,
            summary: "Checks stand still, so drift would go unnoticed".into(),
            detail: Some(format!("The controller {} {trouble}.", self.controller)),
            ..Alert::default()
        };
        if !self.marker(project).exists() && self.tell(project, alert).await {
            _ = std::fs::File::create(self.marker(project));
        }
    }

    async fn resumed(&self, project: &str) {
        let alert = Alert {
            kind: Kind::Resumed,
            summary: "Checks go on again".into(),
            ..Alert::default()
        };
        if self.marker(project).exists() && self.tell(project, alert).await {
            _ = std::fs::remove_file(self.marker(project));
        }
    }

    /// False if there are channels, and none took it.
    async fn tell(&self, project: &str, alert: Alert) -> bool {
        tracing::warn!(project, detail = alert.detail, "{}", alert.summary);
        let alert = Alert {
            timestamp: words::time(wall_ms()),
            ..courier::completed(self.projects, project, alert)
        };
        let channels = spec(&self.projects.store, project)
            .into_iter()
            .flat_map(|spec| spec.channels)
            .filter(|channel| filter_of(channel).takes(alert.kind));
        let posts = JoinSet::from_iter(channels.map(|channel| post::alert(channel, alert.clone())));
        let outcomes = posts.join_all().await;
        outcomes.is_empty() || outcomes.iter().any(Result::is_ok)
    }
}
