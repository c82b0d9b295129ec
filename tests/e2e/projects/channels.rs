//! Who hears of what, by webhook, e-mail and Alertmanager; and the review of a change to that.

use muster_lab::{Lab, Process, eventually};
use serde_json::{Value, json};

use super::central::Central;
use super::fleet::{CONFIG, Fleet, SETTINGS};
use crate::lab;

fn serve(lab: &Lab, port: u16, line: &str) -> Process {
    let line = format!("{line} >/dev/null 2>&1");
    let server = Process::start(lab.command().args(["unshare", "-m", "sh", "-c", &line]));
    eventually("the server listens", || {
        !lab.sh(&format!("ss -Hltn sport = {port}")).is_empty()
    });
    server
}

fn gateway(central: &Central<'_>) -> String {
    central.cluster.controllers[0].1.gateway.clone()
}

#[test]
#[ignore = "needs the lab"]
fn a_channel_hears_only_of_its_own_and_what_none_would_hear_of_is_shown() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 1, ""), 2, 2);
    let central = &fleet.central;
    central.write(
        "hosts.ini",
        &format!("{}[edge]\nweb2\n", fleet.inventory(&[1, 2])),
    );
    fleet.check();
    let channel = |name: &str, filter: &str| {
        format!(
            "[[project.notify]]\nname = '{name}'\nwebhook = '{}/{name}'\nheaders.X-Team = 'secret-of-{name}'\n{filter}\n",
            central.receiver
        )
    };
    let declare = |channels: &[String]| {
        central.write(
            "routed.toml",
            &format!(
                "[[project]]\nname = 'prod'\n{SETTINGS}{}",
                channels.concat()
            ),
        )
    };
    let heard = |name: &str| {
        central.drain(name);
        let posts = central.posts(&format!("/{name}"));
        assert!(
            posts
                .iter()
                .all(|post| post["team"] == format!("secret-of-{name}"))
        );
        Value::from_iter(posts.iter().map(|it| {
            json!([
                it["body"]["type"],
                it["body"]["subject"],
                it["body"]["hosts"],
                it["body"]["open_host_count"]
            ])
        }))
    };
    let mut channels = vec![
        channel("edge", "groups = 'edge'\nsubjects = ['/etc/app/*']"),
        channel("pager", "severities = ['High']\ntypes = ['drift.new']"),
    ];
    declare(&channels);
    lab.run("project validate routed.toml")
        .assert_ok()
        .assert_says("at the severity medium or low");
    let review = fleet.run("project apply routed.toml --dry-run");
    for line in [
        "Would change: prod",
        "+ notify.edge.groups: edge",
        "+ notify.pager.headers.X-Team: (not shown)",
        "- notify.webhook.secret",
    ] {
        review.assert_says(line);
    }
    review
        .assert_never_says("secret-of")
        .assert_never_says(&central.receiver);
    assert_eq!(central.status()["channels"][0]["name"], "webhook");
    fleet.run("project apply routed.toml").assert_ok();
    let audit = central.cluster.json("audit");
    let audited = audit["entries"].as_array().unwrap().last().unwrap()["changes"].clone();
    assert_eq!(
        audited,
        Value::from_iter(review.stdout.lines().skip(1).map(str::trim))
    );

    fleet
        .machines
        .iter()
        .for_each(|machine| machine.write(CONFIG, "workers = 8\n"));
    fleet.web(1).sh("useradd -o -u 0 intruder");
    fleet.check();
    assert_eq!(
        heard("edge"),
        json!([["drift.new", "file:/etc/app/app.conf", ["web2"], 1]])
    );
    assert_eq!(
        heard("pager"),
        json!([["drift.new", "user:intruder", ["web1"], 1]])
    );
    fleet
        .run("project list")
        .assert_says("Open drift that no channel hears of")
        .assert_says("/etc/app/app.conf changed");

    channels.push(channel("late", "hosts = 'web1'\nsubjects = 'file:*'"));
    declare(&channels);
    fleet.run("project apply routed.toml").assert_ok();
    eventually("the new channel is told what is open", || {
        !central.posts("/late").is_empty()
    });
    assert_eq!(central.status()["unheard_causes"], 0);

    fleet.web(2).write(CONFIG, "workers = 4\n");
    fleet.web(1).sh("userdel -f intruder 2>/dev/null");
    fleet.check();
    assert_eq!(
        heard("edge")[1],
        json!(["drift.resolved", "file:/etc/app/app.conf", ["web2"], 0])
    );
    assert_eq!(
        heard("late"),
        json!([["drift.new", "file:/etc/app/app.conf", ["web1"], 1]])
    );
    assert_eq!(heard("pager").as_array().unwrap().len(), 1);

    for (filter, words) in [
        ("types = 'drift.old'", "matches no type"),
        ("severities = 'critical'", "none of high, medium and low"),
        ("hosts = []", "is empty"),
        ("headers.Host = 'x'", "sets the header Host itself"),
        ("headers.A = \"x\\ny: z\"", "on one line"),
        ("email = 'a@b.test'", "needs `email`, `from` and `smtp`"),
    ] {
        declare(&[channel("bad", filter)]);
        lab.run("project validate routed.toml").assert_fails(words);
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_real_mail_server_and_a_real_alertmanager_take_the_alerts() {
    let lab = lab();
    let mut central = Central::new(&lab, 1, "");
    let (address, mail_port, port) = (gateway(&central), lab.port(), lab.port());
    lab.sh(&format!(
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mail -addext subjectAltName=IP:{address} \
         -addext basicConstraints=CA:FALSE -keyout mail.key -out mail.pem 2>/dev/null
         printf 'route: {{receiver: none}}\\nreceivers: [{{name: none}}]\\n' >alertmanager.yml"
    ));
    let controller = &mut central.cluster.controllers[0].0;
    controller.kill();
    controller
        .wrapper
        .extend(["env".into(), "SSL_CERT_FILE=mail.pem".into()]);
    controller.start();
    // It takes no mail before STARTTLS.
    let _mail = serve(
        &lab,
        mail_port,
        &format!(
            "exec /usr/bin/python3 -m aiosmtpd -n -l 0.0.0.0:{mail_port} --tlscert mail.pem --tlskey mail.key -c aiosmtpd.handlers.Mailbox mailbox"
        ),
    );
    // Debian's build has the place of its templates fixed.
    let alertmanager = format!(
        "echo $$ >alertmanager.pid; mount --bind {0}/share /usr/share; exec {0}/bin/prometheus-alertmanager --config.file=alertmanager.yml \
         --storage.path=alertmanager --cluster.listen-address= --web.listen-address=:{port}",
        lab.tools().display()
    );
    let server = serve(&lab, port, &alertmanager);

    let mut fleet = Fleet::new(&lab, central, 1, 1);
    let email = |name: &str, more: &str| {
        format!(
            "[[project.notify]]\nname = '{name}'\nemail = ['ops@lab.test', 'Ana <ana@lab.test>']\nfrom = 'muster@lab.test'\nsmtp = 'smtp://{address}:{mail_port}{more}'\n"
        )
    };
    let channels = format!(
        "{}{}[[project.notify]]\nalertmanager = 'http://{address}:{port}'\n",
        email("email", ""),
        email("plain", "?tls=none")
    );
    fleet
        .central
        .declare(&format!("{SETTINGS}{channels}"))
        .assert_ok();
    fleet.check();
    fleet
        .web(1)
        .write(CONFIG, "workers = 4\n.\nBcc: someone@else.test\n");
    fleet.check();

    fleet.central.drain("email");
    let mail = lab.sh("cat mailbox/new/*");
    let (head, body) = mail.split_once("\n\n").unwrap();
    assert!(
        head.contains("Subject: [prod] New drift: /etc/app/app.conf changed on 1 host"),
        "{mail}"
    );
    assert!(
        head.contains("X-RcptTo: ops@lab.test, ana@lab.test") && !head.contains("Bcc"),
        "{mail}"
    );
    assert!(
        body.contains("Hosts: web1") && body.contains("+Bcc: someone@else.test"),
        "{mail}"
    );
    eventually("the refusal shows", || {
        fleet
            .run("project list")
            .stdout
            .contains("the mail server answered 530")
    });

    let firing = || {
        let alerts: Value = lab
            .sh(&format!("curl -sS http://127.0.0.1:{port}/api/v2/alerts"))
            .parse()
            .unwrap();
        Value::from_iter(
            alerts
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["labels"].clone()),
        )
    };
    let cause = fleet.cause("file:/etc/app/app.conf");
    let labels = json!([{"alertname": "MusterDriftCause", "project": "prod", "channel": "alertmanager", "cause": cause, "severity": "medium"}]);
    fleet.central.drain("alertmanager");
    assert_eq!(firing(), labels);

    // It forgets its alerts when it restarts. A new leader renews them at once, as it otherwise does each minute.
    lab.sh("kill -9 $(cat alertmanager.pid)");
    server.wait();
    let _server = serve(&lab, port, &alertmanager);
    assert_eq!(firing(), json!([]));
    let controller = &mut fleet.central.cluster.controllers[0].0;
    controller.kill();
    controller.start();
    eventually("the incident is renewed", || firing() == labels);

    fleet.web(1).write(CONFIG, "workers = 4\n");
    assert_eq!(fleet.check(), 0);
    fleet.central.drain("alertmanager");
    assert_eq!(firing(), json!([]));
}
