//! Projects that a cluster checks by itself: schedules, history and alerts.

mod acceptance;
pub(crate) mod central;
mod channels;
mod file;
pub(crate) mod fleet;
mod grants;
mod inventory;
mod losses;
mod privacy;
mod report;
mod search;
mod teams;
mod turnover;

use muster_lab::state::{file, guarded};
use muster_lab::{State, eventually};
use serde_json::{Value, json};

use crate::gated::{AGENT_FLAGS, GatedFleet};
use crate::sealing::assert_sealed;
use crate::{hostname, lab, missing};
use central::{Central, SECRET, summaries};

#[test]
#[ignore = "needs the lab"]
fn the_same_edit_on_300_hosts_is_one_alert_then_none_then_one_when_put_back() {
    let lab = lab();
    let (central, machine) = (
        Central::new(&lab, 1, "--http-url https://muster.test/"),
        lab.machine().start(),
    );
    let _agent = central.cluster.agent("a", None, "", "");
    machine.write("/etc/motd", "welcome\n");
    let hosts = machine
        .hosts("web", 300)
        .into_iter()
        .map(|host| host.with("timeout", "2m"));
    central.set_state(
        &State::of(
            &Vec::from_iter(hosts),
            "motd",
            &file("/etc/motd", "welcome\n"),
        ),
        1,
    );
    central
        .apply(
            "manual",
            &format!("[[project.notify]]\nslack = '{}/slack'", central.receiver),
        )
        .assert_ok();
    central
        .check(0, &[])
        .assert_says("Clean: no drift on 300 hosts");

    machine.write("/etc/motd", "<!channel> *was* here\n");
    central.check(2, &["New drift: /etc/motd changed on 300 hosts"]);
    assert_eq!(central.host("web300")["drift"][0]["status"], "new");
    central.check(2, &[]);
    let known = central.host("web300")["drift"][0].take();
    assert!(
        known["status"] == "known"
            && known["first_seen"] == central.history()["checks"][1]["ended"],
        "{known}"
    );

    machine.write("/etc/motd", "welcome\n");
    central
        .check(0, &["Put back: /etc/motd changed on 300 hosts"])
        .assert_says("resolved");
    central.check(0, &[]);

    let alert = central.posts("/hook")[0]["body"].take();
    assert_eq!(
        (&alert["type"], &alert["host_count"]),
        (&json!("drift.new"), &json!(300))
    );
    assert_eq!(
        alert["url"],
        format!(
            "https://muster.test/projects/prod/causes/{}",
            known["cause"].as_str().unwrap()
        )
    );
    central.drain("slack");
    let messages = central.posts("/slack");
    let quoted = &messages[0]["body"]["blocks"][0]["elements"][3];
    assert_eq!(
        (messages.len(), &quoted["type"]),
        (2, &json!("rich_text_preformatted"))
    );
    assert!(
        quoted["elements"][0]["text"]
            .as_str()
            .unwrap()
            .contains("+<!channel> *was* here")
    );
}

