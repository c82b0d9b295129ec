//! A project whose baseline the cluster holds, with a machine for each host.

use muster_lab::{Lab, Machine, Run, Service};
use serde_json::Value;

use super::central::Central;

pub(crate) const CONFIG: &str = "/etc/app/app.conf";
pub(crate) const SETTINGS: &str = "inventory = 'hosts.ini'\nwatch = 'watch.toml'\nuser = 'deploy'\nbecome = true\nschedule = 'manual'\n";
const WATCH: &str = "files = [{ path = '/etc/app/**', content = true }, { path = '/etc/motd', content = true }, '/etc/paused']\nusers = ['*']\n";

pub(crate) struct Fleet<'a> {
    pub central: Central<'a>,
    pub machines: Vec<Machine<'a>>,
    pub agent: Service<'a>,
}

impl<'a> Fleet<'a> {
    /// The hosts are `web1`, `web2` and so on. The first `listed` are in the inventory, and none is recorded yet.
    pub(crate) fn new(lab: &'a Lab, central: Central<'a>, machines: usize, listed: usize) -> Self {
        let setup = format!(
            "mkdir /etc/app; echo 'workers = 4' >{CONFIG}; echo welcome >/etc/motd; head -c 9 /dev/urandom | base64 >/etc/app/id"
        );
        let fleet = Self {
            machines: (0..machines)
                .map(|_| lab.machine().setup(&setup).start())
                .collect(),
            agent: central.cluster.agent("agent", None, "", ""),
            central,
        };
        fleet.central.write("watch.toml", WATCH);
        fleet.list(&Vec::from_iter(1..=listed));
        fleet.central.declare(SETTINGS).assert_ok();
        fleet
    }

    /// Writes the inventory.
    pub(crate) fn list(&self, numbers: &[usize]) {
        self.central.write("hosts.ini", &self.inventory(numbers));
    }

    pub(crate) fn inventory(&self, numbers: &[usize]) -> String {
        let line = |number: &usize| {
            format!(
                "web{number} ansible_host=127.0.0.1 ansible_port={}\n",
                self.web(*number).port
            )
        };
        format!("[web]\n{}", String::from_iter(numbers.iter().map(line)))
    }

    /// Stops the hosts that are `down`, and lists the first `count`. A check waits for those only a second.
    pub(crate) fn shut_down(&self, count: usize, down: &[usize]) {
        let mut inventory = self.inventory(&Vec::from_iter(1..=count));
        for number in down {
            self.web(*number).stop_serving();
            inventory += &format!("web{number} ansible_timeout=1\n");
        }
        self.central.write("hosts.ini", &inventory);
    }

    pub(crate) fn web(&self, number: usize) -> &Machine<'a> {
        &self.machines[number - 1]
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.central.cluster.run(arguments)
    }

    /// The exit code of a check.
    pub(crate) fn check(&self) -> i32 {
        self.run("project check prod").code
    }

    /// Such as `web1 file:/etc/motd changed`, sorted.
    pub(crate) fn open(&self) -> Vec<String> {
        let history = self.central.history();
        let line = |it: &Value| {
            ["host", "subject", "change"]
                .map(|field| it[field].as_str().unwrap())
                .join(" ")
        };
        let mut lines = Vec::from_iter(history["differences"].as_array().unwrap().iter().map(line));
        lines.sort();
        lines
    }

    /// The id of the first open cause with this subject.
    pub(crate) fn cause(&self, subject: &str) -> String {
        let history = self.central.history();
        let cause = history["causes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["subject"] == subject);
        cause.unwrap()["id"].as_str().unwrap().to_owned()
    }

    pub(crate) fn last_check(&self) -> u64 {
        self.central.status()["last_check"]["number"]
            .as_u64()
            .unwrap()
    }
}
