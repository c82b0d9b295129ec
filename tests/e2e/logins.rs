//! Host keys, identities and sudo.

mod as_ssh;
mod refusals;

use muster_lab::state::handler;
use muster_lab::{Host, Lab, Run, State, eventually};

use crate::{hostname, lab, login_shell};

fn read(lab: &Lab, hosts: &[Host], flags: &[&str]) -> Run {
    lab.drift(&State::of(hosts, "f", &hostname()), flags)
}

const MORE_HOST_KEYS: &str =
    "for type in rsa ecdsa; do ssh-keygen -q -t $type -N '' -f /etc/ssh/ssh_host_${type}_key; done";

#[test]
#[ignore = "needs the lab"]
fn host_keys_are_always_checked() {
    let lab = lab();
    let machine = lab.machine().setup(MORE_HOST_KEYS).start();
    let (key, rsa) = (
        machine.host_key(),
        machine.sh("cat /etc/ssh/ssh_host_rsa_key.pub"),
    );
    let other = lab.sh("cat id.pub");
    let listed = |name: &str, lines: &str| {
        lab.append(name, lines);
        machine
            .host(name)
            .with("host", "127.0.0.1")
            .with("known_hosts_file", name)
    };
    let hashed = listed(
        "hashed",
        &format!(
            "[127.0.0.1]:{} {rsa}\n{}",
            machine.port,
            format!("elsewhere {other}\n").repeat(300)
        ),
    );
    lab.sh("ssh-keygen -q -H -f hashed 2>&1");
    let hosts = [
        hashed,
        listed("untidy", &format!("\u{feff}* {rsa}\r\nnot a line\r\n")),
        listed("changed", &format!("* {other}\n")),
        listed("unknown", ""),
        listed("revoked", &format!("* {key}\n@revoked * {key}\n")),
        machine.host("no_file").with("known_hosts_file", "missing"),
        machine
            .host("pinned")
            .with("host_key", rsa.as_str())
            .with("known_hosts_file", "missing"),
        machine.host("mispinned").with("host_key", other.as_str()),
    ];
    let mut refused = ["changed", "mispinned", "revoked", "unknown"]
        .map(|name| format!("f@{name} unread:host_key"))
        .to_vec();
    refused.push("f@no_file unread:settings".into());
    read(&lab, &hosts, &[])
        .assert_finds(&refused)
        .assert_says("differs from changed line 1");
    assert_eq!(machine.logins(), 3);
    read(&lab, &hosts[..6], &["--known-hosts", "known_hosts"]).assert_clean(6);
}

#[test]
#[ignore = "needs the lab"]
fn host_certificates_get_the_verdict_that_openssh_gives() {
    let lab = lab();
    lab.sh("ssh-keygen -q -t ed25519 -N '' -f ca");
    let (ca, ca_public) = (lab.sh("cat ca"), lab.sh("cat ca.pub"));
    lab.append("by_ca", &format!("@cert-authority * {ca_public}\n"));
    lab.append(
        "ca_revoked",
        &format!("@cert-authority * {ca_public}\n@revoked * {ca_public}\n"),
    );
    lab.append(
        "other_ca",
        &format!("@cert-authority * {}\n", lab.sh("cat id.pub")),
    );
    let cases = [
        ("-n 127.0.0.1", "by_ca", true),
        ("-n elsewhere", "by_ca", false),
        ("-n 127.0.0.1 -V 20010101:20020101", "by_ca", false),
        ("-n 127.0.0.1", "ca_revoked", false),
        ("-n 127.0.0.1", "other_ca", false),
    ];
    for (options, file, is_trusted) in cases {
        let sign = format!(
            "umask 77; echo '{ca}' >/ca; ssh-keygen -q -s /ca -I lab -h {options} /etc/ssh/ssh_host_ed25519_key.pub"
        );
        let machine = lab
            .machine()
            .setup(&sign)
            .sshd("HostCertificate /etc/ssh/ssh_host_ed25519_key-cert.pub")
            .start();
        let ssh = format!(
            "ssh -q -F none -o BatchMode=yes -o UserKnownHostsFile={file} -i id -p {} deploy@127.0.0.1 true",
            machine.port
        );
        assert_eq!(
            lab.sh(&format!("{ssh} && echo true || echo false")),
            is_trusted.to_string()
        );
        let host = machine
            .host("h")
            .with("host", "127.0.0.1")
            .with("known_hosts_file", file);
        read(&lab, &[host], &[]).assert_finds(&["f@h unread:host_key"][..usize::from(!is_trusted)]);
    }
}

