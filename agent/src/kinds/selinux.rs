//! What the SELinux kinds share.

use crate::probe::stat;
use crate::reader::{Facts, Read, Stop};

pub(super) const ROOT: &str = "/sys/fs/selinux";

pub(super) fn require_enabled(facts: &Facts) -> Read<()> {
    let root = stat::ask_target(facts, None, ROOT.as_bytes())?;
    root.map(drop)
        .ok_or_else(|| Stop::failed(format!("SELinux is not enabled: there is no {ROOT}")))
}
