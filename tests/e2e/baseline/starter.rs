//! The starter file on a booted host: quiet through a normal day, and loud about each way of staying on a host.

use muster_lab::Machine;

use super::{check, differences, list, record};
use crate::lab;

const SETUP: &str = "
mkdir -p /srv/repository /home/app/.ssh /root/.ssh; touch /home/app/.bashrc /root/.bashrc; chown -R app /home/app
: >/srv/repository/Packages; rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/repository ./' >/etc/apt/sources.list";

/// What is done, and a subject that must show it.
const PERSISTENCE: [(&str, &str); 34] = [
    (
        "echo 'ssh-ed25519 AAAA x' >>/root/.ssh/authorized_keys2",
        "file:/root/.ssh/authorized_keys2",
    ),
    (
        "echo 'ssh-ed25519 AAAA x' >>/home/app/.ssh/authorized_keys",
        "file:/home/app/.ssh/authorized_keys",
    ),
    (
        "mkdir -p /var/www/.ssh; echo key >/var/www/.ssh/authorized_keys",
        "file:/var/www/.ssh/authorized_keys",
    ),
    ("echo true >/home/app/.ssh/rc", "file:/home/app/.ssh/rc"),
    (
        "echo '# PermitRootLogin yes' >/etc/ssh/sshd_config.d/00.conf",
        "file:/etc/ssh/sshd_config.d/00.conf",
    ),
    (
        "echo '0 0 1 1 * root true' >/etc/cron.d/.job",
        "file:/etc/cron.d/.job",
    ),
    (
        "echo '0 0 1 1 * true' | crontab -u app -",
        "file:/var/spool/cron/crontabs/app",
    ),
    (
        r"printf '[Timer]\nOnCalendar=yearly\n[Install]\nWantedBy=timers.target\n' >/etc/systemd/system/evil.timer
        printf '[Service]\nExecStart=/bin/true\n' >/usr/lib/systemd/system/evil.service; systemctl -q enable --now evil.timer",
        "unit:evil.timer",
    ),
    ("systemd-run -q --unit=stay sleep 600", "unit:stay.service"),
    (
        "mkdir /etc/systemd/system/cron.service.d; touch /etc/systemd/system/cron.service.d/x.conf",
        "file:/etc/systemd/system/cron.service.d/x.conf",
    ),
    (
        "install -m 755 /dev/null /usr/lib/systemd/system-generators/x",
        "file:/usr/lib/systemd/system-generators/x",
    ),
    (
        "install -D /dev/null /home/app/.config/systemd/user/x.service",
        "file:/home/app/.config/systemd/user/x.service",
    ),
    (
        "install -D /dev/null /var/lib/systemd/linger/app",
        "file:/var/lib/systemd/linger/app",
    ),
    ("systemctl stop cron", "unit:cron.service"),
    (
        "echo 'toor:x:0:0::/root:/bin/sh' >>/etc/passwd",
        "user:toor",
    ),
    ("usermod -aG sudo app", "group:sudo"),
    ("usermod -p '$6$x$y' daemon", "file:/etc/shadow"),
    ("touch /etc/ld.so.preload", "file:/etc/ld.so.preload"),
    (
        "echo 'auth sufficient pam_permit.so' >>/etc/pam.d/chsh",
        "file:/etc/pam.d/chsh",
    ),
    (
        "cd /usr/lib/*/security; cp pam_permit.so pam_deny.so.new; echo >>pam_time.so",
        "/security/pam_time.so",
    ),
    (
        "echo 'app ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/zz",
        "file:/etc/sudoers.d/zz",
    ),
    (
        "systemd-run -q --scope setsid -f nc -lk 4444 </dev/null >/dev/null 2>&1",
        "port:tcp/0.0.0.0:4444",
    ),
    (
        "install -D -m 4755 /bin/dash /var/tmp/.x/sh",
        "file:/var/tmp/.x/sh",
    ),
    (
        "install /bin/dash /opt/tool; setcap cap_setuid+ep /opt/tool",
        "file:/opt/tool",
    ),
    ("setfacl -m u:app:rw /etc/gshadow", "file:/etc/gshadow"),
    (
        "cp -p /usr/bin/who /tmp/who; printf x | dd of=/usr/bin/who bs=1 seek=999 conv=notrunc status=none; touch -r /tmp/who /usr/bin/who",
        "file:/usr/bin/who",
    ),
    ("echo true >>/home/app/.bashrc", "file:/home/app/.bashrc"),
    ("echo true >/etc/profile.d/x.sh", "file:/etc/profile.d/x.sh"),
    (
        "echo 'APT::Update::Pre-Invoke {\"true\";};' >/etc/apt/apt.conf.d/99x",
        "file:/etc/apt/apt.conf.d/99x",
    ),
    (
        "install -D /dev/null /usr/lib/udev/rules.d/99-x.rules",
        "file:/usr/lib/udev/rules.d/99-x.rules",
    ),
    ("mount --bind /tmp /srv/repository", "mount:/srv/repository"),
    (
        "nft add table inet x; nft add chain inet x in; nft add rule inet x in tcp dport 4444 accept",
        "firewall:nft/inet/x/in",
    ),
    (
        "mount -t proc proc /mnt; echo 1 >/mnt/sys/net/ipv4/conf/all/route_localnet",
        "sysctl:net.ipv4.conf.all.route_localnet",
    ),
    (
        "dpkg -r netcat-openbsd >/dev/null",
        "package:netcat-openbsd",
    ),
];

fn a_normal_day(machine: &Machine<'_>) {
    machine.sh("su - app -c true; su - -c true; systemd-run -q --scope true
        echo line >>/var/log/dpkg.log; logrotate -f /etc/logrotate.conf; systemctl start logrotate.service
        apt-get update -qq; ldconfig; systemctl daemon-reload; systemctl restart cron systemd-journald");
}

#[test]
#[ignore = "needs the lab"]
fn the_starter_is_quiet_until_something_is_planted() {
    let lab = lab();
    let mut machine = lab.machine().setup(SETUP).systemd().start();
    list(&lab, &machine, &lab.run("baseline --starter").stdout);
    record(&lab, "--become")
        .assert_ok()
        .assert_never_says("Warning");
    let run = machine.assert_untouched_by(&[], || check(&lab));
    run.assert_ok().assert_never_says("Warning");

    a_normal_day(&machine);
    check(&lab).assert_ok();
    machine.reboot();
    check(&lab).assert_ok();

    for (script, _) in PERSISTENCE {
        machine.sh(script);
    }
    let run = check(&lab);
    assert_eq!(run.code, 2, "{}", run.stdout);
    let found = differences(&run);
    for (script, subject) in PERSISTENCE {
        let is_found = found
            .iter()
            .any(|line| line.contains(&format!("{subject} ")));
        assert!(is_found, "{script} shows as none of {found:#?}");
    }
}
