//! `conn3x_postgresql_setting`: one setting of the server, as it is or will be after a restart.

use serde::Deserialize;

use crate::kinds::shared::{Findings, Kind, Observed, Refreshed, Stored};
use crate::probe::sql::POSTGRES;
use crate::probe::{Facts, Read, Stop, sql};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_postgresql_setting",
    attributes: &["in_sync", "name", "restart_required", "value"],
    reads: "Its value, or the one that waits for a restart",
    tested: super::TESTED,
    read,
    ..Kind::DEFAULT
};

/// muster's own session sets a few, and `reset_val` is what those were before.
const QUERY: &str = "SELECT vartype, coalesce(unit, '') AS unit, pending_restart, coalesce(\
      CASE WHEN pending_restart THEN nullif((SELECT setting FROM pg_file_settings f WHERE lower(f.name) = lower(s.name) \
        ORDER BY seqno DESC LIMIT 1), '') END, \
      CASE WHEN source = 'session' THEN reset_val ELSE setting END) AS value \
    FROM pg_settings s WHERE lower(name) = lower($1)";

const LISTS: [&str; 6] = [
    "local_preload_libraries",
    "search_path",
    "session_preload_libraries",
    "shared_preload_libraries",
    "temp_tablespaces",
    "unix_socket_directories",
];

/// From the smallest, each with its size in that.
const BYTES: &[(&str, f64)] = &[
    ("B", 1.0),
    ("kB", 1024.0),
    ("MB", 1_048_576.0),
    ("GB", 1_073_741_824.0),
    ("TB", 1_099_511_627_776.0),
];
const TIMES: &[(&str, f64)] = &[
    ("us", 1.0),
    ("ms", 1e3),
    ("s", 1e6),
    ("min", 6e7),
    ("h", 3.6e9),
    ("d", 8.64e10),
];

#[derive(Deserialize)]
struct Setting {
    vartype: String,
    unit: String,
    pending_restart: bool,
    value: String,
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("_.$")?.to_lowercase();
    let wanted = stored.text("value")?.unwrap_or_default();
    let setting: Setting = sql::ask_postgres(facts, POSTGRES, QUERY, &name)?
        .pop()
        .ok_or_else(|| Stop::failed(format!("PostgreSQL has no setting {name}")))?;

    let mut findings = Findings::default();
    let normal = |value: &str| normalise(&name, &setting, value.trim());
    if normal(wanted).is_none_or(|wanted| Some(wanted) != normal(&setting.value)) {
        if may_hold_a_password(&name) {
            findings.add_partial("value", "the one in the state", "another");
            findings.trace.add("value", setting.value.as_bytes());
        } else if setting.unit.is_empty() || setting.value.ends_with(char::is_alphabetic) {
            findings.add("value", wanted, &setting.value);
        } else {
            findings.add(
                "value",
                wanted,
                &format!("{} (in units of {})", setting.value, setting.unit),
            );
        }
    }
    let mut observed = Observed::default();
    observed.set("restart_required", setting.pending_restart);
    findings.conclude_with(stored, observed)
}

fn may_hold_a_password(name: &str) -> bool {
    ["conninfo", "_command", "password", "secret", "key"]
        .iter()
        .any(|end| name.ends_with(end))
}

fn normalise(name: &str, setting: &Setting, value: &str) -> Option<String> {
    Some(match setting.vartype.as_str() {
        "bool" => match value.to_lowercase().as_str() {
            "on" | "true" | "yes" | "1" | "t" | "y" => "on".to_owned(),
            "off" | "false" | "no" | "0" | "f" | "n" => "off".to_owned(),
            _ => return None,
        },
        "enum" => value.to_lowercase(),
        "integer" => number(value, &setting.unit)?.round_ties_even().to_string(),
        "real" => format!("{:.14e}", number(value, &setting.unit)?),
        _ if LISTS.contains(&name) => {
            let items = value.split(',').map(|item| item.trim().trim_matches('"'));
            Vec::from_iter(items.filter(|item| !item.is_empty())).join(",")
        }
        _ => value.to_owned(),
    })
}

/// `value` in the setting's own `unit`, such as `8kB`.
fn number(value: &str, unit: &str) -> Option<f64> {
    let (amount, suffix) = split_unit(value);
    let amount: f64 = amount.parse().ok()?;
    if suffix.is_empty() {
        return Some(amount);
    }
    let (multiple, base) = split_unit(unit);
    let units = [BYTES, TIMES]
        .into_iter()
        .find(|units| units.iter().any(|(name, _)| *name == base))?;
    let position = |wanted: &str| units.iter().position(|(name, _)| *name == wanted);
    let own = position(suffix)?;
    let mut total = amount * units[own].1;
    // The server rounds to the next smaller unit first.
    if let Some((_, smaller)) = units[..own].last() {
        total = (total / smaller).round_ties_even() * smaller;
    }
    Some(total / (units[position(base)?].1 * multiple.parse().unwrap_or(1.0)))
}

fn split_unit(text: &str) -> (&str, &str) {
    let (amount, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    (amount.trim_end(), unit)
}
