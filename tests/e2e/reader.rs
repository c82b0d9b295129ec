//! The batched reader: the same verdicts everywhere, at a cost that does not grow with the steps.

use muster_lab::state::{directory, file, guarded, link, package, service, write_only};
use muster_lab::{Lab, Machine, State};

use crate::{hostname, lab, login_shell};

const ODD_NAMES: [&str; 9] = [
    "a b",
    "line\nbreak\n",
    "it's \"$(touch pwned)\" `id`",
    "back\\slash\\n",
    "-rf *?[a]",
    "tab\t\r\x01\x1b\x7f!",
    "ünï\u{81}ço\u{1f600}",
    "stat: x: No such file or directory\n==> a <==\n",
    "a -> b",
];

/// Clean and drifted steps of each kind under odd names, with and without sudo.
fn assert_standard_verdicts(lab: &Lab, machine: &Machine<'_>) {
    let longest = format!(
        "/srv{}/{}",
        format!("/{}", "d".repeat(255)).repeat(15),
        "f".repeat(250)
    );
    let (mut state, mut expected) = (State::default(), Vec::new());
    for host in [machine.host("user"), machine.host("root").sudo()] {
        for (n, name) in ODD_NAMES.into_iter().enumerate() {
            let path = |last: &str| format!("/srv/{name}/{name}{last}");
            machine.write(&path(""), name);
            machine.write(&path("S"), name);
            muster_lab::output_of(
                machine
                    .command()
                    .args(["ln", "-sfn", "--", name, &path("L")]),
            );
            state.add(&host, &format!("clean{n}"), file(&path(""), name));
            state.add(&host, &format!("secret{n}"), write_only(&path("S"), name));
            state.add(
                &host,
                &format!("through{n}"),
                file(&path("L"), name).with("mode", "0777"),
            );
            state.add(&host, &format!("link{n}"), link(&path("L"), name));
            state.add(
                &host,
                &format!("dir{n}"),
                directory(&format!("/srv/{name}")),
            );
            state.add(
                &host,
                &format!("guard{n}"),
                guarded("creates", &path("")).with("unless", "true"),
            );
            state.add(&host, &format!("edited{n}"), file(&path(""), "before"));
            state.add(&host, &format!("gone{n}"), file(&path("X"), ""));
            expected.push(format!(
                "edited{n}@{} content={}",
                host.name,
                serde_json::Value::from(name)
            ));
            expected.push(format!("gone{n}@{} gone", host.name));
        }
        machine.write(&longest, "deep");
        machine.sh("install -m 644 -o app /etc/hostname /home/app/own; chmod 755 /home/app");
        state.add(&host, "longest", file(&longest, "deep")).add(
            &host,
            "package",
            package("none", None),
        );
        state.add(&host, "own", file("/home/app/own", "lab\n"));
    }
    lab.drift(&state, &[]).assert_finds(&expected);
    machine.sh("test ! -e /home/deploy/pwned");
}

#[test]
#[ignore = "needs the lab"]
fn any_login_shell() {
    let lab = lab();
    for shell in ["/bin/bash", "/bin/dash", "/bin/tcsh", "/bin/fish"] {
        assert_standard_verdicts(&lab, &login_shell(lab.machine(), shell).start());
    }
}

#[test]
#[ignore = "needs the lab"]
fn bash_as_sh_and_busybox_on_dropbear() {
    let lab = lab();
    assert_standard_verdicts(
        &lab,
        &lab.machine().setup("ln -sf bash /usr/bin/sh").start(),
    );
    assert_standard_verdicts(
        &lab,
        &login_shell(lab.machine().dropbear().busybox(), "/bin/ash").start(),
    );
}

#[test]
#[ignore = "needs the lab"]
fn banners_and_noisy_start_up_files() {
    let lab = lab();
    let machine = lab
        .machine()
        .sshd("Banner /etc/issue")
        .sshd("MaxSessions 1")
        .start();
    let noise = "seq 700; head -c 300000 /dev/urandom; printf 'no newline' >&2; set -vx; echo \"$BASH_EXECUTION_STRING\"\n\
        export LD_PRELOAD=/missing.so LC_ALL=de_DE.UTF-8 QUOTING_STYLE=c IFS=x; read -r -t 0.1 _\n";
    machine.write("/home/deploy/.bashrc", noise);
    assert_standard_verdicts(&lab, &machine);
}

