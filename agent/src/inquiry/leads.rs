//! Picks the few log entries that may have to do with one subject's change.

use muster_proto::LogSource;

use super::changed::Changed;
use super::database::Database;
use super::logs::Entry;

const MINUTE_MS: i64 = 60_000;
/// An inode's clock runs a little behind a log's.
const SLACK_MS: i64 = 1000;
const MAX_PER_SOURCE: usize = 3;
const SHELLS: [&str; 6] = [
    "sudo bash",
    "sudo sh",
    "sudo zsh",
    "sudo fish",
    "sudo su",
    "sudo su -",
];

#[derive(Clone, Copy)]
pub(super) enum Moment {
    At(i64),
    /// The time of something that changes for other reasons too, such as a directory.
    NoLaterThan(i64),
    Unknown,
}

/// The most telling first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Bearing {
    /// auditd saw the file being touched.
    Touches,
    Names,
    /// A command from just before, or a root shell.
    Precedes,
    LoggedIn,
    /// Some package was being installed.
    Coincides,
}

pub(super) struct Choice {
    /// Their positions, the most telling first.
    pub entries: Vec<usize>,
    /// Whether the first names the subject.
    pub is_named: bool,
}

impl Moment {
    pub(super) fn of(subject: &Changed, database: &Database<'_>) -> Self {
        let package = format!("package:{}", subject.package_name());
        let mut names = subject.dating_paths();
        match subject.class {
            "package" => names.push(&package),
            "file" if subject.after["target_type"] == "file" => {
                names.extend(database.targets.get(&*subject.name))
            }
            _ => {}
        }
        let times = names
            .into_iter()
            .filter_map(|name| database.times.get(name));
        let Some(latest) = times.max_by_key(|dated| dated.seconds) else {
            return Self::Unknown;
        };
        let time_ms = i64::from(latest.seconds) * 1000;
        if matches!(subject.class, "file" | "package") && !latest.is_directory {
            Self::At(time_ms)
        } else {
            Self::NoLaterThan(time_ms)
        }
    }

    /// Zero unless it is known.
    pub(super) fn exact_ms(self) -> i64 {
        match self {
            Self::At(time_ms) => time_ms,
            Self::NoLaterThan(_) | Self::Unknown => 0,
        }
    }

    /// Whether `entry` is from at most so many minutes before.
    fn follows(self, entry: &Entry, minutes: i64) -> bool {
        let (Self::At(time_ms) | Self::NoLaterThan(time_ms)) = self else {
            return false;
        };
        let end_ms = entry.until_ms.unwrap_or(entry.lead.time_ms);
        entry.lead.time_ms <= time_ms + SLACK_MS && end_ms >= time_ms - minutes * MINUTE_MS
    }

    /// Whether an entry that names the subject can be of this change.
    fn allows(self, entry: &Entry) -> bool {
        match self {
            Self::At(_) => self.follows(entry, 60),
            Self::NoLaterThan(time_ms) => entry.lead.time_ms <= time_ms + SLACK_MS,
            Self::Unknown => true,
        }
    }
}

/// `entries` has the latest first. `package` is the one that the subject belongs to.
pub(super) fn choose(
    subject: &Changed,
    package: Option<&str>,
    moment: Moment,
    entries: &[Entry],
) -> Choice {
    let weighed = entries.iter().enumerate();
    let mut weighed = Vec::from_iter(
        weighed
            .filter_map(|(index, entry)| Some((bearing(subject, package, moment, entry)?, index))),
    );
    weighed.sort_unstable();
    let is_named = weighed
        .first()
        .is_some_and(|(bearing, _)| *bearing <= Bearing::Names);
    let mut chosen: Vec<usize> = Vec::new();
    for (_, index) in weighed {
        let lead = &entries[index].lead;
        let mut alike = chosen
            .iter()
            .map(|&it| &entries[it].lead)
            .filter(|it| it.source == lead.source);
        let has_room = alike.clone().count() < MAX_PER_SOURCE;
        // The journal and a file may both have it.
        if has_room && !alike.any(|it| it.user == lead.user && it.text == lead.text) {
            chosen.push(index);
        }
    }
    Choice {
        entries: chosen,
        is_named,
    }
}

fn bearing(
    subject: &Changed,
    package: Option<&str>,
    moment: Moment,
    entry: &Entry,
) -> Option<Bearing> {
    if !moment.allows(entry) {
        return None;
    }
    let text = &entry.lead.text;
    match entry.lead.source() {
        LogSource::Login => moment.follows(entry, 15).then_some(Bearing::LoggedIn),
        LogSource::Package if subject.class == "package" => {
            is_about(text, subject.package_name()).then_some(Bearing::Names)
        }
        LogSource::Package => {
            let may_be_its_own = package.is_none_or(|package| is_about(text, package));
            (may_be_its_own && moment.follows(entry, 5)).then_some(Bearing::Coincides)
        }
        LogSource::Audit if !entry.paths.is_empty() => {
            let files = if subject.class == "file" {
                vec![&*subject.name]
            } else {
                subject.dating_paths()
            };
            let is_touched =
                |file: &&str| entry.paths.iter().any(|path| is_path(path, entry, file));
            files.iter().any(is_touched).then_some(Bearing::Touches)
        }
        LogSource::Sudo | LogSource::Audit if names(entry, subject) => Some(Bearing::Names),
        LogSource::Sudo | LogSource::Audit => {
            let minutes = if SHELLS.contains(&text.as_str()) {
                60
            } else {
                15
            };
            moment.follows(entry, minutes).then_some(Bearing::Precedes)
        }
    }
}

fn names(command: &Entry, subject: &Changed) -> bool {
    let text = &command.lead.text;
    let name = subject.name_in_logs();
    if name.is_empty() || !text.contains(name) {
        return false;
    }
    let mut words = text.split([' ', '\'', '"', '=', '>', ';']);
    match subject.class {
        "file" => words.any(|word| is_path(word, command, &subject.name)),
        // Past `sudo` and the program.
        _ => words
            .skip(2)
            .any(|word| word == name || word == subject.name),
    }
}

fn is_path(word: &str, entry: &Entry, path: &str) -> bool {
    let relative = path
        .strip_prefix(entry.directory.trim_end_matches('/'))
        .and_then(|rest| rest.strip_prefix('/'));
    word == path || relative == Some(word.trim_start_matches("./"))
}

/// dpkg writes `name:architecture`, dnf `name-version`, and zypper the name alone.
fn is_about(line: &str, package: &str) -> bool {
    let word = line.split(' ').nth(1).unwrap_or_default();
    word == package
        || word
            .split_once(':')
            .is_some_and(|(name, _)| name == package)
        || word.rsplitn(3, '-').nth(2) == Some(package)
}
