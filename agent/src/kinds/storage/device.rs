//! Block devices and sizes.

use crate::probe::stat::TYPE_BITS;
use crate::probe::{Facts, Read, Stop, command, stat};

const BLOCK_DEVICE: u32 = 0o060_000;

/// The major and minor number of the block device that `path` leads to, if it does.
pub(super) fn numbers(facts: &Facts, path: &str) -> Read<Option<(u64, u64)>> {
    let device = stat::ask_target(facts, None, path.as_bytes())?
        .filter(|it| it.mode & TYPE_BITS == BLOCK_DEVICE);
    Ok(device.and_then(|device| {
        let (major, minor) = device.device.split_once(',')?;
        u64::from_str_radix(major, 16)
            .ok()
            .zip(u64::from_str_radix(minor, 16).ok())
    }))
}

/// What `code` prints, given the block device at `path` and `arguments`.
pub(super) fn ask(
    facts: &Facts,
    path: &str,
    tool: &str,
    code: &str,
    arguments: &[&str],
) -> Read<String> {
    const REQUIRE_READABLE: &str =
        r#"[ -b "$1" ] && [ -r "$1" ] || { echo "$1: Permission denied" && exit 1; }"#;
    let output = command::ask_shell(
        facts,
        tool,
        &[REQUIRE_READABLE, code],
        &[&[path], arguments].concat(),
    );
    numbers(facts, path)?.ok_or_else(|| Stop::failed(format!("{path} is not a block device")))?;
    Ok(output?.into_owned())
}

/// A decimal with one of `units` at its end, in bytes. Each unit is 1024 of the one before.
pub(super) fn bytes(size: &str, units: &[&str], first_unit_bytes: u64) -> Option<u64> {
    let (power, number) = (0..)
        .zip(units)
        .find_map(|(power, unit)| Some((power, size.strip_suffix(unit)?)))?;
    let number: f64 = number
        .parse()
        .ok()
        .filter(|it: &f64| it.is_finite() && *it >= 0.0)?;
    Some((number * first_unit_bytes as f64 * 1024_f64.powi(power)).ceil() as u64)
}
