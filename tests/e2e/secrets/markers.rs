//! Plants a marker in each place that a state can mark sensitive, and searches every output for it.

use muster_lab::state::{Step, copy, file, guarded, package, sha256, write_only};
use muster_lab::{Lab, Machine, State};
use serde_json::json;

use crate::lab;
use crate::projects::central::Central;
use crate::web::{HTTP, api, curl, pass, site};

/// In every marker, and in nothing else.
const MARK: &str = "hunter";

/// A step that keeps `secret`, for a file at `path` in which someone has put another.
type Place = fn(&str, &str) -> Step;

fn edit(kind: &str, path: &str, attribute: &str, value: &str) -> Step {
    let settings = json!({"path": path, "state": "present", "in_sync": true, attribute: value});
    Step::new(kind, settings).sensitive(attribute)
}

/// These make their file secret.
const IN_FILES: [Place; 6] = [
    |path, secret| file(path, secret).sensitive("content"),
    |path, secret| write_only(path, secret),
    |path, secret| edit("line", path, "line", secret).with("regexp", "^token"),
    |path, secret| edit("block", path, "content", secret),
    |path, secret| edit("ini", path, "value", secret).with("option", "token"),
    |path, secret| edit("replace", path, "replace", secret).with("regexp", "token.*"),
];

/// The first takes a path.
const ELSEWHERE: [Place; 7] = [
    |_, secret| file(secret, "").sensitive("path"),
    |_, secret| guarded("unless", secret).sensitive("unless"),
    |_, secret| {
        guarded("unless", "false")
            .with("environment", json!({"A": secret}))
            .sensitive("environment")
    },
    |_, secret| {
        package("sudo", Some(secret))
            .with("version", secret)
            .sensitive("version")
    },
    |_, secret| {
        Step::new("user", json!({"name": "app", "uid": 1, "comment": secret})).sensitive("comment")
    },
    |_, secret| Step::new("group", json!({"name": secret, "gid": 1})).sensitive("name"),
    |_, secret| {
        let job = json!({"name": "job", "schedule": "@daily", "user": "root", "command": secret, "in_sync": true});
        Step::new("cron", job).sensitive("command")
    },
];

/// A state with a secret in every place, on hosts and under logins that the seed chooses, and with unmarked steps
/// that would quote them. Also returns the hashes of the secret files.
fn plant(machine: &Machine<'_>, seed: u64) -> (serde_json::Value, Vec<String>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let hosts = machine.hosts("web", 2);
    let mut state = State::default();
    let (mut spilt, mut hashes) = (String::new(), Vec::new());
    for (number, place) in IN_FILES.iter().chain(&ELSEWHERE).enumerate() {
        let secret = format!("{MARK}{number}x{}", random.u32(..));
        let secret = if number == IN_FILES.len() {
            format!("/srv/{secret}")
        } else {
            secret
        };
        let path = format!("/srv/place{number}");
        let host = &hosts[random.usize(..2)];
        let mut login = || {
            if random.bool() {
                host.clone().sudo()
            } else {
                host.clone()
            }
        };
        state.add(&login(), &format!("secret{number}"), place(&path, &secret));
        if number < IN_FILES.len() {
            let content = format!("token = {MARK}-on-the-host\n");
            machine.write(&path, &content);
            hashes.push(sha256(&content));
            let line =
                json!({"path": path, "line": "token = 1", "regexp": "^token", "in_sync": true});
            state.add(&login(), &format!("line{number}"), Step::new("line", line));
            state.add(
                &login(),
                &format!("file{number}"),
                file(&path, "token = 1\n"),
            );
            state.add(
                &login(),
                &format!("copy{number}"),
                copy("/etc/hostname", &path, "lab\n"),
            );
        }
        // A state does not hold what is write-only.
        if number != 1 {
            spilt += &format!("copied {secret} here\n");
        }
    }
    let [output, password] = ["output", "password"].map(|name| format!("{MARK}-{name}"));
    machine.write("/srv/spilt", &format!("{spilt}{output} {password}\n"));
    state.add(&hosts[0], "spilt", file("/srv/spilt", ""));
    let line =
        json!({"path": "/srv/spilt", "line": "copied", "regexp": "^copied", "in_sync": true});
    state.add(&hosts[1], "spilt_line", Step::new("line", line));
    state.add(
        &machine.host("db").with("user", MARK),
        "login",
        crate::hostname().sensitive("ssh"),
    );

    let mut state = state.to_json();
    state["outputs"]["token"] = json!({"value": output, "type": "string", "sensitive": true});
    let marks = json!([[{"type": "get_attr", "value": "result"}]]);
    state["resources"].as_array_mut().unwrap().push(json!({
        "mode": "managed", "type": "random_password", "name": "db", "provider": "provider[\"random\"]",
        "instances": [{"attributes": {"result": password}, "sensitive_attributes": marks}],
    }));
    (state, hashes)
}

