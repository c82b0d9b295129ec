//! Whether a path is as a package lists it.

use muster_drift::collection::UNRECORDED;
use muster_drift::name::is_within;
use muster_proto::{Provenance, Tie};
use serde_json::Value;

use super::Judge;
use crate::inquiry::changed::{Changed, ancestors};
use crate::inquiry::database::{Listing, merged};

/// Setuid, setgid, and writable by all.
const SPECIAL_BITS: u32 = 0o6002;
const GROUP_WRITE: u32 = 0o020;
/// No package database lists these.
const EXTRAS: [&str; 4] = ["acl", "capabilities", "default_acl", "device"];
const OF_TARGET: [&str; 4] = ["target_type", "target_mode", "target_uid", "target_gid"];

impl Judge<'_> {
    pub(super) fn of_file(&self, file: &Changed) -> Option<Provenance> {
        if file.is_removed() {
            return self.of_removal(&file.name);
        }
        let mut provenance = match file.after["type"].as_str()? {
            "file" => self.of_content(&file.name, file.after["sha256"].as_str())?,
            "link" => self.of_link(file)?,
            "directory" => Provenance::new(self.changed_owner(&file.name)?.package, Tie::Vouched),
            _ => return None,
        };
        let mut listings = self.database.listings(&file.name).iter();
        let listing = listings.find(|it| it.package == provenance.package);
        if provenance.tie() == Tie::Vouched && !has_expected_metadata(file, listing) {
            provenance.set_tie(Tie::Metadata);
        }
        Some(provenance)
    }

    /// `sha256` is what the check found. The file may have changed again since.
    pub(super) fn of_content(&self, path: &str, sha256: Option<&str>) -> Option<Provenance> {
        let hashes = self.database.hashes(path);
        if sha256.is_some_and(|found| !hashes.contains(&found)) {
            return None;
        }
        let judged = self.database.listings(path).iter().filter_map(|listing| {
            let digest = listing.digest?;
            let actual = hashes.iter().find(|hash| hash.len() == digest.len())?;
            Some((
                *actual == digest,
                self.changed_packages.contains(listing.package),
                listing.package,
            ))
        });
        let (is_listed, _, package) = judged.max()?;
        Some(Provenance::new(
            package,
            if is_listed { Tie::Vouched } else { Tie::Edited },
        ))
    }

    /// A package that has changed, and lists `path` as a directory or a link.
    fn changed_owner(&self, path: &str) -> Option<&Listing<'_>> {
        let mut listings = self.database.listings(path).iter();
        listings.find(|it| it.digest.is_none() && self.changed_packages.contains(it.package))
    }

    fn of_link(&self, link: &Changed) -> Option<Provenance> {
        let target = *self.database.targets.get(link.name.as_str())?;
        let content = self.of_content(target, link.after["sha256"].as_str());
        // Only what it leads to has changed.
        if link.before["target"] == link.after["target"] {
            return content;
        }
        let content = content.filter(|it| it.tie() == Tie::Vouched);
        if link.after["target_type"] == "file" && content.is_none() {
            return None;
        }
        let Some(own) = self.changed_owner(&link.name) else {
            return content.filter(|_| self.enables_new_unit(link, target));
        };
        // dpkg does not say where a link should lead, so it must not have been turned to another package's file.
        let is_as_listed = match own.target {
            Some(listed) => link.after["target"] == listed,
            None => self
                .database
                .listings(target)
                .iter()
                .any(|it| it.package == own.package || link.is_added()),
        };
        is_as_listed.then(|| Provenance::new(own.package, Tie::Vouched))
    }

    fn enables_new_unit(&self, link: &Changed, target: &str) -> bool {
        let Some((directory, unit)) = link.name.rsplit_once('/') else {
            return false;
        };
        link.is_added()
            && is_within(directory, "/etc/systemd/system")
            && directory.ends_with(".wants")
            && merged(target) == format!("/usr/lib/systemd/system/{unit}")
            && self.new_names.contains(unit)
    }

    /// Nothing records whose a file was once it has gone. It counts as a package's if that has a new file that is
    /// named alike, or is the only one to own the directory.
    fn of_removal(&self, path: &str) -> Option<Provenance> {
        if let Some(listing) = self.database.listings(path).first() {
            return Some(Provenance::new(listing.package, Tie::Missing));
        }
        let place = merged(path);
        if !(is_within(&place, "/usr") || is_within(&place, "/boot"))
            || is_within(&place, "/usr/local")
        {
            return None;
        }
        if let Some(package) = self.successors.get(&without_numbers(path)) {
            return Some(Provenance::new(package, Tie::Vouched));
        }
        let mut owners = ancestors(path).map(|directory| self.database.listings(directory));
        match owners.find(|owners| !owners.is_empty())? {
            [only] if self.changed_packages.contains(only.package) => {
                Some(Provenance::new(only.package, Tie::Vouched))
            }
            _ => None,
        }
    }

    /// An entry of `successors`.
    pub(super) fn as_successor(&self, added: &Changed) -> Option<(String, String)> {
        let provenance = self.of_file(added).filter(|it| it.tie() == Tie::Vouched)?;
        Some((without_numbers(&added.name), provenance.package))
    }
}

/// `libz.so.1.2.13` and `libz.so.1.3.1` give the same.
fn without_numbers(path: &str) -> String {
    let mut text = String::new();
    for character in merged(path).chars() {
        let continues_number = text.ends_with('#') && character == '.';
        if !character.is_ascii_digit() && !continues_number {
            text.push(character);
        } else if !text.ends_with('#') {
            text.push('#');
        }
    }
    text
}

fn has_expected_metadata(file: &Changed, listing: Option<&Listing<'_>>) -> bool {
    let after = &file.after;
    let is_new = file.before["type"] != after["type"];
    let before = if is_new { &Value::Null } else { &file.before };
    let is_as_before = |fields: &[&str]| fields.iter().all(|field| before[field] == after[field]);
    if !is_as_before(&EXTRAS) || (before["target"] == after["target"] && !is_as_before(&OF_TARGET))
    {
        return false;
    }
    if after["type"] == "link" {
        return is_as_before(&["uid"]) || after["uid"] == 0;
    }
    let mode = after["mode"]
        .as_str()
        .and_then(|mode| u32::from_str_radix(mode, 8).ok());
    let Some((mode, listing)) = mode.zip(listing) else {
        return false;
    };
    if is_new && (mode & SPECIAL_BITS != 0 || !after[UNRECORDED].is_null()) {
        return false;
    }
    if is_new && listing.mode.is_none() {
        return after["uid"] == 0 && (after["gid"] == 0 || mode & GROUP_WRITE == 0);
    }
    (is_as_before(&["mode"]) || listing.mode == Some(mode))
        && (is_as_before(&["uid", "owner"])
            || listing.owner.is_some_and(|owner| after["owner"] == owner))
        && (is_as_before(&["gid", "group"])
            || listing.group.is_some_and(|group| after["group"] == group))
}
