//! Generated configurations against `ssh -G`, and what muster refuses where it cannot follow ssh.

use std::collections::BTreeMap;
use std::process::Command;

use fastrand::Rng;
use muster_proto::Endpoint;

use super::*;

const NAMES: [&str; 6] = ["web1", "web2", "Db1", "db2.eu", "gate", "fd00:0::1"];
const PATTERNS: [&str; 12] = [
    "*", "web?", "web1", "!web2", "db*", "Db1", "*.eu", "!*.eu", "gate", "*.lab", "10.*", "fd00::1",
];

fn invocation(destination: &str, words: &[&str]) -> Invocation {
    Invocation {
        destination: destination.into(),
        destination_origin: "hosts line 1".into(),
        arguments: vec![Arguments {
            words: words.iter().map(|word| word.to_string()).collect(),
            origin: "the arguments".into(),
        }],
        default_user: own_name(),
        ..Invocation::default()
    }
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn patterns(random: &mut Rng, separator: &str) -> String {
    let count = random.usize(1..4);
    Vec::from_iter((0..count).map(|_| pick(random, &PATTERNS))).join(separator)
}

fn heading(random: &mut Rng) -> String {
    match random.u8(..9) {
        0..5 => format!("Host {}", patterns(random, " ")),
        5 => "Match all".into(),
        _ => {
            let mut line = String::from("Match");
            for _ in 0..random.usize(1..3) {
                let not = pick(random, &["", "", "!"]);
                line += &match random.u8(..7) {
                    0 | 1 => format!(" {not}host {}", patterns(random, ",")),
                    2 => format!(" {not}originalhost {}", patterns(random, ",")),
                    3 => format!(" {not}user {}", pick(random, &["ann", "b*", "*,!ann"])),
                    4 => format!(" {not}localuser {}", pick(random, &["*", "nobody-here"])),
                    5 => format!(" {not}exec \"test %p = 22 -o %n = web1\""),
                    _ => pick(random, &[" final", " canonical"]).into(),
                };
            }
            line
        }
    }
}

fn option(random: &mut Rng) -> String {
    const OPTIONS: [(&str, &[&str]); 14] = [
        ("HostName", &["%h.lab", "10.0.0.1", "WEB2", "db2.eu"]),
        ("User", &["ann", "bob", "\"Cy\""]),
        ("Port", &["22", "2200", "02201"]),
        ("IdentityFile", &["/k/a", "/k/b", "\"/k/c d\"", "'/k/e'"]),
        ("CertificateFile", &["/c/a", "/c/b"]),
        ("IdentitiesOnly", &["yes", "No", "true"]),
        ("IdentityAgent", &["none", "/a/%r@%h:%p"]),
        ("HostKeyAlias", &["One", "two"]),
        ("UserKnownHostsFile", &["/h/%n /h/%k", "/h/%u-%i-%L-%%"]),
        ("GlobalKnownHostsFile", &["/g/a", "/g/a /g/b"]),
        ("ProxyJump", &["gate", "ann@gate:2", "web2,gate", "none"]),
        ("ProxyCommand", &["nc %h %p", "none"]),
        ("ForwardAgent", &["no"]),
        ("AddressFamily", &["any"]),
    ];
    let (keyword, values) = OPTIONS[random.usize(..OPTIONS.len())];
    let keyword = match random.u8(..4) {
        0 => keyword.to_uppercase(),
        _ => keyword.to_owned(),
    };
    let separator = pick(random, &[" ", " ", "=", " = ", "\t"]);
    format!("{keyword}{separator}{}", pick(random, values))
}

/// It may include the files in `folder` whose names start with the next depth.
fn config(random: &mut Rng, folder: &Path, depth: usize) -> String {
    let mut text = String::new();
    for _ in 0..random.usize(2..24 / (depth + 1)) {
        text += pick(random, &["", "  ", "\t"]);
        text += &match random.u8(..16) {
            0..4 => heading(random),
            4 if depth < 2 => format!("Include {}/{}*", folder.display(), depth + 1),
            5 => "# Port 1".into(),
            _ => option(random),
        };
        text += pick(random, &["\n", "\n", "\r\n", " \n\n"]);
    }
    text
}

type Printed = BTreeMap<String, Vec<String>>;

/// None for a host that is plainly its own jump host.
fn according_to_ssh(words: &[&str], destination: &str) -> Option<Printed> {
    let mut ssh = Command::new("ssh");
    let output = ssh.arg("-G").args(words).arg(destination).output().unwrap();
    if String::from_utf8_lossy(&output.stderr).contains("jumphost loop") {
        return None;
    }
    assert!(output.status.success(), "{output:?}");
    let mut printed = Printed::new();
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let (keyword, value) = line.split_once(' ').unwrap_or((line, ""));
        printed
            .entry(keyword.into())
            .or_default()
            .push(value.into());
    }
    Some(printed)
}

