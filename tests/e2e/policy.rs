//! What a networked agent lets a state do.

use muster_lab::State;
use muster_lab::state::{Step, file, guarded, write_only};
use serde_json::json;

use crate::{hostname, lab};

#[test]
#[ignore = "needs the lab"]
fn a_state_gets_only_what_the_agent_allows() {
    let lab = lab();
    let (cluster, machine) = (lab.cluster(1, ""), lab.machine().start());
    lab.sh("echo 'correct horse' >password; mkfifo trap; echo '127.2.0.200 near\n127.7.0.1 far' >>/run/hosts");
    lab.append("relay", "exec 3<>/dev/tcp/$1/$2; cat <&3 & cat >&3");
    let mut agent = cluster.agent(
        "a",
        None,
        "--zone z --network 127.2.0.0/16",
        "--hashes-only",
    );
    let hosts = [
        // Opening a FIFO would hang.
        machine
            .host("paths")
            .with("private_key_file", "trap")
            .with("known_hosts_file", "trap"),
        machine
            .host("password")
            .sudo()
            .with("user", "careful")
            .with("become_password_file", "password"),
        machine
            .host("proxy")
            .with("proxy_command", ["bash", "relay", "%h", "%p"]),
        machine
            .host("other_proxy")
            .with("proxy_command", ["touch", "pwned"]),
        machine.host("near").with("host", "near"),
        machine.host("far_name").with("host", "far"),
        machine.host("far_address").with("host", "127.7.0.1"),
        machine
            .host("far_hop")
            .via(&[&format!("127.7.0.1:{}", machine.port)]),
    ];
    let mut state = State::of(&hosts, "f", &hostname());
    state
        .add(&hosts[0], "guard", guarded("unless", "touch /tmp/ran"))
        .add(&hosts[0], "creates", guarded("creates", "/etc"));
    machine.write("/srv/secret", "lab\n");
    state
        .add(&hosts[0], "edited", file("/etc/hostname", ""))
        .add(&hosts[0], "secret", write_only("/srv/secret", "lab\n"));
    let refused = |steps: &[&str]| {
        Vec::from_iter(
            steps
                .iter()
                .map(|step| format!("{step} unread:not_permitted")),
        )
    };
    let always = refused(&["f@other_proxy", "f@far_name", "f@far_address", "f@far_hop"]);
    let always = [
        always,
        vec![r#"edited@paths content="(not fetched)""#.into()],
    ]
    .concat();
    cluster.drift(&state, "--place z=host:all").assert_finds(
        &[
            always.clone(),
            refused(&["f@password", "f@proxy", "guard@paths"]),
        ]
        .concat(),
    );
    machine.sh("test ! -e /tmp/ran");

    agent.kill();
    agent
        .arguments
        .extend(["--proxy-command".into(), "bash relay %h %p".into()]);
    agent.start_with("--allow guards --map-sudo-password password=password");
    cluster
        .drift(&state, "--place z=host:all")
        .assert_finds(&always);
    assert!(!lab.path("pwned").exists());
}

#[test]
#[ignore = "needs the lab"]
fn an_agent_inside_a_bastion_skips_it_and_maps_paths() {
    let lab = lab();
    let (cluster, site) = (lab.cluster(1, ""), lab.network());
    let machine = lab.machine().inside(&site).start();
    lab.sh("mv id site_key; mv known_hosts site_hosts; ssh-keygen -q -t ed25519 -N '' -f id; touch known_hosts");
    let flags = "--inside gate.invalid --map-identity ./id=site_key --map-known-hosts ./known_hosts=site_hosts";
    let mut agent = cluster.agent("a", Some(&site), "--via gate.invalid", flags);
    cluster
        .drift(
            &State::of(
                [&machine.host("h").via(&["gate.invalid"])],
                "f",
                &hostname(),
            ),
            "",
        )
        .assert_clean(1);

    agent.kill();
    agent.start_with("--inside other.invalid");
    agent.assert_stops("not a jump host of this agent's scope");
}

#[test]
#[ignore = "needs the lab"]
fn a_pin_narrows_what_the_agent_trusts_and_widens_it_only_if_allowed() {
    let lab = lab();
    let cluster = lab.cluster(1, "");
    let [listed, unlisted, changed, revoked] = [(); 4].map(|()| lab.machine().start());
    let other = lab.sh("cat id.pub");
    lab.sh(&format!(
        "sed -i -e '/:{} /d' -e '/:{} /d' known_hosts",
        unlisted.port, changed.port
    ));
    lab.append("known_hosts", &format!("[*]:{} {other}\n", changed.port));
    lab.append(
        "known_hosts",
        &format!("@revoked * {}\n", revoked.host_key()),
    );
    let hosts = [
        listed.host("listed").with("host_key", listed.host_key()),
        listed.host("mispinned").with("host_key", other),
        unlisted
            .host("unlisted")
            .with("host_key", unlisted.host_key()),
        changed.host("changed").with("host_key", changed.host_key()),
        revoked.host("revoked").with("host_key", revoked.host_key()),
    ];
    let state = State::of(&hosts, "f", &hostname());
    let refused = |names: &[&str]| {
        Vec::from_iter(names.iter().map(|name| format!("f@{name} unread:host_key")))
    };

    let mut agent = cluster.agent("a", None, "", "");
    cluster
        .drift(&state, "")
        .assert_finds(&refused(&["changed", "mispinned", "revoked", "unlisted"]))
        .assert_says("--allow pinned-keys");
    assert_eq!(unlisted.logins() + changed.logins(), 0);

    agent.kill();
    agent.start_with("--allow pinned-keys");
    cluster
        .drift(&state, "")
        .assert_finds(&refused(&["mispinned", "revoked"]));
    assert_eq!(revoked.logins(), 0);
    lab.sh("rm known_hosts");
    cluster
        .drift(&state, "")
        .assert_finds(&refused(&["mispinned"]));
    lab.drift(&state, &[])
        .assert_finds(&refused(&["mispinned"]));
}

#[test]
#[ignore = "needs the lab"]
fn programs_indexes_and_fetched_copies_need_the_agents_permission() {
    let lab = lab();
    let (cluster, machine) = (lab.cluster(1, ""), lab.machine().start());
    machine.write(
        "/srv/venv/bin/python",
        "#!/bin/sh\ntouch /tmp/ran; echo []\n",
    );
    machine.sh("chmod +x /srv/venv/bin/python");
    lab.sh("mkdir copies; echo lab | tee copies/name >outside");
    let mut agent = cluster.agent(
        "a",
        None,
        "--zone z --network 127.2.0.0/16",
        "--allow guards",
    );
    let host = machine.host("h");
    let pip = Step::new(
        "pip",
        json!({"name": "a", "venv": "/srv/venv", "installed_version": null}),
    );
    let fetch = |dest: &str| {
        Step::new(
            "fetch",
            json!({"src": "/etc/hostname", "dest": dest, "in_sync": true}),
        )
    };
    let mut state = State::default();
    state
        .add(&host, "pip", pip.clone())
        .add(&host, "latest", pip.with("state", "latest"))
        .add(&host, "copy", fetch("name"))
        .add(&host, "up", fetch("../outside"))
        .add(
            &host,
            "absolute",
            fetch(lab.path("outside").to_str().unwrap()),
        );
    let assert_refused = |steps: &[&str]| {
        let refusals = steps
            .iter()
            .map(|step| format!("{step}@h unread:not_permitted"));
        cluster
            .drift(&state, "")
            .assert_finds(&Vec::from_iter(refusals));
    };
    assert_refused(&["pip", "latest", "copy", "up", "absolute"]);
    machine.sh("test ! -e /tmp/ran");

    agent.kill();
    agent.start_with("--allow programs --fetched-files copies");
    assert_refused(&["latest", "up", "absolute"]);
    machine.sh("test -e /tmp/ran");
}
