//! Lines of sudo's, sshd's, auditd's and the package managers' logs, and login records, as leads.
//!
//! Anyone may have written them. What does not have the expected shape from its first byte on is passed over.

use std::collections::HashSet;
use std::sync::LazyLock;

use jiff::Timestamp;
use muster_drift::words::shorten;
use muster_proto::{Lead, LogSource};
use regex::Regex;

use super::Parts;

const MAX_TEXT_CHARS: usize = 500;
const MAX_USER_CHARS: usize = 64;
/// Of each log. The script sends no more, but the host need not have run it as written.
const MAX_LINES: usize = 300;
const PROGRAM_FOLDERS: [&str; 4] = ["/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/"];
/// The login id of what no login started.
const NO_LOGIN: [&str; 3] = ["unset", "4294967295", "-1"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// From syslog or the journal, or from sudo's own file. A refused command has its reason before the fields.
static SUDO: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:\S+ (?:\w+\.\w+ )?sudo(?:-rs)?(?:\[\d+\])?:|(?:\d{4} )?:) +(\S+) : +((?:HOST|TTY|CHROOT|PWD)=.*?) ; COMMAND=(.*)",
    )
});
static SSH_LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\S+ (?:\w+\.\w+ )?sshd(?:-session)?(?:\[\d+\])?: Accepted \S+ for (\S+) from (\S+) port ",
    )
});
/// How a session of muster's starts.
static OWN_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^sudo sh -c '?echo [0-9a-f]{24} +uid \$\(id -u 2>&1\); echo [0-9a-f]{24} +ready; exec /bin/sh -s'?$",
    )
});

#[derive(Debug)]
pub(super) struct Entry {
    pub lead: Lead,
    /// When the login ended, for a login record.
    pub until_ms: Option<i64>,
    /// Where the command ran, if that is known.
    pub directory: String,
    /// The files of a system call that auditd saw.
    pub paths: Vec<String>,
}

/// The latest first.
pub(super) fn entries(parts: &Parts<'_>) -> Vec<Entry> {
    let stamped = |name| parts.lines(name).take(MAX_LINES).filter_map(time_and_text);
    let mut entries = Vec::new();
    entries
        .extend(stamped("auth").filter_map(|(time_ms, text)| {
            sudo(time_ms, text).or_else(|| ssh_login(time_ms, text))
        }));
    entries.extend(stamped("audit").filter_map(|(time_ms, text)| audit(time_ms, text)));
    entries.extend(stamped("package").map(|(time_ms, text)| package(time_ms, text)));
    entries.extend(parts.lines("wtmp").take(MAX_LINES).filter_map(login_record));
    drop_own_sessions(&mut entries);
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.lead.time_ms));
    entries
}

/// muster's sudo, and the login just before it.
fn drop_own_sessions(entries: &mut Vec<Entry>) {
    let own = entries.extract_if(.., |entry| OWN_COMMAND.is_match(&entry.lead.text));
    let own = HashSet::<_>::from_iter(own.map(|entry| (entry.lead.user, entry.lead.time_ms)));
    entries.retain(|Entry { lead, until_ms, .. }| {
        let is_followed = |delay_ms| own.contains(&(lead.user.clone(), lead.time_ms + delay_ms));
        let is_ssh_login = lead.source() == LogSource::Login && until_ms.is_none();
        !(is_ssh_login && [0, 1000, 2000].into_iter().any(is_followed))
    });
}

fn time_and_text(line: &str) -> Option<(i64, &str)> {
    let (_rank, rest) = line.split_once('\t')?;
    let (seconds, text) = rest.split_once('\t')?;
    Some((i64::from(seconds.parse::<u32>().ok()?) * 1000, text))
}

impl Entry {
    fn new(source: LogSource, time_ms: i64, user: &str, text: &str) -> Self {
        Self {
            lead: Lead {
                source: source.into(),
                time_ms,
                user: shorten(user, MAX_USER_CHARS),
                text: shorten(text.trim(), MAX_TEXT_CHARS),
            },
            until_ms: None,
            directory: String::new(),
            paths: Vec::new(),
        }
    }
}