fn describe_printed(printed: &Printed) -> [String; 9] {
    let get = |keyword: &str| {
        printed
            .get(keyword)
            .map_or(String::new(), |it| it.join(" "))
    };
    let home = std::env::home_dir().unwrap();
    let keys = Some(get("identityfile")).filter(|it| !it.contains("id_ed25519"));
    [
        get("hostname"),
        get("user"),
        get("port"),
        keys.unwrap_or_default(),
        get("certificatefile"),
        (get("identitiesonly") == "yes").to_string(),
        get("identityagent"),
        get("hostkeyalias"),
        format!(
            "{} {}",
            get("userknownhostsfile"),
            get("globalknownhostsfile")
        )
        .replace(home.join(".ssh").to_str().unwrap(), "~/.ssh"),
    ]
}

fn describe(endpoint: &Endpoint) -> [String; 9] {
    let options = endpoint.openssh.as_ref().unwrap();
    [
        endpoint.host.clone(),
        endpoint.user.clone(),
        endpoint.port.to_string(),
        options.identity_files.join(" "),
        options.certificate_files.join(" "),
        options.identities_only.to_string(),
        options.identity_agent().into(),
        options.host_key_alias().into(),
        options.known_hosts_files.join(" "),
    ]
}

/// Each hop in dialling order, and the proxy command. None if the jumps go round in a circle.
fn route_of_ssh(file: &str, words: &[&str], name: &str) -> Option<(Vec<[String; 9]>, String)> {
    let mut printed = according_to_ssh(&[&["-F", file], words].concat(), name)?;
    let mut hops = Vec::new();
    loop {
        hops.insert(0, describe_printed(&printed));
        let Some(jumps) = printed.get("proxyjump").map(|it| it.concat()) else {
            return Some((
                hops,
                printed
                    .get("proxycommand")
                    .cloned()
                    .unwrap_or_default()
                    .concat(),
            ));
        };
        if hops.len() > 4 {
            return None;
        }
        let mut words = vec!["-F", file];
        let last = match jumps.rsplit_once(',') {
            Some((earlier, last)) => {
                words.extend(["-J", earlier]);
                last
            }
            None => &jumps,
        };
        printed = according_to_ssh(&words, &format!("ssh://{last}"))?;
    }
}

#[test]
#[ignore = "needs ssh"]
fn generated_configurations_mean_what_they_mean_to_ssh() {
    const ARGUMENTS: [&[&str]; 5] = [
        &[],
        &["-l", "bob", "-oUser=ann"],
        &["-o", "Port 2202", "-p", "2203", "-oIdentityFile=/k/b"],
        &["-oHostName=db2.eu"],
        &["-oProxyJump=none"],
    ];
    let mut compared = 0;
    for seed in 0..120 {
        let mut random = Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let mut texts = String::new();
        for (name, depth) in [("0", 0), ("1b", 1), ("1a", 1), ("2", 2), (".1", 1)] {
            let text = config(&mut random, folder.path(), depth);
            texts += &format!("== {name}\n{text}");
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let file = folder.path().join("0").display().to_string();
        let resolver = Resolver::new(SshConfigs::Local {
            may_run_commands: true,
        });
        for _ in 0..3 {
            let name = pick(&mut random, &NAMES);
            let words = ARGUMENTS[random.usize(..ARGUMENTS.len())];
            let resolved = resolver.resolve(&invocation(name, &[&["-F", &file], words].concat()));
            let Some(expected) = route_of_ssh(&file, words, name) else {
                continue;
            };
            let case = format!("seed {seed}, {name} {words:?}\n{texts}");
            let resolved = resolved.unwrap_or_else(|unread| panic!("{}, {case}", unread.detail));
            let hops = Vec::from_iter(resolved.hops.iter().map(|it| describe(&it.endpoint)));
            assert_eq!((hops, resolved.proxy_command.join(" ")), expected, "{case}");
            compared += 1;
        }
    }
    assert!(compared > 250, "only {compared} routes came to an end");
}

fn resolve(config: &str, words: &[&str]) -> Result<Resolved, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    let path = file.path().to_str().unwrap();
    let invocation = invocation("web1", &[&["-F", path], words].concat());
    let resolved = Resolver::new(SshConfigs::LOCAL).resolve(&invocation);
    resolved.map_err(|unread| unread.detail.replace(path, "FILE"))
}

