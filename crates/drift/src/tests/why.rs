//! Severity, and what packages explain once the whole run is known.

use muster_proto::{Lead, Provenance, Severity, StepResult, Tie, Trace, Verdict};
use serde_json::{Value, json};

use crate::example::{Run, changed, hash};
use crate::kinds::GLOB;
use crate::waiver::Waivers;
use crate::{Outcomes, PublicResults, public_manifest};

/// A collection with the one element `name`.
fn add(
    run: &mut Run,
    host: &str,
    kind: &str,
    name: &str,
    [before, after]: [Value; 2],
    tie: Option<Tie>,
) {
    let mut answer = StepResult::from(Verdict::Unchanged);
    if before != after {
        answer = changed(json!({"entries": {name: after}}));
        answer.changes[0].is_patch = true;
        answer.leads.push(Lead {
            text: "sudo hunter2".into(),
            ..Lead::default()
        });
        answer.traces.push(Trace {
            element: name.into(),
            provenance: tie.map(|tie| Provenance::new("app", tie)),
            leads: vec![0, 99],
            ..Trace::default()
        });
    }
    let entries = if before.is_null() {
        json!({})
    } else {
        json!({name: before})
    };
    run.add(
        host,
        kind,
        json!({"pattern": "*", "entries": entries}),
        answer,
    );
}

fn program(mode: &str, content: &str) -> Value {
    json!({"type": "file", "mode": mode, "uid": 0, "sha256": hash(content)})
}

#[test]
fn new_privilege_is_high() {
    use Severity::{High, Medium};
    let edit = |mode| [program(mode, "a"), program(mode, "b")];
    let cases = [
        (
            GLOB,
            "/bin/a",
            [program("0755", "a"), program("2755", "a")],
            High,
        ),
        (
            GLOB,
            "/bin/a",
            [program("4755", "a"), program("0755", "a")],
            Medium,
        ),
        (
            GLOB,
            "/bin/a",
            [
                program("0755", "a"),
                json!({"capabilities": "cap_setuid=ep"}),
            ],
            High,
        ),
        (GLOB, "/bin/a", edit("4755"), High),
        (GLOB, "/bin/a", edit("0755"), Medium),
        (GLOB, "/etc/sudoers.d/a", edit("0440"), High),
        (GLOB, "/etc/pam.d/su", edit("0644"), High),
        (GLOB, "/usr/lib64/security/pam_unix.so", edit("0644"), High),
        (GLOB, "/etc/ssh/authorized_keys/app", edit("0644"), High),
        ("muster_users", "a", [Value::Null, json!({"uid": 0})], High),
        (
            "muster_users",
            "a",
            [Value::Null, json!({"uid": 1000, "groups": ["audio"]})],
            Medium,
        ),
        (
            "muster_users",
            "a",
            [json!({"groups": []}), json!({"groups": ["wheel"]})],
            High,
        ),
        (
            "muster_users",
            "a",
            [
                json!({"groups": ["wheel"]}),
                json!({"groups": ["audio", "wheel"]}),
            ],
            Medium,
        ),
        (
            "muster_user_groups",
            "sudo",
            [json!({"members": []}), json!({"members": ["eve"]})],
            High,
        ),
        (
            "muster_ports",
            "tcp/0.0.0.0:4444",
            [Value::Null, json!({"uids": ["0"]})],
            High,
        ),
        (
            "muster_ports",
            "tcp/0.0.0.0:80",
            [json!({"uids": ["0"]}), Value::Null],
            Medium,
        ),
    ];
    for (kind, name, sides, expected) in cases {
        let mut run = Run::default();
        add(&mut run, "a", kind, name, sides.clone(), None);
        assert_eq!(
            run.outcomes().differences().next().unwrap().severity(),
            expected,
            "{name} {sides:?}"
        );
    }
}

