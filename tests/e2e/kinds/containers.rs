//! container, under real engines, with an image made of the machine's own BusyBox.

use muster_lab::eventually;
use muster_lab::state::Step;
use serde_json::json;

use super::{Cases, synced};
use crate::lab;

const PREPARE: &str = r#"
mount -t tmpfs run /run
mkdir -p /run/sshd /srv/data /srv/other /dev/shm
mount -t tmpfs shm /dev/shm
mkdir /srv/image; cp --parents /bin/busybox $(ldd /bin/busybox | grep -o '/[^ ]*') /srv/image
tar -cf /srv/image.tar -C /srv/image .
"#;

const OPTIONS: &str = "-p 127.0.0.1:8081:80 -p 8053:53/udp -v /srv/data/:/data:ro,z -v kept:/kept --restart always \
    -e TOKEN=hunter2 -l tier=web -u 1000 -m 64m --cpus 0.5 --network one --log-driver json-file --log-opt max-size=10m";

fn container(name: &str) -> Step {
    synced(
        "container",
        json!({"name": name, "image": "localhost/box", "ports": null, "volumes": null}),
    )
}

fn configured(name: &str) -> Step {
    let settings = json!({
        "name": name, "image": "localhost/box:latest", "command": ["/bin/busybox", "sleep", "600"],
        "ports": ["8053:53/udp", "127.0.0.1:8081:80"], "volumes": ["kept:/kept", "/srv/data/:/data:ro,z"],
        "restart": "always", "env": {"TOKEN": "hunter2"}, "labels": {"tier": "web"}, "user": "1000", "memory": "64m",
        "cpus": 0.5, "networks": ["one"], "log_driver": "json-file", "log_options": {"max-size": "10m"},
    });
    synced("container", settings).sensitive("env")
}

fn check_engine(cases: &mut Cases<'_>, engine: &str, log_sizes: &str) {
    let run = |name: &str, options: &str, image: &str, seconds: u32| {
        format!(
            "{engine} run -d --name {name} {options} localhost/{image} /bin/busybox sleep {seconds}\n"
        )
    };
    let plain = ["stopped", "removed", "kept"]
        .map(|name| run(name, "--network none", "box", 600))
        .concat();
    cases.machine.sh(&format!(
        "{engine} import /srv/image.tar localhost/box; {engine} tag localhost/box localhost/other
         {engine} network create one; {plain}{}",
        run("remade", OPTIONS, "box", 600)
    ));
    cases.survives("kept", container("kept").with("engine", engine), "");
    cases.drifts(
        "stopped",
        container("stopped"),
        &format!("{engine} stop -t 0 stopped"),
        &["state: running -> exited"],
    );
    let script = format!("{engine} stop -t 0 removed remade; {engine} rm removed remade");
    cases.drifts(
        "removed",
        container("removed"),
        &script,
        &["container: removed -> (none)"],
    );
    let options = "-p 8081:80 -v /srv/other:/data -e TOKEN=hunter3 -u 0 -m 32m --cpus 1 --log-opt max-size=1m --log-driver json-file";
    let network = if engine == "docker" {
        "bridge"
    } else {
        "podman"
    };
    let explanations = [
        "image: localhost/box:latest -> localhost/other:latest",
        r#"command: ["/bin/busybox","sleep","600"] -> ["/bin/busybox","sleep","601"]"#,
        "user: 1000 -> 0",
        "label tier: web -> (none)",
        "env: the variables in the state (sensitive) -> 1 of them changed or unset",
        "ports: 127.0.0.1:8081:80/tcp, 8053:53/udp -> 8081:80/tcp",
        "volumes: /srv/data:/data:ro, kept:/kept -> /srv/other:/data",
        &format!("networks: one -> {network}"),
        "restart: always -> no",
        "memory in bytes: 67108864 -> 33554432",
        "cpus: 0.5 -> 1",
        &format!("log option max-size: {log_sizes}"),
    ];
    cases.drifts(
        "remade",
        configured("remade"),
        &run("remade", options, "other", 601),
        &explanations,
    );
    cases.check().assert_never_says("hunter");
    cases.machine.sh(&format!("{engine} stop -t 0 kept remade"));
}

#[test]
#[ignore = "needs the lab"]
fn docker() {
    let lab = lab();
    let machine = lab.machine().setup(PREPARE).start();
    machine.mount_control_groups();
    machine
        .sh("dockerd --iptables=false --storage-driver vfs --data-root /run/docker-data --cgroup-parent /muster-lab \
        >/var/log/docker.log 2>&1 & echo $! >/run/pid");
    eventually("dockerd answers", || {
        machine.sh("docker ps >/dev/null 2>&1 && echo yes || kill -0 $(cat /run/pid) || ! cat /var/log/docker.log >&2")
            == "yes"
    });
    let mut cases = Cases::new(&lab, &machine);
    check_engine(&mut cases, "docker", "10m -> 1m");

    machine.sh("kill -KILL $(cat /run/pid)");
    assert_eq!(
        cases
            .drift()
            .assert_says("Is the docker daemon running")
            .report["counts"]["unread"],
        4
    );
}

#[test]
#[ignore = "needs the lab"]
fn podman() {
    let lab = lab();
    let machine = lab
        .machine()
        .setup(PREPARE)
        .setup("rm /usr/bin/docker")
        .start();
    machine.mount_control_groups();
    machine.write(
        "/etc/containers/storage.conf",
        "[storage]\ndriver = 'vfs'\ngraphroot = '/run/graph'\nrunroot = '/run/state'\n",
    );
    machine.write(
        "/etc/containers/containers.conf",
        "[containers]\ndefault_ulimits = []\n[engine]\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nruntime = 'runc'\n",
    );
    let mut cases = Cases::new(&lab, &machine);
    check_engine(&mut cases, "podman", "10MB -> 1MB");
    cases.check_unread_without("podman");
}