#[test]
#[ignore = "needs the lab"]
fn silence_resolves_nothing_and_a_recheck_reads_only_the_doubtful() {
    let lab = lab();
    let (central, site) = (Central::new(&lab, 1, ""), lab.network());
    let _agent = central.cluster.agent("a", None, "", "--allow guards");
    let (near, far) = (lab.machine().start(), lab.machine().inside(&site).start());
    let flaky = far
        .host("flaky")
        .with("host", far.address.as_str())
        .with("timeout", "3s");
    let hosts = [near.host("clean"), near.host("edited"), flaky];
    let state = |content: &str| {
        let mut state = State::of(&hosts[1..], "motd", &file("/etc/motd", content));
        for host in &hosts {
            state.add(
                host,
                "mark",
                guarded("unless", &format!("echo {} >>/tmp/reads", host.name)),
            );
        }
        state
    };
    [&near, &far]
        .iter()
        .for_each(|machine| machine.write("/etc/motd", "edited\n"));
    central.set_state(&state("welcome\n"), 1);
    central.apply("manual", "").assert_ok();
    central
        .cluster
        .run("project recheck prod")
        .assert_fails("has read a host yet");
    central.check(2, &["New drift: /etc/motd changed on 2 hosts"]);
    let last_good_read = central.host("flaky")["last_good_read"].take();

    far.write("/etc/motd", "welcome\n");
    far.sh("kill $(cat /run/sshd.pid)");
    lab.sh(&format!(
        "{} ss -K -t state established >/dev/null || true",
        site.wrapper().join(" ")
    ));
    lab.partition(&site);
    central.check(1, &["1 host not read: Host not reachable during refresh"]);
    central
        .check(1, &[])
        .assert_says("1 of these could not be read since");
    let silent = central.host("flaky");
    assert_eq!(
        (&silent["verdict"], &silent["last_good_read"]),
        (&json!("unread"), &last_good_read)
    );
    assert_eq!(
        (
            &silent["drift"][0]["status"],
            &silent["drift"][0]["unconfirmed"]
        ),
        (&json!("known"), &json!(true))
    );

    lab.heal(&site);
    far.sh("/usr/sbin/sshd; rm /tmp/reads");
    near.sh("rm /tmp/reads");
    assert_eq!(central.cluster.run("project recheck prod").code, 2);
    assert_eq!(
        [near.sh("cat /tmp/reads"), far.sh("cat /tmp/reads")],
        ["edited", "flaky"]
    );
    let expected = [
        "1 host read again, after: Host not reachable during refresh",
        "Put back: /etc/motd changed on 1 host",
    ];
    assert_eq!(summaries(&central.alerts()), expected);
    assert_eq!(central.status()["last_check"]["hosts"]["clean"], 2);

    far.write("/etc/motd", "edited\n");
    central.set_state(&state("edited\n"), 2);
    central.check(0, &["Accepted into the state: /etc/motd changed on 1 host"]);
    assert_eq!(central.host("edited")["drift"][0]["status"], "accepted");

    // A host that is new to the state has not been read either.
    central.set_state(
        state("edited\n").add(&near.host("newcomer"), "f", missing()),
        3,
    );
    central
        .cluster
        .run("project recheck prod")
        .assert_says("Drift on 1 of 4 hosts");
}

