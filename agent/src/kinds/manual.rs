//! Keeps the table of kinds in `docs/steps.md` equal to the code.

use super::shared::{Kind, Tested};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/steps.md");
const HEADING: &str = "| Kind | What is read | Real tools in the tests | Stand-ins in the tests |\n| --- | --- | --- | --- |\n";

fn row(kind: &Kind) -> String {
    let (real, stand_in) = match kind.tested {
        Tested::Real(real) => (real, "none"),
        Tested::Partly { real, stand_in } => (real, stand_in),
        Tested::StandIn(stand_in) => ("none", stand_in),
    };
    format!(
        "| {} | {} | {real} | {stand_in} |\n",
        kind.name.trim_start_matches("conn3x_"),
        kind.reads
    )
}

#[test]
fn the_manual_lists_every_kind() {
    let mut rows = Vec::from_iter(super::all().map(row));
    rows.sort();
    let manual = std::fs::read_to_string(PATH).unwrap();
    let (before, rest) = manual.split_once(HEADING).unwrap();
    let after = rest
        .split_inclusive('\n')
        .skip_while(|line| line.starts_with('|'))
        .collect::<String>();
    let current = format!("{before}{HEADING}{}{after}", rows.concat());
    if std::env::var_os("UPDATE_EXPECT").is_some() {
        std::fs::write(PATH, &current).unwrap();
    } else {
        assert!(
            manual == current,
            "docs/steps.md is out of date: run this test with UPDATE_EXPECT=1"
        );
    }
}