#[test]
fn what_cannot_be_followed_refuses_only_the_hosts_that_it_concerns() {
    for (lines, problem) in [
        ("BindInterface eth1", "muster cannot follow BindInterface"),
        ("RemoteCommand sudo -i", "with RemoteCommand"),
        ("PubkeyAuthentication no", "PubkeyAuthentication is off"),
        ("Prot 22", "muster does not know the option \"Prot\""),
        ("Port 0", "Port is not a whole number"),
        ("IdentityFile %z", "IdentityFile cannot have the token %z"),
        ("ProxyJump web1", "there are more than 16 jump hosts"),
    ] {
        let refusal = resolve(&format!("Host web1\n{lines}"), &[]).err().unwrap();
        assert!(
            refusal.starts_with(&format!("FILE line 2: {problem}")),
            "{refusal}"
        );
        assert!(
            resolve(&format!("Host db\n{lines}"), &[]).is_ok(),
            "{lines}"
        );
    }
}

#[test]
fn a_command_is_run_only_if_allowed_and_refuses_only_where_it_could_matter() {
    let folder = tempfile::tempdir().unwrap();
    let mark = folder.path().join("ran");
    let exec = format!("exec \"touch {}\"", mark.display());
    let refusal = resolve(&format!("Match {exec}\nPort 2"), &[]).err();
    let expected = "FILE line 1: Match exec would run a command on this machine.";
    assert_eq!(refusal.as_deref(), Some(expected));
    for harmless in [
        format!("Match {exec} host db\nPort 2"),
        format!("Match {exec}\nForwardAgent yes"),
        format!("Port 3\nMatch {exec}\nPort 2"),
    ] {
        assert!(resolve(&harmless, &[]).is_ok(), "{harmless}");
    }
    assert!(!mark.exists());
}

#[test]
fn a_proxy_command_that_only_jumps_is_a_jump_host() {
    let config = "Host gate\nHostName 127.0.0.9\nUser ops";
    for (command, hops, program) in [
        ("ssh -qW %h:%p gate", "ops@127.0.0.9:22 me@web1:22", ""),
        (
            "ssh gate -l a -p 2 -W [%h]:%p",
            "a@127.0.0.9:2 me@web1:22",
            "",
        ),
        ("ssh -W other:%p gate", "me@web1:22", "ssh"),
        ("ssh gate nc %h %p", "me@web1:22", "ssh"),
        ("ssh -W %h:%p $(pick)", "me@web1:22", "/bin/sh"),
    ] {
        let command = command.replacen("ssh", "ssh -F INNER", 1);
        let inner = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&inner, config).unwrap();
        let command = command.replace("INNER", inner.path().to_str().unwrap());
        let resolved = resolve("", &["-lme", &format!("-oProxyCommand={command}")]).unwrap();
        let spell = |hop: &Hop| format!("{}@{}", hop.endpoint.user, hop.endpoint);
        let found = Vec::from_iter(resolved.hops.iter().map(spell)).join(" ");
        let first_word = resolved.proxy_command.first().map_or("", String::as_str);
        assert_eq!((found.as_str(), first_word), (hops, program), "{command}");
    }
}

#[test]
fn a_project_opens_runs_and_asks_nothing_here() {
    for (config, problem) in [
        ("Include /etc/hostname", "Include"),
        ("Match exec true\nPort 2", "a project has none"),
        ("IdentityFile ${HOME}/key", "a project has no environment"),
    ] {
        let resolver = Resolver::new(SshConfigs::Only(Some(config)));
        let refusal = resolver.resolve(&invocation("web1", &[])).err().unwrap();
        assert!(refusal.detail.contains(problem), "{}", refusal.detail);
    }
}

#[test]
fn no_text_panics() {
    const PIECES: [&str; 22] = [
        "Host ",
        "Match ",
        "host ",
        "!",
        "*",
        "?",
        "\"",
        "'",
        "\\",
        "%",
        "${",
        "}",
        "=",
        " ",
        "\n",
        "é",
        "#",
        "ProxyJump ",
        "HostName ",
        "ssh://",
        "[",
        "ConnectTimeout ",
    ];
    let mut random = Rng::with_seed(1);
    for _ in 0..3000 {
        let text = String::from_iter((0..random.usize(..12)).map(|_| pick(&mut random, &PIECES)));
        let resolver = Resolver::new(SshConfigs::Only(Some(&text)));
        let words = ["-o", &text];
        for words in [&words[..], &words[1..], &[]] {
            if let Err(unread) = resolver.resolve(&invocation("web1", words)) {
                assert!(!unread.advice.is_empty());
            }
        }
    }
}
