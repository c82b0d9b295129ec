//! An admin who sets the cluster up, keeps it busy through the faults, and then holds it to what it acknowledged.

mod runs;
mod verdict;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use muster_link::{Credentials, Link, Token, client, token_id};
use muster_proto::{
    AlertChannel, ApplyRequest, ClusterStatus, ProjectName, ProjectSpec, Role, RunOptions, Scope,
    StatusRequest, Timing, TokenRequest,
};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::fleet::Fleet;
use crate::machine::elapsed;
use crate::members::Member;
use crate::receiver::Receiver;
use crate::scenario::tell;

const PROJECT: &str = "prod";
/// More than a snapshot's worth, and what is kept behind one.
const BURST_WRITES: usize = 700;
const BURST_WRITERS: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    SettingUp,
    Ready,
    Snapshotted,
    Storm,
    Calm,
    Done,
}

pub(crate) struct User {
    pub phase: Cell<Phase>,
    /// What it is waiting for.
    pub awaited: RefCell<String>,
    /// The number of the controller that it last saw leading.
    pub leader: Cell<usize>,
    /// Of those that were acknowledged.
    pub last_write_began: Cell<Duration>,
    pub burst: Notify,
    pub receiver: Receiver,
    members: Vec<Rc<Member>>,
    fleet: Arc<Fleet>,
    state: PathBuf,
    /// The ids of the tokens, and the number of test alerts, that were acknowledged.
    tokens: RefCell<BTreeSet<String>>,
    test_alerts: Cell<usize>,
}

fn options() -> RunOptions {
    RunOptions {
        read_timeout_seconds: 30,
        deadline_seconds: 3600,
        agent_grace_seconds: 30,
        ..RunOptions::default()
    }
}

async fn pause(longest_ms: u64) {
    sleep(Duration::from_millis(fastrand::u64(..longest_ms))).await;
}

impl User {
    pub(crate) fn new(
        members: Vec<Rc<Member>>,
        fleet: Arc<Fleet>,
        receiver: Receiver,
        top: &Path,
    ) -> Self {
        let state = top.join("prod.tfstate");
        std::fs::write(&state, fleet.state().to_json().to_string()).unwrap();
        Self {
            phase: Cell::new(Phase::SettingUp),
            awaited: RefCell::default(),
            leader: Cell::new(0),
            last_write_began: Cell::default(),
            burst: Notify::new(),
            receiver,
            members,
            fleet,
            state,
            tokens: RefCell::default(),
            test_alerts: Cell::new(0),
        }
    }

    pub(crate) async fn act(self: Rc<Self>) -> turmoil::Result {
        let link = self.set_up().await;
        self.phase.set(Phase::Ready);
        self.until("the snapshot is taken", async || {
            self.phase.get() == Phase::Snapshotted
        })
        .await;
        // So that every controller has stored that every other has written since.
        for _ in 0..2 {
            self.until("a write is taken", async || {
                self.make_token(&link, Role::Viewer).await.is_some()
            })
            .await;
            sleep(Duration::from_secs(2)).await;
        }

        self.phase.set(Phase::Storm);
        let storm = async { tokio::join!(self.keep_writing(&link), self.keep_running(&link)) };
        tokio::select! {
            _ = storm => {}
            () = self.keep_bursting(&link) => {}
        }
        self.hold_to_account(&link).await;
        self.phase.set(Phase::Done);
        std::future::pending().await
    }

    async fn until(&self, what: &str, condition: impl AsyncFn() -> bool) {
        self.awaited.replace(what.to_owned());
        while !condition().await {
            sleep(Duration::from_millis(300)).await;
        }
    }

