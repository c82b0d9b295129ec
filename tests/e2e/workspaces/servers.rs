//! Proxies, redirects, TLS and credentials on the way to a state, against OpenTofu.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicUsize, Ordering};

use muster_lab::{Host, Lab, State, eventually};

use crate::plans::shell;
use crate::{hostname, lab};

fn state(name: &str) -> String {
    let host = Host::new(&format!("on-{name}"), "127.0.0.1", 22);
    State::of([&host], "name", &hostname())
        .to_json()
        .to_string()
}

/// Serves port 8080. `answer` gets a request's head in lower case, and gives the status with any headers, and the body.
fn serve(lab: &Lab, answer: impl Fn(&str) -> (&'static str, String) + Send + 'static) {
    let listener = UnixListener::bind(lab.path("server")).unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = BufReader::new(&stream);
            let lines = (&mut request).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let head = head.join("\n").to_lowercase();
            let mut lengths = head
                .lines()
                .filter_map(|line| line.strip_prefix("content-length: "));
            let sent = lengths.next().map_or(0, |length| length.parse().unwrap());
            _ = request.read_exact(&mut vec![0; sent]);
            let (status, body) = answer(&head);
            let length = body.len();
            _ = write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
            );
        }
    });
    listen(lab, "TCP-LISTEN:8080");
}

fn listen(lab: &Lab, address: &str) {
    let listeners = || lab.sh("ss -Hltn | wc -l");
    let before = listeners();
    lab.sh(&format!(
        "socat -t 5 {address},fork,reuseaddr UNIX-CONNECT:server >/dev/null 2>&1 &"
    ));
    eventually("the server listens", || listeners() != before);
}

/// Initialises a folder for the backend, in which both must then read the state whose host is `on-NAME`.
#[track_caller]
fn assert_both_read(lab: &Lab, variables: &str, backend: &str, name: &str) {
    lab.sh("rm -rf .terraform");
    std::fs::write(
        lab.path("main.tf"),
        format!("terraform {{\n{backend}\n}}\n"),
    )
    .unwrap();
    // It goes on to miss the provider of the state's steps.
    shell(lab, &format!("{variables} tofu init"))
        .assert_says("Successfully configured the backend");
    super::assert_both_read(lab, variables, name);
}

