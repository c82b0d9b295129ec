//! Two teams on one cluster, through a roll-out, a scale-in and an incident.

use muster_lab::{Machine, Process, eventually};
use serde_json::{Value, json};

use super::central::{Central, summaries};
use crate::lab;
use crate::web::{HTTP, curl, site};

const SETUP: &str =
    "mkdir /etc/app; echo 1 >/etc/app/version; (umask 077; echo hunter2 >/etc/app/key)";

/// Its hosts are `NAME1`, `NAME2` and so on, in the network 127.NETWORK.0.0/16.
struct Team<'a> {
    name: &'static str,
    network: u8,
    machines: Vec<Machine<'a>>,
    /// The flag for the credentials of its own admin.
    admin: String,
    heard: usize,
}

impl Team<'_> {
    fn list(&self, central: &Central<'_>, count: usize, more: &str) {
        let Self { name, network, .. } = self;
        let line = |(machine, n): (&Machine<'_>, usize)| {
            format!(
                "{name}{n} ansible_host=127.{network}.0.{n} ansible_port={}\n",
                machine.port
            )
        };
        let hosts = String::from_iter(self.machines.iter().zip(1..=count).map(line));
        central.write(&format!("{name}.ini"), &format!("[{name}]\n{hosts}{more}"));
    }

    fn project(&self, central: &Central<'_>) -> String {
        let Self { name, network, .. } = self;
        format!(
            "[[project]]\nname = '{name}'\ninventory = '{name}.ini'\nwatch = 'watch.toml'\nuser = 'deploy'\nbecome = true\n\
             schedule = 'manual'\nreach.hosts = ['127.{network}.0.0/16']\n\
             [[project.notify]]\nwebhook = '{}/{name}'\nsecret = {{ file = 'secret' }}\n",
            central.receiver
        )
    }

    /// Asserts the summaries of the alerts since the last look.
    #[track_caller]
    fn has_heard(&mut self, central: &Central<'_>, expected: &[&str]) {
        eventually("the alerts are delivered", || {
            let list = central.cluster.json("project list");
            list["projects"]
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["channels"][0]["waiting"] == 0)
        });
        let posts = central.posts(&format!("/{}", self.name));
        let alerts = posts[self.heard..]
            .iter()
            .map(|post| muster_lab::schema::conforming("alert", post["body"].clone()));
        assert_eq!(summaries(&Vec::from_iter(alerts)), expected);
        self.heard = posts.len();
    }
}

