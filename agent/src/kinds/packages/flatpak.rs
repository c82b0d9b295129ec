//! `conn3x_flatpak`: an application or runtime, and for `latest` whether there is an update.

use crate::kinds::shared::{Findings, Kind, Refreshed, Stored, Tested};
use crate::policy::Permission;
use crate::probe::{Facts, Read, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_flatpak",
    attributes: &["in_sync", "method", "name", "remote", "state"],
    reads: "Whether it is installed; for `latest`, whether a remote offers an update",
    tested: Tested::Real("flatpak, with a local remote"),
    read,
    needs,
    ..Kind::DEFAULT
};

/// flatpak would make an installation that is not there, and a cache in the home folder.
const ASK: &str = r#"
    command -v flatpak >/dev/null || exit 127
    case $1 in
      --user) [ -d "${FLATPAK_USER_DIR:-${XDG_DATA_HOME:-$HOME/.local/share}/flatpak}/repo" ] || exit 0 ;;
      *) [ -d "${FLATPAK_SYSTEM_DIR:-/var/lib/flatpak}/repo" ] || exit 0 ;;
    esac
    installation=$1
    shift
    XDG_CACHE_HOME=$scratch quietly flatpak "$@" "$installation" --columns=application"#;

fn needs(stored: Stored<'_>) -> Vec<Permission> {
    Vec::from_iter(super::language::is_latest(stored).then_some(Permission::Network))
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("._-")?;
    let state = stored.choice("state", super::language::STATES)?;
    let installation = format!("--{}", stored.choice("method", &["system", "user"])?);
    let lists = |question: &[&str]| {
        let arguments = [&[installation.as_str()], question].concat();
        let listing = command::ask_shell(facts, "flatpak", &[command::SCRATCH, ASK], &arguments)?;
        Ok(listing.lines().any(|line| line.trim() == name))
    };
    let has_update: Option<Read<bool>> =
        (state == "latest").then(|| lists(&["remote-ls", "--updates"]));
    let is_installed = lists(&["list"])?;

    let mut findings = Findings::default();
    findings.compare_flag(
        "application",
        ["installed", "not installed"],
        state != "absent",
        is_installed,
    );
    if is_installed && has_update.transpose()? == Some(true) {
        findings.add_partial("version", "the latest", "an older one");
    }
    findings.conclude(stored)
}
