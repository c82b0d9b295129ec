//! Who gets to see the page, and over what.

use muster_lab::{Service, eventually};

use super::{HTTP, api, curl, pass, site};
use crate::lab;
use crate::projects::central::Central;

#[test]
#[ignore = "needs the lab"]
fn everything_but_monitoring_needs_a_sign_in() {
    let lab = lab();
    let central = Central::new(&lab, 1, HTTP);
    central.apply("manual", "").assert_ok();
    let (site, admin) = (site(&central, 0), pass(&central));
    let get = |path: &str, more: &[&str]| {
        curl(&lab, &[&["-ki", &format!("{site}{path}")], more].concat())
    };
    eventually("it is ready", || get("/readyz", &[]).0 == 200);
    assert_eq!(
        ["/healthz", "/metrics", "/sign-in"].map(|path| get(path, &[]).0),
        [200; 3]
    );

    let pages = [
        "",
        "/causes",
        "/causes/x",
        "/hosts",
        "/host?name=x",
        "/checks",
    ]
    .map(|it| format!("/projects/prod{it}"));
    for path in pages.iter().map(String::as_str).chain([
        "/",
        "/cluster",
        "/audit",
        "/pulse",
        "/projects",
        "/other",
    ]) {
        for more in [
            &[][..],
            &["--oauth2-bearer", &admin[..admin.len() - 2]],
            &["-b", "muster_pass="],
        ] {
            assert_eq!(
                [get(path, more).0, get(&format!("/api/v1{path}"), more).0],
                [303, 401],
                "{path}"
            );
        }
    }
    for (path, status) in [
        ("/projects/prod/hosts?verdict=DRIFTED", 200),
        ("/projects/prod/hosts?verdict=drfited", 400),
        ("/projects/prod/hosts?verdikt=drifted", 400),
        ("/projects/prod/hosts?per_page=0", 400),
        ("/projects/prod/hosts?page=4294967295&per_page=10000", 200),
        ("/projects/%ff/hosts", 404),
        ("/projects/prod/host", 404),
        ("/projects/prod/differences?status=new", 200),
    ] {
        assert_eq!(
            get(&format!("/api/v1{path}"), &["--oauth2-bearer", &admin]).0,
            status,
            "{path}"
        );
    }
    assert_eq!(
        api(&lab, &site, &admin, "/audit?q=project")["entries"][0]["action"],
        "project.create"
    );

    let sign_in = |pass: &str, next: &str, more: &[&str]| {
        get(
            "/sign-in",
            &[
                &[
                    "--data-urlencode",
                    &format!("pass={pass}"),
                    "--data-urlencode",
                    &format!("next={next}"),
                ],
                more,
            ]
            .concat(),
        )
    };
    for next in [
        "//localhost",
        "/\\localhost",
        "https://localhost",
        "/\r\nx: y",
        "/\t/localhost",
    ] {
        let (_, answer) = sign_in(&admin, next, &[]);
        assert!(
            answer.contains("location: /\r\n") && answer.contains("HttpOnly; SameSite=Lax; Secure"),
            "{answer}"
        );
    }
    assert_eq!(
        sign_in(&admin, "/", &["-H", "Sec-Fetch-Site: cross-site"]).0,
        403
    );
    assert_eq!(sign_in(&"x".repeat(20_000), "/", &[]).0, 413);
    assert!(
        sign_in(&central.cluster.token("--role admin"), "/", &[])
            .1
            .contains("the token is for the role admin")
    );

    let token = central.cluster.token("--role viewer --name guest");
    assert_eq!(
        [
            sign_in(&token, "/", &["-c", "jar"]).0,
            sign_in(&token, "/", &[]).0
        ],
        [303, 403]
    );
    assert_eq!(
        ["/", "/audit", "/api/v1/audit"].map(|path| get(path, &["-b", "jar"]).0),
        [200, 403, 403]
    );
    central.cluster.run("rotate-ca").assert_ok();
    eventually("a browser holds up no rotation", || {
        central.cluster.run("rotate-ca --finish").code == 0
    });
    assert_eq!(get("/", &["-b", "jar"]).0, 200);
    central.cluster.run("revoke guest").assert_ok();
    assert_eq!(get("/", &["-b", "jar"]).0, 303);
    let brief = central.cluster.run("sign-in --ttl 1").stdout;
    eventually("a pass expires", || {
        get("/api/v1/projects", &["--oauth2-bearer", brief.trim()])
            .1
            .contains("has expired")
    });
}

#[test]
#[ignore = "needs the lab"]
fn plain_http_is_only_for_loopback_and_proxies() {
    let lab = lab();
    let mut controller = Service::new(&lab, "ctl", None, "controller --listen 127.0.0.1:7400");
    let certify = || {
        lab.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
                -addext subjectAltName=IP:127.0.0.1 -keyout web.key -out web.crt 2>&1")
    };
    let answers = |scheme: &str, more: &[&str]| {
        curl(
            &lab,
            &[&[&*format!("{scheme}://127.0.0.1:7480/healthz")], more].concat(),
        )
        .0 == 200
    };
    certify();
    for (flags, scheme, authority) in [
        ("--http 127.0.0.1:7480", "http", "web.crt"),
        ("--http 0.0.0.0:7480 --http-behind-proxy", "http", "web.crt"),
        ("--http 0.0.0.0:7480", "https", "cluster.crt"),
        (
            "--http 127.0.0.1:7480 --http-cert web.crt --http-key web.key",
            "https",
            "web.crt",
        ),
    ] {
        controller.kill();
        controller.start_with(flags);
        eventually(&format!("{flags} serves {scheme}"), || {
            answers(scheme, &["--cacert", authority])
        });
        assert!(
            !answers(if scheme == "http" { "https" } else { "http" }, &["-k"]),
            "{flags}"
        );
        let admin: serde_json::Value = serde_json::from_str(&lab.sh("cat ctl/admin.json")).unwrap();
        std::fs::write(
            lab.path("cluster.crt"),
            admin["authorities"].as_str().unwrap(),
        )
        .unwrap();
    }

    lab.sh("cp web.crt first.crt; echo damaged >web.crt");
    assert!(answers("https", &["--cacert", "first.crt"]));
    certify();
    assert!(
        answers("https", &["--cacert", "web.crt"]) && !answers("https", &["--cacert", "first.crt"])
    );

    controller.kill();
    for (flags, words) in [
        ("--http-cert web.crt", "go together"),
        (
            "--http-cert first.crt --http-key web.key",
            "cannot be used with the key",
        ),
        (
            "--http-cert web.key --http-key web.crt",
            "web.key holds no certificate",
        ),
    ] {
        controller.start_with(&format!("--http 127.0.0.1:7480 {flags}"));
        controller.assert_stops(words);
    }
}
