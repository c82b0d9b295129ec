//! A Debian system with files of its own and a real SSH server.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use crate::lab::numbered_hosts;
use crate::system::{self, System};
use crate::{Host, Lab, Network, eventually, output_of};

const PREPARE: &str = r#"
mkdir -p /run/sshd
chmod 644 /etc/hostname
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
for user in root deploy careful plain; do
  home=$(getent passwd "$user" | cut -d: -f6)
  install -d -o "$user" "$home/.ssh"
  install -m 600 -o "$user" /etc/ssh/lab.pub "$home/.ssh/authorized_keys"
done
"#;

#[derive(Clone, Copy, PartialEq)]
enum Server {
    OpenSsh,
    Dropbear,
    /// OpenSSH with Debian's settings, PAM included, under a booted systemd.
    Booted,
}

pub struct MachineBuilder<'a> {
    lab: &'a Lab,
    image: String,
    network: Option<&'a Network>,
    server: Server,
    port: u16,
    sshd_config: Vec<String>,
    setup: String,
}

pub struct Machine<'a> {
    lab: &'a Lab,
    root: String,
    /// Where everything goes that is written on it.
    upper: String,
    pub port: u16,
    /// Where the lab's own network reaches it.
    pub address: String,
    /// The program and arguments that run a command on it.
    enter: Vec<String>,
    _boot_lock: Option<File>,
}

impl<'a> MachineBuilder<'a> {
    pub(crate) fn new(lab: &'a Lab) -> Self {
        Self {
            lab,
            image: lab.image.clone(),
            network: None,
            server: Server::OpenSsh,
            port: lab.port(),
            sshd_config: Vec::new(),
            setup: format!("{PREPARE}{}\n", lab.system.setup()),
        }
    }

    pub fn inside(mut self, network: &'a Network) -> Self {
        self.network = Some(network);
        self
    }

    pub fn port(mut self, port: u16) -> Self {
        self.port = port;
        self
    }

    /// A line for sshd_config. The first value of a keyword wins.
    pub fn sshd(mut self, line: &str) -> Self {
        self.sshd_config.push(line.to_owned());
        self
    }

    /// Keeps OpenSSH's limit on logins in progress, which a server for many hosts must raise.
    pub fn stock_bastion(self) -> Self {
        self.sshd("MaxStartups 10:30:100")
    }

    /// A script that root runs before the server starts.
    pub fn setup(mut self, script: &str) -> Self {
        self.setup += &format!("{script}\n");
        self
    }

    /// With PostgreSQL, MariaDB and the other large software that `build-servers-image` lists.
    pub fn with_servers(mut self) -> Self {
        self.image = output_of(&mut Command::new(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/build-servers-image"
        )));
        self
    }

    pub fn busybox(self) -> Self {
        self.setup(system::USE_BUSYBOX)
    }

    /// uutils in place of GNU's coreutils and findutils. Only [`Lab::unstable`] has them.
    pub fn uutils(self) -> Self {
        self.setup(system::USE_UUTILS)
    }

    /// sudo-rs as `sudo` and `su`. Only [`Lab::unstable`] has it.
    pub fn sudo_rs(self) -> Self {
        self.setup(system::USE_SUDO_RS)
    }

    pub fn dropbear(mut self) -> Self {
        self.server = Server::Dropbear;
        self.setup(
            "dropbearconvert openssh dropbear /etc/ssh/ssh_host_ed25519_key /etc/ssh/dropbear_key",
        )
    }

    pub fn systemd(mut self) -> Self {
        self.server = Server::Booted;
        self
    }

    /// Starts the server, and adds its key to the lab's known_hosts for every address.
    pub fn start(self) -> Machine<'a> {
        let Self { lab, port, .. } = self;
        let base = format!("/run/machine{}", lab.number());
        let root = format!("{base}/root");
        lab.sh(&format!(
            "mkdir -p {base}/upper {base}/work {root}
             mount -t overlay -o lowerdir={},upperdir={base}/upper,workdir={base}/work machine {root}
             cp id.pub {root}/etc/ssh/lab.pub",
            self.image
        ));
        let network = self.network.map(Network::wrapper).into_iter().flatten();
        let mut machine = Machine {
            enter: network
                .chain(["chroot", &root])
                .map(str::to_owned)
                .collect(),
            address: self
                .network
                .map_or("127.0.0.1", |network| &network.address)
                .to_owned(),
            lab,
            root: root.clone(),
            upper: format!("{base}/upper"),
            port,
            _boot_lock: None,
        };
        let pam = if self.server == Server::Booted {
            "yes"
        } else {
            "no"
        };
        let config = self.sshd_config.join("\n");
        machine.sh(&format!(
            "mount -t proc proc /proc
             printf '%s\n' '{config}' 'Port {port}' 'MaxStartups 4000' 'UsePAM {pam}' >/etc/ssh/sshd_config.d/lab.conf
             {}",
            self.setup
        ));
        lab.append(
            "known_hosts",
            &format!("[*]:{port} {}\n", machine.host_key()),
        );

        match self.server {
            Server::OpenSsh => drop(machine.sh("/usr/sbin/sshd -E /var/log/sshd.log")),
            Server::Dropbear => {
                drop(machine.sh(&format!("dropbear -r /etc/ssh/dropbear_key -p {port}")))
            }
            Server::Booted => machine.boot(),
        }
        let listening = format!("grep -c ':{port:04X} 00000000:0000 0A' /proc/net/tcp || true");
        eventually("the SSH server listens", || machine.sh(&listening) != "0");
        machine
    }
}

