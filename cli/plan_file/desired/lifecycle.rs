//! What keeps Conn3x from changing a step back: `ignore_changes` and `only_if`.

use hcl_edit::expr::{BinaryOperator, Expression, TraversalOperator, UnaryOperator};
use serde_json::Value;

use super::configuration::Configuration;
use super::sources::{Declaration, Sources};
use crate::plan_file::change::{Change, UNKNOWN};

/// Each part, or why it is not known.
pub(super) struct Lifecycle {
    pub ignored: Result<Ignored, String>,
    /// Whether `only_if` lets the step run.
    pub may_run: Result<bool, String>,
}

pub(super) enum Ignored {
    All,
    /// JSON pointers into the attributes.
    Paths(Vec<String>),
}

/// What an `only_if` can refer to.
struct Scope<'a> {
    /// Null inside a module, since a plan has only the root's.
    variables: &'a Value,
    host: Option<&'a str>,
}

impl Lifecycle {
    /// `change` is as Conn3x planned it.
    pub(super) fn of(
        change: &Change,
        configuration: &Configuration,
        sources: &mut Sources,
    ) -> Self {
        let declaration = sources.declaration(&change.name);
        let ignored = match &declaration {
            Ok(declaration) => Ignored::of(declaration)
                .ok_or_else(|| "muster cannot evaluate its ignore_changes".to_owned()),
            Err(why) => Err(format!("its ignore_changes is not known, since {why}")),
        };
        Self {
            ignored,
            may_run: may_run(change, configuration, &declaration),
        }
    }
}

fn may_run(
    change: &Change,
    configuration: &Configuration,
    declaration: &Result<Declaration, String>,
) -> Result<bool, String> {
    // Where Conn3x has planned a change, it has evaluated the condition.
    match change.sides("skipped").1 {
        Value::Bool(true) => return Ok(false),
        skipped if skipped == UNKNOWN => return Err("its only_if is known only at apply".into()),
        _ if change.sides("revision").1 == UNKNOWN => return Ok(true),
        _ => {}
    }
    let resource = change.name.resource();
    let in_plan = configuration.expression(&resource, "only_if");
    if let Some(constant) = in_plan.and_then(|it| it.get("constant_value")) {
        return Ok(truth(constant) != Some(false));
    }
    let scope = Scope {
        variables: configuration.variables_in(&change.name.module_address),
        host: change.name.host(),
    };
    let unevaluated = || "muster cannot evaluate its only_if".to_owned();
    match declaration.as_ref().map(|it| &it.only_if) {
        Ok(Some(Expression::Null(_))) => Ok(true),
        Ok(Some(condition)) => scope.condition(condition).ok_or_else(unevaluated),
        _ if in_plan.is_some() => Err(unevaluated()),
        Err(why) if !configuration.declares(&resource) => {
            Err(format!("its only_if is not known, since {why}"))
        }
        _ => Ok(true),
    }
}

/// A variable that was set on the command line is a string in a plan.
fn truth(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.parse().ok())
}

impl Scope<'_> {
    fn condition(&self, expression: &Expression) -> Option<bool> {
        match expression {
            Expression::Parenthesis(inner) => self.condition(inner.inner()),
            Expression::UnaryOp(it) if *it.operator.value() == UnaryOperator::Not => {
                Some(!self.condition(&it.expr)?)
            }
            Expression::BinaryOp(it) => {
                let (left, right) = (&it.lhs_expr, &it.rhs_expr);
                match it.operator.value() {
                    BinaryOperator::And => Some(self.condition(left)? && self.condition(right)?),
                    BinaryOperator::Or => Some(self.condition(left)? || self.condition(right)?),
                    BinaryOperator::Eq => self.are_equal(left, right),
                    BinaryOperator::NotEq => Some(!self.are_equal(left, right)?),
                    _ => None,
                }
            }
            _ => truth(&self.value(expression)?),
        }
    }

    /// Only for values of one type, since a plan does not tell which type a variable is converted to.
    fn are_equal(&self, left: &Expression, right: &Expression) -> Option<bool> {
        match (self.value(left)?, self.value(right)?) {
            (Value::String(left), Value::String(right)) => Some(left == right),
            (Value::Bool(left), Value::Bool(right)) => Some(left == right),
            _ => None,
        }
    }

    fn value(&self, expression: &Expression) -> Option<Value> {
        match expression {
            Expression::Bool(flag) => Some((*flag.value()).into()),
            Expression::String(text) => Some(text.as_str().into()),
            _ => match &reference(expression)?[..] {
                [root, name] if root == "var" => self.variables[name].get("value").cloned(),
                [root, name] if root == "each" && name == "key" => self.host.map(Value::from),
                _ => None,
            },
        }
    }
}