#[track_caller]
fn assert_hidden(what: &str, output: &str, hashes: &[String]) {
    assert!(!output.is_empty(), "{what} gave nothing");
    for secret in hashes.iter().map(String::as_str).chain([MARK]) {
        let line = output.lines().find(|line| line.contains(secret));
        assert_eq!(line, None, "{what} shows {secret}");
    }
}

/// All that a command prints, and the reports that it may write.
fn outputs(lab: &Lab, command: &str) -> String {
    lab.sh(": >r.json; : >r.md; : >r.xml");
    let run = lab.run(command);
    [run.stdout, run.stderr, lab.sh("cat r.json r.md r.xml")].concat()
}

const REPORTS: &str = "--verbose --report r.json --markdown r.md --junit r.xml";

#[test]
#[ignore = "needs the lab"]
fn no_command_shows_a_sensitive_value() {
    let lab = lab();
    let machine = lab.machine().start();
    for seed in 0..4 {
        let (state, hashes) = plant(&machine, seed);
        std::fs::write(lab.path("state"), state.to_string()).unwrap();
        let selections = [
            "",
            "--limit web1",
            "--target conn3x_file.site__spilt",
            "--subject /srv/*",
        ];
        let selection = selections[seed as usize];
        for command in [
            &format!("drift state {selection} {REPORTS}"),
            &format!("plan state {selection} --keep-going --verbose --out p --report r.json"),
            &format!("plan state {selection} --keep-going --json"),
            "show p --verbose",
            "show p --json",
            &format!("explain state {selection} --verbose"),
            &format!("explain state {selection} --host web1"),
        ] {
            assert_hidden(
                &format!("seed {seed}: {command}"),
                &outputs(&lab, command),
                &hashes,
            );
        }
        lab.run(&format!("drift state {selection}"))
            .assert_says("+copied (sensitive) here");
        lab.run("show p --show-sensitive").assert_says(MARK);
    }
}

#[test]
#[ignore = "needs the lab"]
fn no_cluster_shows_a_sensitive_value() {
    let lab = lab();
    let machine = lab.machine().start();
    let central = Central::new(&lab, 1, HTTP);
    let agent = central.cluster.agent("a", None, "", "--allow guards");
    let (state, hashes) = plant(&machine, 9);
    central.write("prod.tfstate", &state.to_string());
    central.apply("manual", "").assert_ok();

    let admin = format!("--credentials {}", central.cluster.admin);
    for command in [
        "project check prod --verbose",
        "project history prod --json",
        "plan prod.tfstate --keep-going --out p",
        &format!("runs 1 {REPORTS}"),
        &format!("runs 2 {REPORTS}"),
    ] {
        assert_hidden(
            command,
            &outputs(&lab, &format!("{command} {admin}")),
            &hashes,
        );
    }
    central
        .cluster
        .run("runs 1")
        .assert_says("+copied (sensitive) here");
    assert_hidden("an alert", &json!(central.alerts()).to_string(), &hashes);

    let (site, pass) = (site(&central, 0), pass(&central));
    let causes = api(&lab, &site, &pass, "/projects/prod/causes");
    let ids = causes["causes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cause| cause["id"].as_str().unwrap());
    let pages = ["", "/causes", "/hosts", "/host?name=web1", "/host?name=db"].map(String::from);
    for page in ids.map(|id| format!("/causes/{id}")).chain(pages) {
        for root in ["", "/api/v1"] {
            let url = format!("{site}{root}/projects/prod{page}");
            let (status, body) = curl(&lab, &["-k", "--oauth2-bearer", &pass, &url]);
            assert_eq!(status, 200, "{url}");
            assert_hidden(&url, &body, &hashes);
        }
    }
    assert_hidden(
        "a log",
        &(agent.log() + &central.cluster.controllers[0].0.log()),
        &hashes,
    );
}
