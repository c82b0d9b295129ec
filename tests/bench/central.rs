//! A project of 100,000 simulated hosts, on real controllers.

mod fleet;
mod questions;

use muster_controller::simulation::add_past;
use muster_drift::words::date;
use muster_lab::{Cluster, Lab, eventually};
use serde_json::{Value, json};

use crate::measure::{Row, Target, median, peak_memory, seconds};
use crate::start_own;
pub(crate) use fleet::agents;
use fleet::{HOSTS, ZONES};

const AGENTS_IN_A_ZONE: usize = 5;
/// As many as change in three days.
const OPEN: usize = 300;
const DAY_MS: i64 = 24 * 3600 * 1000;

struct Central<'a> {
    lab: &'a Lab,
    cluster: Cluster<'a>,
    site: String,
    hosts: usize,
}

pub(crate) fn three_controllers(lab: &Lab) -> Vec<Row> {
    let [full, tenth] = [HOSTS, HOSTS / 10].map(|hosts| {
        let lab = lab.another();
        let central = Central::start(&lab, 3, hosts);
        let recording = central.check(0);
        let checks = [(); 3].map(|()| central.check(hosts / 100));
        let project = &central.cluster.json("project list")["projects"][0];
        assert_eq!(project["hosts"]["drifted"], hosts / 100);
        [
            recording,
            median("a check", checks.into()),
            central.peak_memory(),
        ]
    });
    let [recording, check, memory] = std::array::from_fn(|it| [full[it], tenth[it]]);
    vec![
        Row::ratio(
            "Three controllers record 100,000 hosts, against 10,000",
            recording,
            Target::AtMost(12.0),
        ),
        Row::ratio(
            "They check them, with 1% drifted",
            check,
            Target::AtMost(12.0),
        ),
        Row::megabytes("The peak memory of the largest controller", memory, 12.0),
    ]
}

pub(crate) fn year_of_history(lab: &Lab) -> Vec<Row> {
    let mut central = Central::start(lab, 1, HOSTS);
    let recording = central.check(0);
    let recording_memory = central.peak_memory();
    central.add_past();
    central.check(OPEN - 4);

    let logged = |drifting| {
        let before = central.log_bytes();
        let time = central.check(drifting);
        (time, (central.log_bytes() - before) / 1024.0)
    };
    let (_, with_news) = logged(OPEN);
    let quiet = [(); 3].map(|()| logged(OPEN));
    let quiet_log = quiet.iter().map(|(_, size)| *size).fold(0.0, f64::max);
    let quiet_time = median(
        "a check that finds nothing new",
        quiet.map(|(time, _)| time).into(),
    );
    let mut rows = central.pages();
    // A viewer has a copy of the history, which is then there during the check.
    central.fetch(&central.viewer_pass(), "/", None);
    let (_, after_acceptances) = logged(OPEN);

    let row = |case, result, unit, target| Row::new(case, String::new(), result, unit, target);
    rows.extend([
        row(
            "The controller's peak memory over six checks and all those calls",
            central.peak_memory(),
            " MB",
            Target::AtMost(500.0),
        ),
        row(
            "The same while it first records the fleet",
            recording_memory,
            " MB",
            Target::AtMost(500.0),
        ),
        row(
            "Added to the log by a check that finds nothing new, the most of three",
            quiet_log,
            " KiB",
            Target::AtMost(64.0),
        ),
        row(
            "By one that finds four changes",
            with_news,
            " KiB",
            Target::None,
        ),
        row(
            "By the one that writes five acceptances into the baseline",
            after_acceptances,
            " KiB",
            Target::None,
        ),
        Row::ratio(
            "The first check, which records, against one that finds nothing new",
            [recording, quiet_time],
            Target::None,
        ),
    ]);
    rows.extend(central.events());
    rows.extend(central.searches());
    rows
}

