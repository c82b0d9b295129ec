//! What the host said of inodes and packages.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use super::Parts;
use crate::probe::stat::{FileType, TYPE_BITS};

/// These keep the work linear whatever a host prints. Only a directory such as `/usr` has more owners.
const MAX_OWNERS: usize = 64;
const MAX_HASHES: usize = 4;
const MAX_ROWS: usize = 5000;
const MAX_NAME_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Database<'a> {
    pub is_dpkg: bool,
    /// Where each link leads in the end.
    pub targets: HashMap<&'a str, &'a str>,
    /// By path, or by `package:NAME`.
    pub times: HashMap<&'a str, Dated>,
    pub dependencies: Vec<Dependencies<'a>>,
    /// A package, and a line that may make an account when it is installed.
    pub script_lines: Vec<(&'a str, &'a str)>,
    listings: HashMap<Cow<'a, str>, Vec<Listing<'a>>>,
    /// What a file holds now, by each kind of hash that is needed.
    hashes: HashMap<Cow<'a, str>, Vec<&'a str>>,
}

#[derive(Clone, Copy)]
pub(super) struct Dated {
    pub seconds: u32,
    pub is_directory: bool,
}

/// One package's entry for a path. dpkg has only the digest.
pub(super) struct Listing<'a> {
    pub package: &'a str,
    pub digest: Option<&'a str>,
    pub mode: Option<u32>,
    pub owner: Option<&'a str>,
    pub group: Option<&'a str>,
    pub target: Option<&'a str>,
}

pub(super) struct Dependencies<'a> {
    pub package: &'a str,
    /// Without those that leave a choice.
    pub needs: BTreeSet<&'a str>,
    pub provides: BTreeSet<&'a str>,
}

impl<'a> Database<'a> {
    pub(super) fn read(parts: &'a Parts<'_>, links: BTreeSet<&'a str>) -> Self {
        let mut database = Self {
            is_dpkg: parts.lines("family").any(|line| line == "apt"),
            times: parts.lines("times").filter_map(dated).collect(),
            dependencies: parts
                .lines("dependencies")
                .take(MAX_ROWS)
                .filter_map(Dependencies::parse)
                .collect(),
            script_lines: parts
                .lines("scripts")
                .take(MAX_ROWS)
                .filter_map(|line| line.split_once('\t'))
                .collect(),
            ..Self::default()
        };
        // Otherwise a link has gone since, or a name has a line break.
        if parts.lines("targets").count() == links.len() {
            database.targets = links.into_iter().zip(parts.lines("targets")).collect();
        }
        for (path, listing) in parts.lines("listed").filter_map(Listing::parse) {
            let listings = database.listings.entry(merged(path)).or_default();
            if listings.len() < MAX_OWNERS && listing.package.len() <= MAX_NAME_BYTES {
                listings.push(listing);
            }
        }
        for (hash, path) in parts
            .lines("files")
            .filter_map(|line| line.split_once("  "))
        {
            let hashes = database.hashes.entry(merged(path)).or_default();
            if hashes.len() < MAX_HASHES {
                hashes.push(hash);
            }
        }
        database
    }

    pub(super) fn listings(&self, path: &str) -> &[Listing<'a>] {
        self.listings.get(&*merged(path)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn hashes(&self, path: &str) -> &[&'a str] {
        self.hashes.get(&*merged(path)).map_or(&[], Vec::as_slice)
    }
}

/// The one spelling of a path that a package may list with or without `/usr`.
pub(super) fn merged(path: &str) -> Cow<'_, str> {
    match path.split('/').nth(1) {
        Some("bin" | "sbin" | "lib" | "lib32" | "lib64" | "libx32") => format!("/usr{path}").into(),
        _ => path.into(),
    }
}

fn dated(line: &str) -> Option<(&str, Dated)> {
    let (seconds, rest) = line.split_once(' ')?;
    let (mode, name) = rest.split_once(' ')?;
    let dated = Dated {
        seconds: seconds.parse().ok()?,
        is_directory: FileType::of(u32::from_str_radix(mode, 16).ok()?) == FileType::Directory,
    };
    Some((name, dated))
}

impl<'a> Listing<'a> {
    fn parse(row: &'a str) -> Option<(&'a str, Self)> {
        let mut cells = row.split('\t');
        let mut cell = || cells.next().filter(|cell| !cell.is_empty());
        let (package, path) = (cell()?, cell()?);
        let listing = Self {
            package,
            // rpm gives zeros for a file that a package owns and does not ship.
            digest: cell().filter(|digest| digest.bytes().any(|digit| digit != b'0')),
            mode: cell()
                .and_then(|mode| u32::from_str_radix(mode, 8).ok())
                .map(|mode| mode & !TYPE_BITS),
            owner: cell(),
            group: cell(),
            target: cell(),
        };
        Some((path, listing))
    }
}

impl<'a> Dependencies<'a> {
    fn parse(row: &'a str) -> Option<Self> {
        let names = |list: &'a str| {
            let certain = list.split(',').filter(|item| !item.contains('|'));
            let names = certain.filter_map(|item| item.split_whitespace().next());
            names.map(|name| name.trim_end_matches(":any")).collect()
        };
        let mut cells = row.split('\t');
        Some(Self {
            package: cells.next()?,
            needs: names(cells.next()?),
            provides: names(cells.next()?),
        })
    }
}
