//! What must hold once the faults are over.

use std::collections::BTreeSet;

use muster_link::{Link, client};
use muster_proto::{History, HistoryRequest, HostVerdict, ListRequest, Trigger};

use super::{PROJECT, User};
use crate::fleet::Fate;

impl User {
    pub(super) async fn hold_to_account(&self, link: &Link) {
        self.until_all_are_there(link).await;
        let status = self.status(link).await.expect("a calm cluster answers");
        let kept = BTreeSet::from_iter(status.tokens.into_iter().map(|token| token.id));
        let lost = self.tokens.borrow().difference(&kept).count();
        assert_eq!(lost, 0, "acknowledged writes are lost");

        // One that is under way may have read its hosts during the faults, and so may the one behind it.
        let last_number = |history: &History| {
            history
                .checks
                .last()
                .and_then(|it| it.check.as_ref())
                .map_or(0, |it| it.number)
        };
        let stormy = last_number(&self.history(link).await) + 1;
        let results = self
            .run_once(link)
            .await
            .expect("a calm cluster takes a run");
        let unread = results
            .iter()
            .filter(|result| result.steps[0].unread.is_some());
        assert_eq!(unread.count(), 1, "only the dead host is unread");
        self.until("scheduled checks go on", async || {
            last_number(&self.history(link).await) > stormy
        })
        .await;
        self.check_history(&self.history(link).await);

        let are_delivered = async || {
            let list =
                link.call(async |leader| client::projects(leader).list(ListRequest {}).await);
            list.await
                .is_ok_and(|list| list.projects[0].channels[0].waiting == 0)
        };
        self.until("the alerts are delivered", are_delivered).await;
        self.check_alerts();
    }

    async fn history(&self, link: &Link) -> History {
        let request = HistoryRequest {
            project: PROJECT.into(),
            host: String::new(),
            limit: None,
        };
        let asking =
            link.call(async |leader| client::projects(leader).get_history(request.clone()).await);
        asking.await.expect("a calm cluster answers")
    }

    fn check_history(&self, history: &History) {
        let last = history
            .checks
            .last()
            .and_then(|it| it.check.as_ref())
            .unwrap();
        assert_eq!(last.trigger(), Trigger::Schedule);
        for (name, fate) in &self.fleet.hosts {
            let host = history.host(name).unwrap();
            let expected = match fate {
                Fate::Clean => HostVerdict::Clean,
                Fate::Dead => HostVerdict::Unread,
                Fate::Drifts(_) => HostVerdict::Drifted,
            };
            assert_eq!(host.verdict(), expected, "the verdict of {name}");
            let was_ever_clean = host
                .verdicts
                .iter()
                .any(|it| it.verdict() == HostVerdict::Clean);
            assert!(
                !(*fate == Fate::Dead && was_ever_clean),
                "{name} was never read, and was called clean"
            );
        }
    }

    fn check_alerts(&self) {
        let new = self.receiver.of_type("drift.new");
        for (name, fate) in &self.fleet.hosts {
            let alerts = new
                .iter()
                .filter(|alert| alert["hosts"][0] == **name)
                .count();
            assert_eq!(
                alerts,
                usize::from(matches!(fate, Fate::Drifts(_))),
                "alerts for the drift of {name}"
            );
        }
        assert_eq!(
            self.receiver.of_type("drift.resolved").len(),
            0,
            "no drift has ended"
        );
        let tests = self.receiver.of_type("test").len();
        assert!(
            tests >= self.test_alerts.get(),
            "an acknowledged alert is lost"
        );
    }
}
