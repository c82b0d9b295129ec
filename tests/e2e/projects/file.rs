//! Project and waiver files, right and wrong. No cluster is needed to find out.

use std::path::Path;
use std::process::Command;

use muster_lab::Run;

use crate::MUSTER;

const PROJECT: &str = "[[project]]\nname = 'prod'\nstate = '/s'\nschedule = '30m'\n";
const WAIVER: &str =
    "[[waiver]]\nstep = 'conn3x_file.a'\nhosts = 'web*'\nowner = 'platform'\nreason = 'a trial'
expires = 2031-01-31\naccept = { mode = '0600' }\n";

fn muster(command: &str, files: &[(&str, &[u8])]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    files
        .iter()
        .for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let mut muster = Command::new(MUSTER);
    Run::new(
        muster
            .args(command.split(' '))
            .current_dir(&folder)
            .env_clear()
            .output()
            .unwrap(),
        Path::new(""),
    )
}

fn validate(project: impl AsRef<[u8]>, waivers: &str) -> Run {
    muster(
        "project validate p.toml",
        &[("p.toml", project.as_ref()), ("w.toml", waivers.as_bytes())],
    )
}

#[test]
fn a_wrong_project_file_is_refused_with_the_line_and_the_cause() {
    let notify = "[[project.notify]]";
    for (more, words) in [
        ("colour = 'red'", "line 5: unknown field `colour`"),
        ("Name = 'other'", "`name` is there twice"),
        ("strict = yes", "line 5:"),
        (
            "strict\u{a0}= true",
            "The line has \\u{a0}; type a plain space",
        ),
        (
            "jitter = '2h'",
            "line 5: `jitter` is longer than the 30m between checks",
        ),
        ("deadline = 'soon'", "line 5: `deadline`: give a time"),
        (
            "time-zone = 'UTC'",
            "line 5: `time-zone` is only for a cron pattern",
        ),
        ("place = ['eu=host:a', 'us']", "line 5: `us`: write it like"),
        ("limit = ''", "line 5: `limit` has an empty text"),
        ("target = 'a.b'\nlimit = 'web*'", "line 6: only one of"),
        (
            "state-command = 'cat'",
            "line 5: a project has `state` or `state-command`, not both",
        ),
        (
            "waivers = 'missing.toml'",
            "line 5: the waiver file missing.toml cannot be used",
        ),
        (
            "env.A = { vault = 'hunter2' }",
            "line 5: `env`: write it as",
        ),
        (
            &format!("\n{PROJECT}"),
            "line 7: an earlier project has that name",
        ),
        (
            &format!("{notify}\nwebhook = 'https://localhost/hunter2'"),
            "line 5: a webhook needs a `secret`",
        ),
        (
            &format!("{notify}\nslack = 'hunter2'"),
            "line 5: the channel's address must be",
        ),
        (
            &format!("{notify}\nslack = 'http://a'\n{notify}\nslack = 'http://b'"),
            "line 7: two channels are named slack",
        ),
        (&format!("{notify}\nslack = \"hunter2"), "line 6:"),
        (&format!("x = {}", "[".repeat(100_000)), "line 5:"),
        (&"#".repeat(1 << 20), "larger than the limit of 1 MiB"),
    ] {
        validate(format!("{PROJECT}{more}\n"), "")
            .assert_fails(words)
            .assert_never_says("hunter2");
    }
    for (from, to, words) in [
        ("'prod'", "'../x'", "line 2: a project's name is"),
        (
            "'/s'",
            "'terraform.tfstate'",
            "line 3: controllers read the state",
        ),
        ("'30m'", "''", "line 4: `schedule` must be"),
        (
            "'30m'",
            "'0 0 31 2 *'",
            "line 4: the cron pattern names no time",
        ),
        ("schedule = '30m'", "", "line 1: missing field `schedule`"),
        (
            "[[project]]",
            "version = 2\n[[project]]",
            "line 1: this muster reads only version 1",
        ),
        (PROJECT, "# nothing", "it declares no project"),
    ] {
        validate(PROJECT.replace(from, to), "").assert_fails(words);
    }
    validate(b"# caf\xe9\n", "").assert_fails("not UTF-8");
    let needs_a_secret = format!("{PROJECT}env.A = {{ env = 'UNSET' }}");
    validate(&needs_a_secret, "").assert_ok();
    muster(
        "project apply p.toml --credentials none",
        &[("p.toml", needs_a_secret.as_bytes())],
    )
    .assert_fails("line 5: `env`: the variable UNSET is not set");
}

