//! The web page in Chromium, its API, and monitoring.

mod access;
mod acting;
pub(crate) mod browser;
mod monitoring;
mod provider;
mod single_sign_on;

use muster_lab::state::{Step, file, guarded, package};
use muster_lab::{Dead, Host, Lab, State, eventually, output_of};
use serde_json::{Value, json};

use crate::projects::central::Central;
use crate::{hostname, lab};
use browser::Browser;

pub(crate) const HTTP: &str = "--http 0.0.0.0:7480";

pub(crate) fn site(central: &Central<'_>, controller: usize) -> String {
    format!(
        "https://{}:7480",
        central.cluster.controllers[controller].1.address
    )
}

/// The body of a page, for whoever has `pass`.
pub(crate) fn page_for(lab: &Lab, central: &Central<'_>, pass: &str, path: &str) -> String {
    let url = format!("{}{path}", site(central, 0));
    curl(lab, &["-k", "--oauth2-bearer", pass.trim(), &url]).1
}

pub(crate) fn pass(central: &Central<'_>) -> String {
    central
        .cluster
        .run("sign-in")
        .assert_ok()
        .stdout
        .trim()
        .to_owned()
}

/// The status and the body. The status is 0 if there was no answer.
pub(crate) fn curl(lab: &Lab, arguments: &[&str]) -> (u16, String) {
    let script = r#"curl -s --globoff --max-time 60 -w '\n%{http_code}' "$@" || true"#;
    let output = output_of(
        lab.command()
            .args(["sh", "-c", script, "-"])
            .args(arguments),
    );
    let (body, status) = output.rsplit_once('\n').unwrap();
    (status.parse().unwrap(), body.to_owned())
}

#[track_caller]
pub(crate) fn api(lab: &Lab, site: &str, pass: &str, path: &str) -> Value {
    let (status, body) = curl(
        lab,
        &[
            "-k",
            "--oauth2-bearer",
            pass,
            &format!("{site}/api/v1{path}"),
        ],
    );
    assert_eq!(status, 200, "{path}: {body}");
    muster_lab::schema::conforming("api", body.parse().unwrap())
}

const NGINX: &str = "user www-data;\nworker_processes 4;\nkeepalive_timeout 65;\n";
const WAIVER: &str =
    "[[waiver]]\nstep = '*sysctl'\nhosts = 'build*'\naccept.mode = '0664'\nowner = 'release-engineering'
reason = 'The build tool edits it until the migration ends'\nexpires = 2999-01-31\n";

