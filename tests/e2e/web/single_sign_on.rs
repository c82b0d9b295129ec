//! Signing in through a real identity provider, in Chromium.

use muster_lab::{Lab, Service, eventually};

use super::browser::Browser;
use super::curl;
use super::provider::{PASSWORD, Provider};
use crate::lab;
use crate::projects::fleet::SETTINGS;

const SITE: &str = "http://127.0.0.1:7480";
const ADMIN: &str = "--credentials ctl/admin.json";

fn start_controller<'a>(lab: &'a Lab, flags: &str) -> Service<'a> {
    let mut controller = Service::new(
        lab,
        "ctl",
        None,
        &format!(
            "controller --listen 127.0.0.1:7400 --http 127.0.0.1:7480 --http-url {SITE} {flags}"
        ),
    );
    controller.start();
    controller
}

/// Follows the page's link, and answers whatever the provider asks until it sends the browser back.
fn sign_in(browser: &Browser<'_>, path: &str, name: &str) {
    browser.open(&format!("{SITE}{path}"));
    browser.click("#provider");
    let shows = |selector: &str| browser.count(selector) > 0;
    let mut has_logged_in = false;
    eventually("the provider sends the browser back", || {
        if !has_logged_in && shows("#username") {
            browser.type_into("#username", name);
            browser.type_into("#password", PASSWORD);
            browser.click("#loginbut");
            has_logged_in = true;
        }
        browser.evaluate("[...document.querySelectorAll('button')].find(it => /Grant access/.test(it.innerText) && !window.granted && (window.granted = true))?.click()");
        browser.evaluate("[...document.querySelectorAll('button')].find(it => /Continue/.test(it.innerText) && !it.disabled)?.click()");
        browser.evaluate("location.origin") == SITE
            && shows("main h1")
            && browser.evaluate("location.pathname") != "/sign-in"
    });
}

#[test]
#[ignore = "needs the lab"]
fn people_sign_in_through_their_provider_with_the_roles_of_their_groups() {
    let lab = lab();
    let mut provider = Provider::start(&lab, &format!("{SITE}/sign-in/callback"));
    provider.add_person("ana", &["staff", "web-team"]);
    provider.add_person("bo", &["sales"]);
    let flags = "--oidc-client-id muster --oidc-client-secret-file client-secret --oidc-ca-file provider/authority.crt --oidc-scopes openid --oidc-role web-team=operator:prod --oidc-role sre=admin";
    let _controller = start_controller(
        &lab,
        &format!("--oidc-issuer {} {flags}", Provider::issuer()),
    );
    let run = |command: &str| lab.run(&format!("{command} {ADMIN}"));
    eventually("the controller leads", || run("status").code == 0);
    let mut agent = Service::new(
        &lab,
        "agent",
        None,
        "agent --identity id --known-hosts known_hosts",
    );
    agent.start_with(&format!("--join {}", run("token --role agent").stdout));
    let machine = lab.machine().start();
    lab.append(
        "hosts.ini",
        &format!("web1 ansible_host=127.0.0.1 ansible_port={}", machine.port),
    );
    lab.append("watch.toml", "files = ['/etc/motd']");
    lab.append(
        "projects.toml",
        &["prod", "other"]
            .map(|name| format!("[[project]]\nname = '{name}'\n{SETTINGS}"))
            .concat(),
    );
    run("project apply projects.toml").assert_ok();
    run("project check prod").assert_ok();
    machine.write("/etc/motd", "changed\n");
    run("project check prod");

    let browser = Browser::start(&lab);
    browser.open(&format!("{SITE}/sign-in"));
    browser.photograph("single-sign-on");
    sign_in(&browser, "/projects/prod/causes", "ana");
    browser.wait_for(".account", "sso:ana@muster.test");
    assert_eq!(browser.count(".switcher a"), 2, "all projects, and prod");
    browser.click("#results a");
    browser.type_into("#reason", "CHG-1042");
    browser.click("#all");
    browser.wait_for("#results", "Accepted by sso:ana@muster.test: CHG-1042");
    let audit = run("audit").stdout;
    let is_audited = |words: [&str; 3]| {
        audit
            .lines()
            .any(|line| words.iter().all(|word| line.contains(word)))
    };
    assert!(
        is_audited(["sso:ana@muster.test", "drift.accept", "CHG-1042"])
            && is_audited([
                "sso:ana@muster.test",
                "person.sign_in",
                "(operator of prod)"
            ]),
        "{audit}"
    );

    // Her groups count afresh at each sign-in.
    let sign_in_again = || {
        browser.open(&format!("{SITE}/sign-in"));
        sign_in(&browser, "/sign-in", "ana");
    };
    browser.click(".account form button");
    browser.wait_for("h1", "Sign in");
    provider.set_groups("ana", &["sre"]);
    sign_in_again();
    browser.wait_for("nav", "Audit");
    run("revoke admin").assert_fails("is the last admin");

    run("revoke sso:ana@muster.test").assert_ok();
    sign_in_again();
    browser.wait_for(".notice", "is shut out");
    run("readmit sso:ana@muster.test").assert_says("Readmitted");
    sign_in_again();
    browser.wait_for("nav", "Audit");

    let other = Browser::start(&lab);
    sign_in(&other, "/", "bo");
    other.wait_for(
        ".notice",
        "sso:bo@muster.test is in no group that has a role here",
    );
    run("status")
        .assert_says("sso:ana@muster.test")
        .assert_never_says("sso:bo");

    // An answer counts only in the browser that asked, and only with a code that the provider gave.
    let (_, begun) = curl(
        &lab,
        &["-i", "-c", "jar", &format!("{SITE}/sign-in/provider")],
    );
    assert!(
        begun.contains("code_challenge_method=S256") && begun.contains("nonce="),
        "{begun}"
    );
    let state = begun
        .split("state=")
        .nth(1)
        .unwrap()
        .split('&')
        .next()
        .unwrap();
    let answer = |state: &str, jar: &str| {
        curl(
            &lab,
            &[
                "-b",
                jar,
                &format!("{SITE}/sign-in/callback?code=guess&state={state}"),
            ],
        )
    };
    for ((status, page), words) in [
        (answer(state, "none"), "did not begin"),
        (answer("other", "jar"), "did not begin"),
        (answer(state, "jar"), "gave no token"),
    ] {
        assert!(status == 403 && page.contains(words), "{page}");
    }

    provider.stop();
    other.open(&format!("{SITE}/sign-in/provider"));
    other.wait_for(".notice", "still works");
    other.sign_in(run("sign-in").stdout.trim());
    other.wait_for(".account", "admin");
    run("project check prod").assert_ok();
    browser.open(&format!("{SITE}/projects/prod"));
    browser.wait_for("h1", "Clean");
}

#[test]
#[ignore = "needs the lab"]
fn a_controller_starts_without_its_provider_but_not_with_unsafe_settings() {
    let lab = lab();
    let issuer = "--oidc-issuer https://127.0.0.1:1 --oidc-client-id muster";
    for (flags, words) in [
        (
            "--oidc-issuer http://provider.invalid --oidc-client-id muster --oidc-role a=viewer",
            "must start with https://",
        ),
        (issuer, "nobody could sign in"),
        ("--oidc-role a=viewer", "need --oidc-issuer"),
    ] {
        start_controller(&lab, flags).assert_stops(words);
    }
    let _controller = start_controller(&lab, &format!("{issuer} --oidc-role a=viewer"));
    eventually("it leads", || lab.run(&format!("status {ADMIN}")).code == 0);
    assert_eq!(curl(&lab, &[&format!("{SITE}/sign-in/provider")]).0, 502);
}