/// The programs that start on a booted host while `files` files, and a tenth as many packages and
/// units, are read. Half of the files have drifted.
fn programs_started(lab: &Lab, machine: &Machine<'_>, files: usize) -> Vec<String> {
    let host = machine.host("h").sudo();
    machine.sh(&format!(
        "for n in $(seq {files}); do mkdir -p /srv/$n; echo $n >/srv/$n/f; done"
    ));
    let mut state = State::default();
    for n in 1..=files {
        let (path, content) = (
            format!("/srv/{n}/f"),
            if n % 2 == 0 {
                format!("{n}\n")
            } else {
                String::new()
            },
        );
        state.add(
            &host,
            &format!("f{n}"),
            if n % 4 < 2 {
                file(&path, &content)
            } else {
                write_only(&path, &content)
            },
        );
    }
    let unit = |name: &str| service(name, false, false);
    for n in 0..files / 10 {
        let missing = unit(&format!("u{n}"))
            .with("running", ())
            .with("is_enabled", ())
            .with("is_masked", ());
        state
            .add(&host, &format!("p{n}"), package(&format!("p{n}"), None))
            .add(&host, &format!("u{n}"), missing)
            .add(&host, &format!("i{n}"), unit(&format!("idle@{n}")));
    }

    let trace = "rm -f /tmp/trace; strace -f -qq -z -e trace=execve -e signal=none -o /tmp/trace -p $(cat /run/sshd.pid) >/dev/null 2>&1 &
        echo $!; until grep -q 'TracerPid:.[1-9]' /proc/$(cat /run/sshd.pid)/status; do sleep 0.1; done";
    let tracer = machine.sh(trace);
    let run = lab.drift(&state, &[]);
    assert_eq!(
        (
            &run.report["counts"]["changed"],
            &run.report["counts"]["unread"]
        ),
        (&(files / 2).into(), &0.into())
    );
    let trace = machine.sh(&format!(
        "kill {tracer}; while kill -0 {tracer}; do sleep 0.1; done 2>/dev/null; cat /tmp/trace"
    ));
    let mut programs: Vec<String> = trace
        .lines()
        .filter_map(|line| Some(line.split('"').nth(1)?.to_owned()))
        .collect();
    // A round may end before its timer has started.
    programs.retain(|program| !program.ends_with("/sleep"));
    programs.sort();
    programs
}

#[test]
#[ignore = "needs the lab"]
fn thousands_of_steps_start_no_more_processes_than_twenty() {
    let lab = lab();
    let machine = lab.machine().systemd().start();
    let template = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n";
    machine.write("/etc/systemd/system/idle@.service", template);
    let few = programs_started(&lab, &machine, 20);
    assert_eq!(programs_started(&lab, &machine, 3000), few);
    for (name, count) in [
        ("/usr/bin/sudo", 1),
        ("/usr/bin/sha256sum", 1),
        ("/usr/bin/dpkg-query", 1),
        // What is loaded, and what is on disk.
        ("/usr/bin/systemctl", 2),
    ] {
        assert_eq!(
            few.iter().filter(|program| *program == name).count(),
            count,
            "{name} in {few:?}"
        );
    }
}

#[test]
#[ignore = "needs the lab"]
fn root_is_not_led_to_secrets() {
    let lab = lab();
    let machine = lab.machine().start();
    machine.sh(
        "echo hunter2 >/root/secret; chmod 600 /root/secret; mkfifo /root/alarm; cd /srv
         mkdir users open shared lone empty acl; chown app users; chmod 777 open
         groupadd -r -U app,plain several; groupadd -r -U app single; groupadd -r nobody_has
         chgrp several shared; chgrp single lone; chgrp nobody_has empty; chmod 775 shared lone empty; setfacl -m u:app:rwx acl
         for folder in users open shared lone empty acl /tmp; do cp /etc/hostname $folder/plain; ln -s /root/secret $folder/trap; done
         chown -h app /tmp/trap; ln -s /root users/up; ln -s ../srv/./users trusted; ln -s loop loop
         touch -a -d 2001-01-01 /root/secret",
    );
    let host = machine.host("h").sudo();
    let mut state = State::default();
    for folder in [
        "srv/users",
        "srv/trusted",
        "srv/lone",
        "srv/empty",
        "tmp",
        "srv/open",
        "srv/shared",
        "srv/acl",
    ] {
        state.add(
            &host,
            folder.trim_start_matches("srv/"),
            file(&format!("/{folder}/plain"), "lab\n"),
        );
    }
    let traps = [
        "/srv/users/trap",
        "/srv/users/up/secret",
        "/srv/trusted/trap",
        "/srv/lone/trap",
        "/srv/open/trap",
        "/tmp/trap",
        "/tmp/no/x",
        "/srv/loop",
    ];
    let mut expected = ["acl", "open", "shared"]
        .map(|step| format!("{step}@h unread:read_failed"))
        .to_vec();
    for (n, trap) in traps.iter().enumerate() {
        state.add(&host, &format!("trap{n}"), file(trap, "")).add(
            &host,
            &format!("secret{n}"),
            write_only(trap, ""),
        );
        expected.extend([
            format!("trap{n}@h unread:read_failed"),
            format!("secret{n}@h unread:read_failed"),
        ]);
    }
    state.add(&host, "usual", hostname());
    lab.drift(&state, &["--verbose"])
        .assert_finds(&expected)
        .assert_never_says("hunter2")
        .assert_says("refusing /srv/open/plain");
    assert!(
        machine.sh("stat -c %x /root/secret").starts_with("2001"),
        "the secret was opened"
    );
    assert!(
        !machine
            .sh("cat /root/secret >/dev/null; stat -c %x /root/secret")
            .starts_with("2001")
    );
}
