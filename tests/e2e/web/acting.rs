//! Accepting and rechecking from the page and its API.

use muster_lab::eventually;
use serde_json::json;

use super::browser::Browser;
use super::{HTTP, api, curl, site};
use crate::lab;
use crate::projects::central::Central;
use crate::projects::fleet::{CONFIG, Fleet};

/// With MUSTER_SCREENSHOTS set, this also takes the manual's picture of a cause.
#[test]
#[ignore = "needs the lab"]
fn an_operator_accepts_on_a_followers_page_and_a_stale_page_accepts_nothing() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 2, HTTP), 6, 5);
    let central = &fleet.central;
    fleet.web(4).sh("chmod 666 /etc/motd");
    fleet.check();
    for number in 1..=3 {
        fleet.web(number).sh(crate::baseline::OPS);
        fleet.web(number).sh(&format!(
            "runuser -u ops -- sudo sed -i s/4/8/ {CONFIG}; userdel ops"
        ));
    }
    fleet
        .web(6)
        .sh("cp /bin/dash /etc/app/helper; chmod 4755 /etc/app/helper");
    fleet.list(&[1, 2, 3, 4, 5, 6]);
    fleet.check();

    let site = site(central, (central.cluster.leader() + 1) % 2);
    eventually("the follower is ready", || {
        curl(&lab, &["-k", &format!("{site}/readyz")]).0 == 200
    });
    let operator = central.user("ana", "--role operator --project prod");
    let pass = lab
        .run(&format!("sign-in {operator}"))
        .stdout
        .trim()
        .to_owned();
    let browser = Browser::start(&lab);
    browser.open(&format!("{site}/"));
    browser.sign_in(&pass);
    browser.wait_for(".severities .high", "1\nhigh on 1 host");
    browser.wait_for(
        "#causes article",
        "web6: a new host, which differs in this from its peers",
    );
    browser.wait_for("#outliers", "web4: mode is \"0666\", and on most \"0644\"");
    browser.photograph("held-overview");
    assert_eq!(
        api(&lab, &site, &pass, "/projects/prod/outliers")["outliers"][0]["hosts"],
        json!(["web4"])
    );
    browser.click("nav a[href$=outliers]");
    browser.wait_for(".total", "1 outlier");
    browser.photograph("outliers");
    browser.click("nav a[href$=report]");
    browser.wait_for(".action", "First day");
    browser.photograph("report-form");
    browser.type_into("form.find input", "/etc/app/helper\u{e007}");
    browser.wait_for("table", "drifted");
    browser.wait_for("table", "web6");
    browser.photograph("find");

    let page = format!(
        "{site}/projects/prod/causes/{}",
        fleet.cause("file:/etc/app/app.conf")
    );
    browser.open(&page);
    browser.wait_for("#results", "ops ran");
    browser.type_into("#reason", "CHG-1042: more workers for the sale");
    browser.click("#ticked");
    browser.wait_for(".notice", "No host is ticked");
    browser.open(&page);
    browser.type_into("#reason", "CHG-1042: more workers for the sale");
    browser.click("[name=host][value=web1]");
    browser.click("#ticked");
    browser.wait_for(
        "#results",
        "Accepted by ana: CHG-1042: more workers for the sale",
    );
    browser.click("[name=host][value=web2]");
    browser.type_into("#reason", "CHG-1043: the same for the second wave");
    browser.photograph("accept");
    browser.click("[name=host][value=web2]");

    // The same cause turns up on another host, and changes further on one, while the form is being filled in.
    fleet.web(5).write(CONFIG, "workers = 8\n");
    fleet.web(2).write(CONFIG, "workers = 800\n");
    fleet.check();
    let open = fleet.open();
    browser.click("#all");
    browser.wait_for(".notice", "on web5 has changed since check");
    assert_eq!(fleet.open(), open);
    browser.click(".card a");
    browser.type_into("#reason", "CHG-1043");
    browser.click("#all");
    browser.wait_for("h1", "accepted");
    assert_eq!(
        fleet.open(),
        [
            "web2 file:/etc/app/app.conf changed",
            "web6 file:/etc/app/helper added"
        ]
    );
    browser.open(&format!("{site}/projects/prod/host?name=web1"));
    browser.wait_for("#history", "Accepted by ana: CHG-1042");

    fleet.web(2).write(CONFIG, "workers = 4\n");
    fleet.web(6).sh("rm /etc/app/helper");
    browser.open(&format!("{site}/"));
    browser.click("#recheck button");
    browser.wait_for("h1", "Clean: no drift on 6 hosts");
    assert_eq!(central.audited("project.recheck"), ["ana prod"]);
}