impl<'a> Central<'a> {
    fn start(lab: &'a Lab, controllers: usize, hosts: usize) -> Self {
        let cluster = lab.cluster(controllers, "--http 0.0.0.0:7480 --http-behind-proxy");
        lab.append("hosts.ini", &fleet::inventory(hosts));
        lab.append("watch.toml", fleet::WATCH);
        lab.append("projects.toml", "[[project]]\nname = 'prod'\ninventory = 'hosts.ini'\nwatch = 'watch.toml'\nuser = 'deploy'\nschedule = 'manual'");
        cluster.run("project apply projects.toml").assert_ok();
        let token = |zone| {
            cluster.token(&format!(
                "--role agent --pool --zone z{zone} --network 127.{}.0.0/16",
                10 + zone
            ))
        };
        let tokens =
            Vec::from_iter((0..ZONES).flat_map(|zone| vec![token(zone); AGENTS_IN_A_ZONE]));
        start_own(lab, &[], &format!("--fleet-agents {}", tokens.join(" ")));
        let central = Self {
            lab,
            site: format!("http://{}:7480", cluster.controllers[0].1.address),
            cluster,
            hosts,
        };
        central.wait_for_agents();

        central
    }

    /// The controller starts anew, and so does the measure of its memory.
    fn add_past(&mut self) {
        let address = self.cluster.address(0);
        let controller = &mut self.cluster.controllers[0].0;
        controller.kill();
        let folder = self.lab.path(&controller.name);
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime
            .block_on(add_past(&folder, &address, "prod", fleet::past()))
            .unwrap();
        controller.start();
        self.wait_for_agents();
    }

    fn wait_for_agents(&self) {
        eventually("all agents are connected", || {
            let status = self.cluster.json("status");
            let agents = status["agents"].as_array().into_iter().flatten();
            agents.filter(|it| it["connected"] == true).count() == ZONES * AGENTS_IN_A_ZONE
        });
    }

    fn peak_memory(&self) -> f64 {
        let controllers = self.cluster.controllers.iter();
        controllers
            .map(|(controller, _)| peak_memory(controller.id()))
            .fold(0.0, f64::max)
    }

    fn log_bytes(&self) -> f64 {
        let metrics = self
            .lab
            .sh(&format!("sleep 1; curl -s {}/metrics", self.site));
        let line = metrics
            .lines()
            .find(|line| line.starts_with("muster_raft_applied_bytes"));
        line.unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    }

    /// With that many hosts changed. Returns how long it took.
    fn check(&self, drifting: usize) -> f64 {
        std::fs::write(self.lab.path("drifting"), drifting.to_string()).unwrap();
        let time = seconds(|| {
            let run = self
                .cluster
                .run(&format!("project check prod --host {}", fleet::name(1)));
            run.assert_ok()
                .assert_says(&format!("{} hosts", self.hosts));
        });
        let hosts = &self.cluster.json("project list")["projects"][0]["hosts"];
        assert_eq!(
            hosts["clean"].as_u64().unwrap() + hosts["drifted"].as_u64().unwrap(),
            self.hosts as u64
        );
        eprintln!(
            "  a check: {time:.1} s, {} drifted, at most {:.0} MB so far",
            hosts["drifted"],
            self.peak_memory()
        );
        time
    }

    /// How many milliseconds it took, and the answer.
    fn fetch(&self, pass: &str, path: &str, body: Option<Value>) -> (f64, Vec<u8>) {
        let body = body
            .map(|body| format!("--json '{body}'"))
            .unwrap_or_default();
        let time = self.lab.sh(&format!("curl -sS --fail -o answer -w '%{{time_total}}' --oauth2-bearer {pass} {body} '{}{path}'", self.site));
        (
            time.parse::<f64>().unwrap() * 1000.0,
            std::fs::read(self.lab.path("answer")).unwrap(),
        )
    }

    fn viewer_pass(&self) -> String {
        let run = self.lab.run("sign-in --credentials viewer.json");
        run.stdout.trim().to_owned()
    }