#[test]
fn a_wrong_waiver_file_is_refused_with_the_line_and_the_cause() {
    for (from, to, words) in [
        ("owner = 'platform'", "", "line 8: missing field `owner`"),
        ("'a trial'", "' '", "line 12: `reason` is empty"),
        ("'web*'", "'web['", "line 10: `hosts`:"),
        ("'web*'", "[]", "line 10: `hosts`: it names no hosts"),
        (
            "2031-01-31",
            "'01/02/2031'",
            "line 13: `expires` must be a date",
        ),
        (
            "2031-01-31",
            "2031-01-31T12:00:00",
            "line 13: `expires` must be a date",
        ),
        ("{ mode = '0600' }", "{}", "line 14: `accept` must be"),
        ("'0600'", "600", "line 14: write `mode` in quotes"),
    ] {
        let waivers = WAIVER.to_owned() + &WAIVER.replace(from, to);
        validate(format!("{PROJECT}waivers = 'w.toml'"), &waivers).assert_fails(words);
        muster("drift --waivers w.toml", &[("w.toml", waivers.as_bytes())]).assert_fails(words);
    }
}

#[test]
fn files_may_be_saved_and_typed_in_any_usual_way() {
    let project = "\u{feff}Version = 1\r\n\r\n[Project]\r\nNAME = 'prod'\r\nState = 'S3://a/b'\r\nRead_Timeout = 45\r\n\
                   waivers = 'w.toml'\r\nschedule = ";
    let waivers = format!(
        "\u{feff}{}",
        WAIVER.replace('\n', "\r\n").replace("owner", "Owner")
    );
    for schedule in [
        "'Every 30M'",
        "'1h 30m'",
        "'Hourly'",
        "'@daily'",
        "' 0 6 * * MON-FRI '",
        "'Manual'",
        "1800",
    ] {
        validate(format!("{project}{schedule}"), &waivers).assert_ok();
    }
    validate(
        Vec::from_iter(
            format!("{project}'1d'")
                .encode_utf16()
                .flat_map(u16::to_le_bytes),
        ),
        "",
    )
    .assert_ok();
}

#[test]
fn the_examples_in_the_manual_are_valid() {
    fn examples(page: &str) -> Vec<&str> {
        let blocks = page.split("```toml\n").skip(1);
        blocks
            .map(|block| block.split("```").next().unwrap())
            .collect()
    }
    let waivers = examples(include_str!("../../../docs/waivers.md"))[0];
    let pages = [
        include_str!("../../../docs/projects.md"),
        include_str!("../../../docs/held-baselines.md"),
        include_str!("../../../docs/teams.md"),
        include_str!("../../../docs/turnover.md"),
    ];
    let mut projects = pages.map(examples).concat();
    let channels = examples(include_str!("../../../docs/alerts.md")).concat();
    let with_channels = format!("{}{channels}", projects[0]);
    projects.push(&with_channels);
    assert_eq!(projects.len(), 7);
    for project in projects {
        let files = [
            ("p.toml", project.as_bytes()),
            ("waivers.toml", waivers.as_bytes()),
            ("watch.toml", b"files = ['/etc/motd']"),
        ];
        muster("project validate p.toml", &files).assert_ok();
    }
}
