//! Tokens, roles, revocation, renewal, settings, and callers who should not be there.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioIo};
use muster_lab::state::guarded;
use muster_lab::{Host, Process, Service, State, eventually, output_of};
use muster_link::{Credentials, tls};
use tokio_stream::StreamExt;
use tonic::{Code, Status};
use tower::ServiceExt;

use crate::gated::{AGENT_FLAGS, GatedFleet};
use crate::{MUSTER, hostname, lab};

#[test]
#[ignore = "needs the lab"]
fn bad_tokens_are_refused_with_the_reason() {
    let lab = lab();
    let (cluster, other) = (lab.cluster(1, ""), lab.cluster(1, ""));
    let login = |token: &str| {
        lab.run(&format!(
            "login {token} --credentials {}.json",
            lab.number()
        ))
    };
    let (token, short_lived) = (
        cluster.token("--role viewer"),
        cluster.token("--role viewer --ttl 1"),
    );
    login(&token[..token.len() - 3]).assert_fails("cut off or damaged");
    login("hunter2")
        .assert_fails("not a join token")
        .assert_never_says("hunter2");
    login(&token).assert_ok();
    login(&token).assert_fails("has been used already");
    eventually("the token expires", || {
        cluster.json("status")["tokens"] == serde_json::json!([])
    });
    login(&short_lived).assert_fails("has expired");

    let pool = cluster.token("--role agent --pool --network 127.0.0.0/8");
    login(&pool).assert_fails("Give it to `muster agent --join`");
    let mut agents = ["p1", "p2", "p3"]
        .map(|name| Service::new(&lab, name, None, &format!("agent --join {pool}")));
    for agent in &mut agents[..2] {
        agent.start();
        cluster.wait_for("agents", &agent.name, |status| status["connected"] == true);
    }
    cluster
        .run(&format!(
            "revoke {}",
            cluster.json("status")["tokens"][0]["id"].as_str().unwrap()
        ))
        .assert_ok();
    agents[2].start();
    agents[2].assert_stops("or was revoked");
    cluster
        .run("token --role agent --network 10.0.0.0/33")
        .assert_fails("neither a range");

    lab.sh(&format!(
        "sed s/{}/{}/ {} >foreign.json",
        other.address(0),
        cluster.address(0),
        other.admin
    ));
    lab.run("status --credentials foreign.json")
        .assert_fails("a certificate from another authority");
}

#[test]
#[ignore = "needs the lab"]
fn revoking_cuts_off_open_streams() {
    let lab = lab();
    let (cluster, fleet) = (lab.cluster(1, ""), GatedFleet::new(lab.machine().start()));
    let mut agents = ["kept", "stolen"].map(|name| cluster.agent(name, None, "", AGENT_FLAGS));
    lab.run(&format!(
        "login {}",
        cluster.token("--role viewer --name guest")
    ))
    .assert_ok();
    let run = fleet.start(&cluster, "");
    let watcher =
        Process::start(
            lab.muster(&[])
                .args(["runs", "1", "--credentials", "credentials.json"]),
        );
    eventually("the viewer follows the run", || {
        lab.sh("ss -Htnp")
            .contains(&format!("pid={},", watcher.id()))
    });

    for name in ["guest", "stolen"] {
        cluster.run(&format!("revoke {name}")).assert_ok();
    }
    muster_lab::Run::new(watcher.wait(), Path::new("")).assert_fails("guest has been revoked");
    agents[1].assert_stops("stolen has been revoked");
    fleet.open();
    fleet.assert_whole(&run(), 4);
    cluster.run("revoke admin").assert_fails("the last admin");
}

#[test]
#[ignore = "needs the lab"]
fn certificates_renew_even_after_an_agent_was_off_for_longer_than_they_last() {
    let lab = lab();
    let cluster = lab.cluster(1, "--certificate-lifetime 16");
    lab.run(&format!("login {}", cluster.token("--role runner")))
        .assert_ok();
    let mut agent = cluster.agent("a", None, "", "");
    agent.kill();
    let has_expired = |file: &str| {
        Credentials::load(&lab.path(file))
            .unwrap()
            .certificate()
            .unwrap()
            .has_expired()
    };
    eventually("the certificates expire", || has_expired("a/agent.json"));
    lab.run("runs --credentials credentials.json")
        .assert_fails("the certificate has expired");
    agent.start();
    cluster
        .drift(
            &State::of([&lab.machine().start().host("h")], "f", &hostname()),
            "",
        )
        .assert_clean(1);
}

