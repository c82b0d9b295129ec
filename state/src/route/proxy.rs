//! Proxy commands. They run without a shell, so what would need one is refused.

use muster_proto::Endpoint;

const SHELL_SYNTAX: &str = "|`\\&;<>()$*?[]{}~";

/// Splits a ProxyCommand line into arguments.
pub(super) fn split(line: &str) -> Result<Vec<String>, String> {
    let mut arguments = Vec::new();
    let (mut word, mut quote) = (None::<String>, None);
    for c in line.chars() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None, '\'' | '"') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, ' ' | '\t') => arguments.extend(word.take()),
            (None, _) if SHELL_SYNTAX.contains(c) => {
                return Err(format!("ProxyCommand has an unquoted `{c}`, which needs a shell"));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    if quote.is_some() {
        return Err("ProxyCommand has an open quote".into());
    }
    arguments.extend(word);
    Ok(arguments)
}

/// Fills in `%h`, `%p`, `%r` and `%%`.
pub(super) fn expand(command: &[impl AsRef<str>], target: &Endpoint) -> Result<Vec<String>, String> {
    if command.is_empty() {
        return Err("the proxy command is empty".into());
    }
    for (name, value) in [("host", &target.host), ("user", &target.user)] {
        if value.starts_with('-') || value.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(format!("the {name} could be mistaken for an option of the proxy command"));
        }
    }
    command.iter().map(|argument| expand_argument(argument.as_ref(), target)).collect()
}

fn expand_argument(argument: &str, target: &Endpoint) -> Result<String, String> {
    let mut expanded = String::new();
    let mut chars = argument.chars();
    while let Some(c) = chars.next() {
        if c != '%' {
            expanded.push(c);
            continue;
        }
        match chars.next() {
            Some('h') => expanded += &target.host,
            Some('p') => expanded += &target.port.to_string(),
            Some('r') => expanded += &target.user,
            Some('%') => expanded.push('%'),
            _ => return Err("the proxy command has a token other than %h, %p, %r and %%".into()),
        }
    }
    Ok(expanded)
}