/// With MUSTER_SCREENSHOTS set, this also takes the manual's picture.
#[test]
#[ignore = "needs the lab"]
fn the_page_answers_the_first_questions_and_leads_to_the_details() {
    let lab = lab();
    let central = Central::new(&lab, 3, HTTP);
    let _agents = ["eu-west", "us-east"].map(|zone| {
        central.cluster.agent(
            &format!("{zone}-1"),
            None,
            &format!("--zone {zone}"),
            "--allow guards",
        )
    });
    let groups = [
        ("web", 26),
        ("edge", 9),
        ("db", 14),
        ("api", 22),
        ("build", 4),
        ("cache", 2),
    ];
    let machines = groups.map(|_| {
        lab.machine()
            .setup("mkdir -p /etc/sysctl.d; touch /tmp/open /etc/sysctl.d/net.conf")
            .start()
    });
    let mut state = State::default();
    for (machine, (name, count)) in machines.iter().zip(groups) {
        machine.write("/etc/nginx/nginx.conf", NGINX);
        for host in machine.hosts(name, count) {
            state
                .add(&host, "nginx", file("/etc/nginx/nginx.conf", NGINX))
                .add(&host, "telnet", package("telnetd", None));
            state.add(&host, "sysctl", file("/etc/sysctl.d/net.conf", ""));
            state.add(
                &host,
                "gate",
                guarded("unless", "until [ -e /tmp/open ]; do sleep 0.2; done"),
            );
        }
    }
    central.set_state(&state, 41);
    central.write("waivers.toml", WAIVER);
    let settings = "place = ['eu-west=host:web*,edge*,db*', 'us-east=host:all']\nwaivers = 'waivers.toml'\nread-timeout = '5m'";
    // Far enough from now that the schedule adds no check.
    let nightly = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(12))
        .strftime("0 %-H * * *")
        .to_string();
    central.apply(&nightly, settings).assert_ok();
    let check = || central.cluster.run("project check prod");
    check().assert_ok();

    // A follower serves the page too, and a link leads through the sign-in to its target.
    let (browser, site) = (
        Browser::start(&lab),
        site(&central, (central.cluster.leader() + 1) % 3),
    );
    eventually("the follower is ready", || {
        curl(&lab, &["-k", &format!("{site}/readyz")]).0 == 200
    });
    browser.open(&format!("{site}/projects/prod"));
    browser.photograph("sign-in");
    browser.sign_in(&central.cluster.token("--role viewer --name on-call"));
    browser.wait_for("h1", "Clean: no drift on 77 hosts");
    browser.photograph("clean");

    let [web, edge, _, _, build, cache] = &machines;
    web.sh("chmod 666 /etc/sysctl.d/net.conf");
    check();
    web.sh("chmod 644 /etc/sysctl.d/net.conf");
    build.sh("chmod 664 /etc/sysctl.d/net.conf");
    cache.sh("rm /etc/sysctl.d/net.conf");
    check();
    edge.write("/etc/nginx/nginx.conf", &NGINX.replace('4', "16"));
    for host in lab.dead_hosts("queue", 3, Dead::Refusing) {
        state.add(
            &host.with("timeout", "1s"),
            "nginx",
            file("/etc/nginx/nginx.conf", NGINX),
        );
    }
    central.set_state(&state, 42);
    cache.sh("rm /tmp/open");
    central
        .cluster
        .run("project check prod --no-wait")
        .assert_ok();
    browser.wait_for(".progress", "Checking: 78 of 80 hosts");
    browser.photograph("progress");
    cache.sh("touch /tmp/open");
    browser.wait_for("h1", "Drift on 11 of 80 hosts");

    let [causes, unread] = ["#causes", "#unread"].map(|card| browser.text(card));
    assert!(
        causes.contains("medium\nnew\n/etc/nginx/nginx.conf changed\n9 hosts")
            && causes.contains("+worker_processes 16;"),
        "{causes}"
    );
    assert!(
        unread.contains("Host not reachable during refresh\n3 hosts")
            && unread.contains("fault: host or network"),
        "{unread}"
    );
    assert_eq!(
        browser
            .evaluate("document.querySelector('#map').getBoundingClientRect().top < innerHeight"),
        true
    );
    assert_eq!(
        ["drifted", "unread", "waived", "clean"]
            .map(|it| browser.count(&format!(".squares .{it}"))),
        [11, 3, 4, 62]
    );
    assert_eq!((browser.count(".zone"), browser.count("#trend g")), (2, 5));
    assert!(browser.text("#cluster").contains("3 of 3 connected"));
    let background =
        || browser.evaluate("getComputedStyle(document.documentElement).backgroundColor");
    let [light, dark] = ["light", "dark"].map(|scheme| {
        browser.prefer(scheme);
        browser.photograph(&format!("overview-{scheme}"));
        background()
    });
    browser.click("#theme");
    assert!(light != dark && background() == light);
    browser.resize(390, 800);
    assert_eq!(
        browser.evaluate("document.documentElement.scrollWidth"),
        390
    );
    browser.photograph("phone");
    browser.resize(1360, 900);

    browser.click("#causes h3 a");
    browser.wait_for(".diff", "-worker_processes 4;");
    assert_eq!(
        (browser.count("#results tbody tr"), background()),
        (9, light)
    );
    browser.click(".waive summary");
    browser.photograph("cause");
    let proposal = browser
        .text(".copy")
        .replace("\"\"\nreason = \"\"", "'web-team'\nreason = 'a load test'");
    browser.click("#theme");
    browser.open(&format!("{site}/"));
    browser.click(".squares a[title=web7]");
    browser.wait_for("#history", "resolved /etc/sysctl.d/net.conf changed");
    browser.photograph("host");
    for (tab, words) in [
        ("causes", "4 causes"),
        ("hosts", "80 hosts"),
        ("checks", "5 checks"),
        ("cluster", "2 agents"),
    ] {
        browser.click(&format!("nav a[href$={tab}]"));
        browser.wait_for(".total", words);
        browser.photograph(tab);
    }
    assert_eq!(browser.errors(), json!([]));

    let pass = pass(&central);
    let project = api(&lab, &site, &pass, "/projects/prod");
    assert_eq!(
        (&project["standing"], &project["unread"][0]["fault"]),
        (&json!("drifted"), &json!("host or network"))
    );
    let cause = api(
        &lab,
        &site,
        &pass,
        &format!(
            "/projects/prod/causes/{}",
            project["causes"][0]["id"].as_str().unwrap()
        ),
    );
    assert_eq!(
        (&cause["total"], &cause["drift"][0]["host"]),
        (&json!(9), &json!("edge1"))
    );
    assert_eq!(
        api(&lab, &site, &pass, "/projects/prod/host?name=web7")["drift"],
        central.host("web7")["drift"]
    );
    for (path, total) in [
        ("hosts?zone=us-east&verdict=clean", 22),
        ("causes?status=ended", 1),
        ("checks", 5),
    ] {
        assert_eq!(
            api(&lab, &site, &pass, &format!("/projects/prod/{path}"))["total"],
            total,
            "{path}"
        );
    }

    // What the page offers for pasting is a waiver that works. A second project turns the first screen into a list.
    let other =
        "[[project]]\nname = 'staging'\nstate = '/srv/staging.tfstate'\nschedule = '@daily'";
    central.write("other.toml", other);
    central.cluster.run("project apply other.toml").assert_ok();
    central.write("waivers.toml", &format!("{WAIVER}{proposal}"));
    central.apply(&nightly, settings).assert_ok();
    browser.open(&format!("{site}/"));
    browser.wait_for("table", "Drift on 2 of 80 hosts");
    browser.wait_for("main .notice", "The last check of staging failed");
    browser.photograph("projects");
    browser.click(".account form button");
    browser.wait_for("h1", "Sign in");
}

