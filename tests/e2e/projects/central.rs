//! A cluster with one project, `prod`, and a receiver for its alerts.

use std::cell::Cell;

use muster_lab::{Cluster, Lab, Run, State, eventually, output_of};
use serde_json::Value;

pub(crate) const SECRET: &str = "a-signing-secret-for-tests";

pub(crate) struct Central<'a> {
    lab: &'a Lab,
    pub cluster: Cluster<'a>,
    /// Where controllers reach the receiver.
    pub receiver: String,
    seen: Cell<usize>,
}

impl<'a> Central<'a> {
    pub(crate) fn new(lab: &'a Lab, controllers: usize, flags: &str) -> Self {
        let (cluster, port) = (lab.cluster(controllers, flags), lab.port());
        start_receiver(lab, port);
        let receiver = format!("http://{}:{port}", cluster.controllers[0].1.gateway);
        Self {
            lab,
            cluster,
            receiver,
            seen: Cell::new(0),
        }
    }

    /// Replaces a file in one step, since a check may be reading it.
    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::write(self.lab.path("next"), text).unwrap();
        std::fs::rename(self.lab.path("next"), self.lab.path(name)).unwrap();
    }

    pub(crate) fn set_state(&self, state: &State, serial: u64) {
        let mut json = state.to_json();
        json["serial"] = serial.into();
        self.write("prod.tfstate", &json.to_string());
    }

    /// `settings` are further lines of the project.
    pub(crate) fn apply(&self, schedule: &str, settings: &str) -> Run {
        let state = self.lab.path("prod.tfstate");
        self.declare(&format!(
            "state = {state:?}\nschedule = '{schedule}'\n{settings}"
        ))
    }

    /// `settings` are all its lines but its name and its channel.
    pub(crate) fn declare(&self, settings: &str) -> Run {
        let receiver = &self.receiver;
        let project = format!("[[project]]\nname = 'prod'\n{settings}");
        let webhook = format!(
            "[[project.notify]]\nwebhook = '{receiver}/hook'\nsecret = {{ file = 'secret' }}"
        );
        self.write("projects.toml", &format!("{project}\n{webhook}\n"));
        self.cluster.run("project apply projects.toml")
    }

    /// Checks the project, and asserts the exit code and the summaries of the alerts since the last look.
    #[track_caller]
    pub(crate) fn check(&self, code: i32, expected: &[&str]) -> Run {
        let run = self.cluster.run("project check prod");
        assert_eq!(run.code, code, "{run:#?}");
        assert_eq!(summaries(&self.alerts()), expected, "{run:#?}");
        run
    }

    /// Enrols a user with these flags of `muster token`, and gives the flag for its credentials.
    pub(crate) fn user(&self, name: &str, flags: &str) -> String {
        let token = self.cluster.token(&format!("--name {name} {flags}"));
        let credentials = format!("--credentials {name}.json");
        self.lab
            .run(&format!("login {token} {credentials}"))
            .assert_ok();
        credentials
    }

    /// The subject of each entry of the audit log with this action, after who did it.
    pub(crate) fn audited(&self, action: &str) -> Vec<String> {
        let audit = self.cluster.json("audit");
        let entries = audit["entries"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["action"] == action);
        entries
            .map(|it| {
                format!(
                    "{} {}",
                    it["by"].as_str().unwrap(),
                    it["subject"].as_str().unwrap()
                )
            })
            .collect()
    }

    /// What `muster events` prints with these flags.
    pub(crate) fn events(&self, flags: &str) -> Vec<Value> {
        let run = self.lab.run(&format!("events {flags}"));
        let lines = run.assert_ok().stdout.lines();
        lines
            .map(|line| muster_lab::schema::conforming("event", line.parse().unwrap()))
            .collect()
    }

    pub(crate) fn status(&self) -> Value {
        let list = self.cluster.json("project list");
        let mut projects = list["projects"].as_array().into_iter().flatten();
        projects
            .find(|it| it["name"] == "prod")
            .cloned()
            .unwrap_or_default()
    }

    pub(crate) fn history(&self) -> Value {
        self.cluster.json("project history prod")
    }

    pub(crate) fn host(&self, name: &str) -> Value {
        self.cluster
            .json(&format!("project history prod --host {name}"))["hosts"][0]
            .take()
    }

    /// Every request that has come to `path`.
    pub(crate) fn posts(&self, path: &str) -> Vec<Value> {
        posts(self.lab, path)
    }

    pub(crate) fn drain(&self, channel: &str) {
        eventually("the alerts are delivered", || {
            let status = self.status();
            status["channels"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|it| it["name"] == channel && it["waiting"] == 0)
        });
    }

    /// Those that the webhook has taken since the last look, once none waits.
    pub(crate) fn alerts(&self) -> Vec<Value> {
        self.drain("webhook");
        let posts = self.posts("/hook");
        assert!(
            posts.iter().all(|post| post["signed"] == true),
            "{posts:#?}"
        );
        let new = &posts[self.seen.replace(posts.len())..];
        new.iter()
            .filter(|post| post["status"] == 200)
            .map(|post| muster_lab::schema::conforming("alert", post["body"].clone()))
            .collect()
    }
}

/// Starts a receiver for webhooks, and writes its secret to the file `secret`.
pub(crate) fn start_receiver(lab: &Lab, port: u16) {
    lab.append("receiver.pl", include_str!("receiver.pl"));
    lab.sh(&format!("touch hooks.log; echo {SECRET} >secret"));
    let mut command = lab.command();
    lab.share_clock(&mut command);
    output_of(command.args([
        "sh",
        "-c",
        &format!("perl receiver.pl {port} {SECRET} >/dev/null 2>&1 &"),
    ]));
    eventually("the receiver listens", || {
        !lab.sh(&format!("ss -Hltn sport = {port}")).is_empty()
    });
}

/// Every request that the receiver has had for `path`.
pub(crate) fn posts(lab: &Lab, path: &str) -> Vec<Value> {
    let log = std::fs::read_to_string(lab.path("hooks.log")).unwrap();
    let whole = log
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    whole
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|post| post["path"] == path)
        .collect()
}

pub(crate) fn summaries(alerts: &[Value]) -> Vec<&str> {
    alerts
        .iter()
        .map(|alert| alert["summary"].as_str().unwrap())
        .collect()
}
