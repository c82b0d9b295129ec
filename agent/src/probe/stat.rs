//! `stat`: what is at a path, who owns it, and where a link points.

use super::script::Script;
use super::{
    Facts, Failure, Printed, Probe, Read, Record, Stop, Tool, command, records_or_errors,
    split_line,
};

pub(crate) use muster_drift::kinds::NAMELESS;

pub(crate) const TYPE_BITS: u32 = 0o170_000;

#[derive(Clone, Debug)]
pub(crate) struct Stat {
    /// Type and permission bits.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    /// A device's major and minor number in hex, with a comma between.
    pub device: Box<str>,
    pub owner: String,
    pub group: String,
    /// The name, and a link's target, in whatever quotes this `stat` prefers.
    described: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FileType {
    File,
    Directory,
    Link,
    Special,
}

impl FileType {
    pub(crate) fn of(mode: u32) -> Self {
        match mode & TYPE_BITS {
            0o100_000 => Self::File,
            0o040_000 => Self::Directory,
            0o120_000 => Self::Link,
            _ => Self::Special,
        }
    }

    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::File => "a regular file",
            Self::Directory => "a directory",
            Self::Link => "a symbolic link",
            Self::Special => "a device, FIFO or socket",
        }
    }
}

impl Stat {
    pub(crate) fn file_type(&self) -> FileType {
        FileType::of(self.mode)
    }

    pub(crate) fn permissions(&self) -> u32 {
        self.mode & !TYPE_BITS
    }

    fn parse(record: &[u8]) -> Option<Self> {
        let mut fields = record.splitn(8, |&byte| byte == b':');
        let mut text = || Some(String::from_utf8_lossy(fields.next()?).into_owned());
        Some(Self {
            mode: u32::from_str_radix(&text()?, 16).ok()?,
            uid: text()?.parse().ok()?,
            gid: text()?.parse().ok()?,
            size: text()?.parse().ok()?,
            device: text()?.into(),
            owner: text()?,
            group: text()?,
            described: fields.next()?.to_vec(),
        })
    }
}

pub(crate) fn probe(user: Option<&str>, path: &[u8]) -> Probe {
    Probe::new(Tool::Stat { follow: false }, path).by(user)
}

pub(crate) fn target_probe(user: Option<&str>, path: &[u8]) -> Probe {
    Probe::new(Tool::Stat { follow: true }, path).by(user)
}

/// Whether a tool's complaint says that a path has gone, or is no longer what it was.
pub(crate) fn has_changed(complaint: &str) -> bool {
    const SIGNS: [&str; 4] = [
        "No such file or directory",
        "Not a directory",
        "Is a directory",
        "Stale file handle",
    ];
    SIGNS.iter().any(|sign| complaint.ends_with(sign))
}

/// What is at `path` itself. None only when the kernel said that nothing is.
pub(crate) fn ask(facts: &Facts, user: Option<&str>, path: &[u8]) -> Read<Option<Stat>> {
    ask_with(facts, probe(user, path))
}

/// What `path` leads to. A dangling link or a loop leads to nothing.
pub(crate) fn ask_target(facts: &Facts, user: Option<&str>, path: &[u8]) -> Read<Option<Stat>> {
    ask_with(facts, target_probe(user, path))
}

fn ask_with(facts: &Facts, probe: Probe) -> Read<Option<Stat>> {
    const NOTHING_THERE: [&str; 2] = ["No such file or directory", "Not a directory"];
    const LOOP: [&str; 2] = ["Too many levels of symbolic links", "Symbolic link loop"];
    let says = |reason: &str, phrases: [&str; 2]| phrases.iter().any(|it| reason.starts_with(it));
    match facts.ask(&probe)? {
        Ok(record) => match Stat::parse(record) {
            Some(stat) => Ok(Some(stat)),
            None => Err(facts.unreadable(&probe, "stat gave an answer that makes no sense")),
        },
        Err(reason) if says(reason, NOTHING_THERE) => Ok(None),
        Err(reason) if says(reason, LOOP) && probe.tool == (Tool::Stat { follow: true }) => {
            Ok(None)
        }
        Err(reason) => Err(facts.unreadable(&probe, reason)),
    }
}

/// The target of the link that `link` describes, exactly as it is stored.
pub(crate) fn link_target(
    facts: &Facts,
    user: Option<&str>,
    path: &[u8],
    link: &Stat,
) -> Read<Vec<u8>> {
    // A link's size is its target's length, which proves that stat escaped nothing.
    for quote in [b"".as_slice(), b"'"] {
        let before = [quote, path, quote, b" -> ", quote].concat();
        let target = link
            .described
            .strip_prefix(before.as_slice())
            .and_then(|it| it.strip_suffix(quote));
        if let Some(target) = target.filter(|target| target.len() as u64 == link.size) {
            return Ok(target.to_vec());
        }
    }
    let readlink = command::probe(
        user,
        Script::default()
            .code("quietly readlink -- ")
            .quoted(path)
            .finish(),
    );
    let (status, output) = command::answer(facts, &readlink)?;
    if status != 0 {
        facts.reread(&readlink, vec![probe(user, path), readlink.clone()])?;
        return Err(command::failure("readlink", status, output));
    }
    match output.strip_suffix(b"\n") {
        Some(target) if !target.contains(&0) => Ok(target.to_vec()),
        _ => Err(Stop::failed("readlink gave an answer that makes no sense")),
    }
}

pub(super) fn script(script: &mut Script, paths: &[&[u8]], follow: bool, separator: &str) {
    let follow = if follow { " -L" } else { "" };
    let format = format!("{separator}%f:%u:%g:%s:%t,%T:%U:%G:%N{separator}");
    script.code(format!("QUOTING_STYLE=literal stat{follow} -c {format} --"));
    script.arguments(paths).code(" 2>&1");
}

pub(super) fn split(printed: Printed<'_>, paths: &[&[u8]]) -> Result<Vec<Record>, Failure> {
    if printed.status > 1 {
        return Err(printed.failure("stat"));
    }
    let separator = printed.separator.as_bytes();
    Ok(records_or_errors(
        printed.output,
        "stat",
        paths,
        |output, _| {
            let rest = output.strip_prefix(separator)?;
            let end = memchr::memmem::find(rest, separator).unwrap_or(rest.len());
            Some((&rest[..end], split_line(&rest[end..]).1))
        },
    ))
}
