//! `/readyz` and `/metrics`. They need no sign-in, so they name no host and quote nothing from one.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::history::view;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use muster_link::Certificate;
use muster_proto::{ClusterStatus, History, ProjectStatus, Reason, Role};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{App, sign_in};
use crate::access::grant;
use crate::projects;
use crate::store::{spawn_blocking, wall_ms};
use muster_drift::waiver::waives;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn ready(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    match *app.cluster.borrow() {
        Some(_) => (StatusCode::OK, "ready\n"),
        None => (
            StatusCode::SERVICE_UNAVAILABLE,
            "not in step with a leader\n",
        ),
    }
}

/// Where teams share a cluster, the names and figures of projects are not for anyone.
fn shows_projects(app: &App, headers: &HeaderMap) -> bool {
    let digest = |token: &String| muster_link::sha256(token.as_bytes());
    match &app.metrics_token {
        Some(token) => sign_in::bearer(headers).as_ref().map(digest) == Some(digest(token)),
        None => !grant::has_teams(&app.store.ledger.get()),
    }
}

pub(super) async fn metrics(State(app): State<Arc<App>>, headers: HeaderMap) -> Response {
    let shows_projects = shows_projects(&app, &headers);
    let permit = app.scrapes.clone().acquire_owned().await;
    let cluster = app.cluster.borrow().clone();
    let gather = async {
        // Figures that may be stale are left out, so that they cannot outvote the leader's.
        let projects = if cluster.is_some() && shows_projects {
            projects::all(&app.projects, |_| Some(muster_drift::Audience::Trusted)).await?
        } else {
            Vec::new()
        };
        let app = app.clone();
        spawn_blocking(move || {
            let _permit = permit;
            let mut gauges = Gauges::default();
            gauges.controller(&app, cluster.is_some());
            gauges.set(
                "projects_withheld",
                "Whether this scrape lacks the token that the figures of projects need",
                &[],
                !shows_projects,
            );
            if let Some(status) = &cluster {
                gauges.cluster(&app, status);
            }
            for (status, opened) in &projects {
                gauges.project(status, &opened.history);
            }
            gauges.encode()
        })
        .await
    };
    match gather.await {
        Ok(text) => ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()).into_response(),
    }
}

type GaugeFamily = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

/// Made afresh for each scrape, so that what is gone from the ledger is gone from the metrics.
#[derive(Default)]
struct Gauges(BTreeMap<&'static str, (&'static str, GaugeFamily)>);

fn seconds(unix_ms: i64) -> f64 {
    unix_ms as f64 / 1000.0
}

impl Gauges {
    /// Label values are written as they are, so they must be names that `check_name` has passed.
    fn set(
        &mut self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
        value: impl Into<f64>,
    ) {
        let labels = Vec::from_iter(labels.iter().map(|&(name, value)| (name, value.to_owned())));
        self.0
            .entry(name)
            .or_insert_with(|| (help, Family::default()))
            .1
            .get_or_create(&labels)
            .set(value.into());
    }

    fn encode(self) -> String {
        let mut registry = Registry::with_prefix("muster");
        for (name, (help, family)) in self.0 {
            registry.register(name, help, family);
        }
        let mut text = String::new();
        _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }

    fn expiry(&mut self, holder: &str, unix_seconds: Option<i64>) {
        let help = "When the first certificate of such a holder ends";
        if let Some(time) = unix_seconds {
            self.set(
                "certificate_expiry_timestamp_seconds",
                help,
                &[("holder", holder)],
                time as f64,
            );
        }
    }

    fn controller(&mut self, app: &App, is_ready: bool) {
        self.set(
            "build_info",
            "The version of this controller",
            &[("version", env!("CARGO_PKG_VERSION"))],
            1,
        );
        self.set(
            "ready",
            "Whether this controller is in step with a leader",
            &[],
            is_ready,
        );
        self.set(
            "raft_is_leader",
            "Whether this controller leads",
            &[],
            app.dispatcher.leading().is_ok(),
        );
        if let Some(raft) = &app.store.raft {
            let metrics = raft.metrics();
            self.set(
                "raft_term",
                "It goes up at each election",
                &[],
                metrics.current_term as f64,
            );
            let applied = metrics.last_applied.map_or(0, |id| id.index);
            self.set(
                "raft_applied_index",
                "The last log entry that this controller has applied",
                &[],
                applied as f64,
            );
        }
        let log_bytes = app.store.ledger.log_bytes.load(Ordering::Relaxed);
        self.set(
            "raft_applied_bytes",
            "The size of the commands that this process has applied",
            &[],
            log_bytes as f64,
        );
        let credentials = app.credentials.borrow().clone();
        self.expiry("self", credentials.certificate().map(|it| it.not_after));
        let authorities = credentials
            .certificates
            .authorities
            .iter()
            .filter_map(|der| Certificate::parse(der));
        self.expiry("authority", authorities.map(|it| it.not_after).min());
        self.expiry("page", app.transport.certificate_expiry());
    }

