//! Living with a baseline: `update`, `accept`, `log`, `compare` and `drift --inventory`.

use muster_lab::schema::conforming;
use muster_lab::{Lab, Machine, Process, Run};
use serde_json::{Value, json};

use super::{check, differences, record};
use crate::lab;

const WATCH: &str = "files = ['/srv/app/*', '/srv/motd']\nusers = ['*']\n";

fn machines(lab: &Lab, count: usize) -> Vec<Machine<'_>> {
    let setup = "mkdir /srv/app; cd /srv; echo one | tee motd other app/a app/b >app/c";
    (0..count)
        .map(|_| lab.machine().setup(setup).start())
        .collect()
}

/// The first two are in the group `web`.
fn list(lab: &Lab, machines: &[Machine<'_>], listed: &[usize], watch: &str) {
    let line = |&n: &usize| {
        let group = if n < 2 { "web" } else { "db" };
        format!(
            "[{group}]\nh{n} ansible_host=127.0.0.1 ansible_port={}\n",
            machines[n].port
        )
    };
    std::fs::write(
        lab.path("hosts"),
        String::from_iter(listed.iter().map(line)),
    )
    .unwrap();
    std::fs::write(lab.path("watch.toml"), watch).unwrap();
}

fn update(lab: &Lab, flags: &str) -> Run {
    lab.run(&format!(
        "baseline update base --inventory hosts --watch watch.toml {flags}"
    ))
}

fn by_host(run: &Run) -> Vec<String> {
    let all = run.report["differences"].as_array().unwrap().iter();
    let mut lines =
        Vec::from_iter(all.map(|it| format!("{} {}", it["host"], it["subject"]).replace('"', "")));
    lines.sort();
    lines
}

fn stored(lab: &Lab) -> String {
    std::fs::read_to_string(lab.path("base")).unwrap()
}

#[test]
#[ignore = "needs the lab"]
fn update_follows_the_fleet() {
    let lab = lab();
    let machines = machines(&lab, 3);
    machines[2].sh("chmod 600 /srv/app/b");
    list(&lab, &machines, &[0, 1], WATCH);
    record(&lab, "").assert_ok();
    let before = stored(&lab);
    update(&lab, "")
        .assert_ok()
        .assert_says("Nothing to update");

    list(&lab, &machines, &[2, 0], WATCH);
    lab.run("drift base").assert_ok();
    let run = lab.run("drift base --inventory hosts --allow-unreachable 100% --report report.json");
    run.assert_finds(&["muster_baseline.left_out@h2 unread:not_recorded"])
        .assert_says("muster baseline update");
    lab.run("drift base --inventory hosts --limit web")
        .assert_ok();
    lab.run("plan base --inventory hosts --limit db")
        .assert_fails("h2");
    update(&lab, "--retire --dry-run")
        .assert_says("retired")
        .assert_says("h2");
    assert_eq!(stored(&lab), before);

    // No login flag is given again, and a host that is recorded is not read.
    let logins = machines[0].logins();
    update(&lab, "")
        .assert_fails("/srv/app/b")
        .assert_says("still watched: h1");
    assert_eq!(machines[0].logins(), logins);
    machines[2].sh("chmod 644 /srv/app/b; echo two >/srv/app/a");
    check(&lab).assert_fails("h2");
    assert_eq!(by_host(&check(&lab)), ["h2 file:/srv/app/a"]);
    update(&lab, "--retire --reason moved")
        .assert_ok()
        .assert_says("gap closed")
        .assert_says("drift on h2");
    let run = lab.run("drift base --inventory hosts --report report.json");
    assert_eq!(
        (by_host(&run), run.code),
        (vec!["h2 file:/srv/app/a".into()], 2)
    );
    run.assert_says("2 of 2 hosts");
    lab.run("baseline log base")
        .assert_says("Reason: moved")
        .assert_says("retired")
        .assert_says("recorded by root@");
}

#[test]
#[ignore = "needs the lab"]
fn update_never_accepts_drift() {
    let lab = lab();
    let machines = machines(&lab, 1);
    let first = "files = ['/srv/app/*', '/srv/motd', '/srv/absent', { path = '/srv/other', metadata_only = true }]
        users = ['app']\nexclude = ['/srv/app/c']";
    list(&lab, &machines, &[0], first);
    record(&lab, "").assert_ok();
    machines[0].sh("cd /srv; echo two | tee motd absent other app/c app/new >unwatched; rm app/b; usermod -s /bin/true app; useradd new");
    let drift = [
        "h0 file:/srv/absent",
        "h0 file:/srv/app/b",
        "h0 file:/srv/app/new",
        "h0 file:/srv/motd",
        "h0 user:app",
    ];
    assert_eq!(by_host(&check(&lab)), drift);

    // Every entry gives way to a wider one, first while the host cannot be read.
    list(
        &lab,
        &machines,
        &[0],
        "files = [{ path = '/srv/**', content = true }]\nusers = ['*']",
    );
    machines[0].sh("mv /usr/bin/xargs /root");
    update(&lab, "").assert_fails("lacks what was not read on h0");
    machines[0].sh("mv /root/xargs /usr/bin");
    update(&lab, "")
        .assert_ok()
        .assert_says("now watched: files /srv/**")
        .assert_says("no longer watched: files /srv/motd");
    assert_eq!(by_host(&check(&lab)), drift);

    machines[0].sh("cd /srv; echo three | tee other app/c >unwatched");
    let run = check(&lab);
    assert_eq!(
        by_host(run.assert_says("-two").assert_says("+three")).len(),
        drift.len() + 3
    );
}

#[test]
#[ignore = "needs the lab"]
fn accept_records_the_reviewed_values_of_what_is_selected() {
    let lab = lab();
    let machines = machines(&lab, 3);
    list(&lab, &machines, &[0, 1, 2], WATCH);
    record(&lab, "").assert_ok();
    for machine in &machines {
        machine.sh("cd /srv; chmod 755 app/a; echo two | tee app/b >motd; rm app/c");
    }
    machines[1].sh("useradd intruder");
    let plan = lab.run("plan base --out changes --report report.json");
    let of_mode = plan.report["differences"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["subject"] == "file:/srv/app/a");
    let cause = of_mode.unwrap()["cause"].as_str().unwrap();
    plan.assert_ok()
        .assert_says(cause)
        .assert_says("muster accept changes");
    lab.sh("cp changes second");
    machines[0].sh("echo three >/srv/motd");

    let before = stored(&lab);
    for (flags, refusal) in [
        ("--reason why", "--all"),
        ("--all", "--reason"),
        ("--cause 0123 --reason why", "none of its causes"),
        ("--subject package:* --reason why", "matches none"),
        ("--limit nobody --reason why", "matches no host"),
        ("--subject user:* --limit db --reason why", "leave none"),
    ] {
        lab.run(&format!("accept changes {flags}"))
            .assert_fails(refusal);
    }
    assert_eq!(stored(&lab), before);

    let logins = machines[0].logins();
    lab.run(&format!("accept changes --cause {cause} --reason CHG-1"))
        .assert_says("Accepted 3 differences on 3 hosts");
    lab.run("accept changes --subject file:* --except /srv/app/b --limit web --reason CHG-2")
        .assert_says("Accepted 4 differences on 2 hosts")
        .assert_says("Accepted before: 2");
    assert_eq!(machines[0].logins(), logins);
    let left = [
        "h0 file:/srv/app/b",
        "h0 file:/srv/motd",
        "h1 file:/srv/app/b",
        "h1 user:intruder",
        "h2 file:/srv/app/b",
        "h2 file:/srv/app/c",
        "h2 file:/srv/motd",
    ];
    assert_eq!(by_host(&check(&lab)), left);
    lab.run("apply second").assert_fails("stale");

    lab.run("plan base --out changes").assert_ok();
    lab.run("accept changes --all --reason CHG-3").assert_ok();
    check(&lab).assert_ok();
    lab.run("accept second --subject /srv/motd --reason old")
        .assert_fails("another value for file:/srv/motd on h0");

    let log: Value = lab.run("baseline log base --json").stdout.parse().unwrap();
    let log = conforming("baseline-log", log);
    let reasons = log["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["reason"].clone());
    assert_eq!(
        Value::from_iter(reasons),
        json!([null, "CHG-1", "CHG-2", "CHG-3"])
    );
    assert_eq!(
        log["entries"][1]["changes"],
        json!([{"hosts": ["h0", "h1", "h2"], "what": ["file:/srv/app/a changed"]}])
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_change_that_several_entries_see_is_one_cause() {
    let lab = lab();
    let machines = machines(&lab, 1);
    let watch = "files = ['/srv/**', '/srv/motd', { path = '/srv/m*', content = true }]
        severity.high = ['/srv/motd']";
    list(&lab, &machines, &[0], watch);
    record(&lab, "").assert_ok();
    machines[0].sh("echo two >/srv/motd");
    let run = lab.run("plan base --out changes --report report.json");
    assert_eq!(differences(&run), ["file:/srv/motd content sha256"]);
    let difference = &run.report["differences"][0];
    assert_eq!(difference["severity"], "high");
    let cause = difference["cause"].as_str().unwrap();
    lab.run(&format!("accept changes --cause {cause} --reason why"))
        .assert_says("Accepted 1 difference on 1 host");
    check(&lab).assert_clean(3);
    assert_eq!(stored(&lab).matches("two").count(), 1);
}

#[test]
#[ignore = "needs the lab"]
fn of_two_writers_at_once_neither_is_lost_in_silence() {
    let lab = lab();
    let machines = machines(&lab, 2);
    list(&lab, &machines, &[0], WATCH);
    record(&lab, "").assert_ok();
    machines[0].sh("cd /srv; for n in 1 2 3 4 5 6; do touch app/$n; done; touch app/late");
    lab.run("plan base --out changes").assert_ok();
    let start = |arguments: &str| Process::start(lab.muster(&[]).args(arguments.split(' ')));
    let accept = |n| {
        start(&format!(
            "accept changes --subject /srv/app/{n} --reason {n} --lock-timeout 60s"
        ))
    };
    for process in Vec::from_iter((1..=6).map(accept)) {
        assert!(process.wait().status.success());
    }
    assert_eq!(by_host(&check(&lab)), ["h0 file:/srv/app/late"]);

    // The update's read of the new host waits until the test lets it go on.
    list(&lab, &machines, &[0, 1], WATCH);
    machines[1].write("/usr/local/bin/sort", "#!/bin/sh\ntouch /tmp/reading\nuntil [ -e /tmp/go ]; do sleep 0.1; done\nexec /usr/bin/sort \"$@\"\n");
    machines[1].sh("chmod +x /usr/local/bin/sort");
    let wait_for_read = || {
        machines[1]
            .sh("for _ in $(seq 300); do [ -e /tmp/reading ] || sleep 0.1; done; rm /tmp/reading")
    };
    let before = stored(&lab);
    for signal in ["INT", "KILL"] {
        let updating = start("baseline update base -i hosts --watch watch.toml");
        wait_for_read();
        updating.signal(signal);
        assert!(!updating.wait().status.success());
        assert_eq!(stored(&lab), before);
    }
    let updating = start("baseline update base -i hosts --watch watch.toml");
    wait_for_read();
    lab.run("accept changes --all --reason late").assert_ok();
    machines[1].sh("touch /tmp/go");
    Run::new(updating.wait(), &lab.path("none")).assert_fails("Run the update again");
    update(&lab, "").assert_ok();
    check(&lab).assert_ok().assert_says("2 of 2 hosts");
}

#[test]
#[ignore = "needs the lab"]
fn compare_finds_the_host_that_was_wrong_from_the_start() {
    let lab = lab();
    let machines = machines(&lab, 4);
    for (n, machine) in machines.iter().enumerate() {
        machine.sh(&format!("echo {n} | tee /srv/motd >/srv/app/h{n}.pem"));
    }
    list(&lab, &machines, &[0, 1, 2, 3], WATCH);
    record(&lab, "").assert_ok();
    lab.run("compare base")
        .assert_ok()
        .assert_says("No outliers among 4 hosts");

    machines[0].sh("chmod 666 /srv/motd; rm /srv/app/c");
    machines[2].sh("useradd intruder; echo two >/srv/app/a");
    for machine in &machines[..2] {
        machine.sh("echo half >/srv/app/b");
    }
    record(&lab, "--force").assert_ok();
    let outliers = |flags: &str| {
        let run = lab.run(&format!("compare base --json {flags}"));
        let document = conforming("compare", run.stdout.parse().unwrap());
        let outliers = document["outliers"].as_array().unwrap().iter();
        Vec::from_iter(
            outliers.map(|it| format!("{} {}", it["subject"], it["hosts"]).replace('"', "")),
        )
    };
    assert_eq!(
        outliers(""),
        [
            "file:/srv/app/a [h2]",
            "file:/srv/app/c [h0]",
            "file:/srv/motd [h0]",
            "user:intruder [h2]"
        ]
    );
    assert_eq!(
        outliers("--limit !h0 --subject file:*"),
        ["file:/srv/app/a [h2]", "file:/srv/app/b [h1]"]
    );
    let run = lab.run("compare base");
    assert_eq!(
        run.assert_says(r#"h0: mode is "0666", and on most "0644""#)
            .code,
        2
    );
    lab.run("compare base --limit web")
        .assert_fails("it takes 3 hosts");
}

#[test]
#[ignore = "needs the lab"]
fn a_fleet_is_recorded_in_batches_that_share_their_objects() {
    let lab = lab();
    let machine = lab.machine().sshd("MaxStartups 200").start();
    lab.append(
        "hosts",
        &format!("[all]\n127.1.0.[1:80] ansible_port={}\n", machine.port),
    );
    lab.append(
        "watch.toml",
        "files = ['/etc/pam.d/*', { path = '/etc/hosts', content = true }]\nusers = ['*']",
    );
    record(&lab, "")
        .assert_ok()
        .assert_says("Recorded 240 steps on 80 hosts");
    assert_eq!(
        lab.sh("jq '.resources[0].instances[0].attributes.objects | length' base"),
        "4"
    );
    assert_eq!(differences(check(&lab).assert_clean(240)), [""; 0]);
}
