//! The hosts and steps that every reader gets. One server answers for all, each with files of its own.

use std::collections::BTreeSet;

use muster_lab::state::{file, guarded, package, service};
use muster_lab::{Cluster, Host, Lab, Machine, Process, Run, Service, State};

use crate::measure::seconds;

pub(crate) const GUARD: &str = "test -d /srv";

/// Steps on each host, besides one guard.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub files: usize,
    pub packages: usize,
    pub services: usize,
}

pub(crate) const USUAL: Shape = Shape {
    files: 12,
    packages: 4,
    services: 3,
};

pub(crate) struct Fleet {
    pub hosts: Vec<Host>,
    /// A host's files are `FOLDER/HOST/0`, `FOLDER/HOST/1` and so on.
    pub folder: String,
    pub files: usize,
    pub packages: Vec<(String, String)>,
    pub services: Vec<String>,
    /// The hosts and files that were edited: 1% of all steps.
    pub planted: BTreeSet<(String, usize)>,
}

pub(crate) fn content() -> String {
    "setting = value\n".repeat(60)
}

/// A machine with systemd, PAM, and running services for the largest shape.
pub(crate) fn machine(lab: &Lab) -> Machine<'_> {
    let machine = lab.machine().systemd().start();
    let unit = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n";
    machine.write("/root/unit", unit);
    machine.sh("cd /etc/systemd/system; for n in $(seq 30); do cp /root/unit app$n.service; done; systemctl -q enable --now app*.service");
    machine
}

impl Fleet {
    pub(crate) fn new(lab: &Lab, machine: &Machine<'_>, hosts: u16, shape: Shape) -> Self {
        let fleet = Self::of(
            machine
                .hosts("h", hosts)
                .into_iter()
                .map(Host::sudo)
                .collect(),
            format!("/srv/{}", lab.number()),
            shape,
        );
        machine.sh(&fleet.script_for_files());
        let installed = machine.sh("dpkg-query -W -f '${Package} ${Version}\n' | grep -v ^lib");
        let packages = installed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .take(shape.packages);
        Self {
            packages: packages
                .map(|(name, version)| (name.into(), version.into()))
                .collect(),
            ..fleet
        }
    }

    /// With no packages, and its files not yet made.
    pub(crate) fn of(
        hosts: Vec<Host>,
        folder: String,
        Shape {
            files,
            packages,
            services,
        }: Shape,
    ) -> Self {
        let edits = hosts.len() * (files + packages + services + 1) / 100;
        let planted = (0..edits)
            .map(|edit| (hosts[edit * hosts.len() / edits].name.clone(), edit % files))
            .collect();
        let services = (1..=services).map(|n| format!("app{n}")).collect();
        Self {
            hosts,
            folder,
            files,
            packages: Vec::new(),
            services,
            planted,
        }
    }

    pub(crate) fn without_drift(mut self, machine: &Machine<'_>) -> Self {
        machine.sh(&format!("sed -i /^edited$/d {}/*/*", self.folder));
        self.planted.clear();
        self
    }

    pub(crate) fn script_for_files(&self) -> String {
        let edited = Vec::from_iter(
            self.planted
                .iter()
                .map(|(host, file)| format!("{host}/{file}")),
        )
        .join(" ");
        format!(
            "mkdir -p {0}; cd {0}; hosts=$(seq -f h%g {1}) files=$(seq 0 {2}); mkdir $hosts
             for host in $hosts; do for file in $files; do printf '{3}' >$host/$file; done; done
             for file in {edited}; do echo edited >>$file; done",
            self.folder,
            self.hosts.len(),
            self.files - 1,
            content()
        )
    }

    pub(crate) fn state(&self) -> State {
        let mut state = State::of(&self.hosts, "guard", &guarded("unless", GUARD));
        for host in &self.hosts {
            for n in 0..self.files {
                let path = format!("{}/{}/{n}", self.folder, host.name);
                state.add(
                    host,
                    &format!("file{n}"),
                    file(&path, &content())
                        .with("owner", "root")
                        .with("group", "root"),
                );
            }
            for (n, (name, version)) in self.packages.iter().enumerate() {
                state.add(host, &format!("package{n}"), package(name, Some(version)));
            }
            for name in &self.services {
                state.add(
                    host,
                    name,
                    service(name, true, true)
                        .with("state", "started")
                        .with("enabled", true),
                );
            }
        }
        state
    }

    /// Saves `state`, which is this fleet's but for its routes.
    pub(crate) fn check_of<'a>(&self, lab: &'a Lab, state: &State) -> Check<'a> {
        let name = format!("{}.tfstate", lab.number());
        lab.append(&name, &state.to_json().to_string());
        let drift = self
            .planted
            .iter()
            .map(|(host, file)| format!("conn3x_file.site__file{file}[\"{host}\"]"));
        Check {
            lab,
            state: name,
            drift: drift.collect(),
            unread: 0,
            wrapper: Vec::new(),
        }
    }

    pub(crate) fn check<'a>(&self, lab: &'a Lab) -> Check<'a> {
        self.check_of(lab, &self.state())
    }
}

/// A run of muster, whose time counts only if it finds exactly this.
pub(crate) struct Check<'a> {
    lab: &'a Lab,
    state: String,
    pub drift: BTreeSet<String>,
    pub unread: usize,
    pub wrapper: Vec<&'a str>,
}

impl Check<'_> {
    pub(crate) fn in_process(&self) -> f64 {
        self.time(&[])
    }

    pub(crate) fn on(&self, cluster: &Cluster<'_>) -> f64 {
        self.time(&["--credentials", &cluster.admin])
    }

    fn time(&self, flags: &[&str]) -> f64 {
        let (mut command, mut output) = (self.lab.muster(&self.wrapper), None);
        command
            .args(["drift", &self.state, "--report", "report.json"])
            .args(flags);
        let time = seconds(|| output = Some(Process::start(&mut command).wait()));
        let run = Run::new(output.unwrap(), &self.lab.path("report.json"));
        let found = run.report["drift"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["address"].as_str().unwrap().to_owned());
        assert!(
            found.eq(self.drift.iter().cloned()) && run.report["counts"]["unread"] == self.unread,
            "{}{}",
            run.stdout,
            run.stderr
        );
        time
    }
}

pub(crate) fn agent<'a>(lab: &Lab, cluster: &Cluster<'a>) -> Service<'a> {
    cluster.agent(
        &format!("agent{}", lab.number()),
        None,
        "",
        "--allow guards",
    )
}

/// Leaves it without connections to hosts.
pub(crate) fn restart(agent: &mut Service<'_>, cluster: &Cluster<'_>) {
    agent.kill();
    cluster.wait_for("agents", &agent.name, |status| status["connected"] == false);
    agent.start();
    cluster.wait_for("agents", &agent.name, |status| status["connected"] == true);
}
