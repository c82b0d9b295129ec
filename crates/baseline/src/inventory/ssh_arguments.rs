//! The options of an `ssh` command line that say where a login goes.

use std::collections::HashMap;

use muster_state::route::proxy;

/// Those that take a value. The others are switches.
const WITH_VALUE: &str = "BbcDEeFIiJLlmOoPpQRSWw";

#[derive(Default)]
pub(super) struct SshArguments {
    /// The first value of each, by its keyword in ssh_config in lower case, or else by its letter.
    options: HashMap<String, String>,
    operands: Vec<String>,
}

impl SshArguments {
    pub(super) fn parse(words: impl IntoIterator<Item = String>) -> Self {
        let mut parsed = Self::default();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let Some(letters) = word.strip_prefix('-') else {
                parsed.operands.push(word);
                continue;
            };
            let Some(at) = letters.find(|letter| WITH_VALUE.contains(letter)) else {
                continue;
            };
            let value = Some(letters[at + 1..].to_owned())
                .filter(|rest| !rest.is_empty())
                .or_else(|| words.next());
            let value = value.unwrap_or_default();
            let (keyword, value) = match &letters[at..=at] {
                "o" => {
                    let (keyword, rest) = value
                        .trim()
                        .split_once([' ', '\t', '='])
                        .unwrap_or_default();
                    (
                        keyword.to_lowercase(),
                        rest.trim_start_matches([' ', '\t', '=']),
                    )
                }
                "i" => ("identityfile".into(), value.as_str()),
                "J" => ("proxyjump".into(), value.as_str()),
                "l" => ("user".into(), value.as_str()),
                "p" => ("port".into(), value.as_str()),
                letter => (letter.into(), value.as_str()),
            };
            parsed
                .options
                .entry(keyword)
                .or_insert_with(|| muster_state::ssh_config::unquote(value).to_owned());
        }
        parsed
    }

    pub(super) fn get(&self, keyword: &str) -> Option<&str> {
        self.options.get(keyword).map(String::as_str)
    }
}

/// What a ProxyCommand amounts to.
pub(super) enum Proxy {
    /// `ssh -W %h:%p bastion`, the old way to write ProxyJump.
    JumpHost(String),
    Command(Vec<String>),
}

pub(super) fn proxy(line: &str) -> Result<Proxy, String> {
    const OWN_LOGIN: [&str; 6] = [
        "F",
        "hostname",
        "identityfile",
        "proxycommand",
        "proxyjump",
        "certificatefile",
    ];
    let words = shlex::split(line).unwrap_or_default();
    let inner = SshArguments::parse(words.iter().cloned());
    match &inner.operands[..] {
        [program, bastion]
            if program.rsplit('/').next() == Some("ssh")
                && matches!(inner.get("W"), Some("%h:%p" | "[%h]:%p"))
                && !bastion.contains(['%', '$'])
                && OWN_LOGIN.iter().all(|keyword| inner.get(keyword).is_none()) =>
        {
            let user = inner
                .get("user")
                .filter(|_| !bastion.contains('@'))
                .map(|user| format!("{user}@"));
            let port = inner.get("port").map(|port| format!(":{port}"));
            Ok(Proxy::JumpHost(format!(
                "{}{bastion}{}",
                user.unwrap_or_default(),
                port.unwrap_or_default()
            )))
        }
        _ => proxy::split(line).map(Proxy::Command),
    }
}
