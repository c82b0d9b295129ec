//! A controller's folder and its backup, with the agent and the user who enrolled there.

use std::collections::BTreeSet;

use muster_lab::{Lab, Run, Service, eventually};
use serde_json::{Value, json};

use super::{assert_has, drifted_machine, item, items, lab_with_fixtures, read_json};
use crate::projects::central::{posts, start_receiver, summaries};

#[derive(Clone, Copy, Debug)]
enum Origin {
    Folder,
    Backup,
}

struct OldCluster<'a> {
    lab: &'a Lab,
    controller: Service<'a>,
}

impl<'a> OldCluster<'a> {
    fn start(lab: &'a Lab, origin: Origin) -> Self {
        lab.sh("tar -xzf folders.tar.gz");
        start_receiver(lab, 7500);
        let listen = "controller --listen 127.0.0.1:7400";
        let (folder, flags) = match origin {
            Origin::Folder => ("controller", ""),
            Origin::Backup => ("restored", "--restore muster.backup"),
        };
        let mut controller = Service::new(
            lab,
            folder,
            None,
            &format!("{listen} --cluster-key controller/cluster.key"),
        );
        controller.start_with(flags);
        if matches!(origin, Origin::Backup) {
            lab.readmit_all(folder);
        }
        let cluster = Self { lab, controller };
        cluster.wait_for_leader();
        cluster
    }

    fn wait_for_leader(&self) {
        eventually("the controller leads", || self.run("status").code == 0);
    }

    fn restart(&mut self) {
        self.controller.kill();
        self.controller.start();
        self.wait_for_leader();
    }

    /// Without a token.
    fn start_agent(&self) -> Service<'a> {
        let mut agent = Service::new(
            self.lab,
            "agent",
            None,
            "agent --identity id --known-hosts known_hosts",
        );
        agent.start();
        eventually("the agent connects", || {
            self.json("status")["agents"][0]["connected"] == true
        });
        agent
    }

    /// As the runner `ci`.
    fn run(&self, command: &str) -> Run {
        self.lab.run(&format!("{command} --credentials ci.json"))
    }

    fn as_admin(&self, command: &str) -> Run {
        self.lab
            .run(&format!("{command} --credentials controller/admin.json"))
    }

    #[track_caller]
    fn json(&self, command: &str) -> Value {
        let run = self.run(&format!("{command} --json"));
        run.stdout.parse().unwrap_or_else(|_| panic!("{run:#?}"))
    }

    fn history(&self, project: &str) -> Value {
        self.json(&format!("project history {project}"))
    }

    /// What the released binary printed for the same.
    fn released_history(&self, project: &str) -> Value {
        read_json(self.lab, &format!("printed/{project}-history.json"))
    }

    /// All that the project's webhook has got, once none waits.
    fn alerts(&self, project: &str) -> Vec<Value> {
        eventually("the alerts are delivered", || {
            item(&self.json("project list")["projects"], "name", project)["channels"][0]["waiting"]
                == 0
        });
        let mut alerts = Vec::new();
        for mut post in posts(self.lab, &format!("/{project}")) {
            assert_eq!(post["signed"], true, "{post:#}");
            alerts.push(post["body"].take());
        }
        alerts
    }
}

/// A line for each drift and each unread host, with what a further check must leave as it is. It is a set,
/// so a step may be listed once or for each thing that differs.
fn lasting_facts(history: &Value) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    for host in items(&history["hosts"]) {
        let name = &host["name"];
        facts.insert(format!("{name} is {}", host["verdict"]));
        for drift in items(&host["drift"]) {
            let [address, first_seen, ended] =
                ["address", "first_seen", "ended"].map(|field| &drift[field]);
            let waiver = ["status", "owner", "reason", "expires"]
                .map(|field| drift["waiver"][field].as_str());
            facts.insert(format!(
                "{name}: {address} from {first_seen} to {ended}, waiver {waiver:?}"
            ));
        }
        for unread in items(&host["unread"]) {
            facts.insert(format!(
                "{name}: {} since {}",
                unread["cause"], unread["since"]
            ));
        }
    }
    facts
}