    fn pages(&self) -> Vec<Row> {
        let admin = self.cluster.run("sign-in").stdout.trim().to_owned();
        let token = self.cluster.token("--role viewer");
        self.lab
            .run(&format!("login {token} --credentials viewer.json"))
            .assert_ok();
        let viewer = self.viewer_pass();
        let get = |path: &str| {
            serde_json::from_slice::<Value>(
                &self
                    .fetch(&admin, &format!("/api/v1/projects/prod{path}"), None)
                    .1,
            )
            .unwrap()
        };
        let (open, ended) = (get("/causes?status=open"), get("/causes?status=ended"));
        assert_eq!(
            (
                &ended["total"],
                get("/checks")["total"].as_u64() > Some(9600)
            ),
            (&json!(40_000), true)
        );
        let id = |causes: &Value, position: usize| {
            causes["causes"][position]["id"]
                .as_str()
                .unwrap()
                .to_owned()
        };

        let mut paths = Vec::from(
            [
                "/",
                "/pulse",
                "/cluster",
                "/metrics",
                "/api/v1/projects",
                "/audit",
                "/audit?q=CHG-77",
                "/api/v1/audit?page=150",
            ]
            .map(str::to_owned),
        );
        let of_project = [
            "",
            "/causes",
            "/causes?q=workers",
            "/causes?q=host-0777",
            "/causes?status=ended&page=200",
            "/hosts",
            "/hosts?page=500",
            "/hosts?q=app.conf",
            "/hosts?verdict=drifted",
            "/hosts?zone=z3",
            "/host?name=host-000097",
            "/checks",
            "/checks?page=50",
            "/outliers",
        ];
        for rest in of_project
            .map(str::to_owned)
            .into_iter()
            .chain([&open, &ended].map(|it| format!("/causes/{}", id(it, 0))))
        {
            paths.extend([
                format!("/projects/prod{rest}"),
                format!("/api/v1/projects/prod{rest}"),
            ]);
        }
        paths.push("/api/v1/projects/prod/differences".into());
        let time = |pass: &str, path: &str| {
            median(
                path,
                (0..5).map(|_| self.fetch(pass, path, None).0).collect(),
            )
        };
        let mut times =
            Vec::from_iter(paths.iter().map(|path| (time(&admin, path), path.as_str())));
        times.push((time(&viewer, "/"), "/, for a viewer"));
        let (slowest, path) = times
            .iter()
            .copied()
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .unwrap();

        let now_ms = jiff::Timestamp::now().as_millisecond();
        let report = |days: i64| {
            let path = |format| {
                format!(
                    "/api/v1/projects/prod/report?from={}&to={}&format={format}",
                    date(now_ms - days * DAY_MS),
                    date(now_ms)
                )
            };
            ["html", "csv", "json"]
                .map(|format| time(&admin, &path(format)))
                .into_iter()
                .fold(0.0, f64::max)
        };
        let accept = |position| {
            self.fetch(
                &admin,
                "/api/v1/projects/prod/accept",
                Some(json!({"causes": [id(&open, position)], "reason": "CHG-1"})),
            )
            .0
        };
        let row =
            |case, measured, result| Row::new(case, measured, result, " ms", Target::AtMost(200.0));
        vec![
            row(
                "The slowest page or API call that reads",
                format!("`{path}`, of {}", times.len()),
                slowest,
            ),
            row(
                "10,000 hosts with their past in one answer",
                String::new(),
                time(&admin, "/api/v1/projects/prod/hosts?per_page=10000"),
            ),
            row(
                "A quarter's report, in its slowest format",
                String::new(),
                report(91),
            ),
            row("The report of all 400 days", String::new(), report(400)),
            row(
                "Accepting a cause",
                String::new(),
                median(
                    "accepting",
                    (0..5)
                        .map(|position| {
                            let mut time = 0.0;
                            seconds(|| time = accept(position));
                            time
                        })
                        .collect(),
                ),
            ),
        ]
    }
}
