//! Whoever was revoked or has signed out stays out: after a restore, and with a controller's keys.

use muster_lab::{Cluster, Lab, Service, State, eventually};
use serde_json::json;

use crate::web::{HTTP, curl};
use crate::{lab, missing};

fn log_in(lab: &Lab, cluster: &Cluster<'_>, role: &str, name: &str) {
    let token = cluster.token(&format!("--role {role} --name {name}"));
    lab.run(&format!("login {token} --credentials {name}.json"))
        .assert_ok();
}

fn new_pass(cluster: &Cluster<'_>) -> String {
    cluster.run("sign-in").assert_ok().stdout.trim().to_owned()
}

fn site(cluster: &Cluster<'_>, controller: usize) -> String {
    format!("https://{}:7480", cluster.controllers[controller].1.address)
}

fn api_status(lab: &Lab, site: &str, pass: &str) -> u16 {
    curl(
        lab,
        &[
            "-k",
            "--oauth2-bearer",
            pass,
            &format!("{site}/api/v1/projects"),
        ],
    )
    .0
}

fn revoke_controller(cluster: &mut Cluster<'_>, position: usize) -> muster_lab::Run {
    let run = cluster.run(&format!("revoke {}", cluster.controllers[position].0.name));
    run.assert_ok().assert_says("--key-out");
    cluster.controllers[position]
        .0
        .assert_stops("has been revoked");
    run
}

fn assert_reads(lab: &Lab, cluster: &Cluster<'_>) {
    let state = State::of([&lab.machine().start().host("h")], "f", &missing());
    cluster.drift(&state, "").assert_finds(&["f@h gone"]);
}

#[test]
#[ignore = "needs the lab"]
fn after_a_restore_members_wait_and_tokens_and_passes_are_void() {
    let lab = lab();
    let mut cluster = lab.cluster(1, HTTP);
    let agent = cluster.agent("a", None, "", "");
    log_in(&lab, &cluster, "admin", "leaver");
    let (token, pass) = (cluster.token("--role admin"), new_pass(&cluster));
    cluster
        .run("backup --out backup --key-out saved.key")
        .assert_ok();
    cluster
        .run("backup --out backup --key-out saved.key")
        .assert_fails("would replace a file");
    cluster.run("revoke leaver").assert_ok();

    cluster.controllers[0].0.kill();
    let arguments = format!(
        "controller --listen {} {HTTP} --cluster-key saved.key",
        cluster.address(0)
    );
    let mut restored = Service::new(
        &lab,
        "restored",
        Some(&cluster.controllers[0].1),
        &arguments,
    );
    restored.start_with("--restore backup");
    eventually("the agent is told to wait", || {
        agent.log().contains("muster readmit a")
    });
    restored.kill();
    restored.start();

    let as_new_admin =
        |command: &str| lab.run(&format!("{command} --credentials restored/admin.json"));
    let as_leaver = |command: &str| lab.run(&format!("{command} --credentials leaver.json"));
    as_new_admin("readmit")
        .assert_ok()
        .assert_says("leaver")
        .assert_says("zone default");
    as_leaver("readmit leaver").assert_fails("leaver waits to be readmitted");
    cluster
        .run("token --role admin")
        .assert_fails("muster readmit admin");
    as_new_admin("revoke admin-2").assert_fails("the last admin");
    as_new_admin("readmit leaver nobody").assert_fails("named nobody");
    as_new_admin("readmit admin").assert_ok();
    assert_eq!(cluster.json("status")["waiting"], json!(["a", "leaver"]));

    cluster.run("revoke leaver").assert_ok();
    cluster
        .run("readmit --all")
        .assert_ok()
        .assert_never_says("leaver");
    as_leaver("status").assert_fails("leaver has been revoked");
    cluster.wait_for("agents", "a", |it| it["connected"] == true);
    lab.run(&format!("login {token}"))
        .assert_fails("unknown to this cluster");
    let site = site(&cluster, 0);
    assert_eq!(api_status(&lab, &site, &pass), 401);
    assert_eq!(api_status(&lab, &site, &new_pass(&cluster)), 200);
}