/// A controller on this machine's loopback, in a folder of its own. It needs no lab.
struct Local {
    folder: tempfile::TempDir,
    address: String,
    _process: Process,
}

impl Local {
    fn start() -> Self {
        let (folder, port) = (
            tempfile::tempdir().unwrap(),
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
                .unwrap()
                .local_addr()
                .unwrap(),
        );
        let settings = "\u{feff}# Windows\r\nData_Dir = 'data'\r\nlisten = 'overridden'\r\nlog-format = 'json'\r\nkeep-runs = 5\r\n";
        std::fs::write(folder.path().join("settings.toml"), settings).unwrap();
        let mut command = Command::new(MUSTER);
        command
            .args(["controller", "--config", "settings.toml"])
            .env("MUSTER_LISTEN", port.to_string());
        let process = Process::start(
            command
                .current_dir(&folder)
                .stderr(std::fs::File::create(folder.path().join("log")).unwrap()),
        );
        eventually("the cluster is founded", || {
            folder.path().join("data/admin.json").exists()
        });
        Self {
            folder,
            address: port.to_string(),
            _process: process,
        }
    }

    fn muster(&self, arguments: &str) -> String {
        output_of(
            Command::new(MUSTER)
                .args(arguments.split(' '))
                .env("MUSTER_CREDENTIALS", "data/admin.json")
                .current_dir(&self.folder),
        )
    }

    async fn member(&self, role: muster_proto::Role) -> Credentials {
        let token = self
            .muster(&format!("token --role {role}"))
            .parse()
            .unwrap();
        let application = muster_link::Application {
            roles: &[role],
            name: None,
            default_name: "x",
            address: "",
            more_addresses: &[],
        };
        muster_link::enrol(&token, application).await.unwrap().0
    }

    fn credentials(&self, file: &str) -> Credentials {
        Credentials::load(&self.folder.path().join("data").join(file)).unwrap()
    }