/// The parts of a reference such as `ssh.port` or `triggers["a"]`.
fn reference(expression: &Expression) -> Option<Vec<String>> {
    let traversal = match expression {
        Expression::Variable(name) => return Some(vec![name.as_str().into()]),
        Expression::Traversal(traversal) => traversal,
        _ => return None,
    };
    let mut parts = reference(&traversal.expr)?;
    for operator in &traversal.operators {
        parts.push(match operator.value() {
            TraversalOperator::GetAttr(name) => name.as_str().into(),
            TraversalOperator::Index(Expression::String(key)) => key.as_str().into(),
            TraversalOperator::Index(Expression::Number(index)) => index.as_u64()?.to_string(),
            TraversalOperator::LegacyIndex(index) => index.value().to_string(),
            _ => return None,
        });
    }
    Some(parts)
}

impl Ignored {
    fn of(declaration: &Declaration) -> Option<Self> {
        let list = match &declaration.ignore_changes {
            None => return Some(Self::Paths(Vec::new())),
            Some(Expression::Variable(word)) if word.as_str() == "all" => return Some(Self::All),
            Some(list) => list.as_array()?,
        };
        let mut paths = Vec::new();
        for item in list.iter() {
            // Old configurations quote them.
            let parts = match item.as_str() {
                Some(quoted) => reference(&quoted.parse().ok()?)?,
                None => reference(item)?,
            };
            paths.push(match parts[0].as_str() {
                "source" | "vars" if declaration.is_template => "/content".into(),
                "destination" if declaration.is_template => "/path".into(),
                _ => pointer(&parts),
            });
        }
        Some(Self::Paths(paths))
    }

    /// Makes `change` keep each ignored value as it was read. `planned` is the change as Conn3x planned it,
    /// in which nothing that is ignored differs.
    pub(super) fn keep(&self, change: &mut Change, planned: &Change) {
        let mut paths = match self {
            // The HMAC is of a write-only argument, which cannot be ignored.
            Self::All => Vec::from_iter(
                change
                    .attribute_names()
                    .into_iter()
                    .filter(|name| !["content_hmac", "revision", "sha256"].contains(name))
                    .map(|name| pointer(&[name.into()])),
            ),
            Self::Paths(paths) => paths.clone(),
        };
        if paths.iter().any(|path| path == "/content") && planned.sides("content").1.is_string() {
            paths.push("/sha256".into());
        }
        let read = Value::from(change.before.clone());
        let stored = Value::from(planned.before.clone());
        let wanted = Value::from(planned.after.clone());
        let mut after = Value::from(change.after.take());
        for path in paths {
            if stored.pointer(&path) == wanted.pointer(&path)
                && let Some(value) = after.pointer_mut(&path)
            {
                *value = read.pointer(&path).cloned().unwrap_or_default();
            }
        }
        if let Value::Object(after) = after {
            change.after = Some(after);
        }
    }
}

fn pointer(parts: &[String]) -> String {
    let escape = |part: &String| format!("/{}", part.replace('~', "~0").replace('/', "~1"));
    parts.iter().map(escape).collect()
}