#[test]
#[ignore = "needs the lab"]
fn keys_certificates_and_the_ssh_agent() {
    let lab = lab();
    lab.sh(
        "new() { name=$1; shift; ssh-keygen -q -f $name -N '' \"$@\"; }
         new ca -t ed25519; new stranger -t ed25519; new rsa -t rsa -m PEM; new ecdsa -t ecdsa
         new certified -t rsa; ssh-keygen -q -s ca -I lab -n deploy certified.pub
         ssh-keygen -q -t ed25519 -f locked -N secret; sed 's/$/\\r/' id >crlf",
    );
    let machine = lab
        .machine()
        .sshd("TrustedUserCAKeys /etc/ssh/ca.pub")
        .start();
    machine.write("/etc/ssh/ca.pub", &lab.sh("cat ca.pub"));
    machine.write(
        "/home/deploy/.ssh/authorized_keys",
        &lab.sh("cat id.pub rsa.pub ecdsa.pub"),
    );
    let with_key = |name: &str| {
        machine
            .host(name)
            .with("private_key_file", format!("~/{name}"))
    };
    let hosts = [
        "rsa",
        "ecdsa",
        "certified",
        "crlf",
        "stranger",
        "locked",
        "missing",
    ]
    .map(with_key);
    let run = read(&lab, &hosts, &[]);
    run.assert_finds(&[
        "f@locked unread:settings",
        "f@missing unread:settings",
        "f@stranger unread:login",
    ]);
    run.assert_says("has a passphrase");
    read(
        &lab,
        &hosts,
        &["--identity", "stranger", "--identity", "id"],
    )
    .assert_clean(7);

    let state = State::of(
        &machine
            .hosts("h", 3)
            .into_iter()
            .map(|it| it.with("private_key_file", ()))
            .collect::<Vec<_>>(),
        "f",
        &hostname(),
    );
    lab.drift(&state, &[])
        .assert_says("SSH agent cannot be used");
    lab.sh("ssh-agent -a $PWD/agent >/dev/null");
    let socket = format!("SSH_AUTH_SOCK={}", lab.path("agent").display());
    for keys in ["stranger rsa", "certified"] {
        lab.sh(&format!(
            "export {socket}; ssh-add -q -D; ssh-add -q {keys}"
        ));
        lab.drift_through(&["env", &socket], &state, &[])
            .assert_clean(3);
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_refused_login_is_tried_once_even_with_nothing_to_read() {
    let lab = lab();
    lab.sh("ssh-keygen -q -t ed25519 -N '' -f stranger");
    for tries in ["MaxAuthTries 6", "MaxAuthTries 1"] {
        let machine = lab.machine().sshd(tries).sshd("LogLevel VERBOSE").start();
        let host = machine.host("h").with("private_key_file", "stranger");
        lab.drift(&State::of([&host], "handler", &handler()), &[])
            .assert_finds(&["handler@h unread:login"]);
        assert_eq!(
            machine.sh("grep -c 'Connection from' /var/log/sshd.log"),
            "1"
        );
    }
    let machine = login_shell(lab.machine(), "/usr/sbin/nologin").start();
    read(&lab, &[machine.host("h").sudo()], &[])
        .assert_finds(&["f@h unread:login"])
        .assert_says("not available");
}

#[test]
#[ignore = "needs the lab"]
fn a_host_that_answered_is_never_unreachable() {
    let lab = lab();
    let no_methods = [
        "PubkeyAuthentication no",
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication no",
    ];
    let closed = no_methods
        .iter()
        .fold(lab.machine(), |machine, line| machine.sshd(line))
        .start();
    let open = lab.machine().start();
    let mut hosts = vec![
        closed.host("no_methods"),
        open.host("beyond").via(&[&closed.as_jump_host()]),
    ];
    let servers = [
        ("hangs_up", r#"print $c "SSH-2.0-x\r\n"; close $c"#),
        ("stalls", r#"print $c "SSH-2.0-x\r\n"; push @held, $c"#),
        (
            "busy",
            r#"print $c "Exceeded MaxStartups\r\n"; <$c>; close $c"#,
        ),
        (
            "web",
            r#"<$c>; print $c "HTTP/1.1 400 Bad Request\r\n\r\n"; close $c"#,
        ),
    ];
    for (name, answer) in servers {
        let port = lab.port();
        let serve = format!(
            "$s = IO::Socket::INET->new(LocalPort => {port}, Listen => 9) or die; while (my $c = $s->accept) {{ warn qq(dialled\\n); {answer} }}"
        );
        lab.sh(&format!(
            "perl -MIO::Socket::INET -e '{serve}' >/dev/null 2>{name}.log &"
        ));
        eventually("the server listens", || {
            !lab.sh(&format!("ss -Hltn sport = {port}")).is_empty()
        });
        hosts.push(Host::new(name, "127.0.0.1", port).with("timeout", "3s"));
    }
    let expected = Vec::from_iter(
        hosts
            .iter()
            .map(|host| format!("f@{} unread:login", host.name)),
    );
    read(&lab, &hosts, &["--verbose"])
        .assert_finds(&expected)
        .assert_says("no way to log in");
    assert!(
        lab.sh("cat busy.log").lines().count() > 1,
        "a drop before the banner is retried"
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_key_that_cannot_sign_is_a_fault_in_the_settings() {
    use russh::keys::ssh_key::{LineEnding, PrivateKey, private, public};

    let lab = lab();
    let machine = lab.machine().start();
    let ordinary = public::PublicKey::from_openssh(&lab.sh("cat id.pub")).unwrap();
    let public = public::SkEd25519::new(*ordinary.key_data().ed25519().unwrap(), "ssh:");
    let handle =
        private::KeypairData::SkEd25519(private::SkEd25519::new(public, 1, [0; 64]).unwrap());
    lab.append(
        "token",
        &PrivateKey::new(handle, "")
            .unwrap()
            .to_openssh(LineEnding::LF)
            .unwrap(),
    );
    let run = read(
        &lab,
        &[machine.host("h").with("private_key_file", "token")],
        &[],
    );
    run.assert_finds(&["f@h unread:settings"])
        .assert_says("only its security key can sign");

    // With nobody to ask for the confirmation, the SSH agent refuses.
    lab.sh("SSH_ASKPASS=false ssh-agent -a $PWD/agent >/dev/null; SSH_AUTH_SOCK=agent ssh-add -q -c id");
    let socket = format!("SSH_AUTH_SOCK={}", lab.path("agent").display());
    let state = State::of(
        [&machine.host("h").with("private_key_file", ())],
        "f",
        &hostname(),
    );
    lab.drift_through(&["env", &socket], &state, &[])
        .assert_finds(&["f@h unread:settings"]);
}

#[test]
#[ignore = "needs the lab"]
fn old_algorithms_only_on_request() {
    let lab = lab();
    let old = [
        "KexAlgorithms diffie-hellman-group14-sha1",
        "HostKeyAlgorithms ssh-rsa",
        "Ciphers aes128-ctr",
        "MACs hmac-sha1",
    ];
    let machine = old
        .iter()
        .fold(lab.machine().setup(MORE_HOST_KEYS), |machine, line| {
            machine.sshd(line)
        })
        .start();
    lab.append(
        "known_hosts",
        &format!("* {}\n", machine.sh("cat /etc/ssh/ssh_host_rsa_key.pub")),
    );
    let hosts = [
        machine.host("modern"),
        machine.host("legacy").with("legacy_algorithms", true),
    ];
    read(&lab, &hosts, &[])
        .assert_finds(&["f@modern unread:login"])
        .assert_says("legacy_algorithms");
}

#[test]
#[ignore = "needs the lab"]
fn sudo_with_and_without_a_password() {
    let lab = lab();
    let setup = "chmod 600 /etc/hostname; echo 'Defaults logfile=/var/log/sudo.log' >>/etc/sudoers
        echo 'set -x' >/home/deploy/.bashrc; usermod --shell /bin/tcsh careful";
    let machine = lab.machine().setup(setup).start();
    lab.append("right", "correct horse\r\n");
    lab.append("wrong", "battery staple");
    lab.append("two_lines", "correct horse\ntouch /pwned\n");
    lab.append("needless", "touch /pwned\n");
    let host = |name: &str, user: &str| machine.host(name).sudo().with("user", user);
    let with_password =
        |file: &str, user: &str| host(file, user).with("become_password_file", file);
    let hosts = [
        with_password("right", "careful"),
        with_password("needless", "deploy"),
        with_password("wrong", "careful"),
        with_password("two_lines", "careful"),
        host("no_password", "careful"),
        host("no_sudoer", "plain"),
    ];
    let mut state = State::of(&hosts, "f", &hostname().with("mode", "0600"));
    state.add(
        &hosts[5].clone().with("become", false),
        "same_login",
        muster_lab::state::directory("/etc"),
    );
    let run = lab.drift(&state, &[]);
    run.assert_finds(&[
        "f@no_password unread:sudo",
        "f@no_sudoer unread:sudo",
        "f@two_lines unread:settings",
        "f@wrong unread:sudo",
    ]);
    run.assert_never_says("horse")
        .assert_never_says("battery")
        .assert_says("a password is required");
    machine.sh("test ! -e /pwned");
    assert_eq!(machine.logins(), hosts.len());
}

/// Debian 12's ssh still takes it.
#[test]
#[ignore = "needs the lab"]
fn a_host_certificate_must_name_its_host() {
    let lab = lab();
    let sign = "ssh-keygen -q -t ed25519 -N '' -f /ca; ssh-keygen -q -s /ca -I lab -h /etc/ssh/ssh_host_ed25519_key.pub";
    let certificate = "HostCertificate /etc/ssh/ssh_host_ed25519_key-cert.pub";
    let machine = lab.machine().setup(sign).sshd(certificate).start();
    lab.append(
        "by_ca",
        &format!("@cert-authority * {}\n", machine.sh("cat /ca.pub")),
    );
    read(
        &lab,
        &[machine.host("h").with("known_hosts_file", "by_ca")],
        &[],
    )
    .assert_finds(&["f@h unread:host_key"])
    .assert_says("names no host");
}
