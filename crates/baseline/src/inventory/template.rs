//! The value of a variable, with its templates filled in and its vaults opened.
//!
//! Values are worked out only when they are asked for, so a variable that no login needs can be anything.

mod filters;

pub(super) use filters::{as_bool, as_text};

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{ErrorKind, Value};
use muster_proto::HostGroups;
use regex::{Captures, Regex};

use super::document::Node;
use super::variables::Host;
use super::vault::Vault;

const MAX_DEPTH: usize = 20;
/// For one variable, with all that it refers to.
const MAX_TEMPLATES: usize = 1000;
const MAX_TEXT_BYTES: usize = 64 << 10;

/// All that a template can see.
pub(super) struct Fleet {
    pub hosts: IndexMap<String, Host>,
    groups: Value,
    vault: Vault,
    merges_maps: bool,
    /// What a look-up of a variable finds; none for this process's own.
    environment: Value,
}

pub(super) struct Evaluated {
    /// None for null, and for `omit`.
    pub value: Option<Value>,
    pub is_from_vault: bool,
}

/// Why a variable has no value. The text completes "VARIABLE ...", and quotes no value.
pub(super) enum Problem {
    Vaulted(String),
    Template(String),
}

/// A host's variables during one evaluation.
#[derive(Clone)]
struct Scope {
    fleet: Arc<Fleet>,
    host: usize,
    depth: usize,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    /// A look-up cannot fail a template, and `default` must not hide that one did.
    problem: Option<Problem>,
    last_undefined: Option<String>,
    templates: usize,
    is_from_vault: bool,
}

/// A list or a map, whose members are evaluated when they are looked up.
struct Collection(Scope, Node);
struct HostVars(Scope);
/// As a value, it unsets an option.
#[derive(Debug)]
struct Omit;

impl Fleet {
    pub(super) fn new(
        hosts: IndexMap<String, Host>,
        table: &HostGroups,
        vault: Vault,
        merges_maps: bool,
        environment: Option<BTreeMap<String, String>>,
    ) -> Arc<Self> {
        let groups = table.groups.iter();
        let groups = groups.map(|it| (it.name.clone(), Value::from(it.hosts.clone())));
        Arc::new(Self {
            hosts,
            groups: Value::from(BTreeMap::from_iter(groups)),
            vault,
            merges_maps,
            environment: environment.map_or(Value::from(()), Value::from),
        })
    }

    /// `host` is a position in `hosts`.
    pub(super) fn evaluate(
        self: &Arc<Self>,
        host: usize,
        name: &str,
    ) -> Result<Evaluated, Problem> {
        let scope = Scope {
            fleet: self.clone(),
            host,
            depth: 0,
            progress: Arc::default(),
        };
        let value = scope.variable(name).unwrap_or_default();
        let progress = std::mem::take(&mut *scope.progress());
        if let Some(problem) = progress.problem {
            return Err(problem);
        }
        if value.is_undefined() {
            let name = progress.last_undefined.unwrap_or("a value".into());
            return Err(Problem::Template(format!(
                "needs {name}, which is not defined"
            )));
        }
        let is_unset = value.is_none() || value.downcast_object_ref::<Omit>().is_some();
        Ok(Evaluated {
            value: (!is_unset).then_some(value),
            is_from_vault: progress.is_from_vault,
        })
    }
}

impl Scope {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fail(&self, problem: Problem) -> Value {
        self.progress().problem.get_or_insert(problem);
        Value::UNDEFINED
    }

    fn variable(&self, name: &str) -> Option<Value> {
        let (host_name, host) = self.fleet.hosts.get_index(self.host)?;
        if let Some(value) = self.magic_variable(name, host_name, host) {
            return Some(value);
        }
        if host.problem().is_some() {
            let problem = format!("needs the variables of {host_name}, which cannot all be read");
            return Some(self.fail(Problem::Template(problem)));
        }
        let mut values = host.all(name);
        let Some(variable) = values.next() else {
            if !filters::is_function(name) {
                self.progress().last_undefined = Some(format!("`{name}`"));
            }
            return None;
        };
        if self.fleet.merges_maps
            && matches!(variable.value, Node::Map(_))
            && values.next().is_some()
        {
            let problem = format!("needs `{name}` merged, and muster follows no hash_behaviour");
            return Some(self.fail(Problem::Template(problem)));
        }
        self.progress().is_from_vault |= variable.is_from_encrypted_file();
        Some(self.value(&variable.value))
    }