#[track_caller]
fn assert_history_is_whole(cluster: &OldCluster<'_>) {
    for project in ["prod", "base"] {
        let (history, released) = (cluster.history(project), cluster.released_history(project));
        assert_eq!(lasting_facts(&history), lasting_facts(&released));
        assert_has(
            &history,
            &json!({"standing": "drifted", "checks": released["checks"]}),
        );
        for host in items(&released["hosts"]) {
            let kept = item(&history["hosts"], "name", host["name"].as_str().unwrap());
            for field in ["zone", "agent", "last_good_read", "verdicts", "unread"] {
                assert_has(&kept[field], &host[field]);
            }
            for drift in items(&host["drift"]) {
                let expected = json!({"status": drift["status"], "last_seen": drift["last_seen"]});
                assert_has(
                    item(
                        &kept["drift"],
                        "address",
                        drift["address"].as_str().unwrap(),
                    ),
                    &expected,
                );
            }
        }
    }
    let prod = cluster.run("project history prod");
    for words in [
        "-welcome",
        "+keep out",
        "0664",
        "/srv/report",
        "Port 2200",
        "+defaced",
        "/srv/issue",
        "db1",
    ] {
        prod.assert_says(words);
    }
    cluster
        .run("project history base")
        .assert_says("+workers = 16")
        .assert_says("/srv/conf.d/b.conf");
}

