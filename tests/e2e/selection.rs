//! Which hosts and subjects a run covers.

use muster_lab::state::file;
use muster_lab::{Dead, Lab, Run, State};
use serde_json::json;

use crate::{hostname, lab, missing};

/// Saves `state` as if its resources were written by hand, so that its keys are no inventory names.
fn save_by_hand(lab: &Lab, state: &State) {
    let text = state.to_json().to_string().replace("site__", "");
    std::fs::write(lab.path("terraform.tfstate"), text).unwrap();
}

fn subjects(run: &Run) -> Vec<&str> {
    let differences = run.report["differences"].as_array().unwrap();
    Vec::from_iter(differences.iter().map(|it| it["subject"].as_str().unwrap()))
}

#[test]
#[ignore = "needs the lab"]
fn dead_hosts_are_counted_by_their_routes() {
    let lab = lab();
    let machine = lab.machine().start();
    let apart = lab.dead_hosts("dead", 3, Dead::Refusing);
    let by_port = ["a", "b", "c"].map(|name| lab.dead_hosts(name, 1, Dead::Refusing).remove(0));
    let with_slashes = lab.dead_hosts("eu/db", 3, Dead::Refusing);
    for (hosts, step) in [
        (&apart[..], hostname().sensitive("ssh")),
        (&by_port, hostname()),
        (&with_slashes, hostname()),
    ] {
        let hosts = Vec::from_iter(hosts.iter().map(|host| host.clone().with("timeout", "1s")));
        let mut state = State::of(&hosts, "name", &step);
        state.add(&machine.hosts("live", 1)[0], "name", hostname());
        save_by_hand(&lab, &state);
        for (allowed, code) in [("2", 1), ("3", 0)] {
            assert_eq!(
                lab.run(&format!("drift --allow-unreachable {allowed}"))
                    .code,
                code
            );
            assert_eq!(
                lab.drift(&state, &["--allow-unreachable", allowed]).code,
                code
            );
        }
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_shown_name_selects_its_host() {
    let lab = lab();
    let machines = [lab.machine().start(), lab.machine().start()];
    let mut state = State::default();
    state.add(&machines[0].hosts("a", 1)[0], "a", missing());
    state.add(&machines[1].hosts("b", 1)[0], "b", missing());
    state.add(
        &machines[1].hosts("c", 2)[1],
        "c",
        missing().sensitive("ssh"),
    );
    save_by_hand(&lab, &state);
    let all = lab.run("drift --report report.json");
    let differences = all.report["differences"].as_array().unwrap();
    assert_eq!(differences.len(), 3);
    for difference in differences {
        let name = difference["host"].as_str().unwrap();
        let one = lab.run(&format!("drift --report report.json --limit ={name}"));
        assert_eq!(one.report["differences"], json!([difference]));
        lab.run(&format!("explain --host {name}"))
            .assert_ok()
            .assert_says("/etc/missing");

        let waiver = format!(
            "[[waiver]]\nstep = '*'\nhosts = ['={name}']\naccept = 'gone'\nreason = 'r'\nowner = 'o'\nexpires = 2999-01-01\n"
        );
        std::fs::write(lab.path("waivers.toml"), waiver).unwrap();
        let waived = lab.run("drift --report report.json --waivers waivers.toml");
        assert_eq!(waived.report["waived"], 1, "{}", waived.stderr);
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_state_without_steps_is_no_clean_fleet() {
    let lab = lab();
    let mut state = State::default().to_json();
    for resources in [
        json!([]),
        json!([{"mode": "managed", "type": "terraform_data", "name": "a", "instances": [{"attributes": {}}]}]),
        json!([{"mode": "managed", "type": "conn3x_file", "name": "a", "instances": [{"deposed": "1", "attributes": {}}]}]),
    ] {
        state["resources"] = resources;
        std::fs::write(lab.path("terraform.tfstate"), state.to_string()).unwrap();
        let run = lab.run("drift --report report.json");
        assert_eq!(
            run.assert_fails("has no host steps").report["success"],
            false
        );
        lab.run("plan --out p").assert_fails("has no host steps");
        assert!(!lab.path("p").exists());
    }
}

#[test]
#[ignore = "needs the lab"]
fn subjects_narrow_another_selection() {
    let lab = lab();
    let machine = lab.machine().start();
    let hosts = machine.hosts("web", 2);
    let mut state = State::of(&hosts, "gone", &missing());
    state.add(&hosts[0], "other", file("/srv/other", ""));

    let run = lab.drift(&state, &["--subject", "/etc/*", "--limit", "web1"]);
    run.assert_finds(&["gone@web1 gone"]);
    lab.drift(
        &state,
        &["--subject", "/etc/missing", "--subject", "file:*/other"],
    )
    .assert_finds(&["gone@web1 gone", "gone@web2 gone", "other@web1 gone"]);
    lab.drift(&state, &["--subject", "/srv/*", "--limit", "web2"])
        .assert_fails("--subject /srv/* matches no selected step");
    lab.drift(&state, &["--subject", "/srv/*", "--limit", "web3"])
        .assert_fails("--limit web3 matches no host");
}

#[test]
#[ignore = "needs the lab"]
fn one_match_of_a_glob_is_checked_and_accepted_alone() {
    let lab = lab();
    let machine = lab
        .machine()
        .setup("mkdir /srv/d; cd /srv/d; touch a b c")
        .start();
    lab.append("hosts", &format!("deploy@localhost:{}\n", machine.port));
    lab.append("watch.toml", "files = ['/srv/d/*', '/etc/hostname']");
    lab.run("baseline --inventory hosts --watch watch.toml --out base --identity id --known-hosts known_hosts")
        .assert_ok();
    machine.sh("cd /srv/d; echo edited | tee a >b; touch new");
    let check = |flags: &str| lab.run(&format!("drift base --report report.json {flags}"));

    assert_eq!(
        subjects(&check("--subject file:/srv/d/a")),
        ["file:/srv/d/a"]
    );
    check("--subject /srv/d/c").assert_clean(1);
    lab.run("explain base --subject /srv/d/a")
        .assert_says("1 step on 1 host");

    lab.run("plan base --subject /srv/d/a --subject /srv/d/n* --out p")
        .assert_ok()
        .assert_never_says("/srv/d/b");
    lab.run("show p")
        .assert_says("--subject /srv/d/a --subject /srv/d/n*");
    lab.run("apply p").assert_ok();
    assert_eq!(subjects(&check("")), ["file:/srv/d/b"]);
}