/// One host is real. The state skips most of the others, and no zone takes the rest.
#[test]
#[ignore = "needs the lab"]
fn ten_thousand_hosts_can_be_searched_and_hostile_text_stays_text() {
    const HOSTILE: &str = "\"'><img src=x onerror=alert(1)>&amp;#?\u{202e}";
    let lab = lab();
    let (central, machine) = (Central::new(&lab, 1, HTTP), lab.machine().start());
    let _agent = central
        .cluster
        .agent("a", None, "--network 127.2.0.0/16", "");
    let (path, host) = (format!("/tmp/{HOSTILE}"), machine.host(HOSTILE));
    machine.write(&path, "</pre><script>alert(2)</script>\n");
    let mut state = State::of([&host], "f", &file(&path, ""));
    state.add(&host, "odd", Step::new("<b>odd</b>", json!({})));
    for number in 1..10_000 {
        let step = hostname().with("skipped", number % 10 != 0);
        state.add(
            &Host::new(&format!("node{number}"), "127.3.0.1", number),
            "name",
            step,
        );
    }
    central.set_state(&state, 1);
    central.apply("manual", "").assert_ok();
    assert_eq!(central.cluster.run("project check prod").code, 1);

    let (browser, site) = (Browser::start(&lab), site(&central, 0));
    browser.open(&format!("{site}/"));
    browser.sign_in(&pass(&central));
    browser.wait_for("h1", "Drift on 1 of 10000 hosts");
    eventually("the map has every host", || {
        browser.count(".squares a") == 10_000
    });
    browser.photograph("large");
    let assert_inert = || assert_eq!(browser.count("main img, main script, main b"), 0);
    assert_inert();
    browser.click("#causes h3 a");
    browser.wait_for(".diff", "+</pre><script>alert(2)</script>");
    assert_inert();
    browser.click("#results a");
    browser.wait_for(
        "h1",
        &format!("{} drifted", HOSTILE.replace('\u{202e}', "\\u{202e}")),
    );
    assert_inert();

    browser.click("nav a[href$=hosts]");
    browser.wait_for(".total", "10000 hosts");
    assert_eq!(browser.count("#results tbody tr"), 100);
    browser.type_into(".filters input", "NODE99");
    browser.wait_for(".total", "111 hosts");
    browser.click("option:nth-child(3)");
    eventually("the verdict narrows the list", || {
        browser.text(".total") == "11 hosts"
    });
    assert_eq!(
        browser.evaluate("location.search"),
        "?q=NODE99&verdict=unread"
    );
    browser.open(&format!("{site}/projects/prod/hosts?q=node99"));
    browser.click("a[rel=next]");
    eventually("the second page shows the rest", || {
        browser.count("#results tbody tr") == 11
    });
    browser.open(&format!("{site}/projects/prod/hosts?q=%22%3E%3Cimg%3E"));
    browser.wait_for("#results", "Nothing matches");
    assert_inert();
    browser.click("nav a[href$=audit]");
    browser.wait_for("#results", "project.create");
    assert_eq!(browser.errors(), json!([]));
}
