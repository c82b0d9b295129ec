//! A baseline's hosts are reached by the user's own ~/.ssh.

use muster_lab::{Lab, Run, eventually};

use crate::lab;
use crate::plans::shell;

/// A lab whose user has this machine's host keys, and the lab's key under a name that ssh does not try.
fn home(lab: &Lab) {
    lab.sh("mkdir -p me/.ssh; cp known_hosts me/.ssh; cp id me/.ssh/work; cp id.pub me/.ssh/work.pub
        ssh-keygen -q -t ed25519 -N '' -f other; echo web1 >hosts; echo 'users = [\"root\"]' >watch.toml");
}

fn as_user(lab: &Lab, line: &str) -> Run {
    shell(lab, &format!("export HOME=$PWD/me; {line}"))
}

fn record(lab: &Lab, config: &str, flags: &str) -> Run {
    std::fs::write(lab.path("me/.ssh/config"), config).unwrap();
    let record = "muster baseline -i hosts --watch watch.toml --out base --force";
    as_user(lab, &format!("{record} {flags}"))
}

#[test]
#[ignore = "needs the lab"]
fn the_keys_that_ssh_would_find_are_found() {
    let lab = lab();
    let machine = lab.machine().sshd("TrustedUserCAKeys /ca").start();
    home(&lab);
    lab.sh(
        "for name in ca signed; do ssh-keygen -q -t ed25519 -N '' -f $name; done
        ssh-keygen -q -s ca -I lab -n deploy signed.pub; mv signed-cert.pub elsewhere.pub
        ssh-agent -a agent >/dev/null",
    );
    machine.write("/ca", &lab.sh("cat ca.pub"));
    eventually("the agent listens", || lab.path("agent").exists());
    lab.sh("SSH_AUTH_SOCK=agent ssh-add -q id");
    let host = format!(
        "Host web1\n HostName 127.0.0.1\n Port {}\n User deploy\n",
        machine.port
    );
    for (lines, gets_in) in [
        (
            "IdentityFile absent\nIdentityFile other\nIdentityFile %d/.ssh/work",
            true,
        ),
        ("IdentityFile signed\nCertificateFile elsewhere.pub", true),
        ("IdentityFile other\nIdentityAgent agent", true),
        (
            "IdentityFile id.pub\nIdentityAgent agent\nIdentitiesOnly yes",
            true,
        ),
        (
            "IdentityFile other\nIdentityAgent agent\nIdentitiesOnly yes",
            false,
        ),
        (
            "IdentityFile id\nPubkeyAcceptedAlgorithms -ssh-ed25519",
            false,
        ),
        ("", false),
    ] {
        let run = record(&lab, &format!("{host}{lines}"), "");
        assert_eq!(run.code == 0, gets_in, "{lines}\n{}", run.stdout);
    }
    lab.sh("cp other me/.ssh/id_rsa; cp id me/.ssh/id_ed25519");
    record(&lab, &host, "").assert_ok();
}

#[test]
#[ignore = "needs the lab"]
fn host_keys_get_the_verdict_that_ssh_gives() {
    let lab = lab();
    let machine = lab.machine().start();
    home(&lab);
    lab.append("aliased", &format!("pet {}\n", machine.host_key()));
    lab.append("revoked", &format!("{}\n", machine.host_key()));
    let host = format!(
        "HostName 127.0.0.1\nPort {}\nUser deploy\nIdentityFile id\nBatchMode yes\n",
        machine.port
    );
    for (lines, gets_in) in [
        ("UserKnownHostsFile absent aliased\nHostKeyAlias Pet", true),
        ("UserKnownHostsFile aliased", false),
        ("UserKnownHostsFile known_hosts\nHostKeyAlias pet", false),
        (
            "UserKnownHostsFile absent\nGlobalKnownHostsFile known_hosts",
            true,
        ),
        (
            "UserKnownHostsFile known_hosts\nRevokedHostKeys revoked",
            false,
        ),
        (
            "UserKnownHostsFile known_hosts\nRevokedHostKeys absent",
            false,
        ),
        (
            "UserKnownHostsFile known_hosts\nRevokedHostKeys other.pub",
            true,
        ),
        (
            "UserKnownHostsFile known_hosts\nHostKeyAlgorithms rsa-sha2-512",
            false,
        ),
        ("UserKnownHostsFile known_hosts\nAddressFamily inet6", false),
        (
            "UserKnownHostsFile known_hosts\nBindAddress 127.0.0.77",
            true,
        ),
    ] {
        let run = record(&lab, &format!("{host}{lines}"), "");
        let ssh = shell(&lab, "ssh -F me/.ssh/config web1 true");
        assert_eq!(
            [run.code == 0, ssh.code == 0],
            [gets_in; 2],
            "{lines}\n{}",
            run.stdout
        );
    }
    assert_eq!(
        machine.sh("grep -c 'Accepted.* from 127.0.0.77' /var/log/sshd.log"),
        "2"
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_jump_host_has_its_own_settings_and_each_is_explained() {
    let lab = lab();
    let (web, gate) = (lab.machine().start(), lab.machine().start());
    home(&lab);
    gate.write("/home/plain/.ssh/authorized_keys", &lab.sh("cat other.pub"));
    let config = format!(
        "Match user nobody\n  Port 1\n\
         Host web1\n  HostName 127.0.0.7\n  Port {}\n  User deploy\n  IdentityFile id\n  ProxyJump gate\n\
         Host gate\n  Port {}\n  User plain\n  IdentityFile other\n  ProxyCommand socat - TCP:127.0.0.1:%p\n\
         Host *\n  StrictHostKeyChecking no\n",
        web.port, gate.port
    );
    record(&lab, &config, "").assert_fails("--allow proxy-command");
    assert_eq!(gate.logins(), 0);
    record(&lab, &config, "--allow proxy-command").assert_ok();
    as_user(&lab, "muster drift base --allow proxy-command").assert_ok();
    assert_eq!([gate.logins(), web.logins()], [2, 2]);

    for operands in ["base web1", "web1 -i hosts", "web1"] {
        let run = as_user(&lab, &format!("muster explain {operands}"));
        let words = Vec::from_iter(run.assert_ok().stdout.split_whitespace()).join(" ");
        let file = lab.path("me/.ssh/config").display().to_string();
        for expected in [
            format!(
                "web1 is reached as deploy@127.0.0.7:{} through the command",
                web.port
            ),
            format!("HostName 127.0.0.7 {file} line 4"),
            format!("User plain {file} line 11"),
            format!("not used by muster StrictHostKeyChecking no {file} line 15"),
        ] {
            assert!(words.contains(&expected), "{expected}\n{}", run.stdout);
        }
    }
    as_user(&lab, "muster explain base web2").assert_fails("nor a host of the state");

    // Without the file, `web1` could be any machine.
    lab.sh("rm me/.ssh/config");
    as_user(&lab, "muster drift base").assert_fails("that file is not here");
    as_user(&lab, "muster explain web1").assert_fails("there is no state here");
}

#[test]
#[ignore = "needs the lab"]
fn limits_and_waivers_name_groups() {
    let lab = lab();
    let (test, prod) = (lab.machine().start(), lab.machine().start());
    home(&lab);
    let inventory = format!("[test]\nt:{}\n[prod]\np:{}\n", test.port, prod.port);
    std::fs::write(lab.path("hosts"), inventory).unwrap();
    let config = "HostName 127.0.0.1\nUser deploy\nIdentityFile id";
    record(&lab, config, "--limit '!prod'").assert_ok();
    record(&lab, config, "--limit 't,!prd'").assert_fails("term !prd matches no host");
    assert_eq!([test.logins(), prod.logins()], [1, 0]);
    record(&lab, config, "").assert_ok();
    as_user(&lab, "muster drift base --limit 'all:&prod'").assert_ok();
    as_user(&lab, "muster drift base --limit 'test,prd'").assert_fails("term prd matches no host");
    assert_eq!([test.logins(), prod.logins()], [2, 2]);

    for machine in [&test, &prod] {
        machine.sh("usermod -s /bin/false root");
    }
    lab.append(
        "waivers.toml",
        "[[waiver]]\nsubject = 'user:root'\nhosts = '!prod'\naccept.shell = '/bin/false'\n",
    );
    lab.append(
        "waivers.toml",
        "owner = 'o'\nreason = 'r'\nexpires = 2999-01-01\n",
    );
    let check = |group| format!("muster drift base --waivers waivers.toml --limit {group}");
    as_user(&lab, &check("test")).assert_says("all waived");
    as_user(&lab, &check("prod"))
        .assert_says("Drift found")
        .assert_never_says("aived");

    lab.sh(r#"sed -i 's/"format_version":"2"/"format_version":"3"/' base"#);
    as_user(&lab, "muster drift base").assert_fails("Upgrade muster");
}
