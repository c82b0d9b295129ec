//! Input past a limit is refused by that limit's name, with no more than 2 GB of memory.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use muster_lab::Run;

use crate::MUSTER;

/// Runs a shell script in an empty folder.
fn capped(script: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("prlimit")
        .args(["--data=2000000000", "sh", "-c"])
        .arg(format!("muster() {{ '{MUSTER}' \"$@\"; }}; {script}"))
        .current_dir(&folder)
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("HOME", folder.path())
        .output()
        .unwrap();
    Run::new(output, &folder.path().join("report.json"))
}

/// Answers one request with `start`, and then with `repeated` until the client leaves or has had 10 GB.
fn endless_server(start: &'static str, repeated: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/state", listener.local_addr().unwrap());
    let piece = repeated.repeat(1_000_000 / repeated.len());
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept()?;
        _ = client.read(&mut [0; 4096])?;
        write!(
            client,
            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{start}"
        )?;
        (0..10_000).try_for_each(|_| client.write_all(piece.as_bytes()))
    });
    url
}

#[test]
fn what_cannot_be_a_state_is_refused_at_its_start() {
    let url = endless_server("[", "0,");
    for script in [
        "yes | muster drift -",
        "muster drift --state-command yes",
        &format!("muster drift {url}"),
    ] {
        capped(script).assert_fails("does not start with a JSON object");
    }
}

#[test]
fn a_file_past_its_limit_is_refused_unread() {
    capped("truncate -s 9G state; muster drift state").assert_fails("limit of 8192 MiB");
    for script in [
        "yes 'a=[[],[]]' | head -c 20000000 >watch; muster baseline --watch watch",
        "yes 'a=[[],[]]' | muster baseline --watch /dev/stdin",
    ] {
        capped(&format!(
            "echo web1 >hosts; {script} --inventory hosts --out out"
        ))
        .assert_fails("limit of 1 MiB");
    }
}

#[test]
fn a_junit_file_stays_within_what_its_readers_take_and_counts_what_it_leaves_out() {
    let run = capped(
        r#"key=$(head -c 10000 /dev/zero | tr '\0' k)
        { echo '{"version":4,"resources":[{"mode":"managed","type":"conn3x_file","name":"f","instances":['
          seq 3000 | sed 's/.*/{"index_key":"&'$key'"},/'
          echo '{"index_key":"last","attributes":{"skipped":true}}]}]}'
        } >state
        muster drift state --junit junit.xml >/dev/null
        test "$(wc -c <junit.xml)" -le 25000000 && grep -c '<testcase' junit.xml && tail -n 9 junit.xml"#,
    );
    let (cases, end) = run.stdout.split_once('\n').unwrap();
    let listed = cases.parse::<usize>().unwrap() - 2;
    assert!(listed > 0 && listed < 3000, "{listed}");
    assert!(
        end.contains(&format!("{} more steps not read", 3000 - listed)),
        "{end}"
    );
    assert!(end.contains("1 more step skipped"), "{end}");
}

#[test]
fn large_outputs_are_parsed_only_if_they_are_sensitive() {
    let drift = |is_sensitive: bool| {
        let start = r#"{"version":4,"resources":[],"outputs":{"all":{"value":["#;
        let end = format!(r#"0],"sensitive":{is_sensitive}}}}}}}"#);
        let items = format!("yes '\"{}\",' | head -n 40000", "a".repeat(1000));
        capped(&format!(
            "{{ echo '{start}'; {items}; echo '{end}'; }} | muster drift -"
        ))
    };
    drift(false).assert_fails("has no host steps");
    drift(true).assert_fails("limit of 32 MiB");
}

/// Each takes minutes without `--release`.
mod on_demand {
    use super::*;

    #[test]
    #[ignore = "large"]
    fn a_stream_without_end_is_refused_by_the_limit() {
        let url = endless_server("{\"a\": [", "0,");
        capped(&format!("muster drift {url}")).assert_fails("limit of 8192 MiB");
        capped("{ echo {; yes ''; } | muster drift -").assert_fails("limit of 8192 MiB");
        capped("{ echo {; base64 /dev/urandom; } | muster drift -").assert_fails("1536 MiB");
    }

    #[test]
    #[ignore = "large"]
    fn a_wrong_state_of_500_megabytes_is_refused_by_its_cause() {
        let resource =
            r#""resources":[{"mode":"managed","type":"conn3x_file","name":"a","instances":["#;
        for (start, item, end, cause) in [
            (r#""things":["#, "[],", "0]}", "`resources`"),
            (r#""serial":["#, "[],", "0]}", "limit of 32 MiB"),
            (r#""resources":["#, "0,", "0]}", "not a"),
            (r#""a":"#, "[", "", "100 levels"),
            (
                resource,
                r#"{"attributes":{}},"#,
                "{}]}]}",
                "limit of 8000000 instances",
            ),
        ] {
            let items = format!("yes '{item}' | head -n {}", 500_000_000 / (item.len() + 1));
            let state = format!("{{ echo '{{\"version\":4,{start}'; {items}; echo '{end}'; }}");
            capped(&format!("{state} | muster drift -")).assert_fails(cause);
        }
    }

    #[test]
    #[ignore = "large"]
    fn millions_of_small_things_that_all_differ_are_refused_by_their_limit() {
        let resource = r#"{"mode":"managed","type":"conn3x_file","name":"a","instances":["#;
        for (start, item, count, cause) in [
            (
                resource,
                r#"{"index_key":"h&","attributes":{"a":&}},"#,
                9_000_000,
                "limit of 8000000 instances",
            ),
            (
                "",
                r#"{"mode":"managed","type":"a","name":"a&","instances":[{}]},"#,
                3_000_000,
                "limit of 2000000 resources",
            ),
        ] {
            let items = format!("seq {count} | sed 's/.*/{item}/'");
            let state = format!("{{ echo '{{\"version\":4,\"resources\":[{start}'; {items}; }}");
            capped(&format!("{state} | muster drift -")).assert_fails(cause);
        }
    }
}