#[test]
#[ignore = "needs the lab"]
fn a_bad_source_alerts_once_and_a_moving_state_is_run_again() {
    let lab = lab();
    let (central, machine) = (Central::new(&lab, 1, ""), lab.machine().start());
    let _agent = central.cluster.agent("a", None, "", "--allow guards");
    central.apply("manual", "read-timeout = '5m'").assert_ok();
    central
        .check(1, &["The check failed, so drift would go unnoticed"])
        .assert_says("`state`: no such file");
    central.set_state(&State::default(), 1);
    central.check(1, &[]).assert_says("has no host steps");

    // An apply writes the host first, and the state after it.
    let gate = guarded(
        "unless",
        "touch /tmp/reading; until [ -e /tmp/open ]; do sleep 0.1; done",
    );
    let state = |content| {
        let host = machine.hosts("h", 1).remove(0);
        State::of([&host], "gate", &gate)
            .add(&host, "motd", file("/etc/motd", content))
            .clone()
    };
    central.set_state(&state("old\n"), 2);
    machine.write("/etc/motd", "new\n");
    central
        .cluster
        .run("project check prod --no-wait")
        .assert_ok();
    eventually("the run is under way", || {
        machine.sh("ls /tmp").contains("reading")
    });
    central.set_state(&state("new\n"), 3);
    machine.sh("touch /tmp/open");
    central.check(0, &["Checks work again"]);
    let moved = central.history()["checks"][1].take();
    assert_eq!(
        (&moved["runs"], &moved["serial"]),
        (&json!([1, 2]), &json!(3))
    );
    assert_eq!(
        central.cluster.run("runs 1").code,
        2,
        "the first run saw the apply's work"
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_state_command_that_fails_or_never_stands_still_fails_the_check() {
    let lab = lab();
    let central = Central::new(&lab, 1, "--allow-state-command");
    central.set_state(
        &State::of(
            [&muster_lab::Host::new("h", "127.0.0.1", 1)],
            "f",
            &missing(),
        ),
        0,
    );
    let command = r#"echo >>fetches; sed "s/\"serial\":0/\"serial\":$(wc -l <fetches)/" "$STATE""#;
    let project = "[[project]]\nname = 'prod'\nschedule = 'manual'\nenv.STATE = 'prod.tfstate'";
    central.write(
        "projects.toml",
        &format!("{project}\nstate-command = '{command}'"),
    );
    lab.cluster(1, "")
        .run("project apply projects.toml")
        .assert_fails("--allow-state-command");
    central
        .cluster
        .run("project apply projects.toml")
        .assert_ok();
    central
        .cluster
        .run("project check prod")
        .assert_fails("the state changed during each run");
    assert_eq!(central.history()["checks"][0]["runs"], json!([1, 2, 3]));
}

#[test]
#[ignore = "needs the lab"]
fn a_failed_check_shows_nothing_that_its_project_supplies() {
    let lab = lab();
    let central = Central::new(&lab, 1, "--allow-state-command");
    let receiver = &central.receiver;
    let sources = [
        (
            "state-command = 'echo $CONN | cut -c3- >&2; exit 3'".to_owned(),
            "exit status: 3",
        ),
        (
            "state-command = 'echo $CONN | base64 >&2; exit 4'".to_owned(),
            "exit status: 4",
        ),
        (
            r#"state-command = 'echo "{\"version\": \"$CONN\"}"'"#.to_owned(),
            "is not a state file",
        ),
        (
            "state = 'http://ci:hunter2@127.0.0.1:1/hunter2'".to_owned(),
            "HTTP backend: cannot be reached",
        ),
        (
            "state = 's3://hunter2/hunter2'\nenv.AWS_ENDPOINT_URL = 'http://127.0.0.1:1'"
                .to_owned(),
            "S3: cannot be reached",
        ),
        ("state = '/hunter2'".to_owned(), "no such file"),
    ];
    let mut shown = String::new();
    for (source, reason) in sources {
        let project = format!(
            "[[project]]\nname = 'prod'\nschedule = 'manual'\nenv.CONN = 'hunter2'\n{source}
             [[project.notify]]\nwebhook = '{receiver}/hook'\nsecret = {{ file = 'secret' }}"
        );
        central.write("projects.toml", &project);
        central
            .cluster
            .run("project apply projects.toml")
            .assert_ok();
        let run = central.cluster.run("project check prod");
        run.assert_fails("the last check failed")
            .assert_says(reason);
        shown += &format!("{}{}{}", run.stdout, run.stderr, central.history());
    }
    let alerts = Value::from(central.alerts()).to_string();
    assert!(alerts.contains("exit status: 3"), "{alerts}");
    shown += &alerts;
    shown += &central.cluster.controllers[0].0.log();
    for form in ["nter2", "aHVudGVyMg"] {
        assert!(!shown.contains(form), "{shown}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_failover_neither_skips_nor_doubles_a_check_or_an_alert() {
    let lab = lab();
    let (mut central, fleet) = (
        Central::new(&lab, 3, ""),
        GatedFleet::new(lab.machine().start()),
    );
    let _agent = central.cluster.agent("a", None, "", AGENT_FLAGS);
    let fail_over = |central: &mut Central<'_>, meanwhile: &dyn Fn()| {
        let leader = central.cluster.leader();
        central.cluster.controllers[leader].0.kill();
        meanwhile();
        central.cluster.leader();
        central.cluster.controllers[leader].0.start();
    };
    central.write("hooks.status", "503");
    central.set_state(&fleet.state, 1);
    central
        .apply("2s", "read-timeout = '5m'\njitter = '1s'")
        .assert_ok();
    eventually("the run is halfway", || {
        central.status()["under_way"]["hosts_answered"] == 12
    });
    fail_over(&mut central, &|| fleet.open());

    eventually("the alert is refused", || {
        central.status()["channels"][0]["problem"]
            .to_string()
            .contains("503")
    });
    fail_over(&mut central, &|| ());
    let refused = central.posts("/hook")[0]["body"].take();
    central.write("hooks.status", "200");
    assert_eq!(central.alerts(), std::slice::from_ref(&refused));
    assert_eq!(
        refused["summary"],
        "New drift: /etc/missing gone on 6 hosts"
    );

    let checks = || {
        central.history()["checks"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    };
    let so_far = checks().len();
    eventually("the schedule goes on", || checks().len() >= so_far + 2);
    central.apply("manual", "").assert_ok();
    central.check(2, &[]);
    let checks = Vec::from_iter(checks().into_iter().rev());
    for (check, number) in checks.iter().zip(1..) {
        assert_eq!(
            (&check["number"], &check["runs"], &check["failure"]),
            (&json!(number), &json!([number]), &Value::Null)
        );
    }
    let second = |time: &Value| {
        time.as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_second()
    };
    for pair in checks
        .windows(2)
        .filter(|pair| pair[1]["trigger"] == "schedule")
    {
        // A check that outlasts the interval is followed at once by one that makes up for it.
        let [due, earlier_due, earlier_end] =
            [&pair[1]["due"], &pair[0]["due"], &pair[0]["ended"]].map(second);
        assert!(
            earlier_due < due && earlier_end <= second(&pair[1]["started"]) && due % 2 == 0,
            "{pair:#?}"
        );
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_time_that_passes_without_any_controller_gets_its_check() {
    let lab = lab();
    let mut central = Central::new(&lab, 1, "");
    central.set_state(
        &State::of(
            [&muster_lab::Host::new("h", "127.0.0.1", 1)],
            "f",
            &missing(),
        ),
        1,
    );
    // Once a day, a few seconds from now; moved on if the machine was too slow to stop the controller before it.
    let (mut margin, now) = (4, jiff::Timestamp::now);
    let due = loop {
        let due = jiff::Timestamp::from_second(now().as_second() + margin).unwrap();
        central
            .apply(&due.strftime("%-S %-M %-H * * *").to_string(), "jitter = 0")
            .assert_ok();
        central.cluster.controllers[0].0.kill();
        if now() < due {
            break due;
        }
        margin *= 2;
        central.cluster.controllers[0].0.start();
    };
    eventually("the time has passed", || now() > due);
    let on_time = |central: &Central<'_>| {
        let checks = central.history()["checks"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        checks
            .iter()
            .filter(|check| check["trigger"] == "schedule" && check["due"] == due.to_string())
            .count()
    };
    for _ in 0..2 {
        central.cluster.controllers[0].0.start();
        eventually("it is made up for", || on_time(&central) > 0);
        central.cluster.run("project check prod");
        assert_eq!(on_time(&central), 1);
        central.cluster.controllers[0].0.kill();
    }
}

#[test]
#[ignore = "needs the lab"]
fn dead_webhooks_hold_up_nothing_and_secrets_stay_sealed() {
    let lab = lab();
    let (central, machine) = (Central::new(&lab, 1, ""), lab.machine().start());
    let _agent = central.cluster.agent("a", None, "", "");
    let host = machine.host("h");
    machine.write("/etc/key", "hunter2");
    let mut state = State::of(
        [&host],
        "key",
        &file("/etc/key", "hunter1")
            .sensitive("content")
            .with("from_the_future", true),
    );
    central.set_state(state.add(&host, "f", hostname()), 1);
    let channel =
        |name, url: &str| format!("[[project.notify]]\nname = '{name}'\nslack = '{url}/hunter3'\n");
    let dead = channel("mute", &format!("{}/mute", central.receiver))
        + &channel("shut", "http://127.0.0.1:1");
    central
        .apply(
            "manual",
            &format!("env.TF_HTTP_PASSWORD = 'hunter4'\n{dead}"),
        )
        .assert_ok();

    central
        .check(2, &["New drift: /etc/key changed on 1 host"])
        .assert_says("from_the_future");
    machine.sh("chmod 664 /etc/hostname");
    central.check(2, &["New drift: /etc/hostname changed on 1 host"]);
    eventually("the refusal is noted", || {
        central
            .cluster
            .run("project list")
            .stdout
            .contains("Connection refused")
    });
    let waiting = Vec::from_iter(
        central.status()["channels"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["waiting"].clone()),
    );
    assert_eq!(waiting, [2, 2, 0]);

    // What waits goes to a channel's corrected address, and goes away with the channel.
    central
        .apply("manual", &channel("shut", &central.receiver))
        .assert_says("Changed: prod");
    central.drain("shut");
    central.cluster.run("project test-alert prod").assert_ok();
    assert_eq!(summaries(&central.alerts()), ["A test from admin"]);
    eventually("Slack has all three", || {
        central.posts("/hunter3").len() == 3
    });

    central.cluster.run("backup --out backup").assert_ok();
    lab.append(
        "shown",
        &format!(
            "{}{}{:?}",
            central.history(),
            central.cluster.json("audit"),
            central.posts("/hook")
        ),
    );
    lab.sh("grep -q site__key shown; grep -q cluster.backup shown");
    let [stored_hash, found_hash] = ["hunter1", "hunter2"].map(muster_lab::state::sha256);
    assert_sealed(
        &lab,
        "shown backup ctl*.log ctl*/*",
        &["hunter", SECRET, &stored_hash, &found_hash],
    );
    assert_sealed(&lab, "backup ctl*/*", &["/etc/hostname"]);
}

#[test]
#[ignore = "needs the lab"]
fn the_audit_log_says_who_did_what_and_a_backup_keeps_everything() {
    let lab = lab();
    let mut central = Central::new(&lab, 1, "");
    central.set_state(
        &State::of(
            [&muster_lab::Host::new("h", "127.0.0.1", 1)],
            "f",
            &missing(),
        ),
        1,
    );
    central.apply("manual", "").assert_says("Created: prod");
    central.apply("manual", "").assert_says("Unchanged: prod");
    central
        .apply("manual", "strict = true")
        .assert_says("Changed: prod");
    central
        .apply("never", "")
        .assert_fails("line 4: `schedule` must be");
    central
        .apply("manual", "strict = true")
        .assert_says("Unchanged: prod");
    lab.run(&format!(
        "login {}",
        central.cluster.token("--role runner --name ci")
    ))
    .assert_ok();
    let as_ci = |command: &str| lab.run(&format!("{command} --credentials credentials.json"));
    as_ci("project check prod").assert_fails("No agent for these hosts");
    as_ci("drift prod.tfstate");
    as_ci("project remove prod").assert_fails("this needs admin");
    central.cluster.run("revoke ci").assert_ok();
    central.drain("webhook");
    central.cluster.run("backup --out backup").assert_ok();

    let history = central.history();
    assert_eq!(history["checks"][0]["by"], "ci");
    let (address, (lost, network)) = (
        central.cluster.address(0),
        &mut central.cluster.controllers[0],
    );
    lost.kill();
    let mut restored = muster_lab::Service::new(
        &lab,
        "restored",
        Some(network),
        &format!("controller --listen {address}"),
    );
    restored.start_with(&format!(
        "--restore backup --cluster-key {}/cluster.key",
        lost.name
    ));
    lab.readmit_all("restored");
    assert_eq!(central.history(), history);
    central.write(
        "other.toml",
        "[[project]]\nname = 'other'\nstate = '/nowhere'\nschedule = 'manual'",
    );
    central
        .cluster
        .run("project apply other.toml --prune")
        .assert_says("Created: other\nRemoved: prod\n");
    central
        .cluster
        .run("project history prod")
        .assert_fails("there is no project prod");

    let log = central.cluster.json("audit")["entries"].take();
    let words = |entry: &Value| {
        ["by", "action", "subject"]
            .map(|it| entry[it].as_str().unwrap().to_owned())
            .join(" ")
    };
    let log = Vec::from_iter(
        log.as_array()
            .unwrap()
            .iter()
            .map(|it| words(it).split(" token:").next().unwrap().to_owned()),
    );
    let expected = [
        "admin project.create prod",
        "admin project.change prod",
        "admin token.create",
        "ci member.enrol",
        "ci project.check prod",
        "ci run.submit run 2",
        "admin member.revoke ci",
        "admin cluster.backup ",
        "(muster) key.rotate ",
        "(muster) authority.rotate ",
        "admin-2 member.readmit admin",
        "admin project.create other",
        "admin project.remove prod",
    ];
    assert_eq!(log, expected);
}
