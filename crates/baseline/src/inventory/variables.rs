//! Variables, each with the line that set it, and which of them hold for a host.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use muster_proto::Unread;

use super::document::{Entries, Node};

#[derive(Clone)]
pub(super) struct Variable {
    pub value: Node,
    file: Source,
    line: Option<usize>,
}

/// A file that sets variables.
#[derive(Clone, Default)]
pub(super) struct Source {
    pub name: Arc<str>,
    pub was_encrypted: bool,
}

/// What the inventory, or the variable files of one folder, say of one group or host.
#[derive(Clone, Default)]
pub(super) struct Layer {
    /// Boxed, since most layers are of one host, and fill few of their slots.
    variables: HashMap<String, Box<Variable>>,
    /// A file of it cannot be read, and could set anything.
    pub problem: Option<Unread>,
}

pub(super) struct Host {
    /// With their parents.
    pub groups: Arc<BTreeSet<String>>,
    /// The last one wins.
    pub layers: Vec<Arc<Layer>>,
    /// The inventory file that first named it.
    pub source: Source,
    pub line: Option<usize>,
    /// It is a name in an ssh_config, of which Ansible knows nothing.
    pub is_alias: bool,
}

impl Variable {
    pub(super) fn origin(&self, name: &str) -> String {
        format!("{} ({name})", self.file.place(self.line))
    }

    pub(super) fn is_from_encrypted_file(&self) -> bool {
        self.file.was_encrypted
    }
}

impl Source {
    pub(super) fn place(&self, line: Option<usize>) -> String {
        match line {
            Some(line) => format!("{} line {line}", self.name),
            None => self.name.to_string(),
        }
    }
}

impl Layer {
    pub(super) fn set(&mut self, name: &str, value: Node, file: &Source, line: Option<usize>) {
        let file = file.clone();
        self.variables
            .insert(name.to_owned(), Box::new(Variable { value, file, line }));
    }

    pub(super) fn extend(&mut self, entries: &Entries, file: &Source) {
        for (name, entry) in entries {
            self.set(name, entry.value.clone(), file, entry.line);
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Variable> {
        self.variables.get(name).map(Box::as_ref)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.variables.is_empty() && self.problem.is_none()
    }

    /// Those that look like connection variables, but for their case.
    pub(super) fn miscased(&self) -> impl Iterator<Item = &String> {
        self.variables.keys().filter(|name| {
            name.contains(char::is_uppercase) && name.to_lowercase().starts_with("ansible_")
        })
    }
}

impl Host {
    /// Each value that it is given, the winning one first.
    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Variable> {
        self.layers.iter().rev().filter_map(|layer| layer.get(name))
    }

    pub(super) fn problem(&self) -> Option<&Unread> {
        self.layers.iter().find_map(|layer| layer.problem.as_ref())
    }
}
