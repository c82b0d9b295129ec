//! The packages, the systemd unit and the Helm chart. `tests/compose/run` and `tests/kubernetes/run` cover the rest.

use muster_lab::{Lab, Machine, Run, State, eventually, output_of};
use serde_json::Value;

use crate::{MUSTER, hostname, lab, missing};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

/// Puts the packages of the binary under test, `deploy/systemd` and `files` into the machine's /root.
fn deliver(lab: &Lab, machine: &Machine<'_>, files: &str) {
    lab.sh(&format!(
        "MUSTER_BINARY='{MUSTER}' '{DEPLOY}/packages/build' packages; cp -r '{DEPLOY}/systemd' .; tar -cf files.tar packages systemd {files}"
    ));
    let archive = std::fs::File::open(lab.path("files.tar")).unwrap();
    let unpacked = machine
        .command()
        .args(["tar", "-xC", "/root"])
        .stdin(archive)
        .status();
    assert!(unpacked.unwrap().success());
}

#[test]
#[ignore = "needs the lab"]
fn each_way_to_install_gives_a_service_that_starts() {
    let lab = lab();
    let machine = lab.machine().systemd().start();
    deliver(&lab, &machine, "");
    let assert_leads = || {
        machine.sh("systemctl enable --now muster@controller");
        let status = "PATH=/usr/local/bin:$PATH muster status --credentials /var/lib/muster-controller/admin.json 2>&1 || true";
        eventually("the controller leads", || {
            machine.sh(status).contains(" leader ")
        });
        assert_eq!(
            machine.sh("stat -c '%a %G' /etc/muster/controller.toml"),
            "640 muster-controller"
        );
    };
    for (install, remove) in [
        ("dpkg --install /root/packages/*.deb", "dpkg --purge muster"),
        (
            "rpm --install --nodeps /root/packages/*.rpm",
            "rpm --erase muster",
        ),
    ] {
        machine.sh(install);
        assert_leads();
        machine.sh("zgrep -q keep.-history /usr/share/man/man1/muster-controller.1.gz; test -s /usr/share/man/man1/muster-project-apply.1.gz");
        machine.sh("bash -c '. /usr/share/bash-completion/completions/muster; complete -p muster'");
        machine.sh(remove);
        machine.sh("! systemctl is-active muster@controller && test ! -e /usr/bin/muster && test -s /var/lib/muster-controller/ledger.redb");
    }
    machine.sh("cd /root; systemd/install controller packages/muster-*-linux-*");
    assert_leads();
}