#[test]
#[ignore = "needs the lab"]
fn a_form_needs_its_own_page_and_a_role_and_the_api_a_pass() {
    let lab = lab();
    let fleet = Fleet::new(&lab, Central::new(&lab, 1, HTTP), 2, 2);
    fleet.check();
    fleet.web(1).sh("chmod 600 /etc/motd");
    fleet.web(2).sh("chmod 600 /etc/motd");
    fleet.check();
    let (site, cause, shown) = (
        site(&fleet.central, 0),
        fleet.cause("file:/etc/motd"),
        fleet.last_check(),
    );
    let [operator, runner] = ["operator", "runner"].map(|role| {
        let credentials = fleet.central.user(role, &format!("--role {role}"));
        lab.run(&format!("sign-in {credentials}"))
            .stdout
            .trim()
            .to_owned()
    });
    let with_cookie = |pass: &str, path: &str, more: &[&str]| {
        curl(
            &lab,
            &[
                &[
                    "-k",
                    "-b",
                    &format!("muster_pass={pass}"),
                    &format!("{site}{path}"),
                ],
                more,
            ]
            .concat(),
        )
    };
    let token = |pass: &str| {
        let (_, page) = with_cookie(pass, "/", &[]);
        page.split("name=\"token\" value=\"").nth(1).unwrap()[..64].to_owned()
    };
    let submit = |pass: &str, action: &str, token: &str, rest: &str, more: &[&str]| {
        let fields = format!("token={token}&cause={cause}&as_of={shown}&{rest}");
        with_cookie(
            pass,
            &format!("/projects/prod/{action}"),
            &[&["-d", &fields], more].concat(),
        )
        .0
    };
    let (all, own) = ("scope=all&reason=x", token(&operator));

    for action in ["accept", "recheck"] {
        for token in ["", &token(&runner)] {
            assert_eq!(submit(&operator, action, token, all, &[]), 403);
        }
        for header in [
            "Sec-Fetch-Site: same-site",
            "Origin: https://localhost:1",
            "Origin: null",
        ] {
            assert_eq!(
                submit(&operator, action, &own, all, &["-H", header]),
                403,
                "{header}"
            );
        }
        assert_eq!(
            with_cookie(&operator, &format!("/projects/prod/{action}"), &[]).0,
            405
        );
        assert_eq!(
            with_cookie(
                &operator,
                &format!("/api/v1/projects/prod/{action}"),
                &["-d", r#"{"all": true, "reason": "x"}"#]
            )
            .0,
            401
        );
    }
    assert_eq!(submit(&runner, "accept", &token(&runner), all, &[]), 403);
    assert!(
        !with_cookie(&runner, &format!("/projects/prod/causes/{cause}"), &[])
            .1
            .contains("id=\"accept\"")
    );
    assert_eq!(
        submit(&operator, "accept", &own, "scope=all&reason=+", &[]),
        400
    );
    assert_eq!(
        submit(
            &operator,
            "accept",
            &own,
            "reason=x&host=web1&host=web9",
            &[]
        ),
        409
    );

    let call = |body: serde_json::Value| {
        curl(
            &lab,
            &[
                "-k",
                "--oauth2-bearer",
                &operator,
                "--json",
                &body.to_string(),
                &format!("{site}/api/v1/projects/prod/accept"),
            ],
        )
    };
    for body in [
        json!({"reason": "x"}),
        json!({"reason": "x", "causes": []}),
        json!({"reason": "x", "all": true, "hosts": []}),
        json!({"reason": "x", "all": true, "host": "web1"}),
    ] {
        assert_eq!(call(body.clone()).0, 400, "{body}");
    }
    assert_eq!(fleet.open().len(), 2);

    assert_eq!(
        submit(
            &operator,
            "accept",
            &own,
            "reason=x&host=web1",
            &["-H", &format!("Origin: {site}")]
        ),
        303
    );
    let (_, answer) = call(json!({"reason": "x", "causes": [cause], "as_of": shown}));
    assert_eq!(
        muster_lab::schema::conforming("api", answer.parse().unwrap())["accepted"],
        1
    );
    assert_eq!(fleet.open().len(), 0);
}