    async fn set_up(&self) -> Link {
        let path = self.members[0].folder.join("admin.json");
        self.until("the cluster is founded", async || path.exists())
            .await;
        let own_copy = self.state.with_file_name("admin.json");
        let link = Link::new(Credentials::load(&path).unwrap(), &own_copy, &[]);
        for member in self.members.iter().filter(|member| !member.is_founder()) {
            let token = self
                .make_token(&link, member.role)
                .await
                .expect("a new cluster takes a write");
            member.token.replace(Some(token));
        }
        self.until_all_are_there(&link).await;

        let spec = ProjectSpec {
            name: PROJECT.into(),
            state: self.state.to_str().unwrap().into(),
            timing: Some(Timing {
                every_seconds: 10,
                ..Timing::default()
            }),
            options: Some(options()),
            channels: vec![AlertChannel {
                name: "webhook".into(),
                url: self.receiver.url.clone(),
                is_slack: false,
                secret: "a secret for a simulation".into(),
                ..AlertChannel::default()
            }],
            ..ProjectSpec::default()
        };
        let request = ApplyRequest {
            projects: vec![spec],
            ..ApplyRequest::default()
        };
        link.call(async |leader| client::projects(leader).apply(request.clone()).await)
            .await
            .unwrap();
        link
    }

    async fn status(&self, link: &Link) -> Option<ClusterStatus> {
        let asking =
            link.call(async |leader| client::cluster(leader).get_status(StatusRequest {}).await);
        let status = asking.await.ok()?;
        let leader = self
            .members
            .iter()
            .find(|it| status.leader.starts_with(&it.name))?;
        self.leader.set(leader.number);
        Some(status)
    }

    async fn until_all_are_there(&self, link: &Link) {
        let are_there = async || {
            let Some(status) = self.status(link).await else {
                return false;
            };
            let is_missing = |member: &&Rc<Member>| {
                let found = status
                    .members
                    .iter()
                    .find(|it| it.name == member.name && it.connected);
                let is_in_step =
                    |it: &muster_proto::MemberStatus| it.voter && it.lag.is_some_and(|lag| lag < 8);
                !found.is_some_and(|it| member.role == Role::Agent || is_in_step(it))
            };
            let missing = self.members.iter().find(is_missing);
            self.awaited.replace(format!(
                "{:?} is there and in step",
                missing.map(|it| &it.name)
            ));
            missing.is_none()
        };
        self.until("there is a leader", are_there).await;
    }

    /// None unless it is acknowledged.
    async fn make_token(&self, link: &Link, role: Role) -> Option<Token> {
        let began = elapsed();
        let credentials = link.credentials()?.borrow().clone();
        let token = Token::new(credentials.controllers.clone(), credentials.fingerprints());
        let request = TokenRequest {
            secret_hash: token.secret_hash(),
            role: role.into(),
            scope: (role == Role::Agent).then(|| Scope {
                zone: "main".into(),
                ..Scope::default()
            }),
            // Long enough for any clock.
            lifetime_seconds: u32::MAX,
            ..TokenRequest::default()
        };
        let writing =
            link.call(async |leader| client::cluster(leader).create_token(request.clone()).await);
        writing.await.ok()?;
        self.last_write_began
            .set(began.max(self.last_write_began.get()));
        if role == Role::Viewer {
            self.tokens
                .borrow_mut()
                .insert(token_id(&request.secret_hash));
        }
        Some(token)
    }

    async fn keep_writing(&self, link: &Link) {
        while self.phase.get() == Phase::Storm {
            let is_acknowledged = self.make_token(link, Role::Viewer).await.is_some();
            tell(format!("a write is acknowledged: {is_acknowledged}"));
            if fastrand::u8(..4) == 0 {
                let request = ProjectName {
                    name: PROJECT.into(),
                };
                let queueing = link.call(async |leader| {
                    client::projects(leader)
                        .send_test_alert(request.clone())
                        .await
                });
                if queueing.await.is_ok() {
                    self.test_alerts.set(self.test_alerts.get() + 1);
                }
                self.status(link).await;
            }
            pause(3000).await;
        }
    }

    async fn keep_bursting(self: &Rc<Self>, link: &Link) {
        loop {
            self.burst.notified().await;
            let mut writers = tokio::task::JoinSet::new();
            for _ in 0..BURST_WRITERS {
                let (user, link) = (self.clone(), link.clone());
                writers.spawn_local(async move {
                    for _ in 0..BURST_WRITES / BURST_WRITERS {
                        user.make_token(&link, Role::Viewer).await?;
                    }
                    Some(())
                });
            }
            writers.join_all().await;
        }
    }
}
