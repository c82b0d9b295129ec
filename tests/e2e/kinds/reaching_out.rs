//! git, wait_for and script: the kinds that contact something or run a program.

use muster_lab::state::Step;
use muster_lab::{Machine, State, eventually};
use serde_json::json;

use super::{Cases, synced};
use crate::lab;

const REPOSITORIES: &str = r#"
git config --system user.name lab; git config --system user.email lab@localhost
git config --system protocol.file.allow always; git config --system init.defaultBranch main
cd /srv; git init -q part; git -C part commit -q --allow-empty -m part
git init -q origin; cd origin; git submodule -q add /srv/part; git commit -qm one
git tag -am annotated v1; git branch v1; git branch stable; cd ..
for name in moved behind tagged dirty removed parts pinned unknown owned keyed; do git clone -q --recursive origin $name; done
git -C origin branch doomed; chown -R app owned
"#;

#[test]
#[ignore = "needs the lab"]
fn checkouts() {
    let lab = lab();
    let machine = lab.machine().setup(REPOSITORIES).start();
    let first = machine.sh("git -C /srv/origin rev-parse HEAD");
    let second = machine
        .sh("cd /srv/origin; git commit-tree -p HEAD -m two HEAD^{tree} | xargs git branch next; git rev-parse next");
    machine.sh(&format!(
        r#"cd /root; ssh-keygen -qN '' -t ed25519 -f "it's"; cat "it's.pub" >>.ssh/authorized_keys
           echo '[127.0.0.1]:{} {}' >.ssh/known_hosts"#,
        machine.port,
        machine.host_key()
    ));
    let git = |name: &str, reference: &str| {
        synced(
            "git",
            json!({"repo": "file:///srv/origin", "dest": format!("/srv/{name}"), "ref": reference, "commit": first}),
        )
    };
    let mut cases = Cases::new(&lab, &machine);
    let (outcome, explanation) = (
        format!(r#"commit="{second}" in_sync=false"#),
        format!("commit of stable: {first} -> {second}"),
    );
    cases.changes(
        "moved",
        git("moved", "stable"),
        "cd /srv; git -C moved pull -q origin next",
        &outcome,
        &[&explanation],
    );
    let explanation = format!("commit of HEAD: {second} -> {first}");
    cases.drifts(
        "behind",
        git("behind", "").with("ref", ()),
        "git -C origin merge -q next",
        &[&explanation],
    );
    cases.survives(
        "tagged",
        git("tagged", "v1"),
        "git -C origin branch -f v1 next",
    );
    cases.survives(
        "dirty",
        git("dirty", "stable").with("submodules", true),
        "touch dirty/new dirty/part/new",
    );
    let explanation = format!("commit of stable: {first} -> (none)");
    cases.changes(
        "removed",
        git("removed", "stable"),
        "rm -r removed",
        r#"commit="" in_sync=false"#,
        &[&explanation],
    );
    let explanation = ["submodule part: at its pinned commit -> not initialised"];
    cases.drifts(
        "parts",
        git("parts", "stable").with("submodules", true),
        "git -C parts submodule -q deinit part",
        &explanation,
    );
    cases.survives(
        "pinned",
        git("pinned", &first).with("repo", "file:///srv/nowhere"),
        "",
    );
    cases.fails(
        "unknown",
        git("unknown", "doomed"),
        "git -C origin branch -qD doomed",
        "no branch or tag doomed",
    );
    machine.sh("git daemon --detach --export-all --base-path=/srv --listen=127.0.0.1");
    eventually("git's daemon listens", || {
        !machine.sh("ss -Hltn sport = 9418").is_empty()
    });
    let served = git("dirty", "stable").with("repo", "git://127.0.0.1/origin");
    cases.survives("served", served, "");
    // git refuses root a checkout that is someone else's.
    cases.survives("owned", git("owned", "stable"), "");
    let keyed = git("keyed", "stable").with(
        "repo",
        format!("ssh://root@127.0.0.1:{}/srv/origin", machine.port),
    );
    cases.fails(
        "keyed",
        keyed.with("key_file", "/root/it's"),
        ": >/root/.ssh/authorized_keys",
        "git failed",
    );
    cases.check();
    cases.check_unread_without("git");
}

/// Serves /srv on `port`, with TLS and a certificate of its own if there is a second argument.
const SERVE: &str = r#"
import http.server, os, ssl, sys
os.chdir("/srv")
server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), http.server.SimpleHTTPRequestHandler)
if sys.argv[2:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/root/cert", "/root/key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"#;

fn serve(machine: &Machine<'_>, port: u16, tls: &str) {
    machine.write("/root/serve.py", SERVE);
    machine.sh(&format!(
        "python3 /root/serve.py {port} {tls} >/dev/null 2>&1 & echo $! >/root/{port}"
    ));
    eventually("the web server listens", || {
        !machine.sh(&format!("ss -Hltn sport = {port}")).is_empty()
    });
}

fn url(url: &str) -> Step {
    synced("wait_for", json!({"url": url, "timeout": "1m30s"}))
}

#[test]
#[ignore = "needs the lab"]
fn paths_ports_and_urls() {
    let lab = lab();
    // In a network of its own, where only the machine can reach its loopback.
    let network = lab.network();
    let setup = "cd /srv; mkdir moved; echo ready | tee page gone moved/index.html log >flag
        seq 300000 >long; echo ready >>long
        openssl req -x509 -newkey ed25519 -nodes -subj /CN=lab -keyout /root/key -out /root/cert \
          -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:false 2>/dev/null";
    let machine = lab.machine().inside(&network).setup(setup).start();
    [(80, ""), (81, ""), (443, "tls")]
        .into_iter()
        .for_each(|(port, tls)| serve(&machine, port, tls));
    let mut cases = Cases::new(&lab, &machine);
    cases.host = cases.host.with("host", machine.address.as_str());
    let path = |name: &str| synced("wait_for", json!({"path": format!("/srv/{name}")}));
    let port = |port: u16| synced("wait_for", json!({"port": port}));
    cases.drifts(
        "flag",
        path("flag"),
        "cd /srv; rm flag",
        &["/srv/flag: present -> absent"],
    );
    cases.drifts(
        "lock",
        path("lock").with("state", "absent"),
        "touch lock",
        &["/srv/lock: absent -> present"],
    );
    let no_match = |name: &str| format!("/srv/{name}: a match of ^ready$ -> no match");
    cases.drifts(
        "log",
        path("log").with("contains", "^ready$"),
        "echo unready >log",
        &[&no_match("log")],
    );
    cases.drifts(
        "long",
        path("long").with("contains", "^ready$"),
        "seq 300000 >>long",
        &[&no_match("long")],
    );
    let stop = "kill $(cat /root/81); while ss -Hltn sport = 81 | grep -q .; do sleep 0.05; done";
    cases.drifts(
        "port",
        port(81),
        stop,
        &["port 81: a listener -> no listener"],
    );
    cases.survives("free", port(82).with("state", "absent"), "");
    cases.drifts(
        "down",
        url("http://127.0.0.1:81/"),
        "",
        &["status: 200 -> connecting failed: Connection refused"],
    );
    cases.drifts(
        "gone",
        url("http://localhost/gone").with("status_codes", [200, 204]),
        "rm gone",
        &["status: 200 or 204 -> 404"],
    );
    let page = url("http://127.0.0.1/page").with("body_contains", "ready");
    cases.drifts(
        "page",
        page,
        "echo busy >page",
        &["body: one that holds ready -> another"],
    );
    cases.survives(
        "redirect",
        url("http://127.0.0.1/moved").with("body_contains", "ready"),
        "",
    );
    cases.survives(
        "unverified",
        url("https://127.0.0.1/").with("skip_tls_verify", true),
        "",
    );
    cases.check();

    let state = State::of([&cases.host], "tls", &url("https://127.0.0.1/"));
    lab.append("trusted.pem", &machine.sh("cat /root/cert"));
    lab.drift_through(&["env", "SSL_CERT_FILE=trusted.pem"], &state, &[])
        .assert_clean(1);
    lab.drift(&state, &[])
        .assert_finds(&["tls@h in_sync=false"])
        .assert_says("certificate");

    let closed = lab.machine().sshd("AllowTcpForwarding no").start();
    closed.sh("rm /usr/bin/grep");
    let host = closed.host("h");
    let mut state = State::of([&host], "url", &url("http://127.0.0.1/"));
    state.add(&host, "port", port(82).with("state", "absent"));
    lab.drift(&state, &[])
        .assert_finds(&["port@h unread:read_failed", "url@h unread:forwarding"]);
}

const PROGRAM: &str = r#"
import json, sys
call = json.load(sys.stdin)
print("a warning", file=sys.stderr)
if call["mode"] == "read":
    print('{"state": {"text":\n%s}}' % json.dumps(open(call["args"]["path"]).read()))
else:
    fine = call["state"]["text"] == "one\n"
    print(json.dumps({"in_sync": fine, "changes": [] if fine else ["rewrite"]}))
"#;

fn shell_script(text: &str) -> Step {
    synced(
        "script",
        json!({"program": format!("#!/bin/sh\n{text}"), "state": "null", "changes": "[]"}),
    )
}

#[test]
#[ignore = "needs the lab"]
fn scripts() {
    let lab = lab();
    let machine = lab
        .machine()
        .setup("touch /tmp; cd /srv; echo one | tee edited >removed; echo '{\"in_sync\":true}' | tee a b >c")
        .start();
    let python = |path: &str| {
        let (args, state) = (json!({"path": path}).to_string(), "{\"text\":\n\"one\\n\"}");
        synced(
            "script",
            json!({"program": PROGRAM, "interpreter": ["python3", "-B"], "args": args, "state": state, "changes": "[]"}),
        )
    };
    let mut cases = Cases::new(&lab, &machine);
    cases.flags = &["--allow", "scripts"];
    let outcome = r#"changes="[\"rewrite\"]" in_sync=false state="{\"text\":\n\"two\\n\"}""#;
    cases.changes(
        "edited",
        python("/srv/edited"),
        "cd /srv; echo two >edited",
        outcome,
        &[],
    );
    cases.fails(
        "crashes",
        python("/srv/removed"),
        "rm removed",
        "No such file",
    );
    cases.fails(
        "error",
        shell_script("cat /srv/a"),
        r#"echo '{"error":"no disk"}' >a"#,
        "reported an error: no disk",
    );
    cases.fails(
        "silent",
        shell_script("cat /srv/b"),
        "echo {} >b",
        "has no `in_sync`",
    );
    cases.fails(
        "chatty",
        shell_script("cat /srv/c"),
        "echo done >>c",
        "one JSON object",
    );
    cases.check();

    let state = State::of(
        [&cases.host],
        "s",
        &shell_script(r#"touch /srv/ran; echo '{"in_sync":true}'"#),
    );
    lab.drift(&state, &[])
        .assert_finds(&["s@h unread:not_permitted"]);
    machine.sh("test ! -e /srv/ran");
    let stuck = State::of([&cases.host], "s", &shell_script("sleep 60"));
    let run = machine.assert_untouched_by(&[], || {
        lab.drift(&stuck, &["--allow=scripts", "--read-timeout=1"])
    });
    run.assert_finds(&["s@h unread:timed_out"]);
    machine.sh("mount -t tmpfs -o noexec tmp /tmp");
    lab.drift(&state, cases.flags).assert_clean(1);
}

#[test]
#[ignore = "needs the lab"]
fn a_networked_agent_must_allow_them() {
    let lab = lab();
    let (cluster, machine) = (
        lab.cluster(1, ""),
        lab.machine().setup(REPOSITORIES).start(),
    );
    serve(&machine, 80, "");
    let mut agent = cluster.agent("a", None, "", "--hashes-only");
    let (host, commit) = (
        machine.host("h").sudo(),
        machine.sh("git -C /srv/origin rev-parse HEAD"),
    );
    let git = synced(
        "git",
        json!({"repo": "file:///srv/origin", "dest": "/srv/pinned", "commit": commit}),
    );
    let mut state = State::of([&host], "url", &url("http://127.0.0.1/"));
    state
        .add(&host, "branch", git.clone())
        .add(&host, "commit", git.with("ref", commit));
    state.add(&host, "script", shell_script(r#"echo '{"in_sync":true}'"#));
    state.add(
        &host,
        "line",
        synced(
            "line",
            json!({"path": "/etc/shells", "regexp": "dash", "state": "absent"}),
        ),
    );
    let refused = ["branch", "script", "url"].map(|step| format!("{step}@h unread:not_permitted"));
    cluster
        .drift(&state, "")
        .assert_finds(&[&refused[..], &["line@h in_sync=false".into()]].concat());

    agent.kill();
    agent.start_with("--allow network,scripts");
    cluster
        .drift(&state, "")
        .assert_finds(&["line@h in_sync=false"])
        .assert_never_says("/bin/dash");
}
