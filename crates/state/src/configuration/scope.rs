//! Evaluates what OpenTofu evaluates before it has a state: expressions of variables and locals.

use std::collections::BTreeMap;

use anyhow::{anyhow, bail};
use hcl::eval::{Context, ErrorKind, Evaluate};
use hcl::{Expression, Map, Value};
use unicode_normalization::UnicodeNormalization;

use super::{Body, files, functions};
use crate::{Environment, Workspace};

/// Of locals that need other locals.
const MAX_DEPTH: usize = 32;

pub(crate) struct Scope {
    context: Context<'static>,
    /// The environment of a folder whose variables and locals have not been needed yet.
    unloaded: Option<Environment>,
    unset_variables: Vec<String>,
    pending_locals: BTreeMap<String, Expression>,
    locals: Map<String, Value>,
}

impl Scope {
    pub(crate) fn new(environment: &Environment) -> Self {
        let mut context = Context::new();
        functions::declare(&mut context, environment);
        Self {
            context,
            unloaded: environment.has_folder.then(|| environment.clone()),
            unset_variables: Vec::new(),
            pending_locals: BTreeMap::new(),
            locals: Map::new(),
        }
    }

    /// Errors quote no value.
    pub(crate) fn evaluate(
        &mut self,
        expression: &Expression,
    ) -> anyhow::Result<serde_json::Value> {
        let mut value = serde_json::to_value(self.value(expression, 0)?)?;
        normalise(&mut value);
        Ok(value)
    }

    fn value(&mut self, expression: &Expression, depth: usize) -> anyhow::Result<Value> {
        loop {
            let error = match expression.evaluate(&self.context) {
                Ok(value) => return Ok(value),
                Err(error) => error.into_kind(),
            };
            if matches!(error, ErrorKind::UndefinedVar(_))
                && let Some(environment) = self.unloaded.take()
            {
                self.load(&environment)?;
            } else if let ErrorKind::NoSuchKey(name) = &error
                && depth < MAX_DEPTH
                && let Some(local) = self.pending_locals.remove(name)
            {
                let value = self.value(&local, depth + 1)?;
                self.locals.insert(name.clone(), value);
                self.context.declare_var("local", self.locals.clone());
            } else {
                bail!(self.explain(&error));
            }
        }
    }

    fn explain(&self, error: &ErrorKind) -> String {
        match error {
            ErrorKind::NoSuchKey(name) if self.unset_variables.contains(name) => {
                format!("the variable {name} has no value; set TF_VAR_{name}")
            }
            ErrorKind::UndefinedVar(name) => format!("`{name}` is not known here"),
            ErrorKind::UndefinedFunc(name) => format!("muster has no function `{}`", name.name),
            ErrorKind::FuncCall(name, _) => format!("its call of `{}` fails", name.name),
            _ => "it refers to something that does not exist, or has a value of the wrong type"
                .into(),
        }
    }

    fn load(&mut self, environment: &Environment) -> anyhow::Result<()> {
        let files = files::read_where(|text| text.contains("variable") || text.contains("locals"))?;
        for block in files.iter().flat_map(|file| file.blocks("locals")) {
            self.pending_locals.extend(block.attributes());
        }
        let mut variables = Map::new();
        for (name, expression) in variable_values(&files, environment)? {
            match expression.and_then(|it| it.evaluate(&Context::new()).ok()) {
                Some(value) => _ = variables.insert(name, value),
                None => self.unset_variables.push(name),
            }
        }
        let here = std::env::current_dir()?.to_string_lossy().into_owned();
        let paths = [("module", "."), ("root", "."), ("cwd", &here)];
        let workspace = [("workspace", Workspace::selected(environment)?.to_string())];
        self.context.declare_var("var", variables);
        self.context.declare_var("local", Map::new());
        self.context.declare_var("path", Value::from_iter(paths));
        for name in ["terraform", "tofu"] {
            self.context
                .declare_var(name, Value::from_iter(workspace.clone()));
        }
        Ok(())
    }
}

/// A file of values wins over `TF_VAR_`, and that over the default.
fn variable_values(
    files: &[Body],
    environment: &Environment,
) -> anyhow::Result<BTreeMap<String, Option<Expression>>> {
    let mut declarations = BTreeMap::<String, BTreeMap<String, Expression>>::new();
    for (name, block) in files
        .iter()
        .flat_map(|it| it.labelled_blocks("variable", 1))
    {
        declarations
            .entry(name)
            .or_default()
            .extend(block.constants());
    }
    let mut assigned = BTreeMap::new();
    for file in files::variable_files()? {
        assigned.extend(file.constants());
    }
    let mut values = BTreeMap::new();
    for (name, mut declaration) in declarations {
        let variable = format!("TF_VAR_{name}");
        let value = match (assigned.remove(&name), environment.get(&variable)) {
            (Some(value), _) => Some(value),
            (None, Some(text)) if is_string(declaration.get("type")) => Some(text.into()),
            (None, Some(text)) => {
                let parsed = hcl::edit::parser::parse_expr(&text);
                Some(
                    parsed
                        .map_err(|_| anyhow!("{variable} is not valid HCL"))?
                        .into(),
                )
            }
            (None, None) => declaration.remove("default"),
        };
        values.insert(name, value);
    }
    Ok(values)
}

fn is_string(kind: Option<&Expression>) -> bool {
    match kind {
        None => true,
        Some(Expression::Variable(name)) => name.as_str() == "string",
        Some(Expression::String(name)) => name == "string",
        Some(_) => false,
    }
}

/// OpenTofu keeps every string in Unicode's composed form.
fn normalise(value: &mut serde_json::Value) {
    match value {
        serde_json::Value::String(text) => *text = text.nfc().collect(),
        serde_json::Value::Array(items) => items.iter_mut().for_each(normalise),
        serde_json::Value::Object(fields) => fields.values_mut().for_each(normalise),
        _ => {}
    }
}