#[test]
#[ignore = "needs the lab"]
fn an_http_backend_is_reached_as_opentofu_reaches_it() {
    let lab = lab();
    lab.sh("ip address add 198.18.9.1/32 dev lo; echo 198.18.9.1 state.corp.test >>/run/hosts
        for name in state.corp.test client; do
          openssl req -x509 -newkey rsa:2048 -nodes -keyout $name.key -out $name.pem -subj /CN=$name -addext subjectAltName=DNS:$name 2>&1
        done");
    let requests = AtomicUsize::new(0);
    serve(&lab, move |head| {
        // `ci:p@ss`
        let is_let_in =
            head.contains("authorization: basic y2k6cebzcw==") || head.contains("x-token: t");
        match head.split(' ').nth(1).unwrap_or_default() {
            "/moved" => ("307 Moved\r\nLocation: /private", String::new()),
            "/private" if !is_let_in => ("401 No", String::new()),
            "/busy" if requests.fetch_add(1, Ordering::Relaxed).is_multiple_of(2) => {
                ("429 Busy\r\nRetry-After: 0", String::new())
            }
            target if target.starts_with("http://") => ("200 OK", state("proxy")),
            _ => ("200 OK", state("server")),
        }
    });
    let tls = "cert=state.corp.test.pem,key=state.corp.test.key";
    listen(&lab, &format!("OPENSSL-LISTEN:8443,{tls},verify=0"));
    listen(
        &lab,
        &format!("OPENSSL-LISTEN:8444,{tls},cafile=client.pem"),
    );

    let proxy = "HTTP_PROXY=127.0.0.1:8080";
    let authority = "TF_HTTP_CLIENT_CA_CERTIFICATE_PEM=\"$(cat state.corp.test.pem)\"";
    let plain = "http://state.corp.test:8080";
    let identity = "client_certificate_pem = file(\"client.pem\")\nclient_private_key_pem = file(\"client.key\")";
    for (variables, address, settings, name) in [
        (proxy, plain, "", "proxy"),
        (
            &format!("{proxy} NO_PROXY='a, .corp.test'"),
            plain,
            "",
            "server",
        ),
        (
            &format!("{proxy} no_proxy=198.18.0.0/16"),
            "http://198.18.9.1:8080",
            "",
            "server",
        ),
        (proxy, "http://127.0.0.1:8080", "", "server"),
        ("HTTPS_PROXY=127.0.0.1:8080", plain, "", "server"),
        (
            "TF_HTTP_USERNAME=no",
            &format!("{plain}/moved"),
            "username = \"ci\"\npassword = \"p@ss\"",
            "server",
        ),
        (
            "",
            "http://ci:p%40ss@state.corp.test:8080/private",
            "",
            "server",
        ),
        (
            "",
            &format!("{plain}/private"),
            "headers = { X-Token = \"t\" }",
            "server",
        ),
        (
            "",
            &format!("{plain}/busy"),
            "retry_wait_min = 999\nretry_wait_max = 999",
            "server",
        ),
        (authority, "https://state.corp.test:8443", "", "server"),
        (
            authority,
            "https://state.corp.test:8444",
            identity,
            "server",
        ),
        (
            "",
            "https://198.18.9.1:8443",
            "skip_cert_verification = true",
            "server",
        ),
    ] {
        let backend = format!("backend \"http\" {{\naddress = \"{address}\"\n{settings}\n}}");
        assert_both_read(&lab, variables, &backend, name);
    }
    for (variables, address, problem) in [
        (
            "",
            "https://state.corp.test:8443",
            "not from a trusted authority",
        ),
        (
            authority,
            "https://198.18.9.1:8443/other",
            "is for another name",
        ),
        ("", "http://198.18.9.1:8080/private", "401"),
    ] {
        shell(&lab, &format!("{variables} muster explain {address}")).assert_fails(problem);
    }
}

#[test]
#[ignore = "needs the lab"]
fn s3_takes_the_credentials_and_the_object_that_opentofu_takes() {
    let lab = lab();
    let keys = r#""AccessKeyId": "process", "SecretAccessKey": "s", "Version": 1"#;
    lab.append("process", &format!("#!/bin/sh\necho '{{{keys}}}'\n"));
    lab.append("credentials", "[default]\naws_access_key_id = default\naws_secret_access_key = s\n[named]\naws_access_key_id = named\naws_secret_access_key = s\n");
    lab.append("config", &format!("[profile program]\ncredential_process = {}\n[profile role]\nrole_arn = arn:aws:iam::123456789012:role/r\nsource_profile = named\n", lab.path("process").display()));
    lab.sh("chmod +x process; echo 127.0.0.1 states.s3.test s3.test >>/run/hosts");
    serve(&lab, |head| {
        let later = "2099-01-01T00:00:00Z";
        let signer = head.split_once("credential=").map_or("", |(_, rest)| rest);
        let signer = signer.split('/').next().unwrap_or_default();
        let body = if head.contains("/sts/aws4_request") {
            format!(
                "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>assumed_role_of_{signer}</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>{later}</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
            )
        } else if head.starts_with("get /container") {
            format!(
                r#"{{"AccessKeyId": "container", "SecretAccessKey": "s", "Token": "t", "Expiration": "{later}"}}"#
            )
        } else if head.contains("list-type=") {
            "<ListBucketResult></ListBucketResult>".into()
        } else if head.contains("host: states.s3.test") {
            state("virtual")
        } else {
            state(signer)
        };
        ("200 OK", body)
    });
    let files = "AWS_SHARED_CREDENTIALS_FILE=credentials AWS_CONFIG_FILE=config";
    let variables = "AWS_ACCESS_KEY_ID=variable AWS_SECRET_ACCESS_KEY=s";
    let container = "AWS_CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1:8080/container";
    let role = "assume_role = { role_arn = \"arn:aws:iam::123456789012:role/r\" }";
    for (variables, settings, name) in [
        (files, "", "default"),
        (&format!("{files} {variables}"), "", "variable"),
        (
            &format!("{files} {variables}"),
            "profile = \"named\"",
            "named",
        ),
        (
            variables,
            "access_key = \"block\"\nsecret_key = \"s\"",
            "block",
        ),
        (&format!("{files} AWS_PROFILE=program"), "", "process"),
        (
            &format!("{files} AWS_PROFILE=role"),
            "",
            "assumed_role_of_named",
        ),
        (variables, role, "assumed_role_of_variable"),
        (container, "", "container"),
        (variables, "", "virtual"),
    ] {
        let backend = format!(
            "backend \"s3\" {{\nbucket = \"states\"\nkey = \"k\"\nregion = \"eu-west-1\"\n\
             endpoints = {{ s3 = \"http://s3.test:8080\", sts = \"http://127.0.0.1:8080\" }}\n\
             skip_credentials_validation = true\nskip_requesting_account_id = true\n\
             use_path_style = {}\n{settings}\n}}",
            name != "virtual"
        );
        assert_both_read(&lab, variables, &backend, name);
    }

    // Neither reads a state that the configuration has moved, unless `init` was told to.
    lab.sh("sed -i 's/key = \"k\"/key = \"moved\"/' main.tf");
    shell(&lab, &format!("{variables} tofu state list"))
        .assert_fails("Backend initialization required");
    shell(&lab, &format!("{variables} muster explain"))
        .assert_fails("the `key` of this folder's backend has changed");
    shell(
        &lab,
        &format!("{variables} tofu init -reconfigure -backend-config=key=k"),
    );
    super::assert_both_read(&lab, variables, "virtual");
}

#[test]
#[ignore = "needs the lab"]
fn s3_is_asked_for_the_very_key_and_its_refusals_are_told_apart() {
    let lab = lab();
    serve(&lab, |head| {
        match head.split(' ').nth(1).unwrap_or_default() {
            "/states/a/../k" => ("200 OK", state("dots")),
            "/states/expired" => ("400 Bad", "<Code>ExpiredToken</Code>".into()),
            _ => ("503 Slow\r\nRetry-After: 0", "<Code>SlowDown</Code>".into()),
        }
    });
    let explain = |key| {
        shell(
            &lab,
            &format!("AWS_ENDPOINT_URL=http://127.0.0.1:8080 muster explain s3://states/{key}"),
        )
    };
    explain("a/../k").assert_says("on-dots");
    explain("expired").assert_fails("(ExpiredToken). Sign in again");
    explain("busy").assert_fails("(SlowDown). Try again later");
}
