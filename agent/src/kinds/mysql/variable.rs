//! `conn3x_mysql_variable`: one variable of the server, as it runs or as it is persisted.

use std::collections::BTreeSet;

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, Stop, sql};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_mysql_variable",
    attributes: &["in_sync", "mode", "name", "value"],
    reads: "Its global value, its persisted one, or both",
    tested: Tested::Partly {
        real: "MariaDB",
        stand_in: "MySQL's persisted variables",
    },
    read,
    ..Kind::DEFAULT
};

/// `report_password` is the one that shows a password, and it cannot be set.
const GLOBAL: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name <> 'report_password'";
const PERSISTED: &str =
    "SELECT VARIABLE_NAME, VARIABLE_VALUE FROM performance_schema.persisted_variables";

/// The server shows all their switches, and a step names only some.
const SWITCHES: [&str; 3] = [
    "optimizer_switch",
    "optimizer_trace",
    "optimizer_trace_features",
];

const SETS: [&str; 16] = [
    "aria_recover_options",
    "default_regex_flags",
    "log_disabled_statements",
    "log_output",
    "log_slow_disabled_statements",
    "log_slow_filter",
    "log_slow_verbosity",
    "myisam_recover_options",
    "new_mode",
    "note_verbosity",
    "old_mode",
    "replica_type_conversions",
    "slave_type_conversions",
    "sql_mode",
    "tls_version",
    "wsrep_mode",
];

/// Modes that the server shows together with what they stand for.
const EXPANSIONS: [(&str, &str); 2] = [
    (
        "ansi",
        "real_as_float,pipes_as_concat,ansi_quotes,ignore_space,only_full_group_by",
    ),
    (
        "traditional",
        "strict_trans_tables,strict_all_tables,no_zero_in_date,no_zero_date,error_for_division_by_zero,no_auto_create_user,no_engine_substitution",
    ),
];

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("_.")?.to_lowercase();
    let wanted = stored.text("value")?.unwrap_or_default();
    let mode = stored.choice("mode", &["global", "persist", "persist_only"])?;
    let persisted = (mode != "global").then(|| sql::ask_mysql(facts, PERSISTED, &name));
    let [global] = sql::ask_mysql(facts, GLOBAL, &name)?
        .pop()
        .ok_or_else(|| Stop::failed(format!("the server has no variable {name}")))?;

    let mut findings = Findings::default();
    if mode != "persist_only" && !matches(&name, wanted, &global) {
        findings.add("global value", wanted, &global);
    }
    if let Some(persisted) = persisted {
        match persisted?.pop() {
            Some([found]) if matches(&name, wanted, &found) => {}
            Some([found]) => findings.add("persisted value", wanted, &found),
            None => findings.add("persisted value", wanted, NONE),
        }
    }
    findings.conclude(stored)
}

fn matches(name: &str, wanted: &str, found: &str) -> bool {
    let wanted = wanted.trim().to_lowercase();
    let wanted = bytes(&wanted).map_or(wanted, |bytes| bytes.to_string());
    let found = found.trim().to_lowercase();
    if SWITCHES.contains(&name) {
        return items(&wanted).is_subset(&items(&found));
    }
    if SETS.contains(&name) {
        let wanted = items(&wanted);
        let mut allowed = wanted.clone();
        for (_, expansion) in EXPANSIONS.iter().filter(|(mode, _)| wanted.contains(mode)) {
            allowed.extend(items(expansion));
        }
        return wanted.is_subset(&items(&found)) && items(&found).is_subset(&allowed);
    }
    match (found.as_str(), wanted.as_str()) {
        ("on", "1" | "true" | "yes") | ("off", "0" | "false" | "no") => true,
        _ => {
            found == wanted
                || found
                    .parse::<f64>()
                    .is_ok_and(|number| wanted.parse() == Ok(number))
        }
    }
}

fn items(list: &str) -> BTreeSet<&str> {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .collect()
}

fn bytes(size: &str) -> Option<u64> {
    let (power, digits) = (1..)
        .zip(['k', 'm', 'g', 't'])
        .find_map(|(power, unit)| Some((power, size.strip_suffix(unit)?)))?;
    digits.parse::<u64>().ok()?.checked_mul(1024_u64.pow(power))
}
