//! Real controllers and agents, each a process on a network of the lab.

use std::fs::File;

use serde_json::Value;

use crate::{Lab, Network, Process, Run, State, eventually};

/// A `muster controller` or `muster agent` that can be stopped and started again.
pub struct Service<'a> {
    lab: &'a Lab,
    /// Also its data folder.
    pub name: String,
    pub wrapper: Vec<String>,
    pub arguments: Vec<String>,
    process: Option<Process>,
}

impl<'a> Service<'a> {
    /// Not yet started. `arguments` are split at spaces.
    pub fn new(lab: &'a Lab, name: &str, network: Option<&Network>, arguments: &str) -> Self {
        let arguments = format!("{arguments} --data-dir {name} --name {name}");
        Self {
            lab,
            name: name.to_owned(),
            wrapper: network
                .into_iter()
                .flat_map(Network::wrapper)
                .map(str::to_owned)
                .collect(),
            arguments: arguments.split_whitespace().map(str::to_owned).collect(),
            process: None,
        }
    }

    pub fn start(&mut self) {
        self.start_with("");
    }

    /// With `flags` for this start alone.
    pub fn start_with(&mut self, flags: &str) {
        let log = File::options()
            .append(true)
            .create(true)
            .open(self.lab.path(&format!("{}.log", self.name)))
            .unwrap();
        let mut command = self
            .lab
            .muster(&Vec::from_iter(self.wrapper.iter().map(String::as_str)));
        self.process = Some(Process::start(
            command
                .args(&self.arguments)
                .args(flags.split_whitespace())
                .stderr(log),
        ));
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn signal(&self, name: &str) {
        self.process.as_ref().unwrap().signal(name);
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.as_mut().unwrap().has_ended()
    }

    /// Waits for it to end by itself.
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually(&format!("{} ends", self.name), || self.has_ended());
        self.process.take().unwrap().wait().status.code()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.lab.path(&format!("{}.log", self.name))).unwrap_or_default()
    }

    /// Asserts that it ends by itself with an error that has these words.
    #[track_caller]
    pub fn assert_stops(&mut self, words: &str) {
        let code = self.exit_code();
        assert!(
            code == Some(1) && self.log().lines().last().unwrap().contains(words),
            "{code:?}\n{}",
            self.log()
        );
    }
}

impl Drop for Service<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines = Vec::from_iter(log.lines());
            eprintln!(
                "== {}\n{}",
                self.name,
                lines[lines.len().saturating_sub(12)..].join("\n")
            );
        }
    }
}

pub struct Cluster<'a> {
    lab: &'a Lab,
    pub controllers: Vec<(Service<'a>, Network)>,
    /// The admin's credentials file.
    pub admin: String,
    flags: String,
}

impl Lab {
    /// Lets everyone in again, as the admin that a restore or a recovery leaves in `folder`.
    #[track_caller]
    pub fn readmit_all(&self, folder: &str) {
        eventually("the members are readmitted", || {
            self.run(&format!("readmit --all --credentials {folder}/admin.json"))
                .code
                == 0
        });
    }

    /// `flags` go to every controller.
    pub fn cluster(&self, controllers: usize, flags: &str) -> Cluster<'_> {
        let mut cluster = Cluster {
            lab: self,
            controllers: Vec::new(),
            admin: String::new(),
            flags: flags.to_owned(),
        };
        (0..controllers).for_each(|_| cluster.add_controller());
        cluster
    }
}

impl<'a> Cluster<'a> {
    pub const PORT: u16 = 7400;

    /// Founds the cluster, or joins it, and waits until the newcomer votes.
    pub fn add_controller(&mut self) {
        let (network, name) = (self.lab.network(), format!("ctl{}", self.lab.number()));
        let arguments = format!(
            "controller --listen {}:{} {}",
            network.address,
            Self::PORT,
            self.flags
        );
        let mut controller = Service::new(self.lab, &name, Some(&network), &arguments);
        if self.controllers.is_empty() {
            controller.start();
            self.admin = format!("{name}/admin.json");
            eventually("the cluster is founded", || {
                self.lab.path(&self.admin).exists()
            });
        } else {
            controller.start_with(&format!("--join {}", self.token("--role controller")));
        }
        self.controllers.push((controller, network));
        self.wait_for("controllers", &name, |status| status["voter"] == true);
    }

    /// Runs a command as the admin.
    pub fn run(&self, arguments: &str) -> Run {
        self.lab
            .run(&format!("{arguments} --credentials {}", self.admin))
    }

    #[track_caller]
    pub fn token(&self, flags: &str) -> String {
        self.run(&format!("token {flags}"))
            .assert_ok()
            .stdout
            .trim()
            .to_owned()
    }

    /// What a command prints with `--json`; null if it prints nothing.
    pub fn json(&self, command: &str) -> Value {
        let Ok(document) = self.run(&format!("{command} --json")).stdout.parse() else {
            return Value::Null;
        };
        let schema = if matches!(command, "status" | "runs") {
            command
        } else {
            "project"
        };
        crate::schema::conforming(schema, document)
    }

    /// Waits until the entry `name` in one of the status's lists meets `condition`.
    #[track_caller]
    pub fn wait_for(&self, list: &str, name: &str, condition: impl Fn(&Value) -> bool) {
        eventually(&format!("the status of {name} is as expected"), || {
            let status = self.json("status");
            !status["leader"].is_null()
                && status[list]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|it| it["name"] == name && condition(it))
        });
    }

    /// The leader's position in `controllers`.
    pub fn leader(&self) -> usize {
        let mut position = None;
        eventually("there is a leader", || {
            let leader = self.json("status")["leader"].clone();
            position =
                (0..self.controllers.len()).find(|&position| leader == self.address(position));
            position.is_some()
        });
        position.unwrap()
    }

    pub fn address(&self, position: usize) -> String {
        format!("{}:{}", self.controllers[position].1.address, Self::PORT)
    }

    /// Enrols an agent with the lab's key and known_hosts, and waits until it is connected.
    pub fn agent(
        &self,
        name: &str,
        network: Option<&Network>,
        token_flags: &str,
        flags: &str,
    ) -> Service<'a> {
        let known_hosts = if flags.contains("--known-hosts") {
            ""
        } else {
            "--known-hosts known_hosts"
        };
        let mut agent = Service::new(
            self.lab,
            name,
            network,
            &format!("agent --identity id {known_hosts} {flags}"),
        );
        agent.start_with(&format!(
            "--join {}",
            self.token(&format!("--role agent {token_flags}"))
        ));
        self.wait_for("agents", name, |status| status["connected"] == true);
        agent
    }

    pub fn start_drift(&self, state: &State, flags: &str) -> impl FnOnce() -> Run + use<> {
        let flags = format!("--credentials {} {flags}", self.admin);
        let (process, report) =
            self.lab
                .start_drift(&[], state, &Vec::from_iter(flags.split_whitespace()));
        move || Run::new(process.wait(), &report)
    }

    pub fn drift(&self, state: &State, flags: &str) -> Run {
        self.start_drift(state, flags)()
    }
}
