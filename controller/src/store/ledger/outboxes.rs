//! The alerts that wait to be sent, for each channel.

use super::{Ledger, Reply};
use crate::wire::{Delivery, Outbox, Project, QueueAlerts, QueuedAlert};

/// For each channel. Past these, the oldest are dropped.
const MAX_QUEUED_ALERTS: usize = 500;
const MAX_ESSENTIAL_ALERTS: usize = 5000;

impl Ledger {
    pub(super) fn queue_alerts(&mut self, name: &str, alerts: &[QueuedAlert]) -> Reply {
        for (channel, outbox) in &mut self.project_mut(name)?.outboxes {
            let is_its = |alert: &&QueuedAlert| {
                alert.channels.is_empty() || alert.channels.contains(channel)
            };
            outbox.alerts.extend(alerts.iter().filter(is_its).cloned());
            outbox.keep_last(MAX_QUEUED_ALERTS, |alert| !alert.is_essential);
            outbox.keep_last(MAX_ESSENTIAL_ALERTS, |alert| alert.is_essential);
        }
        Ok(0)
    }

    /// Does nothing if a check has ended since the alerts were made: they could open what that one closed.
    pub(super) fn catch_up(&mut self, told: QueueAlerts) -> Reply {
        let project = self.project_mut(&told.project)?;
        if project.history == told.history
            && project.needs_catching_up(&told.channel)
            && let Some(outbox) = project.outboxes.get_mut(&told.channel)
        {
            outbox.alerts = told.alerts;
            outbox.is_behind = false;
            outbox.caught_up = told.history;
        }
        Ok(0)
    }

    pub(super) fn note_delivery(&mut self, delivery: Delivery) -> Reply {
        let Some(outbox) = self
            .project_mut(&delivery.project)?
            .outboxes
            .get_mut(&delivery.channel)
        else {
            return Ok(0);
        };
        if delivery.problem.is_empty() || delivery.gives_up {
            let ended = outbox
                .alerts
                .extract_if(.., |alert| alert.id == delivery.alert)
                .count() as u64;
            if delivery.gives_up {
                outbox.dropped += ended;
                outbox.is_behind = true;
            } else {
                outbox.delivered += ended;
            }
        }
        outbox.problem = delivery.problem;
        Ok(0)
    }
}

impl Outbox {
    fn keep_last(&mut self, most: usize, counts: fn(&QueuedAlert) -> bool) {
        let surplus = self
            .alerts
            .iter()
            .filter(|alert| counts(alert))
            .count()
            .saturating_sub(most);
        let dropped = self
            .alerts
            .extract_if(.., |alert| counts(alert))
            .take(surplus)
            .count();
        self.dropped += dropped as u64;
        self.is_behind |= dropped > 0;
    }
}

impl Project {
    /// At most once for each check, or a channel that refuses an alert would be told without end.
    pub(crate) fn needs_catching_up(&self, channel: &str) -> bool {
        self.outboxes.get(channel).is_some_and(|outbox| {
            outbox.is_behind && outbox.alerts.is_empty() && outbox.caught_up != self.history
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::ledger::projects::tests::ledger;
    use crate::wire::Blob;

    #[test]
    fn a_dead_channel_holds_only_the_newest_alerts() {
        let mut ledger = ledger();
        let alerts = Vec::from_iter((0..503).map(|id| QueuedAlert {
            id: id.to_string(),
            ..QueuedAlert::default()
        }));
        ledger.queue_alerts("p", &alerts).unwrap();
        let outbox = &ledger.records.projects["p"].outboxes["c"];
        assert_eq!(
            (
                outbox.alerts.len(),
                outbox.dropped,
                outbox.alerts[0].id.as_str()
            ),
            (500, 3, "3")
        );
    }

    #[test]
    fn a_channel_that_missed_alerts_keeps_the_closing_ones_and_is_then_told_what_is_open() {
        let mut ledger = ledger();
        let alert = |id: &str, is_essential| QueuedAlert {
            id: id.into(),
            is_essential,
            ..QueuedAlert::default()
        };
        let history = Some(Blob {
            chunks: vec![vec![1]],
        });
        ledger.project_mut("p").unwrap().history = history.clone();
        ledger.queue_alerts("p", &[alert("closing", true)]).unwrap();
        ledger
            .queue_alerts("p", &vec![alert("new", false); 501])
            .unwrap();
        let outbox = |ledger: &Ledger| ledger.records.projects["p"].outboxes["c"].clone();
        assert_eq!(outbox(&ledger).alerts[0].id, "closing");
        assert!(!ledger.records.projects["p"].needs_catching_up("c"));

        ledger
            .project_mut("p")
            .unwrap()
            .outboxes
            .get_mut("c")
            .unwrap()
            .alerts
            .clear();
        let told = |history| QueueAlerts {
            project: "p".into(),
            channel: "c".into(),
            alerts: vec![alert("open", true)],
            history,
        };
        ledger.catch_up(told(None)).unwrap();
        assert_eq!(
            outbox(&ledger).alerts,
            [],
            "those were made from an older history"
        );
        ledger.catch_up(told(history)).unwrap();
        assert_eq!(outbox(&ledger).alerts, [alert("open", true)]);
        assert!(!outbox(&ledger).is_behind);
    }
}
