//! Which Debian a lab's machines run, and with whose tools.

use std::process::Command;

use crate::output_of;

/// The tools that muster's scripts use, as on a system built on BusyBox.
pub(crate) const USE_BUSYBOX: &str = "
rm -f /usr/sbin/runuser
for tool in ash awk base64 cat cut env find grep head id ls mktemp readlink sha256sum sleep sort stat \
  tail test tr uname uniq xargs sh; do
  ln -sf busybox /usr/bin/$tool
done
";

pub(crate) const USE_UUTILS: &str = "
for tool in /usr/lib/cargo/bin/coreutils/* /usr/lib/cargo/bin/findutils/*; do
  test -x $tool
  [ ! -e /usr/bin/${tool##*/} ] || /usr/lib/cargo/bin/coreutils/ln -sf $tool /usr/bin
done
";

pub(crate) const USE_SUDO_RS: &str = "ln -sf sudo-rs /usr/bin/sudo; ln -sf su-rs /usr/bin/su";

const USE_DNF5: &str = "ln -sf dnf5 /usr/bin/dnf";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum System {
    Bookworm,
    Unstable,
    /// Unstable with uutils, sudo-rs and dnf5.
    Rewrites,
    /// Unstable with BusyBox.
    BusyBox,
}

impl System {
    /// The one that `tests/unstable` asks for, or else Debian 12.
    pub(crate) fn from_environment() -> Self {
        match std::env::var("MUSTER_LAB_SYSTEM").as_deref() {
            Err(_) | Ok("bookworm") => Self::Bookworm,
            Ok("unstable") => Self::Unstable,
            Ok("rewrites") => Self::Rewrites,
            Ok("busybox") => Self::BusyBox,
            Ok(other) => {
                panic!("MUSTER_LAB_SYSTEM is {other}, not bookworm, unstable, rewrites or busybox")
            }
        }
    }

    /// The path of its image, which is built if need be.
    pub(crate) fn image(self) -> String {
        let suite = match self {
            Self::Bookworm => "bookworm",
            Self::Unstable | Self::Rewrites | Self::BusyBox => "unstable",
        };
        output_of(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/build-image")).arg(suite))
    }

    /// The script that turns the image into this system.
    pub(crate) fn setup(self) -> String {
        match self {
            Self::Bookworm | Self::Unstable => String::new(),
            Self::Rewrites => [USE_UUTILS, USE_SUDO_RS, USE_DNF5].join("\n"),
            Self::BusyBox => USE_BUSYBOX.to_owned(),
        }
    }
}