#[test]
#[ignore = "needs the lab"]
fn each_team_sees_only_its_own_hosts_and_hears_only_of_surprises() {
    let lab = lab();
    lab.append("token", "a-token-for-the-scraper\n");
    let central = Central::new(&lab, 1, &format!("{HTTP} --metrics-token-file token"));
    let _agent = central.cluster.agent("agent", None, "", "");
    let [mut web, mut db] = [("web", 1, 5), ("db", 2, 1)].map(|(name, network, count)| Team {
        name,
        network,
        machines: (0..count)
            .map(|_| lab.machine().setup(SETUP).start())
            .collect(),
        admin: central.user(
            &format!("{name}-admin"),
            &format!("--role admin --project {name}"),
        ),
        heard: 0,
    });
    web.list(&central, 5, "");
    db.list(&central, 1, "");
    central.write(
        "watch.toml",
        "files = [{ path = '/etc/app/*', content = true }]\n",
    );
    central.write("all.toml", &(web.project(&central) + &db.project(&central)));
    central.cluster.run("project apply all.toml").assert_ok();
    let credentials = web.admin.clone();
    let as_web = |command: &str| lab.run(&format!("{command} {credentials}"));
    as_web("project check web").assert_ok();
    lab.run(&format!("project check db {}", db.admin))
        .assert_ok();

    let siem = central.user("siem", "--role events");
    for command in ["project list", "status", "audit", "runs", "sign-in", "find"] {
        lab.run(&format!("{command} {siem}"))
            .assert_fails("siem has the role events");
    }
    let mut following = lab.muster(&[]);
    let following = Process::start(following.args(["events", "--follow"]).args(siem.split(' ')));

    // A roll-out in two waves. It misses one host, and leaves something more on another.
    as_web("project expect web --for 8d --reason CHG-1").assert_fails("within 7 days");
    let window =
        as_web("project expect web --limit web --subject /etc/app/v* --for 1h --reason CHG-1");
    assert_eq!(window.assert_ok().stdout, "1\n");
    for wave in web.machines[..4].chunks(2) {
        wave.iter()
            .for_each(|machine| machine.write("/etc/app/version", "2\n"));
        assert_eq!(as_web("project check web").assert_says("expected").code, 2);
    }
    web.machines[3].write("/etc/app/version.orig", "1\n");
    as_web("project accept web --window 1 --reason CHG-1").assert_says("Accepted 4 differences");
    web.has_heard(&central, &[]);
    as_web("project expect web --close 1")
        .assert_says("Missed: web5")
        .assert_says("Unlike the rest: web4");
    let summary =
        "Window 1 (CHG-1) has ended: 4 of 5 hosts changed, 1 missed, 0 not read, 1 unlike the rest";
    web.has_heard(
        &central,
        &[
            "Left from a window: /etc/app/version.orig added on 1 host",
            summary,
        ],
    );

    // A scale-in.
    web.machines[4].stop_serving();
    web.list(&central, 4, "");
    as_web("project check web").assert_says("Drift on 1 of 4 hosts");
    web.has_heard(&central, &[]);

    // An incident at the other team's, while a window of this one runs out by itself.
    as_web("project expect web --for 2s --reason CHG-2").assert_ok();
    db.machines[0].sh("chmod 644 /etc/app/key");
    assert_eq!(lab.run(&format!("project check db {}", db.admin)).code, 2);
    db.has_heard(&central, &["New drift: /etc/app/key changed on 1 host"]);
    eventually("the window ends", || {
        !as_web("project expect web").stdout.contains("open")
    });
    web.has_heard(&central, &["Window 2 (CHG-2) has ended: 0 of 4 hosts changed, 4 missed, 0 not read, 0 unlike the rest"]);

    // The first team tries to have a look, through its inventory and through its settings.
    let logins = db.machines[0].logins();
    web.list(
        &central,
        4,
        &format!(
            "spy ansible_host=127.2.0.1 ansible_port={}\n",
            db.machines[0].port
        ),
    );
    as_web("project check web").assert_says("127.2.0.1 is beyond the project's reach");
    as_web("recorded --project web --host spy --subject /etc/app/key")
        .assert_fails("is not recorded");
    assert_eq!(db.machines[0].logins(), logins);
    let own = web.project(&central);
    for (before, after, key) in [
        ("127.1.0.0/16", "127.0.0.0/8", "reach.hosts"),
        ("reach.hosts", "# ", "reach.hosts"),
        ("web.ini", "db.ini", "inventory"),
        ("user =", "env.HTTP_PROXY = 'x'\nuser =", "env.HTTP_PROXY"),
    ] {
        central.write("own.toml", &own.replace(before, after));
        as_web("project apply own.toml")
            .assert_fails(&format!("may change these keys of web: {key}"));
    }
    central.write(
        "own.toml",
        &own.replace("become = true", "become = true\nread-timeout = '1m'"),
    );
    as_web("project apply own.toml --prune").assert_fails("of the whole cluster");
    as_web("project apply own.toml").assert_says("Changed: web");
    as_web("audit")
        .assert_says("~ read-timeout: 30s -> 60s")
        .assert_says("window.open")
        .assert_never_says(" db");

    let metrics = |token: &str| {
        curl(
            &lab,
            &[
                "-k",
                "--oauth2-bearer",
                token,
                &format!("{}/metrics", site(&central, 0)),
            ],
        )
        .1
    };
    assert!(metrics("a-token-for-the-scraper").contains(r#"project="db""#));
    assert!(
        !metrics("a-guess").contains("project=")
            && metrics("").contains("muster_projects_withheld 1")
    );

    let all = central.events(&siem);
    let of_drift = |project: &str| {
        let events = all.iter().filter(|it| {
            it["project"] == project && it["type"].as_str().unwrap().starts_with("drift.")
        });
        Value::from_iter(
            events.map(|it| json!([it["type"], it["data"]["host"], it["data"]["ticket"]])),
        )
    };
    assert_eq!(of_drift("db"), json!([["drift.new", "db1", null]]));
    assert_eq!(of_drift("web").as_array().unwrap().len(), 4 + 4 + 1);
    assert_eq!(of_drift("web")[8], json!(["drift.new", "web4", "CHG-1"]));
    assert!(
        all.iter()
            .any(|it| it["type"] == "host.left" && it["data"]["host"] == "web5")
    );
    assert!(all.iter().any(|it| it["data"]["action"] == "member.enrol"));
    let after = format!("{siem} --after {}", all[9]["cursor"].as_str().unwrap());
    assert_eq!(central.events(&after), all[10..]);
    lab.run(&format!("events {siem} --after 10-1"))
        .assert_fails("no event with that cursor");

    central.cluster.run("revoke siem").assert_ok();
    let followed = String::from_utf8(following.wait().stdout).unwrap();
    assert!(
        followed
            .lines()
            .take(all.len())
            .map(|line| line.parse::<Value>().unwrap())
            .eq(all)
    );
    assert!(!followed.contains("hunter2"));
}
