//! `conn3x_iptables_rule`: one rule of a chain.

mod rule;

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::policy::Permission;
use crate::probe::{Facts, Read, command};
use rule::Rule;

pub(super) const KIND: Kind = Kind {
    name: "conn3x_iptables_rule",
    attributes: &[
        "chain",
        "comment",
        "confirm_after",
        "ctstate",
        "destination",
        "destination_port",
        "destination_ports",
        "in_interface",
        "in_sync",
        "ip_version",
        "jump",
        "out_interface",
        "persist",
        "position",
        "protocol",
        "rule_num",
        "source",
        "source_port",
        "table",
    ],
    reads: "Whether the chain has the rule; not its place, nor the saved rules",
    tested: Tested::Real("iptables and ip6tables, compared with their `-C`"),
    read,
    needs,
    ..Kind::DEFAULT
};

/// The legacy tool lists only the tables that are loaded.
const LIST: &str = r#"
    case $("$1" --version) in *nf_tables*) has_nf_tables || exit 0 ;; esac
    quietly "$1-save""#;

/// The host would look up a name.
fn needs(stored: Stored<'_>) -> Vec<Permission> {
    let is_name = |attribute| matches!(stored.argument(attribute), Ok(Some(text)) if rule::names_a_host(text));
    Vec::from_iter((is_name("source") || is_name("destination")).then_some(Permission::Network))
}

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let is_ipv6 = stored.choice("ip_version", &["ipv4", "ipv6"])? == "ipv6";
    let tool = if is_ipv6 { "ip6tables" } else { "iptables" };
    let table = stored.operand("table")?.unwrap_or("filter");
    let chain = stored.required_operand("chain")?;
    let rule = Rule::of(stored)?;

    let list = command::shell(&[command::REQUIRE_ROOT, command::NF_TABLES, LIST], &[tool]);
    let listing = command::text(
        &format!("{tool}-save"),
        command::answer(facts, &command::long_probe(list)),
    )?;
    let mut listed = rules_of(&listing, table, chain).peekable();
    let is_there = match rule.as_listed(is_ipv6) {
        // Asking about a table without rules could load its module.
        _ if listed.peek().is_none() => false,
        Some(words) => listed.any(|line| shlex::split(line).is_some_and(|it| it == words)),
        None => check(
            facts,
            &[
                &[tool, "-w", "-t", table, "-C", chain],
                &rule.arguments()[..],
            ]
            .concat(),
        )?,
    };
    let mut findings = Findings::default();
    if !is_there {
        let quote = |word: &str| {
            if word.contains(' ') {
                format!("{word:?}")
            } else {
                word.to_owned()
            }
        };
        findings.add(
            "rule",
            &Vec::from_iter(rule.arguments().into_iter().map(quote)).join(" "),
            NONE,
        );
    }
    findings.conclude(stored)
}

fn rules_of<'a>(listing: &'a str, table: &str, chain: &str) -> impl Iterator<Item = &'a str> {
    let lines = listing
        .lines()
        .skip_while(move |line| line.strip_prefix('*') != Some(table));
    lines
        .take_while(|line| *line != "COMMIT")
        .filter_map(move |line| {
            let rest = line.strip_prefix("-A ")?.strip_prefix(chain)?;
            (rest.is_empty() || rest.starts_with(' ')).then_some(rest)
        })
}

fn check(facts: &Facts, words: &[&str]) -> Read<bool> {
    match command::ask(facts, None, command::program(words))? {
        (0, _) => Ok(true),
        (1, output) if String::from_utf8_lossy(output).contains("Bad rule") => Ok(false),
        (status, output) => Err(command::failure(words[0], status, output)),
    }
}