    /// The code that a call gets for `body`, which may be anything.
    async fn call(
        &self,
        caller: Option<&Credentials>,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Code, String> {
        self.status(caller, path, body)
            .await
            .map(|status| status.code())
    }

    async fn status(
        &self,
        caller: Option<&Credentials>,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Status, String> {
        let config = tls::client(&self.credentials("admin.json").fingerprints(), caller).unwrap();
        let body =
            tonic::body::Body::new(http_body_util::Full::new(tonic::codegen::Bytes::from(body)));
        let request = tonic::codegen::http::Request::post(path)
            .header("content-type", "application/grpc")
            .body(body)
            .unwrap();
        let response = tls::channel(&self.address, Arc::new(config))
            .oneshot(request)
            .await
            .map_err(|error| format!("{error:?}"))?;
        Ok(Status::from_header_map(response.headers()).unwrap_or_else(|| Status::ok("")))
    }
}

fn frame(message: &[u8]) -> Vec<u8> {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat()
}

#[tokio::test]
async fn every_call_checks_the_role() {
    use muster_proto::Role::{Agent, Operator, Runner, Viewer};
    let local = Local::start();
    let operator = local.member(Operator).await;
    let (runner, viewer, agent) = (
        local.member(Runner).await,
        local.member(Viewer).await,
        local.member(Agent).await,
    );
    let (admin, controller) = (
        local.credentials("admin.json"),
        local.credentials("controller.json"),
    );
    let callers = [
        ('A', Some(&admin)),
        ('O', Some(&operator)),
        ('R', Some(&runner)),
        ('V', Some(&viewer)),
        ('G', Some(&agent)),
        ('C', Some(&controller)),
        ('-', None),
    ];
    for (service, calls, expected) in [
        ("muster.v1.Runs", "Submit Cancel", "AOR"),
        ("muster.v1.Runs", "Watch List GetManifest Place", "AORV"),
        ("muster.v1.Agents", "Work", "G"),
        ("muster.v1.Cluster", "GetStatus", "AORVC"),
        ("muster.v1.Cluster", "CreatePass", "AORV"),
        ("muster.v1.Cluster", "EndPass SignIn", "C"),
        (
            "muster.v1.Projects",
            "List AwaitCheck GetHistory GetReport",
            "AORV",
        ),
        ("muster.v1.Projects", "ExportBaseline", "AOR"),
        // A controller must send along the pass of a member who may.
        ("muster.v1.Projects", "StartCheck", "AORC"),
        ("muster.v1.Projects", "Accept", "AOC"),
        (
            "muster.v1.Projects",
            "Apply SendTestAlert ImportBaseline",
            "A",
        ),
        (
            "muster.v1.Cluster",
            "CreateToken Revoke RotateAuthority Backup GetAudit Readmit ExportKey",
            "A",
        ),
        ("muster.v1.Enrolment", "Locate Enrol", "AORVGC-"),
        ("muster.v1.Enrolment", "Renew", "AORVGC"),
        (
            "muster.ledger.v1.Raft2",
            "Append RequestVote InstallSnapshot TakeOver",
            "C",
        ),
        ("grpc.health.v1.Health", "Check", "AORVGC-"),
        (
            "grpc.reflection.v1.ServerReflection",
            "ServerReflectionInfo",
            "AORV",
        ),
    ] {
        for call in calls.split(' ') {
            let mut admitted = String::new();
            for (letter, caller) in callers {
                // Malformed, so that a call that is let through does nothing.
                let code = local
                    .call(caller, &format!("/{service}/{call}"), frame(&[0xff; 3]))
                    .await
                    .unwrap();
                assert_ne!(code, Code::Unimplemented, "{call}");
                admitted.extend(
                    (!matches!(code, Code::PermissionDenied | Code::Unauthenticated))
                        .then_some(letter),
                );
            }
            assert_eq!(admitted, expected, "{call}");
        }
    }
}

#[tokio::test]
async fn a_new_certificate_from_a_revoked_controllers_authority_makes_no_controller() {
    let local = Local::start();
    let folder = local.folder.path();
    local.muster("status");
    // A lone controller that moves certifies a new key for itself.
    output_of(
        Command::new("cp")
            .args(["-r", "data", "copy"])
            .current_dir(folder),
    );
    let _copy = Process::start(
        Command::new(MUSTER)
            .args([
                "controller",
                "--data-dir",
                "copy",
                "--listen",
                "127.0.0.1:0",
            ])
            .current_dir(folder),
    );
    let minted = || Credentials::load(&folder.join("copy/controller.json")).unwrap();
    eventually("the copy has a key of its own", || {
        minted().id != local.credentials("controller.json").id
    });
    let replicate = async || {
        local
            .call(
                Some(&minted()),
                "/muster.ledger.v1.Raft2/Append",
                frame(&[0xff; 3]),
            )
            .await
            .unwrap()
    };
    assert_eq!(replicate().await, Code::Internal, "only its message is bad");

    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let application = muster_link::Application {
        roles: &[muster_proto::Role::Controller],
        name: Some("leaver"),
        default_name: "",
        address: &silent.local_addr().unwrap().to_string(),
        more_addresses: &[],
    };
    let token = local.muster("token --role controller").parse().unwrap();
    muster_link::enrol(&token, application).await.unwrap();
    local.muster("revoke leaver");
    assert_eq!(replicate().await, Code::PermissionDenied);
}

#[tokio::test]
async fn a_caller_of_another_protocol_is_told_what_to_upgrade() {
    let local = Local::start();
    let agent = local.member(muster_proto::Role::Agent).await;
    let admin = local.credentials("admin.json");
    let controller = local.credentials("controller.json");
    let older = "protocol 2, and the caller protocol 1. Upgrade muster on the caller's machine";
    let newer = "protocol 2, and the caller protocol 3. Stop all controllers, upgrade";

    for (protocol, raft, words) in [(1, "Raft", older), (3, "Raft3", newer)] {
        // Agents try again after `Unavailable`.
        for (caller, code) in [
            (None, Code::FailedPrecondition),
            (Some(&admin), Code::FailedPrecondition),
            (Some(&agent), Code::Unavailable),
        ] {
            let refusal = local
                .status(caller, "/muster.v1.Enrolment/Locate", frame(&[8, protocol]))
                .await
                .unwrap();
            assert!(
                refusal.code() == code && refusal.message().contains(words),
                "{refusal:?}"
            );
        }
        for call in ["Append", "RequestVote", "InstallSnapshot", "TakeOver"] {
            let refusal = local
                .status(
                    Some(&controller),
                    &format!("/muster.ledger.v1.{raft}/{call}"),
                    frame(&[]),
                )
                .await
                .unwrap();
            assert!(
                refusal.code() == Code::FailedPrecondition && refusal.message().contains(words),
                "{refusal:?}"
            );
        }
    }
    let log = std::fs::read_to_string(local.folder.path().join("log")).unwrap();
    assert!(
        log.contains("refused a controller") && log.contains(older),
        "{log}"
    );
}

#[tokio::test]
async fn an_agent_outwaits_a_controller_of_another_protocol() {
    const REFUSAL: &str = "speaks protocol 1, and the caller 2";
    let local = Local::start();
    let folder = local.folder.path();
    let socket = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .unwrap();
    let mut agent = local.member(muster_proto::Role::Agent).await;
    agent.controllers = vec![socket.local_addr().unwrap().to_string()];
    std::fs::create_dir(folder.join("agent")).unwrap();
    agent.save(&folder.join("agent/agent.json")).unwrap();
    let log = std::fs::File::create(folder.join("agent.log")).unwrap();
    let mut process = Process::start(
        Command::new(MUSTER)
            .args(["agent", "--data-dir", "agent"])
            .current_dir(folder)
            .stderr(log),
    );
    let log = || std::fs::read_to_string(folder.join("agent.log")).unwrap();

    // The address refuses every call until the agent has twice been heard to say so, and then leads to the controller.
    let config = tls::server(
        &local.credentials("controller.json"),
        &agent.certificates.authorities,
    )
    .unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let serve = async {
        loop {
            let (mut stream, _) = socket.accept().await.unwrap();
            if log().matches(REFUSAL).count() < 2 {
                let refuse = hyper::service::service_fn(async |_| {
                    Ok::<_, Status>(Status::failed_precondition(REFUSAL).into_http::<String>())
                });
                let stream = TokioIo::new(acceptor.accept(stream).await.unwrap());
                tokio::spawn(
                    hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                        .serve_connection(stream, refuse),
                );
            } else {
                let mut onward = tokio::net::TcpStream::connect(&local.address)
                    .await
                    .unwrap();
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut stream, &mut onward).await
                });
            }
        }
    };
    let connected = async {
        while !log().contains("connected to the leader") {
            assert!(!process.has_ended(), "{}", log());
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        never = serve => never,
        outcome = tokio::time::timeout(Duration::from_secs(60), connected) => outcome.unwrap(),
    }
}

