//! What an ssh_config may ask of the machine that reads it.

use std::cell::{LazyCell, RefCell};
use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::net::if_::InterfaceFlags;
use nix::unistd::{Uid, User};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Local {
    pub may_run_commands: bool,
    pub user: LazyCell<Option<String>>,
    pub addresses: LazyCell<Vec<IpAddr>>,
    outcomes: RefCell<HashMap<String, Result<bool, String>>>,
}

impl Local {
    pub(super) fn new(may_run_commands: bool) -> Self {
        Self {
            may_run_commands,
            user: LazyCell::new(own_name),
            addresses: LazyCell::new(interface_addresses),
            outcomes: RefCell::default(),
        }
    }

    pub(super) fn host_name(&self) -> String {
        let system = rustix::system::uname();
        system.nodename().to_string_lossy().into_owned()
    }

    /// An error completes "The command ...".
    pub(super) fn succeeds(&self, command: &str) -> Result<bool, String> {
        let mut outcomes = self.outcomes.borrow_mut();
        let outcome = outcomes.entry(command.to_owned());
        outcome.or_insert_with(|| run(command)).clone()
    }

    pub(super) fn resolves(&self, name: &str) -> bool {
        (name, 0).to_socket_addrs().is_ok()
    }
}

/// As for ssh, the account counts and not `USER`, which cron and containers leave unset.
pub fn own_name() -> Option<String> {
    Some(User::from_uid(Uid::current()).ok()??.name)
}

/// The home folder that `~` or `~user` at the start of a path stands for, and the rest.
pub(super) fn split_home(path: &str) -> Option<(PathBuf, &str)> {
    let after_tilde = path.strip_prefix('~')?;
    let (user, rest) = after_tilde.split_once('/').unwrap_or((after_tilde, ""));
    let home = match user {
        "" => std::env::home_dir()?,
        _ => User::from_name(user).ok()??.dir,
    };
    Some((home, rest.trim_start_matches('/')))
}

fn interface_addresses() -> Vec<IpAddr> {
    let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let active = interfaces.filter(|interface| interface.flags.contains(InterfaceFlags::IFF_UP));
    let addresses = active.filter_map(|interface| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|it| IpAddr::from(it.ip()));
        v4.or(address.as_sockaddr_in6().map(|it| IpAddr::from(it.ip())))
    });
    addresses.collect()
}

fn run(command: &str) -> Result<bool, String> {
    let shell = std::env::var_os("SHELL").unwrap_or("/bin/sh".into());
    let failed = |error| format!("cannot be run: {error}");
    let mut child = Command::new(shell)
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .spawn()
        .map_err(failed)?;
    let started = Instant::now();
    while started.elapsed() < COMMAND_TIMEOUT {
        if let Some(status) = child.try_wait().map_err(failed)? {
            return Ok(status.code().ok_or("was killed")? == 0);
        }
        std::thread::sleep(started.elapsed() / 10);
    }
    child.kill().and_then(|()| child.wait()).map_err(failed)?;
    Err(format!("took more than {} s", COMMAND_TIMEOUT.as_secs()))
}
