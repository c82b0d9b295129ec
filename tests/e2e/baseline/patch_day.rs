//! Twenty hosts take real upgrades, and three changes hide among them.

use super::{OPS, check, difference, list_fleet, record};
use crate::lab;

/// Puts the oldest version that the image has of each package in /tmp/old, and the newest in /tmp/new.
const INSTALL_OLD: &str = r#"
mkdir /tmp/old /tmp/new
for name in libexpat1 libssl3 openssl sudo tzdata zlib1g; do
  versions=$(ls /var/cache/versions/"$name"_*.deb | sort -t _ -k 2,2V)
  cp $(echo "$versions" | head -n 1) /tmp/old
  cp $(echo "$versions" | tail -n 1) /tmp/new
done
DEBIAN_FRONTEND=noninteractive dpkg -i --skip-same-version -R /tmp/old >/dev/null 2>&1
rm -r /tmp/old"#;

/// The container engines are left out, being most of the image's bytes.
const WATCH: &str = "format_version = 2
files = ['/etc/**', '/usr/*bin/*', '/usr/lib/*-linux-gnu/*', '/usr/lib/*-linux-gnu/*-3/*', '/usr/libexec/sudo/*',
  '/usr/share/zoneinfo/**', { path = '/etc/ssh/sshd_config', content = true }]
exclude = ['/usr/*bin/*docker*', '/usr/bin/containerd*', '/usr/bin/ctr', '/usr/bin/podman*', '/usr/*bin/runc']
packages = ['*']
users = ['*']";

const FORGE: &str = "old=$(md5sum </usr/bin/openssl); echo backdoor >>/usr/bin/openssl; new=$(md5sum </usr/bin/openssl)
sed -i \"s/${old% *-}/${new% *-}/\" /var/lib/dpkg/info/openssl.md5sums
dpkg --verify openssl | grep -c /usr/bin/ || true";

#[test]
#[ignore = "needs the lab"]
fn patch_day_fits_on_one_screen() {
    let lab = lab();
    let setup = format!("{OPS}\n{INSTALL_OLD}\necho 'PermitRootLogin no' >>/etc/ssh/sshd_config");
    let machines = Vec::from_iter((0..20).map(|_| lab.machine().setup(&setup).start()));
    list_fleet(&lab, &machines, WATCH);
    record(&lab, "--become").assert_ok();
    for machine in &machines {
        machine.sh("runuser -u deploy -- sudo dpkg -i -R /tmp/new >/dev/null 2>&1");
    }
    machines[2]
        .sh("runuser -u ops -- sudo sed -i '/^PermitRootLogin/s/no/yes/' /etc/ssh/sshd_config");
    machines[6].sh("chmod u+s /usr/bin/xargs");
    assert_eq!(machines[11].sh(FORGE), "0", "dpkg vouches for the forgery");

    let planted = [
        ("web07", "file:/usr/bin/xargs", "high"),
        ("web03", "file:/etc/ssh/sshd_config", "high"),
        ("web12", "file:/usr/bin/openssl", "medium"),
    ];
    let unexplained = |run: &muster_lab::Run| {
        let all = run.report["differences"].as_array().unwrap().iter();
        let left = all.filter(|it| it["explained_by"].is_null());
        Vec::from_iter(left.map(|it| {
            ["host", "subject", "severity"].map(|field| it[field].as_str().unwrap().to_owned())
        }))
    };
    let run = lab.run("drift base --report report.json --markdown report.md");
    println!("{}", run.stdout);
    assert_eq!(run.code, 2);
    assert_eq!(unexplained(&run), planted.map(<[&str; 3]>::from));
    assert!(run.stdout.lines().count() <= 60);
    let entries = Vec::from_iter(
        run.stdout
            .lines()
            .filter_map(|line| line.strip_prefix("  ~ ")),
    );
    for (entry, (host, subject, _)) in entries.iter().zip(planted) {
        assert!(
            entry.starts_with(&format!("{subject}  changed on {host}")),
            "{entry}"
        );
    }
    assert!(
        entries
            .iter()
            .any(|it| it.starts_with("openssl 3.") && it.contains(" on 20 hosts, "))
    );
    run.assert_says("PermitRootLogin: no -> yes")
        .assert_says("; ops ran `sudo sed -i /^PermitRootLogin/s/no/yes/ /etc/ssh/sshd_config` at ")
        .assert_says("; no log names it, but deploy ran `sudo dpkg -i -R /tmp/new` at ")
        .assert_says("but 19 of 20 hosts with that version differ")
        .assert_never_says("too few peers");
    let upgrade = difference(&run, "package:openssl")["evidence"].to_string();
    assert!(
        upgrade.contains("upgrade openssl:") && upgrade.contains("\"deploy\""),
        "{upgrade}"
    );
    let markdown = lab.sh("cat report.md");
    assert!(markdown.find("/usr/bin/xargs").unwrap() < markdown.find("### Upgrades").unwrap());
    assert!(markdown.contains("PermitRootLogin: no -> yes") && !markdown.contains("ops"));

    lab.run("plan base --out changes").assert_ok();
    lab.run("accept changes --upgrades --reason patched")
        .assert_ok()
        .assert_says("Not selected: 3 differences");
    let run = check(&lab);
    assert_eq!(unexplained(&run), planted.map(<[&str; 3]>::from));
    assert_eq!(run.report["differences"].as_array().unwrap().len(), 3);
}