#[tokio::test]
async fn strangers_and_bad_messages_leave_the_controller_serving() {
    let (local, other) = (Local::start(), Local::start());
    let admin = local.credentials("admin.json");
    local.muster("status");
    let flood: Vec<TcpStream> = (0..600)
        .map(|_| TcpStream::connect(&local.address).unwrap())
        .collect();

    let submit = "/muster.v1.Runs/Submit";
    assert_eq!(
        local
            .call(Some(&admin), submit, vec![0, 0xff, 0xff, 0xff, 0xff])
            .await,
        Ok(Code::OutOfRange)
    );
    assert_eq!(
        local.call(Some(&admin), submit, frame(&[])).await,
        Ok(Code::InvalidArgument),
        "a submission cut short"
    );
    assert_eq!(
        local
            .call(None, "/muster.v1.Enrolment/Enrol", frame(&[0; 70_000]))
            .await,
        Ok(Code::OutOfRange)
    );
    assert_eq!(
        local
            .call(None, "/grpc.health.v1.Health/Check", frame(&[]))
            .await,
        Ok(Code::Ok)
    );
    assert!(
        local
            .call(Some(&other.credentials("admin.json")), submit, frame(&[]))
            .await
            .is_err()
    );
    assert!(local.muster("runs").starts_with("No runs yet"));

    let log = std::fs::read_to_string(local.folder.path().join("log")).unwrap();
    assert!(
        log.contains("too many connections")
            && log
                .lines()
                .all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()),
        "{log}"
    );
    drop(flood);
}

#[tokio::test]
async fn a_viewer_is_sent_no_sensitive_value() {
    use muster_proto::runs_client::RunsClient;
    let local = Local::start();
    let guard = guarded("unless", "echo hunter1")
        .sensitive("unless")
        .sensitive("ssh");
    let hosts = [
        Host::new("placed_nowhere", "hunter2", 22),
        Host::new("malformed", "a", 22).via(&["@hunter3"]),
    ];
    std::fs::write(
        local.folder.path().join("state"),
        State::of(&hosts, "g", &guard).to_json().to_string(),
    )
    .unwrap();
    Command::new(MUSTER)
        .args(["drift", "state", "--credentials", "data/admin.json"])
        .current_dir(&local.folder)
        .output()
        .unwrap();

    let viewer = local.member(muster_proto::Role::Viewer).await;
    let mut client = RunsClient::new(
        muster_link::Link::new(viewer, &local.folder.path().join("v"), &[])
            .leader()
            .await
            .unwrap(),
    );
    let manifest = client
        .get_manifest(muster_proto::RunId { id: 1 })
        .await
        .unwrap()
        .into_inner();
    let results = client
        .watch(muster_proto::WatchRequest {
            request: Vec::new(),
            run: 1,
            skip: 0,
        })
        .await
        .unwrap()
        .into_inner();
    let sent = format!(
        "{:?}{:?}",
        manifest.collect::<Vec<_>>().await,
        results.collect::<Vec<_>>().await
    );
    assert!(
        sent.matches("details are withheld").count() == 2 && !sent.contains("hunter"),
        "{sent}"
    );
}