    fn magic_variable(&self, name: &str, host_name: &str, host: &Host) -> Option<Value> {
        let file = || std::path::absolute(&*host.source.name).ok();
        let path = |path: &Path| Value::from(path.to_string_lossy().into_owned());
        Some(match name {
            filters::VARIABLES => self.fleet.environment.clone(),
            "inventory_hostname" => host_name.into(),
            "inventory_hostname_short" if host_name.parse::<std::net::IpAddr>().is_ok() => {
                host_name.into()
            }
            "inventory_hostname_short" => host_name.split('.').next()?.into(),
            "inventory_file" => path(&file()?),
            "inventory_dir" => path(file()?.parent()?),
            "group_names" => {
                Vec::from_iter(host.groups.iter().filter(|it| *it != "all").cloned()).into()
            }
            "groups" => self.fleet.groups.clone(),
            "hostvars" => Value::from_object(HostVars(self.clone())),
            "omit" => Value::from_object(Omit),
            _ => return None,
        })
    }

    fn value(&self, node: &Node) -> Value {
        match node {
            Node::Null => ().into(),
            Node::Bool(it) => (*it).into(),
            Node::Integer(it) => (*it).into(),
            Node::Float(it) => (*it).into(),
            Node::Text(text) if ["{{", "{%", "{#"].iter().any(|it| text.contains(it)) => {
                self.fill_in(text)
            }
            Node::Text(text) | Node::Unsafe(text) => (**text).into(),
            Node::Vaulted(text) => match self.fleet.vault.open(text) {
                Ok(plain) => {
                    self.progress().is_from_vault = true;
                    self.value(&Node::text(&plain))
                }
                Err(why) => self.fail(Problem::Vaulted(format!(
                    "needs a value that is encrypted with Ansible Vault, and {why}"
                ))),
            },
            Node::List(_) | Node::Map(_) => {
                Value::from_object(Collection(self.clone(), node.clone()))
            }
        }
    }

    fn fill_in(&self, template: &str) -> Value {
        self.progress().templates += 1;
        if self.depth == MAX_DEPTH || self.progress().templates > MAX_TEMPLATES {
            let problem = "has templates that refer to each other without end, or too often";
            return self.fail(Problem::Template(problem.into()));
        }
        let inner = Self {
            depth: self.depth + 1,
            ..self.clone()
        };
        let problem = match render(template, Value::from_object(inner)) {
            Ok(value) if value.as_str().is_none_or(|it| it.len() <= MAX_TEXT_BYTES) => {
                return value;
            }
            Ok(_) => format!("it comes to more than {MAX_TEXT_BYTES} bytes"),
            Err(error) => match error.kind() {
                ErrorKind::UndefinedError => return Value::UNDEFINED,
                // The details of other errors may quote values.
                ErrorKind::UnknownFilter | ErrorKind::UnknownTest | ErrorKind::UnknownFunction => {
                    error.detail().unwrap_or_default().to_owned()
                }
                kind => kind.to_string(),
            },
        };
        self.fail(Problem::Template(format!(
            "has a template that cannot be evaluated: {problem}"
        )))
    }
}

/// A template that is one expression keeps the type of its value.
fn render(template: &str, variables: Value) -> Result<Value, minijinja::Error> {
    static EXPRESSION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)\{\{[-+]?(.*?)-?\}\}").unwrap());
    // To Ansible, a backslash in an expression's string is no escape.
    let template = EXPRESSION.replace_all(template, |it: &Captures<'_>| it[0].replace('\\', r"\\"));
    let environment = filters::environment();
    match EXPRESSION.captures(&template) {
        Some(only) if only[0] == template => {
            environment.compile_expression(&only[1])?.eval(variables)
        }
        _ => environment
            .render_str(&template, variables)
            .map(Value::from),
    }
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.variable(key.as_str()?)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::NonEnumerable
    }
}

impl Object for HostVars {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let scope = Scope {
            host: self.0.fleet.hosts.get_index_of(key.as_str()?)?,
            ..self.0.clone()
        };
        Some(Value::from_object(scope))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.fleet.hosts.keys().map(Value::from).collect())
    }
}

impl Object for Collection {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        match self.1 {
            Node::List(_) => ObjectRepr::Seq,
            _ => ObjectRepr::Map,
        }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let Self(scope, node) = &**self;
        let member = match node {
            Node::List(items) => items.get(key.as_usize()?),
            map => map.get(&key.to_string()),
        };
        if member.is_none() {
            scope.progress().last_undefined = Some("a member of a list or a map".into());
        }
        Some(scope.value(member?))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match &self.1 {
            Node::List(items) => Enumerator::Seq(items.len()),
            Node::Map(entries) => Enumerator::Values(entries.keys().map(Value::from).collect()),
            _ => Enumerator::Empty,
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        match &self.1 {
            Node::List(items) => Some(items.len()),
            Node::Map(entries) => Some(entries.len()),
            _ => None,
        }
    }
}

impl Object for Omit {}

/// minijinja asks for these. They show nothing, since variables hold passwords.
macro_rules! opaque_debug {
    ($($name:ident),*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(stringify!($name))
            }
        }
    )*};
}
opaque_debug!(Scope, Collection, HostVars);