#[test]
#[ignore = "needs the lab"]
fn signing_out_at_a_follower_ends_that_pass_everywhere() {
    let lab = lab();
    let mut cluster = lab.cluster(2, HTTP);
    let (ended, kept) = (new_pass(&cluster), new_pass(&cluster));
    let follower = 1 - cluster.leader();
    let sites = [site(&cluster, follower), site(&cluster, 1 - follower)];
    let sign_out = |pass: &str| {
        let (cookie, url) = (
            format!("muster_pass={pass}"),
            format!("{}/sign-out", sites[0]),
        );
        curl(&lab, &["-k", "-X", "POST", "-b", &cookie, &url])
    };
    assert_eq!(api_status(&lab, &sites[0], &ended), 200);
    assert_eq!(
        [&ended, &ended, "junk"].map(|pass| sign_out(pass).0),
        [303; 3]
    );
    for site in &sites {
        assert_eq!(
            [&ended, &kept].map(|pass| api_status(&lab, site, pass)),
            [401, 200]
        );
    }

    cluster.controllers[1 - follower].0.kill();
    let (status, page) = sign_out(&kept);
    assert!(status == 503 && page.contains("still signed in"), "{page}");
    cluster.controllers[1 - follower].0.start();
    cluster.leader();
    assert_eq!(
        [&ended, &kept].map(|pass| api_status(&lab, &sites[1], pass)),
        [401, 200]
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_revoked_leader_opens_no_later_backup_and_passes_for_no_controller() {
    let lab = lab();
    let mut cluster = lab.cluster(2, HTTP);
    let _agent = cluster.agent("a", None, "", "");
    log_in(&lab, &cluster, "runner", "ci");
    assert_reads(&lab, &cluster);
    let report = cluster.run("runs 1").stdout;
    let (token, pass) = (cluster.token("--role controller"), new_pass(&cluster));
    cluster.run("backup --out earlier").assert_ok();
    let (gone, kept) = (cluster.leader(), 1 - cluster.leader());
    let [gone_name, kept_name] = [gone, kept].map(|it| cluster.controllers[it].0.name.clone());
    lab.sh(&format!(
        "mv {} admin.json; cp -r {gone_name} stolen",
        cluster.admin
    ));
    cluster.admin = "admin.json".into();

    revoke_controller(&mut cluster, gone).assert_says("ci");
    assert_eq!(cluster.run("runs 1").stdout, report);
    assert_reads(&lab, &cluster);
    assert_eq!(api_status(&lab, &site(&cluster, kept), &pass), 401);
    lab.run(&format!("login {token}"))
        .assert_fails("unknown to this cluster");
    assert_eq!(cluster.json("status")["on_old_authority"], json!(["ci"]));
    // As in CI, each job starts from the same stored file.
    for _ in 0..2 {
        lab.sh("cp ci.json job.json");
        lab.run("runs --credentials job.json").assert_ok();
        assert_eq!(cluster.json("status")["rotating"], false);
    }

    cluster
        .run("backup --out later")
        .assert_says("The cluster key has changed");
    assert_eq!(cluster.json("status")["key_unsaved"], true);
    cluster
        .run("backup --out later --key-out new.key")
        .assert_ok();
    assert_eq!(cluster.json("status")["key_unsaved"], false);
    assert_eq!(
        lab.sh("cat new.key"),
        lab.sh(&format!("cat {kept_name}/cluster.key"))
    );

    let arguments = format!("controller --listen {}", cluster.address(gone));
    let in_its_place =
        |folder| Service::new(&lab, folder, Some(&cluster.controllers[gone].1), &arguments);
    let mut reader = in_its_place("reader");
    reader.start_with(&format!(
        "--restore later --cluster-key {gone_name}/cluster.key"
    ));
    reader.assert_stops("not the one that this data was sealed with");
    for backup in ["earlier", "later"] {
        lab.sh(&format!("cp new.key {backup}.key"));
        let folder = if backup == "later" {
            "from-later"
        } else {
            "from-earlier"
        };
        let mut restored = in_its_place(folder);
        restored.start_with(&format!("--restore {backup} --cluster-key {backup}.key"));
        eventually("the backup opens", || {
            lab.run(&format!("runs 1 --credentials {folder}/admin.json"))
                .stdout
                == report
        });
    }

    let mut impostor = in_its_place("stolen");
    impostor.start_with("--recover");
    lab.readmit_all("stolen");
    let redirect = |file: &str, from: usize, to: usize| {
        let (from, to) = (cluster.address(from), cluster.address(to));
        lab.sh(&format!("sed s/{from}/{to}/ {file} >redirected.json"));
        lab.run("status --credentials redirected.json")
    };
    for file in ["admin.json", "job.json", "a/agent.json"] {
        redirect(file, kept, gone).assert_fails("a certificate from another authority");
    }
    redirect("stolen/admin.json", gone, kept).assert_fails("Enrol again");
}

#[test]
#[ignore = "needs the lab"]
fn new_keys_reach_a_controller_that_was_down_and_has_a_read_only_key_file() {
    let lab = lab();
    let mut cluster = lab.cluster(5, "");
    let _agent = cluster.agent("a", None, "", "");
    log_in(&lab, &cluster, "viewer", "idle");
    let late = cluster.controllers[4].0.name.clone();
    cluster.controllers[4].0.kill();
    let first_key = lab.sh(&format!(
        "chmod 400 {late}/cluster.key; cat {late}/cluster.key"
    ));
    for position in [3, 2] {
        revoke_controller(&mut cluster, position).assert_says(&late);
    }
    assert_reads(&lab, &cluster);
    let report = cluster.run("runs 1").stdout;

    cluster.controllers[4].0.start();
    eventually("it has renewed", || {
        cluster.json("status")["on_old_authority"] == json!(["idle"])
    });
    lab.run("status --credentials idle.json").assert_ok();
    cluster.wait_for("controllers", &late, |it| {
        it["connected"] == true && it["lag"] == 0
    });
    cluster.add_controller();

    // Recovering gives it a new private key, so the second start finds the keys in its folder.
    for (controller, _) in &mut cluster.controllers {
        controller.kill();
    }
    cluster.controllers[4].0.start_with("--recover");
    lab.readmit_all(&late);
    cluster.controllers[4].0.kill();
    cluster.controllers[4].0.start();
    assert_eq!(cluster.run("runs 1").stdout, report);
    assert_eq!(lab.sh(&format!("cat {late}/cluster.key")), first_key);
}

#[test]
#[ignore = "needs the lab"]
fn the_exposed_authority_is_dropped_once_its_certificates_have_expired() {
    let lab = lab();
    let mut cluster = lab.cluster(2, "--certificate-lifetime 16");
    revoke_controller(&mut cluster, 1);
    eventually("the rotation finishes", || {
        cluster.run("audit").stdout.contains("authority.finish")
    });
    cluster.add_controller();
}