    fn cluster(&mut self, app: &App, status: &ClusterStatus) {
        let voters = || status.members.iter().filter(|member| member.voter);
        let lag = voters().filter_map(|member| member.lag).max().unwrap_or(0);
        self.set(
            "raft_lag_entries",
            "How far the last voter is behind the leader",
            &[],
            lag as f64,
        );
        let mut zones: BTreeMap<&str, Vec<bool>> = BTreeMap::new();
        for agent in status
            .members
            .iter()
            .filter(|member| member.role() == Role::Agent)
        {
            zones
                .entry(agent.scope.as_ref().map_or("", |it| &it.zone))
                .or_default()
                .push(agent.connected);
        }
        for (state, is_connected) in [("connected", true), ("down", false)] {
            let count = voters()
                .filter(|member| member.connected == is_connected)
                .count();
            self.set(
                "raft_voters",
                "Controllers that vote",
                &[("state", state)],
                count as f64,
            );
            for (zone, agents) in &zones {
                let count = agents.iter().filter(|it| **it == is_connected).count();
                self.set(
                    "agents",
                    "Enrolled agents",
                    &[("zone", zone), ("state", state)],
                    count as f64,
                );
            }
        }

        for role in [Role::Agent, Role::Controller] {
            let troubled = status
                .members
                .iter()
                .filter(|it| it.role() == role && !it.problem.is_empty());
            self.set(
                "members_with_problem",
                "Members for which the status names a problem",
                &[("role", &role.to_string())],
                troubled.count() as f64,
            );
        }

        let ledger = app.store.ledger.get();
        let live = ledger.live_runs();
        self.set(
            "runs_under_way",
            "Runs that have not ended",
            &[],
            live as f64,
        );
        for role in [
            Role::Agent,
            Role::Admin,
            Role::Operator,
            Role::Runner,
            Role::Viewer,
        ] {
            let ends = ledger
                .members_in(role)
                .map(|member| member.certificate_expires_ms / 1000);
            self.expiry(&role.to_string(), ends.filter(|&end| end > 0).min());
        }
    }

    fn project(&mut self, status: &ProjectStatus, history: &History) {
        let own = [("project", status.name.as_str())];
        let now_ms = wall_ms();
        let with = |name, value| [own[0], (name, value)];
        let is_overdue = (1..now_ms).contains(&status.overdue_ms);
        self.set(
            "check_overdue",
            "Whether two scheduled times have passed without a complete check",
            &own,
            is_overdue,
        );
        if status.last_complete_ms > 0 {
            let help = "When a check of all hosts last ran to its end";
            let end_ms = status.last_complete_ms;
            self.set(
                "last_complete_check_timestamp_seconds",
                help,
                &own,
                seconds(end_ms),
            );
            self.set(
                "last_complete_check_age_seconds",
                "How long ago that was",
                &own,
                seconds(now_ms - end_ms),
            );
        }
        for channel in &status.channels {
            let labels = with("channel", &channel.name);
            self.set(
                "alerts_waiting",
                "Alerts that have not arrived yet",
                &labels,
                channel.waiting,
            );
            self.set(
                "alerts_delivered",
                "Alerts that have ever arrived",
                &labels,
                channel.delivered as f64,
            );
            self.set(
                "alerts_dropped",
                "Alerts that were ever given up",
                &labels,
                channel.dropped as f64,
            );
        }

        let Some(check) = &status.last_check else {
            return;
        };
        let tally = status.tally.unwrap_or_default();
        let duration = seconds(check.ended_ms - check.started_ms);
        self.set(
            "last_check_failed",
            "Whether the last check gave no verdicts",
            &own,
            !check.failure.is_empty(),
        );
        self.set(
            "last_check_duration_seconds",
            "How long the last check took",
            &own,
            duration,
        );
        for (verdict, hosts) in view::verdicts(&tally) {
            let verdict = verdict.to_string();
            self.set(
                "hosts",
                "Hosts by verdict",
                &[own[0], ("verdict", &verdict)],
                hosts,
            );
        }
        let all = (tally.steps_read + tally.steps_unread).max(1);
        self.set(
            "coverage_ratio",
            "The share of steps that were read",
            &own,
            f64::from(tally.steps_read) / f64::from(all),
        );
        for (state, steps) in [("read", tally.steps_read), ("unread", tally.steps_unread)] {
            self.set(
                "steps",
                "Steps by whether they were read",
                &with("state", state),
                steps,
            );
        }
        for (state, steps) in [
            ("open", tally.steps_drifted - tally.steps_expected),
            ("expected", tally.steps_expected),
            ("waived", tally.steps_waived),
        ] {
            self.set(
                "drifted_steps",
                "Steps with drift that has not ended",
                &with("state", state),
                steps,
            );
        }
        let with_gaps = Vec::from_iter(history.hosts.iter().filter(|host| !host.gaps.is_empty()));
        for reason in (0..).map_while(|number| Reason::try_from(number).ok()) {
            let hosts = with_gaps
                .iter()
                .filter(|host| host.gap(reason).is_some())
                .count();
            self.set(
                "unread_hosts",
                "Hosts with unread steps, by cause",
                &[own[0], ("cause", &reason.to_string())],
                hosts as f64,
            );
        }
        let drifts = history.hosts.iter().flat_map(|host| &host.differences);
        let (waived, open): (Vec<_>, Vec<_>) =
            drifts.partition(|drift| waives(drift.waiver.as_ref()));
        let causes = HashSet::<_>::from_iter(open.iter().map(|drift| &drift.cause)).len();
        self.set(
            "drift_causes",
            "Distinct changes that are not waived",
            &own,
            causes as f64,
        );
        if let Some(end_ms) = waived
            .iter()
            .filter_map(|drift| drift.waiver.as_ref())
            .map(|it| it.expires_ms)
            .min()
        {
            self.set(
                "waiver_expiry_timestamp_seconds",
                "When the first waiver in use ends",
                &own,
                seconds(end_ms),
            );
        }
    }
}