/// The steps of docs/first-check.md.
#[test]
#[ignore = "needs the lab"]
fn the_hardened_services_run_a_scheduled_check() {
    let lab = lab();
    let machine = lab.machine().systemd().start();
    let host = machine.host("web1");
    let mut state = State::of([&host], "name", &hostname());
    state.add(&host, "gone", missing());
    std::fs::write(lab.path("prod.tfstate"), state.to_json().to_string()).unwrap();
    deliver(&lab, &machine, "id known_hosts prod.tfstate");

    let muster = "muster";
    let admin = "--credentials /var/lib/muster-controller/admin.json";
    machine.sh("cd /root; dpkg --install packages/*.deb; systemctl enable --now muster@controller");
    let status = || {
        let printed = machine.sh(&format!(
            "{muster} status --json {admin} 2>/dev/null || true"
        ));
        printed.parse::<Value>().unwrap_or_default()
    };
    let agent_is_connected = || status()["agents"][0]["connected"] == true;
    eventually("the controller leads", || status()["leader"].is_string());
    machine.sh(&format!(
        r#"cd /root
           echo "join = \"$({muster} token --role agent --zone lab {admin})\"" >>/etc/muster/agent.toml
           install -o muster-agent -m 400 id known_hosts /etc/muster
           systemctl enable --now muster@agent
           install -o muster-controller -m 400 prod.tfstate /etc/muster
           printf '%s\n' '[[project]]' 'name = "prod"' 'state = "/etc/muster/prod.tfstate"' 'schedule = "30m"' >projects.toml"#
    ));
    eventually("the agent connects", agent_is_connected);
    machine.sh(&format!(
        "{muster} project apply /root/projects.toml {admin}"
    ));
    let history = || {
        machine.sh(&format!(
            "{muster} project history prod {admin} 2>&1 || true"
        ))
    };
    eventually("the check finds the drift", || {
        history().contains("site__gone")
    });

    machine.sh("systemctl kill --signal KILL muster@controller; systemctl restart muster@agent");
    eventually("both are back", || {
        agent_is_connected() && history().contains("site__gone")
    });
    for role in ["controller", "agent"] {
        machine.sh(&format!(
            "systemd-analyze security --threshold 20 muster@{role}"
        ));
        let process = machine.sh(&format!(
            "cat /proc/$(systemctl show -P MainPID muster@{role})/status"
        ));
        assert!(
            process.contains("CapBnd:\t0000000000000000") && !process.contains("Uid:\t0"),
            "{process}"
        );
    }
    for (user, path) in [
        ("muster-agent", "/var/lib/muster-controller/admin.json"),
        ("muster-controller", "/etc/muster/id"),
        ("muster-controller", "/etc/muster/agent.toml"),
    ] {
        let attempt = machine.sh(&format!(
            "test -f {path}; runuser -u {user} -- cat {path} 2>&1 || true"
        ));
        assert_eq!(
            attempt,
            format!("cat: {path}: Permission denied"),
            "as {user}"
        );
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_chart_renders_commands_that_muster_accepts() {
    let lab = lab();
    let helm = |arguments: &str| {
        let output = lab
            .command()
            .arg("helm")
            .args(arguments.split(' '))
            .arg(format!("{DEPLOY}/helm/muster"))
            .output();
        Run::new(output.unwrap(), &lab.path("report.json"))
    };
    let zones = "zones.eu.sshSecret=eu,zones.eu.extraArgs={--allow,guards},zones.us.sshSecret=us";
    let cases = [
        ("controllers.count=1".to_owned(), 1),
        (
            format!(
                "{zones},page.tlsSecret=tls,page.url=https://localhost,controllers.envSecret=env"
            ),
            5,
        ),
        (
            format!(
                "{zones},page.behindProxy=true,controllers.count=5,controllers.storageClass=fast"
            ),
            7,
        ),
        (format!("{zones},controllers.count=0"), 2),
    ];
    for (values, sets) in cases {
        helm(&format!("lint --strict --set {values}")).assert_ok();
        let rendered = helm(&format!("template muster --set {values}"));
        let lines = rendered
            .assert_ok()
            .stdout
            .lines()
            .filter_map(|line| line.trim().strip_prefix("args: "));
        let commands =
            Vec::<Vec<String>>::from_iter(lines.map(|json| serde_json::from_str(json).unwrap()));
        assert_eq!(
            (
                commands.len(),
                rendered.stdout.matches("kind: StatefulSet").count()
            ),
            (sets, sets)
        );
        // An unknown flag before it would be an error.
        commands
            .iter()
            .for_each(|arguments| drop(output_of(lab.muster(&[]).args(arguments).arg("--help"))));
    }

    lab.append("hard.yaml", "image: {tag: 20261231}\nzones:\n");
    for zone in [
        "EU_west",
        "eu_west",
        "eu-west",
        "_",
        &"z".repeat(60),
        &"z".repeat(61),
    ] {
        lab.append(
            "hard.yaml",
            &format!("  {zone}: {{sshSecret: ssh, extraArgs: [--parallelism, 8]}}\n"),
        );
    }
    let is_label = |name: &str| {
        let is_plain = name
            .bytes()
            .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-');
        is_plain
            && name.len() <= 52
            && name.starts_with(char::is_alphabetic)
            && !name.ends_with('-')
    };
    let mut names = std::collections::HashSet::new();
    for release in ["muster", "2027", "a.b", &"r".repeat(52), &"r".repeat(53)] {
        let rendered = helm(&format!("template {release} --values hard.yaml"));
        rendered
            .assert_ok()
            .assert_says(r#"image: "muster:20261231""#)
            .assert_says(r#""--parallelism","8"]"#);
        let sets = rendered
            .stdout
            .split("kind: StatefulSet\nmetadata:\n  name: ")
            .skip(1);
        for name in sets.map(|rest| rest.lines().next().unwrap()) {
            assert!(is_label(name) && names.insert(name.to_owned()), "{name}");
        }
    }
    assert!(
        names.len() == 5 * 9 && names.contains("muster-agent-eu-west"),
        "{names:?}"
    );
    lab.append("fraction.yaml", "image: {tag: 1.10}\n");
    helm("template muster --values fraction.yaml").assert_fails("put the value 1.1 in quotes");
    helm("template muster --set controllers.count=2").assert_fails("must be 0, 1, 3 or 5");
    helm("template muster --set zones.eu.replicas=1")
        .assert_fails("zones.eu.sshSecret must name a Secret");
}
