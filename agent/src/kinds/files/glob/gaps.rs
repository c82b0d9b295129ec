//! The paths of a glob that could not be read. Nothing is known of what they hold.

use std::collections::BTreeMap;

use muster_proto::{Unread, UnreadElement};

use crate::probe::{Read, Stop, failure};

#[derive(Default)]
pub(super) struct Gaps {
    paths: BTreeMap<String, Unread>,
    /// Apart from the others, since an escaped name may also be the true name of another file.
    not_utf8: BTreeMap<String, Unread>,
}

impl Gaps {
    pub(super) fn add(&mut self, path: &str, unread: Unread) {
        self.paths.entry(path.to_owned()).or_insert(unread);
    }

    pub(super) fn add_not_utf8(&mut self, parent: &str, name: &[u8]) {
        let mut path = format!("{}/", parent.trim_end_matches('/'));
        for chunk in name.utf8_chunks() {
            path.push_str(chunk.valid());
            path.extend(chunk.invalid().escape_ascii().map(char::from));
        }
        let unread = failure(format!(
            "{path} has a name that is not UTF-8, so no state can hold it"
        ));
        self.not_utf8.insert(path, unread);
    }

    /// Reads each path, and notes those that fail. It goes on past `Waiting`, so that one round answers all.
    pub(super) fn read_each<'a, T>(
        &mut self,
        paths: impl IntoIterator<Item = &'a String>,
        read: impl Fn(&str) -> Read<T>,
    ) -> Read<Vec<(&'a str, T)>> {
        let mut answers = Vec::new();
        let mut is_waiting = false;
        for path in paths {
            if self.is_below_one(path) {
                continue;
            }
            match read(path) {
                Ok(answer) => answers.push((path.as_str(), answer)),
                Err(Stop::Waiting) => is_waiting = true,
                Err(Stop::Unread(unread)) => self.add(path, unread),
            }
        }
        if is_waiting {
            Err(Stop::Waiting)
        } else {
            Ok(answers)
        }
    }

    /// Whether `path` is a gap, or lies below one.
    pub(super) fn covers(&self, path: &str) -> bool {
        self.paths.contains_key(path) || self.is_below_one(path)
    }

    pub(super) fn is_below_one(&self, path: &str) -> bool {
        let parents = path.match_indices('/').map(|(end, _)| &path[..end]);
        parents
            .chain(["/"])
            .any(|parent| self.paths.contains_key(parent))
    }

    pub(super) fn into_elements(self) -> Vec<UnreadElement> {
        let gaps = self.paths.into_iter().chain(self.not_utf8);
        gaps.map(|(name, unread)| UnreadElement {
            name,
            unread: Some(unread),
        })
        .collect()
    }
}
