//! The files of a configuration, for what a plan's JSON leaves out: `ignore_changes` and `only_if`.

mod json;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use hcl_edit::expr::Expression;
use hcl_edit::structure::{Block, Body};
use muster_files as files;
use muster_state::{Name, configuration_files, parse_hcl};
use serde_json::Value;

/// Modules are read when they are first asked for.
pub(super) struct Sources {
    root: PathBuf,
    /// By the names of the calls that lead to each. An error says why it is unknown.
    modules: BTreeMap<Vec<String>, Result<Module, String>>,
}

/// What a resource, a step or a handler says.
#[derive(Clone, Default)]
pub(super) struct Declaration {
    pub ignore_changes: Option<Expression>,
    pub only_if: Option<Expression>,
    /// A template is stored as a file, whose attributes have other names.
    pub is_template: bool,
}

#[derive(Default)]
struct Module {
    folder: PathBuf,
    /// By a resource's type, or `step` or `handler`, and the resource's name.
    declarations: BTreeMap<(String, String), Declaration>,
    /// The `source` of each call.
    calls: BTreeMap<String, String>,
}

impl Sources {
    pub(super) fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            modules: BTreeMap::new(),
        }
    }

    pub(super) fn declaration(&mut self, name: &Name) -> Result<Declaration, String> {
        let resource = name.resource();
        let parts = Vec::from_iter(resource.split('.'));
        let calls = parts
            .chunks_exact(2)
            .take_while(|pair| pair[0] == "module")
            .map(|pair| pair[1].to_owned());
        let module = self.module(&Vec::from_iter(calls))?;
        let block = if name.kind == "conn3x_service_action" {
            "handler"
        } else {
            "step"
        };
        [name.kind.as_str(), block]
            .into_iter()
            .find_map(|it| module.declarations.get(&(it.into(), name.name.clone())))
            .cloned()
            .ok_or_else(|| {
                format!(
                    "no file in {} declares it; name the configuration with --config-dir",
                    module.folder.display()
                )
            })
    }

    fn module(&mut self, calls: &[String]) -> Result<&Module, String> {
        if !self.modules.contains_key(calls) {
            let module = self
                .folder(calls)
                .and_then(|folder| Module::read(folder).map_err(|error| format!("{error:#}")));
            self.modules.insert(calls.to_vec(), module);
        }
        self.modules[calls].as_ref().map_err(Clone::clone)
    }

    fn folder(&mut self, calls: &[String]) -> Result<PathBuf, String> {
        let Some((call, outer)) = calls.split_last() else {
            return Ok(self.root.clone());
        };
        let caller = self.module(outer)?;
        if let Some(source) = caller.calls.get(call)
            && (source.starts_with("./") || source.starts_with("../"))
        {
            return Ok(caller.folder.join(source));
        }
        let key = calls.join(".");
        self.installed(&key).ok_or_else(|| {
            format!(
                "the module {key} is not installed in {}; run `conn3x init` there, or pass --config-dir",
                self.root.display()
            )
        })
    }

    /// Where `init` put a module.
    fn installed(&self, key: &str) -> Option<PathBuf> {
        let data = std::env::var_os("TF_DATA_DIR").unwrap_or(".terraform".into());
        let list = self.root.join(data).join("modules/modules.json");
        let list: Value = files::read_settings(&list).ok()?.parse().ok()?;
        let module = list["Modules"]
            .as_array()?
            .iter()
            .find(|it| it["Key"] == key)?;
        Some(self.root.join(module["Dir"].as_str()?))
    }
}

impl Module {
    fn read(folder: PathBuf) -> anyhow::Result<Self> {
        let mut module = Self {
            folder,
            ..Self::default()
        };
        let names = configuration_files(&module.folder)
            .with_context(|| format!("{} cannot be listed", module.folder.display()))?;
        for name in names {
            let path = module.folder.join(name);
            let body =
                parse(&path).with_context(|| format!("{} cannot be read", path.display()))?;
            for block in body.blocks() {
                module.add(block);
            }
        }
        Ok(module)
    }

    fn add(&mut self, block: &Block) {
        match (block.ident.as_str(), &block.labels[..]) {
            ("resource", [kind, name]) => {
                self.declare(kind.as_str(), name.as_str().into(), &block.body)
            }
            ("circuit", [circuit]) => {
                for inner in block.body.blocks() {
                    if let [name] = &inner.labels[..] {
                        let name = format!("{}__{}", circuit.as_str(), name.as_str());
                        self.declare(inner.ident.as_str(), name, &inner.body);
                    }
                }
            }
            ("module", [name]) => {
                let source = block.body.get_attribute("source");
                if let Some(source) = source.and_then(|it| it.value.as_str()) {
                    self.calls.insert(name.as_str().into(), source.into());
                }
            }
            _ => {}
        }
    }

    /// A second block of one name is an override, and replaces only what it sets.
    fn declare(&mut self, kind: &str, name: String, body: &Body) {
        let declaration = self.declarations.entry((kind.into(), name)).or_default();
        declaration.is_template |= body.has_blocks("template");
        if let Some(only_if) = body.get_attribute("only_if") {
            declaration.only_if = Some(only_if.value.clone());
        }
        for lifecycle in body.get_blocks("lifecycle") {
            if let Some(ignored) = lifecycle.body.get_attribute("ignore_changes")
                && !ignored.value.as_array().is_some_and(|list| list.is_empty())
            {
                declaration.ignore_changes = Some(ignored.value.clone());
            }
        }
    }
}

/// The parsers' own words would quote the file, which may hold secrets.
fn parse(path: &Path) -> anyhow::Result<Body> {
    let text = files::read_settings(path)?;
    if path.extension().is_some_and(|it| it == "json") {
        let document: Value = serde_json::from_str(&text)
            .map_err(|error| anyhow!("line {} is not valid JSON", error.line()))?;
        return Ok(json::body(&document));
    }
    parse_hcl(&text)
}
