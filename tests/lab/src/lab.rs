//! The namespaces, the folder that muster runs in, and hosts that do not answer.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::SystemTime;

use tempfile::TempDir;

use crate::state::HMAC_KEY;
use crate::system::System;
use crate::{Host, MachineBuilder, Process, Run, State, eventually, output_of};

/// Process 1 of the lab. It ends, and takes everything along, when its input is closed.
const INIT: &str = r#"
mount -t tmpfs lab /run
echo lab >/proc/sys/kernel/hostname
ip link set lo up
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 'hosts: files' >/run/nsswitch.conf
echo '127.0.0.1 localhost lab' >/run/hosts
mount --bind /run/nsswitch.conf /etc/nsswitch.conf
mount --bind /run/hosts /etc/hosts
nft add table inet lab
nft add chain inet lab input '{ type filter hook input priority 0; }'
echo ready
read -r _ || true
"#;

pub struct Lab {
    init: Child,
    muster: PathBuf,
    pub(crate) system: System,
    pub(crate) image: String,
    folder: TempDir,
    last_number: AtomicU16,
    /// How many seconds muster's clock is ahead of this machine's.
    clock_offset: Option<i64>,
}

/// Ways for a host not to answer.
#[derive(Clone, Copy)]
pub enum Dead {
    /// Nothing listens on the port.
    Refusing,
    /// It accepts the connection and never speaks.
    Mute,
    /// Its packets are dropped.
    Silent,
    /// A router says that there is no route.
    Unrouted,
}

impl Lab {
    /// `muster` is the binary under test.
    pub fn new(muster: impl Into<PathBuf>) -> Self {
        Self::of(System::from_environment(), muster.into())
    }

    /// An empty lab for the same binary.
    pub fn another(&self) -> Self {
        Self::new(&self.muster)
    }

    /// For a test that only wants machines.
    pub fn without_muster() -> Self {
        Self::new(PathBuf::new())
    }

    /// A lab whose machines run Debian unstable.
    pub fn unstable(muster: impl Into<PathBuf>) -> Self {
        Self::of(System::Unstable, muster.into())
    }