/// As people type it. A program from any other folder keeps its path.
fn typed(command: &str) -> &str {
    let bare = PROGRAM_FOLDERS
        .iter()
        .find_map(|folder| command.strip_prefix(folder));
    bare.unwrap_or(command)
}

fn sudo(time_ms: i64, text: &str) -> Option<Entry> {
    let (_, [user, fields, command]) = SUDO.captures(text)?.extract();
    let field = |name: &str| {
        fields
            .split(" ; ")
            .find_map(|field| field.strip_prefix(name))
    };
    let command = match field("USER=") {
        Some(account) if account != "root" => format!("sudo -u {account} {}", typed(command)),
        _ => format!("sudo {}", typed(command)),
    };
    Some(Entry {
        directory: field("PWD=").unwrap_or_default().to_owned(),
        ..Entry::new(LogSource::Sudo, time_ms, user, &command)
    })
}

fn ssh_login(time_ms: i64, text: &str) -> Option<Entry> {
    let (_, [user, address]) = SSH_LOGIN.captures(text)?.extract();
    Some(Entry::new(
        LogSource::Login,
        time_ms,
        user,
        &format!("over SSH from {address}"),
    ))
}

/// A line of `last`: the user, the terminal, perhaps an address, the start, and perhaps the end.
fn login_record(line: &str) -> Option<Entry> {
    let time_ms = |word: &str| word.parse().ok().map(Timestamp::as_millisecond);
    let words = Vec::from_iter(line.split_whitespace());
    let start = words.iter().position(|word| time_ms(word).is_some())?;
    let (user, place) = match words[..start] {
        ["reboot" | "shutdown" | "runlevel", ..] | [_, "begins"] => return None,
        [user, terminal] => (user, format!("on {terminal}")),
        [user, terminal, address] => (user, format!("on {terminal} from {address}")),
        _ => return None,
    };
    let start_ms = time_ms(words[start])?;
    let until_ms = match words[start + 1..] {
        ["-", end, ..] => time_ms(end).unwrap_or(start_ms),
        ["still", ..] => i64::MAX,
        _ => start_ms,
    };
    Some(Entry {
        until_ms: Some(until_ms),
        ..Entry::new(LogSource::Login, start_ms, user, &place)
    })
}

fn audit(time_ms: i64, text: &str) -> Option<Entry> {
    let values = |name: &'static str| {
        text.split(' ')
            .filter_map(move |field| field.strip_prefix(name))
    };
    let decoded = |name| values(name).filter_map(audit_text);
    if values("success=")
        .chain(values("res="))
        .any(|it| it == "no" || it == "failed")
    {
        return None;
    }
    let user = decoded("AUID=")
        .next()
        .or_else(|| values("auid=").next().map(str::to_owned));
    let user = user
        .filter(|user| !NO_LOGIN.contains(&user.as_str()))
        .unwrap_or_default();
    let command = match decoded("cmd=").next() {
        Some(command) => format!("sudo {}", typed(&command)),
        None => decoded("proctitle=").chain(decoded("exe=")).next()?,
    };
    let paths = Vec::from_iter(decoded("name="));
    // Any other system call is of some other rule's making.
    if paths.is_empty() && values("cmd=").next().is_none() {
        return None;
    }
    Some(Entry {
        directory: decoded("cwd=").next().unwrap_or_default(),
        paths,
        ..Entry::new(LogSource::Audit, time_ms, &user, &command)
    })
}

/// auditd quotes plain text, and writes any other in hexadecimal.
fn audit_text(value: &str) -> Option<String> {
    match value.strip_prefix('"') {
        Some(quoted) => Some(quoted.trim_end_matches('"').to_owned()),
        None => Some(String::from_utf8_lossy(&hex::decode(value).ok()?).replace('\0', " ")),
    }
}

/// zypper's fields after the version are its repository's and a checksum.
fn package(time_ms: i64, text: &str) -> Entry {
    let text = match text.strip_prefix('|') {
        Some(fields) => Vec::from_iter(fields.split('|').take(3).map(str::trim)).join(" "),
        None => text.trim_start_matches("SUBDEBUG ").to_owned(),
    };
    Entry::new(LogSource::Package, time_ms, "", &text)
}
