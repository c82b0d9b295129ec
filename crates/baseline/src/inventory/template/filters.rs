//! Jinja as Ansible sets it up, with those of its filters and lookups that connection variables use.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use muster_files as files;
use regex::Regex;

/// Instructions for one template.
const FUEL: u64 = 100_000;

pub(super) fn environment() -> &'static Environment<'static> {
    static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
        let mut environment = Environment::new();
        let mut syntax = SyntaxConfig::builder();
        syntax.trim_blocks(true).keep_trailing_newline(true);
        environment.set_syntax(syntax.build().expect("the delimiters are the usual ones"));
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(FUEL));
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_formatter(|output, _, value| Ok(output.write_str(&as_text(value)?)?));
        environment.add_function("lookup", lookup);
        environment.add_filter(
            "bool",
            |it: &Value| Ok(as_bool(&as_text(it)?) == Some(true)),
        );
        environment.add_filter("mandatory", |it: Value| defined(&it).cloned());
        environment.add_filter("join", join);
        environment.add_filter("ternary", ternary);
        environment.add_filter("regex_replace", regex_replace);
        environment.add_filter("quote", quote);
        environment.add_filter("expanduser", expand_user);
        environment
    });
    &ENVIRONMENT
}

pub(super) fn is_function(name: &str) -> bool {
    environment().globals().any(|(global, _)| global == name)
}

/// As Python prints it. A list or a map is never what a login means.
pub(in crate::inventory) fn as_text(value: &Value) -> Result<String, Error> {
    match defined(value)?.kind() {
        ValueKind::String | ValueKind::Number => Ok(value.to_string()),
        ValueKind::None => Ok(String::new()),
        ValueKind::Bool if value.is_true() => Ok("True".into()),
        ValueKind::Bool => Ok("False".into()),
        _ => Err(ErrorKind::NonPrimitive.into()),
    }
}

pub(in crate::inventory) fn as_bool(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" | "y" | "t" => Some(true),
        "false" | "no" | "off" | "0" | "n" | "f" => Some(false),
        _ => None,
    }
}

fn defined(value: &Value) -> Result<&Value, Error> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    Ok(value)
}

/// How `lookup` asks for the variables that replace this process's. No template can spell it.
pub(super) const VARIABLES: &str = "\0environment";

fn lookup(
    state: &minijinja::State<'_, '_>,
    plugin: &str,
    name: &Value,
    options: Kwargs,
) -> Result<Value, Error> {
    if plugin.trim_start_matches("ansible.builtin.") != "env" {
        let detail = format!("muster has only the lookup env, and not {plugin}");
        return Err(Error::new(ErrorKind::UnknownFunction, detail));
    }
    let default: Option<Value> = options.get("default")?;
    options.assert_all_used()?;
    let name = as_text(name)?;
    let value = match state.lookup(VARIABLES) {
        Some(own) if own.is_none() => std::env::var(name).ok().map(Value::from),
        given => given.and_then(|given| defined(&given.get_attr(&name).ok()?).ok().cloned()),
    };
    Ok(value.or(default).unwrap_or("".into()))
}

/// minijinja's own takes an undefined item for an empty one.
fn join(items: &Value, separator: Option<&str>) -> Result<String, Error> {
    let items = defined(items)?.try_iter()?;
    let texts: Result<Vec<String>, Error> = items.map(|item| as_text(&item)).collect();
    Ok(texts?.join(separator.unwrap_or_default()))
}

fn ternary(condition: &Value, if_true: Value, if_false: Value) -> Result<Value, Error> {
    Ok(if defined(condition)?.is_true() {
        if_true
    } else {
        if_false
    })
}

/// Python refers to groups as `\1` or `\g<name>`.
fn regex_replace(text: &Value, pattern: &str, replacement: Option<&str>) -> Result<String, Error> {
    static GROUP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\(?:([1-9][0-9]?)|g<(\w+)>)").unwrap());
    let replacement = replacement.unwrap_or_default().replace('$', "$$");
    let replacement = GROUP.replace_all(&replacement, "$${$1$2}");
    let text = as_text(text)?;
    let pattern = Regex::new(pattern).map_err(|_| Error::from(ErrorKind::InvalidOperation))?;
    // Python also replaces an empty match that follows another match, and has further escapes.
    let ends_in_a_match = pattern
        .find_iter(&text)
        .last()
        .is_some_and(|last| !last.is_empty() && pattern.find_at(&text, last.end()).is_some());
    if replacement.contains('\\') || ends_in_a_match {
        return Err(ErrorKind::InvalidOperation.into());
    }
    Ok(pattern.replace_all(&text, replacement).into_owned())
}

fn quote(text: &Value) -> Result<String, Error> {
    match shlex::try_quote(&as_text(text)?) {
        Ok(quoted) => Ok(quoted.into_owned()),
        Err(_) => Err(ErrorKind::InvalidOperation.into()),
    }
}

fn expand_user(path: &Value) -> Result<String, Error> {
    Ok(files::expand_home(&as_text(path)?).display().to_string())
}