    fn of(system: System, muster: PathBuf) -> Self {
        let image = system.image();
        let mut init = Command::new("unshare")
            .args([
                "--net",
                "--mount",
                "--uts",
                "--pid",
                "--fork",
                "--kill-child",
                "bash",
                "-ec",
                INIT,
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("unshare is installed");
        let greeting = BufReader::new(init.stdout.take().unwrap()).lines().next();
        assert!(
            greeting.is_some(),
            "the lab needs root, iproute2 and nftables: use tests/run"
        );
        let lab = Self {
            init,
            muster,
            system,
            image,
            folder: TempDir::new().unwrap(),
            last_number: AtomicU16::new(0),
            clock_offset: None,
        };
        lab.sh("ssh-keygen -q -t ed25519 -N '' -f id; touch known_hosts");
        lab
    }

    /// Sets the clock that muster sees to `time`, such as `2026-06-01T12:00:00Z`. It runs on from there.
    pub fn starting_at(mut self, time: &str) -> Self {
        let start: i64 = self.sh(&format!("date --date {time} +%s")).parse().unwrap();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
        self.clock_offset = Some(start - now);
        // libfaketime leaves files there when its process is killed.
        self.sh("mount -t tmpfs lab /dev/shm");
        self
    }

    /// Makes a [`Self::command`] see the same time as muster. Call it before adding the program.
    pub fn share_clock(&self, command: &mut Command) {
        if let Some(offset) = self.clock_offset {
            command.arg("LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1");
            command.arg(format!("FAKETIME={offset:+}"));
            command.args(["FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1"]);
        }
    }

    /// A number that nothing else in this lab has.
    pub fn number(&self) -> u16 {
        self.last_number.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// A port that nothing else in this lab has.
    pub fn port(&self) -> u16 {
        2200 + self.number()
    }

    /// A file in the folder where commands run.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn append(&self, name: &str, text: &str) {
        let file = std::fs::File::options()
            .append(true)
            .create(true)
            .open(self.path(name));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Where `install-tools` has put what it fetched.
    pub fn tools(&self) -> PathBuf {
        Path::new(&self.image).with_file_name("tools")
    }

    fn enter(&self, options: &[&str]) -> Command {
        let mut command = Command::new("setpriv");
        command.args([
            "--pdeathsig",
            "KILL",
            "nsenter",
            "--net",
            "--mount",
            "--uts",
        ]);
        command
            .arg(format!("--target={}", self.init.id()))
            .args(options);
        // Not nsenter's --wd, which would stay on the machine's own mounts.
        command.arg("env").arg("--chdir").arg(self.folder.path());
        let tools = self.tools().join("bin");
        command
            .env_clear()
            .env(
                "PATH",
                format!("/usr/sbin:/usr/bin:/sbin:/bin:{}", tools.display()),
            )
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("HOME", self.folder.path());
        command
    }

    /// A command that runs in the lab, and ends with it. Add the program and its arguments.
    pub fn command(&self) -> Command {
        self.enter(&[&format!(
            "--pid=/proc/{}/ns/pid_for_children",
            self.init.id()
        )])
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        output_of(self.command().args(["sh", "-ec", script]))
    }

    /// `muster` on the lab's network, started through `wrapper` if that is not empty. It keeps
    /// its process id, so that signals reach it.
    pub fn muster(&self, wrapper: &[&str]) -> Command {
        self.program(wrapper, &self.muster)
    }

    /// The same for another program.
    pub fn program(&self, wrapper: &[&str], program: &Path) -> Command {
        let mut command = self.enter(&[]);
        self.share_clock(&mut command);
        command
            .env("CONN3X_HMAC_KEY", HMAC_KEY)
            .args(wrapper)
            .arg(program);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Starts a drift check of `state`. Also gives the path of its report.
    pub fn start_drift(
        &self,
        wrapper: &[&str],
        state: &State,
        flags: &[&str],
    ) -> (Process, PathBuf) {
        let mut command = self.muster(wrapper);
        let number = self.number();
        let [state_path, report] =
            ["tfstate", "json"].map(|ending| self.path(&format!("{number}.{ending}")));
        std::fs::write(&state_path, state.to_json().to_string()).unwrap();
        command
            .arg("drift")
            .arg(state_path)
            .arg("--report")
            .arg(&report)
            .args(flags);
        (Process::start(&mut command), report)
    }

    pub fn drift(&self, state: &State, flags: &[&str]) -> Run {
        self.drift_through(&[], state, flags)
    }

    pub fn drift_through(&self, wrapper: &[&str], state: &State, flags: &[&str]) -> Run {
        let (process, report) = self.start_drift(wrapper, state, flags);
        Run::new(process.wait(), &report)
    }

    /// Runs `muster` with these arguments, which are split at spaces.
    pub fn run(&self, arguments: &str) -> Run {
        Run::new(
            Process::start(self.muster(&[]).args(arguments.split_whitespace())).wait(),
            &self.path("report.json"),
        )
    }

    pub fn machine(&self) -> MachineBuilder<'_> {
        MachineBuilder::new(self)
    }

    /// `count` hosts named `NAME1`, `NAME2`, ... that are dead in this way.
    pub fn dead_hosts(&self, name: &str, count: u16, dead: Dead) -> Vec<Host> {
        let port = self.port();
        let filter = |verdict| {
            self.sh(&format!(
                "nft add rule inet lab input tcp dport {port} {verdict}"
            ))
        };
        match dead {
            Dead::Refusing => {}
            Dead::Silent => drop(filter("drop")),
            Dead::Unrouted => drop(filter("reject with icmpx no-route")),
            Dead::Mute => {
                let listen =
                    "$s = IO::Socket::INET->new(LocalPort => shift, Listen => 4096) or die; sleep";
                self.sh(&format!(
                    "perl -MIO::Socket::INET -e '{listen}' {port} >/dev/null 2>&1 &"
                ));
                eventually("the mute host listens", || {
                    !self.sh(&format!("ss -Hltn sport = {port}")).is_empty()
                });
            }
        }
        numbered_hosts(name, count, port)
    }
}

/// Hosts on distinct loopback addresses, which one server can answer for.
pub(crate) fn numbered_hosts(name: &str, count: u16, port: u16) -> Vec<Host> {
    let host = |n: u16| {
        Host::new(
            &format!("{name}{n}"),
            &format!("127.1.{}.{}", n / 250, n % 250 + 1),
            port,
        )
    };
    (1..=count).map(host).collect()
}

impl Drop for Lab {
    fn drop(&mut self) {
        // Waiting closes its input first.
        _ = self.init.wait();
    }
}
