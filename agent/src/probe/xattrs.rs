//! The ACLs and capabilities of files, in the words of `getfacl` and `getcap`, which few hosts have.

use std::collections::{BTreeMap, HashMap};

use super::script::Script;
use super::{Facts, Failure, Printed, Probe, Read, Record, Stop, Tool, command};

pub(super) const LIBRARY: &str = include_str!("xattrs.sh");

/// The fields of an element that these give.
pub(crate) const FIELDS: [&str; 3] = ["acl", "capabilities", "default_acl"];

/// The record of every path on a host that has no tool for them.
const NO_TOOL: &[u8] = b"-";

/// By their numbers, without `cap_`.
const CAPABILITIES: [&str; 41] = [
    "chown",
    "dac_override",
    "dac_read_search",
    "fowner",
    "fsetid",
    "kill",
    "setgid",
    "setuid",
    "setpcap",
    "linux_immutable",
    "net_bind_service",
    "net_broadcast",
    "net_admin",
    "net_raw",
    "ipc_lock",
    "ipc_owner",
    "sys_module",
    "sys_rawio",
    "sys_chroot",
    "sys_ptrace",
    "sys_pacct",
    "sys_admin",
    "sys_boot",
    "sys_nice",
    "sys_resource",
    "sys_time",
    "sys_tty_config",
    "mknod",
    "lease",
    "audit_write",
    "audit_control",
    "setfcap",
    "mac_override",
    "mac_admin",
    "syslog",
    "wake_alarm",
    "block_suspend",
    "audit_read",
    "perfmon",
    "bpf",
    "checkpoint_restore",
];

/// The fields of what `path` leads to. None if the host has no tool to read them.
pub(crate) fn ask(
    facts: &Facts,
    user: Option<&str>,
    path: &[u8],
) -> Read<Option<Vec<(&'static str, String)>>> {
    let record = facts.ask(&Probe::new(Tool::Xattrs, path).by(user))?;
    match record.as_deref().map_err(Stop::failed)? {
        NO_TOOL => Ok(None),
        lines => Ok(Some(
            lines
                .split(|&byte| byte == b'\n')
                .filter_map(field)
                .collect(),
        )),
    }
}

/// One of those fields; empty if the file lacks it. `fallback` is a program that prints it in a like form.
pub(crate) fn ask_field(facts: &Facts, path: &str, name: &str, fallback: &[&str]) -> Read<String> {
    match ask(facts, None, path.as_bytes())? {
        Some(fields) => Ok(fields
            .into_iter()
            .find(|(field, _)| *field == name)
            .unwrap_or_default()
            .1),
        None => Ok(command::ask_program(facts, &[fallback, &["--", path]].concat())?.into_owned()),
    }
}

/// The field for a line `KEY=0xVALUE`. A value of an unknown form stays in hex, so that a change still shows.
pub(crate) fn field(line: &[u8]) -> Option<(&'static str, String)> {
    let (key, digits) = std::str::from_utf8(line).ok()?.split_once("=0x")?;
    let value = hex::decode(digits).ok()?;
    let words = Vec::from_iter(value.as_chunks().0.iter().copied().map(u32::from_le_bytes));
    let (name, text) = match key {
        "security.capability" => ("capabilities", capabilities(&words)),
        "system.posix_acl_access" => ("acl", acl(&words)),
        "system.posix_acl_default" => ("default_acl", acl(&words)),
        _ => return None,
    };
    Some((name, text.unwrap_or_else(|| digits.to_owned())))
}

/// After its version, each entry has a tag and permissions in one word, and an id in the next.
fn acl(words: &[u32]) -> Option<String> {
    let mut entries = Vec::new();
    for &[head, id] in words.strip_prefix(&[2])?.as_chunks().0 {
        let whose = match head & 0xffff {
            0x01 => "user:".to_owned(),
            0x02 => format!("user:{id}"),
            0x04 => "group:".to_owned(),
            0x08 => format!("group:{id}"),
            0x10 => "mask:".to_owned(),
            0x20 => "other:".to_owned(),
            _ => return None,
        };
        let letter = |(bit, letter): (u32, char)| if head >> 16 & bit == 0 { '-' } else { letter };
        let rights = String::from_iter([(4, 'r'), (2, 'w'), (1, 'x')].map(letter));
        entries.push(format!("{whose}:{rights}"));
    }
    Some(entries.join(","))
}

fn capabilities(words: &[u32]) -> Option<String> {
    let &[
        head,
        permitted_low,
        inheritable_low,
        permitted_high,
        inheritable_high,
        ref root @ ..,
    ] = words
    else {
        return None;
    };
    let permitted = u64::from(permitted_high) << 32 | u64::from(permitted_low);
    let inheritable = u64::from(inheritable_high) << 32 | u64::from(inheritable_low);
    let mut by_sets: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for number in (0..64).filter(|number| (permitted | inheritable) >> number & 1 == 1) {
        let sets = [
            ('e', u64::from(head)),
            ('i', inheritable >> number),
            ('p', permitted >> number),
        ];
        let letters = sets
            .iter()
            .filter(|(_, bits)| bits & 1 == 1)
            .map(|(letter, _)| letter);
        let name = CAPABILITIES
            .get(number)
            .map_or_else(|| number.to_string(), |name| format!("cap_{name}"));
        by_sets.entry(letters.collect()).or_default().push(name);
    }
    let mut clauses = Vec::from_iter(
        by_sets
            .iter()
            .map(|(sets, names)| format!("{}={sets}", names.join(","))),
    );
    clauses.extend(root.iter().map(|uid| format!("[rootid={uid}]")));
    Some(clauses.join(" "))
}

/// Undoes the octal escapes that getfattr, and after it the listing, writes names with.
pub(crate) fn unescape(mut name: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(name.len());
    while let Some((&first, rest)) = name.split_first() {
        let digits = rest.get(..3).filter(|_| first == b'\\');
        let escaped =
            digits.and_then(|it| u8::from_str_radix(std::str::from_utf8(it).ok()?, 8).ok());
        bytes.push(escaped.unwrap_or(first));
        name = if escaped.is_some() { &rest[3..] } else { rest };
    }
    bytes
}

pub(super) fn script(script: &mut Script, paths: &[&[u8]]) {
    script
        .library(LIBRARY)
        .code("printf '%s\\0'")
        .arguments(paths)
        .code(" /dev/null | xattrs");
}

pub(super) fn split(printed: Printed<'_>, paths: &[&[u8]]) -> Result<Vec<Record>, Failure> {
    match printed.status {
        0 => {}
        127 => return Ok(vec![Ok(NO_TOOL.to_vec()); paths.len()]),
        _ => return Err(printed.failure(Tool::Xattrs.name())),
    }
    let mut by_path: HashMap<Vec<u8>, Vec<u8>> = HashMap::new();
    let mut path = Vec::new();
    for line in printed.output.split_inclusive(|&byte| byte == b'\n') {
        match line.strip_prefix(b"# file: ") {
            Some(name) => path = unescape(name.strip_suffix(b"\n").unwrap_or(name)),
            None => by_path.entry(path.clone()).or_default().extend(line),
        }
    }
    Ok(paths
        .iter()
        .map(|path| Ok(by_path.remove(*path).unwrap_or_default()))
        .collect())
}
