//! The report for an auditor, a year after what it tells of.

use muster_lab::schema::conforming;
use muster_lab::{Lab, Service, eventually};
use serde_json::json;

use super::central::Central;
use super::fleet::{CONFIG, Fleet};
use crate::lab;
use crate::web::browser::Browser;

/// Stops it, and starts it again with its clock that many days ahead.
fn restart_later(service: &mut Service<'_>, days: u32) {
    service.kill();
    service.wrapper.splice(..0, later(days));
    service.start();
}

fn later(days: u32) -> [String; 5] {
    [
        "env",
        "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1",
        &format!("FAKETIME=+{days}d"),
        "FAKETIME_DONT_FAKE_MONOTONIC=1",
        "NO_FAKE_STAT=1",
    ]
    .map(str::to_owned)
}

fn run_later(lab: &Lab, days: u32, arguments: &str) -> muster_lab::Run {
    let wrapper = later(days);
    let mut command = lab.muster(&wrapper.each_ref().map(String::as_str));
    muster_lab::Run::new(
        muster_lab::Process::start(command.args(arguments.split(' '))).wait(),
        &lab.path("report.json"),
    )
}

#[test]
#[ignore = "needs the lab"]
fn a_year_later_the_report_has_all_of_it_and_hostile_text_stays_text() {
    const REASON: &str = "=HYPERLINK(\"<script>x</script>\");@CHG-1";
    let lab = lab();
    lab.sh("mount -t tmpfs lab /dev/shm");
    let mut fleet = Fleet::new(
        &lab,
        Central::new(&lab, 1, "--certificate-lifetime 1000d"),
        3,
        2,
    );
    fleet.check();
    // More than a host's history once held.
    for workers in 10..35 {
        fleet
            .web(1)
            .write(CONFIG, &format!("workers = {workers}\n"));
        fleet.check();
    }
    fleet
        .run(&format!("project accept prod --all --reason {REASON}"))
        .assert_ok();
    fleet
        .web(2)
        .sh("chmod 4755 /etc/motd; echo private-content >/etc/app/=1+1; chmod 600 /etc/app/=1+1");
    fleet.web(3).sh("rm /etc/sudoers.d/lab");
    fleet.list(&[1, 2, 3]);
    fleet.check();
    fleet.web(2).sh("rm /etc/app/=1+1");
    fleet.list(&[1, 2]);
    fleet.check();

    let today = jiff::Timestamp::now();
    let [from, to] = [-24, 24].map(|hours| {
        (today + jiff::SignedDuration::from_hours(hours))
            .strftime("%Y/%m/%d")
            .to_string()
    });
    restart_later(&mut fleet.agent, 399);
    restart_later(&mut fleet.central.cluster.controllers[0].0, 399);
    let admin = format!("--credentials {}", fleet.central.cluster.admin);
    let run = |command: &str| run_later(&lab, 399, &format!("{command} {admin}"));
    eventually("it checks again", || run("project check prod").code == 2);
    let report = |format: &str| {
        run(&format!(
            "project report prod --from {from} --to {to} --format {format}"
        ))
        .assert_ok()
        .assert_never_says("private-content")
        .stdout
        .clone()
    };

    let json = conforming("project-report", report("json").parse().unwrap());
    let counts = |severity: usize| {
        ["new", "resolved", "accepted", "ended_otherwise", "open"]
            .map(|name| json["severities"][severity][name].as_u64().unwrap())
    };
    assert_eq!([counts(0), counts(1)], [[1, 0, 0, 0, 1], [26, 1, 1, 24, 0]]);
    assert_eq!(
        (
            &json["acceptances"][0]["by"],
            &json["acceptances"][0]["reason"]
        ),
        (&json!("admin"), &json!(REASON))
    );
    assert_eq!(
        (&json["open"][0]["what"], &json["open"][0]["hosts"]),
        (&json!("/etc/motd changed"), &json!(["web2"]))
    );
    assert_eq!(json["open"][0]["details"], "mode 0644 to 4755");
    let coverage = &json["coverage"];
    assert_eq!(
        ["checks", "hosts", "hosts_always_read", "hosts_never_read"]
            .map(|name| coverage[name].clone()),
        [json!(28), json!(3), json!(2), json!(["web3"])]
    );
    assert_eq!(
        (
            &coverage["unread"][0]["cause"],
            &coverage["host_changes"][1]["change"]
        ),
        (&json!("sudo"), &json!("retired"))
    );
    let history = conforming(
        "project",
        run("project history prod --host web1 --json")
            .stdout
            .parse()
            .unwrap(),
    );
    assert_eq!(history["hosts"][0]["drift"].as_array().unwrap().len(), 25);
    run("audit").assert_says("drift.accept");

    // As another reader of CSV sees it.
    lab.append("report.csv", &report("csv"));
    let cells = "import csv; rows = list(csv.DictReader(open('report.csv', encoding='utf-8-sig', newline='')))
assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple('=+-@'))]
print(sum(row['record'] == 'difference' for row in rows), *(row['reason'] for row in rows if row['record'] == 'acceptance'))";
    lab.append("cells.py", cells);
    assert_eq!(
        lab.sh("python3 cells.py").trim(),
        format!("27 '{}", REASON.replace(";@", ";'@"))
    );

    lab.append("report.html", &report("html"));
    let browser = Browser::start(&lab);
    browser.open(&format!("file://{}", lab.path("report.html").display()));
    browser.wait_for("body", REASON);
    assert_eq!(
        (
            browser.count("script, link, img, [src], [href]"),
            browser.errors()
        ),
        (0, json!([]))
    );
    browser.photograph("report");

    run("project report prod --from 2026-02-01 --to 2026-01-01")
        .assert_fails("ends before it starts");
    run("project report prod --from 01/02/2026 --to 2026-03-01")
        .assert_says("could be read in two ways");
}
