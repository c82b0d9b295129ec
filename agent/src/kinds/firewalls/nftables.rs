//! `conn3x_nftables`: a table: its file, what the kernel has, and the unit that loads it at boot.

use std::sync::LazyLock;

use regex::Regex;

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested, generated};
use crate::probe::{Facts, Read, command, files, units};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_nftables",
    attributes: &["confirm_after", "content", "family", "in_sync", "table"],
    reads: "Its file; the live table against its saved listing, but for counters; whether its unit is enabled",
    tested: Tested::Real("nftables and systemd"),
    read,
    ..Kind::DEFAULT
};

const LIST: &str = r#"
    command -v nft >/dev/null || exit 127
    has_nf_tables || { echo 'No such file or directory' && exit 1; }
    quietly nft list table "$1" "$2""#;

/// What traffic changes by itself.
static COUNTS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"packets [0-9]+ bytes [0-9]+").expect("it is valid"));

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let family = stored.choice("family", &["inet", "ip", "ip6", "arp", "bridge", "netdev"])?;
    // nft reads its arguments as one command line, so no other character may pass.
    let name = stored.word("table", "_.-")?;
    let table = format!("table {family} {name}");
    let content = stored
        .text("content")?
        .unwrap_or_default()
        .trim_end_matches('\n');
    let base = format!("/etc/conn3x/nftables/{family}-{name}");

    let listing = command::answer(
        facts,
        &command::long_probe(command::shell(&[command::NF_TABLES, LIST], &[family, name])),
    );
    let saved = files::text(facts, &format!("{base}.live"));
    let unit = units::ask(facts, &format!("conn3x-nft-{family}-{name}.service"));
    let mut findings = Findings::default();
    let expected = format!("{table}\ndelete {table}\n{table} {{\n{content}\n}}\n");
    generated::compare(
        stored,
        facts,
        &format!("{base}.nft"),
        &expected,
        &mut findings,
    )?;
    findings.compare_further("live table", |findings| {
        match listing? {
            (1, output)
                if String::from_utf8_lossy(output).contains("No such file or directory") =>
            {
                findings.add("live table", &table, NONE)
            }
            answer => {
                let live = command::text("nft", Ok(answer))?;
                findings.compare(
                    "live table",
                    &without_counts(&saved?),
                    without_counts(&live).as_str(),
                );
            }
        }
        Ok(())
    })?;
    let label = "unit that loads it at boot";
    findings.compare_further(label, |findings| {
        let unit = unit?;
        if !unit.is_enabled() {
            findings.add(label, "enabled", unit.file_state);
        }
        Ok(())
    })?;
    findings.conclude(stored)
}

fn without_counts(listing: &str) -> String {
    format!(
        "{}\n",
        COUNTS.replace_all(listing.trim_end_matches('\n'), "packets 0 bytes 0")
    )
}
