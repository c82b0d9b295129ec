//! ProxyCommand lines. Only those that need no shell are split.

const SHELL_SYNTAX: &str = "|`\\&;<>()$*?[]{}~";

/// Splits a ProxyCommand line into arguments.
pub(super) fn split(line: &str) -> Result<Vec<String>, String> {
    let mut arguments = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    for c in line.chars() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None, '\'' | '"') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, ' ' | '\t') => arguments.extend(word.take()),
            (None, _) if SHELL_SYNTAX.contains(c) => {
                return Err(format!(
                    "ProxyCommand has an unquoted `{c}`, which needs a shell"
                ));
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