impl Machine<'_> {
    fn boot(&mut self) {
        // Containers started this way share a control group, so only one may run at a time.
        let lock = File::create(Path::new(&self.lab.image).with_file_name("boot.lock")).unwrap();
        lock.lock().unwrap();
        self._boot_lock = Some(lock);

        let root = &self.root;
        // Since version 258, systemd boots only with control groups of version 2.
        let hierarchy = match self.lab.system {
            System::Bookworm => "",
            _ => "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1",
        };
        let boot = format!(
            "{hierarchy} systemd-nspawn -q -b --register=no --keep-unit --link-journal=no --resolv-conf=off --capability=CAP_NET_ADMIN -D {root}"
        );
        let start = format!("{boot} >{root}.log 2>&1 & echo $!");
        self.lab.sh(&format!("umount {root}/proc"));
        let in_lab_processes = ["unshare", "--mount-proc"];
        let supervisor = output_of(
            self.lab
                .command()
                .args(in_lab_processes)
                .args(["sh", "-c", &start]),
        );

        let find_init = format!(
            "pgrep -x -P {supervisor} systemd || test -d /proc/{supervisor} || ! cat {root}.log"
        );
        let mut init = String::new();
        eventually("systemd starts", || {
            init = output_of(
                self.lab
                    .command()
                    .args(in_lab_processes)
                    .args(["sh", "-c", &find_init]),
            );
            !init.is_empty()
        });
        self.enter = in_lab_processes
            .into_iter()
            .chain(["nsenter", "--all", "--target", &init])
            .map(str::to_owned)
            .collect();
        eventually("the boot ends", || {
            matches!(
                self.sh("systemctl is-system-running 2>&1 || true").as_str(),
                "running" | "degraded"
            )
        });
    }

    /// Ends its SSH server, and the connections to it.
    pub fn stop_serving(&self) {
        let port = self.port;
        self.sh("kill $(cat /run/sshd.pid)");
        self.lab.sh(&format!("ss -K dport = {port} >/dev/null; while ss -Hltn sport = {port} | grep -q .; do sleep 0.05; done"));
    }

    /// Shuts a booted machine down, and boots it again.
    pub fn reboot(&mut self) {
        let root = &self.root;
        // The shell may be ended before it can tell how that went.
        _ = self.command().args(["systemctl", "poweroff"]).status();
        let find_supervisor = [
            "unshare",
            "--mount-proc",
            "pgrep",
            "-f",
            &format!("^systemd-nspawn .* {root}$"),
        ];
        eventually("the machine is off", || {
            !self
                .lab
                .command()
                .args(find_supervisor)
                .output()
                .unwrap()
                .status
                .success()
        });
        self._boot_lock = None;
        self.lab.sh(&format!("mount -t proc proc {root}/proc"));
        self.boot();
    }

    /// A command that runs on the machine as root. Add the program and its arguments.
    pub fn command(&self) -> Command {
        let mut command = self.lab.command();
        command.env("HOME", "/root").args(&self.enter);
        command
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        output_of(self.command().args(["dash", "-ec", script]))
    }

    /// Writes a file of root's with mode 0644, and the folders above it.
    pub fn write(&self, path: &str, content: &str) {
        let script = r#"mkdir -p -- "${1%/*}/" && printf %s "$2" >"$1""#;
        output_of(
            self.command()
                .args(["dash", "-ec", script, "-", path, content]),
        );
    }

    /// Asserts that `action` writes no file on the machine, but for logs and those under `volatile`.
    #[track_caller]
    pub fn assert_untouched_by<T>(&self, volatile: &[&str], action: impl FnOnce() -> T) -> T {
        let skipped: String = ["/var/log"]
            .iter()
            .chain(volatile)
            .map(|path| format!(" -path .{path} -prune -o"))
            .collect();
        let list = format!(
            r"cd {}; find . {skipped} -type d -printf '%p %m %U\n' -o -printf '%p %C@\n'",
            self.upper
        );
        let (before, outcome, after) = (self.lab.sh(&list), action(), self.lab.sh(&list));
        let [before, after] = [&before, &after].map(|listing| BTreeSet::from_iter(listing.lines()));
        assert_eq!(
            Vec::from_iter(before.symmetric_difference(&after)),
            [&""; 0],
            "files were written"
        );
        outcome
    }

    /// Gives it the `/sys` and the control groups that a container engine needs.
    pub fn mount_control_groups(&self) {
        self.sh("mount -t sysfs sys /sys");
        self.lab.sh(&format!(
            "mount --rbind /sys/fs/cgroup {}/sys/fs/cgroup",
            self.root
        ));
    }

    pub fn host_key(&self) -> String {
        self.sh("cut -d ' ' -f 1,2 /etc/ssh/ssh_host_ed25519_key.pub")
    }

    /// How many logins OpenSSH has accepted.
    pub fn logins(&self) -> usize {
        self.sh("cat /var/log/sshd.log")
            .matches("Accepted publickey")
            .count()
    }

    /// This machine under an inventory name, at a loopback address of the network that it is in.
    pub fn host(&self, name: &str) -> Host {
        let n = self.lab.number();
        Host::new(
            name,
            &format!("127.2.{}.{}", n / 250, n % 250 + 1),
            self.port,
        )
    }

    /// This machine as `count` hosts named `NAME1`, `NAME2`, ..., each with an address of its own.
    pub fn hosts(&self, name: &str, count: u16) -> Vec<Host> {
        numbered_hosts(name, count, self.port)
    }

    /// How `jump_hosts` names this machine from the lab's own network.
    pub fn as_jump_host(&self) -> String {
        format!("{}:{}", self.address, self.port)
    }
}