#[test]
#[ignore = "needs the lab"]
fn history_runs_and_the_audit_log_are_kept() {
    for origin in [Origin::Folder, Origin::Backup] {
        let lab = lab_with_fixtures();
        let mut cluster = OldCluster::start(&lab, origin);
        assert_history_is_whole(&cluster);
        // The second start reads what the first one wrote.
        cluster.restart();
        assert_history_is_whole(&cluster);

        let runs = cluster.json("runs");
        let projects = Vec::from_iter(items(&runs).iter().map(|run| &run["project"]));
        assert_eq!(
            projects,
            ["prod", "base", "prod", "base", "prod"],
            "{origin:?}"
        );
        let last = cluster.run("runs 5 --report report.json");
        last.assert_says("+keep out").assert_says("Port 2200");
        assert_has(
            &last.report["counts"],
            &json!({"unchanged": 1, "changed": 6, "gone": 1, "unread": 1}),
        );
        cluster
            .run("runs 4")
            .assert_says("+workers = 16")
            .assert_says("/srv/conf.d/b.conf");

        let audit: Value = cluster
            .as_admin("audit --json")
            .assert_ok()
            .stdout
            .parse()
            .unwrap();
        let created = json!({"by": "admin", "subject": "prod", "time": "2026-06-01T12:00:11Z"});
        assert_has(
            item(&audit["entries"], "action", "project.create"),
            &created,
        );
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_queued_alert_is_delivered() {
    for origin in [Origin::Folder, Origin::Backup] {
        let lab = lab_with_fixtures();
        let alerts = OldCluster::start(&lab, origin).alerts("prod");
        assert_eq!(
            summaries(&alerts),
            ["New drift: /srv/report gone on 1 host"],
            "{origin:?}"
        );
        assert_has(&alerts[0], &read_json(&lab, "printed/queued-alert.json"));
    }
}

#[test]
#[ignore = "needs the lab"]
fn nobody_enrols_again() {
    for origin in [Origin::Folder, Origin::Backup] {
        let lab = lab_with_fixtures();
        let (cluster, _machine) = (OldCluster::start(&lab, origin), drifted_machine(&lab));
        let _agent = cluster.start_agent();
        let agent = json!({"name": "agent", "zone": "eu", "networks": ["127.1.0.0/16"]});
        assert_has(&cluster.json("status")["agents"], &json!([agent]));

        let run = cluster.run("drift /run/states/baseline.tfstate --report report.json");
        assert_eq!(run.assert_says("+workers = 16").code, 2);
        assert_eq!(run.report["drift"][0]["agent"], "agent");
        cluster
            .run("token --role viewer")
            .assert_fails("this needs admin");
        cluster.as_admin("token --role viewer").assert_ok();
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_same_drift_stays_known_and_waived_and_alerts_only_when_it_ends() {
    for origin in [Origin::Folder, Origin::Backup] {
        let lab = lab_with_fixtures();
        let (cluster, machine) = (OldCluster::start(&lab, origin), drifted_machine(&lab));
        let _agent = cluster.start_agent();
        for (project, queued_alerts) in [("prod", 1), ("base", 0)] {
            let released = cluster.released_history(project);
            // The second check compares with what the first one stored.
            for _ in 0..2 {
                let history = cluster.json(&format!("project check {project}"));
                let check = &history["checks"][0];
                assert_has(
                    check,
                    &json!({"by": "ci", "failure": null, "hosts": released["checks"][0]["hosts"]}),
                );
                assert_eq!(
                    lasting_facts(&history),
                    lasting_facts(&released),
                    "{origin:?}"
                );
                let all_drift = items(&history["hosts"])
                    .iter()
                    .flat_map(|host| items(&host["drift"]));
                for drift in all_drift.filter(|drift| drift["ended"].is_null()) {
                    assert_has(
                        drift,
                        &json!({"status": "known", "last_seen": check["ended"], "unconfirmed": false}),
                    );
                }
                let alerts = cluster.alerts(project);
                assert_eq!(alerts.len(), queued_alerts, "{alerts:#?}");
            }
        }

        machine.write("/srv/motd", "welcome\nto production\n");
        cluster.run("project check prod");
        let resolved =
            json!({"type": "drift.resolved", "hosts": ["web1", "web2"], "open_host_count": 0});
        assert_has(&json!(cluster.alerts("prod")[1..]), &json!([resolved]));
    }
}

/// Each start is killed one write later than the one before, in a fresh copy of the folder.
#[test]
#[ignore = "needs the lab"]
fn a_migration_that_is_killed_at_any_write_leaves_a_folder_that_opens() {
    let mut kills = 0;
    for (call, stride) in [
        ("fdatasync", 1),
        ("fsync", 1),
        ("rename,renameat,renameat2", 1),
        ("pwrite64", 7),
    ] {
        for number in (1..200).step_by(stride) {
            let lab = lab_with_fixtures();
            lab.sh("tar -xzf folders.tar.gz");
            let mut controller = Service::new(
                &lab,
                "controller",
                None,
                "controller --listen 127.0.0.1:7400",
            );
            let inject = format!("inject={call}:signal=KILL:when={number}");
            controller.wrapper = [
                "strace",
                "-D",
                "-f",
                "-o",
                "/dev/null",
                "-e",
                &format!("trace={call}"),
                "-e",
                &inject,
            ]
            .map(str::to_owned)
            .into();
            controller.start();
            let mut has_finished = false;
            eventually("it is killed, or has converted both histories", || {
                has_finished = controller.log().matches("converted its history").count() == 2;
                has_finished || controller.has_ended()
            });
            if has_finished {
                break;
            }
            kills += 1;
            controller.wrapper.clear();
            let mut cluster = OldCluster {
                lab: &lab,
                controller,
            };
            cluster.restart();
            assert_history_is_whole(&cluster);
            assert_eq!(
                cluster.json("project list")["projects"][1]["channels"][0]["waiting"],
                1,
                "{inject}"
            );
        }
    }
    assert!(kills >= 10, "{kills}");
}

#[test]
#[ignore = "needs the lab"]
fn a_report_covers_the_time_before_the_upgrade() {
    let lab = lab_with_fixtures();
    let cluster = OldCluster::start(&lab, Origin::Folder);
    let run = cluster.run("project report prod --from 2026-06-01 --to 2026-06-01 --format json");
    let report =
        muster_lab::schema::conforming("project-report", run.assert_ok().stdout.parse().unwrap());

    let released = cluster.released_history("prod");
    let drift = items(&released["hosts"])
        .iter()
        .flat_map(|host| items(&host["drift"]));
    let first_seen = |all: &mut dyn Iterator<Item = &Value>| {
        BTreeSet::from_iter(all.map(|it| it["first_seen"].to_string()))
    };
    assert_eq!(items(&report["differences"]).len(), drift.clone().count());
    assert_eq!(
        first_seen(&mut items(&report["differences"]).iter()),
        first_seen(&mut drift.into_iter())
    );
    assert_eq!(
        report["coverage"]["checks"],
        items(&released["checks"]).len()
    );
    assert_eq!(report["coverage"]["hosts_never_read"], json!(["db1"]));
}
