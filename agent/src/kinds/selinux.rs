//! SELinux settings.

mod boolean;
mod fcontext;
mod mode;
mod port;

use super::shared::Kind;
use crate::probe::{Facts, Read, Stop, stat};

pub(super) const KINDS: &[Kind] = &[boolean::KIND, fcontext::KIND, mode::KIND, port::KIND];

const ROOT: &str = "/sys/fs/selinux";

fn require_enabled(facts: &Facts) -> Read<()> {
    let root = stat::ask_target(facts, None, ROOT.as_bytes())?;
    root.map(drop)
        .ok_or_else(|| Stop::failed(format!("SELinux is not enabled: there is no {ROOT}")))
}