/// A host for each letter. `u` upgraded; `f` did, and forged the program; `e` did, and edited it; `h` had the new
/// version already; `o` still has the old; `a` upgraded on another architecture; `v` forged it without an upgrade.
fn fleet(letters: &str) -> Run {
    let mut run = Run::default();
    for (number, letter) in letters.chars().enumerate() {
        let (versions, contents) = match letter {
            'u' => (["1", "2"], ["1", "2"]),
            'f' | 'e' => (["1", "2"], ["1", "odd"]),
            'h' => (["2", "2"], ["2", "2"]),
            'o' => (["1", "1"], ["1", "1"]),
            'a' => (["1", "2"], ["1", "arm"]),
            _ => (["1", "1"], ["1", "odd"]),
        };
        let host = format!("{number:03}");
        let architecture = if letter == 'a' { "arm64" } else { "amd64" };
        let packages =
            versions.map(|it| json!({"installed_version": it, "architectures": architecture}));
        add(
            &mut run,
            &host,
            "muster_packages",
            "app",
            packages,
            Some(Tie::Vouched),
        );
        let tie = if letter == 'e' {
            Tie::Edited
        } else {
            Tie::Vouched
        };
        add(
            &mut run,
            &host,
            GLOB,
            "/bin/app",
            contents.map(|it| program("0755", it)),
            Some(tie),
        );
    }
    run
}

fn ties(outcomes: &Outcomes<'_>) -> String {
    let programs = outcomes.differences().filter(|it| it.package().is_none());
    Vec::from_iter(programs.map(|it| it.evidence().provenance.unwrap().tie().to_string())).join(" ")
}

#[test]
fn a_file_must_agree_with_most_hosts_of_its_version_and_architecture() {
    for (letters, expected) in [
        ("u", "unconfirmed"),
        ("uuooo", "unconfirmed unconfirmed"),
        ("uf", "outlier outlier"),
        ("uuf", "explained explained outlier"),
        ("uuff", "outlier outlier outlier outlier"),
        ("fhh", "outlier"),
        ("uhh", "explained"),
        ("uee", "unconfirmed edited edited"),
        ("ahhh", "unconfirmed"),
        ("vuhh", "vouched explained"),
        (&format!("{}f", "h".repeat(300)), "outlier"),
    ] {
        let mut run = fleet(letters);
        assert_eq!(ties(&run.outcomes()), expected, "{letters}");

        let public = public_manifest(run.manifest.clone(), &run.results);
        let mut filter = PublicResults::default();
        run.results
            .iter_mut()
            .for_each(|result| filter.filter(&run.manifest, result));
        let outcomes = Outcomes::assemble(&public, &run.results);
        assert_eq!(ties(&outcomes), expected, "{letters}, for a viewer");
        assert!(
            outcomes
                .differences()
                .all(|it| it.evidence().leads.is_empty())
        );
    }
}

#[test]
fn no_host_can_declare_itself_explained_and_evidence_changes_no_cause() {
    let causes = |run: &Run| Vec::from_iter(run.outcomes().differences().map(|it| it.delta.cause));
    let mut run = fleet("fhh");
    let before = causes(&run);
    run.results[1].steps[0].traces[0].provenance = Some(Provenance::new("app", Tie::Explained));
    assert_eq!(
        run.outcomes()
            .differences()
            .filter(|it| it.explaining_package().is_some())
            .count(),
        1
    );
    run.results
        .iter_mut()
        .for_each(|result| result.steps[0].traces.clear());
    assert_eq!(causes(&run), before);
}

#[test]
fn a_waived_package_hides_no_file() {
    let run = fleet("u");
    let mut outcomes = run.outcomes();
    let held = |outcomes: &Outcomes<'_>| outcomes.differences().filter(|it| it.is_held).count();
    assert_eq!(held(&outcomes), 1);
    let waiver = "[[waiver]]\nsubject = 'package:app'\nhosts = '*'\nowner = 'a'\nreason = 'b'\nexpires = 1970-02-01\naccept = { installed_version = '2' }";
    outcomes.waive(&Waivers::parse(waiver).unwrap(), 0);
    assert_eq!(held(&outcomes), 0);
}