/// The test plays the agent, so no host is dialled.
#[tokio::test]
async fn a_plans_sensitive_values_go_to_its_submission_alone() {
    use muster_proto::{
        AgentMessage, AgentMessages, Answer, Change, Hello, Role, StepResult, Verdict,
        WatchRequest, agent_message, agents_client::AgentsClient, controller_message,
        runs_client::RunsClient,
    };
    let local = Local::start();
    let leader = async |member| {
        muster_link::Link::new(member, Path::new("unused"), &[])
            .leader()
            .await
            .unwrap()
    };
    let hello = agent_message::Message::Hello(Hello {
        parallelism: 1,
        ..Hello::default()
    });
    let (outbox, messages) = tokio::sync::mpsc::unbounded_channel();
    let send = |message| {
        let messages = vec![AgentMessage {
            message: Some(message),
        }];
        outbox.send(AgentMessages { messages }).unwrap();
    };
    send(hello);
    let mut agent = AgentsClient::new(leader(local.member(Role::Agent).await).await);
    let messages = tokio_stream::wrappers::UnboundedReceiverStream::new(messages);
    let mut inbox = agent.work(messages).await.unwrap().into_inner();

    let state = State::of(
        &[Host::new("a", "127.0.0.1", 22)],
        "s",
        &hostname().sensitive("mode"),
    );
    std::fs::write(
        local.folder.path().join("state"),
        state.to_json().to_string(),
    )
    .unwrap();
    let arguments = "plan state --out p --credentials data/admin.json".split(' ');
    let plan = Process::start(
        Command::new(MUSTER)
            .args(arguments)
            .current_dir(&local.folder),
    );
    let first = tokio::time::timeout(std::time::Duration::from_secs(60), inbox.message()).await;
    let Some(controller_message::Message::Assignment(assignment)) =
        first.unwrap().unwrap().unwrap().messages.remove(0).message
    else {
        panic!("the agent was given no host");
    };
    let changes = vec![Change {
        is_patch: false,
        attribute: "mode".into(),
        after: Some(r#""hunter2""#.into()),
    }];
    let answer = Answer {
        contents: Vec::new(),
        attempt: assignment.attempt,
        steps: vec![StepResult {
            changes,
            ..Verdict::Changed.into()
        }],
    };
    send(agent_message::Message::Answer(answer));
    assert!(
        tokio::task::spawn_blocking(|| plan.wait())
            .await
            .unwrap()
            .status
            .success()
    );

    let show = ["show", "p", "--show-sensitive"];
    let shown = Command::new(MUSTER)
        .args(show)
        .current_dir(&local.folder)
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&shown.stdout).contains("hunter2"));

    let (owner, runner) = (
        local.credentials("admin.json"),
        local.member(Role::Runner).await,
    );
    for member in [owner, runner, local.member(Role::Viewer).await] {
        let events = RunsClient::new(leader(member).await)
            .watch(WatchRequest {
                request: Vec::new(),
                run: 1,
                skip: 0,
            })
            .await
            .unwrap();
        let sent = format!("{:?}", events.into_inner().collect::<Vec<_>>().await);
        assert!(
            sent.contains("\"mode\"") && !sent.contains("hunter2"),
            "{sent}"
        );
    }
}

#[test]
fn a_bad_settings_file_names_the_cause() {
    for (text, words) in [
        ("colour = 1", "`colour` is no setting of `muster agent`"),
        ("parallelism = 0", "parallelism: invalid value '0'"),
        ("name = ['a']", "name: it cannot be of the type array"),
        ("\n\njoin = hunter2", "line 3"),
        (
            "data-dir = 'DIR'\nhashes-only = true\nidentity = ['a', 'b']",
            "holds no enrolled agent",
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.toml"), text).unwrap();
        let output = Command::new(MUSTER)
            .args(["agent", "--config", "a.toml"])
            .current_dir(&folder)
            .stdin(Stdio::null())
            .output();
        muster_lab::Run::new(output.unwrap(), Path::new(""))
            .assert_fails(words)
            .assert_never_says("hunter2");
    }
}
